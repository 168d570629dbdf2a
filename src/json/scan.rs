//! Finding where values begin and end in a text that `serde_json` has accepted.

/// How many bytes of a long string are tested at once.
const BLOCK: usize = 64;

/// Skips white space, commas and colons, up to the next value or closing bracket.
pub fn end_of_gap(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b',' | b':' | b' ' | b'\t' | b'\r' | b'\n') = bytes.get(at) {
        at += 1;
    }
    at
}

/// The position just after the value that begins at `start`.
pub fn end_of_value(bytes: &[u8], start: usize) -> usize {
    match bytes[start] {
        b'"' => end_of_string(bytes, start),
        b'{' | b'[' => end_of_container(bytes, start),
        _ => end_of_literal(bytes, start),
    }
}

/// For a number, `true`, `false` or `null`.
fn end_of_literal(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b'0'..=b'9' | b'a'..=b'z' | b'E' | b'.' | b'+' | b'-') = bytes.get(at) {
        at += 1;
    }
    at
}

fn end_of_container(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start + 1, 1_usize);
    while depth > 0 {
        match bytes[at] {
            b'"' => at = end_of_string(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// A string ends at the first quote that follows an even number of backslashes.
fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut from = start + 1;
    loop {
        let block_end = from + BLOCK;
        let block = &bytes[..bytes.len().min(block_end)];
        while let Some(quote) = block[from..].iter().position(|&byte| byte == b'"') {
            from += quote + 1;
            if block[..from - 1].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
                return from;
            }
        }
        from = block_end;
        while bytes[from - 2..].first_chunk().is_some_and(|window| !may_end_string(window)) {
            from += BLOCK;
        }
    }
}

/// Whether a block, which comes with the two bytes before it, holds a quote that does not follow
/// exactly one backslash. It has no branches, so that the compiler vectorises it.
fn may_end_string(window: &[u8; 2 + BLOCK]) -> bool {
    (0..BLOCK).fold(false, |found, at| {
        let is_escaped = (window[at] != b'\\') & (window[at + 1] == b'\\');
        found | (window[at + 2] == b'"') & !is_escaped
    })
}
