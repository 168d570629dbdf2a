//! The permission policy: which rule a call falls under, and what that rule says.
//!
//! Judging changes nothing and keeps no state. It reads the disk only to resolve links in paths.
//! `docs/policy-checks.md` says what a check on arguments cannot stop.

mod checks;
mod command_text;
mod file;
mod index;
mod keys;
mod lint;
mod load;
mod location;
mod pattern;
mod presets;
mod protection;
mod rate;
mod resources;
mod rule;

pub use self::checks::hosts::host_of;
use self::file::Permission;
pub use self::file::{Sandbox, SecretArguments, SecretResults, Secrets};
use self::index::ToolIndex;
pub use self::keys::Subject;
pub use self::lint::{Validation, validate_text};
pub use self::load::PolicyText;
pub use self::presets::preset_text;
pub use self::protection::SelfProtection;
pub use self::rate::{Rate, RateLimiter};
use self::resources::ResourceRule;
use self::rule::Rule;
use crate::json::Json;
use crate::ledger::Action;

/// The rules for one server and one root, from [`PolicyText::compile`].
pub struct Policy {
    version: String,
    is_shadow: bool,
    hides_denied: bool,
    rules: Vec<Rule>,
    index: ToolIndex,
    default: Rule,
    secrets: Secrets,
    resources: Option<ResourceRule>,
    /// Each with its method, and the rule's id.
    server_requests: Vec<(&'static str, Permission, String)>,
    sandbox: Option<Sandbox>,
}

/// Shadow mode is already applied.
#[must_use]
#[derive(Debug)]
pub struct Verdict<'p> {
    pub action: Action,
    pub rule_id: &'p str,
    /// Why, and what to do next. Empty when the request is allowed.
    pub reason: String,
    /// The JSON to forward, if it differs from what was sent.
    pub arguments: Option<String>,
    /// The limit that the call still has to pass.
    pub rate: Option<Rate>,
}

impl Policy {
    pub fn version(&self) -> &str {
        &self.version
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

    pub fn hides(&self, tool: &str) -> bool {
        self.hides_denied && self.action_for(tool).0 == Action::Deny
    }

    /// What happens to a call that passes its checks, and the id of its rule.
    pub fn action_for(&self, tool: &str) -> (Action, &str) {
        let rule = self.rule_for(tool);
        (self.in_mode(rule.action), &rule.id)
    }

    pub fn judge(&self, tool: &str, arguments: Json<'_>) -> Verdict<'_> {
        let rule = self.rule_for(tool);
        let (arguments, failure) =
            if rule.action == Action::Deny { (None, None) } else { rule.examine(arguments) };
        let (action, rate) =
            if failure.is_some() { (Action::Deny, None) } else { (rule.action, rule.rate) };
        Verdict { arguments, rate, ..self.verdict(action, &rule.id, failure, "this tool") }
    }

    /// `None` if the policy says nothing of resources.
    pub fn judge_resource(&self, uri: &str) -> Option<Verdict<'_>> {
        let rule = self.resources.as_ref()?;
        let (action, failure) = rule.judge(uri);
        Some(self.verdict(action, &rule.id, failure, "this resource"))
    }

    /// For what a server asks of the client. `None` if the policy says nothing of the method.
    pub fn allows_server_request(&self, method: &str) -> Option<Verdict<'_>> {
        let (_, permission, rule_id) =
            self.server_requests.iter().find(|(own, ..)| *own == method)?;
        let action = if *permission == Permission::Allow { Action::Allow } else { Action::Deny };
        Some(self.verdict(action, rule_id, None, method))
    }

    fn rule_for(&self, tool: &str) -> &Rule {
        self.index.find(tool).and_then(|number| self.rules.get(number)).unwrap_or(&self.default)
    }

    fn in_mode(&self, action: Action) -> Action {
        if self.is_shadow && matches!(action, Action::Deny | Action::Confirm) {
            Action::ShadowDeny
        } else {
            action
        }
    }

    fn verdict<'p>(
        &self,
        action: Action,
        rule_id: &'p str,
        failure: Option<String>,
        subject: &str,
    ) -> Verdict<'p> {
        let reason = failure.unwrap_or_else(|| match action {
            Action::Deny => {
                format!("The policy denies {subject}. Go on without it, or ask the user.")
            }
            Action::ShadowDeny => format!("The policy would deny {subject}."),
            Action::Confirm => format!("The policy asks for the user's approval of {subject}."),
            Action::Allow | Action::Transform | Action::RateLimit => String::new(),
        });
        Verdict { action: self.in_mode(action), rule_id, reason, arguments: None, rate: None }
    }
}
