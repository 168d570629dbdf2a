//! Value types that keep the key order and number spelling which serde's own types lose. They work
//! only through `Source`, and not below `#[serde(flatten)]` or `#[serde(untagged)]`.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

/// The newtype name by which the decoder recognises [`JsonText`].
pub(super) const JSON_TEXT: &str = "$JsonText";

/// A map in file order. No key is repeated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ordered<V>(pub Vec<(String, V)>);

/// Any value as compact JSON, with every digit of its numbers kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JsonText(pub String);

impl<V> Default for Ordered<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// Deserializes an optional key, but does not read null as absent. Use it for a key that switches a
/// protection on, so that a forgotten value does not silently switch it off.
pub fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    decoder: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(decoder).map(Some)
}

struct Reader<T>(PhantomData<T>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Ordered<V> {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        decoder.deserialize_map(Reader::<Self>(PhantomData))
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Reader<Ordered<V>> {
    type Value = Ordered<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Ordered(entries))
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        decoder.deserialize_newtype_struct(JSON_TEXT, Reader::<Self>(PhantomData))
    }
}

impl Visitor<'_> for Reader<JsonText> {
    type Value = JsonText;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value of a file")
    }

    fn visit_str<E: Error>(self, json: &str) -> Result<JsonText, E> {
        Ok(JsonText(json.to_owned()))
    }
}
