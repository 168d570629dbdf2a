//! Splits a stream into messages, one on each line.

use std::io::{self, BufRead, BufReader, Read};

use super::EnvelopeExtractor;

const READ_BUFFER_BYTES: usize = 64 * 1024;
/// A stream keeps a buffer up to this size between messages, and frees a larger one.
pub const RETAINED_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub enum Frame<'a> {
    /// One message without its line end, not yet checked in any way.
    Whole(&'a [u8]),
    /// The envelope of a message that exceeds the size limit, from an [`EnvelopeExtractor`].
    Oversized(&'a [u8]),
}

pub struct LineReader<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: Read> LineReader<R> {
    /// `limit` is the size of the largest message, without its line end.
    pub fn new(input: R, limit: usize) -> Self {
        Self { input: BufReader::with_capacity(READ_BUFFER_BYTES, input), line: Vec::new(), limit }
    }

    /// Hands the next line to `take`, and returns false at the end of the stream.
    pub fn read(&mut self, take: impl FnOnce(Frame<'_>)) -> io::Result<bool> {
        self.line.clear();
        if self.extend_line(self.limit + "\r\n".len())? == 0 {
            return Ok(false);
        }
        let message = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        let message = message.strip_suffix(b"\r").unwrap_or(message);
        if message.len() <= self.limit {
            take(Frame::Whole(message));
        } else {
            take(Frame::Oversized(&self.extract_envelope()?));
        }
        if self.line.capacity() > RETAINED_BYTES {
            self.line = Vec::new();
        }
        Ok(true)
    }

    /// Whether the next `read` can finish without waiting.
    pub fn has_line(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    fn extend_line(&mut self, most_bytes: usize) -> io::Result<usize> {
        (&mut self.input).take(most_bytes as u64).read_until(b'\n', &mut self.line)
    }

    fn extract_envelope(&mut self) -> io::Result<Vec<u8>> {
        let mut extractor = EnvelopeExtractor::default();
        loop {
            extractor.feed(&self.line);
            if self.line.last().is_none_or(|&last| last == b'\n') {
                return Ok(extractor.finish());
            }
            self.line.clear();
            self.extend_line(READ_BUFFER_BYTES)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_around_the_size_of_the_retained_buffer_stay_whole() {
        let lengths =
            [RETAINED_BYTES - 1, RETAINED_BYTES, 3, RETAINED_BYTES + 1, 3 * RETAINED_BYTES];
        let input = lengths.map(|length| "x".repeat(length)).join("\n");
        let (mut reader, mut seen) =
            (LineReader::new(input.as_bytes(), 3 * RETAINED_BYTES), Vec::new());
        let mut note = |frame: Frame<'_>| {
            if let Frame::Whole(line) = frame {
                seen.push(line.len());
            }
        };
        while reader.read(&mut note).unwrap() {}
        assert_eq!(seen, lengths);
    }

    #[test]
    fn a_line_past_the_limit_does_not_disturb_the_next() {
        let input = "12345678\r\n123456789\n{\"id\":1,\"x\":[[[[1]]]]}\nlast";
        let mut reader = LineReader::new(input.as_bytes(), 8);
        let mut seen = Vec::new();
        let mut note = |frame: Frame<'_>| {
            seen.push(match frame {
                Frame::Whole(line) => String::from_utf8_lossy(line).into_owned(),
                Frame::Oversized(_) => "oversized".to_owned(),
            });
        };
        while reader.read(&mut note).unwrap() {}
        assert_eq!(seen, ["12345678", "oversized", "oversized", "last"]);
    }
}
