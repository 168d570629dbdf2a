//! The way of a tool call: judge, record, then forward, refuse or wait.

use std::borrow::Cow;
use std::sync::Arc;

use super::Session;
use super::approvals::Question;
use super::catalogue::Tool;
use super::from_client::Request;
use super::guard::Controls;
use super::judge::{Clearance, Ruling};
use super::meta_tools::MetaTool;
use super::outcome::Running;
use super::requests::Purpose;
use crate::base::crypto::Hash;
use crate::base::lock;
use crate::gates::{self, Attempt, CallKey};
use crate::json::{Json, Kind};
use crate::ledger::{Action, DecisionRecord, EventKind, Mode, Mutation, name_of};
use crate::protocol::ErrorCode;

/// The protocol advises 128. A name far beyond that would only fill our tables.
const MAX_TOOL_NAME_BYTES: usize = 1024;

pub(super) struct Call<'a> {
    /// `None` stands for `tools/call`.
    pub method: Option<&'a str>,
    pub tool: Cow<'a, str>,
    pub meta_tool: Option<&'static MetaTool>,
    /// What the catalogue knew of the tool when the call was read.
    pub listed: Option<Arc<Tool>>,
    pub arguments: Json<'a>,
    pub argument_hash: Hash,
    pub key: CallKey,
    pub target: Cow<'a, str>,
    pub mutation: Mutation,
    pub traceparent: Option<Cow<'a, str>>,
}

impl Call<'_> {
    pub fn attempt(&self) -> Attempt<'_> {
        Attempt { key: self.key, tool: &self.tool, target: &self.target }
    }
}

