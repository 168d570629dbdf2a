//! Keeping a guard in step with its policy and state files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guard::{Controls, Guard};
use crate::base::files::Stamp;
use crate::base::{Error, Result, clock, lock, warn};
use crate::config::{PolicySource, Settings};
use crate::gates::constraints::Constraints;
use crate::gates::scope::Scope;
use crate::ledger::{Body, Event, EventKind, Record};
use crate::policy::{Policy, PolicyText};
use crate::state::StateFile;
use crate::state::authority::{Authority, Halt};
use crate::state::constraints::Constraint;
use crate::state::intent::Intent;

/// The trace id of records that belong to no session.
const NO_TRACE: &str = "00000000000000000000000000000000";
const POLICY_RETRY: Duration = Duration::from_millis(500);
const REMEMBERED_FAULTS: usize = 8;

pub(super) struct Files {
    pub authority: StateFile<Authority>,
    pub intent: StateFile<Option<Intent>>,
    constraints: StateFile<Option<Vec<Constraint>>>,
    halt: Halt,
    halted: bool,
    policy: Option<Arc<Policy>>,
    /// Of the policy file as last read, and as last seen.
    policy_stamps: [Stamp; 2],
    /// When the policy file last failed to load, and why. The cause may pass without an edit.
    policy_fault: Option<(Instant, Error)>,
    /// A lasting fault is reported once, not on every tick.
    reported: Vec<Error>,
}

pub fn load_policy(settings: &Settings) -> Result<Option<Arc<Policy>>> {
    let load = |source| {
        PolicyText::open(source)?.compile(
            &settings.server_id,
            settings.root.as_deref(),
            settings.policy_is_shared,
        )
    };
    Ok(settings.policy.as_ref().map(load).transpose()?.map(Arc::new))
}

fn policy_stamp(settings: &Settings) -> Stamp {
    match &settings.policy {
        Some(PolicySource::File(path)) => Stamp::of(path),
        _ => Stamp::default(),
    }
}

impl Files {
    pub fn open(settings: &Settings, known: &mut Constraints) -> Result<Self> {
        let halt = Halt::new(&settings.home, &settings.state_dir);
        let constraints = Constraint::open(&settings.state_dir)?;
        known.adopt(constraints.get().as_deref().unwrap_or_default(), clock::unix_ms());
        Ok(Self {
            policy_stamps: [policy_stamp(settings); 2],
            policy: load_policy(settings)?,
            authority: Authority::open(&settings.state_dir)?,
            intent: Intent::open(&settings.state_dir)?,
            constraints,
            halted: halt.is_set(),
            halt,
            policy_fault: None,
            reported: Vec::new(),
        })
    }

    pub fn controls(&self) -> Controls {
        Controls {
            halted: self.halted,
            authority: self.authority.get().clone(),
            scope: self.intent.get().as_ref().map(Scope::of),
            policy: self.policy.clone(),
        }
    }

    /// Whether the file has changed. One that cannot be read keeps its last content.
    fn changed(&mut self, refreshed: Result<bool>) -> bool {
        refreshed.unwrap_or_else(|fault| {
            if !self.reported.contains(&fault) {
                warn(&fault);
                self.reported.truncate(REMEMBERED_FAULTS - 1);
                self.reported.insert(0, fault);
            }
            false
        })
    }
}

impl Guard {
    /// Takes in what other processes have changed, and says whether it saved changes of ours.
    pub(super) fn refresh(&self) -> bool {
        let files = &mut *lock(&self.files);
        let halted = files.halt.is_set();
        let refreshed = [files.authority.refresh(), files.intent.refresh()];
        let mut has_changed = std::mem::replace(&mut files.halted, halted) != halted;
        for outcome in refreshed {
            has_changed |= files.changed(outcome);
        }
        if self.reload_policy(files) || has_changed {
            *lock(&self.controls) = Arc::new(files.controls());
        }
        self.merge_constraints(files)
    }

    /// Changes a state file, with effect at once.
    pub(super) fn change_files<R>(&self, change: impl FnOnce(&mut Files) -> R) -> R {
        let files = &mut *lock(&self.files);
        let answer = change(files);
        *lock(&self.controls) = Arc::new(files.controls());
        answer
    }

    fn merge_constraints(&self, files: &mut Files) -> bool {
        let now_ms = clock::unix_ms();
        let changes = lock(&self.memory).constraints.take_changes();
        let is_saving = !changes.is_empty();
        let merged = if is_saving {
            files
                .constraints
                .update(|stored| changes.apply_to(stored.get_or_insert_default(), now_ms))
                .map(|()| true)
        } else {
            files.constraints.refresh()
        };
        if files.changed(merged) {
            lock(&self.memory)
                .constraints
                .adopt(files.constraints.get().as_deref().unwrap_or_default(), now_ms);
        }
        is_saving
    }

    /// Reads an edited file only once it has rested for a tick: half of a policy can be a valid,
    /// and laxer, policy.
    fn reload_policy(&self, files: &mut Files) -> bool {
        let stamp = policy_stamp(&self.settings);
        let [read, seen] = &mut files.policy_stamps;
        if std::mem::replace(seen, stamp) != stamp {
            return false;
        }
        let is_edited = std::mem::replace(read, stamp) != stamp;
        let retried =
            files.policy_fault.take_if(|(at, _)| is_edited || at.elapsed() > POLICY_RETRY);
        if !is_edited && retried.is_none() {
            return false;
        }
        match load_policy(&self.settings) {
            Ok(policy) => {
                let version = policy.as_ref().map_or("", |policy| policy.version());
                self.record_event(EventKind::PolicyLoaded, &[("policyVersion", version)]);
                if policy.as_deref().map(Policy::sandbox)
                    != files.policy.as_deref().map(Policy::sandbox)
                {
                    warn(
                        "the edited `sandbox` does not apply to a server that is running; restart it",
                    );
                }
                files.policy = policy;
                true
            }
            Err(error) => {
                if is_edited || retried.is_some_and(|(_, earlier)| earlier != error) {
                    warn(format!(
                        "the edited policy did not load, so the last good one stays: {error}"
                    ));
                    self.record_event(EventKind::PolicyRejected, &[("reason", &error.to_string())]);
                }
                files.policy_fault = Some((Instant::now(), error));
                false
            }
        }
    }

    fn record_event(&self, kind: EventKind, details: &[(&str, &str)]) {
        let body = Body::Event(Event { kind, details });
        if let Err(error) =
            self.ledger.append(&Record { unix_ms: clock::unix_ms(), trace_id: NO_TRACE, body })
        {
            warn(format!("a record was lost: {error}"));
        }
    }
}
