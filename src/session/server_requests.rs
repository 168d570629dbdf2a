//! What a server asks of the client, by a request of its own or inside a result.

use super::Session;
use super::from_server::{Outcome, opened};
use super::judge::objection_of;
use super::outbox::{Address, Slot};
use super::recording::Receipt;
use super::refusal::{as_error, own_error};
use super::requests::{Asked, MAX_IN_FLIGHT};
use crate::gates::Objection;
use crate::json::{Json, Kind};
use crate::ledger::{Action, Status};
use crate::protocol::{ErrorCode, RequestId, reject_confusable_keys};

impl Session {
    pub(super) fn server_asks(&mut self, id: RequestId, method: &str, text: &str, slot: Slot) {
        let obstacle = if self.client_has_closed {
            Some("the client has closed the connection".to_owned())
        } else if self.asked.contains_key(&id) || self.is_approval_question(&id) {
            Some("a request with this id is still in flight".to_owned())
        } else {
            (self.asked.len() >= MAX_IN_FLIGHT)
                .then(|| format!("the limit of {MAX_IN_FLIGHT} requests in flight is reached"))
        };
        if let Some(cause) = obstacle {
            return self.outbox.server.decline(slot, &own_error(&id, ErrorCode::Internal, &cause));
        }
        match self.judge_server_request(method) {
            Ok(receipt) => {
                let may_serve = if method == "ping" { 0 } else { self.open.sent };
                self.asked.insert(id, Asked { slot, may_serve, receipt });
                self.outbox.client.send(Address::Unrelated, text);
            }
            Err(objection) => self.outbox.server.decline(slot, &as_error(&id, &objection, None)),
        }
    }

    /// Says whether the server was waiting for it. An empty `text` sends nothing.
    pub(super) fn answer_server(&mut self, id: &RequestId, text: &str, status: Status) -> bool {
        let Some(asked) = self.asked.remove(id) else { return false };
        if let Some(receipt) = asked.receipt {
            self.record_outcome(receipt, status, None);
        }
        self.outbox.server.answer(asked.slot, text);
        true
    }

    /// An answer may ask for input too. The error says why the client may not see it.
    pub(super) fn check_requests_in(&mut self, outcome: Outcome<'_>) -> Result<(), String> {
        let (Ok(body) | Err(body)) = outcome;
        self.check_input_requests(body)?;
        if outcome.is_err_and(|error| {
            ErrorCode::of(error) == Some(ErrorCode::UrlElicitationRequired as i32)
        }) {
            self.judge_embedded_request("elicitation/create")?;
        }
        Ok(())
    }

    /// A modern server puts its requests inside a result or a task.
    pub(super) fn check_input_requests(&mut self, holder: Json<'_>) -> Result<(), String> {
        if self.guard.settings.policy.is_none() {
            return Ok(());
        }
        reject_confusable_keys(holder, "inputRequests")?;
        let Some(requests) =
            holder.get("inputRequests").filter(|requests| requests.kind() == Kind::Object)
        else {
            return Ok(());
        };
        let requests =
            opened(Some(requests), 2).ok_or("the server's requests for input repeat a key")?;
        for (_, request) in requests.root().members() {
            reject_confusable_keys(request, "method")?;
            self.judge_embedded_request(&request.get_str("method").unwrap_or_default())?;
        }
        Ok(())
    }

    fn judge_embedded_request(&mut self, method: &str) -> Result<(), String> {
        let refusal = |objection: Objection| {
            format!("the server asked for input that it may not have. {}", objection.reason)
        };
        if let Some(receipt) = self.judge_server_request(method).map_err(refusal)? {
            self.record_outcome(receipt, Status::Success, None);
        }
        Ok(())
    }

    /// Records the policy's verdict, if it has one.
    fn judge_server_request(&mut self, method: &str) -> Result<Option<Receipt>, Objection> {
        let controls = self.guard.controls();
        let Some(verdict) =
            controls.policy.as_ref().and_then(|policy| policy.allows_server_request(method))
        else {
            return Ok(None);
        };
        let asked = self.describe_request(method, Json::EMPTY_OBJECT);
        let objection = objection_of(&verdict);
        if verdict.action == Action::Deny {
            self.record_refusal(&asked, &objection, None);
            return Err(objection);
        }
        self.record_passage(&asked, &verdict, None).map(Some)
    }
}
