//! A value inside a parsed document.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, Visitor};

use super::Document;
use super::tape::{Extent, Tape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// Two words, so that it travels in registers.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    document: &'a Document<'a>,
    /// Its index on the tape in the upper half, and its offset in the text in the lower.
    place: u64,
}

impl<'a> Json<'a> {
    pub const EMPTY_OBJECT: Json<'static> =
        Json { document: &Document { text: Cow::Borrowed("{}"), tape: Tape::EMPTY }, place: 0 };

    #[inline(always)]
    pub(super) fn at(document: &'a Document<'a>, index: usize, start: usize) -> Self {
        Self { document, place: (index as u64) << 32 | start as u64 }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self.document.text.as_bytes()[self.start()] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Bool,
            b'n' => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// The value exactly as it was spelt.
    pub fn raw(self) -> &'a str {
        &self.document.text[self.span()]
    }

    /// Where the value lies in the document's text.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.start()..self.start() + self.extent().length as usize
    }

    /// A string's text. A lone surrogate reads as U+FFFD.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let (start, extent) = (self.start(), self.extent());
        if extent.has_escapes {
            self.unescaped()
        } else if self.kind() == Kind::String {
            self.document.text.get(start + 1..start + extent.length as usize - 1).map(Cow::Borrowed)
        } else {
            None
        }
    }

    /// A string's text, or any other value's spelling.
    pub fn text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_else(|| self.raw().into())
    }

    /// Whether this is a string whose text differs from its spelling.
    #[inline(always)]
    pub(super) fn has_escapes(self) -> bool {
        self.extent().has_escapes
    }

    #[cold]
    fn unescaped(self) -> Option<Cow<'a, str>> {
        serde_json::Deserializer::from_str(self.raw())
            .deserialize_bytes(Unescape)
            .ok()
            .map(Cow::Owned)
    }

    pub fn as_bool(self) -> Option<bool> {
        self.raw().parse().ok()
    }

    /// A number spelt as plain digits.
    pub fn as_u64(self) -> Option<u64> {
        self.raw().parse().ok()
    }

    /// The nearest float, which is infinite for `1e999`.
    pub fn as_f64(self) -> Option<f64> {
        self.raw().parse().ok()
    }

    /// An object's member. The cost is linear in the number of members.
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        let mut children = self.children(Kind::Object);
        loop {
            let ((name, spelling), (value, _)) = (children.step()?, children.step()?);
            let may_match = spelling.length as usize == key.len() + 2 || spelling.has_escapes;
            if may_match && name.as_str().is_some_and(|name| name == key) {
                return Some(value);
            }
        }
    }

    /// The member that is reached through nested objects.
    pub fn find(self, keys: &[&str]) -> Option<Json<'a>> {
        keys.iter().try_fold(self, |object, key| object.get(key))
    }

    /// The text of a member that is a string.
    pub fn get_str(self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }

    /// An object's members in their order; nothing for another kind of value.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> + Clone {
        self.entries().map(|(key, value)| (key.as_str().unwrap_or_default(), value))
    }

    /// Like [`Self::members`], with each key as a value of the document.
    pub fn entries(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> + Clone {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || Some((children.step()?.0, children.step()?.0)))
    }

    /// In the order of the keys' texts. Only places are sorted, to keep large objects small.
    pub(super) fn sorted_entries(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        // A key with escapes is decoded once. Its place is then its number here, with the top bit set.
        const DECODED: u64 = 1 << 63;
        let (mut texts, mut decoded) = (String::new(), Vec::new());
        let place_of = |(key, _): (Self, _)| {
            if !key.has_escapes() {
                return key.place;
            }
            let start = texts.len() as u32;
            texts += &key.text();
            decoded.push((key.place, start, texts.len() as u32));
            DECODED | (decoded.len() - 1) as u64
        };
        let mut places: Vec<_> = self.entries().map(place_of).collect();
        let text_at = |place: u64| match place.checked_sub(DECODED).map(|at| decoded[at as usize]) {
            Some((_, start, end)) => texts[start as usize..end as usize].into(),
            None => Self { place, ..self }.text(),
        };
        places.sort_unstable_by(|&left, &right| text_at(left).cmp(&text_at(right)));
        places.into_iter().map(move |place| {
            let place = place.checked_sub(DECODED).map_or(place, |at| decoded[at as usize].0);
            let key = Self { place, ..self };
            let index = key.index() + 1;
            let start = key.span().end + key.document.tape.get(index).gap as usize;
            (key, Self::at(key.document, index, start))
        })
    }

    /// An array's items; nothing for another kind of value.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> + Clone {
        let mut children = self.children(Kind::Array);
        std::iter::from_fn(move || Some(children.step()?.0))
    }

    #[inline]
    fn children(self, kind: Kind) -> Children<'a> {
        let descendants = if self.kind() == kind { self.extent().descendants } else { 0 };
        let first = self.index() + 1;
        Children {
            document: self.document,
            indices: first..first + descendants as usize,
            last_end: self.start(),
        }
    }

    #[inline(always)]
    fn extent(self) -> Extent {
        self.document.tape.get(self.index())
    }

    #[inline(always)]
    fn index(self) -> usize {
        (self.place >> 32) as usize
    }

    #[inline(always)]
    fn start(self) -> usize {
        self.place as u32 as usize
    }
}

#[derive(Clone)]
struct Children<'a> {
    document: &'a Document<'a>,
    indices: Range<usize>,
    last_end: usize,
}

impl<'a> Children<'a> {
    #[inline]
    fn step(&mut self) -> Option<(Json<'a>, Extent)> {
        let index = self.indices.next()?;
        let extent = self.document.tape.get(index);
        let start = self.last_end + extent.gap as usize;
        self.indices.start += extent.descendants as usize;
        self.last_end = start + extent.length as usize;
        Some((Json::at(self.document, index, start), extent))
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw())
    }
}

/// Asked for bytes, `serde_json` encodes a lone surrogate as if it were a character.
struct Unescape;

impl Visitor<'_> for Unescape {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, mut bytes: &[u8]) -> Result<String, E> {
        const SURROGATE_BYTES: usize = 3;
        let mut text = String::with_capacity(bytes.len());
        loop {
            match str::from_utf8(bytes) {
                Ok(rest) => return Ok(text + rest),
                Err(error) => {
                    let (valid, rest) = bytes.split_at(error.valid_up_to());
                    text.push_str(&String::from_utf8_lossy(valid));
                    text.push(char::REPLACEMENT_CHARACTER);
                    bytes = rest.get(SURROGATE_BYTES..).unwrap_or_default();
                }
            }
        }
    }
}
