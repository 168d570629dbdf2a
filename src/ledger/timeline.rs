//! The entries of any number of servers in the order of time, with memory that does not grow
//! with their number.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::damage::Damage;
use super::decode::{Parsed, parse_line, read_source};
use super::encode::OUTCOME_START;
use super::entry::{Ending, Entry, Source};
use super::file_range::Part;
use super::filter::Filter;
use super::lines::{self, Lines};
use super::{folder, newest};
use crate::base::Result;
use crate::config::ServerState;

/// The receipts files, as long as they were at one moment.
#[derive(Clone)]
pub struct Snapshot(pub(super) Vec<Part>);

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
    /// The earliest first. Its place here is a file's rank, which orders entries of one time.
    parts: Vec<Part>,
    /// For each file that has been opened, its next entry, until there is none.
    files: Vec<Option<Box<(Entry, Reader)>>>,
    /// The time and the rank of those entries.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    pub damage: Damage,
    pub bytes_total: u64,
    pub bytes_read: u64,
}

impl Timeline {
    fn new(mut parts: Vec<Part>, filter: &Filter, damage: Damage) -> Self {
        parts.sort_by_key(|part| part.earliest_ms);
        Self {
            filter: filter.clone(),
            bytes_total: parts.iter().map(|part| part.end - part.start).sum(),
            bytes_read: 0,
            parts,
            files: Vec::new(),
            queue: BinaryHeap::new(),
            damage,
        }
    }

    /// Reads the file's next entry, and queues the file by it.
    fn advance(&mut self, rank: usize, reader: &mut Reader) -> Option<Entry> {
        let before = reader.entries.offset;
        let next = reader.next(&self.filter, &mut self.damage);
        self.bytes_read += reader.entries.offset - before;
        let entry = self.damage.unless_ok(&reader.path, next)??;
        self.queue.push(Reverse((entry.unix_ms, rank)));
        Some(entry)
    }

    fn open(&mut self, part: Part) -> Option<Box<(Entry, Reader)>> {
        let mut reader = self.damage.unless_ok(&part.path(), Reader::open(part))?;
        Some(Box::new((self.advance(self.files.len(), &mut reader)?, reader)))
    }
}

impl Iterator for Timeline {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while let Some(part) = self.parts.get(self.files.len())
            && self.queue.peek().is_none_or(|Reverse((next_ms, _))| part.earliest_ms <= *next_ms)
        {
            let file = self.open(part.clone());
            self.files.push(file);
        }
        let Reverse((_, rank)) = self.queue.pop()?;
        let mut file = self.files[rank].take()?;
        let Some(following) = self.advance(rank, &mut file.1) else { return Some(file.0) };
        let entry = std::mem::replace(&mut file.0, following);
        self.files[rank] = Some(file);
        Some(entry)
    }
}

/// Reads one file twice over: for its entries, and ahead of them for their outcomes.
struct Reader {
    part: Part,
    path: PathBuf,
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
    fn open(part: Part) -> io::Result<Self> {
        let path = part.path();
        let entries = Lines::open(&path, part.start..part.end)?;
        let source = read_source(&part.state, &part.name);
        Ok(Self { part, path, source, entries, ahead: None, passed: BTreeMap::new() })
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
