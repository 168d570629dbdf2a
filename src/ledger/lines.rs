//! Reads the complete lines of a file, forwards or backwards. A last line without a line feed is
//! skipped: it is still being written, or was torn by a crash.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::Path;

/// Our lines stay under 64 KiB. The Go tool's hold whole arguments.
const MAX_LINE_BYTES: usize = 64 << 20;
const CHUNK_BYTES: usize = 16 << 10;

pub struct Lines {
    reader: BufReader<Take<File>>,
    line: Vec<u8>,
    /// Where the next line starts.
    pub offset: u64,
}

impl Lines {
    pub fn open(path: &Path, bytes: Range<u64>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(bytes.start))?;
        let file = file.take(bytes.end.saturating_sub(bytes.start));
        let reader = BufReader::with_capacity(CHUNK_BYTES, file);
        Ok(Self { reader, line: Vec::new(), offset: bytes.start })
    }

    /// The line's offset, and the line with its line feed.
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        self.line.clear();
        (&mut self.reader).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut self.line)?;
        if self.line.last() != Some(&b'\n') {
            return if self.line.len() < MAX_LINE_BYTES { Ok(None) } else { Err(too_long()) };
        }
        let start = self.offset;
        self.offset += self.line.len() as u64;
        Ok(Some((start, &self.line)))
    }
}

/// The line that starts at `offset`. It is empty if there is no whole one.
pub fn line_at(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let mut lines = Lines::open(path, offset..u64::MAX)?;
    Ok(lines.next()?.map(|(_, line)| line.to_vec()).unwrap_or_default())
}

pub struct LinesBackwards {
    file: File,
    /// The bytes from `start` on, of which the first `unread` have not been given out.
    buffer: Vec<u8>,
    start: u64,
    unread: usize,
}

impl LinesBackwards {
    pub fn open(path: &Path, end: u64) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, buffer: Vec::new(), start: end, unread: 0 })
    }

    /// The line's offset, and the line with its line feed.
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        loop {
            let end = self.unread;
            match last_line_feed(&self.buffer[..end.saturating_sub(1)]) {
                Some(feed) => self.unread = feed + 1,
                None if self.start > 0 => {
                    self.read_earlier()?;
                    continue;
                }
                None if end == 0 => return Ok(None),
                None => self.unread = 0,
            }
            if self.buffer[end - 1] == b'\n' {
                return Ok(Some((self.start + self.unread as u64, &self.buffer[self.unread..end])));
            }
        }
    }

    fn read_earlier(&mut self) -> io::Result<()> {
        if self.unread >= MAX_LINE_BYTES {
            return Err(too_long());
        }
        // Doubling keeps the cost of a long line linear.
        let length = self.start.min(CHUNK_BYTES.max(self.unread) as u64) as usize;
        self.buffer.resize(length + self.unread, 0);
        self.buffer.copy_within(..self.unread, length);
        (self.start, self.unread) = (self.start - length as u64, self.buffer.len());
        self.file.seek(SeekFrom::Start(self.start))?;
        self.file.read_exact(&mut self.buffer[..length])
    }
}

/// Finds the last line feed. It tests a block at a time without a branch, so that the search is
/// vectorised.
fn last_line_feed(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 32;
    let has_none = |block: &&[u8; BLOCK]| block.iter().fold(true, |all, &it| all & (it != b'\n'));
    let passed = bytes.as_rchunks().1.iter().rev().take_while(has_none).count() * BLOCK;
    bytes[..bytes.len() - passed].iter().rposition(|&byte| byte == b'\n')
}

fn too_long() -> io::Error {
    let cause = format!("a line is longer than the limit of {MAX_LINE_BYTES} bytes");
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
