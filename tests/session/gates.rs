//! The gates stop a runaway agent, and never honest work.

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains, eventually};
use crate::rig::*;

fn path(name: &str) -> Value {
    json!({"path": name})
}

/// A call that no gate holds against a later one.
fn fresh() -> Value {
    static CALLS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    path(&CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed).to_string())
}

fn await_gate(rig: &mut Rig, gate: Value) {
    eventually(|| {
        rig.attempt("read_file", fresh(), text("ok"))
            .map_or(Value::Null, |refusal| decision(&refusal)["gate"].clone())
            == gate
    });
}

fn status(rig: &mut Rig) -> Value {
    rig.client.call("governance_status", json!({}))["result"]["structuredContent"].clone()
}

#[test]
fn editing_rereading_fixing_and_retrying_is_never_blocked() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    for edit in 0..8 {
        rig.passes("read_file", path("a"), text("the same each time"));
        rig.passes("write_file", json!({"path": "b", "content": edit}), text("ok"));
    }
    rig.passes("write_file", path("new/a"), failure("ENOENT"));
    rig.passes("write_file", path("new"), text("made"));
    rig.passes("write_file", path("new/a"), text("ok"));
    rig.passes("write_file", json!({"path": "c", "content": "wrong"}), failure("no match"));
    rig.passes("write_file", json!({"path": "c", "content": "right"}), text("ok"));
    (0..8).for_each(|n| rig.passes("read_file", path("log"), text(&n.to_string())));
}

#[test]
fn an_unchanged_retry_is_blocked_across_restarts_until_it_is_cleared() {
    let scratch = Scratch::new();
    let mut first = Rig::ready(&scratch, &[]);
    first.passes("read_file", json!({"path": "a", "n": 1}), failure("ENOENT: a"));
    first.finish();
    // The wait must outlast even a very slow test.
    let file = scratch.path("home/state/s/constraints.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    assert_eq!(stored[0]["probeAt"].as_u64(), stored[0]["createdAt"].as_u64().map(|at| at + 1000));
    stored[0]["probeAt"] = json!(u64::MAX);
    std::fs::write(file, stored.to_string()).unwrap();

    let mut rig = Rig::ready(&scratch, &["--meta-tools"]);
    rig.client.send(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_file","arguments":{ "path":"\u0061", "n":1}}}"#);
    let refusal = rig.client.message();
    assert_eq!(
        (&refusal["result"]["isError"], &decision(&refusal)["gate"]),
        (&json!(true), &json!("constraint"))
    );
    assert_eq!(&refusal["result"]["structuredContent"], decision(&refusal));
    assert!(decision(&refusal)["retry_after_ms"].is_u64());
    assert_contains(&refusal["result"]["content"], "ENOENT: a");
    assert_eq!(scratch.run(&["constraints", "--json"]).json_lines()[0]["toolName"], "read_file");
    assert_contains(scratch.run(&["constraints", "--clear"]).stdout, "Cleared 1");
    eventually(|| status(&mut rig)["constraints"] == 0);
    rig.passes("read_file", json!({"path": "a", "n": 1}), text("ok"));
}

#[test]
fn repeats_by_target_block_whatever_the_arguments() {
    let scratch = Scratch::new();
    configure(&scratch, json!({"repeats": "target"}));
    let mut rig = Rig::ready(&scratch, &[]);
    rig.passes("write_file", json!({"path": "a", "n": 1}), failure("no"));
    rig.passes("write_file", path("b"), text("ok"));
    assert_eq!(rig.gate("write_file", json!({"path": "a", "n": 2})), "constraint");
    (0..5)
        .for_each(|n| rig.passes("read_file", json!({"path": "a", "n": n}), text(&n.to_string())));
    assert_eq!(rig.gate("read_file", path("a")), "convergence");
}

#[test]
fn the_budget_is_exact_with_many_in_flight() {
    let scratch = Scratch::new();
    let mut rig =
        Rig::ready(&scratch, &["--meta-tools", "--max-calls", "3", "--mask", "write_file"]);
    rig.refused("write_file", json!({}));
    assert_eq!(status(&mut rig)["budgetRemaining"], 3);
    (0..10).for_each(|_| _ = rig.client.begin("tools/call", call("read_file", fresh())));
    (0..7).for_each(|_| assert_eq!(decision(&rig.client.message())["gate"], "budget"));
    (0..3).for_each(|_| assert_eq!(rig.server.message()["method"], "tools/call"));
    rig.handshake(json!({}));
    assert_eq!(status(&mut rig)["budgetRemaining"], 0);
}

#[test]
fn valid_calls_pass_odd_schemas_and_a_broken_one_affects_only_its_tool() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &[]);
    let properties = json!({
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]},
        "child": {"$ref": "#"},
        "word": {"pattern": "^(?!\\.)\\w+$"},
    });
    rig.list(json!([
        {"name": "odd", "inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties}, "outputSchema": {}},
        {"name": "broken", "inputSchema": {"$ref": "#/nowhere"}},
    ]));
    rig.passes("odd", json!({"child": {"pair": ["a", 30.0]}, "word": "w"}), text("ok"));
    rig.exchange("tools/call", json!({"name": "odd"}), text("ok"));
    rig.passes("broken", json!({"x": 1}), text("ok"));
    let refusal = rig.refused("odd", json!({"child": {"pair": ["a", "b"]}}));
    assert_contains(&refusal["result"]["content"], "/child/pair/1: expected");
    assert_eq!(refusal["result"].get("structuredContent"), None);
}

