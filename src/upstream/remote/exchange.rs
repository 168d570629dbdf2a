//! Carrying one message to the server, and its answers back.

use std::sync::Arc;
use std::time::Duration;

use ureq::http::header::{ACCEPT, CONTENT_TYPE};
use ureq::http::{HeaderValue, Method};

use super::failure::{Outcome, Rejection, rejection};
use super::link::{Exchange, Link, State};
use super::message::{Message, Role};
use super::server::Ask;
use super::session::{SESSION_HEADER, Session};
use crate::base::crypto::random_hex;
use crate::base::{Context, Error, lock};
use crate::http::client::Patience;
use crate::http::sse::EVENT_STREAM;
use crate::json::{Document, Edits, Json};
use crate::protocol::{DOWN_TO_META, ErrorCode};

/// For a notification or a response. A request waits until it is cancelled.
const ACCEPTANCE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIST_PAGES: usize = 100;
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const JSON_OR_EVENTS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

impl Link {
    pub fn carry(self: &Arc<Self>, exchange: &Arc<Exchange>) -> Outcome {
        let message = &exchange.message;
        match message.role {
            _ if message.modern.is_some() => self.carry_modern(exchange),
            Role::Request => self.carry_in_session(exchange),
            Role::Initialize => self.initialize(exchange),
            Role::Response => self.post(exchange, message, &self.session()),
            Role::Initialized | Role::Notification => match self.settled_session() {
                // What it is about went with the session.
                session if session.is_lost() => Ok(()),
                session if message.role == Role::Initialized => {
                    self.confirm(exchange, message, &session)
                }
                session => self.post(exchange, message, &session),
            },
        }
    }

    fn carry_in_session(self: &Arc<Self>, exchange: &Arc<Exchange>) -> Outcome {
        let session = self.live_session(exchange)?;
        let outcome = self.post(exchange, &exchange.message, &session);
        if !rejection(&outcome).is_some_and(|no| self.is_forgotten(exchange, &session, no)) {
            return outcome;
        }
        session.lose();
        self.post(exchange, &exchange.message, &self.live_session(exchange)?)
    }

    /// The specification asks for 404. But many servers say 400, which has other causes too,
    /// and a 404 that is unclear or answers the request may come from running it. Then a ping
    /// decides.
    fn is_forgotten(
        self: &Arc<Self>,
        exchange: &Arc<Exchange>,
        session: &Arc<Session>,
        refusal: &Rejection,
    ) -> bool {
        match refusal.status {
            _ if session.id.get().is_none() && session.endpoint.get().is_none() => false,
            404 if refusal.id != exchange.message.id && !refusal.is_unclear => true,
            400 | 404 => {
                let post = &mut |ping: &Message| self.post(exchange, ping, session);
                let pong = self.own_request(exchange, "ping", "{}", post);
                rejection(&pong)
                    .is_some_and(|no| (no.status, no.code) == (refusal.status, refusal.code))
            }
            _ => false,
        }
    }

    fn carry_modern(self: &Arc<Self>, exchange: &Arc<Exchange>) -> Outcome {
        let (message, no_session) = (&exchange.message, Arc::default());
        let outcome = self.post(exchange, message, &no_session);
        let is_mismatch =
            |no: &Rejection| no.status == 400 && no.code == Some(ErrorCode::HeaderMismatch as i64);
        if message.is_modern("tools/call")
            && rejection(&outcome).is_some_and(is_mismatch)
            && self.learn_headers(exchange, &no_session).is_some()
        {
            return self.post(exchange, message, &no_session);
        }
        outcome
    }

