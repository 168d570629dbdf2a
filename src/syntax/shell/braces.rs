//! Brace expansion, as bash applies it to `a{b,c}` and `{a..c}`.

use super::lexer::ShellLimits;
use super::{MAX_BRACE_BYTES, ShellError, TOO_MANY, TOO_WIDE};

/// A word, and for each of its bytes whether it stood outside quotes and expansions.
type Marked = Vec<(u8, bool)>;

/// Expands one word. `bare` holds the offsets of its unquoted braces and commas.
pub(super) fn expand(
    text: &str,
    bare: &[usize],
    limits: &mut ShellLimits,
) -> Result<Vec<String>, ShellError> {
    if text.len() > MAX_BRACE_BYTES {
        return Err(TOO_WIDE);
    }
    let marked = text.bytes().enumerate().map(|(at, byte)| (byte, bare.binary_search(&at).is_ok()));
    let (mut words, mut waiting) = (Vec::new(), vec![marked.collect::<Marked>()]);
    while let Some(word) = waiting.pop() {
        let Some((start, choices, end)) = first_group(&word) else {
            let bytes: Vec<u8> = word.iter().map(|(byte, _)| *byte).collect();
            words.extend((!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned()));
            continue;
        };
        limits.words = limits.words.checked_sub(choices.len()).ok_or(TOO_MANY)?;
        for choice in choices.iter().rev() {
            let next = [&word[..start], choice, &word[end + 1..]].concat();
            limits.brace_bytes = limits.brace_bytes.checked_sub(next.len() + 1).ok_or(TOO_WIDE)?;
            waiting.push(next);
        }
    }
    Ok(words)
}

/// The leftmost `{` that opens a list or a range, its choices, and its `}`.
fn first_group(word: &[(u8, bool)]) -> Option<(usize, Vec<Marked>, usize)> {
    // For each open brace, its offset and then the offsets of its commas.
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (at, (byte, _)) in word.iter().enumerate().filter(|(_, (_, is_bare))| *is_bare) {
        if *byte == b'{' {
            open.push(Vec::new());
        }
        let is_outermost = open.len() == 1;
        let Some(cuts) = open.last_mut() else { continue };
        let is_group = || cuts.len() > 1 || range(&word[cuts[0] + 1..at]).is_some();
        if *byte != b'}' {
            cuts.push(at);
        } else if is_group() {
            cuts.push(at);
            first = first.into_iter().chain(open.pop()).min();
        } else if !is_outermost {
            // Close an inner brace that is no group. The outermost stays open, because bash expands
            // `{a},b}` to `a}` and `b`.
            open.pop();
        }
    }
    let cuts = first?;
    let choices: Vec<Marked> =
        cuts.windows(2).map(|cut| word[cut[0] + 1..cut[1]].to_vec()).collect();
    let choices = if let [only] = &choices[..] { range(only)? } else { choices };
    Some((cuts[0], choices, *cuts.last()?))
}

/// Parses a range such as `a..z` or `1..9..2`. Only its two ends are returned, and they stand for
/// the whole range.
fn range(inside: &[(u8, bool)]) -> Option<Vec<Marked>> {
    const MAX_RANGE_BYTES: usize = 64;
    let inside = Some(inside).filter(|inside| inside.len() <= MAX_RANGE_BYTES)?;
    let text: String = inside.iter().map(|(byte, _)| char::from(*byte)).collect();
    let mut ends: Vec<&str> = text.split("..").take(2).collect();
    let is_end = |end: &&str| end.len() == 1 || end.parse::<i64>().is_ok();
    (ends.len() == 2 && ends.iter().all(is_end)).then(|| {
        ends.dedup();
        ends.iter().map(|end| end.bytes().map(|byte| (byte, false)).collect()).collect()
    })
}
