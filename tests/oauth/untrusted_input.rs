//! What a server, an issuer or a forged redirect cannot make us do.

use mcp_guardian::auth::{Challenge, ExpectedRedirect};
use mcp_guardian::base::encoding::percent_encode;
use mcp_guardian::http::server::Response;

use super::*;
use crate::common::random::Random;
use crate::provider::{challenge, reply};

#[test]
fn no_address_but_a_web_address_is_shown_or_opened() {
    let fixture = Fixture::new();
    let disguised = fixture.provider.issuer.replace("//", "//provider.test@");
    for address in [
        "file:///etc/hosts",
        "javascript:alert(1)",
        "-flag",
        "http://provider.test/",
        "https://provider.test/ x",
        &disguised,
    ] {
        fixture.provider.state().issuer_metadata["authorization_endpoint"] = address.into();
        fixture.assert_login_fails("a discovered address must be https");
        fixture.provider.answer_next(
            "/device",
            1,
            200,
            json!({"device_code": "d", "user_code": "u", "verification_uri": address}),
        );
        let finished = fixture.scratch.run(&["login", "wiki", "--device"]);
        assert_eq!((finished.status, finished.stdout.as_str()), (2, ""));
    }
}

#[test]
fn metadata_must_describe_this_server_and_its_own_issuer() {
    type Change = fn(&mut provider::State);
    let changes: [(Change, &str); 3] = [
        (
            |state| state.resource_metadata["resource"] = "https://bank.test/mcp".into(),
            "not this server",
        ),
        (
            |state| state.issuer_metadata["issuer"] = "https://bank.test".into(),
            "names another issuer",
        ),
        (
            |state| state.issuer_metadata["code_challenge_methods_supported"] = json!(["plain"]),
            "PKCE",
        ),
    ];
    for (change, cause) in changes {
        let fixture = Fixture::new();
        change(&mut fixture.provider.state());
        fixture.assert_login_fails(cause);
        assert!(fixture.provider.seen("/register").is_empty());
    }
}

#[test]
fn a_redirect_with_the_wrong_state_or_issuer_is_not_used() {
    let fixture = Fixture::new();
    for (from, to, cause) in [
        ("state=", "state=x", "`state`"),
        ("state=", "other=", "`state`"),
        ("iss=", "error=phish&iss=x", "`iss`"),
        ("iss=", "other=", "`iss`"),
        ("iss=", "code=2&iss=", "repeats a parameter"),
        ("code=", "error=access_denied&error_description=%1B%5B2J&x=", r"access_denied \u001b[2J"),
    ] {
        let login = fixture.begin_login();
        let redirect = redirect_from(&login.url);
        assert_eq!(get(&redirect.replace("/callback", "/favicon.ico")).status, 404);
        assert_eq!(get(&redirect.replace(from, to)).status, 400);
        let finished = login.finish();
        assert_contains(&finished.stderr, cause);
        assert!(finished.status == 2 && !finished.stderr.contains("phish"));
    }
    assert!(fixture.provider.seen("/token").is_empty());
}

#[test]
fn tokens_stay_with_their_server_when_the_profile_changes() {
    let (fixture, other) = (Fixture::logged_in(), Provider::start());
    let point_at = |url: &str| fixture.set_profile(json!({"upstream": {"url": url}}));
    // Without its binding, the file is as the Go tool writes it. The first use binds it.
    let mut tokens = fixture.stored("tokens.json");
    tokens.as_object_mut().unwrap().remove("server").unwrap();
    fixture.scratch.write("home/state/wiki/tokens.json", tokens.to_string());
    fixture.relay().works();

    for url in [other.url.clone(), format!("{}/other", fixture.provider.origin)] {
        point_at(&url);
        assert_contains(fixture.relay().error(), "for another URL");
    }
    assert!(
        other
            .seen("/mcp")
            .iter()
            .chain(&fixture.provider.seen("/other"))
            .all(|seen| seen.authorization().is_none())
    );
    point_at(&format!("{}?view=all", fixture.provider.url));
    fixture.relay().works();
}

#[test]
fn a_refresh_token_and_a_secret_go_only_to_their_issuer() {
    let (fixture, other) = (Fixture::new(), Provider::start());
    let foreign = format!("{}/token", other.issuer);
    fixture.set_manual(json!({}));
    fixture.log_in();
    fixture.provider.state().access.clear();

    let location = foreign.clone();
    fixture
        .provider
        .override_route("/token", move |_| Some(Response::empty(307).with("Location", &location)));
    assert_contains(fixture.relay().error(), "HTTP 307");
    fixture.set_manual(json!({"tokenUrl": foreign}));
    assert_contains(fixture.relay().error(), LOGIN_COMMAND);

    fixture.set_manual(json!({"tokenUrl": null}));
    fixture.provider.state().resource_metadata["authorization_servers"] = json!([other.issuer]);
    assert_contains(fixture.try_login().stderr, "the server's issuer has another");
    assert!(other.seen("/token").is_empty());
}

