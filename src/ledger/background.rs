//! Getting records onto the disk and their heads into the index, away from the calls.

use std::fmt::Display;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::index::{FileEntry, FileState};
use super::notary::Notary;
use super::recovery;
use super::retention::Retention;
use super::segment::Segment;
use crate::base::{Error, Result, files, lock, spawn, wait_until, warn};

/// How long records gather before a sync that nobody has asked for.
const SYNC_DELAY: Duration = Duration::from_millis(50);
const INDEX_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_UPKEEP: Duration = Duration::from_secs(1);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// What a short-lived process spends on retention. The next one goes on from there.
const UPKEEP_AT_EXIT: Duration = Duration::from_millis(500);
const SYNC_PATIENCE: Duration = Duration::from_secs(30);

type Guard<'a> = MutexGuard<'a, State>;

/// What the ledger shares with its threads. Locks are taken in the order `is_tidy`, `signing`, `state`,
/// the index's lock file.
pub struct Shared {
    pub notary: Notary,
    retention: Option<Retention>,
    /// Whether a round of upkeep has run to its end.
    is_tidy: Mutex<bool>,
    pub state: Mutex<State>,
    pub signing: Mutex<()>,
    sync_wanted: Condvar,
    sync_done: Condvar,
    index_wanted: Condvar,
    closing: Condvar,
}

#[derive(Default)]
pub struct State {
    /// New records go to the last. The others await outcomes, or their closing entry.
    pub segments: Vec<Segment>,
    /// The sequence number of the last record.
    pub seq: u64,
    pub closed: bool,
    progress: Progress,
    /// When the start of a file last failed after a long wait, and why.
    pub stall: Option<(Instant, Error)>,
    pub buffer: Vec<u8>,
}

#[derive(Default)]
struct Progress {
    /// Every record up to this one has been through a sync.
    synced: u64,
    /// Records up to this one may be lost, and why.
    failure: Option<(u64, String)>,
    /// The last record that somebody wants synced now.
    wanted: u64,
    syncing: bool,
    waiters: usize,
    threads: usize,
    syncer_is_idle: bool,
    indexer_is_idle: bool,
}

impl Shared {
    pub fn new(notary: Notary, retention: Option<Retention>) -> Self {
        Self {
            notary,
            retention,
            is_tidy: Mutex::default(),
            state: Mutex::default(),
            signing: Mutex::default(),
            sync_wanted: Condvar::new(),
            sync_done: Condvar::new(),
            index_wanted: Condvar::new(),
            closing: Condvar::new(),
        }
    }

    pub fn start_threads(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let jobs: [fn(&Arc<Self>); 3] = [Self::keep_synced, Self::keep_indexed, Self::keep_tidy];
        for job in jobs.into_iter().skip(state.progress.threads) {
            let shared = Arc::clone(self);
            spawn("ledger", move || job(&shared))?;
            state.progress.threads += 1;
        }
        Ok(())
    }

    /// Wakes the syncing thread for the first record of a burst only.
    pub fn schedule_sync(&self, state: &mut State) {
        if std::mem::take(&mut state.progress.syncer_is_idle) {
            self.sync_wanted.notify_one();
        }
    }

    pub fn begin_sync(&self) {
        let mut state = lock(&self.state);
        state.progress.wanted = state.seq;
        let is_needed = !state.progress.syncing && state.progress.synced < state.seq;
        drop(state);
        if is_needed {
            self.sync_wanted.notify_one();
        }
    }

