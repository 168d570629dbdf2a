//! The handle through which a session waits for the answer to its request.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{ApprovalRequest, Choice, PENDING, Scope};
use crate::base::{crypto, files};

const ALIVE: &str = "alive";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TicketStatus {
    Pending,
    /// The request was approved before it expired. The session decides how long the approval lasts.
    Approved(Scope),
    Denied,
    Expired,
}

/// A submitted request. Dropping the ticket withdraws the request and removes its files.
#[derive(Debug)]
pub struct Ticket {
    file: PathBuf,
    expires_ms: u64,
    _folder: Arc<Folder>,
}

impl Ticket {
    pub(super) fn issue(folder: Arc<Folder>, request: &ApprovalRequest) -> io::Result<Self> {
        let id = &request.id;
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(io::Error::other("its id is malformed"));
        }
        let file = folder.path.join(id).with_extension(PENDING);
        // The file is not synced to disk, because a request is void once its process is gone.
        let draft = file.with_extension("tmp");
        let written = files::private_options()
            .write(true)
            .create_new(true)
            .open(&draft)
            .and_then(|mut out| out.write_all(&serde_json::to_vec(request)?))
            .and_then(|()| fs::rename(&draft, &file));
        let _ = fs::remove_file(draft);
        written.map(|()| Self { file, expires_ms: request.expires_ms, _folder: folder })
    }

    /// Returns the request's status. Once that is not `Pending`, it never changes again.
    pub fn status(&self, now_ms: u64) -> TicketStatus {
        if now_ms >= self.expires_ms {
            let _ = fs::remove_file(&self.file);
        } else if self.file.exists() {
            return TicketStatus::Pending;
        }
        match Choice::all().find(|choice| self.file.with_extension(choice.word()).exists()) {
            Some(Choice::Allow(scope)) => TicketStatus::Approved(scope),
            Some(Choice::Deny) => TicketStatus::Denied,
            None => TicketStatus::Expired,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        for ending in std::iter::once(PENDING).chain(Choice::all().map(Choice::word)) {
            let _ = fs::remove_file(self.file.with_extension(ending));
        }
    }
}

/// The folder that holds one process's requests. The operating system releases its lock when the
/// process ends, even after a crash.
#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    _alive: File,
}

impl Folder {
    pub fn create(root: &Path) -> io::Result<Self> {
        let path = root.join(crypto::random_hex::<8>().map_err(io::Error::other)?);
        Ok(Self { _alive: files::lock(&path.join(ALIVE), super::LOCK_TIMEOUT)?, path })
    }

    pub fn has_owner(path: &Path) -> io::Result<bool> {
        match files::if_present(File::open(path.join(ALIVE)))?.map(|file| file.try_lock_shared()) {
            Some(Err(TryLockError::WouldBlock)) => Ok(true),
            Some(Err(TryLockError::Error(error))) => Err(error),
            Some(Ok(())) | None => Ok(false),
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
