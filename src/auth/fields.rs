//! Reads and writes the flat JSON objects and forms of OAuth responses and of our token files.

use crate::base::encoding::{form_pairs, percent_encode};
use crate::base::text::BOM;
use crate::json::{Document, Json, Kind, quote};

/// The members of one object. A member that is absent, null or of the wrong type reads as empty.
#[derive(Default)]
pub struct Fields(Option<Document<'static>>);

impl Fields {
    pub fn from_json(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let document = Document::parse(text.trim_start_matches(BOM).to_owned()).ok()?;
        (document.root().kind() == Kind::Object).then_some(Self(Some(document)))
    }

    /// Parses a form or a query. Returns `None` if a name is repeated.
    pub fn from_form(text: &str) -> Option<Self> {
        let members: Vec<String> =
            form_pairs(text).map(|(name, value)| quote(&name) + ":" + &quote(&value)).collect();
        Self::from_json(format!("{{{}}}", members.join(",")).as_bytes())
    }

    pub fn get(&self, name: &str) -> Option<Json<'_>> {
        self.0.as_ref()?.root().get(name)
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name).and_then(Json::as_str).unwrap_or_default().into_owned()
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.get(name).into_iter().flat_map(Json::items);
        items.filter_map(|item| Some(item.as_str()?.into_owned())).collect()
    }

    pub fn lists(&self, name: &str, item: &str) -> bool {
        self.list(name).iter().any(|listed| listed == item)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).and_then(Json::as_bool) == Some(true)
    }

    /// Reads a number, also from a string: forms, and some providers' JSON, send numbers that way.
    pub fn number(&self, name: &str) -> u64 {
        let digits = self.get(name).map_or("", |value| value.raw().trim_matches('"'));
        digits.parse::<f64>().unwrap_or_default() as u64
    }
}

/// Writes an indented JSON object. The values must be JSON already.
pub fn object(members: &[(&str, String)]) -> String {
    let lines: Vec<String> =
        members.iter().map(|(name, value)| format!("  \"{name}\": {value}")).collect();
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

pub fn array(items: &[String]) -> String {
    serde_json::to_string(items).unwrap_or_default()
}

/// Encodes a form body or a query. A pair with an empty value is left out, which OAuth treats as
/// the same.
pub fn form(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    let pairs = pairs.map(|(name, value)| percent_encode(name) + "=" + &percent_encode(value));
    pairs.collect::<Vec<_>>().join("&")
}
