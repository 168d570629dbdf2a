//! The tools that the guardian runs itself. None of them can loosen a limit.

use serde_json::{Value, json};

use super::Session;
use super::calls::Call;
use super::from_client::Request;
use super::judge::Clearance;
use super::refusal::tool_result;
use crate::base::{Error, Result, lock};
use crate::gates::convergence::{MAX_FAILURES, MAX_REPEATS, WINDOW_MS};
use crate::json::{Json, Splices, quote};
use crate::ledger::{DecisionRecord, EventKind, Status};
use crate::protocol::result_reply;
use crate::state::authority::{Authority, controller_id};
use crate::state::intent::{Intent, Predicate};

const MAX_INTENT_BYTES: usize = 16 * 1024;
const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;
const INTENT_ARGUMENTS: &str = r#"{"type":"object","properties":{"goal":{"type":"string","description":"What you are about to do"},"predicates":{"type":"array","description":"The changes that belong to the goal","items":{"type":"object","properties":{"type":{"type":"string","description":"A label, such as file"},"fields":{"type":"object","properties":{"tool":{"type":"string","description":"Glob for the tool name"},"target":{"type":"string","description":"Glob for the path, URL or name"}}}},"required":["type"]}}},"required":["goal"]}"#;

pub(super) struct MetaTool {
    pub name: &'static str,
    pub is_readonly: bool,
    description: &'static str,
    input_schema: &'static str,
    run: fn(&mut Session, Json<'_>) -> Result<Value>,
}

pub(super) const ALL: &[MetaTool] = &[
    MetaTool {
        name: "governance_status",
        is_readonly: true,
        description: "Show the guardian's state: authority epoch, active constraints, receipts, intent and the calls left in the budget.",
        input_schema: NO_ARGUMENTS,
        run: status,
    },
    MetaTool {
        name: "governance_bump_authority",
        is_readonly: false,
        description: "Emergency stop: block every running session of this server, this one too, until it reconnects or the user resumes it.",
        input_schema: NO_ARGUMENTS,
        run: bump_authority,
    },
    MetaTool {
        name: "governance_declare_intent",
        is_readonly: false,
        description: "Optional: state your goal, so that later changes are recorded as in or out of its scope. It blocks nothing.",
        input_schema: INTENT_ARGUMENTS,
        run: declare_intent,
    },
    MetaTool {
        name: "governance_clear_intent",
        is_readonly: false,
        description: "Withdraw the declared goal.",
        input_schema: NO_ARGUMENTS,
        run: clear_intent,
    },
    MetaTool {
        name: "governance_convergence_status",
        is_readonly: true,
        description: "Show whether calls of this session are being blocked as loops.",
        input_schema: NO_ARGUMENTS,
        run: convergence_status,
    },
];

impl MetaTool {
    pub fn definition(&self) -> String {
        let Self { name, description, input_schema, is_readonly, .. } = self;
        format!(
            r#"{{"name":"{name}","description":{},"inputSchema":{input_schema},"annotations":{{"readOnlyHint":{is_readonly}}}}}"#,
            quote(description)
        )
    }
}

impl Session {
    pub(super) fn meta_tool(&self, name: &str) -> Option<&'static MetaTool> {
        ALL.iter()
            .find(|tool| tool.name == name)
            .filter(|_| self.guard.settings.governance.meta_tools)
    }

