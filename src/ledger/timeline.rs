//! The entries of any number of servers in the order of time, with memory that does not grow
//! with their number.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::damage::Damage;
use super::encode::OUTCOME_START;
use super::entry::{Ending, Entry, Parsed, Source, parse_line};
use super::filter::Filter;
use super::lines::{self, Lines};
use super::{folder, newest};
use crate::base::{Result, Sort};
use crate::config::ServerState;

/// The receipts files, as long as they were at one moment.
#[derive(Clone)]
pub struct Snapshot(pub(super) Vec<Part>);

/// The bytes of one file that are to be read.
#[derive(Clone)]
pub(super) struct Part {
    pub state: Arc<ServerState>,
    pub name: String,
    pub start: u64,
    pub end: u64,
    pub earliest_ms: u64,
    pub latest_ms: u64,
}

impl Part {
    pub fn path(&self) -> PathBuf {
        self.state.dir.join(&self.name)
    }

    /// Whether a call that has no outcome in this part may have one later.
    pub fn goes_on(&self) -> bool {
        let path = self.path();
        folder::is_held(&path) || path.metadata().is_ok_and(|file| file.len() > self.end)
    }
}

impl Snapshot {
    pub fn take(states: &[ServerState]) -> Result<Self> {
        let mut parts = Vec::new();
        for state in states {
            let state = Arc::new(state.clone());
            parts.extend(folder::list(&state.dir)?.into_iter().map(|file| Part {
                state: Arc::clone(&state),
                start: 0,
                end: file.bytes,
                earliest_ms: file.earliest_ms,
                latest_ms: file.latest_ms,
                name: file.name,
            }));
        }
        Ok(Self(parts))
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|part| part.end).sum()
    }

    /// Every entry that matches, oldest first.
    pub fn timeline(&self, filter: &Filter) -> Timeline {
        let parts = self.0.iter().filter(|part| part.latest_ms >= filter.since_ms);
        Timeline::new(parts.cloned().collect(), filter, Damage::default())
    }

    /// The newest `limit` entries that match, oldest first. Older history is not read.
    pub fn newest(&self, filter: &Filter, limit: usize) -> Timeline {
        self.newest_within(filter, limit, u64::MAX)
    }

    /// Like [`Self::newest`], but gives up after about `lines` lines, which bounds the cost of
    /// looking for something rare.
    pub fn newest_within(&self, filter: &Filter, limit: usize, lines: u64) -> Timeline {
        let mut damage = Damage::default();
        let parts = newest::narrow(&self.0, filter, limit, lines, &mut damage);
        Timeline::new(parts, filter, damage)
    }
}

pub struct Timeline {
    filter: Filter,
    /// Files not yet opened, the earliest last.
    waiting: Vec<Part>,
    /// The open files, each with its next entry. The earliest is last.
    open: Vec<(Entry, Box<Reader>)>,
    pub damage: Damage,
    pub bytes_total: u64,
    pub bytes_read: u64,
}

impl Timeline {
    fn new(mut parts: Vec<Part>, filter: &Filter, damage: Damage) -> Self {
        parts.order_by_key(|part| part.earliest_ms);
        parts.reverse();
        Self {
            filter: filter.clone(),
            bytes_total: parts.iter().map(|part| part.end - part.start).sum(),
            bytes_read: 0,
            waiting: parts,
            open: Vec::new(),
            damage,
        }
    }

    /// Gives the file its place among the open ones, unless it has no more entries.
    fn advance(&mut self, mut reader: Box<Reader>) {
        let before = reader.entries.offset;
        let next = reader.next(&self.filter, &mut self.damage);
        self.bytes_read += reader.entries.offset - before;
        if let Some(Some(entry)) = self.damage.unless_ok(&reader.path, next) {
            let is_later = |(other, its): &(Entry, Box<Reader>)| {
                (other.unix_ms, its.rank) > (entry.unix_ms, reader.rank)
            };
            self.open.insert(self.open.partition_point(is_later), (entry, reader));
        }
    }

