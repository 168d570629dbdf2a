//! Notes in the guardian's home with which `unwrap` restores an entry byte for byte.
//!
//! A note is named by a hash of the entry and its profile, so it no longer applies once either
//! has been edited. It holds only what `wrap` took out.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::base::crypto::short_hash;
use crate::base::{Context, Result, files};
use crate::config::{Home, file_text};
use crate::syntax::jsonc::Splice;

pub fn path(home: &Home, entry: &str, profile: &str) -> PathBuf {
    let name = short_hash([entry, profile].concat().as_bytes(), 16);
    home.path().join("wrapped").join(name + ".json")
}

pub fn read(path: &Path) -> Option<Vec<Splice>> {
    serde_json::from_str(&file_text(path).ok()?).ok()
}

/// Writes a note without syncing it. If a power cut loses it, `unwrap` works from the entry itself.
pub fn write(path: &Path, splices: &[Splice]) -> Result<()> {
    files::create_private_dir(files::directory_of(path)).cannot("write", path)?;
    let file = files::private_options().write(true).create(true).truncate(true).open(path);
    file.and_then(|mut file| file.write_all(&serde_json::to_vec(splices)?)).cannot("write", path)
}
