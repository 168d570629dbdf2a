//! A policy that is being saved is not enforced before it is whole.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::agent::*;
use crate::common::{Scratch, eventually};

/// On its own, this is a valid policy that allows everything.
const FIRST_HALF: &str = "version: 1\ndefault_action: allow\n";
/// How long the editor takes between its two writes.
const GAP: Duration = Duration::from_millis(30);
/// A save that a busy machine stretches beyond this may rightly be taken for two.
const LONGEST_SAVE: Duration = Duration::from_millis(80);
const SAVES: usize = 8;

/// Always denies `wipe`. The denial of `marker_N` shows that version N is in force.
fn second_half(version: usize) -> String {
    format!(
        "servers:\n  s:\n    tools: {{wipe: {{action: deny}}, marker_{version}: {{action: deny}}}}\n"
    )
}

#[test]
fn a_half_saved_policy_lets_no_denied_call_through() {
    let scratch = Scratch::new();
    let path = scratch.write("policy.yml", FIRST_HALF.to_owned() + &second_half(0));
    let mut agent =
        Agent::start(&scratch, &["--policy", path.to_str().unwrap()], &["wipe", "build"]);
    let (mut version, mut serial, mut prompt_saves) = (0, 0.., 0);
    eventually(|| {
        version += 1;
        let mut leaks = 0;
        let took = std::thread::scope(|scope| {
            let editor = scope.spawn(|| {
                let started = Instant::now();
                let mut file = File::create(&path).unwrap();
                file.write_all(FIRST_HALF.as_bytes()).unwrap();
                std::thread::sleep(GAP);
                file.write_all(second_half(version).as_bytes()).unwrap();
                started.elapsed()
            });
            // Failures have the guardian save state, and so look at its files more often.
            let marker = format!("marker_{version}");
            eventually(|| {
                agent.call("build", json!({"fail": serial.next()}));
                leaks += agent.call("wipe", json!({"n": serial.next()})).forwarded.iter().count();
                editor.is_finished()
                    && agent.call(&marker, json!({"n": serial.next()})).verdict() == "deny policy"
            });
            editor.join().unwrap()
        });
        if took <= LONGEST_SAVE {
            assert_eq!(leaks, 0, "denied calls ran during save {version}");
            prompt_saves += 1;
        }
        prompt_saves == SAVES
    });
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_of_the_file_applies() {
    let scratch = Scratch::new();
    let path = policy(&scratch, "default_action: allow", "");
    let mut agent = Agent::start(&scratch, &["--policy", &path, "--repeatable", "*"], &["run"]);
    let modified = std::fs::metadata(&path).unwrap().modified().unwrap();
    policy(&scratch, "default_action:  deny", "");
    File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    eventually(|| agent.call("run", json!({})).forwarded.is_none());
}
