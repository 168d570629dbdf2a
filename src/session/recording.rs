//! A session's records.

use std::io;

use super::Session;
use super::calls::Call;
use super::guard::Controls;
use crate::base::lock;
use crate::gates::Objection;
use crate::ledger::{
    Action, Body, DecisionRecord, Event, EventKind, Gate, OutcomeRecord, Record, Recorded, Status,
};
use crate::policy::Verdict;

/// A recorded decision that still lacks its outcome.
pub(super) struct Receipt {
    pub recorded: Recorded,
    started_us: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    calls: u64,
    blocked: u64,
    errors: u64,
    has_start_record: bool,
}

impl Session {
    /// A refusal, until the caller says more.
    pub(super) fn decision_on<'a>(
        &self,
        call: &'a Call<'_>,
        controls: &'a Controls,
    ) -> DecisionRecord<'a> {
        DecisionRecord {
            method: call.method,
            tool: &call.tool,
            target: &call.target,
            mutation: call.mutation,
            argument_hash: call.argument_hash,
            arguments: self.guard.settings.governance.record_arguments.then_some(call.arguments),
            policy_version: controls.policy.as_ref().map(|policy| policy.version()),
            mode: self.mode(controls),
            traceparent: call.traceparent.as_deref(),
            ..DecisionRecord::default()
        }
    }

    /// What cannot be recorded may not be forwarded.
    pub(super) fn record_decision(
        &mut self,
        decision: &DecisionRecord<'_>,
    ) -> Result<Receipt, Objection> {
        let recorded = self.record_start().and_then(|()| self.record(Body::Decision(decision)));
        self.tally.calls += 1;
        self.tally.blocked += u64::from(!decision.forwarded || recorded.is_err());
        recorded.map(|recorded| Receipt { recorded, started_us: self.now.steady_us }).map_err(|error| {
            self.warn(&format!("a call to {} could not be recorded: {error}", decision.tool));
            let reason = format!(
                "The call was not sent, because its receipt cannot be written ({error}). Ask the user to free disk \
                 space or repair the state directory, then try again."
            );
            Objection::new(Gate::Ledger, reason)
        })
    }

    /// For a request other than a call, which the policy lets through.
    pub(super) fn record_passage(
        &mut self,
        request: &Call<'_>,
        verdict: &Verdict<'_>,
        approval_id: Option<&str>,
    ) -> Result<Receipt, Objection> {
        let (controls, is_remarkable) = (self.guard.controls(), verdict.action != Action::Allow);
        self.record_decision(&DecisionRecord {
            action: verdict.action,
            forwarded: true,
            gate: is_remarkable.then_some(Gate::Policy),
            rule_id: Some(verdict.rule_id),
            reason: is_remarkable.then_some(&verdict.reason),
            approval_id,
            ..self.decision_on(request, &controls)
        })
    }

    pub(super) fn record_unreadable_call(&mut self, tool: &str, cause: &str) {
        let _ = self.record_decision(&DecisionRecord {
            tool,
            gate: Some(Gate::Protocol),
            reason: Some(cause),
            ..DecisionRecord::default()
        });
    }

    pub(super) fn record_outcome(&mut self, receipt: Receipt, status: Status, error: Option<&str>) {
        self.tally.errors += u64::from(status == Status::Error);
        let duration_us = self.now.steady_us.saturating_sub(receipt.started_us);
        let outcome =
            OutcomeRecord { decision: receipt.recorded.seq(), status, duration_us, error: None };
        if status == Status::Success {
            // An outcome has no trace id of its own.
            self.unwritten_successes.push(Record {
                unix_ms: self.now.unix_ms,
                trace_id: "",
                body: Body::Outcome(outcome),
            });
        } else {
            self.record_or_warn(Body::Outcome(OutcomeRecord { error, ..outcome }));
        }
    }

    /// Results that leave together have their outcomes written together, just before.
    pub(super) fn write_successes(&mut self) {
        if !self.unwritten_successes.is_empty() {
            let written = self.guard.ledger.append_outcomes(&self.unwritten_successes);
            self.warn_if_lost(written);
            self.unwritten_successes.clear();
        }
    }

    pub(super) fn record_event(&mut self, kind: EventKind, details: &[(&str, &str)]) {
        self.record_or_warn(Body::Event(Event { kind, details }));
    }

    pub(super) fn record_end(&mut self) {
        self.write_successes();
        let Tally { calls, blocked, errors, has_start_record } = self.tally;
        if has_start_record {
            let [calls, blocked, errors] = [calls, blocked, errors].map(|count| count.to_string());
            self.record_event(
                EventKind::SessionEnd,
                &[("calls", &calls), ("blocked", &blocked), ("errors", &errors)],
            );
        }
    }

    fn record_start(&mut self) -> io::Result<()> {
        if !self.tally.has_start_record {
            let fingerprint = lock(&self.guard.pins).get().fingerprint().unwrap_or_default();
            let details = [
                ("client", &*self.peers.client),
                ("server", &self.peers.server),
                ("protocolVersion", &self.peers.revision),
                ("fingerprint", &fingerprint),
            ];
            self.record(Body::Event(Event { kind: EventKind::SessionStart, details: &details }))?;
            self.tally.has_start_record = true;
        }
        Ok(())
    }

    /// For a record on which nothing depends.
    fn record_or_warn(&mut self, body: Body<'_>) {
        self.write_successes();
        let written = self.record_start().and_then(|()| self.record(body));
        self.warn_if_lost(written.map(drop));
    }

    fn warn_if_lost(&self, written: io::Result<()>) {
        if let Err(error) = written {
            self.warn(&format!("a record was lost: {error}"));
        }
    }

    fn record(&self, body: Body<'_>) -> io::Result<Recorded> {
        self.guard.ledger.append(&Record {
            unix_ms: self.now.unix_ms,
            trace_id: &self.trace_id,
            body,
        })
    }
}
