//! Runs a program over a text as a lazy DFA. Each set of NFA threads is a state, and transitions
//! between states are cached, so that most characters cost one look-up.

use std::collections::HashMap;

use super::class::{Class, word};
use super::parse::{BOUNDARY, END, FIRST_LOOK, START, ScanMode};
use super::program::{Instruction, Program};
use super::{Budget, Exhausted, Truth};

/// The sizes at which the cache is cleared: during a scan, and after it.
const MAX_CACHE_BYTES: usize = 2 * 1024 * 1024;
const KEPT_CACHE_BYTES: usize = 512 * 1024;
/// The steps that a transition costs if it is found in the hash map, and if it must be computed.
const HASHED_TRANSITION_STEPS: usize = 2;
const NEW_TRANSITION_STEPS: usize = 16;
const EDGES: u32 = 1 << START | 1 << END;

/// The next state times four, plus whether a match ends before the character that was read.
/// States take over 256 bytes each, so the cache's limit keeps their number in range.
type Transition = u16;
const UNKNOWN: Transition = Transition::MAX;
/// The state without threads.
const IDLE: usize = 0;

/// An instruction's index times two, plus one if the path to it depends on a `Maybe`.
type Thread = u32;

fn unpack(bits: u64) -> Truth {
    [Truth::No, Truth::Maybe, Truth::Yes, Truth::Yes][bits as usize & 3]
}

/// The result of a scan: one answer, or one for each position, depending on the [`ScanMode`].
pub enum ScanResult {
    Once(Truth),
    /// Two bits for each position of the text.
    Each(Vec<u8>),
}

impl ScanResult {
    fn add(&mut self, at: usize, truth: Truth) {
        match self {
            Self::Once(found) => *found = truth.max(*found),
            Self::Each(bits) => bits[at / 4] |= (truth as u8) << (at % 4 * 2),
        }
    }

    pub fn get(&self, at: usize) -> Truth {
        match self {
            Self::Once(found) => *found,
            Self::Each(bits) => unpack(u64::from(bits[at / 4] >> (at % 4 * 2))),
        }
    }
}

struct State {
    threads: Vec<Thread>,
    /// A bit for each assertion that the threads can reach before they read a character.
    assertions: u32,
    /// Transitions on an ASCII character at a position where no assertion holds.
    ascii_transitions: [Transition; 128],
}

#[derive(Default)]
pub struct Cache {
    states: Vec<State>,
    numbers: HashMap<Vec<Thread>, usize>,
    other_transitions: HashMap<(u64, u64), Transition>,
    bytes: usize,
    /// For each instruction, the last round that reached it.
    reached: Vec<u64>,
    round: u64,
}

pub struct Scan<'a> {
    pub program: &'a Program,
    pub classes: &'a [Class],
    pub cache: &'a mut Cache,
    pub looks: &'a [ScanResult],
    pub text: &'a str,
    pub budget: &'a mut Budget,
}

