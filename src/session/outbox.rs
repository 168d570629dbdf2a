//! What a session has to say, queued in order for each stream.

use std::collections::HashMap;

use crate::base::text::any_byte;
use crate::json::Splices;
use crate::protocol::{EnvelopeExtractor, ErrorCode, PartialEnvelope, RETAINED_BYTES, error_reply};

/// A reader pauses while it has more than this queued for a stream that another thread is writing.
pub(super) const MAX_BACKLOG_BYTES: usize = 8 << 20;

/// The number that a client's transport gives to a frame, to find its answer by.
pub type Exchange = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Address {
    /// Every frame gets exactly one. Its text is empty if the frame held no request, or if the
    /// client cancelled it.
    Answer(Exchange),
    /// Progress, a question or a subscribed event that belongs to this frame's request.
    About(Exchange),
    Unrelated,
}

/// Messages that leave in one write.
#[derive(Default)]
pub struct Parcel {
    lines: String,
    items: Vec<Item>,
}

struct Item {
    end: usize,
    address: Address,
    /// The record that must be on disk before this message leaves.
    awaits: Option<u64>,
}

impl Parcel {
    /// All the messages, each ended by a newline.
    pub fn lines(&self) -> &str {
        &self.lines
    }

    pub fn messages(&self) -> impl Iterator<Item = (Address, &str)> {
        let starts = std::iter::once(0).chain(self.items.iter().map(|item| item.end));
        self.items
            .iter()
            .zip(starts)
            .map(|(item, start)| (item.address, self.lines[start..item.end].trim_end_matches('\n')))
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn awaits(&self) -> Option<u64> {
        self.items.iter().filter_map(|item| item.awaits).max()
    }

    /// Puts an error in place of each answer that awaited a record.
    pub(super) fn withhold(&mut self, reason: &str) {
        let mut kept = Self::default();
        for ((address, text), item) in self.messages().zip(&self.items) {
            if item.awaits.is_none() {
                kept.push(address, text, &Splices::NONE, None);
                continue;
            }
            let (answers, is_batch) =
                PartialEnvelope::of(&EnvelopeExtractor::extract(text.as_bytes()));
            let errors: Vec<_> = answers
                .iter()
                .map(|answer| error_reply(answer.id.as_ref(), ErrorCode::Internal, reason))
                .collect();
            let errors = if is_batch { format!("[{}]", errors.join(",")) } else { errors.concat() };
            kept.push(address, &errors, &Splices::NONE, None);
        }
        *self = kept;
    }

    pub(super) fn clear(&mut self) {
        if self.lines.capacity() > RETAINED_BYTES {
            *self = Self::default();
        }
        self.lines.clear();
        self.items.clear();
    }

    fn push(&mut self, address: Address, text: &str, splices: &Splices, awaits: Option<u64>) {
        self.lines.reserve(text.len() + 1);
        splices.write(text, |piece| {
            // In valid JSON these are only white space, but a reader of lines would split at them.
            if any_byte(piece, |byte| (byte == b'\r') | (byte == b'\n')) {
                piece.split(['\r', '\n']).for_each(|part| self.lines.push_str(part));
            } else {
                self.lines.push_str(piece);
            }
        });
        if !text.is_empty() {
            self.lines.push('\n');
        }
        self.items.push(Item { end: self.lines.len(), address, awaits });
    }
}

/// The duty to answer one message, or to say that it needs no answer. It cannot be copied, so
/// nothing is answered twice.
#[derive(Debug)]
#[must_use]
pub struct Slot {
    pub exchange: Exchange,
    batch: Option<u64>,
}

impl Slot {
    pub fn single(exchange: Exchange) -> Self {
        Self { exchange, batch: None }
    }
}

/// The answers to a batch, which leave as one array.
#[derive(Default)]
struct Gathering {
    missing: usize,
    answers: String,
    awaits: Option<u64>,
}

#[derive(Default)]
pub struct Queue {
    parcel: Parcel,
    batches: HashMap<u64, Gathering>,
    batches_seen: u64,
    /// Whether the reader wants to hear of frames that get no answer.
    reports_silence: bool,
    /// How much of the parcel is our reply to its reader's own messages.
    pub(super) echoed_bytes: usize,
}

impl Queue {
    pub fn new(reports_silence: bool) -> Self {
        Self { reports_silence, ..Self::default() }
    }

    pub fn send(&mut self, address: Address, text: &str) {
        self.send_spliced(address, text, &Splices::NONE);
    }

    pub fn send_spliced(&mut self, address: Address, text: &str, splices: &Splices) {
        self.parcel.push(address, text, splices, None);
    }

    pub fn batch_slots(&mut self, exchange: Exchange, members: usize) -> Vec<Slot> {
        self.batches_seen += 1;
        self.batches
            .insert(self.batches_seen, Gathering { missing: members, ..Gathering::default() });
        (0..members).map(|_| Slot { exchange, batch: Some(self.batches_seen) }).collect()
    }

    /// How much of an answer to the slot's batch has been gathered.
    pub fn gathered_bytes(&self, slot: &Slot) -> usize {
        slot.batch.and_then(|batch| self.batches.get(&batch)).map_or(0, |batch| batch.answers.len())
    }

    pub fn answer(&mut self, slot: Slot, text: &str) {
        self.answer_after(None, slot, text, &Splices::NONE);
    }

    /// An error of ours to a server. One that floods us with requests and reads nothing goes without.
    pub fn decline(&mut self, slot: Slot, text: &str) {
        self.echoed_bytes = self.echoed_bytes.saturating_add(text.len());
        self.answer(slot, if self.echoed_bytes <= MAX_BACKLOG_BYTES { text } else { "" });
    }

    pub fn leave_unanswered(&mut self, slot: Slot) {
        self.answer(slot, "");
    }

    /// The answer leaves only once `awaits` is on disk.
    pub fn answer_after(&mut self, awaits: Option<u64>, slot: Slot, text: &str, splices: &Splices) {
        let Some((number, batch)) =
            slot.batch.and_then(|number| Some((number, self.batches.get_mut(&number)?)))
        else {
            if self.reports_silence || !text.is_empty() {
                self.parcel.push(Address::Answer(slot.exchange), text, splices, awaits);
            }
            return;
        };
        if !text.is_empty() {
            batch.answers.push(if batch.answers.is_empty() { '[' } else { ',' });
            splices.write(text, |piece| batch.answers.push_str(piece));
        }
        batch.awaits = batch.awaits.into_iter().chain(awaits).max();
        batch.missing -= 1;
        if batch.missing == 0
            && let Some(Gathering { mut answers, awaits, .. }) = self.batches.remove(&number)
        {
            answers.push_str(if answers.is_empty() { "" } else { "]" });
            self.answer_after(awaits, Slot::single(slot.exchange), &answers, &Splices::NONE);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parcel.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.parcel.lines.len()
    }

    /// Takes what is queued, in exchange for an empty parcel whose memory is used again.
    pub fn swap(&mut self, empty: Parcel) -> Parcel {
        self.echoed_bytes = 0;
        std::mem::replace(&mut self.parcel, empty)
    }
}

pub struct Outbox {
    pub client: Queue,
    pub server: Queue,
    /// A mutating call is on its way, and its record should be synced while the server works.
    pub wants_sync: bool,
}
