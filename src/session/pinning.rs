//! Holding a server to what it first said of itself.

use super::Session;
use super::calls::Call;
use super::catalogue::{MAX_DEFINITION_BYTES, MAX_TOOLS, Tool};
use crate::base::{crypto, encoding, lock};
use crate::config::{Enforcement, PinMode};
use crate::gates::pins::{self, Sighting};
use crate::json::{Document, Edits, Json, Kind};
use crate::ledger::EventKind;
use crate::protocol::reject_confusable_keys;
use crate::secrets::Scanner;
use crate::state::pins::{Pins, Version};

/// Stands for the server's instructions where a tool's name is expected.
pub const INSTRUCTIONS: &str = "(instructions)";

/// A tool's definition, or the server's instructions.
pub struct Definition<'a> {
    pub name: String,
    pub json: &'a str,
    pub hash: String,
    pub hidden_character: Option<char>,
}

impl<'a> Definition<'a> {
    /// Fails if two clients could disagree on the tool's name.
    pub fn read(tool: &'a str) -> Result<Self, String> {
        let outline = Document::outline(tool, 1).map_err(|error| error.to_string())?;
        reject_confusable_keys(outline.root(), "name")?;
        Ok(Self::new(&outline.root().get_str("name").ok_or("it has no name")?, tool))
    }

    pub fn of_instructions(greeting: Json<'a>) -> Self {
        Self::new(INSTRUCTIONS, greeting.get("instructions").map_or("null", Json::raw))
    }

    fn new(name: &str, json: &'a str) -> Self {
        let (hash, hidden_character) = match Document::parse(json) {
            Ok(document) => (pins::hash(document.root()), pins::hidden_character(document.root())),
            // With a repeated key inside, only its bytes say what it is.
            Err(_) => {
                let hidden = Document::salvage(json)
                    .ok()
                    .and_then(|document| pins::hidden_character(document.root()));
                (encoding::hex(&crypto::sha256(json.as_bytes())), hidden)
            }
        };
        Self { name: name.to_owned(), json, hash, hidden_character }
    }

    /// As it is stored. A server may repeat a credential that it was started with.
    pub fn version(&self, scanner: &Scanner) -> Version {
        Version {
            hash: self.hash.clone(),
            json: scanner.redact_json(self.json).unwrap_or_else(|| self.json.to_owned()),
        }
    }
}

impl Session {
    /// For each definition that is held, the pinned text.
    pub(super) fn pin_tools(&mut self, seen: &[&Definition<'_>]) -> Vec<Option<String>> {
        self.pin(seen, false)
    }

    pub(super) fn pin_instructions<'a>(
        &mut self,
        greeting: Json<'a>,
        edits: &mut Edits<'a>,
    ) -> Result<(), String> {
        reject_confusable_keys(greeting, "instructions")?;
        let held = self.pin(&[&Definition::of_instructions(greeting)], true).pop().flatten();
        match held.filter(|_| self.guard.settings.governance.enforcement == Enforcement::Strict) {
            Some(pinned) if pinned == "null" => {
                edits.retain_members(greeting, |key| key != "instructions")
            }
            Some(pinned) if greeting.kind() == Kind::Object => {
                edits.set(greeting, "instructions", pinned)
            }
            _ => {}
        }
        Ok(())
    }

