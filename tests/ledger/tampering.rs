//! What `verify` finds.

use std::fs;
use std::io::Write;
use std::path::Path;

use mcp_guardian::ledger::Verifier;

use crate::common::Scratch;
use crate::common::random::Random;
use crate::fixture::*;

fn is_intact(scratch: &Scratch) -> bool {
    Verifier::new(&home(scratch), None).verify(&state(scratch), &mut |_| {}).unwrap().is_intact()
}

fn head(scratch: &Scratch) -> String {
    let verify = scratch.run(&["verify", "--json"]).json_lines();
    verify[0]["servers"][0]["head"].as_str().unwrap().to_owned()
}

fn assert_noticed(scratch: &Scratch, path: &Path, changed: &[u8]) {
    let original = fs::read(path).unwrap();
    if changed != original {
        overwrite(path, changed);
        assert!(!is_intact(scratch), "{}: {}", path.display(), String::from_utf8_lossy(changed));
        overwrite(path, &original);
    }
}

/// Overwrites the file in place. Emptying it first, as `fs::write` does, makes ext4 flush it, which
/// is slow.
fn overwrite(path: &Path, content: &[u8]) {
    let mut file = fs::File::options().write(true).open(path).unwrap();
    file.write_all(content).and_then(|()| file.set_len(content.len() as u64)).unwrap();
}

#[test]
fn a_change_to_any_byte_of_a_closed_ledger_fails() {
    let scratch = Scratch::new();
    short_session(&scratch, days_ago(1));
    for path in [&receipts(&scratch)[0], &scratch.path(STATE).join("index.json")] {
        let original = fs::read(path).unwrap();
        for at in 0..original.len() {
            for byte in [original[at] ^ 0x20, [original[at] ^ 1, 0][at % 2]] {
                assert_noticed(
                    &scratch,
                    path,
                    &[&original[..at], &[byte], &original[at + 1..]].concat(),
                );
            }
            assert_noticed(&scratch, path, &original[..at]);
        }
    }
    assert!(is_intact(&scratch));
}

#[test]
fn any_single_change_to_a_ledger_of_many_files_fails() {
    let scratch = Scratch::new();
    for number in 0..36 {
        short_session(&scratch, days_ago(1) + 10 * number);
    }
    let mut files = files_under(&scratch.path(STATE));
    files.retain(|path| {
        !path.ends_with("controller.json") && path.extension().is_some_and(|e| e != "lock")
    });
    assert_eq!(files.len(), 36 + 2, "the index has turned one page");
    let stranger = scratch.path(STATE).join("receipts-1700000000000-1.jsonl");
    let mut random = Random::new(7);
    for path in &files {
        let original = fs::read(path).unwrap();
        for change in 0..6 {
            let mut lines: Vec<&[u8]> = original.split_inclusive(|&byte| byte == b'\n').collect();
            let (line, other) = (random.below(lines.len()), random.below(lines.len()));
            let (before, after) = original.split_at(random.below(original.len()));
            let foreign = fs::read(random.pick(&files)).unwrap();
            match change {
                0 => drop(lines.remove(line)),
                1 => lines.insert(other, lines[line]),
                2 => lines.swap(line, other),
                3 => lines.push(random.pick::<&[u8]>(&[b"\n", b"x", lines[line]])),
                4 => lines = vec![before, b" ", after],
                _ => lines = vec![&foreign],
            }
            assert_noticed(&scratch, path, &lines.concat());
        }
        fs::remove_file(path).unwrap();
        assert!(!is_intact(&scratch), "{} was deleted", path.display());
        fs::write(&stranger, &original).unwrap();
        assert!(!is_intact(&scratch), "{} was renamed", path.display());
        fs::write(path, &original).unwrap();
        assert!(!is_intact(&scratch), "{} was copied", path.display());
        fs::remove_file(&stranger).unwrap();
    }
    assert_verify(&scratch, &[], 0, "intact. 72 calls, 144 records, 36 files.");
}

#[test]
fn the_first_defect_is_named() {
    let scratch = Scratch::new();
    short_session(&scratch, days_ago(1));
    let path = &receipts(&scratch)[0];
    let original = fs::read_to_string(path).unwrap();
    let name = path.file_name().unwrap().to_str().unwrap();
    edit(path, "no such file", "no such mile");
    assert_verify(&scratch, &[], 1, &format!("{name}, line 5: this record does not follow"));
    rehash(path);
    assert_verify(&scratch, &[], 1, "changed and hashed again");
    fs::write(path, original.split_inclusive('\n').take(3).collect::<String>()).unwrap();
    assert_verify(&scratch, &[], 1, "line 4: the file ends before");
    fs::write(path, original.replace('\n', "\r\n")).unwrap();
    assert_verify(&scratch, &[], 1, "line 1: this line ends in CR LF");
    fs::remove_file(path).unwrap();
    assert_verify(
        &scratch,
        &[],
        1,
        &format!("{name}: the index names this file, but it was deleted"),
    );
}

