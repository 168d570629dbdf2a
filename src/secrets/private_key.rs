//! Private keys in PEM, OpenSSH and PGP armour.

use super::escapes::is_inside_escape;
use super::{Span, occurrences, run_length};

const OPENING: &[u8] = b"-----BEGIN ";
const LABEL: &str = "PRIVATE KEY";
const CLOSING: &[u8] = b"-----END ";
/// The longest first or last line of armour.
const LABEL_BYTES: usize = 48;
/// A real key has a line of base64 at least this long. Code that only mentions the armour has none.
const KEY_LINE_BYTES: usize = 40;
/// The longest gap between two such lines, which allows for headers, indentation and line numbers.
const GAP_BYTES: usize = 256;
const SHORTEST_KEY_BYTES: usize = OPENING.len() + LABEL.len() + KEY_LINE_BYTES;

pub fn find(text: &str, is_json: bool, found: &mut dyn FnMut(Span)) {
    // Most text is shorter than any key, and a search is slowest on short text.
    if text.len() < SHORTEST_KEY_BYTES {
        return;
    }
    let bytes = text.as_bytes();
    for label in occurrences(text, LABEL) {
        let opens = |&start: &usize| bytes[start..].starts_with(OPENING);
        if let Some(start) = (label.start.saturating_sub(LABEL_BYTES)..label.start).rfind(opens)
            && bytes[start..label.start].iter().all(|&byte| is_label(byte))
            && let Some(end) = end_of_key(bytes, label.end, is_json)
        {
            found(start..end);
        }
    }
}

fn is_label(byte: u8) -> bool {
    matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' ' | b'-')
}

/// Returns where the key ends: after the closing line or, if the key was cut short, after its last
/// full line.
fn end_of_key(bytes: &[u8], from: usize, is_json: bool) -> Option<usize> {
    let mut last_line_end = None;
    let mut at = from;
    while at < bytes.len() && at - last_line_end.unwrap_or(from) <= GAP_BYTES {
        let rest = &bytes[at..];
        if rest.starts_with(CLOSING) {
            let line = &rest[..run_length(&rest[..rest.len().min(LABEL_BYTES)], is_label)];
            return last_line_end.and(Some(at + line.trim_ascii_end().len()));
        }
        if rest.starts_with(OPENING) || is_json && rest[0] == b'"' && !is_inside_escape(bytes, at) {
            break;
        }
        let length =
            run_length(rest, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        at += length.max(1);
        if length >= KEY_LINE_BYTES {
            last_line_end = Some(at);
        }
    }
    last_line_end
}
