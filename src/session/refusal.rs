//! Telling the model that its call was not made.

use super::Session;
use super::calls::Call;
use super::from_client::Request;
use crate::gates::Objection;
use crate::json::quote;
use crate::ledger::{Action, DecisionRecord, Gate, Mode, name_of};
use crate::protocol::{ErrorCode, RequestId, error_reply, result_reply};

pub(super) const DECISION_KEY: &str = "mcp-guardian/decision";

/// The approval that a refused call awaits, or was denied.
#[derive(Clone, Copy)]
pub(super) struct ApprovalNote<'a> {
    pub id: &'a str,
    pub is_pending: bool,
}

/// An error that says it comes from us, and not from the other side.
pub(super) fn own_error(id: &RequestId, code: ErrorCode, cause: &str) -> String {
    error_reply(Some(id), code, &format!("mcp-guardian: {cause}"))
}

/// A result that is one text, and whatever `members` adds.
pub(super) fn tool_result(text: &str, members: &str, is_modern: bool) -> String {
    let result_type = if is_modern { r#""resultType":"complete","# } else { "" };
    format!(r#"{{{result_type}"content":[{{"type":"text","text":{}}}],{members}}}"#, quote(text))
}

impl Session {
    pub(super) fn refuse(
        &mut self,
        request: Request<'_>,
        call: &Call<'_>,
        objection: &Objection,
        approval: Option<ApprovalNote<'_>>,
    ) {
        self.record_refusal(call, objection, approval);
        self.answer_refusal(request, call, objection, approval);
    }

    pub(super) fn record_refusal(
        &mut self,
        call: &Call<'_>,
        objection: &Objection,
        approval: Option<ApprovalNote<'_>>,
    ) {
        let controls = self.guard.controls();
        let decision = DecisionRecord {
            action: action(approval),
            mode: Mode::Enforce,
            gate: Some(objection.gate),
            rule_id: objection.rule_id.as_deref(),
            reason: Some(&objection.reason),
            approval_id: approval.map(|approval| approval.id),
            ..self.decision_on(call, &controls)
        };
        let _ = self.record_decision(&decision);
        self.answers.forget_client_answers(call.key);
    }

    pub(super) fn answer_refusal(
        &mut self,
        request: Request<'_>,
        call: &Call<'_>,
        objection: &Objection,
        approval: Option<ApprovalNote<'_>>,
    ) {
        let reply = if objection.gate == Gate::Mask {
            error_reply(Some(&request.id), ErrorCode::InvalidParams, &objection.reason)
        } else if call.method.is_some()
            || !request.is_modern() && request.params.get("task").is_some()
        {
            // This client expects a resource or a task, and could not read a tool result.
            as_error(&request.id, objection, approval)
        } else {
            let decision = decision_json(objection, approval);
            let mut members = format!(r#""isError":true,"_meta":{{"{DECISION_KEY}":{decision}}}"#);
            // Some clients throw if structured content does not fit the tool's output schema.
            if call.meta_tool.is_some()
                || call.listed.as_ref().is_some_and(|tool| !tool.has_output_schema)
            {
                members += &format!(r#","structuredContent":{decision}"#);
            }
            result_reply(
                &request.id,
                &tool_result(&text(objection, approval), &members, request.is_modern()),
            )
        };
        self.outbox.client.answer(request.slot, &reply);
    }
}

/// For a request whose answer cannot be a tool result.
pub(super) fn as_error(
    id: &RequestId,
    objection: &Objection,
    approval: Option<ApprovalNote<'_>>,
) -> String {
    let (message, decision) =
        (quote(&text(objection, approval)), decision_json(objection, approval));
    let error = format!(
        r#"{{"code":{},"message":{message},"data":{decision}}}"#,
        ErrorCode::Refused as i32
    );
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

fn text(objection: &Objection, approval: Option<ApprovalNote<'_>>) -> String {
    let lead = if action(approval) == Action::Confirm { "Held" } else { "Blocked" };
    format!("{lead} by mcp-guardian ({}). {}", name_of(objection.gate), objection.reason)
}

fn action(approval: Option<ApprovalNote<'_>>) -> Action {
    if approval.is_some_and(|approval| approval.is_pending) {
        Action::Confirm
    } else {
        Action::Deny
    }
}

fn decision_json(objection: &Objection, approval: Option<ApprovalNote<'_>>) -> String {
    let mut decision = serde_json::json!({"action": action(approval), "gate": objection.gate});
    if let Some(rule_id) = &objection.rule_id {
        decision["rule_id"] = rule_id.as_str().into();
    }
    if let Some(approval) = approval {
        decision["approval_id"] = approval.id.into();
    }
    if let Some(wait_ms) = objection.retry_after_ms {
        decision["retry_after_ms"] = wait_ms.into();
    }
    decision.to_string()
}