impl Session {
    /// The error says what is malformed.
    pub(super) fn read_call<'a>(&self, request: &Request<'a>) -> Result<Call<'a>, String> {
        let tool = request.params.get_str("name").filter(|name| name.len() <= MAX_TOOL_NAME_BYTES);
        let tool = tool.ok_or_else(|| {
            format!("tools/call needs params.name, a string of at most {MAX_TOOL_NAME_BYTES} bytes")
        })?;
        let arguments = request.params.get("arguments").filter(|given| given.kind() != Kind::Null);
        let arguments = arguments.unwrap_or(Json::EMPTY_OBJECT);
        if arguments.kind() != Kind::Object {
            return Err("params.arguments must be an object".into());
        }
        let (meta_tool, listed) = (self.meta_tool(&tool), self.catalogue.get(&tool).cloned());
        let hint =
            meta_tool.map(|tool| tool.is_readonly).or_else(|| listed.as_ref()?.read_only_hint);
        let argument_hash = self.guard.ledger.hash_arguments(arguments);
        Ok(Call {
            method: None,
            key: CallKey::new(&tool, &argument_hash),
            target: gates::target(arguments),
            mutation: gates::classify(hint, &tool, arguments),
            traceparent: request.meta("traceparent").and_then(Json::as_str),
            tool,
            meta_tool,
            listed,
            arguments,
            argument_hash,
        })
    }

    /// Another method, in the terms of a call, so that it is recorded and approved like one.
    pub(super) fn describe_request<'a>(&self, method: &'a str, arguments: Json<'a>) -> Call<'a> {
        let argument_hash = self.guard.ledger.hash_arguments(arguments);
        Call {
            method: Some(method),
            tool: method.into(),
            meta_tool: None,
            listed: None,
            arguments,
            argument_hash,
            key: CallKey::new(method, &argument_hash),
            target: "".into(),
            mutation: Mutation::Readonly,
            traceparent: None,
        }
    }

    pub(super) fn on_call(&mut self, request: Request<'_>, may_list: bool) {
        let call = match self.read_call(&request) {
            Ok(call) => call,
            Err(cause) => return self.reject(request, ErrorCode::InvalidParams, &cause),
        };
        let controls = self.guard.controls();
        if may_list && !controls.halted && self.catalogue.needs_list_for(&call) {
            self.list_tools_for(&request);
            return self.hold(request, None);
        }
        let Some(request) = self.take_approval_round(request, &call) else { return };
        if self.review_approvals_of(&call.tool) {
            // An approval may have pinned a new definition.
            return self.on_call(request, may_list);
        }
        // A later round is the same call, already recorded and counted, unless it needs an approval.
        if let Some(position) = self.unfinished.round_position(call.key, request.params)
            && let Ruling::Pass(clearance) = self.judge(&call, &controls, true)
            && let Some(running) =
                self.unfinished.resume_round(position, clearance.question.as_ref())
        {
            return self.forward(request, Purpose::Call(running), clearance.arguments);
        }
        match (self.judge(&call, &controls, false), call.meta_tool) {
            (Ruling::Refuse(objection), _) => self.refuse(request, &call, &objection, None),
            (Ruling::Pass(clearance), Some(tool)) => {
                self.report_clearance(&call, &clearance);
                self.run_meta_tool(request, &call, tool, &clearance);
            }
            (Ruling::Pass(clearance), None) => {
                self.forward_if_approved(request, &call, clearance, &controls)
            }
        }
    }

    fn forward_if_approved(
        &mut self,
        request: Request<'_>,
        call: &Call<'_>,
        mut clearance: Clearance<'_>,
        controls: &Controls,
    ) {
        let approval_id = self.answers.grant_for(call, clearance.question.as_ref());
        if approval_id.is_none()
            && let Some(question) = clearance.question.take()
        {
            let arguments = clearance.arguments.as_deref().unwrap_or(call.arguments.raw());
            return self.ask(request, call, question, arguments);
        }
        let in_scope = controls.scope.as_ref().filter(|_| call.mutation == Mutation::Mutating);
        let objection = clearance
            .question
            .as_ref()
            .map(|question: &Question| &question.objection)
            .or(clearance.overruled.as_ref());
        let decision = DecisionRecord {
            action: if approval_id.is_some()
                && (clearance.question.is_some() || clearance.overruled.is_none())
            {
                Action::Confirm
            } else {
                clearance.action
            },
            forwarded: true,
            gate: objection.map(|objection| objection.gate),
            rule_id: clearance.rule_id,
            reason: objection.map(|objection| &*objection.reason).or(clearance.remark.as_deref()),
            mode: clearance.mode,
            approval_id: approval_id.as_deref(),
            in_scope: in_scope.map(|scope| scope.covers(&call.tool, &call.target)),
            ..self.decision_on(call, controls)
        };
        let guard = self.guard.clone();
        // Held from the check of the rate to its count, which all sessions share.
        let mut memory = lock(&guard.memory);
        let recorded = match self.check_rate(&memory, call, &clearance) {
            Ok(()) => self.record_decision(&decision),
            Err(objection) if self.mode(controls) == Mode::Shadow => {
                let (gate, reason) = (Some(objection.gate), Some(&*objection.reason));
                self.record_decision(&DecisionRecord {
                    action: Action::ShadowDeny,
                    gate,
                    reason,
                    ..decision
                })
            }
            Err(objection) => {
                drop(memory);
                return self.refuse(request, call, &objection, None);
            }
        };
        let receipt = match recorded {
            Ok(receipt) => receipt,
            Err(objection) => return self.answer_refusal(request, call, &objection, None),
        };
        clearance.rate.inspect(|&rate| memory.rates.count(&call.tool, rate, self.now.steady_ms()));
        let departure = memory.constraints.forwarded(call.key, self.now.unix_ms);
        drop(memory);
        let running = Running::new(call, receipt, approval_id.is_some(), departure);
        self.calls_forwarded += 1;
        self.convergence.forwarded(call.attempt(), self.now.steady_ms());
        approval_id.inspect(|id| self.answers.use_grant(id));
        self.report_clearance(call, &clearance);
        self.outbox.wants_sync |= running.is_mutating;
        self.forward(request, Purpose::Call(running), clearance.arguments);
    }

    fn report_clearance(&mut self, call: &Call<'_>, clearance: &Clearance<'_>) {
        if let Some(objection) = &clearance.overruled {
            let (mode, gate) = (name_of(clearance.mode), name_of(objection.gate));
            self.warn(&format!(
                "{mode}: the {gate} gate would have blocked {}: {}",
                call.tool, objection.reason
            ));
        }
        if !clearance.secrets.is_empty() {
            let kinds = clearance.secrets.join(" ");
            self.record_event(
                EventKind::SecretFound,
                &[("tool", &call.tool), ("kinds", &kinds), ("place", "arguments")],
            );
        }
    }
}
