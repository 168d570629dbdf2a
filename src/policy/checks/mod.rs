//! The checks that a rule makes on a call's arguments. A failure is a text for the model.

mod commands;
pub mod hosts;
pub mod paths;
pub mod phrase;
mod schema;
mod sql;

use std::sync::Arc;

use self::commands::CommandCheck;
use self::hosts::HostCheck;
use self::paths::{Bases, PathCheck, is_url};
use self::schema::SchemaCheck;
use self::sql::SqlCheck;
use super::command_text::{each_command_text, is_args_key};
use super::file::{Fault, Rule};
use super::keys::{Member, Subject, each_member, leads_out, same_key};
use super::location::after_file_scheme;
use crate::base::text::{shorten, visible};
use crate::json::{Document, Edits, Json, quote, write_canonical};

/// In one call. Each is rewritten, and grows by the length of the root.
const MAX_RELATIVE_PATHS: usize = 20_000;

pub struct Checks {
    /// At most one of each kind.
    of_text: Vec<TextCheck>,
    /// Zero is no limit.
    max_payload_bytes: usize,
    schema: Option<SchemaCheck>,
}

struct TextCheck {
    subject: Subject,
    /// In place of the usual keys of its subject.
    keys: Option<Vec<String>>,
    test: Test,
}

enum Test {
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
    pub fn new(rule: &Rule, bases: &Arc<Bases>) -> Result<Self, Fault> {
        let mut of_text = Vec::new();
        let mut add = |subject, keys: &Option<Vec<String>>, test| {
            of_text.push(TextCheck { subject, keys: keys.clone(), test });
        };
        if rule.checks_paths() {
            add(Subject::Path, &rule.path_keys, Test::Path(PathCheck::new(rule, bases)?));
        }
        if rule.checks_commands() {
            add(Subject::Command, &rule.command_keys, Test::Command(CommandCheck::new(rule)?));
        }
        if let Some(hosts) = &rule.hosts {
            add(Subject::Url, &rule.url_keys, Test::Url(HostCheck::new(hosts)));
        }
        if let Some(words) = &rule.sql_operations {
            add(Subject::Sql, &rule.sql_keys, Test::Sql(SqlCheck::new(words, rule.sql_dialect)));
        }
        of_text.shrink_to_fit();
        let schema = rule.arguments.as_ref().map(|schema| SchemaCheck::new(&schema.0));
        let schema = schema.transpose().map_err(|cause| ("arguments", cause))?;
        Ok(Self { of_text, max_payload_bytes: rule.max_payload_bytes, schema })
    }

    /// The arguments to forward, if a path in them was made absolute.
    pub fn run(&self, arguments: Json<'_>) -> Result<Option<String>, String> {
        let changed = if self.of_text.is_empty() { None } else { self.check_texts(arguments)? };
        // Two paths that were keys may have become one.
        let document = changed.as_deref().map(reread).transpose()?;
        let forwarded = document.as_ref().map_or(arguments, Document::root);
        self.check_size(forwarded)?;
        self.schema.as_ref().map_or(Ok(()), |schema| schema.check(forwarded))?;
        Ok(changed)
    }

    fn check_size(&self, arguments: Json<'_>) -> Result<(), String> {
        let (limit, mut size) = (self.max_payload_bytes, 0);
        if limit > 0 && arguments.raw().len() > limit {
            // A client's spaces and optional escapes do not count.
            write_canonical(arguments, &mut |part| size += part.len());
        }
        if size <= limit {
            return Ok(());
        }
        Err(format!(
            "The arguments take {size} bytes as JSON, and the limit is {limit}. Send less in one call."
        ))
    }

    fn check_texts(&self, arguments: Json<'_>) -> Result<Option<String>, String> {
        let (mut edits, mut room) = (Edits::new(arguments), MAX_RELATIVE_PATHS);
        let mut replace = |path, absolute: String| {
            room = room.checked_sub(1).ok_or_else(|| {
                format!(
                    "The call holds over {MAX_RELATIVE_PATHS} relative paths. Send absolute ones."
                )
            })?;
            edits.replace(path, quote(&absolute));
            Ok(())
        };
        let mut was_found = [false; Subject::COUNT];
        let (mut has_unread_text, mut has_unread_args) = (false, false);
        each_member(arguments, &mut |member| {
            if !member.has_text() {
                return Ok(());
            }
            let mut is_read = false;
            for check in &self.of_text {
                if check.reads(member) {
                    self.check_member(&check.test, member, &mut replace)?;
                    (was_found[check.subject as usize], is_read) = (true, true);
                } else if member.subject == Some(Subject::Place) {
                    check.check_place(member)?;
                }
            }
            has_unread_args |= !is_read && is_args_key(member.key);
            has_unread_text |= !is_read && !is_args_key(member.key);
            Ok(())
        })?;
        has_unread_text |= has_unread_args && !was_found[Subject::Command as usize];
        // A check that found nothing fails, unless the rule's other checks have read all the text.
        let idle = self.of_text.iter().find(|check| !was_found[check.subject as usize]);
        if let Some(check) = idle.filter(|_| has_unread_text) {
            let (subject, setting) = check.subject.names();
            return Err(format!(
                "The rule checks the call's {subject}, but no argument is known to hold one. Give the {subject} if the tool takes one; \
                 otherwise ask the user to name the argument under `{setting}` in the policy."
            ));
        }
        Ok((!edits.is_empty()).then(|| edits.apply()))
    }

    fn check_member<'a>(
        &self,
        test: &Test,
        member: Member<'_, 'a>,
        replace: &mut dyn FnMut(Json<'a>, String) -> Result<(), String>,
    ) -> Result<(), String> {
        match test {
            Test::Command(commands) => each_command_text(member, &mut |text| commands.check(text)),
            Test::Url(hosts) => member.each_text(&mut |url| hosts.check(&url.text())),
            Test::Sql(sql) => member.each_text(&mut |query| sql.check(&query.text())),
            Test::Path(paths) => member.each_text(&mut |value| {
                let text = value.text();
                // A `source` may be a file or a URL.
                let is_remote =
                    || is_url(&text) && after_file_scheme(&text).is_none() && !text.contains("..");
                match self.hosts().filter(|_| is_remote()) {
                    Some(hosts) => hosts.check(&text),
                    None => paths.check(&text)?.map_or(Ok(()), |absolute| replace(value, absolute)),
                }
            }),
        }
    }

    fn hosts(&self) -> Option<&HostCheck> {
        self.of_text
            .iter()
            .find_map(|check| if let Test::Url(hosts) = &check.test { Some(hosts) } else { None })
    }
}

impl TextCheck {
    fn reads(&self, member: Member<'_, '_>) -> bool {
        let is_file_url =
            || member.value.as_str().is_some_and(|text| after_file_scheme(&text).is_some());
        match (&self.keys, self.subject) {
            (Some(keys), _) => keys.iter().any(|listed| same_key(listed, member.key)),
            (None, Subject::Path) if member.subject == Some(Subject::Url) => is_file_url(),
            (None, own) => member.subject == Some(own),
        }
    }

    fn check_place(&self, member: Member<'_, '_>) -> Result<(), String> {
        let (None, Test::Path(paths)) = (&self.keys, &self.test) else { return Ok(()) };
        member.each_text(&mut |value| match value.text() {
            text if leads_out(&text) => paths.check(&text).map(drop).map_err(|cause| {
                format!("{cause} If it is no path, ask the user to set `path_keys` in the policy.")
            }),
            _ => Ok(()),
        })
    }
}
