//! What is allowed arrives as it was sent, in both directions at once.

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains};
use crate::rig::*;

fn call_line(id: &str, arguments: &str) -> String {
    format!(
        r#"{{"method":"tools/call", "params":{{"name":"write_file","arguments":{arguments}}},"jsonrpc":"2.0","id":{id}}}"#
    )
}

fn result_line(id: &str, result: &str) -> String {
    format!(r#"{{"result":{result}, "jsonrpc":"2.0","id":{id}}}"#)
}

#[test]
fn large_messages_keep_their_bytes_and_one_past_the_limit_gets_an_error() {
    const LIMIT: usize = 17 << 20;
    let scratch = Scratch::new();
    configure(&scratch, json!({"maxMessageBytes": LIMIT}));
    let mut rig = Rig::ready(&scratch, &[]);
    let sized = |line: fn(&str, &str) -> String, id: &str, bytes: usize| {
        line(
            id,
            &format!(
                r#"{{"x":"{}"}}"#,
                "é\\n".repeat(100) + &"a".repeat(bytes - 400 - line(id, r#"{"x":""}"#).len())
            ),
        )
    };
    for bytes in [65 << 10, 1_153_434, 16 << 20, LIMIT] {
        let (sent, answered) = (sized(call_line, "1", bytes), sized(result_line, "1", bytes));
        rig.client.send(&sent);
        assert!(rig.server.line() == sent);
        rig.server.send(&answered);
        assert!(rig.client.line() == answered);
    }
    rig.client.send(sized(call_line, "2", LIMIT + 1));
    rig.client.send(call_line("3", "{}"));
    assert_eq!(rig.server.message()["id"], 3);
    rig.server.send(sized(result_line, "3", LIMIT + 1));
    for id in [2, 3] {
        let error = rig.client.message();
        assert_eq!(error["id"], id);
        assert_contains(&error["error"]["message"], "17825792 bytes (maxMessageBytes)");
    }
    rig.assert_quiet();
    assert_eq!(outcomes(&scratch)[4..], ["blocked", "error"]);
}

#[test]
fn numbers_and_odd_escapes_keep_their_spelling() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    let odd = r#"{"a":1.10,"b":123456789012345678901234567890,"c":1e999,"d":"\ud83d \u00e9\/"}"#;
    for id in ["9007199254740993", r#""9007199254740993""#, "1.5"] {
        let sent = call_line(id, odd);
        rig.client.send(&sent);
        assert_eq!(rig.server.line(), sent);
    }
    rig.server.send(result_line("9007199254740992", "{}"));
    for id in ["1.5", "9007199254740993", r#""9007199254740993""#] {
        rig.server.send(result_line(id, odd));
        assert_eq!(rig.client.line(), result_line(id, odd));
    }
}

#[test]
fn the_servers_other_output_goes_to_stderr() {
    let scratch = Scratch::new();
    let noisy = r#"head -c 262144 /dev/zero | tr '\0' x >&2; printf 'Banner \033[2J\n42\n{"level":"info","id":1}\n[1]\n'; exec "$0" test-server"#;
    let mut command = scratch.command(&["--", "sh", "-c", noisy, crate::common::GUARDIAN]);
    command.stderr(std::fs::File::create(scratch.path("stderr")).unwrap());
    let (mut client, mut process) = crate::common::peer::Peer::spawn(&mut command);
    client.send(request(1, "ping", json!({})));
    assert_eq!(client.message(), json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    client.close();
    assert_eq!((client.next_line(), process.wait()), (None, 0));
    let stderr = std::fs::read_to_string(scratch.path("stderr")).unwrap();
    assert_eq!(
        stderr.strip_prefix(&"x".repeat(262_144)),
        Some("Banner \\u001b[2J\n42\n{\"level\":\"info\",\"id\":1}\n[1]\n")
    );
}

#[test]
fn each_direction_has_its_own_ids() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    rig.client.send(call_line("1", "{}"));
    let call = rig.server.message();
    rig.server.send(request(1, "elicitation/create", json!({})));
    let question = rig.client.message();
    assert_eq!(question["method"], "elicitation/create");
    rig.client.answer(&question, json!({"action": "decline"}));
    assert_eq!(rig.server.message()["result"]["action"], "decline");
    rig.server.answer(&call, text("done"));
    assert_eq!(rig.client.message()["result"], text("done"));
    rig.client.answer(&question, json!({}));
    rig.server.answer(&call, text("again"));
    rig.assert_quiet();
}

#[test]
fn calls_run_side_by_side_with_pings_and_cancellations() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    (1..=4).for_each(|n| {
        rig.client.send(request(n, "tools/call", call("read_file", json!({"n": n}))))
    });
    let calls: Vec<Value> = (1..=4).map(|_| rig.server.message()).collect();
    rig.assert_quiet();
    let cancel = notification("notifications/cancelled", json!({"requestId": 2}));
    rig.client.send(&cancel);
    assert_eq!(rig.server.message(), cancel);
    calls.iter().rev().for_each(|call| rig.server.answer(call, text("ok")));
    assert_eq!([(); 3].map(|()| rig.client.message()["id"].clone()), [4, 3, 1]);
    rig.assert_quiet();
    assert_eq!(outcomes(&scratch), ["success", "cancelled", "success", "success"]);
}

#[test]
fn a_reused_id_never_gets_the_earlier_answer() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &["--mask", "secret"]);
    rig.client.send(request(1, "tools/list", json!({})));
    let list = rig.server.message();
    rig.client.send(request(1, "ping", json!({})));
    assert_contains(&rig.client.message()["error"]["message"], "still in flight");
    rig.client.send(notification("notifications/cancelled", json!({"requestId": 1})));
    rig.client.send(request(1, "ping", json!({})));
    let (_cancel, ping) = (rig.server.message(), rig.server.message());
    rig.server.answer(&list, json!({"tools": [tool("secret")]}));
    rig.server.answer(&ping, json!({}));
    assert_eq!(rig.client.message(), json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
}

