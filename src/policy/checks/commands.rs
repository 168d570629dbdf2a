//! The `deny_patterns` and `commands` checks on shell commands.

use super::phrase::Phrase;
use crate::base::text::shorten;
use crate::policy::file::{Rule, RuleError};
use crate::policy::pattern::Glob;
use crate::policy::reason::{listed, quoted};
use crate::syntax::shell::{self, Command, is_assignment, program_name};

pub struct CommandCheck {
    denied: Vec<DeniedPattern>,
    /// The patterns of `commands`, and their original text for use in messages.
    allowed: Option<(Vec<Allowance>, String)>,
}

struct DeniedPattern {
    written: String,
    glob: Glob,
    phrase: Option<Phrase>,
}

/// One pattern of `commands`. Assignments, program and arguments are matched separately, so that a
/// `*` in one part cannot match text in the next.
struct Allowance {
    assignments: Vec<Glob>,
    program: Glob,
    /// The program with its arguments.
    whole: Glob,
}

impl CommandCheck {
    pub fn new(rule: &Rule) -> Result<Self, RuleError> {
        if rule.deny_patterns.iter().any(|pattern| pattern.trim().is_empty()) {
            return Err((
                "deny_patterns",
                "an empty pattern would match every command; remove it".into(),
            ));
        }
        let denial = |text: &String| DeniedPattern {
            written: text.clone(),
            glob: Glob::new(text),
            phrase: Phrase::new(text),
        };
        let allowances = |texts: &[String]| texts.iter().map(|text| Allowance::new(text)).collect();
        Ok(Self {
            denied: rule.deny_patterns.iter().map(denial).collect(),
            allowed: rule.commands.as_deref().map(|texts| (allowances(texts), listed(texts))),
        })
    }

    pub fn check(&self, text: &str) -> Result<(), String> {
        self.refuse_text(text)?;
        let unreadable = check_pipelines(text, &mut |pipeline| {
            self.refuse_pipeline(pipeline).and_then(|()| self.require_allowed(pipeline))
        })?;
        if !self.denied.is_empty() && (text.contains("$IFS") || text.contains("${IFS}")) {
            // Check again with `$IFS` replaced by a space, since the shell splits words there.
            let spaced = text.replace("${IFS}", " ").replace("$IFS$9", " ").replace("$IFS", " ");
            check_pipelines(&spaced, &mut |pipeline| self.refuse_pipeline(pipeline))?;
        }
        unreadable.map_or(Ok(()), Err).map_err(|cause| {
            format!("The command cannot be read: {cause}. Correct it, or write it more simply.")
        })
    }

    fn require_allowed(&self, pipeline: &[Command]) -> Result<(), String> {
        let Some((allowances, written)) = &self.allowed else { return Ok(()) };
        for command in pipeline {
            if let Some(file) = command.writes.first() {
                return Err(format!(
                    "The command redirects into {}. Run it without the redirection.",
                    quoted(file)
                ));
            } else if command.is_dynamic {
                return Err("Part of the command is known only when it runs. Write it out, without variables or substitutions.".into());
            }
            let mut assignments = &command.assignments[..];
            for (depth, words) in command.invocations().enumerate() {
                if depth > 0 {
                    // A wrapped program gets the assignments that `env` or `sudo` is given before
                    // it.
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
                    let line = assignments.join(" ") + " " + &shorten(&line, 256);
                    return Err(format!(
                        "The command {} is not allowed. Use only {written}.",
                        quoted(line.trim_start())
                    ));
                }
                // Stop if the pattern itself names the wrapped program, as `timeout 60 make*` does.
                // After `timeout *`, the wrapped program must match a pattern too.
                let wrapped = command.invocations().last().unwrap_or(words);
                let trailing: usize = wrapped.iter().skip(1).map(|word| word.len() + 1).sum();
                let leading = &line[..line.len() - trailing];
                if matching.any(|allowance| allowance.whole.prefix().starts_with(leading)) {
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
        let mut stages = String::new();
        for command in pipeline {
            let mut invocations = command.invocations().peekable();
            while let Some(words) = invocations.next() {
                let line = words.join(" ");
                let name =
                    words.first().and_then(|program| program.rfind('/')).map(|at| &line[at + 1..]);
                [&*line].into_iter().chain(name).try_for_each(|text| self.refuse_text(text))?;
                if pipeline.len() > 1 && invocations.peek().is_none() {
                    stages.extend([" | ", name.unwrap_or(&line)]);
                }
            }
            command.writes.iter().try_for_each(|file| self.refuse_text(&format!("> {file}")))?;
        }
        stages.strip_prefix(" | ").map_or(Ok(()), |stages| self.refuse_text(stages))?;
        self.refuse(&|denial| denial.phrase.as_ref().is_some_and(|phrase| phrase.matches(pipeline)))
    }

    fn refuse_text(&self, text: &str) -> Result<(), String> {
        self.refuse(&|denial| text.contains(&denial.written) || denial.glob.matches(text))
    }

    fn refuse(&self, applies: &dyn Fn(&DeniedPattern) -> bool) -> Result<(), String> {
        self.denied.iter().find(|denial| applies(denial)).map_or(Ok(()), |denial| {
            Err(format!(
                "The command matches the denied pattern {}. Do not look for a way around it; ask the user if it is needed.",
                quoted(&denial.written)
            ))
        })
    }
}

/// Checks each pipeline, and returns the first failure. If all pass, returns the syntax error that
/// kept part of the text from being checked, if there is one.
fn check_pipelines(
    text: &str,
    check: &mut dyn FnMut(&[Command]) -> Result<(), String>,
) -> Result<Option<&'static str>, String> {
    let mut refusal = None;
    let reading = shell::each_pipeline(text, &mut |pipeline| {
        refusal = refusal.take().or_else(|| check(pipeline).err());
    });
    refusal.map_or(Ok(reading.err()), Err)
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
            // A path matches only a pattern that has one, so `ls*` does not allow `ls/../rm`.
            let stays = !program.contains('/')
                || (self.program.as_str().contains('/') && !program.contains("/../"));
            // `ls *` also allows `ls` without arguments.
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