    fn pin(&mut self, seen: &[&Definition<'_>], are_instructions: bool) -> Vec<Option<String>> {
        let guard = self.guard.clone();
        let mode = guard.settings.governance.pins;
        if mode == PinMode::Off {
            return vec![None; seen.len()];
        }
        let sightings = |known: &Pins| -> Vec<_> {
            seen.iter()
                .map(|seen| pins::compare(known.get(&seen.name, are_instructions), &seen.hash))
                .collect()
        };
        let mut file = lock(&guard.pins);
        let mut fault = file.refresh().err();
        let mut news = sightings(file.get());
        let is_news = |sighting: &Sighting| {
            *sighting != Sighting::Trusted
                && (*sighting, mode) != (Sighting::StillChanged, PinMode::Hold)
        };
        if news.iter().any(is_news) {
            let updated = file.update(|known| {
                news = sightings(known);
                let mut room = MAX_DEFINITION_BYTES
                    .saturating_sub(known.tools.values().map(|pin| pin.trusted.json.len()).sum());
                for (seen, sighting) in
                    seen.iter().zip(&news).filter(|(_, sighting)| is_news(sighting))
                {
                    if *sighting == Sighting::New {
                        match room
                            .checked_sub(seen.json.len())
                            .filter(|_| known.tools.len() < MAX_TOOLS)
                        {
                            Some(left) => room = left,
                            None => continue,
                        }
                    }
                    known.note(
                        &seen.name,
                        are_instructions,
                        seen.version(&guard.scanner),
                        mode == PinMode::Record,
                    );
                }
            });
            fault = updated.err().or(fault);
        }
        let known = file.get();
        let held = seen.iter().map(|seen| {
            let trusted = &known.get(&seen.name, are_instructions)?.trusted;
            (trusted.hash != seen.hash).then(|| trusted.json.clone())
        });
        let (held, fingerprint) = (held.collect(), known.fingerprint().unwrap_or_default());
        drop(file);
        fault.inspect(|fault| self.warn(&fault.to_string()));
        self.report_sightings(seen, &news, &fingerprint, are_instructions);
        held
    }

    fn report_sightings(
        &mut self,
        seen: &[&Definition<'_>],
        news: &[Sighting],
        fingerprint: &str,
        are_instructions: bool,
    ) {
        let mut pinned = Vec::new();
        for (seen, sighting) in seen.iter().zip(news) {
            match sighting {
                Sighting::New => pinned.push(seen.name.as_str()),
                Sighting::Changed => {
                    let trust = self.operator_command("trust", true);
                    self.warn(&format!(
                        "the server has changed {}; {trust} shows the change and accepts it",
                        seen.name
                    ));
                    self.record_event(
                        EventKind::ToolChanged,
                        &[("tool", &seen.name), ("fingerprint", fingerprint)],
                    );
                }
                Sighting::Trusted | Sighting::Reverted | Sighting::StillChanged => continue,
            }
            if let Some(hidden) = seen.hidden_character {
                let reason =
                    format!("its text holds the invisible character {}", hidden.escape_unicode());
                self.warn(&format!("{} is suspect: {reason}", seen.name));
                self.record_event(
                    EventKind::ToolFlagged,
                    &[("tool", &seen.name), ("reason", &reason)],
                );
            }
        }
        if !pinned.is_empty() && !are_instructions {
            self.record_event(
                EventKind::ToolsPinned,
                &[("tools", &pinned.join(" ")), ("fingerprint", fingerprint)],
            );
        }
    }

    /// The tool's present definition, if it is not the trusted one. Leaving a changed tool off
    /// the list does not free it.
    pub(super) fn change_of(&self, call: &Call<'_>) -> Option<Version> {
        let tool = &*call.tool;
        match &call.listed {
            Some(listed) => listed.change.clone(),
            None if self.guard.settings.governance.pins != PinMode::Hold => None,
            None => {
                let mut file = lock(&self.guard.pins);
                file.get().tools.get(tool)?.changed.as_ref()?;
                let _ = file.refresh();
                file.get().tools.get(tool)?.changed.clone()
            }
        }
    }

    /// What an approver must see of a changed tool.
    pub(super) fn diff_of(&self, tool: &str, change: &Version) -> String {
        let file = lock(&self.guard.pins);
        pins::diff(file.get().tools.get(tool).map_or("null", |pin| &pin.trusted.json), &change.json)
    }

    /// Pins exactly the version that the approver saw.
    pub(super) fn accept_change(&mut self, tool: &str, change: &Version) {
        let guard = self.guard.clone();
        let mut file = lock(&guard.pins);
        let saved = file.update(|known| known.note(tool, false, change.clone(), true));
        let fingerprint = file.get().fingerprint().unwrap_or_default();
        drop(file);
        saved.err().inspect(|fault| self.warn(&fault.to_string()));
        self.record_event(
            EventKind::ToolsPinned,
            &[("tools", tool), ("fingerprint", &fingerprint)],
        );
        self.release_trusted_tools();
    }

    /// Lets go of the changed tools that a person has trusted since, in any process.
    pub(super) fn release_trusted_tools(&mut self) {
        if self.catalogue.changed().next().is_none() {
            return;
        }
        let mut file = lock(&self.guard.pins);
        let _ = file.refresh();
        let is_trusted = |tool, change: &Version| {
            file.get().tools.get(tool).is_some_and(|pin| pin.trusted.hash == change.hash)
        };
        let released: Vec<_> = self
            .catalogue
            .changed()
            .filter(|(tool, change)| is_trusted(*tool, change))
            .map(|(tool, change)| (tool.to_owned(), Tool::new(&change.json, None)))
            .collect();
        drop(file);
        if !released.is_empty() {
            released.into_iter().for_each(|(name, tool)| self.catalogue.insert(&name, tool));
            self.announce_changed_tools();
        }
    }
}
