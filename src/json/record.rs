//! Making the tape of a text that is known to be valid JSON.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::tape::{Extent, Tape};
use super::{Document, Json, MAX_DEPTH, ParseError};
use crate::base::text::shorten;

/// Up to this many keys, comparing every pair is quicker than hashing them.
const FEW_KEYS: usize = 12;

struct Recorder<'a> {
    bytes: &'a [u8],
    document: Document<'a>,
    cuts: &'a [Range<usize>],
    levels: usize,
    allows_repeats: bool,
}

/// `cuts` are stretches that are known to lie inside strings.
pub fn record(
    text: &str,
    cuts: &[Range<usize>],
    levels: usize,
    allows_repeats: bool,
) -> Result<Tape, ParseError> {
    let document = Document { text: text.into(), tape: Tape::for_a_message() };
    let mut recorder = Recorder { bytes: text.as_bytes(), document, cuts, levels, allows_repeats };
    recorder.values(0, 0)?;
    Ok(recorder.document.tape)
}

impl Recorder<'_> {
    /// Notes the values from `at` on. Returns the end of the container or text that holds them, and
    /// whether two of its keys might be equal.
    fn values(&mut self, mut at: usize, depth: usize) -> Result<(usize, bool), ParseError> {
        let (bytes, mut last_end) = (self.bytes, at.saturating_sub(1));
        // Each key marks the bit that its length and last letter choose.
        let (mut marks, mut last_mark, mut keys_may_repeat) = (0_u64, 0, false);
        while let Some(&byte) = bytes.get(at) {
            let (start, mut has_escapes) = (at, false);
            at += 1;
            at = match byte {
                b'"' => {
                    let end = self.end_of_string(at, &mut has_escapes);
                    let choice = usize::from(bytes[end - 2]).wrapping_add((end - start) << 3);
                    last_mark = if has_escapes { u64::MAX } else { 1 << (choice % 64) };
                    end
                }
                b':' => {
                    keys_may_repeat |= marks & last_mark != 0;
                    marks |= last_mark;
                    continue;
                }
                b',' | b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'}' | b']' => break,
                b'{' | b'[' if depth < self.levels => {
                    at = self.container(start, start - last_end, depth + 1)?;
                    last_end = at;
                    continue;
                }
                b'{' | b'[' => self.end_of_container(at),
                _ => self.end_of_word(at),
            };
            let (gap, length) =
                (start.wrapping_sub(last_end) as u32, at.wrapping_sub(start) as u32);
            self.document.tape.push(Extent { gap, length, descendants: 0, has_escapes });
            last_end = at;
        }
        Ok((at, keys_may_repeat))
    }

    fn container(&mut self, start: usize, gap: usize, depth: usize) -> Result<usize, ParseError> {
        if depth > MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        let index = self.document.tape.reserve();
        let (end, keys_may_repeat) = self.values(start + 1, depth)?;
        let (gap, length) = (gap as u32, (end - start) as u32);
        let descendants = self.document.tape.entries_after(index);
        self.document.tape.set(index, Extent { gap, length, descendants, has_escapes: false });
        if keys_may_repeat
            && !self.allows_repeats
            && let Some(key) = repeated_key(Json::at(&self.document, index, start))
        {
            return Err(ParseError::RepeatedKey(shorten(&key, 64).into_owned()));
        }
        Ok(end)
    }

    #[inline(never)]
    fn end_of_container(&mut self, mut at: usize) -> usize {
        let mut depth = 1_usize;
        while depth > 0
            && let Some(byte) = self.bytes.get(at)
        {
            at += 1;
            match byte {
                b'"' => at = self.end_of_string(at, &mut false),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
        at
    }

    #[inline(always)]
    fn end_of_word(&self, mut at: usize) -> usize {
        while let Some(b'0'..=b'9' | b'a'..=b'z' | b'E' | b'.' | b'+' | b'-') = self.bytes.get(at) {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn end_of_string(&mut self, mut at: usize, has_escapes: &mut bool) -> usize {
        loop {
            at = next_quote_or_backslash(self.bytes, at) + 1;
            if self.bytes.get(at - 1) != Some(&b'\\') {
                return at;
            }
            *has_escapes = true;
            match self.cuts {
                [cut, later @ ..] if cut.start < at => (at, self.cuts) = (cut.end, later),
                _ => at += 1,
            }
        }
    }
}

/// Eight bytes at a time: subtracting one from a zero byte sets its top bit.
#[inline(always)]
fn next_quote_or_backslash(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(&word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let zero_where = |wanted: u8| u64::from_le_bytes(word) ^ (ONES * u64::from(wanted));
        let zeros = |word: u64| word.wrapping_sub(ONES) & !word & ONES << 7;
        match zeros(zero_where(b'"')) | zeros(zero_where(b'\\')) {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    (at..bytes.len()).find(|&at| matches!(bytes[at], b'"' | b'\\')).unwrap_or(at)
}

#[inline(never)]
fn repeated_key(object: Json<'_>) -> Option<Cow<'_, str>> {
    let keys = object.members().map(|(key, _)| key);
    let mut earlier = [const { Cow::Borrowed("") }; FEW_KEYS];
    for (count, key) in keys.clone().enumerate() {
        if count == FEW_KEYS {
            return repeated_among_many(keys);
        } else if earlier[..count].contains(&key) {
            return Some(key);
        }
        earlier[count] = key;
    }
    None
}

fn repeated_among_many<'a>(
    keys: impl Iterator<Item = Cow<'a, str>> + Clone,
) -> Option<Cow<'a, str>> {
    let hasher = RandomState::new();
    let mut hashes: Vec<u64> = keys.clone().map(|key| hasher.hash_one(key)).collect();
    hashes.sort_unstable();
    hashes.windows(2).filter(|pair| pair[0] == pair[1]).find_map(|pair| {
        let key = keys.clone().find(|key| hasher.hash_one(key) == pair[0])?;
        keys.clone().filter(|other| *other == key).nth(1)
    })
}
