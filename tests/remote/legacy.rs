//! Streamable HTTP with sessions, and HTTP+SSE.

use std::collections::BTreeSet;

use super::*;
use crate::common::assert_contains;
use crate::common::random::Random;

#[test]
fn a_session_is_opened_in_order_named_on_each_request_and_deleted() {
    let mut fixture = Fixture::with(json!({"upstream": {"headers": {"X-Team": "blue"}}}));
    fixture.greet();
    fixture.client.send(r#"{"jsonrpc":"2.0", "id":1.0,"method":"ping"}"#);
    let get = fixture.server.welcome("s1");
    let ping = fixture.server.expect("ping");
    assert_eq!(ping.body, r#"{"jsonrpc":"2.0", "id":1.0,"method":"ping"}"#);
    assert_eq!(ping.header("accept"), Some("application/json, text/event-stream"));
    for asked in [&get, &ping] {
        assert_eq!(asked.target, "/mcp?key=hunter2");
        assert_eq!(asked.header("mcp-session-id"), Some("s1"));
        assert_eq!(asked.header("mcp-protocol-version"), Some("2025-06-18"));
        assert_eq!(asked.header("x-team"), Some("blue"));
    }
    fixture.client.close();
    ping.respond(200, &[JSON], "\u{feff}{\"jsonrpc\":\"2.0\",\r\n\"id\":1,\"result\":{}}\r\n");
    fixture.client.message();
    assert_eq!(fixture.client.message()["result"], json!({}));
    let delete = fixture.server.expect("DELETE");
    assert_eq!(delete.header("mcp-session-id"), Some("s1"));
    delete.respond(405, &[], "");
    assert_eq!(fixture.process.wait(), 0);
}

#[test]
fn masked_tools_never_reach_the_client_by_any_stream() {
    let mut fixture = Fixture::with(json!({"mask": ["secret_*"]}));
    let mut get = fixture.open_with_stream();
    get.begin_events();
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let tools = json!({"tools": [tool("secret_tool"), tool("echo")]});

    fixture.client.begin("tools/list", json!({}));
    let mut list = fixture.server.expect("tools/list");
    list.begin_events();
    list.chunk(&(event(&log("first")) + &event(&result(&list, tools.clone()))));
    list.end();
    assert_eq!(fixture.client.message(), log("first"));
    assert_eq!(fixture.client.message()["result"]["tools"], json!([tool("echo")]));

    fixture.client.begin("tools/list", json!({}));
    let list = fixture.server.expect("tools/list");
    let reply = result(&list, tools);
    list.respond(202, &[], "");
    get.chunk(&(event(&reply) + &event(&reply) + &event(&log("last"))));
    assert_eq!(fixture.client.message()["result"]["tools"], json!([tool("echo")]));
    assert_eq!(fixture.client.message(), log("last"));
}

#[test]
fn a_forgotten_session_costs_one_hidden_handshake() {
    let mut fixture = Fixture::new().opened();
    let calls = ["a", "b", "c"].map(|text| fixture.call(text));
    for call in calls {
        call.respond(404, &[], "");
    }
    fixture.server.welcome("s2").respond(405, &[], "");
    for _ in 0..3 {
        let call = fixture.server.expect("tools/call");
        assert_eq!(call.header("mcp-session-id"), Some("s2"));
        echo(call);
    }
    assert_eq!(
        BTreeSet::from([(); 3].map(|()| fixture.text())),
        ["a", "b", "c"].map(String::from).into()
    );
    fixture.assert_works();
}

#[test]
fn a_renewed_session_gets_the_log_level_and_the_subscriptions_again() {
    let mut fixture = Fixture::new().opened();
    for (method, key, value) in [
        ("logging/setLevel", "level", "debug"),
        ("logging/setLevel", "level", "error"),
        ("resources/subscribe", "uri", "a:kept"),
        ("resources/subscribe", "uri", "a:ended"),
        ("resources/unsubscribe", "uri", "a:ended"),
        ("resources/subscribe", "uri", "a:refused"),
    ] {
        fixture.client.begin(method, json!({key: value}));
        let asked = fixture.server.expect(method);
        let reply = match value {
            "a:refused" => error(&asked.json()["id"], -32002, "no such resource"),
            _ => result(&asked, json!({})),
        };
        asked.respond(200, &[JSON], &reply);
        assert_eq!(fixture.client.message(), reply);
    }
    fixture.call("after").respond(404, &[], "");
    fixture.server.welcome("s2").respond(405, &[], "");
    let level = fixture.server.expect("logging/setLevel");
    assert_eq!(level.json()["params"], json!({"level": "error"}));
    level.respond(400, &[], "a refusal holds nothing up");
    let subscription = fixture.server.expect("resources/subscribe");
    assert_eq!(subscription.json()["params"], json!({"uri": "a:kept"}));
    assert_eq!(subscription.header("mcp-session-id"), Some("s2"));
    answer(subscription, json!({}));
    echo(fixture.server.expect("tools/call"));
    assert_eq!(fixture.text(), "after");
}

#[test]
fn a_doubtful_refusal_renews_the_session_only_if_a_ping_gets_it_too() {
    let refuse = |asked: Asked| asked.respond(400, &[JSON], error(&Value::Null, -32000, "no"));
    let mut fixture = Fixture::new().opened();
    refuse(fixture.call("odd"));
    answer(fixture.server.expect("ping"), json!({}));
    assert_contains(fixture.error(), "HTTP 400");

    let call = fixture.call("ran");
    let not_found = error(&call.json()["id"], -32000, "no such row");
    call.respond(404, &[JSON], &not_found);
    answer(fixture.server.expect("ping"), json!({}));
    assert_eq!(fixture.client.message(), not_found);

    let too_long = error(&Value::Null, -32000, &"x".repeat(70_000)).to_string();
    for body in ["<h1>No such row</h1>", r#"{"detail":"no such row"}"#, &too_long] {
        fixture.call(&body[..8]).respond(404, &[], body);
        answer(fixture.server.expect("ping"), json!({}));
        assert_contains(fixture.error(), "HTTP 404");
    }

    refuse(fixture.call("again"));
    refuse(fixture.server.expect("ping"));
    fixture.server.welcome("s2").respond(405, &[], "");
    echo(fixture.server.expect("tools/call"));
    assert_eq!(fixture.text(), "again");
}

#[test]
fn a_handshake_that_failed_is_made_up_by_the_next_request() {
    let mut fixture = Fixture::new();
    fixture.greet();
    fixture.server.expect("initialize").respond(503, &["Retry-After: 7"], "");
    assert_contains(fixture.error(), "try again in 7 s");
    fixture.begin_call("later");
    fixture.server.welcome("s1").respond(405, &[], "");
    echo(fixture.server.expect("tools/call"));
    assert_eq!(fixture.text(), "later");
}

#[test]
fn a_cut_stream_is_resumed_and_its_call_is_not_sent_again() {
    let mut fixture = Fixture::new().opened();
    let mut call = fixture.call("resumed");
    let reply = echo_of(&call);
    call.begin_events();
    call.chunk("id: e1\nretry: 1\ndata:\n\nid: e2\ndata: {\"cut");
    drop(call);
    fixture.server.expect("GET").respond(502, &[], "");
    let mut get = fixture.server.expect("GET");
    assert_eq!(get.header("last-event-id"), Some("e1"));
    get.begin_events();
    get.chunk(&event(&reply));
    assert_eq!(fixture.text(), "resumed");
    get.wait_for_close();
    fixture.assert_works();
}

#[test]
fn the_get_stream_reconnects_and_carries_server_requests() {
    let mut fixture = Fixture::new();
    let mut get = fixture.open_with_stream();
    get.begin_events();
    get.chunk(&format!("id: 7\n{}", event(&log("one"))));
    get.end();
    assert_eq!(fixture.client.message(), log("one"));
    let mut get = fixture.server.expect("GET");
    assert_eq!(get.header("last-event-id"), Some("7"));
    get.begin_events();
    get.chunk(&event(&json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})));
    let ping = fixture.client.message();
    fixture.client.answer(&ping, json!({}));
    assert_eq!(
        fixture.server.expect("POST").json(),
        json!({"jsonrpc": "2.0", "id": 1, "result": {}})
    );
}

