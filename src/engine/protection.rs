//! Keeps an agent away from the guardian's own files and operator commands, policy or not.

use std::path::{Path, PathBuf};

use super::decision::Finding;
use crate::facts::path::below;
use crate::facts::{Access, Facts, Item, OperatorAction, PathFact};
use crate::ledger::Gate;
use crate::policy::quoted;

/// Each place is listed both as it was named and with its links followed.
#[derive(Debug, Clone, Default)]
pub struct Protected {
    /// The home and the state directory, which no tool may even read.
    pub directories: Vec<PathBuf>,
    /// The policy, the profile and the config, which no tool may change.
    pub files: Vec<PathBuf>,
}

impl Protected {
    /// Looks at every fact, however weak its basis.
    pub fn check(&self, facts: &Facts<'_>) -> Option<Finding> {
        let reason = match facts.operator_action {
            Some(OperatorAction::Runs(name)) => format!(
                "`mcp-guardian {name}` is for the user, and no tool may run it. Ask the user to run it."
            ),
            Some(OperatorAction::NamesPendingApproval) => {
                "The command names an approval that waits for the user, and no tool may decide it. Ask the user to.".into()
            }
            None => facts.touched.iter().find_map(|fact| match &fact.item {
                Item::Path(path) => self.check_path(path),
                _ => None,
            })?,
        };
        Some(Finding::deny(Gate::SelfProtection, reason))
    }

    fn check_path(&self, path: &PathFact<'_>) -> Option<String> {
        let takes_content =
            matches!(path.access, Access::Copy | Access::Remove) && !path.text.is_empty();
        let reaches = |guarded: &PathBuf| {
            let overlaps = |place: &Path| {
                below(place, guarded).is_some() || takes_content && below(guarded, place).is_some()
            };
            path.readings.iter().any(|reading| overlaps(&reading.named) || overlaps(reading.real()))
        };
        let cause = if self.directories.iter().any(reaches) {
            "reaches the guardian's own files, which are closed to tools"
        } else if matches!(path.access, Access::Write | Access::Remove)
            && self.files.iter().any(reaches)
        {
            "reaches a file that configures the guardian, which tools may not change"
        } else {
            return None;
        };
        Some(format!(
            "The path {} {cause}. Ask the user if something there has to change.",
            quoted(&path.text)
        ))
    }
}
