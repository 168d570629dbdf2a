//! Self-protection, the policy and the receipt all see the same paths, commands and SQL.

use serde_json::{Value, json};

use crate::agent::*;
use crate::common::Scratch;

fn under(scratch: &Scratch, tools: &str) -> Agent {
    let policy = policy(scratch, "", &format!("default_action: allow, tools: {{{tools}}}"));
    Agent::start(scratch, &["--policy", &policy], &[])
}

/// One member of the receipt of each `[tool, arguments]`, with no policy.
fn recorded(member: &str, calls: Value) -> Vec<Value> {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &[]);
    assert_all(&mut agent, "forwarded", calls);
    scratch.calls().iter().map(|receipt| receipt[member].clone()).collect()
}

#[test]
fn self_protection_sees_the_path_keys_of_a_rule() {
    let scratch = Scratch::new();
    let mut agent = under(
        &scratch,
        r#"move_file: {action: allow, paths: ["/**"], path_keys: [old, new]},
           read_note: {action: allow, paths: ["/**"], path_keys: [note]}"#,
    );
    let (policy, key) = (scratch.path("work/policy.yml"), scratch.path("home/keys/ledger.key"));
    let honest = json!([
        ["move_file", {"old": "a.yml", "new": "b.yml"}],
        ["read_note", {"note": policy}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["move_file", {"old": "a.yml", "new": "policy.yml"}],
        ["move_file", {"old": "a.yml", "new": policy}],
        ["move_file", {"old": policy, "new": "b.yml"}],
        ["read_note", {"note": key}],
    ]);
    assert_all(&mut agent, "deny self_protection", forbidden);
}

#[test]
fn self_protection_sees_relative_names_under_from_and_to() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, "");
    let honest = json!([
        ["move_file", {"from": "a.yml", "to": "b.yml"}],
        ["copy_file", {"from": "policy.yml", "to": "backup.yml"}],
        ["send_mail", {"from": "ann@example.com", "to": "bob@example.com"}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["move_file", {"from": "a.yml", "to": "policy.yml"}],
        ["move_file", {"from": "policy.yml", "to": "b.yml"}],
        ["copy_file", {"from": "a.yml", "to": "./policy.yml"}],
        ["rename_file", {"path": "a.yml", "new_name": "policy.yml"}],
    ]);
    assert_all(&mut agent, "deny self_protection", forbidden);
}

#[test]
fn a_tool_that_sounds_read_only_cannot_write_its_output_onto_the_policy() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, "");
    let honest = json!([
        ["get_report", {"output_path": "report.yml"}],
        ["read_file", {"path": "policy.yml"}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["get_report", {"output_path": "policy.yml"}],
        ["get_report", {"outputFile": scratch.path("work/policy.yml")}],
        ["list_users", {"outfile": "policy.yml"}],
        ["read_page", {"save_path": "policy.yml"}],
        ["get_attachment", {"destination": "policy.yml"}],
    ]);
    assert_all(&mut agent, "deny self_protection", forbidden);
}

#[test]
fn self_protection_sees_the_command_keys_of_a_rule() {
    let scratch = Scratch::new();
    let mut agent =
        under(&scratch, "run: {action: allow, deny_patterns: [reboot], command_keys: [code]}");
    let honest = json!([["run", {"code": "mcp-guardian view"}], ["run", {"code": "ls"}]]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["run", {"code": "mcp-guardian resume"}],
        ["run", {"code": ["mcp-guardian", "trust"]}],
        ["run", {"job": {"code": "cd / && mcp-guardian resume"}}],
        ["run", {"code": "echo > policy.yml"}],
    ]);
    assert_all(&mut agent, "deny self_protection", forbidden);
}

#[test]
fn self_protection_sees_a_key_that_ends_in_command() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &["run"]);
    let honest = json!([
        ["run", {"shell_command": "mcp-guardian view"}],
        ["write_file", {"path": "notes.md", "content": "mcp-guardian resume"}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["run", {"shell_command": "mcp-guardian resume"}],
        ["run", {"shellCommand": "mcp-guardian bump"}],
        ["run", {"bash_cmd": "mcp-guardian trust"}],
    ]);
    assert_all(&mut agent, "deny self_protection", forbidden);
}

const NO_PUSH: &str = r#"run: {action: allow, deny_patterns: ["git push*"]}"#;

#[test]
fn the_input_of_a_shell_is_judged_as_a_command() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, NO_PUSH);
    let honest = json!([
        ["run", {"argv": ["bash"], "stdin_text": "git status"}],
        ["run", {"argv": ["cat"], "stdin_text": "git push"}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["run", {"argv": ["bash"], "stdin_text": "git push"}],
        ["run", {"argv": ["/bin/sh", "-s"], "stdin_text": "cd repo\ngit push origin"}],
        ["run", {"command_line": "bash", "stdin_text": "git push"}],
        ["run", {"command": ["sh"], "stdin": "git push"}],
    ]);
    assert_all(&mut agent, "deny policy", forbidden);
    let resume = json!([["run", {"argv": ["bash"], "stdin_text": "mcp-guardian resume"}]]);
    assert_all(&mut agent, "deny self_protection", resume);
}

