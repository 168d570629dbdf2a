//! Metadata that names another issuer than the one that the server lists, as Atlassian's does.

use mcp_guardian::http::server::Response;

use super::*;
use crate::provider::reply;

const TENANT_METADATA: &str = "/.well-known/oauth-authorization-server/Tenant7";

/// Atlassian's `/v1/mcp/authv2`: the server lists a tenant, whose metadata names the bare host.
fn with_tenant() -> Fixture {
    let fixture = Fixture::new();
    let (issuer, mut state) = (&fixture.provider.issuer, fixture.provider.state());
    state.resource_metadata["authorization_servers"] = json!([format!("{issuer}/Tenant7")]);
    state.issuer_metadata["token_endpoint_auth_methods_supported"] =
        json!(["none", "client_secret_post", "client_secret_basic", "private_key_jwt"]);
    state.issuer_path = TENANT_METADATA;
    drop(state);
    fixture
}

/// Atlassian's `/v1/mcp`: there is no resource metadata, and the issuer is a subdomain.
fn with_subdomain() -> Fixture {
    let provider = Provider::start_as("http://localhost", None);
    provider.state().resource_metadata = Value::Null;
    provider.state().issuer_metadata["issuer"] = provider.origin.replace("//", "//cf.").into();
    let fixture = Fixture { scratch: Scratch::new(), provider };
    fixture.set_auth(Value::Null);
    fixture
}

fn named_issuer(fixture: &Fixture) -> String {
    fixture.provider.state().issuer_metadata["issuer"].as_str().unwrap().to_owned()
}

/// Runs `login URL` under a pseudo-terminal, and types `answer`. All that it shows is in `stdout`.
#[cfg(target_os = "linux")]
fn log_in_on_terminal(fixture: &Fixture, answer: &str) -> Finished {
    let mut script = Command::new("script");
    let line = r#"exec "$GUARDIAN" login "$URL" --server-id wiki --no-browser"#;
    script.args(["-qec", line, "/dev/null"]).env("URL", &fixture.provider.url);
    script.env("GUARDIAN", common::GUARDIAN).env("SHELL", "/bin/sh");
    let mut login = Login::start(script.env("MCP_GUARDIAN_HOME", fixture.scratch.path("home")));
    if !login.line_that_starts("Log in with").is_empty() {
        login.paste(answer);
    }
    let url = login.line_that_starts("http");
    if !url.is_empty() {
        get(&redirect_from(&url));
    }
    login.finish()
}

#[cfg(target_os = "linux")]
#[test]
fn a_person_accepts_a_related_issuer_once() {
    for fixture in [with_tenant(), with_subdomain()] {
        let finished = log_in_on_terminal(&fixture, "y");
        assert_eq!(finished.status, 0, "{}", finished.stdout);
        assert_contains(finished.stdout, &named_issuer(&fixture));

        fixture.provider.state().access.clear();
        fixture.relay().works();
        assert_eq!(fixture.provider.grants("refresh_token").len(), 1);
        fixture.log_in();
        fixture.log_in();

        // The answer covers no other issuer, and ends with the login.
        let accepted = named_issuer(&fixture);
        fixture.provider.state().issuer_metadata["issuer"] = format!("{accepted}/next").into();
        assert_contains(fixture.try_login().stderr, "`issuer`");
        fixture.provider.state().issuer_metadata["issuer"] = accepted.into();
        fixture.scratch.run(&["logout", "wiki"]);
        fixture.assert_login_fails("`issuer`");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn only_a_yes_accepts_an_issuer() {
    let fixture = with_tenant();
    for answer in ["n", "", "yesterday", "\u{4}"] {
        let finished = log_in_on_terminal(&fixture, answer);
        assert_contains(&finished.stdout, "[y/N]");
        assert_eq!(finished.status, 2, "{}", finished.stdout);
    }
    assert!(fixture.provider.seen("/register").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn an_unrelated_issuer_is_never_offered() {
    let fixture = with_subdomain();
    let origin = &fixture.provider.origin;
    for issuer in [
        "https://bank.test".to_owned(),
        origin.replace("localhost", "notlocalhost"),
        origin.replace("localhost", "localhost.bank.test"),
        origin.replace("localhost", "bank.test@localhost"),
        origin.replace("http:", "https:"),
        format!("{origin}@bank.test"),
        fixture.provider.issuer.clone(),
    ] {
        fixture.provider.state().issuer_metadata["issuer"] = issuer.into();
        let finished = log_in_on_terminal(&fixture, "y");
        assert!(finished.status == 2 && !finished.stdout.contains("[y/N]"), "{}", finished.stdout);
        assert_contains(finished.stdout, "`issuer`");
    }
}

#[test]
fn without_a_person_the_profile_must_name_the_issuer() {
    for fixture in [with_tenant(), with_subdomain()] {
        let mut login = Login::start(&mut fixture.scratch.command(&["login", "wiki"]));
        // It may have ended already.
        let _ = writeln!(login.process.0.stdin.take().unwrap(), "y");
        let finished = login.finish();
        assert_eq!(finished.status, 2);
        assert_contains(&finished.stderr, "`issuer`");
        assert_contains(&finished.stderr, &named_issuer(&fixture));

        let set_issuer = |issuer: String| {
            fixture.set_auth(json!({"oauth2": {"flow": "authorization_code", "issuer": issuer}}));
        };
        set_issuer("https://other.test".into());
        fixture.assert_login_fails("`issuer`");
        assert!(fixture.provider.seen("/register").is_empty());
        set_issuer(named_issuer(&fixture));
        fixture.log_in();
        fixture.relay().works();
    }
}

#[test]
fn a_client_secret_does_not_follow_the_name_of_its_issuer_to_another_host() {
    let (fixture, other) = (with_tenant(), Provider::start());
    let mut oauth = json!({"clientId": "mine", "clientSecret": format!("own-{MARK}")});
    fixture.set_auth(json!({"oauth2": oauth}));
    assert_contains(fixture.relay().error(), "`issuer`");
    oauth["issuer"] = named_issuer(&fixture).into();
    fixture.set_auth(json!({"oauth2": oauth}));
    fixture.relay().works();

    other.state().issuer_metadata["issuer"] = named_issuer(&fixture).into();
    fixture.provider.state().resource_metadata["authorization_servers"] = json!([other.issuer]);
    assert_contains(fixture.relay().error(), "`mcp-guardian logout wiki`");
    assert!(other.seen("/token").is_empty());
}

#[test]
fn the_profiles_issuer_serves_a_server_that_publishes_nothing() {
    let fixture = Fixture::new();
    let (issuer, metadata) =
        (&fixture.provider.issuer, fixture.provider.state().issuer_metadata.clone());
    fixture.provider.state().resource_metadata = Value::Null;
    let host = issuer.replace("http://", "");
    fixture.provider.override_route("/.well-known/oauth-authorization-server", move |seen| {
        let is_issuer = seen.head.field("host") == Some(&host);
        Some(if is_issuer { reply(200, metadata.clone()) } else { Response::empty(404) })
    });
    fixture.set_auth(json!({"oauth2": {"flow": "authorization_code", "issuer": issuer}}));
    assert!(fixture.begin_login().url.starts_with(issuer));
}

#[test]
fn with_named_endpoints_the_redirect_must_come_from_the_profiles_issuer() {
    let fixture = Fixture::new();
    fixture.set_manual(json!({"issuer": "https://other.test"}));
    fixture.assert_login_fails("`iss`");
    fixture.set_manual(json!({"issuer": fixture.provider.issuer}));
    fixture.log_in();
}
