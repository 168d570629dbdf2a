//! One compiled rule, and its answer to a request.

use std::sync::Arc;

use super::checks::Checks;
use super::file::{self, RuleError};
use super::path_patterns::Bases;
use crate::facts::names::same_key;
use crate::facts::{Facts, ItemKind, PathFact};
use crate::json::{Edits, Json, Kind};
use crate::ledger::Action;

const MAX_RATE_LIMIT: u32 = 1_000_000;

pub struct CompiledRule {
    pub id: String,
    pub action: Action,
    rate: Option<Rate>,
    checks: Checks,
    remove_fields: Vec<String>,
    max_limit: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub limit: u32,
    pub window_ms: u64,
}

/// What a rule says of a request. The engine applies shadow mode to it later.
#[must_use]
#[derive(Debug)]
pub struct Evaluation<'p> {
    pub action: Action,
    pub rule_id: &'p str,
    /// Why, and what to do next. Empty when the request is allowed.
    pub reason: String,
    /// The arguments with their relative paths made absolute, if they had any.
    pub arguments: Option<String>,
    /// The rate limit that the request still has to pass.
    pub rate: Option<Rate>,
}

impl<'p> Evaluation<'p> {
    /// Creates the result for an action. `subject` completes the sentence "The policy denies …".
    pub(super) fn new(action: Action, rule_id: &'p str, subject: &str) -> Self {
        let reason = match action {
            Action::Deny => {
                format!("The policy denies {subject}. Go on without it, or ask the user.")
            }
            Action::ShadowDeny => format!("The policy would deny {subject}."),
            Action::Confirm => format!("The policy asks for the user's approval of {subject}."),
            Action::Allow | Action::Transform | Action::RateLimit => String::new(),
        };
        Self { action, rule_id, reason, arguments: None, rate: None }
    }

    /// Creates the denial for a failed check.
    pub(super) fn failed(rule_id: &'p str, reason: String) -> Self {
        Self { action: Action::Deny, rule_id, reason, arguments: None, rate: None }
    }

    pub fn strictness(&self) -> u8 {
        match self.action {
            Action::Allow | Action::Transform | Action::RateLimit => 0,
            Action::ShadowDeny => 1,
            Action::Confirm => 2,
            Action::Deny => 3,
        }
    }
}

/// Refuses `transform` and `rate_limit` as the action of `resources` or `prompts`, which have no
/// settings for them.
pub fn plain_action(key: &'static str, action: Action) -> Result<Action, RuleError> {
    if matches!(action, Action::Transform | Action::RateLimit) {
        return Err((key, "the action is one of allow, deny, confirm and shadow_deny".into()));
    }
    Ok(action)
}

impl CompiledRule {
    pub fn compile(
        id: String,
        action: Action,
        written: &file::Rule,
        bases: &Arc<Bases>,
    ) -> Result<Self, RuleError> {
        let window_seconds = written.window_seconds.map_or(60, |seconds| seconds.get());
        let rate = Rate {
            limit: written.limit.map_or(10, |limit| limit.get()),
            window_ms: window_seconds.saturating_mul(1000),
        };
        if rate.limit > MAX_RATE_LIMIT {
            let cause = format!("the highest limit is {MAX_RATE_LIMIT}; use a shorter window");
            return Err(("limit", cause));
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

    pub fn declared_keys(&self) -> &[(ItemKind, String)] {
        &self.checks.declared_keys
    }

    pub fn checks_paths(&self) -> bool {
        self.checks.paths.is_some()
    }

    pub fn evaluate(&self, facts: &Facts<'_>, subject: &str) -> Evaluation<'_> {
        self.after_checks(subject, || self.checks.run(facts))
    }

    /// Judges a `file:` resource as a read of that path.
    pub fn evaluate_file(&self, file: &PathFact<'_>) -> Evaluation<'_> {
        let paths = self.checks.paths.as_ref();
        let check = || paths.map_or(Ok(None), |paths| paths.check(file).map(|_| None));
        self.after_checks("reading this file", check)
    }

    fn after_checks(
        &self,
        subject: &str,
        check: impl FnOnce() -> Result<Option<String>, String>,
    ) -> Evaluation<'_> {
        match if self.action == Action::Deny { Ok(None) } else { check() } {
            Ok(arguments) => Evaluation {
                arguments,
                rate: self.rate,
                ..Evaluation::new(self.action, &self.id, subject)
            },
            Err(reason) => Evaluation::failed(&self.id, reason),
        }
    }

    pub fn transform(&self, arguments: Json<'_>) -> Option<String> {
        if self.action != Action::Transform {
            return None;
        }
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
