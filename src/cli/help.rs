//! The text of `--help`.

use super::args::Subcommand;

pub fn overview(commands: impl Iterator<Item = &'static Subcommand>) -> String {
    let rows = commands.map(|command| (command.name.to_owned(), command.summary));
    format!(
        "mcp-guardian stands between an MCP client and a server. It judges each tool call and keeps a receipt.\n\n\
         Usage:\n  mcp-guardian [OPTIONS] -- COMMAND…\n  mcp-guardian SUBCOMMAND [OPTIONS]\n\n\
         Subcommands:\n{}\n\
         Example:\n  mcp-guardian -- npx -y @modelcontextprotocol/server-filesystem .\n\n\
         `mcp-guardian SUBCOMMAND --help` lists the options. `--version` prints the version.\n\
         Exit status: 0 yes; 1 no; 2 wrong usage, configuration or I/O.\n",
        columns(rows.collect())
    )
}

pub fn page(command: &Subcommand) -> String {
    let rows = command.all_flags().map(|flag| (format!("{} {}", flag.name, flag.value), flag.help));
    let usage = format!("mcp-guardian {} [OPTIONS] {}", command.name, command.operands);
    format!(
        "{}.\n\nUsage:\n  {}\n\nOptions:\n{}\nExample:\n  {}\n",
        command.summary,
        usage.trim_end(),
        columns(rows.chain([("--help".to_owned(), "Show this page")]).collect()),
        command.example
    )
}

fn columns(rows: Vec<(String, &str)>) -> String {
    let width = rows.iter().map(|(left, _)| left.chars().count()).max().unwrap_or(0);
    rows.iter().map(|(left, right)| format!("  {left:width$}  {right}\n")).collect()
}