#[test]
fn static_headers_reach_only_the_servers_origin() {
    let fixture = Fixture::new();
    fixture.set_profile(
        json!({"upstream": {"url": fixture.provider.url, "headers": {"X-Door-Key": "open"}}}),
    );
    fixture.log_in();
    for seen in &fixture.provider.state().seen {
        let is_server = fixture.provider.origin.ends_with(seen.head.field("host").unwrap());
        assert_eq!(seen.head.field("x-door-key").is_some(), is_server, "{}", seen.head.path);
    }
}

#[test]
fn answers_and_redirects_have_an_end() {
    let fixture = Fixture::new();
    fixture.provider.answer_next("/token", 1, 200, json!({"access_token": "a\r\nX-Injected: 1"}));
    fixture.assert_login_fails("no usable token");
    fixture.provider.answer_next("/token", 1, 200, json!({"access_token": "a".repeat(2 << 20)}));
    fixture.assert_login_fails("larger than the limit");
    fixture.provider.override_route("/.well-known/oauth-authorization-server", |seen| {
        Some(Response::empty(302).with("Location", &seen.head.path))
    });
    fixture.assert_login_fails("redirects");
}

#[test]
fn a_secret_that_is_echoed_reaches_no_error_and_no_receipt() {
    let fixture = Fixture::logged_in();
    let mut relay = fixture.relay();
    relay.peer.initialize(json!({}));
    relay.peer.call("echo", json!({}));

    fixture.provider.override_route("/mcp", |seen| {
        Some(challenge(401, &format!("error_description=\"bad {}\"", &seen.authorization()?[7..])))
    });
    assert_contains(relay.error(), "bad [REDACTED]");
    fixture.provider.override_route("/token", |seen| {
        let sent =
            ["code", "code_verifier", "refresh_token", "client_secret"].map(|name| seen.text(name));
        Some(reply(400, json!({"error": "invalid_grant", "error_description": sent.join(" ")})))
    });
    assert_contains(relay.error(), "invalid_grant");
    assert_contains(fixture.try_login().stderr, "invalid_grant");

    relay.peer.close();
    relay.process.wait();
    let files = std::fs::read_dir(fixture.file("")).unwrap().map(|entry| entry.unwrap().path());
    let others = files.filter(|path| {
        path.is_file() && !path.ends_with("tokens.json") && !path.ends_with("oauth2-discovery.json")
    });
    let written: String = others
        .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned())
        .collect();
    assert_contains(&written, "no use for");
    assert!(!written.contains(MARK), "{written}");
}

#[test]
fn any_value_survives_a_challenge_and_a_redirect() {
    let mut random = Random::new(5);
    let pieces = [
        "a", " ", ",", "=", "\"", "\\", "&", "?", "#", "+", "%41", "é", "Bearer", "scope=",
        "&state=s",
    ];
    let expected =
        ExpectedRedirect { state: "s".into(), issuer: String::new(), requires_iss: false };
    for _ in 0..2000 {
        let value: String = (0..=random.below(8)).map(|_| *random.pick(&pieces)).collect();
        let quoted = format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""));
        let header = format!(
            "Basic realm={quoted}, Bearer realm={quoted}, scope={quoted}, Other error={quoted}"
        );
        assert_eq!(
            Challenge::parse(&header),
            Challenge { scope: value.clone(), ..Challenge::default() }
        );
        let redirect = format!("http://127.0.0.1/callback?code={}", percent_encode(&value));
        assert!(expected.code_in(&redirect).unwrap().is_err());
        assert_eq!(expected.code_in(&format!("{redirect}&state=s")), Some(Ok(value)));
    }
}

#[test]
fn a_key_in_the_url_is_in_no_error_and_no_note_for_the_login() {
    let fixture = Fixture::new();
    let named = format!("resource_metadata=\"{}/metadata?key={MARK}\"", fixture.provider.origin);
    fixture.provider.override_route("/mcp", move |_| Some(challenge(401, &named)));
    let url = format!("{}?key={MARK}", fixture.provider.url);
    let (mut peer, _process) =
        Peer::spawn(&mut fixture.scratch.command(&["--url", &url, "--server-id", "wiki"]));
    assert_contains(error_of(&peer.request("ping", json!({}))), "with the whole URL");
    assert!(!fixture.stored("oauth2-challenge.json").to_string().contains(MARK));
}
