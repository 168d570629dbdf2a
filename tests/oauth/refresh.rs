//! A stored login in a running relay.

use std::time::Instant;

use super::*;
use crate::provider::{challenge, reply};

#[test]
fn an_error_gives_the_command_and_no_restart_follows_it() {
    for is_manual in [false, true] {
        let fixture = Fixture::new();
        if is_manual {
            fixture.set_manual(json!({}));
        }
        let mut relay = fixture.relay();
        assert_contains(relay.error(), LOGIN_COMMAND);
        fixture.log_in();
        relay.works();

        fixture.provider.state().access.clear();
        fixture.provider.state().refresh.clear();
        let before = fixture.stored("tokens.json");
        let error = relay.error();
        assert_contains(&error, "invalid_grant");
        assert_contains(&error, LOGIN_COMMAND);
        assert_eq!(fixture.stored("tokens.json"), before);
        fixture.log_in();
        relay.works();
    }
}

#[test]
fn the_command_in_an_error_finds_the_state_of_a_relay_without_a_profile() {
    let fixture = Fixture::new();
    let (mut peer, _process) = Peer::spawn(&mut fixture.scratch.command(&[
        "--url",
        &fixture.provider.url,
        "--state-dir",
        "here",
    ]));
    let error = error_of(&peer.request("ping", json!({})));
    let words: Vec<&str> = error.rsplit('`').nth(1).unwrap().split(' ').skip(1).collect();
    let login = Login::begin(fixture.scratch.command(&words).env("MCP_GUARDIAN_NO_BROWSER", "1"));
    get(&redirect_from(&login.url));
    assert_eq!(login.finish().status, 0);
    assert_eq!(peer.request("ping", json!({}))["result"], json!({}));
}

#[test]
fn three_processes_share_two_second_tokens_and_outlast_a_503() {
    let fixture = Fixture::new();
    fixture.provider.state().life_seconds = 2;
    let started = Instant::now();
    fixture.log_in();
    fixture.provider.answer_next("/token", 1, 503, json!({}));
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| {
                let mut relay = fixture.relay();
                until(|| {
                    relay.works();
                    fixture.provider.state().spent_refresh.len() >= 3
                });
            });
        }
    });
    let (state, stored) = (fixture.provider.state(), fixture.stored("tokens.json"));
    assert_eq!(state.reused_refresh_tokens, 0);
    // A token is renewed after 1.8 s. A slow machine makes for fewer renewals, never for more.
    assert!(state.spent_refresh.len() as f64 <= started.elapsed().as_secs_f64() / 1.8);
    assert!(state.refresh.contains_key(stored["refresh_token"].as_str().unwrap()));
}

#[test]
fn many_requests_that_meet_a_401_share_one_refresh() {
    let fixture = Fixture::logged_in();
    let mut relays = [fixture.relay(), fixture.relay()];
    for relay in &mut relays {
        relay.works();
    }
    fixture.provider.state().access.clear();
    for relay in &mut relays {
        for _ in 0..20 {
            relay.peer.begin("ping", json!({}));
        }
    }
    for relay in &mut relays {
        for _ in 0..20 {
            assert_eq!(relay.peer.message()["result"], json!({}));
        }
    }
    let refreshes = fixture.provider.grants("refresh_token");
    assert_eq!(refreshes.len(), 1);
    assert_eq!(refreshes[0].text("resource"), fixture.provider.url);
}

#[test]
fn an_outage_of_the_token_endpoint_deletes_nothing() {
    let fixture = Fixture::logged_in();
    let mut tokens = fixture.stored("tokens.json");
    tokens["renew_at_ms"] = 1.into();
    fixture.scratch.write("home/state/wiki/tokens.json", tokens.to_string());
    fixture.provider.answer_next("/token", 4, 503, json!({}));
    let mut relay = fixture.relay();
    relay.works();
    assert_eq!(fixture.provider.grants("refresh_token").len(), 2, "the old token still served");

    fixture.provider.state().access.clear();
    assert_contains(relay.error(), "HTTP 503");
    assert_eq!(fixture.stored("tokens.json"), tokens);
    relay.works();
}

#[test]
fn a_refresh_token_stays_when_no_new_one_comes() {
    let fixture = Fixture::logged_in();
    let refresh_token = fixture.stored("tokens.json")["refresh_token"].clone();
    fixture.provider.state().gives_refresh_tokens = false;
    fixture.provider.state().access.clear();
    fixture.relay().works();
    assert_eq!(fixture.stored("tokens.json")["refresh_token"], refresh_token);
}

#[test]
fn a_server_that_rejects_every_token_gets_two_tries() {
    let fixture = Fixture::logged_in();
    let mut relay = fixture.relay();
    relay.works();
    fixture.provider.override_route("/mcp", |_| Some(challenge(401, "")));
    assert_contains(relay.error(), LOGIN_COMMAND);
    assert_eq!(fixture.provider.grants("refresh_token").len(), 1);
}

