//! Approvals as the ledger tells them: a request joined with its settlement.

use std::collections::BTreeMap;
use std::io;

use super::Reading;
use crate::approval::Store;
use crate::base::clock::{self, rfc3339};
use crate::config::Home;
use crate::ledger::{Entry, EventKind, Item, Kinds};

pub const EVENTS: &[EventKind] = &[EventKind::ApprovalRequested, EventKind::ApprovalSettled];
/// Requests kept in wait of their settlement. Past this, one is given out as unsettled.
const MAX_WAITING: usize = 4096;

/// `approvalId`, `server`, `traceId`, `status`, `requestedAt`, `settledAt`, and the events' details.
type Approval = BTreeMap<String, String>;

/// Gives out each approval when it is settled, and the others at the end: `pending` if it can
/// still be decided, else `unsettled`.
pub(super) fn each(
    reading: &mut Reading,
    home: &Home,
    visit: &mut dyn FnMut(&Approval) -> io::Result<()>,
) -> io::Result<()> {
    let mut waiting: BTreeMap<String, Approval> = BTreeMap::new();
    reading.each(Kinds::Events(EVENTS), &mut |Entry {
                                                   source, unix_ms, trace_id, item, ..
                                               }| {
        let Item::Event(kind, details) = item else { return Ok(()) };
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
    for request in Store::new(home).pending(clock::unix_ms()).unwrap_or_default() {
        if let Some(approval) = waiting.get_mut(&request.id) {
            approval.insert("status".to_owned(), "pending".to_owned());
        }
    }
    waiting.values().try_for_each(visit)
}
