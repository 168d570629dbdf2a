//! Applies rules to an instance, in three-valued logic: a doubt in one place never hides a
//! fault in another. A first pass only decides; if it says no, a second gathers the faults.

use std::collections::HashMap;

use super::assertion::number;
use super::explain::{Fault, MAX_VIOLATIONS};
use super::number::is_plain;
use super::rule::{self, Node, NodeId, PatternId, Rule, Types};
use super::{Schema, Verdict, Violation};
use crate::json::{Json, Kind};
use crate::syntax::regex::Truth::{self, Maybe, No, Yes};
use crate::syntax::regex::{Budget, Exhausted};

/// The work that an instance may cost. A step is about one rule applied to one value.
const BASE_STEPS: usize = 10_000_000;
/// Up to each size, a byte earns so many steps more. A short string can need many states of a
/// pattern, and a long check holds up its session.
const STEPS_PER_BYTE: [(usize, usize); 3] = [(256 << 10, 48), (4 << 20, 8), (usize::MAX, 8)];
/// Up to this many properties, comparing each name is quicker than a search.
const FEW_NAMES: usize = 16;
/// Subschemas being applied inside one another. It keeps the recursion inside a 2 MB stack.
const MAX_NESTING: usize = 520;
/// Results of references that took this many steps are kept, up to so many. Without that,
/// recursive alternatives would take time exponential in the instance's depth.
const WORTH_KEEPING: usize = 256;
const MAX_KEPT: usize = 50_000;

pub type Outcome = Result<Truth, Exhausted>;
/// Which members or items have been evaluated, while an `unevaluated*` rule wants to know.
type Evaluated = Option<Vec<Truth>>;

pub struct Checker<'a> {
    pub schema: &'a Schema,
    pub root: Json<'a>,
    pub budget: Budget,
    pub violations: Vec<Violation>,
    /// How many more violations are wanted; none while only deciding.
    pub wanted: usize,
    pub inside_alternative: bool,
    nesting: usize,
    pub doubted_pattern: Option<PatternId>,
    kept: Option<HashMap<(NodeId, usize), Truth>>,
}

pub fn validate(schema: &Schema, root: Json<'_>) -> Verdict {
    if plainly_fits(&schema.nodes, root) {
        return Verdict::Valid;
    }
    let earned =
        STEPS_PER_BYTE.map(|(size, steps)| root.raw().len().min(size).saturating_mul(steps));
    let steps = earned.into_iter().fold(BASE_STEPS, usize::saturating_add);
    let mut checker = Checker {
        schema,
        root,
        budget: Budget(steps),
        violations: Vec::new(),
        wanted: 0,
        inside_alternative: false,
        nesting: 0,
        doubted_pattern: None,
        kept: None,
    };
    match checker.check(0, root, &mut None) {
        Err(Exhausted) => Verdict::TooCostly,
        Ok(Yes) => Verdict::Valid,
        Ok(Maybe) => Verdict::CannotEvaluate(match checker.doubted_pattern {
            Some(id) => format!("engines disagree on a match of {}", schema.patterns[id].1),
            None => "`nullable` is not JSON Schema, and only some servers honour it".into(),
        }),
        Ok(No) => {
            (checker.budget, checker.wanted) =
                (Budget(checker.budget.0.max(BASE_STEPS)), MAX_VIOLATIONS);
            let _ = checker.check(0, root, &mut None);
            if checker.violations.is_empty() {
                let expected = "arguments that fit the schema".into();
                checker.violations.push(Violation { pointer: String::new(), expected });
            }
            Verdict::Invalid(checker.violations)
        }
    }
}

/// A short cut for most tools, which take a few values that only need the right type.
fn plainly_fits(nodes: &[Node], object: Json<'_>) -> bool {
    let (required, members) = match &nodes[0].rules[..] {
        [Rule::Members(members)] => (&[][..], members),
        [Rule::Required { names, if_present: None }, Rule::Members(members)] => {
            (&names[..], members)
        }
        _ => return false,
    };
    let mut missing = required.len();
    let mut fits = |name: &str, value| {
        missing -= usize::from(required.iter().any(|own| own == name));
        let named = members.named.iter().find(|(own, _)| own == name);
        named.is_some_and(|&(_, id)| {
            nodes[id].rules.is_empty() && nodes[id].types & type_of(value) != 0
        })
    };
    object.kind() == Kind::Object
        && nodes[0].types & rule::OBJECT != 0
        && members.patterned.is_empty()
        && members.named.len().max(required.len()) <= FEW_NAMES
        && object.members().all(|(name, value)| fits(&name, value))
        && missing == 0
}

