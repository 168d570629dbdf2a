//! A percentage on stderr, for work that takes long enough to be noticed.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(300);
/// The clock is read once for this many bytes of work.
const STEP_BYTES: u64 = 1 << 20;

pub struct ProgressMeter {
    /// When to draw next, or `None` if progress is not shown.
    due: Option<Instant>,
    step: u64,
    is_drawn: bool,
}

impl ProgressMeter {
    pub fn off() -> Self {
        Self { due: None, step: 0, is_drawn: false }
    }

    pub fn on_terminal() -> Self {
        let due = io::stderr().is_terminal().then(|| Instant::now() + DELAY);
        Self { due, ..Self::off() }
    }

    pub fn show(&mut self, done_bytes: u64, total_bytes: u64) {
        let step = done_bytes / STEP_BYTES;
        if std::mem::replace(&mut self.step, step) != step
            && let Some(due) = self.due.as_mut().filter(|due| **due <= Instant::now())
        {
            *due = Instant::now() + DELAY;
            let percent = (done_bytes / (total_bytes / 100).max(1)).min(100);
            let _ = write!(io::stderr(), "\rReading receipts: {percent:3}%");
            self.is_drawn = true;
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = write!(io::stderr(), "\r{:22}\r", "");
        }
    }
}
