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
    let mut stage = Stage::new().opened();
    for (fail, cause) in cases {
        fail(stage.call("the same call"));
        let error = stage.error();
        assert_contains(&error, cause);
        assert!(!error.contains('<'), "{error}");
        echo(stage.call(cause));
        assert_eq!(stage.text(), cause);
    }
    assert_eq!(stage.scratch.calls().len(), 2 * cases.len());
}

#[test]
fn an_unreachable_server_is_named_without_the_secrets_in_its_url() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Server { port: closed, requests: channel().1, gets: channel().1 };
    let mut stage = Stage::build(server, "http://127.0.0.1", json!({}), |_, _| {});
    stage.greet();
    assert_contains(stage.error(), &format!("cannot reach http://127.0.0.1:{closed}"));
    stage.begin_call("a");
    assert_contains(stage.error(), "that the server is running");
    stage.client.close();
    assert_eq!(stage.process.wait(), 0);
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_not_used() {
    let mut stage = Stage::new().opened();
    for round in 0..5 {
        let mut call = stage.call(&round.to_string());
        let body = echo_of(&call).to_string();
        call.write(&format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
        assert_eq!(stage.text(), round.to_string());
    }
}

#[test]
fn a_message_past_the_limit_fails_alone() {
    const LIMIT: usize = 300_000;
    let mut stage = Stage::with(json!({"governance": {"maxMessageBytes": LIMIT}})).opened();
    for (is_streamed, excess) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let mut call = stage.call(&format!("{is_streamed}{excess}{}", "é".repeat(50_000)));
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
            0 => assert_eq!(stage.client.message(), reply),
            _ => assert_contains(stage.error(), "maxMessageBytes"),
        }
    }
    stage.assert_works();
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let mut stage = Stage::with(json!({"upstream": {"headers": {"X-Key": "k"}}})).opened();
    stage.call("moved").respond(307, &["Location: /mcp/"], "");
    let call = stage.server.expect("tools/call");
    assert_eq!((&*call.target, call.header("x-key")), ("/mcp/", Some("k")));
    echo(call);
    assert_eq!(stage.text(), "moved");

    let elsewhere = Server::start(None);
    let location = format!("Location: http://127.0.0.1:{}/mcp", elsewhere.port);
    stage.call("lured").respond(308, &[&location], "");
    assert_contains(stage.error(), "another origin");
    assert!(elsewhere.is_untouched());

    stage.begin_call("circling");
    (0..4).for_each(|_| stage.server.expect("tools/call").respond(307, &["Location: /mcp"], ""));
    assert_contains(stage.error(), "a redirect");
}

#[test]
fn a_refused_token_is_replaced_once() {
    let command = json!({"command": "sh", "args": ["-c", "echo token-$$"]});
    let mut stage = Stage::with(json!({"auth": {"tokenCommand": command}})).opened();
    let mut tokens = Vec::new();
    stage.begin_call("refused");
    for _ in 0..2 {
        let call = stage.server.expect("tools/call");
        tokens.push(call.header("authorization").unwrap().replace("Bearer ", ""));
        call.respond(401, &[], format!("{tokens:?} will not do"));
    }
    let error = stage.error();
    assert_contains(&error, "HTTP 401");
    assert!(tokens[0] != tokens[1] && !error.contains("token-"), "{tokens:?} {error}");
    stage.assert_works();
}

#[test]
fn an_echoed_key_reaches_no_error_however_long_it_is() {
    let key = "k3y".repeat(200);
    let headers = json!({"Authorization": format!("Bearer {key}")});
    let mut stage = Stage::with(json!({"upstream": {"headers": headers}})).opened();
    let challenge = format!("WWW-Authenticate: Bearer error_description=\"not {key}\"");
    for status in [400, 401, 500] {
        let call = stage.call(&status.to_string());
        let body = match status {
            400 => error(&call.json()["id"], -32000, &format!("not {key}")).to_string(),
            _ => format!("not {key}"),
        };
        call.respond(status, &[&challenge], body);
        if status == 400 {
            answer(stage.server.expect("ping"), json!({}));
        }
        assert_contains(stage.error(), "not [REDACTED]");
    }
    assert!(!format!("{:?}", stage.scratch.calls()).contains("k3y"));
}

#[test]
fn a_password_in_the_url_is_known_in_the_form_in_which_it_is_sent() {
    let host = "http://me:pa%24sword@127.0.0.1";
    let mut stage = Stage::build(Server::start(None), host, json!({}), |_, _| {}).opened();
    let call = stage.call("echoed");
    let sent = call.header("authorization").unwrap().replace("Basic", "not");
    call.respond(500, &[], sent);
    assert_contains(stage.error(), "not [REDACTED]");
}

#[test]
fn a_body_that_never_ends_holds_up_no_receipt_and_no_error() {
    let mut stage = Stage::new();
    stage.greet();
    answer(stage.server.expect("initialize"), welcome());
    stage.client.message();
    let mut initialized = stage.server.expect("notifications/initialized");
    initialized.write("HTTP/1.1 202 Accepted\r\n\r\n");
    initialized.wait_for_close();
    let mut call = stage.call("stalled");
    call.write("HTTP/1.1 500 Oops\r\nContent-Length: 99\r\n\r\nthe start");
    assert_contains(stage.error(), "the start");
    stage.assert_works();
}

#[test]
fn a_connection_is_not_used_again_after_a_refusal() {
    let mut stage = Stage::new().opened();
    let call = stage.call("refused");
    let refused = call.connection;
    call.respond(429, &[], "");
    stage.error();
    assert_ne!(stage.call("next").connection, refused);
}

#[test]
fn an_idle_connection_is_closed() {
    let mut stage = Stage::new().opened();
    let mut call = stage.call("last");
    let body = echo_of(&call).to_string();
    call.write(&format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    assert_eq!(stage.text(), "last");
    call.wait_for_close();
}

#[test]
fn the_longest_token_is_sent() {
    let command = json!({"command": "printf", "args": ["%065536d", "7"]});
    let mut stage = Stage::with(json!({"auth": {"tokenCommand": command}})).opened();
    assert_eq!(stage.call("a").header("authorization").unwrap().len(), "Bearer ".len() + 65536);
}

#[test]
fn a_reply_past_the_limit_is_named_even_if_it_has_no_id() {
    let mut stage = Stage::with(json!({"governance": {"maxMessageBytes": 2000}})).opened();
    stage.call("a").respond(200, &[JSON], "x".repeat(3000));
    assert_contains(stage.error(), "maxMessageBytes");
}
