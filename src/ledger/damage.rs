//! What a reader has had to leave out.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// One sentence for each file.
#[derive(Default)]
pub struct Damage {
    notes: BTreeMap<String, String>,
    /// The system failed to read a file, so records that may be sound were left out.
    pub has_io_error: bool,
}

impl Damage {
    pub(super) fn bad_line(&mut self, path: &Path) {
        let note =
            "has lines that cannot be read, which are left out; `mcp-guardian verify` says more";
        self.note(path, note);
    }

    fn note(&mut self, path: &Path, note: &str) {
        self.notes.entry(path.display().to_string()).or_insert_with(|| note.to_owned());
    }

    /// A file that retention has just deleted is no damage.
    pub(super) fn unless_ok<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && error.kind() != io::ErrorKind::NotFound
        {
            self.has_io_error |= error.kind() != io::ErrorKind::InvalidData;
            self.note(path, &format!("cannot be read to its end: {error}"));
        }
        result.ok()
    }

    /// The sentences not yet taken.
    pub fn take(&mut self) -> Vec<String> {
        let untold = self.notes.iter_mut().filter(|(_, note)| !note.is_empty());
        untold.map(|(path, note)| format!("{path} {}", std::mem::take(note))).collect()
    }
}
