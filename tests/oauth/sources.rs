//! Tokens that need no login: static headers, client credentials and a command.

use super::*;

#[test]
fn a_rejected_static_header_is_named() {
    let fixture = Fixture::new();
    let token = fixture.provider.state().issue("read")["access_token"].as_str().unwrap().to_owned();
    fixture.set_profile(json!({"upstream": {"url": fixture.provider.url, "headers": {"Authorization": format!("Bearer {token}")}}}));
    let mut relay = fixture.relay();
    relay.works();
    fixture.provider.state().access.clear();
    assert_contains(relay.error(), "`upstream.headers`");
}

#[test]
fn client_credentials_are_cached_and_renewed_after_a_401() {
    let fixture = Fixture::new();
    fixture.set_manual(json!({"flow": "client_credentials", "authorizeUrl": null, "scopes": ["read"], "extraParams": {"audience": "wiki"}}));
    let mut relay = fixture.relay();
    for _ in 0..3 {
        relay.works();
    }
    let asked = fixture.provider.grants("client_credentials");
    assert_eq!(asked.len(), 1);
    let fields = ["client_id", "client_secret", "scope", "audience", "resource"]
        .map(|name| asked[0].text(name));
    assert_eq!(fields, ["mine", &format!("own-{MARK}"), "read", "wiki", &fixture.provider.url]);

    fixture.provider.state().access.clear();
    relay.works();
    assert_eq!(fixture.provider.grants("client_credentials").len(), 2);
    assert!(!fixture.file("tokens.json").exists());

    fixture.provider.state().access.clear();
    fixture.provider.answer_next("/token", 1, 401, json!({"error": "invalid_client"}));
    assert_contains(relay.error(), "invalid_client");
}

#[test]
fn a_discovered_issuer_is_the_only_one_to_get_the_client_secret() {
    let (fixture, other) = (Fixture::new(), Provider::start());
    fixture
        .set_auth(json!({"oauth2": {"clientId": "mine", "clientSecret": format!("own-{MARK}")}}));
    fixture.relay().works();
    fixture.provider.state().resource_metadata["authorization_servers"] = json!([other.issuer]);
    assert_contains(fixture.relay().error(), "`mcp-guardian logout wiki`");
    assert!(other.seen("/token").is_empty());
}

#[cfg(unix)]
fn with_command(script: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.set_auth(json!({"tokenCommand": {"command": "sh", "args": ["-c", script]}}));
    fixture
}

#[cfg(unix)]
#[test]
fn a_token_command_runs_once_and_again_after_a_401() {
    // `cat` would swallow the client's messages, and `sleep` keeps the pipes open.
    let fixture = with_command("cat; echo run >> runs; cat token; sleep 3 &");
    let issue = || {
        fixture.provider.state().access.clear();
        let issued = fixture.provider.state().issue("read");
        fixture
            .scratch
            .write("work/token", format!("{}\r\n", issued["access_token"].as_str().unwrap()));
    };
    let runs =
        || std::fs::read_to_string(fixture.scratch.path("work/runs")).unwrap().lines().count();
    issue();
    let mut relay = fixture.relay();
    for _ in 0..3 {
        relay.works();
    }
    assert_eq!(runs(), 1);
    issue();
    relay.works();
    assert_eq!(runs(), 2);
    fixture.provider.state().access.clear();
    assert_contains(relay.error(), "`auth.tokenCommand`");
}

#[cfg(unix)]
#[test]
fn a_token_command_that_misbehaves_gives_an_error_without_its_output() {
    let leaky = format!("echo {MARK}; echo sign in again, not with {MARK} >&2; exit 3");
    for (script, cause) in [
        (&*leaky, "sign in again"),
        (&format!("echo Ready; echo {MARK}-token; echo got {MARK}-token >&2"), "got [REDACTED]"),
        ("true", "must print one token"),
        (&format!("printf '{MARK}\\r\\nX-Injected: 1'"), "must print one token"),
        ("dd if=/dev/zero bs=1024 count=4096 2>&- | tr '\\0' a", "must print one token"),
    ] {
        let fixture = with_command(script);
        assert_contains(fixture.relay().error(), cause);
        assert!(fixture.provider.seen("/mcp").is_empty());
    }
}
