//! Who may act: the controller's identity, the authority epoch and the operator's halt.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::StateFile;
use crate::base::{Context, Result, clock, crypto, encoding, files};
use crate::config::Home;
use crate::json;

const CONTROLLER_FILE: &str = "controller.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Controller {
    id: String,
    established_at: u64,
}

/// The UUID of a state directory, made on first use.
pub fn controller_id(state_dir: &Path) -> Result<String> {
    let mut file = StateFile::<Controller>::open(state_dir.join(CONTROLLER_FILE))?;
    if file.get().id.is_empty() {
        let id = new_uuid()?;
        file.update(|controller| {
            if controller.id.is_empty() {
                *controller = Controller { id, established_at: clock::unix_ms() };
            }
        })?;
    }
    Ok(file.get().id.clone())
}

/// The UUID if there is one, for a reader that must write nothing.
pub fn stored_controller_id(state_dir: &Path) -> Option<String> {
    let bytes = std::fs::read(state_dir.join(CONTROLLER_FILE)).ok()?;
    json::decode::<Controller>(&bytes).ok().map(|it| it.id).filter(|id| !id.is_empty())
}

fn new_uuid() -> Result<String> {
    let mut bytes = crypto::random::<16>()?;
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| encoding::hex(&bytes[group])).join("-"))
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Authority {
    pub epoch: u64,
    last_bumped_at: u64,
    /// The operator has let older sessions into this epoch.
    resumed: bool,
    /// The Go tool keeps more in this file.
    #[serde(flatten)]
    other: serde_json::Map<String, serde_json::Value>,
}

impl Authority {
    pub fn open(state_dir: &Path) -> Result<StateFile<Self>> {
        StateFile::open(state_dir.join("authority.json"))
    }

    /// Returns the new epoch.
    pub fn bump(&mut self) -> u64 {
        self.epoch = self.epoch.wrapping_add(1);
        self.last_bumped_at = clock::unix_ms();
        self.resumed = false;
        self.epoch
    }

    pub fn resume(&mut self) {
        self.resumed = self.epoch > 0;
    }

    pub fn admits(&self, session_epoch: u64) -> bool {
        session_epoch >= self.epoch || self.resumed
    }
}

/// A halt is a file that exists, so no damage to its content can lift it. The one in the home
/// also stops servers that have no state yet.
pub struct Halt {
    of_server: PathBuf,
    of_all: PathBuf,
    /// A copy of `of_all`, by which `resume` exempts one server from that halt alone.
    exemption: PathBuf,
}

impl Halt {
    pub fn new(home: &Home, state_dir: &Path) -> Self {
        Self {
            of_server: state_dir.join("halt"),
            of_all: Self::of_all(home),
            exemption: state_dir.join("resumed"),
        }
    }

    pub fn is_set(&self) -> bool {
        let may_exist = |path: &Path| {
            files::if_present(path.symlink_metadata()).map_or(true, |found| found.is_some())
        };
        let is_exempt = || match (std::fs::read(&self.of_all), std::fs::read(&self.exemption)) {
            (Ok(halt), Ok(exemption)) => !halt.is_empty() && halt == exemption,
            _ => false,
        };
        may_exist(&self.of_server) || may_exist(&self.of_all) && !is_exempt()
    }

    pub fn set(&self) -> Result<()> {
        write_marker(&self.of_server)
    }

    pub fn lift(&self) -> Result<()> {
        if let Ok(halt) = std::fs::read(&self.of_all) {
            files::replace(&self.exemption, &halt).cannot("write", &self.exemption)?;
        }
        files::delete(&self.of_server).map(drop)
    }

    pub fn set_for_all(home: &Home) -> Result<()> {
        write_marker(&Self::of_all(home))
    }

    pub fn lift_for_all(home: &Home) -> Result<()> {
        files::delete(&Self::of_all(home)).map(drop)
    }

    fn of_all(home: &Home) -> PathBuf {
        home.path().join("halt")
    }
}

fn write_marker(path: &Path) -> Result<()> {
    let content = format!("{} {}\n", clock::rfc3339(clock::unix_ms()), crypto::random_hex::<8>()?);
    // A full disk can still hold an empty file.
    files::replace(path, content.as_bytes())
        .or_else(|_| files::private_options().append(true).create(true).open(path).map(drop))
        .cannot("write", path)
}
