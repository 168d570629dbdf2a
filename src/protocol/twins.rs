//! Names that a lenient reader would take for one another.

use crate::base::text::shorten;
use crate::json::Json;

/// A word that some parser would take for a known one, without being it, is an error.
pub(super) fn reject_near(word: &str, known: &[&str]) -> Result<(), String> {
    if known.contains(&word) {
        return Ok(());
    }
    known.iter().find(|known| reads_as(word, known)).map_or(Ok(()), |known| {
        Err(format!("{:?} could be read as {known:?}; spell it exactly so", shorten(word, 64)))
    })
}

pub(super) fn reads_as(word: &str, known: &str) -> bool {
    fold_case(word).eq(known.chars().map(|c| c.to_ascii_lowercase()))
}

/// A name as the most lenient readers see it: Go takes `ſ` for `s`, and C stops at a NUL.
fn fold_case(name: &str) -> impl Iterator<Item = char> {
    let fold = |c: char| c.to_uppercase().flat_map(char::to_lowercase).next().unwrap_or(c);
    let letters = name.trim().chars().take_while(|&c| c != '\0');
    letters.map(move |c| if c.is_ascii() { c.to_ascii_lowercase() } else { fold(c) })
}

/// Whether a lenient server would take one name for the other.
pub fn are_twins(left: &str, right: &str) -> bool {
    left != right && fold_case(left).eq(fold_case(right))
}

/// A client that ignores case would read the twin, which we have not checked.
pub fn reject_twins(object: Json<'_>, key: &str) -> Result<(), String> {
    match object.members().find(|(other, _)| are_twins(other, key)) {
        Some((twin, _)) => Err(format!(
            "the server's answer was refused: its key {twin:?} could be read as {key:?}"
        )),
        None => Ok(()),
    }
}
