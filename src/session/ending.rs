//! Requests that get no answer from the server: timeouts, failures and the end of the session.

use super::outbox::{Address, Slot};
use super::refusal::own_error;
use super::requests::Purpose;
use super::{Now, Session};
use crate::ledger::Status;
use crate::protocol::{ErrorCode, RequestId, cancellation};

impl Session {
    pub fn on_transport_failure(&mut self, upstream_id: &RequestId, reason: &str, now: Now) {
        self.advance(now);
        self.fail_request(upstream_id, reason);
    }

    /// Nobody is left to answer the server's questions or ours, but open calls may finish.
    pub fn on_client_closed(&mut self, now: Now) {
        self.advance(now);
        self.client_has_closed = true;
        for id in self.asked.keys().cloned().collect::<Vec<_>>() {
            let reply = own_error(&id, ErrorCode::Internal, "the client has closed the connection");
            self.answer_server(&id, &reply, Status::Error);
        }
        self.withdraw_questions();
    }

    /// A subscription never ends by itself, so it does not count.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
            && self.open.iter().all(|(_, open)| matches!(open.purpose, Purpose::Listen { .. }))
    }

    /// Says whether the session was still running.
    pub fn on_server_ended(&mut self, reason: &str, now: Now) -> bool {
        self.end(reason, Status::Error, now)
    }

    pub fn close(&mut self, now: Now) {
        self.end("the session was closed before the server answered", Status::Cancelled, now);
    }

    /// A question that has outlived every request it could have been asked for holds nothing up.
    pub(super) fn server_awaits_client(&self) -> bool {
        let Some(may_serve) = self.asked.values().map(|asked| asked.may_serve).max() else {
            return false;
        };
        self.open.iter().any(|(_, open)| {
            open.number < may_serve && !matches!(open.purpose, Purpose::Listen { .. })
        })
    }

    pub(super) fn expire_requests(&mut self) {
        let timeout_ms = self.guard.settings.governance.timeout_ms;
        let is_late = |heard_ms: u64| timeout_ms > 0 && self.working_ms - heard_ms >= timeout_ms;
        for upstream_id in
            self.open.ids_where(|open| open.purpose.may_time_out() && is_late(open.heard_ms))
        {
            // The protocol forbids cancelling the handshake.
            if self
                .open
                .get(&upstream_id)
                .is_some_and(|open| !matches!(open.purpose, Purpose::Initialize))
            {
                self.outbox.server.send(Address::Unrelated, &cancellation(&upstream_id, "timeout"));
            }
            let reason = format!(
                "timeout: the server gave no answer and no progress for {timeout_ms} ms; the request may still \
                 have run (`timeout` sets this limit)"
            );
            self.fail_request(&upstream_id, &reason);
        }
    }

    pub(super) fn fail_request(&mut self, upstream_id: &RequestId, reason: &str) {
        match self.open.abandon(upstream_id) {
            Some(open) => {
                self.answer_with_error(open.slot, &open.id, open.purpose, Status::Error, reason)
            }
            None => self.on_listing_failure(upstream_id),
        }
    }

    pub(super) fn answer_with_error(
        &mut self,
        slot: Slot,
        id: &RequestId,
        purpose: Purpose,
        status: Status,
        reason: &str,
    ) {
        self.drop_purpose(purpose, status, Some(reason));
        self.outbox.client.answer(slot, &own_error(id, ErrorCode::Internal, reason));
    }

    fn end(&mut self, reason: &str, status: Status, now: Now) -> bool {
        self.advance(now);
        if self.ending.is_some() {
            return false;
        }
        self.ending = Some(reason.to_owned());
        let mut upstream_ids = self.open.ids_where(|_| true);
        upstream_ids.sort_by_key(|id| self.open.get(id).map(|open| open.number));
        for upstream_id in upstream_ids {
            if let Some(open) = self.open.remove(&upstream_id) {
                self.answer_with_error(open.slot, &open.id, open.purpose, status, reason);
            }
        }
        for id in self.asked.keys().cloned().collect::<Vec<_>>() {
            self.answer_server(&id, "", Status::Cancelled);
        }
        for waiting in std::mem::take(&mut self.waiting) {
            self.give_up(waiting, reason, true);
        }
        self.withdraw_approvals();
        self.close_unfinished();
        self.record_end();
        true
    }
}