impl Scan<'_> {
    pub fn run(mut self) -> Result<ScanResult, Exhausted> {
        let found = self.read_text();
        if self.cache.bytes > KEPT_CACHE_BYTES {
            *self.cache = Cache::default();
        }
        found
    }

    fn read_text(&mut self) -> Result<ScanResult, Exhausted> {
        let (text, backward) = (self.text, self.program.mode == ScanMode::Backward);
        let mut found = ScanResult::Once(Truth::No);
        if self.program.mode != ScanMode::Once {
            self.budget.spend(text.len() / 64)?;
            found = ScanResult::Each(vec![0; text.len() / 4 + 1]);
        }
        if self.cache.states.is_empty() {
            self.reset_cache()?;
        }
        let mut state = IDLE;
        let mut at = if backward { text.len() } else { 0 };
        loop {
            let c =
                if backward { text[..at].chars().next_back() } else { text[at..].chars().next() };
            let next = self.find_transition(state, at, c)?;
            found.add(at, unpack(next.into()));
            if let ScanResult::Once(Truth::Yes) = found {
                return Ok(found);
            }
            state = usize::from(next >> 2);
            let Some(c) = c.filter(|_| state != IDLE || !self.program.anchored) else {
                return Ok(found);
            };
            at = if backward { at - c.len_utf8() } else { at + c.len_utf8() };
            if !backward {
                let skipped = self.skip_plain(&mut state, &text.as_bytes()[at..]);
                self.budget.spend(skipped / 2)?;
                at += skipped;
            }
        }
    }

    /// Follows cached ASCII transitions until an assertion or a match is reached. Returns the
    /// number of bytes passed.
    fn skip_plain(&self, state: &mut usize, bytes: &[u8]) -> usize {
        let last = if self.program.anchored { IDLE } else { usize::MAX };
        let is_plain = |byte: &&u8| {
            let current = &self.cache.states[*state];
            let next = *current.ascii_transitions.get(usize::from(**byte)).unwrap_or(&UNKNOWN);
            let plain = next & 3 == 0 && current.assertions & !EDGES == 0 && *state != last;
            if plain {
                *state = usize::from(next >> 2);
            }
            plain
        };
        bytes.iter().take_while(is_plain).count()
    }

    fn find_transition(
        &mut self,
        mut state: usize,
        at: usize,
        c: Option<char>,
    ) -> Result<Transition, Exhausted> {
        let answers = self.answers(self.cache.states[state].assertions, at);
        let code = c.map_or(u32::MAX, u32::from);
        let is_plain = answers == 0 && code < 128;
        let key = |state| (answers, (state as u64) << 32 | u64::from(code));
        self.budget.spend(if is_plain { 1 } else { HASHED_TRANSITION_STEPS })?;
        let known = match is_plain {
            true => self.cache.states[state].ascii_transitions[code as usize],
            false => *self.cache.other_transitions.get(&key(state)).unwrap_or(&UNKNOWN),
        };
        if known != UNKNOWN {
            return Ok(known);
        }
        let threads = self.cache.states[state].threads.clone();
        let (next, matched, _) = self.advance(&threads, Some(answers), c)?;
        if self.cache.bytes > MAX_CACHE_BYTES {
            self.reset_cache()?;
            state = self.number(threads)?;
        }
        let next = (self.number(next)? << 2 | matched as usize) as Transition;
        if is_plain {
            self.cache.states[state].ascii_transitions[code as usize] = next;
        } else {
            self.cache.other_transitions.insert(key(state), next);
            self.cache.bytes += 2 * size_of::<((u64, u64), Transition)>();
        }
        Ok(next)
    }

    /// Evaluates the assertions at a position, and returns two bits for each.
    fn answers(&self, mut assertions: u32, at: usize) -> u64 {
        let mut answers = 0;
        while assertions != 0 {
            let assertion = assertions.trailing_zeros() as u8;
            assertions &= assertions - 1;
            let answer = match assertion {
                START => (at == 0).into(),
                END => (at == self.text.len()).into(),
                BOUNDARY => {
                    let sides =
                        [self.text[..at].chars().next_back(), self.text[at..].chars().next()];
                    let [before, after] = sides.map(|c| c.map_or(Truth::No, word));
                    before.min(!after).max(after.min(!before))
                }
                look => self.looks[usize::from(look - FIRST_LOOK)].get(at),
            };
            answers |= (answer as u64) << (2 * assertion);
        }
        answers
    }

    fn reset_cache(&mut self) -> Result<(), Exhausted> {
        let size = self.program.instructions.len();
        self.budget.spend(size / 64)?;
        *self.cache = Cache { reached: vec![0; size], ..Cache::default() };
        self.number(Vec::new()).map(drop)
    }

    fn number(&mut self, threads: Vec<Thread>) -> Result<usize, Exhausted> {
        if let Some(&number) = self.cache.numbers.get(&threads) {
            return Ok(number);
        }
        let (_, _, assertions) = self.advance(&threads, None, None)?;
        let number = self.cache.states.len();
        self.cache.bytes += size_of::<State>() + 2 * size_of_val(&threads[..]);
        self.cache.numbers.insert(threads.clone(), number);
        self.cache.states.push(State { threads, assertions, ascii_transitions: [UNKNOWN; 128] });
        Ok(number)
    }

    /// Advances the threads, and any newly started one, over a character. Returns the surviving
    /// threads, whether one matched, and the assertions that they reached. Without `answers`, all
    /// assertions pass.
    fn advance(
        &mut self,
        threads: &[Thread],
        answers: Option<u64>,
        c: Option<char>,
    ) -> Result<(Vec<Thread>, Truth, u32), Exhausted> {
        let thread = |index: u32, truth| index << 1 | u32::from(truth == Truth::Maybe);
        let (mut uncertain, mut certain): (Vec<Thread>, Vec<Thread>) =
            threads.iter().partition(|&thread| thread & 1 == 1);
        if threads.is_empty() || !self.program.anchored {
            certain.push(thread(self.program.entry, Truth::Yes));
        }
        let (mut left, mut matched, mut assertions) = (Vec::new(), Truth::No, 0);
        self.cache.round += 1;
        self.budget.spend(NEW_TRANSITION_STEPS)?;
        // Certain threads go first, so that an uncertain one never claims an instruction before
        // them.
        while let Some(current) = certain.pop().or_else(|| uncertain.pop()) {
            let index = (current >> 1) as usize;
            if self.cache.reached[index] == self.cache.round {
                continue;
            }
            self.cache.reached[index] = self.cache.round;
            self.budget.spend(1)?;
            let so_far = if current & 1 == 1 { Truth::Maybe } else { Truth::Yes };
            let mut go_to = |next, truth: Truth| match truth.min(so_far) {
                Truth::Yes => certain.push(thread(next, Truth::Yes)),
                Truth::Maybe => uncertain.push(thread(next, Truth::Maybe)),
                Truth::No => {}
            };
            match self.program.instructions[index] {
                Instruction::Match => matched = so_far,
                Instruction::Fork(one, other) => {
                    go_to(one, Truth::Yes);
                    go_to(other, Truth::Yes);
                }
                Instruction::Assert { assertion, negated, next } => {
                    assertions |= 1 << assertion;
                    let answer = answers.map_or(Truth::Maybe, |all| unpack(all >> (2 * assertion)));
                    go_to(next, if negated { !answer } else { answer });
                }
                Instruction::Read { class, next } => {
                    let class = &self.classes[class as usize];
                    self.budget.spend(class.sets.len() / 4)?;
                    let truth = c.map_or(Truth::No, |c| class.has(c)).min(so_far);
                    left.extend((truth != Truth::No).then(|| thread(next, truth)));
                }
            }
        }
        left.sort_unstable();
        left.dedup_by_key(|thread| *thread >> 1);
        Ok((left, matched, assertions))
    }
}
