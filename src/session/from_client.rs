//! Messages from the client.

use std::borrow::Cow;

use super::outbox::{Address, Exchange, Slot};
use super::requests::{MAX_IN_FLIGHT, Open, Purpose};
use super::{Now, Session};
use crate::base::text::{prefix, without_bom};
use crate::json::{Document, Edits, Json, Kind, ParseError, Splices};
use crate::ledger::Status;
use crate::protocol::{
    self, EnvelopeExtractor, ErrorCode, Frame, Message, RequestId, Sender, meta,
};

/// A well-formed request, and the duty to answer it.
pub(super) struct Request<'a> {
    pub slot: Slot,
    pub id: RequestId,
    pub text: &'a str,
    pub root: Json<'a>,
    pub params: Json<'a>,
}

impl<'a> Request<'a> {
    pub fn meta(&self, key: &str) -> Option<Json<'a>> {
        self.params.find(&["_meta", key])
    }

    pub fn method(&self) -> Cow<'a, str> {
        self.root.get_str("method").unwrap_or_default()
    }

    pub fn is_modern(&self) -> bool {
        self.meta(meta::PROTOCOL_VERSION).is_some()
    }
}

/// Why a message cannot be judged.
type Fault = (ErrorCode, String);

fn fault_of(error: ParseError) -> Fault {
    let is_syntax = matches!(error, ParseError::Syntax(_));
    (if is_syntax { ErrorCode::Parse } else { ErrorCode::InvalidRequest }, error.to_string())
}

impl Session {
    pub fn on_client_frame(&mut self, frame: Frame<'_>, exchange: Exchange, now: Now) {
        self.advance(now);
        match frame {
            Frame::Whole(bytes) => {
                let bytes = without_bom(bytes);
                if let Err((code, cause)) = self.client_frame(bytes, exchange) {
                    self.reject_frame(&EnvelopeExtractor::extract(bytes), exchange, code, &cause);
                }
            }
            Frame::Oversized(envelope) => {
                self.reject_frame(envelope, exchange, ErrorCode::InvalidRequest, &self.too_large())
            }
        }
    }

    pub(super) fn too_large(&self) -> String {
        let limit = self.guard.settings.governance.max_message_bytes;
        format!("the message is larger than the limit of {limit} bytes (maxMessageBytes)")
    }

    fn client_frame(&mut self, bytes: &[u8], exchange: Exchange) -> Result<(), Fault> {
        let text = str::from_utf8(bytes)
            .map_err(|_| (ErrorCode::Parse, "the message is not valid UTF-8".into()))?;
        match text.trim_ascii_start().bytes().next() {
            None => self.outbox.client.leave_unanswered(Slot::single(exchange)),
            Some(b'[') => self.client_batch(text, exchange)?,
            Some(_) => self.client_message(text, Slot::single(exchange)),
        }
        Ok(())
    }

    /// Members go to the server one by one, which servers of every revision understand.
    fn client_batch(&mut self, text: &str, exchange: Exchange) -> Result<(), Fault> {
        let batch = Document::outline(text, 1).map_err(fault_of)?;
        let members = batch.root().items();
        let count @ 1..=MAX_IN_FLIGHT = members.clone().count() else {
            let cause = format!("a batch must hold from 1 to {MAX_IN_FLIGHT} messages");
            return Err((ErrorCode::InvalidRequest, cause));
        };
        for (member, slot) in members.zip(self.outbox.client.batch_slots(exchange, count)) {
            self.client_message(member.raw(), slot);
        }
        Ok(())
    }

    fn client_message(&mut self, text: &str, slot: Slot) {
        match Document::parse(text).map_err(fault_of) {
            Ok(document) => self.client_document(text, document.root(), slot),
            Err((code, cause)) => self.reject_message(text, slot, code, &cause),
        }
        self.send_if_forwarded(text);
    }

    fn client_document(&mut self, text: &str, root: Json<'_>, slot: Slot) {
        match Message::read(root, Sender::Client) {
            Ok(Message::Request { id, method, params }) => {
                self.client_request(&method, Request { slot, id, text, root, params })
            }
            Ok(Message::Notification { method, params }) => {
                self.outbox.client.leave_unanswered(slot);
                if method == "notifications/cancelled" {
                    self.client_cancels(root, params);
                } else {
                    self.forwarded = Some(Splices::NONE);
                }
            }
            Ok(Message::Response { id, outcome }) => {
                self.outbox.client.leave_unanswered(slot);
                id.inspect(|id| self.client_answers(id, text, outcome));
            }
            Err(cause) => self.reject_message(text, slot, ErrorCode::InvalidRequest, &cause),
        }
    }

    /// A message is copied only after its document has been freed, which caps the memory it takes.
    pub(super) fn send_if_forwarded(&mut self, text: &str) {
        if let Some(splices) = self.forwarded.take() {
            self.outbox.server.send_spliced(Address::Unrelated, text, &splices);
        }
    }

    fn client_request(&mut self, method: &str, request: Request<'_>) {
        if let Some((code, cause)) = self.obstacle(&request.id) {
            return self.reject(request, code, &cause);
        }
        if self.peers.revision.is_empty() && request.is_modern() {
            self.peers.revision = protocol::MODERN_REVISION.into();
            self.peers.client = describe_peer(request.meta(meta::CLIENT_INFO));
        }
        self.route(method, request, true);
    }

