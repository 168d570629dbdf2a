//! Blocks a session that goes round in circles.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};

use super::{Attempt, Objection, seconds};
use crate::config::Repeats;
use crate::ledger::Gate;

pub const WINDOW_MS: u64 = 120_000;
pub const MAX_FAILURES: usize = 3;
pub const MAX_REPEATS: usize = 5;
/// A loop through more different calls than this goes unnoticed.
const REMEMBERED_CALLS: usize = 448;
/// Of a result seen for the first time, only this much at each end is hashed.
const SAMPLE_BYTES: usize = 1024;

/// Times are those of a monotonic clock.
pub struct Convergence {
    mode: Repeats,
    hasher: RandomState,
    repeats: Streaks,
    failures: Streaks,
    /// How many mutating calls have succeeded. A streak ends when this moves on without it.
    progress: u64,
}

#[derive(Clone, Copy, Default)]
struct Streak {
    /// A ring of the latest.
    times: [u64; MAX_REPEATS],
    length: usize,
    progress: u64,
    /// What must stay the same: a sample of the result, or the failure's fingerprint.
    likeness: u64,
    whole_result: Option<u64>,
}

/// Forgets the older half when it is full.
#[derive(Default)]
struct Streaks {
    recent: HashMap<u64, Streak, BuildHasherDefault<Prehashed>>,
    older: HashMap<u64, Streak, BuildHasherDefault<Prehashed>>,
}

/// For keys that are keyed hashes already.
#[derive(Default)]
struct Prehashed(u64);

impl Hasher for Prehashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&key| u64::from_ne_bytes(key));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Convergence {
    pub fn new(mode: Repeats) -> Self {
        Self {
            mode,
            hasher: RandomState::new(),
            repeats: Streaks::default(),
            failures: Streaks::default(),
            progress: 0,
        }
    }

    pub fn check(&self, attempt: Attempt<'_>, now_ms: u64) -> Result<(), Objection> {
        let wait = |streak: Option<&Streak>, limit| streak?.wait_ms(limit, self.progress, now_ms);
        let object = |what: String, wait_ms| {
            let reason = format!(
                "{what} within {} s, with no progress. Try another approach, or tell the user what is in the way. \
                 This call is allowed again in {} s.",
                seconds(WINDOW_MS),
                seconds(wait_ms)
            );
            Err(Objection::new(Gate::Convergence, reason).retry_after(wait_ms))
        };
        if !self.failures.recent.is_empty()
            && let Some(wait_ms) = wait(self.failures.get(self.target_id(attempt)), MAX_FAILURES)
        {
            return object(
                format!("This tool has failed in the same way on this target {MAX_FAILURES} times"),
                wait_ms,
            );
        }
        match (wait(self.repeats.get(self.repeat_id(attempt)), MAX_REPEATS), self.mode) {
            (None, _) => Ok(()),
            (Some(wait_ms), Repeats::Call) => object(
                format!("This exact call has had the same result {MAX_REPEATS} times"),
                wait_ms,
            ),
            (Some(wait_ms), Repeats::Target) => object(
                format!("This tool has been called on this target {MAX_REPEATS} times"),
                wait_ms,
            ),
        }
    }

    pub fn forwarded(&mut self, attempt: Attempt<'_>, now_ms: u64) {
        if self.mode == Repeats::Target {
            self.repeats.entry(self.repeat_id(attempt)).extend(0, self.progress, now_ms);
        }
    }

    pub fn succeeded(
        &mut self,
        attempt: Attempt<'_>,
        is_mutating: bool,
        result: &str,
        now_ms: u64,
    ) {
        if self.mode == Repeats::Target {
            return;
        }
        if !self.failures.recent.is_empty() {
            self.failures.remove(self.target_id(attempt));
        }
        let result = result.as_bytes();
        let (head, rest) = result.split_at(result.len().min(SAMPLE_BYTES));
        let (middle, tail) = rest.split_at(rest.len().saturating_sub(SAMPLE_BYTES));
        let sample = self.hash((head, middle.len(), tail));
        let streak = self.repeats.entry(self.repeat_id(attempt));
        if streak.length > 0 && !middle.is_empty() {
            let whole = self.hasher.hash_one(middle);
            if streak.whole_result.replace(whole).is_some_and(|earlier| earlier != whole) {
                streak.length = 0;
            }
        }
        streak.extend(sample, self.progress, now_ms);
        self.progress += u64::from(is_mutating);
        streak.progress = self.progress;
    }

    pub fn failed(&mut self, attempt: Attempt<'_>, fingerprint: &str, now_ms: u64) {
        if self.mode == Repeats::Call {
            self.repeats.remove(self.repeat_id(attempt));
            let likeness = self.hash(fingerprint);
            self.failures.entry(self.target_id(attempt)).extend(likeness, self.progress, now_ms);
        }
    }

