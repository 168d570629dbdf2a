//! The time, which the engine is given as a value.

#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub unix_us: u64,
    /// Since the process started. It never jumps.
    pub steady_us: u64,
}

impl Now {
    pub fn unix_ms(self) -> u64 {
        self.unix_us / 1000
    }

    pub fn steady_ms(self) -> u64 {
        self.steady_us / 1000
    }
}
