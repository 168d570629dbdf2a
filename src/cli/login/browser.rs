//! Opening a URL in the user's browser. No shell ever reads the URL.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::base::variable;

const SYSTEM_OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else if cfg!(windows) {
    "rundll32 url.dll,FileProtocolHandler"
} else {
    "xdg-open"
};

pub fn is_switched_off() -> bool {
    variable("MCP_GUARDIAN_NO_BROWSER").is_some()
}

/// Tries the commands that `$BROWSER` lists, then the system's, until one starts.
/// It may return only when the browser is closed.
pub fn open(url: &str) -> bool {
    let listed = std::env::var_os("BROWSER").unwrap_or_default();
    let mut openers = std::env::split_paths(&listed).chain([SYSTEM_OPENER.into()]);
    let status = openers.find_map(|opener| command(&opener, url)?.status().ok());
    status.is_some_and(|status| status.success())
}

/// Builds the command. The URL replaces `%s`, or else is the last argument.
fn command(opener: &Path, url: &str) -> Option<Command> {
    let line = opener.to_string_lossy();
    let words = if opener.is_file() { vec![&*line] } else { line.split_whitespace().collect() };
    let (program, words) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(words.iter().map(|word| word.trim_matches(['"', '\'']).replace("%s", url)));
    if !words.iter().any(|word| word.contains("%s")) {
        command.arg(url);
    }
    // Detach the browser from our pipes. It outlives us, and would keep them open.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Some(command)
}