#[test]
fn a_later_signature_does_not_hide_tampering() {
    let changes: [fn(&Scratch); 4] = [
        |scratch| fs::remove_file(&receipts(scratch)[0]).unwrap(),
        |scratch| fs::remove_file(scratch.path(STATE).join("index.json")).unwrap(),
        |scratch| {
            edit(&receipts(scratch)[0], "notes", "nodes");
            rehash(&receipts(scratch)[0]);
        },
        |scratch| {
            fs::remove_file(&receipts(scratch)[0]).unwrap();
            edit(&scratch.path(STATE).join("index.json"), "\"calls\"", "\"deleted\":1,\"calls\"");
        },
    ];
    for change in changes {
        let scratch = Scratch::new();
        short_session(&scratch, days_ago(2));
        change(&scratch);
        short_session(&scratch, days_ago(1));
        short_session(&scratch, days_ago(1));
        assert_verify(&scratch, &[], 1, "TAMPERED");
    }
}

#[test]
fn a_live_writer_notices_a_rollback() {
    let scratch = Scratch::new();
    short_session(&scratch, days_ago(2));
    let index = scratch.path(STATE).join("index.json");
    let old = fs::read(&index).unwrap();
    let mut writer = Writer::new(&scratch, days_ago(1));
    writer.read("/a");
    writer.now = days_ago(0);
    writer.read("/b");
    // Hold the index lock, so that the writer's own update cannot undo the rollback.
    let lock = fs::File::open(scratch.path(STATE).join("index.lock")).unwrap();
    lock.lock().unwrap();
    fs::write(&index, old).unwrap();
    drop((lock, writer));
    assert_verify(&scratch, &[], 1, "a writer found the index changed");
}

#[test]
fn an_anchor_finds_a_rollback() {
    let scratch = Scratch::new();
    short_session(&scratch, days_ago(3));
    let first = head(&scratch);
    copy_dir(&scratch.path(STATE), &scratch.path("old"));
    short_session(&scratch, days_ago(2));
    let second = head(&scratch);
    assert_verify(&scratch, &["--anchor", &first, "--anchor", &second], 0, &second);
    copy_dir(&scratch.path("old"), &scratch.path(STATE));
    short_session(&scratch, days_ago(1));
    assert_verify(&scratch, &["--anchor", &first], 0, "intact");
    assert_verify(&scratch, &["--anchor", &second], 1, "rolled back");
    fs::remove_dir_all(scratch.path(STATE)).unwrap();
    assert_verify(&scratch, &["--anchor", &first], 1, "rolled back");
    assert_verify(&scratch, &["--anchor", "abc"], 2, "64 hex digits");
}

#[test]
fn a_ledger_that_was_removed_or_replaced_fails_until_its_marker_is_deleted() {
    let changes: [fn(&Path); 5] = [
        |dir| fs::remove_dir_all(dir).unwrap(),
        |dir| fs::remove_dir_all(dir.parent().unwrap()).unwrap(),
        |dir| fs::rename(dir, dir.with_file_name("renamed")).unwrap(),
        |dir| {
            for file in files_under(dir) {
                fs::remove_file(file).unwrap();
            }
        },
        |dir| copy_dir(&dir.with_file_name("other"), dir),
    ];
    for change in changes {
        let scratch = Scratch::new();
        short_session(&scratch, days_ago(2));
        Writer::with(&settings(&scratch, "other"), days_ago(2)).read("/a");
        change(&scratch.path(STATE));
        assert_verify(&scratch, &[], 1, "files: TAMPERED");
        assert_verify(&scratch, &["--config", "any.json"], 1, "files: TAMPERED");
        assert_verify(&scratch, &["--server-id", "files"], 1, "If that was on purpose");
        short_session(&scratch, days_ago(1));
        assert_verify(&scratch, &[], 1, "another has taken its place");
        fs::remove_dir_all(scratch.path("home/keys/signed")).unwrap();
        assert_verify(&scratch, &[], 0, "files: intact");
    }
}

#[test]
fn a_removed_directory_elsewhere_counts_while_a_profile_names_it() {
    let scratch = Scratch::new();
    let mut placed = settings(&scratch, "files");
    placed.state_dir = scratch.path("placed");
    Writer::with(&placed, days_ago(1)).read("/a");
    fs::remove_dir_all(&placed.state_dir).unwrap();
    assert_verify(&scratch, &[], 2, "nothing to verify");
    let profile = serde_json::json!({"upstream": {"command": "x"}, "stateDir": placed.state_dir});
    scratch.write("home/profiles/files.json", profile.to_string());
    assert_verify(&scratch, &[], 1, "the index is missing");
}

