//! Each failure gets one error at once, no second try, and leaves the connection usable.

use super::*;
use crate::common::assert_contains;

#[test]
fn a_call_that_may_have_run_is_answered_and_never_sent_again() {
    let ending_early = |mut call: Asked| {
        call.begin_events();
        call.end();
    };
    let cases: [(&dyn Fn(Asked), &str); 10] = [
        (&|call| call.respond(500, &["Content-Type: text/html"], "<h1>Oops</h1>"), "HTTP 500"),
        (&|call| call.respond(200, &[], "<html>Sign in</html>"), "not with an MCP answer"),
        (&|call| call.respond(200, &[JSON], "{}"), "not with an MCP answer"),
        (&|call| call.respond(202, &[], ""), "no event stream"),
        (&|call| call.respond(302, &["Location: /mcp"], ""), "a redirect"),
        (&|mut call| call.write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"), "broke off"),
        (&|call| call.respond(403, &[], "read-only"), "read-only"),
        (&|mut call| call.write("hello\r\n\r\n"), "may have run"),
        (&ending_early, "ended without an answer"),
        (&drop, "closed the connection"),
    ];
    let mut fixture = Fixture::new().opened();
    for (fail, cause) in cases {
        fail(fixture.call("the same call"));
        let error = fixture.error();
        assert_contains(&error, cause);
        assert!(!error.contains('<'), "{error}");
        echo(fixture.call(cause));
        assert_eq!(fixture.text(), cause);
    }
    assert_eq!(fixture.scratch.calls().len(), 2 * cases.len());
}

#[test]
fn an_unreachable_server_is_named_without_the_secrets_in_its_url() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Server { port: closed, requests: channel().1, gets: channel().1 };
    let mut fixture = Fixture::build(server, "http://127.0.0.1", json!({}), |_, _| {});
    fixture.greet();
    assert_contains(fixture.error(), &format!("cannot reach http://127.0.0.1:{closed}"));
    fixture.begin_call("a");
    assert_contains(fixture.error(), "that the server is running");
    fixture.client.close();
    assert_eq!(fixture.process.wait(), 0);
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_not_used() {
    let mut fixture = Fixture::new().opened();
    for round in 0..5 {
        let mut call = fixture.call(&round.to_string());
        let body = echo_of(&call).to_string();
        call.write(&format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
        assert_eq!(fixture.text(), round.to_string());
    }
}

#[test]
fn a_message_past_the_limit_fails_alone() {
    const LIMIT: usize = 300_000;
    let mut fixture = Fixture::with(json!({"governance": {"maxMessageBytes": LIMIT}})).opened();
    for (is_streamed, excess) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let mut call = fixture.call(&format!("{is_streamed}{excess}{}", "é".repeat(50_000)));
        let mut reply = echo_of(&call);
        reply["a"] = "".into();
        reply["a"] = "x".repeat(LIMIT + excess - reply.to_string().len()).into();
        if is_streamed {
            call.begin_events();
            call.chunk(&event(&reply));
            call.end();
        } else {
            call.respond(200, &[JSON], &reply);
        }
        match excess {
            0 => assert_eq!(fixture.client.message(), reply),
            _ => assert_contains(fixture.error(), "maxMessageBytes"),
        }
    }
    fixture.assert_works();
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let mut fixture = Fixture::with(json!({"upstream": {"headers": {"X-Key": "k"}}})).opened();
    fixture.call("moved").respond(307, &["Location: /mcp/"], "");
    let call = fixture.server.expect("tools/call");
    assert_eq!((&*call.target, call.header("x-key")), ("/mcp/", Some("k")));
    echo(call);
    assert_eq!(fixture.text(), "moved");

    let elsewhere = Server::start(None);
    let location = format!("Location: http://127.0.0.1:{}/mcp", elsewhere.port);
    fixture.call("lured").respond(308, &[&location], "");
    assert_contains(fixture.error(), "another origin");
    assert!(elsewhere.is_untouched());

    fixture.begin_call("circling");
    for _ in 0..4 {
        fixture.server.expect("tools/call").respond(307, &["Location: /mcp"], "");
    }
    assert_contains(fixture.error(), "a redirect");
}

#[test]
fn a_refused_token_is_replaced_once() {
    let command = json!({"command": "sh", "args": ["-c", "echo token-$$"]});
    let mut fixture = Fixture::with(json!({"auth": {"tokenCommand": command}})).opened();
    let mut tokens = Vec::new();
    fixture.begin_call("refused");
    for _ in 0..2 {
        let call = fixture.server.expect("tools/call");
        tokens.push(call.header("authorization").unwrap().replace("Bearer ", ""));
        call.respond(401, &[], format!("{tokens:?} will not do"));
    }
    let error = fixture.error();
    assert_contains(&error, "HTTP 401");
    assert!(tokens[0] != tokens[1] && !error.contains("token-"), "{tokens:?} {error}");
    fixture.assert_works();
}

#[test]
fn an_echoed_key_reaches_no_error_however_long_it_is() {
    let key = "k3y".repeat(200);
    let headers = json!({"Authorization": format!("Bearer {key}")});
    let mut fixture = Fixture::with(json!({"upstream": {"headers": headers}})).opened();
    let challenge = format!("WWW-Authenticate: Bearer error_description=\"not {key}\"");
    for status in [400, 401, 500] {
        let call = fixture.call(&status.to_string());
        let body = match status {
            400 => error(&call.json()["id"], -32000, &format!("not {key}")).to_string(),
            _ => format!("not {key}"),
        };
        call.respond(status, &[&challenge], body);
        if status == 400 {
            answer(fixture.server.expect("ping"), json!({}));
        }
        assert_contains(fixture.error(), "not [REDACTED]");
    }
    assert!(!format!("{:?}", fixture.scratch.calls()).contains("k3y"));
}

#[test]
fn a_password_in_the_url_is_known_in_the_form_in_which_it_is_sent() {
    let host = "http://me:pa%24sword@127.0.0.1";
    let mut fixture = Fixture::build(Server::start(None), host, json!({}), |_, _| {}).opened();
    let call = fixture.call("echoed");
    let sent = call.header("authorization").unwrap().replace("Basic", "not");
    call.respond(500, &[], sent);
    assert_contains(fixture.error(), "not [REDACTED]");
}

#[test]
fn a_body_that_never_ends_holds_up_no_receipt_and_no_error() {
    let mut fixture = Fixture::new();
    fixture.greet();
    answer(fixture.server.expect("initialize"), welcome());
    fixture.client.message();
    let mut initialized = fixture.server.expect("notifications/initialized");
    initialized.write("HTTP/1.1 202 Accepted\r\n\r\n");
    initialized.wait_for_close();
    let mut call = fixture.call("stalled");
    call.write("HTTP/1.1 500 Oops\r\nContent-Length: 99\r\n\r\nthe start");
    assert_contains(fixture.error(), "the start");
    fixture.assert_works();
}

#[test]
fn a_connection_is_not_used_again_after_a_refusal() {
    let mut fixture = Fixture::new().opened();
    let call = fixture.call("refused");
    let refused = call.connection;
    call.respond(429, &[], "");
    fixture.error();
    assert_ne!(fixture.call("next").connection, refused);
}

#[test]
fn an_idle_connection_is_closed() {
    let mut fixture = Fixture::new().opened();
    let mut call = fixture.call("last");
    let body = echo_of(&call).to_string();
    call.write(&format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    assert_eq!(fixture.text(), "last");
    call.wait_for_close();
}

#[test]
fn the_longest_token_is_sent() {
    let command = json!({"command": "printf", "args": ["%065536d", "7"]});
    let mut fixture = Fixture::with(json!({"auth": {"tokenCommand": command}})).opened();
    assert_eq!(fixture.call("a").header("authorization").unwrap().len(), "Bearer ".len() + 65536);
}

#[test]
fn a_reply_past_the_limit_is_named_even_if_it_has_no_id() {
    let mut fixture = Fixture::with(json!({"governance": {"maxMessageBytes": 2000}})).opened();
    fixture.call("a").respond(200, &[JSON], "x".repeat(3000));
    assert_contains(fixture.error(), "maxMessageBytes");
}