#[test]
fn advisory_mode_records_and_forwards() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(
        &scratch,
        &["--enforcement", "advisory", "--mask", "write_file", "--max-calls", "1"],
    );
    assert_eq!(names(&rig.list(plain_tools())), ["read_file", "write_file"]);
    rig.passes("write_file", json!({}), text("ok"));
    rig.passes("read_file", json!({}), text("ok"));
    rig.passes("write_file", json!({}), text("ok"));
    assert_contains(scratch.calls()[2]["reason"].as_str().unwrap(), "Also (budget)");
    let recorded: Vec<_> = scratch
        .calls()
        .iter()
        .take(2)
        .map(|call| json!([call["gate"], call["mode"], call["outcome"]]))
        .collect();
    assert_eq!(
        json!(recorded),
        json!([["mask", "advisory", "success"], ["budget", "advisory", "success"]])
    );
    scratch.run(&["halt"]);
    await_gate(&mut rig, json!("halt"));
    assert_contains(rig.finish(), "the budget gate would have blocked read_file");
}

#[test]
fn a_schema_in_warn_mode_is_recorded_and_forwarded() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &["--schema", "warn"]);
    rig.list(json!([{"name": "t", "inputSchema": {"required": ["a"]}}]));
    rig.passes("t", json!({}), text("ok"));
    assert_eq!(scratch.calls()[0]["gate"], "schema");
}

#[test]
fn a_bump_blocks_older_sessions_in_every_process() {
    let scratch = Scratch::new();
    let [mut one, mut other] = [(); 2].map(|()| Rig::ready(&scratch, &["--meta-tools"]));
    let mut stranger = Rig::in_run(&scratch, "another", &[]);
    one.client.call("governance_bump_authority", json!({}));
    stranger.passes("read_file", fresh(), text("ok"));
    assert_eq!(one.gate("read_file", fresh()), "authority");
    await_gate(&mut other, json!("authority"));
    assert_eq!(
        (&status(&mut other)["epoch"], &status(&mut one)["sessionEpoch"]),
        (&json!(1), &json!(0))
    );
    one.handshake(json!({}));
    one.passes("read_file", fresh(), text("ok"));
    assert_eq!(scratch.run(&["resume"]).status, 0);
    await_gate(&mut other, Value::Null);
    assert_eq!(scratch.run(&["bump", "--server-id", "s", "--json"]).json_lines()[0]["epoch"], 2);
    await_gate(&mut other, json!("authority"));
    await_gate(&mut stranger, json!("authority"));
}

#[test]
fn a_halt_outlasts_restarts_and_damaged_files() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(&["halt"]).status, 0);
    assert_eq!(
        Rig::ready(&scratch, &["--meta-tools"]).gate("governance_status", json!({})),
        "halt"
    );
    for file in ["halt", "state/s/authority.json", "state/s/constraints.json", "state/s/pins.json"]
    {
        scratch.write(&format!("home/{file}"), "{\"torn");
    }
    let mut rig = Rig::ready(&scratch, &[]);
    assert_eq!(rig.gate("read_file", fresh()), "halt");
    scratch.run(&["resume", "--server-id", "s"]);
    await_gate(&mut rig, Value::Null);
    scratch.run(&["halt", "--server-id", "s"]);
    await_gate(&mut rig, json!("halt"));
    assert_contains(rig.finish(), "authority.json is damaged");
    assert_eq!(scratch.run(&["halt", "--server-id", "typo"]).status, 2);
}

