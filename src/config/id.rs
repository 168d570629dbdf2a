//! Server ids, which name directories in `state/`.

use std::ffi::OsStr;
use std::path::Path;

use super::{Stdio, credentials};
use crate::base::crypto::short_hash;
use crate::base::text::{is_hidden, prefix};
use crate::http::client::Url;
use crate::secrets::Scanner;

const MAX_ID_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 40;

/// Programs such as `npx` that run another program, each with its flags that take a value.
#[rustfmt::skip]
const LAUNCHERS: &[(&[&str], &[&str])] = &[
    (&["npx", "npm", "pnpm", "pnpx", "yarn", "bunx"], &["-p", "--package", "--registry"]),
    (&["uvx", "uv", "pipx", "poetry"], &["--from", "--with", "--directory", "--project", "--python"]),
    (&["docker", "podman"], &["-e", "--env", "--env-file", "-v", "--volume", "--mount", "--name", "--network", "-p"]),
    (&["node", "deno", "bun", "tsx", "python", "py", "ruby", "java", "dotnet", "sh", "bash", "env", "cmd"], &[]),
];
/// Words between a launcher and its program that take no value.
#[rustfmt::skip]
const LAUNCHER_WORDS: &[&str] = &[
    "-y", "--yes", "-q", "--quiet", "--silent", "-m", "-i", "--rm", "--init", "-jar", "-A", "/c", "--",
    "run", "exec", "dlx", "tool",
];
const SCRIPT_EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "ts", "py", "rb", "sh", "jar", "dll"];
/// Parts of a script's path that say nothing about the server.
const COMMON_NAMES: &[&str] =
    &["index", "main", "__main__", "cli", "dist", "build", "src", "bin", "lib"];

/// Checks that the text can be a server id. The error states the rule.
pub fn check(id: &str) -> Result<(), String> {
    let is_forbidden = |c: char| is_hidden(c) || "/\\".contains(c) || cfg!(windows) && c == ':';
    if id.len() > MAX_ID_BYTES
        || id.contains(is_forbidden)
        || id.trim_matches(['.', ' ']).is_empty()
    {
        return Err(format!(
            "a server id names one directory: 1 to {MAX_ID_BYTES} bytes, not `.` or `..`, and no slash or control character"
        ));
    }
    Ok(())
}

pub fn of_url(url: &str) -> String {
    let name = Url::parse(url).map(|url| url.host().to_owned());
    with_hash(&name.unwrap_or_default(), Scanner::default().redact(url).as_bytes())
}

pub fn of_command(stdio: &Stdio) -> String {
    let words: Vec<&OsStr> =
        std::iter::once(&stdio.command).chain(&stdio.args).map(|word| &**word).collect();
    let program = program(&words).to_string_lossy();
    let path = Path::new(&*program);
    // Hash the arguments without their credentials. Otherwise a new token would change the id and
    // lose the pins or a halt, and the hash could confirm a guessed password.
    let mut identity = stdio.command.clone();
    for (arg, with_secret) in stdio.args.iter().zip(credentials::in_arguments(&stdio.args)) {
        identity.push("\0");
        match with_secret {
            Some(text) => identity.push(&*Scanner::default().redact(&text)),
            None => identity.push(arg),
        }
    }
    // With a relative path, as in `node server.js`, the working directory is part of the identity.
    let is_local =
        |word: &&OsStr| Path::new(word).starts_with(".") || Path::new(word).starts_with("..");
    if words.iter().any(is_local) || path.is_relative() && is_script(path) {
        identity.push("\0");
        identity.push(std::env::current_dir().unwrap_or_default());
    }
    with_hash(readable_name(path), identity.as_encoded_bytes())
}

/// Returns the launcher and the program that it runs, without the arguments.
pub fn describe_command(command: &str, args: &[String]) -> String {
    let words: Vec<&OsStr> =
        std::iter::once(command).chain(args.iter().map(String::as_str)).map(OsStr::new).collect();
    match program(&words) {
        program if program == command => command.to_owned(),
        program => format!("{command} {}", program.display()),
    }
}

/// Finds the word that names the server's program. The search stops at an unknown flag, because the
/// next word could be that flag's value, and a secret.
fn program<'w>(words: &[&'w OsStr]) -> &'w OsStr {
    let mut words = words.iter();
    let mut program = words.next().copied().unwrap_or_default();
    while let Some(valued_flags) = launcher_flags(program)
        && let Some(&word) = words.next()
    {
        let text = word.to_string_lossy();
        if valued_flags.contains(&&*text) {
            words.next();
        } else if LAUNCHER_WORDS.contains(&&*text) || text.contains('=') {
            continue;
        } else if text.starts_with('-') || text.contains("://") {
            break;
        } else {
            program = word;
        }
    }
    program
}

fn launcher_flags(program: &OsStr) -> Option<&'static [&'static str]> {
    let name = Path::new(program).file_stem()?.to_str()?;
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    LAUNCHERS.iter().find(|(names, _)| names.contains(&name)).map(|(_, flags)| *flags)
}

fn is_script(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
}

/// Returns the last distinctive part of a path, package or image, without version or extension.
fn readable_name(path: &Path) -> &str {
    let last = if is_script(path) { path.file_stem() } else { path.file_name() };
    let folders = path.parent().into_iter().flat_map(|parent| parent.iter().rev());
    let parts = last.into_iter().chain(folders).filter_map(OsStr::to_str);
    let mut names =
        parts.filter_map(|part| part.trim_start_matches('@').split(['@', ':', ' ']).next());
    names.find(|name| !COMMON_NAMES.contains(name) && *name != "mcp").unwrap_or_default()
}

fn with_hash(name: &str, identity: &[u8]) -> String {
    let name = name
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
    let name = prefix(&name, MAX_NAME_BYTES).trim_matches(['-', '.']);
    format!("{}-{}", if name.is_empty() { "server" } else { name }, short_hash(identity, 4))
}
