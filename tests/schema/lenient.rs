//! Lenient validation: what is allowed, how it is read, and what is still refused.

use mcp_guardian::json::{Document, MAX_DEPTH, quote};
use mcp_guardian::schema::{LenientReading, Validation};
use serde_json::{Value, json};

use crate::bounds::nested;
use crate::common::random::Random;
use crate::{compile, validate};

fn read(schema: &Value, instance: &str) -> Result<LenientReading, Validation> {
    let schema = compile(&schema.to_string()).unwrap();
    schema.validate_leniently(Document::parse(instance).unwrap().root())
}

#[track_caller]
fn violations(schema: &Value, instance: &str) -> Vec<String> {
    match read(schema, instance) {
        Err(Validation::Invalid(all)) => all.iter().map(ToString::to_string).collect(),
        other => panic!("{other:?}"),
    }
}

/// Checks how each string is read as an argument with this schema. An empty reading is a refusal.
#[track_caller]
fn assert_reads(schema: Value, cases: &[(&str, &str)]) {
    let schema = json!({"items": schema});
    for (sent, expected) in cases {
        let reading = read(&schema, &format!("[{}]", quote(sent)));
        let reading = reading.map_or("[]".into(), |reading| reading.arguments);
        assert_eq!(reading, format!("[{expected}]"), "{sent}");
    }
}

