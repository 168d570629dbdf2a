//! The `profiles` command.

use std::path::Path;

use serde::Serialize;

use super::args::{Args, EXIT_SUCCESS, Exit, JSON, Subcommand};
use super::output;
use crate::base::text::visible;
use crate::config::{Home, PolicySource, Profile};

pub const COMMANDS: &[Subcommand] = &[Subcommand {
    name: "profiles",
    operands: "",
    summary: "List the profiles, and what is wrong with any of them",
    example: "mcp-guardian profiles --json",
    flags: &[JSON],
    run,
}];

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    /// What `--profile` takes.
    name: String,
    file: String,
    server_id: Option<String>,
    state_dir: Option<String>,
    transport: Option<&'static str>,
    server: Option<String>,
    auth: Option<&'static str>,
    policy: Option<String>,
    error: Option<String>,
}

fn run(args: &Args) -> Exit {
    let home = Home::locate()?;
    let rows: Vec<Row> = Profile::files(&home)?.iter().map(|file| Row::of(file, &home)).collect();
    if args.has("--json") {
        output::print_json(&rows)?;
    } else if rows.is_empty() {
        output::print(format!("No profiles in {}\n", visible(&text(&home.profiles_dir()))))?;
    } else {
        let width = rows.iter().map(|row| visible(&row.name).chars().count()).max().unwrap_or(0);
        let line =
            |row: &Row| format!("{:width$}  {}\n", visible(&row.name), visible(&row.details()));
        output::print(rows.iter().map(line).collect::<String>())?;
    }
    Ok(EXIT_SUCCESS)
}

impl Row {
    fn of(file: &Path, home: &Home) -> Self {
        let name = text(file.file_stem().unwrap_or_default().as_ref());
        let row = Self { name, file: text(file), ..Self::default() };
        let profile = match Profile::open(file) {
            Ok(profile) => profile,
            Err(error) => return Self { error: Some(error.to_string()), ..row },
        };
        let (transport, server) = profile.summary().unzip();
        Self {
            server_id: Some(profile.name().to_owned()),
            state_dir: Some(text(&profile.state(home, profile.name()).dir)),
            transport,
            server,
            auth: profile.auth_method(),
            policy: profile.policy().map(|policy| match policy {
                PolicySource::File(path) => text(&path),
                PolicySource::Preset(name) => name,
            }),
            ..row
        }
    }

    fn details(&self) -> String {
        let server = self.server.as_deref().unwrap_or("(server from the command line)");
        let start = match &self.error {
            Some(error) => format!("broken  {error}"),
            None => format!("{:6}  {server}", self.transport.unwrap_or("-")),
        };
        let id = self.server_id.as_deref().filter(|id| *id != self.name);
        let notes = [("id", id), ("auth", self.auth), ("policy", self.policy.as_deref())];
        let notes =
            notes.into_iter().filter_map(|(label, value)| Some(format!("  {label}: {}", value?)));
        std::iter::once(start).chain(notes).collect()
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
