//! Quotes what a server or a program said in an error message, without secrets.

use crate::base::text::{shorten, visible};
use crate::secrets::{REDACTED, Scanner};

const MAX_QUOTED_BYTES: usize = 300;

/// Redacts and shortens untrusted text for an error message. The text may echo one of `secrets`.
pub fn excerpt(text: &str, secrets: &[&str]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
    visible(&shorten(&Scanner::default().redact(text.trim()), MAX_QUOTED_BYTES)).into_owned()
}

/// Returns a colon and the [`excerpt`], or nothing if the text is empty.
pub fn excerpt_suffix(text: &str, secrets: &[&str]) -> String {
    if text.trim().is_empty() { String::new() } else { format!(": {}", excerpt(text, secrets)) }
}
