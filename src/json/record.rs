//! Making the tape of a text that is known to be valid JSON.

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
    recorder.values(0, 0, 0)?;
    Ok(recorder.document.tape)
}

impl Recorder<'_> {
    /// Notes the values from `at` on, and returns the end of the container or text that holds them.
    fn values(
        &mut self,
        mut at: usize,
        mut last_end: usize,
        depth: usize,
    ) -> Result<usize, ParseError> {
        while let Some(&byte) = self.bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'}' | b']' => break,
                _ => {}
            }
            let (index, mut has_escapes) = (self.document.tape.reserve(), false);
            at = match byte {
                b'"' => self.end_of_string(at, &mut has_escapes),
                b'{' | b'[' if depth == self.levels => self.end_of_container(at),
                b'{' | b'[' if depth == MAX_DEPTH => return Err(ParseError::TooDeep),
                b'{' | b'[' => self.values(at, start, depth + 1)?,
                _ => self.end_of_word(at),
            };
            let (gap, length) = ((start - last_end) as u32, (at - start) as u32);
            let descendants = self.document.tape.entries_after(index);
            self.document.tape.set(index, Extent { gap, length, descendants, has_escapes });
            last_end = at;
            if byte == b'{' && descendants > 2 && !self.allows_repeats {
                check_keys(Json::at(&self.document, index, start))?;
            }
        }
        Ok(at)
    }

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

fn check_keys(object: Json<'_>) -> Result<(), ParseError> {
    let mut earlier = [0; FEW_KEYS];
    for (count, (key, _)) in object.entries().enumerate() {
        let sketch = sketch(key.raw().as_bytes());
        if count == FEW_KEYS || key.has_escapes() || earlier[..count].contains(&sketch) {
            return repeated_key(object).map_or(Ok(()), |key| Err(ParseError::RepeatedKey(key)));
        }
        earlier[count] = sketch;
    }
    Ok(())
}

/// Equal for equal spellings, and seldom for others.
#[inline(always)]
fn sketch(key: &[u8]) -> u64 {
    let mix = |sketch: u64, part: u64| sketch.rotate_left(9) ^ part;
    match key.first_chunk().zip(key.last_chunk()) {
        Some((&first, &last)) => mix(u64::from_ne_bytes(first), u64::from_ne_bytes(last)),
        None => key.iter().fold(0, |sketch, &byte| mix(sketch, byte.into())),
    }
}

fn repeated_key(object: Json<'_>) -> Option<String> {
    let hasher = RandomState::new();
    let hash = |key: &str| hasher.hash_one(key);
    let mut hashes: Vec<u64> = object.members().map(|(key, _)| hash(&key)).collect();
    hashes.sort_unstable();
    hashes.windows(2).filter(|pair| pair[0] == pair[1]).find_map(|pair| {
        let (key, _) = object.members().find(|(key, _)| hash(key) == pair[0])?;
        let occurrences = object.members().filter(|(other, _)| *other == key).count();
        (occurrences > 1).then(|| shorten(&key, 64).into_owned())
    })
}
