//! Finds the operations that a SQL text performs.

mod statement;
mod tokens;

use serde::Deserialize;

use self::statement::{Statement, is_known};
use self::tokens::{INVALID, PIPE, SqlTokens};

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

/// Visits each operation that the text performs in this dialect, and returns whether all of the
/// text could be parsed. A statement that the dialect rejects has no operations.
pub fn each_operation(text: &str, dialect: Dialect, visit: &mut dyn FnMut(&str)) -> bool {
    let uppercase = text.to_ascii_uppercase();
    if dialect == Dialect::Mysql && (text.contains("/*!") || text.contains("/*M!")) {
        read(SqlTokens::new(text, &uppercase, dialect, false), dialect, visit);
    }
    // A server written in C stops reading at a NUL.
    read(SqlTokens::new(text, &uppercase, dialect, true), dialect, visit) && !text.contains('\0')
}

fn read(mut tokens: SqlTokens<'_>, dialect: Dialect, visit: &mut dyn FnMut(&str)) -> bool {
    let mut statement = Statement::default();
    let mut is_readable = true;
    // The token in the middle is the one being read.
    let mut window = [";"; 5];
    let mut ends = [";"; 3].into_iter();
    while let Some(next) = tokens.next().or_else(|| ends.next()) {
        window = [window[1], window[2], window[3], window[4], next];
        // Snowflake's `->>` chains statements, but only before a known operation. Otherwise it is
        // another dialect's JSON operator, which Snowflake rejects.
        if window[2] == PIPE && is_known(window[3]) {
            window[2] = ";";
        }
        match window[2] {
            ";" => is_readable &= statement.finish(visit),
            INVALID => statement.is_invalid = true,
            "(" => {}
            token => {
                statement.read(&window, dialect);
                // After an ambiguous symbol, the preceding tokens are uncertain. Read the token
                // again without them, so that they cannot disguise a keyword as a name.
                if tokens.ambiguous_symbols & 0b1100 != 0 && token != "INTO" {
                    statement.read(&["$", "$", token, window[3], window[4]], dialect);
                }
            }
        }
    }
    is_readable
}
