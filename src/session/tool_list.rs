//! The tool list that the client sees.

use std::sync::Arc;

use super::catalogue::Tool;
use super::outbox::Address;
use super::pinning::Definition;
use super::requests::Purpose;
use super::{Session, meta_tools};
use crate::config::{Enforcement, Settings};
use crate::json::{Document, Edits, Json, Kind, quote};
use crate::policy::Policy;
use crate::protocol::{meta, reject_confusable_keys};

/// Whether a mask or the policy keeps the tool off the list.
pub fn is_hidden(settings: &Settings, policy: Option<&Policy>, tool: &str) -> bool {
    is_masked(settings, tool) || policy.is_some_and(|policy| policy.hides(tool))
}

pub fn is_masked(settings: &Settings, tool: &str) -> bool {
    settings.governance.enforcement == Enforcement::Strict
        && settings.masks.iter().any(|mask| mask.matches(tool))
}

/// The `tools` of a result, opened down to each definition.
pub(super) fn tools_of(result: Json<'_>) -> Result<Option<Document<'_>>, String> {
    reject_confusable_keys(result, "tools")?;
    let tools = result.get("tools").filter(|tools| tools.kind() == Kind::Array);
    tools
        .map(|tools| Document::outline(tools.raw(), 1).map_err(|error| error.to_string()))
        .transpose()
}

impl Session {
    pub(super) fn learn_tools(&mut self, result: Json<'_>) -> Result<(), String> {
        tools_of(result)
            .map(|tools| tools.iter().for_each(|tools| drop(self.catalogue_page(tools.root()))))
    }

    pub(super) fn edit_tool_list<'a>(
        &mut self,
        result: Json<'a>,
        is_first_page: bool,
        edits: &mut Edits<'a>,
    ) -> Result<(), String> {
        let Some(tools) = tools_of(result)? else { return Ok(()) };
        self.peers.uses_empty_cursor |= super::listing::next_cursor(result) == Some(r#""""#);
        let (guard, policy) = (self.guard.clone(), self.guard.policy());
        let settings = &guard.settings;
        let mut page = Edits::new(tools.root());
        let mut is_shown = Vec::new();
        for (item, listed) in tools.root().items().zip(self.catalogue_page(tools.root())) {
            let listed = listed.filter(|(name, _)| {
                !is_hidden(settings, policy.as_deref(), name) && self.meta_tool(name).is_none()
            });
            is_shown.push(listed.is_some());
            if let Some((_, Some(pinned))) = listed {
                page.replace(item, pinned);
            }
        }
        let mut is_shown = is_shown.into_iter();
        page.retain_items(tools.root(), |_| is_shown.next() == Some(true));
        if is_first_page && settings.governance.meta_tools {
            for tool in meta_tools::ALL.iter().filter(|tool| !is_masked(settings, tool.name)) {
                page.push(tools.root(), &tool.definition());
            }
        }
        if !page.is_empty() {
            edits.set(result, "tools", page.apply());
        }
        // What is hidden depends on this guardian's settings, so no cache may keep or share it.
        if result.get("cacheScope").is_some() && (policy.is_some() || !settings.masks.is_empty()) {
            edits.set(result, "cacheScope", r#""private""#);
            edits.set(result, "ttlMs", "0");
        }
        Ok(())
    }

    /// For each tool that can be read: its name, and the pinned text to show in its place, if any.
    fn catalogue_page(&mut self, tools: Json<'_>) -> Vec<Option<(String, Option<String>)>> {
        let read: Vec<_> = tools.items().map(|tool| Definition::read(tool.raw())).collect();
        for cause in read.iter().filter_map(|definition| definition.as_ref().err()) {
            self.warn(&format!("a tool was left off the list: {cause}"));
        }
        let mut held = self.pin_tools(&read.iter().flatten().collect::<Vec<_>>()).into_iter();
        let is_strict = self.guard.settings.governance.enforcement == Enforcement::Strict;
        let catalogued = read.into_iter().map(|definition| {
            let definition = definition.ok()?;
            let pinned = held.next().flatten();
            let change = pinned.is_some().then(|| definition.version(&self.guard.scanner));
            let shown = pinned.filter(|_| is_strict);
            self.catalogue.insert(
                &definition.name,
                Tool::new(shown.as_deref().unwrap_or(definition.json), change),
            );
            Some((definition.name, shown))
        });
        catalogued.collect()
    }

    pub(super) fn announce_policy_change(&mut self) {
        let (Some(old), Some(new)) = (self.listed_policy.clone(), self.guard.policy()) else {
            return;
        };
        if !Arc::ptr_eq(&old, &new) {
            if self.catalogue.names().any(|tool| old.hides(tool) != new.hides(tool)) {
                self.announce_changed_tools();
            }
            self.listed_policy = Some(new);
        }
    }

    pub(super) fn announce_changed_tools(&mut self) {
        const START: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed""#;
        if self.peers.announces_changes {
            self.outbox.client.send(Address::Unrelated, &format!("{START}}}"));
        }
        for (_, open) in self
            .open
            .iter()
            .filter(|(_, open)| matches!(open.purpose, Purpose::Listen { wants_tools: true }))
        {
            let tagged = format!(
                r#"{START},"params":{{"_meta":{{{}:{}}}}}}}"#,
                quote(meta::SUBSCRIPTION_ID),
                open.id
            );
            self.outbox.client.send(Address::About(open.slot.exchange), &tagged);
        }
    }
}
