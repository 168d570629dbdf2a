//! The headers of 2026-07-28, which mirror parts of the body.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ureq::http::{HeaderName, HeaderValue};

use crate::base::text::shorten;
use crate::base::{lock, warn};
use crate::json::{Document, Edits, Json, Kind};
use crate::protocol::{header, meta};

pub const VERSION_HEADER: HeaderName = HeaderName::from_static(header::VERSION);
const ANNOTATION: &str = "x-mcp-header";
/// The limit on remembered tools. Past it we forget them all, and learn a tool's headers again when
/// a call needs them.
const MAX_TOOLS: usize = 4096;
/// The size limit for a tool's name and the names and property paths of its headers, together.
const MAX_BYTES_PER_TOOL: usize = 16 * 1024;

/// The parts of a 2026-07-28 message that its headers repeat.
pub struct MirroredFields {
    pub version: String,
    pub method: String,
    pub name: Option<String>,
}

impl MirroredFields {
    /// `None` for a message of an earlier revision.
    pub fn read(message: Json<'_>) -> Option<Self> {
        let params = message.get("params")?;
        let version = params.get("_meta")?.get_str(meta::PROTOCOL_VERSION)?.into_owned();
        let method = message.get_str("method")?.into_owned();
        let name = match &*method {
            "tools/call" | "prompts/get" => params.get_str("name"),
            "resources/read" => params.get_str("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => params.get_str("taskId"),
            _ => None,
        };
        Some(Self { version, method, name: name.map(Into::into) })
    }
}

/// Which arguments each tool wants as headers.
#[derive(Default)]
pub struct Mirrors(Mutex<HashMap<String, Arc<[Mirror]>>>);

struct Mirror {
    header: HeaderName,
    path: Vec<String>,
}

impl Mirrors {
    pub fn headers(&self, message: &MirroredFields, body: &str) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = Vec::new();
        let mut add = |name, text: &str| headers.extend(encode(text).map(|value| (name, value)));
        add(VERSION_HEADER, &message.version);
        add(const { HeaderName::from_static(header::METHOD) }, &message.method);
        let Some(name) = &message.name else { return headers };
        add(const { HeaderName::from_static(header::NAME) }, name);

        let mirrors = lock(&self.0).get(name).filter(|_| message.method == "tools/call").cloned();
        if let Some(mirrors) = mirrors
            && let Ok(call) = Document::parse(body)
            && let Some(arguments) = call.root().find(&["params", "arguments"])
        {
            for Mirror { header, path } in &*mirrors {
                let value = path.iter().try_fold(arguments, |object, key| object.get(key));
                if let Some(text) = value.and_then(as_text) {
                    add(header.clone(), &text);
                }
            }
        }
        headers
    }

    /// Learns from a `tools/list` response. If it has tools that a client must not use, the
    /// result is the response without them.
    pub fn learn(&self, response: &str) -> Option<String> {
        let document = Document::parse(response).ok()?;
        let mut edits = Edits::new(document.root());
        edits.retain_items(document.root().find(&["result", "tools"])?, |tool| {
            let (Some(name), Some(schema)) = (tool.get_str("name"), tool.get("inputSchema")) else {
                return true;
            };
            let mut search = Search { found: Vec::new(), path: Vec::new(), bytes: name.len() };
            if let Err(fault) = search.visit(schema, true) {
                let name = shorten(&name, 128);
                warn(format_args!("the tool {name} is left out: its `{ANNOTATION}` {fault}"));
                return false;
            }
            let mut tools = lock(&self.0);
            tools.remove(&*name);
            if !search.found.is_empty() {
                if tools.len() == MAX_TOOLS {
                    tools.clear();
                }
                tools.insert(name.into_owned(), search.found.into());
            }
            true
        });
        (!edits.is_empty()).then(|| edits.apply())
    }
}

struct Search<'a> {
    found: Vec<Mirror>,
    path: Vec<std::borrow::Cow<'a, str>>,
    bytes: usize,
}

