//! Reads entries from a ledger cursor, and sends them to a collector in batches.

use std::time::{Duration, Instant};

use super::collector::Collector;
use super::worker::{DeliveryError, DeliveryJob, Step};
use crate::config::{Home, ServerState, Settings};
use crate::ledger::{Entry, ExportCursor};
use crate::report::otlp::{LedgerIdentity, Notice};
use crate::state::authority;

const MAX_BATCH_ENTRIES: usize = 500;
const SHORTEST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// Each poll lists the directory. The pause between polls is this many times what a poll took,
/// which bounds its share of the CPU.
const POLL_PAUSE_FACTOR: u32 = 200;
/// How long to wait at exit for another process, which has just finished sending, to release the
/// cursor.
const CURSOR_HANDOVER_DELAY: Duration = Duration::from_millis(20);
/// After this time, the ledger has signed the entries that were sent last.
const SIGNING_TIME: Duration = Duration::from_secs(1);

pub struct Export {
    collector: Collector,
    home: Home,
    state: ServerState,
    cursor: Option<ExportCursor>,
    batch: Vec<Entry>,
    /// When the oldest entry that is not yet delivered was first read.
    waiting_since: Option<Instant>,
    /// The last entry that was sent, when, and the head that went with it.
    last_sent: Option<(Entry, Instant, LedgerIdentity)>,
}

impl DeliveryJob for Export {
    fn name(&self) -> &str {
        self.collector.name()
    }

    fn unsent_data_note(&self) -> &'static str {
        "the records wait in the ledger and are sent later"
    }

    fn step(&mut self, is_ending: bool) -> Result<Step, DeliveryError> {
        let step = self.advance(is_ending);
        if step.is_err() {
            // Release the cursor: another process may have newer credentials, or a working route to
            // the collector.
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

    fn advance(&mut self, is_ending: bool) -> Result<Step, DeliveryError> {
        self.take_cursor()?;
        if self.cursor.is_none() && is_ending {
            std::thread::sleep(CURSOR_HANDOVER_DELAY);
            self.take_cursor()?;
        }
        let Some(cursor) = &mut self.cursor else { return Ok(Step::Idle(LONGEST_POLL)) };
        let Collector { batch_size: size, batch_timeout: timeout, .. } = self.collector;
        let began = Instant::now();
        self.batch.extend(cursor.read(MAX_BATCH_ENTRIES - self.batch.len())?);
        let poll =
            (began.elapsed() * POLL_PAUSE_FACTOR).min(timeout).clamp(SHORTEST_POLL, LONGEST_POLL);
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
        let identity = LedgerIdentity::read(&self.home, &self.state.dir);
        self.collector.deliver(&self.batch, &identity)?;
        cursor.commit()?;
        self.collector.clear_batch();
        self.waiting_since = self.waiting_since.filter(|_| is_full);
        let last = std::mem::take(&mut self.batch).pop();
        self.last_sent = last.map(|entry| (entry, Instant::now(), identity));
        Ok(Step::Sent(if is_full { Duration::ZERO } else { SHORTEST_POLL }))
    }

    fn take_cursor(&mut self) -> Result<(), DeliveryError> {
        if self.cursor.is_none() {
            self.cursor = ExportCursor::take(&self.state, self.collector.exporter)?;
            // Create the controller id now. The ledger also creates it and reports any failure, but
            // perhaps only after our first batch.
            let _ = authority::controller_id(&self.state.dir);
        }
        Ok(())
    }

    /// Sends the signed head on its own if no batch follows, because a batch can leave before its
    /// records are signed. Returns whether it was sent.
    fn send_head(&mut self, is_ending: bool) -> bool {
        let quiet = SIGNING_TIME.max(self.collector.batch_timeout);
        let due = self.last_sent.take_if(|(_, at, _)| is_ending || at.elapsed() >= quiet);
        let Some((last, _, sent)) = due else { return false };
        let identity = LedgerIdentity::read(&self.home, &self.state.dir);
        let is_sent = |hash: &str| sent.head.as_ref().is_some_and(|head| head.hash == hash);
        identity.head.as_ref().filter(|head| !is_sent(&head.hash)).is_some_and(|head| {
            let (hash, source) = (&head.hash, &last.source);
            // A failure loses nothing, because the next batch carries this head or a later one.
            self.collector.send_notice(&Notice {
                event: "ledger_head",
                hash,
                source,
                identity: &identity,
            })
        })
    }
}
