//! Finds the files that a shell text names, and what it would do in the operator's place.

use std::path::PathBuf;

use super::disk::Environment;
use super::model::{Access, OperatorAction};
use super::operands::{destination, operands};
use super::path::MAX_PATH_BYTES;
use crate::base::text::prefix;
use crate::syntax::shell::{self, Command, program_name};

const PROGRAM: &str = "mcp-guardian";
/// `serve` is here because it prints a link that signs the operator in.
const OPERATOR_COMMANDS: &str = "approve approvals deny trust halt resume bump constraints wrap \
    unwrap login --login logout serve";
/// For a folder that `cd` or `cp` names, since each other word is joined to it.
const MAX_FOLDER_BYTES: usize = 256;

/// Follows a shell text from one command to the next.
pub struct ScriptReader<'r> {
    environment: &'r Environment,
    on_file: &'r mut dyn FnMut(String, Access),
    /// Where `cd` has led.
    folder: PathBuf,
    /// Whether we are sure of that. A `cd` can fail or be undone, and then the start counts too.
    has_left_start: bool,
    /// The value of `$MCP_GUARDIAN_HOME`.
    guardian_home: String,
    /// Whether our name stands anywhere in the text.
    mentions_us: bool,
    action: Option<OperatorAction>,
}

impl<'r> ScriptReader<'r> {
    /// `cwd` is the folder that the call gives the command, if any.
    pub fn new(
        environment: &'r Environment,
        cwd: &str,
        on_file: &'r mut dyn FnMut(String, Access),
    ) -> Self {
        Self {
            environment,
            on_file,
            folder: if cwd.len() <= MAX_FOLDER_BYTES { cwd.into() } else { PathBuf::new() },
            has_left_start: true,
            guardian_home: environment.guardian_home.to_string_lossy().into_owned(),
            mentions_us: false,
            action: None,
        }
    }

    pub fn read(mut self, text: &str) -> Option<OperatorAction> {
        let mut unquoted = text.replace("\\\n", "");
        unquoted.retain(|c| !matches!(c, '\'' | '"' | '\\'));
        self.mentions_us = self.own_names().iter().any(|name| unquoted.contains(name));
        let reading = shell::each_pipeline(text, &mut |pipeline| {
            for command in pipeline {
                self.read_command(command, text);
            }
        });
        if reading.is_err() {
            // The text may be no shell at all, so only our name before a subcommand counts.
            let words = unquoted.split(|c: char| c.is_whitespace() || ";&|()`".contains(c));
            let words = words.filter(|word| !word.is_empty());
            for (first, second) in words.clone().zip(words.skip(1)) {
                self.note_operator_command(&[first, second]);
            }
        }
        // However a command reaches us, it has to name the approval that it decides.
        let pending = || self.environment.approvals.pending_ids().unwrap_or_default();
        if unquoted.contains("apr_") && pending().iter().any(|id| unquoted.contains(id)) {
            return Some(OperatorAction::NamesPendingApproval);
        }
        self.action
    }

    fn read_command(&mut self, command: &Command, text: &str) {
        let words = command.invocations().last().unwrap_or_default();
        let program = words.first().map_or("", |word| program_name(word));
        // The guardian runs whatever follows `--`.
        for words in words.split(|word| word == "--") {
            self.note_operator_command(words);
        }
        for (word, access) in operands(program, words) {
            self.note_file(word, access);
        }
        if let Some(target) = destination(program, words).map(|at| &words[at])
            && target.len() <= MAX_FOLDER_BYTES
        {
            // `cp a/b c` may mean `cp a/b c/b`.
            for source in words[1..].iter().filter(|word| *word != target) {
                self.note_file(&format!("{target}/{}", program_name(source)), Access::Write);
            }
        }
        for (files, access) in [(&command.reads, Access::Read), (&command.writes, Access::Write)] {
            for file in files {
                self.note_file(file, access);
            }
        }
        for word in command.assignments.iter().chain(words) {
            if matches!(program, "" | "export") && word.starts_with("MCP_GUARDIAN_HOME=") {
                self.guardian_home = prefix(&self.expanded(word), MAX_PATH_BYTES).to_owned();
            }
        }
        if matches!(program, "cd" | "pushd" | "popd") {
            self.enter(&self.expanded(words[1..].last().map_or("~", String::as_str)), text);
        }
    }

    fn enter(&mut self, target: &str, text: &str) {
        let entered_bytes = self.folder.as_os_str().len();
        self.has_left_start = entered_bytes == 0
            && text.starts_with(&format!("cd {target} &&"))
            && self.environment.server_folders[0].join(target).is_dir();
        if target.starts_with('~') || entered_bytes + target.len() > MAX_FOLDER_BYTES {
            self.folder.clear();
        }
        self.folder.push(prefix(target, MAX_FOLDER_BYTES));
    }

    fn own_names(&self) -> [&str; 2] {
        [PROGRAM, self.environment.own_name.as_deref().unwrap_or(PROGRAM)]
    }

    fn note_operator_command(&mut self, words: &[impl AsRef<str>]) {
        let mut words = words.iter().map(AsRef::as_ref);
        // A substitution may be `$(which mcp-guardian)`.
        let is_ours = words.next().map(program_name).is_some_and(|name| {
            self.own_names().contains(&name) || name == "$(…)" && self.mentions_us
        });
        if !is_ours || words.clone().skip(1).eq(["--help"]) {
            return;
        }
        // The subcommand is the first word that is no option and cannot be an option's value.
        let mut may_be_value = false;
        for word in words {
            if let Some(name) = OPERATOR_COMMANDS.split(' ').find(|name| *name == word) {
                self.action.get_or_insert(OperatorAction::Runs(name));
            } else if word.starts_with('-') {
                may_be_value = !word.contains('=');
            } else if !std::mem::take(&mut may_be_value) {
                return;
            }
        }
    }

    fn note_file(&mut self, word: &str, access: Access) {
        let word = if word.len() <= MAX_PATH_BYTES { self.expanded(word) } else { return };
        if word.is_empty() {
            return;
        }
        if !self.folder.as_os_str().is_empty() && !word.starts_with(['/', '~']) {
            (self.on_file)(self.folder.join(&word).to_string_lossy().into_owned(), access);
            if self.has_left_start {
                return;
            }
        }
        (self.on_file)(word, access);
    }

    /// The path in a word such as `--out=$HOME/a` or `@file`.
    fn expanded(&self, word: &str) -> String {
        let word = word.split_once('=').map_or(word, |(_, value)| value).trim_start_matches('@');
        let after = |name: &str| {
            let rest = word.strip_prefix('$')?;
            let ends_name =
                |rest: &&str| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
            rest.strip_prefix(name)
                .filter(ends_name)
                .or_else(|| rest.strip_prefix(&format!("{{{name}}}")))
        };
        let known = [("MCP_GUARDIAN_HOME", &*self.guardian_home), ("HOME", "~"), ("PWD", ".")];
        let expanded = known.iter().find_map(|(name, value)| Some([*value, after(name)?].concat()));
        expanded.unwrap_or_else(|| word.to_owned())
    }
}
