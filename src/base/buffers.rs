//! Buffers for large messages. Fresh memory costs a page fault for each page, which is more than
//! the rest of the work, so a run of such messages shares a few buffers.

use std::sync::Mutex;

use super::lock;

/// A stream keeps a buffer up to this size for itself.
pub const RETAINED_BYTES: usize = 1 << 20;
const MAX_SHARED_BYTES: usize = 32 << 20;
const MAX_SHARED: usize = 2;
/// What one large request and one large answer give back. Only more than that make a run.
const RETURNS_OF_ONE_CALL: usize = 4;

struct Shelf {
    buffers: Vec<Vec<u8>>,
    returns: usize,
    returns_at_last_sweep: usize,
}

static SHELF: Mutex<Shelf> = Mutex::new(Shelf::EMPTY);

/// An empty buffer, which may have room already.
pub fn take() -> Vec<u8> {
    lock(&SHELF).buffers.pop().unwrap_or_default()
}

pub fn give_back(buffer: Vec<u8>) {
    lock(&SHELF).put(buffer);
}

/// Call it before adding `more` bytes. If they make the content large, it moves to a shared buffer.
pub fn make_room(bytes: &mut Vec<u8>, more: usize) {
    if bytes.len() < RETAINED_BYTES && bytes.len().saturating_add(more) >= RETAINED_BYTES {
        let mut shared = take();
        if shared.capacity() > 0 {
            shared.extend_from_slice(bytes);
            *bytes = shared;
        }
    }
}

/// An empty string for a text of that length. It may be kept for long, so it holds no buffer that
/// is far too large.
pub fn string_for(length: usize) -> String {
    let mut room = Vec::new();
    make_room(&mut room, length);
    room.shrink_to(length.saturating_mul(2));
    room.reserve(length);
    String::from_utf8(room).unwrap_or_default()
}

/// Gives back a buffer that held a large message. A small one takes no lock.
pub fn recycle(bytes: Vec<u8>) {
    if bytes.len() >= RETAINED_BYTES {
        give_back(bytes);
    }
}

/// Frees the buffers if none has come back since the last sweep.
pub fn sweep() {
    lock(&SHELF).sweep();
}

impl Shelf {
    const EMPTY: Self = Self { buffers: Vec::new(), returns: 0, returns_at_last_sweep: 0 };

    fn put(&mut self, mut buffer: Vec<u8>) {
        self.returns += 1;
        let has_room = self.buffers.len() < MAX_SHARED && buffer.capacity() <= MAX_SHARED_BYTES;
        if has_room && self.returns > RETURNS_OF_ONE_CALL {
            buffer.clear();
            self.buffers.push(buffer);
        }
    }

    fn sweep(&mut self) {
        if std::mem::replace(&mut self.returns_at_last_sweep, self.returns) == self.returns {
            *self = Self::EMPTY;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_messages_keeps_buffers_and_only_while_it_lasts() {
        let mut shelf = Shelf::EMPTY;
        (0..RETURNS_OF_ONE_CALL).for_each(|_| shelf.put(vec![1]));
        assert!(shelf.buffers.is_empty());
        (0..9).for_each(|_| shelf.put(vec![1]));
        shelf.sweep();
        assert_eq!(shelf.buffers, [[0_u8; 0]; MAX_SHARED]);
        shelf.sweep();
        assert!(shelf.buffers.is_empty());
    }
}
