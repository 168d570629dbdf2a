//! A guardian whose client and server are both played by the test.

use std::fs::File;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::common::peer::{Peer, Process, TIMEOUT};

/// The server's process joins its streams to two named pipes, and exits with 7 once the test
/// closes its end.
const BRIDGE: &str =
    r#"exec 3<&0; { cat <&3 >"$0.in"; kill $$; } >/dev/null & cat "$0.out"; exit 7"#;

pub struct Rig {
    pub client: Peer,
    pub server: Peer,
    pub process: Process,
    stderr: std::path::PathBuf,
}

impl Rig {
    /// The server's id is `s`.
    pub fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        Self::start_with(scratch, scratch.command(&[&["--server-id", "s"], flags].concat()))
    }

    pub fn start_with(scratch: &Scratch, mut guardian: Command) -> Self {
        static RIGS: AtomicU32 = AtomicU32::new(0);
        let stem = scratch.path(&format!("pipe-{}", RIGS.fetch_add(1, Ordering::Relaxed)));
        let [input, output, stderr] = ["in", "out", "err"].map(|end| stem.with_extension(end));
        assert!(Command::new("mkfifo").args([&input, &output]).status().unwrap().success());
        guardian.args(["--", "sh", "-c", BRIDGE]).arg(&stem).stderr(File::create(&stderr).unwrap());
        let (client, process) = Peer::spawn(&mut guardian);
        let (opened, server) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            opened.send(Peer::new(File::open(input).unwrap(), File::create(output).unwrap()))
        });
        let server = server
            .recv_timeout(TIMEOUT)
            .unwrap_or_else(|_| panic!("{:?}", std::fs::read_to_string(&stderr)));
        Self { client, server, process, stderr }
    }

    /// After a legacy handshake and a list of `read_file` and `write_file`.
    pub fn ready(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut rig = Self::start(scratch, flags);
        rig.handshake(json!({}));
        rig.list(plain_tools());
        rig
    }

    /// Like `ready`, as one server of the run with this name.
    pub fn in_run(scratch: &Scratch, run: &str, flags: &[&str]) -> Self {
        let id: &[&str] = if flags.contains(&"--server-id") { &[] } else { &["--server-id", "s"] };
        let mut command = scratch.command(&[id, flags].concat());
        command.env("MCP_GUARDIAN_RUN", run);
        let mut rig = Self::start_with(scratch, command);
        rig.handshake(json!({}));
        rig.list(plain_tools());
        rig
    }

    pub fn handshake(&mut self, capabilities: Value) -> Value {
        self.greet(capabilities, json!({}))
    }

    /// `extra` is added to the server's result.
    pub fn greet(&mut self, capabilities: Value, extra: Value) -> Value {
        let info = json!({"name": "peer", "version": "1"});
        let mut result = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info});
        result.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        self.exchange("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info}), result)
    }

    /// The tools that the client sees.
    pub fn list(&mut self, tools: Value) -> Vec<Value> {
        self.exchange("tools/list", json!({}), json!({"tools": tools}))["tools"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// A request that must reach the server. Returns the result as the client gets it.
    #[track_caller]
    pub fn exchange(&mut self, method: &str, params: Value, result: Value) -> Value {
        let id = self.client.begin(method, params);
        let request = self.server.message();
        assert_eq!((&request["id"], &request["method"]), (&json!(id), &json!(method)));
        self.server.answer(&request, result);
        let response = self.client.message();
        assert_eq!(response["id"], id);
        response["result"].clone()
    }

    /// Sends a call. If it is forwarded the server answers with `result`; else this returns the refusal.
    #[track_caller]
    pub fn attempt(&mut self, tool: &str, arguments: Value, result: Value) -> Option<Value> {
        let id = self.client.begin("tools/call", call(tool, arguments));
        self.client.send(json!({"jsonrpc": "2.0", "method": "test/marker"}));
        let first = self.server.message();
        let is_forwarded = first["id"] == id;
        if is_forwarded {
            assert_eq!(self.server.message()["method"], "test/marker");
            self.server.answer(&first, result);
        } else {
            assert_eq!(first["method"], "test/marker");
        }
        let response = self.client.message();
        assert_eq!(response["id"], id);
        (!is_forwarded).then_some(response)
    }

    #[track_caller]
    pub fn passes(&mut self, tool: &str, arguments: Value, result: Value) {
        assert_eq!(self.attempt(tool, arguments, result), None);
    }

    /// The response to a call that the server must not see.
    #[track_caller]
    pub fn refused(&mut self, tool: &str, arguments: Value) -> Value {
        self.attempt(tool, arguments, text("unexpected")).expect("the call was forwarded")
    }

    /// The gate that refuses the call.
    #[track_caller]
    pub fn gate(&mut self, tool: &str, arguments: Value) -> Value {
        decision(&self.refused(tool, arguments))["gate"].clone()
    }

    /// Proves that neither side has anything else to read, and that the connection lives.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        assert_eq!(self.exchange("ping", json!({}), json!({})), json!({}));
    }

    /// Closes the client's side, and returns what the guardian wrote to stderr.
    pub fn finish(mut self) -> String {
        self.client.close();
        assert_eq!(self.process.wait(), 0);
        self.stderr()
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }
}

pub fn plain_tools() -> Value {
    json!([tool("read_file"), tool("write_file")])
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

pub fn call(tool: &str, arguments: Value) -> Value {
    json!({"name": tool, "arguments": arguments})
}

/// The params with the `_meta` of 2026-07-28.
pub fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    params
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn failure(message: &str) -> Value {
    json!({"content": [{"type": "text", "text": message}], "isError": true})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn decision(response: &Value) -> &Value {
    &response["result"]["_meta"]["mcp-guardian/decision"]
}

pub fn names(tools: &[Value]) -> Vec<&str> {
    tools
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .filter(|name| !name.starts_with("governance_"))
        .collect()
}

pub fn outcomes(scratch: &Scratch) -> Vec<String> {
    scratch.calls().iter().map(|call| call["outcome"].as_str().unwrap().to_owned()).collect()
}

/// Sets `governance` keys for every guardian of this home.
pub fn configure(scratch: &Scratch, defaults: Value) {
    scratch.write("home/config.json", json!({"defaults": defaults}).to_string());
}
