//! An exporter's position in the ledger. It is stored on disk for the next process and for
//! retention.
//!
//! The file is an append-only log of positions, and the last position for each receipts file
//! counts. Losing its end in a power cut only means that some entries are sent again.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::entry::Entry;
use super::lines::Lines;
use super::tail::{Position, Tail};
use crate::base::{Context, Result, files, warn};
use crate::config::{ServerState, Telemetry};
use crate::json;

/// The log is compacted once it has twice as many lines as positions, plus this many.
const SPARE_LINES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exporter {
    Otlp,
    Splunk,
}

impl Exporter {
    pub(super) const ALL: [Self; 2] = [Self::Otlp, Self::Splunk];

    pub(super) fn is_configured(self, telemetry: &Telemetry) -> bool {
        match self {
            Self::Otlp => telemetry.otlp.is_some(),
            Self::Splunk => telemetry.splunk.is_some(),
        }
    }

    pub(super) fn cursor_path(self, state_dir: &Path) -> PathBuf {
        state_dir.join(match self {
            Self::Otlp => "otlp.cursor",
            Self::Splunk => "splunk.cursor",
        })
    }
}

/// One process at a time holds an exporter's cursor, and exports for all that share the directory.
pub struct ExportCursor {
    tail: Tail,
    path: PathBuf,
    lines: usize,
    max_lines: usize,
    lock: std::fs::File,
}

impl Drop for ExportCursor {
    /// Unlocks explicitly. Closing is not enough while a child that is being started shares the
    /// descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl ExportCursor {
    /// Locks the cursor and resumes after the last commit. Returns `None` while another process
    /// holds it.
    pub fn take(state: &ServerState, exporter: Exporter) -> Result<Option<Self>> {
        let path = exporter.cursor_path(&state.dir);
        let lock = match files::lock(&files::with_suffix(&path, ".lock"), Duration::ZERO) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return Ok(None),
            lock => lock.cannot("lock", &path)?,
        };
        let (positions, lines) = read_log(&path)?;
        let max_lines = 2 * positions.len() + SPARE_LINES;
        if !path.exists() {
            // From now on, retention waits for this exporter in every process.
            files::replace(&path, b"").cannot("write", &path)?;
        }
        let tail = Tail::resume(state, positions.into_values().collect());
        Ok(Some(Self { tail, path, lines, max_lines, lock }))
    }

    /// Returns up to `limit` more entries, each a finished call or an event. It does not wait.
    pub fn read(&mut self, limit: usize) -> Result<Vec<Entry>> {
        let entries = self.tail.read(limit);
        for warning in self.tail.warnings.take() {
            warn(warning);
        }
        entries
    }

    /// Records that everything read so far has been delivered. Call it after an empty read too,
    /// which may have found the end of a file. With nothing to record, it costs nothing.
    /// After an error, drop the cursor: the next one starts from the last commit that was stored.
    pub fn commit(&mut self) -> Result<()> {
        let moves = self.tail.take_moves();
        if moves.is_empty() {
            return Ok(());
        }
        let appended = files::private_options().append(true).create(true).open(&self.path);
        // The text starts with a line feed, which ends any partial line left by a crash or a full
        // disk.
        appended
            .and_then(|mut log| log.write_all(&log_text(moves.iter())))
            .cannot("write", &self.path)?;
        self.lines += moves.len();
        if self.lines > self.max_lines { self.compact() } else { Ok(()) }
    }

    fn compact(&mut self) -> Result<()> {
        let (mut positions, _) = read_log(&self.path)?;
        positions.retain(|name, _| self.path.with_file_name(name).exists());
        (self.lines, self.max_lines) = (positions.len(), 2 * positions.len() + SPARE_LINES);
        files::replace(&self.path, &log_text(positions.values())).cannot("write", &self.path)
    }
}

fn log_text<'a>(positions: impl Iterator<Item = &'a Position>) -> Vec<u8> {
    let lines = positions.filter_map(|position| serde_json::to_string(position).ok());
    lines.fold(String::from("\n"), |text, line| text + &line + "\n").into_bytes()
}

/// Reads the log. Returns the position in each receipts file, and the number of lines.
pub(super) fn read_log(path: &Path) -> Result<(BTreeMap<String, Position>, usize)> {
    let (mut positions, mut count) = (BTreeMap::new(), 0);
    let mut read = || -> io::Result<()> {
        let mut lines = Lines::open(path, 0..u64::MAX)?;
        while let Some((_, line)) = lines.next()? {
            let position = json::decode(line).ok();
            let is_receipts = |at: &Position| super::folder::start_time(&at.file).is_some();
            if let Some(position) = position.filter(is_receipts) {
                positions.insert(position.file.clone(), position);
                count += 1;
            }
        }
        Ok(())
    };
    files::if_present(read()).cannot("read", path)?;
    Ok((positions, count))
}
