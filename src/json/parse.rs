//! A JSON text that `serde_json` has accepted.

use std::borrow::Cow;
use std::fmt;

use serde::de::IgnoredAny;

use super::abridge::abridge;
use super::record::record;
use super::tape::Tape;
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

/// A JSON text, and where each of its values lies.
#[derive(Debug, Clone)]
pub struct Document<'t> {
    pub(super) text: Cow<'t, str>,
    pub(super) tape: Tape,
}

impl<'t> Document<'t> {
    pub fn parse(text: impl Into<Cow<'t, str>>) -> Result<Self, ParseError> {
        Self::outline(text, usize::MAX)
    }

    /// Opens only the outer `levels` of arrays and objects. Deeper ones are checked for syntax
    /// alone and look empty: parse their [`Json::raw`] text to see inside.
    pub fn outline(text: impl Into<Cow<'t, str>>, levels: usize) -> Result<Self, ParseError> {
        Self::scan(text.into(), levels, false)
    }

    /// Lets repeated keys pass, to find the id of a message that is being refused.
    pub fn salvage(text: impl Into<Cow<'t, str>>) -> Result<Self, ParseError> {
        Self::scan(text.into(), usize::MAX, true)
    }

    fn scan(text: Cow<'t, str>, levels: usize, allows_repeats: bool) -> Result<Self, ParseError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(ParseError::TooLong);
        }
        let check = |text: &str| serde_json::from_str::<IgnoredAny>(text);
        let cuts =
            abridge(&text).filter(|short| check(&short.text).is_ok()).map(|short| short.cuts);
        if cuts.is_none() {
            check(&text).map_err(ParseError::Syntax)?;
        }
        let tape = record(&text, cuts.as_deref().unwrap_or_default(), levels, allows_repeats)?;
        Ok(Self { text, tape })
    }

    pub fn root(&self) -> Json<'_> {
        Json::at(self, 0, self.tape.get(0).gap as usize)
    }
}
