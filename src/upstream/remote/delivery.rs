//! Messages from the server, from their bytes to the listener.

use std::io::{self, Read};

use super::link::Link;
use super::message::{Role, id_of};
use crate::base::lock;
use crate::base::text::without_bom;
use crate::http::client::{MAX_ERROR_BODY_BYTES, Response};
use crate::http::sse::{MAX_FIELD_BYTES, Parser, Piece};
use crate::json::{Document, Json, Kind};
use crate::protocol::{EnvelopeExtractor, Frame};

/// On the stack, in functions kept out of line: inlined, it would lie under the deep stack of
/// connecting, and each open stream would hold that much more memory.
const READ_BYTES: usize = 8 * 1024;

/// Holds one message up to the size limit, and past it only what is needed to answer for it.
#[derive(Default)]
struct Collector {
    bytes: Vec<u8>,
    extractor: Option<Box<EnvelopeExtractor>>,
}

impl Collector {
    fn push(&mut self, piece: &[u8], limit: usize) {
        if self.extractor.is_none() && self.bytes.len() + piece.len() <= limit {
            return self.bytes.extend_from_slice(piece);
        }
        let extractor = self.extractor.get_or_insert_default();
        extractor.feed(&std::mem::take(&mut self.bytes));
        extractor.feed(piece);
    }

    /// What cannot be a message, such as the empty event that opens a stream, is passed over.
    fn deliver(&mut self, link: &Link) {
        match (self.extractor.take(), without_bom(&self.bytes).trim_ascii()) {
            (Some(extractor), _) => link.deliver(Frame::Oversized(&extractor.finish())),
            (None, text @ [b'{' | b'[', ..]) => link.deliver(Frame::Whole(text)),
            _ => {}
        }
    }
}

/// One event stream, which may span several connections.
pub struct Events<'a> {
    link: &'a Link,
    pub parser: Parser,
    /// From the latest `endpoint` event.
    pub endpoint: Option<String>,
    pub has_worked: bool,
}

impl<'a> Events<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, parser: Parser::default(), endpoint: None, has_worked: false }
    }

    /// Delivers messages until the response ends or `is_enough`.
    #[inline(never)]
    pub fn read(
        &mut self,
        response: &mut Response,
        is_enough: &mut dyn FnMut(&mut Self) -> bool,
    ) -> io::Result<()> {
        let (link, mut collector, mut buffer) = (self.link, Collector::default(), [0; READ_BYTES]);
        self.parser.reconnect();
        while !is_enough(self)
            && let length @ 1.. = response.read(&mut buffer)?
        {
            let mut has_message = false;
            self.parser.feed(&buffer[..length], &mut |piece| match piece {
                Piece::Data(data) => collector.push(data, link.server.max_message_bytes),
                Piece::End(kind) => {
                    let mut event = std::mem::take(&mut collector);
                    if kind == b"message" {
                        event.deliver(link);
                        has_message = true;
                    } else if kind == b"endpoint" && event.bytes.len() <= MAX_FIELD_BYTES {
                        self.endpoint = String::from_utf8(event.bytes).ok();
                    }
                }
            });
            if has_message {
                link.listener.flush();
            }
        }
        Ok(())
    }
}

impl Link {
    /// Reads a body that is no event stream, and returns its start, for use in an error.
    #[inline(never)]
    pub fn read_body(&self, response: &mut Response, holds_answers: bool) -> io::Result<Vec<u8>> {
        let (mut collector, mut buffer) = (Collector::default(), [0; READ_BYTES]);
        while let length @ 1.. = response.read(&mut buffer)? {
            collector.push(&buffer[..length], self.server.max_message_bytes);
        }
        let is_oversized = collector.extractor.is_some();
        if holds_answers {
            collector.deliver(self);
        }
        let start = collector.bytes[..collector.bytes.len().min(MAX_ERROR_BODY_BYTES)].to_vec();
        if holds_answers {
            self.listener.flush();
        }
        if is_oversized {
            return Err(io::Error::other("it is larger than maxMessageBytes"));
        }
        Ok(start)
    }

    /// Notes which requests the message answers, and passes it on unless it is for us.
    fn deliver(&self, frame: Frame<'_>) {
        let (Frame::Whole(bytes) | Frame::Oversized(bytes)) = frame;
        let envelope;
        let envelopes = match outline(bytes) {
            None => {
                envelope = EnvelopeExtractor::extract(bytes);
                outline(&envelope)
            }
            envelopes => envelopes,
        };
        let mut replacement = None;
        let root = envelopes.as_ref().map_or(Json::EMPTY_OBJECT, Document::root);
        for response in root.items().chain([root]).filter(|message| is_response(*message)) {
            let Some(id) = id_of(response) else { continue };
            let mut state = lock(&self.state);
            let Some(exchange) = state.open.remove(&id) else { continue };
            let is_ours = exchange.message.id.as_ref() != Some(&id);
            if is_ours || exchange.message.role == Role::Initialize {
                *lock(&exchange.answer) = Some(response.raw().into());
            } else if exchange.message.is_standing && is_result(response) {
                state.standing.note(&exchange.message.body);
            }
            if state.sleepers > 0 {
                exchange.task.wake();
            }
            drop(state);
            if is_ours {
                return;
            }
            if exchange.message.is_modern("tools/list") {
                let whole = str::from_utf8(bytes).unwrap_or_default();
                replacement = self.server.mirrors.learn(whole);
            }
        }
        let replacement = replacement.as_ref().map(|text| Frame::Whole(text.as_bytes()));
        self.listener.receive(replacement.unwrap_or(frame));
    }
}

fn is_response(message: Json<'_>) -> bool {
    message.get("method").is_none() && message.get("result").or(message.get("error")).is_some()
}

pub fn is_result(response: Json<'_>) -> bool {
    response.get("error").is_none_or(|error| error.kind() == Kind::Null)
}

fn outline(message: &[u8]) -> Option<Document<'_>> {
    let levels = if message.starts_with(b"[") { 2 } else { 1 };
    Document::outline(str::from_utf8(message).ok()?, levels).ok()
}
