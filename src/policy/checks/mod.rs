//! The checks that a rule makes on a call's arguments. A failure is a text for the model.

pub mod commands;
pub mod hosts;
pub mod paths;
pub mod phrase;
mod spelling;
pub mod sql;

use self::commands::CommandCheck;
use self::hosts::HostCheck;
use self::paths::{PathCheck, is_url};
use self::spelling::Spellings;
use self::sql::SqlCheck;
use super::command_text::{each_command_text, is_args_key};
use super::keys::{Member, Subject, each_member, leads_out, same_key};
use super::location::after_file_scheme;
use crate::base::text::{shorten, visible};
use crate::json::{Document, Edits, Json, Kind, quote, write_canonical};
use crate::schema::{self, Schema};

/// In one call. Each is rewritten, and grows by the length of the root.
const MAX_RELATIVE_PATHS: usize = 20_000;

#[derive(Default)]
pub struct Checks {
    pub of_text: Vec<TextCheck>,
    pub max_payload_bytes: Option<usize>,
    pub schema: Option<Schema>,
    pub spellings: Spellings,
}

pub struct TextCheck {
    /// In place of the usual keys of its subject.
    pub keys: Option<Vec<String>>,
    pub test: Test,
}

pub enum Test {
    Path(PathCheck),
    Url(HostCheck),
    Command(CommandCheck),
    Sql(SqlCheck),
}

/// An agent's text, fit to quote in a reason.
pub fn shown(text: &str) -> String {
    format!("`{}`", visible(&shorten(text, 200)))
}

/// A rule's list, fit to quote in a reason.
pub fn listed(items: &[String]) -> String {
    let items: Vec<String> = items.iter().map(|item| format!("`{item}`")).collect();
    if items.is_empty() {
        "an empty list".into()
    } else {
        shorten(&items.join(", "), 600).into_owned()
    }
}

/// Parses arguments that we have edited.
pub fn reread(arguments: &str) -> Result<Document<'_>, String> {
    Document::parse(arguments).map_err(|cause| format!("The arguments cannot be judged: {cause}."))
}

impl Checks {
    /// The arguments to forward, if a path in them was made absolute.
    pub fn run(&self, arguments: Json<'_>) -> Result<Option<String>, String> {
        let changed = if self.of_text.is_empty() { None } else { self.check_texts(arguments)? };
        match &changed {
            _ if self.max_payload_bytes.is_none() && self.schema.is_none() => {}
            Some(changed) => self.check_whole(reread(changed)?.root())?,
            None => self.check_whole(arguments)?,
        }
        Ok(changed)
    }

    fn check_texts(&self, arguments: Json<'_>) -> Result<Option<String>, String> {
        let (mut edits, mut replaced) = (Edits::new(arguments), 0);
        let mut replace = |path, absolute: &str| {
            edits.replace(path, quote(absolute));
            replaced += 1;
            if replaced <= MAX_RELATIVE_PATHS {
                return Ok(());
            }
            Err(format!(
                "The call holds more than {MAX_RELATIVE_PATHS} relative paths. Send fewer, or absolute ones."
            ))
        };
        // A bit for each check that has found something to look at.
        let mut served = 0_u8;
        let (mut has_unread_text, mut has_args, mut has_renamed_keys) = (false, false, false);
        each_member(arguments, &mut |member| {
            if !member.has_text() {
                return Ok(());
            }
            let mut is_read = false;
            for (bit, check) in self.of_text.iter().enumerate() {
                if check.reads(member) {
                    self.check_member(&check.test, member, &mut replace)?;
                    served |= 1 << bit;
                    is_read = true;
                } else if member.subject == Some(Subject::Place) {
                    check.check_place(member)?;
                }
            }
            has_renamed_keys |= is_read && member.value.kind() == Kind::Object;
            *(if is_args_key(member.key) { &mut has_args } else { &mut has_unread_text }) |=
                !is_read;
            Ok(())
        })?;
        // A check that found nothing fails, unless the rule's other checks have read all the text.
        let is_command = |check: &TextCheck| matches!(check.test, Test::Command(_));
        let is_idle = |(bit, _): &(usize, &TextCheck)| served >> bit & 1 == 0;
        let checks = self.of_text.iter().enumerate();
        has_unread_text |=
            has_args && !checks.clone().any(|check| is_command(check.1) && !is_idle(&check));
        if let Some((_, check)) = checks.clone().find(is_idle).filter(|_| has_unread_text) {
            let (subject, setting) = check.test.subject().names();
            return Err(format!(
                "The rule checks the call's {subject}, but no argument is known to hold one. Give the {subject} if the tool takes one; \
                 otherwise ask the user to name the argument under `{setting}` in the policy."
            ));
        }
        let changed = (!edits.is_empty()).then(|| edits.apply());
        if let Some(changed) = changed.as_ref().filter(|_| has_renamed_keys) {
            reread(changed)?;
        }
        Ok(changed)
    }

