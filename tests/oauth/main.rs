//! Tokens and logins, on the built binary and against a mock provider.

#[path = "../common/mod.rs"]
mod common;
mod corporate;
mod examples;
mod issuers;
mod login;
mod provider;
mod refresh;
mod sources;
mod sparse_metadata;
mod untrusted_input;
#[path = "../common/web.rs"]
mod web;

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{ChildStdout, Command, Stdio};

use common::peer::{Peer, Process, TIMEOUT};
use common::{Finished, Scratch, assert_contains};
use mcp_guardian::http::client::{HttpClient, Request, Response, TlsFiles, Url};
use provider::{MARK, Provider};
use serde_json::{Value, json};

const LOGIN_COMMAND: &str = "`mcp-guardian login wiki`";

/// A user with the profile `wiki`, and the provider that it points at.
struct Fixture {
    scratch: Scratch,
    provider: Provider,
}

impl Fixture {
    fn new() -> Self {
        let fixture = Self { scratch: Scratch::new(), provider: Provider::start() };
        fixture.set_auth(Value::Null);
        fixture
    }

    fn logged_in() -> Self {
        let fixture = Self::new();
        fixture.log_in();
        fixture
    }

    fn set_profile(&self, profile: Value) {
        self.scratch.write("home/profiles/wiki.json", profile.to_string());
    }

    fn set_auth(&self, auth: Value) {
        self.set_profile(json!({"upstream": {"url": self.provider.url}, "auth": auth}));
    }

    /// Configures a pre-registered client with both endpoints named, plus the members in
    /// `more`.
    fn set_manual(&self, more: Value) {
        let issuer = &self.provider.issuer;
        let mut oauth = json!({
            "flow": "authorization_code", "clientId": "mine", "clientSecret": format!("own-{MARK}"),
            "authorizeUrl": format!("{issuer}/authorize"), "tokenUrl": format!("{issuer}/token"),
        });
        oauth.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.set_auth(json!({"oauth2": oauth}));
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.path("home/state/wiki").join(name)
    }

    fn stored(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.file(name)).unwrap()).unwrap()
    }

    fn begin_login(&self) -> Login {
        Login::begin(&mut self.scratch.command(&["login", "wiki", "--no-browser"]))
    }

    fn try_login(&self) -> Finished {
        let login = self.begin_login();
        if !login.url.is_empty() {
            get(&redirect_from(&login.url));
        }
        login.finish()
    }

    #[track_caller]
    fn log_in(&self) -> Finished {
        let finished = self.try_login();
        assert_eq!(finished.status, 0, "{}", finished.stderr);
        finished
    }

    #[track_caller]
    fn assert_login_fails(&self, cause: &str) {
        let finished = self.try_login();
        assert_eq!(finished.status, 2, "{}", finished.stdout);
        assert_contains(finished.stderr, cause);
        assert!(!self.file("tokens.json").exists());
    }

    fn relay(&self) -> Relay {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.scratch.path("stderr"))
            .unwrap();
        let (peer, process) = Peer::spawn(self.scratch.command(&["--profile", "wiki"]).stderr(log));
        Relay { peer, process }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let log = std::fs::read_to_string(self.scratch.path("stderr")).unwrap_or_default();
        assert!(std::thread::panicking() || !log.contains(MARK), "a secret is in the log: {log}");
    }
}

struct Relay {
    peer: Peer,
    process: Process,
}

impl Relay {
    #[track_caller]
    fn works(&mut self) {
        let response = self.peer.request("ping", json!({}));
        assert_eq!(response["result"], json!({}), "{response}");
    }

    #[track_caller]
    fn error(&mut self) -> String {
        error_of(&self.peer.request("ping", json!({})))
    }
}

#[track_caller]
fn error_of(response: &Value) -> String {
    assert!(!response.to_string().contains(MARK), "a secret is in {response}");
    response["error"]["message"]
        .as_str()
        .unwrap_or_else(|| panic!("no error: {response}"))
        .to_owned()
}

/// A running `login`.
struct Login {
    /// The login URL. It is empty if the command ended without showing one.
    url: String,
    process: Process,
    stdout: BufReader<ChildStdout>,
    printed: String,
}

impl Login {
    /// Starts the command, and waits for the URL.
    fn begin(command: &mut Command) -> Self {
        let mut login = Self::start(command);
        login.url = login.line_that_starts("http");
        login
    }

    fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { url: String::new(), process: Process(child), stdout, printed: String::new() }
    }

    fn line_that_starts(&mut self, start: &str) -> String {
        for line in self.stdout.by_ref().lines().map(Result::unwrap) {
            self.printed += &line;
            if line.starts_with(start) {
                return line;
            }
        }
        String::new()
    }

    fn paste(&mut self, line: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn finish(mut self) -> Finished {
        let (status, mut stdout, mut stderr) = (self.process.wait(), self.printed, String::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        self.process.0.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        assert!(
            !stdout.contains(MARK) && !stderr.contains(MARK),
            "a secret is in {stdout}{stderr}"
        );
        Finished { status, stdout, stderr }
    }
}

fn get(url: &str) -> Response {
    assert!(Url::parse(url).unwrap().is_loopback(), "{url}");
    let client = HttpClient::new(TlsFiles::default()).unwrap();
    client.send(Request::get(url).body(&[][..]).unwrap(), TIMEOUT).unwrap()
}

/// Where the provider sends the browser once the user has agreed.
fn redirect_from(authorization_url: &str) -> String {
    get(authorization_url).header("location").unwrap().to_owned()
}

/// Polls `is_done` until it holds, for a change in a relay that no event announces.
#[track_caller]
fn until(mut is_done: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !is_done() {
        assert!(started.elapsed() < TIMEOUT, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
