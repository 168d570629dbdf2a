//! Requests that are neither forwarded nor answered yet.

use super::Session;
use super::from_client::Request;
use super::outbox::{Address, Slot};
use super::refusal::own_error;
use super::resources::arguments_of_read;
use crate::gates::Objection;
use crate::json::{Document, Json};
use crate::ledger::Gate;
use crate::protocol::{ErrorCode, RequestId, cancellation};

/// Requests that wait may hold this much, beyond one message of the largest size.
const MAX_WAITING_BYTES: usize = 64 << 20;

pub(super) struct Waiting {
    pub slot: Slot,
    pub id: RequestId,
    pub text: String,
    /// The approval that the client is being asked for. Without one, it waits for the tool list.
    pub approval_id: Option<String>,
}

impl Waiting {
    pub fn new(request: Request<'_>, text: String) -> Self {
        Self { slot: request.slot, id: request.id, text, approval_id: None }
    }
}

impl Session {
    pub(super) fn hold(&mut self, request: Request<'_>, approval_id: Option<String>) {
        if !self.has_room_to_hold() {
            let cause = format!(
                "waiting requests hold more than the limit of {MAX_WAITING_BYTES} bytes; try again shortly"
            );
            return self.reject(request, ErrorCode::Internal, &cause);
        }
        let text = request.text.to_owned();
        self.waiting.push(Waiting { approval_id, ..Waiting::new(request, text) });
    }

    pub(super) fn has_room_to_hold(&self) -> bool {
        self.waiting.iter().map(|request| request.text.len()).sum::<usize>() <= MAX_WAITING_BYTES
    }

    pub(super) fn is_waiting_for_tools(&self) -> bool {
        self.waiting.iter().any(|request| request.approval_id.is_none())
    }

    pub(super) fn resume_those_waiting_for_tools(&mut self) {
        for waiting in
            self.waiting.extract_if(.., |request| request.approval_id.is_none()).collect::<Vec<_>>()
        {
            self.resume(waiting, false);
        }
    }

    pub(super) fn resume(&mut self, waiting: Waiting, may_list: bool) {
        self.reread(waiting, |session, request| {
            session.route(&request.method(), request, may_list)
        });
    }

    /// The text has been read once before, so it parses.
    fn reread(&mut self, waiting: Waiting, act: impl FnOnce(&mut Self, Request<'_>)) {
        let Waiting { slot, id, text, .. } = waiting;
        let document = Document::parse(&*text).ok();
        let root = document.as_ref().map_or(Json::EMPTY_OBJECT, Document::root);
        let params = root.get("params").unwrap_or(Json::EMPTY_OBJECT);
        act(self, Request { slot, id, text: &text, root, params });
        drop(document);
        self.send_if_forwarded(&text);
    }

    /// Says whether the request was waiting here, unknown to the server.
    pub(super) fn cancel_waiting(&mut self, id: &RequestId) -> bool {
        let Some(position) = self.waiting.iter().position(|request| request.id == *id) else {
            return false;
        };
        let waiting = self.waiting.remove(position);
        if let Some(approval_id) = &waiting.approval_id {
            let withdrawal = cancellation(&RequestId::text(approval_id), "the call was cancelled");
            self.outbox.client.send(Address::About(waiting.slot.exchange), &withdrawal);
            self.withdraw_approval(approval_id);
        }
        self.give_up(waiting, "the client cancelled the call before it was sent", false);
        true
    }

    pub(super) fn give_up(&mut self, waiting: Waiting, reason: &str, is_answered: bool) {
        self.reread(waiting, |session, request| {
            let objection = Objection::new(Gate::Protocol, reason);
            if request.method() == "resources/read" {
                let arguments = arguments_of_read(&request);
                session.record_refusal(&session.describe_read(&arguments), &objection, None);
            } else if request.method() == "tools/call" {
                match session.read_call(&request) {
                    Ok(call) => session.record_refusal(&call, &objection, None),
                    Err(cause) => session.record_unreadable_call("", &cause),
                }
            }
            let reply = own_error(&request.id, ErrorCode::Internal, reason);
            session.outbox.client.answer(request.slot, if is_answered { &reply } else { "" });
        });
    }
}
