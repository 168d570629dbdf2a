//! `explain`, `receipts` and `export`.

use mcp_guardian::ledger::*;
use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains};
use crate::fixture::*;

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn eventful_session(scratch: &Scratch) {
    let mut writer = Writer::new(scratch, days_ago(1));
    writer.event(EventKind::SessionStart, &[("client", "editor")]);
    writer.event(EventKind::IntentDeclared, &[("goal", "Fix the menu")]);
    writer.call(&DecisionRecord { traceparent: Some(PARENT), ..read_of("/menu.md") }, None);
    writer.call(&DecisionRecord { traceparent: Some("00-not-valid"), ..read_of("/menu.md") }, None);
    writer.block("read_file", "/menu.md", Gate::Convergence, "same result again");
    for id in ["apr_1", "apr_2"] {
        let asked =
            [("approvalId", id), ("tool", "write_file"), ("target", "/x"), ("route", "operator")];
        writer.event(EventKind::ApprovalRequested, &asked);
    }
    let settled = [
        ("approvalId", "apr_1"),
        ("tool", "write_file"),
        ("status", "approved"),
        ("scope", "once"),
    ];
    writer.event(EventKind::ApprovalSettled, &settled);
    let write =
        DecisionRecord { tool: "write_file", mutation: Mutation::Mutating, ..read_of("/x") };
    writer.call(&DecisionRecord { in_scope: Some(false), ..write.clone() }, None);
    writer.call(&DecisionRecord { target: "/y", ..write.clone() }, Some("disk full"));
    writer.decide(&DecisionRecord { target: "/z", ..write });
}

fn parsed(scratch: &Scratch, args: &[&str]) -> Value {
    serde_json::from_str(&scratch.run(args).stdout).unwrap()
}

#[test]
fn explain_tells_what_happened() {
    let scratch = Scratch::new();
    eventful_session(&scratch);
    let text = scratch.run(&["--explain"]).stdout;
    for part in [
        "on files, client editor",
        "6 calls, 3 success, 1 error, 1 blocked, 1 unknown",
        "Declared intent:\n    Fix the menu\n",
        "Read:\n    read_file /menu.md (2 times)\n",
        "may have:\n    write_file /x\n  Outside the declared intent:\n    write_file /x: success\n",
        "Failed:\n    write_file /y: disk full\n",
        "write_file /z: unknown",
        "Blocked:\n    read_file /menu.md: convergence: same result again\n  Loops:",
        "write_file: approved (once)",
    ] {
        assert_contains(&text, part);
    }
    assert_eq!(parsed(&scratch, &["explain", "--json"])["sessions"][0]["read"]["total"], 2);
}

#[test]
fn explain_keeps_the_beginning_of_a_long_session() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, days_ago(1));
    for session in [1, 2, 3, 4, 1] {
        writer.trace = session.to_string().repeat(32);
        for number in 0..10 {
            writer.read(&format!("/{}", writer.now + number));
        }
    }
    let explained = parsed(&scratch, &["explain", "--json", "--limit", "2"]);
    let calls = [0, 1].map(|at| explained["sessions"][at]["outcomes"]["calls"].clone());
    assert_eq!((calls, &explained["hasEarlierSessions"]), ([json!(10), json!(20)], &json!(true)));
    assert_contains(scratch.run(&["explain", "--trace", "1111"]).stdout, "and 8 more");
}

#[test]
fn receipts_counts_outcomes_and_latencies() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, days_ago(1));
    for ms in 1..=100 {
        let call = writer.decide(&read_of("/a"));
        writer.end(call, ms * 1000 + 7, (ms % 10 == 0).then_some("failed"));
    }
    for number in 0..1100 {
        writer.block(&format!("made_up_{number}"), "", Gate::Mask, "no");
    }
    let summary = parsed(&scratch, &["receipts", "--json"]);
    let [others, read] = [0, 1].map(|at| &summary["tools"][at]);
    assert_eq!(
        (&read["toolName"], &read["success"], &read["error"]),
        (&json!("read_file"), &json!(90), &json!(10))
    );
    assert_eq!(read["durationMs"], json!({"p50": 50.0, "p95": 95.0, "p99": 99.0, "max": 100.007}));
    assert_eq!((&others["blocked"], &summary["total"]["calls"]), (&json!(101), &json!(1200)));
    assert_contains(scratch.run(&["--receipts", "--tool", "read_*"]).stdout, "50.0 ms");
}

