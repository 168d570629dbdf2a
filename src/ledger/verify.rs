//! Whether a state directory holds exactly the receipts that its index has signed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use serde::Serialize;

use super::audit::{Audit, audit};
use super::chain::{self, FORMAT};
use super::decode::read_source;
use super::folder;
use super::index::{FileEntry, FileState, INDEX_FILE, Index};
use super::keys::PublicKey;
use super::marker::Marker;
use crate::base::clock::rfc3339;
use crate::base::crypto::Hash;
use crate::base::{Context, Error, Result};
use crate::config::{Home, ServerState};

/// Checks any number of servers.
pub struct Verifier {
    home: Home,
    /// Given by the user, who then expects a signed ledger. Otherwise the home's keys count.
    keys: Vec<PublicKey>,
    /// The anchors not found yet.
    pub anchors: Vec<Hash>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub server: String,
    pub files: u64,
    pub records: u64,
    pub calls: u64,
    /// Files that the Go tool wrote.
    pub unsigned_files: u64,
    /// Files that their writer did not close.
    pub crashed_files: u64,
    /// Files that retention has deleted.
    pub deleted_files: u64,
    /// The hash to keep elsewhere, for `--anchor`.
    pub head: Option<String>,
    pub public_key: Option<String>,
    /// Signs of tampering: at most one for each file, oldest file first.
    pub problems: Vec<Finding>,
    pub notes: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl Verdict {
    pub fn is_intact(&self) -> bool {
        self.problems.is_empty()
    }

    /// There was nothing to verify.
    pub fn is_empty(&self) -> bool {
        self.is_intact() && self.files + self.deleted_files == 0
    }

    fn problem(&mut self, file: &str, message: impl Into<String>) {
        self.problems.push(Finding { file: file.to_owned(), line: None, message: message.into() });
    }

    fn note(&mut self, file: &str, message: impl Into<String>) {
        self.notes.push(Finding { file: file.to_owned(), line: None, message: message.into() });
    }
}

impl Verifier {
    pub fn new(home: &Home, keys: impl IntoIterator<Item = PublicKey>) -> Self {
        Self { home: home.clone(), keys: keys.into_iter().collect(), anchors: Vec::new() }
    }

    /// Safe beside live writers. `on_file` hears the size of each file as it is finished.
    pub fn verify(&mut self, state: &ServerState, on_file: &mut dyn FnMut(u64)) -> Result<Verdict> {
        let mut verdict = Verdict { server: state.id.clone(), ..Verdict::default() };
        // Writers make these in the opposite order, so what we see of one is in the next.
        let marker = Marker::of(&self.home, &state.dir);
        let known = marker.genesis();
        let listed = folder::list(&state.dir)?;
        let text = Index::read_text(&state.dir)?;
        let index = text.as_ref().map(|text| self.trusted_index(&state.dir, text, &mut verdict));
        let index = index.transpose()?;
        let loss = match (&index, &known) {
            (None, Some(_)) => Some("is missing, although this home has signed one here"),
            (Some(Some(index)), Some(known)) if index.genesis != *known => {
                Some("that this home signed here is gone, and another has taken its place")
            }
            _ => None,
        };
        if let Some(loss) = loss {
            let marker = marker.path.display();
            verdict.problem(
                INDEX_FILE,
                format!("the index {loss}. If that was on purpose, delete {marker}"),
            );
        }
        let entries = match index {
            Some(Some(index)) => signed_entries(&state.dir, index, &mut verdict)?,
            None if known.is_none() => self.unsigned_entries(&state.dir, &listed, &mut verdict),
            _ => None,
        };
        let Some(mut entries) = entries else { return Ok(verdict) };
        let mut servers = BTreeSet::new();
        for file in listed {
            servers.insert(read_source(state, &file.name).server.clone());
            if let Some(entry) = entries.remove(&file.name) {
                self.check_file(&state.dir, &entry, &mut verdict)?;
            } else {
                verdict.problem(&file.name, "the index does not name this file: it was added or renamed, or the index was rolled back");
            }
            on_file(file.bytes);
        }
        for entry in entries.values() {
            self.check_file(&state.dir, entry, &mut verdict)?;
        }
        // A copy has whatever name it was given. Its headers say whose it is.
        for server in servers.iter().filter(|server| **server != state.id) {
            verdict.note(INDEX_FILE, format!("it covers receipts of the server `{server}`"));
        }
        verdict.problems.sort_by_key(|finding| folder::start_time(&finding.file));
        Ok(verdict)
    }

    fn trusted_keys(&self) -> Result<Vec<PublicKey>> {
        if self.keys.is_empty() {
            PublicKey::all_of_home(&self.home)
        } else {
            Ok(self.keys.clone())
        }
    }

