//! Detects which of a server's variables, headers and arguments hold a credential.

use std::ffi::OsString;

use crate::secrets::Scanner;

/// A word with one of these endings marks a credential anywhere in a name, as in `SECRET_KEY_BASE`.
/// The scanner looks only at the end of a name.
const CREDENTIAL_SUFFIXES: &[&str] =
    &["key", "keys", "token", "tokens", "secret", "password", "auth", "webhook"];
const MIN_KEY_LENGTH: usize = 16;

/// Whether an environment variable or a header holds a credential.
pub fn is_credential(name: &str, value: &str) -> bool {
    let is_credential_word =
        |word: &str| CREDENTIAL_SUFFIXES.iter().any(|ending| word.ends_with(ending));
    let name = name.to_ascii_lowercase();
    let mut words = name.rsplit(['-', '_', '.']);
    // `AUTH_MODE` and `KEY_VAULT_NAME` hold settings, so a word that is not the last counts only if
    // the value looks like a key.
    let looks_like_key = value.len() >= MIN_KEY_LENGTH && value.contains(char::is_numeric);
    words.next().is_some_and(is_credential_word)
        || looks_like_key && words.any(is_credential_word)
        || has_secret(&format!("{name}={value}"))
}

/// Returns the credentials in our own environment. A client puts a server's credentials there, and
/// the server inherits them.
pub fn inherited() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, value)| {
        let value = value.into_string().ok()?;
        (name != "PWD" && is_credential(&name.to_string_lossy(), &value)).then_some(value)
    })
}

/// Yields one item per argument: its text if it holds a credential, else `None`. The text includes
/// the preceding flag if only that flag marks it, as in `--token VALUE`.
pub fn in_arguments(args: &[OsString]) -> impl Iterator<Item = Option<String>> {
    let mut flag = String::new();
    args.iter().map(move |arg| {
        let arg = arg.to_string_lossy().into_owned();
        let with_flag = format!("{flag} {arg}");
        flag = if arg.starts_with('-') && !has_secret(&arg) { arg.clone() } else { String::new() };
        [arg, with_flag].into_iter().find(|text| has_secret(text))
    })
}

fn has_secret(text: &str) -> bool {
    Scanner::default().redact(text) != text
}
