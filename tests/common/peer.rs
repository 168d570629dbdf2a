//! One end of a line-framed JSON-RPC connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use serde_json::{Value, json};

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub struct Peer {
    output: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
    last_id: u64,
}

impl Peer {
    pub fn new(input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> Self {
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(input)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { output: Some(Box::new(output)), lines, last_id: 1000 }
    }

    /// Starts the command and plays its client.
    pub fn spawn(command: &mut Command) -> (Self, Process) {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        (Self::new(child.stdout.take().unwrap(), child.stdin.take().unwrap()), Process(child))
    }

    pub fn send(&mut self, line: impl ToString) {
        self.send_bytes((line.to_string() + "\n").as_bytes());
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.output.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn close(&mut self) {
        self.output = None;
    }

    /// `None` at the end of the stream.
    #[track_caller]
    pub fn next_line(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(TIMEOUT);
        assert!(line != Err(RecvTimeoutError::Timeout), "no message arrived");
        line.ok()
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        self.next_line().expect("the stream ended")
    }

    #[track_caller]
    pub fn message(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// Sends a request and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    /// Sends a request and returns the response, passing over other messages.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        loop {
            let message = self.message();
            if message["id"] == id && message.get("method").is_none() {
                return message;
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let client = json!({"name": "test", "version": "1"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        let response = self.request("initialize", params);
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        response
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
}

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Process {
    pub fn wait(&mut self) -> i32 {
        self.0.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