#[test]
fn a_timeout_gives_one_error_cancels_upstream_and_drops_what_comes_late() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &["--timeout", "1"]);
    rig.client.send(request(1, "subscriptions/listen", modern(json!({"notifications": {}}))));
    rig.client.send(request(2, "tasks/result", json!({"taskId": "t"})));
    rig.client.send(request(
        3,
        "prompts/get",
        json!({"name": "p", "_meta": {"progressToken": "p"}}),
    ));
    let [listen, fetch, slow] = [(); 3].map(|()| rig.server.message());
    let error = rig.client.message();
    assert_eq!(error["id"], 3);
    assert_contains(&error["error"]["message"], "timeout");
    assert_eq!(rig.server.message()["params"]["requestId"], 3);
    rig.server
        .send(notification("notifications/progress", json!({"progressToken": "p", "progress": 1})));
    [&slow, &fetch, &listen].iter().for_each(|request| rig.server.answer(request, json!({})));
    assert_eq!([(); 2].map(|()| rig.client.message()["id"].clone()), [2, 1]);
}

#[test]
fn a_batch_is_judged_member_by_member_and_answered_as_one() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &["--mask", "write_*"]);
    let read = request(1, "tools/call", call("read_file", json!({})));
    rig.client.send(json!([
        read,
        request(2, "tools/call", call("write_file", json!({}))),
        notification("x", json!({})),
        5
    ]));
    assert_eq!(rig.server.message(), read);
    assert_eq!(rig.server.message()["method"], "x");
    rig.server.send(json!([{"jsonrpc": "2.0", "id": 1, "result": text("ok")}]));
    let answers = rig.client.message();
    let summary: Vec<_> = answers
        .as_array()
        .unwrap()
        .iter()
        .map(|answer| json!([answer["id"], answer["error"]["code"]]))
        .collect();
    assert_eq!(json!(summary), json!([[null, -32600], [2, -32602], [1, null]]));
    rig.client.send("[]");
    assert_eq!(rig.client.message()["error"]["code"], -32600);
    rig.assert_quiet();
    assert_eq!(outcomes(&scratch), ["success", "blocked"]);
}

#[test]
fn the_servers_batch_of_requests_is_answered_as_one() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    rig.server.send(json!([request(1, "ping", json!({})), request(2, "roots/list", json!({}))]));
    for _ in 0..2 {
        let asked = rig.client.message();
        rig.client.answer(&asked, json!({}));
    }
    assert_eq!(rig.server.message().as_array().unwrap().len(), 2);
}

#[test]
fn the_request_past_the_limit_in_flight_gets_an_error() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    (1..=1025).for_each(|id| rig.client.send(request(id, "slow", json!({}))));
    let error = rig.client.message();
    assert_eq!(error["id"], 1025);
    assert_contains(&error["error"]["message"], "1024");
    for id in 1..=1024 {
        let open = rig.server.message();
        rig.server.answer(&open, json!({}));
        assert_eq!(rig.client.message()["id"], id);
    }
    rig.assert_quiet();
}
