//! Sorts what a session says into the HTTP responses that are open.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::base::{lock, wait_until, warn};
use crate::json::Document;
use crate::session::{Address, Client, Parcel};
use crate::upstream::Ending;

/// A client that falls further behind loses that stream, so that it holds up nobody else.
pub const MAX_UNREAD_BYTES: usize = 16 << 20;
/// Past this, the oldest notifications that wait for a stream to open are dropped.
const MAX_HELD_NEWS_BYTES: usize = 256 << 10;

/// What a response can carry, besides its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// Messages about its own request.
    Own,
    /// Also those that name no request.
    Any,
    /// It has no request: a GET.
    Unsolicited,
}

pub enum Mail {
    Message(String),
    /// Empty if there is none to give.
    Answer(String),
    /// Nothing more will come.
    Closed,
}

pub struct Mailroom {
    server_id: String,
    /// Many clients use the session, so a message is never given to a response on a guess.
    is_shared: bool,
    state: Mutex<State>,
}

struct State {
    slots: BTreeMap<u64, Slot>,
    last_number: u64,
    /// Requests and notifications that found no stream open.
    held_questions: Letters,
    held_news: Letters,
    last_used: Instant,
    /// It takes no new requests.
    is_retired: bool,
}

struct Slot {
    takes: Takes,
    letters: Letters,
    /// `Answer` or `Closed`, which follows the letters.
    last: Option<Mail>,
    bell: Arc<Condvar>,
}

#[derive(Default)]
struct Letters {
    queue: VecDeque<String>,
    bytes: usize,
}

impl Letters {
    fn push(&mut self, text: String) {
        self.bytes += text.len();
        self.queue.push_back(text);
    }

    fn pop(&mut self) -> Option<String> {
        self.queue.pop_front().inspect(|text| self.bytes -= text.len())
    }
}

impl Slot {
    fn add(&mut self, text: String) {
        if self.letters.bytes > MAX_UNREAD_BYTES {
            return self.finish(Mail::Closed);
        }
        self.letters.push(text);
        self.bell.notify_one();
    }

    fn finish(&mut self, last: Mail) {
        self.last.get_or_insert(last);
        self.bell.notify_one();
    }
}

impl Mailroom {
    pub fn new(server_id: &str, is_shared: bool) -> Self {
        let state = State {
            slots: BTreeMap::new(),
            last_number: 0,
            held_questions: Letters::default(),
            held_news: Letters::default(),
            last_used: Instant::now(),
            is_retired: false,
        };
        Self { server_id: server_id.to_owned(), is_shared, state: Mutex::new(state) }
    }

    /// A new GET ends the one before it, whose client may be long gone.
    pub fn open(self: &Arc<Self>, takes: Takes) -> Mailbox {
        let mut state = lock(&self.state);
        if takes == Takes::Unsolicited {
            state.live_slots(takes).for_each(|slot| slot.finish(Mail::Closed));
        }
        let mut letters = Letters::default();
        while matches!(takes, Takes::Any | Takes::Unsolicited)
            && let Some(text) = state.held_questions.pop().or_else(|| state.held_news.pop())
        {
            letters.push(text);
        }
        let last = (state.is_retired && takes == Takes::Unsolicited).then_some(Mail::Closed);
        let bell = Arc::new(Condvar::new());
        state.last_number += 1;
        let number = state.last_number;
        state.slots.insert(number, Slot { takes, letters, last, bell: bell.clone() });
        Mailbox { room: self.clone(), number, bell }
    }

    /// Counts as use, and says whether the session still takes requests.
    pub fn touch(&self) -> bool {
        let mut state = lock(&self.state);
        state.last_used = Instant::now();
        !state.is_retired
    }

    pub fn idle_time(&self) -> Duration {
        lock(&self.state).idle_time()
    }

    /// Also true if it was retired before.
    pub fn retire_if_idle(&self, limit: Duration) -> bool {
        let mut state = lock(&self.state);
        state.is_retired |= state.idle_time() >= limit;
        state.is_retired
    }

