//! The sessions of the revisions before 2026-07-28: opened, renewed out of sight, and ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ureq::http::{HeaderName, HeaderValue, Method};

use super::CLOSING_PATIENCE;
use super::delivery::is_result;
use super::failure::{Outcome, Rejection, rejection};
use super::link::{Exchange, Link, Task};
use super::message::Message;
use super::mirror::VERSION_HEADER;
use super::server::{Ask, Headers};
use super::standing::Standing;
use super::streams::Listening;
use crate::base::{Error, lock, warn};
use crate::http::client::{Abort, Patience, Url};
use crate::http::workers;
use crate::json::{Document, Json};
use crate::protocol::header;

pub const SESSION_HEADER: HeaderName = HeaderName::from_static(header::SESSION);
/// A server drops what it would send on a GET stream that is not open yet. But some send that
/// stream's head only with its first event, so requests wait no longer than this.
const STREAM_HEAD_START: Duration = Duration::from_millis(200);

/// The default one stands for no handshake at all.
#[derive(Default)]
pub struct Session {
    pub id: OnceLock<HeaderValue>,
    /// Where to post under HTTP+SSE.
    pub endpoint: OnceLock<Url>,
    pub stream: Task,
    pub listening: Mutex<Listening>,
    version: OnceLock<HeaderValue>,
    /// The `params` of the client's `initialize`.
    greeting: String,
    is_lost: AtomicBool,
}

impl Session {
    pub fn headers(&self) -> Headers {
        let known = [(SESSION_HEADER, &self.id), (VERSION_HEADER, &self.version)];
        known.into_iter().filter_map(|(name, value)| Some((name, value.get()?.clone()))).collect()
    }

    /// The next request will open another.
    pub fn lose(&self) {
        self.is_lost.store(true, Ordering::SeqCst);
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::SeqCst)
    }

    pub fn is_listening(&self) -> bool {
        matches!(*lock(&self.listening), Listening::Active)
    }

    /// Takes the version from the response to `initialize`, and says whether it had one.
    fn agree(&self, response: &str) -> bool {
        let version = Document::outline(response, 2).ok().and_then(|response| {
            response.root().get("result")?.get_str("protocolVersion")?.parse().ok()
        });
        version.is_some_and(|version| self.version.set(version).is_ok())
    }
}

impl Link {
    pub fn session(&self) -> Arc<Session> {
        lock(&self.state).session.clone()
    }

    /// The session once no handshake is under way.
    pub fn settled_session(&self) -> Arc<Session> {
        let _turn = lock(&self.handshake);
        self.session()
    }

    /// If it fails on the way, as for want of a login, the next request tries the handshake.
    pub fn initialize(self: &Arc<Self>, exchange: &Exchange) -> Outcome {
        let _turn = lock(&self.handshake);
        let request = Document::outline(&*exchange.message.body, 1).map_err(Error::new)?;
        let session = self.replace_session(request.root().get("params").map_or("{}", Json::raw));
        lock(&self.state).standing = Standing::default();
        let outcome = self.greet(exchange, &exchange.message, &session);
        match lock(&exchange.answer).take() {
            Some(answer) => _ = session.agree(&answer),
            None => session.lose(),
        }
        outcome
    }

    /// Of many requests that find the session lost, the first renews it for all.
    pub fn live_session(self: &Arc<Self>, exchange: &Arc<Exchange>) -> Outcome<Arc<Session>> {
        let _turn = lock(&self.handshake);
        let mut session = self.session();
        if session.is_lost() {
            session = self.replace_session(&session.greeting);
            self.renew(exchange, &session).inspect_err(|_| session.lose())?;
        }
        Ok(session)
    }

    fn renew(self: &Arc<Self>, exchange: &Arc<Exchange>, session: &Arc<Session>) -> Outcome {
        let greet = &mut |initialize: &Message| self.greet(exchange, initialize, session);
        if !session.agree(&self.own_request(exchange, "initialize", &session.greeting, greet)?) {
            let origin = self.server.url.origin();
            let refusal = format!("{origin} refuses to open a new session; see its log");
            return Err(Error::new(refusal).into());
        }
        let ready = Message::read(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        self.confirm(exchange, &ready, session)?;
        let standing = lock(&self.state).standing.requests();
        for (method, params) in standing {
            let post = &mut |request: &Message| self.post(exchange, request, session);
            match self.own_request(exchange, method, &params, post) {
                Ok(answer)
                    if Document::outline(&answer, 1).is_ok_and(|it| is_result(it.root())) => {}
                // The next request starts over.
                Err(failure) if exchange.task.abort.is_aborted() => return Err(failure),
                _ => warn(format_args!("the new session did not take over an earlier {method}")),
            }
        }
        Ok(())
    }

    fn replace_session(&self, greeting: &str) -> Arc<Session> {
        let session = Arc::new(Session { greeting: greeting.into(), ..Session::default() });
        let mut state = lock(&self.state);
        let old = std::mem::replace(&mut state.session, session.clone());
        old.stream.stop();
        if state.is_closed {
            session.stream.stop();
        }
        drop(state);
        self.end_session(old);
        session
    }

    /// Posts `initialize`, and finds out which transport the server speaks.
    fn greet(
        self: &Arc<Self>,
        exchange: &Exchange,
        initialize: &Message,
        session: &Arc<Session>,
    ) -> Outcome {
        let outcome = self.post(exchange, initialize, session);
        let was_not_understood =
            |no: &Rejection| matches!(no.status, 400 | 404 | 405) && no.id != initialize.id;
        if rejection(&outcome).is_some_and(was_not_understood) && self.find_endpoint(session)? {
            return self.post(exchange, initialize, session);
        }
        outcome
    }

    /// Posts `notifications/initialized`, and opens the GET stream.
    pub fn confirm(
        self: &Arc<Self>,
        exchange: &Exchange,
        initialized: &Message,
        session: &Arc<Session>,
    ) -> Outcome {
        let outcome = self.post(exchange, initialized, session);
        if session.endpoint.get().is_none() && session.version.get().is_some() {
            let mut listening = lock(&session.listening);
            if matches!(*listening, Listening::Never) {
                *listening = Listening::Paused { until: Instant::now(), last_event_id: Vec::new() };
            }
        }
        if let Some(opened) = self.listen(session) {
            let _ = opened.recv_timeout(STREAM_HEAD_START);
        }
        outcome
    }

    /// The channel closes once the server has been told.
    pub fn end_session(&self, session: Arc<Session>) -> Receiver<()> {
        let (under_way, ended) = channel();
        if session.id.get().is_some() && !session.is_lost() {
            let server = self.server.clone();
            workers::run(Box::new(move || {
                let (headers, patience) = (session.headers(), Patience::Total(CLOSING_PATIENCE));
                let ask =
                    Ask { method: Method::DELETE, url: &server.url, headers, body: "", patience };
                // A server need not support this.
                let _ = server.ask(&ask, &Abort::default());
                drop(under_way);
            }));
        }
        ended
    }
}