    fn check_member<'a>(
        &self,
        test: &Test,
        member: Member<'_, 'a>,
        replace: &mut dyn FnMut(Json<'a>, &str) -> Result<(), String>,
    ) -> Result<(), String> {
        if let Test::Command(commands) = test {
            return each_command_text(member, &mut |text| commands.check(text));
        }
        member.each_text(&mut |value| {
            let text = value.as_str().unwrap_or_default();
            match (test, self.hosts()) {
                // A `source` may be a file or a URL.
                (Test::Path(_), Some(hosts))
                    if is_url(&text)
                        && after_file_scheme(&text).is_none()
                        && !text.contains("..") =>
                {
                    hosts.check(&text)
                }
                (Test::Path(paths), _) => {
                    paths.check(&text)?.map_or(Ok(()), |absolute| replace(value, &absolute))
                }
                (Test::Url(hosts), _) => hosts.check(&text),
                (Test::Sql(sql), _) => sql.check(&text),
                (Test::Command(_), _) => Ok(()),
            }
        })
    }

    fn hosts(&self) -> Option<&HostCheck> {
        self.of_text
            .iter()
            .find_map(|check| if let Test::Url(hosts) = &check.test { Some(hosts) } else { None })
    }

    fn check_whole(&self, arguments: Json<'_>) -> Result<(), String> {
        if let Some(limit) = self.max_payload_bytes.filter(|&limit| arguments.raw().len() > limit) {
            // A client's spaces and optional escapes do not count.
            let mut size = 0;
            write_canonical(arguments, &mut |part| size += part.len());
            if size > limit {
                return Err(format!(
                    "The arguments take {size} bytes as JSON, and the limit is {limit}. Send less in one call."
                ));
            }
        }
        let Some(schema) = &self.schema else { return Ok(()) };
        let mut verdict = schema.validate(arguments);
        if let (schema::Verdict::Valid, Some(respelt)) =
            (&verdict, self.spellings.respell(arguments))
        {
            let respelt = Document::parse(respelt).or(Err(
                "Two arguments have one name in different spellings. Send only one of them.",
            ))?;
            verdict = schema.validate(respelt.root());
        }
        match verdict {
            schema::Verdict::Valid => Ok(()),
            schema::Verdict::Invalid(violations) => {
                let violations: Vec<String> = violations.iter().map(ToString::to_string).collect();
                Err(format!("The arguments are outside the rule's limits: {}. Stay within them, or ask the user.", violations.join("; ")))
            }
            schema::Verdict::CannotEvaluate(cause) => Err(format!("The rule's `arguments` schema cannot be evaluated: {cause}. Tell the user.")),
            schema::Verdict::TooCostly => Err("The arguments are too costly to check against the rule's schema. Send simpler ones.".into()),
        }
    }
}

impl TextCheck {
    fn check_place(&self, member: Member<'_, '_>) -> Result<(), String> {
        let (None, Test::Path(paths)) = (&self.keys, &self.test) else { return Ok(()) };
        member.each_text(&mut |value| match value.text() {
            text if leads_out(&text) => paths.check(&text).map(drop),
            _ => Ok(()),
        })
    }

    fn reads(&self, member: Member<'_, '_>) -> bool {
        let is_file_url =
            || member.value.as_str().is_some_and(|text| after_file_scheme(&text).is_some());
        match (&self.keys, self.test.subject()) {
            (Some(keys), _) => keys.iter().any(|listed| same_key(listed, member.key)),
            (None, Subject::Path) if member.subject == Some(Subject::Url) => is_file_url(),
            (None, own) => member.subject == Some(own),
        }
    }
}

impl Test {
    fn subject(&self) -> Subject {
        match self {
            Self::Path(_) => Subject::Path,
            Self::Url(_) => Subject::Url,
            Self::Command(_) => Subject::Command,
            Self::Sql(_) => Subject::Sql,
        }
    }
}
