//! Making a socket's write timeout hold.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Instant;

const PIECE_BYTES: usize = 256 * 1024;

/// The peer must take each piece within the timeout. To the system, a write that times out half
/// done is no error, and the next one would wait all over again.
pub struct Impatient<'a>(pub &'a TcpStream);

impl Write for Impatient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (piece, started) = (&bytes[..bytes.len().min(PIECE_BYTES)], Instant::now());
        let written = self.0.write(piece)?;
        // A signal also cuts a write short.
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
