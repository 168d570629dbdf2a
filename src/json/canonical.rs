//! Canonical JSON: one spelling for each value, for hashing and comparison.

use super::{Json, Kind};

pub fn canonical(value: Json<'_>) -> String {
    let mut text = String::new();
    write_canonical(value, &mut |part| text.push_str(part));
    text
}

/// Writes the value with sorted keys, no white space and the shortest string escapes.
/// Numbers keep their spelling: a server may tell `1.10` from `1.1`.
pub fn write_canonical(value: Json<'_>, out: &mut impl FnMut(&str)) {
    match value.kind() {
        Kind::Object => {
            let keys = value.members().map(|(key, _)| key);
            if keys.is_sorted() {
                write_members(value.entries(), out);
            } else {
                write_members(value.sorted_entries(), out);
            }
        }
        Kind::Array => {
            out("[");
            for (position, item) in value.items().enumerate() {
                if position > 0 {
                    out(",");
                }
                write_canonical(item, out);
            }
            out("]");
        }
        Kind::String if has_optional_escape(value.raw()) => {
            match serde_json::from_str::<String>(value.raw()) {
                Ok(text) => out(&super::quote(&text)),
                // Keep a lone surrogate as it is spelt: decoding would make it equal to U+FFFD.
                Err(_) => out(value.raw()),
            }
        }
        _ => out(value.raw()),
    }
}

fn write_members<'a>(
    entries: impl Iterator<Item = (Json<'a>, Json<'a>)>,
    out: &mut impl FnMut(&str),
) {
    out("{");
    for (position, (key, value)) in entries.enumerate() {
        if position > 0 {
            out(",");
        }
        write_canonical(key, out);
        out(":");
        write_canonical(value, out);
    }
    out("}");
}

fn has_optional_escape(raw: &str) -> bool {
    raw.contains('\\') && (raw.contains("\\u") || raw.contains("\\/"))
}
