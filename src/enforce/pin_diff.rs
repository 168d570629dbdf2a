//! Shows a person how a definition has changed.

use std::collections::HashSet;

use crate::base::text::visible;
use crate::json::{Document, Json, canonical};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_shows_changed_values_with_hidden_characters_spelt_out() {
        let shown =
            diff(r#"{"name":"a","s":{"d":"old"}}"#, r#"{"s":{"d":"new\u200b"},"name":"a"}"#);
        assert_eq!(shown, "- s.d: \"old\"\n+ s.d: \"new\\u200b\"");
    }
}
