//! A parsed YAML document converts to valid JSON, which parses to the same value. JSON text means
//! the same in both parsers.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_guardian::base::text::visible;
use mcp_guardian::config::{Format, JsonText, MAX_FILE_BYTES, Source};

fn read(text: &str, format: Format) -> Option<String> {
    let JsonText(json) = Source::parse(text, "f", format).ok()?.decode().ok()?;
    Some(json)
}

fuzz_target!(|text: &str| {
    let Some(json) = read(text, Format::Yaml) else { return };
    if let Some(strict) = read(text, Format::Json) {
        assert_eq!(json, strict);
    }
    let escaped = visible(&json).replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
    if escaped.len() <= MAX_FILE_BYTES {
        assert_eq!(read(&json, Format::Json).as_ref(), Some(&json));
        assert_eq!(read(&escaped, Format::Yaml), Some(json));
    }
});
