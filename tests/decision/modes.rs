//! `mode: shadow` only watches, and `advisory` gates do not loosen a policy.

use serde_json::{Value, json};

use crate::agent::*;
use crate::common::Scratch;

fn shadowing(scratch: &Scratch, server: &str) -> Agent {
    let tools = ["read_file", "write_file", "delete_file"];
    Agent::start(scratch, &["--policy", &policy(scratch, "mode: shadow", server)], &tools)
}

#[track_caller]
fn assert_same_bytes(rule: &str, arguments: &str) {
    let scratch = Scratch::new();
    let mut agent = shadowing(&scratch, &format!("tools: {{read_file: {{{rule}}}}}"));
    let line = format!(
        r#"{{"jsonrpc":"2.0", "id":1,"method":"tools/call","params":{{"name":"read_file","arguments":{arguments}}}}}"#
    );
    agent.client.send(&line);
    assert_eq!(agent.client.message()["id"], 1);
    assert_eq!(agent.server().received.last(), Some(&line));
}

#[test]
fn shadow_mode_applies_no_transform() {
    assert_same_bytes("action: transform, remove_fields: [debug]", r#"{"a": 1.10, "debug":true}"#);
    assert_same_bytes("action: transform, max_limit: 5", r#"{"limit": 100}"#);
}

#[test]
fn shadow_mode_leaves_a_relative_path_relative() {
    assert_same_bytes(r#"action: allow, paths: ["./**"]"#, r#"{"path": "a.txt"}"#);
    assert_same_bytes(r#"action: confirm, paths: ["./**"]"#, r#"{"paths": ["./a", "b/../c"]}"#);
    assert_same_bytes(r#"action: allow, paths: ["./src/**"]"#, r#"{"path": "../a.txt"}"#);
}

#[test]
fn a_shadow_receipt_tells_a_question_from_a_denial() {
    let scratch = Scratch::new();
    let mut agent = shadowing(
        &scratch,
        r#"tools: {read_file: {action: allow}, write_file: {action: confirm, paths: ["./**"]},
                   delete_file: {action: deny}},
           resources: {action: confirm}"#,
    );
    let requests = json!([
        ["read_file", {"path": "a"}],
        ["write_file", {"path": "a"}],
        ["write_file", {"path": "/elsewhere"}],
        ["delete_file", {"path": "a"}],
        ["resources/read", {"uri": "wiki://a"}],
    ]);
    assert_all(&mut agent, "forwarded", requests);
    assert_eq!(operate(&scratch, &["approvals", "--json"]), "");
    let calls = scratch.calls();
    assert!(calls[1..].iter().all(|call| call["action"] == "shadow_deny"));
    let would_ask: Vec<Value> = calls.iter().map(|call| call["wouldAsk"].clone()).collect();
    assert_eq!(json!(would_ask), json!([null, true, false, false, true]));
}

#[test]
fn all_spellings_of_a_tool_share_one_rate_window() {
    let limit = "action: rate_limit, limit: 1, window_seconds: 3600";
    for rules in [
        format!("tools: {{run: {{{limit}}}, walk: {{{limit}}}}}"),
        format!("groups: {{all: {{tools: ['*'], {limit}}}}}"),
    ] {
        let scratch = Scratch::new();
        let policy = policy(&scratch, "default_action: allow", &rules);
        let flags = ["--enforcement", "advisory", "--policy", &policy];
        let mut agent = Agent::start(&scratch, &flags, &["run", "walk"]);
        assert_all(&mut agent, "forwarded", json!([["run", {}], ["Walk", {}]]));
        let again = json!([["run", {}], ["Run", {}], ["RUN", {}], [" run", {}], ["walk", {}]]);
        assert_all(&mut agent, "deny policy", again);
    }
}
