//! Builds the index entry of a file that its own writer did not sign to the end.

use std::fs::File;
use std::io;
use std::path::Path;

use super::audit::hash_from;
use super::index::{FileEntry, Index};
use super::lines::Lines;
use super::{folder, go};
use crate::base::{Context, Result};

/// Adds the Go tool's files to a new index. From then on `verify` detects an added file and any
/// change, even to members that the Go tool's hashes leave out.
pub fn index_unsigned_files(dir: &Path, index: &mut Index) -> Result<()> {
    for file in folder::list(dir)? {
        let path = dir.join(&file.name);
        if folder::has_header(&path) {
            continue;
        }
        let mut entry = FileEntry::unsigned(&file.name);
        let sealed = seal(&path, &mut entry, &mut |line| {
            let receipt = go::GoReceipt::parse(line)?;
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

/// Returns a line's time, and whether it is a call.
type ReadLine<'a> = &'a mut dyn FnMut(&[u8]) -> Option<(u64, bool)>;

/// Syncs the file, and extends the entry over the rest of it: the calls, the newest time and the
/// hash.
pub fn seal(path: &Path, entry: &mut FileEntry, read: ReadLine) -> io::Result<()> {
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
