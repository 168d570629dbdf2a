//! Messages from the server.

use std::borrow::Cow;

use super::from_client::describe_peer;
use super::outbox::{Address, Slot};
use super::refusal::own_error;
use super::requests::{MAX_IN_FLIGHT, Open, Purpose};
use super::{Now, Session};
use crate::base::stderr;
use crate::base::text::{prefix, without_bom};
use crate::config::PolicySource;
use crate::json::{Document, Edits, Json, Kind};
use crate::ledger::Status;
use crate::protocol::{
    EnvelopeExtractor, ErrorCode, Frame, Message, PartialEnvelope, RequestId, Sender, meta,
};

/// The envelope and the members of a result or of `params`. Nothing deeper is read, as a rule.
const OUTLINE_LEVELS: usize = 2;

pub(super) type Outcome<'a> = Result<Json<'a>, Json<'a>>;

/// Checks a value that lies below the message's outline for repeated keys.
pub(super) fn opened(value: Option<Json<'_>>, levels: usize) -> Option<Document<'_>> {
    Document::outline(value?.raw(), levels).ok()
}

impl Session {
    pub fn on_server_frame(&mut self, frame: Frame<'_>, now: Now) {
        self.advance(now);
        let bytes = match frame {
            _ if self.ending.is_some() => return,
            Frame::Whole(bytes) => without_bom(bytes),
            Frame::Oversized(envelope) => {
                let cause = self.too_large();
                self.warn(&format!("a message from the server was refused: {cause}"));
                return self.refuse_server_frame(envelope, &cause);
            }
        };
        // Node's clients accept broken UTF-8 in the same way.
        let text =
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        match text.trim_ascii_start().bytes().next() {
            None => {}
            Some(b'[') => self.server_batch(&text),
            Some(_) => self.server_message(&text, Slot::single(0)),
        }
    }

    fn server_batch(&mut self, text: &str) {
        let batch = Document::outline(text, 1).ok();
        let members = batch.as_ref().map_or(Json::EMPTY_OBJECT, Document::root).items();
        let count = members.clone().take(MAX_IN_FLIGHT + 1).count();
        if !(1..=MAX_IN_FLIGHT).contains(&count)
            || members.clone().all(|member| member.kind() != Kind::Object)
        {
            return self.server_babbles(
                text,
                &format!("it is not a batch of 1 to {MAX_IN_FLIGHT} messages"),
            );
        }
        for (member, slot) in members.zip(self.outbox.server.batch_slots(0, count)) {
            self.server_message(member.raw(), slot);
        }
    }

    fn server_message(&mut self, text: &str, slot: Slot) {
        let document = Document::outline(text, OUTLINE_LEVELS);
        let root = document.as_ref().map(Document::root).map_err(ToString::to_string);
        match root.and_then(|root| Ok((root, Message::read(root, Sender::Server)?))) {
            Ok((_, Message::Request { id, method, .. })) => {
                return self.server_asks(id, &method, text, slot);
            }
            Ok((root, Message::Response { id: Some(id), outcome })) => {
                self.server_answers(&id, text, root, outcome)
            }
            Ok((_, Message::Response { id: None, .. })) => stderr::write_line(text),
            Ok((root, Message::Notification { method, params })) => {
                self.server_notifies(&method, text, root, params)
            }
            Err(cause) => self.server_babbles(text, &cause),
        }
        self.outbox.server.leave_unanswered(slot);
    }

    /// Most such output is a log line. If it was meant as a message, nobody is left waiting.
    fn server_babbles(&mut self, text: &str, cause: &str) {
        stderr::write_line(text);
        if text.trim_ascii_start().starts_with(['{', '[']) {
            self.refuse_server_frame(&EnvelopeExtractor::extract(text.as_bytes()), cause);
        }
    }

    fn refuse_server_frame(&mut self, envelope: &[u8], cause: &str) {
        for message in PartialEnvelope::of(envelope).0 {
            match message.id {
                Some(id) if message.is_response => {
                    self.fail_request(&id, &format!("the server's answer was refused: {cause}"))
                }
                Some(id) if message.is_request => {
                    let reply = own_error(&id, ErrorCode::InvalidRequest, cause);
                    self.outbox.server.decline(Slot::single(0), &reply);
                }
                _ => {}
            }
        }
    }

    fn server_answers(
        &mut self,
        upstream_id: &RequestId,
        text: &str,
        root: Json<'_>,
        outcome: Outcome<'_>,
    ) {
        let Some(Open { slot, id, purpose, .. }) = self.open.remove(upstream_id) else {
            return self.on_listing_answer(upstream_id, outcome);
        };
        let mut edits = Edits::new(root);
        if id != *upstream_id {
            edits.set(root, "id", id.to_string());
            outcome.iter().for_each(|&result| restore_subscription(&mut edits, result, &id));
        }
        let awaits = self.record_awaited_by(&purpose);
        let mut verdict = match (&purpose, outcome) {
            (Purpose::Call(_) | Purpose::Task { .. } | Purpose::Content(_), _) => {
                let (Ok(body) | Err(body)) = outcome;
                let tool = if let Purpose::Call(running) = &purpose { &*running.tool } else { "" };
                self.check_requests_in(outcome).map(|()| self.redact(body, tool, &mut edits))
            }
            (Purpose::Initialize | Purpose::Discover, Ok(result)) => {
                self.on_greeting(&purpose, result, &mut edits)
            }
            (&Purpose::ListTools { is_first_page }, Ok(result)) => {
                self.edit_tool_list(result, is_first_page, &mut edits)
            }
            _ => Ok(()),
        };
        if verdict.is_ok()
            && self.outbox.client.gathered_bytes(&slot)
                > self.guard.settings.governance.max_message_bytes
        {
            verdict = Err(format!("the answers to the batch are too large: {}", self.too_large()));
        }
        match verdict {
            Ok(()) => {
                self.observe(purpose, outcome);
                self.outbox.client.answer_after(awaits, slot, text, &edits.into_splices());
            }
            Err(reason) => self.answer_with_error(slot, &id, purpose, Status::Error, &reason),
        }
    }

    /// The result of `initialize` or `server/discover`.
    fn on_greeting<'a>(
        &mut self,
        purpose: &Purpose,
        result: Json<'a>,
        edits: &mut Edits<'a>,
    ) -> Result<(), String> {
        let result_meta = opened(result.get("_meta"), 1);
        let modern_info =
            result_meta.as_ref().and_then(|known| known.root().get(meta::SERVER_INFO));
        self.peers.server = describe_peer(result.get("serverInfo").or(modern_info));
        if let Some(capabilities) = opened(result.get("capabilities"), 2)
            && let Some(tools) =
                capabilities.root().get("tools").filter(|tools| tools.kind() == Kind::Object)
        {
            let mut announces = tools.get("listChanged").and_then(Json::as_bool) == Some(true);
            if !announces && self.policy_may_change() {
                let mut promise = Edits::new(capabilities.root());
                promise.set(tools, "listChanged", "true");
                edits.set(result, "capabilities", promise.apply());
                announces = true;
            }
            self.peers.announces_changes = announces && matches!(purpose, Purpose::Initialize);
        }
        if let Some(revision) = result.get_str("protocolVersion") {
            self.peers.revision = prefix(&revision, 64).to_owned();
        }
        self.pin_instructions(result, edits)
    }

    fn policy_may_change(&self) -> bool {
        matches!(self.guard.settings.policy, Some(PolicySource::File(_)))
    }

    fn server_notifies(&mut self, method: &str, text: &str, root: Json<'_>, params: Json<'_>) {
        let mut edits = Edits::new(root);
        let mut address = Address::Unrelated;
        let params_meta = opened(params.get("_meta"), 1);
        let subscription =
            params_meta.as_ref().and_then(|known| known.root().get(meta::SUBSCRIPTION_ID));
        let listen = subscription
            .and_then(RequestId::from_json)
            .and_then(|id| Some((self.open.get(&id)?, id)));
        if let Some((open, upstream_id)) = listen {
            address = Address::About(open.slot.exchange);
            if open.id != upstream_id {
                restore_subscription(&mut edits, params, &open.id);
            }
            if method == "notifications/subscriptions/acknowledged"
                && matches!(open.purpose, Purpose::Listen { wants_tools: true })
                && self.policy_may_change()
            {
                set_inside(&mut edits, params, "notifications", "toolsListChanged", "true");
            }
        }
        match method {
            "notifications/progress" => {
                if let Some(token) = params.get("progressToken").and_then(RequestId::from_json) {
                    if let Some(open) = self.open.with_progress_token(&token) {
                        open.heard_ms = self.working_ms;
                        address = Address::About(open.slot.exchange);
                    } else if self.open.is_abandoned_token(&token) {
                        return;
                    }
                }
            }
            "notifications/cancelled" => return self.server_cancels(text, params, edits),
            "notifications/tools/list_changed" => self.on_tools_changed(),
            "notifications/tasks" | "notifications/tasks/status" => {
                if let Err(reason) = self.check_input_requests(params) {
                    return self.warn(&reason);
                }
                self.observe_task_status(params);
            }
            _ => {}
        }
        self.redact(params, "", &mut edits);
        self.outbox.client.send_spliced(address, text, &edits.into_splices());
    }

    /// A server cancels its own request, or ends a subscription.
    fn server_cancels<'a>(&mut self, text: &str, params: Json<'a>, mut edits: Edits<'a>) {
        let Some(id) = params.get("requestId").and_then(RequestId::from_json) else {
            return self.outbox.client.send(Address::Unrelated, text);
        };
        if self.answer_server(&id, "", Status::Cancelled) {
            self.outbox.client.send(Address::Unrelated, text);
        } else if self
            .open
            .get(&id)
            .is_some_and(|open| matches!(open.purpose, Purpose::Listen { .. }))
            && let Some(listen) = self.open.abandon(&id)
        {
            if listen.id != id {
                edits.set(params, "requestId", listen.id.to_string());
            }
            let address = Address::About(listen.slot.exchange);
            self.outbox.client.send_spliced(address, text, &edits.into_splices());
            self.outbox.client.leave_unanswered(listen.slot);
        } else if !self.is_approval_question(&id) {
            self.outbox.client.send(Address::Unrelated, text);
        }
    }
}

fn restore_subscription<'a>(edits: &mut Edits<'a>, holder: Json<'a>, id: &RequestId) {
    if opened(holder.get("_meta"), 1)
        .is_some_and(|known| known.root().get(meta::SUBSCRIPTION_ID).is_some())
    {
        set_inside(edits, holder, "_meta", meta::SUBSCRIPTION_ID, &id.to_string());
    }
}

/// Sets a member of an object that lies below the outline.
fn set_inside<'a>(edits: &mut Edits<'a>, holder: Json<'a>, object_key: &str, key: &str, raw: &str) {
    if let Some(object) =
        opened(holder.get(object_key), 1).filter(|object| object.root().kind() == Kind::Object)
    {
        let mut inner = Edits::new(object.root());
        inner.set(object.root(), key, raw);
        edits.set(holder, object_key, inner.apply());
    }
}