#[test]
fn a_page_cannot_take_the_place_of_the_index() {
    let scratch = Scratch::new();
    for number in 0..33 {
        short_session(&scratch, days_ago(1) + 10 * number);
    }
    let page = &files_under(&scratch.path(STATE).join("index-pages"))[0];
    fs::copy(page, scratch.path(STATE).join("index.json")).unwrap();
    fs::remove_file(&receipts(&scratch)[32]).unwrap();
    assert_verify(&scratch, &[], 1, "the signature does not match");
}

#[test]
fn a_ledger_that_two_homes_have_written_needs_both_keys() {
    let (first, second) = (Scratch::new(), Scratch::new());
    let mut shared = settings(&second, "files");
    shared.state_dir = first.path(STATE);
    short_session(&first, days_ago(3));
    Writer::with(&shared, days_ago(2)).read("/a");
    short_session(&first, days_ago(1));
    let keys = [&first, &second].map(|scratch| scratch.path("home/keys/ledger.pub"));
    let flags = keys.each_ref().map(|key| ["--public-key", key.to_str().unwrap()]);
    for flags in [&[][..], &flags[0], &flags[1]] {
        assert_verify(&first, flags, 1, "another key");
    }
    assert_verify(&first, flags.as_flattened(), 0, "intact. 5 calls");
    fs::copy(&keys[1], first.path("home/keys/second.pub")).unwrap();
    assert_verify(&first, &[], 0, "intact. 5 calls");
}

#[test]
fn a_lost_secret_costs_no_evidence() {
    let scratch = Scratch::new();
    short_session(&scratch, days_ago(2));
    fs::remove_file(scratch.path("home/keys/ledger.key")).unwrap();
    short_session(&scratch, days_ago(1));
    let key = fs::read_to_string(scratch.path("home/keys/ledger.pub")).unwrap();
    assert_verify(&scratch, &["--json"], 0, key.trim());
}

#[test]
fn another_machine_needs_the_public_key() {
    let (origin, auditor, forger) = (Scratch::new(), Scratch::new(), Scratch::new());
    short_session(&origin, days_ago(1));
    short_session(&forger, days_ago(1));
    let key_file = origin.path("home/keys/ledger.pub");
    let key = fs::read_to_string(&key_file).unwrap();
    auditor.write("work/mailed.pub", format!("\u{feff}{}\r\n", key.trim()));
    copy_dir(&origin.path(STATE), &auditor.path("work/copy"));
    assert_verify(&auditor, &["--state-dir", "copy"], 2, "--public-key");
    for key in [key.trim(), key_file.to_str().unwrap(), "mailed.pub"] {
        assert_verify(&auditor, &["--state-dir", "copy", "--public-key", key], 0, "intact");
    }
    assert_verify(
        &auditor,
        &["--state-dir", "copy", "--public-key", key.trim()],
        0,
        "server `files`",
    );
    assert_verify(&auditor, &["--state-dir", "copy", "--public-key", "nowhere"], 2, "neither");
    copy_dir(&forger.path(STATE), &auditor.path("work/copy"));
    assert_verify(&auditor, &["--state-dir", "copy", "--public-key", key.trim()], 1, "another key");
    assert!(!auditor.path("home").exists(), "verify writes nothing");
}

#[test]
fn a_torn_line_is_a_crash_and_the_next_writer_seals_it() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, days_ago(2));
    writer.read("/done");
    writer.decide(&read_of("/under-way"));
    assert_verify(&scratch, &[], 0, "still being written");
    assert_eq!(viewed(&scratch, &[], "outcome"), ["success", "running"]);
    // A copy taken now is what a crash would leave.
    let crashed = fs::read(scratch.path(STATE).join("index.json")).unwrap();
    drop(writer);
    scratch.write(&format!("{STATE}/index.json"), crashed);
    let path = &receipts(&scratch)[0];
    let torn = fs::read_to_string(path).unwrap() + "{\"type\":\"outcome\",\"se";
    fs::write(path, &torn).unwrap();
    assert_verify(&scratch, &[], 0, "its last line is torn");
    assert_eq!(viewed(&scratch, &[], "outcome"), ["success", "unknown"]);
    let exported = &viewed(&scratch, &[], "hash")[1];
    assert_verify(&scratch, &["--anchor", exported], 0, "intact");
    edit(path, "under-way", "under-hay");
    assert_verify(&scratch, &[], 1, "line 4");
    fs::write(path, &torn).unwrap();
    short_session(&scratch, days_ago(1));
    assert_verify(&scratch, &[], 0, "1 left by a crash");
    assert_eq!(Writer::new(&scratch, 0).ledger.depth(), 4);
    fs::write(path, torn.split_inclusive('\n').take(4).collect::<String>()).unwrap();
    assert_verify(&scratch, &[], 1, "TAMPERED");
}
