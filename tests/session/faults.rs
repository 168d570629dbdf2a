//! A hostile machine and unruly peers: each ends in a clear error, with nothing unrecorded.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::common::peer::{Peer, Process};
use crate::common::random::Random;
use crate::common::{GUARDIAN, Scratch, assert_contains, eventually};
use crate::rig::*;

/// The guardian under a shell's `ulimit`.
fn limited(scratch: &Scratch, limit: &str) -> Command {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!(r#"ulimit {limit}; exec "$@""#),
        "sh",
        GUARDIAN,
        "--server-id",
        "s",
    ]);
    command.env("MCP_GUARDIAN_HOME", scratch.path("home")).current_dir(scratch.path("work"));
    command
}

fn write(n: usize) -> serde_json::Value {
    json!({"path": n.to_string(), "content": ""})
}

#[test]
fn on_a_full_disk_calls_are_refused_and_none_goes_unrecorded() {
    let scratch = Scratch::new();
    let mut rig = Rig::start_with(&scratch, limited(&scratch, "-f 16"));
    rig.list(plain_tools());
    let mut attempts =
        (0..1000).map(|n| rig.attempt("write_file", write(n), text("ok"))).enumerate();
    let (forwarded, refusal) = attempts.find_map(|(n, refusal)| Some((n, refusal?))).unwrap();
    assert_contains(&refusal["result"]["content"], "its receipt cannot be written");
    rig.assert_quiet();
    rig.finish();
    assert_eq!(scratch.calls().len(), forwarded);
    assert_eq!(scratch.run(&["verify"]).status, 0);
}

#[test]
fn a_state_directory_that_cannot_be_made_stops_the_start() {
    let scratch = Scratch::new();
    scratch.write("home/state", "a file in the way");
    let finished = scratch.run(&["--", "touch", "started"]);
    assert_eq!(finished.status, 2);
    assert_contains(finished.stderr, "state directory");
    assert!(!scratch.path("work/started").exists());
}

#[test]
fn with_too_few_descriptors_a_call_is_recorded_or_not_made() {
    let mut endings = std::collections::BTreeSet::new();
    for limit in 4..24 {
        let scratch = Scratch::new();
        scratch.write(
            "input",
            format!("{}\n", request(1, "tools/call", call("write_file", write(0)))),
        );
        let mut command = limited(&scratch, &format!("-n {limit}"));
        let output = command
            .args(["--", GUARDIAN, "test-server"])
            .stdin(std::fs::File::open(scratch.path("input")).unwrap())
            .output()
            .unwrap();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let has_run = stdout.contains("Pretended");
        assert_eq!(outcomes(&scratch) == ["success"], has_run, "{limit}: {stdout} {stderr}");
        assert!(
            has_run || stderr.contains("Too many open files") || stderr.contains("Error 24"),
            "{limit}: {stdout} {stderr}"
        );
        endings.insert(has_run);
    }
    assert_eq!(endings.len(), 2);
}

#[test]
fn a_client_that_writes_everything_before_it_reads_gets_every_answer() {
    const CALLS: usize = 5000;
    let scratch = Scratch::new();
    let mut command = scratch.command(&["--mask", "write_file", "--", GUARDIAN, "test-server"]);
    let mut process =
        Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let calls: String = (0..CALLS)
        .map(|n| format!("{}\n", request(n, "tools/call", call("write_file", write(n)))))
        .collect();
    process.0.stdin.as_mut().unwrap().write_all(calls.as_bytes()).unwrap();
    assert_eq!(BufReader::new(process.0.stdout.take().unwrap()).lines().take(CALLS).count(), CALLS);
}

#[test]
fn a_flooding_server_and_a_client_that_never_reads_do_not_keep_the_guardian_alive() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["--", "yes", r#"{"jsonrpc":"2.0","method":"flood"}"#]);
    let mut process =
        Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut unread = BufReader::new(process.0.stdout.take().unwrap());
    assert!(unread.read_line(&mut String::new()).unwrap() > 0);
    drop(process.0.stdin.take());
    assert_eq!(process.wait(), 0);
}

#[test]
fn a_server_that_never_reads_times_out_and_does_not_keep_the_guardian_alive() {
    let scratch = Scratch::new();
    let (mut client, mut process) =
        Peer::spawn(&mut scratch.command(&["--timeout", "1", "--", "sleep", "600"]));
    assert_contains(
        &client.request("x", json!({"big": "a".repeat(4 << 20)}))["error"]["message"],
        "timeout",
    );
    client.close();
    assert_eq!(process.wait(), 0);
}

#[test]
fn a_request_to_a_server_that_closed_its_input_fails_at_once() {
    let scratch = Scratch::new();
    let deaf = r#"exec <&-; echo '{"jsonrpc":"2.0","method":"deaf"}'; exec sleep 600"#;
    let (mut client, _process) = Peer::spawn(&mut scratch.command(&["--", "sh", "-c", deaf]));
    client.message();
    assert_contains(&client.call("t", json!({}))["error"]["message"], "could not be sent");
}