    /// Lists the tools on a call's behalf, since its headers follow from a schema that is new
    /// to us or has changed.
    fn learn_headers(
        self: &Arc<Self>,
        exchange: &Arc<Exchange>,
        session: &Arc<Session>,
    ) -> Option<()> {
        let call = Document::outline(&*exchange.message.body, DOWN_TO_META).ok()?;
        let meta = call.root().find(&["params", "_meta"])?;
        let mut edits = Edits::new(meta);
        edits.retain_members(meta, |key| key != "progressToken");
        let (meta, mut cursor) = (edits.apply(), String::new());
        for _ in 0..MAX_LIST_PAGES {
            let params = format!(r#"{{{cursor}"_meta":{meta}}}"#);
            let post = &mut |list: &Message| self.post(exchange, list, session);
            let page = self.own_request(exchange, "tools/list", &params, post).ok()?;
            self.server.mirrors.learn(&page);
            let page = Document::outline(page, 2).ok()?;
            let next = page.root().get("result")?.get("nextCursor").map(Json::raw);
            let Some(next) = next.filter(|&next| next != "null") else { break };
            cursor = format!(r#""cursor":{next},"#);
        }
        Some(())
    }

    /// Makes a request that the client never learns of, and returns the response.
    /// It ends if the exchange is cancelled.
    pub fn own_request(
        &self,
        exchange: &Arc<Exchange>,
        method: &str,
        params: &str,
        post: &mut dyn FnMut(&Message) -> Outcome,
    ) -> Outcome<String> {
        let id = format!("mcp-guardian-{}", random_hex::<8>()?);
        let request = Message::read(&format!(
            r#"{{"jsonrpc":"2.0","id":"{id}","method":"{method}","params":{params}}}"#
        ))?;
        lock(&self.state).expect(exchange, &request);
        let outcome = post(&request);
        lock(&self.state).withdraw(exchange, &request);
        let answer = lock(&exchange.answer).take();
        outcome.map(|()| answer.unwrap_or_default())
    }

    /// Returns when the message is accepted, or, for a request, answered.
    pub fn post(
        self: &Arc<Self>,
        exchange: &Exchange,
        message: &Message,
        session: &Arc<Session>,
    ) -> Outcome {
        let (mut headers, endpoint) = match &message.modern {
            Some(modern) => (self.server.mirrors.headers(modern, &message.body), None),
            None => (session.headers(), session.endpoint.get()),
        };
        headers.extend([(CONTENT_TYPE, JSON), (ACCEPT, JSON_OR_EVENTS)]);
        let patience = match message.id {
            None => Patience::Total(ACCEPTANCE_TIMEOUT),
            Some(_) => Patience::UntilAborted,
        };
        let url = endpoint.unwrap_or(&self.server.url);
        let ask = Ask { method: Method::POST, url, headers, body: &message.body, patience };
        let mut response = self.server.ask(&ask, &exchange.task.abort)?;
        match (message.role, response.headers.get(SESSION_HEADER)) {
            (Role::Initialize, Some(id)) => _ = session.id.set(id.clone()),
            (Role::Request, _) if message.modern.is_none() => _ = self.listen(session),
            _ => {}
        }
        if response.has_media_type(EVENT_STREAM) && endpoint.is_none() {
            return self.read_answers(exchange, message, session, response);
        }
        let is_receipt = message.id.is_none() || response.status == 202;
        // A receipt's body is read only to keep the connection.
        let body = if is_receipt && !response.has_marked_end() {
            Ok(Vec::new())
        } else {
            self.read_body(&mut response, message.id.is_some())
        };
        if !lock(&self.state).awaits(exchange, message) {
            return Ok(());
        }
        let body = body.context(|| self.unanswered("the reply broke off"))?;
        if is_receipt || endpoint.is_some() || body.is_empty() {
            return self.await_on_stream(exchange, message, session);
        }
        Err(Rejection::new(&self.server, &response, &body).into())
    }

    fn await_on_stream(
        &self,
        exchange: &Exchange,
        message: &Message,
        session: &Session,
    ) -> Outcome {
        let is_answered = |state: &State| !state.awaits(exchange, message);
        let is_over = |state: &State| is_answered(state) || !session.is_listening();
        if is_answered(&exchange.task.wait(lock(&self.state), Duration::MAX, &is_over)) {
            return Ok(());
        }
        Err(Error::new(self.unanswered("no event stream is open for the answer")).into())
    }

    pub fn unanswered(&self, cause: &str) -> String {
        format!(
            "{} took the request, which may have run, so check its effect before you try again: \
             {cause}",
            self.server.url.origin()
        )
    }
}
