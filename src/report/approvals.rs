//! Reads approvals from the ledger, joining each request with the event that settled it.

use std::collections::BTreeMap;
use std::io;

use super::ReportReader;
use crate::approval::ApprovalStore;
use crate::base::clock::{self, rfc3339};
use crate::config::Home;
use crate::ledger::{Entry, EntryKind, EventKind, Kinds};

pub const EVENTS: &[EventKind] = &[EventKind::ApprovalRequested, EventKind::ApprovalSettled];
/// How many unsettled requests are kept in memory. Beyond this, one is reported as unsettled.
const MAX_WAITING: usize = 4096;

/// An approval's members: `approvalId`, `server`, `traceId`, `status`, `requestedAt`, `settledAt`,
/// and the events' details.
type Approval = BTreeMap<String, String>;

/// Visits each approval when it is settled, and the others at the end: as `pending` if they can
/// still be decided, else as `unsettled`.
pub(super) fn each(
    reader: &mut ReportReader,
    home: &Home,
    visit: &mut dyn FnMut(&Approval) -> io::Result<()>,
) -> io::Result<()> {
    let mut waiting: BTreeMap<String, Approval> = BTreeMap::new();
    reader.each(Kinds::Events(EVENTS), &mut |entry| {
        let Entry { source, unix_ms, trace_id, item, .. } = entry;
        let EntryKind::Event(kind, details) = item else { return Ok(()) };
        let id = details.get("approvalId").cloned().unwrap_or_default();
        let mut approval = waiting.remove(&id).unwrap_or_default();
        let is_settled = kind == EventKind::ApprovalSettled;
        let place = [
            ("server", source.server.clone()),
            ("traceId", trace_id),
            ("status", "unsettled".to_owned()),
            (if is_settled { "settledAt" } else { "requestedAt" }, rfc3339(unix_ms)),
        ];
        approval.extend(place.map(|(key, text)| (key.to_owned(), text)));
        approval.extend(details);
        if is_settled {
            return visit(&approval);
        }
        let evicted = (waiting.len() == MAX_WAITING).then(|| waiting.pop_first()).flatten();
        waiting.insert(id, approval);
        evicted.map_or(Ok(()), |(_, approval)| visit(&approval))
    })?;
    if waiting.is_empty() {
        return Ok(());
    }
    for request in ApprovalStore::new(home).pending(clock::unix_ms()).unwrap_or_default() {
        if let Some(approval) = waiting.get_mut(&request.id) {
            approval.insert("status".to_owned(), "pending".to_owned());
        }
    }
    waiting.values().try_for_each(visit)
}
