//! Threads that take turns at stdin: input wakes one of them, and nobody else until it says so.

#[cfg(not(target_os = "linux"))]
pub use elsewhere::Turns;
#[cfg(target_os = "linux")]
pub use linux::Turns;

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::c_int;
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    /// Room for a `struct epoll_event` in either of its layouts. Both start with the flags.
    #[repr(C, align(8))]
    struct Event([u32; 4]);

    unsafe extern "C" {
        fn epoll_create1(flags: c_int) -> c_int;
        fn epoll_ctl(epoll: c_int, operation: c_int, fd: c_int, event: *mut Event) -> c_int;
        fn epoll_wait(epoll: c_int, events: *mut Event, count: c_int, timeout_ms: c_int) -> c_int;
    }

    const EPOLL_CLOEXEC: c_int = 0o2000000;
    const EPOLL_CTL_ADD: c_int = 1;
    const EPOLL_CTL_MOD: c_int = 3;
    const EPOLLIN: u32 = 1;
    const EPOLLONESHOT: u32 = 1 << 30;

    pub struct Turns(OwnedFd);

    impl Turns {
        /// `None` if stdin is a plain file, for which nobody waits.
        pub fn at_stdin() -> Option<Self> {
            // SAFETY: the call takes no pointers, and a new descriptor has no other owner.
            let turns = unsafe {
                let fd = epoll_create1(EPOLL_CLOEXEC);
                (fd >= 0).then(|| Self(OwnedFd::from_raw_fd(fd)))?
            };
            turns.watch(EPOLL_CTL_ADD).then_some(turns)
        }

        /// Waits until there is input, or its end, and the turn is free.
        pub fn take(&self) {
            // SAFETY: the kernel writes at most one event. Only a signal makes the call fail.
            while unsafe { epoll_wait(self.0.as_raw_fd(), &mut Event([0; 4]), 1, -1) } < 1 {}
        }

        pub fn pass_on(&self) {
            self.watch(EPOLL_CTL_MOD);
        }

        fn watch(&self, operation: c_int) -> bool {
            let mut event = Event([EPOLLIN | EPOLLONESHOT, 0, 0, 0]);
            // SAFETY: the kernel only reads the event, which outlives the call.
            unsafe { epoll_ctl(self.0.as_raw_fd(), operation, 0, &mut event) == 0 }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    pub struct Turns;

    impl Turns {
        pub fn at_stdin() -> Option<Self> {
            None
        }

        pub fn take(&self) {}

        pub fn pass_on(&self) {}
    }
}