/// A number that is not in plain digits may yet be an integer.
fn type_of(value: Json<'_>) -> Types {
    match value.kind() {
        Kind::Number if is_plain(value.raw()) => rule::INTEGER,
        Kind::Number => rule::FRACTION,
        Kind::Null => rule::NULL,
        Kind::Bool => rule::BOOLEAN,
        Kind::String => rule::STRING,
        Kind::Array => rule::ARRAY,
        Kind::Object => rule::OBJECT,
    }
}

/// Joins an outcome into `$all`, and returns once a fault needs no more company.
macro_rules! and {
    ($checker:ident, $all:ident, $outcome:expr) => {
        $all = $all.min($outcome?);
        if $all == No && $checker.wanted == 0 {
            return Ok(No);
        }
    };
}

// Below the macro, which it uses.
mod parts;

fn mark(evaluated: &mut Evaluated, position: usize, truth: Truth) {
    if let Some(evaluated) = evaluated {
        evaluated.resize(evaluated.len().max(position + 1), No);
        evaluated[position] = evaluated[position].max(truth);
    }
}

impl<'a> Checker<'a> {
    pub fn check(&mut self, id: NodeId, value: Json<'a>, outer: &mut Evaluated) -> Outcome {
        let node = &self.schema.nodes[id];
        self.budget.spend(1 + node.rules.len())?;
        if node.nullable && value.kind() == Kind::Null {
            let wanted = std::mem::take(&mut self.wanted);
            let truth = self.check_node(node, value, outer)?;
            self.wanted = wanted;
            return Ok(truth.max(Maybe));
        }
        self.check_node(node, value, outer)
    }

    #[inline]
    fn check_node(&mut self, node: &'a Node, value: Json<'a>, outer: &mut Evaluated) -> Outcome {
        if !self.has_type(node, value)? {
            return self.fault(value, Fault::Type(node.types));
        }
        if node.rules.is_empty() {
            return Ok(Yes);
        }
        if self.nesting == MAX_NESTING {
            return Err(Exhausted);
        }
        self.nesting += 1;
        let truth = self.check_rules(node, value, outer)?;
        self.nesting -= 1;
        Ok(truth)
    }

    #[inline]
    pub fn has_type(&mut self, node: &Node, value: Json<'a>) -> Result<bool, Exhausted> {
        let own = type_of(value);
        Ok(node.types & own != 0
            || (own == rule::FRACTION
                && node.types & rule::INTEGER != 0
                && number(value, &mut self.budget)?.is_integer()))
    }

    fn check_rules(&mut self, node: &'a Node, value: Json<'a>, outer: &mut Evaluated) -> Outcome {
        let tracks = outer.is_some() || matches!(node.rules.last(), Some(Rule::Unevaluated(..)));
        let evaluated = &mut tracks.then(Vec::new);
        let mut all = Yes;
        for rule in &node.rules {
            let outcome = match *rule {
                Rule::Members(ref members) => self.members(members, value, evaluated),
                Rule::Items { ref leading, rest } => self.items(leading, rest, value, evaluated),
                Rule::Reference(target) => self.reference(target, value, evaluated),
                Rule::AllOf(ref nodes) => self.all_of(nodes, value, evaluated),
                Rule::AnyOf(ref nodes) => self.some_of(nodes, usize::MAX, value, evaluated),
                Rule::OneOf(ref nodes) => self.some_of(nodes, 1, value, evaluated),
                Rule::Unevaluated(kind, _) if kind != value.kind() || all == No => continue,
                Rule::Unevaluated(_, rest) => self.unevaluated(rest, value, evaluated),
                Rule::Names(node) => self.names(node, value),
                Rule::Contains { .. } => self.contains(rule, value, evaluated),
                Rule::Not(_) | Rule::If { .. } | Rule::IfPresent(..) => {
                    self.conditional(rule, value, evaluated)
                }
                _ => self.assertion(rule, value),
            };
            and!(self, all, outcome);
        }
        self.merge(evaluated, all, outer)?;
        Ok(all)
    }

