//! `not` inverts the result, the spelling of the JSON never changes it, and violations are safe to
//! display.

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

fuzz_target!(|input: &str| {
    let (schema, instance) = input.split_once('\n').unwrap_or((input, input));
    let Ok(instance) = Document::parse(instance) else { return };
    let Some(valid) = is_valid(schema, instance.root()) else { return };

    let mut respelt = String::new();
    write_canonical(instance.root(), &mut |part| respelt.push_str(part));
    assert_ne!(is_valid(schema, Document::parse(respelt).unwrap().root()), Some(!valid));

    // References and dialects would mean something else one level down.
    if !schema.contains(['$', '\\']) {
        assert_ne!(is_valid(&format!(r#"{{"not":{schema}}}"#), instance.root()), Some(valid));
    }
});
