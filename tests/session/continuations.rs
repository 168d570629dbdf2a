//! Calls whose first answer is not their last: tasks, and rounds of input.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::policy::{under, write_policy};
use crate::rig::*;

fn task(id: &str, status: &str) -> Value {
    json!({"taskId": id, "status": status})
}

#[test]
fn a_legacy_task_is_recorded_with_its_final_outcome() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    for id in ["a", "b", "c", "d"] {
        let params = json!({"name": "write_file", "arguments": {"id": id}, "task": {}});
        rig.exchange("tools/call", params, json!({"task": task(id, "working")}));
    }
    rig.exchange("tasks/get", json!({"taskId": "a"}), task("a", "completed"));
    rig.exchange("tasks/result", json!({"taskId": "a"}), failure("it broke"));
    rig.exchange("tasks/result", json!({"taskId": "b"}), text("done"));
    rig.exchange("tasks/cancel", json!({"taskId": "c"}), task("c", "cancelled"));
    rig.server.send(notification("notifications/tasks/status", task("d", "failed")));
    rig.client.message();
    assert_eq!(outcomes(&scratch), ["error", "success", "cancelled", "error"]);
}

#[test]
fn a_refused_task_call_gets_an_error_that_its_client_can_read() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &["--max-calls", "1"]);
    rig.passes("read_file", json!({}), text("ok"));
    let response = rig.client.request("tools/call", json!({"name": "write_file", "task": {}}));
    assert_eq!(response["error"]["data"]["gate"], "budget");
}

#[test]
fn a_modern_task_is_recorded_with_its_embedded_result() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    let started = json!({"resultType": "task", "taskId": "t", "status": "working"});
    rig.exchange("tools/call", modern(call("write_file", json!({}))), started);
    let ended = json!({"resultType": "complete", "taskId": "t", "status": "completed", "result": failure("no")});
    rig.exchange("tasks/get", modern(json!({"taskId": "t"})), ended);
    assert_eq!(outcomes(&scratch), ["error"]);
}

#[test]
fn rounds_of_input_are_one_call() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &["--max-calls", "1"]);
    let mut params = modern(call("write_file", json!({"path": "a"})));
    for round in 0..7 {
        rig.exchange(
            "tools/call",
            params.clone(),
            json!({"resultType": "input_required", "requestState": round.to_string()}),
        );
        params["requestState"] = json!(round.to_string());
    }
    let mut other_call = params.clone();
    other_call["arguments"]["path"] = json!("b");
    assert_eq!(decision(&rig.client.request("tools/call", other_call))["gate"], "budget");
    rig.exchange("tools/call", params.clone(), text("done"));
    assert_eq!(decision(&rig.client.request("tools/call", params))["gate"], "budget");
    assert_eq!(outcomes(&scratch), ["success", "blocked", "blocked"]);
}

#[test]
fn a_round_is_asked_about_if_the_policy_has_come_to_ask() {
    let scratch = Scratch::new();
    let mut rig = under(&scratch, "default_action: allow", "tools: {}");
    let asks = json!({"resultType": "input_required", "requestState": "s"});
    let mut params = modern(call("write_file", json!({})));
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    rig.exchange("tools/call", params.clone(), asks.clone());
    write_policy(&scratch, "", "tools: {read_file: {action: deny}}");
    assert_eq!(rig.client.message()["method"], "notifications/tools/list_changed");
    params["requestState"] = json!("s");
    let held = rig.client.request("tools/call", params.clone());
    scratch.run(&["approve", decision(&held)["approval_id"].as_str().unwrap()]);
    // The one approval covers the rounds that follow.
    rig.exchange("tools/call", params.clone(), asks);
    rig.exchange("tools/call", params, text("done"));
}

#[test]
fn a_read_that_is_given_up_keeps_the_hash_of_its_uri() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &[]);
    rig.client.begin("tools/call", call("unlisted", json!({})));
    for uri in ["x:a", "x:b"] {
        let id = rig.client.begin("resources/read", json!({"uri": uri}));
        rig.client.send(notification("notifications/cancelled", json!({"requestId": id})));
    }
    assert_eq!(rig.server.message()["method"], "tools/list");
    rig.assert_quiet();
    let reads = scratch.calls();
    assert_eq!([&reads[0]["target"], &reads[1]["target"]], ["x:a", "x:b"]);
    assert_ne!(reads[0]["argumentHash"], reads[1]["argumentHash"]);
}
