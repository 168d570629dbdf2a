//! JSON Schema validation, for drafts 2020-12, 2019-09 and 7.
//!
//! Out of scope: fetching documents, custom vocabularies, and asserting `format` or content.
//! What cannot be evaluated is said so, never guessed. `docs/schemas.md` gives the limits.

mod assertion;
mod check;
mod compile;
mod equality;
mod explain;
mod index;
mod number;
mod rule;
mod survey;
mod vocabulary;

use std::fmt;
use std::sync::atomic::AtomicUsize;

use crate::json::Json;
use crate::syntax::regex::Regex;
use rule::Node;
pub use vocabulary::require_known_keywords;

pub struct Schema {
    /// The root comes first.
    nodes: Vec<Node>,
    patterns: Vec<(Regex, String)>,
    /// The work that the patterns have done since they last forgot what they had learnt.
    pattern_steps: AtomicUsize,
}

#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Valid,
    /// The first few faults; at least one.
    Invalid(Vec<Violation>),
    /// No fault is certain, but the schema does not settle whether there is one.
    CannotEvaluate(String),
    /// The instance used up the work that its size allows.
    TooCostly,
}

/// Where an instance is at fault, and what was expected there. It holds none of its values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pointer: String,
    expected: String,
}

/// Why a schema lies outside the subset or its limits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CannotEvaluate(String);

impl Schema {
    pub fn compile(schema: Json<'_>) -> Result<Self, CannotEvaluate> {
        compile::compile(schema).map_err(|cause| CannotEvaluate(explain::shown(&cause)))
    }

    /// The instance must come from a full parse: an outline does not limit its depth.
    pub fn validate(&self, instance: Json<'_>) -> Verdict {
        check::validate(self, instance)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Schema")
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.pointer.is_empty() { "(top level)" } else { &self.pointer };
        write!(f, "{place}: expected {}", self.expected)
    }
}

impl fmt::Display for CannotEvaluate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
