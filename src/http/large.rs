//! Large messages borrow the shared buffers, and small ones take no lock for that.

use crate::base::buffers::{self, RETAINED_BYTES};

/// Call it before adding `more` bytes. If they make the content large, it moves to a shared buffer.
pub fn make_room(bytes: &mut Vec<u8>, more: usize) {
    if bytes.len() < RETAINED_BYTES && bytes.len().saturating_add(more) >= RETAINED_BYTES {
        let mut shared = buffers::take();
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

pub fn recycle(bytes: Vec<u8>) {
    if bytes.len() >= RETAINED_BYTES {
        buffers::give_back(bytes);
    }
}
