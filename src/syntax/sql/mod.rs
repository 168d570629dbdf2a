//! Finds the operations that a SQL text performs.

mod statement;
mod tokens;

use serde::Deserialize;

use self::statement::{Statement, is_known};
use self::tokens::{INVALID, PIPE, Tokens};

pub use self::statement::{known_operations, operation_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[serde(alias = "postgresql")]
    Postgres,
    #[serde(alias = "mariadb")]
    Mysql,
    Sqlite,
    #[serde(alias = "mssql", alias = "tsql")]
    Sqlserver,
    Oracle,
    Snowflake,
    Bigquery,
}

pub const DIALECTS: &[Dialect] = {
    use Dialect::*;
    &[Postgres, Mysql, Sqlite, Sqlserver, Oracle, Snowflake, Bigquery]
};

/// Visits what the dialect would do with the text, and says whether it can read all of it.
/// A statement that it rejects does nothing.
pub fn each_operation(text: &str, dialect: Dialect, visit: &mut dyn FnMut(&str)) -> bool {
    let capitals = text.to_ascii_uppercase();
    if dialect == Dialect::Mysql && (text.contains("/*!") || text.contains("/*M!")) {
        read(Tokens::new(text, &capitals, dialect, false), dialect, visit);
    }
    // A server written in C stops reading at a NUL.
    read(Tokens::new(text, &capitals, dialect, true), dialect, visit) && !text.contains('\0')
}

fn read(mut tokens: Tokens<'_>, dialect: Dialect, visit: &mut dyn FnMut(&str)) -> bool {
    let mut statement = Statement::default();
    let mut is_readable = true;
    // The token in the middle is the one being read.
    let mut near = [";"; 5];
    let mut ends = [";"; 3].into_iter();
    while let Some(next) = tokens.next().or_else(|| ends.next()) {
        near = [near[1], near[2], near[3], near[4], next];
        // Elsewhere `->>` picks a member of JSON, and Snowflake rejects that.
        if near[2] == PIPE && is_known(near[3]) {
            near[2] = ";";
        }
        match near[2] {
            ";" => is_readable &= statement.finish(visit),
            INVALID => statement.is_invalid = true,
            "(" => {}
            token => {
                statement.read(&near, dialect);
                // What stands before it is in doubt, so that cannot make a name of a keyword.
                if tokens.odd_signs & 0b1100 != 0 && token != "INTO" {
                    statement.read(&["$", "$", token, near[3], near[4]], dialect);
                }
            }
        }
    }
    is_readable
}
