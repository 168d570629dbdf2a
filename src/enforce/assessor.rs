//! The slow half of judging a request: describing it, and applying the rules to its facts.
//!
//! It writes nothing and holds no lock, so a huge request or a dead mount stalls only itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::definition::Change;
use super::run::Run;
use crate::base::crypto::Hash;
use crate::base::text::shorten;
use crate::config::{Repeats, Settings};
use crate::engine::{
    Assessment, Call, CallKey, Described, Finding, Rules, assess_tool, merge_changes,
};
use crate::facts::{Environment, Facts, Operation, Request, Tool, describe};
use crate::json::Document;
use crate::ledger::{Gate, Mutation};
use crate::secrets::REDACTED;

/// Each request that waits for a dead mount keeps a thread for good.
const MAX_UNFINISHED: usize = 1024;
const MAX_STORED_TEXT_BYTES: usize = 300;

/// What is known of the tool that a request names.
#[derive(Clone)]
pub struct KnownTool {
    pub tool: Arc<Tool>,
    pub is_meta_tool: bool,
    /// The tool's present definition, if it is not a trusted one.
    pub change: Option<Arc<Change>>,
}

impl KnownTool {
    pub fn named(name: &str) -> Self {
        Self { tool: Arc::new(Tool::named(name)), is_meta_tool: false, change: None }
    }
}

/// A request that is ready for `decide`.
pub struct Assessed<'a> {
    pub call: Call<'a>,
    pub assessment: Assessment<'a>,
    pub rules: &'a Rules,
    pub run: &'a Arc<Run>,
    pub change: Option<&'a Change>,
}

pub struct Assessor {
    pub environment: Environment,
    unfinished: AtomicUsize,
}

impl Assessor {
    pub fn new(settings: &Settings) -> Self {
        Self { environment: Environment::of(settings), unfinished: AtomicUsize::new(0) }
    }

    pub fn assess<'a>(
        &self,
        request: Request<'a>,
        argument_hash: Hash,
        run: &'a Arc<Run>,
        known: &'a KnownTool,
        rules: &'a Rules,
    ) -> Assessed<'a> {
        let tool = &*known.tool;
        let key = CallKey::new(&request, &tool.name, &argument_hash);
        let mut call = Call {
            request,
            tool,
            is_meta_tool: known.is_meta_tool,
            argument_hash,
            key,
            forwarded_key: key,
            stored_target: String::new(),
            target: "".into(),
            mutation: Mutation::Mutating,
            holds_redaction_marker: request.arguments.raw().contains(REDACTED),
        };
        let assessment = match request.operation {
            Operation::Passive => Ok(Assessment::default()),
            _ => self.within_limit(|| self.describe_and_assess(&mut call, rules)),
        };
        let assessment = assessment.unwrap_or_else(|cause| Assessment {
            undescribed: Some(Finding::deny(Gate::Protocol, cause)),
            ..Assessment::default()
        });
        Assessed { call, assessment, rules, run, change: known.change.as_deref() }
    }

    /// Text for a state file: free of secrets, and short.
    pub fn fit_to_store(&self, text: &str) -> String {
        shorten(&self.environment.scanner.redact(text), MAX_STORED_TEXT_BYTES).into_owned()
    }

    /// Does the work, unless too many requests are still at it.
    fn within_limit<T>(&self, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
        let result = if self.unfinished.fetch_add(1, Ordering::Relaxed) < MAX_UNFINISHED {
            work()
        } else {
            Err(format!(
                "{MAX_UNFINISHED} requests still wait for the file system. Ask the user to check its mounts and restart the client."
            ))
        };
        self.unfinished.fetch_sub(1, Ordering::Relaxed);
        result
    }

    fn describe_and_assess<'a>(
        &self,
        call: &mut Call<'a>,
        rules: &'a Rules,
    ) -> Result<Assessment<'a>, String> {
        let (request, tool) = (call.request, call.tool);
        let (mut assessment, as_read) =
            if call.is_tool_call() { assess_tool(call, rules) } else { Default::default() };
        let facts = self.describe(&request, tool, rules)?;
        (call.target, call.mutation) = (facts.target.clone(), facts.mutation);
        if rules.governance.repeats == Repeats::Target {
            call.stored_target = self.fit_to_store(&call.target);
        }
        // A meta-tool's arguments never reach the server.
        if !call.is_meta_tool {
            self.check(&mut assessment, call, facts, rules)?;
        }
        if let Some(as_read) = as_read.map(parse).transpose()? {
            let facts =
                self.describe(&Request { arguments: as_read.root(), ..request }, tool, rules)?;
            let of_sent = assessment.arguments.take().map(parse).transpose()?;
            self.check(&mut assessment, call, facts, rules)?;
            let of_read = assessment.arguments.take().map(parse).transpose()?;
            assessment.arguments = merge_changes(
                (request.arguments, of_sent.as_ref().map(Document::root)),
                (as_read.root(), of_read.as_ref().map(Document::root)),
            );
        }
        Ok(assessment)
    }

    fn check<'r>(
        &self,
        assessment: &mut Assessment<'r>,
        call: &Call<'_>,
        facts: Facts<'_>,
        rules: &'r Rules,
    ) -> Result<(), String> {
        let (request, tool, policy) = (call.request, call.tool, rules.policy.as_ref());
        let text =
            policy.and_then(|it| it.transform(request.operation, &tool.name, facts.arguments));
        let document = text.map(parse).transpose()?;
        let transformed = document.as_ref().map(|it| Request { arguments: it.root(), ..request });
        let transformed = transformed.map(|it| self.describe(&it, tool, rules)).transpose()?;
        assessment.check(call, &Described { facts, transformed }, rules);
        Ok(())
    }

    fn describe<'a>(
        &self,
        request: &Request<'a>,
        tool: &Tool,
        rules: &Rules,
    ) -> Result<Facts<'a>, String> {
        let declared = rules.policy.as_ref().map(|it| it.declared(request.operation, &tool.name));
        describe(request, tool, declared.unwrap_or_default(), &self.environment)
    }
}

fn parse(arguments: String) -> Result<Document<'static>, String> {
    Document::parse(arguments).map_err(|cause| format!("The arguments cannot be judged: {cause}."))
}