#[test]
fn whenever_it_is_killed_every_call_that_the_server_saw_has_a_record() {
    let mut random = Random::new(9);
    for _ in 0..8 {
        let scratch = Scratch::new();
        let mut rig = Rig::ready(&scratch, &[]);
        (0..200).for_each(|n| _ = rig.client.begin("tools/call", call("write_file", write(n))));
        let mut seen = 1 + random.below(200);
        (0..seen).for_each(|_| _ = rig.server.message());
        rig.process.0.kill().unwrap();
        rig.process.wait();
        seen += std::iter::from_fn(|| rig.server.next_line()).count();
        assert!(scratch.calls().len() >= seen);
        assert_eq!(scratch.run(&["verify"]).status, 0);
    }
}

#[test]
fn large_calls_and_large_answers_do_not_wait_for_each_other() {
    let scratch = Scratch::new();
    let (mut client, _process) =
        Peer::spawn(&mut scratch.command(&["--", GUARDIAN, "test-server"]));
    // This server reads nothing while it writes.
    for (sent, megabytes) in [1, 1, 1, 9, 9].into_iter().enumerate() {
        client.begin(
            "tools/call",
            call("read_file", json!({"path": "p", "pad": "x".repeat(megabytes << 20)})),
        );
        client.send(request("i".repeat(1 << 17) + &sent.to_string(), "ping", json!({})));
    }
    (0..10).for_each(|_| assert!(client.message().get("result").is_some()));
}

#[test]
#[cfg(target_os = "linux")]
fn an_unread_stderr_stops_neither_a_halt_nor_the_exit() {
    let scratch = Scratch::new();
    let noisy = r#"head -c 65536 /dev/zero >&2; exec "$0" test-server"#;
    let (mut client, mut process) = Peer::spawn(
        scratch
            .command(&["--server-id", "s", "--meta-tools", "--", "sh", "-c", noisy, GUARDIAN])
            .stderr(Stdio::piped()),
    );
    client.request("ping", json!({}));
    scratch.write("home/state/s/authority.json", "damaged");
    eventually(|| {
        client.request("tools/list", json!({}));
        !scratch.path("home/state/s/authority.json").exists()
    });
    scratch.run(&["halt"]);
    eventually(|| {
        decision(&client.call("governance_convergence_status", json!({})))["gate"] == "halt"
    });
    client.close();
    assert_eq!(process.wait(), 0);
}

/// The calls of one millisecond share one look at the receipts file.
fn await_next_millisecond() {
    let started = std::time::Instant::now();
    eventually(|| started.elapsed().as_millis() > 1);
}

#[test]
fn the_first_call_after_the_state_directory_vanished_has_a_receipt() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    rig.passes("write_file", write(0), text("ok"));
    std::fs::rename(scratch.path("home/state/s"), scratch.path("gone")).unwrap();
    await_next_millisecond();
    rig.passes("write_file", write(1), text("ok"));
    assert_contains(rig.finish(), "changed or removed the file");
    assert_eq!(outcomes(&scratch), ["success"]);
    assert_eq!(scratch.run(&["verify"]).status, 1);
}

#[test]
fn calls_are_refused_while_the_state_directory_cannot_be_made_again() {
    let scratch = Scratch::new();
    let mut rig = Rig::ready(&scratch, &[]);
    rig.passes("write_file", write(0), text("ok"));
    let obstacle = scratch.path("home/state/s");
    eventually(|| {
        let _ = std::fs::remove_dir_all(&obstacle);
        std::fs::write(&obstacle, "a file in the way").is_ok()
    });
    await_next_millisecond();
    rig.refused("write_file", write(1));
    std::fs::remove_file(obstacle).unwrap();
    let mut paths = 2..;
    eventually(|| rig.attempt("write_file", write(paths.next().unwrap()), text("ok")).is_none());
    rig.finish();
    assert_eq!(outcomes(&scratch).last().unwrap(), "success");
}

#[test]
fn errors_for_a_server_that_floods_and_never_reads_stop_piling_up() {
    let core = crate::clock::Timed::new();
    let repeated = request("i".repeat(1 << 16), "ping", json!({}));
    (0..200).for_each(|_| core.server(repeated.clone()));
    assert!(
        (1..=8 << 20).contains(
            &core
                .sent(mcp_guardian::session::Stream::Server)
                .iter()
                .map(|it| it.to_string().len())
                .sum::<usize>()
        )
    );
}

#[test]
fn old_drafts_of_killed_processes_go_and_nothing_else_does() {
    let scratch = Scratch::new();
    let [old, fresh, foreign] = ["pins.json.7-0.tmp", "pins.json.8-0.tmp", "notes.tmp"]
        .map(|name| scratch.write(&format!("home/state/s/{name}"), ""));
    for path in [&old, &foreign] {
        let file = std::fs::File::options().write(true).open(path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    Rig::ready(&scratch, &[]).finish();
    assert_eq!([old, fresh, foreign].map(|path| path.exists()), [false, true, true]);
}
