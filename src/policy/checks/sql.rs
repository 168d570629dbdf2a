//! The `sql_operations` check.

use crate::policy::reason::{listed, quoted};
use crate::syntax::sql::{self, Dialect};

pub struct SqlCheck {
    allowed: Vec<String>,
    dialects: Vec<Dialect>,
}

impl SqlCheck {
    pub fn new(operations: &[String], dialect: Option<Dialect>) -> Self {
        let name = |word: &String| sql::operation_name(&word.to_ascii_uppercase()).to_owned();
        Self {
            allowed: operations.iter().map(name).collect(),
            dialects: dialect.map_or(sql::DIALECTS.to_vec(), |dialect| vec![dialect]),
        }
    }

    pub fn check(&self, text: &str) -> Result<(), String> {
        let (mut refused, mut is_readable, mut is_empty, mut passes_somewhere) =
            (None, false, true, false);
        for &dialect in &self.dialects {
            let (mut has_allowed, mut has_refused) = (false, false);
            let can_read = sql::each_operation(text, dialect, &mut |operation| {
                if self.allowed.iter().any(|allowed| allowed == operation) {
                    has_allowed = true;
                } else {
                    has_refused = true;
                    refused.get_or_insert_with(|| quoted(operation));
                }
            });
            is_readable |= can_read;
            is_empty &= !has_allowed;
            passes_somewhere |= can_read && has_allowed && !has_refused;
        }
        let cause = match refused {
            _ if !is_readable => {
                return Err("The SQL cannot be read: a quote is not closed, or a character is out of place. Correct it.".into());
            }
            Some(operation) => format!("The SQL operation {operation} is not allowed"),
            None if is_empty => "The SQL holds no statement".into(),
            None => return Ok(()),
        };
        let hint = " Only some SQL dialects read it so: use standard quotes and comments, quote names that are keywords, \
                    or ask the user to set `sql_dialect` in the policy.";
        let hint = if passes_somewhere { hint } else { "" };
        Err(format!("{cause}. Use only {}.{hint}", listed(&self.allowed)))
    }
}
