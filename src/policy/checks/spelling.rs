//! Many servers take `Amount` for `amount`, and a schema does not.

use std::collections::HashMap;

use crate::json::{Json, quote};
use crate::policy::keys::folded;

/// The names of arguments in a schema, by their folded form.
#[derive(Default)]
pub struct Spellings(HashMap<String, Vec<String>>);

impl Spellings {
    pub fn note(&mut self, schema: Json<'_>) {
        for (keyword, value) in schema.members() {
            let has_names =
                matches!(&*keyword, "properties" | "required") || keyword.starts_with("dependen");
            let keys = value.entries().map(|(key, _)| key);
            for name in keys.chain(value.items()).filter(|_| has_names).filter_map(Json::as_str) {
                let names = self.0.entry(folded(&name)).or_default();
                if names.iter().all(|known| *known != name) {
                    names.push(name.into_owned());
                }
            }
            self.note(value);
        }
        schema.items().for_each(|item| self.note(item));
    }

    /// The arguments with their keys as the schema spells them, if that differs.
    pub fn respell(&self, arguments: Json<'_>) -> Option<String> {
        let (raw, start) = (arguments.raw(), arguments.span().start);
        let (mut respelt, mut copied) = (String::new(), 0);
        self.each_misspelt(arguments, &mut |key, name| {
            respelt.extend([&raw[copied..key.span().start - start], &quote(name)]);
            copied = key.span().end - start;
        });
        (copied > 0).then(|| respelt + &raw[copied..])
    }

    fn each_misspelt(&self, parent: Json<'_>, visit: &mut dyn FnMut(Json<'_>, &str)) {
        for (key, value) in parent.entries() {
            let sent = key.as_str().unwrap_or_default();
            if let Some(names) = self.0.get(&folded(&sent))
                && names.iter().all(|name| *name != sent)
            {
                visit(key, &names[0]);
            }
            self.each_misspelt(value, visit);
        }
        parent.items().for_each(|item| self.each_misspelt(item, visit));
    }
}
