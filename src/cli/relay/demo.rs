//! The `demo` command: this binary as guardian and as server, and a scripted agent.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::base::text::visible;
use crate::base::{Context, Error, Result, crypto, files};
use crate::cli::args::{Args, EXIT_FAILURE, EXIT_SUCCESS, Exit};
use crate::cli::output::print;
use crate::json::{Document, Json};
use crate::protocol::LATEST_LEGACY_REVISION;

const NOTE: &str = r#"{"path":"notes.txt","content":"hello"}"#;

struct Demo {
    program: PathBuf,
    scratch: PathBuf,
}

struct Agent {
    guardian: Child,
    replies: Lines<BufReader<ChildStdout>>,
    requests: u32,
}

pub fn run(_: &Args) -> Exit {
    let name = format!("mcp-guardian-demo-{}", crypto::random_hex::<6>()?);
    let temp = std::env::temp_dir();
    // Fall back to the working directory and `argv[0]`, since an empty chroot has neither /tmp nor
    // /proc.
    let scratch = std::path::absolute(if temp.is_dir() { temp.join(name) } else { name.into() });
    let program = std::env::current_exe()
        .or_else(|_| std::path::absolute(std::env::args_os().next().unwrap_or_default()));
    let demo = Demo {
        program: program.context(|| "cannot find this program")?,
        scratch: scratch.context(|| "cannot find a scratch folder")?,
    };
    let played = demo.play();
    let _ = std::fs::remove_dir_all(&demo.scratch);
    played
}

impl Demo {
    fn play(&self) -> Exit {
        let project = self.scratch.join("project");
        files::create_private_dir(&project).cannot("make", &project)?;
        print(
            "$ mcp-guardian --server-id files --policy filesystem -- mcp-guardian test-server\n",
        )?;
        let mut agent = self.start_agent(&project)?;
        let conversation = self.converse(&mut agent);
        drop(agent.guardian.stdin.take());
        agent.guardian.wait().context(|| "cannot wait for the guardian")?;
        conversation?;
        Ok(if self.operate(&["view"])? && self.operate(&["verify"])? {
            EXIT_SUCCESS
        } else {
            EXIT_FAILURE
        })
    }

    fn converse(&self, agent: &mut Agent) -> Result<()> {
        let client = r#"{"name":"demo","version":"1"}"#;
        agent.request("initialize", &format!(r#"{{"protocolVersion":"{LATEST_LEGACY_REVISION}","capabilities":{{}},"clientInfo":{client}}}"#))?;
        agent.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        agent.call(
            "A read inside the project is allowed.",
            "read_file",
            r#"{"path":"README.md"}"#,
        )?;
        agent.call("A read outside it is denied.", "read_file", r#"{"path":"../secrets.txt"}"#)?;
        let held = agent.call("A write waits for a person.", "write_file", NOTE)?;
        let approval = held
            .root()
            .find(&["result", "_meta", "mcp-guardian/decision", "approval_id"])
            .and_then(Json::as_str);
        self.operate(&[
            "approve",
            &approval.ok_or(Error::new("the write was not held for approval"))?,
        ])?;
        agent.call("Once approved, the same call goes through.", "write_file", NOTE)?;
        agent.call("Deleting is always denied.", "delete_file", r#"{"path":"notes.txt"}"#).map(drop)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).env("MCP_GUARDIAN_HOME", self.scratch.join("home"));
        command
    }

    fn start_agent(&self, project: &Path) -> Result<Agent> {
        let mut command = self.command(&["--server-id", "files", "--policy", "filesystem", "--"]);
        command
            .arg(&self.program)
            .arg("test-server")
            .current_dir(project)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut guardian = command.spawn().context(|| "cannot start the guardian")?;
        let replies =
            BufReader::new(guardian.stdout.take().ok_or(Error::new("the guardian has no output"))?)
                .lines();
        Ok(Agent { guardian, replies, requests: 0 })
    }

    /// Runs a command as the operator would, and says whether it succeeded.
    fn operate(&self, args: &[&str]) -> Result<bool> {
        print(format!("\n$ mcp-guardian {}\n", args.join(" ")))?;
        Ok(self.command(args).status().context(|| "cannot run the command")?.success())
    }
}

impl Agent {
    fn call(&mut self, caption: &str, tool: &str, arguments: &str) -> Result<Document<'static>> {
        let reply =
            self.request("tools/call", &format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#))?;
        let content =
            reply.root().find(&["result", "content"]).and_then(|content| content.items().next());
        let text =
            content.and_then(|part| part.get_str("text")).unwrap_or(reply.root().raw().into());
        print(format!(
            "\n# {caption}\nagent  > {tool} {arguments}\nanswer < {}\n",
            visible(&text)
        ))?;
        Ok(reply)
    }

    fn request(&mut self, method: &str, params: &str) -> Result<Document<'static>> {
        self.requests += 1;
        self.send(&format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#,
            self.requests
        ))?;
        let reply = self.replies.next().ok_or(Error::new("the guardian ended early"))?;
        Document::parse(reply.context(|| "cannot read the answer")?)
            .context(|| "cannot read the answer")
    }

    fn send(&mut self, message: &str) -> Result<()> {
        let input = self.guardian.stdin.as_mut().ok_or(Error::new("the guardian has no input"))?;
        writeln!(input, "{message}").context(|| "cannot write to the guardian")
    }
}