    pub(super) fn route(&mut self, method: &str, request: Request<'_>, may_list: bool) {
        // Requests keep their order: only a ping overtakes a call that waits for the tool list.
        if may_list && method != "ping" && self.is_waiting_for_tools() {
            return self.hold(request, None);
        }
        let params = request.params;
        let task = |is_result| {
            let task_id = params.get_str("taskId").unwrap_or_default();
            Purpose::Task { task_id: task_id.into_owned(), is_result }
        };
        let purpose = match method {
            "tools/call" => return self.on_call(request, may_list),
            "resources/read" => return self.on_resource_read(request),
            "initialize" => {
                self.on_initialize(params);
                Purpose::Initialize
            }
            "server/discover" => Purpose::Discover,
            "tools/list" => Purpose::ListTools {
                is_first_page: params.get("cursor").is_none_or(|cursor| {
                    cursor.kind() == Kind::Null
                        || cursor.raw() == r#""""# && !self.peers.uses_empty_cursor
                }),
            },
            "subscriptions/listen" => {
                let wants_tools =
                    params.find(&["notifications", "toolsListChanged"]).and_then(Json::as_bool);
                Purpose::Listen { wants_tools: wants_tools == Some(true) }
            }
            "tasks/result" => task(true),
            "tasks/get" | "tasks/cancel" => task(false),
            "prompts/get" => Purpose::Content(None),
            _ => Purpose::Other,
        };
        self.forward(request, purpose, None);
    }

    fn obstacle(&self, id: &RequestId) -> Option<Fault> {
        if let Some(reason) = &self.ending {
            Some((ErrorCode::Internal, reason.clone()))
        } else if self.open.upstream_id(id).is_some()
            || self.waiting.iter().any(|call| call.id == *id)
        {
            Some((
                ErrorCode::InvalidRequest,
                "a request with this id is still in flight; use a new id".into(),
            ))
        } else if self.open.len() + self.waiting.len() >= MAX_IN_FLIGHT {
            let cause = format!(
                "the limit of {MAX_IN_FLIGHT} requests in flight is reached; wait for an answer"
            );
            Some((ErrorCode::Internal, cause))
        } else {
            None
        }
    }

    fn on_initialize(&mut self, params: Json<'_>) {
        self.peers.client = describe_peer(params.get("clientInfo"));
        self.peers.client_can_elicit = super::approvals::can_elicit(params.get("capabilities"));
        // A bump just before this must not count against the new session.
        self.guard.refresh();
        self.epoch = self.guard.controls().authority.epoch;
    }

    /// The one way to the server for a client's request. A call's purpose holds the proof that
    /// its decision has been recorded.
    pub(super) fn forward(
        &mut self,
        request: Request<'_>,
        purpose: Purpose,
        arguments: Option<String>,
    ) {
        let mut edits = Edits::new(request.root);
        if let Some(arguments) = arguments {
            edits.set(request.params, "arguments", arguments);
        }
        let mut upstream_id = request.id.clone();
        if self.open.needs_another_id(&request.id) {
            upstream_id = self.own_id();
            edits.set(request.root, "id", upstream_id.to_string());
        }
        self.forwarded = Some(edits.into_splices());
        let progress_token = request.meta("progressToken").and_then(RequestId::from_json);
        let Request { slot, id, .. } = request;
        let (heard_ms, number) = (self.working_ms, self.open.sent);
        self.open.insert(upstream_id, Open { slot, id, purpose, progress_token, heard_ms, number });
    }

    fn client_cancels(&mut self, root: Json<'_>, params: Json<'_>) {
        let mut edits = Edits::new(root);
        if let Some(id) = params.get("requestId").and_then(RequestId::from_json) {
            if self.cancel_waiting(&id) {
                return;
            }
            if let Some(upstream_id) = self.open.upstream_id(&id).cloned()
                && let Some(open) = self.open.abandon(&upstream_id)
            {
                self.outbox.client.leave_unanswered(open.slot);
                self.drop_purpose(open.purpose, Status::Cancelled, None);
                if upstream_id != id {
                    edits.set(params, "requestId", upstream_id.to_string());
                }
            }
        }
        self.forwarded = Some(edits.into_splices());
    }

    pub(super) fn client_answers(
        &mut self,
        id: &RequestId,
        text: &str,
        outcome: Result<Json<'_>, Json<'_>>,
    ) {
        if !self.on_approval_answer(id, outcome) {
            self.answer_server(id, text, outcome.map_or(Status::Error, |_| Status::Success));
        }
    }
}

/// The name and version in a `clientInfo` or `serverInfo`.
pub(super) fn describe_peer(info: Option<Json<'_>>) -> String {
    let info = info.and_then(|info| Document::outline(info.raw(), 1).ok());
    let part = |key| info.as_ref().and_then(|info| info.root().get_str(key)).unwrap_or_default();
    prefix(format!("{} {}", part("name"), part("version")).trim(), 1024).to_owned()
}
