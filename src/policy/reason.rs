//! Quotes text in the reason for a refusal.

use crate::base::text::{shorten, visible};

/// An agent's text, shortened and with its hidden characters spelt out.
pub fn quoted(text: &str) -> String {
    format!("`{}`", visible(&shorten(text, 200)))
}

/// A rule's list.
pub fn listed(items: &[String]) -> String {
    let items: Vec<String> = items.iter().map(|item| format!("`{item}`")).collect();
    if items.is_empty() {
        "an empty list".into()
    } else {
        shorten(&items.join(", "), 600).into_owned()
    }
}