#[test]
fn a_step_up_keeps_the_old_scopes_and_is_not_asked_for_twice() {
    let fixture = Fixture::logged_in();
    let mut relay = fixture.relay();
    relay.peer.initialize(json!({}));
    let error = error_of(&relay.peer.call("write", json!({})));
    assert_contains(&error, "scope `write`");
    assert_contains(&error, LOGIN_COMMAND);
    fixture.log_in();
    assert_eq!(fixture.provider.seen("/authorize")[1].text("scope"), "read write");
    assert_eq!(relay.peer.call("write", json!({}))["result"], json!({"content": []}));

    fixture
        .provider
        .override_route("/mcp", |_| Some(challenge(403, "error=insufficient_scope, scope=write")));
    let error = relay.error();
    assert!(error.contains("already asked for") && !error.contains(LOGIN_COMMAND), "{error}");
    assert!(fixture.provider.grants("refresh_token").is_empty());
}

fn as_the_go_tool_leaves_it(fixture: &Fixture, expires_at: u64) {
    let issued = fixture.provider.state().issue("read");
    let tokens = json!({
        "access_token": issued["access_token"], "refresh_token": issued["refresh_token"].as_str().unwrap_or_default(),
        "token_type": "Bearer", "expires_at": expires_at,
    });
    let issuer = &fixture.provider.issuer;
    let found = json!({"authorize_url": format!("{issuer}/authorize"), "token_url": format!("{issuer}/token"), "client_id": "old"});
    // Save the file as an editor on Windows would.
    fixture
        .scratch
        .write("home/state/wiki/tokens.json", format!("\u{feff}{tokens:#}").replace('\n', "\r\n"));
    fixture.scratch.write("home/state/wiki/oauth2-discovery.json", format!("{found:#}"));
}

#[test]
fn the_go_tools_login_is_refreshed_even_where_a_resource_is_refused() {
    let fixture = Fixture::new();
    as_the_go_tool_leaves_it(&fixture, 1);
    fixture.provider.override_route("/token", |seen| {
        seen.fields.get("resource").map(|_| reply(400, json!({"error": "invalid_target"})))
    });
    fixture.relay().works();
    assert_eq!(fixture.provider.grants("refresh_token")[1].text("client_id"), "old");
}

#[test]
fn a_token_that_cannot_be_refreshed_is_used_until_it_is_rejected() {
    for expires_at in [0, 1] {
        let fixture = Fixture::new();
        fixture.provider.state().gives_refresh_tokens = false;
        as_the_go_tool_leaves_it(&fixture, expires_at);
        let mut relay = fixture.relay();
        relay.works();
        fixture.provider.state().access.clear();
        assert_contains(relay.error(), LOGIN_COMMAND);
        assert!(fixture.provider.seen("/token").is_empty());
    }
}

#[test]
fn a_damaged_file_is_named_and_a_login_repairs_it() {
    let fixture = Fixture::logged_in();
    for name in ["tokens.json", "oauth2-discovery.json"] {
        fixture.provider.state().access.clear();
        std::fs::write(fixture.file(name), format!("{{\"access_token\": \"{MARK}")).unwrap();
        let mut relay = fixture.relay();
        let error = relay.error();
        assert_contains(&error, name);
        assert_contains(&error, LOGIN_COMMAND);
        fixture.log_in();
        relay.works();
    }
}

#[test]
fn tokens_that_the_disk_refuses_are_kept_until_it_takes_them() {
    let fixture = Fixture::logged_in();
    let before = fixture.stored("tokens.json");
    let mut relay = fixture.relay();
    relay.works();
    // Put directories at the paths of the relay's next temporary files, so that saving fails.
    let drafts: Vec<PathBuf> = (0..500)
        .map(|n| fixture.file(&format!("tokens.json.{}-{n}.tmp", relay.process.0.id())))
        .collect();
    for draft in &drafts {
        std::fs::create_dir(draft).unwrap();
    }
    for _ in 0..2 {
        fixture.provider.state().access.clear();
        relay.works();
    }
    assert_eq!(fixture.stored("tokens.json"), before);
    for draft in &drafts {
        std::fs::remove_dir(draft).unwrap();
    }
    until(|| {
        relay.works();
        fixture.stored("tokens.json") != before
    });
    assert_eq!(fixture.provider.state().reused_refresh_tokens, 0);
}

#[cfg(unix)]
#[test]
fn a_relay_that_is_stopped_during_a_refresh_saves_its_result() {
    let fixture = Fixture::logged_in();
    let before = fixture.stored("tokens.json");
    fixture.provider.state().access.clear();
    let mut relay = fixture.relay();
    let id = relay.process.0.id().to_string();
    fixture.provider.override_route("/token", move |_| {
        assert!(
            Command::new("sh")
                .args(["-c", "kill \"$0\"; sleep 1", &id])
                .status()
                .unwrap()
                .success()
        );
        None
    });
    relay.peer.begin("ping", json!({}));
    relay.process.wait();
    assert_ne!(fixture.stored("tokens.json")["refresh_token"], before["refresh_token"]);
}
