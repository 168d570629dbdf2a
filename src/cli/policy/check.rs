//! `check`: a dry run of the code that judges real calls.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use super::source_named;
use crate::base::files::read_limited;
use crate::base::text::{BOM, did_you_mean, visible};
use crate::base::{Context, Error, Result};
use crate::cli::args::{Args, Exit, NO, YES};
use crate::cli::output;
use crate::config::{Home, PolicySource};
use crate::gates::classify;
use crate::json::{Document, Json, Kind, quote};
use crate::ledger::{Action, Mutation, name_of};
use crate::policy::{Policy, PolicyText, SelfProtection, Verdict};

const MAX_CASES_BYTES: u64 = 64 << 20;
const REPORT_BATCH_BYTES: usize = 64 << 10;
const CASE_KEYS: [&str; 4] = ["server", "tool", "arguments", "expect"];

struct DryRun {
    text: PolicyText,
    server_id: Option<String>,
    root: Option<PathBuf>,
    protection: SelfProtection,
    policies: HashMap<String, Policy>,
}

pub fn run(args: &Args) -> Exit {
    let name = args
        .path("--policy")
        .ok_or_else(|| args.usage_error("`check` needs --policy FILE|PRESET"))?;
    let (source, home) = (source_named(&name), Home::locate()?);
    let files =
        if let PolicySource::File(path) = &source { vec![path.clone()] } else { Vec::new() };
    let mut dry_run = DryRun {
        text: PolicyText::open(&source)?,
        server_id: args.text("--server-id"),
        root: args.path("--root"),
        protection: SelfProtection::new(&home, &home.state_root(), &files, None),
        policies: HashMap::new(),
    };
    if let Some(cases) = args.path("--cases") {
        args.operands::<0>()?;
        return run_cases(&mut dry_run, &cases, args.has("--json"));
    }
    let [tool, arguments] = match args.operand_count() {
        1 => args.operands().map(|[tool]| [tool, "{}".to_owned()])?,
        _ => args.operands()?,
    };
    let arguments = Document::parse(&arguments).context(|| "cannot read ARGS_JSON")?;
    let verdict = dry_run.judge(None, &tool, arguments.root())?;
    output::print(match args.has("--json") {
        true => format!("{{{}}}\n", json_members(&verdict, arguments.root())),
        false => {
            let forwarded =
                verdict.arguments.iter().map(|text| format!("Forwarded as {}\n", visible(text)));
            forwarded.fold(summary(&verdict) + "\n", |text, line| text + &line)
        }
    })?;
    Ok(if verdict.action == Action::Deny { NO } else { YES })
}

impl DryRun {
    fn judge(
        &mut self,
        server: Option<&str>,
        tool: &str,
        arguments: Json<'_>,
    ) -> Result<Verdict<'_>> {
        if arguments.kind() != Kind::Object {
            return Err(Error::new(
                r#"the arguments must be a JSON object, such as {"path": "a.txt"}"#,
            ));
        }
        let id = server.or(self.server_id.as_deref()).map_or_else(|| self.text.default_id(), Ok)?;
        let policy = match self.policies.entry(id.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.text.compile(id, self.root.as_deref(), false)?),
        };
        let verdict = policy.judge(tool, arguments);
        let changed =
            verdict.arguments.as_deref().map(Document::parse).transpose().map_err(Error::new)?;
        let is_mutating = classify(None, tool, arguments) == Mutation::Mutating;
        let protect = |arguments| self.protection.check_call(tool, arguments, is_mutating);
        let refusal = protect(arguments).or_else(|| protect(changed.as_ref()?.root()));
        Ok(match refusal {
            Some(reason) => Verdict {
                action: Action::Deny,
                rule_id: "self_protection",
                reason,
                arguments: None,
                rate: None,
            },
            None => verdict,
        })
    }
}

fn summary(verdict: &Verdict<'_>) -> String {
    let text = format!("{} ({}) {}", name_of(verdict.action), verdict.rule_id, verdict.reason);
    visible(text.trim_end()).into_owned()
}

fn json_members(verdict: &Verdict<'_>, sent: Json<'_>) -> String {
    // Raw line breaks and tabs can only stand between tokens.
    let arguments =
        verdict.arguments.as_deref().unwrap_or(sent.raw()).replace(['\n', '\r', '\t'], "");
    let (action, rule_id, reason) =
        (name_of(verdict.action), quote(verdict.rule_id), quote(&verdict.reason));
    visible(&format!(
        r#""action":"{action}","rule_id":{rule_id},"reason":{reason},"arguments":{arguments}"#
    ))
    .into_owned()
}

fn run_cases(dry_run: &mut DryRun, path: &Path, as_json: bool) -> Exit {
    let bytes = read_limited(path, MAX_CASES_BYTES).cannot("read", path)?;
    let text = String::from_utf8(bytes).context(|| format!("save {} as UTF-8", path.display()))?;
    let lines = (1..).zip(text.trim_start_matches(BOM).lines());
    let (mut report, mut total, mut failed) = (String::new(), 0_usize, 0_usize);
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let place = || format!("{}:{number}", path.display());
        let case = Document::parse(line)
            .context(|| "a case is one JSON object on one line")
            .context(place)?;
        let (tool, expected) = read_case(case.root()).context(place)?;
        let arguments = case.root().get("arguments").unwrap_or(Json::EMPTY_OBJECT);
        let verdict = dry_run
            .judge(case.root().get_str("server").as_deref(), &tool, arguments)
            .context(place)?;
        let (passed, expected) = (verdict.action == expected, name_of(expected));
        (total, failed) = (total + 1, failed + usize::from(!passed));
        if as_json {
            let members = json_members(&verdict, arguments);
            report += &format!(
                "{{\"line\":{number},\"passed\":{passed},\"expect\":\"{expected}\",{members}}}\n"
            );
        } else if !passed {
            report += &format!(
                "{}: {}: expected {expected}, got {}\n",
                place(),
                visible(&tool),
                summary(&verdict)
            );
        }
        if report.len() > REPORT_BATCH_BYTES {
            output::print(std::mem::take(&mut report))?;
        }
    }
    if total == 0 {
        return Err(Error::new(format!(
            "{} holds no cases; write one JSON object a line",
            path.display()
        )));
    } else if !as_json {
        report += &format!("{} passed, {failed} failed\n", total - failed);
    }
    output::print(report).map(|()| if failed == 0 { YES } else { NO })
}

/// The tool, and the action that is expected.
fn read_case(case: Json<'_>) -> std::result::Result<(String, Action), String> {
    if let Some((key, _)) = case.members().find(|(key, _)| !CASE_KEYS.contains(&&**key)) {
        return Err(format!("a case has no key `{key}`{}", did_you_mean(&key, CASE_KEYS)));
    } else if case.get("server").is_some_and(|server| server.kind() != Kind::String) {
        return Err("`server` must be a string".into());
    }
    let tool = case.get_str("tool").ok_or("a case needs the name of a `tool`")?;
    let expected = case.get("expect").and_then(|expect| serde_json::from_str(expect.raw()).ok());
    Ok((
        tool.into_owned(),
        expected
            .ok_or("`expect` must be allow, deny, confirm, transform, rate_limit or shadow_deny")?,
    ))
}
