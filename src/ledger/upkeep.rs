//! Work on files that no process writes any more: taking in the Go tool's, sealing those left by
//! a crash, and deleting old ones.

use std::fs::File;
use std::io;
use std::path::Path;

use super::audit::{audit, hash_from};
use super::cursor::{self, Exporter};
use super::encode::DECISION_START;
use super::index::{FileEntry, FileState, Index};
use super::lines::Lines;
use super::notary::Notary;
use super::{folder, go};
use crate::base::clock::{self, DAY_MS};
use crate::base::{Context, Result, files, warn};
use crate::config::Settings;
use crate::json;

/// Files deleted under one update of the index.
const DELETION_BATCH: usize = 32;

/// Names the Go tool's files in a new index. From then on any change to them shows, even to
/// members that their own hashes leave out, and so does a file that is added.
pub fn take_in_unsigned(dir: &Path, index: &mut Index) -> Result<()> {
    for file in folder::list(dir)? {
        let path = dir.join(&file.name);
        if folder::has_header(&path) {
            continue;
        }
        let mut entry = FileEntry::unsigned(&file.name);
        let sealed = seal(&path, &mut entry, &mut |line| {
            let receipt = go::Receipt::parse(line)?;
            if index.genesis.is_empty() {
                receipt.hash.clone_into(&mut index.genesis);
            }
            Some((receipt.timestamp, true))
        });
        sealed.cannot("read", &path)?;
        index.calls += entry.calls;
        index.files.push(entry);
    }
    Ok(())
}

/// Signs what crashed writers have left, so that it cannot be changed unseen from now on.
pub fn seal_crashed(notary: &Notary) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Timed {
        time: u64,
    }
    // `update` checks the signature, and an entry is sealed only if it is the same there.
    let index = Index::read_text(&notary.dir)?.and_then(|text| Index::parse(&text));
    let mut sealed = Vec::new();
    for open in index.unwrap_or_default().files {
        let path = notary.dir.join(&open.name);
        let is_open = open.state == FileState::Open && folder::start_time(&open.name).is_some();
        if !is_open || !path.is_file() || folder::is_held(&path) {
            continue;
        }
        let mut entry = FileEntry { state: FileState::Crashed, ..open.clone() };
        let read = seal(&path, &mut entry, &mut |line| {
            let Timed { time } = json::decode(line).ok()?;
            Some((time, line.starts_with(DECISION_START)))
        });
        // A file that cannot be read is for `verify` to report.
        sealed.extend(read.ok().map(|()| (open, entry)));
    }
    if sealed.is_empty() {
        return Ok(());
    }
    notary.update(&mut |index| {
        for (open, entry) in sealed.drain(..) {
            if index.entry(&open.name) == Some(&open) {
                index.calls += entry.calls - open.calls;
                index.put(entry);
            }
        }
    })
}

/// Gives a line's time, and whether it is a call.
type ReadLine<'a> = &'a mut dyn FnMut(&[u8]) -> Option<(u64, bool)>;

/// Brings the entry up to the end of the file.
fn seal(path: &Path, entry: &mut FileEntry, read: ReadLine) -> io::Result<()> {
    // Windows syncs only what is open for writing.
    File::options().read(true).write(cfg!(windows)).open(path)?.sync_data()?;
    let mut lines = Lines::open(path, entry.bytes..u64::MAX)?;
    while let Some((_, line)) = lines.next()? {
        let (time, is_call) = read(line).unwrap_or_default();
        entry.time = entry.time.max(time);
        entry.calls = entry.calls.saturating_add(is_call.into());
    }
    entry.rest = Some(hash_from(path, entry.bytes)?);
    Ok(())
}

pub struct Retention {
    max_age_days: u64,
    configured: Vec<Exporter>,
}

impl Retention {
    /// `None` if receipts are kept for ever.
    pub fn of(settings: &Settings) -> Option<Self> {
        let max_age_days = settings.governance.max_receipt_age_days;
        let is_configured = |exporter: &Exporter| exporter.is_configured(&settings.telemetry);
        let configured = Exporter::ALL.into_iter().filter(is_configured).collect();
        (max_age_days > 0).then_some(Self { max_age_days, configured })
    }

    /// Deletes what has expired, for as long as `may_go_on`. Says whether it got to the end.
    pub fn apply(&self, notary: &Notary, may_go_on: &dyn Fn() -> bool) -> Result<bool> {
        let dir = &notary.dir;
        let mut expired = self.expired(notary)?.into_iter().peekable();
        while expired.peek().is_some() && may_go_on() {
            let mut batch = Vec::new();
            while batch.len() < DELETION_BATCH
                && may_go_on()
                && let Some(entry) = expired.next()
            {
                // Deleting a file that was tampered with would delete the proof.
                match audit(dir, &entry, &mut |_| {}) {
                    Ok(audit) if audit.fault.is_none() => batch.push(entry),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    _ => warn(format!(
                        "{} has expired, but is kept because it fails `verify`",
                        dir.join(&entry.name).display()
                    )),
                }
            }
            delete(notary, &batch)?;
        }
        Ok(expired.peek().is_none())
    }

    /// Age is judged by the signed time of a file's newest record, never by the file system's.
    fn expired(&self, notary: &Notary) -> Result<Vec<FileEntry>> {
        let dir = &notary.dir;
        let cutoff = clock::unix_ms().saturating_sub(self.max_age_days.saturating_mul(DAY_MS));
        let mut names = folder::names(dir)?;
        names.retain(|name| folder::start_time(name) < Some(cutoff));
        for exporter in Exporter::ALL {
            let path = exporter.cursor_path(dir);
            if !names.is_empty() && (self.configured.contains(&exporter) || path.exists()) {
                let (positions, _) = cursor::read_log(&path)?;
                let is_empty = |name| dir.join(name).metadata().is_ok_and(|file| file.len() == 0);
                names.retain(|name| {
                    positions.get(name).is_some_and(|at| at.done) || is_empty(name.clone())
                });
            }
        }
        if names.is_empty() {
            return Ok(Vec::new());
        }
        if Index::read_text(dir)?.is_none() {
            notary.update(&mut |_| {})?;
        }
        let index = Index::read_signed(dir, &[notary.signing_key()?.public])?;
        let Some(index) = index.filter(|index| index.broken.is_none()) else {
            return Ok(Vec::new());
        };
        names.sort();
        let is_named = |name: &str| names.binary_search_by(|own| own.as_str().cmp(name)).is_ok();
        let (entries, _) = index.latest_entries(dir, &is_named)?;
        let is_expired = |entry: &FileEntry| entry.state != FileState::Open && entry.time < cutoff;
        Ok(entries.into_values().filter(is_expired).collect())
    }
}

/// The index comes first, so that a crash never leaves a file missing without a reason.
fn delete(notary: &Notary, entries: &[FileEntry]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let deleted = Some(clock::unix_ms());
    notary.update(&mut |index| {
        entries.iter().for_each(|entry| index.put(FileEntry { deleted, ..entry.clone() }));
    })?;
    entries.iter().try_for_each(|entry| files::delete(&notary.dir.join(&entry.name)).map(drop))
}
