//! Routes a session's messages to the HTTP responses that are open.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::base::{lock, wait_until, warn};
use crate::json::Document;
use crate::session::{Address, Client, WriteBatch};
use crate::upstream::ServerExit;

/// A stream is closed when its client has this much unread, so that it holds up nobody else.
pub const MAX_UNREAD_BYTES: usize = 16 << 20;
/// Past this, the oldest notifications that wait for a stream to open are dropped.
const MAX_HELD_NOTIFICATION_BYTES: usize = 256 << 10;

/// Which messages a response can carry, besides its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accepts {
    Nothing,
    /// Messages about its own request.
    Own,
    /// Also messages that belong to no request.
    Any,
    /// Messages that belong to no request. This is the GET stream, which has no answer.
    Unsolicited,
}

pub enum Delivery {
    Message(String),
    /// The answer, which is empty if the message needs none.
    Answer(String),
    /// Nothing more will come.
    Closed,
}

pub struct ResponseRouter {
    server_id: String,
    /// True if many clients use the session. Then a message is never routed by a guess.
    is_shared: bool,
    state: Mutex<State>,
}

struct State {
    responses: BTreeMap<u64, OpenResponse>,
    last_number: u64,
    /// Requests and notifications that found no stream open.
    held_requests: MessageQueue,
    held_notifications: MessageQueue,
    last_used: Instant,
    /// True once the session accepts no new requests.
    is_retired: bool,
}

struct OpenResponse {
    accepts: Accepts,
    messages: MessageQueue,
    /// The `Answer` or `Closed` that follows the queued messages.
    last: Option<Delivery>,
    ready: Arc<Condvar>,
}

#[derive(Default)]
struct MessageQueue {
    queue: VecDeque<String>,
    bytes: usize,
}

impl MessageQueue {
    fn push(&mut self, text: String) {
        self.bytes += text.len();
        self.queue.push_back(text);
    }

    fn pop(&mut self) -> Option<String> {
        let text = self.queue.pop_front()?;
        self.bytes -= text.len();
        Some(text)
    }
}

impl OpenResponse {
    fn add(&mut self, text: String) {
        if self.messages.bytes > MAX_UNREAD_BYTES {
            return self.finish(Delivery::Closed);
        }
        self.messages.push(text);
        self.ready.notify_one();
    }

    fn finish(&mut self, last: Delivery) {
        self.last.get_or_insert(last);
        self.ready.notify_one();
    }
}

impl ResponseRouter {
    pub fn new(server_id: &str, is_shared: bool) -> Self {
        let state = State {
            responses: BTreeMap::new(),
            last_number: 0,
            held_requests: MessageQueue::default(),
            held_notifications: MessageQueue::default(),
            last_used: Instant::now(),
            is_retired: false,
        };
        Self { server_id: server_id.to_owned(), is_shared, state: Mutex::new(state) }
    }

    /// Registers a response. A new GET stream closes the previous one, whose client may be long
    /// gone.
    pub fn open(self: &Arc<Self>, accepts: Accepts) -> Inbox {
        let mut state = lock(&self.state);
        if accepts == Accepts::Unsolicited {
            for response in state.open_responses(accepts) {
                response.finish(Delivery::Closed);
            }
        }
        let mut messages = MessageQueue::default();
        while matches!(accepts, Accepts::Any | Accepts::Unsolicited)
            && let Some(text) = state.held_requests.pop().or_else(|| state.held_notifications.pop())
        {
            messages.push(text);
        }
        let last =
            (state.is_retired && accepts == Accepts::Unsolicited).then_some(Delivery::Closed);
        let ready = Arc::new(Condvar::new());
        state.last_number += 1;
        let number = state.last_number;
        state
            .responses
            .insert(number, OpenResponse { accepts, messages, last, ready: ready.clone() });
        Inbox { router: self.clone(), number, ready }
    }

    /// Resets the idle time, and returns whether the session still accepts requests.
    pub fn touch(&self) -> bool {
        let mut state = lock(&self.state);
        state.last_used = Instant::now();
        !state.is_retired
    }

    pub fn idle_time(&self) -> Duration {
        lock(&self.state).idle_time()
    }

    /// Retires the session if it has been idle for `limit`. Returns whether it is retired.
    pub fn retire_if_idle(&self, limit: Duration) -> bool {
        let mut state = lock(&self.state);
        state.is_retired |= state.idle_time() >= limit;
        state.is_retired
    }

