//! Blocks the unchanged retry of a call that failed.

use std::collections::{HashMap, HashSet};

use super::{Attempt, CallKey, Objection, seconds};
use crate::base::encoding::hex;
use crate::ledger::Gate;
use crate::state::constraints::Constraint;

const MEMORY_MS: u64 = 3_600_000;
const FIRST_WAIT_MS: u64 = 10_000;
const WAIT_FACTOR: u64 = 6;
/// Past this many, the oldest is forgotten.
pub const MAX_CONSTRAINTS: usize = 256;

/// What a failed call leaves behind. Its text is already short and free of secrets.
pub struct Failure {
    pub target: String,
    pub signature: String,
    pub snippet: String,
    pub departure: Departure,
}

/// How things stood when a call was sent.
#[derive(Clone, Copy)]
pub struct Departure {
    mutations: u64,
    was_probe: bool,
}

/// The constraints of one server, and which of them are yet to be saved.
#[derive(Default)]
pub struct Constraints {
    by_id: HashMap<String, Constraint>,
    unsaved: HashSet<String>,
    /// How many mutating calls have succeeded.
    mutations: u64,
    /// Whether some constraint may still be waiting for its probe.
    any_waiting: bool,
}

/// The constraints that were changed (`Some`) or cleared (`None`) in this process.
pub struct Changes(Vec<(String, Option<Constraint>)>);

impl Constraints {
    pub fn check(&self, key: CallKey, now_ms: u64) -> Result<(), Objection> {
        let Some(constraint) = self.of_call(key) else { return Ok(()) };
        let wait_ms =
            constraint.probe_at.saturating_sub(now_ms).min(constraint.remaining_ms(now_ms));
        if wait_ms == 0 {
            return Ok(());
        }
        let reason = format!(
            "This exact call has already failed: {}\nChange the arguments, or fix the cause with another call and \
             then retry. Otherwise one unchanged retry is allowed in {} s.",
            constraint.error_snippet,
            seconds(wait_ms)
        );
        Err(Objection::new(Gate::Constraint, reason).retry_after(wait_ms))
    }

    /// The check of `repeats: "target"`. `target` is in the form of [`Failure::target`].
    pub fn check_target(&self, tool: &str, target: &str, now_ms: u64) -> Result<(), Objection> {
        let matching =
            self.by_id.values().filter(|known| known.tool_name == tool && known.target == target);
        match matching.map(|known| (known.remaining_ms(now_ms), &known.error_snippet)).max() {
            None | Some((0, _)) => Ok(()),
            Some((wait_ms, error)) => {
                let reason = format!(
                    "This tool has already failed on this target: {error}\nTake another approach, or ask the user to \
                     run `mcp-guardian constraints --clear`. The block ends in {} s.",
                    seconds(wait_ms)
                );
                Err(Objection::new(Gate::Constraint, reason).retry_after(wait_ms))
            }
        }
    }

    /// A forwarded retry is the one probe: its twins wait for the result.
    pub fn forwarded(&mut self, key: CallKey, now_ms: u64) -> Departure {
        let probed = self.of_call(key).cloned();
        let departure = Departure { mutations: self.mutations, was_probe: probed.is_some() };
        if let Some(mut probed) = probed {
            probed.probe_at = now_ms + FIRST_WAIT_MS;
            self.put(probed);
        }
        departure
    }

    pub fn failed(&mut self, attempt: Attempt<'_>, failure: Failure, now_ms: u64) {
        let earlier = self.of_call(attempt.key).filter(|earlier| earlier.remaining_ms(now_ms) > 0);
        // Another error after a fix is progress, not one more failure of the same kind.
        let earlier = earlier.filter(|earlier| earlier.failure_signature == failure.signature);
        // Twins that were in flight together have failed once.
        let twins = u32::from(!failure.departure.was_probe);
        let earlier_failures = earlier.map_or(0, |earlier| earlier.failures.saturating_sub(twins));
        let wait_ms = FIRST_WAIT_MS
            .saturating_mul(WAIT_FACTOR.saturating_pow(earlier_failures))
            .min(MEMORY_MS);
        let may_be_fixed = failure.departure.mutations != self.mutations;
        self.put(Constraint {
            id: id_of(attempt.key),
            tool_name: attempt.tool.to_owned(),
            target: failure.target,
            failure_signature: failure.signature,
            error_snippet: failure.snippet,
            created_at: now_ms,
            ttl_ms: MEMORY_MS,
            failures: earlier_failures.saturating_add(1),
            probe_at: if may_be_fixed { 0 } else { now_ms + wait_ms },
        });
        if self.by_id.len() > MAX_CONSTRAINTS
            && let Some(oldest) = self
                .by_id
                .values()
                .min_by_key(|known| known.created_at)
                .map(|known| known.id.clone())
        {
            self.by_id.remove(&oldest);
            self.unsaved.remove(&oldest);
        }
    }

