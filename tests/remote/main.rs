//! The built binary between a stdio client and a scripted HTTP server.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/web.rs"]
mod web;

mod failures;
mod front_ends;
mod legacy;
mod modern;
mod network;

use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use common::Scratch;
use common::peer::{Peer, Process, TIMEOUT};
use web::Asked;

const JSON: &str = "Content-Type: application/json";

/// The test plays both the client and the server.
struct Fixture {
    client: Peer,
    server: Server,
    process: Process,
    scratch: Scratch,
}

struct Server {
    port: u16,
    requests: Receiver<Asked>,
    /// GET requests have their own queue, since they arrive in no fixed order with the others.
    gets: Receiver<Asked>,
}

impl Server {
    fn start(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let ((other, requests), (get, gets)) = (channel(), channel());
        let sort = move |asked: Asked| {
            let _ = if asked.method == "GET" { &get } else { &other }.send(asked);
        };
        Self { port: web::serve(tls, sort), requests, gets }
    }

    fn is_untouched(&self) -> bool {
        self.requests.try_recv().is_err() && self.gets.try_recv().is_err()
    }

    /// The next request, which must have this HTTP or JSON-RPC method. The list that the
    /// guardian asks for before its first call is answered on the way.
    #[track_caller]
    fn expect(&self, method: &str) -> Asked {
        let queue = if method == "GET" { &self.gets } else { &self.requests };
        let asked = queue.recv_timeout(TIMEOUT).expect("no request arrived");
        if method == "tools/call" && asked.json()["method"] == "tools/list" {
            answer(asked, json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}));
            return self.expect(method);
        }
        let is_expected = asked.method == method || asked.json()["method"] == method;
        assert!(is_expected, "expected {method}, not {} {}", asked.method, asked.body);
        asked
    }

    /// Answers a handshake, and returns the GET that follows it.
    #[track_caller]
    fn welcome(&self, session: &str) -> Asked {
        let initialize = self.expect("initialize");
        assert_eq!(initialize.header("mcp-session-id"), None);
        let reply = result(&initialize, welcome());
        initialize.respond(200, &[JSON, &format!("Mcp-Session-Id: {session}")], reply);
        self.expect("notifications/initialized").respond(202, &[], "");
        self.expect("GET")
    }
}

impl Fixture {
    fn new() -> Self {
        Self::with(json!({}))
    }

    fn with(profile: Value) -> Self {
        Self::build(Server::start(None), "http://127.0.0.1", profile, |_, _| {})
    }

    fn build(
        server: Server,
        host: &str,
        mut profile: Value,
        prepare: impl FnOnce(&Scratch, &mut Command),
    ) -> Self {
        let scratch = Scratch::new();
        profile["upstream"]["url"] = format!("{host}:{}/mcp?key=hunter2", server.port).into();
        profile["governance"]["metaTools"] = false.into();
        scratch.write("home/profiles/remote.json", profile.to_string());
        let mut command = scratch.command(&["--profile", "remote"]);
        for name in ["http_proxy", "https_proxy", "no_proxy", "ssl_cert_file"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        prepare(&scratch, &mut command);
        let (client, process) = Peer::spawn(&mut command);
        Self { client, server, process, scratch }
    }

    /// Sends the handshake without waiting, as a client that is fed from a file does.
    fn greet(&mut self) {
        let client = json!({"name": "test", "version": "1"});
        let params =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        self.client.begin("initialize", params);
        self.client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    }

    /// Opens the session `s1`, and returns its unanswered GET.
    fn open_with_stream(&mut self) -> Asked {
        self.greet();
        let get = self.server.welcome("s1");
        assert_eq!(self.client.message()["result"]["serverInfo"]["name"], "scripted");
        get
    }

    fn opened(mut self) -> Self {
        self.open_with_stream().respond(405, &[], "");
        self
    }

    fn begin_call(&mut self, text: &str) -> u64 {
        self.client.begin("tools/call", json!({"name": "echo", "arguments": {"text": text}}))
    }

    /// Makes a call, and returns it as the server got it.
    #[track_caller]
    fn call(&mut self, text: &str) -> Asked {
        self.begin_call(text);
        self.server.expect("tools/call")
    }

    fn cancel(&mut self, id: &Value) {
        let params = json!({"requestId": id});
        self.client
            .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
    }

    #[track_caller]
    fn text(&mut self) -> String {
        let message = self.client.message();
        let text = message["result"]["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("no result: {message}")).into()
    }

    #[track_caller]
    fn error(&mut self) -> String {
        let message = self.client.message();
        let text = message["error"]["message"].as_str();
        let text = text.unwrap_or_else(|| panic!("no error: {message}"));
        assert!(!text.contains("hunter2"), "{text}");
        text.into()
    }

    /// Also shows that the guardian has sent nothing else meanwhile.
    #[track_caller]
    fn assert_works(&mut self) {
        let call = self.call("still there");
        assert_eq!(call.json()["params"]["arguments"]["text"], "still there");
        echo(call);
        assert_eq!(self.text(), "still there");
    }
}

fn welcome() -> Value {
    let server = json!({"name": "scripted", "version": "1"});
    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server})
}

fn result(request: &Asked, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": result})
}

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

fn answer(request: Asked, with: Value) {
    let reply = result(&request, with);
    request.respond(200, &[JSON], reply);
}

fn echo_of(call: &Asked) -> Value {
    let text = &call.json()["params"]["arguments"]["text"];
    result(call, json!({"content": [{"type": "text", "text": text}]}))
}

fn echo(call: Asked) {
    let reply = echo_of(&call);
    call.respond(200, &[JSON], reply);
}

fn event(message: &Value) -> String {
    format!("event: message\ndata: {message}\n\n")
}

fn log(text: &str) -> Value {
    let params = json!({"level": "info", "data": text});
    json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params})
}
