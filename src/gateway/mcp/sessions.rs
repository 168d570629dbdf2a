//! A server's sessions: starting, finding and ending them, and handing them messages.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::router::ResponseRouter;
use super::{Handled, McpEndpoint};
use crate::base::{lock, spawn_in, wait_until, warn};
use crate::enforce::Run;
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

/// A server's sessions by name, or `None` once the gateway is closing.
pub type Sessions = Mutex<Option<HashMap<SessionName, Arc<GatewaySession>>>>;

pub struct GatewaySession {
    pub router: Arc<ResponseRouter>,
    link: Arc<Link>,
    writers: Arc<Writers>,
}

/// Counts the workers that are writing to the server. A write blocks if a child has stopped
/// reading, and then further messages must not pile up.
struct Writers {
    count: Mutex<usize>,
    freed: Condvar,
    timeout: Duration,
}

impl GatewaySession {
    /// Judges a message on the calling thread, which keeps messages in their order of arrival, and
    /// has a worker write it. Any answer goes to the inbox with that `number`.
    pub fn send(&self, frame: Frame<'_>, number: u64, run: &Arc<Run>) -> Handled {
        self.await_room()?;
        self.link.receive(frame, number, run);
        self.on_worker(|_| ());
        Ok(())
    }

    /// Like `send`, but a worker judges the request, so that the connection's own thread stays free
    /// to report a deadline or a timeout.
    pub fn send_request(&self, message: Vec<u8>, number: u64, run: Arc<Run>) -> Handled {
        self.await_room()?;
        self.on_worker(move |link| link.receive(Frame::Whole(&message), number, &run));
        Ok(())
    }

    fn await_room(&self) -> Handled {
        let Writers { count, freed, timeout } = &*self.writers;
        if *wait_until(freed, lock(count), *timeout, |count| *count < MAX_WRITERS) < MAX_WRITERS {
            return Ok(());
        }
        Err(Rejection::new(503, "not sent: the server is not reading its input; end this session"))
    }

    /// Runs `first` on a worker, which then writes what is queued for the server.
    fn on_worker(&self, first: impl FnOnce(&Link) + Send + 'static) {
        let (link, writers) = (self.link.clone(), self.writers.clone());
        workers::run(Box::new(move || {
            first(&link);
            *lock(&writers.count) += 1;
            link.flush();
            let mut count = lock(&writers.count);
            *count -= 1;
            if *count == MAX_WRITERS - 1 {
                writers.freed.notify_all();
            }
        }));
    }

    pub fn close(&self) {
        self.router.retire();
        self.link.close();
    }
}

impl McpEndpoint {
    pub fn session_count(&self) -> usize {
        lock(&self.sessions).iter().flatten().filter(|(_, it)| !it.router.is_retired()).count()
    }

    pub(super) fn find(&self, name: &SessionName) -> Option<Arc<GatewaySession>> {
        lock(&self.sessions).as_ref()?.get(name).filter(|session| session.router.touch()).cloned()
    }

    /// Returns the session of that name, and starts it if there is none.
    pub(super) fn find_or_start(
        &self,
        name: SessionName,
        run: &Arc<Run>,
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
        let started = self.start(name == SessionName::Shared, run);
        sessions.extend(started.iter().map(|session| (name.clone(), session.clone())));
        drop(table);
        if let Some(session) = replaced {
            session.close();
        }
        started
    }

    fn start(&self, is_shared: bool, run: &Arc<Run>) -> Result<Arc<GatewaySession>, Rejection> {
        let router = Arc::new(ResponseRouter::new(self.id(), is_shared));
        let link = Link::connect(&self.guard, run, Box::new(router.clone())).map_err(|error| {
            warn(format!("{}: {error}", self.id()));
            Rejection::new(502, error)
        })?;
        let timeout = match self.guard.settings.governance.timeout_ms {
            0 => Duration::MAX,
            timeout_ms => Duration::from_millis(timeout_ms),
        };
        let writers = Arc::new(Writers { count: Mutex::new(0), freed: Condvar::new(), timeout });
        Ok(Arc::new(GatewaySession { router, link, writers }))
    }
}

pub fn reap(endpoints: &[McpEndpoint]) {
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

pub fn close(endpoints: &[McpEndpoint]) {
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
