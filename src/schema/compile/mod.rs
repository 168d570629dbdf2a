//! Turns keywords into rules. Only subschemas that the root can reach are looked at.

mod keywords;

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use super::Schema;
use super::expansion::check_expansion;
use super::explain::shown;
use super::index::{Draft, ReferenceIndex};
use super::number::Decimal;
use super::rule::{ANY, NodeId, PatternId, SchemaRule, Subschema};
use crate::json::{Json, Kind};
use crate::syntax::regex::{Budget, Exhausted, Regex};

const MAX_SCHEMA_BYTES: usize = 4 * 1024 * 1024;
const MAX_NODES: usize = 25_000;
const MAX_DYNAMIC_SCOPES: usize = 64;
const MAX_NUMBER_BYTES: usize = 400;
/// The work that compiling may cost. It covers the patterns' instructions, and the keywords, names
/// and values that are read.
const MAX_STEPS: usize = 2_000_000;

type Result<T> = std::result::Result<T, String>;

impl From<Exhausted> for String {
    fn from(_: Exhausted) -> Self {
        "its patterns and values are too large".into()
    }
}

pub fn compile(root: Json<'_>) -> Result<Schema> {
    if root.raw().len() > MAX_SCHEMA_BYTES {
        return Err(format!("it is larger than the limit of {MAX_SCHEMA_BYTES} bytes"));
    }
    let mut compiler = Compiler {
        index: ReferenceIndex::new(root)?,
        queue: VecDeque::from([(root, 0)]),
        ids: HashMap::from([((root.span().start, 0), 0)]),
        scopes: vec![Vec::new()],
        patterns: Vec::new(),
        pattern_ids: HashMap::new(),
        budget: Budget(MAX_STEPS),
        default_bytes: Budget(MAX_SCHEMA_BYTES),
        schema: root,
        scope: 0,
        draft: Draft::Unstated,
        rules: Vec::new(),
    };
    let mut nodes = Vec::new();
    while let Some((schema, scope)) = compiler.queue.pop_front() {
        nodes.push(compiler.build(schema, scope)?);
    }
    check_expansion(&mut nodes)?;
    Ok(Schema { nodes, patterns: compiler.patterns, pattern_steps: 0.into() })
}