fn closed(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

#[test]
fn strings_are_read_as_servers_coerce_them() {
    let integer = || json!({"type": "integer"});
    assert_reads(integer(), &[("1", "1"), (" +01 ", "1"), ("-1.0", "-1.0"), ("1_000", "1000")]);
    assert_reads(json!({"type": "number"}), &[(".5", "0.5"), ("1.", "1"), ("1E-3", "1E-3")]);
    let refused =
        ["1.5", "", ".", "0x10", "inf", "1e", "1,2", "1e1,2", "_1", "--1", "\"1\"", "true"];
    assert_reads(integer(), &refused.map(|sent| (sent, "")));
    assert_reads(json!({"type": "boolean"}), &[("True", "true"), ("0", "false"), ("2", "")]);
    assert_reads(json!({"enum": [1, "2"]}), &[("1", "1"), ("2", "\"2\""), ("3", "")]);
    assert_reads(json!({"type": ["integer", "null"]}), &[("null", "null"), ("None", "")]);
    assert_reads(json!({"maxLength": 1}), &[("12", ""), ("[]", "")]);
    let list = json!({"type": "array", "items": integer()});
    assert_reads(list, &[(" [1, \"2\"] ", "[1, 2]"), ("[1", ""), ("1", "")]);
    assert_reads(json!({"type": "object"}), &[("{}", "{}"), (r#"{"a":1,"a":2}"#, "")]);
    assert!(read(&json!({"type": "object"}), r#""{}""#).is_err());
}

#[test]
fn a_string_is_read_by_the_alternative_that_fits() {
    let either = |first, second| json!({"anyOf": [first, second]});
    let large = json!({"type": "integer", "minimum": 10});
    assert_reads(either(&large, json!({"type": "string"})), &[("10", "\"10\"")]);
    assert_reads(either(&large, json!({"const": "auto"})), &[("10", "10"), ("9", "")]);
    assert_reads(either(&large, json!({"type": "boolean"})), &[("10", "10"), ("1", "true")]);
}

#[test]
fn the_reading_keeps_other_bytes_and_the_note_names_each_place() {
    let properties = json!({"n": {"type": "number"}, "on": {"type": "boolean"},
        "gone": {"type": "string"}, "kept": {"type": ["string", "null"]},
        "level": {"enum": ["info"], "default": "info"},
        "filter": {"anyOf": [{"$ref": "#/$defs/filter"}, {"type": "null"}]}});
    let mut schema = closed(properties, &["level"]);
    schema["$defs"] = json!({"filter": closed(json!({"max": {"type": "integer"}}), &[])});
    let sent = r#"{ "n" : "1.50", "gone":null, "kept":null, "x":null, "\u006fn":"no", "filter":"{\"max\": \"7\"}" }"#;
    let reading = read(&schema, sent).unwrap();
    assert_eq!(
        reading.arguments,
        r#"{ "n" : 1.50, "kept":null, "x":null, "\u006fn":false, "filter":{"max": 7} ,"level":"info"}"#
    );
    assert_eq!(
        reading.note,
        "an extra key at /x; a quoted number at /n, /filter/max; null for an optional argument at \
         /gone; a quoted boolean at /on; JSON text at /filter; a default at /level"
    );
    assert_eq!(read(&schema, r#"{"level":null}"#).unwrap().arguments, r#"{"level":"info"}"#);
}

#[test]
fn a_refusal_names_only_what_no_allowance_covers() {
    let properties = json!({"a": {"type": "integer"}, "b": {"type": "integer", "maximum": 3},
        "c": {"type": "string"}, "d": {"type": "string", "default": null}});
    assert_eq!(
        violations(&closed(properties, &["c", "d"]), r#"{"a":"1","b":"5","c":null,"x":1}"#),
        [
            "(top level): expected the required \"d\"",
            "/b: expected a number <= 3",
            "/c: expected string"
        ]
    );
    let shape = |kind, size: &str| {
        closed(
            json!({"kind": {"const": kind}, size: {"type": "integer"}, "id": {"type": "string"}}),
            &[size],
        )
    };
    let shapes = json!({"oneOf": [shape("circle", "radius"), shape("square", "side")]});
    let refusal = violations(&shapes, r#"{"kind":"square","side":"2","id":1}"#).concat();
    assert!(refusal.contains("/id: expected string") && !refusal.contains("/side"), "{refusal}");
}

#[test]
fn extra_keys_do_not_confuse_the_logic_keywords() {
    let only = |name: &str| closed(json!({name: {"type": "integer"}}), &[]);
    let one = json!({"oneOf": [only("a"), only("b")]});
    assert_eq!(read(&one, r#"{"b":"1"}"#).unwrap().arguments, r#"{"b":1}"#);
    assert!(read(&one, r#"{"b":1,"x":1}"#).is_ok());
    assert!(read(&one, "{}").is_err());
    let both = json!({"allOf": [only("a"), only("b")]});
    assert_eq!(read(&both, r#"{"a":"1","b":"2"}"#).unwrap().arguments, r#"{"a":1,"b":2}"#);
    let not = json!({"not": only("a"), "unevaluatedProperties": false});
    assert_eq!(read(&not, r#"{"x":1}"#).unwrap().note, "an extra key at /x");
    assert!(read(&json!({"properties": {"x": false}}), r#"{"x":1}"#).is_err());
}

#[test]
fn conditions_and_defaults_see_the_whole_object() {
    let schema = json!({"allOf": [{"required": ["mode"]}, {"properties": {"mode": {"default": 2}}}],
        "if": {"properties": {"mode": {"const": 2}}},
        "then": {"patternProperties": {"^n": {"type": "integer"}}},
        "dependentSchemas": {"n": {"properties": {"on": {"type": "boolean"}}}}});
    let reading = read(&schema, r#"{"n":"1","on":"y"}"#).unwrap();
    assert_eq!(reading.arguments, r#"{"n":1,"on":true,"mode":2}"#);
}

#[test]
fn a_reading_in_doubt_is_still_returned() {
    let schema = json!({"prefixItems": [{"type": "integer"}, {"pattern": "^\\w+$"}]});
    let reading = read(&schema, r#"["1","José"]"#).unwrap();
    assert_eq!(reading.arguments, r#"[1,"José"]"#);
    assert!(reading.note.starts_with("a quoted number at /0; in doubt"), "{}", reading.note);
}

#[test]
fn large_and_recursive_arguments_are_read() {
    let rows = json!({"items": {"anyOf": [closed(json!({"id": {"type": "integer"}}), &["id"]), {"type": "null"}]}});
    let reading = read(&rows, &json!(vec![json!({"id": "1"}); 50_000]).to_string()).unwrap();
    assert_eq!(reading.note, "a quoted number at /0/id, /1/id, /2/id, …");

    let branch = |op| json!({"properties": {"of": {"$ref": "#"}, "op": {"const": op}, "n": {"type": "integer"}}});
    let schema = json!({"oneOf": [branch("and"), branch("or"), branch("not")]});
    let filter = |leaf| nested(r#"{"of":"#, leaf, r#","op":"not"}"#, 40);
    let reading = read(&schema, &filter(r#"{"op":"or","n":"1"}"#)).unwrap();
    assert_eq!(reading.arguments, filter(r#"{"op":"or","n":1}"#));
}

#[test]
fn depth_and_growth_are_bounded() {
    let check = || {
        let lists = json!({"type": ["array", "integer"], "items": {"$ref": "#"}});
        let deep = |inner: &str, depth| nested("[", inner, "]", depth);
        assert_eq!(
            read(&lists, &deep("\"1\"", MAX_DEPTH)).unwrap().arguments,
            deep("1", MAX_DEPTH)
        );
        assert!(read(&lists, &deep(&quote(&deep("1", MAX_DEPTH + 1)), 1)).is_err());
        assert!(read(&lists, &deep(&quote(&deep("1", 100)), 100)).is_err());
        let layered = nested(r#"{"anyOf":["#, &lists.to_string(), "]}", 30);
        let layered = serde_json::from_str(&layered).unwrap();
        assert_eq!(read(&layered, &deep("\"1\"", MAX_DEPTH)), Err(Validation::TooCostly));

        let endless = json!({"required": ["a"], "properties": {"a": {"$ref": "#", "default": {}}}});
        assert_eq!(read(&endless, "{}"), Err(Validation::TooCostly));
        let large =
            json!({"items": closed(json!({"a": {"default": "x".repeat(100_000)}}), &["a"])});
        let many = json!(vec![json!({}); 10_000]).to_string();
        assert_eq!(read(&large, &many), Err(Validation::TooCostly));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

/// A schema, a valid instance, a sloppy spelling of it, and how that spelling should be read.
struct Case {
    schema: Value,
    valid: Value,
    sloppy: Value,
    reading: Value,
}

fn random_case(random: &mut Random, depth: usize) -> Case {
    let plain = |kind: &str, valid: Value| Case {
        schema: json!({"type": kind}),
        sloppy: valid.clone(),
        reading: valid.clone(),
        valid,
    };
    let mut case = match random.below(if depth == 0 { 3 } else { 7 }) {
        0 => return plain("string", json!(random.pick(&["1", "true", "[]", "null"]))),
        1 => plain("integer", json!(random.below(100))),
        2 => plain("boolean", json!(random.one_in(2))),
        3 => {
            let Case { schema, valid, sloppy, reading } = random_case(random, depth - 1);
            let schema = json!({"type": "array", "items": schema});
            Case {
                schema,
                valid: json!([valid]),
                sloppy: json!([sloppy]),
                reading: json!([reading]),
            }
        }
        _ => random_object(random, depth - 1),
    };
    if random.one_in(3) {
        case.sloppy = case.sloppy.to_string().into();
    }
    case.schema = match random.below(5) {
        0 => json!({"anyOf": [{"const": "auto"}, case.schema]}),
        1 => json!({"oneOf": [case.schema, {"const": -1}]}),
        2 => json!({"allOf": [true, case.schema]}),
        _ => case.schema,
    };
    case
}

fn random_object(random: &mut Random, depth: usize) -> Case {
    let (mut properties, mut required) = (json!({}), Vec::new());
    let [mut valid, mut sloppy, mut reading] = [json!({}), json!({}), json!({})];
    for name in ["a", "b", "c"] {
        let mut member = random_case(random, depth);
        valid[name] = member.valid.clone();
        match random.below(4) {
            0 => sloppy[name] = Value::Null,
            1 => {
                required.push(name);
                (member.schema["default"], reading[name]) = (member.valid.clone(), member.valid);
            }
            _ => {
                required.extend(random.one_in(2).then_some(name));
                (sloppy[name], reading[name]) = (member.sloppy, member.reading);
            }
        }
        properties[name] = member.schema;
    }
    if random.one_in(4) {
        (sloppy["extra"], reading["extra"]) = (json!("1"), json!("1"));
    }
    Case { schema: closed(properties, &required), valid, sloppy, reading }
}

fn remove_extra_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_extra_keys),
        Value::Object(members) => {
            members.remove("extra");
            members.values_mut().for_each(remove_extra_keys);
        }
        _ => {}
    }
}

#[test]
fn valid_instances_need_no_allowance_and_readings_are_valid() {
    let mut random = Random::new(7);
    for _ in 0..1000 {
        let Case { schema, valid, sloppy, reading } = random_object(&mut random, 3);
        let unchanged = LenientReading { arguments: valid.to_string(), note: String::new() };
        assert_eq!(read(&schema, &valid.to_string()), Ok(unchanged));

        let found = read(&schema, &sloppy.to_string()).unwrap();
        let mut found: Value = serde_json::from_str(&found.arguments).unwrap();
        assert_eq!(found, reading, "{schema}\n{sloppy}");
        remove_extra_keys(&mut found);
        assert_eq!(validate(&schema.to_string(), &found.to_string()), Validation::Valid);
    }
}
