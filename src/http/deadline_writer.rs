//! Enforces a socket's write timeout.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Instant;

const PIECE_BYTES: usize = 256 * 1024;

/// A writer whose peer must accept each piece within the socket's write timeout. The system reports
/// a write that timed out halfway as a success, and the next write would start the wait again.
pub struct DeadlineWriter<'a>(pub &'a TcpStream);

impl Write for DeadlineWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (piece, started) = (&bytes[..bytes.len().min(PIECE_BYTES)], Instant::now());
        let written = self.0.write(piece)?;
        // A signal can also cause a short write, so the elapsed time decides.
        if written < piece.len()
            && self.0.write_timeout()?.is_some_and(|it| started.elapsed() > it / 2)
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
