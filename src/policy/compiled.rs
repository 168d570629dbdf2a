//! The rules for one server, and which of them judges a request.

use std::path::{Path, PathBuf};

use super::file::{Sandbox, SecretArguments, Secrets};
use super::index::ToolIndex;
use super::resources::ResourceRule;
use super::rule::{CompiledRule, Evaluation};
use crate::facts::{Declared, Facts, Item, Operation, PathFact, Request};
use crate::json::Json;
use crate::ledger::Action;

/// The rules for one server and one root.
pub struct Policy {
    pub(super) version: String,
    pub(super) is_shadow: bool,
    pub(super) hides_denied: bool,
    pub(super) root: PathBuf,
    pub(super) rules: Vec<CompiledRule>,
    pub(super) index: ToolIndex,
    /// The rule that judges `file:` resources: that of `read_file`, else the first that checks
    /// the paths of a reading tool.
    pub(super) file_reader: Option<usize>,
    pub(super) default: CompiledRule,
    pub(super) secrets: Secrets,
    pub(super) resources: Option<ResourceRule>,
    pub(super) prompts: Option<CompiledRule>,
    /// Each method that a server may send, with its rule if it has one.
    pub(super) server_requests: Vec<(&'static str, Option<CompiledRule>)>,
    pub(super) sandbox: Option<Sandbox>,
}

impl Policy {
    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_shadow(&self) -> bool {
        self.is_shadow
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// Whether the tool is hidden from `tools/list`.
    pub fn hides(&self, tool: &str) -> bool {
        self.hides_denied && !self.is_shadow && self.action_for(tool).0 == Action::Deny
    }

    /// The action for a call that passes its checks, and the id of its rule.
    pub fn action_for(&self, tool: &str) -> (Action, &str) {
        let rule = self.own_rule(tool).unwrap_or(&self.default);
        (rule.action, &rule.id)
    }

    /// Whether a request of this kind and name can need an approval.
    pub fn may_ask_about(&self, operation: Operation, name: &str) -> bool {
        operation == Operation::ReadResource
            || self.rule_with_checks(operation, name).is_some_and(|it| it.action == Action::Confirm)
    }

    pub fn asks_about_secrets(&self) -> bool {
        self.secrets.arguments == SecretArguments::Confirm
    }

    /// Returns what `describe` needs from the rule: the keys that it declares, and the root if it
    /// checks paths.
    pub fn declared(&self, operation: Operation, name: &str) -> Declared<'_> {
        let rule = self.rule_with_checks(operation, name);
        Declared {
            keys: rule.map_or(&[], CompiledRule::declared_keys),
            root: rule.filter(|rule| rule.checks_paths()).map(|_| &*self.root),
        }
    }

    /// Applies a `transform` rule. Returns the new arguments, or `None` if nothing changes.
    pub fn transform(
        &self,
        operation: Operation,
        name: &str,
        arguments: Json<'_>,
    ) -> Option<String> {
        self.rule_with_checks(operation, name)?.transform(arguments)
    }

    /// Judges a request. `name` is the tool's or the prompt's, and `facts` describe the transformed
    /// arguments. Returns `None` if no rule applies, in which case the request passes.
    pub fn evaluate(
        &self,
        request: &Request<'_>,
        name: &str,
        facts: &Facts<'_>,
    ) -> Option<Evaluation<'_>> {
        let of_rule = |subject| {
            self.rule_with_checks(request.operation, name).map(|rule| rule.evaluate(facts, subject))
        };
        match request.operation {
            Operation::CallTool => of_rule("this tool"),
            Operation::GetPrompt => {
                of_rule("this prompt").or_else(|| self.by_default("this prompt"))
            }
            Operation::ReadResource => self.evaluate_resources(facts),
            Operation::Complete => self.evaluate_completion(request.arguments),
            Operation::Unknown => self.by_default("methods that it does not know"),
            Operation::FromServer => {
                match self.server_requests.iter().find(|(method, _)| *method == request.method) {
                    Some((method, rule)) => Some(rule.as_ref()?.evaluate(facts, method)),
                    None if request.method == "ping" || request.method.starts_with("tasks/") => {
                        None
                    }
                    None => self.by_default("methods that it does not know"),
                }
            }
            Operation::Passive | Operation::UpdateTask => None,
        }
    }

    fn own_rule(&self, tool: &str) -> Option<&CompiledRule> {
        self.rules.get(self.index.find(tool)?)
    }

    /// The rule that judges the arguments of a tool or a prompt.
    fn rule_with_checks(&self, operation: Operation, name: &str) -> Option<&CompiledRule> {
        match operation {
            Operation::CallTool => Some(self.own_rule(name).unwrap_or(&self.default)),
            Operation::GetPrompt => self.prompts.as_ref().or_else(|| self.own_rule(name)),
            _ => None,
        }
    }

    /// Judges a request that no rule covers. It is denied if the default action denies, and
    /// otherwise passes.
    fn by_default(&self, subject: &str) -> Option<Evaluation<'_>> {
        let CompiledRule { action, id, .. } = &self.default;
        matches!(action, Action::Deny | Action::ShadowDeny)
            .then(|| Evaluation::new(*action, id, subject))
    }

    /// Judges each of the request's URIs, and returns the strictest result.
    fn evaluate_resources(&self, facts: &Facts<'_>) -> Option<Evaluation<'_>> {
        let files = facts.touched.iter().filter_map(|fact| match &fact.item {
            Item::Path(file) => Some(file),
            _ => None,
        });
        // Each `file:` URI also has a path fact, and both come in the same order.
        let mut files = files.peekable();
        let evaluations = facts.touched.iter().filter_map(|fact| match &fact.item {
            Item::Url(uri) => self.evaluate_resource(uri, files.next_if(|file| file.text == *uri)),
            _ => None,
        });
        evaluations.max_by_key(Evaluation::strictness)
    }

    fn evaluate_resource(&self, uri: &str, file: Option<&PathFact<'_>>) -> Option<Evaluation<'_>> {
        let by_resources = self.resources.as_ref().and_then(|rule| rule.evaluate(uri, file));
        let reader = self.file_reader.and_then(|number| self.rules.get(number));
        match (by_resources, file, reader, &self.resources) {
            (Some(evaluation), ..) => Some(evaluation),
            (None, Some(file), Some(reader), _) => Some(reader.evaluate_file(file)),
            // A list of denied resources allows the others.
            (None, _, _, Some(rule)) => Some(Evaluation::new(Action::Allow, &rule.id, "")),
            (None, Some(file), None, None) => Some(self.default.evaluate_file(file)),
            (None, None, _, None) => self.by_default("this resource"),
        }
    }

    /// Judges a completion. It passes unless its prompt or resource is denied for all arguments.
    fn evaluate_completion(&self, params: Json<'_>) -> Option<Evaluation<'_>> {
        let reference = params.get("ref").unwrap_or(Json::EMPTY_OBJECT);
        let denial = |id| Evaluation::new(Action::Deny, id, "completions for this");
        let rule = match (reference.get_str("name"), reference.get("uri"), &self.resources) {
            (Some(prompt), None, _) => self.rule_with_checks(Operation::GetPrompt, &prompt),
            (_, template, Some(rule)) => {
                let template = template.map(Json::text).unwrap_or_default();
                return rule.denies_all_of(&template).then(|| denial(&rule.id));
            }
            _ => None,
        };
        let rule = rule.unwrap_or(&self.default);
        (rule.action == Action::Deny).then(|| denial(&rule.id))
    }
}
