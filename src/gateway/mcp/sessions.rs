//! A server's sessions: starting, finding and ending them, and handing them messages.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::mailroom::Mailroom;
use super::{Endpoint, Handled};
use crate::base::{lock, spawn_in, wait_until, warn};
use crate::http::server::Rejection;
use crate::http::workers;
use crate::protocol::Frame;
use crate::session::Link;

const MAX_CHILD_SESSIONS: usize = 100;
const MAX_REMOTE_SESSIONS: usize = 1000;
/// Many clients leave without a DELETE, so at the limit a session this idle makes room.
const EVICTABLE_AFTER: Duration = Duration::from_secs(60);
/// How many messages may join the backlog of a child once the session core calls it full.
const MAX_WRITERS: usize = 8;

#[derive(Clone, Copy)]
pub struct SessionLimits {
    /// For each server. The default depends on whether a session costs a process.
    pub most: Option<usize>,
    /// Without a request or an open stream.
    pub idle: Duration,
}

/// The name of the session that all 2026-07-28 requests share cannot come from a client.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SessionName {
    Shared,
    Minted(String),
}

/// `None` once the gateway is closing.
pub type Sessions = Mutex<Option<HashMap<SessionName, Arc<Session>>>>;

pub struct Session {
    pub mailroom: Arc<Mailroom>,
    link: Arc<Link>,
    /// Only a child needs them: sending to a remote server never blocks.
    writers: Option<Arc<Writers>>,
}

/// Any write may fill the pipe of a child that has stopped reading. So a request's thread, which
/// must still tell its client of a timeout, leaves the write to a worker.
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

impl Session {
    /// The answer goes to the mailbox of that `number`.
    pub fn send(&self, frame: Frame<'_>, number: u64) -> Handled {
        self.judge(frame, number).map(|()| self.pass_on())
    }

    /// The first half of `send`, after which the frame can be freed. `pass_on` must follow.
    pub fn judge(&self, frame: Frame<'_>, number: u64) -> Handled {
        if self.writers.as_ref().is_some_and(|writers| !writers.acquire()) {
            let cause = "not sent: the server is not reading its input; end this session";
            return Err(Rejection::new(503, cause));
        }
        self.link.receive(frame, number);
        Ok(())
    }

    pub fn pass_on(&self) {
        let Some(writers) = &self.writers else { return self.link.flush() };
        let (link, writers) = (self.link.clone(), writers.clone());
        workers::run(Box::new(move || {
            link.flush();
            writers.release();
        }));
    }

    pub fn close(&self) {
        self.mailroom.retire();
        self.link.close();
    }
}

impl Endpoint {
    pub fn session_count(&self) -> usize {
        lock(&self.sessions).iter().flatten().filter(|(_, it)| !it.mailroom.is_retired()).count()
    }

    pub(super) fn find(&self, name: &SessionName) -> Option<Arc<Session>> {
        lock(&self.sessions).as_ref()?.get(name).filter(|session| session.mailroom.touch()).cloned()
    }

    /// The session of that name, which is started if there is none.
    pub(super) fn find_or_start(&self, name: SessionName) -> Result<Arc<Session>, Rejection> {
        let mut table = lock(&self.sessions);
        let sessions =
            table.as_mut().ok_or_else(|| Rejection::new(503, "the gateway is shutting down"))?;
        if let Some(session) = sessions.get(&name).filter(|session| session.mailroom.touch()) {
            return Ok(session.clone());
        }
        let usual = if self.is_remote() { MAX_REMOTE_SESSIONS } else { MAX_CHILD_SESSIONS };
        let most = self.limits.most.unwrap_or(usual);
        let mut replaced = sessions.remove(&name);
        if sessions.len() >= most {
            let idlest = sessions.iter().max_by_key(|(_, session)| session.mailroom.idle_time());
            let evictable = idlest.filter(|(_, it)| it.mailroom.retire_if_idle(EVICTABLE_AFTER));
            let evicted = evictable.map(|(name, _)| name.clone()).ok_or_else(|| {
                let remedy = "close one, or raise --max-sessions";
                Rejection::new(503, format!("the limit of {most} sessions is reached; {remedy}"))
            })?;
            replaced = sessions.remove(&evicted);
        }
        let started = self.start(name == SessionName::Shared);
        sessions.extend(started.iter().map(|session| (name.clone(), session.clone())));
        drop(table);
        replaced.inspect(|session| session.close());
        started
    }

    fn start(&self, is_shared: bool) -> Result<Arc<Session>, Rejection> {
        let mailroom = Arc::new(Mailroom::new(self.id(), is_shared));
        let link = self.guard.connect(Box::new(mailroom.clone())).map_err(|error| {
            warn(format!("{}: {error}", self.id()));
            Rejection::new(502, error)
        })?;
        let timeout_ms = self.guard.settings.governance.timeout_ms;
        let writers = (!self.is_remote()).then(|| Writers::new(timeout_ms));
        Ok(Arc::new(Session { mailroom, link, writers }))
    }
}

pub fn reap(endpoints: &[Endpoint]) {
    let mut over = Vec::new();
    for endpoint in endpoints {
        if let Some(sessions) = lock(&endpoint.sessions).as_mut() {
            let is_over = |_: &_, session: &mut Arc<Session>| {
                session.mailroom.retire_if_idle(endpoint.limits.idle)
            };
            over.extend(sessions.extract_if(is_over).map(|(_, session)| session));
        }
    }
    side_by_side(over.len(), &|number| over[number].close());
}

pub fn close(endpoints: &[Endpoint]) {
    let tables = endpoints.iter().filter_map(|endpoint| lock(&endpoint.sessions).take());
    let sessions: Vec<_> = tables.flat_map(HashMap::into_values).collect();
    side_by_side(sessions.len(), &|number| sessions[number].close());
    side_by_side(endpoints.len(), &|number| endpoints[number].guard.close());
}

/// Closing can wait seconds, for a server to end or for an exporter to finish.
fn side_by_side(count: usize, close: &(dyn Fn(usize) + Sync)) {
    std::thread::scope(|threads| {
        for number in 0..count {
            let room = workers::check_headroom(number);
            if room.and_then(|()| spawn_in(threads, move || close(number))).is_err() {
                close(number);
            }
        }
    });
}