    /// What a subschema evaluated counts only as far as that subschema holds.
    #[inline]
    fn merge(
        &mut self,
        own: &Evaluated,
        holds: Truth,
        outer: &mut Evaluated,
    ) -> Result<(), Exhausted> {
        let Some(own) = own else { return Ok(()) };
        own.iter().enumerate().rev().for_each(|(at, &truth)| mark(outer, at, truth.min(holds)));
        self.budget.spend(own.len() / 4)
    }

    /// Checks without gathering faults.
    fn decide(&mut self, id: NodeId, value: Json<'a>, evaluated: &mut Evaluated) -> Outcome {
        let wanted = std::mem::take(&mut self.wanted);
        let truth = self.check(id, value, evaluated)?;
        self.wanted = wanted;
        Ok(truth)
    }

    pub fn require(&mut self, truth: Truth, value: Json<'a>, rule: &'a Rule) -> Outcome {
        if truth == No { self.fault(value, Fault::Rule(rule)) } else { Ok(truth) }
    }

    fn reference(&mut self, target: NodeId, value: Json<'a>, evaluated: &mut Evaluated) -> Outcome {
        if evaluated.is_some() || self.wanted > 0 {
            return self.check(target, value, evaluated);
        }
        let (key, before) = ((target, value.span().start), self.budget.0);
        if let Some(&truth) = self.kept.as_ref().and_then(|kept| kept.get(&key)) {
            return Ok(truth);
        }
        let truth = self.check(target, value, evaluated)?;
        if before - self.budget.0 >= WORTH_KEEPING {
            self.kept.take_if(|kept| kept.len() == MAX_KEPT);
            self.kept.get_or_insert_default().insert(key, truth);
        }
        Ok(truth)
    }

    fn all_of(&mut self, nodes: &[NodeId], value: Json<'a>, evaluated: &mut Evaluated) -> Outcome {
        let mut all = Yes;
        for &node in nodes {
            and!(self, all, self.check(node, value, evaluated));
        }
        Ok(all)
    }

    fn some_of(
        &mut self,
        nodes: &'a [NodeId],
        max: usize,
        value: Json<'a>,
        evaluated: &mut Evaluated,
    ) -> Outcome {
        let mut tally = Tally::default();
        for &node in nodes {
            tally.add(self.decide(node, value, evaluated)?);
            if tally.sure > 0 && max == usize::MAX && evaluated.is_none() {
                break;
            }
        }
        match tally.within(1, max) {
            No if tally.sure > 0 => self.fault(value, Fault::SeveralAlternatives),
            No => self.explain_alternatives(nodes, value),
            truth => Ok(truth),
        }
    }

    fn check_if(
        &mut self,
        applies: Truth,
        node: NodeId,
        value: Json<'a>,
        evaluated: &mut Evaluated,
    ) -> Outcome {
        match applies {
            Yes => self.check(node, value, evaluated),
            Maybe => {
                let own = &mut evaluated.as_ref().map(|_| Vec::new());
                let truth = self.decide(node, value, own)?;
                self.merge(own, Maybe, evaluated).map(|()| truth.max(Maybe))
            }
            No => Ok(Yes),
        }
    }

    fn conditional(
        &mut self,
        rule: &'a Rule,
        value: Json<'a>,
        evaluated: &mut Evaluated,
    ) -> Outcome {
        match *rule {
            Rule::Not(node) => {
                let truth = !self.decide(node, value, &mut None)?;
                self.require(truth, value, rule)
            }
            Rule::If { condition, then, otherwise } => {
                let (holds, mut all) = (self.decide(condition, value, evaluated)?, Yes);
                for (applies, node) in [(holds, then), (!holds, otherwise)] {
                    let Some(node) = node else { continue };
                    all = all.min(self.check_if(applies, node, value, evaluated)?);
                }
                Ok(all)
            }
            Rule::IfPresent(ref name, node) if self.has_member(value, name)? => {
                self.check(node, value, evaluated)
            }
            _ => Ok(Yes),
        }
    }
}

/// Counts outcomes, some of which may be in doubt.
#[derive(Default)]
struct Tally {
    sure: usize,
    possible: usize,
}

impl Tally {
    fn add(&mut self, truth: Truth) {
        self.sure += usize::from(truth == Yes);
        self.possible += usize::from(truth != No);
    }

    fn within(&self, min: usize, max: usize) -> Truth {
        match (self.sure >= min && self.possible <= max, self.possible >= min && self.sure <= max) {
            (true, _) => Yes,
            (false, true) => Maybe,
            (false, false) => No,
        }
    }
}
