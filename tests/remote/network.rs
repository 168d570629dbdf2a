//! Proxies, private CAs and client certificates.

use super::*;
use crate::common::assert_contains;
use crate::web::{Identity, Proxy};

const ON_LOOPBACK: &str = "https://localhost";

fn tls_server(host: &str, clients_of: Option<&Identity>) -> Server {
    Server::start(Some(Identity::authority("ca").issue(host).server_config(clients_of)))
}

/// Writes the files as Notepad saves them.
fn write_pem_files(scratch: &Scratch, _: &mut Command) {
    let (ca, other) = (Identity::authority("ca"), Identity::authority("other"));
    for (name, pem) in [
        ("ca", ca.certificate_pem()),
        ("other", other.certificate_pem()),
        ("cert", ca.issue("client").certificate_pem()),
        ("key", ca.issue("client").key_pem()),
        ("wrong-key", other.key_pem()),
    ] {
        let text = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
        scratch.write(&format!("home/profiles/{name}.pem"), text);
    }
}

fn tls(files: Value) -> Value {
    json!({"upstream": {"tls": files}})
}

#[test]
fn traffic_takes_the_connect_proxy_and_trusts_the_private_ca() {
    for (profile, system_file) in [
        (json!({}), "ca"),
        (tls(json!({"caFile": "other.pem"})), "ca"),
        (tls(json!({"caFile": "ca.pem"})), "other"),
    ] {
        let (server, proxy) = (tls_server("mcp.test", None), Proxy::start());
        let tunnel = format!("CONNECT mcp.test:{} ", server.port);
        let fixture = Fixture::build(server, "https://mcp.test", profile, |scratch, command| {
            write_pem_files(scratch, command);
            command.env("HTTPS_PROXY", proxy.url.replace("//", "//me:p%40ss@"));
            command.env("SSL_CERT_FILE", scratch.path(&format!("home/profiles/{system_file}.pem")));
        });
        let mut fixture = fixture.opened();
        let long = "x".repeat(100_000);
        let call = fixture.call(&long);
        assert_eq!(call.header("proxy-authorization"), None);
        echo(call);
        assert_eq!(fixture.text(), long);
        let head = proxy.heads.lock().unwrap().remove(0);
        assert!(head.starts_with(&tunnel) && head.contains("Basic bWU6cEBzcw=="), "{head}");
    }
}

#[test]
fn plain_http_takes_its_proxy_except_to_loopback() {
    for (host, is_proxied) in [("http://mcp.test", true), ("http://localhost", false)] {
        let proxy = Proxy::start();
        let fixture = Fixture::build(Server::start(None), host, json!({}), |_, command| {
            command.env("http_proxy", &proxy.url);
        });
        fixture.opened().assert_works();
        assert_eq!(!proxy.heads.lock().unwrap().is_empty(), is_proxied);
    }
}

#[test]
fn a_client_certificate_is_shown() {
    let server = tls_server("localhost", Some(&Identity::authority("ca")));
    let files = json!({"caFile": "ca.pem", "certFile": "cert.pem", "keyFile": "key.pem"});
    Fixture::build(server, ON_LOOPBACK, tls(files), write_pem_files).opened().assert_works();
}

#[test]
fn a_tls_failure_names_its_remedy() {
    let ca = Identity::authority("ca");
    for (server, files, remedy) in [
        (tls_server("localhost", None), json!({}), "caFile"),
        (tls_server("localhost", None), json!({"caFile": "other.pem"}), "caFile"),
        (tls_server("other.test", None), json!({"caFile": "ca.pem"}), "host name"),
        (tls_server("localhost", Some(&ca)), json!({"caFile": "ca.pem"}), "certFile"),
    ] {
        let mut fixture = Fixture::build(server, ON_LOOPBACK, tls(files), write_pem_files);
        fixture.greet();
        assert_contains(fixture.error(), remedy);
        assert!(fixture.server.is_untouched());
    }
}

#[test]
fn unusable_files_stop_the_start() {
    for (files, cause) in [
        (json!({"certFile": "cert.pem", "keyFile": "wrong-key.pem"}), "wrong-key.pem as the key"),
        (json!({"caFile": "key.pem"}), "holds no certificate"),
        (json!({"caFile": "absent.pem"}), "absent.pem"),
    ] {
        let mut fixture =
            Fixture::build(Server::start(None), ON_LOOPBACK, tls(files), |s, command| {
                write_pem_files(s, command);
                command.stderr(std::fs::File::create(s.path("stderr")).unwrap());
            });
        assert_eq!(fixture.process.wait(), 2);
        assert_contains(std::fs::read_to_string(fixture.scratch.path("stderr")).unwrap(), cause);
    }
}

#[cfg(unix)]
#[test]
fn a_refusal_during_an_upload_is_heard() {
    let mut profile = tls(json!({"caFile": "ca.pem"}));
    profile["auth"] = json!({"tokenCommand": {"command": "echo", "args": ["the-same"]}});
    for (server, host) in
        [(Server::start(None), "http://127.0.0.1"), (tls_server("localhost", None), ON_LOOPBACK)]
    {
        let mut fixture = Fixture::build(server, host, profile.clone(), write_pem_files).opened();
        fixture.assert_works();
        fixture.begin_call(&" ".repeat(web::LONGEST_BODY as usize));
        for status in [401, 413] {
            let head = format!("HTTP/1.1 {status} No\r\nContent-Length: 0\r\n\r\n");
            fixture.server.expect("POST").write(&head);
        }
        assert_contains(fixture.error(), "too large");
    }
}
