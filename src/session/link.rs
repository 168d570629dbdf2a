//! A session joined to its streams.
//!
//! The thread that read a message writes it onward itself, with the session unlocked. What it
//! has for another stream goes to a short-lived thread, so that no reader ever waits for a peer
//! which is waiting for that reader.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use super::outbox::{Exchange, MAX_BACKLOG_BYTES, Parcel, Queue};
use super::{Guard, Now, Session};
use crate::base::{Result, lock, spawn, wait_until};
use crate::protocol::{EnvelopeExtractor, Frame, PartialEnvelope, RequestId};
use crate::upstream::{Ending, Listener, Upstream};

/// How long the last answers of a session may wait for the client to read them.
const LAST_WORDS: Duration = Duration::from_secs(2);
const HURRIED_LAST_WORDS: Duration = Duration::from_millis(300);

pub trait Client: Send + Sync {
    /// Calls never overlap. A client that cannot be written to closes the link itself.
    fn deliver(&self, parcel: &Parcel);

    /// The server is gone, and every open request has had its answer. Not called after `close`.
    fn ended(&self, ending: &Ending);

    /// Whether a frame that gets no answer should yield an empty one.
    fn wants_empty_answers(&self) -> bool;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stream {
    Client,
    Server,
}

const STREAMS: [Stream; 2] = [Stream::Client, Stream::Server];

pub struct Link {
    guard: Arc<Guard>,
    client: Box<dyn Client>,
    upstream: OnceLock<Box<dyn Upstream>>,
    server_status: OnceLock<u8>,
    state: Mutex<State>,
    progress: Condvar,
    this: Weak<Self>,
}

struct State {
    session: Session,
    /// For each stream, the right to write it: whoever has taken its spare parcel does.
    spares: [Option<Parcel>; 2],
    sleepers: usize,
}

impl State {
    fn queue(&mut self, stream: Stream) -> &mut Queue {
        match stream {
            Stream::Client => &mut self.session.outbox.client,
            Stream::Server => &mut self.session.outbox.server,
        }
    }

    fn claim(&mut self, stream: Stream) -> Option<Parcel> {
        if self.queue(stream).is_empty() { None } else { self.spares[stream as usize].take() }
    }

    fn is_written(&mut self, stream: Stream) -> bool {
        self.queue(stream).is_empty() && self.spares[stream as usize].is_some()
    }
}

impl Guard {
    /// Starts a session, with its own child process or remote connection.
    pub fn connect(self: &Arc<Self>, client: Box<dyn Client>) -> Result<Arc<Link>> {
        let session = Session::new(self.clone(), client.wants_empty_answers())?;
        let link = Arc::new_cyclic(|this| Link {
            guard: self.clone(),
            client,
            upstream: OnceLock::new(),
            server_status: OnceLock::new(),
            state: Mutex::new(State {
                session,
                spares: STREAMS.map(|_| Some(Parcel::default())),
                sleepers: 0,
            }),
            progress: Condvar::new(),
            this: this.clone(),
        });
        let listener = Arc::new(ServerSide(link.this.clone()));
        let upstream =
            crate::upstream::connect(&self.settings, self.policy().as_deref(), listener)?;
        link.upstream.get_or_init(|| upstream);
        lock(&self.links).push(link.this.clone());
        Ok(link)
    }
}

impl Link {
    /// Judges a frame from the client. Any thread may call it.
    pub fn receive(&self, frame: Frame<'_>, exchange: Exchange) {
        drop(self.handle(|session, now| {
            let queued = session.outbox.client.bytes();
            session.on_client_frame(frame, exchange, now);
            session.outbox.client.echoed_bytes += session.outbox.client.bytes() - queued;
        }));
    }

    /// Passes on what `receive` has queued. It blocks while the server does not read.
    pub fn flush(&self) {
        self.flush_toward(Stream::Server);
    }

    /// The client will send no more. Returns when its requests have all been answered.
    pub fn await_answers(&self) {
        drop(self.handle(Session::on_client_closed));
        self.flush();
        self.wait(lock(&self.state), Duration::MAX, |state| {
            state.session.is_idle() && state.is_written(Stream::Client)
        });
    }

    /// The server's exit status, if it ended before the link was closed.
    pub fn server_status(&self) -> Option<u8> {
        let status = *self.server_status.get()?;
        self.upstream.get()?.exit_status().or(Some(status))
    }

    /// Answers what is still open with an error, and ends the server. Takes 5 s at most.
    pub fn close(&self) {
        self.end_session(|session, now| session.close(now), LAST_WORDS);
        self.upstream.get().inspect(|upstream| upstream.close());
    }

    /// Like `close`, in under 2 s, for when the guardian itself is about to be killed.
    pub fn abort(&self) {
        self.end_session(|session, now| session.close(now), HURRIED_LAST_WORDS);
        self.upstream.get().inspect(|upstream| upstream.abort());
    }

    pub(super) fn tick(&self) {
        self.hand_off(&mut self.handle(Session::tick), None);
    }

    fn handle(&self, event: impl FnOnce(&mut Session, Now)) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        event(&mut state.session, self.guard.now());
        state
    }