#[test]
fn the_bundle_is_complete() {
    let scratch = Scratch::new();
    assert_eq!(parsed(&scratch, &["export"])["events"], json!([]));
    eventful_session(&scratch);
    let bundle = parsed(&scratch, &["export"]);
    assert_eq!(bundle["schema_version"], "mcp.audit.v1");
    assert_verify(
        &scratch,
        &["--anchor", bundle["servers"][0]["head"].as_str().unwrap()],
        0,
        "intact",
    );
    assert_eq!(bundle["events"].as_array().unwrap().len(), 11);
    assert_eq!(bundle["events"], json!(scratch.run(&["export", "--format", "jsonl"]).json_lines()));
    let approval = |at: usize| {
        ["approvalId", "target", "status"].map(|key| bundle["approvals"][at][key].clone())
    };
    assert_eq!(
        [approval(0), approval(1)],
        [["apr_1", "/x", "approved"], ["apr_2", "/x", "unsettled"]]
    );
}

#[test]
fn a_span_has_the_calls_parent_duration_and_status() {
    let scratch = Scratch::new();
    eventful_session(&scratch);
    let traces = parsed(&scratch, &["export", "--format", "otlp", "--signal", "traces"]);
    let spans = &traces["resourceSpans"][0]["scopeSpans"][0]["spans"];
    assert_eq!(
        (&spans[0]["traceId"], &spans[0]["parentSpanId"]),
        (&json!(PARENT[3..35]), &json!(PARENT[36..52]))
    );
    assert_eq!((&spans[1]["traceId"], spans[1].get("parentSpanId")), (&json!(TRACE), None));
    let nanos = |key: &str| spans[0][key].as_str().unwrap().parse::<u64>().unwrap();
    assert_eq!(nanos("endTimeUnixNano") - nanos("startTimeUnixNano"), 1_500_000);
    assert_eq!(spans[4]["status"], json!({"code": 2, "message": "disk full"}));
    let logs = parsed(&scratch, &["export", "--format", "otlp"]);
    let records = logs["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap();
    assert_eq!((records.len(), &records[2]["spanId"]), (11, &spans[0]["spanId"]));
}

#[test]
fn an_agents_text_stays_text() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, days_ago(1));
    let nasty = "\x1b[2J\r\n\u{202e}\u{9b}";
    writer.call(&DecisionRecord { tool: nasty, ..read_of(nasty) }, Some(nasty));
    writer.event(EventKind::IntentDeclared, &[("goal", nasty)]);
    let formulas = ["=1+1", "-2", " @SUM(A1)", "a;=1", "+\"x\",y"];
    for target in formulas {
        writer.read(target);
    }
    for command in [
        "view --events",
        "view --json",
        "explain",
        "explain --json",
        "receipts",
        "export",
        "export --format csv",
        "export --format otlp",
    ] {
        let text = scratch.run(&command.split(' ').collect::<Vec<_>>()).stdout;
        assert_contains(&text, r"\u001b[2J\r\n\u202e\u009b");
        assert!(!text.contains(['\x1b', '\u{202e}', '\u{9b}']), "{command}");
    }
    let csv = scratch.run(&["export", "--format", "csv"]).stdout;
    assert_eq!(csv.lines().count(), 7);
    for cell in [r#""'=1+1""#, r#""'-2""#, r#""' @SUM(A1)""#, r#""a;'=1""#, r#""'+""x"",y""#] {
        assert_contains(&csv, &format!(",{cell},"));
    }
}
