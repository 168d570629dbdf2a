//! The `login` and `logout` commands.

use mcp_guardian::base::encoding::base64;
use mcp_guardian::http::server::Response;

use super::*;
use crate::provider::{challenge, reply};

#[test]
fn a_url_is_all_that_a_login_needs() {
    let fixture = Fixture::new();
    fixture.provider.state().issuer_metadata["scopes_supported"] =
        json!(["admin", "offline_access"]);
    assert_contains(fixture.log_in().stdout, "Logged in");

    let (registered, asked) =
        (&fixture.provider.seen("/register")[0], &fixture.provider.seen("/authorize")[0]);
    assert_eq!(registered.text("application_type"), "native");
    assert_eq!(registered.fields["grant_types"], json!(["authorization_code", "refresh_token"]));
    assert_eq!(registered.fields["redirect_uris"], json!([asked.text("redirect_uri")]));
    assert_eq!(asked.text("scope"), "read offline_access");
    assert_eq!(asked.text("resource"), fixture.provider.url);

    let (tokens, found) = (fixture.stored("tokens.json"), fixture.stored("oauth2-discovery.json"));
    assert!(fixture.provider.state().access.contains_key(tokens["access_token"].as_str().unwrap()));
    assert!(tokens["refresh_token"].is_string() && tokens["token_type"] == "Bearer");
    let life = tokens["expires_at"].as_u64().unwrap() - mcp_guardian::base::clock::unix_ms() / 1000;
    assert!((3000..=3601).contains(&life));
    assert_eq!(found["token_url"], format!("{}/token", fixture.provider.issuer));
    assert_eq!(
        (&found["client_id"], &found["scopes"]),
        (&json!("registered"), &json!(["read", "offline_access"]))
    );
    #[cfg(unix)]
    for name in ["tokens.json", "oauth2-discovery.json"] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fixture.file(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[cfg(unix)]
#[test]
fn the_browser_gets_the_url_as_one_argument() {
    let fixture = Fixture::new();
    let (script, pipe) = (
        fixture.scratch.write("browser", "printf %s \"$2\" > \"$1\""),
        fixture.scratch.path("opened"),
    );
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let browsers = format!("/no/such/browser:sh {} {} %s", script.display(), pipe.display());
    let login =
        Login::begin(fixture.scratch.command(&["--login", "wiki"]).env("BROWSER", browsers));
    assert_eq!(std::fs::read_to_string(&pipe).unwrap(), login.url);
    assert_eq!(get(&redirect_from(&login.url)).status, 200);
    assert_eq!(login.finish().status, 0);
}

#[cfg(unix)]
#[test]
fn a_browser_that_fails_leaves_the_paste() {
    let fixture = Fixture::new();
    let mut login =
        Login::begin(fixture.scratch.command(&["login", "wiki"]).env("BROWSER", "false"));
    assert_contains(login.line_that_starts("No browser"), "open the address yourself");
    login.paste(&redirect_from(&login.url));
    assert_eq!(login.finish().status, 0);
}

#[test]
fn an_https_redirect_is_pasted_and_a_wrong_paste_is_forgiven() {
    let fixture = Fixture::new();
    fixture.set_manual(json!({"callbackScheme": "https", "callbackPort": 43117}));
    let mut login = fixture.begin_login();
    let redirect = redirect_from(&login.url);
    assert!(redirect.starts_with("https://localhost:43117/callback?"));
    login.paste("");
    login.paste("https://localhost:43117/");
    login.paste(&format!("  '{redirect}#_=_'\r"));
    let finished = login.finish();
    assert_eq!(finished.status, 0);
    assert_contains(finished.stderr, "paste the whole address");
    assert_contains(
        fixture.scratch.run(&["login", "wiki", "--no-browser"]).stderr,
        "the input ended",
    );
}

#[test]
fn a_manual_profile_needs_no_metadata_and_its_secret_is_not_copied() {
    let fixture = Fixture::new();
    fixture.set_manual(json!({
        "authorizeUrl": format!("{}/authorize?tenant=7", fixture.provider.issuer),
        "clientId": "my id", "clientAuthMethod": "basic", "scopes": ["a", "b"],
        "extraParams": {"prompt": "consent", "state": "mine", "resource": ""},
    }));
    fixture.log_in();
    let paths: Vec<String> =
        fixture.provider.state().seen.iter().map(|seen| seen.head.path.clone()).collect();
    assert_eq!(paths, ["/authorize", "/token"]);
    let (asked, exchanged) =
        (&fixture.provider.seen("/authorize")[0], &fixture.provider.seen("/token")[0]);
    assert_eq!(["tenant", "prompt", "scope"].map(|name| asked.text(name)), ["7", "consent", "a b"]);
    assert!(asked.text("state") != "mine" && asked.fields.get("resource").is_none());
    let basic = format!("Basic {}", base64(format!("my%20id:own-{MARK}").as_bytes()));
    assert_eq!((exchanged.authorization(), exchanged.text("client_secret")), (Some(&*basic), ""));
    assert!(!fixture.stored("oauth2-discovery.json").to_string().contains(MARK));
}

#[test]
fn the_callback_port_comes_from_the_flag_before_the_profile() {
    let fixture = Fixture::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    fixture.set_manual(json!({"callbackPort": port}));
    fixture.assert_login_fails(&format!("cannot listen on port {port}"));
    fixture.set_manual(json!({"callbackPort": port, "callbackScheme": "https"}));
    let finished =
        fixture.scratch.run(&["login", "wiki", "--no-browser", "--callback-port", "4321"]);
    assert_contains(finished.stdout, "https://localhost:4321/callback");
}

#[test]
fn a_metadata_document_is_the_client_id_where_the_issuer_takes_one() {
    let fixture = Fixture::new();
    let document = "https://client.test/guardian.json";
    fixture
        .set_auth(json!({"oauth2": {"flow": "authorization_code", "clientMetadataUrl": document}}));
    fixture.log_in();
    fixture.provider.state().issuer_metadata["client_id_metadata_document_supported"] = true.into();
    fixture.log_in();
    let asked = fixture.provider.seen("/authorize");
    assert_eq!([asked[0].text("client_id"), asked[1].text("client_id")], ["registered", document]);
    assert_eq!(fixture.provider.seen("/token")[1].text("client_secret"), "");
}

#[test]
fn a_server_without_resource_metadata_is_its_own_issuer() {
    let fixture = Fixture::new();
    fixture.provider.state().resource_metadata = Value::Null;
    fixture.provider.state().issuer_metadata = Value::Null;
    let mut login = fixture.begin_login();
    assert!(login.url.starts_with(&format!("{}/authorize?", fixture.provider.origin)));
    login.paste(&redirect_from(&login.url).replace("&iss=", ""));
    assert_eq!(login.finish().status, 0);
}

#[test]
fn an_sse_server_shows_its_challenge_only_to_a_get() {
    let fixture = Fixture::new();
    fixture.provider.override_route("/mcp", |seen| {
        Some(if seen.head.method == "GET" {
            challenge(401, "scope=stream")
        } else {
            Response::empty(405)
        })
    });
    fixture.log_in();
    assert_eq!(fixture.provider.seen("/authorize")[0].text("scope"), "stream");
}

#[test]
fn what_cannot_be_logged_in_to_says_why() {
    let fixture = Fixture::new();
    fixture.provider.state().issuer_metadata["registration_endpoint"] = Value::Null;
    fixture.assert_login_fails("register an app with the provider");
    fixture.provider.answer_next("/.well-known/oauth-protected-resource/mcp", 1, 503, json!({}));
    fixture.assert_login_fails("try again later");
    fixture.provider.state().resource_metadata = Value::Null;
    fixture.provider.state().issuer_metadata = Value::Null;
    fixture.provider.answer_next("/mcp", 1, 200, json!({}));
    fixture.assert_login_fails("neither asks for a login");
    fixture.set_manual(json!({"flow": "client_credentials", "authorizeUrl": null}));
    fixture.assert_login_fails("needs no login");
    fixture.set_profile(json!({"upstream": {"command": "cat"}}));
    fixture.assert_login_fails("only a remote server");
}

#[test]
fn github_may_answer_with_a_form_and_slack_fails_with_status_200() {
    let fixture = Fixture::new();
    fixture.provider.answer_next(
        "/token",
        1,
        200,
        json!({"ok": false, "error": "bad_redirect_uri"}),
    );
    fixture.assert_login_fails("bad_redirect_uri");

    fixture.provider.answer_next(
        "/token",
        1,
        200,
        json!({"ok": true, "access_token": "xoxp-1", "token_type": "user"}),
    );
    assert_contains(fixture.log_in().stdout, "until the server rejects it");
    let tokens = fixture.stored("tokens.json");
    assert_eq!((&tokens["refresh_token"], &tokens["expires_at"]), (&json!(""), &json!(0)));

    let form = "access_token=gho_1&scope=repo%2Cgist&token_type=bearer&expires_in=28800&refresh_token=ghr_1";
    fixture.provider.override_route("/token", move |_| {
        Some(Response::new(200, "application/x-www-form-urlencoded; charset=utf-8", form))
    });
    fixture.log_in();
    assert_eq!(fixture.stored("tokens.json")["access_token"], "gho_1");
    assert_ne!(fixture.stored("tokens.json")["expires_at"], 0);
    assert_eq!(fixture.provider.seen("/token")[0].head.field("accept"), Some("application/json"));
}

#[test]
fn the_device_flow_polls_until_the_user_has_answered() {
    let fixture = Fixture::new();
    // GitHub sends this with status 200.
    fixture.provider.answer_next("/token", 1, 200, json!({"error": "authorization_pending"}));
    let finished = fixture.scratch.run(&["login", "wiki", "--device"]);
    assert_eq!(finished.status, 0, "{}", finished.stderr);
    assert_contains(&finished.stdout, "WXYZ-1234");
    assert_contains(&finished.stdout, "https://provider.test/activate");
    assert!(!finished.stdout.contains(MARK));
    assert_eq!(fixture.provider.grants("urn:ietf:params:oauth:grant-type:device_code").len(), 2);
    fixture.relay().works();
}

#[test]
fn the_device_flow_ends_when_it_is_denied_or_expires() {
    let fixture = Fixture::new();
    let log_in = || fixture.scratch.run(&["login", "wiki", "--device"]).stderr;
    fixture.set_manual(json!({"deviceUrl": format!("{}/device", fixture.provider.issuer)}));
    fixture.provider.answer_next("/token", 1, 400, json!({"error": "access_denied"}));
    assert_contains(log_in(), "access_denied");

    // After `slow_down`, the next poll would come too late.
    let grant = json!({"device_code": "d", "user_code": "u", "verification_uri": "https://provider.test/", "interval": 1, "expires_in": 6});
    fixture.provider.answer_next("/device", 1, 200, grant);
    fixture.provider.override_route("/token", |_| Some(reply(400, json!({"error": "slow_down"}))));
    assert_contains(log_in(), "the code expired");
    assert_eq!(fixture.provider.seen("/token").len(), 2);

    fixture.set_manual(json!({}));
    fixture.provider.state().issuer_metadata["device_authorization_endpoint"] = Value::Null;
    assert_contains(log_in(), "`deviceUrl`");
}

#[test]
fn a_login_that_fails_leaves_the_last_one_whole() {
    let fixture = Fixture::logged_in();
    let files = || ["tokens.json", "oauth2-discovery.json"].map(|name| fixture.stored(name));
    let before = files();
    fixture.provider.answer_next("/token", 1, 400, json!({"error": "invalid_grant"}));
    assert_eq!(fixture.try_login().status, 2);
    assert_eq!(files(), before);
}

#[test]
fn logout_deletes_and_revokes_and_reaches_a_running_relay() {
    let fixture = Fixture::logged_in();
    let refresh_token = fixture.stored("tokens.json")["refresh_token"].clone();
    let mut relay = fixture.relay();
    relay.works();
    assert_contains(fixture.scratch.run(&["logout", "wiki"]).stdout, "has revoked");
    assert_eq!(fixture.provider.seen("/revoke")[0].fields["token"], refresh_token);
    assert!(
        !fixture.file("tokens.json").exists() && !fixture.file("oauth2-discovery.json").exists()
    );
    // The mock goes on accepting the access token, so only the relay can stop using it.
    until(|| relay.peer.request("ping", json!({})).get("error").is_some());

    let again = fixture.scratch.run(&["logout", "wiki"]);
    assert_eq!((again.status, again.stdout.trim()), (0, "No login was stored."));
    fixture.log_in();
    fixture.provider.answer_next("/revoke", 1, 500, json!({}));
    assert_eq!(fixture.scratch.run(&["logout", "wiki"]).status, 0);
    assert!(!fixture.file("tokens.json").exists());
}
