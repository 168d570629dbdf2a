//! Applies the rules to a request's facts. The answers depend on no earlier request.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::call::Call;
use super::decision::Finding;
use super::rules::Rules;
use crate::config::SchemaMode;
use crate::facts::Facts;
use crate::json::{Edits, Json, quote};
use crate::ledger::{Action, Gate, Mode};
use crate::policy::{Evaluation, Policy, Rate, SecretArguments};
use crate::schema::Validation;

/// What the rules say of one request. `decide` puts it in order, and applies the modes.
#[derive(Default)]
pub struct Assessment<'r> {
    /// Why the request could not be described.
    pub undescribed: Option<Finding>,
    pub mask: Option<Finding>,
    pub schema: Option<Finding>,
    pub self_protection: Option<Finding>,
    pub secrets: Option<Finding>,
    pub policy: Option<Finding>,
    /// The action and the id of the policy's rule, if one applies.
    pub rule: Option<(Action, &'r str)>,
    pub rate: Option<Rate>,
    /// What to forward in place of the request's own arguments. Never set in shadow mode.
    pub arguments: Option<String>,
    /// The kinds of secret in what would be forwarded.
    pub secret_kinds: Vec<&'static str>,
    /// A remark for the receipt.
    pub note: Option<String>,
}

/// One way in which a server may read the arguments.
pub struct Described<'a> {
    pub facts: Facts<'a>,
    /// The facts after a `transform` rule has changed the arguments, if it does.
    pub transformed: Option<Facts<'a>>,
}

/// Checks the tool's name and schema. Returns the arguments as a lenient server would read them,
/// if that differs from their spelling. Each reading must then pass [`Assessment::check`].
pub fn assess_tool<'r>(call: &Call<'_>, rules: &Rules) -> (Assessment<'r>, Option<String>) {
    let mut assessment = Assessment { mask: check_mask(call, rules), ..Assessment::default() };
    let checks_schema = !call.is_meta_tool && rules.governance.schema != SchemaMode::Off;
    let as_read = if checks_schema { assessment.check_schema(call, rules) } else { None };
    (assessment, as_read)
}

impl<'r> Assessment<'r> {
    /// Applies self-protection and the policy to one reading. An earlier reading's findings stay,
    /// so all readings must pass. `arguments` become those of this reading.
    pub fn check(&mut self, call: &Call<'_>, described: &Described<'_>, rules: &'r Rules) {
        let (sent, transformed) = (&described.facts, described.transformed.as_ref());
        keep_stricter(&mut self.self_protection, rules.protected.check(sent));
        self.secret_kinds.clone_from(&sent.secrets);
        let Some(policy) = &rules.policy else { return };
        let judged = transformed.unwrap_or(sent);
        keep_stricter(&mut self.secrets, check_secrets(judged, policy));
        let Some(mut evaluation) = policy.evaluate(&call.request, &call.tool.name, judged) else {
            return;
        };
        let changed =
            evaluation.arguments.take().or_else(|| Some(transformed?.arguments.raw().to_owned()));
        if rules.enforces(Gate::Policy) {
            self.arguments = changed;
            self.secret_kinds.clone_from(&judged.secrets);
        } else if changed.is_some() {
            self.note = Some("the policy would have changed the arguments".into());
        }
        (self.rule, self.rate) = (Some((evaluation.action, evaluation.rule_id)), evaluation.rate);
        keep_stricter(&mut self.policy, finding_of(evaluation));
    }

