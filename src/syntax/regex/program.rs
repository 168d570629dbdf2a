//! A pattern as a non-deterministic automaton.

use super::parse::{END, START, ScanMode, Tree};
use super::{Budget, Exhausted};

#[derive(Clone, Copy)]
pub enum Instruction {
    Match,
    Read { class: u32, next: u32 },
    Assert { assertion: u8, negated: bool, next: u32 },
    Fork(u32, u32),
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    pub entry: u32,
    pub mode: ScanMode,
    /// Whether a match can begin only at the position where the scan begins.
    pub anchored: bool,
}

impl Program {
    pub fn new(tree: &Tree, mode: ScanMode, budget: &mut Budget) -> Result<Self, Exhausted> {
        let instructions = vec![Instruction::Match];
        let anchored = is_anchored(tree, mode == ScanMode::Backward);
        let mut program = Self { instructions, entry: 0, mode, anchored };
        program.entry = program.emit(tree, true, 0, budget)?;
        Ok(program)
    }

    fn push(&mut self, instruction: Instruction, budget: &mut Budget) -> Result<u32, Exhausted> {
        budget.spend(1)?;
        self.instructions.push(instruction);
        Ok(self.instructions.len() as u32 - 1)
    }

    /// Adds instructions that match the tree and go on to `next`, and returns the first.
    /// The tree `leads` if nothing is read or asserted before it.
    fn emit(
        &mut self,
        tree: &Tree,
        leads: bool,
        next: u32,
        budget: &mut Budget,
    ) -> Result<u32, Exhausted> {
        let mut entry = next;
        match *tree {
            Tree::Class(class) => return self.push(Instruction::Read { class, next }, budget),
            Tree::Assert { assertion, negated } => {
                return self.push(Instruction::Assert { assertion, negated, next }, budget);
            }
            Tree::Sequence(ref parts) => {
                let backward = self.mode == ScanMode::Backward;
                for i in (0..parts.len()).rev() {
                    let part = &parts[if backward { parts.len() - 1 - i } else { i }];
                    entry = self.emit(part, leads && i == 0, entry, budget)?;
                }
            }
            Tree::Alternation(ref alternatives) => {
                for (i, alternative) in alternatives.iter().enumerate() {
                    let own = self.emit(alternative, leads, next, budget)?;
                    entry = if i == 0 {
                        own
                    } else {
                        self.push(Instruction::Fork(own, entry), budget)?
                    };
                }
            }
            Tree::Repeat { ref body, min, max } => {
                // A match may begin anywhere, so a leading repetition needs only its minimum count.
                let max = if leads { Some(min) } else { max };
                if max.is_none() {
                    entry = self.push(Instruction::Match, budget)?;
                    let again = self.emit(body, false, entry, budget)?;
                    self.instructions[entry as usize] = Instruction::Fork(again, next);
                }
                for _ in min..max.unwrap_or(min) {
                    let once_more = self.emit(body, false, entry, budget)?;
                    entry = self.push(Instruction::Fork(once_more, next), budget)?;
                }
                for _ in 0..min {
                    entry = self.emit(body, false, entry, budget)?;
                }
            }
        }
        // An empty group adds no instruction, yet repeating it takes time.
        budget.spend(usize::from(entry == next))?;
        Ok(entry)
    }
}

fn is_anchored(tree: &Tree, backward: bool) -> bool {
    match tree {
        Tree::Assert { assertion, .. } => *assertion == if backward { END } else { START },
        Tree::Sequence(parts) => parts.iter().any(|part| is_anchored(part, backward)),
        Tree::Alternation(parts) => parts.iter().all(|part| is_anchored(part, backward)),
        Tree::Class(_) | Tree::Repeat { .. } => false,
    }
}
