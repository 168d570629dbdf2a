//! What balancers, proxies and unusual servers add to the protocol.

use std::sync::mpsc::Sender;

use mcp_guardian::config::{Home, Selection, UpstreamConfig};
use mcp_guardian::protocol::{Frame, RequestId};
use mcp_guardian::upstream::{Listener, ServerExit, remote};

use super::*;
use crate::common::assert_contains;

const COOKIE: &str = "x7Kq2mVw9Lr4Tz8Bn3Yd";

impl Fixture {
    /// Answers a call with these cookies, and returns the ones that came with it.
    #[track_caller]
    fn trade_cookies(&mut self, cookies: &[&str]) -> Option<String> {
        let call = self.call(&cookies.len().to_string());
        let (sent, reply) = (call.header("cookie").map(String::from), echo_of(&call));
        let lines: Vec<_> = cookies.iter().map(|cookie| format!("Set-Cookie: {cookie}")).collect();
        call.respond(200, &lines.iter().map(String::as_str).collect::<Vec<_>>(), reply);
        self.text();
        sent
    }
}

#[test]
fn a_balancers_cookie_comes_back_with_every_request_of_the_session() {
    let mut fixture = Fixture::new();
    fixture.greet();
    fixture.server.expect("initialize").respond(307, &["Location: /mcp", "Set-Cookie: a=1"], "");
    let initialize = fixture.server.expect("initialize");
    assert_eq!(initialize.header("cookie"), Some("a=1"));
    let reply = result(&initialize, welcome());
    let cookie = "Set-Cookie: AWSALB=b/2+=; Expires=Fri, 01 Jan 2100 00:00:00 GMT; Path=/";
    initialize.respond(200, &[JSON, "Mcp-Session-Id: s1", cookie], reply);
    for (method, status) in [("notifications/initialized", 202), ("GET", 405)] {
        let asked = fixture.server.expect(method);
        assert_eq!(asked.header("cookie"), Some("a=1; AWSALB=b/2+="));
        asked.respond(status, &[], "");
    }
    fixture.client.message();
    fixture.trade_cookies(&["AWSALB=3", "a=; Max-Age=0", "name=é", "elsewhere=4; Path=/other"]);
    fixture.client.close();
    assert_eq!(fixture.server.expect("DELETE").header("cookie"), Some("AWSALB=3"));
}

#[test]
fn cookies_join_those_of_the_profile_and_are_bounded() {
    let mut fixture =
        Fixture::with(json!({"upstream": {"headers": {"Cookie": "mine=1"}}})).opened();
    assert_eq!(fixture.trade_cookies(&["mine=2", "route=3"]).unwrap(), "mine=1");
    let many: Vec<_> = (0..200).map(|n| format!("c{n}=v")).collect();
    let many: Vec<_> = many.iter().map(String::as_str).collect();
    assert_eq!(fixture.trade_cookies(&many[..100]).unwrap(), "mine=1; route=3");
    fixture.trade_cookies(&many[100..]);
    let sent = fixture.trade_cookies(&[&format!("huge={}", "x".repeat(5000))]).unwrap();
    assert!(sent.split("; ").count() == 51 && sent.ends_with("c199=v"), "{sent}");
    assert_eq!(fixture.trade_cookies(&[]).unwrap(), sent);
}

#[test]
fn an_echoed_cookie_reaches_no_error_and_no_file() {
    let mut fixture = Fixture::new().opened();
    fixture.trade_cookies(&[&format!("route={COOKIE}")]);
    let text = format!("no node {COOKIE} here");
    let challenge = format!("WWW-Authenticate: Bearer error_description=\"{text}\"");
    for status in [200, 401, 422, 502] {
        let call = fixture.call(&status.to_string());
        let body = match status {
            422 => error(&call.json()["id"], -32000, &text).to_string(),
            _ => text.clone(),
        };
        call.respond(status, &[&challenge], body);
        assert_contains(fixture.error(), "no node [REDACTED] here");
    }
    fixture.client.close();
    fixture.server.expect("DELETE").respond(200, &[], "");
    fixture.process.wait();
    let files = std::fs::read_dir(fixture.scratch.path("home/state/remote")).unwrap();
    let files = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    let written = String::from_utf8_lossy(&files.flatten().collect::<Vec<_>>()).into_owned();
    assert!(written.contains("no node") && !written.contains(COOKIE), "{written}");
}

