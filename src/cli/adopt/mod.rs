//! `wrap` and `unwrap`: commands that edit a client's configuration.

mod diff;
mod entry;
mod file;
mod remote;
mod undo;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use self::entry::{ServerEntry, Wrapping};
use self::file::ClientFile;
use super::args::{Args, EXIT_FAILURE, EXIT_SUCCESS, Exit, Flag, Subcommand};
use super::output;
use crate::base::text::{did_you_mean, visible};
use crate::base::{Context, Error, Result, files, warn};
use crate::config::{Home, PolicySource};
use crate::policy::PolicyText;
use crate::secrets::Scanner;
use crate::syntax::jsonc::Splice;

const CHOICE: &[Flag] = &[
    Flag::option("--server", "NAME", "Only the entry with this key; may be repeated"),
    Flag::switch("--dry-run", "Show the change as a diff, and write nothing"),
];
const RULES: &[Flag] = &[
    Flag::option("--policy", "FILE|PRESET", "The policy that the servers run under"),
    Flag::option("--root", "DIR", "What `./` means in the policy"),
];

pub const COMMANDS: &[Subcommand] = &[
    Subcommand {
        name: "wrap",
        operands: "FILE",
        summary: "Put the guardian before each server in a client's configuration",
        example: "mcp-guardian wrap .mcp.json --server files --policy filesystem",
        flags: &[RULES, CHOICE],
        run: wrap,
    },
    Subcommand {
        name: "unwrap",
        operands: "FILE",
        summary: "Take the guardian out of a client's configuration",
        example: "mcp-guardian unwrap .mcp.json",
        flags: &[CHOICE],
        run: unwrap,
    },
];

fn wrap(args: &Args) -> Exit {
    let guardian = std::env::current_exe().context(|| "cannot find this program's own path")?;
    let mut wrapping = Wrapping { guardian: text_of(&guardian)?, flags: Vec::new(), policy: None };
    for flag in RULES {
        if let Some(value) = args.text(flag.name) {
            let value = absolute_value(flag.name, value, &mut wrapping.policy)?;
            wrapping.flags.push((flag.name, value));
        }
    }
    let status = edit(args, &|entry| entry.wrap(&wrapping))?;
    if args.has("--policy") && !args.has("--root") {
        warn(
            "`./` in a policy without `root` is where the client starts the server; for a desktop client, add --root DIR",
        );
    }
    Ok(status)
}

fn unwrap(args: &Args) -> Exit {
    edit(args, &|entry| entry.unwrap())
}

/// Makes the value of `--policy` or `--root` independent of the working directory.
fn absolute_value(flag: &str, value: String, policy: &mut Option<PolicyText>) -> Result<String> {
    // The client fills in a variable such as `${workspaceFolder}`.
    if value.contains("${") {
        return Ok(value);
    }
    let source = PolicySource::named(Path::new(&value), Path::new(""));
    if flag == "--policy" {
        *policy = Some(PolicyText::open(&source)?);
    }
    let path = match source {
        PolicySource::Preset(name) if flag == "--policy" => return Ok(name),
        PolicySource::Preset(name) => std::path::absolute(name).context(|| flag)?,
        PolicySource::File(path) => path,
    };
    if flag == "--root" && !path.is_dir() {
        return Err(Error::new(format!("{flag}: cannot find the folder `{value}`")));
    }
    text_of(&path)
}

fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| Error::new(format!("JSON cannot hold the path {}", path.display())))
}

/// Files to write to the home. They are written first, because the client's new file depends on
/// them.
#[derive(Default)]
struct Staged {
    /// The text of each profile, by file name.
    profiles: BTreeMap<String, String>,
    notes: Vec<(PathBuf, Vec<Splice>)>,
}

impl Staged {
    fn write(&self, home: &Home) -> Result<()> {
        for (name, text) in &self.profiles {
            let path = home.profiles_dir().join(name);
            files::replace(&path, text.as_bytes()).cannot("write", &path)?;
        }
        self.notes.iter().try_for_each(|(path, splices)| undo::write(path, splices))
    }
}

fn edit(args: &Args, change: &dyn Fn(&mut ServerEntry<'_>) -> Result<String>) -> Exit {
    let [name] = args.operands()?;
    let (home, file) = (Home::locate()?, ClientFile::open(Path::new(&name))?);
    let (servers, chosen) = (file.servers(), args.texts("--server"));
    if servers.is_empty() {
        return Err(Error::new(format!("{name} has no server under `mcpServers` or `servers`")));
    }
    if let Some(typed) = chosen.iter().find(|typed| servers.iter().all(|(key, _)| key != *typed)) {
        let hint = did_you_mean(typed, servers.iter().map(|(key, _)| &**key));
        return Err(Error::new(format!("{name} has no server `{typed}`{hint}")));
    }
    let (mut staged, mut changes, mut report, mut status) =
        (Staged::default(), vec![], String::new(), EXIT_SUCCESS);
    for (key, value) in servers.iter().filter(|(key, _)| chosen.is_empty() || chosen.contains(key))
    {
        let text = &file.text[value.span()];
        let mut entry = ServerEntry::new(key, text, *value, &home, &mut staged);
        match change(&mut entry) {
            Ok(outcome) => {
                let _ = writeln!(report, "{}", visible(&format!("{key}: {outcome}")));
                changes
                    .extend((entry.editor.text != text).then(|| (value.span(), entry.editor.text)));
            }
            Err(cause) => {
                warn(format!("{key}: left as it is, because {cause}"));
                status = EXIT_FAILURE;
            }
        }
    }
    if changes.is_empty() {
        report += "Nothing was changed.\n";
    } else if args.has("--dry-run") {
        report = diff::unified(&name, &file.text, &changes, &Scanner::new(&file.credentials()));
    } else {
        staged.write(&home)?;
        file.save(&diff::apply(&file.text, 0..file.text.len(), &changes))?;
        let _ = writeln!(report, "Changed {}. Restart the client.", visible(&name));
    }
    output::print(report).map(|()| status)
}
