//! A server's trusted tool definitions and instructions: those first seen, and those approved
//! since.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::file::StateFile;
use crate::base::{Result, encoding};

/// The limit on older trusted versions of one tool. Past it, the oldest needs approval again.
const MAX_OLDER_VERSIONS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pins {
    pub instructions: Option<Pin>,
    pub tools: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The newest trusted version.
    pub trusted: Version,
    /// Other trusted versions, such as that of another project. The newest comes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub older: Vec<Version>,
    /// The version that the server listed last, if it is not trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Version>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub hash: String,
    /// The definition as the server sent it, with secrets redacted. Absent instructions are `null`.
    /// It is empty if the file had room only for the hash.
    pub json: String,
}

impl Pin {
    pub fn trusted_versions(&self) -> impl Iterator<Item = &Version> {
        std::iter::once(&self.trusted).chain(&self.older)
    }
}

impl Pins {
    pub fn open(state_dir: &Path) -> Result<StateFile<Self>> {
        StateFile::open(state_dir.join("pins.json"))
    }

    /// Returns a tool's pin. In all of these methods, a `tool` of `None` means the server's
    /// instructions.
    pub fn get(&self, tool: Option<&str>) -> Option<&Pin> {
        tool.map_or(self.instructions.as_ref(), |tool| self.tools.get(tool))
    }

    /// Records the untrusted version that the server listed last. `None` means that it listed a
    /// trusted one.
    pub fn note_changed(&mut self, tool: Option<&str>, changed: Option<Version>) {
        if let Some(pin) = self.get_mut(tool) {
            pin.changed = changed;
        }
    }

    fn get_mut(&mut self, tool: Option<&str>) -> Option<&mut Pin> {
        tool.map_or(self.instructions.as_mut(), |tool| self.tools.get_mut(tool))
    }

    pub fn all(&self) -> impl Iterator<Item = (Option<&str>, &Pin)> {
        let tools = self.tools.iter().map(|(name, pin)| (Some(name.as_str()), pin));
        self.instructions.iter().map(|pin| (None, pin)).chain(tools)
    }

    /// Adds a trusted version. It becomes the newest only if the server listed it last, so that a
    /// late approval never moves a pin back.
    pub fn trust(&mut self, tool: Option<&str>, version: Version) {
        let Some(pin) = self.get_mut(tool) else {
            let pin = Pin { trusted: version, older: Vec::new(), changed: None };
            match tool {
                Some(tool) => drop(self.tools.insert(tool.to_owned(), pin)),
                None => self.instructions = Some(pin),
            }
            return;
        };
        let is_newest = pin.changed.take_if(|changed| changed.hash == version.hash).is_some();
        if pin.trusted_versions().all(|known| known.hash != version.hash) {
            let older =
                if is_newest { std::mem::replace(&mut pin.trusted, version) } else { version };
            pin.older.insert(0, older);
            pin.older.truncate(MAX_OLDER_VERSIONS);
        }
    }

    /// The hash of the newest trusted versions, if there are any.
    pub fn fingerprint(&self) -> Option<String> {
        self.all().next()?;
        let hasher =
            self.all().fold(Sha256::new(), |it, (_, pin)| it.chain_update(&pin.trusted.hash));
        Some(encoding::hex(&hasher.finalize()))
    }
}
