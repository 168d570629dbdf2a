//! The rule for `resources/read`.

use std::path::Path;

use super::checks::{listed, shown};
use super::file::{Fault, Resources};
use super::location::{self, ProcessLinks};
use super::pattern::Glob;
use crate::base::encoding::percent_decode;
use crate::ledger::Action;

pub struct ResourceRule {
    pub id: String,
    action: Action,
    uris: Option<(Vec<Glob>, String)>,
}

/// Where the scheme and the host end.
fn origin_length(uri: &str) -> usize {
    match uri.find("://") {
        Some(scheme) => uri[scheme + 3..]
            .find(['/', '?', '#', '\\'])
            .map_or(uri.len(), |host| scheme + 3 + host),
        None => uri.find(':').unwrap_or(0),
    }
}

/// With scheme and host in lower case, and escapes decoded.
fn spell_plainly(uri: &str) -> String {
    let (origin, rest) = uri.split_at(origin_length(uri));
    origin.to_ascii_lowercase() + &percent_decode(rest)
}

fn file_uri(path: &Path) -> String {
    format!("file://{}", path.display())
}

fn compile(pattern: &str) -> Vec<Glob> {
    let pattern = spell_plainly(pattern);
    let glob = Glob::new(&pattern);
    let directory =
        glob.prefix().rsplit_once('/').and_then(|(start, _)| start.strip_prefix("file://"));
    let resolved = directory.filter(|directory| directory.starts_with('/')).map(|directory| {
        Glob::new(
            &(file_uri(&location::settle(Path::new(directory)))
                + &pattern["file://".len() + directory.len()..]),
        )
    });
    resolved.into_iter().chain([glob]).collect()
}

/// A `*` in a host stays in the host, unless it ends the pattern.
fn matches(glob: &Glob, uri: &str) -> bool {
    let (pattern, end) = (glob.as_str(), origin_length(glob.as_str()));
    let has_wild_host = glob.prefix().len() < end && end < pattern.len() && pattern.contains("://");
    glob.matches(uri)
        && (!has_wild_host || Glob::new(&pattern[..end]).matches(&uri[..origin_length(uri)]))
}

/// What a server might take the URI for. `None` if that cannot be told.
fn readings(uri: &str) -> Option<Vec<String>> {
    let plain = spell_plainly(uri);
    let path = plain[origin_length(uri)..].split(['?', '#']).next().unwrap_or_default();
    if plain.contains(char::is_control)
        || uri.trim() != uri
        || path.split(['/', '\\']).any(|name| name == "..")
    {
        return None;
    }
    if location::after_file_scheme(uri).is_none() {
        return Some(vec![plain]);
    }
    let path = location::expand(uri, None).ok().filter(|_| !uri.contains(['?', '#']))?;
    let normal = location::normalize(&path, Path::new("/"));
    Some(vec![file_uri(&location::resolve(&normal, ProcessLinks::Refuse).ok()?), file_uri(&normal)])
}

impl ResourceRule {
    pub fn new(server_id: &str, written: &Resources) -> Result<Self, Fault> {
        let action = written.action.unwrap_or(Action::Allow);
        if matches!(action, Action::Transform | Action::RateLimit) {
            let cause = "the action is one of allow, deny, confirm and shadow_deny";
            return Err(("resources", cause.into()));
        }
        let uris = written
            .uris
            .as_ref()
            .map(|uris| (uris.iter().flat_map(|uri| compile(uri)).collect(), listed(uris)));
        Ok(Self { id: format!("{server_id}.resources"), action, uris })
    }

    /// The action, and the reason if it is not the action's own.
    pub fn judge(&self, uri: &str) -> (Action, Option<String>) {
        let Some((patterns, written)) = &self.uris else { return (self.action, None) };
        let deny = |reason| (Action::Deny, Some(reason));
        let Some(readings) = readings(uri) else {
            return deny(format!(
                "The URI {} is ambiguous. Give it as the server lists it.",
                shown(uri)
            ));
        };
        let is_listed = |uri: &String| patterns.iter().any(|pattern| matches(pattern, uri));
        match self.action {
            Action::Deny | Action::ShadowDeny if readings.iter().any(is_listed) => {
                (self.action, None)
            }
            Action::Deny | Action::ShadowDeny => (Action::Allow, None),
            _ if readings.first().is_some_and(is_listed) => (self.action, None),
            _ => deny(format!("The resource {} is not allowed. Read only {written}.", shown(uri))),
        }
    }
}
