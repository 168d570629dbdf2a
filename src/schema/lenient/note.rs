//! Describes which allowances, such as a number in quotes, an instance needed in order to pass. It
//! names places by their keys, and quotes no value.

use crate::json::{Document, Json, Kind};
use crate::schema::explain::{pointer_step, shown};

const MAX_PLACES_PER_ALLOWANCE: usize = 3;

/// Each allowance, with the first places where it was needed.
#[derive(Default)]
pub struct Note(Vec<(&'static str, Vec<String>)>);

impl Note {
    pub fn add(&mut self, allowance: &'static str, pointer: &str) {
        let place = || if pointer.is_empty() { "(top level)".into() } else { shown(pointer) };
        match self.0.iter_mut().find(|(known, _)| *known == allowance) {
            None => self.0.push((allowance, vec![place()])),
            Some((_, places)) if places.len() < MAX_PLACES_PER_ALLOWANCE => places.push(place()),
            Some((_, places)) if places.len() == MAX_PLACES_PER_ALLOWANCE => {
                places.push("…".into())
            }
            Some(_) => {}
        }
    }

    /// Adds an allowance for each place where the reading differs from what was sent.
    pub fn add_differences(&mut self, sent: Json<'_>, read: Json<'_>, pointer: &str) {
        if sent.raw() == read.raw() {
            return;
        }
        match (sent.kind(), read.kind()) {
            (Kind::Object, _) => self.add_member_differences(sent, read, pointer),
            (Kind::Array, _) => {
                for (position, (sent, read)) in sent.items().zip(read.items()).enumerate() {
                    self.add_differences(sent, read, &format!("{pointer}/{position}"));
                }
            }
            (Kind::Null, _) => self.add("null for an optional argument", pointer),
            (Kind::Number, _) => self.add("a number for a boolean", pointer),
            (_, Kind::Number) => self.add("a quoted number", pointer),
            (_, Kind::Bool) => self.add("a quoted boolean", pointer),
            _ => {
                self.add("JSON text", pointer);
                if let Ok(parsed) = Document::parse(sent.text()) {
                    self.add_differences(parsed.root(), read, pointer);
                }
            }
        }
    }

    /// Compares two objects member by member. This works because a reading keeps the members'
    /// order: it only leaves out nulls, and adds defaults at the end.
    fn add_member_differences(&mut self, sent: Json<'_>, read: Json<'_>, pointer: &str) {
        let mut read = read.members().peekable();
        for (key, sent) in sent.members() {
            let pointer = format!("{pointer}{}", pointer_step(&key));
            match read.next_if(|(own, _)| *own == key) {
                Some((_, read)) => self.add_differences(sent, read, &pointer),
                None => self.add("null for an optional argument", &pointer),
            }
        }
        for (key, _) in read {
            self.add("a default", &format!("{pointer}{}", pointer_step(&key)));
        }
    }

    pub fn into_phrase(self, doubt: Option<String>) -> String {
        let parts = self.0.iter().map(|(what, places)| format!("{what} at {}", places.join(", ")));
        let doubt = doubt.map(|cause| format!("in doubt: {cause}"));
        shown(&parts.chain(doubt).collect::<Vec<_>>().join("; "))
    }
}
