//! Following a forwarded call to its end, through tasks and rounds of input.

use std::collections::VecDeque;

use super::Session;
use super::approvals::Question;
use super::calls::Call;
use super::from_server::{Outcome, opened};
use super::recording::Receipt;
use super::refusal::DECISION_KEY;
use super::requests::{MAX_IN_FLIGHT, Purpose};
use crate::base::crypto::{Hash, sha256};
use crate::base::text::{prefix, shorten};
use crate::gates::constraints::{Departure, Failure};
use crate::gates::{self, Attempt, CallKey};
use crate::json::{Document, Json, Kind};
use crate::ledger::{Mutation, Status};
use crate::protocol::ErrorCode;

/// Enough for a secret that starts in the part which is kept to be seen whole.
const MAX_ERROR_BYTES: usize = 16 * 1024;
const MAX_STORED_TEXT_BYTES: usize = 300;

pub(super) struct Running {
    receipt: Receipt,
    key: CallKey,
    pub tool: String,
    target: String,
    pub is_mutating: bool,
    /// Whether a person has approved it.
    is_approved: bool,
    departure: Departure,
}

impl Running {
    pub fn new(call: &Call<'_>, receipt: Receipt, is_approved: bool, departure: Departure) -> Self {
        let (tool, target) = (call.tool.to_string(), call.target.to_string());
        Self {
            receipt,
            key: call.key,
            tool,
            target,
            is_mutating: call.mutation == Mutation::Mutating,
            is_approved,
            departure,
        }
    }
}

/// Calls that have been answered but have not ended, the oldest first.
#[derive(Default)]
pub(super) struct Unfinished(VecDeque<(Sequel, Running)>);

/// How a call goes on. The server's ids and states are kept as hashes, whatever their size.
#[derive(PartialEq)]
enum Sequel {
    /// The client will send the call again, with this `requestState`.
    Round(Option<Hash>),
    Task(Hash),
    /// Only its result, which the client has yet to fetch, tells success from failure.
    CompletedTask(Hash),
}

fn hash_of(holder: Json<'_>, key: &str) -> Option<Hash> {
    holder.get_str(key).map(|text| sha256(text.as_bytes()))
}

impl Unfinished {
    /// Unless its policy or its tool has changed since the round before, nobody is asked again.
    pub fn resume_round(
        &mut self,
        position: usize,
        question: Option<&Question>,
    ) -> Option<Running> {
        let is_approved = self.0.get(position)?.1.is_approved;
        if question.is_some_and(|question| !is_approved || question.change.is_some()) {
            return None;
        }
        self.0.remove(position).map(|(_, running)| running)
    }

    /// The call of which this is the next round, if the server has asked for one.
    pub fn round_position(&self, key: CallKey, params: Json<'_>) -> Option<usize> {
        self.0.front()?;
        params.get("requestState").or(params.get("inputResponses"))?;
        let round = Sequel::Round(hash_of(params, "requestState"));
        self.0.iter().rposition(|(sequel, running)| *sequel == round && running.key == key)
    }

    fn task_position(&self, task_id: &str) -> Option<usize> {
        let wanted = sha256(task_id.as_bytes());
        self.0.iter().position(|(sequel, _)| matches!(sequel, Sequel::Task(id) | Sequel::CompletedTask(id) if *id == wanted))
    }
}

impl Session {
    /// The decision that must be on disk before the answer is released.
    pub(super) fn record_awaited_by(&self, purpose: &Purpose) -> Option<u64> {
        match purpose {
            Purpose::Call(running) if running.is_mutating => Some(running.receipt.recorded.seq()),
            _ => None,
        }
    }

    pub(super) fn observe(&mut self, purpose: Purpose, outcome: Outcome<'_>) {
        match (purpose, outcome) {
            (Purpose::Call(running), _) => match outcome.ok().and_then(sequel_of) {
                Some(sequel) => {
                    self.follow(sequel, running);
                    outcome.iter().for_each(|&task| self.observe_task_status(task));
                }
                None => self.finish(running, outcome),
            },
            (Purpose::Task { task_id, is_result: true }, _) => {
                if let Some(running) = self.take_task(&task_id) {
                    self.finish(running, outcome);
                }
            }
            (Purpose::Task { .. }, Ok(task)) => self.observe_task_status(task),
            (Purpose::Content(Some(receipt)), _) => {
                let error = outcome.err().map(error_text);
                self.record_outcome(
                    receipt,
                    if error.is_some() { Status::Error } else { Status::Success },
                    error.as_deref(),
                );
            }
            _ => {}
        }
    }

    /// The request ended without the server's word on it, so the gates learn nothing.
    pub(super) fn drop_purpose(&mut self, purpose: Purpose, status: Status, reason: Option<&str>) {
        if let Purpose::Call(Running { receipt, .. }) | Purpose::Content(Some(receipt)) = purpose {
            self.record_outcome(receipt, status, reason);
        }
    }

    pub(super) fn observe_task_status(&mut self, task: Json<'_>) {
        let (Some(task_id), Some(status)) = (task.get_str("taskId"), task.get_str("status")) else {
            return;
        };
        let Some(position) = self.unfinished.task_position(&task_id) else { return };
        let (result, error) = (opened(task.get("result"), 1), opened(task.get("error"), 1));
        let embedded = error
            .as_ref()
            .map(|error| Err(error.root()))
            .or(result.as_ref().map(|result| Ok(result.root())));
        if status == "completed" && embedded.is_none() {
            self.unfinished.0[position].0 = Sequel::CompletedTask(sha256(task_id.as_bytes()));
        } else if ["completed", "failed", "cancelled"].contains(&&*status)
            && let Some((_, running)) = self.unfinished.0.remove(position)
        {
            match embedded {
                _ if status == "cancelled" => {
                    self.record_outcome(running.receipt, Status::Cancelled, None)
                }
                Some(outcome) => self.finish(running, outcome),
                None => self.fail(
                    running,
                    &task.get_str("statusMessage").unwrap_or("the task failed".into()),
                ),
            }
        }
    }