    pub(super) fn run_meta_tool(
        &mut self,
        request: Request<'_>,
        call: &Call<'_>,
        tool: &MetaTool,
        clearance: &Clearance<'_>,
    ) {
        let controls = self.guard.controls();
        let decision = DecisionRecord {
            action: clearance.action,
            gate: clearance.overruled.as_ref().map(|objection| objection.gate),
            forwarded: true,
            ..self.decision_on(call, &controls)
        };
        let receipt = match self.record_decision(&decision) {
            Ok(receipt) => receipt,
            Err(objection) => return self.answer_refusal(request, call, &objection, None),
        };
        let awaits = (!tool.is_readonly).then_some(receipt.recorded.seq());
        let result = match (tool.run)(self, call.arguments).map(|answer| answer.to_string()) {
            Ok(answer) => {
                self.record_outcome(receipt, Status::Success, None);
                tool_result(
                    &answer,
                    &format!(r#""structuredContent":{answer}"#),
                    request.is_modern(),
                )
            }
            Err(error) => {
                self.record_outcome(receipt, Status::Error, Some(&error.to_string()));
                tool_result(&error.to_string(), r#""isError":true"#, request.is_modern())
            }
        };
        let reply = result_reply(&request.id, &result);
        self.outbox.client.answer_after(awaits, request.slot, &reply, &Splices::NONE);
    }
}

fn status(session: &mut Session, _: Json<'_>) -> Result<Value> {
    let guard = session.guard.clone();
    guard.refresh();
    session.adopt_epoch_if_admitted();
    let (controls, max_calls) = (guard.controls(), guard.settings.governance.max_calls);
    let constraints = lock(&guard.memory).constraints.count(session.now.unix_ms);
    Ok(json!({
        "controllerId": controller_id(&guard.settings.state_dir)?,
        "epoch": controls.authority.epoch,
        "sessionEpoch": session.epoch,
        "constraints": constraints,
        // This call is recorded already, and should not count itself.
        "receiptDepth": guard.ledger.depth().saturating_sub(1),
        "genesisHash": guard.ledger.genesis_hash(),
        "hasIntent": controls.scope.is_some(),
        "callsMade": session.calls_forwarded,
        "budgetRemaining": (max_calls > 0).then(|| max_calls.saturating_sub(session.calls_forwarded)),
    }))
}

fn bump_authority(session: &mut Session, _: Json<'_>) -> Result<Value> {
    let epoch = session.guard.change_files(|files| files.authority.update(Authority::bump))?;
    session.record_event(EventKind::AuthorityBumped, &[("epoch", &epoch.to_string())]);
    Ok(json!({"epoch": epoch, "sessionEpoch": session.epoch}))
}

fn declare_intent(session: &mut Session, arguments: Json<'_>) -> Result<Value> {
    #[derive(serde::Deserialize)]
    struct Declaration {
        goal: String,
        predicates: Option<Vec<Predicate>>,
    }

    if arguments.raw().len() > MAX_INTENT_BYTES {
        return Err(Error::new(format!(
            "An intent may take {MAX_INTENT_BYTES} bytes at most. Shorten it."
        )));
    }
    let scanner = &session.guard.scanner;
    let redacted = scanner.redact_json(arguments.raw());
    let Declaration { goal, predicates } =
        serde_json::from_str(redacted.as_deref().unwrap_or(arguments.raw())).map_err(|error| {
            Error::new(format!(
                "Give `goal` as text and `predicates` as a list of {{type, fields}}: {error}"
            ))
        })?;
    let mut predicates = predicates.unwrap_or_default();
    for field in predicates
        .iter_mut()
        .flat_map(|predicate| predicate.fields.iter_mut().flat_map(|fields| fields.values_mut()))
    {
        if let Value::String(text) = field {
            *text = scanner.redact(text).into_owned();
        }
    }
    let (goal, listed) = (scanner.redact(&goal).into_owned(), json!(predicates));
    let intent = Intent {
        goal: goal.clone(),
        predicates: Some(predicates),
        declared_at: session.now.unix_ms,
        version: 1,
    };
    session.guard.change_files(|files| files.intent.update(|stored| *stored = Some(intent)))?;
    session.record_event(
        EventKind::IntentDeclared,
        &[("goal", &goal), ("predicates", &listed.to_string())],
    );
    Ok(json!({"hasIntent": true, "goal": goal, "predicates": listed}))
}

fn clear_intent(session: &mut Session, _: Json<'_>) -> Result<Value> {
    if session.guard.change_files(|files| files.intent.update(Option::take))?.is_some() {
        session.record_event(EventKind::IntentCleared, &[]);
    }
    Ok(json!({"hasIntent": false}))
}

fn convergence_status(session: &mut Session, _: Json<'_>) -> Result<Value> {
    let (repeating, failing) = session.convergence.loops(session.now.steady_ms());
    Ok(json!({
        "looping": repeating + failing > 0,
        "repeatedCalls": repeating,
        "failingTargets": failing,
        "limits": {"identicalResults": MAX_REPEATS, "identicalFailures": MAX_FAILURES, "windowMs": WINDOW_MS},
    }))
}
