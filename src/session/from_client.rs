//! The client's notifications and responses, and the admission of its requests.

use std::sync::Arc;

use super::core::{Phase, Session};
use super::elicitation::answer_in;
use super::held::{Held, MAX_HELD_BYTES, Resumption, Stage};
use super::in_flight::MAX_IN_FLIGHT;
use super::negotiation::describe_peer;
use super::outbox::ReplyToken;
use super::refusal::own_error;
use super::request::{ClientRequest, Subject};
use super::results::Response;
use super::unreadable::Unreadable;
use crate::enforce::{Answer, KnownTool, Run, Summary};
use crate::facts::Operation;
use crate::json::{Edits, Json};
use crate::ledger::Status;
use crate::protocol::{ErrorCode, MODERN_REVISION, Message, RequestId, meta};

/// What a thread needs to assess a held request without the session's lock.
pub struct Job {
    /// That of the held request.
    pub number: u64,
    pub tool: KnownTool,
    /// Whether `tool` only stands in for what a current list would say.
    pub needs_list: bool,
    /// Whether earlier requests were waiting when it came. It is then judged again in its turn.
    pub must_wait: bool,
    pub resumption: Resumption,
}

impl Session {
    /// Takes charge of a request. Returns a job if the caller is to assess it now. A member of
    /// a batch is queued instead.
    pub(super) fn admit(
        &mut self,
        request: &ClientRequest<'_>,
        subject: Result<&Subject<'_>, &String>,
        token: ReplyToken,
        run: &Arc<Run>,
        is_in_batch: bool,
    ) -> Option<Job> {
        let operation =
            subject.map_or(Operation::of_client_method(&request.method), |it| it.operation);
        let summary = match operation {
            Operation::CallTool => {
                Some(Summary::of_tool(&request.params.get_str("name").unwrap_or_default()))
            }
            _ => operation.asks_for_work().then(|| Summary::of_method(&request.method)),
        };
        // Requests keep their order. Only a ping overtakes those that wait.
        let must_wait = self.held.has_queue() && request.method != "ping";
        self.held.numbered += 1;
        let mut held = Held {
            number: self.held.numbered,
            token,
            id: request.id.clone(),
            run: run.clone(),
            summary,
            stage: Stage::Judging { since_ms: self.now_ms(), was_queued: false, is_stalled: false },
            text: String::new(),
        };
        let malformed = |cause: &String| (ErrorCode::InvalidParams, cause.clone());
        let subject = match self
            .check_room(&request.id, must_wait || is_in_batch)
            .and(subject.map_err(malformed))
        {
            Ok(subject) => subject,
            Err((code, cause)) => {
                self.give_up(held, &cause, &own_error(&request.id, code, &cause));
                return None;
            }
        };
        let peers = &mut self.enforcer.recorder.peers;
        if peers.revision.is_empty() && request.is_modern() {
            peers.revision = MODERN_REVISION.into();
            peers.client = describe_peer(request.meta(meta::CLIENT_INFO));
        }
        if is_in_batch {
            (held.stage, held.text) =
                (Stage::Ready(Resumption::default()), request.text.to_owned());
        }
        let number = held.number;
        self.held.insert(held);
        (!is_in_batch)
            .then(|| Job { must_wait, ..self.prepare(number, subject, Resumption::default()) })
    }

    /// Looks up what the session knows about a held request's tool.
    pub(super) fn prepare(
        &mut self,
        number: u64,
        subject: &Subject<'_>,
        resumption: Resumption,
    ) -> Job {
        // A retry may come sooner than the next tick.
        if self.enforcer.has_questions() || self.tools.change_of(&subject.name).is_some() {
            self.review_approvals();
        }
        let guard = self.enforcer.guard();
        let (tool, is_current) = match subject.operation {
            Operation::CallTool => {
                self.tools.find(&subject.name, &guard.pins, guard.settings.governance.meta_tools)
            }
            _ => (KnownTool::named(&subject.name), true),
        };
        Job {
            number,
            tool,
            must_wait: false,
            needs_list: !is_current && !resumption.has_awaited_tools,
            resumption,
        }
    }

    fn check_room(&self, id: &RequestId, is_queued: bool) -> Result<(), Unreadable> {
        if let Phase::Ended(reason) = &self.phase {
            Err((ErrorCode::Internal, reason.clone()))
        } else if self.open.upstream_id(id).is_some() || self.held.contains(id) {
            Err((
                ErrorCode::InvalidRequest,
                "a request with this id is still in flight; use a new id".into(),
            ))
        } else if self.open.len() + self.held.len() >= MAX_IN_FLIGHT {
            let cause = format!(
                "the limit of {MAX_IN_FLIGHT} requests in flight is reached; wait for an answer"
            );
            Err((ErrorCode::Internal, cause))
        } else if is_queued && !self.held.has_room() {
            let cause = format!(
                "waiting requests hold more than the limit of {MAX_HELD_BYTES} bytes; try again shortly"
            );
            Err((ErrorCode::Internal, cause))
        } else {
            Ok(())
        }
    }

    pub(super) fn pass_on(&mut self, text: &str, root: Json<'_>, message: Message<'_>) {
        match message {
            Message::Notification { method, params } => {
                self.client_notifies(&method, text, root, params)
            }
            Message::Response { id: Some(id), outcome } => self.client_answers(&id, text, outcome),
            Message::Response { id: None, .. } | Message::Request { .. } => {}
        }
    }

    fn client_notifies(&mut self, method: &str, text: &str, root: Json<'_>, params: Json<'_>) {
        let mut edits = Edits::new(root);
        let cancelled = params.get("requestId").filter(|_| method == "notifications/cancelled");
        if let Some(id) = cancelled.and_then(RequestId::from_json) {
            if let Some(held) = self.held.remove_first(|held| held.id == id) {
                // The server has never seen this request, so it hears nothing of it.
                return self.cancel_held(held);
            }
            if let Some(upstream_id) = self.open.upstream_id(&id).cloned()
                && let Some(open) = self.open.abandon(&upstream_id)
            {
                self.outbox.client.leave_unanswered(open.token);
                self.end_call(open.call, Status::Cancelled, None);
                if upstream_id != id {
                    edits.set(params, "requestId", upstream_id.to_string());
                }
            }
        }
        self.outbox.server.notify(text, &edits.into_splices());
    }

    fn cancel_held(&mut self, held: Held) {
        if let Some(approval_id) = held.approval_id() {
            self.cancel_question(approval_id, &held, "the call was cancelled");
            self.enforcer.answer_from_client(approval_id, Answer::Withdrawn);
        }
        self.give_up(held, "the client cancelled the call before it was sent", "");
    }

    fn client_answers(&mut self, id: &RequestId, text: &str, response: Response<'_>) {
        match self.held.approval_asked_under(id).map(str::to_owned) {
            Some(approval_id) => {
                let answer = response.map_or(Answer::Unanswered, answer_in);
                let settled = self.enforcer.answer_from_client(&approval_id, answer);
                self.resume_after(settled);
                self.review_approvals();
            }
            None => drop(self.answer_server(
                id,
                text,
                response.map_or(Status::Error, |_| Status::Success),
            )),
        }
    }
}