    fn end_session(&self, event: impl FnOnce(&mut Session, Now), patience: Duration) {
        let mut state = self.handle(event);
        self.hand_off(&mut state, None);
        self.wait(state, patience, |state| STREAMS.iter().all(|&stream| state.is_written(stream)));
    }

    #[inline(always)]
    fn flush_toward(&self, own: Stream) {
        let mut state = lock(&self.state);
        self.hand_off(&mut state, Some(own));
        if let Some(spare) = state.claim(own) {
            state = self.drain(state, own, spare);
        }
        self.wait(state, Duration::MAX, |state| {
            // The server's reader never waits for the server, which may be waiting for it.
            let (backlog, has_ended) = (state.queue(own).bytes(), state.session.ending.is_some());
            match own {
                Stream::Client => backlog <= MAX_BACKLOG_BYTES || has_ended,
                Stream::Server => {
                    backlog.max(state.queue(Stream::Client).echoed_bytes) <= MAX_BACKLOG_BYTES
                }
            }
        });
    }

    /// Starts a writer for each stream, other than `own`, that has messages and no writer.
    fn hand_off(&self, state: &mut State, own: Option<Stream>) {
        self.wake_sleepers(state);
        for stream in STREAMS.into_iter().filter(|&stream| Some(stream) != own) {
            if let Some(spare) = state.claim(stream)
                && let Some(link) = self.this.upgrade()
                && spawn("writer", move || drop(link.drain(lock(&link.state), stream, spare)))
                    .is_err()
            {
                // The next tick tries again.
                state.spares[stream as usize] = Some(Parcel::default());
            }
        }
    }

    #[inline(always)]
    fn drain<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        stream: Stream,
        mut parcel: Parcel,
    ) -> MutexGuard<'a, State> {
        while !state.queue(stream).is_empty() {
            state.session.write_successes();
            parcel = state.queue(stream).swap(parcel);
            let wants_sync =
                stream == Stream::Server && std::mem::take(&mut state.session.outbox.wants_sync);
            self.wake_sleepers(&state);
            drop(state);
            match stream {
                Stream::Client => self.write_to_client(&mut parcel),
                Stream::Server => self.write_to_server(&parcel, wants_sync),
            }
            parcel.clear();
            state = lock(&self.state);
        }
        state.spares[stream as usize] = Some(parcel);
        self.wake_sleepers(&state);
        state
    }

    fn write_to_client(&self, parcel: &mut Parcel) {
        if let Some(seq) = parcel.awaits()
            && let Err(error) = self.guard.ledger.wait_durable(seq)
        {
            parcel.withhold(&format!(
                "mcp-guardian: the call ran, but its result is withheld because its receipt is not on disk: {error}"
            ));
        }
        self.client.deliver(parcel);
    }

    fn write_to_server(&self, parcel: &Parcel, wants_sync: bool) {
        // The disk is the slower of the two, so it starts first.
        if wants_sync {
            self.guard.ledger.begin_sync();
        }
        if let Err(error) = self.upstream.wait().send(parcel.lines()) {
            let reason = format!("the request could not be sent to the server: {error}");
            let unsent = parcel.messages().flat_map(|(_, text)| {
                PartialEnvelope::of(&EnvelopeExtractor::extract(text.as_bytes())).0
            });
            for id in unsent.filter(|message| !message.is_response).filter_map(|request| request.id)
            {
                self.hand_off(
                    &mut self
                        .handle(|session, now| session.on_transport_failure(&id, &reason, now)),
                    None,
                );
            }
        }
    }

    fn wait<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        patience: Duration,
        is_done: impl Fn(&mut State) -> bool,
    ) {
        if !is_done(&mut state) {
            state.sleepers += 1;
            wait_until(&self.progress, state, patience, is_done).sleepers -= 1;
        }
    }

    /// A notification is a system call even when nobody waits.
    fn wake_sleepers(&self, state: &State) {
        if state.sleepers > 0 {
            self.progress.notify_all();
        }
    }
}

/// Weak, because the link owns the upstream that holds this.
struct ServerSide(Weak<Link>);

impl ServerSide {
    fn with_link(&self, act: impl FnOnce(&Link)) {
        self.0.upgrade().inspect(|link| act(link));
    }
}

impl Listener for ServerSide {
    fn receive(&self, frame: Frame<'_>) {
        self.with_link(|link| {
            drop(link.handle(|session, now| session.on_server_frame(frame, now)))
        });
    }

    fn fail(&self, id: &RequestId, reason: &str) {
        self.with_link(|link| {
            drop(link.handle(|session, now| session.on_transport_failure(id, reason, now)))
        });
    }

    fn flush(&self) {
        self.with_link(|link| link.flush_toward(Stream::Client));
    }

    fn ended(&self, ending: Ending) {
        self.with_link(|link| {
            let mut is_first = false;
            let end = |session: &mut Session, now| {
                is_first = session.on_server_ended(&ending.reason, now)
                    && link.server_status.set(ending.status).is_ok();
            };
            link.end_session(end, LAST_WORDS * 5);
            if is_first {
                link.client.ended(&ending);
            }
        });
    }
}
