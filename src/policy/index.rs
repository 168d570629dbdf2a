//! Finds the rule for a tool's name without trying every pattern.

use std::collections::HashMap;

use super::pattern::Glob;

/// Maps a tool's name to the number of its rule. Rules are numbered in file order.
#[derive(Default)]
pub struct ToolIndex {
    tools: HashMap<String, usize>,
    /// The patterns of groups, by their text before the first wildcard.
    patterns: HashMap<String, Vec<(Glob, usize)>>,
    prefix_lengths: Vec<usize>,
}

impl ToolIndex {
    pub fn add_tool(&mut self, name: &str, rule: usize) {
        self.tools.entry(name.to_owned()).or_insert(rule);
    }

    pub fn add_pattern(&mut self, pattern: &str, rule: usize) {
        let glob = Glob::new(pattern);
        if let Err(place) = self.prefix_lengths.binary_search(&glob.prefix().len()) {
            self.prefix_lengths.insert(place, glob.prefix().len());
        }
        self.patterns.entry(glob.prefix().to_owned()).or_default().push((glob, rule));
    }

    /// The tool's own rule, else that of the first group that matches.
    pub fn find(&self, tool: &str) -> Option<usize> {
        self.tools.get(tool).copied().or_else(|| self.first_group(tool, &|_| true))
    }

    /// Returns the first group that matches the tool with a pattern that is `eligible`.
    pub fn first_group(&self, tool: &str, eligible: &dyn Fn(&Glob) -> bool) -> Option<usize> {
        let prefixes = self.prefix_lengths.iter().filter_map(|&length| tool.get(..length));
        let lists = prefixes.filter_map(|prefix| self.patterns.get(prefix));
        let matches = lists
            .filter_map(|list| list.iter().find(|(glob, _)| glob.matches(tool) && eligible(glob)));
        matches.map(|(_, rule)| *rule).min()
    }
}
