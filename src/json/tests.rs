use super::*;

fn canonical(text: &str) -> String {
    super::canonical(Document::parse(text).unwrap().root())
}

#[test]
fn values_keep_their_spelling() {
    let text = r#" { "a" : [ 1.10 , 1e999,"x, " ] , "b\u0020":{ } ,"c":"\ud83d!" } "#;
    let document = Document::parse(text).unwrap();
    let root = document.root();
    assert_eq!(root.raw(), text.trim());
    let items: Vec<_> = root.get("a").unwrap().items().map(Json::raw).collect();
    assert_eq!(items, ["1.10", "1e999", r#""x, ""#]);
    assert_eq!(root.get("b ").unwrap().raw(), "{ }");
    assert_eq!(root.get_str("c").unwrap(), "\u{fffd}!");
}

#[test]
fn a_repeated_key_is_found_however_it_is_spelt() {
    let many: String = (0..40).map(|n| format!(r#""k{n}":0,"#)).collect();
    for text in [r#"[{"a":1,"a":1}]"#, r#"{"a":1,"\u0061":2}"#, &format!(r#"{{{many}"k7":0}}"#)] {
        assert!(matches!(Document::parse(text), Err(ParseError::RepeatedKey(_))), "{text}");
    }
    assert!(Document::parse(format!(r#"{{{many}"k":{{"k":0}}}}"#)).is_ok());
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Document::parse(nested(MAX_DEPTH)).is_ok());
    assert!(matches!(Document::parse(nested(MAX_DEPTH + 1)), Err(ParseError::TooDeep)));
}

#[test]
fn bad_syntax_is_refused() {
    for text in
        ["", "[1,]", "[,1]", "{\"a\"::1}", "{1:2}", "[1] x", "\"\n\"", "01", ",[]", "{\"a\":"]
    {
        assert!(matches!(Document::parse(text), Err(ParseError::Syntax(_))), "{text}");
    }
}

#[test]
fn an_outline_shows_deep_values_without_refusing_them() {
    let document = Document::outline(r#"{"a":{"b":1,"b":2},"c":3}"#, 1).unwrap();
    assert_eq!(document.root().get("a").unwrap().raw(), r#"{"b":1,"b":2}"#);
    assert_eq!(document.root().get("a").unwrap().members().count(), 2);
    assert_eq!(document.root().get("c").unwrap().as_u64(), Some(3));
}

#[test]
fn an_outline_of_any_depth_reads_like_a_full_parse() {
    let long = "x".repeat(100);
    let text = format!(r#"{{"z":[{{"b":"]}}{long}","a":[[],{{"\u0063":"\\"}}]}},1],"y":{{}}}}"#);
    for levels in 0..6 {
        let document = Document::outline(&text, levels).unwrap();
        assert_eq!(super::canonical(document.root()), canonical(&text));
    }
}

#[test]
fn canonical_text_ignores_order_spacing_and_escapes() {
    assert_eq!(
        canonical(r#"{ "b": [1.0, "\u00e9\/\u000a"], "a": {} }"#),
        r#"{"a":{},"b":[1.0,"é/\n"]}"#
    );
    assert_eq!(
        canonical(r#"{"a!":0,"a\"":[1],"\u0062":2,"a" :3,"a#":4,"":5}"#),
        r#"{"":5,"a":3,"a!":0,"a\"":[1],"a#":4,"b":2}"#
    );
    assert_ne!(canonical(r#""\ud800""#), canonical(r#""\ufffd""#));
}

#[test]
fn long_gaps_change_no_value() {
    let text = r#" { "b" : [ 1 , [ ] , "x\n" , { "c": 2, "d":3 } ] , "\u0061" : null } "#;
    let padded = text.replace(' ', &" ".repeat(100));
    assert_eq!(canonical(&padded), canonical(text));
    for levels in 1..4 {
        let document = Document::outline(&padded, levels).unwrap();
        assert_eq!(document.root().get("a").unwrap().raw(), "null");
        let list = document.root().get("b").unwrap();
        assert_eq!(super::canonical(list), r#"[1,[],"x\n",{"c":2,"d":3}]"#);
        assert_eq!(list.items().count(), 4);
    }
}

#[test]
fn removing_any_subset_and_adding_leaves_valid_json() {
    let document = Document::parse("[ 0, 1 ,2,3 ]").unwrap();
    for kept in 0..16 {
        let is_kept = |n: &u64| kept >> n & 1 == 1;
        let mut edits = Edits::new(document.root());
        edits.retain_items(document.root(), |item| is_kept(&item.as_u64().unwrap()));
        edits.push(document.root(), "8");
        edits.push(document.root(), "9");
        let expected: Vec<u64> = (0..4).filter(is_kept).chain([8, 9]).collect();
        assert_eq!(serde_json::from_str::<Vec<u64>>(&edits.apply()).unwrap(), expected);
    }
}

#[test]
fn untouched_members_keep_their_bytes() {
    let document = Document::parse(r#"{"x":{"drop":{"n":1}, "n" : 1.10,"limit":500}}"#).unwrap();
    let inner = document.root().get("x").unwrap();
    let mut edits = Edits::new(inner);
    edits.replace(inner.find(&["drop", "n"]).unwrap(), "2");
    edits.retain_members(inner, |key| key != "drop");
    edits.set(inner, "limit", "10");
    edits.set(inner, "new", "true");
    assert_eq!(edits.apply(), r#"{"n" : 1.10,"limit":10,"new":true}"#);
}

#[test]
fn a_long_string_is_judged_as_the_parser_alone_would_judge_it() {
    let line = r#"let é = \"a\\n\";\t\n"#;
    for insert in ["", "\"", "\\", "\\\\\"", "\\x", "\\u12", "\\u1234", "\t", "\",\"", "\",1,\""] {
        for at in (600..600 + 130).filter(|&at| line.repeat(60).is_char_boundary(at)) {
            let mut content = line.repeat(60);
            content.insert_str(at, insert);
            let text = format!(r#"[{{"a":"x"}},"{content}",[2]]"#);
            let expected = serde_json::from_str::<Vec<&serde_json::value::RawValue>>(&text).ok();
            let expected = expected.map(|items| items.iter().map(|item| item.get()).collect());
            let document = Document::parse(&*text).ok();
            let items =
                document.as_ref().map(|it| it.root().items().map(Json::raw).collect::<Vec<_>>());
            assert_eq!(items, expected, "{insert} at {at}");
        }
    }
}

#[test]
fn a_long_key_that_is_repeated_is_found() {
    let key = r"a long key\n".repeat(100);
    let text = format!(r#"{{"{key}":1, "{key}":2}}"#);
    assert!(matches!(Document::parse(text), Err(ParseError::RepeatedKey(_))));
}

#[test]
fn values_of_any_size_are_found_where_they_lie() {
    for count in (0..100).chain([20_000]) {
        let (list, string) = (vec!["[0]"; count].join(","), "x".repeat(2 * count));
        let text = format!(r#"{{"a":[{list}],"b":"{string}","c":7}}"#);
        let document = Document::parse(&*text).unwrap();
        let (root, list) = (document.root(), document.root().get("a").unwrap());
        assert_eq!(list.items().filter(|item| item.raw() == "[0]").count(), count);
        assert_eq!(root.get_str("b").unwrap(), string);
        assert_eq!(root.get("c").unwrap().as_u64(), Some(7));
    }
}
