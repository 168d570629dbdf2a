//! A pattern matches the same texts on its own, as a look-ahead (which reads backwards), as a
//! look-behind, and with a warm cache.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_guardian::syntax::regex::{Budget, Regex};

fuzz_target!(|input: &str| {
    let (pattern, text) = input.split_once('\n').unwrap_or((input, "ab"));
    let Ok(regex) = Regex::new(pattern) else { return };
    let run = |regex: &Regex| regex.is_match(text, &mut Budget(1_000_000)).ok();
    let Some(truth) = run(&regex) else { return };
    assert_eq!(run(&regex).unwrap_or(truth), truth);
    for (same, expected) in [
        (format!("(?={pattern})"), truth),
        (format!("(?<={pattern})"), truth),
        (format!(r"^(?![\s\S]*(?:{pattern}))"), !truth),
    ] {
        let found = Regex::new(&same).ok().and_then(|regex| run(&regex));
        assert_eq!(found.unwrap_or(expected), expected);
    }
});