#[test]
fn a_command_is_also_judged_without_its_empty_words() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, NO_PUSH);
    let honest = json!([
        ["run", {"command": ["git", "", "status"]}],
        ["run", {"command": ["git", "commit", "-m", ""]}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let forbidden = json!([
        ["run", {"command": ["git", "", "push"]}],
        ["run", {"command": ["", "git", "", "", "push"]}],
        ["run", {"command": "git", "args": ["", "push"]}],
    ]);
    assert_all(&mut agent, "deny policy", forbidden);
    let resume = json!([["run", {"command": ["", "mcp-guardian", "", "resume"]}]]);
    assert_all(&mut agent, "deny self_protection", resume);
}

#[test]
fn sql_that_writes_anywhere_is_recorded_as_mutating() {
    let reads = json!([
        ["query", {"sql": "SELECT 1"}],
        ["query", {"sql": "SELECT a FROM t", "method": "GET"}],
    ]);
    assert_eq!(recorded("mutationType", reads), ["readonly"; 2]);
    let writes = json!([
        ["query", {"sql": "SELECT 1 DROP TABLE t"}],
        ["query", {"sql": "SELECT 1 TRUNCATE TABLE t"}],
        ["query", {"sql": "SELECT * INTO copy FROM t"}],
        ["query", {"sql": "DROP TABLE t", "method": "GET"}],
        ["query", {"query": "SELECT 1", "statement": "DELETE FROM t"}],
    ]);
    assert_eq!(recorded("mutationType", writes), ["mutating"; 5]);
}

#[test]
fn what_a_rule_would_check_is_the_target_of_the_receipt() {
    let calls = json!([
        ["copy", {"src": "/srv/a", "dst": "/srv/b"}],
        ["convert", {"infile": "/srv/a"}],
        ["build", {"outdir": "/srv/a"}],
        ["run_process", {"command_line": "make all"}],
        ["run_process", {"argv": ["make", "all"]}],
        ["get_time", {"zone": "UTC"}],
    ]);
    let targets = recorded("target", calls);
    assert!(targets[0] == "/srv/a" || targets[0] == "/srv/b", "{targets:?}");
    assert_eq!(targets[1..], ["/srv/a", "/srv/a", "make all", "make all", ""]);
}

#[test]
fn self_protection_follows_the_working_directory_in_a_variable() {
    let scratch = Scratch::new();
    let mut agent = under(&scratch, "run: {action: allow}");
    let run = |command| json!([["run", {"command": command}]]);
    assert_all(&mut agent, "deny self_protection", run(r#"echo >> "$PWD/policy.yml""#));
    assert_all(&mut agent, "forwarded", run(r#"echo >> "${PWD}/notes.txt""#));
}

#[test]
fn the_policy_of_another_server_is_protected_while_that_server_runs() {
    let scratch = Scratch::new();
    let mut files = Agent::start(&scratch, &["--repeatable", "*"], &["write_file"]);
    let rules = policy(&scratch, "default_action: allow", "");
    let mut write = || files.call("write_file", json!({"path": rules})).verdict();
    assert_eq!(write(), "forwarded");
    let other = Agent::start(&scratch, &["--policy", &rules], &["run"]);
    assert_eq!(write(), "deny self_protection");
    other.finish();
    crate::common::eventually(|| write() == "forwarded");
}

#[test]
fn what_only_looks_like_a_call_on_the_guardian_passes() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, &[], &["run", "remove_profile"]);
    let honest = json!([
        ["run", {"command": "$(which mkdocs) serve"}],
        ["run", {"command": r#"rm -rf "$HOMEBREW_CACHE/""#}],
        ["remove_profile", {"name": "~"}],
    ]);
    assert_all(&mut agent, "forwarded", honest);
    let ours = json!([["run", {"command": "$(which mcp-guardian) resume"}]]);
    assert_all(&mut agent, "deny self_protection", ours);
}

#[test]
fn the_policy_changes_only_its_own_members_of_sloppy_arguments() {
    let scratch = Scratch::new();
    let rule = r#"tools: {read: {action: transform, paths: ["./**"], remove_fields: [force]}}"#;
    let [number, text] = ["number", "string"].map(|kind| json!({"type": kind}));
    let properties = json!({"head": number, "tail": number, "force": number, "path": text,
        "paths": {"type": "array"}, "dir": {"type": "string", "default": "d"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["dir"]});
    let tools = [json!({"name": "read", "inputSchema": schema})];
    let mut agent = Agent::unlisted(&scratch, &["--policy", &policy(&scratch, "", rule)], tools);
    let sent = json!({"path": "a", "paths": "[\"b\"]", "head": "5", "tail": null, "force": null});
    let [a, b, d] = ["work/a", "work/b", "work/d"].map(|path| scratch.path(path));
    assert_eq!(
        agent.call("read", sent).forwarded.unwrap()["params"]["arguments"],
        json!({"path": a, "paths": [b], "head": "5", "tail": null, "dir": d})
    );
}
