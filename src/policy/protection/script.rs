//! What a shell text would do to the guardian.

use std::path::PathBuf;

use super::usage::{Use, destination, uses};
use super::{PROGRAM, SelfProtection};
use crate::base::text::prefix;
use crate::policy::checks::phrase::Phrase;
use crate::policy::command_text::{check_pipelines, each_command_text};
use crate::policy::keys::{Member, same_key};
use crate::policy::location::MAX_PATH_BYTES;
use crate::syntax::shell::{Command, program_name};

/// Besides our own names. `rm` and `mv` can reach us through a folder above.
pub const TELLTALES: [&str; 3] = ["MCP_GUARDIAN_HOME", "rm ", "mv "];
/// `serve` is here because it prints a link that signs the operator in.
const OPERATOR_COMMANDS: &str = "approve approvals deny trust halt resume bump constraints wrap \
    unwrap login --login logout serve";
/// Beside a command, these say where it runs.
const CWD_KEYS: &str = "cwd workdir working_dir working_directory directory";
/// For a directory that `cd` or `cp` names, since each other word is joined to it.
const MAX_ENTERED_BYTES: usize = 256;

/// What the earlier commands of a text have changed.
struct Script {
    /// Where `cd` has led.
    entered: PathBuf,
    /// Elsewhere a `cd` may have failed or been undone, so the start still counts too.
    has_left_start: bool,
    /// `$MCP_GUARDIAN_HOME` names some other home.
    has_own_home: bool,
}

/// The operator command that our program would run with these words.
fn operator_command(words: &[String]) -> Option<&'static str> {
    let is_run = |name: &&str| {
        words.iter().any(|word| word == name)
            && Phrase::new(&format!("* {name}")).is_some_and(|phrase| phrase.matches_words(words))
    };
    let asks_for_help = matches!(words, [_, _, flag] if flag == "--help");
    OPERATOR_COMMANDS.split(' ').find(is_run).filter(|_| !asks_for_help)
}

fn unquote(text: &str) -> String {
    let mut unquoted = text.replace("\\\n", "").replace('\t', " ");
    unquoted.retain(|c| !matches!(c, '\'' | '"' | '\\'));
    unquoted
}

fn for_the_user(name: &str) -> String {
    format!("`{PROGRAM} {name}` is for the user, and no tool may run it. Ask the user to run it.")
}

impl SelfProtection {
    pub(super) fn check_commands(&self, member: Member<'_, '_>) -> Result<(), String> {
        let is_cwd = |key: &str| CWD_KEYS.split(' ').any(|known| same_key(key, known));
        let cwd = member.parent.members().find(|(key, _)| is_cwd(key));
        let cwd =
            cwd.and_then(|(_, cwd)| cwd.as_str()).filter(|cwd| cwd.len() <= MAX_ENTERED_BYTES);
        each_command_text(member, &mut |text| {
            let entered = PathBuf::from(cwd.as_deref().unwrap_or_default());
            self.check_script(text, Script { entered, has_left_start: true, has_own_home: false })
        })
    }

    fn check_script(&self, text: &str, mut script: Script) -> Result<(), String> {
        let unquoted = unquote(text);
        // However a command reaches us, it has to name what it approves.
        let pending = || self.approvals.pending_ids().unwrap_or_default();
        if unquoted.contains("apr_") && pending().iter().any(|id| unquoted.contains(id)) {
            return Err("The command names an approval that waits for the user, and no tool may decide it. Ask the user to.".into());
        }
        if !text.contains("$'") && !self.telltales.iter().any(|name| unquoted.contains(name)) {
            return Ok(());
        }
        drop(unquoted);
        let fault = check_pipelines(text, &mut |pipeline| {
            pipeline.iter().try_for_each(|command| self.check_command(command, text, &mut script))
        })?;
        // The text may be no shell at all, so a fault alone is no reason to deny it.
        let unread = fault.map(|_| unquote(text)).unwrap_or_default();
        let words = unread.split(|c: char| c.is_whitespace() || ";&|()`".contains(c));
        let words = words.filter(|word| !word.is_empty());
        let mut pairs = words.clone().zip(words.skip(1));
        pairs.try_for_each(|(first, second)| self.check_operator(&[first.into(), second.into()]))
    }

