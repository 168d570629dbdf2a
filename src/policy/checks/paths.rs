//! The `paths` and `deny_paths` checks.

use std::borrow::Cow;
use std::path::{Component, MAIN_SEPARATOR_STR, Path};
use std::sync::Arc;

use crate::facts::path::{
    MAX_PATH_BYTES, after_file_scheme, below, expand, is_url, normalize, tidied,
};
use crate::facts::{Destination, PathFact, Reading, Start};
use crate::policy::file::{RelativePaths, Rule, RuleError};
use crate::policy::path_patterns::{Bases, compile};
use crate::policy::pattern::PathPattern;
use crate::policy::reason::{listed, quoted};

pub struct PathCheck {
    bases: Arc<Bases>,
    /// The patterns of `paths`, and their original text for use in messages.
    allowed: Option<(Vec<PathPattern>, String)>,
    denied: Vec<PathPattern>,
    keeps_relative: bool,
}

/// Why a path is refused. It completes the sentence "The path …".
type Cause = Cow<'static, str>;

impl PathCheck {
    pub fn new(rule: &Rule, bases: &Arc<Bases>) -> Result<Self, RuleError> {
        let allowed =
            rule.paths.as_deref().map(|texts| Ok((compile(texts, false, bases)?, listed(texts))));
        Ok(Self {
            bases: Arc::clone(bases),
            allowed: allowed.transpose().map_err(|cause| ("paths", cause))?,
            denied: compile(&rule.deny_paths, true, bases)
                .map_err(|cause| ("deny_paths", cause))?,
            keeps_relative: rule.relative_paths == Some(RelativePaths::Keep),
        })
    }

    /// Checks a path. If it is relative, returns the absolute path to forward in its place.
    pub fn check(&self, path: &PathFact<'_>) -> Result<Option<String>, String> {
        self.check_all_readings(path)
            .map_err(|cause| format!("The path {} {cause}.", quoted(&path.text)))
    }

    fn check_all_readings(&self, fact: &PathFact<'_>) -> Result<Option<String>, Cause> {
        let text = &*fact.text;
        let path = self.check_spelling(text)?;
        if let Some(tidied) = tidied(text) {
            self.check_spelling(&tidied)?;
        }
        for reading in fact.readings.iter().filter(|reading| reading.start != Start::Server) {
            self.check_reading(reading)?;
        }
        if self.keeps_relative || after_file_scheme(text).is_some() || Path::new(text).is_absolute()
        {
            return Ok(None);
        }
        // Do not resolve links here. Otherwise a call that removes a link would remove its target.
        let absolute = normalize(&path, &self.bases.root);
        let absolute = absolute.to_str().ok_or("lies in a root whose name is not UTF-8")?;
        let keeps_slash = text.ends_with('/') && !absolute.ends_with(MAIN_SEPARATOR_STR);
        Ok(Some([absolute, if keeps_slash { MAIN_SEPARATOR_STR } else { "" }].concat()))
    }

    /// Refuses a spelling whose meaning to a server we cannot predict. Otherwise returns the path,
    /// with `~` and `file:` expanded.
    fn check_spelling<'t>(&self, text: &'t str) -> Result<Cow<'t, Path>, Cause> {
        let is_file_url = after_file_scheme(text).is_some();
        if text.len() > MAX_PATH_BYTES {
            return Err(format!("is longer than {MAX_PATH_BYTES} bytes").into());
        } else if is_file_url && text.contains(['?', '#']) {
            return Err("is a file URL with `?` or `#`; give a plain path".into());
        } else if !is_file_url && is_url(text) {
            return Err("is a URL; give the path of a file".into());
        }
        let Bases { root, user_home } = &*self.bases;
        let path = expand(text, user_home.as_deref())?;
        if path.to_string_lossy().contains(char::is_control) {
            return Err("holds a control character".into());
        }
        // Refuse a path such as `../project/a` that leaves the root and comes back. The server may
        // resolve it against another folder, where it leads elsewhere.
        let step = |depth: usize, part| match part {
            Component::ParentDir => depth.checked_sub(1),
            _ => Some(depth + usize::from(part != Component::CurDir)),
        };
        if self.keeps_relative
            && !path.has_root()
            && below(&normalize(&path, root), root).is_some()
            && path.components().try_fold(0, step).is_none()
        {
            return Err("climbs out of its folder; give it without `..`".into());
        }
        Ok(path)
    }

    fn check_reading(&self, reading: &Reading) -> Result<(), Cause> {
        match &reading.destination {
            // Ignore local links, because the path may be meant for another machine.
            _ if self.keeps_relative && reading.start == Start::Root => self.permit(&reading.named),
            Destination::AsNamed => self.permit(&reading.named),
            Destination::Linked(real) => {
                self.permit(real)?;
                self.refuse_denied(&reading.named)
            }
            Destination::PerProcess(_) => {
                Err("cannot be resolved: a link in /proc differs for each process".into())
            }
            Destination::Unknown(cause) => Err(format!("cannot be resolved: {cause}").into()),
        }
    }

    fn permit(&self, path: &Path) -> Result<(), Cause> {
        let root = &self.bases.root;
        match &self.allowed {
            Some((patterns, written)) if !patterns.iter().any(|it| it.matches(path, root)) => {
                let place = if below(path, root).is_some() { "inside" } else { "outside" };
                Err(format!(
                    "is not allowed: it leads {place} the root {}, and matches none of {written}. Use a path that does",
                    root.display()
                )
                .into())
            }
            _ => self.refuse_denied(path),
        }
    }

    fn refuse_denied(&self, path: &Path) -> Result<(), Cause> {
        if self.denied.iter().any(|pattern| pattern.matches(path, &self.bases.root)) {
            return Err("is closed by `deny_paths`. Go on without it, or ask the user".into());
        }
        Ok(())
    }
}
