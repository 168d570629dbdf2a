//! Our view of a JSON text is the one that `serde_json` has, and edits keep it valid.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_guardian::json::{Document, Edits, Json, Kind, ParseError, canonical};
use serde_json::Value;

fn assert_same(ours: Json<'_>, theirs: &Value) {
    assert_eq!(&serde_json::from_str::<Value>(ours.raw()).unwrap(), theirs);
    assert_eq!(ours.as_str().as_deref(), theirs.as_str());
    assert_eq!(ours.members().count(), theirs.as_object().map_or(0, |object| object.len()));
    assert_eq!(ours.items().count(), theirs.as_array().map_or(0, Vec::len));
    for (key, member) in ours.members() {
        assert_same(member, &theirs[&*key]);
    }
    for (position, item) in ours.items().enumerate() {
        assert_same(item, &theirs[position]);
    }
}

fuzz_target!(|text: &str| {
    check(text);
    // Long strings and containers, which are indexed and scanned in blocks.
    check(&text.replace('~', &r"filler\n".repeat(50)));
    check(&text.replace(' ', &" ".repeat(70)));
});

fn check(text: &str) {
    // `Value` gives this key a meaning of its own.
    let theirs = serde_json::from_str::<Value>(text).ok().filter(|_| !text.contains("serde_json"));
    let document = match Document::parse(text) {
        Ok(document) => document,
        Err(error) => {
            return assert!(theirs.is_none() || matches!(error, ParseError::RepeatedKey(_)));
        }
    };
    serde_json::from_str::<&serde_json::value::RawValue>(text).unwrap();
    let root = document.root();
    assert_eq!(root.raw(), text.trim_ascii());
    let plain = canonical(root);
    assert_eq!(canonical(Document::outline(text, 1).unwrap().root()), plain);
    assert_eq!(canonical(Document::parse(&*plain).unwrap().root()), plain);
    let Some(mut theirs) = theirs else { return };
    assert_same(root, &theirs);
    assert_eq!(serde_json::from_str::<Value>(&plain).unwrap(), theirs);
    assert!(Document::parse(&*plain).unwrap().root().members().map(|(key, _)| key).is_sorted());
    if root.kind() == Kind::Object {
        let is_kept = |key: &str| key.len() % 2 == 1;
        let mut edits = Edits::new(root);
        edits.retain_members(root, is_kept);
        edits.set(root, "new", "1");
        theirs.as_object_mut().unwrap().retain(|key, _| is_kept(key));
        theirs["new"] = 1.into();
        assert_eq!(serde_json::from_str::<Value>(&edits.apply()).unwrap(), theirs);
    }
}
