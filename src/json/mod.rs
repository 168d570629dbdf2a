//! Untrusted JSON, read so that the bytes which were judged can be forwarded.
//!
//! `serde_json` decides what is valid and decodes strings. A [`Document`] reads values in place,
//! so numbers keep their spelling, and `1e999` or a lone surrogate escape is no error.
//! A repeated key is an error, because parsers disagree on which one counts.

mod canonical;
mod edit;
mod index;
mod parse;
mod scan;
mod value;

pub use canonical::{canonical, write_canonical};
pub use edit::{Edits, Splices};
pub use parse::{Document, MAX_DEPTH, ParseError};
pub use value::{Json, Kind};

/// The text as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// Reads one of our own files or lines. All of it must be UTF-8, even the parts that `T` skips.
pub fn decode<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(bytes).map_err(serde::de::Error::custom)?)
}

#[cfg(test)]
mod tests;
