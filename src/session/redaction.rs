//! Taking secrets out of what the server says, if the policy asks for that.

use super::Session;
use crate::json::{Edits, Json};
use crate::ledger::EventKind;
use crate::policy::SecretResults;

/// Members that the server needs back as it sent them.
const OPAQUE_MEMBERS: [&str; 5] = ["requestState", "taskId", "task", "progressToken", "nextCursor"];

impl Session {
    pub(super) fn redact<'a>(&mut self, body: Json<'a>, tool: &str, edits: &mut Edits<'a>) {
        if self.guard.settings.policy.is_none()
            || self
                .guard
                .policy()
                .is_none_or(|policy| policy.secrets().results == SecretResults::Off)
        {
            return;
        }
        let mut kinds = Vec::new();
        for (_, value) in body.members().filter(|(key, _)| !OPAQUE_MEMBERS.contains(&&**key)) {
            if let Some(redacted) = self.guard.scanner.redact_json(value.raw()) {
                kinds.extend(self.guard.scanner.kinds_in_json(value.raw()));
                edits.replace(value, redacted);
            }
        }
        if !kinds.is_empty() {
            kinds.sort();
            kinds.dedup();
            self.record_event(
                EventKind::SecretFound,
                &[("tool", tool), ("kinds", &kinds.join(" ")), ("place", "result")],
            );
        }
    }
}