    pub fn succeeded(&mut self, key: CallKey, is_mutating: bool) {
        if let Some(id) = self.of_call(key).map(|cleared| cleared.id.clone()) {
            self.by_id.remove(&id);
            self.unsaved.insert(id);
        }
        self.mutations += u64::from(is_mutating);
        if is_mutating && std::mem::take(&mut self.any_waiting) {
            for waiting in self.by_id.values_mut().filter(|known| known.probe_at > 0) {
                waiting.probe_at = 0;
                self.unsaved.insert(waiting.id.clone());
            }
        }
    }

    pub fn count(&self, now_ms: u64) -> usize {
        self.by_id.values().filter(|known| known.remaining_ms(now_ms) > 0).count()
    }

    pub fn has_changes(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn take_changes(&mut self) -> Changes {
        Changes(self.unsaved.drain().map(|id| (id.clone(), self.by_id.get(&id).cloned())).collect())
    }

    /// Takes over what the file holds, except where this process has newer knowledge.
    pub fn adopt(&mut self, stored: &[Constraint], now_ms: u64) {
        self.by_id.retain(|id, _| self.unsaved.contains(id));
        let current = stored
            .iter()
            .filter(|known| known.remaining_ms(now_ms) > 0 && !self.unsaved.contains(&known.id));
        self.by_id.extend(current.map(|known| (known.id.clone(), known.clone())));
        self.any_waiting = !self.by_id.is_empty();
    }

    fn of_call(&self, key: CallKey) -> Option<&Constraint> {
        if self.by_id.is_empty() { None } else { self.by_id.get(&id_of(key)) }
    }

    fn put(&mut self, constraint: Constraint) {
        self.any_waiting = true;
        self.unsaved.insert(constraint.id.clone());
        self.by_id.insert(constraint.id.clone(), constraint);
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply_to(self, stored: &mut Vec<Constraint>, now_ms: u64) {
        stored.retain(|known| self.0.iter().all(|(id, _)| *id != known.id));
        stored.extend(self.0.into_iter().filter_map(|(_, changed)| changed));
        stored.retain(|known| known.remaining_ms(now_ms) > 0);
        stored.sort_by_key(|known| known.created_at);
        stored.drain(..stored.len().saturating_sub(MAX_CONSTRAINTS));
    }
}

fn id_of(key: CallKey) -> String {
    hex(&key.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: CallKey = CallKey([1; 16]);

    fn fail(constraints: &mut Constraints, key: CallKey, now_ms: u64) {
        let departure = constraints.forwarded(key, now_ms);
        let failure =
            Failure { target: "t".into(), signature: "s".into(), snippet: "e".into(), departure };
        constraints.failed(Attempt { key, tool: "w", target: "t" }, failure, now_ms);
    }

    fn wait(constraints: &Constraints, now_ms: u64) -> Option<u64> {
        constraints.check(KEY, now_ms).err().and_then(|objection| objection.retry_after_ms)
    }

    #[test]
    fn the_wait_grows_sixfold_up_to_the_hour() {
        let (mut constraints, mut now) = (Constraints::default(), 1);
        for expected in [10_000, 60_000, 360_000, 2_160_000, 3_600_000] {
            fail(&mut constraints, KEY, now);
            assert_eq!(wait(&constraints, now), Some(expected));
            now += expected;
            assert_eq!(wait(&constraints, now), None);
        }
    }

    #[test]
    fn a_successful_change_allows_exactly_one_probe() {
        let mut constraints = Constraints::default();
        fail(&mut constraints, KEY, 1);
        constraints.succeeded(CallKey([2; 16]), false);
        assert!(wait(&constraints, 2).is_some());
        constraints.succeeded(CallKey([2; 16]), true);
        assert_eq!(wait(&constraints, 2), None);
        constraints.forwarded(KEY, 2);
        assert!(wait(&constraints, 3).is_some());
        constraints.succeeded(KEY, true);
        assert_eq!(constraints.count(3), 0);
    }

    #[test]
    fn twins_in_flight_do_not_lengthen_the_wait() {
        let mut constraints = Constraints::default();
        for departure in [(); 4].map(|()| constraints.forwarded(KEY, 1)) {
            let failure = Failure {
                target: "t".into(),
                signature: "s".into(),
                snippet: "e".into(),
                departure,
            };
            constraints.failed(Attempt { key: KEY, tool: "w", target: "t" }, failure, 1);
        }
        assert_eq!(wait(&constraints, 1), Some(10_000));
    }

    #[test]
    fn a_clock_set_back_does_not_stretch_a_block() {
        let mut constraints = Constraints::default();
        fail(&mut constraints, KEY, 1_000_000);
        assert_eq!(wait(&constraints, 5), None);
    }

    #[test]
    fn two_processes_merge_their_failures_within_the_limit() {
        let mut stored = Vec::new();
        for process in 0..2 {
            let mut constraints = Constraints::default();
            for call in 0..=255 {
                let mut key = [process; 16];
                key[0] = call;
                fail(&mut constraints, CallKey(key), u64::from(call));
            }
            constraints.take_changes().apply_to(&mut stored, 300);
        }
        assert_eq!(stored.len(), MAX_CONSTRAINTS);
        assert!(stored.iter().all(|kept| kept.created_at >= 128));
    }
}