    /// `None` if the index cannot be trusted.
    fn trusted_index(
        &self,
        dir: &Path,
        text: &[u8],
        verdict: &mut Verdict,
    ) -> Result<Option<Index>> {
        let keys = self.trusted_keys()?;
        if keys.is_empty() {
            return Err(Error::new(format!(
                "this home has no key to check {} with; pass --public-key with keys/ledger.pub from the home that wrote it",
                dir.display()
            )));
        }
        let Some(index) = Index::parse_signed(text) else {
            verdict.problem(INDEX_FILE, "the signature does not match: the index was changed");
            return Ok(None);
        };
        let is_unknown = |signer: &&String| keys.iter().all(|key| key.to_hex() != **signer);
        let unknown = std::iter::once(&index.key).chain(&index.signers).find(is_unknown);
        if let Some(key) = unknown {
            verdict.problem(INDEX_FILE, format!(
                "another key, {key}, has signed the index. Either it is forged, or it needs a --public-key for each home that wrote it"
            ));
            return Ok(None);
        }
        if index.format > FORMAT {
            let dir = dir.display();
            return Err(Error::new(format!("a newer mcp-guardian wrote {dir}; upgrade this one")));
        }
        if let Some(time) = index.broken.map(rfc3339) {
            verdict.problem(
                INDEX_FILE,
                format!(
                    "at {time} a writer found the index changed, rolled back or signed with too many keys"
                ),
            );
        }
        if let Some(time) = index.restarted.map(rfc3339) {
            verdict.note(
                INDEX_FILE,
                format!("this ledger began at {time}, in place of an earlier one that was removed"),
            );
        }
        verdict.head = Some(index.head.clone()).filter(|head| !head.is_empty());
        verdict.public_key = Some(index.key.clone());
        Ok(Some(index))
    }

    /// Without an index, only a directory that the Go tool alone has written is in order.
    fn unsigned_entries(
        &self,
        dir: &Path,
        listed: &[folder::Listed],
        verdict: &mut Verdict,
    ) -> Option<BTreeMap<String, FileEntry>> {
        if listed
            .iter()
            .any(|file| !self.keys.is_empty() || folder::has_header(&dir.join(&file.name)))
        {
            verdict.problem(INDEX_FILE, "the index is missing, so nothing here is signed");
            return None;
        }
        let mut entries = BTreeMap::new();
        for file in listed {
            entries.insert(file.name.clone(), FileEntry::unsigned(&file.name));
        }
        Some(entries)
    }

    fn check_file(&mut self, dir: &Path, entry: &FileEntry, verdict: &mut Verdict) -> Result<()> {
        let (name, path) = (&entry.name, dir.join(&entry.name));
        let is_live = entry.state == FileState::Open && path.is_file() && folder::is_held(&path);
        let anchors = &mut self.anchors;
        let audit = match audit(dir, entry, &mut |hash| anchors.retain(|kept| kept != hash)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if entry.deleted.is_some() || self.latest(dir, name)?.deleted.is_some() {
                    verdict.deleted_files += 1;
                    self.anchors.retain(|anchor| chain::digits(anchor) != entry.head.as_bytes());
                } else {
                    verdict
                        .problem(name, "the index names this file, but it was deleted or renamed");
                }
                return Ok(());
            }
            audit => audit.cannot("read", &path)?,
        };
        verdict.files += 1;
        verdict.records += audit.records;
        verdict.calls += audit.calls;
        verdict.unsigned_files += u64::from(entry.state == FileState::Unsigned);
        if let Some(fault) = &audit.fault {
            let finding =
                Finding { file: name.clone(), line: fault.line, message: fault.what.into() };
            verdict.problems.push(finding);
            return Ok(());
        }
        let has_crashed = match entry.state {
            FileState::Open => !is_live && self.latest(dir, name)?.state != FileState::Closed,
            FileState::Crashed => true,
            FileState::Unsigned => audit.is_torn,
            FileState::Closed => false,
        };
        if has_crashed {
            verdict.crashed_files += 1;
            verdict.note(name, describe_crash(entry, &audit));
        } else if is_live {
            verdict.note(name, "still being written");
        }
        Ok(())
    }

    /// The file's entry as it stands now, after whatever writers did while we were reading.
    fn latest(&self, dir: &Path, name: &str) -> Result<FileEntry> {
        let index = Index::read_signed(dir, &self.trusted_keys()?)?;
        Ok(index.and_then(|index| index.entry(name).cloned()).unwrap_or_default())
    }
}

/// `None` if a page is lost.
fn signed_entries(
    dir: &Path,
    index: Index,
    verdict: &mut Verdict,
) -> Result<Option<BTreeMap<String, FileEntry>>> {
    let (entries, lost_page) = index.latest_entries(dir, &|_| true)?;
    if let Some(page) = &lost_page {
        verdict.problem(page, "this page of the index is missing or was changed");
    }
    Ok(lost_page.is_none().then_some(entries))
}

fn describe_crash(entry: &FileEntry, audit: &Audit) -> String {
    let mut text = String::from("its process crashed or was killed");
    if audit.late_records > 0 {
        let signer = match entry.state {
            FileState::Crashed => "signed only later, by another process",
            _ => "chained but not signed",
        };
        text += &format!("; {signer}: the last {} of its records", audit.late_records);
    }
    if audit.is_torn {
        text += "; its last line is torn";
    }
    text
}
