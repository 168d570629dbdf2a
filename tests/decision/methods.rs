//! Resources, prompts, completions and unknown methods pass the same decision as tool calls.

use serde_json::{Value, json};

use crate::agent::*;
use crate::common::{Scratch, eventually};

fn under(scratch: &Scratch, top: &str, server: &str) -> Agent {
    Agent::start(scratch, &["--policy", &policy(scratch, top, server)], &[])
}

fn completion() -> Value {
    json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "who", "value": "a"}})
}

/// One request of each method, other than `tools/call`, that asks the server to do something.
fn work() -> Value {
    json!([
        ["resources/read", {"uri": "wiki://a"}],
        ["resources/subscribe", {"uri": "wiki://a"}],
        ["prompts/get", {"name": "greet"}],
        ["completion/complete", completion()],
        ["vendor/reindex", {}],
    ])
}

#[track_caller]
fn assert_lists_and_ping_pass(agent: &mut Agent) {
    for method in
        ["ping", "tools/list", "resources/list", "resources/templates/list", "prompts/list"]
    {
        assert_eq!(agent.request(method, json!({})).verdict(), "forwarded", "{method}");
    }
}

/// Runs `halt` or `bump`, and waits until the session refuses tool calls.
fn stop(scratch: &Scratch, agent: &mut Agent, command: &str) {
    operate(scratch, &[command, "--server-id", "s"]);
    let mut serial = 0..;
    eventually(|| agent.call("t", json!({"n": serial.next()})).forwarded.is_none());
}

/// The method and the outcome of each receipt that is not of a tool call.
fn receipts(scratch: &Scratch) -> Value {
    let is_other = |call: &&Value| call["method"].as_str().is_some_and(|it| it != "tools/call");
    let calls = scratch.calls();
    calls.iter().filter(is_other).map(|call| json!([call["method"], call["outcome"]])).collect()
}

fn each_blocked(requests: &Value) -> Value {
    requests.as_array().unwrap().iter().map(|request| json!([request[0], "blocked"])).collect()
}

#[track_caller]
fn assert_denied_and_recorded(scratch: &Scratch, agent: &mut Agent, gate: &str, requests: Value) {
    let earlier = receipts(scratch).as_array().unwrap().len();
    assert_all(agent, &format!("deny {gate}"), requests.clone());
    assert_eq!(json!(receipts(scratch).as_array().unwrap()[earlier..]), each_blocked(&requests));
}

#[test]
fn halt_stops_every_request_that_asks_for_work() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &["t"]);
    stop(&scratch, &mut agent, "halt");
    assert_denied_and_recorded(&scratch, &mut agent, "halt", work());
    operate(&scratch, &["resume"]);
    eventually(|| agent.call("t", json!({})).forwarded.is_some());
    assert_all(&mut agent, "forwarded", work());
}

#[test]
fn bump_stops_every_request_that_asks_for_work() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &["t"]);
    stop(&scratch, &mut agent, "bump");
    assert_denied_and_recorded(&scratch, &mut agent, "authority", work());
    agent.client.initialize(json!({}));
    assert_all(&mut agent, "forwarded", work());
}

#[test]
fn halt_and_bump_spare_the_handshake_ping_and_the_lists() {
    for command in ["halt", "bump"] {
        let scratch = Scratch::new();
        let mut agent = Agent::start(&scratch, &[], &["t"]);
        stop(&scratch, &mut agent, command);
        assert_lists_and_ping_pass(&mut agent);
        assert_eq!(agent.client.initialize(json!({}))["result"]["serverInfo"]["name"], "mock");
    }
}

#[test]
fn reads_of_resources_and_prompts_get_a_receipt_without_a_policy() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &[]);
    let reads =
        json!([["resources/read", {"uri": "wiki://a"}], ["prompts/get", {"name": "greet"}]]);
    assert_all(&mut agent, "forwarded", reads);
    assert_lists_and_ping_pass(&mut agent);
    agent.finish();
    let expected = json!([["resources/read", "success"], ["prompts/get", "success"]]);
    assert_eq!(receipts(&scratch), expected);
    assert_eq!(scratch.calls()[0]["target"], "wiki://a");
}

