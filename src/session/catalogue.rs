//! The server's tools, as last listed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::calls::Call;
use crate::json::{Document, Edits, Json, Kind};
use crate::schema::{Schema, Validation};
use crate::state::pins::Version;

/// Tools past either limit are treated as unlisted.
pub const MAX_TOOLS: usize = 10_000;
pub const MAX_DEFINITION_BYTES: usize = 32 << 20;

pub struct Tool {
    input_schema: Option<String>,
    compiled: OnceLock<Result<Schema, String>>,
    pub has_output_schema: bool,
    pub read_only_hint: Option<bool>,
    /// The server's present definition, while it differs from the pinned one.
    pub change: Option<Version>,
}

impl Tool {
    /// `definition` is the one that the client sees.
    pub fn new(definition: &str, change: Option<Version>) -> Self {
        let document = Document::outline(definition, 1).ok();
        let root = document.as_ref().map_or(Json::EMPTY_OBJECT, Document::root);
        let given = |key| root.get(key).filter(|value| value.kind() != Kind::Null);
        let annotations = given("annotations").and_then(|it| Document::outline(it.raw(), 1).ok());
        Self {
            input_schema: given("inputSchema").map(|schema| schema.raw().to_owned()),
            compiled: OnceLock::new(),
            has_output_schema: given("outputSchema").is_some(),
            read_only_hint: annotations.and_then(|it| it.root().get("readOnlyHint")?.as_bool()),
            change,
        }
    }

    pub fn validate(&self, arguments: Json<'_>) -> Validation {
        let schema = match self.schema() {
            Ok(schema) => schema,
            Err(cause) => return Validation::CannotEvaluate(cause.clone()),
        };
        match schema.validate(arguments) {
            invalid @ Validation::Invalid(_) => self
                .without_null_headers(arguments)
                .map_or(invalid, |rest| schema.validate(rest.root())),
            verdict => verdict,
        }
    }

    /// In 2026-07-28, null for an argument that is mirrored as a header means that it is absent.
    fn without_null_headers(&self, arguments: Json<'_>) -> Option<Document<'static>> {
        let schema = Document::outline(self.input_schema.as_deref()?, 3).ok()?;
        let mirrored = schema
            .root()
            .get("properties")?
            .members()
            .filter(|(_, property)| property.get("x-mcp-header").is_some());
        let mirrored: HashSet<_> = mirrored.map(|(key, _)| key).collect();
        let absent = arguments
            .members()
            .filter(|(key, value)| value.kind() == Kind::Null && mirrored.contains(key));
        let absent: HashSet<_> = absent.map(|(key, _)| key).collect();
        let mut edits = Edits::new(arguments);
        edits.retain_members(arguments, |key| !absent.contains(key));
        Document::parse((!edits.is_empty()).then(|| edits.apply())?).ok()
    }

    /// Compiled on first use. The error says why there is nothing to validate against.
    fn schema(&self) -> &Result<Schema, String> {
        self.compiled.get_or_init(|| {
            let text = self.input_schema.as_deref().ok_or("the tool has no input schema")?;
            let document = Document::parse(text).map_err(|error| error.to_string())?;
            Schema::compile(document.root()).map_err(|error| error.to_string())
        })
    }

    fn bytes(&self) -> usize {
        self.input_schema.as_deref().map_or(0, str::len)
            + self.change.as_ref().map_or(0, |change| change.json.len())
    }
}

#[derive(Default)]
pub struct Catalogue {
    tools: HashMap<String, Arc<Tool>>,
    bytes: usize,
    /// Whether the guardian has listed the tools itself since they last changed.
    pub has_listed: bool,
    any_changed: bool,
    outdated: HashSet<String>,
}

impl Catalogue {
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(name)
    }

    /// A changed tool is looked up again, because the server may have changed it back.
    pub fn needs_list_for(&self, call: &Call<'_>) -> bool {
        !self.has_listed
            && call.meta_tool.is_none()
            && (call.listed.is_none() || self.outdated.contains(&*call.tool))
    }

    pub fn insert(&mut self, name: &str, tool: Tool) {
        self.outdated.remove(name);
        if let Some(replaced) = self.tools.remove(name) {
            self.bytes -= name.len() + replaced.bytes();
        }
        let bytes = self.bytes + name.len() + tool.bytes();
        if self.tools.len() == MAX_TOOLS || bytes > MAX_DEFINITION_BYTES {
            return;
        }
        self.bytes = bytes;
        self.any_changed |= tool.change.is_some();
        self.tools.insert(name.to_owned(), Arc::new(tool));
    }

    /// Forgets what may be out of date. A changed tool stays, so that its release is announced.
    pub fn invalidate(&mut self) {
        self.tools.retain(|_, tool| tool.change.is_some());
        self.outdated = self.tools.keys().cloned().collect();
        self.bytes = self.tools.iter().map(|(name, tool)| name.len() + tool.bytes()).sum();
        self.has_listed = false;
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    pub fn changed(&self) -> impl Iterator<Item = (&str, &Version)> {
        let tools = self.tools.iter().take(if self.any_changed { usize::MAX } else { 0 });
        tools.filter_map(|(name, tool)| Some((name.as_str(), tool.change.as_ref()?)))
    }
}
