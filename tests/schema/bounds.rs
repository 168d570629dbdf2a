//! Large honest instances pass, and costly schemas and instances are cut off.

use mcp_guardian::json::MAX_DEPTH;
use mcp_guardian::schema::Validation;
use serde_json::json;

use crate::common::assert_contains;
use crate::common::random::Random;
use crate::{compile, validate};

pub fn nested(opening: &str, inner: &str, closing: &str, depth: usize) -> String {
    [&opening.repeat(depth), inner, &closing.repeat(depth)].concat()
}

#[test]
fn large_honest_arguments_pass() {
    let base64 = json!({"pattern": "^(?:[0-9a-zA-Z+/]{4})*(?:[0-9a-zA-Z+/]{2}==)?$"});
    let text = format!("\"{}\"", "QUJD+/09".repeat(2 << 20));
    assert_eq!(validate(&base64.to_string(), &text), Validation::Valid);
    let items = json!((0..100_000).map(|id| json!({"id": id})).collect::<Vec<_>>());
    assert_eq!(validate(r#"{"uniqueItems":true}"#, &items.to_string()), Validation::Valid);
    for pattern in ["^(?!.{5001})", ".{1,5000}$", "^.{1,5000}$"] {
        let schema = json!({"pattern": pattern}).to_string();
        assert_eq!(validate(&schema, &json!("x".repeat(5000)).to_string()), Validation::Valid);
    }
}

#[test]
fn recursive_alternatives_do_not_multiply_with_depth() {
    let branch = |op| json!({"properties": {"of": {"$ref": "#"}, "op": {"const": op}}});
    let schema = json!({"oneOf": [branch("and"), branch("or"), branch("not")]}).to_string();
    let filter = |leaf| nested(r#"{"of":"#, leaf, r#","op":"not"}"#, 100);
    assert_eq!(validate(&schema, &filter(r#"{"op":"or"}"#)), Validation::Valid);
    assert!(matches!(validate(&schema, &filter(r#"{"op":"xor"}"#)), Validation::Invalid(_)));
}

#[test]
fn a_schema_that_explodes_by_itself_cannot_be_evaluated() {
    let link = |n: usize| json!({"$ref": format!("#/$defs/{}", n + 1)});
    let mut levels: Vec<_> = (0..25).map(|n| json!({"allOf": [link(n), link(n)]})).collect();
    levels.push(json!(true));
    let doubling = json!({"$ref": "#/$defs/0", "$defs": levels});
    assert_contains(compile(&doubling.to_string()).unwrap_err(), "subschemas to one value");
    assert_contains(compile(r#"{"pattern":"((a{999}){999}){999}"}"#).unwrap_err(), "repeats");
    assert_contains(compile(r#"{"pattern":"((){99999}){99999}"}"#).unwrap_err(), "repeats");
    let huge = json!({"description": "a".repeat(5 << 20)});
    assert_contains(compile(&huge.to_string()).unwrap_err(), "larger than");
}

#[test]
fn arguments_that_exhaust_the_bound_are_too_costly() {
    let mut random = Random::new(1);
    let text: String = (0..20_000).map(|_| *random.pick(&['a', 'b'])).collect();
    assert_eq!(
        validate(r#"{"pattern":"a.{9000}c"}"#, &json!(text).to_string()),
        Validation::TooCostly
    );
    let looks = json!({"pattern": "b(?=a)".repeat(24)}).to_string();
    assert_eq!(validate(&looks, &json!("a".repeat(1 << 19)).to_string()), Validation::TooCostly);
    assert_eq!(validate(r#"{"maximum":1}"#, "1e99999999999999999999"), Validation::TooCostly);
}

#[test]
fn the_deepest_recursion_fits_a_small_stack() {
    let deepest = nested("[", "1", "]", MAX_DEPTH);
    let check = move || {
        let plain = r##"{"anyOf":[{"$ref":"#/$defs/a"},{"type":"string"}],
            "$defs":{"a":{"type":"array","items":{"$ref":"#"}}}}"##;
        assert!(matches!(validate(plain, &deepest), Validation::Invalid(_)));
        for (opening, closing) in [(r#"{"anyOf":["#, "]}"), (r#"{"if":true,"then":"#, "}")] {
            let descend =
                r##"{"type":"array","uniqueItems":true,"unevaluatedItems":{"$ref":"#"}}"##;
            let layered = |layers| nested(opening, descend, closing, layers);
            assert!(matches!(validate(&layered(2), &deepest), Validation::Invalid(_)));
            assert_eq!(validate(&layered(30), &deepest), Validation::TooCostly);
        }
        let pattern = json!({"pattern": nested("(?:a|", "b", ")*", 64)}).to_string();
        assert!(compile(&nested(r#"{"items":"#, &pattern, "}", MAX_DEPTH - 1)).is_ok());
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_work_allowed_for_each_byte_falls_with_size() {
    let schema = json!({"items": {"allOf": vec![json!({"type": "number"}); 100]}}).to_string();
    let list = |length| json!(vec![1; length]).to_string();
    assert_eq!(validate(&schema, &list(150_000)), Validation::Valid);
    assert_eq!(validate(&schema, &list(500_000)), Validation::TooCostly);
}

#[test]
fn white_space_is_not_read_again_for_each_subschema() {
    let each = json!({"required": ["v"], "properties": {"v": {"minimum": 0}}});
    let schema = json!({"allOf": vec![each; 10_000]}).to_string();
    let gap = " ".repeat(4 << 20);
    assert_eq!(validate(&schema, &format!(r#"{{"v"{gap}:1{gap}}}"#)), Validation::Valid);
}
