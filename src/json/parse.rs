//! A JSON text that `serde_json` has accepted.

use std::borrow::Cow;
use std::fmt;

use serde::de::IgnoredAny;

use super::index::{IndexChecks, ValueIndex, skip_gap};
use super::value::Json;

pub const MAX_DEPTH: usize = 128;
const MAX_TEXT_BYTES: usize = (1 << 30) - 1;

#[derive(Debug)]
pub enum ParseError {
    Syntax(serde_json::Error),
    RepeatedKey(String),
    TooDeep,
    TooLong,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(error) => write!(f, "invalid JSON: {error}"),
            Self::RepeatedKey(key) => write!(f, "the key {key:?} is repeated in one object"),
            Self::TooDeep => write!(f, "nesting is deeper than the limit of {MAX_DEPTH}"),
            Self::TooLong => write!(f, "the text is longer than {MAX_TEXT_BYTES} bytes"),
        }
    }
}

/// A JSON text, with an index of its long values.
#[derive(Debug, Clone)]
pub struct Document<'t> {
    pub(super) text: Cow<'t, str>,
    pub(super) index: ValueIndex,
}

impl<'t> Document<'t> {
    /// Parses the text, and refuses repeated keys and nesting deeper than [`MAX_DEPTH`].
    pub fn parse(text: impl Into<Cow<'t, str>>) -> Result<Self, ParseError> {
        Self::outline(text, usize::MAX)
    }

    /// Like [`Self::parse`], but refuses repeated keys and deep nesting only in the outer `levels`
    /// of arrays and objects. It is for messages whose content is passed on unjudged.
    ///
    /// Deeper values read as they do after a full parse. They may repeat a key or nest without
    /// limit, so parse their [`Json::raw`] text before you judge them or recurse into them.
    pub fn outline(text: impl Into<Cow<'t, str>>, levels: usize) -> Result<Self, ParseError> {
        Self::new(text.into(), IndexChecks { levels, allows_repeated_keys: false })
    }

    /// Lets repeated keys pass, to find the id of a message that is being refused.
    pub fn salvage(text: impl Into<Cow<'t, str>>) -> Result<Self, ParseError> {
        Self::new(text.into(), IndexChecks { levels: usize::MAX, allows_repeated_keys: true })
    }

    fn new(text: Cow<'t, str>, checks: IndexChecks) -> Result<Self, ParseError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(ParseError::TooLong);
        }
        serde_json::from_str::<IgnoredAny>(&text).map_err(ParseError::Syntax)?;
        let index = ValueIndex::build(&text, checks)?;
        Ok(Self { text, index })
    }

    pub fn root(&self) -> Json<'_> {
        let entries = self.index.entries();
        Json::at(self, skip_gap(self.text.as_bytes(), 0, entries), entries)
    }
}