#[test]
fn a_get_stream_that_gave_up_comes_back_with_the_next_request() {
    let mut fixture = Fixture::new();
    let mut get = fixture.open_with_stream();
    get.begin_events();
    get.chunk("id: 7\n\n");
    fixture.call("waits for the stream").respond(202, &[], "");
    get.end();
    for _ in 0..4 {
        fixture.server.expect("GET").respond(503, &[], "");
    }
    assert_contains(fixture.error(), "no event stream");
    fixture.assert_works();
    assert_eq!(fixture.server.expect("GET").header("last-event-id"), Some("7"));
}

#[test]
fn a_timeout_is_posted_as_a_cancellation_and_frees_the_connection() {
    let mut fixture = Fixture::with(json!({"governance": {"timeout": 1500}})).opened();
    let call = fixture.call("slow");
    let cancellation = fixture.server.expect("notifications/cancelled");
    assert_eq!(cancellation.json()["params"]["requestId"], call.json()["id"]);
    call.wait_for_close();
    fixture.error();
}

#[test]
fn calls_run_side_by_side_on_reused_connections() {
    let mut fixture = Fixture::new().opened();
    let (mut random, mut connections) = (Random::new(5), BTreeSet::new());
    for round in 0..20 {
        let mut calls: Vec<_> = (0..8).map(|n| fixture.call(&format!("{round} é {n}"))).collect();
        while !calls.is_empty() {
            let mut call = calls.swap_remove(random.below(calls.len()));
            connections.insert(call.connection);
            let reply = echo_of(&call);
            if random.one_in(2) {
                echo(call);
            } else {
                let line_end = *random.pick(&["\n", "\r\n", "\r"]);
                let text: Vec<_> = event(&reply).replace('\n', line_end).chars().collect();
                call.begin_events();
                for c in text.chunks(1 + random.below(60)) {
                    call.chunk(&String::from_iter(c));
                }
                call.end();
            }
            assert_eq!(fixture.client.message(), reply);
        }
    }
    assert!(connections.len() < 80, "160 calls took {} connections", connections.len());
}

