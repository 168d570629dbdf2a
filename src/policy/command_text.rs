//! From an argument to the shell texts that a server might run for it.

use std::borrow::Cow;

use super::keys::{Member, same_key};
use crate::base::text::shell_quote;
use crate::json::{Json, Kind};
use crate::syntax::shell::{self, Command, ShellError};

/// In one object. Each is read together with the members beside it.
const MAX_COMMAND_KEYS: usize = 64;
const OPERATORS: &[&str] = &["|", "||", "&", "&&", ";", ">", ">>"];

pub fn is_args_key(key: &str) -> bool {
    same_key(key, "args") || same_key(key, "arguments")
}

/// Visits each text, with the `args` and `stdin` beside the argument, until one fails.
pub fn each_command_text(
    member: Member<'_, '_>,
    visit: &mut dyn FnMut(&str) -> Result<(), String>,
) -> Result<(), String> {
    let Member { key, value, parent, commands, .. } = member;
    if commands.replace(commands.get() + 1) >= MAX_COMMAND_KEYS {
        return Err(format!(
            "One object holds more than {MAX_COMMAND_KEYS} commands. Send fewer in one call."
        ));
    }
    let (input, mut runs_input) = (parent.get("stdin"), false);
    let mut read = |parts: &[Json<'_>]| {
        // Some servers join the words of a list and hand them to a shell.
        let is_operator = |word: Json<'_>| OPERATORS.contains(&&*word.text());
        let has_operator = parts.iter().flat_map(|part| part.items()).any(is_operator);
        [&[], OPERATORS].iter().take(1 + usize::from(has_operator)).try_for_each(|operators| {
            let text = line(parts, operators);
            if input.is_some() {
                let _ = shell::each_pipeline(&text, &mut |pipeline| {
                    runs_input |= pipeline.iter().any(|command| command.runs_input);
                });
            }
            visit(&text)
        })
    };
    let holds_lines = same_key(key, "script") || (key.ends_with(['s', 'S']) && !is_args_key(key));
    if value.items().any(|item| holds_lines || item.kind() == Kind::Array) {
        let mut items = value.items().filter(|item| item.kind() != Kind::Object);
        items.try_for_each(|item| read(&[item]))?;
    } else {
        let extras = parent.members().filter(|(name, _)| is_args_key(name) && !is_args_key(key));
        read(&[value].into_iter().chain(extras.map(|(_, args)| args)).collect::<Vec<_>>())?;
    }
    input.filter(|_| runs_input).and_then(Json::as_str).map_or(Ok(()), |input| visit(&input))
}

/// Checks each pipeline until one fails. If none does, says why the text is not readable in full.
pub fn check_pipelines(
    text: &str,
    check: &mut dyn FnMut(&[Command]) -> Result<(), String>,
) -> Result<Option<ShellError>, String> {
    let mut refusal = None;
    let reading = shell::each_pipeline(text, &mut |pipeline| {
        refusal = refusal.take().or_else(|| check(pipeline).err());
    });
    refusal.map_or(Ok(reading.err()), Err)
}

/// A string is shell text already. The words of a list are quoted, but for the `operators`.
fn line<'a>(parts: &[Json<'a>], operators: &[&str]) -> Cow<'a, str> {
    let mut line = Cow::Borrowed("");
    let mut append = |text: Cow<'a, str>| match (line.is_empty(), text.is_empty()) {
        (true, _) => line = text,
        (false, true) => {}
        (false, false) => line.to_mut().extend([" ", &text]),
    };
    for part in parts {
        append(part.as_str().unwrap_or_default());
        let mut in_find_action = false;
        for word in part.items().map(Json::text) {
            let is_operator = operators.contains(&&*word) && !in_find_action;
            in_find_action = (in_find_action && word != ";") || word.starts_with("-exec");
            append(match shell_quote(&word) {
                Cow::Owned(quoted) if !is_operator => quoted.into(),
                _ => word,
            });
        }
    }
    line
}