    fn next_ms(&self) -> u64 {
        self.open.last().map_or(u64::MAX, |(entry, _)| entry.unix_ms)
    }
}

impl Iterator for Timeline {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while self.waiting.last().is_some_and(|part| part.earliest_ms <= self.next_ms()) {
            let part = self.waiting.pop()?;
            let (path, rank) = (part.path(), usize::MAX - self.waiting.len());
            if let Some(reader) = self.damage.unless_ok(&path, Reader::open(part, rank)) {
                self.advance(reader);
            }
        }
        let (entry, reader) = self.open.pop()?;
        self.advance(reader);
        Some(entry)
    }
}

/// Reads one file twice over: for its entries, and ahead of them for their outcomes.
struct Reader {
    part: Part,
    path: PathBuf,
    /// Of entries with one time, those of the file that was opened first come first.
    rank: usize,
    source: Arc<Source>,
    entries: Lines,
    ahead: Option<Lines>,
    /// The outcomes that `ahead` has passed, by the sequence number of their decision.
    /// A file rolls at 64 MiB, which bounds their number.
    passed: BTreeMap<u64, Passed>,
}

enum Passed {
    Success {
        duration_us: u64,
    },
    /// Its text could be long, so it is read again when it is needed.
    Other {
        offset: u64,
    },
}

impl Reader {
    fn open(part: Part, rank: usize) -> io::Result<Box<Self>> {
        let path = part.path();
        let entries = Lines::open(&path, part.start..part.end)?;
        let source = Source::read(&part.state, &part.name);
        Ok(Box::new(Self {
            part,
            path,
            rank,
            source,
            entries,
            ahead: None,
            passed: BTreeMap::new(),
        }))
    }

    fn next(&mut self, filter: &Filter, damage: &mut Damage) -> io::Result<Option<Entry>> {
        while let Some((_, line)) = self.entries.next()? {
            if line.starts_with(OUTCOME_START) || filter.rules_out(line) {
                continue;
            }
            match parse_line(line, &self.source) {
                Some(Parsed::Entry(mut entry)) => {
                    if entry.is_running() {
                        let ending = self.ending_of(entry.seq, damage)?;
                        if ending.is_some() || !self.part.goes_on() {
                            entry.finish(ending);
                        }
                    }
                    if filter.matches(&entry) {
                        return Ok(Some(entry));
                    }
                }
                Some(_) => {}
                None => damage.bad_line(&self.path),
            }
        }
        Ok(None)
    }

    fn ending_of(&mut self, seq: u64, damage: &mut Damage) -> io::Result<Option<Ending>> {
        let parse = |line: &[u8]| match parse_line(line, &self.source) {
            Some(Parsed::Ending(ending)) => Some(ending),
            _ => None,
        };
        let ahead = match &mut self.ahead {
            Some(ahead) => ahead,
            unopened => {
                unopened.insert(Lines::open(&self.path, self.entries.offset..self.part.end)?)
            }
        };
        match self.passed.remove(&seq) {
            Some(Passed::Success { duration_us: us }) => {
                return Ok(Some(Ending { of: seq, us, status: None, error: None }));
            }
            Some(Passed::Other { offset }) => {
                return Ok(parse(&lines::line_at(&self.path, offset)?));
            }
            None => {}
        }
        while let Some((offset, line)) = ahead.next()? {
            if offset < self.entries.offset || !line.starts_with(OUTCOME_START) {
                continue;
            }
            match parse(line) {
                Some(ending) if ending.of == seq => return Ok(Some(ending)),
                Some(ending) if ending.of > seq => {
                    let passed = match (ending.status, ending.error) {
                        (None, None) => Passed::Success { duration_us: ending.us },
                        _ => Passed::Other { offset },
                    };
                    self.passed.insert(ending.of, passed);
                }
                Some(_) => {}
                None => damage.bad_line(&self.path),
            }
        }
        Ok(None)
    }
}
