//! The route that describes every server of the home.

use serde::Serialize;

use super::{Answer, Api, list};
use crate::base::clock::rfc3339;
use crate::config::ServerState;
use crate::http::server::Head;
use crate::ledger::{Filter, LedgerSnapshot};
use crate::report::to_json;
use crate::state::authority::Halt;
use crate::state::pins::Pins;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Server<'a> {
    id: &'a str,
    name: &'a str,
    /// This and `sessions` are null for a server that only stdio wrappers guard.
    transport: Option<&'a str>,
    sessions: Option<usize>,
    halted: bool,
    fingerprint: Option<String>,
    /// The tools whose definition differs from the pinned one.
    changed_tools: Vec<&'a str>,
    /// For a stdio wrapper's server, this is taken from its last call.
    policy_version: Option<&'a str>,
    last_call_at: Option<String>,
}

impl Api<'_> {
    pub(super) fn servers(&self, head: &Head) -> Answer {
        list(head, &self.states(head)?.iter().map(|state| self.describe(state)).collect::<Vec<_>>())
    }

    /// Describes a server as JSON. Unreadable values are null, so that one damaged directory does
    /// not hide the others.
    fn describe(&self, state: &ServerState) -> String {
        let endpoint = self.endpoints.iter().find(|it| it.guard.settings.state_dir == state.dir);
        let snapshot = LedgerSnapshot::take(std::slice::from_ref(state)).ok();
        let last = snapshot.and_then(|snapshot| snapshot.newest(&Filter::default(), 1).next());
        let pins = Pins::open(&state.dir).ok();
        let tools = pins.iter().flat_map(|pins| &pins.get().tools);
        let policy = endpoint.map(|endpoint| endpoint.guard.policy());
        to_json(&Server {
            id: &state.id,
            name: endpoint.map_or(&state.id, |endpoint| &endpoint.name),
            transport: endpoint.map(|endpoint| if endpoint.is_remote() { "http" } else { "stdio" }),
            sessions: endpoint.map(|endpoint| endpoint.session_count()),
            halted: Halt::new(self.home, &state.dir).is_set(),
            fingerprint: pins.as_ref().and_then(|pins| pins.get().fingerprint()),
            changed_tools: tools
                .filter(|(_, pin)| pin.changed.is_some())
                .map(|(name, _)| name.as_str())
                .collect(),
            policy_version: match &policy {
                Some(policy) => policy.as_ref().map(|policy| policy.version()),
                None => last.as_ref().and_then(|entry| entry.call()?.policy_version.as_deref()),
            },
            last_call_at: last.as_ref().map(|entry| rfc3339(entry.unix_ms)),
        })
    }
}
