//! Validation of the schemas that real servers send, and the messages that the model gets.

use mcp_guardian::schema::Validation;

use crate::common::assert_contains;
use crate::common::random::Random;
use crate::{compile, validate};

#[track_caller]
fn assert_splits(schema: &str, valid: &[&str], invalid: &[&str]) {
    for instance in valid {
        assert_eq!(validate(schema, instance), Validation::Valid, "{instance}");
    }
    for instance in invalid {
        assert!(matches!(validate(schema, instance), Validation::Invalid(_)), "{instance}");
    }
}

fn violation_messages(schema: &str, instance: &str) -> Vec<String> {
    match validate(schema, instance) {
        Validation::Invalid(violations) => violations.iter().map(ToString::to_string).collect(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn numbers_are_exact() {
    assert_splits(
        r#"{"type":"integer"}"#,
        &["30.0", "1e999", "-0.0", "1.5E1"],
        &["1e-999", "30.5"],
    );
    assert_splits(r#"{"maximum":9007199254740992}"#, &["-1e999"], &["9007199254740993", "1e999"]);
    assert_splits(r#"{"multipleOf":0.01}"#, &["19.99", "0", "1e999"], &["19.991"]);
    assert_splits(
        r#"{"enum":[[100,{"a":0,"b":"é"}]]}"#,
        &[r#"[1e2,{"b":"\u00e9","a":-0.0}]"#],
        &["[100]"],
    );
    assert_splits(r#"{"uniqueItems":true}"#, &[r#"["\ud800","\ud801",1,"1"]"#], &["[0.10,1e-1]"]);
}

#[test]
fn any_spelling_of_a_number_compares_and_divides_like_its_value() {
    let mut random = Random::new(3);
    let mut thousandths = |lowest: i64| {
        let value = (lowest + random.below(40) as i64) * [1, 10, 250, 1000][random.below(4)];
        let spellings =
            [format!("{value}e-3"), format!("{value}.00E-03"), (value as f64 / 1e3).to_string()];
        (value, random.pick(&spellings).clone())
    };
    for _ in 0..2000 {
        let [(a, instance), (b, limit), (c, divisor)] = [-20, -20, 1].map(&mut thousandths);
        for (schema, valid) in [
            (format!(r#"{{"minimum":{limit}}}"#), a >= b),
            (format!(r#"{{"exclusiveMaximum":{limit}}}"#), a < b),
            (format!(r#"{{"const":{limit}}}"#), a == b),
            (format!(r#"{{"multipleOf":{divisor}}}"#), a % c == 0),
        ] {
            assert_eq!(
                validate(&schema, &instance) == Validation::Valid,
                valid,
                "{schema} {instance}"
            );
        }
    }
}

#[test]
fn older_forms_work_without_being_declared() {
    let tuple = r##"{"items":[{"$ref":"#/definitions/n"},{"type":"string"}],"additionalItems":false,
        "definitions":{"n":{"minimum":0,"exclusiveMinimum":true}}}"##;
    assert_splits(tuple, &[r#"[1,"a"]"#], &["[0]", "[1,1]", r#"[1,"a",2]"#]);
    assert_splits(r#"{"dependencies":{"a":["b"]}}"#, &[r#"{"a":1,"b":1}"#], &[r#"{"a":1}"#]);
    assert_splits(r#"{"type":"object","required":null,"properties":null}"#, &["{}"], &["1"]);
    assert_splits(r#"{"format":"email"}"#, &[r#""no address""#], &[]);
}

#[test]
fn dynamic_and_recursive_references_reach_the_outermost_anchor() {
    for (anchor, reference) in [
        (r#""$dynamicAnchor":"n""#, r##""$dynamicRef":"#n""##),
        (r#""$recursiveAnchor":true"#, r##""$recursiveRef":"#""##),
    ] {
        let strict_tree = format!(
            r#"{{{anchor},"$id":"https://a.example/x/strict","$ref":"../tree","unevaluatedProperties":false,
            "$defs":{{"t":{{{anchor},"$id":"/tree","properties":{{"child":{{{reference}}}}}}}}}}}"#
        );
        assert_splits(&strict_tree, &[r#"{"child":{"child":{}}}"#], &[r#"{"child":{"other":1}}"#]);
    }
}

#[test]
fn an_uncertain_result_neither_blocks_a_call_nor_hides_a_violation() {
    let schema = r#"{"properties":{"name":{"pattern":"^\\w+$"},"age":{"type":"integer"},
        "note":{"type":"string","nullable":true}}}"#;
    for instance in [r#"{"name":"José"}"#, r#"{"note":null}"#] {
        assert!(matches!(validate(schema, instance), Validation::CannotEvaluate(_)), "{instance}");
    }
    let invalid = [r#"{"name":"José","age":"x"}"#, r#"{"name":"José!"}"#, r#"{"note":1}"#];
    assert_splits(schema, &[r#"{"name":"Jose"}"#], &invalid);
    let keys = r#"{"patternProperties":{"^\\w$":true},"unevaluatedProperties":false}"#;
    assert!(matches!(validate(keys, r#"{"é":1}"#), Validation::CannotEvaluate(_)));
    assert_splits(keys, &[r#"{"e":1}"#], &[r#"{"é":1,"other":1}"#]);
}

#[test]
fn what_lies_outside_the_subset_is_named() {
    for (schema, cause) in [
        (r#"{"$ref":"https://a.example/schema"}"#, "https://a.example/schema"),
        (r##"{"$ref":"#/$defs/missing"}"##, "#/$defs/missing"),
        (r#"{"$schema":"https://a.example/meta"}"#, "dialect"),
        (r#"{"type":"text"}"#, "`type`"),
        (r#"{"properties":{"a":{"required":true}}}"#, "`required`"),
        (r#"{"pattern":"(a)\\1"}"#, "back-references"),
        (r##"{"anyOf":[{"$ref":"#"}]}"##, "cycle"),
    ] {
        assert_contains(compile(schema).unwrap_err(), cause);
    }
}

#[test]
fn violations_say_where_and_what_and_echo_no_value() {
    let schema = r#"{"type":"object","required":["path","mode"],"additionalProperties":false,
        "properties":{"path":{"type":"string"},"mode":{"enum":["r","w"]},
        "a/b":{"items":{"anyOf":[{"type":"string","maxLength":3},{"type":"null"}]}}}}"#;
    let expected = [
        r#"(top level): expected the required "path""#,
        r#"/mode: expected one of ["r", "w"]"#,
        "/a~1b/1: expected at most 3 characters",
        "/a~1b/2: expected string or null",
        r#"/pth: expected no such property; those allowed are ["a/b", "mode", "path"]"#,
    ];
    let instance = r#"{"mode":"secret","a/b":[null,"secret",7],"pth":"secret","sixth":1}"#;
    assert_eq!(violation_messages(schema, instance), expected);

    let union = r#"{"oneOf":[{"required":["id"]},{"properties":{"n":{"minimum":1}}}]}"#;
    assert_contains(
        &violation_messages(union, r#"{"n":0}"#)[0],
        r#""id") or (/n: expected a number >= 1)"#,
    );
    let names =
        violation_messages(r#"{"propertyNames":{"pattern":"^a"}}"#, r#"{"a":1,"\u001bb":2}"#);
    assert_eq!(names, [r"/\u001bb: expected as the property's name a string that matches ^a"]);
}
