//! With default settings, what a server and a client accept of each other passes unchanged.

use serde_json::{Value, json};

use crate::clock::Timed;
use crate::common::{Scratch, assert_contains};
use crate::rig::*;

fn tools() -> Value {
    let properties = json!({
        "count": {"type": "integer"},
        "paths": {"type": "array", "items": {"type": "string"}},
        "level": {"type": "string", "default": "info"},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["level"], "additionalProperties": false});
    json!([{"name": "read", "inputSchema": schema}])
}

#[test]
fn sloppy_arguments_are_forwarded_unchanged_with_a_note_unless_the_schema_is_strict() {
    let scratch = Scratch::new();
    let [mut lenient, mut strict] =
        [&[][..], &["--schema", "strict"]].map(|flags| Rig::start(&scratch, flags));
    lenient.list(tools());
    strict.list(tools());
    for arguments in [
        json!({}),
        json!({"level": "a", "count": "1"}),
        json!({"level": "a", "count": null}),
        json!({"level": "a", "paths": "[\"a\"]"}),
        json!({"level": "a", "extra": 1}),
    ] {
        assert_eq!(strict.gate("read", arguments.clone()), "schema");
        lenient.client.begin("tools/call", call("read", arguments.clone()));
        let forwarded = lenient.server.message();
        assert_eq!(forwarded["params"]["arguments"], arguments);
        lenient.server.answer(&forwarded, text("ok"));
        lenient.client.message();
    }
    assert_eq!(lenient.gate("read", json!({"count": "many"})), "schema");
    let passed: Vec<_> =
        scratch.calls().into_iter().filter(|call| call["outcome"] == "success").collect();
    assert!(passed.len() == 5 && passed.iter().all(|call| call["reason"].is_string()));
}

#[test]
fn one_and_zero_pass_for_a_boolean() {
    let scratch = Scratch::new();
    let properties = json!({"all": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}});
    let mut rig = Rig::start(&scratch, &[]);
    rig.list(json!([{"name": "ls", "inputSchema": {"type": "object", "properties": properties}}]));
    rig.passes("ls", json!({"all": 1}), text("ok"));
    assert_eq!(rig.gate("ls", json!({"all": 2})), "schema");
    assert_eq!(scratch.calls()[0]["reason"], "a number for a boolean at /all");
}

#[test]
fn a_list_sent_as_text_is_judged_as_the_server_reads_it() {
    let scratch = Scratch::new();
    let policy = "version: 1\nservers: {s: {tools: {read: {action: allow, paths: [./**]}}}}";
    let policy = scratch.write("policy.yml", policy);
    let as_text =
        |path: std::path::PathBuf| json!({"level": "a", "paths": json!([path]).to_string()});
    let mut rig = Rig::start(&scratch, &["--policy", policy.to_str().unwrap()]);
    rig.list(tools());
    assert_eq!(rig.gate("read", as_text("/etc/passwd".into())), "policy");
    assert_eq!(rig.gate("read", as_text(scratch.path("home/keys"))), "self_protection");
    let inside = scratch.path("work/a");
    for (sent, expected) in [
        (as_text(inside.clone()), as_text(inside.clone())),
        (as_text("a".into()), json!({"level": "a", "paths": [inside]})),
    ] {
        rig.client.begin("tools/call", call("read", sent));
        assert_eq!(rig.server.message()["params"]["arguments"], expected);
    }
}

#[test]
fn an_id_echoed_with_another_type_is_answered_unless_two_requests_can_be_meant() {
    let timed = Timed::new().ready(json!({}));
    let answer = |id: Value, mark: u32| {
        timed.server(json!({"jsonrpc": "2.0", "id": id, "result": {"mark": mark}}));
        let answers = timed.sent(mcp_guardian::session::Stream::Client);
        json!(answers.iter().map(|it| [&it["id"], &it["result"]["mark"]]).collect::<Vec<_>>())
    };
    for id in [json!(7), json!(8), json!("8"), json!(9), json!("9")] {
        timed.client(request(id, "ping", json!({})));
    }
    timed.client(notification("notifications/cancelled", json!({"requestId": "9"})));
    assert_eq!(answer(json!("07"), 0), json!([]));
    assert_eq!(answer(json!("7"), 1), json!([[7, 1]]));
    assert_eq!(answer(json!("8"), 2), json!([["8", 2]]));
    assert_eq!(answer(json!("9"), 3), json!([]));
}

#[test]
fn only_a_hand_written_profile_brings_meta_tools_and_a_timeout() {
    let scratch = Scratch::new();
    let [by_hand, wrapped] = [("a.json", "{}"), ("b.json", r#"{"wrapped": true}"#)]
        .map(|(name, text)| scratch.write(name, text));
    let [by_hand, wrapped] = [&by_hand, &wrapped].map(|path| path.to_str().unwrap());
    for (flags, meta_tools) in [
        (&[][..], 0),
        (&["--meta-tools"], 5),
        (&["--profile", by_hand], 5),
        (&["--profile", by_hand, "--no-meta-tools"], 0),
        (&["--profile", wrapped], 0),
    ] {
        assert_eq!(
            Rig::start(&scratch, flags).list(plain_tools()).len(),
            2 + meta_tools,
            "{flags:?}"
        );
    }
    let home = mcp_guardian::config::Home::at(&scratch.path("home")).unwrap();
    let timeouts = [None, Some(by_hand), Some(wrapped)].map(|profile| {
        let (command, profile) = (vec!["unused".into()], profile.map(String::from));
        let selection = mcp_guardian::config::Selection { command, profile, ..Default::default() };
        selection.settings(&home).unwrap().governance.timeout_ms
    });
    assert_eq!(timeouts, [0, 300_000, 0]);
    assert_contains(
        scratch.run(&["--meta-tools", "--no-meta-tools", "--", "x"]).stderr,
        "not both",
    );
}
