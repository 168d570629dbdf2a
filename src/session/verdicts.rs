//! Acts on the enforcer's verdict: sends the request, refuses it, or holds it for an answer.

use super::core::{Phase, Session};
use super::elicitation::{self, Retry};
use super::from_client::Job;
use super::held::{Held, Resumption, Stage};
use super::in_flight::{Open, Purpose};
use super::meta_tools::MetaTool;
use super::negotiation::{can_elicit, describe_peer};
use super::outbox::{Address, ReplyToken};
use super::refusal::{ReplyForm, refusal, tool_result};
use super::request::ClientRequest;
use crate::enforce::{Answer, Asking, Assessed, CallEnd, Permit, Settled, Summary, Verdict};
use crate::json::{Edits, Json, Kind, Splices};
use crate::protocol::{RequestId, meta, result_reply};

impl Session {
    /// Takes back a request that a thread has assessed, and settles it.
    pub(super) fn conclude(
        &mut self,
        job: &Job,
        request: &ClientRequest<'_>,
        assessed: &mut Assessed<'_>,
    ) {
        // It may have been cancelled or refused meanwhile.
        let Some(held) = self.held.remove_first(|held| held.number == job.number) else { return };
        self.run = held.run.clone();
        if job.must_wait {
            return self.hold(
                held,
                Stage::Ready(Resumption::default()),
                request.text.to_owned(),
                assessed,
            );
        }
        let is_halted = || self.enforcer.guard().snapshot().controls.is_halted;
        if job.needs_list && !is_halted() && self.list_tools_for(request) && self.held.has_room() {
            let stage = Stage::AwaitsTools(job.resumption.settled.clone());
            return self.hold(held, stage, request.text.to_owned(), assessed);
        }
        if let Some(retry) = Retry::of(request, self.enforcer.recorder.trace_id()) {
            let settled = self.settle_by_retry(&retry, assessed);
            let stage = Stage::Ready(Resumption { has_awaited_tools: false, settled });
            return self.hold(held, stage, retry.original, assessed);
        }
        if let Some(permit) =
            self.continuations.resume_round(assessed, request.params, &mut self.enforcer)
        {
            return self.forward(permit, request, held.token);
        }
        let (asking, tools) = (self.asking(request, job.resumption.settled.as_ref()), &self.tools);
        match self.enforcer.enforce(assessed, asking, &|| tools.changes()) {
            Verdict::Send(permit) if assessed.call.is_meta_tool => {
                self.run_meta_tool(permit, request, assessed, held.token)
            }
            Verdict::Send(permit) => self.forward(permit, request, held.token),
            Verdict::Refuse(finding) => {
                let reply = refusal(&request.id, &finding, reply_form(request, assessed));
                self.outbox.client.answer(held.token, &reply);
            }
            Verdict::AskClient(question) if request.is_modern() => {
                let reply = elicitation::as_result(
                    &question,
                    &request.id,
                    self.enforcer.recorder.trace_id(),
                );
                self.outbox.client.answer(held.token, &reply);
            }
            Verdict::AskClient(question) => {
                self.outbox
                    .client
                    .send(Address::About(held.token.exchange), &elicitation::as_request(&question));
                self.hold(
                    held,
                    Stage::AwaitsApproval(question.approval_id),
                    request.text.to_owned(),
                    assessed,
                );
            }
        }
    }

    fn hold(&mut self, held: Held, stage: Stage, text: String, assessed: &Assessed<'_>) {
        let summary = held.summary.map(|_| Summary::of_call(&assessed.call));
        self.held.insert(Held { stage, text, summary, ..held });
    }

    /// The retry's state is only a handle. One that was used, or given for another call, opens nothing.
    fn settle_by_retry(&mut self, retry: &Retry, assessed: &Assessed<'_>) -> Option<Settled> {
        let answer = retry
            .answer
            .filter(|_| self.enforcer.awaits_client(&retry.approval_id, assessed.call.key))?;
        let settled = self.enforcer.answer_from_client(&retry.approval_id, answer).pop();
        self.review_approvals();
        settled
    }