    /// How many calls are blocked now for repeating, and how many targets for failing.
    pub fn loops(&self, now_ms: u64) -> (usize, usize) {
        let count = |streaks: &Streaks, limit| {
            let all = streaks.recent.values().chain(streaks.older.values());
            all.filter(|streak| streak.wait_ms(limit, self.progress, now_ms).is_some()).count()
        };
        (count(&self.repeats, MAX_REPEATS), count(&self.failures, MAX_FAILURES))
    }

    fn repeat_id(&self, attempt: Attempt<'_>) -> u64 {
        match self.mode {
            Repeats::Call => u128::from_le_bytes(attempt.key.0) as u64,
            Repeats::Target => self.hash((attempt.tool, attempt.target)),
        }
    }

    /// Calls without a target may concern different things, unless they are identical.
    fn target_id(&self, attempt: Attempt<'_>) -> u64 {
        if attempt.target.is_empty() {
            self.repeat_id(attempt)
        } else {
            self.hash((attempt.tool, attempt.target))
        }
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}

impl Streak {
    fn extend(&mut self, likeness: u64, progress: u64, now_ms: u64) {
        if (self.likeness, self.progress) != (likeness, progress) {
            (self.likeness, self.progress, self.length) = (likeness, progress, 0);
        }
        self.times[self.length % MAX_REPEATS] = now_ms;
        self.length += 1;
    }

    fn wait_ms(&self, limit: usize, progress: u64, now_ms: u64) -> Option<u64> {
        let oldest_ms = self.times[self.length.checked_sub(limit)? % MAX_REPEATS];
        let wait_ms = (oldest_ms + WINDOW_MS).saturating_sub(now_ms);
        (self.progress == progress && wait_ms > 0).then_some(wait_ms)
    }
}

impl Streaks {
    fn get(&self, id: u64) -> Option<&Streak> {
        self.recent.get(&id).or_else(|| self.older.get(&id))
    }

    fn entry(&mut self, id: u64) -> &mut Streak {
        if self.recent.len() == REMEMBERED_CALLS && !self.recent.contains_key(&id) {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        self.recent.entry(id).or_insert_with(|| self.older.remove(&id).unwrap_or_default())
    }

    fn remove(&mut self, id: u64) {
        for streaks in [&mut self.recent, &mut self.older] {
            streaks.entry(id).and_modify(|streak| streak.length = 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gates::CallKey;

    fn attempt(call: u8, target: &str) -> Attempt<'_> {
        Attempt { key: CallKey([call; 16]), tool: "tool", target }
    }

    fn repeat(gate: &mut Convergence, results: &[&str]) {
        for (second, result) in (0..).zip(results) {
            gate.succeeded(attempt(1, "a"), false, result, second * 1000);
        }
    }

    #[test]
    fn five_equal_results_block_until_the_first_leaves_the_window() {
        let mut gate = Convergence::new(Repeats::Call);
        repeat(&mut gate, &["same"; 5]);
        assert_eq!(gate.check(attempt(1, "a"), 5000).unwrap_err().retry_after_ms, Some(115_000));
        assert_eq!(gate.check(attempt(2, "a"), 5000), Ok(()));
        assert_eq!(gate.check(attempt(1, "a"), WINDOW_MS), Ok(()));
    }

    #[test]
    fn a_changed_result_is_progress_even_deep_inside() {
        let large = |middle| format!("{0}{middle}{0}", "x".repeat(5000));
        let (old, new) = (large('a'), large('b'));
        let mut gate = Convergence::new(Repeats::Call);
        repeat(&mut gate, &[&old, &old, &old, &new, &new]);
        assert_eq!(gate.check(attempt(1, "a"), 5000), Ok(()));
        repeat(&mut gate, &[&new, &new, &new]);
        assert!(gate.check(attempt(1, "a"), 5000).is_err());
    }

    #[test]
    fn only_a_different_mutation_is_progress() {
        let mut gate = Convergence::new(Repeats::Call);
        (0..5).for_each(|now| gate.succeeded(attempt(1, "a"), true, "ok", now));
        assert!(gate.check(attempt(1, "a"), 5).is_err());
        gate.succeeded(attempt(2, "b"), true, "ok", 6);
        assert_eq!(gate.check(attempt(1, "a"), 7), Ok(()));
    }

    #[test]
    fn three_like_failures_block_their_target_alone() {
        let mut gate = Convergence::new(Repeats::Call);
        for call in 0..3 {
            gate.failed(attempt(call, "a"), "denied", 0);
            gate.failed(attempt(call, "b"), &format!("error {call}"), 0);
            gate.failed(attempt(call, ""), "not found", 0);
        }
        assert!(gate.check(attempt(9, "a"), 1).is_err());
        assert_eq!(gate.check(attempt(9, "b"), 1), Ok(()));
        assert_eq!(gate.check(attempt(9, ""), 1), Ok(()));
    }
}
