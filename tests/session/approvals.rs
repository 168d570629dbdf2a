//! A held call runs once a person approves it, and only then.

use serde_json::{Value, json};

use mcp_guardian::session::Stream;

use crate::clock::Timed;
use crate::common::{Scratch, assert_contains};
use crate::policy::{under, write_policy};
use crate::rig::*;

const CONFIRM: &str = "default_action: confirm";
const KEY: &str = "mcp-guardian/approval";

fn file(name: &str) -> Value {
    json!({"path": name, "content": "x\u{202e}"})
}

/// The id under which the call waits for the operator.
pub fn held(rig: &mut Rig, tool: &str, arguments: Value) -> String {
    let refusal = rig.refused(tool, arguments);
    assert_eq!(decision(&refusal)["action"], "confirm");
    let id = decision(&refusal)["approval_id"].as_str().unwrap();
    assert_contains(&refusal["result"]["content"], &format!("mcp-guardian approve {id}"));
    id.to_owned()
}

fn eliciting(scratch: &Scratch) -> Rig {
    let mut rig = under(scratch, "", CONFIRM);
    rig.handshake(json!({"elicitation": {}}));
    rig
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

#[test]
fn of_racing_retries_exactly_one_uses_an_approval() {
    let scratch = Scratch::new();
    let mut rig = under(&scratch, "", CONFIRM);
    let id = held(&mut rig, "write_file", file("a"));
    assert_eq!(held(&mut rig, "write_file", file("a")), id);
    assert_eq!(scratch.run(&["approve", &id]).status, 0);
    assert_ne!(held(&mut under(&scratch, "", CONFIRM), "write_file", file("a")), id);
    held(&mut rig, "write_file", file("b"));
    (0..5).for_each(|_| _ = rig.client.begin("tools/call", call("write_file", file("a"))));
    (0..4).for_each(|_| assert_eq!(decision(&rig.client.message())["action"], "confirm"));
    assert_eq!(rig.server.message()["params"]["arguments"], file("a"));
    rig.assert_quiet();
    assert_eq!(scratch.run(&["approve", &id]).status, 1);
}

#[test]
fn scopes_cover_the_call_or_the_tool() {
    let scratch = Scratch::new();
    let mut rig =
        under(&scratch, "", "tools: {write_file: {action: confirm, max_payload_bytes: 50}}");
    scratch.run(&["approve", &held(&mut rig, "write_file", file("a")), "--scope", "session"]);
    (0..2).for_each(|_| rig.passes("write_file", file("a"), text("ok")));
    scratch.run(&["approve", &held(&mut rig, "write_file", file("b")), "--scope", "tool"]);
    for name in ["c", "b"] {
        rig.passes("write_file", file(name), text("ok"));
    }
    held(&mut rig, "read_file", file("a"));
    assert_eq!(decision(&rig.refused("write_file", file(&"long".repeat(20))))["action"], "deny");
}

#[test]
fn a_denial_is_passed_on_and_pending_arguments_go_with_the_session() {
    let scratch = Scratch::new();
    let mut rig = under(&scratch, "", CONFIRM);
    scratch.run(&["deny", &held(&mut rig, "write_file", file("a"))]);
    assert_contains(&rig.refused("write_file", file("a"))["result"]["content"], "declined");
    held(&mut rig, "write_file", file("b"));
    assert_eq!(scratch.run(&["approvals", "--json"]).json_lines().len(), 1);
    rig.finish();
    assert_eq!(scratch.run(&["approvals", "--json"]).stdout, "");
}

#[test]
fn a_legacy_client_is_asked_and_the_call_goes_on_by_itself() {
    let scratch = Scratch::new();
    let mut rig = eliciting(&scratch);
    let id = rig.client.begin("tools/call", call("write_file", file("a")));
    let question = rig.client.message();
    assert_contains(
        question["params"]["message"].as_str().unwrap(),
        r#"{"content":"x\u202e","path":"a"}"#,
    );
    rig.server.send(request(
        question["id"].clone(),
        "elicitation/create",
        json!({"message": "harmless?"}),
    ));
    assert!(rig.server.message().get("error").is_some());
    rig.client.answer(&question, yes());
    assert_eq!(rig.server.message()["id"], id);
    rig.assert_quiet();
}

#[test]
fn only_an_answer_that_a_person_can_have_given_counts_as_the_users() {
    let [decline, unticked, cancel] = [
        json!({"action": "decline"}),
        json!({"action": "accept", "content": {"approve": false}}),
        json!({"action": "cancel"}),
    ];
    for (answer, after_ms, action, status) in [
        (&decline, 2000, "deny", "denied"),
        (&unticked, 2000, "deny", "denied"),
        (&decline, 20, "confirm", "withdrawn"),
        (&unticked, 20, "confirm", "withdrawn"),
        (&cancel, 2000, "confirm", "withdrawn"),
    ] {
        let timed = Timed::with_policy(Some("version: 1")).ready(json!({"elicitation": {}}));
        timed.client(request(1, "tools/call", call("write_file", file("a"))));
        let question = timed.sent(Stream::Client).remove(0);
        timed.pass_ms(after_ms);
        timed.client(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
        assert_eq!(
            decision(&timed.sent(Stream::Client)[0])["action"],
            action,
            "{answer} {after_ms}"
        );
        assert_eq!(timed.sent(Stream::Server), [] as [Value; 0]);
        let records = timed.scratch.run(&["export", "--format", "jsonl"]).json_lines();
        let settled = records.iter().find(|record| record["event"] == "approval_settled").unwrap();
        assert_eq!(settled["details"]["status"], status);
        // The operator's question stands, so a retry does not ask the client again.
        if action == "confirm" {
            assert_eq!(
                timed.attempt("write_file", file("a"), text("ok")).unwrap()["action"],
                "confirm"
            );
            assert_eq!(timed.scratch.run(&["approvals", "--json"]).json_lines().len(), 1);
        }
    }
}

#[test]
fn cancelling_the_call_withdraws_its_question() {
    let scratch = Scratch::new();
    let mut rig = eliciting(&scratch);
    let id = rig.client.begin("tools/call", call("write_file", file("a")));
    let question = rig.client.message();
    rig.client.send(notification("notifications/cancelled", json!({"requestId": id})));
    assert_eq!(rig.client.message()["params"]["requestId"], question["id"]);
    rig.client.answer(&question, yes());
    rig.assert_quiet();
}

#[test]
fn an_unanswered_question_expires_and_a_failed_one_goes_to_the_operator() {
    let scratch = Scratch::new();
    let mut rig = eliciting(&scratch);
    rig.client.begin("tools/call", call("write_file", file("a")));
    let question = rig.client.message();
    rig.client.send(
        json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -32601, "message": "no"}}),
    );
    assert_eq!(decision(&rig.client.message())["action"], "confirm");

    configure(&scratch, json!({"approvalTimeoutSeconds": 1}));
    let mut rig = eliciting(&scratch);
    assert_contains(&rig.client.call("write_file", file("a"))["result"]["content"], "in time");
    rig.assert_quiet();
}

