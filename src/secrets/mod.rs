//! The one scanner for secrets: in arguments, in results and in the text of records.
//!
//! The methods for JSON are precise, because a policy may refuse a call on their word.
//! [`Scanner::redact`] is eager, because a word missing from a record costs less than a leak.

mod context;
mod held;
mod private_key;
mod shapes;
mod spelling;

use std::borrow::Cow;
use std::ops::Range;

use self::held::Held;
pub use self::held::remember;

pub const REDACTED: &str = "[REDACTED]";

type Span = Range<usize>;

#[derive(Clone, Default)]
pub struct Scanner {
    held: Vec<Held>,
}

impl Scanner {
    /// `held` are configured values that may be credentials or contain some. Settings that are
    /// plainly none, such as `true` or a path, are passed over.
    pub fn new(held: &[String]) -> Self {
        Self { held: held.iter().flat_map(|value| held::credentials_in(value)).collect() }
    }

    /// Plain text without anything that is a secret or stands where secrets do.
    pub fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut spans = Vec::new();
        let mut found = |span| spans.push(span);
        shapes::find(text, false, &mut |_, span| found(span));
        private_key::find(text, false, &mut found);
        context::find(text, &mut found);
        held::for_each(&self.held, &mut |held| held.find_in_text(text, &mut found));
        if spans.is_empty() { Cow::Borrowed(text) } else { blank(text, &merged(spans)).into() }
    }

    /// The kinds of secret in JSON text, each once, in alphabetical order.
    pub fn kinds_in_json(&self, raw_json: &str) -> Vec<&'static str> {
        let mut kinds = Vec::new();
        self.find_in_json(&spelling::plainest(raw_json), &mut |kind, _| {
            if let Err(place) = kinds.binary_search(&kind) {
                kinds.insert(place, kind);
            }
        });
        kinds
    }

    /// The JSON text without its secrets, if it has any. All other bytes stay as they are.
    pub fn redact_json(&self, raw_json: &str) -> Option<String> {
        let mut spans = Vec::new();
        self.find_in_json(&spelling::plainest(raw_json), &mut |_, span| spans.push(span));
        let spans = spelling::in_strings_of(raw_json, merged(spans));
        (!spans.is_empty()).then(|| blank(raw_json, &spans))
    }

    fn find_in_json(&self, json: &str, found: &mut dyn FnMut(&'static str, Span)) {
        shapes::find(json, true, found);
        private_key::find(json, true, &mut |span| found("private_key", span));
        held::for_each(&self.held, &mut |held| {
            held.find_in_json(json, &mut |span| found("held_credential", span));
        });
    }
}

/// The spans in order, with those that touch made one.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    spans
}

fn blank(text: &str, spans: &[Span]) -> String {
    let mut cleared = String::with_capacity(text.len());
    let mut copied = 0;
    for span in spans {
        cleared.extend([&text[copied..span.start], REDACTED]);
        copied = span.end;
    }
    cleared + &text[copied..]
}

/// How many bytes at the start of `bytes` are of the class.
fn run_length(bytes: &[u8], class: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !class(byte)).unwrap_or(bytes.len())
}

/// Where `needle` occurs. `contains` is vectorised and `match_indices` is not, so it asks first.
fn occurrences<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = Span> {
    let matches = text.contains(needle).then(|| text.match_indices(needle));
    matches.into_iter().flatten().map(|(start, needle)| start..start + needle.len())
}
