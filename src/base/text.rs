//! Makes text from agents, servers and users safe to show.

use std::borrow::Cow;

/// The byte order mark, with which Windows editors and .NET programs start their text.
pub const BOM: &str = "\u{feff}";

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BOM.as_bytes()).unwrap_or(text)
}

/// Whether any byte matches. If `is_wanted` has no branches, the search is vectorised.
#[inline(always)]
pub fn any_byte(text: &str, is_wanted: impl Fn(u8) -> bool) -> bool {
    let Some(last) = text.as_bytes().last_chunk::<32>() else { return text.bytes().any(is_wanted) };
    for block in text.as_bytes().as_chunks().0.iter().chain([last]) {
        if (0..32).fold(0, |found, at| found | u8::from(is_wanted(block[at]))) != 0 {
            return true;
        }
    }
    false
}

/// A character that a terminal acts on, or that a reader cannot see.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || !c.is_ascii()
            && matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// The text on one line, with hidden characters spelt as JSON escapes (`\n`, `\u001b`).
/// Compact JSON therefore keeps its value.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !any_byte(text, |byte| !(b' '..=b'~').contains(&byte)) || !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
            _ if is_hidden(c) => {
                let mut units = [0; 2];
                shown.extend(c.encode_utf16(&mut units).iter().map(|u| format!("\\u{u:04x}")));
            }
            _ => shown.push(c),
        }
    }
    Cow::Owned(shown)
}

/// The longest start of `text` that fits in `max_bytes`.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    let end = (0..=max_bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

/// At most `max_bytes` of the text, and an ellipsis if there was more.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(format!("{}…", prefix(text, max_bytes)))
    }
}

/// Quotes a word for a POSIX shell, for commands that we ask a person to run.
pub fn shell_quote(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@%+=,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}

/// "; did you mean `x`?" if one of `known` is close to `typed`, else nothing.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed = prefix(typed, 64).to_lowercase();
    known
        .into_iter()
        .map(|word| (edit_distance(typed.as_bytes(), word.to_lowercase().as_bytes()), word))
        .filter(|(distance, word)| *distance <= word.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, word)| format!("; did you mean `{word}`?"))
        .unwrap_or_default()
}

fn edit_distance(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for a in from {
        let mut diagonal = row[0];
        row[0] += 1;
        for (j, b) in to.iter().enumerate() {
            let replaced = diagonal + usize::from(a != b);
            diagonal = row[j + 1];
            row[j + 1] = replaced.min(diagonal + 1).min(row[j] + 1);
        }
    }
    row[to.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_become_escapes() {
        assert_eq!(visible("a\x1b[2J\n\u{202e}é\u{e0041}"), r"a\u001b[2J\n\u202eé\udb40\udc41");
    }

    #[test]
    fn shortening_keeps_whole_characters() {
        assert_eq!(shorten("日本語", 4), "日…");
        assert_eq!(shorten("日本語", 9), "日本語");
    }

    #[test]
    fn only_close_words_are_suggested() {
        assert_eq!(did_you_mean("veiw", ["verify", "view"]), "; did you mean `view`?");
        assert_eq!(did_you_mean("banana", ["verify", "view"]), "");
    }
}
