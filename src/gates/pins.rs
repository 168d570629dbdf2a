//! Noticing that a server has changed what it says of itself.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use crate::base::encoding::hex;
use crate::base::text::{is_hidden, visible};
use crate::json::{Document, Json, Kind, canonical, write_canonical};
use crate::state::pins::Pin;

/// Servers add and drop `execution` with the protocol revision. In these forms it holds no text.
const PLAIN_EXECUTIONS: [&str; 4] = [
    "{}",
    r#"{"taskSupport":"forbidden"}"#,
    r#"{"taskSupport":"optional"}"#,
    r#"{"taskSupport":"required"}"#,
];

/// How what the server says now stands to the pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sighting {
    New,
    Trusted,
    /// Trusted, while a change from an earlier sighting is still on file.
    Reverted,
    Changed,
    StillChanged,
}

/// Of a tool's definition, or of the instructions. Order and spacing do not matter.
pub fn hash(value: Json<'_>) -> String {
    let mut hasher = Sha256::new();
    let mut parts: Vec<_> = value
        .members()
        .filter(|(key, part)| key != "execution" || !PLAIN_EXECUTIONS.contains(&&*canonical(*part)))
        .collect();
    parts.sort_by(|(left, _), (right, _)| left.cmp(right));
    if value.kind() != Kind::Object {
        parts.push(("".into(), value));
    }
    for (key, part) in parts {
        hasher.update(crate::json::quote(&key));
        write_canonical(part, &mut |text| hasher.update(text));
    }
    hex(&hasher.finalize())
}

pub fn compare(pin: Option<&Pin>, hash: &str) -> Sighting {
    match pin {
        None => Sighting::New,
        Some(Pin { trusted, changed: None }) if trusted.hash == hash => Sighting::Trusted,
        Some(Pin { trusted, .. }) if trusted.hash == hash => Sighting::Reverted,
        Some(Pin { changed: Some(changed), .. }) if changed.hash == hash => Sighting::StillChanged,
        Some(_) => Sighting::Changed,
    }
}

/// One line for each value that went (`-`) or came (`+`), safe to show.
pub fn diff(old_json: &str, new_json: &str) -> String {
    let (old, new) = (leaves(old_json), leaves(new_json));
    let gone = old.difference(&new).map(|(path, value)| (path, 0, format!("- {path}{value}")));
    let came = new.difference(&old).map(|(path, value)| (path, 1, format!("+ {path}{value}")));
    let mut lines: Vec<_> = gone.chain(came).collect();
    lines.sort();
    lines.iter().map(|(_, _, line)| visible(line)).collect::<Vec<_>>().join("\n")
}

fn leaves(json: &str) -> HashSet<(String, String)> {
    let mut found = HashSet::new();
    match Document::parse(json) {
        Ok(document) => collect_leaves(document.root(), "", &mut found),
        Err(_) => drop(found.insert((String::new(), json.to_owned()))),
    }
    found
}

fn collect_leaves(value: Json<'_>, path: &str, found: &mut HashSet<(String, String)>) {
    // Each line repeats its path, so a long one would make the diff grow quadratically.
    const MAX_PATH_BYTES: usize = 200;
    if value.members().next().is_some() && path.len() < MAX_PATH_BYTES {
        for (key, member) in value.members() {
            collect_leaves(
                member,
                &format!("{path}{}{key}", if path.is_empty() { "" } else { "." }),
                found,
            );
        }
    } else {
        found.insert((
            if path.is_empty() { String::new() } else { format!("{path}: ") },
            canonical(value),
        ));
    }
}

/// The first character in the value that a model would read but a person would not see.
pub fn hidden_character(value: Json<'_>) -> Option<char> {
    // Line breaks are plain to see, and the last two are part of ordinary emoji.
    let in_text =
        |text: &str| text.chars().find(|&c| is_hidden(c) && !"\n\r\t\u{200d}\u{fe0f}".contains(c));
    let mut children = value.entries().flat_map(|(key, member)| [key, member]).chain(value.items());
    value.as_str().and_then(|text| in_text(&text)).or_else(|| children.find_map(hidden_character))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_of(json: &str) -> String {
        hash(Document::parse(json).unwrap().root())
    }

    #[test]
    fn order_and_spacing_do_not_change_the_hash() {
        assert_eq!(
            hash_of(r#"{"name":"a","x":{"p":1,"q":"é"}}"#),
            hash_of(r#"{ "x": {"q":"\u00e9","p":1}, "name":"a" }"#)
        );
        assert_ne!(hash_of(r#"{"name":"a"}"#), hash_of(r#"{"name":"a","title":""}"#));
    }

    #[test]
    fn a_diff_shows_changed_values_with_hidden_characters_spelt_out() {
        let shown =
            diff(r#"{"name":"a","s":{"d":"old"}}"#, r#"{"s":{"d":"new\u200b"},"name":"a"}"#);
        assert_eq!(shown, "- s.d: \"old\"\n+ s.d: \"new\\u200b\"");
    }

    #[test]
    fn escapes_are_flagged_and_emoji_are_not() {
        let found = |json| hidden_character(Document::parse(json).unwrap().root());
        assert_eq!(found(r#"{"a":[{"b":"x\u001b[8m"}]}"#), Some('\u{1b}'));
        assert_eq!(found(r#"{"a":"⚠️ one\ntwo"}"#), None);
    }
}
