//! Takes secrets out of what the server says, if the policy asks for that.

use crate::enforce::{Enforcer, Run};
use crate::json::{Edits, Json, Kind, quote};
use crate::ledger::Gate;
use crate::policy::SecretResults;
use crate::secrets::REDACTED;

/// Members that the server needs back as it sent them.
const OPAQUE_MEMBERS: [&str; 5] = ["requestState", "taskId", "task", "progressToken", "nextCursor"];

/// `body` is a result, an error, or the `params` of a notification. `run` will read it.
pub fn redact<'a>(
    body: Json<'a>,
    tool: &str,
    run: &Run,
    enforcer: &mut Enforcer,
    edits: &mut Edits<'a>,
) {
    if enforcer.guard().settings.policy.is_none() {
        return;
    }
    let (guard, snapshot) = (enforcer.guard().clone(), enforcer.guard().snapshot());
    if snapshot.rules.policy.as_ref().is_none_or(|it| it.secrets().results == SecretResults::Off) {
        return;
    }
    let (mut kinds, mut replacements) = (Vec::new(), Vec::new());
    for (key, value) in body.members().filter(|(key, _)| !OPAQUE_MEMBERS.contains(&&**key)) {
        let redacted = guard.scanner().redact_json(value.raw());
        if redacted.is_some() {
            kinds.extend(guard.scanner().kinds_in_json(value.raw()));
        }
        replacements.push((key == "content" && value.kind() == Kind::Array, value, redacted));
    }
    kinds.sort_unstable();
    kinds.dedup();
    enforcer.recorder.secrets_found(tool, &kinds, "result");
    if kinds.is_empty() || !snapshot.rules.enforces(Gate::Secrets) {
        return;
    }
    run.note_redaction();
    for (is_content, value, redacted) in replacements {
        if is_content {
            edits.replace(value, with_notice(redacted.as_deref().unwrap_or(value.raw())));
        } else if let Some(redacted) = redacted {
            edits.replace(value, redacted);
        }
    }
}

/// The `content` of a tool's result, with one more text that says that something was hidden.
fn with_notice(content: &str) -> String {
    let notice = quote(&format!(
        "mcp-guardian has hidden a secret in this result as {REDACTED}. Never write that marker back: \
         it would replace the real value. Change only the other lines."
    ));
    let items = content[..content.len() - 1].trim_end();
    let separator = if items == "[" { "" } else { "," };
    format!(r#"{items}{separator}{{"type":"text","text":{notice}}}]"#)
}
