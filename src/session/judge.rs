//! The whole decision on a call. It changes nothing.

use super::approvals::Question;
use super::calls::Call;
use super::guard::{Controls, Memory};
use super::{Session, meta_tools};
use crate::base::lock;
use crate::config::{Enforcement, Repeats, SchemaMode};
use crate::gates::{self, Objection};
use crate::json::{Document, Json};
use crate::ledger::{Action, Gate, Mode, Mutation, name_of};
use crate::policy::{self, Policy, Rate, SecretArguments};
use crate::protocol::are_confusable;
use crate::schema::Validation;

#[must_use]
#[allow(clippy::large_enum_variant, reason = "boxing would put an allocation on every call's path")]
pub(super) enum Ruling<'p> {
    Pass(Clearance<'p>),
    Refuse(Objection),
}

/// The terms on which a call may be forwarded.
#[derive(Default)]
pub(super) struct Clearance<'p> {
    pub action: Action,
    pub mode: Mode,
    pub rule_id: Option<&'p str>,
    /// What a person must approve first.
    pub question: Option<Question>,
    /// What would have stopped the call, had the gates or the policy been enforced.
    pub overruled: Option<Objection>,
    pub remark: Option<String>,
    /// What to forward in place of the call's own arguments.
    pub arguments: Option<String>,
    pub rate: Option<Rate>,
    pub secrets: Vec<&'static str>,
}

impl Clearance<'_> {
    #[inline]
    fn heed(&mut self, checked: Result<(), Objection>, only_warns: bool) -> Result<(), Objection> {
        match checked {
            Err(objection) if only_warns => self.overrule(objection, Mode::Advisory),
            checked => checked?,
        }
        Ok(())
    }

    fn overrule(&mut self, objection: Objection, mode: Mode) {
        match &mut self.overruled {
            Some(first) => {
                first.reason +=
                    &format!(" Also ({}): {}", name_of(objection.gate), objection.reason)
            }
            None => {
                (self.action, self.mode, self.overruled) =
                    (Action::ShadowDeny, mode, Some(objection))
            }
        }
    }

    fn ask(&mut self, objection: Objection) {
        match &mut self.question {
            Some(question) => question.objection.reason += &format!(" {}", objection.reason),
            None => self.question = Some(Question { objection, change: None }),
        }
    }
}

pub(super) fn objection_of(verdict: &policy::Verdict<'_>) -> Objection {
    Objection::new(Gate::Policy, &verdict.reason).by_rule(verdict.rule_id)
}

