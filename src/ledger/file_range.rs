//! The part of one receipts file that a reader is to read.

use std::path::PathBuf;
use std::sync::Arc;

use super::folder;
use crate::config::ServerState;

#[derive(Clone)]
pub struct Part {
    pub state: Arc<ServerState>,
    pub name: String,
    pub start: u64,
    pub end: u64,
    pub earliest_ms: u64,
    pub latest_ms: u64,
}

impl Part {
    pub fn path(&self) -> PathBuf {
        self.state.dir.join(&self.name)
    }

    /// Whether a call that has no outcome in this part may have one later.
    pub fn goes_on(&self) -> bool {
        let path = self.path();
        folder::is_held(&path) || path.metadata().is_ok_and(|file| file.len() > self.end)
    }
}
