//! Writes a mailbox out as a response: JSON if the answer comes first, else a stream of events.

use std::io;
use std::time::{Duration, Instant};

use super::mailroom::{MAX_UNREAD_BYTES, Mail, Mailbox};
use crate::http::server::{BodyWriter, Exchange, Head, Response};
use crate::http::sse::EVENT_STREAM;
use crate::protocol::{ErrorCode, RequestId, error_reply};

/// How soon a client that has left is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(15);
const COMMENT: &[u8] = b":\n\n";

pub fn accepts_events(head: &Head) -> bool {
    head.lists("accept", EVENT_STREAM)
}

pub struct Relay<'a> {
    pub mailbox: &'a Mailbox,
    /// The request's id as the client knows it.
    pub id: Option<&'a RequestId>,
    /// Turns a message of the session into the client's, and gives its HTTP status.
    pub present: &'a dyn Fn(String) -> (u16, String),
}

impl Relay<'_> {
    /// Returns whether the session has answered the request.
    pub fn answer(&self, exchange: &mut Exchange<'_>) -> bool {
        let streams = accepts_events(exchange.head());
        let began = Instant::now();
        let first = loop {
            match self.mailbox.next(LOOK_EVERY) {
                None if exchange.is_abandoned() => return false,
                None if !streams || began.elapsed() < KEEP_ALIVE_EVERY => {}
                first => break first,
            }
        };
        let (status, text) = match first {
            Some(Mail::Answer(text)) if text.is_empty() => (202, text),
            Some(Mail::Answer(text)) => (self.present)(text),
            first => return self.stream(exchange, first).unwrap_or(false),
        };
        respond(exchange, status, text);
        true
    }

    /// Returns whether the stream ended with an answer.
    pub fn stream(&self, exchange: &mut Exchange<'_>, mut mail: Option<Mail>) -> io::Result<bool> {
        let mut out = exchange.stream(events_head())?;
        let mut last_sent = Instant::now();
        loop {
            match mail {
                Some(Mail::Message(text)) => {
                    send_event(&mut out, &(self.present)(text).1)?;
                    last_sent = Instant::now();
                }
                Some(Mail::Answer(text)) => {
                    send_event(&mut out, &(self.present)(text).1)?;
                    return out.end().map(|()| true);
                }
                Some(Mail::Closed) => {
                    send_event(&mut out, &self.id.map(loss).unwrap_or_default())?;
                    return out.end().map(|()| false);
                }
                None if out.is_abandoned(COMMENT) => return Ok(false),
                None if last_sent.elapsed() >= KEEP_ALIVE_EVERY => {
                    out.send(&[COMMENT])?;
                    last_sent = Instant::now();
                }
                None => {}
            }
            mail = self.mailbox.next(LOOK_EVERY);
        }
    }
}

/// For a mailbox that takes nothing else. `None` if the client has left.
pub fn await_answer(exchange: &mut Exchange<'_>, mailbox: &Mailbox) -> Option<String> {
    loop {
        match mailbox.next(LOOK_EVERY) {
            Some(Mail::Answer(text)) => return Some(text),
            None if !exchange.is_abandoned() => {}
            _ => return None,
        }
    }
}

fn loss(id: &RequestId) -> String {
    let cause = format!(
        "mcp-guardian: this client fell more than {MAX_UNREAD_BYTES} bytes behind in reading, so its answer is lost"
    );
    error_reply(Some(id), ErrorCode::Internal, &cause)
}

/// A lone answer is JSON, unless the client takes nothing but events.
pub fn respond(exchange: &mut Exchange<'_>, status: u16, answer: String) {
    let head = exchange.head();
    let takes_json =
        ["application/json", "application/*", "*/*"].iter().any(|it| head.lists("accept", it));
    exchange.respond(match status {
        202 => Response::empty(status),
        200 if accepts_events(head) && !takes_json => {
            Response::new(status, EVENT_STREAM, event(&answer).concat())
        }
        _ => Response::json(status, answer),
    });
}

fn events_head() -> Response {
    Response::new(200, EVENT_STREAM, "").with("X-Accel-Buffering", "no")
}

/// The session core has taken every line break out of a message.
fn event(message: &str) -> [&str; 3] {
    ["event: message\ndata: ", message, "\n\n"]
}

fn send_event(out: &mut BodyWriter<'_, '_>, message: &str) -> io::Result<()> {
    if message.is_empty() { Ok(()) } else { out.send(&event(message).map(str::as_bytes)) }
}
