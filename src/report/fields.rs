//! The named fields of an entry, which JSON and CSV share.

use super::writer::{JsonWriter, Value};
use crate::base::clock::rfc3339;
use crate::ledger::{Call, Entry, Item, name_of};

type Getter = for<'a> fn(&'a Entry, &'a Call) -> Option<Value<'a>>;

/// In JSON, this many of the fields are there even when they are null.
const ALWAYS_PRESENT: usize = 14;

pub const CALL_FIELDS: &[(&str, Getter)] = &[
    ("timestamp", |entry, _| Value::text(rfc3339(entry.unix_ms))),
    ("server", |entry, _| Value::text(&entry.source.server)),
    ("traceId", |entry, _| Value::text(&entry.trace_id)),
    ("toolName", |_, call| Value::text(&call.tool)),
    ("target", |_, call| Value::text(&call.target)),
    ("mutationType", |_, call| Value::text(name_of(call.mutation))),
    ("argumentHash", |_, call| Value::text(call.argument_hash.as_ref()?)),
    ("action", |_, call| Value::text(name_of(call.action))),
    ("gate", |_, call| Value::text(name_of(call.gate?))),
    ("ruleId", |_, call| Value::text(call.rule_id.as_ref()?)),
    ("policyVersion", |_, call| Value::text(call.policy_version.as_ref()?)),
    ("mode", |_, call| Value::text(name_of(call.mode))),
    ("durationMs", |_, call| call.duration_us.map(Value::Thousandths)),
    ("outcome", |_, call| Value::text(call.outcome.name())),
    ("reason", |_, call| Value::text(call.reason.as_ref()?)),
    ("error", |_, call| Value::text(call.error.as_ref()?)),
    ("approvalId", |_, call| Value::text(call.approval_id.as_ref()?)),
    ("inScope", |_, call| call.in_scope.map(Value::Flag)),
    ("method", |_, call| Value::text(call.method.as_ref()?)),
    ("traceparent", |_, call| Value::text(call.traceparent.as_ref()?)),
    ("arguments", |_, call| Some(Value::Json(call.arguments.as_ref()?.get()))),
    ("unsigned", |_, call| call.unsigned.then_some(Value::Flag(true))),
    ("seq", |entry, _| Some(Value::Count(entry.seq))),
    ("hash", |entry, _| Value::text(&entry.hash)),
    ("wouldAsk", |_, call| call.would_ask.map(Value::Flag)),
];

impl JsonWriter {
    /// Writes the entry's members, as in a line of `view --json` or `export --format jsonl`.
    pub fn fields(&mut self, entry: &Entry) {
        match &entry.item {
            Item::Call(call) => {
                self.text("type", "call");
                for (position, (key, get)) in CALL_FIELDS.iter().enumerate() {
                    match get(entry, call) {
                        Some(value) => self.member(key, &value),
                        None if position < ALWAYS_PRESENT => self.raw(&["\"", key, "\":null,"]),
                        None => {}
                    }
                }
            }
            Item::Event(kind, details) => {
                self.text("type", "event");
                self.text("timestamp", &rfc3339(entry.unix_ms));
                self.text("server", &entry.source.server);
                self.text("traceId", &entry.trace_id);
                self.text("event", &name_of(kind));
                self.member("seq", &Value::Count(entry.seq));
                self.text("hash", &entry.hash);
                self.member("details", &Value::Json(&super::to_json(details)));
            }
        }
    }

    /// Replaces the buffer's content with the entry's JSON object, and returns it.
    pub fn entry_object(&mut self, entry: &Entry) -> &str {
        self.0.clear();
        self.0.push('{');
        self.fields(entry);
        self.close("}");
        &self.0
    }
}

pub fn entry_json(entry: &Entry) -> String {
    JsonWriter::default().entry_object(entry).to_owned()
}
