//! The client's requests that are neither forwarded nor answered yet.

use std::sync::Arc;

use super::outbox::ReplyToken;
use crate::enforce::{Run, Settled, Summary};
use crate::protocol::RequestId;

/// Requests that wait may hold this much, beyond one message of the largest size.
pub const MAX_HELD_BYTES: usize = 64 << 20;
/// A request that has been with a thread this long no longer holds up those behind it.
const STALL_MS: u64 = 500;
/// After this long it is refused.
pub const JUDGING_TIMEOUT_MS: u64 = 15_000;

pub struct Held {
    /// Tells it from an earlier request with the same id.
    pub number: u64,
    pub token: ReplyToken,
    pub id: RequestId,
    pub run: Arc<Run>,
    /// For its receipt, should it end here. `None` if it gets none.
    pub summary: Option<Summary>,
    pub stage: Stage,
    /// The message. It is empty while a thread is judging it.
    pub text: String,
}

pub enum Stage {
    /// A thread is assessing it, without the session's lock.
    Judging { since_ms: u64, was_queued: bool, is_stalled: bool },
    /// With the end of its question to the client, if it had one.
    AwaitsTools(Option<Settled>),
    /// The client is being asked for the approval with this id.
    AwaitsApproval(String),
    /// It waits for a thread to judge it.
    Ready(Resumption),
}

/// What has happened to a request before it is judged.
#[derive(Default)]
pub struct Resumption {
    /// It has waited for the tool list once, and does not wait again.
    pub has_awaited_tools: bool,
    /// How its question to the client has ended.
    pub settled: Option<Settled>,
}

/// In the order of their arrival.
#[derive(Default)]
pub struct HeldRequests {
    held: Vec<Held>,
    pub numbered: u64,
}

impl HeldRequests {
    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn contains(&self, id: &RequestId) -> bool {
        self.held.iter().any(|held| held.id == *id)
    }

    pub fn has_room(&self) -> bool {
        self.held.iter().map(|held| held.text.len()).sum::<usize>() <= MAX_HELD_BYTES
    }

    pub fn insert(&mut self, held: Held) {
        self.held.insert(self.held.partition_point(|other| other.number < held.number), held);
    }

    pub fn remove_first(&mut self, is_wanted: impl Fn(&Held) -> bool) -> Option<Held> {
        Some(self.held.remove(self.held.iter().position(is_wanted)?))
    }

    pub fn awaits_tools(&self) -> bool {
        self.held.iter().any(|held| matches!(held.stage, Stage::AwaitsTools(_)))
    }

    /// Whether a new request must wait its turn, so that requests keep their order.
    pub fn has_queue(&self) -> bool {
        self.held.iter().any(|held| held.holds_up_others() || matches!(held.stage, Stage::Ready(_)))
    }

    /// The position of the request whose turn it is to be judged.
    fn next_ready(&self) -> Option<usize> {
        let position = self.held.iter().position(|held| matches!(held.stage, Stage::Ready(_)))?;
        (!self.held.iter().any(Held::holds_up_others)).then_some(position)
    }

    pub fn has_ready(&self) -> bool {
        self.next_ready().is_some()
    }

    /// Hands the next request to a thread: its number, its run, its text and its past.
    pub fn take_ready(&mut self, now_ms: u64) -> Option<(u64, Arc<Run>, String, Resumption)> {
        let position = self.next_ready()?;
        let held = &mut self.held[position];
        let judging = Stage::Judging { since_ms: now_ms, was_queued: true, is_stalled: false };
        let Stage::Ready(resumption) = std::mem::replace(&mut held.stage, judging) else {
            return None;
        };
        Some((held.number, held.run.clone(), std::mem::take(&mut held.text), resumption))
    }

    /// Lets the requests go on that came while the tool list was awaited.
    pub fn release_from_tools(&mut self) {
        for held in &mut self.held {
            match &mut held.stage {
                Stage::AwaitsTools(settled) => {
                    let settled = settled.take();
                    held.stage = Stage::Ready(Resumption { has_awaited_tools: true, settled });
                }
                Stage::Ready(resumption) => resumption.has_awaited_tools = true,
                Stage::Judging { .. } | Stage::AwaitsApproval(_) => {}
            }
        }
    }

    /// The approval that the client is being asked for under this id of ours.
    pub fn approval_asked_under(&self, id: &RequestId) -> Option<&str> {
        self.held
            .iter()
            .filter_map(Held::approval_id)
            .find(|approval_id| RequestId::text(approval_id) == *id)
    }

    /// Marks the requests that have been with a thread too long, and says whether it found any.
    pub fn mark_stalled(&mut self, now_ms: u64) -> bool {
        let mut has_found = false;
        for held in &mut self.held {
            if let Stage::Judging { since_ms, is_stalled: is_stalled @ false, .. } = &mut held.stage
            {
                *is_stalled = now_ms.saturating_sub(*since_ms) >= STALL_MS;
                has_found |= *is_stalled;
            }
        }
        has_found
    }
}

impl Held {
    pub fn approval_id(&self) -> Option<&str> {
        if let Stage::AwaitsApproval(id) = &self.stage { Some(id) } else { None }
    }

    pub fn is_overdue(&self, now_ms: u64) -> bool {
        matches!(self.stage, Stage::Judging { since_ms, .. } if now_ms.saturating_sub(since_ms) >= JUDGING_TIMEOUT_MS)
    }

    fn holds_up_others(&self) -> bool {
        matches!(
            self.stage,
            Stage::AwaitsTools(_) | Stage::Judging { was_queued: true, is_stalled: false, .. }
        )
    }
}
