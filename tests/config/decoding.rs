use mcp_guardian::config::{Format, JsonText, Ordered, SchemaMode, Source};
use serde::Deserialize;

use crate::common::{Scratch, assert_contains};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sample {
    words: Vec<String>,
    port: u16,
    hidden: bool,
    schema: Option<SchemaMode>,
    rules: Ordered<JsonText>,
    even: Vec<Even>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "u8")]
struct Even;

impl TryFrom<u8> for Even {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        number.is_multiple_of(2).then_some(Self).ok_or("this is odd")
    }
}

fn decode(text: &str, format: Format) -> Result<Sample, String> {
    Source::parse(text, "f", format)
        .and_then(|source| source.decode())
        .map_err(|error| error.to_string())
}

#[test]
fn both_formats_give_one_form_of_error_that_quotes_no_value() {
    for (member, expected) in [
        (r#""prot": 1"#, "f:2:2: prot: unknown key; did you mean `port`?"),
        (
            r#""zebra": 1"#,
            "f:2:2: zebra: unknown key; expected one of words, port, hidden, schema, rules, even",
        ),
        (
            r#""schema": "stirct""#,
            "f:2:12: schema: expected one of lenient, strict, warn, off, found `stirct`; did you mean `strict`?",
        ),
        (r#""schema": "sk-12345""#, "f:2:12: schema: expected one of lenient, strict, warn, off"),
        (r#""port": "sk-12345""#, "f:2:10: port: expected a whole number, found text in quotes"),
        (
            r#""port": 65536"#,
            "f:2:10: port: expected a whole number from 0 to 65535, in digits alone",
        ),
        (
            r#""words": "sk-12345""#,
            "f:2:11: words: expected a list, as in [a, b], found text in quotes",
        ),
        (r#""words": ["é", {}]"#, "f:2:17: words[1]: expected text, found a map"),
        (r#""hidden": "no""#, "f:2:12: hidden: expected true or false, found text in quotes"),
        (r#""even": [2, 3]"#, "f:2:14: even[1]: this is odd"),
        (r#""rules": {"a": 1, "\u0061": 2}"#, "f:2:20: rules.a: this key is repeated; keep one"),
    ] {
        for format in [Format::Json, Format::Yaml] {
            assert_eq!(
                decode(&format!("\u{feff}{{\r\n\t{member}\r\n}}"), format).unwrap_err(),
                expected
            );
        }
    }
}

#[test]
fn an_unquoted_yaml_scalar_takes_the_type_that_is_asked_for() {
    let sample = decode(
        "words: [1.10, true, 007]\nport: 8_080\nhidden: Yes\nschema: off\neven:",
        Format::Yaml,
    )
    .unwrap();
    assert_eq!(sample.words, ["1.10", "true", "007"]);
    assert_eq!((sample.port, sample.hidden, sample.schema), (8080, true, Some(SchemaMode::Off)));
    assert_contains(
        decode(r#"{"words": [1]}"#, Format::Json).unwrap_err(),
        "expected text, found a number",
    );
}

#[test]
fn maps_keep_their_order_and_values_their_digits() {
    let text = "{\"rules\": {\n\"z\": {\"max\": 1.50},\n\n\"a\": [12345678901234567890123]}}";
    for format in [Format::Json, Format::Yaml] {
        let rules = decode(text, format).unwrap().rules.0;
        let rules: Vec<_> = rules.iter().map(|(key, rule)| (&**key, &*rule.0)).collect();
        assert_eq!(rules, [("z", r#"{"max":1.50}"#), ("a", "[12345678901234567890123]")]);
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let scratch = Scratch::new();
    let read = |name, content: &[u8]| {
        let path = scratch.write(name, content);
        Source::open(&path, Format::of(&path))?.decode::<Sample>()
    };
    for (content, expected) in [
        (&b"{\n  \"port\": 1,\n}"[..], "a.json:3:1: invalid JSON: trailing comma"),
        (b"{\n  // note\n}", "a.json:2:3: invalid JSON: comments are not allowed"),
        (b"{\n\"words\": [\"caf\xe9\"]}", "a.json:2:15: the text is not UTF-8"),
        (b"\xff\xfe{\0}\0", "a.json:1:1: the text is not UTF-8"),
        (b" \n", "a.json:1:1: the file is empty"),
        (&vec![b' '; (4 << 20) + 1], "larger than the limit of 4194304 bytes"),
    ] {
        assert_contains(read("a.json", content).unwrap_err(), expected);
    }
    assert_eq!(read("a.YML", b"port: 1").unwrap().port, 1);
}
