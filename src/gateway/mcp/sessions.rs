//! A server's sessions: starting, finding and ending them, and handing them messages.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::router::ResponseRouter;
use super::{Endpoint, Handled};
use crate::base::{lock, spawn_in, wait_until, warn};
use crate::http::server::Rejection;
use crate::http::workers;
use crate::protocol::Frame;
use crate::session::Link;

const MAX_CHILD_SESSIONS: usize = 100;
const MAX_REMOTE_SESSIONS: usize = 1000;
/// At the limit, a session that has been idle this long is evicted, since many clients leave
/// without a DELETE.
const EVICTABLE_AFTER: Duration = Duration::from_secs(60);
/// The limit on messages that wait to be written to a child that has stopped reading.
const MAX_WRITERS: usize = 8;

#[derive(Clone, Copy)]
pub struct SessionLimits {
    /// The most sessions for each server. The default is lower where each session needs a process.
    pub max_sessions: Option<usize>,
    /// How long a session lasts without a request or an open stream.
    pub idle: Duration,
}

/// Identifies a session. The shared one of 2026-07-28 has no id, so a client cannot name it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SessionName {
    Shared,
    Legacy(String),
}

/// `None` once the gateway is closing.
pub type Sessions = Mutex<Option<HashMap<SessionName, Arc<GatewaySession>>>>;

pub struct GatewaySession {
    pub router: Arc<ResponseRouter>,
    link: Arc<Link>,
    /// `None` for a remote server, since sending to it never blocks.
    writers: Option<Arc<Writers>>,
}

/// A semaphore for writes to a child. A write blocks if the child has stopped reading, so a worker
/// does it, and the request's thread stays free to report a timeout.
struct Writers {
    /// How many more writes may start.
    free: Mutex<usize>,
    freed: Condvar,
    timeout: Duration,
}

impl Writers {
    fn new(timeout_ms: u64) -> Arc<Self> {
        let timeout =
            if timeout_ms == 0 { Duration::MAX } else { Duration::from_millis(timeout_ms) };
        Arc::new(Self { free: Mutex::new(MAX_WRITERS), freed: Condvar::new(), timeout })
    }

    /// Returns false if no write finished within the timeout.
    fn acquire(&self) -> bool {
        let mut free = wait_until(&self.freed, lock(&self.free), self.timeout, |free| *free > 0);
        let is_available = *free > 0;
        *free -= usize::from(is_available);
        is_available
    }

    fn release(&self) {
        *lock(&self.free) += 1;
        self.freed.notify_one();
    }
}

impl GatewaySession {
    /// Judges and forwards a message. The answer goes to the inbox with that `number`.
    pub fn send(&self, frame: Frame<'_>, number: u64) -> Handled {
        self.judge(frame, number).map(|()| self.flush())
    }

    /// The first half of `send`, after which the frame can be freed. `flush` must follow.
    pub fn judge(&self, frame: Frame<'_>, number: u64) -> Handled {
        if self.writers.as_ref().is_some_and(|writers| !writers.acquire()) {
            let cause = "not sent: the server is not reading its input; end this session";
            return Err(Rejection::new(503, cause));
        }
        self.link.receive(frame, number);
        Ok(())
    }

    pub fn flush(&self) {
        let Some(writers) = &self.writers else { return self.link.flush() };
        let (link, writers) = (self.link.clone(), writers.clone());
        workers::run(Box::new(move || {
            link.flush();
            writers.release();
        }));
    }

    pub fn close(&self) {
        self.router.retire();
        self.link.close();
    }
}

impl Endpoint {
    pub fn session_count(&self) -> usize {
        lock(&self.sessions).iter().flatten().filter(|(_, it)| !it.router.is_retired()).count()
    }

    pub(super) fn find(&self, name: &SessionName) -> Option<Arc<GatewaySession>> {
        lock(&self.sessions).as_ref()?.get(name).filter(|session| session.router.touch()).cloned()
    }

    /// The session of that name, which is started if there is none.
    pub(super) fn find_or_start(
        &self,
        name: SessionName,
    ) -> Result<Arc<GatewaySession>, Rejection> {
        let mut table = lock(&self.sessions);
        let sessions =
            table.as_mut().ok_or_else(|| Rejection::new(503, "the gateway is shutting down"))?;
        if let Some(session) = sessions.get(&name).filter(|session| session.router.touch()) {
            return Ok(session.clone());
        }
        let default = if self.is_remote() { MAX_REMOTE_SESSIONS } else { MAX_CHILD_SESSIONS };
        let max_sessions = self.limits.max_sessions.unwrap_or(default);
        let mut replaced = sessions.remove(&name);
        if sessions.len() >= max_sessions {
            let idlest = sessions.iter().max_by_key(|(_, session)| session.router.idle_time());
            let evictable = idlest.filter(|(_, it)| it.router.retire_if_idle(EVICTABLE_AFTER));
            let evicted = evictable.map(|(name, _)| name.clone()).ok_or_else(|| {
                let remedy = "close one, or raise --max-sessions";
                Rejection::new(
                    503,
                    format!("the limit of {max_sessions} sessions is reached; {remedy}"),
                )
            })?;
            replaced = sessions.remove(&evicted);
        }
        let started = self.start(name == SessionName::Shared);
        sessions.extend(started.iter().map(|session| (name.clone(), session.clone())));
        drop(table);
        if let Some(session) = replaced {
            session.close();
        }
        started
    }

    fn start(&self, is_shared: bool) -> Result<Arc<GatewaySession>, Rejection> {
        let router = Arc::new(ResponseRouter::new(self.id(), is_shared));
        let link = self.guard.connect(Box::new(router.clone())).map_err(|error| {
            warn(format!("{}: {error}", self.id()));
            Rejection::new(502, error)
        })?;
        let timeout_ms = self.guard.settings.governance.timeout_ms;
        let writers = (!self.is_remote()).then(|| Writers::new(timeout_ms));
        Ok(Arc::new(GatewaySession { router, link, writers }))
    }
}

pub fn reap(endpoints: &[Endpoint]) {
    let mut over = Vec::new();
    for endpoint in endpoints {
        if let Some(sessions) = lock(&endpoint.sessions).as_mut() {
            let is_over = |_: &_, session: &mut Arc<GatewaySession>| {
                session.router.retire_if_idle(endpoint.limits.idle)
            };
            over.extend(sessions.extract_if(is_over).map(|(_, session)| session));
        }
    }
    in_parallel(over.len(), &|number| over[number].close());
}

pub fn close(endpoints: &[Endpoint]) {
    let tables = endpoints.iter().filter_map(|endpoint| lock(&endpoint.sessions).take());
    let sessions: Vec<_> = tables.flat_map(HashMap::into_values).collect();
    in_parallel(sessions.len(), &|number| sessions[number].close());
    in_parallel(endpoints.len(), &|number| endpoints[number].guard.close());
}

/// Calls `close` for each index in parallel, since each call can wait seconds for a server or an
/// exporter.
fn in_parallel(count: usize, close: &(dyn Fn(usize) + Sync)) {
    std::thread::scope(|threads| {
        for number in 0..count {
            let headroom = workers::check_headroom(number);
            if headroom.and_then(|()| spawn_in(threads, move || close(number))).is_err() {
                close(number);
            }
        }
    });
}
