//! Answers and records the client's messages that cannot be judged.

use super::core::Session;
use super::outbox::{Exchange, ReplyToken};
use crate::enforce::{Answer, Summary};
use crate::facts::Operation;
use crate::ledger::Status;
use crate::protocol::{
    EnvelopeExtractor, ErrorCode, PartialEnvelope, anonymous_error_reply, error_reply,
};

/// Why a message cannot be judged.
pub type Unreadable = (ErrorCode, String);

impl Session {
    /// `envelope` comes from an `EnvelopeExtractor`.
    pub(super) fn reject_frame(&mut self, envelope: &[u8], exchange: Exchange, why: &Unreadable) {
        let (members, is_batch) = PartialEnvelope::of(envelope);
        let tokens = if is_batch {
            self.outbox.client.batch_tokens(exchange, members.len())
        } else {
            vec![ReplyToken::single(exchange)]
        };
        for (member, token) in members.into_iter().zip(tokens) {
            self.reject(member, token, why);
        }
    }

    pub(super) fn reject_message(&mut self, text: &str, token: ReplyToken, why: &Unreadable) {
        let (mut members, is_batch) =
            PartialEnvelope::of(&EnvelopeExtractor::extract(text.as_bytes()));
        self.reject(members.pop().filter(|_| !is_batch).unwrap_or_default(), token, why);
    }

    fn reject(&mut self, message: PartialEnvelope, token: ReplyToken, (code, cause): &Unreadable) {
        let asks_for_work = |method: &&str| {
            message.id.is_some() && Operation::of_client_method(method).asks_for_work()
        };
        let of_method = || message.method.as_deref().filter(asks_for_work).map(Summary::of_method);
        if let Some(summary) =
            message.called_tool.as_deref().map(Summary::of_tool).or_else(of_method)
        {
            self.enforcer.recorder.unjudged(&summary, cause);
        }
        let reason = format!("mcp-guardian: {cause}");
        let reply = match message.id {
            Some(id) if message.is_response => {
                if let Some(approval_id) = self.held.approval_asked_under(&id).map(str::to_owned) {
                    let settled =
                        self.enforcer.answer_from_client(&approval_id, Answer::Unanswered);
                    self.resume_after(settled);
                }
                let reason = format!("mcp-guardian: the client's answer was refused: {cause}");
                self.answer_server(&id, &error_reply(Some(&id), *code, &reason), Status::Error);
                String::new()
            }
            Some(id) => error_reply(Some(&id), *code, &reason),
            None if message.is_notification && *code != ErrorCode::Parse => String::new(),
            None => anonymous_error_reply(&self.enforcer.recorder.peers.revision, *code, &reason),
        };
        if reply.is_empty() {
            self.enforcer.recorder.warn(&format!("a message from the client was refused: {cause}"));
        }
        self.outbox.client.answer(token, &reply);
    }
}
