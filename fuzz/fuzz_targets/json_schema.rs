//! `not` inverts the result, the spelling of the JSON never changes it, and violations are safe to
//! display. A lenient reading leaves a valid instance alone, and otherwise passes but for extra keys.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_guardian::base::text::is_hidden;
use mcp_guardian::json::{Document, Json, write_canonical};
use mcp_guardian::schema::{Schema, Validation};

fn is_valid(schema: &str, instance: Json<'_>) -> Option<bool> {
    match Schema::compile(Document::parse(schema).ok()?.root()).ok()?.validate(instance) {
        Validation::Valid => Some(true),
        Validation::Invalid(violations) => {
            assert!(!violations.is_empty());
            assert!(violations.iter().all(|one| !one.to_string().contains(is_hidden)));
            Some(false)
        }
        Validation::CannotEvaluate(_) | Validation::TooCostly => None,
    }
}

fn check_lenient_reading(schema: &str, instance: Json<'_>, valid: bool) {
    let schema = Schema::compile(Document::parse(schema).unwrap().root()).unwrap();
    match schema.validate_leniently(instance) {
        Ok(reading) => {
            assert_eq!(reading.note.is_empty(), valid);
            assert!(!reading.note.contains(is_hidden));
            assert!(!valid || reading.arguments == instance.raw());
            let read = Document::parse(reading.arguments.as_str()).unwrap();
            let is_invalid = matches!(schema.validate(read.root()), Validation::Invalid(_));
            assert!(!is_invalid || reading.note.starts_with("an extra key"));
        }
        Err(Validation::Invalid(violations)) => assert!(!valid && !violations.is_empty()),
        Err(other) => assert_eq!(other, Validation::TooCostly),
    }
}

fuzz_target!(|input: &str| {
    let (schema, instance) = input.split_once('\n').unwrap_or((input, input));
    let Ok(instance) = Document::parse(instance) else { return };
    let Some(valid) = is_valid(schema, instance.root()) else { return };
    check_lenient_reading(schema, instance.root(), valid);

    let mut respelt = String::new();
    write_canonical(instance.root(), &mut |part| respelt.push_str(part));
    assert_ne!(is_valid(schema, Document::parse(respelt).unwrap().root()), Some(!valid));

    // References and dialects would mean something else one level down.
    if !schema.contains(['$', '\\']) {
        assert_ne!(is_valid(&format!(r#"{{"not":{schema}}}"#), instance.root()), Some(valid));
    }
});
