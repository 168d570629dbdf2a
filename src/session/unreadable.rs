//! Answering and recording the client's messages that cannot be judged.

use super::Session;
use super::from_client::Request;
use super::outbox::{Exchange, Slot};
use crate::json::Json;
use crate::protocol::{
    EnvelopeExtractor, ErrorCode, PartialEnvelope, anonymous_error_reply, error_reply,
};

impl Session {
    pub(super) fn reject_frame(
        &mut self,
        envelope: &[u8],
        exchange: Exchange,
        code: ErrorCode,
        cause: &str,
    ) {
        let (members, is_batch) = PartialEnvelope::of(envelope);
        let slots = if is_batch {
            self.outbox.client.batch_slots(exchange, members.len())
        } else {
            vec![Slot::single(exchange)]
        };
        for (member, slot) in members.into_iter().zip(slots) {
            self.reject_partial(member, slot, code, cause);
        }
    }

    pub(super) fn reject_message(&mut self, text: &str, slot: Slot, code: ErrorCode, cause: &str) {
        let (mut members, is_batch) =
            PartialEnvelope::of(&EnvelopeExtractor::extract(text.as_bytes()));
        self.reject_partial(
            members.pop().filter(|_| !is_batch).unwrap_or_default(),
            slot,
            code,
            cause,
        );
    }

    pub(super) fn reject(&mut self, request: Request<'_>, code: ErrorCode, cause: &str) {
        let tool = || request.params.get_str("name").unwrap_or_default().into_owned();
        let called_tool = (request.method() == "tools/call").then(tool);
        self.reject_partial(
            PartialEnvelope { id: Some(request.id), called_tool, ..PartialEnvelope::default() },
            request.slot,
            code,
            cause,
        );
    }

    fn reject_partial(
        &mut self,
        message: PartialEnvelope,
        slot: Slot,
        code: ErrorCode,
        cause: &str,
    ) {
        if let Some(tool) = &message.called_tool {
            self.record_unreadable_call(tool, cause);
        }
        let reason = format!("mcp-guardian: {cause}");
        let reply = match message.id {
            Some(id) if message.is_response => {
                let reason = format!("mcp-guardian: the client's answer was refused: {cause}");
                self.client_answers(
                    &id,
                    &error_reply(Some(&id), code, &reason),
                    Err(Json::EMPTY_OBJECT),
                );
                String::new()
            }
            Some(id) => error_reply(Some(&id), code, &reason),
            None if message.is_notification && code != ErrorCode::Parse => String::new(),
            None => anonymous_error_reply(&self.peers.revision, code, &reason),
        };
        if reply.is_empty() {
            self.warn(&format!("a message from the client was refused: {cause}"));
        }
        self.outbox.client.answer(slot, &reply);
    }
}
