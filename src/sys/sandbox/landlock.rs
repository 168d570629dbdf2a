//! The Landlock system calls.

use std::ffi::{CString, c_char, c_int, c_long, c_ulong};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::base::{Context, Error, Result};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn prctl(option: c_int, ...) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
}

const CREATE_RULESET: c_long = 444;
const ADD_RULE: c_long = 445;
const RESTRICT_SELF: c_long = 446;
const ASK_VERSION: c_ulong = 1;
const RULE_PATH_BENEATH: c_ulong = 1;
const PR_SET_NO_NEW_PRIVS: c_int = 38;
const O_CLOEXEC: c_int = 0o2_000_000;
const O_PATH: c_int = 0o10_000_000;
const NONE: c_ulong = 0;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICES: u64 = 1 << 6 | 1 << 11;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEVICE: u64 = 1 << 15;
pub const CONNECT_TO_SOCKET: u64 = 1 << 16;
/// The rights that apply to a file. The kernel accepts the others only on a folder.
const FILE_RIGHTS: u64 =
    EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE | CONNECT_TO_SOCKET;

pub const READ: u64 = EXECUTE | READ_FILE | READ_DIR;
/// Every right except making device nodes: a node for the disk would bypass every other rule.
pub const WRITE: u64 = !MAKE_DEVICES;

const BIND_AND_CONNECT_TCP: u64 = 0b11;
const BIND_AND_SEND_UDP: u64 = 0b1100;
const ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;

/// The kinds of access that are denied unless a rule grants them. An older kernel accepts fields
/// that it does not know if they are zero.
#[repr(C)]
#[derive(Debug, PartialEq)]
struct Handled {
    files: u64,
    network: u64,
    scoped: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    rights: u64,
    descriptor: c_int,
}

pub struct Ruleset {
    descriptor: OwnedFd,
    handled_files: u64,
}

impl Handled {
    /// Selects everything that this version of Landlock can deny.
    fn by(version: c_long, allows_network: bool) -> Result<Self> {
        let (needed, linux, what) =
            if allows_network { (3, "6.2", "file rules") } else { (4, "6.7", "`network: false`") };
        if version < needed {
            return Err(Error::new(format!(
                "this kernel has Landlock {version}; Landlock {needed} (Linux {linux}) is the first to enforce {what}"
            )));
        }
        let since = |first, rights| if version >= first { rights } else { 0 };
        let network = BIND_AND_CONNECT_TCP | since(10, BIND_AND_SEND_UDP);
        Ok(Self {
            files: (IOCTL_DEVICE - 1) | since(5, IOCTL_DEVICE) | since(9, CONNECT_TO_SOCKET),
            network: if allows_network { 0 } else { network },
            scoped: since(6, ABSTRACT_SOCKETS_AND_SIGNALS),
        })
    }
}

impl Ruleset {
    pub fn new(allows_network: bool) -> Result<Self> {
        // SAFETY: with this flag the kernel reads no memory.
        let version = checked(unsafe { syscall(CREATE_RULESET, NONE, NONE, ASK_VERSION) })
            .context(|| "Landlock is missing, absent from the `lsm=` boot option, or barred by a container")?;
        let handled = Handled::by(version, allows_network)?;
        // SAFETY: the pointer and the size are those of a live value in the kernel's layout.
        let created =
            unsafe { syscall(CREATE_RULESET, &raw const handled, size_of::<Handled>(), NONE) };
        let descriptor = checked(created).context(|| "the kernel refused the rules")?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor as c_int) };
        Ok(Self { descriptor, handled_files: handled.files })
    }

    /// Grants the rights on a file, or on a folder and everything in it.
    pub fn grant(&self, path: &Path, rights: u64) -> io::Result<()> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the path ends in NUL. `OpenOptions` would mask `O_PATH` out under musl.
        let opened = checked(unsafe { open(path.as_ptr(), O_PATH | O_CLOEXEC) }.into())?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(opened as c_int) };
        let possible = if file.metadata()?.is_dir() { u64::MAX } else { FILE_RIGHTS };
        let rights = rights & possible & self.handled_files;
        let rule = PathBeneath { rights, descriptor: file.as_raw_fd() };
        let ruleset = c_long::from(self.descriptor.as_raw_fd());
        // SAFETY: the pointer is to a live value in the layout that this type of rule has.
        checked(unsafe { syscall(ADD_RULE, ruleset, RULE_PATH_BENEATH, &raw const rule, NONE) })
            .map(drop)
    }

    pub fn enforce_on(self, command: &mut Command) {
        let restrict = move || {
            // SAFETY: takes only numbers.
            checked(unsafe { prctl(PR_SET_NO_NEW_PRIVS, 1 as c_ulong, NONE, NONE, NONE) }.into())?;
            let ruleset = c_long::from(self.descriptor.as_raw_fd());
            // SAFETY: takes only numbers, and this closure keeps the descriptor open.
            checked(unsafe { syscall(RESTRICT_SELF, ruleset, NONE) }).map(drop)
        };
        // SAFETY: between fork and exec it makes two system calls, and neither locks nor allocates.
        unsafe { command.pre_exec(restrict) };
    }
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_would_enforce_only_part_of_the_rules_is_refused() {
        assert!(Handled::by(2, true).unwrap_err().to_string().contains("Linux 6.2"));
        assert!(Handled::by(3, false).unwrap_err().to_string().contains("Linux 6.7"));
        assert_eq!(Handled::by(3, true), Ok(Handled { files: 0x7fff, network: 0, scoped: 0 }));
        assert_eq!(Handled::by(4, false), Ok(Handled { files: 0x7fff, network: 3, scoped: 0 }));
    }
}
