//! Where the values of a text lie, in four bytes for each.
//!
//! A value takes at least two bytes of text, so a tape is at most twice the size of its text.

/// Keys are values too. A container comes before its content.
#[derive(Debug, Clone)]
pub struct Tape {
    entries: Vec<u32>,
    /// The few extents that do not fit into an entry.
    spilled: Vec<Extent>,
}

#[derive(Debug, Clone, Copy)]
pub struct Extent {
    /// From the end of the value before it, or else from the start of what holds it.
    pub gap: u32,
    pub length: u32,
    /// How many entries its content takes. A container that was left closed has none.
    pub descendants: u32,
    /// Whether it is a string that may hold an escape.
    pub has_escapes: bool,
}

/// Where each field of an entry starts. The length takes the lowest bits.
const DESCENDANTS: u32 = 14;
const GAP: u32 = 26;
const ESCAPES: u32 = 30;
/// The rest of an entry with this bit is an index into `spilled`.
const SPILLED: u32 = 1 << 31;

impl Tape {
    /// It reads as one value of two bytes, such as `{}`.
    pub const EMPTY: Self = Self { entries: Vec::new(), spilled: Vec::new() };

    pub fn for_a_message() -> Self {
        Self { entries: Vec::with_capacity(32), spilled: Vec::new() }
    }

    /// Returns the index of a new entry, which `set` fills once the value has ended.
    #[inline(always)]
    pub fn reserve(&mut self) -> usize {
        self.entries.push(0);
        self.entries.len() - 1
    }

    #[inline(always)]
    pub fn entries_after(&self, index: usize) -> u32 {
        (self.entries.len() - index - 1) as u32
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, extent: Extent) {
        self.entries[index] = self.pack(extent);
    }

    #[inline(always)]
    pub fn push(&mut self, extent: Extent) {
        let entry = self.pack(extent);
        self.entries.push(entry);
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Extent {
        let entry = self.entries.get(index).map_or(2, |&entry| entry);
        let bits = |from: u32, to: u32| (entry & ((1 << to) - 1)) >> from;
        if entry & SPILLED != 0 {
            return self.spilled[(entry - SPILLED) as usize];
        }
        Extent {
            length: bits(0, DESCENDANTS),
            descendants: bits(DESCENDANTS, GAP),
            gap: bits(GAP, ESCAPES),
            has_escapes: entry >> ESCAPES != 0,
        }
    }

    #[inline(always)]
    fn pack(&mut self, extent: Extent) -> u32 {
        let Extent { gap, length, descendants, has_escapes } = extent;
        if length >> DESCENDANTS | descendants >> (GAP - DESCENDANTS) | gap >> (ESCAPES - GAP) == 0
        {
            return length
                | descendants << DESCENDANTS
                | gap << GAP
                | u32::from(has_escapes) << ESCAPES;
        }
        self.spilled.push(extent);
        SPILLED | (self.spilled.len() - 1) as u32
    }
}
