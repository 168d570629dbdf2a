//! The thread of one destination: its pauses, its back-off and its end.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::base::{Context, Error, Result, crypto, lock, spawn, wait_until, warn};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// The official clients send SIGTERM two seconds after they have closed our input.
const FLUSH_LIMIT: Duration = Duration::from_millis(1500);
/// For a destination that was failing or silent before the end.
const LAST_TRY_LIMIT: Duration = Duration::from_millis(200);

pub trait Job: Send {
    /// The destination as messages name it, which is never by its URL.
    fn name(&self) -> &str;

    /// What becomes of that which could not be sent.
    fn fate(&self) -> &'static str;

    /// Sends what is due, which at the end is everything.
    fn step(&mut self, is_ending: bool) -> std::result::Result<Step, Failure>;
}

pub enum Step {
    /// Something was delivered, and the next step is due after this pause.
    Sent(Duration),
    /// Nothing was delivered, and nothing is left to try at the end.
    Idle(Duration),
    /// Nothing was due, and there is more to read.
    Busy,
}

pub struct Failure {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { cause: error.to_string(), retry_after: None }
    }
}

pub struct Worker {
    shared: Arc<Shared>,
    name: String,
    fate: &'static str,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_ending: bool,
    has_ended: bool,
    /// When the step began that is still running, or that was the first of a row of failures.
    trying_since: Option<Instant>,
}

impl Worker {
    pub fn start(mut job: Box<dyn Job>) -> Result<Self> {
        let worker = Self { shared: Arc::default(), name: job.name().into(), fate: job.fate() };
        let shared = Arc::clone(&worker.shared);
        let work = move || {
            shared.work(&mut *job);
            drop(job);
            lock(&shared.state).has_ended = true;
            shared.changed.notify_all();
        };
        spawn("telemetry", work).context(|| "cannot start a thread")?;
        Ok(worker)
    }

    pub fn hurry(&self) {
        lock(&self.shared.state).is_ending = true;
        self.shared.changed.notify_all();
    }

    /// A thread that is given up ends with the process.
    pub fn await_end(&self, began: Instant) {
        let trying_since = lock(&self.shared.state).trying_since.unwrap_or(began).min(began);
        let deadline = (trying_since + FLUSH_LIMIT).max(began + LAST_TRY_LIMIT);
        let left = deadline.saturating_duration_since(Instant::now());
        if !self.shared.wait(left, |state| state.has_ended) {
            warn(format!("{}: not all was sent before the exit; {}", self.name, self.fate));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.hurry();
    }
}

impl Shared {
    fn work(&self, job: &mut dyn Job) {
        let (mut back_off, mut reported) = (FIRST_BACK_OFF, None);
        loop {
            let mut state = lock(&self.state);
            state.trying_since.get_or_insert_with(Instant::now);
            let is_ending = state.is_ending;
            drop(state);
            let step = job.step(is_ending);
            if step.is_ok() {
                lock(&self.state).trying_since = None;
            }
            let pause = match step {
                Ok(Step::Idle(_)) if is_ending => return,
                Ok(Step::Idle(pause)) => pause,
                Ok(Step::Busy) => Duration::ZERO,
                Ok(Step::Sent(pause)) => {
                    if reported.take().is_some() {
                        warn(format!("{}: delivery works again", job.name()));
                    }
                    back_off = FIRST_BACK_OFF;
                    pause
                }
                Err(Failure { cause, retry_after }) => {
                    // The same cause may come with new details each time.
                    let kind = cause.split(" (").next().map(str::to_owned);
                    if std::mem::replace(&mut reported, kind) != reported {
                        warn(format!("{}: {cause}; {}", job.name(), job.fate()));
                    }
                    let asked = retry_after.unwrap_or_default();
                    if is_ending || retry_after.is_some() && self.wait(asked, |s| s.is_ending) {
                        return;
                    }
                    let pause = jittered(back_off).saturating_sub(asked);
                    back_off = MAX_BACK_OFF.min(back_off * 2);
                    pause
                }
            };
            self.wait(pause, |state| state.is_ending);
        }
    }

    /// Whether the condition came true within the limit.
    fn wait(&self, limit: Duration, is_met: fn(&State) -> bool) -> bool {
        is_met(&wait_until(&self.changed, lock(&self.state), limit, |state| is_met(state)))
    }
}

/// Between half of the pause and all of it, so that a fleet does not come back in step.
fn jittered(pause: Duration) -> Duration {
    let [chance] = crypto::random().unwrap_or_default();
    pause / 2 + pause * u32::from(chance) / 510
}