#[test]
fn compression_is_declined_and_named_if_it_comes_all_the_same() {
    let profile = json!({"upstream": {"headers": {"Accept-Encoding": "gzip"}}});
    for mut fixture in [Fixture::new().opened(), Fixture::with(profile).opened()] {
        for media_type in [JSON, "Content-Type: text/event-stream"] {
            let call = fixture.call(media_type);
            assert_eq!(call.header("accept-encoding"), Some("identity"));
            call.respond(200, &[media_type, "Content-Encoding: gzip"], "\u{1f}packed");
            let error = fixture.error();
            assert!(error.contains("compressed") && !error.contains("packed"), "{error}");
        }
        fixture.assert_works();
    }
}

#[test]
fn json_lines_are_delivered_as_they_arrive() {
    let mut fixture = Fixture::with(json!({"governance": {"maxMessageBytes": 2000}})).opened();
    for media_type in ["application/json", "application/x-ndjson"] {
        let mut call = fixture.call(media_type);
        call.write(&format!("HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\n"));
        call.write("Transfer-Encoding: chunked\r\n\r\n");
        // Together the lines are larger than one message may be.
        for text in ["a", "b", "c"].map(|letter| letter.repeat(1000)) {
            call.chunk(&format!("\n{}\r\n", log(&text)));
            assert_eq!(fixture.client.message(), log(&text));
        }
        call.chunk(&echo_of(&call).to_string());
        call.end();
        assert_eq!(fixture.text(), media_type);
    }
}

#[test]
fn a_handshake_does_not_wait_for_the_end_of_its_json_lines() {
    let mut fixture = Fixture::new();
    fixture.greet();
    let mut initialize = fixture.server.expect("initialize");
    let reply = result(&initialize, welcome());
    initialize.write(&format!("HTTP/1.1 200 OK\r\n{JSON}\r\n\r\n{}\n{reply}\n", log("starting")));
    fixture.server.expect("notifications/initialized");
}

#[test]
fn one_message_may_still_span_lines() {
    let mut fixture = Fixture::new().opened();
    let call = fixture.call("pretty");
    let reply = format!("\n{:#}\n", echo_of(&call));
    call.respond(200, &[JSON], reply);
    assert_eq!(fixture.text(), "pretty");

    let call = fixture.call("ragged");
    let (id, inner) = (call.json()["id"].take(), json!({"type": "text", "text": "ragged"}));
    let reply =
        format!("{{\"jsonrpc\":\"2.0\",\"result\":{{\"content\":[\n{inner}\n]}},\"id\":{id}}}");
    call.respond(200, &[JSON], reply);
    assert_eq!(fixture.text(), "ragged");
}

