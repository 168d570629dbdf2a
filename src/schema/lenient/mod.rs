//! Lenient validation. It rewrites an instance to its "reading": what a server that coerces its
//! arguments would make of it. The ordinary validator then judges the reading, with extra keys
//! ignored.

mod note;
mod repair;
mod unquote;

use super::check::{self, ExtraKeys};
use super::{LenientReading, Schema, Validation};
use crate::json::{Document, Json, Kind};
use note::Note;

pub fn validate(schema: &Schema, instance: Json<'_>) -> Result<LenientReading, Validation> {
    // Servers parse JSON text in an argument, but not in place of all the arguments.
    let repaired = match instance.kind() {
        Kind::String => None,
        _ => repair::repair(schema, instance).map_err(|_| Validation::TooCostly)?,
    };
    let arguments = repaired.unwrap_or_else(|| instance.raw().into());
    let reading = Document::parse(arguments.as_str()).map_err(|_| Validation::TooCostly)?;
    let mut note = Note::default();
    let mut validation = check::validate(schema, reading.root(), ExtraKeys::Refuse);
    if let Validation::Invalid(violations) = validation {
        // Note these as extra keys. The note is used only if the reading passes with extra keys
        // ignored.
        violations.iter().for_each(|violation| note.add("an extra key", &violation.pointer));
        validation = check::validate(schema, reading.root(), ExtraKeys::Ignore);
    }
    let doubt = match validation {
        Validation::Valid => None,
        Validation::CannotEvaluate(cause) => Some(cause),
        refusal => return Err(refusal),
    };
    note.add_differences(instance, reading.root(), "");
    Ok(LenientReading { note: note.into_phrase(doubt), arguments })
}
