//! Quotes what a server or a program said in an error message, without secrets.

use crate::base::text::{shorten, visible};
use crate::secrets::{REDACTED, Scanner};

const MAX_QUOTED_BYTES: usize = 300;

/// What a server or a program said, fit for an error. It may have echoed one of `secrets`.
pub fn quoted(text: &str, secrets: &[&str]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
    visible(&shorten(&Scanner::default().redact(text.trim()), MAX_QUOTED_BYTES)).into_owned()
}

/// [`quoted`] after a colon, or nothing if nothing was said.
pub fn remark(text: &str, secrets: &[&str]) -> String {
    if text.trim().is_empty() { String::new() } else { format!(": {}", quoted(text, secrets)) }
}