#[test]
fn a_declared_sse_server_is_reached_however_it_refuses_a_post() {
    let opening_a_stream = |mut post: Asked| {
        post.begin_events();
        post.chunk("event: endpoint\ndata: /unused\n\n");
        post.wait_for_close();
    };
    let refusals: [(&str, &dyn Fn(Asked)); 7] = [
        ("http", &|post| post.respond(403, &[], "Forbidden")),
        ("sse", &|post| post.respond(403, &[JSON], r#"{"message":"No such route"}"#)),
        ("sse", &|post| post.respond(401, &[], "")),
        ("sse", &|post| post.respond(501, &[], "")),
        ("sse", &|post| post.respond(200, &[], "<html></html>")),
        ("sse", &opening_a_stream),
        ("sse", &drop),
    ];
    for (transport, refuse) in refusals {
        let mut fixture = Fixture::with(json!({"upstream": {"transport": transport}}));
        fixture.greet();
        refuse(fixture.server.expect("initialize"));
        let mut stream = fixture.server.expect("GET");
        stream.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n");
        stream.write("Set-Cookie: route=1\r\n\r\nevent: endpoint\ndata: /messages\n\n");
        let initialize = fixture.server.expect("initialize");
        assert_eq!(
            (&*initialize.target, initialize.header("cookie")),
            ("/messages", Some("route=1"))
        );
        stream.write(&event(&result(&initialize, welcome())));
        initialize.respond(202, &[], "");
        assert_eq!(fixture.client.message()["result"], welcome());
    }
}

#[test]
fn a_server_that_is_declared_as_sse_may_speak_streamable_http_or_refuse_both() {
    let profile = json!({"upstream": {"transport": "sse"}});
    Fixture::with(profile.clone()).opened().assert_works();
    let mut fixture = Fixture::with(profile);
    fixture.greet();
    fixture.server.expect("initialize").respond(403, &[], "not for you");
    fixture.server.expect("GET").respond(403, &[], "");
    assert_contains(fixture.error(), "not for you");
}

/// Reports each message and each failure that a connection hands on.
struct Recorder(Sender<String>);

impl Listener for Recorder {
    fn receive(&self, frame: Frame<'_>) {
        let (Frame::Whole(bytes) | Frame::Oversized(bytes)) = frame;
        let _ = self.0.send(String::from_utf8_lossy(bytes).into());
    }

    fn fail(&self, id: &RequestId, reason: &str) {
        let _ = self.0.send(format!("{id} failed: {reason}"));
    }

    fn flush(&self) {}

    fn ended(&self, _: ServerExit) {}
}

/// Opens a connection without a session above it, as the gateway does for each of its sessions.
fn connect(
    server: &Server,
    scratch: &Scratch,
) -> (Box<dyn mcp_guardian::upstream::Upstream>, Receiver<String>) {
    let url = Some(format!("http://127.0.0.1:{}/mcp", server.port));
    let home = Home::at(&scratch.path("home")).unwrap();
    let settings = Selection { url, ..Selection::default() }.settings(&home).unwrap();
    let UpstreamConfig::Remote(upstream) = &settings.upstream else { panic!("not remote") };
    let (sender, heard) = channel();
    (remote::connect(&settings, upstream, Arc::new(Recorder(sender))).unwrap(), heard)
}

fn request(id: Value, method: &str) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method}))
}

#[test]
fn connections_to_one_server_share_no_cookies() {
    let (server, scratch) = (Server::start(None), Scratch::new());
    let connections = [connect(&server, &scratch), connect(&server, &scratch)];
    for (number, wanted) in [(0, None), (1, None), (0, Some("user=0")), (1, Some("user=1"))] {
        let (connection, heard) = &connections[number];
        connection.send(&request(json!(1), "ping")).unwrap();
        let ping = server.expect("ping");
        assert_eq!(ping.header("cookie"), wanted);
        let reply = result(&ping, json!({}));
        ping.respond(200, &[JSON, &format!("Set-Cookie: user={number}")], reply);
        heard.recv_timeout(TIMEOUT).unwrap();
    }
}

#[test]
fn an_id_that_is_echoed_as_a_string_answers_its_request() {
    let (server, scratch) = (Server::start(None), Scratch::new());
    let (connection, heard) = connect(&server, &scratch);
    let next = || heard.recv_timeout(TIMEOUT).unwrap();
    let quoted = json!({"jsonrpc": "2.0", "id": "7", "result": welcome()});
    // The ping is held back until the handshake has ended, and so until any report of its failure.
    connection.send(&(request(json!(7), "initialize") + &request(json!(8), "ping"))).unwrap();
    server.expect("initialize").respond(200, &[JSON, "Mcp-Session-Id: s1"], &quoted);
    let ping = server.expect("ping");
    assert_eq!(ping.header("mcp-protocol-version"), Some("2025-06-18"));
    // An error that has the request's id is no proof of a lost session.
    ping.respond(404, &[JSON], error(&json!("8"), -32000, "no such page"));
    answer(server.expect("ping"), json!({}));
    assert_eq!(next(), quoted.to_string());
    assert_contains(next(), r#""id":8,"error""#);

    // A request whose id is that very string comes first.
    connection.send(&request(json!(7), "ping")).unwrap();
    let numbered = server.expect("ping");
    connection.send(&request(json!("7"), "ping")).unwrap();
    server.expect("ping").respond(200, &[JSON], &quoted);
    assert_eq!(next(), quoted.to_string());
    drop(numbered);
    assert!(next().starts_with("7 failed"));
}
