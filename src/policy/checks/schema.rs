//! The `arguments` check, which applies a JSON Schema from the policy.

use std::collections::HashMap;

use crate::facts::names::folded;
use crate::json::{Document, Json, quote};
use crate::schema::{Schema, Validation, require_known_keywords};

pub struct SchemaCheck {
    schema: Schema,
    /// The property names in the schema, keyed by their [`folded`] form. Many servers accept
    /// `Amount` for `amount`.
    spellings: HashMap<String, Vec<String>>,
}

impl SchemaCheck {
    pub fn new(text: &str) -> Result<Self, String> {
        let document = Document::parse(text).map_err(|cause| cause.to_string())?;
        require_known_keywords(document.root())?;
        let schema = Schema::compile(document.root()).map_err(|cause| cause.to_string())?;
        let mut check = Self { schema, spellings: HashMap::new() };
        check.note(document.root());
        Ok(check)
    }

    pub fn check(&self, arguments: Json<'_>) -> Result<(), String> {
        self.validate(arguments)?;
        let Some(respelt) = self.respell(arguments) else { return Ok(()) };
        let twice = "Two arguments have one name in different spellings. Send only one of them.";
        self.validate(Document::parse(respelt).or(Err(twice))?.root())
    }

    fn validate(&self, arguments: Json<'_>) -> Result<(), String> {
        Err(match self.schema.validate(arguments) {
            Validation::Valid => return Ok(()),
            Validation::Invalid(violations) => {
                let violations: Vec<String> = violations.iter().map(ToString::to_string).collect();
                let violations = violations.join("; ");
                format!("The arguments are outside the rule's limits: {violations}. Stay within them, or ask the user.")
            }
            Validation::CannotEvaluate(cause) => {
                format!("The rule's `arguments` schema cannot be evaluated: {cause}. Tell the user.")
            }
            Validation::TooCostly => {
                "The arguments are too costly to check against the rule's schema. Send simpler ones.".into()
            }
        })
    }

    fn note(&mut self, schema: Json<'_>) {
        for (keyword, value) in schema.members() {
            let has_names =
                matches!(&*keyword, "properties" | "required") || keyword.starts_with("dependen");
            let keys = value.entries().map(|(key, _)| key);
            for name in keys.chain(value.items()).filter(|_| has_names).filter_map(Json::as_str) {
                let names = self.spellings.entry(folded(&name)).or_default();
                if names.iter().all(|known| *known != name) {
                    names.push(name.into_owned());
                }
            }
            self.note(value);
        }
        for item in schema.items() {
            self.note(item);
        }
    }

    /// Returns the arguments with their keys spelt as in the schema, or `None` if they already are.
    fn respell(&self, arguments: Json<'_>) -> Option<String> {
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
            if let Some(names) = self.spellings.get(&folded(&sent))
                && names.iter().all(|name| *name != sent)
            {
                visit(key, &names[0]);
            }
            self.each_misspelt(value, visit);
        }
        for item in parent.items() {
            self.each_misspelt(item, visit);
        }
    }
}
