//! The TCP transport that we give ureq. It sends a request in two system calls, where ureq's takes
//! five.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, LazyBuffers, NextTimeout, ShutdownHandle, Transport,
};

use super::failure::is_cut;
use crate::http::deadline_writer::DeadlineWriter;
use crate::sys::sockets::is_quiet;

/// The size of the input buffer, which also limits a response's headers, as in Node.
pub const BUFFER_BYTES: usize = 16 * 1024;

#[derive(Debug)]
pub struct TcpTransport {
    socket: Arc<TcpStream>,
    buffers: LazyBuffers,
    /// Output is held until the body is written too, so that the server wakes only once.
    unsent: Vec<u8>,
    read_timeout: Option<Duration>,
    write_timeout: Option<Duration>,
    has_just_read: bool,
    is_cut: bool,
}

impl TcpTransport {
    /// Tries the addresses in turn. Each but the last gets half of the time that is left.
    pub fn connect(details: &ConnectionDetails<'_>) -> Result<Self, Error> {
        let (started, mut addresses) = (Instant::now(), details.addrs.iter());
        let socket = loop {
            let address = addresses.next().ok_or(Error::HostNotFound)?;
            let left = details.timeout.after.saturating_sub(started.elapsed());
            let share = if addresses.len() == 0 { left } else { left / 2 };
            match TcpStream::connect_timeout(address, share.max(Duration::from_millis(1))) {
                Err(_) if addresses.len() > 0 => {}
                connected => break Arc::new(connected.map_err(|it| failure(it, details.timeout))?),
            }
        };
        socket.set_nodelay(true)?;
        (details.register_shutdown)(Arc::downgrade(&socket) as Weak<dyn ShutdownHandle>)?;
        Ok(Self {
            socket,
            buffers: LazyBuffers::new(BUFFER_BYTES, details.config.output_buffer_size()),
            unsent: Vec::new(),
            read_timeout: None,
            write_timeout: None,
            has_just_read: false,
            is_cut: false,
        })
    }

    /// Sends the held output. A server may refuse a request and close before it has read the body;
    /// the rest is then dropped, so that we can read the refusal. This must happen below TLS, which
    /// would treat the failed write as fatal.
    fn send_unsent(&mut self, timeout: NextTimeout) -> Result<(), Error> {
        if !self.is_cut && !self.unsent.is_empty() {
            let limit = limit(timeout.for_write())?;
            if std::mem::replace(&mut self.write_timeout, limit) != limit {
                self.socket.set_write_timeout(limit)?;
            }
            match DeadlineWriter(&self.socket).write_all(&self.unsent) {
                Err(error) if is_cut(error.kind()) => self.is_cut = true,
                sent => sent.map_err(|error| failure(error, timeout.for_write()))?,
            }
        }
        self.unsent.clear();
        Ok(())
    }
}

impl Transport for TcpTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        if self.unsent.len() < 4 * BUFFER_BYTES { Ok(()) } else { self.send_unsent(timeout) }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.send_unsent(timeout)?;
        self.unsent.shrink_to(BUFFER_BYTES);
        let limit = limit(timeout.for_read())?;
        if std::mem::replace(&mut self.read_timeout, limit) != limit {
            // macOS refuses this once the peer has closed, and then the read does not wait.
            let _ = self.socket.set_read_timeout(limit);
        }
        let amount = loop {
            match (&*self.socket).read(self.buffers.input_append_buf()) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => break read.map_err(|error| failure(error, timeout.for_read()))?,
            }
        };
        self.buffers.input_appended(amount);
        self.has_just_read = true;
        Ok(amount > 0)
    }

    /// Whether the connection can be reused. ureq asks when it pools a connection and again when it
    /// takes it out, and only the second answer matters.
    fn is_open(&mut self) -> bool {
        !self.is_cut && (std::mem::take(&mut self.has_just_read) || is_quiet(&self.socket))
    }
}

fn limit(timeout: NextTimeout) -> Result<Option<Duration>, Error> {
    if timeout.after.is_zero() {
        return Err(Error::Timeout(timeout.reason));
    }
    Ok(timeout.not_zero().map(|limit| *limit))
}

fn failure(error: io::Error, timeout: NextTimeout) -> Error {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => Error::Timeout(timeout.reason),
        _ => error.into(),
    }
}
