//! The format of a policy file.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::Deserialize;

use crate::config::{JsonText, Ordered, not_null};
use crate::ledger::Action;
use crate::syntax::sql::Dialect;

/// A key of a rule, and what is wrong with it.
pub type RuleError = (&'static str, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub version: u64,
    #[serde(default)]
    pub mode: PolicyMode,
    pub default_action: Option<Action>,
    pub hide_denied_tools: Option<bool>,
    pub root: Option<PathBuf>,
    #[serde(default)]
    secrets: SecretsLayer,
    #[serde(default)]
    pub servers: Ordered<Server>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PolicyMode {
    #[default]
    Enforce,
    Shadow,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretsLayer {
    arguments: Option<SecretArguments>,
    results: Option<SecretResults>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Secrets {
    pub arguments: SecretArguments,
    pub results: SecretResults,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretArguments {
    #[default]
    Record,
    Confirm,
    Deny,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretResults {
    #[default]
    Off,
    Redact,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub default_action: Option<Action>,
    pub tools: Ordered<Rule>,
    pub groups: Ordered<Rule>,
    pub secrets: SecretsLayer,
    pub resources: Option<Resources>,
    pub prompts: Option<Prompts>,
    pub server_requests: ServerRequests,
    #[serde(deserialize_with = "not_null")]
    pub sandbox: Option<Sandbox>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub action: Option<Action>,
    /// The patterns for tool names. Only a rule under `groups` has them.
    pub tools: Option<Vec<String>>,
    #[serde(deserialize_with = "not_null")]
    pub paths: Option<Vec<String>>,
    pub deny_paths: Vec<String>,
    pub relative_paths: Option<RelativePaths>,
    pub path_keys: Option<Vec<String>>,
    pub deny_patterns: Vec<String>,
    #[serde(deserialize_with = "not_null")]
    pub commands: Option<Vec<String>>,
    pub command_keys: Option<Vec<String>>,
    #[serde(deserialize_with = "not_null")]
    pub hosts: Option<Vec<String>>,
    pub url_keys: Option<Vec<String>>,
    #[serde(deserialize_with = "not_null")]
    pub sql_operations: Option<Vec<String>>,
    pub sql_dialect: Option<Dialect>,
    pub sql_keys: Option<Vec<String>>,
    /// The limit on the size of the arguments. Zero means no limit.
    pub max_payload_bytes: usize,
    #[serde(deserialize_with = "not_null")]
    pub arguments: Option<JsonText>,
    pub remove_fields: Vec<String>,
    pub max_limit: Option<u64>,
    pub limit: Option<NonZeroU32>,
    pub window_seconds: Option<NonZeroU64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelativePaths {
    Absolute,
    Keep,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    pub action: Option<Action>,
    #[serde(default, deserialize_with = "not_null")]
    pub uris: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompts {
    pub action: Action,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerRequests {
    sampling: Option<Permission>,
    elicitation: Option<Permission>,
    roots: Option<Permission>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Allow,
    Deny,
}

/// What a sandboxed server may reach. Compiling the policy makes these paths absolute.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
}

impl File {
    pub fn fallback(&self) -> Action {
        self.default_action.unwrap_or(Action::Confirm)
    }

    pub fn secrets_of(&self, server: &Server) -> Secrets {
        Secrets {
            arguments: server.secrets.arguments.or(self.secrets.arguments).unwrap_or_default(),
            results: server.secrets.results.or(self.secrets.results).unwrap_or_default(),
        }
    }

    /// Returns the rule's action. A rule without one takes the stricter of its server's default and
    /// the file's.
    pub fn action_of(&self, server: &Server, rule: &Rule) -> Action {
        let defaults = [server.default_action.unwrap_or(self.fallback()), self.fallback()];
        let strict =
            [Action::Deny, Action::Confirm].into_iter().find(|action| defaults.contains(action));
        rule.action.or(strict).unwrap_or(defaults[0])
    }
}

impl Rule {
    pub fn checks_paths(&self) -> bool {
        self.paths.is_some() || !self.deny_paths.is_empty()
    }

    pub fn checks_commands(&self) -> bool {
        self.commands.is_some() || !self.deny_patterns.is_empty()
    }
}

impl ServerRequests {
    /// Returns each setting: its value if it is set, its key, and the method that it controls.
    pub fn all(&self) -> [(Option<Permission>, &'static str, &'static str); 3] {
        [
            (self.sampling, "sampling", "sampling/createMessage"),
            (self.elicitation, "elicitation", "elicitation/create"),
            (self.roots, "roots", "roots/list"),
        ]
    }
}

impl Server {
    /// Yields each rule with its section (`tools` or `groups`) and its name.
    pub fn rules(&self) -> impl Iterator<Item = (&'static str, &str, &Rule)> {
        let lists = [("tools", &self.tools), ("groups", &self.groups)].into_iter();
        lists.flat_map(|(list, rules)| {
            rules.0.iter().map(move |(name, rule)| (list, name.as_str(), rule))
        })
    }
}
