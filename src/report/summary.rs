//! `receipts`: calls counted by tool and outcome, with their latencies.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Serialize, Serializer};

use super::ReportReader;
use super::terminal::duration;
use crate::base::text::visible;
use crate::ledger::{CallEntry, CallOutcome, Kinds};

/// Limits the rows, because an agent can make up any number of tool names. Further tools share one
/// row.
const MAX_TOOLS: usize = 1000;
/// A longer cell does not widen its column. It only shifts the rest of its own row.
const MAX_COLUMN_WIDTH: usize = 48;
const OTHER_TOOLS: &str = "(other tools)";
const PERCENTILES: [(&str, u64); 4] = [("p50", 50), ("p95", 95), ("p99", 99), ("max", 100)];

/// Calls by outcome. In JSON: `calls`, and a member for each outcome.
#[derive(Default)]
pub(super) struct Counts([u64; CallOutcome::NAMES.len()]);

impl Counts {
    pub fn add(&mut self, outcome: CallOutcome) {
        self.0[outcome as usize] += 1;
    }

    pub fn calls(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn by_name(&self) -> impl Iterator<Item = (&'static str, u64)> {
        CallOutcome::NAMES.into_iter().map(|(name, _)| name).zip(self.0)
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("calls", self.calls())].into_iter().chain(self.by_name()))
    }
}

/// Durations, rounded down to two significant digits so that memory does not grow with calls.
#[derive(Default)]
struct Latencies {
    counts: BTreeMap<u64, u64>,
    max_us: u64,
}

impl Latencies {
    fn add(&mut self, us: u64) {
        let step = 10u64.pow(us.max(10).ilog10() - 1);
        *self.counts.entry(us / step * step).or_default() += 1;
        self.max_us = self.max_us.max(us);
    }

    fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (self.counts.values().sum::<u64>() * percent).div_ceil(100);
        let mut seen = 0;
        let (us, _) = self.counts.iter().find(|(_, count)| {
            seen += *count;
            seen >= rank
        })?;
        Some(if percent == 100 { self.max_us } else { *us })
    }
}

impl Serialize for Latencies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let millis = |percent| self.percentile(percent).map(|us| us as f64 / 1000.0);
        serializer.collect_map(PERCENTILES.map(|(name, percent)| (name, millis(percent))))
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(skip_serializing_if = "String::is_empty")]
    server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<String>,
    #[serde(flatten)]
    counts: Counts,
    duration_ms: Latencies,
}

impl Row {
    fn add(&mut self, call: &CallEntry) {
        self.counts.add(call.outcome);
        if let Some(us) = call.duration_us {
            self.duration_ms.add(us);
        }
    }
}

#[derive(Default, Serialize)]
pub struct LedgerSummary {
    total: Row,
    /// The busiest first.
    tools: Vec<Row>,
}

impl LedgerSummary {
    pub fn read(reader: &mut ReportReader) -> Self {
        let mut summary = Self::default();
        let mut positions: BTreeMap<String, usize> = BTreeMap::new();
        let mut key = String::new();
        reader.visit_all(Kinds::Calls, &mut |entry| {
            let Some(call) = entry.call() else { return };
            let (mut server, mut tool) = (entry.source.server.as_str(), call.tool.as_str());
            key.clear();
            key.extend([server, "/", tool]);
            if positions.len() >= MAX_TOOLS && !positions.contains_key(&key) {
                (server, tool) = ("", OTHER_TOOLS);
                key.clear();
            }
            let position = positions.get(&key).copied().unwrap_or_else(|| {
                let (server, tool_name) = (server.to_owned(), Some(tool.to_owned()));
                summary.tools.push(Row { server, tool_name, ..Row::default() });
                *positions.entry(key.clone()).or_insert(summary.tools.len() - 1)
            });
            summary.tools[position].add(call);
            summary.total.add(call);
        });
        summary.tools.sort_by_key(|row| std::cmp::Reverse(row.counts.calls()));
        summary
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    /// Formats the summary as a table. Rare outcomes get a column only if they occurred.
    pub fn text(&self) -> String {
        let is_shown =
            |at: usize| at <= CallOutcome::Blocked as usize || self.total.counts.0[at] > 0;
        let outcomes = |row: &Row| {
            let shown = row.counts.by_name().enumerate().filter(|(at, _)| is_shown(*at));
            shown.map(|(_, outcome)| outcome).collect::<Vec<_>>()
        };
        let mut head = vec!["server", "tool", "calls"];
        head.extend(outcomes(&self.total).iter().map(|(name, _)| name));
        head.extend(PERCENTILES.map(|(name, _)| name));
        let mut table = vec![head.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>()];
        for row in self.tools.iter().chain([&self.total]) {
            let tool = row.tool_name.as_deref().unwrap_or("(total)");
            let mut cells = vec![visible(&row.server).into(), visible(tool).into()];
            cells.push(row.counts.calls().to_string());
            cells.extend(outcomes(row).iter().map(|(_, count)| count.to_string()));
            let latency =
                |(_, percent)| row.duration_ms.percentile(percent).map_or("-".into(), duration);
            cells.extend(PERCENTILES.map(latency));
            table.push(cells);
        }
        aligned(&table)
    }
}

/// Aligns the columns: the first two, which are text, to the left, and the numbers to the right.
fn aligned(table: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for cells in table {
        widths.resize(cells.len(), 0);
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.chars().count().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }
    let mut text = String::new();
    for cells in table {
        for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
            let _ = match column {
                0 => write!(text, "{cell:width$}"),
                1 => write!(text, "  {cell:width$}"),
                _ => write!(text, "  {cell:>width$}"),
            };
        }
        text.push('\n');
    }
    text
}