    pub(super) fn close_unfinished(&mut self) {
        while let Some((sequel, running)) = self.unfinished.0.pop_front() {
            self.lose_sight_of(&sequel, running);
        }
    }

    fn follow(&mut self, sequel: Sequel, running: Running) {
        if self.unfinished.0.len() == MAX_IN_FLIGHT
            && let Some((oldest, running)) = self.unfinished.0.pop_front()
        {
            self.lose_sight_of(&oldest, running);
        }
        self.unfinished.0.push_back((sequel, running));
    }

    fn lose_sight_of(&mut self, sequel: &Sequel, running: Running) {
        let (status, reason) = match sequel {
            Sequel::Round(_) => (
                Status::Cancelled,
                Some("the client never sent the input that the server asked for"),
            ),
            Sequel::Task(_) => (
                Status::Cancelled,
                Some("the task was not followed to its end, and may have run on"),
            ),
            Sequel::CompletedTask(_) => (Status::Success, None),
        };
        self.record_outcome(running.receipt, status, reason);
    }

    fn take_task(&mut self, task_id: &str) -> Option<Running> {
        self.unfinished
            .0
            .remove(self.unfinished.task_position(task_id)?)
            .map(|(_, running)| running)
    }

    fn finish(&mut self, running: Running, outcome: Outcome<'_>) {
        match outcome {
            Ok(result) if result.get("isError").and_then(Json::as_bool) == Some(true) => {
                // Another guardian's refusal says when to try again, and is no failure of the tool.
                if opened(result.get("_meta"), 1)
                    .is_some_and(|meta| meta.root().get(DECISION_KEY).is_some())
                {
                    self.record_outcome(
                        running.receipt,
                        Status::Error,
                        Some(&failure_text(result)),
                    );
                } else {
                    self.fail(running, &failure_text(result));
                }
            }
            Ok(result) => {
                let attempt =
                    Attempt { key: running.key, tool: &running.tool, target: &running.target };
                self.convergence.succeeded(
                    attempt,
                    running.is_mutating,
                    result.raw(),
                    self.now.steady_ms(),
                );
                self.guard
                    .learn(|constraints| constraints.succeeded(running.key, running.is_mutating));
                self.record_outcome(running.receipt, Status::Success, None);
            }
            Err(error) if invites_retry(error) => {
                self.record_outcome(running.receipt, Status::Error, Some(&error_text(error)));
            }
            Err(error) => self.fail(running, &error_text(error)),
        }
    }

    fn fail(&mut self, running: Running, error: &str) {
        let attempt = Attempt { key: running.key, tool: &running.tool, target: &running.target };
        let fingerprint = gates::fingerprint(&self.guard.scanner.redact(error));
        self.convergence.failed(attempt, &fingerprint, self.now.steady_ms());
        let failure = Failure {
            target: self.fit_to_store(&running.target),
            signature: self.fit_to_store(&fingerprint),
            snippet: self.fit_to_store(error),
            departure: running.departure,
        };
        self.guard.learn(|constraints| constraints.failed(attempt, failure, self.now.unix_ms));
        self.record_outcome(running.receipt, Status::Error, Some(error));
    }

    /// Text for a state file: free of secrets, and short.
    pub(super) fn fit_to_store(&self, text: &str) -> String {
        shorten(&self.guard.scanner.redact(text), MAX_STORED_TEXT_BYTES).into_owned()
    }
}

fn sequel_of(result: Json<'_>) -> Option<Sequel> {
    match result.get_str("resultType").as_deref() {
        Some("input_required") => Some(Sequel::Round(hash_of(result, "requestState"))),
        Some("task") => hash_of(result, "taskId").map(Sequel::Task),
        _ => hash_of(opened(result.get("task"), 1)?.root(), "taskId").map(Sequel::Task),
    }
}

/// The server asks for the same call again: with other headers, capabilities or revision, or
/// after a visit to a URL.
fn invites_retry(error: Json<'_>) -> bool {
    ErrorCode::of(error).is_some_and(|code| {
        ErrorCode::MODERN.contains(&code) || code == ErrorCode::UrlElicitationRequired as i32
    })
}

fn error_text(error: Json<'_>) -> String {
    prefix(&error.get_str("message").unwrap_or(error.raw().into()), MAX_ERROR_BYTES).to_owned()
}

fn failure_text(result: Json<'_>) -> String {
    let content = opened(result.get("content").filter(|content| content.kind() == Kind::Array), 2);
    let mut text = String::new();
    for part in content
        .as_ref()
        .map_or(Json::EMPTY_OBJECT, Document::root)
        .items()
        .filter_map(|item| item.get_str("text"))
    {
        text.push_str(if text.is_empty() { "" } else { " " });
        text.push_str(prefix(&part, MAX_ERROR_BYTES.saturating_sub(text.len())));
        if text.len() >= MAX_ERROR_BYTES {
            break;
        }
    }
    if text.is_empty() { "the tool reported an error".into() } else { text }
}
