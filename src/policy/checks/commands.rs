//! `deny_patterns` and `commands`.

use super::phrase::Phrase;
use super::{listed, shown};
use crate::base::text::shell_quote;
use crate::json::{Json, Kind};
use crate::policy::keys::{Member, same_key};
use crate::policy::pattern::Glob;
use crate::syntax::shell::{self, Command, is_assignment, program_name};

/// In one object. Each is read together with the members beside it.
const MAX_COMMAND_KEYS: usize = 64;

pub struct CommandCheck {
    denied: Vec<Denial>,
    /// With the patterns as they were written.
    allowed: Option<(Vec<Allowance>, String)>,
}

struct Denial {
    written: String,
    glob: Glob,
    phrase: Option<Phrase>,
}

/// A pattern of `commands`. Its parts match separately, so that no `*` reaches from one to the next.
struct Allowance {
    assignments: Vec<Glob>,
    program: Glob,
    /// The program with its arguments.
    whole: Glob,
}

/// The shell texts that an argument may stand for, together with the `args` and `stdin` beside it.
pub fn command_texts(member: Member<'_, '_>) -> Result<Vec<String>, String> {
    let Member { key, value, parent, commands, .. } = member;
    if commands.replace(commands.get() + 1) >= MAX_COMMAND_KEYS {
        return Err(format!(
            "One object holds more than {MAX_COMMAND_KEYS} commands. Send fewer in one call."
        ));
    }
    let holds_lines = same_key(key, "script") || (key.ends_with(['s', 'S']) && !is_args_key(key));
    let is_list = value.kind() == Kind::Array
        && (holds_lines || value.items().any(|item| item.kind() == Kind::Array));
    let reading = |operators| -> Vec<String> {
        if is_list {
            return value
                .items()
                .filter(|item| item.kind() != Kind::Object)
                .map(|item| line(item, operators))
                .collect();
        }
        let extras = parent.members().filter(|(name, _)| is_args_key(name) && !is_args_key(key));
        let extras = extras.map(|(_, args)| line(args, operators)).filter(|args| !args.is_empty());
        vec![extras.fold(line(value, operators), |line, args| line + " " + &args)]
    };
    let mut texts = reading(&[]);
    if value.kind() == Kind::Array || parent.members().any(|(name, _)| is_args_key(&name)) {
        // Some servers join the words and hand them to a shell.
        texts.extend(
            Some(reading(&["|", "||", "&", "&&", ";", ">", ">>"]))
                .filter(|joined| *joined != texts)
                .into_iter()
                .flatten(),
        );
    }
    let runs_input = |text: &String| {
        let mut found = false;
        let _ = shell::each_pipeline(text, &mut |pipeline| {
            found |= pipeline.iter().any(|command| command.runs_input)
        });
        found
    };
    let input = parent.get_str("stdin").filter(|_| texts.iter().any(runs_input));
    texts.extend(input.map(Into::into));
    Ok(texts)
}

/// A string is shell text already. The words of a list are quoted, but for the `operators`.
fn line(value: Json<'_>, operators: &[&str]) -> String {
    if let Some(text) = value.as_str() {
        return text.into_owned();
    }
    let (mut line, mut in_find_action) = (String::new(), false);
    for word in value.items().map(Json::text) {
        let is_operator = operators.contains(&&*word) && !in_find_action;
        in_find_action = (in_find_action && word != ";") || word.starts_with("-exec");
        line.extend([
            if line.is_empty() { "" } else { " " },
            &if is_operator { word.as_ref().into() } else { shell_quote(&word) },
        ]);
    }
    line
}

pub fn is_args_key(key: &str) -> bool {
    same_key(key, "args") || same_key(key, "arguments")
}

impl CommandCheck {
    pub fn new(denied: &[String], allowed: Option<&[String]>) -> Self {
        let denial = |text: &String| Denial {
            written: text.clone(),
            glob: Glob::new(text),
            phrase: Phrase::new(text),
        };
        Self {
            denied: denied.iter().map(denial).collect(),
            allowed: allowed.map(|texts| {
                (texts.iter().map(|text| Allowance::new(text)).collect(), listed(texts))
            }),
        }
    }

    pub fn check(&self, text: &str) -> Result<(), String> {
        self.refuse_text(text)?;
        let mut outcome = Ok(());
        let reading = shell::each_pipeline(text, &mut |pipeline| {
            if outcome.is_ok() {
                outcome =
                    self.refuse_pipeline(pipeline).and_then(|()| self.require_allowed(pipeline));
            }
        });
        if text.contains("IFS") {
            // It stands for a space, unless the command sets it.
            let spaced = text.replace("${IFS}", " ").replace("$IFS$9", " ").replace("$IFS", " ");
            let _ = shell::each_pipeline(&spaced, &mut |pipeline| {
                if outcome.is_ok() {
                    outcome = self.refuse_pipeline(pipeline);
                }
            });
        }
        outcome?;
        reading.map_err(|fault| {
            format!("The command cannot be read: {fault}. Correct it, or write it more simply.")
        })
    }

