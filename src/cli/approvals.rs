//! Commands that list and decide approvals.

use std::io::{self, Write};

use super::args::{Args, EXIT_FAILURE, EXIT_SUCCESS, Exit, Flag, JSON, Subcommand};
use super::output;
use crate::approval::{ApprovalRequest, ApprovalStore, Choice, Scope};
use crate::base::clock::unix_ms;
use crate::base::text::{shorten, visible};
use crate::base::warn;
use crate::config::Home;

pub const COMMANDS: &[Subcommand] = &[
    Subcommand {
        name: "approvals",
        operands: "",
        summary: "List the calls of all servers that wait for approval",
        example: "mcp-guardian approvals",
        flags: &[JSON],
        run: list,
    },
    Subcommand {
        name: "approve",
        operands: "ID",
        summary: "Let a waiting call through when the agent retries it",
        example: "mcp-guardian approve apr_5f0c2a9e41d7b386 --scope session",
        flags: &[&[Flag::option(
            "--scope",
            "SCOPE",
            "once (the default), session (this same call) or tool (this tool, this session)",
        )]],
        run: approve,
    },
    Subcommand {
        name: "deny",
        operands: "ID",
        summary: "Refuse a waiting call",
        example: "mcp-guardian deny apr_5f0c2a9e41d7b386",
        flags: &[],
        run: |args| decide(args, Choice::Deny),
    },
];

fn list(args: &Args) -> Exit {
    let now_ms = unix_ms();
    let requests = ApprovalStore::new(&Home::locate()?).pending(now_ms)?;
    output::stream(|out| {
        if args.has("--json") {
            return requests.iter().try_for_each(|request| {
                writeln!(out, "{}", request.to_json(&request.plain_arguments(), now_ms))
            });
        }
        if requests.is_empty() {
            return writeln!(out, "No call is waiting for approval.");
        }
        for request in &requests {
            let seconds = request.expires_ms.saturating_sub(now_ms).div_ceil(1000);
            writeln!(out, "{}  expires in {}:{:02}", request.id, seconds / 60, seconds % 60)?;
            describe(request, out)?;
            writeln!(out)?;
        }
        writeln!(out, "Decide with `mcp-guardian approve ID` or `mcp-guardian deny ID`.")
    })?;
    Ok(EXIT_SUCCESS)
}

fn approve(args: &Args) -> Exit {
    let scope = args.choice("--scope", &Scope::ALL.map(|scope| (scope.word(), scope)))?;
    decide(args, Choice::Allow(scope.unwrap_or(Scope::Once)))
}

fn decide(args: &Args, choice: Choice) -> Exit {
    let [id] = args.operands()?;
    let Some(request) = ApprovalStore::new(&Home::locate()?).decide(&id, choice, unix_ms())? else {
        warn(format!(
            "`{}` is not pending: it is unknown, decided or expired, or its session has ended \
             (`mcp-guardian approvals` lists what waits, and `trust` accepts a changed tool)",
            shorten(&id, 64)
        ));
        return Ok(EXIT_FAILURE);
    };
    let outcome = match choice {
        Choice::Allow(Scope::Once) => "approved once; ask the agent to retry the call",
        Choice::Allow(Scope::Session) => {
            "approved for this session; ask the agent to retry the call"
        }
        Choice::Allow(Scope::Tool) => {
            "approved, with every call to this tool in this session; ask the agent to retry the call"
        }
        Choice::Deny => "denied",
    };
    let trusts = request.diff.is_some() && !matches!(choice, Choice::Deny);
    let trust = if trusts { ". The changed definitions are trusted from now on." } else { "" };
    output::stream(|out| {
        writeln!(out, "{id}  {outcome}{trust}").and_then(|()| describe(&request, out))
    })?;
    Ok(EXIT_SUCCESS)
}

fn describe(request: &ApprovalRequest, out: &mut dyn Write) -> io::Result<()> {
    let facts = [
        ("server", request.server.as_str()),
        ("tool", &request.tool),
        ("rule", request.rule_id.as_deref().unwrap_or_default()),
        ("reason", &request.reason),
    ];
    for (label, text) in facts.into_iter().filter(|(_, text)| !text.is_empty()) {
        writeln!(out, "  {label:7} {}", visible(text))?;
    }
    if let Some(diff) = &request.diff {
        writeln!(out, "  the tool's definition has changed")?;
        diff.split_terminator('\n').try_for_each(|line| writeln!(out, "    {}", visible(line)))?;
    }
    let arguments = request.shown_arguments();
    writeln!(out, "  {}", if arguments.is_empty() { "no arguments" } else { "arguments" })?;
    arguments.iter().try_for_each(|it| writeln!(out, "    {}: {}", it.name, it.value))
}
