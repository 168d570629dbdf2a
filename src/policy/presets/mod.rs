//! The built-in policies.

const HEAD: &str =
    "version: 1\nmode: enforce\ndefault_action: confirm\nhide_denied_tools: true\nservers:\n";

/// Each preset's name, and its entry under `servers`. The preset `development` combines them all.
const SERVERS: &[(&str, &str)] = &[
    ("filesystem", include_str!("filesystem.yml")),
    ("shell", include_str!("shell.yml")),
    ("git", include_str!("git.yml")),
    ("http", include_str!("http.yml")),
    ("database", include_str!("database.yml")),
];

pub fn preset_text(name: &str) -> Option<String> {
    let servers = SERVERS.iter().filter(|(server, _)| *server == name || name == "development");
    let lines: String =
        servers.flat_map(|(_, text)| text.lines()).map(|line| format!("  {line}\n")).collect();
    (!lines.is_empty()).then(|| format!("{HEAD}{lines}"))
}
