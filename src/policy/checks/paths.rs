//! `paths` and `deny_paths`.

use std::borrow::Cow;
use std::path::{Component, MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::Arc;

use super::{listed, shown};
use crate::policy::file::{Fault, RelativePaths, Rule};
use crate::policy::location::{self, MAX_PATH_BYTES, ProcessLinks};
use crate::policy::pattern::{PathGlob, below};

const MAX_ALTERNATIVES: usize = 256;

/// What `./` and `~` stand for.
pub struct Bases {
    /// With its links resolved.
    pub root: PathBuf,
    pub user_home: Option<PathBuf>,
}

pub struct PathCheck {
    bases: Arc<Bases>,
    /// With the patterns as they were written.
    allowed: Option<(Vec<Pattern>, String)>,
    denied: Vec<Pattern>,
    keeps_relative: bool,
}

struct Pattern {
    /// `None` for a pattern that applies at any depth, inside the root or outside it.
    directory: Option<PathBuf>,
    rest: PathGlob,
}

/// Whether a pattern of `paths` or, if `denies`, of `deny_paths` starts at the root.
pub fn rests_on_root(pattern: &str, denies: bool) -> bool {
    let floats = denies && is_floating(pattern);
    !floats && !pattern.starts_with('~') && !Path::new(pattern).has_root()
}

fn is_floating(pattern: &str) -> bool {
    pattern.starts_with("**/")
        || !(pattern.trim_end_matches('/').contains('/') || pattern.starts_with('~'))
}

/// The patterns that `{a,b}` stands for.
fn alternatives(pattern: &str, found: &mut Vec<String>) -> Result<(), String> {
    let group = pattern.match_indices('}').find_map(|(end, _)| {
        let start =
            pattern[..end].rfind(['{', '}']).filter(|&start| pattern[start..].starts_with('{'))?;
        pattern[start..end].contains(',').then_some((start, end))
    });
    if found.len() >= MAX_ALTERNATIVES || pattern.len() > MAX_PATH_BYTES {
        return Err(format!(
            "a pattern may have {MAX_PATH_BYTES} bytes and {MAX_ALTERNATIVES} alternatives"
        ));
    }
    let Some((start, end)) = group else {
        found.push(pattern.to_owned());
        return Ok(());
    };
    pattern[start + 1..end].split(',').try_for_each(|choice| {
        alternatives(&[&pattern[..start], choice, &pattern[end + 1..]].concat(), found)
    })
}

fn compile(texts: &[String], denies: bool, bases: &Bases) -> Result<Vec<Pattern>, String> {
    let mut patterns = Vec::new();
    for written in texts {
        let mut texts = Vec::new();
        alternatives(written, &mut texts)?;
        for mut text in texts {
            let floats = denies && is_floating(&text);
            if text.ends_with('/') {
                text.push_str("**");
            }
            if floats {
                patterns
                    .push(Pattern { directory: None, rest: PathGlob::new(&format!("**/{text}")) });
                continue;
            }
            let wildcard = text.find(['*', '?', '[']);
            let split = wildcard
                .map_or(text.len(), |at| text[..at].rfind('/').map_or(0, |slash| slash + 1));
            let (plain, rest) = text.split_at(split);
            if Path::new(rest).components().any(|part| part == Component::ParentDir) {
                return Err(format!("in {}, `..` follows a wildcard", shown(written)));
            }
            let plain = location::expand(plain, bases.user_home.as_deref())
                .map_err(|cause| format!("{} {cause}", shown(written)))?;
            let directory = location::normalize(&plain, &bases.root).into_owned();
            // Whoever can write in the root can make a link there, so such a link allows nothing.
            let follows_links = denies || below(&directory, &bases.root).is_none();
            let target = follows_links
                .then(|| location::settle(&directory))
                .filter(|target| *target != directory);
            for directory in target.into_iter().chain([directory]) {
                patterns.push(Pattern { directory: Some(directory), rest: PathGlob::new(rest) });
            }
        }
    }
    Ok(patterns)
}

impl Pattern {
    fn matches(&self, path: &Path, root: &Path) -> bool {
        match &self.directory {
            Some(directory) => below(path, directory).is_some_and(|rest| self.rest.matches(rest)),
            // `**/private/**` is not about the folders above the root.
            None => {
                self.rest.matches(path)
                    && below(path, root)
                        .is_none_or(|rest| self.rest.matches(rest) || !self.rest.matches(root))
            }
        }
    }
}

impl PathCheck {
    pub fn new(rule: &Rule, bases: &Arc<Bases>) -> Result<Self, Fault> {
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

    /// The text to forward in place of this one, if any.
    pub fn check(&self, text: &str) -> Result<Option<String>, String> {
        let refusal = |cause: Cow<'_, str>| format!("The path {} {cause}.", shown(text));
        let replacement = self.judge(text).map_err(refusal)?;
        if let Some(tidied) = location::tidied(replacement.as_deref().unwrap_or(text)) {
            self.judge(&tidied).map_err(refusal)?;
        }
        Ok(replacement)
    }

    fn judge(&self, text: &str) -> Result<Option<String>, Cow<'static, str>> {
        let is_file_url = location::after_file_scheme(text).is_some();
        if text.len() > MAX_PATH_BYTES {
            return Err(format!("is longer than {MAX_PATH_BYTES} bytes").into());
        } else if is_file_url && text.contains(['?', '#']) {
            return Err("is a file URL with `?` or `#`; give a plain path".into());
        } else if !is_file_url && is_url(text) {
            return Err("is a URL; give the path of a file".into());
        }
        let Bases { root, user_home } = &*self.bases;
        let path = location::expand(text, user_home.as_deref())?;
        if path.to_string_lossy().contains(char::is_control) {
            return Err("holds a control character".into());
        }
        let normal = location::normalize(&path, root);
        let is_relative = !is_file_url && !Path::new(text).is_absolute();
        if self.keeps_relative && !path.has_root() {
            // Whether `../project/a` comes back inside depends on the server's base.
            let step = |depth: usize, part| match part {
                Component::ParentDir => depth.checked_sub(1),
                _ => Some(depth + usize::from(part != Component::CurDir)),
            };
            if below(&normal, root).is_some() && path.components().try_fold(0, step).is_none() {
                return Err("climbs out of its folder; give it without `..`".into());
            }
            return self.permit(&normal).map(|()| None);
        }
        let walked = location::unnormalized(&path, root);
        for reading in [Some(&*normal), walked.as_deref()].into_iter().flatten() {
            let target = location::resolve(reading, ProcessLinks::Refuse)
                .map_err(|cause| format!("cannot be resolved: {cause}"))?;
            self.permit(&target)?;
            if target.as_os_str() != normal.as_os_str() {
                self.refuse_denied(&normal)?;
            }
        }
        if !is_relative || self.keeps_relative {
            return Ok(None);
        }
        // A link keeps its own name here, or a call to remove it would remove its target.
        let absolute = normal.to_str().ok_or("lies in a root whose name is not UTF-8")?;
        let keeps_slash = text.ends_with('/') && !absolute.ends_with(MAIN_SEPARATOR_STR);
        Ok(Some([absolute, if keeps_slash { MAIN_SEPARATOR_STR } else { "" }].concat()))
    }

    fn permit(&self, path: &Path) -> Result<(), Cow<'static, str>> {
        let root = &self.bases.root;
        match &self.allowed {
            Some((patterns, written))
                if !patterns.iter().any(|pattern| pattern.matches(path, root)) =>
            {
                let place = if below(path, root).is_some() { "inside" } else { "outside" };
                Err(format!(
                    "is not allowed: it leads {place} the root {}, and matches none of {written}. Use a path that does",
                    root.display()
                )
                .into())
            }
            _ => Ok(self.refuse_denied(path)?),
        }
    }

    fn refuse_denied(&self, path: &Path) -> Result<(), &'static str> {
        if self.denied.iter().any(|pattern| pattern.matches(path, &self.bases.root)) {
            return Err("is closed by `deny_paths`. Go on without it, or ask the user");
        }
        Ok(())
    }
}

/// One letter before `://` is a drive.
pub fn is_url(text: &str) -> bool {
    let scheme =
        text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'+').count();
    scheme > 1 && text[scheme..].starts_with("://")
}
