//! Deletes receipts files that are older than `maxReceiptAgeDays`.

use std::io;

use super::audit::audit;
use super::cursor::{self, Exporter};
use super::folder;
use super::index::{FileEntry, FileState, Index};
use super::notary::Notary;
use crate::base::clock::{self, DAY_MS};
use crate::base::{Result, files, warn};
use crate::config::Settings;

/// Files deleted under one update of the index.
const DELETION_BATCH: usize = 32;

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
