//! One compiled rule, and its answer to a call.

use std::sync::Arc;

use super::checks::commands::CommandCheck;
use super::checks::hosts::HostCheck;
use super::checks::paths::{Bases, PathCheck};
use super::checks::sql::SqlCheck;
use super::checks::{Checks, Test, TextCheck, reread};
use super::file::{self, RelativePaths};
use super::keys::same_key;
use super::rate::{MAX_LIMIT, Rate};
use crate::json::{Document, Edits, Json, Kind};
use crate::ledger::Action;
use crate::schema::{Schema, require_known_keywords};

pub struct Rule {
    pub id: String,
    pub action: Action,
    pub rate: Option<Rate>,
    checks: Checks,
    remove_fields: Vec<String>,
    max_limit: Option<u64>,
}

impl Rule {
    /// An error comes with the key at fault.
    pub fn compile(
        id: String,
        action: Action,
        written: &file::Rule,
        bases: &Arc<Bases>,
    ) -> Result<Self, (&'static str, String)> {
        let mut checks = Checks {
            max_payload_bytes: Some(written.max_payload_bytes).filter(|&limit| limit > 0),
            ..Checks::default()
        };
        let mut add = |keys: &Option<Vec<String>>, test| {
            checks.of_text.push(TextCheck { keys: keys.clone(), test })
        };
        if written.paths.is_some() || !written.deny_paths.is_empty() {
            let keeps_relative = written.relative_paths == Some(RelativePaths::Keep);
            add(
                &written.path_keys,
                Test::Path(PathCheck::new(
                    written.paths.as_deref(),
                    &written.deny_paths,
                    keeps_relative,
                    bases,
                )?),
            );
        }
        if written.deny_patterns.iter().any(|pattern| pattern.trim().is_empty()) {
            return Err((
                "deny_patterns",
                "an empty pattern would match every command; remove it".into(),
            ));
        }
        if written.commands.is_some() || !written.deny_patterns.is_empty() {
            add(
                &written.command_keys,
                Test::Command(CommandCheck::new(
                    &written.deny_patterns,
                    written.commands.as_deref(),
                )),
            );
        }
        if let Some(hosts) = &written.hosts {
            add(&written.url_keys, Test::Url(HostCheck::new(hosts)));
        }
        if let Some(words) = &written.sql_operations {
            add(&written.sql_keys, Test::Sql(SqlCheck::new(words, written.sql_dialect)));
        }
        if let Some(schema) = &written.arguments {
            let document =
                Document::parse(&schema.0).map_err(|cause| ("arguments", cause.to_string()))?;
            require_known_keywords(document.root()).map_err(|cause| ("arguments", cause))?;
            checks.spellings.note(document.root());
            checks.schema = Some(
                Schema::compile(document.root())
                    .map_err(|cause| ("arguments", cause.to_string()))?,
            );
        }
        let rate = Rate {
            limit: written.limit.map_or(10, |limit| limit.get()),
            window_ms: written
                .window_seconds
                .map_or(60, |seconds| seconds.get())
                .saturating_mul(1000),
        };
        if rate.limit > MAX_LIMIT {
            return Err((
                "limit",
                format!("the highest limit is {MAX_LIMIT}; use a shorter window"),
            ));
        }
        Ok(Self {
            id,
            action,
            rate: (action == Action::RateLimit).then_some(rate),
            checks,
            remove_fields: written.remove_fields.clone(),
            max_limit: written.max_limit,
        })
    }

    /// The arguments to forward if they differ, and the reason if a check fails.
    pub fn examine(&self, arguments: Json<'_>) -> (Option<String>, Option<String>) {
        let transformed =
            if self.action == Action::Transform { self.transform(arguments) } else { None };
        let checked = match &transformed {
            Some(text) => reread(text).and_then(|document| self.checks.run(document.root())),
            None => self.checks.run(arguments),
        };
        match checked {
            Ok(changed) => (changed.or(transformed), None),
            Err(reason) => (transformed, Some(reason)),
        }
    }

    fn transform(&self, arguments: Json<'_>) -> Option<String> {
        let mut edits = Edits::new(arguments);
        edits.retain_members(arguments, |key| {
            !self.remove_fields.iter().any(|field| same_key(field, key))
        });
        for (key, value) in arguments.members() {
            let Some(most) = self.max_limit.filter(|_| same_key(&key, "limit")) else { continue };
            // Servers turn `"500"` into a number, and many take `-1` for no limit.
            let asked = value.as_str().map_or(value.as_f64(), |text| text.parse().ok());
            match value.kind() {
                _ if asked.is_some_and(|asked| (0.0..=most as f64).contains(&asked)) => {}
                Kind::Number | Kind::Array | Kind::Bool => edits.replace(value, most.to_string()),
                Kind::String => edits.replace(value, format!("\"{most}\"")),
                _ => {}
            }
        }
        (!edits.is_empty()).then(|| edits.apply())
    }
}
