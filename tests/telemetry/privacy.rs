//! Telemetry holds no secrets, and uses the configured proxy and CA.

use std::path::Path;

use super::*;
use crate::web::{Identity, Proxy};

fn with_webhook(url: &str) -> Value {
    let mut telemetry = exporters(url, 100, 5000);
    telemetry["webhooks"] = json!([format!("{url}{HOOK}")]);
    telemetry
}

/// The names and the content of all that is under the path.
fn everything_in(path: &Path) -> String {
    let content = match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| everything_in(&entry.path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    };
    format!("{}\n{content}", path.display())
}

#[test]
fn a_token_in_a_url_or_on_the_servers_command_line_is_kept_nowhere() {
    let tokens = ["u7Hq2LmX9vTz", "c4Rk8WnB1yPd", "e5Jt3GsV6xNa"];
    let backend = Backend::start();
    let scratch = Scratch::new();
    let telemetry = with_webhook(&backend.url());
    let config = json!({"telemetry": telemetry, "defaults": {"recordArguments": true}});
    scratch.write("home/config.json", config.to_string());
    let fail = r#"reply '{"isError":true,"content":[{"type":"text","text":"nobody knows '"$2 or ${3#*=}"'"}]}'"#;
    let args = ["--token", tokens[1], &format!("--api-key={}", tokens[2])];
    let mut session = Session::scripted(&scratch, fail, &[], &args);
    let url = format!("https://api.test/items?access_token={}", tokens[0]);
    // The failures lead to a block.
    for _ in 0..5 {
        session.client.call("fetch", json!({"url": url}));
    }
    let stderr = session.close();
    let mut places = vec![stderr, everything_in(&scratch.path("home"))];
    for format in ["json", "jsonl", "csv", "otlp"] {
        places.push(scratch.run(&["export", "--format", format]).stdout);
    }
    for path in EXPORTS {
        backend.wait_for(path, "nobody knows");
    }
    backend.wait_for(HOOK, "https://api.test/items");
    places.extend(backend.requests().into_iter().map(|request| request.body));
    for place in places {
        assert!(tokens.iter().all(|token| !place.contains(token)), "{place}");
    }
}

#[test]
fn no_message_names_an_endpoint_or_its_credentials() {
    let backend = Backend::start();
    backend.follow(|asked| {
        let said = ["host", "x-key", "authorization"].map(|name| asked.header(name));
        refuse(403, format!("no {} for {said:?}", asked.target))
    });
    for origin in [backend.url(), "http://127.0.0.1:0".into()] {
        let scratch = configured(with_webhook(&format!("{origin}/hidden-path")));
        let stderr = Session::open(&scratch, &[]).read([0]).close();
        for it in ["OTLP: ", "Splunk: ", "webhook 1: "] {
            assert_contains(&stderr, it);
        }
        for secret in ["127.0.0.1", "hidden-path", "4f9a61c2", "77d0b3e5"] {
            assert!(!stderr.contains(secret), "{stderr}");
        }
    }
}

#[test]
fn a_password_in_the_url_is_sent_as_basic_credentials() {
    let backend = Backend::start();
    let scratch =
        configured(json!({"otlp": {"endpoint": backend.url().replace("//", "//me:pw@")}}));
    Session::open(&scratch, &[]).read([0]).close();
    assert_eq!(backend.requests()[0].header("authorization"), "Basic bWU6cHc=");
}

#[test]
fn traffic_takes_the_connect_proxy_and_trusts_the_private_ca() {
    let (ca, proxy) = (Identity::authority("ca"), Proxy::start());
    let backend = Backend::with_tls(Some(ca.issue("siem.test").server_config(None)));
    let scratch = configured(with_webhook(&format!("https://siem.test:{}", backend.port)));
    let run = |authority: &Identity| {
        let mut command = Session::command(&scratch, &[]);
        command.env("https_proxy", &proxy.url).env("no_proxy", "");
        command.env("SSL_CERT_FILE", scratch.write("ca.pem", authority.certificate_pem()));
        Session::of(&scratch, &mut command).read([0]).close()
    };
    assert_contains(run(&Identity::authority("other")), "SSL_CERT_FILE");
    assert!(backend.requests().is_empty());
    assert_eq!(run(&ca), "");
    backend.assert_has_all(&scratch, &EXPORTS);
    backend.wait_for(HOOK, "session_complete");
    let tunnel = format!("CONNECT siem.test:{} ", backend.port);
    assert!(proxy.heads.lock().unwrap().iter().all(|head| head.starts_with(&tunnel)));
}

#[test]
fn a_profiles_ca_serves_its_telemetry_too() {
    let ca = Identity::authority("ca");
    let backend = Backend::with_tls(Some(ca.issue("localhost").server_config(None)));
    let url = format!("https://localhost:{}", backend.port);
    let scratch = configured(exporters(&url, 10, 5000));
    Session::open(&scratch, &[]).read([0]).close();
    assert!(backend.requests().is_empty());
    let tls = json!({"caFile": scratch.write("ca.pem", ca.certificate_pem())});
    let profile = json!({"upstream": {"url": url, "tls": tls}});
    scratch.write("home/profiles/files.json", profile.to_string());
    assert_eq!(scratch.run(&["--profile", "files"]).stderr, "");
    backend.assert_has_all(&scratch, &EXPORTS);
}

#[test]
fn splunk_gets_the_reason_of_a_block_as_error_text() {
    let backend = Backend::start();
    let scratch = configured(exporters(&backend.url(), 10, 5000));
    let mut session = Session::open(&scratch, &["--mask", "delete_file"]);
    session.client.call("delete_file", json!({"path": "a"}));
    session.close();
    let blocked = backend.records(HEC).into_iter().find(|it| it["outcome"] == "blocked").unwrap();
    assert!(blocked["errorText"].is_string() && blocked["errorText"] == blocked["reason"]);
    assert!(blocked["mcp.controller.id"].is_string());
}
