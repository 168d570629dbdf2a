//! Taking dates, times and chance ids out of a text never fails, and keeps a text without digits
//! or capital letters as it is.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_guardian::engine::volatile::{stable_error, without_dates};

fuzz_target!(|text: &str| {
    let _ = stable_error(text);
    let undated = without_dates(text);
    assert!(undated.len() <= text.len());
    if !text.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()) {
        assert_eq!(undated, text);
    }
});