    fn check_command(
        &self,
        command: &Command,
        text: &str,
        script: &mut Script,
    ) -> Result<(), String> {
        let words = command.invocations().last().unwrap_or_default();
        let program = words.first().map_or("", |word| program_name(word));
        // We run whatever follows `--`.
        words.split(|word| word == "--").try_for_each(|words| self.check_operator(words))?;
        for (word, usage) in uses(program, words) {
            self.check_word(word, script, usage)?;
        }
        if let Some(target) = destination(program, words).map(|at| &words[at])
            && target.len() <= MAX_ENTERED_BYTES
        {
            // `cp a/b c` may mean `cp a/b c/b`.
            let is_guarded = |name: &&str| self.telltales.iter().any(|own| name.contains(own));
            let sources = words[1..].iter().filter(|word| *word != target);
            for name in sources.map(|source| program_name(source)).filter(is_guarded) {
                self.check_word(&format!("{target}/{name}"), script, Use::Change)?;
            }
        }
        command.reads.iter().try_for_each(|word| self.check_word(word, script, Use::Read))?;
        command.writes.iter().try_for_each(|word| self.check_word(word, script, Use::Change))?;
        let is_lasting = matches!(program, "" | "export");
        for word in command.assignments.iter().chain(words).filter(|_| is_lasting) {
            if word.starts_with("MCP_GUARDIAN_HOME=") {
                script.has_own_home = self.check_word(word, script, Use::Read).is_ok();
            }
        }
        if matches!(program, "cd" | "pushd" | "popd") {
            let target = self.spell_out(words[1..].last().map_or("~", String::as_str), script);
            let entered = &mut script.entered;
            script.has_left_start = entered.as_os_str().is_empty()
                && text.starts_with(&format!("cd {target} &&"))
                && self.bases[0].join(&target).is_dir();
            if target.starts_with('~')
                || entered.as_os_str().len() + target.len() > MAX_ENTERED_BYTES
            {
                entered.clear();
            }
            entered.push(prefix(&target, MAX_ENTERED_BYTES));
        }
        Ok(())
    }

    fn check_operator(&self, words: &[String]) -> Result<(), String> {
        // A substitution may be `$(which mcp-guardian)`.
        let is_ours = |word: &String| {
            word == "$(…)" || self.programs.iter().any(|name| name == program_name(word))
        };
        let name = words.first().filter(|word| is_ours(word)).and_then(|_| operator_command(words));
        name.map_or(Ok(()), |name| Err(for_the_user(name)))
    }

    fn check_word(&self, word: &str, script: &Script, usage: Use) -> Result<(), String> {
        if word.len() > MAX_PATH_BYTES {
            return Ok(());
        }
        let word = self.spell_out(word, script);
        if word.is_empty() {
            return Ok(());
        } else if !script.entered.as_os_str().is_empty() && !word.starts_with(['/', '~']) {
            self.check_path(&script.entered.join(&word).to_string_lossy(), usage)?;
            if script.has_left_start {
                return Ok(());
            }
        }
        self.check_path(&word, usage)
    }

    fn spell_out(&self, word: &str, script: &Script) -> String {
        let word = word.split_once('=').map_or(word, |(_, value)| value).trim_start_matches('@');
        let after = |name: &str| {
            let rest = word.strip_prefix('$')?;
            rest.strip_prefix(name).or_else(|| rest.strip_prefix(&format!("{{{name}}}")))
        };
        match (after("MCP_GUARDIAN_HOME").filter(|_| !script.has_own_home), after("HOME")) {
            (Some(rest), _) => format!("{}{rest}", self.home.display()),
            (_, Some(rest)) => format!("~{rest}"),
            _ => word.to_owned(),
        }
    }
}