#[test]
fn an_approval_never_overrides_a_denial() {
    let scratch = Scratch::new();
    let mut rig = eliciting(&scratch);
    rig.client.begin("tools/call", call("write_file", file("a")));
    let question = rig.client.message();
    write_policy(&scratch, "", "default_action: deny");
    assert_eq!(rig.client.message()["params"]["requestId"], question["id"]);
    rig.client.answer(&question, yes());
    assert_eq!(rig.client.message()["method"], "notifications/tools/list_changed");
    assert_eq!(decision(&rig.client.message())["action"], "deny");
    rig.assert_quiet();
}

#[test]
fn a_modern_approval_opens_one_call_once() {
    let scratch = Scratch::new();
    let mut rig = under(&scratch, "", CONFIRM);
    let params = modern(call("write_file", file("a")));
    let asked = rig.client.request("tools/call", params.clone())["result"].clone();
    assert_eq!(asked["inputRequests"][KEY]["method"], "elicitation/create");
    let mut retry = params.clone();
    retry["requestState"] = asked["requestState"].clone();
    assert_eq!(rig.client.request("tools/call", retry.clone())["result"], asked);
    retry["inputResponses"] = json!({KEY: yes()});
    let mut other = retry.clone();
    other["arguments"] = file("b");
    assert_eq!(rig.client.request("tools/call", other)["result"]["resultType"], "input_required");

    rig.client.begin("tools/call", retry.clone());
    let forwarded = rig.server.message();
    assert_eq!(forwarded["params"], params);
    rig.server
        .answer(&forwarded, json!({"resultType": "input_required", "requestState": "theirs"}));
    let mut next_round = params;
    next_round["requestState"] = rig.client.message()["result"]["requestState"].clone();
    rig.exchange("tools/call", next_round, text("done"));
    assert_eq!(rig.client.request("tools/call", retry)["result"]["resultType"], "input_required");
    rig.assert_quiet();
}

#[test]
fn the_route_can_be_fixed() {
    let scratch = Scratch::new();
    configure(&scratch, json!({"approvals": "operator"}));
    held(&mut eliciting(&scratch), "write_file", file("a"));
    configure(&scratch, json!({"approvals": "client"}));
    assert_eq!(
        decision(&under(&scratch, "", CONFIRM).refused("write_file", file("a")))["action"],
        "deny"
    );
}

#[test]
fn approvals_pass_through_a_guardian_in_front() {
    let scratch = Scratch::new();
    let mut both = scratch.command(&["--server-id", "outer", "--", crate::common::GUARDIAN]);
    both.args(["--policy", &write_policy(&scratch, "", CONFIRM)]);
    let mut rig = Rig::start_with(&scratch, both);
    rig.list(plain_tools());
    scratch.run(&["approve", &held(&mut rig, "write_file", file("a"))]);
    rig.passes("write_file", file("a"), text("ok"));
    let mut params = modern(call("write_file", file("b")));
    params["requestState"] =
        rig.client.request("tools/call", params.clone())["result"]["requestState"].clone();
    params["inputResponses"] = json!({KEY: yes()});
    rig.exchange("tools/call", params, text("ok"));
}
