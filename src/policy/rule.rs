//! One compiled rule, and its answer to a call.

use std::sync::Arc;

use super::checks::paths::Bases;
use super::checks::{Checks, reread};
use super::file::{self, Fault};
use super::keys::same_key;
use super::rate::{MAX_LIMIT, Rate};
use crate::json::{Edits, Json, Kind};
use crate::ledger::Action;

pub struct Rule {
    pub id: String,
    pub action: Action,
    pub rate: Option<Rate>,
    checks: Checks,
    remove_fields: Vec<String>,
    max_limit: Option<u64>,
}

impl Rule {
    pub fn compile(
        id: String,
        action: Action,
        written: &file::Rule,
        bases: &Arc<Bases>,
    ) -> Result<Self, Fault> {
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
            checks: Checks::new(written, bases)?,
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