    /// Stops accepting requests and ends the GET stream. Every other response still gets its answer
    /// from the session core.
    pub fn retire(&self) {
        let mut state = lock(&self.state);
        state.is_retired = true;
        for response in state.open_responses(Accepts::Unsolicited) {
            response.finish(Delivery::Closed);
        }
    }

    pub fn is_retired(&self) -> bool {
        lock(&self.state).is_retired
    }

    fn route_unaddressed(&self, state: &mut State, text: String) {
        let method = method_of(&text);
        let is_notification = method.starts_with("notifications/");
        let is_log = method == "notifications/message";
        if self.is_shared {
            let mut candidates = state.open_responses(Accepts::Any);
            if let (Some(only), None, true) = (candidates.next(), candidates.next(), is_log) {
                only.add(text);
            }
            return;
        }
        // Server requests and logs most likely belong to a call. Other notifications, such as a
        // changed list, do not.
        let order = match is_log || !is_notification {
            true => [Accepts::Any, Accepts::Unsolicited],
            false => [Accepts::Unsolicited, Accepts::Any],
        };
        for accepts in order {
            if let Some(newest) = state.open_responses(accepts).last() {
                return newest.add(text);
            }
        }
        let (held, limit) = match is_notification {
            true => (&mut state.held_notifications, MAX_HELD_NOTIFICATION_BYTES),
            false => (&mut state.held_requests, MAX_UNREAD_BYTES),
        };
        while held.bytes > limit {
            held.pop();
        }
        held.push(text);
    }
}

impl State {
    fn open_responses(&mut self, accepts: Accepts) -> impl Iterator<Item = &mut OpenResponse> {
        self.responses
            .values_mut()
            .filter(move |response| response.accepts == accepts && response.last.is_none())
    }

    fn idle_time(&self) -> Duration {
        match (self.is_retired, self.responses.is_empty()) {
            (true, _) => Duration::MAX,
            (false, true) => self.last_used.elapsed(),
            (false, false) => Duration::ZERO,
        }
    }
}

impl Client for Arc<ResponseRouter> {
    fn deliver(&self, batch: &WriteBatch) {
        for (address, text) in batch.messages() {
            let (text, mut state) = (text.to_owned(), lock(&self.state));
            let response = match address {
                Address::Answer(number) | Address::About(number) => {
                    state.responses.get_mut(&number)
                }
                Address::Unrelated => None,
            };
            match (address, response.filter(|response| response.last.is_none())) {
                (Address::Answer(_), Some(response)) => response.finish(Delivery::Answer(text)),
                (Address::Answer(_), None) => {}
                (_, Some(response)) if response.accepts != Accepts::Nothing => response.add(text),
                _ => self.route_unaddressed(&mut state, text),
            }
        }
    }

    fn ended(&self, ending: &ServerExit) {
        warn(format!("{}: a session has ended: {}", self.server_id, ending.reason));
        self.retire();
    }

    fn wants_empty_answers(&self) -> bool {
        true
    }
}

/// The receiving end for one HTTP response. On drop, its unread messages move to another stream.
pub struct Inbox {
    router: Arc<ResponseRouter>,
    /// Identifies the response within its session.
    pub number: u64,
    ready: Arc<Condvar>,
}

impl Inbox {
    pub fn next(&self, timeout: Duration) -> Option<Delivery> {
        let mut delivery = None;
        drop(wait_until(&self.ready, lock(&self.router.state), timeout, |state| {
            delivery = state.responses.get_mut(&self.number).and_then(|response| {
                let message = response.messages.pop().map(Delivery::Message);
                message.or_else(|| {
                    response.last.as_mut().map(|last| std::mem::replace(last, Delivery::Closed))
                })
            });
            delivery.is_some()
        }));
        delivery
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let mut state = lock(&self.router.state);
        state.last_used = Instant::now();
        let response = state.responses.remove(&self.number).filter(|_| !self.router.is_shared);
        for text in response.into_iter().flat_map(|response| response.messages.queue) {
            self.router.route_unaddressed(&mut state, text);
        }
    }
}

fn method_of(message: &str) -> String {
    let document = Document::outline(message, 1).ok();
    document.and_then(|it| Some(it.root().get_str("method")?.into_owned())).unwrap_or_default()
}
