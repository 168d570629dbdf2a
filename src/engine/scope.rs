//! Whether a call serves the declared intent. This is recorded, and blocks nothing.

use crate::base::wildcard::Wildcard;
use crate::state::intent::{Intent, Predicate};

pub struct IntentScope(Vec<Area>);

struct Area {
    tool: Option<Wildcard>,
    /// The target itself, and what lies under it if it is a folder.
    target: Option<[Wildcard; 2]>,
}

impl IntentScope {
    pub fn of(intent: &Intent) -> Self {
        Self(intent.predicates.iter().flatten().filter_map(Area::of).collect())
    }

    pub fn covers(&self, tool: &str, target: &str) -> bool {
        self.0.iter().any(|area| {
            area.tool.as_ref().is_none_or(|pattern| pattern.matches(tool))
                && area.target.as_ref().is_none_or(|patterns| {
                    // `src/../secrets` is not under `src`.
                    !target.split(['/', '\\']).any(|step| step == "..")
                        && patterns.iter().any(|pattern| pattern.matches(target))
                })
        })
    }
}

impl Area {
    /// A predicate that names neither a tool nor a target says nothing about calls.
    fn of(predicate: &Predicate) -> Option<Self> {
        let field = |name| predicate.fields.as_ref()?.get(name)?.as_str();
        let tool = field("tool").map(Wildcard::new);
        let target = field("target").or_else(|| field("path")).map(|pattern| {
            [Wildcard::new(pattern), Wildcard::new(&format!("{}/*", pattern.trim_end_matches('/')))]
        });
        (tool.is_some() || target.is_some()).then_some(Self { tool, target })
    }
}
