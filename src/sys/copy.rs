//! The `memcpy` of the static file. That of musl takes longer to start than a short copy takes in
//! all, and nearly all of our copies are short. `make static` has the linker send calls here.

const LONGEST_SHORT_COPY: usize = 512;

/// # Safety
/// As for `memcpy`: `length` bytes can be read at `from` and written at `to`, without overlap.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: the caller vouches for the bytes, and no arm's word is longer than they are.
    unsafe {
        match length {
            0 => {}
            1..4 => in_words::<u8>(to, from, length),
            4..8 => in_words::<u32>(to, from, length),
            8..16 => in_words::<u64>(to, from, length),
            16..=LONGEST_SHORT_COPY => in_words::<u128>(to, from, length),
            // This is the C library's `memmove`, so it does not come back here.
            _ => from.copy_to(to, length),
        }
    }
    to
}

/// # Safety
/// As above, and `length` is at least one word.
#[inline(always)]
unsafe fn in_words<Word>(to: *mut u8, from: *const u8, length: usize) {
    let last = length - size_of::<Word>();
    // SAFETY: a word that starts at `last` or before lies inside both ranges.
    let copy = |at: usize| unsafe {
        to.add(at).cast::<Word>().write_unaligned(from.add(at).cast::<Word>().read_unaligned());
    };
    let mut at = 0;
    while at < last {
        copy(at);
        at += size_of::<Word>();
    }
    copy(last);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_is_copied_at_any_offset_and_nothing_around_it() {
        let from: Vec<u8> = (1..=251).cycle().take(2 * LONGEST_SHORT_COPY).collect();
        for (length, at) in (0..600).flat_map(|length| (0..17).map(move |at| (length, at))) {
            let (mut to, mut expected) = (vec![0; from.len()], vec![0; from.len()]);
            expected[at..at + length].copy_from_slice(&from[3..3 + length]);
            // SAFETY: both vectors are longer than `at + length` and than `3 + length`.
            unsafe { __wrap_memcpy(to[at..].as_mut_ptr(), from[3..].as_ptr(), length) };
            assert_eq!(to, expected);
        }
    }
}
