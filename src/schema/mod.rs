//! JSON Schema validation, for drafts 2020-12, 2019-09 and 7.
//!
//! Out of scope: fetching documents, custom vocabularies, and asserting `format` or content. A
//! schema that cannot be evaluated is reported as such, and never guessed at. `docs/schemas.md`
//! gives the limits.

mod assertion;
mod check;
mod compile;
mod equality;
mod expansion;
mod explain;
mod index;
mod lenient;
mod number;
mod rule;
mod vocabulary;

use std::fmt;
use std::sync::atomic::AtomicUsize;

use crate::json::Json;
use crate::syntax::regex::Regex;
use check::ExtraKeys;
use rule::Subschema;
pub use vocabulary::require_known_keywords;

pub struct Schema {
    /// The root comes first.
    nodes: Vec<Subschema>,
    patterns: Vec<(Regex, String)>,
    /// The steps that the patterns have taken since their caches were last cleared.
    pattern_steps: AtomicUsize,
}

#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Validation {
    Valid,
    /// The first few violations. There is at least one.
    Invalid(Vec<Violation>),
    /// No violation is certain, but one cannot be ruled out.
    CannotEvaluate(String),
    /// The instance used up the work that its size allows.
    TooCostly,
}

/// Where an instance breaks the schema, and what was expected there. It holds none of the
/// instance's values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pointer: String,
    expected: String,
}

/// An instance as a server that coerces its arguments would read it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LenientReading {
    /// JSON text. Extra keys stay, and so does every byte that needed no allowance.
    pub arguments: String,
    /// Which allowances were needed and where, or nothing if none was. It holds none of the
    /// instance's values.
    pub note: String,
}

/// Why a schema lies outside the subset or its limits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CannotEvaluate(String);

impl Schema {
    pub fn compile(schema: Json<'_>) -> Result<Self, CannotEvaluate> {
        compile::compile(schema).map_err(|cause| CannotEvaluate(explain::shown(&cause)))
    }

    /// Validates an instance. It must come from `Document::parse`, which limits its depth, and not
    /// from `Document::outline`.
    pub fn validate(&self, instance: Json<'_>) -> Validation {
        check::validate(self, instance, ExtraKeys::Refuse)
    }

    /// Validates an instance, and also accepts what common servers accept; `docs/schemas.md` lists
    /// that. The error is `TooCostly`, or `Invalid` with the violations that remain. If validity
    /// cannot be decided, the reading is still returned with a note, because a policy must judge
    /// it.
    pub fn validate_leniently(&self, instance: Json<'_>) -> Result<LenientReading, Validation> {
        lenient::validate(self, instance)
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