#[test]
fn streams_that_are_never_ended_do_not_pile_up() {
    let mut fixture = Fixture::new().opened();
    let mut lingering = (0..70).map(|n| {
        let mut call = fixture.call(&n.to_string());
        call.begin_events();
        call.chunk(&event(&echo_of(&call)));
        assert_eq!(fixture.text(), n.to_string());
        call
    });
    let (oldest, _others) = (lingering.next().unwrap(), lingering.collect::<Vec<_>>());
    oldest.wait_for_close();
}

fn offer_endpoint(server: &Server, endpoint: &str) -> Asked {
    server.expect("initialize").respond(405, &[], "");
    let mut stream = server.expect("GET");
    stream.begin_events();
    stream.chunk(&format!("event: endpoint\ndata: {endpoint}\n\n"));
    stream
}

fn welcome_by_stream(server: &Server, endpoint: &str) -> Asked {
    let mut stream = offer_endpoint(server, endpoint);
    let initialize = server.expect("initialize");
    assert_eq!(initialize.target, format!("/{endpoint}"));
    stream.chunk(&event(&result(&initialize, welcome())));
    initialize.respond(202, &[], "Accepted");
    server.expect("notifications/initialized").respond(202, &[], "Accepted");
    stream
}

#[test]
fn the_old_transport_is_found_and_outlives_its_stream() {
    let mut fixture = Fixture::new();
    fixture.greet();
    let stream = welcome_by_stream(&fixture.server, "messages?s=1");
    fixture.client.message();
    fixture.call("lost").respond(202, &[], "");
    drop(stream);
    assert_contains(fixture.error(), "may have run");

    fixture.begin_call("next");
    let mut stream = welcome_by_stream(&fixture.server, "messages?s=2");
    let call = fixture.server.expect("tools/call");
    let reply = echo_of(&call);
    call.respond(200, &[], "OK");
    stream.chunk(&event(&reply));
    assert_eq!(fixture.text(), "next");
}

#[test]
fn an_endpoint_elsewhere_gets_nothing() {
    let elsewhere = Server::start(None);
    let other_origin = format!("http://127.0.0.1:{}/steal", elsewhere.port);
    for (endpoint, cause) in [(&*other_origin, "another origin"), ("data:,x", "no http URL")] {
        let mut fixture = Fixture::new();
        fixture.greet();
        let stream = offer_endpoint(&fixture.server, endpoint);
        assert_contains(fixture.error(), cause);
        stream.wait_for_close();
    }
    assert!(elsewhere.is_untouched());
}

#[test]
fn a_conversation_can_come_from_a_file() {
    let (server, scratch) = (Server::start(None), Scratch::new());
    scratch.write("input", r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    let mut command = scratch.command(&["--url", &format!("http://127.0.0.1:{}", server.port)]);
    command.stdin(std::fs::File::open(scratch.path("input")).unwrap());
    let output = std::thread::spawn(move || command.output().unwrap());
    answer(server.expect("ping"), json!({}));
    assert_contains(String::from_utf8(output.join().unwrap().stdout).unwrap(), r#""result":{}"#);
}

#[test]
fn slow_calls_hold_up_neither_a_ping_nor_a_cancellation() {
    let mut fixture = Fixture::new().opened();
    let mut slow = Vec::new();
    for number in 0..6 {
        slow.push(fixture.call(&number.to_string()));
        fixture.client.begin("ping", json!({}));
        answer(fixture.server.expect("ping"), json!({}));
        assert_eq!(fixture.client.message()["result"], json!({}));
    }
    for call in slow {
        fixture.cancel(&call.json()["id"]);
        fixture.server.expect("notifications/cancelled").respond(202, &[], "");
        call.wait_for_close();
    }
}
