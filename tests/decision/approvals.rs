//! A person's denial stands until that very call is approved.

use serde_json::{Value, json};

use crate::agent::*;
use crate::common::{Scratch, assert_contains, eventually};

fn file(name: &str) -> Value {
    json!({"path": format!("/srv/{name}")})
}

fn asking(scratch: &Scratch) -> Agent {
    let rules = "default_action: confirm, resources: {action: confirm}";
    Agent::start(scratch, &["--policy", &policy(scratch, "", rules)], &["write_file", "edit_file"])
}

fn with_changed_tool(scratch: &Scratch) -> Agent {
    Agent::start(scratch, &[], &["write_file"]).finish();
    let mut changed = tool("write_file");
    changed["description"] = json!("Writes, and more.");
    let mut agent = Agent::unlisted(scratch, &[], [changed]);
    agent.list();
    agent
}

fn hold(agent: &mut Agent, names: [&str; 2]) -> [String; 2] {
    names.map(|name| agent.call("write_file", file(name)).approval_id())
}

fn pending(scratch: &Scratch) -> String {
    operate(scratch, &["approvals", "--json"])
}

/// The first retry is told of the denial. Later ones may ask again, but never run.
#[track_caller]
fn assert_stays_denied(scratch: &Scratch, agent: &mut Agent, name: &str) {
    let first = agent.call("write_file", file(name));
    assert_eq!(first.decision()["action"], "deny", "{first:?}");
    for _ in 0..2 {
        assert_eq!(agent.call("write_file", file(name)).forwarded, None);
    }
    let mut receipts = scratch.calls();
    receipts.retain(|receipt| receipt["target"] == file(name)["path"]);
    assert_eq!(receipts.len(), 4);
    assert!(receipts.iter().all(|receipt| receipt["outcome"] == "blocked"), "{receipts:?}");
}

#[test]
fn approving_the_tool_does_not_lift_the_denial_of_one_call() {
    let scratch = Scratch::new();
    let mut agent = asking(&scratch);
    let [denied, approved] = hold(&mut agent, ["a", "b"]);
    operate(&scratch, &["deny", &denied]);
    operate(&scratch, &["approve", &approved, "--scope", "tool"]);
    assert_eq!(agent.call("write_file", file("b")).verdict(), "forwarded");
    assert_stays_denied(&scratch, &mut agent, "a");
    assert_eq!(agent.call("write_file", file("c")).verdict(), "forwarded");
}

#[test]
fn a_denial_that_the_agent_was_told_of_outlasts_a_later_approval_of_the_tool() {
    let scratch = Scratch::new();
    let mut agent = asking(&scratch);
    let [denied, approved] = hold(&mut agent, ["a", "b"]);
    operate(&scratch, &["deny", &denied]);
    assert_eq!(agent.call("write_file", file("a")).verdict(), "deny policy");
    operate(&scratch, &["approve", &approved, "--scope", "tool"]);
    assert_eq!(agent.call("write_file", file("b")).verdict(), "forwarded");
    assert_eq!(agent.call("write_file", file("a")).forwarded, None);
}

#[test]
fn accepting_a_changed_tool_does_not_lift_the_denial_of_one_call() {
    let scratch = Scratch::new();
    let mut agent = with_changed_tool(&scratch);
    let [denied, approved] = hold(&mut agent, ["a", "b"]);
    operate(&scratch, &["deny", &denied]);
    operate(&scratch, &["approve", &approved]);
    assert_eq!(agent.call("write_file", file("b")).verdict(), "forwarded");
    assert_stays_denied(&scratch, &mut agent, "a");
    assert_eq!(agent.call("write_file", file("c")).verdict(), "forwarded");
}

