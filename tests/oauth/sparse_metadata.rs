//! Issuers whose metadata leaves something out, as that of Microsoft Entra ID does.

use mcp_guardian::base::encoding::base64;
use mcp_guardian::http::server::Response;

use super::*;
use crate::provider::{challenge, reply};

/// Entra has only OpenID metadata, which lists neither PKCE nor registration. It takes an http
/// redirect only to `localhost`, and refuses a `resource` that is not the API's identifier.
fn entra(tenant_metadata: &'static str, named_tenant: &str) -> Fixture {
    let fixture = Fixture::new();
    let (host, mut state) = (&fixture.provider.issuer, fixture.provider.state());
    let path = tenant_metadata.strip_suffix("/.well-known/openid-configuration").unwrap();
    state.resource_metadata["authorization_servers"] = json!([format!("{host}{path}")]);
    state.issuer_path = tenant_metadata;
    state.issuer_metadata = json!({
        "issuer": format!("{host}/{named_tenant}/v2.0"),
        "authorization_endpoint": format!("{host}/authorize"),
        "token_endpoint": format!("{host}/token"),
        "token_endpoint_auth_methods_supported": ["client_secret_post", "private_key_jwt", "client_secret_basic"],
        "scopes_supported": ["openid", "profile", "email", "offline_access"],
    });
    drop(state);
    fixture.provider.override_route("/authorize", |seen| {
        let (redirect, state) = (seen.text("redirect_uri"), seen.text("state"));
        if !redirect.starts_with("http://localhost:") {
            return Some(Response::text(400, "AADSTS50011"));
        }
        let refusal = format!("{redirect}?error=invalid_target&state={state}");
        seen.fields.get("resource").map(|_| Response::empty(302).with("Location", &refusal))
    });
    fixture
}

fn entra_recipe() -> Value {
    let example: Value =
        serde_json::from_str(include_str!("../../docs/examples/entra.json")).unwrap();
    example["auth"].clone()
}

#[test]
fn the_recipe_for_entra_logs_in_with_pkce() {
    let fixture = entra("/7f3a/v2.0/.well-known/openid-configuration", "7f3a");
    fixture.assert_login_fails("`clientId`");
    let without = |key: &str| {
        let mut auth = entra_recipe();
        auth["oauth2"].as_object_mut().unwrap().remove(key).unwrap();
        fixture.set_auth(auth);
    };
    without("callbackHost");
    assert_contains(fixture.begin_login().line_that_starts("If the provider"), "`callbackHost`");
    without("extraParams");
    fixture.assert_login_fails("`extraParams`");

    fixture.set_auth(entra_recipe());
    fixture.log_in();
    let asked = fixture.provider.seen("/authorize").pop().unwrap();
    assert_eq!(asked.text("code_challenge_method"), "S256");
    fixture.provider.state().access.clear();
    fixture.relay().works();

    fixture.provider.state().issuer_metadata["code_challenge_methods_supported"] = json!(["plain"]);
    assert_contains(fixture.try_login().stderr, "PKCE");
}

#[test]
fn entras_issuer_for_all_tenants_is_a_template() {
    let fixture = entra("/organizations/v2.0/.well-known/openid-configuration", "{tenantid}");
    let mut auth = entra_recipe();
    fixture.set_auth(auth.clone());
    fixture.assert_login_fails("on a terminal");
    auth["oauth2"]["issuer"] = fixture.provider.state().issuer_metadata["issuer"].clone();
    fixture.set_auth(auth);
    fixture.log_in();
}

#[test]
fn an_issuer_that_does_not_list_pkce_gets_no_registration() {
    let fixture = Fixture::new();
    fixture.provider.state().issuer_metadata["code_challenge_methods_supported"] = Value::Null;
    fixture.assert_login_fails("PKCE");
    assert!(fixture.provider.seen("/register").is_empty());
}

#[test]
fn a_refused_redirect_names_the_callback_host() {
    let fixture = Fixture::new();
    fixture.provider.override_route("/register", |seen| {
        let is_name = seen.fields["redirect_uris"][0].as_str()?.starts_with("http://localhost:");
        (!is_name).then(|| reply(400, json!({"error": "invalid_redirect_uri"})))
    });
    fixture.assert_login_fails("`callbackHost`");
    let set_host = |host: &str| {
        fixture.set_auth(json!({"oauth2": {"flow": "authorization_code", "callbackHost": host}}));
    };
    set_host("example.com");
    fixture.assert_login_fails("callbackHost");

    // A browser may take `localhost` for either address.
    set_host("localhost");
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for address in ["127.0.0.1"].into_iter().chain(has_ipv6.then_some("[::1]")) {
        let login = fixture.begin_login();
        get(&redirect_from(&login.url).replacen("localhost", address, 1));
        assert_eq!(login.finish().status, 0);
    }
}

