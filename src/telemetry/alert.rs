//! What webhooks are told, and how a flood of it is folded.

use crate::ledger::{CallOutcome, Entry, EventKind, Gate, Item, name_of};
use crate::report::{Value, Writer};

/// More of one kind than this wait as a count in the last.
const MAX_WAITING_OF_A_KIND: usize = 5;

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ApprovalRequired,
    ToolChanged,
    LoopDetected,
    Blocked,
    SessionComplete,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["approval_required", "tool_changed", "loop_detected", "blocked", "session_complete"]
            [self as usize]
    }
}

pub struct Alert {
    pub kind: Kind,
    pub entry: Entry,
    /// How many it stands for, itself included.
    pub count: u64,
}

/// Alerts that wait to be sent, oldest first.
#[derive(Default)]
pub struct Queue(pub Vec<Alert>);

impl Queue {
    pub fn notice(&mut self, entry: &Entry) {
        match &entry.item {
            Item::Call(call) => {
                if call.gate == Some(Gate::Convergence) {
                    self.add(Kind::LoopDetected, entry);
                }
                if call.outcome == CallOutcome::Blocked {
                    self.add(Kind::Blocked, entry);
                }
            }
            Item::Event(EventKind::ApprovalRequested, _) => self.add(Kind::ApprovalRequired, entry),
            Item::Event(EventKind::ToolChanged, _) => self.add(Kind::ToolChanged, entry),
            Item::Event(EventKind::SessionEnd, _) => self.add(Kind::SessionComplete, entry),
            Item::Event(..) => {}
        }
    }

    fn add(&mut self, kind: Kind, entry: &Entry) {
        match self.0.iter_mut().filter(|alert| alert.kind == kind).nth(MAX_WAITING_OF_A_KIND - 1) {
            Some(last) => last.count += 1,
            None => self.0.push(Alert { kind, entry: entry.clone(), count: 1 }),
        }
    }
}

impl Alert {
    /// What happened, in the order in which a person wants to read it.
    pub fn facts(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let facts = match &self.entry.item {
            Item::Call(call) => vec![
                ("toolName", Value::text(&call.tool)),
                ("target", Value::text(&call.target)),
                ("gate", call.gate.map(name_of).and_then(Value::text)),
                ("ruleId", call.rule_id.as_ref().and_then(Value::text)),
                ("approvalId", call.approval_id.as_ref().and_then(Value::text)),
                ("reason", call.reason.as_ref().and_then(Value::text)),
            ],
            Item::Event(_, details) => {
                let text = |key: &str| Value::text(details.get(key)?);
                let count = |key: &str| details.get(key)?.parse().ok().map(Value::Count);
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
        facts.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    /// The body for a URL of no known service.
    pub fn generic(&self) -> String {
        let Entry { source, trace_id, hash, unix_ms, .. } = &self.entry;
        let event = self.kind.name();
        let mut json = Writer(format!(r#"{{"event":"{event}","timestamp":{unix_ms},"data":{{"#));
        self.facts().for_each(|(key, value)| json.member(key, &value));
        json.text("server", &source.server);
        json.text("traceId", trace_id);
        json.text("hash", hash);
        json.member("count", &Value::Count(self.count));
        json.close("}}");
        json.0
    }
}
