//! What the standard library lacks. The only `unsafe` code of the program.

#![allow(unsafe_code)]

#[cfg(any(target_env = "musl", test))]
mod allocator;
#[cfg(feature = "no-backtrace")]
mod backtrace;
#[cfg(any(target_env = "musl", test))]
mod copy;
pub mod paths;
pub mod process;
pub mod sandbox;
pub mod signals;
pub mod sockets;
pub mod turns;