struct Compiler<'a> {
    index: ReferenceIndex<'a>,
    /// Subschemas still to compile. Each becomes one node per dynamic scope that reaches it, so
    /// that `$dynamicRef` is resolved here and validation sees only plain references.
    queue: VecDeque<(Json<'a>, usize)>,
    ids: HashMap<(usize, usize), NodeId>,
    /// Each scope maps every anchor name to its outermost dynamic anchor.
    scopes: Vec<Vec<(String, Json<'a>)>>,
    patterns: Vec<(Regex, String)>,
    pattern_ids: HashMap<String, PatternId>,
    budget: Budget,
    default_bytes: Budget,
    /// The node that is being built.
    schema: Json<'a>,
    scope: usize,
    draft: Draft,
    rules: Vec<SchemaRule>,
}

fn malformed(keyword: &str) -> String {
    format!("a `{keyword}` has a value that is not valid there")
}

impl<'a> Compiler<'a> {
    fn build(&mut self, schema: Json<'a>, scope: usize) -> Result<Subschema> {
        if schema.kind() != Kind::Object {
            let allows = schema.as_bool().ok_or("a schema is neither an object nor a boolean")?;
            return Ok(Subschema { types: if allows { ANY } else { 0 }, ..Subschema::default() });
        }
        self.enter(schema, scope)?;
        let mut types = ANY;
        if self.draft != Draft::Seven || self.get("$ref").is_none() {
            types = self.types()?;
            self.value_rules()?;
            self.object_rules()?;
            self.array_rules()?;
            self.logic_rules()?;
        }
        self.references()?;
        for (keyword, kind) in
            [("unevaluatedItems", Kind::Array), ("unevaluatedProperties", Kind::Object)]
        {
            let rule = self.subschema(keyword)?.map(|node| SchemaRule::Unevaluated(kind, node));
            self.rules.extend(rule);
        }
        let nullable = self.get("nullable").and_then(Json::as_bool) == Some(true);
        // References can reach one default many times, so the copies have a limit of their own.
        let default = schema.get("default").map(Json::raw);
        let default = default.filter(|raw| self.default_bytes.spend(raw.len()).is_ok());
        Ok(Subschema {
            types,
            nullable,
            default: default.map(Box::from),
            rules: self.rules.drain(..).collect(),
        })
    }

    fn enter(&mut self, schema: Json<'a>, scope: usize) -> Result<()> {
        self.budget.spend(schema.entries().count())?;
        let resource = self.index.resource_of(schema);
        (self.schema, self.scope, self.draft) = (schema, scope, resource.draft);
        let outer = &self.scopes[scope];
        self.budget.spend(outer.len() * resource.dynamic_anchors.len() / 16)?;
        let is_new = |(name, _): &&(String, _)| outer.iter().all(|(known, _)| known != name);
        let new: Vec<_> = resource.dynamic_anchors.iter().filter(is_new).cloned().collect();
        if new.is_empty() {
            return Ok(());
        }
        let anchors = [&outer[..], &new].concat();
        let places = |scope: &[(String, Json)]| -> Vec<usize> {
            scope.iter().map(|(_, anchor)| anchor.span().start).collect()
        };
        let known = self.scopes.iter().position(|scope| places(scope) == places(&anchors));
        self.scope = known.unwrap_or(self.scopes.len());
        self.scopes.extend(known.is_none().then_some(anchors));
        if self.scopes.len() > MAX_DYNAMIC_SCOPES {
            return Err("its dynamic anchors combine in too many ways".into());
        }
        Ok(())
    }

    /// Returns a keyword's value, if the current draft has that keyword. `null` counts as absent,
    /// because Go servers write it for a keyword that they leave out.
    fn get(&self, keyword: &str) -> Option<Json<'a>> {
        let exists = match keyword {
            "prefixItems" | "$dynamicRef" => matches!(self.draft, Draft::Y2020 | Draft::Unstated),
            "$recursiveRef" => matches!(self.draft, Draft::Y2019 | Draft::Unstated),
            "dependencies" => matches!(self.draft, Draft::Seven | Draft::Unstated),
            "dependentRequired"
            | "dependentSchemas"
            | "minContains"
            | "maxContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => self.draft != Draft::Seven,
            _ => true,
        };
        self.schema.get(keyword).filter(|value| exists && value.kind() != Kind::Null)
    }

    fn get_a(&self, kind: Kind, keyword: &str) -> Result<Option<Json<'a>>> {
        match self.get(keyword) {
            Some(value) if value.kind() != kind => Err(malformed(keyword)),
            value => Ok(value),
        }
    }

    fn number(&self, keyword: &str) -> Result<Option<(Decimal<'a>, String)>> {
        let Some(raw) = self.get_a(Kind::Number, keyword)?.map(Json::raw) else { return Ok(None) };
        let number = Decimal::parse(raw).filter(|_| raw.len() <= MAX_NUMBER_BYTES);
        Ok(Some((number.ok_or_else(|| malformed(keyword))?, raw.into())))
    }

    fn count(&self, keyword: &str, default: usize) -> Result<usize> {
        let count = self.number(keyword)?.map_or(Some(default), |(number, _)| number.as_count());
        count.ok_or_else(|| malformed(keyword))
    }

    fn members(
        &self,
        keyword: &str,
    ) -> Result<impl Iterator<Item = (Cow<'a, str>, Json<'a>)> + use<'a>> {
        Ok(self.get_a(Kind::Object, keyword)?.unwrap_or(Json::EMPTY_OBJECT).members())
    }

    fn keep(&mut self, text: &str) -> Result<String> {
        self.budget.spend(1 + text.len() / 8)?;
        Ok(text.into())
    }

    fn node(&mut self, schema: Json<'a>) -> Result<NodeId> {
        self.budget.spend(1)?;
        let next = self.ids.len();
        let id = *self.ids.entry((schema.span().start, self.scope)).or_insert(next);
        if id == MAX_NODES {
            return Err(format!("it has more than {MAX_NODES} subschemas"));
        }
        self.queue.extend((id == next).then_some((schema, self.scope)));
        Ok(id)
    }

    fn subschema(&mut self, keyword: &str) -> Result<Option<NodeId>> {
        self.get(keyword).map(|schema| self.node(schema)).transpose()
    }

    fn subschemas(&mut self, keyword: &str) -> Result<Option<Vec<NodeId>>> {
        let list = self.get_a(Kind::Array, keyword)?;
        list.map(|list| list.items().map(|schema| self.node(schema)).collect()).transpose()
    }

    fn pattern(&mut self, source: &str) -> Result<PatternId> {
        let key = self.keep(source)?;
        let id = *self.pattern_ids.entry(key).or_insert(self.patterns.len());
        if id == self.patterns.len() {
            let source_shown = shown(source);
            let regex = Regex::new(source)
                .map_err(|cause| format!("a pattern cannot be used, as {cause}: {source_shown}"))?;
            // Charge for the pattern in proportion to the memory that it takes.
            self.budget.spend(4 * regex.size() + 24 * source.len() + 256)?;
            self.patterns.push((regex, source_shown));
        }
        Ok(id)
    }

    fn references(&mut self) -> Result<()> {
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(uri) = self.get_a(Kind::String, keyword)?.and_then(Json::as_str) else {
                continue;
            };
            self.budget.spend(uri.len() / 8)?;
            let mut target = (self.index.resolve(self.schema, &uri))
                .ok_or_else(|| format!("a reference leads to no one place inside it: {uri}"))?;
            let name = uri.split_once('#').map_or("", |(_, name)| name);
            let named = |(own, _): &&(String, Json)| own == name && keyword != "$ref";
            if self.index.resource_of(target).dynamic_anchors.iter().any(|anchor| named(&anchor)) {
                target = self.scopes[self.scope].iter().find(named).map_or(target, |outer| outer.1);
            }
            let node = self.node(target)?;
            self.rules.push(SchemaRule::Reference(node));
        }
        Ok(())
    }
}
