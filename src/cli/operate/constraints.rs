//! The `constraints` command.

use serde::Serialize;

use super::known_states;
use crate::base::clock::unix_ms;
use crate::base::text::visible;
use crate::cli::args::{Args, EXIT_SUCCESS, Exit};
use crate::cli::output;
use crate::state::constraints::Constraint;

#[derive(Serialize)]
struct Row<'a> {
    server: &'a str,
    #[serde(flatten)]
    constraint: &'a Constraint,
}

pub fn run(args: &Args) -> Exit {
    let (now_ms, clears) = (unix_ms(), args.has("--clear"));
    let mut count = 0;
    for state in known_states(args)? {
        let mut file = Constraint::open(&state.dir)?;
        let stored = match file.get().clone() {
            Some(_) if clears => file.update(|stored| stored.replace(Vec::new()))?,
            stored => stored,
        };
        for constraint in
            stored.iter().flatten().filter(|constraint| constraint.remaining_ms(now_ms) > 0)
        {
            count += 1;
            if args.has("--json") {
                output::print_json(&Row { server: &state.id, constraint })?;
            } else {
                output::print(describe(&state.id, constraint, now_ms))?;
            }
        }
    }
    match (args.has("--json"), clears, count) {
        (false, true, _) => output::print(format!("Cleared {count}.\n"))?,
        (false, false, 0) => output::print("No failure is remembered.\n")?,
        _ => {}
    }
    Ok(EXIT_SUCCESS)
}

fn describe(server: &str, constraint: &Constraint, now_ms: u64) -> String {
    let retry = match constraint.probe_at.saturating_sub(now_ms).div_ceil(1000) {
        0 => "a retry may pass".into(),
        seconds => format!("a retry may pass in {seconds} s"),
    };
    format!(
        "{}  {}  {}\n  {}\n  failures: {}; {retry}; forgotten in {} min\n",
        visible(server),
        visible(&constraint.tool_name),
        visible(&constraint.target),
        visible(&constraint.error_snippet),
        constraint.failures.max(1),
        constraint.remaining_ms(now_ms).div_ceil(60_000),
    )
}
