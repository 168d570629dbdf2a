//! Regular expressions. `tests/integration/patterns.test.mjs` compares many more with Node's.

use mcp_guardian::syntax::regex::Truth::{self, Maybe, No, Yes};
use mcp_guardian::syntax::regex::{Budget, Regex};

use crate::common::random::Random;

/// Matches with a budget that is proportional to the length of the text.
fn is_match(pattern: &str, text: &str) -> Truth {
    let budget = &mut Budget(100_000 + 64 * text.len());
    Regex::new(pattern).unwrap().is_match(text, budget).unwrap()
}

#[test]
fn each_construct_matches_what_it_should() {
    for (pattern, matching, other) in [
        (r"^(?!\.)(?!.*\.\.)[a-z.]+@x$", "a.b@x", "a..b@x"),
        (r"(?<=\$)\d+(?<!0)\b", "$12", "$10"),
        (r"^(?=(?!a).)(?=.*(?<=b)c)", "xbc", "abc"),
        (r"^(?<y>\d{2,3}?)-[\w-.]{2}$", "123--.", "1234-ab"),
        (r"^\ud83d\ude00\u{1F600}.\x41\cJ$", "😀😀😀A\n", "😀😀A\n"),
        (r"^[\]\b-]a{b}[^]$", "-a{b}\n", "xa{b}\n"),
        (r"^\p{L}\P{N}$", "漢!", "漢٣"),
        (r"^[\s\S]$", "\u{feff}", ""),
        (r"^a$", "a", "a\n"),
        (r"(?i)\A(?P<word>[^b]x)\Z", "aX", "BX"),
        (r"(?s)^a.b", "a\nb", "ab"),
    ] {
        assert_eq!([matching, other].map(|text| is_match(pattern, text)), [Yes, No], "{pattern}");
    }
}

#[test]
fn a_match_that_depends_on_the_engine_is_in_doubt() {
    for (pattern, text) in [
        (r"^\d$", "٣"),
        (r"^(?!\w)", "é"),
        (r"a\b", "aé"),
        ("^.$", "\r"),
        (r"\p{Script=Greek}", "α"),
    ] {
        assert_eq!(is_match(pattern, text), Maybe, "{pattern}");
    }
    assert_eq!(is_match(r"^(\w|é)$", "é"), Yes);
}

#[test]
fn broken_and_ambiguous_patterns_are_refused() {
    let broken = ["(", ")", "[a", "a**", "a++", "a{2,1}", "[b-a]", r"\q", r"\u12", r"\ud800", "\\"];
    let ambiguous = ["a{,2}", "[]a]", "[^]]", "[[:alpha:]]", "[a-z&&[^x]]", "(?x)a", "(?i)é"];
    for pattern in broken.iter().chain(&ambiguous) {
        assert!(Regex::new(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn patterns_that_make_backtracking_explode_take_linear_work() {
    let text = "a".repeat(50_000) + "!";
    for pattern in ["^(a+)+$", "^(a|aa)*$", "(?=(a*)*b)", "(.*a){20}$", "^(?:(?=a*!)a)*$"] {
        assert_eq!(is_match(pattern, &text), No, "{pattern}");
    }
}

#[test]
fn matches_stay_right_when_the_cache_is_cleared() {
    let (regex, mut random) = (Regex::new("a[ab]{14}$").unwrap(), Random::new(5));
    for _ in 0..6 {
        let text: String = (0..12_000).map(|_| *random.pick(&['a', 'b'])).collect();
        let expected = text.as_bytes()[text.len() - 15] == b'a';
        assert_eq!(regex.is_match(&text, &mut Budget(usize::MAX)), Ok(expected.into()));
    }
}