#[test]
fn the_profile_may_name_the_registration_endpoint() {
    let fixture = Fixture::new();
    let url = fixture.provider.state().issuer_metadata["registration_endpoint"].take();
    fixture.assert_login_fails("`registrationUrl`");
    fixture.set_auth(json!({"oauth2": {"flow": "authorization_code", "registrationUrl": url}}));
    fixture.log_in();

    fixture.provider.state().seen.clear();
    fixture.set_manual(json!({"clientId": null, "clientSecret": null, "registrationUrl": url}));
    fixture.log_in();
    let paths: Vec<_> =
        fixture.provider.state().seen.drain(..).map(|seen| seen.head.path).collect();
    assert_eq!(paths, ["/register", "/authorize", "/token"]);
    fixture.provider.state().access.clear();
    fixture.relay().works();
}

#[test]
fn a_client_authenticates_by_basic_where_the_metadata_lists_no_method() {
    let fixture = Fixture::logged_in();
    let registered = &fixture.provider.seen("/register")[0];
    assert_eq!(registered.text("token_endpoint_auth_method"), "client_secret_basic");
    fixture.provider.state().access.clear();
    fixture.relay().works();
    fixture.scratch.run(&["logout", "wiki"]);
    let mut oauth = json!({"clientId": "mine", "clientSecret": "own"});
    fixture.set_auth(json!({"oauth2": oauth}));
    fixture.relay().works();
    let requests = [fixture.provider.seen("/revoke"), fixture.provider.seen("/token")].concat();
    assert_eq!(requests.len(), 4);
    for seen in &requests {
        assert!(seen.authorization().is_some() && seen.text("client_secret").is_empty());
    }
    assert_eq!(requests[3].authorization().unwrap(), format!("Basic {}", base64(b"mine:own")));

    fixture.provider.override_route("/token", |seen| {
        seen.authorization().map(|_| reply(401, json!({"error": "invalid_client"})))
    });
    assert_contains(fixture.relay().error(), "`clientAuthMethod`");
    oauth["clientAuthMethod"] = "post".into();
    fixture.set_auth(json!({"oauth2": oauth}));
    fixture.relay().works();
}

#[test]
fn a_stored_login_that_names_no_method_goes_on_posting_its_secret() {
    let fixture = Fixture::logged_in();
    let mut registration = fixture.stored("oauth2-discovery.json");
    registration["token_endpoint_auth_method"] = "".into();
    fixture.scratch.write("home/state/wiki/oauth2-discovery.json", registration.to_string());
    fixture.provider.state().access.clear();
    fixture.relay().works();
    let refresh = &fixture.provider.grants("refresh_token")[0];
    assert_eq!(refresh.fields["client_secret"], registration["client_secret"]);
}

#[test]
fn the_profiles_scopes_are_sent_as_given() {
    let fixture = Fixture::new();
    fixture.provider.state().issuer_metadata["scopes_supported"] = json!(["offline_access"]);
    fixture.set_auth(json!({"oauth2": {"flow": "authorization_code", "scopes": ["b", "a"]}}));
    fixture.log_in();
    assert_eq!(fixture.scratch.run(&["login", "wiki", "--device"]).status, 0);
    for path in ["/register", "/authorize", "/device"] {
        assert_eq!(fixture.provider.seen(path)[0].text("scope"), "b a");
    }
}

#[test]
fn a_login_finds_the_challenge_of_an_sse_server_that_forbids_a_post() {
    let fixture = Fixture::new();
    fixture.provider.override_route("/mcp", |seen| {
        let is_get = seen.head.method == "GET";
        Some(if is_get { challenge(401, "scope=stream") } else { Response::empty(403) })
    });
    fixture.log_in();
    assert_eq!(fixture.provider.seen("/authorize")[0].text("scope"), "stream");
    for seen in fixture.provider.seen("/mcp").iter().chain(&fixture.provider.seen("/token")) {
        assert_eq!(seen.head.field("accept-encoding"), Some("identity"));
    }
}
