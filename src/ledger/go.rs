//! Receipts of the Go mcp-guardian: one line per call, chained over some of its members, unsigned.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::encode::{MAX_NAME_BYTES, MAX_TEXT_BYTES};
use super::entry::{CallEntry, CallOutcome, Entry, EntryKind, EntrySource};
use super::{Action, Gate, Mutation};
use crate::base::crypto::short_hash;
use crate::base::encoding::hex;
use crate::base::text::shorten;
use crate::json;
use crate::secrets::Scanner;

pub const GENESIS: &str = "genesis";

/// One receipt. The members that its hash covers keep their original spelling.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GoReceipt<'a> {
    pub hash: &'a str,
    previous_hash: &'a str,
    seq: u64,
    pub timestamp: u64,
    tool_name: &'a RawValue,
    arguments: Option<&'a RawValue>,
    target: Option<&'a RawValue>,
    mutation_type: &'a str,
    outcome: &'a str,
    duration_ms: i64,
    error_text: Option<&'a RawValue>,
}

impl<'a> GoReceipt<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        json::decode(line).ok()
    }

    pub fn follows(&self, previous_hash: &str) -> bool {
        let Self { duration_ms, mutation_type, outcome, seq, timestamp, .. } = self;
        let (target, tool) = (self.target.map_or("\"\"", RawValue::get), self.tool_name.get());
        let hash = Sha256::new_with_prefix(r#"{"arguments":"#)
            .chain_update(self.arguments.map_or("{}", RawValue::get))
            .chain_update(format!(
                r#","durationMs":{duration_ms},"mutationType":"{mutation_type}","outcome":"{outcome}","previousHash":"{previous_hash}","seq":{seq},"target":{target},"timestamp":{timestamp},"toolName":{tool}}}"#
            ))
            .finalize();
        self.previous_hash == previous_hash && self.hash == hex(&hash)
    }
}

/// Converts a receipt to an entry. The Go tool stored text unredacted, so it is redacted here, and
/// the arguments are dropped.
pub fn entry(line: &[u8], source: &Arc<EntrySource>) -> Option<Entry> {
    let receipt = GoReceipt::parse(line)?;
    let redacted = |raw: &RawValue, max_bytes| {
        let text: String = serde_json::from_str(raw.get()).ok()?;
        Some(shorten(&Scanner::default().redact(&text), max_bytes).into_owned())
    };
    let text = receipt.error_text.and_then(|raw| redacted(raw, MAX_TEXT_BYTES));
    let mut call = CallEntry {
        tool: redacted(receipt.tool_name, MAX_NAME_BYTES)?,
        target: receipt.target.and_then(|raw| redacted(raw, MAX_TEXT_BYTES)).unwrap_or_default(),
        outcome: CallOutcome::NAMES.iter().find(|(name, _)| *name == receipt.outcome)?.1,
        unsigned: true,
        ..CallEntry::default()
    };
    match receipt.mutation_type {
        "readonly" => call.mutation = Mutation::Readonly,
        "masked" => call.gate = Some(Gate::Mask),
        _ => {}
    }
    if call.outcome == CallOutcome::Blocked {
        call.reason = text;
    } else {
        call.action = Action::Allow;
        call.error = text;
        call.duration_us = receipt.duration_ms.saturating_mul(1000).try_into().ok();
    }
    Some(Entry {
        source: Arc::clone(source),
        seq: receipt.seq,
        unix_ms: receipt.timestamp,
        // One file held one session, so derive the trace id from its name. The server's id would
        // not do, because it depends on how the reader selected the directory.
        trace_id: short_hash(source.file.as_bytes(), 16),
        hash: receipt.hash.to_owned(),
        item: EntryKind::Call(Box::new(call)),
    })
}