impl<'a> Search<'a> {
    /// Collects the header annotations in a schema. `is_reachable` is true if the path to it has
    /// only `properties` keywords.
    fn visit(&mut self, schema: Json<'a>, is_reachable: bool) -> Result<(), &'static str> {
        schema.items().try_for_each(|item| self.visit(item, false))?;
        for (keyword, value) in schema.members() {
            match &*keyword {
                ANNOTATION if is_reachable && !self.path.is_empty() => self.add(value, schema)?,
                ANNOTATION => return Err("is not on a property reached by `properties` alone"),
                "const" | "default" | "enum" | "examples" | "dependentRequired" => {}
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies"
                | "$defs" | "definitions" => {
                    for (name, schema) in value.members() {
                        self.path.push(name);
                        self.visit(schema, is_reachable && keyword == "properties")?;
                        self.path.pop();
                    }
                }
                _ => self.visit(value, false)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, name: Json<'_>, property: Json<'_>) -> Result<(), &'static str> {
        let name = name.as_str().filter(|name| !name.is_empty());
        let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
        let header = header.ok_or("is not a valid header name")?;
        self.bytes += header.as_str().len();
        self.bytes += self.path.iter().map(|key| key.len() + 1).sum::<usize>();
        if self.bytes > MAX_BYTES_PER_TOOL {
            return Err("names and paths pass the limit of 16 KiB");
        }
        if self.found.iter().any(|mirror| mirror.header == header) {
            return Err("names one header twice");
        }
        if !property.get("type").is_some_and(is_primitive) {
            return Err("is not on a string, an integer or a boolean");
        }
        let path = self.path.iter().map(|key| key.to_string()).collect();
        self.found.push(Mirror { header, path });
        Ok(())
    }
}

/// Whether a header can carry this type. A list of types may also allow null, for which no header
/// is sent.
fn is_primitive(types: Json<'_>) -> bool {
    let mut others = types.items().filter(|name| name.raw() != r#""null""#).peekable();
    matches!(types.as_str().as_deref(), Some("string" | "integer" | "boolean"))
        || others.peek().is_some() && others.all(is_primitive)
}

fn as_text(value: Json<'_>) -> Option<String> {
    match value.kind() {
        Kind::String => value.as_str().map(Into::into),
        Kind::Bool => Some(value.raw().into()),
        // `42.0` and `4.2e1` are the integer 42.
        Kind::Number if value.raw().contains(['.', 'e', 'E']) => Some(value.as_f64()?.to_string()),
        Kind::Number => Some(value.raw().into()),
        Kind::Null | Kind::Array | Kind::Object => None,
    }
}

/// Whether a client's header has the value that we would send. The client may base64-encode a name
/// or an argument even where that is not needed.
pub fn agrees(name: &str, given: &str, ours: &str) -> bool {
    let may_be_wrapped = name != header::VERSION && name != header::METHOD;
    let wrapped =
        |value: &str| if header::is_wrapped(value) { value.into() } else { header::wrap(value) };
    given == ours || may_be_wrapped && given.is_ascii() && wrapped(given) == wrapped(ours)
}

fn encode(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && !header::is_wrapped(text);
    if is_plain { text.try_into().ok() } else { header::wrap(text).try_into().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_kept(properties: &str) -> bool {
        let tool = format!(r#"{{"name":"t","inputSchema":{{"properties":{{{properties}}}}}}}"#);
        let response = format!(r#"{{"result":{{"tools":[{tool}]}}}}"#);
        Mirrors::default().learn(&response.replace('@', r#""x-mcp-header""#)).is_none()
    }

    #[test]
    fn only_a_misplaced_or_malformed_annotation_removes_a_tool() {
        for properties in [
            r#""a":{"properties":{"b":{"type":["integer","null"],@:"B"}}}"#,
            r#"@:{"type":"object","default":{@:1}}"#,
        ] {
            assert!(is_kept(properties), "{properties}");
        }
        for properties in [
            r#""a":{"type":"number",@:"A"}"#,
            r#""a":{"type":"string",@:""}"#,
            r#""a":{"type":"string",@:"A\r\nB: c"}"#,
            r#""a":{"type":"string",@:"A"},"b":{"type":"string",@:"a"}"#,
            r#""a":{"items":{"type":"string",@:"A"}}"#,
            r#""a":{"anyOf":[{"properties":{"b":{"type":"string",@:"B"}}}]}"#,
        ] {
            assert!(!is_kept(properties), "{properties}");
        }
    }

    #[test]
    fn what_a_header_cannot_hold_is_wrapped() {
        assert_eq!(encode("a b").unwrap(), "a b");
        assert_eq!(encode(" a").unwrap(), "=?base64?IGE=?=");
        assert_eq!(encode("é\n").unwrap(), "=?base64?w6kK?=");
        assert_eq!(encode("=?base64??=").unwrap(), "=?base64?PT9iYXNlNjQ/Pz0=?=");
    }
}