#[test]
fn mutating_calls_are_attributed_to_the_declared_intent() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &["--meta-tools"]);
    assert_eq!(
        rig.client.call("governance_declare_intent", json!({"goal": 1}))["result"]["isError"],
        true
    );
    let predicates = json!([{"type": "file", "fields": {"tool": "write_*", "path": "src"}}]);
    rig.client.call("governance_declare_intent", json!({"goal": "tidy", "predicates": predicates}));
    assert_eq!(status(&mut rig)["hasIntent"], true);
    for (tool, target) in [("write_file", "src/a"), ("write_file", "src/../b"), ("read_file", "c")]
    {
        rig.passes(tool, path(target), text("ok"));
    }
    rig.client.call("governance_clear_intent", json!({}));
    rig.passes("write_file", path("d"), text("ok"));
    let scopes: Vec<_> = scratch
        .calls()
        .iter()
        .filter(|call| call["toolName"].as_str().unwrap().ends_with("file"))
        .map(|call| call["inScope"].clone())
        .collect();
    assert_eq!(json!(scopes), json!([true, false, null, null]));
}

#[test]
fn the_go_tools_state_opens_as_it_is() {
    let scratch = Scratch::new();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    scratch.write("home/state/s/controller.json", r#"{"id":"c-1","establishedAt":1}"#);
    scratch.write(
        "home/state/s/authority.json",
        r#"{"controllerId":"c-1","epoch":4,"activeSessionEpoch":4}"#,
    );
    scratch.write(
        "home/state/s/intent.json",
        r#"{"goal":"g","predicates":[{"type":"test"}],"version":1}"#,
    );
    let failed = json!([{"id": "c_1", "toolName": "write_file", "target": "a", "createdAt": now, "ttlMs": 3_600_000}]);
    scratch.write("home/state/s/constraints.json", failed.to_string());
    configure(&scratch, json!({"repeats": "target"}));
    let mut rig = Rig::ready(&scratch, &["--meta-tools"]);
    let status = status(&mut rig);
    assert_eq!(
        json!([status["controllerId"], status["sessionEpoch"], status["hasIntent"]]),
        json!(["c-1", 4, true])
    );
    assert_eq!(rig.gate("write_file", path("a")), "constraint");
    scratch.run(&["bump"]);
    assert_contains(
        std::fs::read_to_string(scratch.path("home/state/s/authority.json")).unwrap(),
        "activeSessionEpoch",
    );
}

#[test]
fn misses_that_differ_by_a_space_or_a_command_are_different_failures() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    for old in ["foo(a, b)", "foo(a,b)", "foo( a, b )", "foo(a,b);"] {
        rig.passes(
            "write_file",
            json!({"path": "a", "old": old}),
            failure(&format!("no match for:\n{old}")),
        );
        rig.passes(
            "write_file",
            json!({"working_directory": "/w", "command": "git", "args": [old]}),
            failure("exit code 1"),
        );
    }
}

#[test]
fn processes_do_not_erase_each_others_constraints() {
    let scratch = Scratch::new();
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| {
                let mut rig = Rig::ready(&scratch, &[]);
                (0..20).for_each(|_| rig.passes("read_file", fresh(), failure("no")));
                rig.finish();
            });
        }
    });
    assert_eq!(scratch.run(&["constraints", "--json"]).json_lines().len(), 120);
}

#[test]
fn the_command_in_a_refusal_works_as_printed() {
    let scratch = Scratch::new();
    let elsewhere = scratch.path("other state");
    let flags = ["--state-dir", elsewhere.to_str().unwrap()];
    let mut rig = Rig::ready(&scratch, &flags);
    assert_contains(scratch.run(&["resume"]).stdout, "s: resumed");
    scratch.run(&[&["halt"], &flags[..]].concat());
    await_gate(&mut rig, json!("halt"));
    let refusal = rig.client.request("resources/read", json!({"uri": "x:y"}));
    let hint = refusal["error"]["message"].as_str().unwrap().split('`').nth(1).unwrap();
    let command = hint.replace(" mcp-guardian ", &format!(" '{}' ", crate::common::GUARDIAN));
    assert_eq!(
        crate::common::finish(std::process::Command::new("sh").args(["-c", &command])).status,
        0
    );
    await_gate(&mut rig, Value::Null);
}