    fn asking<'s>(&self, request: &ClientRequest<'_>, settled: Option<&'s Settled>) -> Asking<'s> {
        match settled {
            Some(Settled { id, answer: Answer::Expired }) => Asking::Expired(id),
            Some(Settled { answer: Answer::Unanswered, .. }) => Asking::Impossible,
            _ if self.phase != Phase::Open => Asking::Impossible,
            _ if request.is_modern() => {
                if can_elicit(request.meta(meta::CLIENT_CAPABILITIES)) {
                    Asking::ByRetry
                } else {
                    Asking::Impossible
                }
            }
            _ if self.negotiated.client_can_elicit && self.held.has_room() => Asking::WhileWaiting,
            _ => Asking::Impossible,
        }
    }

    /// The one way to the server for a client's request.
    fn forward(&mut self, mut permit: Permit, request: &ClientRequest<'_>, token: ReplyToken) {
        let mut edits = Edits::new(request.root);
        if let Some(arguments) = permit.take_arguments() {
            edits.set(request.params, "arguments", arguments);
        }
        let mut upstream_id = request.id.clone();
        if self.open.needs_another_id(&request.id) {
            upstream_id = self.own_id();
            edits.set(request.root, "id", upstream_id.to_string());
        }
        let open = Open {
            token,
            id: request.id.clone(),
            purpose: self.purpose_of(request),
            call: self.outbox.server.send_request(permit, request.text, &edits.into_splices()),
            progress_token: request.meta("progressToken").and_then(RequestId::from_json),
            heard_ms: self.working_ms,
            number: self.open.sent,
        };
        self.open.insert(upstream_id, open);
    }

    /// Notes what the request says of the client, and what its answer will need.
    fn purpose_of(&mut self, request: &ClientRequest<'_>) -> Purpose {
        let params = request.params;
        let task = |is_result| Purpose::Task {
            task_id: params.get_str("taskId").unwrap_or_default().into_owned(),
            is_result,
        };
        match &*request.method {
            "initialize" => {
                self.enforcer.recorder.peers.client = describe_peer(params.get("clientInfo"));
                self.negotiated.client_can_elicit = can_elicit(params.get("capabilities"));
                self.enforcer.renew_authority(true);
                Purpose::Initialize
            }
            "server/discover" => Purpose::Discover,
            "tools/list" => {
                let is_none = |cursor: Json<'_>| {
                    cursor.kind() == Kind::Null
                        || cursor.raw() == r#""""# && !self.negotiated.uses_empty_cursor
                };
                Purpose::ListTools { is_first_page: params.get("cursor").is_none_or(is_none) }
            }
            "subscriptions/listen" => {
                let wants_tools =
                    params.find(&["notifications", "toolsListChanged"]).and_then(Json::as_bool);
                Purpose::Listen { wants_tools: wants_tools == Some(true) }
            }
            "tasks/result" => task(true),
            "tasks/get" | "tasks/cancel" => task(false),
            _ => Purpose::Other,
        }
    }

    fn run_meta_tool(
        &mut self,
        permit: Permit,
        request: &ClientRequest<'_>,
        assessed: &Assessed<'_>,
        token: ReplyToken,
    ) {
        let (Some(tool), Some(call)) =
            (MetaTool::named(assessed.call.request.name), permit.into_call())
        else {
            return self.outbox.client.leave_unanswered(token);
        };
        let (awaited, is_modern) = (call.awaited_record(), request.is_modern());
        let result =
            match (tool.run)(&mut self.enforcer, &self.run, assessed.call.request.arguments) {
                Ok(answer) => {
                    self.enforcer.finish(call, CallEnd::Succeeded(""));
                    tool_result(
                        &answer.to_string(),
                        &format!(r#""structuredContent":{answer}"#),
                        is_modern,
                    )
                }
                Err(error) => {
                    self.enforcer.finish(call, CallEnd::Failed(&error.to_string()));
                    tool_result(&error.to_string(), r#""isError":true"#, is_modern)
                }
            };
        self.outbox.client.answer_after(
            awaited,
            token,
            &result_reply(&request.id, &result),
            &Splices::NONE,
        );
    }
}

fn reply_form(request: &ClientRequest<'_>, Assessed { call, .. }: &Assessed<'_>) -> ReplyForm {
    let is_modern = request.is_modern();
    let expects_task = !is_modern && request.params.get("task").is_some();
    if !call.is_tool_call() || expects_task {
        return ReplyForm::Error;
    }
    ReplyForm::ToolResult {
        is_modern,
        takes_structured: call.tool.is_listed && !call.tool.has_output_schema,
    }
}
