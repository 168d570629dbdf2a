//! Judging `resources/read`, which is a way around `tools/call`.

use super::Session;
use super::approvals::Question;
use super::calls::Call;
use super::from_client::Request;
use super::judge::objection_of;
use super::requests::Purpose;
use crate::gates::Objection;
use crate::json::{Document, Json};
use crate::ledger::{Action, Gate};
use crate::protocol::ErrorCode;

/// What stands for a read's arguments in its hash, its checks and its approval.
pub(super) fn arguments_of_read(request: &Request<'_>) -> Option<Document<'static>> {
    let uri = request.params.get("uri").filter(|uri| uri.as_str().is_some())?;
    Document::parse(format!(r#"{{"uri":{}}}"#, uri.raw())).ok()
}

impl Session {
    pub(super) fn describe_read<'a>(&self, arguments: &'a Option<Document<'_>>) -> Call<'a> {
        let arguments = arguments.as_ref().map_or(Json::EMPTY_OBJECT, Document::root);
        Call {
            target: arguments.get_str("uri").unwrap_or_default(),
            ..self.describe_request("resources/read", arguments)
        }
    }

    pub(super) fn on_resource_read(&mut self, request: Request<'_>) {
        let arguments = arguments_of_read(&request);
        if arguments.is_none() {
            return self.reject(request, ErrorCode::InvalidParams, "params.uri must be a string");
        }
        let read = self.describe_read(&arguments);
        let Some(request) = self.take_approval_round(request, &read) else { return };
        self.review_approvals_of(&read.tool);
        let controls = self.guard.controls();
        let protected = self.guard.self_protection.check_call("", read.arguments, false);
        if let Some(objection) = self
            .check_halt(&controls)
            .err()
            .or(protected.map(|reason| Objection::new(Gate::SelfProtection, reason)))
        {
            return self.refuse(request, &read, &objection, None);
        }
        let Some(verdict) =
            controls.policy.as_ref().and_then(|policy| policy.judge_resource(&read.target))
        else {
            return self.forward(request, Purpose::Content(None), None);
        };
        let question = Question { objection: objection_of(&verdict), change: None };
        let approval_id = self
            .answers
            .grant_for(&read, Some(&question))
            .filter(|_| verdict.action == Action::Confirm);
        match verdict.action {
            Action::Deny => self.refuse(request, &read, &question.objection, None),
            Action::Confirm if approval_id.is_none() => {
                self.ask(request, &read, question, read.arguments.raw())
            }
            _ => match self.record_passage(&read, &verdict, approval_id.as_deref()) {
                Ok(receipt) => {
                    approval_id.inspect(|id| self.answers.use_grant(id));
                    self.forward(request, Purpose::Content(Some(receipt)), None);
                }
                Err(objection) => self.answer_refusal(request, &read, &objection, None),
            },
        }
    }
}
