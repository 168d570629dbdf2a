//! One thing that the standard library's sockets lack.

use std::net::TcpStream;

/// Whether the peer has neither sent anything nor closed. It does not wait.
#[cfg(target_os = "linux")]
pub fn is_quiet(socket: &TcpStream) -> bool {
    use std::ffi::c_int;
    use std::os::fd::AsRawFd;
    unsafe extern "C" {
        fn recv(fd: c_int, buffer: *mut u8, length: usize, flags: c_int) -> isize;
    }
    const MSG_DONTWAIT: c_int = 0x40;
    // SAFETY: the kernel writes at most the one byte that the pointer and the length describe.
    let received = unsafe { recv(socket.as_raw_fd(), &mut 0, 1, MSG_DONTWAIT) };
    received < 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

#[cfg(not(target_os = "linux"))]
pub fn is_quiet(socket: &TcpStream) -> bool {
    let peeked = socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [0]));
    peeked.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        && socket.set_nonblocking(false).is_ok()
}
