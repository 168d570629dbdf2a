//! ECMA-262 regular expressions, matched in time linear in the text.
//!
//! A pattern becomes automata that never backtrack: one for each look-around, which marks the
//! positions where it holds, and one for the whole. Back-references are out of scope.
//!
//! Servers written in Python publish their patterns unchanged, and there `\w`, `\d`, `\s`, `\b`
//! and `.` cover other characters. Where that decides a match, the answer is [`Truth::Maybe`].

mod class;
mod parse;
mod program;
mod scan;

use std::ops::Not;
use std::sync::Mutex;

use crate::base::lock;
use class::Class;
use program::Program;
use scan::{Cache, Scan, ScanResult};

/// A counted repetition takes up to two instructions for each count.
const MAX_INSTRUCTIONS: usize = 250_000;
/// The results of look-arounds may take as much memory as the text, and this much more.
const MAX_SPARE_MARK_BYTES: usize = 2 << 20;

/// A three-valued truth value, ordered so that `min` is "and" and `max` is "or".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        if self == Self::Maybe { self } else { (self == Self::No).into() }
    }
}

/// The steps of work that are left.
pub struct Budget(pub usize);

#[derive(Debug, PartialEq, Eq)]
pub struct Exhausted;

impl Budget {
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(steps).ok_or(Exhausted)?;
        Ok(())
    }
}

pub struct Regex {
    classes: Vec<Class>,
    /// The look-arounds, inner ones first, and then the whole pattern.
    programs: Vec<(Program, Mutex<Cache>)>,
    size: usize,
}

impl Regex {
    /// Compiles a pattern. The error says what in it is wrong or unsupported.
    pub fn new(pattern: &str) -> Result<Self, &'static str> {
        let parsed = parse::parse(pattern)?;
        let mut budget = Budget(MAX_INSTRUCTIONS);
        let mut programs = Vec::new();
        for (tree, mode) in &parsed.trees {
            let program = Program::new(tree, *mode, &mut budget);
            programs.push((program.map_err(|_| "it repeats too much")?, Mutex::default()));
        }
        Ok(Self { classes: parsed.classes, programs, size: MAX_INSTRUCTIONS - budget.0 })
    }

    /// The number of its instructions.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Clears the caches that earlier matches have built.
    pub fn clear_cache(&self) {
        for (_, cache) in &self.programs {
            *lock(cache) = Cache::default();
        }
    }

    /// Whether the pattern matches anywhere in the text.
    pub fn is_match(&self, text: &str, budget: &mut Budget) -> Result<Truth, Exhausted> {
        let (mut looks, mut held_bytes) = (Vec::new(), 0);
        for (program, cache) in &self.programs {
            budget.spend(4)?;
            let cache = &mut lock(cache);
            let scan = Scan { program, classes: &self.classes, cache, looks: &looks, text, budget };
            let marks = scan.run()?;
            if looks.len() + 1 == self.programs.len() {
                return Ok(marks.get(0));
            }
            held_bytes += if matches!(marks, ScanResult::Each(_)) { text.len() / 4 } else { 0 };
            if held_bytes > text.len() + MAX_SPARE_MARK_BYTES {
                return Err(Exhausted);
            }
            looks.push(marks);
        }
        Ok(Truth::No)
    }
}