impl Session {
    /// A later round of a call that the server has begun is not held against budgets and loops.
    pub(super) fn judge<'p>(
        &self,
        call: &Call<'_>,
        controls: &'p Controls,
        is_next_round: bool,
    ) -> Ruling<'p> {
        let mut clearance =
            Clearance { action: Action::Allow, mode: self.mode(controls), ..Clearance::default() };
        match self.check(call, controls, is_next_round, &mut clearance) {
            Ok(()) => Ruling::Pass(clearance),
            Err(objection) => Ruling::Refuse(objection),
        }
    }

    fn check<'p>(
        &self,
        call: &Call<'_>,
        controls: &'p Controls,
        is_next_round: bool,
        clearance: &mut Clearance<'p>,
    ) -> Result<(), Objection> {
        let governance = &self.guard.settings.governance;
        let is_advisory = governance.enforcement == Enforcement::Advisory;
        let only_warns = is_advisory || governance.schema == SchemaMode::Warn;
        self.check_halt(controls)?;
        clearance.heed(self.check_mask(call), is_advisory)?;
        if call.meta_tool.is_some() {
            return Ok(());
        }
        if !is_next_round {
            clearance.heed(self.check_budget(), is_advisory)?;
            let fit = self.check_schema(call, clearance);
            clearance.heed(fit, only_warns)?;
            clearance.heed(self.check_constraints(call), is_advisory)?;
            clearance.heed(self.check_authority(controls), is_advisory)?;
            clearance
                .heed(self.convergence.check(call.attempt(), self.now.steady_ms()), is_advisory)?;
        }
        if let Some(change) = self.change_of(call) {
            let objection = Objection::new(
                Gate::Pin,
                "The server has changed this tool's definition since it was trusted.",
            );
            if is_advisory {
                clearance.overrule(objection, Mode::Advisory);
            } else {
                clearance.question = Some(Question { objection, change: Some(change) });
            }
        }
        self.check_permission(call, controls.policy.as_deref(), clearance)
    }

    pub(super) fn mode(&self, controls: &Controls) -> Mode {
        match (&controls.policy, self.guard.settings.governance.enforcement) {
            (Some(policy), _) if policy.is_shadow() => Mode::Shadow,
            (_, Enforcement::Advisory) => Mode::Advisory,
            (_, Enforcement::Strict) => Mode::Enforce,
        }
    }

    pub(super) fn check_halt(&self, controls: &Controls) -> Result<(), Objection> {
        if !controls.halted {
            return Ok(());
        }
        let resume = self.operator_command("resume", true);
        Err(Objection::new(
            Gate::Halt,
            format!(
                "The operator has halted this server. Stop, and tell the user; {resume} lifts the halt."
            ),
        ))
    }

    fn check_mask(&self, call: &Call<'_>) -> Result<(), Objection> {
        let (name, settings) = (&*call.tool, &self.guard.settings);
        let is_masked = if call.listed.is_some() || call.meta_tool.is_some() {
            settings.masks.iter().any(|mask| mask.matches(name))
        } else {
            // A lenient server might run a masked or denied tool under a near spelling.
            let mut own = meta_tools::ALL
                .iter()
                .map(|tool| tool.name)
                .filter(|_| settings.governance.meta_tools);
            settings
                .masks
                .iter()
                .any(|mask| mask.matches(name) || mask.matches_ignoring_case(name.trim()))
                || self.catalogue.names().any(|listed| are_confusable(listed, name))
                || own.any(|listed| are_confusable(listed, name))
        };
        if is_masked {
            Err(Objection::new(Gate::Mask, format!("tool not found: {name}")))
        } else {
            Ok(())
        }
    }

    fn check_budget(&self) -> Result<(), Objection> {
        let max_calls = self.guard.settings.governance.max_calls;
        if max_calls == 0 || self.calls_forwarded < max_calls {
            return Ok(());
        }
        let reason = format!(
            "This session has used its budget of {max_calls} tool calls. Sum up what is done and what is left, and tell the user."
        );
        Err(Objection::new(Gate::Budget, reason))
    }

    fn check_constraints(&self, call: &Call<'_>) -> Result<(), Objection> {
        let (memory, now_ms) = (&self.guard.memory, self.now.unix_ms);
        match self.guard.settings.governance.repeats {
            Repeats::Call => lock(memory).constraints.check(call.key, now_ms),
            Repeats::Target => {
                let target = self.fit_to_store(&call.target);
                lock(memory).constraints.check_target(&call.tool, &target, now_ms)
            }
        }
    }

    fn check_authority(&self, controls: &Controls) -> Result<(), Objection> {
        if controls.authority.admits(self.epoch) {
            return Ok(());
        }
        let reason = format!(
            "This session's authority (epoch {}) has been superseded by epoch {}. Ask the user to run {}.",
            self.epoch,
            controls.authority.epoch,
            self.operator_command("resume", true)
        );
        Err(Objection::new(Gate::Authority, reason))
    }

    fn check_schema(
        &self,
        call: &Call<'_>,
        clearance: &mut Clearance<'_>,
    ) -> Result<(), Objection> {
        if self.guard.settings.governance.schema == SchemaMode::Off {
            return Ok(());
        }
        let verdict = match &call.listed {
            Some(tool) => tool.validate(call.arguments),
            None => Validation::CannotEvaluate(
                "the server has not listed this tool, so it has no schema".into(),
            ),
        };
        let fault = match verdict {
            Validation::Valid => return Ok(()),
            Validation::CannotEvaluate(cause) => {
                clearance.remark =
                    Some(format!("the arguments were not checked against a schema: {cause}"));
                return Ok(());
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
            "The arguments do not fit the tool's input schema: {fault}. Correct them and call again."
        );
        Err(Objection::new(Gate::Schema, reason))
    }

    fn check_permission<'p>(
        &self,
        call: &Call<'_>,
        policy: Option<&'p Policy>,
        clearance: &mut Clearance<'p>,
    ) -> Result<(), Objection> {
        // A server's hint must not open our settings to it. Without such files the answer is moot.
        let settings = &self.guard.settings;
        let may_change = call.mutation == Mutation::Mutating
            || (policy.is_some() || !settings.source_files.is_empty())
                && gates::classify(None, &call.tool, call.arguments) == Mutation::Mutating;
        let protect = |arguments: Json<'_>| {
            let reason = self.guard.self_protection.check_call(&call.tool, arguments, may_change);
            reason.map_or(Ok(()), |reason| Err(Objection::new(Gate::SelfProtection, reason)))
        };
        protect(call.arguments)?;
        let Some(policy) = policy else {
            clearance.secrets = self.guard.scanner.kinds_in_json(call.arguments.raw());
            return Ok(());
        };
        // Advisory gates let a near spelling through, and the server may run the real tool for it.
        let real_name = || self.catalogue.names().find(|listed| are_confusable(listed, &call.tool));
        let name = call.listed.is_none().then(real_name).flatten().unwrap_or(&call.tool);
        let verdict = policy.judge(name, call.arguments);
        clearance.secrets = self
            .guard
            .scanner
            .kinds_in_json(verdict.arguments.as_deref().unwrap_or(call.arguments.raw()));

        if let Some(rewritten) =
            verdict.arguments.as_deref().and_then(|text| Document::parse(text).ok())
        {
            protect(rewritten.root())?;
        }
        if verdict.action == Action::Deny {
            return Err(objection_of(&verdict));
        }
        if !clearance.secrets.is_empty() {
            let found = format!("The arguments hold a secret ({}).", clearance.secrets.join(", "));
            match policy.secrets().arguments {
                SecretArguments::Record => {}
                _ if policy.is_shadow() => {
                    clearance.overrule(Objection::new(Gate::Secrets, found), Mode::Shadow)
                }
                SecretArguments::Confirm => clearance.ask(Objection::new(Gate::Secrets, found)),
                SecretArguments::Deny => {
                    return Err(Objection::new(
                        Gate::Secrets,
                        found + " Leave it out, and call again.",
                    ));
                }
            }
        }
        match verdict.action {
            Action::Confirm => clearance.ask(objection_of(&verdict)),
            Action::ShadowDeny => clearance.overrule(objection_of(&verdict), Mode::Shadow),
            action if clearance.overruled.is_none() => clearance.action = action,
            _ => {}
        }
        (clearance.rule_id, clearance.rate, clearance.arguments) =
            (Some(verdict.rule_id), verdict.rate, verdict.arguments);
        // Nobody is asked about a call that its rate limit would then stop.
        if clearance.question.is_some() && !policy.is_shadow() {
            self.check_rate(&lock(&self.guard.memory), call, clearance)?;
        }
        Ok(())
    }

    pub(super) fn check_rate(
        &self,
        memory: &Memory,
        call: &Call<'_>,
        clearance: &Clearance<'_>,
    ) -> Result<(), Objection> {
        let Some(rate) = clearance.rate else { return Ok(()) };
        memory.rates.admits(&call.tool, rate, self.now.steady_ms()).map_err(|wait_ms| {
            Objection::new(Gate::Policy, rate.refusal(wait_ms))
                .by_rule(clearance.rule_id.unwrap_or_default())
                .retry_after(wait_ms)
        })
    }
}
