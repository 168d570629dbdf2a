//! The result of `verify` for all the chosen servers.

use std::fmt::Write;

use serde::Serialize;

use super::ProgressMeter;
use super::terminal::{Colour, Style, count};
use crate::base::Result;
use crate::base::encoding::hex;
use crate::base::text::visible;
use crate::config::ServerState;
use crate::ledger::{Diagnostic, LedgerReport, LedgerSnapshot, Verifier};

/// The text shows this many problems, and this many notes, for a server. JSON has them all.
const MAX_SHOWN: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Integrity {
    Intact,
    Tampered,
    /// There was nothing to verify.
    Empty,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub status: Integrity,
    /// The servers that have, or have had, any receipts.
    pub servers: Vec<LedgerReport>,
    pub missing_anchors: Vec<String>,
}

impl Verification {
    pub fn run(
        mut verifier: Verifier,
        states: &[ServerState],
        mut progress: ProgressMeter,
    ) -> Result<Self> {
        let (mut done, total) = (0, LedgerSnapshot::take(states)?.bytes());
        let reports = states.iter().map(|state| {
            verifier.verify(state, &mut |bytes| {
                done += bytes;
                progress.show(done, total);
            })
        });
        let reports: Result<Vec<LedgerReport>> = reports.collect();
        progress.clear();
        let mut servers = reports?;
        servers.retain(|report| !report.is_empty());
        let missing_anchors: Vec<String> = verifier.anchors.iter().map(|hash| hex(hash)).collect();
        let status = if !missing_anchors.is_empty() || !servers.iter().all(LedgerReport::is_intact)
        {
            Integrity::Tampered
        } else if servers.is_empty() {
            Integrity::Empty
        } else {
            Integrity::Intact
        };
        Ok(Self { status, servers, missing_anchors })
    }

    pub fn text(&self, style: Style) -> String {
        let mut text = String::new();
        for report in &self.servers {
            let _ = writeln!(text, "{}: {}", visible(&report.server), headline(report, style));
            text += &diagnostics(&report.problems);
            text += &diagnostics(&report.notes);
            if let Some(head) = report.head.as_ref().filter(|_| report.is_intact()) {
                let _ = writeln!(text, "  head to anchor: {head}");
            }
        }
        for anchor in &self.missing_anchors {
            let _ = writeln!(
                text,
                "{}: the anchor {anchor} is not among the records. The ledger was rolled back or replaced, unless retention has deleted that record",
                style.paint(Colour::Red, "TAMPERED")
            );
        }
        text
    }
}

fn headline(report: &LedgerReport, style: Style) -> String {
    if !report.is_intact() {
        return style.paint(Colour::Red, "TAMPERED");
    }
    let mut text = match report.public_key {
        Some(_) => style.paint(Colour::Green, "intact"),
        None => style.paint(Colour::Yellow, "intact as far as its hashes go, but unsigned"),
    };
    let (calls, records) = (count(report.calls, "call"), count(report.records, "record"));
    let _ = write!(text, ". {calls}, {records}, {}", count(report.files, "file"));
    for (files, what) in [
        (report.unsigned_files, "unsigned, from the Go tool"),
        (report.crashed_files, "left by a crash"),
        (report.deleted_files, "more deleted by retention"),
    ] {
        if files > 0 {
            let _ = write!(text, "; {files} {what}");
        }
    }
    text + "."
}

fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    let mut text = String::new();
    for Diagnostic { file, line, message } in diagnostics.iter().take(MAX_SHOWN) {
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let _ = writeln!(text, "  {}{line}: {}", visible(file), visible(message));
    }
    if diagnostics.len() > MAX_SHOWN {
        let _ = writeln!(text, "  and {} more, which --json lists", diagnostics.len() - MAX_SHOWN);
    }
    text
}
