//! What a string can stand for, when a server expects another type.

/// The words that pydantic takes for a boolean, in any case.
const BOOLEAN_WORDS: [(&str, [&str; 6]); 2] = [
    ("true", ["true", "t", "yes", "y", "on", "1"]),
    ("false", ["false", "f", "no", "n", "off", "0"]),
];

/// The texts to try in place of the string, best first. The caller drops those that are not JSON.
pub fn candidates(text: &str) -> impl Iterator<Item = String> {
    let trimmed = text.trim();
    let is_json = trimmed.starts_with(['[', '{']) || matches!(trimmed, "null" | "true" | "false");
    let boolean = BOOLEAN_WORDS
        .into_iter()
        .find(|(_, words)| words.iter().any(|word| word.eq_ignore_ascii_case(text)))
        .map(|(value, _)| value.into());
    let first = if is_json { Some(text.into()) } else { number(trimmed) };
    first.into_iter().chain(boolean)
}

/// Respells a decimal number as JSON. Python's `float` and JavaScript's `Number` also take a plus
/// sign, leading zeros and a bare point, and Python takes underscores between digits.
fn number(text: &str) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    let joins_digits = |(at, _): (usize, _)| {
        text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)
    };
    if !text.match_indices('_').all(joins_digits) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).replace('_', "");
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if !mantissa.contains(is_digit) || !whole.chars().chain(fraction.chars()).all(is_digit) {
        return None;
    }
    let whole = whole.trim_start_matches('0');
    let zero = if whole.is_empty() { "0" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    Some([sign, zero, whole, point, fraction, exponent].concat())
}
