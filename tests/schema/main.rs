//! The JSON Schema validator and its regular expressions.

mod bounds;
#[path = "../common/mod.rs"]
mod common;
mod lenient;
mod patterns;
mod suite;
mod validation;

use mcp_guardian::json::Document;
use mcp_guardian::schema::{CannotEvaluate, Schema, Validation};

fn compile(schema: &str) -> Result<Schema, CannotEvaluate> {
    Schema::compile(Document::parse(schema).unwrap().root())
}

#[track_caller]
fn validate(schema: &str, instance: &str) -> Validation {
    compile(schema).unwrap().validate(Document::parse(instance).unwrap().root())
}
