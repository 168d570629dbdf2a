//! Finding where the newest entries begin, by reading files from their ends.

use std::collections::{BTreeMap, BinaryHeap};
use std::io;
use std::sync::Arc;

use super::damage::Damage;
use super::decode::{Parsed, parse_line, read_source};
use super::encode::OUTCOME_START;
use super::entry::{Ending, Source};
use super::file_range::Part;
use super::filter::Filter;
use super::folder::SLACK_MS;
use super::lines::LinesBackwards;

/// How far a file has been looked at. Its time in the queue gets more exact with each step.
enum Stage {
    /// Queued by its modification time.
    Listed,
    /// Queued by its last record, and closed again: after a copy, every file looks new.
    Peeked,
    /// Queued by the entry that was read last.
    Open(Box<Reader>, Found),
}

struct Found {
    unix_ms: u64,
    offset: u64,
    matches: bool,
}

/// The parts of the files that hold the newest `limit` matches, and no other match.
pub fn narrow(
    parts: &[Part],
    filter: &Filter,
    limit: usize,
    mut lines_left: u64,
    damage: &mut Damage,
) -> Vec<Part> {
    let mut queue: BinaryHeap<(u64, usize)> =
        parts.iter().map(|part| part.latest_ms).zip(0..).collect();
    let mut stages: Vec<_> = parts.iter().map(|_| Stage::Listed).collect();
    let mut starts = vec![None; parts.len()];
    let mut wanted = limit;
    while wanted > 0
        && lines_left > 0
        && let Some((unix_ms, at)) = queue.pop()
        && unix_ms.saturating_add(SLACK_MS) >= filter.since_ms
    {
        let (part, stage) = (&parts[at], std::mem::replace(&mut stages[at], Stage::Peeked));
        let is_peek = matches!(stage, Stage::Listed);
        let reader = match stage {
            Stage::Open(reader, found) => {
                if found.matches {
                    starts[at] = Some(found.offset);
                    wanted -= 1;
                }
                Ok(reader)
            }
            _ => Reader::open(part),
        };
        let step = reader.and_then(|mut reader| {
            let found = reader.previous(part, filter, &mut lines_left, damage)?;
            Ok(found.map(|found| (reader, found)))
        });
        match step {
            Ok(Some((reader, found))) => {
                queue.push((found.unix_ms, at));
                if !is_peek {
                    stages[at] = Stage::Open(reader, found);
                }
            }
            ended => drop(damage.unless_ok(&part.path(), ended)),
        }
    }
    parts
        .iter()
        .zip(starts)
        .filter_map(|(part, start)| Some(Part { start: start?, ..part.clone() }))
        .collect()
}

struct Reader {
    source: Arc<Source>,
    lines: LinesBackwards,
    /// The outcomes whose decisions are still to come: as many as were in flight.
    endings: BTreeMap<u64, Ending>,
}

impl Reader {
    /// One line in so many is parsed whatever the filter says, to learn how far back we are.
    const SAMPLE_EVERY: u32 = 64;

    fn open(part: &Part) -> io::Result<Box<Self>> {
        let lines = LinesBackwards::open(&part.path(), part.end)?;
        let source = read_source(&part.state, &part.name);
        Ok(Box::new(Self { source, lines, endings: BTreeMap::new() }))
    }

    fn previous(
        &mut self,
        part: &Part,
        filter: &Filter,
        lines_left: &mut u64,
        damage: &mut Damage,
    ) -> io::Result<Option<Found>> {
        let mut passed_over = 0;
        while let Some((offset, line)) = self.lines.next()? {
            *lines_left = lines_left.saturating_sub(1);
            // A filter that needs the outcomes must see every call, to be rid of each again.
            let is_idle = line.starts_with(OUTCOME_START) || filter.rules_out(line);
            if !filter.needs_endings() && passed_over < Self::SAMPLE_EVERY && is_idle {
                passed_over += 1;
                continue;
            }
            match parse_line(line, &self.source) {
                Some(Parsed::Ending(ending)) if filter.needs_endings() => {
                    self.endings.insert(ending.of, ending);
                }
                Some(Parsed::Entry(mut entry)) => {
                    if filter.needs_endings() && entry.is_running() {
                        let ending = self.endings.remove(&entry.seq);
                        if ending.is_some() || !part.goes_on() {
                            entry.finish(ending);
                        }
                    }
                    let matches = filter.matches(&entry);
                    return Ok(Some(Found { unix_ms: entry.unix_ms, offset, matches }));
                }
                Some(_) => {}
                None => damage.bad_line(&part.path()),
            }
        }
        Ok(None)
    }
}