    fn require_allowed(&self, pipeline: &[Command]) -> Result<(), String> {
        let Some((allowances, written)) = &self.allowed else { return Ok(()) };
        for command in pipeline {
            if let Some(file) = command.writes.first() {
                return Err(format!(
                    "The command redirects into {}. Run it without the redirection.",
                    shown(file)
                ));
            } else if command.is_dynamic {
                return Err("Part of the command is known only when it runs. Write it out, without variables or substitutions.".into());
            }
            let mut assignments = &command.assignments[..];
            for (depth, words) in command.invocations().enumerate() {
                if depth > 0 {
                    // Those that `env` or `sudo` makes.
                    let before = &command.words[..command.words.len() - words.len()];
                    let made = before.iter().rev().take_while(|word| is_assignment(word)).count();
                    assignments = &before[before.len() - made..];
                }
                let line = words.join(" ");
                let mut matching = allowances
                    .iter()
                    .filter(|allowance| allowance.matches(assignments, words, &line))
                    .peekable();
                if matching.peek().is_none() {
                    let line = [assignments, words].concat().join(" ");
                    return Err(format!(
                        "The command {} is not allowed. Use only {written}.",
                        shown(&line)
                    ));
                }
                // `timeout 60 make*` names the wrapped program itself. `timeout *` does not.
                let wrapped = command.invocations().last().unwrap_or(words);
                let leading = words[..words.len() - wrapped.len().saturating_sub(1)].join(" ");
                if matching.any(|allowance| allowance.whole.prefix().starts_with(&leading)) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn refuse_pipeline(&self, pipeline: &[Command]) -> Result<(), String> {
        if self.denied.is_empty() {
            return Ok(());
        }
        let mut stages = Vec::new();
        for command in pipeline {
            let mut line = String::new();
            for words in command.invocations() {
                let Some((program, arguments)) = words.split_first() else { continue };
                line = arguments.iter().fold(program.clone(), |line, word| line + " " + word);
                self.refuse_text(&line)?;
                if let Some(directory) = program.rfind('/') {
                    line.drain(..=directory);
                    self.refuse_text(&line)?;
                }
            }
            command.writes.iter().try_for_each(|file| self.refuse_text(&format!("> {file}")))?;
            stages.push(line);
        }
        if stages.len() > 1 {
            self.refuse_text(&stages.join(" | "))?;
        }
        self.refuse(&|denial| denial.phrase.as_ref().is_some_and(|phrase| phrase.matches(pipeline)))
    }

    fn refuse_text(&self, text: &str) -> Result<(), String> {
        self.refuse(&|denial| text.contains(&denial.written) || denial.glob.matches(text))
    }

    fn refuse(&self, applies: &dyn Fn(&Denial) -> bool) -> Result<(), String> {
        self.denied.iter().find(|denial| applies(denial)).map_or(Ok(()), |denial| {
            Err(format!(
                "The command matches the denied pattern {}. Do not look for a way around it; ask the user if it is needed.",
                shown(&denial.written)
            ))
        })
    }
}

impl Allowance {
    fn new(text: &str) -> Self {
        let words: Vec<&str> = text.split_whitespace().collect();
        let (assignments, words) =
            words.split_at(words.iter().take_while(|word| is_assignment(word)).count());
        Self {
            assignments: assignments.iter().map(|word| Glob::new(word)).collect(),
            program: Glob::new(words.first().unwrap_or(&"")),
            whole: Glob::new(&words.join(" ")),
        }
    }

    fn matches(&self, assignments: &[String], words: &[String], line: &str) -> bool {
        let program = words.first().map_or("", String::as_str);
        let name = program_name(program);
        let is_match = |program: &str, line: &str| {
            // `ls*` is not about `ls/../rm`.
            let stays = !program.contains('/')
                || (self.program.as_str().contains('/') && !program.contains("/../"));
            // `ls *` is about a bare `ls` too.
            let is_bare = self.whole.as_str().strip_suffix(" *") == Some(line);
            stays && self.program.matches(program) && (is_bare || self.whole.matches(line))
        };
        let system_directory = program
            .strip_suffix(name)
            .filter(|directory| matches!(*directory, "/bin/" | "/usr/bin/"));
        self.whole.as_str() == "*"
            || (assignments
                .iter()
                .all(|word| self.assignments.iter().any(|glob| glob.matches(word)))
                && (is_match(program, line)
                    || system_directory
                        .is_some_and(|directory| is_match(name, &line[directory.len()..]))))
    }
}
