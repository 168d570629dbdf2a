//! Finding the client process, with real processes. This test binary is also the probe.

#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use mcp_guardian::sys::ancestry::{client_process, has_ended};

/// Runs the probe. The `:` after it keeps a shell from replacing itself with the probe.
const PROBE: &str = r#""$PROBE" --ignored --nocapture --exact probe; :"#;

#[test]
#[ignore = "the other tests start this as a child process"]
fn probe() {
    println!("\nclient {}", client_process().unwrap());
}

fn start(words: &[&str]) -> Child {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env("PROBE", std::env::current_exe().unwrap()).env("RUN", PROBE);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// The ids that the child's first probes print.
fn ids(child: &mut Child, count: usize) -> Vec<String> {
    let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let ids = lines.filter_map(|line| line.strip_prefix("client ").map(String::from));
    let ids: Vec<_> = ids.take(count).collect();
    assert_eq!(ids.len(), count);
    ids
}

fn pid_of(id: &str) -> u32 {
    id.split('-').next().unwrap().parse().unwrap()
}

#[test]
fn launchers_are_passed_over() {
    let launches: [&[&str]; 4] = [
        &["sh", "-c", PROBE],
        &["/bin/sh", "-o", "nounset", "-ec", PROBE],
        &["env", "timeout", "60", "nice", "sh", "-c", PROBE],
        &["sh", "-c", r#"timeout 60 sh -c "$RUN"; :"#],
    ];
    let found = launches.map(|words| {
        let mut child = start(words);
        let id = ids(&mut child, 1).remove(0);
        child.wait().unwrap();
        id
    });
    assert!(found.iter().all(|id| *id == found[0]), "{found:?}");
    assert_eq!(pid_of(&found[0]), std::process::id());
    assert!(found[0].bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
}

#[test]
fn each_shell_that_reads_its_commands_is_a_client_until_it_ends() {
    // The `-c` here is an argument of the script, not an option of the shell.
    for words in [&["sh"][..], &["sh", "/dev/stdin", "-c"]] {
        let mut shell = start(words);
        writeln!(shell.stdin.as_mut().unwrap(), "{PROBE}; sh -c \"$RUN\"").unwrap();
        let found = ids(&mut shell, 2);
        assert_eq!(found[0], found[1]);
        assert_eq!(pid_of(&found[0]), shell.id());
        assert_eq!(has_ended(&found[0]), Some(false));
        shell.wait().unwrap();
        assert_eq!(has_ended(&found[0]), Some(true));
    }
}

#[test]
fn an_id_holds_for_one_start_in_one_namespace_and_boot() {
    let id = client_process().unwrap();
    let [pid, start, scope] = id.split('-').collect::<Vec<_>>()[..] else { panic!("{id}") };
    assert_eq!(has_ended(&id), Some(false));
    assert_eq!(has_ended(&format!("{pid}-{start}1-{scope}")), Some(true));
    for other in [&format!("{pid}-{start}-0{scope}"), &format!("self-{start}-{scope}"), "ci-7", ""]
    {
        assert_eq!(has_ended(other), None, "{other}");
    }
}
