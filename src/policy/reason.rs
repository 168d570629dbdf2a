//! Quotes text in the reason for a refusal.

use crate::base::text::{shorten, visible};

/// Quotes text from an agent. It is shortened, and its invisible characters are shown as escapes.
pub fn quoted(text: &str) -> String {
    format!("`{}`", visible(&shorten(text, 200)))
}

/// Formats a list from a rule for a message.
pub fn listed(items: &[String]) -> String {
    let items: Vec<String> = items.iter().map(|item| format!("`{item}`")).collect();
    if items.is_empty() {
        "an empty list".into()
    } else {
        shorten(&items.join(", "), 600).into_owned()
    }
}
