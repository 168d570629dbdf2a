//! From a cursor in the ledger to a collector, in batches.

use std::time::{Duration, Instant};

use super::collector::Collector;
use super::worker::{Failure, Job, Step};
use crate::config::{Home, ServerState, Settings};
use crate::ledger::{Cursor, Entry};
use crate::report::otlp::{Notice, Origin};
use crate::state::authority;

const MAX_BATCH_ENTRIES: usize = 500;
const SHORTEST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// Looking for news lists the directory. However long that takes, we rest this many times longer.
const REST_PER_LOOK: u32 = 200;
/// Enough for a process that has just found nothing more to send to let go of the cursor.
const HANDOVER: Duration = Duration::from_millis(20);
/// By then the ledger has signed what was sent last.
const SIGNING_TIME: Duration = Duration::from_secs(1);

type Outcome<T> = Result<T, Failure>;

pub struct Export {
    collector: Collector,
    home: Home,
    state: ServerState,
    cursor: Option<Cursor>,
    batch: Vec<Entry>,
    /// When the oldest entry that is not yet delivered was first read.
    waiting_since: Option<Instant>,
    /// The last entry that was sent, when, and the head that went with it.
    last_sent: Option<(Entry, Instant, Origin)>,
}

impl Job for Export {
    fn name(&self) -> &str {
        self.collector.name()
    }

    fn fate(&self) -> &'static str {
        "the records wait in the ledger and are sent later"
    }

    fn step(&mut self, is_ending: bool) -> Outcome<Step> {
        let step = self.advance(is_ending);
        if step.is_err() {
            // Another process may have newer credentials, or a better way to the collector.
            (self.cursor, self.batch) = (None, Vec::new());
        }
        step
    }
}

impl Export {
    pub fn new(settings: &Settings, collector: Collector) -> Self {
        Self {
            collector,
            home: settings.home.clone(),
            state: settings.state(),
            cursor: None,
            batch: Vec::new(),
            waiting_since: None,
            last_sent: None,
        }
    }

    fn advance(&mut self, is_ending: bool) -> Outcome<Step> {
        self.take_cursor()?;
        if self.cursor.is_none() && is_ending {
            std::thread::sleep(HANDOVER);
            self.take_cursor()?;
        }
        let Some(cursor) = &mut self.cursor else { return Ok(Step::Idle(LONGEST_POLL)) };
        let Collector { batch_size: size, batch_timeout: timeout, .. } = self.collector;
        let began = Instant::now();
        self.batch.extend(cursor.read(MAX_BATCH_ENTRIES - self.batch.len())?);
        let poll =
            (began.elapsed() * REST_PER_LOOK).min(timeout).clamp(SHORTEST_POLL, LONGEST_POLL);
        if self.batch.is_empty() {
            self.waiting_since = None;
            cursor.commit()?;
            return Ok(if self.send_head(is_ending) { Step::Sent(poll) } else { Step::Idle(poll) });
        }
        let waited = self.waiting_since.get_or_insert(began).elapsed();
        let left = timeout.saturating_sub(waited);
        let is_full = self.batch.len() >= MAX_BATCH_ENTRIES;
        if !(is_ending || is_full || self.batch.len() >= size || left.is_zero()) {
            return Ok(Step::Idle(poll.min(left)));
        }
        let origin = Origin::read(&self.home, &self.state.dir);
        self.collector.deliver(&self.batch, &origin)?;
        cursor.commit()?;
        self.collector.forget_batch();
        self.waiting_since = self.waiting_since.filter(|_| is_full);
        let last = std::mem::take(&mut self.batch).pop();
        self.last_sent = last.map(|entry| (entry, Instant::now(), origin));
        Ok(Step::Sent(if is_full { Duration::ZERO } else { SHORTEST_POLL }))
    }

    fn take_cursor(&mut self) -> Outcome<()> {
        if self.cursor.is_none() {
            self.cursor = Cursor::take(&self.state, self.collector.exporter)?;
            // The ledger makes it too, and reports a failure, but perhaps after our first batch.
            let _ = authority::controller_id(&self.state.dir);
        }
        Ok(())
    }

    /// A batch can leave before its records are signed. If no other follows, the head goes alone.
    fn send_head(&mut self, is_ending: bool) -> bool {
        let quiet = SIGNING_TIME.max(self.collector.batch_timeout);
        let due = self.last_sent.take_if(|(_, at, _)| is_ending || at.elapsed() >= quiet);
        let Some((last, _, sent)) = due else { return false };
        let origin = Origin::read(&self.home, &self.state.dir);
        let is_sent = |hash: &str| sent.head.as_ref().is_some_and(|head| head.hash == hash);
        origin.head.as_ref().filter(|head| !is_sent(&head.hash)).is_some_and(|head| {
            let (hash, source) = (&head.hash, &last.source);
            // If this fails, the next batch carries a head that covers as much.
            self.collector.tell(&Notice { event: "ledger_head", hash, source, origin: &origin })
        })
    }
}
