//! Passes over the ledger on behalf of a report.

use std::collections::BTreeSet;
use std::io;

use super::Progress;
use crate::base::Result;
use crate::config::ServerState;
use crate::ledger::{Entry, Filter, Kinds, Snapshot};

/// Every pass sees the files as they were when this was made.
pub struct Reading {
    pub states: Vec<ServerState>,
    pub filter: Filter,
    pub progress: Progress,
    /// A sentence for each file that could not be read in full.
    pub warnings: BTreeSet<String>,
    pub has_io_error: bool,
    snapshot: Snapshot,
}

impl Reading {
    /// The filter's `kinds` are left to each report.
    pub fn new(states: Vec<ServerState>, filter: Filter) -> Result<Self> {
        let snapshot = Snapshot::take(&states)?;
        let (progress, warnings) = (Progress::off(), BTreeSet::new());
        Ok(Self { states, filter, progress, warnings, has_io_error: false, snapshot })
    }

    pub(super) fn each(
        &mut self,
        kinds: Kinds,
        visit: &mut dyn FnMut(Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut timeline = self.snapshot.timeline(&Filter { kinds, ..self.filter.clone() });
        while let Some(entry) = timeline.next() {
            visit(entry)?;
            self.progress.show(timeline.bytes_read, timeline.bytes_total);
        }
        self.progress.clear();
        self.warnings.extend(timeline.damage.take());
        self.has_io_error |= timeline.damage.has_io_error;
        Ok(())
    }

    /// A pass that cannot fail.
    pub(super) fn fold(&mut self, kinds: Kinds, visit: &mut dyn FnMut(Entry)) {
        let _ = self.each(kinds, &mut |entry| {
            visit(entry);
            Ok(())
        });
    }
}