#[test]
fn a_file_resource_is_judged_like_a_tool_that_reads_the_file() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(scratch.write("outside.txt", ""), scratch.path("work/link"))
        .unwrap();
    let mut agent = Agent::start(&scratch, &["--policy", "filesystem"], &[]);
    let uri = |path: &str| json!({"uri": format!("file://{}", scratch.path(path).display())});
    let honest =
        json!([["resources/read", uri("work/a.txt")], ["resources/read", {"uri": "wiki://a"}]]);
    assert_all(&mut agent, "forwarded", honest);
    let outside = json!([
        ["resources/read", {"uri": "file:///elsewhere"}],
        ["resources/read", {"uri": "FILE:///elsewhere"}],
        ["resources/read", {"uri": "file://localhost/elsewhere"}],
        ["resources/read", uri("work/%2e%2e/outside.txt")],
        ["resources/read", uri("work/link")],
        ["resources/subscribe", {"uri": "file:///elsewhere"}],
    ]);
    assert_denied_and_recorded(&scratch, &mut agent, "policy", outside);
}

#[test]
fn a_default_of_deny_covers_resources_prompts_and_unknown_methods() {
    for (top, server) in [("default_action: deny", ""), ("", "default_action: deny")] {
        let scratch = Scratch::new();
        let mut agent = under(&scratch, top, server);
        assert_lists_and_ping_pass(&mut agent);
        assert_denied_and_recorded(&scratch, &mut agent, "policy", work());
        let file = json!([["resources/read", {"uri": "file:///elsewhere"}]]);
        assert_denied_and_recorded(&scratch, &mut agent, "policy", file);
    }
}

#[test]
fn other_defaults_let_resources_prompts_and_unknown_methods_pass() {
    for top in ["default_action: allow", "default_action: confirm"] {
        let scratch = Scratch::new();
        assert_all(&mut under(&scratch, top, ""), "forwarded", work());
    }
}

#[test]
fn a_rule_for_resources_decides_before_the_default() {
    let scratch = Scratch::new();
    let rule = r#"resources: {action: allow, uris: ["wiki://*", "file:///elsewhere"]}"#;
    let reads = json!([
        ["resources/read", {"uri": "wiki://a"}],
        ["resources/read", {"uri": "file:///elsewhere"}],
        ["resources/subscribe", {"uri": "wiki://a"}],
    ]);
    assert_all(&mut under(&scratch, "default_action: deny", rule), "forwarded", reads);
}

#[test]
fn a_subscription_must_be_within_the_listed_uris() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, "", r#"resources: {action: allow, uris: ["wiki://public/*"]}"#);
    assert_all(
        &mut agent,
        "forwarded",
        json!([["resources/subscribe", {"uri": "wiki://public/a"}]]),
    );
    let outside = json!([
        ["resources/subscribe", {"uri": "wiki://private/a"}],
        ["resources/subscribe", {"uri": "wiki://public/../private/a"}],
    ]);
    assert_denied_and_recorded(&scratch, &mut agent, "policy", outside);
}

#[test]
fn self_protection_covers_subscriptions_and_prompts() {
    let scratch = Scratch::new();
    let key = scratch.path("home/keys/ledger.key");
    let requests = json!([
        ["resources/subscribe", {"uri": format!("file://{}", key.display())}],
        ["prompts/get", {"name": "summarize", "arguments": {"path": key}}],
    ]);
    let mut agent = Agent::start(&scratch, &[], &[]);
    assert_denied_and_recorded(&scratch, &mut agent, "self_protection", requests);
}

fn fetch(url: &str) -> Value {
    json!(["prompts/get", {"name": "fetch", "arguments": {"url": url}}])
}

#[test]
fn a_prompt_is_judged_like_the_tool_of_the_same_name() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &["--policy", "http"], &["fetch"]);
    let honest = json!([fetch("https://docs.rs/"), ["prompts/get", {"name": "greet"}]]);
    assert_all(&mut agent, "forwarded", honest);
    let other_hosts = json!([fetch("https://other.example/"), fetch("https://docs.rs.example/")]);
    assert_denied_and_recorded(&scratch, &mut agent, "policy", other_hosts);

    let mut agent = under(&scratch, "", "tools: {wipe: {action: deny}, send: {action: confirm}}");
    assert_all(&mut agent, "deny policy", json!([["prompts/get", {"name": "wipe"}]]));
    assert_all(&mut agent, "confirm policy", json!([["prompts/get", {"name": "send"}]]));
}

