//! The tree that a YAML or JSON file is parsed into. Each value records its offset.

use std::rc::Rc;

use crate::base::text::shorten;
use crate::json::{self, Json, Kind};

#[derive(Debug, Clone)]
pub struct Node {
    /// The node's offset in bytes from the start of the text.
    pub offset: usize,
    pub value: Value,
}

/// A node's content. It is reference-counted, so that an alias shares its anchor's content.
#[derive(Debug, Clone)]
pub enum Value {
    /// A scalar without quotes, which may be a [`Literal`].
    Plain(Rc<str>),
    Quoted(Rc<str>),
    List(Rc<[Node]>),
    /// A map's entries in file order, with merge keys resolved. Every key is a distinct scalar.
    Map(Rc<[(Node, Node)]>),
}

/// What the core schema of YAML 1.2 makes of a plain scalar, other than a string.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Literal {
    Null,
    Bool(bool),
    /// A number in JSON's spelling, with every digit kept.
    Number(String),
    /// `.inf`, `.nan`, or a hex or octal number past 128 bits.
    OutOfRange,
}

/// What is wrong with a file, and where. It is boxed, which keeps the many results that may hold
/// it small.
#[derive(Debug)]
pub struct SourceError(pub Box<ErrorDetails>);

#[derive(Debug)]
pub struct ErrorDetails {
    pub offset: Option<usize>,
    /// The key path from the error up to the root. Each step is `.key` or `[index]`.
    pub steps: Vec<String>,
    pub cause: String,
}

impl SourceError {
    pub fn new(offset: Option<usize>, cause: String) -> Self {
        Self(Box::new(ErrorDetails { offset, steps: Vec::new(), cause }))
    }

    pub fn at(offset: usize, cause: impl Into<String>) -> Self {
        Self::new(Some(offset), cause.into())
    }

    /// Points the error at `node`, unless it already has an offset.
    pub fn near(mut self, node: &Node) -> Self {
        self.0.offset.get_or_insert(node.offset);
        self
    }

    pub fn under_key(mut self, key: &str) -> Self {
        self.0.steps.push(format!(".{}", shorten(key, 64)));
        self
    }

    pub fn under_index(mut self, index: usize) -> Self {
        self.0.steps.push(format!("[{index}]"));
        self
    }
}

impl Node {
    pub fn from_json(json: Json<'_>) -> Self {
        let entry = |(key, value)| (Self::from_json(key), Self::from_json(value));
        let value = match (json.kind(), json.as_str()) {
            (Kind::Object, _) => Value::Map(json.entries().map(entry).collect()),
            (Kind::Array, _) => Value::List(json.items().map(Self::from_json).collect()),
            (_, Some(text)) => Value::Quoted(text.into()),
            (_, None) => Value::Plain(json.raw().into()),
        };
        Self { offset: json.span().start, value }
    }

    /// Returns a scalar's text, or an empty string for a collection.
    pub fn text(&self) -> &str {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => text,
            Value::List(_) | Value::Map(_) => "",
        }
    }

    pub fn literal(&self) -> Option<Literal> {
        let Value::Plain(text) = &self.value else { return None };
        match &**text {
            "" | "~" | "null" | "Null" | "NULL" => Some(Literal::Null),
            "true" | "True" | "TRUE" => Some(Literal::Bool(true)),
            "false" | "False" | "FALSE" => Some(Literal::Bool(false)),
            ".nan" | ".NaN" | ".NAN" => Some(Literal::OutOfRange),
            text => number(text),
        }
    }

    /// Appends the value as compact JSON.
    pub fn write_json(&self, out: &mut String) -> Result<(), SourceError> {
        match (&self.value, self.literal()) {
            (Value::List(items), _) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.write_json(out).map_err(|error| error.under_index(index))?;
                }
                out.push(']');
            }
            (Value::Map(entries), _) => {
                out.push('{');
                for (index, (key, value)) in entries.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    out.extend([&json::quote(key.text()), ":"]);
                    value.write_json(out).map_err(|error| error.under_key(key.text()))?;
                }
                out.push('}');
            }
            (_, None) => out.push_str(&json::quote(self.text())),
            (_, Some(Literal::Null)) => out.push_str("null"),
            (_, Some(Literal::Bool(truth))) => out.push_str(if truth { "true" } else { "false" }),
            (_, Some(Literal::Number(digits))) => out.push_str(&digits),
            (_, Some(Literal::OutOfRange)) => {
                return Err(SourceError::at(
                    self.offset,
                    "JSON has no such number; write it in digits",
                ));
            }
        }
        Ok(())
    }
}

fn number(text: &str) -> Option<Literal> {
    let all_digits = |digits: &str, radix| digits.chars().all(|c| c.is_digit(radix));
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            let value = u128::from_str_radix(digits, radix);
            let value = value.map_or(Literal::OutOfRange, |n| Literal::Number(n.to_string()));
            return (!digits.is_empty() && all_digits(digits, radix)).then_some(value);
        }
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        return Some(Literal::OutOfRange);
    }
    // Apart from words like `inf`, Rust and YAML spell decimal numbers alike.
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    text.parse::<f64>().ok()?;
    let sign = if text.starts_with('-') { "-" } else { "" };
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let digits = digits.trim_start_matches('0');
    let lead = if digits.is_empty() || digits.starts_with('.') { "0" } else { "" };
    let tail = if digits.ends_with('.') { "0" } else { "" };
    Some(Literal::Number([sign, lead, digits, tail, exponent].concat()))
}
