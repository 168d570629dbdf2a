//! Normalises JSON escapes, which could otherwise hide a secret from the search. Nearly all text is
//! already normal, so large arguments are rarely copied.

use std::borrow::Cow;

use super::Span;
use crate::base::encoding::from_hex;

/// The JSON text with only those escapes that [`crate::json::quote`] would write.
pub fn normalize(raw: &str) -> Cow<'_, str> {
    let mut escapes = needless_escapes(raw.as_bytes()).peekable();
    if escapes.peek().is_none() {
        return Cow::Borrowed(raw);
    }
    let mut plain = String::with_capacity(raw.len());
    let mut copied = 0;
    for (span, character) in escapes {
        plain.push_str(&raw[copied..span.start]);
        plain.push_str(spell(character, &mut [0; 4]));
        copied = span.end;
    }
    Cow::Owned(plain + &raw[copied..])
}

/// Maps sorted spans of `normalize(raw)` back to offsets in `raw`, and drops those outside a
/// string.
pub fn map_to_raw(raw: &str, mut spans: Vec<Span>) -> Vec<Span> {
    let bytes = raw.as_bytes();
    let mut escapes = needless_escapes(bytes).peekable();
    let mut shift = 0;
    for offset in spans.iter_mut().flat_map(|span| [&mut span.start, &mut span.end]) {
        while let Some((span, character)) = escapes.next_if(|(s, _)| s.start < *offset + shift) {
            shift += span.len() - spell(character, &mut [0; 4]).len();
        }
        *offset += shift;
    }
    let (mut counted, mut quotes) = (0, 0);
    spans.retain(|span| {
        let delimits = |&at: &usize| bytes[at] == b'"' && !is_inside_escape(bytes, at);
        quotes += (counted..span.start).filter(delimits).count();
        counted = span.start;
        quotes % 2 == 1
    });
    spans
}

/// Whether the byte at `at` is part of an escape that began before it.
pub fn is_inside_escape(json: &[u8], at: usize) -> bool {
    let is_escaped =
        |at: usize| json[..at].iter().rev().take_while(|&&b| b == b'\\').count() % 2 == 1;
    is_escaped(at) || (at.saturating_sub(4)..at).any(|u| json[u] == b'u' && is_escaped(u))
}

fn spell(character: char, buffer: &mut [u8; 4]) -> &str {
    match character {
        '"' => "\\\"",
        '\\' => "\\\\",
        _ => character.encode_utf8(buffer),
    }
}

/// Yields each `\/`, and each `\u` escape of a whole character that is not a control character.
fn needless_escapes(json: &[u8]) -> impl Iterator<Item = (Span, char)> {
    const UNIT: usize = "\\u0000".len();
    let unit = |at: usize| {
        from_hex(json.get(at..at + UNIT)?.strip_prefix(b"\\u")?).map(u16::from_be_bytes)
    };
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + next_likely_escape(json.get(at..)?)?;
            at = start + 2;
            if json[start + 1] == b'/' && is_inside_escape(json, start + 1) {
                return Some((start..at, '/'));
            }
            let units = [start, start + UNIT].into_iter().map_while(unit);
            if let Some(Ok(character @ ' '..)) = char::decode_utf16(units).next()
                && is_inside_escape(json, start + 1)
            {
                at = start + UNIT * character.len_utf16();
                return Some((start..at, character));
            }
        }
    })
}

/// Finds the first `\u` or `\/`. It first skips whole blocks that have none, which is vectorised.
fn next_likely_escape(json: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let is_likely =
        |first: u8, second: u8| (first == b'\\') & ((second == b'u') | (second == b'/'));
    let mut rest = json;
    while let Some(block) = rest.first_chunk::<{ BLOCK + 1 }>()
        && !(0..BLOCK).fold(false, |any, i| any | is_likely(block[i], block[i + 1]))
    {
        rest = &rest[BLOCK..];
    }
    Some(json.len() - rest.len() + rest.windows(2).position(|pair| is_likely(pair[0], pair[1]))?)
}
