//! Takes a client's frame through a session.
//!
//! Parsing and assessing can take long, so they run without the session's lock. It is held only
//! to admit a request, and again to decide on it.

use std::sync::Arc;

use super::core::Session;
use super::from_client::Job;
use super::in_flight::MAX_IN_FLIGHT;
use super::outbox::{Exchange, ReplyToken};
use super::request::{ClientRequest, Subject};
use super::unreadable::Unreadable;
use crate::base::text::without_bom;
use crate::enforce::{Guard, Run, now};
use crate::json::{Document, Json, ParseError};
use crate::protocol::{EnvelopeExtractor, ErrorCode, Frame, Message, Sender};

/// Gives one thread at a time the session, with its clock set.
pub trait SessionLock {
    fn guard(&self) -> &Guard;
    fn with<R>(&self, event: impl FnOnce(&mut Session) -> R) -> R;
    /// Whether a held request waits to be judged.
    fn has_ready(&self) -> bool;
}

pub fn receive(lock: &impl SessionLock, frame: Frame<'_>, exchange: Exchange, run: &Arc<Run>) {
    match frame {
        Frame::Whole(bytes) => {
            let bytes = without_bom(bytes);
            if let Err(why) = receive_bytes(lock, bytes, exchange, run) {
                let envelope = EnvelopeExtractor::extract(bytes);
                lock.with(|session| session.reject_frame(&envelope, exchange, &why));
            }
        }
        Frame::Oversized(envelope) => lock.with(|session| {
            session.reject_frame(
                envelope,
                exchange,
                &(ErrorCode::InvalidRequest, session.too_large()),
            );
        }),
    }
    judge_ready(lock);
}

/// Judges, in their order, the held requests whose turn has come.
pub fn judge_ready(lock: &impl SessionLock) {
    while lock.has_ready() {
        judge_next(lock);
    }
}

fn judge_next(lock: &impl SessionLock) -> Option<()> {
    let (number, run, text, resumption) = lock.with(|it| it.held.take_ready(it.now_ms()))?;
    // It has been read once before, so none of these steps fails.
    let document = Document::parse(&*text).ok()?;
    let root = document.root();
    let Message::Request { id, method, params } = Message::read(root, Sender::Client).ok()? else {
        return None;
    };
    let subject = Subject::of(&method, params).ok()?;
    let job = lock.with(|session| session.prepare(number, &subject, resumption));
    judge(lock, &job, &ClientRequest { id, method, text: &text, root, params }, &subject, &run);
    Some(())
}

fn receive_bytes(
    lock: &impl SessionLock,
    bytes: &[u8],
    exchange: Exchange,
    run: &Arc<Run>,
) -> Result<(), Unreadable> {
    let text = str::from_utf8(bytes)
        .map_err(|_| (ErrorCode::Parse, "the message is not valid UTF-8".into()))?;
    let token = ReplyToken::single(exchange);
    match text.trim_ascii_start().bytes().next() {
        None => lock.with(|session| session.outbox.client.leave_unanswered(token)),
        Some(b'[') => receive_batch(lock, text, exchange, run)?,
        Some(_) => match admit(lock, text, &parse(text), token, run, false) {
            Admitted::Request(Some(job), request, subject) => {
                judge(lock, &job, &request, &subject, run)
            }
            Admitted::Other(root, message) => lock.with(|it| it.pass_on(text, root, message)),
            Admitted::Request(None, ..) | Admitted::Nothing => {}
        },
    }
    Ok(())
}

/// The members go to the server one by one, which servers of every revision understand. All
/// requests are queued before one is judged, so that one which stalls strands no other.
fn receive_batch(
    lock: &impl SessionLock,
    text: &str,
    exchange: Exchange,
    run: &Arc<Run>,
) -> Result<(), Unreadable> {
    let batch = Document::outline(text, 1).map_err(unreadable)?;
    let members = batch.root().items().take(MAX_IN_FLIGHT + 1).map(Json::raw);
    let members: Vec<_> = members.map(|text| (text, parse(text))).collect();
    if !(1..=MAX_IN_FLIGHT).contains(&members.len()) {
        let cause = format!("a batch must hold from 1 to {MAX_IN_FLIGHT} messages");
        return Err((ErrorCode::InvalidRequest, cause));
    }
    let tokens = lock.with(|session| session.outbox.client.batch_tokens(exchange, members.len()));
    let admitted = members.iter().zip(tokens);
    let admitted =
        admitted.map(|((text, parsed), token)| (text, admit(lock, text, parsed, token, run, true)));
    for (text, admitted) in admitted.collect::<Vec<_>>() {
        match admitted {
            Admitted::Request(..) => drop(judge_next(lock)),
            Admitted::Other(root, message) => lock.with(|it| it.pass_on(text, root, message)),
            Admitted::Nothing => {}
        }
    }
    Ok(())
}

enum Admitted<'a> {
    /// Without a job, it has been queued or refused.
    Request(Option<Job>, ClientRequest<'a>, Subject<'a>),
    /// A notification or a response, which is yet to be passed on.
    Other(Json<'a>, Message<'a>),
    /// It has been refused.
    Nothing,
}

fn admit<'a>(
    lock: &impl SessionLock,
    text: &'a str,
    parsed: &'a Result<Document<'a>, Unreadable>,
    token: ReplyToken,
    run: &Arc<Run>,
    is_in_batch: bool,
) -> Admitted<'a> {
    let read = parsed.as_ref().map(Document::root).map_err(Clone::clone).and_then(|root| {
        Ok((
            root,
            Message::read(root, Sender::Client).map_err(|it| (ErrorCode::InvalidRequest, it))?,
        ))
    });
    match read {
        Ok((root, Message::Request { id, method, params })) => {
            let subject = Subject::of(&method, params);
            let request = ClientRequest { id, method, text, root, params };
            let job = lock.with(|it| it.admit(&request, subject.as_ref(), token, run, is_in_batch));
            subject.map_or(Admitted::Nothing, |subject| Admitted::Request(job, request, subject))
        }
        Ok((root, message)) => {
            lock.with(|session| session.outbox.client.leave_unanswered(token));
            Admitted::Other(root, message)
        }
        Err(why) => {
            lock.with(|session| session.reject_message(text, token, &why));
            Admitted::Nothing
        }
    }
}

fn parse(text: &str) -> Result<Document<'_>, Unreadable> {
    Document::parse(text).map_err(unreadable)
}

fn judge(
    lock: &impl SessionLock,
    job: &Job,
    request: &ClientRequest<'_>,
    subject: &Subject<'_>,
    run: &Arc<Run>,
) {
    let guard = lock.guard();
    loop {
        let rules = guard.snapshot().rules.clone();
        let mut assessed =
            guard.assess(subject.to_request(&request.method, run), run, &job.tool, &rules);
        // A `halt` or an edit of the policy counts even if it came while the request was assessed.
        if request.method != "ping" {
            guard.refresh(now());
        }
        if Arc::ptr_eq(&rules, &guard.snapshot().rules) {
            return lock.with(|session| session.conclude(job, request, &mut assessed));
        }
    }
}

fn unreadable(error: ParseError) -> Unreadable {
    let is_syntax = matches!(error, ParseError::Syntax(_));
    (if is_syntax { ErrorCode::Parse } else { ErrorCode::InvalidRequest }, error.to_string())
}