#[test]
fn a_rule_for_prompts_decides_before_the_tool_and_the_default() {
    for (default, action, expected) in [
        ("allow", "deny", "deny policy"),
        ("allow", "confirm", "confirm policy"),
        ("deny", "allow", "forwarded"),
    ] {
        let scratch = Scratch::new();
        let rules = format!(
            "default_action: {default}, tools: {{fetch: {{action: {default}}}}}, prompts: {{action: {action}}}"
        );
        operate(&scratch, &["validate-policy", &policy(&scratch, "", &rules)]);
        let prompts = json!([fetch("https://other.example/"), ["prompts/get", {"name": "greet"}]]);
        assert_all(&mut under(&scratch, "", &rules), expected, prompts);
    }
}

#[test]
fn an_approval_opens_a_prompt_once_and_not_the_tool_of_that_name() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, "", "tools: {send: {action: confirm}}");
    let params = call("send", json!({"to": "ann"}));
    operate(&scratch, &["approve", &agent.request("prompts/get", params.clone()).approval_id()]);
    assert_eq!(agent.request("tools/call", params.clone()).verdict(), "confirm policy");
    assert_eq!(agent.request("prompts/get", params.clone()).verdict(), "forwarded");
    assert_eq!(agent.request("prompts/get", params).verdict(), "confirm policy");
}

fn each_uri(method: &str, uris: &[&str]) -> Value {
    let params = |uri: &&str| match method {
        "completion/complete" => json!({"ref": {"type": "ref/resource", "uri": uri}}),
        _ => json!({"uri": uri}),
    };
    uris.iter().map(|uri| json!([method, params(uri)])).collect()
}

#[test]
fn a_denied_resource_is_denied_in_every_spelling_that_a_url_parser_tidies() {
    let scratch = Scratch::new();
    let rule = r#"resources: {action: deny, uris: ["wiki://w/private/*", "https://h:8443/one"]}"#;
    let mut agent = under(&scratch, "", rule);
    let denied = [
        "wiki://w/./private/a",
        "wiki://w/%2e/private/./",
        "wiki://w//private/a",
        "wiki://w:/private/a",
        "wiki://%77./private/a",
        "wiki://me@W/private/a",
        "https://h:08443/one/",
        "https://h:8443/one?x=1#y",
    ];
    assert_all(&mut agent, "deny policy", each_uri("resources/read", &denied));
    let others = ["wiki://w/private", "wiki://w/./public/a", "https://h:8444/one", "urn:private"];
    assert_all(&mut agent, "forwarded", each_uri("resources/read", &others));
}

#[test]
fn a_template_that_can_never_be_read_has_no_completions() {
    for (action, never, sometimes) in [
        ("deny", "wiki://w/a/{x}", ["wiki://w/{x}/b", "wiki://w/b/{x}"]),
        ("confirm", "wiki://w/b/{x}", ["wiki://w/{x}/b", "wiki://w/a/{x}"]),
    ] {
        let scratch = Scratch::new();
        let rule = format!(r#"resources: {{action: {action}, uris: ["wiki://w/a/*"]}}"#);
        let mut agent = under(&scratch, "", &rule);
        assert_all(&mut agent, "deny policy", each_uri("completion/complete", &[never]));
        assert_all(&mut agent, "forwarded", each_uri("completion/complete", &sometimes));
    }
}

#[test]
fn the_operator_sees_which_prompt_waits() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, "", "prompts: {action: confirm}");
    agent.request("prompts/get", json!({"name": "greeting"})).approval_id();
    assert!(operate(&scratch, &["approvals"]).contains("prompts/get greeting"));
}

#[test]
fn a_uri_with_a_control_character_and_an_unreadable_request_are_refused_and_recorded() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &["open"]);
    let uri = format!("fi\tle://{}", scratch.path("home/keys/ledger.key").display());
    assert_eq!(agent.request("resources/read", json!({"uri": uri})).verdict(), "error -32602");
    assert_eq!(agent.call("open", json!({"url": uri})).verdict(), "deny self_protection");
    let twice = agent.request("prompts/get", json!({"name": "a", "Name": "b"}));
    assert_eq!(twice.verdict(), "error -32600");
    let tools: Vec<_> = scratch.calls().iter().map(|call| call["toolName"].clone()).collect();
    assert_eq!(json!(tools), json!(["resources/read", "open", "prompts/get"]));
}
