//! The `trust` command.

use super::known_states;
use crate::base::Result;
use crate::base::text::visible;
use crate::cli::args::{Args, Exit, YES};
use crate::cli::{output, select};
use crate::config::ServerState;
use crate::gates::pins::diff;
use crate::session::survey::Survey;
use crate::session::{Definition, INSTRUCTIONS, load_policy};
use crate::state::pins::{Pins, Version};

/// A version to pin: its name, whether it is the instructions, and the version.
type Candidate = (String, bool, Version);

#[derive(serde::Serialize)]
struct Row<'a> {
    server: &'a str,
    tool: &'a str,
    diff: Option<String>,
}

/// Pins a server's current definitions. If the command line says how to reach the server, it is
/// queried. Otherwise the changes that its sessions have recorded are used.
pub fn run(args: &Args) -> Exit {
    args.operands::<0>()?;
    let mut changes = 0;
    if args.has("--profile") || args.has("--url") || !args.server_command.is_empty() {
        let settings = select::settings(args)?;
        let survey = Survey::take(&settings, load_policy(&settings)?.as_deref())?;
        let scanner = crate::secrets::Scanner::new(&settings.secrets);
        let instructions = Definition::of_instructions(survey.greeting.root()).version(&scanner);
        let tools = survey
            .definitions()
            .into_iter()
            .map(|tool| (tool.name.clone(), false, tool.version(&scanner)));
        let mut seen: Vec<_> = tools.chain([(INSTRUCTIONS.into(), true, instructions)]).collect();
        let state = settings.state();
        // A server may show some tools only to clients with certain capabilities.
        let unseen = |(name, ..): &Candidate| seen.iter().all(|(other, ..)| other != name);
        seen.extend(changes_on_file(&state)?.into_iter().filter(unseen).collect::<Vec<_>>());
        changes += trust(args, &state, seen)?;
    } else {
        for state in known_states(args)? {
            changes += trust(args, &state, changes_on_file(&state)?)?;
        }
    }
    if !args.has("--json") {
        output::print(match changes {
            0 => "Nothing has changed.\n".into(),
            _ if args.has("--dry-run") => {
                format!("Not pinned: {changes}. Run it without --dry-run to accept them.\n")
            }
            _ => format!("Pinned: {changes}.\n"),
        })?;
    }
    Ok(YES)
}

fn changes_on_file(state: &ServerState) -> Result<Vec<Candidate>> {
    let file = Pins::open(&state.dir)?;
    let tools = file.get().tools.iter().map(|(name, pin)| (name.as_str(), false, pin));
    let pins = tools.chain(file.get().instructions.iter().map(|pin| (INSTRUCTIONS, true, pin)));
    Ok(pins
        .filter_map(|(name, is_instructions, pin)| {
            Some((name.to_owned(), is_instructions, pin.changed.clone()?))
        })
        .collect())
}

/// Prints the candidates, pins exactly those versions, and returns their number.
fn trust(args: &Args, state: &ServerState, candidates: Vec<Candidate>) -> Result<usize> {
    let mut file = Pins::open(&state.dir)?;
    let mut count = 0;
    for (name, is_instructions, version) in &candidates {
        let change = match file.get().get(name, *is_instructions) {
            Some(pin) if pin.trusted.hash == version.hash => continue,
            Some(pin) => Some(diff(&pin.trusted.json, &version.json)),
            None => None,
        };
        count += 1;
        match change {
            _ if args.has("--json") => {
                output::print_json(&Row { server: &state.id, tool: name, diff: change })
            }
            Some(change) => output::print(format!(
                "{}: {} has changed\n{change}\n\n",
                visible(&state.id),
                visible(name)
            )),
            None => output::print(format!("{}: {} is new\n", visible(&state.id), visible(name))),
        }?;
    }
    if !args.has("--dry-run") && !candidates.is_empty() {
        file.update(|pins| {
            for (name, is_instructions, version) in candidates {
                pins.note(&name, is_instructions, version, true);
            }
        })?;
    }
    Ok(count)
}
