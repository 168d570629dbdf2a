//! The alerts that webhooks receive, and the queue that merges a flood of them.

use crate::ledger::{CallOutcome, Entry, EntryKind, EventKind, Gate, name_of};
use crate::report::{FieldValue, JsonWriter};

/// The queue holds this many alerts of one kind. Further ones only raise the count of the last.
const MAX_QUEUED_PER_KIND: usize = 5;

/// The kinds of alert, with the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AlertKind {
    ApprovalRequired,
    ToolChanged,
    LoopDetected,
    Blocked,
    SessionComplete,
}

impl AlertKind {
    pub fn name(self) -> &'static str {
        ["approval_required", "tool_changed", "loop_detected", "blocked", "session_complete"]
            [self as usize]
    }
}

pub struct Alert {
    pub kind: AlertKind,
    pub entry: Entry,
    /// How many alerts were merged into this one, itself included.
    pub count: u64,
}

/// Alerts that wait to be sent, oldest first.
#[derive(Default)]
pub struct AlertQueue(pub Vec<Alert>);

impl AlertQueue {
    pub fn add_entry(&mut self, entry: &Entry) {
        match &entry.item {
            EntryKind::Call(call) => {
                if call.gate == Some(Gate::Convergence) {
                    self.add(AlertKind::LoopDetected, entry);
                }
                if call.outcome == CallOutcome::Blocked {
                    self.add(AlertKind::Blocked, entry);
                }
            }
            EntryKind::Event(EventKind::ApprovalRequested, _) => {
                self.add(AlertKind::ApprovalRequired, entry)
            }
            EntryKind::Event(EventKind::ToolChanged, _) => self.add(AlertKind::ToolChanged, entry),
            EntryKind::Event(EventKind::SessionEnd, _) => {
                self.add(AlertKind::SessionComplete, entry)
            }
            EntryKind::Event(..) => {}
        }
    }

    fn add(&mut self, kind: AlertKind, entry: &Entry) {
        match self.0.iter_mut().filter(|alert| alert.kind == kind).nth(MAX_QUEUED_PER_KIND - 1) {
            Some(last) => last.count += 1,
            None => self.0.push(Alert { kind, entry: entry.clone(), count: 1 }),
        }
    }
}

impl Alert {
    /// Returns the alert's fields, in the order in which a person wants to read them.
    pub fn fields(&self) -> impl Iterator<Item = (&str, FieldValue<'_>)> {
        let fields = match &self.entry.item {
            EntryKind::Call(call) => vec![
                ("toolName", FieldValue::text(&call.tool)),
                ("target", FieldValue::text(&call.target)),
                ("gate", call.gate.map(name_of).and_then(FieldValue::text)),
                ("ruleId", call.rule_id.as_ref().and_then(FieldValue::text)),
                ("approvalId", call.approval_id.as_ref().and_then(FieldValue::text)),
                ("reason", call.reason.as_ref().and_then(FieldValue::text)),
            ],
            EntryKind::Event(_, details) => {
                let text = |key: &str| FieldValue::text(details.get(key)?);
                let count = |key: &str| details.get(key)?.parse().ok().map(FieldValue::Count);
                vec![
                    ("toolName", text("tool")),
                    ("target", text("target")),
                    ("ruleId", text("ruleId")),
                    ("approvalId", text("approvalId")),
                    ("route", text("route")),
                    ("fingerprint", text("fingerprint")),
                    ("callCount", count("calls")),
                    ("blockedCount", count("blocked")),
                    ("errorCount", count("errors")),
                ]
            }
        };
        fields.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    /// Returns the JSON body for a webhook that is not a known chat service.
    pub fn generic_body(&self) -> String {
        let Entry { source, trace_id, hash, unix_ms, .. } = &self.entry;
        let event = self.kind.name();
        let mut json =
            JsonWriter(format!(r#"{{"event":"{event}","timestamp":{unix_ms},"data":{{"#));
        for (key, value) in self.fields() {
            json.member(key, &value);
        }
        json.text("server", &source.server);
        json.text("traceId", trace_id);
        json.text("hash", hash);
        json.member("count", &FieldValue::Count(self.count));
        json.close("}}");
        json.0
    }
}