    /// Ends the GET stream. Every other response gets its answer from the session core.
    pub fn retire(&self) {
        let mut state = lock(&self.state);
        state.is_retired = true;
        state.live_slots(Takes::Unsolicited).for_each(|slot| slot.finish(Mail::Closed));
    }

    pub fn is_retired(&self) -> bool {
        lock(&self.state).is_retired
    }

    fn place_stray(&self, state: &mut State, text: String) {
        let method = method_of(&text);
        let is_notification = method.starts_with("notifications/");
        let is_log = method == "notifications/message";
        if self.is_shared {
            let mut takers = state.live_slots(Takes::Any);
            if let (Some(only), None, true) = (takers.next(), takers.next(), is_log) {
                only.add(text);
            }
            return;
        }
        // Questions and logs most likely belong to a call, and news of lists and resources to none.
        let order = match is_log || !is_notification {
            true => [Takes::Any, Takes::Unsolicited],
            false => [Takes::Unsolicited, Takes::Any],
        };
        for takes in order {
            if let Some(newest) = state.live_slots(takes).last() {
                return newest.add(text);
            }
        }
        let (held, limit) = match is_notification {
            true => (&mut state.held_news, MAX_HELD_NEWS_BYTES),
            false => (&mut state.held_questions, MAX_UNREAD_BYTES),
        };
        while held.bytes > limit {
            held.pop();
        }
        held.push(text);
    }
}

impl State {
    fn live_slots(&mut self, takes: Takes) -> impl Iterator<Item = &mut Slot> {
        self.slots.values_mut().filter(move |slot| slot.takes == takes && slot.last.is_none())
    }

    fn idle_time(&self) -> Duration {
        match (self.is_retired, self.slots.is_empty()) {
            (true, _) => Duration::MAX,
            (false, true) => self.last_used.elapsed(),
            (false, false) => Duration::ZERO,
        }
    }
}

impl Client for Arc<Mailroom> {
    fn deliver(&self, parcel: &Parcel) {
        for (address, text) in parcel.messages() {
            let (text, mut state) = (text.to_owned(), lock(&self.state));
            let slot = match address {
                Address::Answer(number) | Address::About(number) => state.slots.get_mut(&number),
                Address::Unrelated => None,
            };
            match (address, slot.filter(|slot| slot.last.is_none())) {
                (Address::Answer(_), Some(slot)) => slot.finish(Mail::Answer(text)),
                (Address::Answer(_), None) => {}
                (_, Some(slot)) if slot.takes != Takes::Nothing => slot.add(text),
                _ => self.place_stray(&mut state, text),
            }
        }
    }

    fn ended(&self, ending: &Ending) {
        warn(format!("{}: a session has ended: {}", self.server_id, ending.reason));
        self.retire();
    }

    fn wants_empty_answers(&self) -> bool {
        true
    }
}

/// One response's mail. What is left unread at the end goes to another stream.
pub struct Mailbox {
    room: Arc<Mailroom>,
    /// Unique in the session.
    pub number: u64,
    bell: Arc<Condvar>,
}

impl Mailbox {
    pub fn next(&self, patience: Duration) -> Option<Mail> {
        let mut mail = None;
        drop(wait_until(&self.bell, lock(&self.room.state), patience, |state| {
            mail = state.slots.get_mut(&self.number).and_then(|slot| {
                let letter = slot.letters.pop().map(Mail::Message);
                letter.or_else(|| {
                    slot.last.as_mut().map(|last| std::mem::replace(last, Mail::Closed))
                })
            });
            mail.is_some()
        }));
        mail
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        let mut state = lock(&self.room.state);
        state.last_used = Instant::now();
        let slot = state.slots.remove(&self.number).filter(|_| !self.room.is_shared);
        for text in slot.into_iter().flat_map(|slot| slot.letters.queue) {
            self.room.place_stray(&mut state, text);
        }
    }
}

fn method_of(message: &str) -> String {
    let document = Document::outline(message, 1).ok();
    document.and_then(|it| Some(it.root().get_str("method")?.into_owned())).unwrap_or_default()
}
