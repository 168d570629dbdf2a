//! The identifiers and anchors of a schema document, and where a reference leads.

use std::collections::HashMap;

use super::vocabulary::subschemas;
use crate::base::encoding::percent_decode;
use crate::json::{Json, Kind};

const MAX_RESOURCES: usize = 1024;
const MAX_DYNAMIC_ANCHORS: usize = 256;
const MAX_URI_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Draft {
    Seven,
    Y2019,
    Y2020,
    /// There is no `$schema`. This reads as 2020-12, plus the forms of draft 7 that do not conflict
    /// with it.
    Unstated,
}

/// The document's root, or a subschema with an `$id`.
pub struct Resource<'a> {
    uri: String,
    root: Json<'a>,
    pub draft: Draft,
    /// `$recursiveAnchor` is the one with the empty name.
    pub dynamic_anchors: Vec<(String, Json<'a>)>,
}

#[derive(Default)]
pub struct ReferenceIndex<'a> {
    /// Outer ones come before those inside them.
    resources: Vec<Resource<'a>>,
    /// Reference targets, keyed by a container's offset and a name: `#anchor` within a resource, or
    /// `/key` for a child, cached when a pointer first passes through. `None` marks an anchor that
    /// names two different schemas.
    places: HashMap<(usize, String), Option<Json<'a>>>,
    dynamic_anchors: usize,
}

impl<'a> ReferenceIndex<'a> {
    pub fn new(root: Json<'a>) -> Result<Self, String> {
        let mut index = Self::default();
        index.walk(root, None).map(|()| index)
    }

    pub fn resource_of(&self, schema: Json<'a>) -> &Resource<'a> {
        let at = schema.span().start;
        let found = self.resources.iter().rfind(|resource| resource.root.span().contains(&at));
        found.unwrap_or(&self.resources[0])
    }

    fn walk(&mut self, schema: Json<'a>, outer: Option<usize>) -> Result<(), String> {
        let resource = self.register_names(schema, outer)?;
        for (keyword, value) in schema.members() {
            for inner in subschemas(&keyword, value).filter(|inner| inner.kind() == Kind::Object) {
                self.walk(inner, Some(resource))?;
            }
        }
        Ok(())
    }

    /// Records the schema's `$id` and anchors, and returns the resource that it belongs to.
    fn register_names(&mut self, schema: Json<'a>, outer: Option<usize>) -> Result<usize, String> {
        let mut draft = outer.map_or(Draft::Unstated, |outer| self.resources[outer].draft);
        if let Some(uri) = schema.get_str("$schema") {
            draft = draft_named(&uri).ok_or_else(|| format!("its dialect is unknown: {uri}"))?;
        }
        let hidden = draft == Draft::Seven && schema.get("$ref").is_some();
        let id = schema.get_str("$id").filter(|_| !hidden).unwrap_or_default();
        let (address, fragment) = id.split_once('#').unwrap_or((&id, ""));
        let own = outer.filter(|_| address.is_empty()).unwrap_or(self.resources.len());
        if own == self.resources.len() {
            let uri = join(outer.map_or("", |outer| &self.resources[outer].uri), address);
            if own == MAX_RESOURCES || uri.len() > MAX_URI_BYTES {
                return Err("it has too many `$id`s, or too long a one".into());
            }
            self.resources.push(Resource { uri, root: schema, draft, dynamic_anchors: Vec::new() });
        }
        let resource = &mut self.resources[own];
        let recursive = resource.root.span() == schema.span()
            && schema.get("$recursiveAnchor").and_then(Json::as_bool) == Some(true);
        let dynamic = schema.get_str("$dynamicAnchor");
        for name in dynamic.as_deref().into_iter().chain(recursive.then_some("")) {
            resource.dynamic_anchors.push((name.into(), schema));
            self.dynamic_anchors += 1;
        }
        if self.dynamic_anchors > MAX_DYNAMIC_ANCHORS {
            return Err("it has too many dynamic anchors".into());
        }
        let names = [schema.get_str("$anchor"), dynamic, Some(fragment.into())];
        for name in names.into_iter().flatten().filter(|name| !name.is_empty()) {
            let key = (resource.root.span().start, format!("#{name}"));
            let place = self.places.entry(key).or_insert(Some(schema));
            *place = place.filter(|first| first.raw() == schema.raw());
        }
        Ok(own)
    }

    /// Finds the target of a reference. Returns `None` if the reference leaves the document, leads
    /// nowhere, or is ambiguous.
    pub fn resolve(&mut self, from: Json<'a>, reference: &str) -> Option<Json<'a>> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = self.resource_of(from);
        let mut root = base.root;
        if !address.is_empty() {
            let uri = join(&base.uri, address);
            let mut named = self.resources.iter().filter(|resource| resource.uri == uri);
            root = named.next()?.root;
            named.all(|duplicate| duplicate.root.raw() == root.raw()).then_some(())?;
        }
        let fragment = percent_decode(fragment);
        match fragment.strip_prefix('/') {
            Some(pointer) => pointer.split('/').try_fold(root, |at, token| self.child(at, token)),
            None if fragment.is_empty() => Some(root),
            None => *self.places.get(&(root.span().start, format!("#{fragment}")))?,
        }
    }

    fn child(&mut self, container: Json<'a>, token: &str) -> Option<Json<'a>> {
        let offset = container.span().start;
        let key = (offset, format!("/{}", token.replace("~1", "/").replace("~0", "~")));
        if !self.places.contains_key(&key) {
            for (name, value) in container.members() {
                self.places.insert((offset, format!("/{name}")), Some(value));
            }
            for (position, value) in container.items().enumerate() {
                self.places.insert((offset, format!("/{position}")), Some(value));
            }
        }
        *self.places.get(&key)?
    }
}

fn draft_named(uri: &str) -> Option<Draft> {
    let path = uri.trim_end_matches('#').split_once("://")?.1.strip_prefix("json-schema.org/")?;
    match path {
        "draft-04/schema" | "draft-06/schema" | "draft-07/schema" => Some(Draft::Seven),
        "draft/2019-09/schema" => Some(Draft::Y2019),
        "draft/2020-12/schema" => Some(Draft::Y2020),
        "schema" => Some(Draft::Unstated),
        _ => None,
    }
}

/// Resolves a reference without a fragment against a base, after RFC 3986.
fn join(base: &str, reference: &str) -> String {
    if reference.split(['/', '?']).next().is_some_and(|first| first.contains(':')) {
        return reference.into();
    }
    let base = base.split('?').next().unwrap_or(base);
    let scheme_end = base.find(':').map_or(0, |colon| colon + 1);
    if reference.starts_with("//") || reference.starts_with('?') {
        let kept = if reference.starts_with('?') { base } else { &base[..scheme_end] };
        return format!("{kept}{reference}");
    }
    let path_start = match base[scheme_end..].strip_prefix("//") {
        Some(rest) => rest.find('/').map_or(base.len(), |slash| scheme_end + 2 + slash),
        None => scheme_end,
    };
    let (origin, path) = base.split_at(path_start);
    let mut segments: Vec<&str> = path.split('/').filter(|_| !reference.starts_with('/')).collect();
    segments.pop();
    for segment in reference.split('/') {
        match segment {
            "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    let separator = if origin.contains("//") { "/" } else { "" };
    format!("{origin}{separator}{}", segments.join("/").trim_start_matches('/'))
}