    pub fn wait_durable(&self, seq: u64) -> io::Result<()> {
        let mut state = lock(&self.state);
        let mut deadline = None;
        while state.progress.synced < seq {
            state.progress.wanted = state.progress.wanted.max(seq);
            if !state.progress.syncing {
                self.sync_wanted.notify_one();
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + SYNC_PATIENCE);
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                let cause = format!("the disk has not synced the receipts in {SYNC_PATIENCE:?}");
                return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
            };
            state.progress.waiters += 1;
            state = wait(&self.sync_done, state, left);
            state.progress.waiters -= 1;
        }
        match &state.progress.failure {
            Some((last, cause)) if seq <= *last => Err(io::Error::other(cause.clone())),
            _ => Ok(()),
        }
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.closed, true) {
            return;
        }
        let last = state.seq;
        drop(state);
        self.sync_wanted.notify_one();
        self.index_wanted.notify_one();
        // A failed sync has been reported already, and only synced heads are signed.
        let _ = self.wait_durable(last);
        if let Err(error) = self.sign_heads() {
            warn(error);
        }
        self.closing.notify_one();
        if (last > 0 || self.retention.is_some()) && !*lock(&self.is_tidy) {
            let started = Instant::now();
            self.tidy(&|| started.elapsed() < UPKEEP_AT_EXIT);
        }
    }

    /// Gives up a file that can no longer be trusted to hold what was written to it. After a
    /// failed sync the kernel may drop the data, and let the next sync succeed.
    pub fn abandon(&self, state: &mut State, position: usize, cause: &dyn Display) {
        let path = self.notary.dir.join(&state.segments.remove(position).name);
        let cause = format!("receipts in {} may be lost: {cause}", path.display());
        warn(&cause);
        state.progress.failure = Some((state.seq, cause));
    }

    fn keep_synced(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        let mut due = Instant::now() + SYNC_DELAY;
        let mut seen = 0;
        loop {
            let is_behind = state.progress.synced < state.seq;
            if state.closed && !is_behind {
                return;
            }
            let left = due.saturating_duration_since(Instant::now());
            let is_wanted = state.progress.wanted > state.progress.synced;
            if is_behind && !state.progress.syncing && (is_wanted || left.is_zero()) {
                due = Instant::now() + SYNC_DELAY;
                state = self.sync(state);
            } else if !left.is_zero() {
                state = wait(&self.sync_wanted, state, left);
            } else {
                // Sleep for good only after a whole delay without a record.
                if std::mem::replace(&mut seen, state.seq) == state.seq && !is_behind {
                    state.progress.syncer_is_idle = true;
                    state = wait(&self.sync_wanted, state, Duration::MAX);
                }
                due = Instant::now() + SYNC_DELAY;
            }
        }
    }

    /// Syncs all that has been written, without holding the lock meanwhile.
    fn sync<'a>(&'a self, mut state: Guard<'a>) -> Guard<'a> {
        let last = state.seq;
        let behind = state.segments.iter().filter(|file| file.synced.bytes < file.written.bytes);
        let jobs: Vec<_> = behind.map(|file| (Arc::clone(&file.file), file.written)).collect();
        state.progress.syncing = true;
        for (file, mark) in jobs {
            drop(state);
            let result = file.sync_data();
            state = lock(&self.state);
            let position = state.segments.iter().position(|kept| Arc::ptr_eq(&kept.file, &file));
            match (position, result) {
                (Some(position), Ok(())) => state.segments[position].synced = mark,
                (Some(position), Err(error)) => self.abandon(&mut state, position, &error),
                (None, _) => {}
            }
        }
        state.progress.syncing = false;
        state.progress.synced = last;
        if state.progress.waiters > 0 {
            // Whoever is woken needs the lock at once.
            drop(state);
            self.sync_done.notify_all();
            state = lock(&self.state);
        }
        if std::mem::take(&mut state.progress.indexer_is_idle) {
            self.index_wanted.notify_one();
        }
        state
    }

    fn keep_indexed(self: &Arc<Self>) {
        let mut was_failing = false;
        loop {
            let mut state = lock(&self.state);
            while !state.closed && unsigned_entries(&state).is_empty() {
                state.progress.indexer_is_idle = true;
                state = wait(&self.index_wanted, state, Duration::MAX);
            }
            if state.closed {
                return;
            }
            drop(state);
            let signed = self.sign_heads();
            if let (Err(error), false) = (&signed, was_failing) {
                warn(error);
            }
            was_failing = signed.is_err();
            thread::sleep(INDEX_INTERVAL);
        }
    }

    fn keep_tidy(self: &Arc<Self>) {
        let mut pause = FIRST_UPKEEP;
        loop {
            if wait_until(&self.closing, lock(&self.state), pause, |state| state.closed).closed {
                return;
            }
            self.tidy(&|| !lock(&self.state).closed);
            pause = UPKEEP_INTERVAL;
        }
    }

    fn tidy(&self, may_go_on: &dyn Fn() -> bool) {
        let mut is_tidy = lock(&self.is_tidy);
        files::remove_old_temp_files(&self.notary.dir);
        let finished = recovery::seal_crashed(&self.notary).and_then(|()| match &self.retention {
            Some(retention) => retention.apply(&self.notary, may_go_on),
            None => Ok(true),
        });
        *is_tidy = finished.map_err(warn).unwrap_or(true);
    }

    fn sign_heads(&self) -> Result<()> {
        let _signing = lock(&self.signing);
        let mut state = lock(&self.state);
        let entries = unsigned_entries(&state);
        let marks: Vec<_> = state.segments.iter().map(|s| (s.name.clone(), s.synced)).collect();
        drop(state);
        if entries.is_empty() {
            return Ok(());
        }
        self.notary.sign_heads(&entries)?;
        state = lock(&self.state);
        // A file stays held until the index calls it closed. Before that, it would look crashed.
        let is_closed = |name: &str| {
            entries.iter().any(|entry| entry.name == name && entry.state == FileState::Closed)
        };
        state.segments.retain(|segment| !is_closed(&segment.name));
        for segment in &mut state.segments {
            if let Some((_, mark)) = marks.iter().find(|(name, _)| *name == segment.name) {
                segment.indexed = *mark;
            }
        }
        self.abandon_displaced(&mut state);
        Ok(())
    }

    pub fn abandon_displaced(&self, state: &mut State) {
        while let Some(at) = state.segments.iter().position(|s| s.is_displaced(&self.notary.dir)) {
            self.abandon(state, at, &"another program has changed or removed the file");
        }
    }
}

/// The entries in which the index lags behind the disk.
fn unsigned_entries(state: &State) -> Vec<FileEntry> {
    let entries = state.segments.iter().filter_map(|segment| {
        let is_finished = state.closed || segment.is_retired && segment.open_calls == 0;
        if is_finished && segment.synced.bytes == segment.written.bytes {
            Some(segment.entry(FileState::Closed))
        } else {
            (segment.indexed.bytes < segment.synced.bytes).then(|| segment.entry(FileState::Open))
        }
    });
    entries.collect()
}

fn wait<'a>(signal: &Condvar, state: Guard<'a>, limit: Duration) -> Guard<'a> {
    signal.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0
}
