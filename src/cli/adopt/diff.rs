//! Applies changes to a text, or shows them as a diff.

use std::fmt::Write;
use std::ops::Range;

use crate::base::text::visible;
use crate::secrets::Scanner;

/// A range of bytes and its new text. Lists of these are sorted by position.
pub type Replacement = (Range<usize>, String);

/// Returns `part` of the text with the changes applied. All changes must lie inside it.
pub fn apply(text: &str, part: Range<usize>, changes: &[Replacement]) -> String {
    let (mut changed, mut copied) = (String::new(), part.start);
    for (range, new) in changes {
        changed.extend([&text[copied..range.start], new]);
        copied = range.end;
    }
    changed + &text[copied..part.end]
}

/// A unified diff with a hunk for each entry, cleared of secrets.
pub fn unified(name: &str, text: &str, changes: &[Replacement], scanner: &Scanner) -> String {
    let mut diff = format!("--- {0}\n+++ {0}\n", visible(name));
    let (mut counted, mut old_line, mut new_line) = (0, 1, 1);
    for hunk in changes.chunk_by(|a, b| !text[a.0.end..b.0.start].contains('\n')) {
        let (first, last) = (hunk[0].0.start, hunk[hunk.len() - 1].0.end);
        let start = text[..first].rfind('\n').map_or(0, |at| at + 1);
        let end = text[last..].find('\n').map_or(text.len(), |at| last + at + 1);
        let changed = apply(text, start..end, hunk);
        let [old, new] = [&text[start..end], &changed].map(|part| part.lines().collect::<Vec<_>>());
        let between = text[counted..start].lines().count();
        (old_line, new_line) = (old_line + between, new_line + between);
        let _ = writeln!(diff, "@@ -{old_line},{} +{new_line},{} @@", old.len(), new.len());
        (counted, old_line, new_line) = (end, old_line + old.len(), new_line + new.len());
        let mut show = |sign: char, lines: &[&str]| {
            for line in lines {
                let line = scanner.redact(line);
                let parts: Vec<_> = line.split('\t').map(visible).collect();
                let _ = writeln!(diff, "{sign}{}", parts.join("\t"));
            }
        };
        let mut new = &new[..];
        for line in old {
            match new.iter().position(|same| *same == line) {
                Some(at) => {
                    show('+', &new[..at]);
                    show(' ', &[line]);
                    new = &new[at + 1..];
                }
                None => show('-', &[line]),
            }
        }
        show('+', new);
    }
    diff
}
