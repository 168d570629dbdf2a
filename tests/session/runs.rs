//! The wrappers of one agent share their run through the home.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains, eventually, signal};
use crate::rig::*;

fn test_command() -> Value {
    json!({"command": "npm test"})
}

/// Makes the test fail on the server `s`, and stretches its wait to outlast any slow machine.
fn fail_for_long(scratch: &Scratch, start: impl Fn() -> Rig) -> Rig {
    let mut rig = start();
    rig.passes("write_file", test_command(), failure("1 failed"));
    rig.finish();
    let file = scratch.path("home/state/s/constraints.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    stored[0]["probeAt"] = json!(u64::MAX);
    std::fs::write(file, stored.to_string()).unwrap();
    let mut rig = start();
    assert_eq!(rig.gate("write_file", test_command()), "constraint");
    rig
}

fn fix(editor: &mut Rig, content: &str) {
    editor.passes("write_file", json!({"path": "a", "content": content}), text("ok"));
}

fn run_folders(scratch: &Scratch) -> Vec<PathBuf> {
    std::fs::read_dir(scratch.path("home/runs")).unwrap().map(|it| it.unwrap().path()).collect()
}

fn ready_as(scratch: &Scratch, command: std::process::Command) -> Rig {
    let mut rig = Rig::start_with(scratch, command);
    rig.list(plain_tools());
    rig
}

#[test]
fn a_fix_on_another_server_of_the_same_client_frees_the_retry() {
    let scratch = Scratch::new();
    let mut shell = fail_for_long(&scratch, || Rig::ready(&scratch, &[]));
    fix(&mut Rig::in_run(&scratch, "another agent", &["--server-id", "files"]), "1");
    assert_eq!(shell.gate("write_file", test_command()), "constraint");
    fix(&mut ready_as(&scratch, scratch.command(&["--server-id", "files"])), "2");
    shell.passes("write_file", test_command(), text("ok"));
}

#[test]
fn a_fix_that_was_made_before_frees_the_retry_if_it_had_been_undone() {
    let scratch = Scratch::new();
    let mut editor = ready_as(&scratch, scratch.command(&["--server-id", "files"]));
    fix(&mut editor, "good");
    fix(&mut editor, "bad");
    let mut shell = fail_for_long(&scratch, || Rig::ready(&scratch, &[]));
    fix(&mut editor, "bad");
    assert_eq!(shell.gate("write_file", test_command()), "constraint");
    fix(&mut editor, "good");
    shell.passes("write_file", test_command(), text("ok"));
}

#[test]
fn a_failure_belongs_to_its_project() {
    let scratch = Scratch::new();
    fail_for_long(&scratch, || Rig::ready(&scratch, &[]));
    let mut elsewhere = scratch.command(&["--server-id", "s"]);
    elsewhere.current_dir(scratch.path(""));
    ready_as(&scratch, elsewhere).passes("write_file", test_command(), failure("1 failed"));
}

#[test]
fn a_killed_or_suspended_wrapper_holds_up_no_other() {
    let scratch = Scratch::new();
    let mut shell = fail_for_long(&scratch, || Rig::in_run(&scratch, "r", &[]));
    let [mut killed, mut suspended] =
        ["a", "b"].map(|id| Rig::in_run(&scratch, "r", &["--server-id", id]));
    fix(&mut suspended, "1");
    assert!(signal("STOP", suspended.process.0.id()));
    fix(&mut killed, "2");
    assert!(signal("KILL", killed.process.0.id()));
    shell.passes("write_file", test_command(), text("ok"));
    assert!(signal("CONT", suspended.process.0.id()));
}

#[test]
fn damaged_run_state_is_named_and_set_aside_and_lifts_no_halt() {
    let damages: [fn(&PathBuf); 5] = [
        |run| std::fs::write(run.join("last-new"), b"\xff{\"torn").unwrap(),
        |run| {
            std::fs::remove_file(run.join("last-new"))
                .and(std::fs::create_dir(run.join("last-new")))
                .unwrap()
        },
        |run| std::fs::remove_dir_all(run).and(std::fs::write(run, "torn")).unwrap(),
        |run| {
            let runs = run.parent().unwrap();
            std::fs::remove_dir_all(runs).and(std::fs::write(runs, "torn")).unwrap()
        },
        |run| {
            std::fs::remove_file(run.join("last-new")).unwrap();
            let made = std::process::Command::new("mkfifo").arg(run.join("last-new")).status();
            assert!(made.unwrap().success());
        },
    ];
    for damage in damages {
        let scratch = Scratch::new();
        fix(&mut Rig::in_run(&scratch, "r", &[]), "1");
        damage(&run_folders(&scratch)[0]);
        let mut rig = Rig::in_run(&scratch, "r", &[]);
        fix(&mut rig, "2");
        scratch.run(&["halt"]);
        eventually(|| {
            rig.attempt("read_file", json!({}), text("ok"))
                .is_some_and(|it| decision(&it)["gate"] == "halt")
        });
        let stderr = rig.finish();
        assert_contains(&stderr, "is damaged");
        assert!(PathBuf::from(stderr.trim().rsplit_once("set aside as ").unwrap().1).exists());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_is_cleared_away_once_its_client_has_ended() {
    let scratch = Scratch::new();
    let call = request(1, "tools/call", call("read_file", json!({"path": "a"})));
    let client =
        scratch.write("client.sh", format!("echo '{call}' | \"$1\" -- \"$1\" test-server; true"));
    let mut ended = std::process::Command::new("sh");
    ended.arg(client).arg(crate::common::GUARDIAN).env("MCP_GUARDIAN_HOME", scratch.path("home"));
    assert_contains(
        crate::common::finish(ended.current_dir(scratch.path("work"))).stdout,
        "result",
    );
    let [old] = <[_; 1]>::try_from(run_folders(&scratch)).unwrap();
    fix(&mut Rig::ready(&scratch, &[]), "1");
    fix(&mut Rig::in_run(&scratch, "named", &[]), "1");
    assert_eq!((old.exists(), run_folders(&scratch).len()), (false, 2));
}

#[test]
fn the_marker_of_a_hidden_secret_is_never_written_back_by_its_run() {
    let scratch = Scratch::new();
    let policy = scratch
        .write("policy.yml", "version: 1\ndefault_action: allow\nsecrets: {results: redact}");
    let config = |key: &str| json!({"path": ".env", "content": format!("DEBUG=1\nTOKEN={key}\n")});
    let mut writer = Rig::in_run(&scratch, "r", &["--server-id", "files"]);
    writer.passes("write_file", config("[REDACTED]"), text("nothing has been hidden yet"));

    let mut reader = Rig::in_run(&scratch, "r", &["--policy", policy.to_str().unwrap()]);
    let token = ["ghp", "_", "Zx9Qw3Er7Ty1Ui5Op2As8Df4Gh6Jk0LmN3bV"].concat();
    let read = reader.exchange(
        "tools/call",
        call("read_file", json!({})),
        text(&format!("TOKEN={token}")),
    );
    assert_eq!(read["content"][0]["text"], "TOKEN=[REDACTED]");
    assert_contains(&read["content"][1]["text"], "has hidden a secret");
    assert!(signal("KILL", reader.process.0.id()));

    let refusal = writer.refused("write_file", config("[REDACTED]"));
    assert_eq!(decision(&refusal)["gate"], "secrets");
    assert_contains(&decision(&refusal)["message"], "would destroy the real value");
    writer.passes("write_file", config("other"), text("ok"));
    writer.passes("read_file", json!({"pattern": "[REDACTED]"}), text("ok"));
    Rig::in_run(&scratch, "other", &[]).passes("write_file", config("[REDACTED]"), text("ok"));
}