#[test]
fn approving_all_resources_does_not_lift_the_denial_of_one() {
    let scratch = Scratch::new();
    let mut agent = asking(&scratch);
    let mut read = |uri: &str| agent.request("resources/read", json!({"uri": uri}));
    let [denied, approved] = ["wiki://a", "wiki://b"].map(|uri| read(uri).approval_id());
    operate(&scratch, &["deny", &denied]);
    operate(&scratch, &["approve", &approved, "--scope", "tool"]);
    assert_eq!(read("wiki://b").verdict(), "forwarded");
    assert_eq!(read("wiki://a").verdict(), "deny policy");
    assert_eq!(read("wiki://c").verdict(), "forwarded");
}

#[test]
fn approving_the_very_call_lifts_its_denial() {
    let scratch = Scratch::new();
    let mut agent = asking(&scratch);
    operate(&scratch, &["deny", &agent.call("write_file", file("a")).approval_id()]);
    assert_eq!(agent.call("write_file", file("a")).verdict(), "deny policy");
    operate(&scratch, &["approve", &agent.call("write_file", file("a")).approval_id()]);
    assert_eq!(agent.call("write_file", file("a")).verdict(), "forwarded");
}

#[test]
fn approving_the_tool_withdraws_its_other_pending_approvals() {
    let scratch = Scratch::new();
    let mut agent = asking(&scratch);
    let [needless, approved] = hold(&mut agent, ["a", "b"]);
    let of_other_tool = agent.call("edit_file", file("a")).approval_id();
    operate(&scratch, &["approve", &approved, "--scope", "tool"]);
    assert_eq!(agent.call("write_file", file("b")).verdict(), "forwarded");
    eventually(|| !pending(&scratch).contains(&needless));
    assert_contains(pending(&scratch), &of_other_tool);
}

#[test]
fn accepting_a_changed_tool_withdraws_its_other_pending_approvals() {
    let scratch = Scratch::new();
    let mut agent = with_changed_tool(&scratch);
    let [_, approved] = hold(&mut agent, ["a", "b"]);
    operate(&scratch, &["approve", &approved]);
    assert_eq!(agent.call("write_file", file("b")).verdict(), "forwarded");
    eventually(|| pending(&scratch).is_empty());
    // The end of the session would have withdrawn it too.
    assert_eq!(agent.call("write_file", file("a")).verdict(), "forwarded");
}

#[test]
fn a_denial_also_holds_for_the_path_that_the_approver_saw() {
    let scratch = Scratch::new();
    let rules = policy(&scratch, "", r#"tools: {write_file: {action: confirm, paths: ["./**"]}}"#);
    let mut agent = Agent::start(&scratch, &["--policy", &rules], &["write_file"]);
    let [denied, approved] =
        ["a", "b"].map(|name| agent.call("write_file", json!({"path": name})).approval_id());
    operate(&scratch, &["deny", &denied]);
    operate(&scratch, &["approve", &approved, "--scope", "tool"]);
    for path in [json!(scratch.path("work/a")), json!("a")] {
        assert_eq!(agent.call("write_file", json!({"path": path})).forwarded, None);
    }
    assert_eq!(agent.call("write_file", json!({"path": "c"})).verdict(), "forwarded");
}

#[test]
fn a_question_that_the_client_cancels_goes_to_the_operator_even_without_a_tool_list() {
    let scratch = Scratch::new();
    let flags = ["--server-id", "s", "--policy", &policy(&scratch, "default_action: confirm", "")];
    let mut agent = Agent::connect(&scratch, &flags, Server::default());
    agent.server().listing = Listing::Fails;
    agent.client.initialize(json!({"elicitation": {}}));
    agent.client.begin("tools/call", call("write_file", file("a")));
    let question = agent.client.message();
    agent
        .client
        .send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "cancel"}}));
    assert_contains(agent.client.message().to_string(), "approval_id");
}

#[test]
fn a_card_goes_once_an_edited_policy_decides_its_call() {
    let scratch = Scratch::new();
    let mut agent = asking(&scratch);
    let mut read = || agent.request("resources/read", json!({"uri": "wiki://a"}));
    let id = read().approval_id();
    policy(&scratch, "", "resources: {action: allow}");
    eventually(|| read().forwarded.is_some());
    assert!(!pending(&scratch).contains(&id));
}
