//! Feeds a parsed file to serde. Errors carry their position and key path. They never quote a
//! value, because it might be a secret.

use std::fmt::{self, Display};
use std::path::Path;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Expected, Unexpected, Visitor};

use super::values::JSON_TEXT;
use crate::base::text::did_you_mean;
use crate::syntax::yaml::{Literal, Node, SourceError, Value};

type Decoded<T> = Result<T, SourceError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    /// Also accepts JSON, which is a subset of YAML.
    Yaml,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension == "yml" || extension == "yaml" { Self::Yaml } else { Self::Json }
    }
}

#[derive(Clone, Copy)]
pub struct Decoder<'s> {
    pub format: Format,
    pub node: &'s Node,
}

impl<'s> Decoder<'s> {
    fn is_null(self) -> bool {
        self.node.literal() == Some(Literal::Null)
    }

    /// The text of an unquoted YAML scalar, which takes the type that is asked of it.
    fn plain_text(self) -> Option<&'s str> {
        let plain = self.format == Format::Yaml && matches!(self.node.value, Value::Plain(_));
        (plain && !self.is_null()).then(|| self.node.text())
    }

    fn mismatch(self, expected: &dyn Display) -> SourceError {
        let found = match (&self.node.value, self.node.literal()) {
            (Value::List(_), _) => "a list",
            (Value::Map(_), _) => "a map",
            (Value::Quoted(_), _) => "text in quotes",
            (_, None) => "text",
            (_, Some(Literal::Null)) => "no value",
            (_, Some(Literal::Bool(_))) => "true or false",
            (_, Some(Literal::Number(_) | Literal::OutOfRange)) => "a number",
        };
        SourceError::at(self.node.offset, format!("expected {expected}, found {found}"))
    }

    fn text(self, expected: &dyn Display) -> Decoded<&'s str> {
        match &self.node.value {
            Value::Quoted(text) => Ok(text),
            _ => self.plain_text().ok_or_else(|| self.mismatch(expected)),
        }
    }

    fn boolean(self) -> Decoded<bool> {
        // Files that were written for a YAML 1.1 reader use these words.
        match (self.node.literal(), self.plain_text().map(str::to_ascii_lowercase).as_deref()) {
            (Some(Literal::Bool(truth)), _) => Ok(truth),
            (_, Some("yes" | "on")) => Ok(true),
            (_, Some("no" | "off")) => Ok(false),
            _ => Err(self.mismatch(&"true or false")),
        }
    }

    fn whole_number(self, max: u64) -> Decoded<u64> {
        let digits = match (self.node.literal(), self.plain_text()) {
            (Some(Literal::Number(digits)), _) => digits,
            (None, Some(text)) if text.starts_with(|c: char| c.is_ascii_digit()) => {
                text.replace('_', "")
            }
            _ => return Err(self.mismatch(&"a whole number")),
        };
        let number = digits.strip_suffix(".0").unwrap_or(&digits).parse().ok();
        number.filter(|&number| number <= max).ok_or_else(|| {
            let range =
                if max == u64::MAX { ", 0 or more".into() } else { format!(" from 0 to {max}") };
            SourceError::at(
                self.node.offset,
                format!("expected a whole number{range}, in digits alone"),
            )
        })
    }

    fn items(self) -> Decoded<Items<'s>> {
        let items: &[Node] = match &self.node.value {
            Value::List(items) => items,
            _ if self.is_null() => &[],
            _ => return Err(self.mismatch(&"a list, as in [a, b]")),
        };
        Ok(Items { format: self.format, items, next: 0 })
    }

    fn entries(self) -> Decoded<Entries<'s>> {
        let entries: &[(Node, Node)] = match &self.node.value {
            Value::Map(entries) => entries,
            _ if self.is_null() => &[],
            _ => return Err(self.mismatch(&"a map of keys and values")),
        };
        Ok(Entries { format: self.format, entries })
    }
}

macro_rules! whole_numbers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
            visitor.visit_u64(self.whole_number(<$type>::MAX.into())?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = SourceError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        match (&self.node.value, self.node.literal()) {
            (Value::List(_), _) => visitor.visit_seq(self.items()?),
            (Value::Map(_), _) => visitor.visit_map(self.entries()?),
            (_, None) => visitor.visit_str(self.node.text()),
            (_, Some(Literal::Null)) => visitor.visit_unit(),
            (_, Some(Literal::Bool(truth))) => visitor.visit_bool(truth),
            (_, Some(Literal::Number(digits))) => match (digits.parse(), digits.parse()) {
                (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Ok(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_f64(digits.parse().map_err(de::Error::custom)?),
            },
            (_, Some(Literal::OutOfRange)) => Err(de::Error::custom("this number is out of range")),
        }
    }

    whole_numbers!(deserialize_u16: u16, deserialize_u32: u32, deserialize_u64: u64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_bool(self.boolean()?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_str(self.text(&"text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_seq(self.items()?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_map(self.entries()?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Decoded<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Decoded<V::Value> {
        visitor.visit_enum(StrDeserializer::new(self.text(&OneOf(words))?))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Decoded<V::Value> {
        if name != JSON_TEXT {
            return visitor.visit_newtype_struct(self);
        }
        let mut json = String::new();
        self.node.write_json(&mut json)?;
        visitor.visit_string(json)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        u8 i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'s> {
    format: Format,
    items: &'s [Node],
    next: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = SourceError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Decoded<Option<S::Value>> {
        let index = self.next;
        let Some(node) = self.items.get(index) else { return Ok(None) };
        self.next += 1;
        let item = seed.deserialize(Decoder { format: self.format, node });
        item.map(Some).map_err(|error| error.near(node).under_index(index))
    }
}

struct Entries<'s> {
    format: Format,
    entries: &'s [(Node, Node)],
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = SourceError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Decoded<Option<S::Value>> {
        let Some((key, _)) = self.entries.first() else { return Ok(None) };
        let name = seed.deserialize(StrDeserializer::<SourceError>::new(key.text()));
        name.map(Some).map_err(|error| error.near(key).under_key(key.text()))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Decoded<S::Value> {
        let (key, node) =
            self.entries.split_off_first().ok_or_else(|| SourceError::at(0, "no value"))?;
        let value = seed.deserialize(Decoder { format: self.format, node });
        value.map_err(|error| error.near(node).under_key(key.text()))
    }
}

struct OneOf<'a>(&'a [&'a str]);

impl Display for OneOf<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "one of {}", self.0.join(", "))
    }
}

impl de::Error for SourceError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(None, cause.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(word: &str, known: &[&str]) -> Self {
        let hint = did_you_mean(word, known.iter().copied());
        let is_word =
            word.len() <= 20 && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        let found = if is_word { format!(", found `{word}`") } else { String::new() };
        Self::custom(format_args!("expected {}{found}{hint}", OneOf(known)))
    }

    fn unknown_field(key: &str, known: &[&str]) -> Self {
        match did_you_mean(key, known.iter().copied()).as_str() {
            "" => Self::custom(format_args!("unknown key; expected {}", OneOf(known))),
            hint => Self::custom(format_args!("unknown key{hint}")),
        }
    }

    fn missing_field(key: &str) -> Self {
        Self::custom(format_args!("the key `{key}` is missing"))
    }

    fn duplicate_field(key: &str) -> Self {
        Self::custom(format_args!("`{key}` is given twice, under two names; keep one"))
    }
}

impl Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for SourceError {}
