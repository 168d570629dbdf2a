//! Text inside a literal is no operation, and no later text hides an earlier statement.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_guardian::syntax::sql::{DIALECTS, Dialect, each_operation};

fn operations(text: &str, dialect: Dialect) -> Vec<String> {
    let mut found = Vec::new();
    each_operation(text, dialect, &mut |operation| found.push(operation.to_owned()));
    found
}

fuzz_target!(|text: &str| {
    for &dialect in DIALECTS {
        assert_eq!(operations(&format!("DROP TABLE t;{text}"), dialect)[0], "DROP");
    }
    let doubled = text.replace('\'', "''");
    let escaped = doubled.replace('\\', r"\\");
    for (dialect, literal) in
        [(Dialect::Postgres, &doubled), (Dialect::Sqlite, &doubled), (Dialect::Mysql, &escaped)]
    {
        let mut found = operations(&format!("SELECT '{literal}'; DELETE FROM t"), dialect);
        // MySQL's text may be read twice.
        found.truncate(2);
        assert_eq!(found, ["SELECT", "DELETE"]);
    }
});