    fn check_schema(&mut self, call: &Call<'_>, rules: &Rules) -> Option<String> {
        let (tool, arguments) = (call.tool, call.request.arguments);
        let mut validation = tool.validate(arguments);
        if rules.governance.schema == SchemaMode::Lenient
            && matches!(validation, Validation::Invalid(_))
        {
            match tool.validate_leniently(arguments) {
                Ok(reading) => {
                    self.note = Some(reading.note);
                    return Some(reading.arguments).filter(|as_read| as_read != arguments.raw());
                }
                Err(remaining) => validation = remaining,
            }
        }
        let cause = match validation {
            Validation::Valid => return None,
            Validation::CannotEvaluate(cause) => {
                self.note =
                    Some(format!("the arguments were not checked against a schema: {cause}"));
                return None;
            }
            Validation::TooCostly => {
                "checking them takes more work than their size allows; send less, or simpler, data"
                    .into()
            }
            Validation::Invalid(violations) => {
                violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
            }
        };
        let reason = format!(
            "The arguments do not fit the tool's input schema: {cause}. Correct them and call again."
        );
        self.schema = Some(Finding::deny(Gate::Schema, reason));
        None
    }
}

/// What to forward when the arguments have two readings. Each pair is a reading, and what the policy
/// has made of it. A member keeps its bytes unless the policy drops it, or changes it as it is read.
pub fn merge_changes(
    (sent, of_sent): (Json<'_>, Option<Json<'_>>),
    (read, of_read): (Json<'_>, Option<Json<'_>>),
) -> Option<String> {
    let read: HashMap<_, _> = read.members().map(|(key, value)| (key, value.raw())).collect();
    let changed = of_read.into_iter().flat_map(Json::members).map(|(key, it)| (key, it.raw()));
    let mut changed: BTreeMap<_, _> =
        changed.filter(|(key, it)| read.get(key) != Some(it)).collect();
    let kept: HashSet<_> = of_sent.unwrap_or(sent).members().map(|(key, _)| key).collect();
    let mut edits = Edits::new(sent);
    edits.retain_members(sent, |key| kept.contains(key));
    for (key, value) in sent.members() {
        if let Some(raw) = changed.remove(&key) {
            edits.replace(value, raw);
        }
    }
    // What is left are defaults that the server would fill in, and that the policy changes.
    for (key, raw) in changed {
        edits.push(sent, &format!("{}:{raw}", quote(&key)));
    }
    (!edits.is_empty()).then(|| edits.apply())
}

fn keep_stricter(kept: &mut Option<Finding>, other: Option<Finding>) {
    let strictness = |it: &Option<Finding>| it.as_ref().map(|it| (it.is_enforced(), it.effect));
    if strictness(&other) > strictness(kept) {
        *kept = other;
    }
}

fn check_mask(call: &Call<'_>, rules: &Rules) -> Option<Finding> {
    let name = call.request.name;
    // A lenient server might run a masked or denied tool under a near spelling of its name.
    let is_masked = name != call.tool.name
        || rules.masks.iter().any(|mask| {
            mask.matches(name) || !call.tool.is_listed && mask.matches_ignoring_case(name.trim())
        });
    is_masked.then(|| Finding::deny(Gate::Mask, format!("tool not found: {name}")))
}

fn check_secrets(facts: &Facts<'_>, policy: &Policy) -> Option<Finding> {
    let found = || format!("The arguments hold a secret ({}).", facts.secrets.join(", "));
    match policy.secrets().arguments {
        _ if facts.secrets.is_empty() => None,
        SecretArguments::Record => None,
        SecretArguments::Confirm => Some(Finding::ask(Gate::Secrets, found())),
        SecretArguments::Deny => {
            Some(Finding::deny(Gate::Secrets, found() + " Leave it out, and call again."))
        }
    }
}

fn finding_of(Evaluation { action, rule_id, reason, .. }: Evaluation<'_>) -> Option<Finding> {
    let finding = match action {
        Action::Allow | Action::Transform | Action::RateLimit => return None,
        Action::Confirm => Finding::ask(Gate::Policy, reason),
        Action::Deny => Finding::deny(Gate::Policy, reason),
        Action::ShadowDeny => Finding { mode: Mode::Shadow, ..Finding::deny(Gate::Policy, reason) },
    };
    Some(finding.by_rule(rule_id))
}
