//! Warnings about records that a reader had to leave out.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// Holds at most one warning for each file.
#[derive(Default)]
pub struct ReadWarnings {
    notes: BTreeMap<String, String>,
    /// The system failed to read a file, so records that may be sound were left out.
    pub has_io_error: bool,
}

impl ReadWarnings {
    pub(super) fn bad_line(&mut self, path: &Path) {
        let note =
            "has lines that cannot be read, which are left out; `mcp-guardian verify` says more";
        self.note(path, note);
    }

    fn note(&mut self, path: &Path, note: &str) {
        self.notes.entry(path.display().to_string()).or_insert_with(|| note.to_owned());
    }

    /// Returns the value, or notes the error as a warning. A missing file gets none, because
    /// retention may have just deleted it.
    pub(super) fn ok_or_warn<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && error.kind() != io::ErrorKind::NotFound
        {
            self.has_io_error |= error.kind() != io::ErrorKind::InvalidData;
            self.note(path, &format!("cannot be read to its end: {error}"));
        }
        result.ok()
    }

    /// Returns the warnings that have not been returned before.
    pub fn take(&mut self) -> Vec<String> {
        let unreported = self.notes.iter_mut().filter(|(_, note)| !note.is_empty());
        unreported.map(|(path, note)| format!("{path} {}", std::mem::take(note))).collect()
    }
}
