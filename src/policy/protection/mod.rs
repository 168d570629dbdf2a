//! Keeps an agent away from the guardian's own files and operator commands, policy or not.

mod script;
mod usage;

use std::path::{Path, PathBuf};

use self::usage::Use;
use super::checks::shown;
use super::keys::{Subject, each_member, leads_out};
use super::location::{self, MAX_PATH_BYTES, ProcessLinks};
use super::pattern::below;
use crate::approval::Store;
use crate::config::Home;
use crate::json::Json;
use crate::syntax::shell::program_name;

const PROGRAM: &str = "mcp-guardian";

pub struct SelfProtection {
    home: PathBuf,
    approvals: Store,
    /// Each as it was named, and with its links resolved.
    directories: Vec<PathBuf>,
    files: Vec<PathBuf>,
    /// The server's working directory, then other places where it may start a relative path.
    bases: Vec<PathBuf>,
    user_home: Option<PathBuf>,
    /// A command that holds none of these cannot plainly concern us.
    telltales: Vec<String>,
    programs: Vec<String>,
}

fn spellings<'p>(paths: impl IntoIterator<Item = &'p Path>) -> Vec<PathBuf> {
    let here = location::settle(Path::new("."));
    let mut all = Vec::new();
    for path in paths {
        let named = location::normalize(path, &here).into_owned();
        let in_real_parent = named
            .parent()
            .zip(named.file_name())
            .map(|(parent, name)| location::settle(parent).join(name));
        all.extend([location::settle(path), named].into_iter().chain(in_real_parent));
    }
    all.sort();
    all.dedup();
    all
}

impl SelfProtection {
    /// `active_files` are the policy, the profile and the config.
    pub fn new(
        home: &Home,
        state_dir: &Path,
        active_files: &[PathBuf],
        server_cwd: Option<&Path>,
    ) -> Self {
        let all = spellings([home.path(), state_dir]);
        let is_outermost = |inner: &&PathBuf| {
            !all.iter().any(|outer| outer != *inner && below(inner, outer).is_some())
        };
        let directories: Vec<PathBuf> = all.iter().filter(is_outermost).cloned().collect();
        let files = spellings(active_files.iter().map(PathBuf::as_path));
        let last_name = |path: &PathBuf| Some(program_name(path.file_name()?.to_str()?).to_owned());
        let mut programs = vec![PROGRAM.to_owned()];
        programs.extend(
            std::env::current_exe()
                .ok()
                .as_ref()
                .and_then(last_name)
                .filter(|name| name != PROGRAM),
        );
        let telltales =
            directories.iter().chain(&files).filter_map(last_name).chain(programs.clone());
        Self {
            home: home.path().to_owned(),
            approvals: Store::new(home),
            telltales: telltales.chain(script::TELLTALES.map(String::from)).collect(),
            programs,
            directories,
            files,
            bases: vec![location::settle(server_cwd.unwrap_or(Path::new(".")))],
            user_home: std::env::home_dir(),
        }
    }

    /// Adds places from which the server may start a relative path. File servers start it in a
    /// directory named on their command line. Anything that is not a directory is left out.
    pub fn with_bases<P: AsRef<Path>>(mut self, candidates: impl IntoIterator<Item = P>) -> Self {
        for candidate in candidates {
            let text = candidate.as_ref().to_string_lossy();
            let Ok(path) = location::expand(&text, self.user_home.as_deref()) else { continue };
            let base = location::settle(&self.bases[0].join(path));
            if base.is_dir() && !self.bases.contains(&base) {
                self.bases.push(base);
            }
        }
        self
    }

    /// The reason to deny the call, if there is one.
    pub fn check_call(&self, tool: &str, arguments: Json<'_>, is_mutating: bool) -> Option<String> {
        let outcome = each_member(arguments, &mut |member| {
            let is_path: fn(&str) -> bool = match member.subject {
                Some(Subject::Path) => |_| true,
                Some(Subject::Place) => leads_out,
                Some(Subject::Url) => |url| location::after_file_scheme(url.trim_start()).is_some(),
                Some(Subject::Command) => return self.check_commands(member),
                Some(Subject::Sql) | None => return Ok(()),
            };
            member.each_text(&mut |value| match value.text() {
                text if !is_path(&text) => Ok(()),
                text if !is_mutating => self.check_text(&text, Use::Read),
                // Most paths may even be removed, which spares a look at the names.
                text => self
                    .check_text(&text, Use::Remove)
                    .or_else(|_| self.check_text(&text, Use::by_tool(tool, member))),
            })
        });
        outcome.err()
    }

    fn check_text(&self, text: &str, usage: Use) -> Result<(), String> {
        self.check_path(text, usage)?;
        location::tidied(text).map_or(Ok(()), |tidied| self.check_path(&tidied, usage))
    }

    fn check_path(&self, text: &str, usage: Use) -> Result<(), String> {
        let Ok(path) = location::expand(text, self.user_home.as_deref()) else {
            // `~name/…` and `file://name/…` may be this user and this machine.
            let Some((start, rest)) = text.trim_start_matches("file://").split_once('/') else {
                return Ok(());
            };
            let home = if start.starts_with('~') && self.user_home.is_some() { "~" } else { "" };
            return self.check_path(&format!("{home}/{rest}"), usage);
        };
        for base in self.bases.iter().take(if path.is_absolute() { 1 } else { usize::MAX }) {
            let normal = location::normalize(&path, base);
            self.check_place(&normal, usage, text)?;
            let walked = location::unnormalized(&path, base);
            for reading in [Some(&*normal), walked.as_deref()].into_iter().flatten() {
                if reading.as_os_str().len() <= MAX_PATH_BYTES
                    && let Ok(target) = location::resolve(reading, ProcessLinks::Follow)
                    && target.as_os_str() != normal.as_os_str()
                {
                    self.check_place(&target, usage, text)?;
                }
            }
        }
        Ok(())
    }

    fn check_place(&self, place: &Path, usage: Use, text: &str) -> Result<(), String> {
        let takes_content = matches!(usage, Use::Copy | Use::Remove) && !text.is_empty();
        let reaches = |guarded: &PathBuf| {
            below(place, guarded).is_some() || (takes_content && below(guarded, place).is_some())
        };
        let cause = if self.directories.iter().any(reaches) {
            "reaches the guardian's own files, which are closed to tools"
        } else if matches!(usage, Use::Change | Use::Remove) && self.files.iter().any(reaches) {
            "reaches a file that configures the guardian, which tools may not change"
        } else {
            return Ok(());
        };
        Err(format!(
            "The path {} {cause}. Ask the user if something there has to change.",
            shown(text)
        ))
    }
}
