//! The thread that serves one destination, with its polling, back-off and shutdown.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::base::{Context, Error, Result, crypto, lock, spawn, wait_until, warn};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// How long the final flush may take. The official clients send SIGTERM two seconds after they
/// close our input.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1500);
/// The shorter flush time for a destination that was already failing or not answering.
const FAILING_FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

pub trait DeliveryJob: Send {
    /// The destination's name in messages. It is never the URL, which may hold a secret.
    fn name(&self) -> &str;

    /// Tells the user what happens to data that could not be sent.
    fn unsent_data_note(&self) -> &'static str;

    /// Sends what is due. At shutdown (`is_ending`), everything is due.
    fn step(&mut self, is_ending: bool) -> std::result::Result<Step, DeliveryError>;
}

pub enum Step {
    /// Something was delivered, and the next step is due after this pause.
    Sent(Duration),
    /// Nothing was delivered. The worker pauses, or stops if it is shutting down.
    Idle(Duration),
    /// Nothing was due, and there is more to read.
    Busy,
}

pub struct DeliveryError {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        Self { cause: error.to_string(), retry_after: None }
    }
}

pub struct Worker {
    shared: Arc<Shared>,
    name: String,
    unsent_data_note: &'static str,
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
    /// When the current step began, or the first step of the current series of failures.
    trying_since: Option<Instant>,
}

impl Worker {
    pub fn start(mut job: Box<dyn DeliveryJob>) -> Result<Self> {
        let worker = Self {
            shared: Arc::default(),
            name: job.name().into(),
            unsent_data_note: job.unsent_data_note(),
        };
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

    pub fn begin_shutdown(&self) {
        lock(&self.shared.state).is_ending = true;
        self.shared.changed.notify_all();
    }

    /// Waits for the final flush, for a bounded time. A thread that is still busy then ends with
    /// the process.
    pub fn join(&self, began: Instant) {
        let trying_since = lock(&self.shared.state).trying_since.unwrap_or(began).min(began);
        let deadline = (trying_since + FLUSH_TIMEOUT).max(began + FAILING_FLUSH_TIMEOUT);
        let left = deadline.saturating_duration_since(Instant::now());
        if !self.shared.wait(left, |state| state.has_ended) {
            warn(format!(
                "{}: not all was sent before the exit; {}",
                self.name, self.unsent_data_note
            ));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.begin_shutdown();
    }
}

impl Shared {
    fn work(&self, job: &mut dyn DeliveryJob) {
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
                Err(DeliveryError { cause, retry_after }) => {
                    // Compare causes without their details, which may differ each time, so as to
                    // warn only once.
                    let kind = cause.split(" (").next().map(str::to_owned);
                    if std::mem::replace(&mut reported, kind) != reported {
                        warn(format!("{}: {cause}; {}", job.name(), job.unsent_data_note()));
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

    /// Waits for the condition, and returns whether it came true within the limit.
    fn wait(&self, limit: Duration, is_met: fn(&State) -> bool) -> bool {
        is_met(&wait_until(&self.changed, lock(&self.state), limit, |state| is_met(state)))
    }
}

/// Returns a random time between half of the pause and all of it, so that many hosts do not retry
/// at once.
fn jittered(pause: Duration) -> Duration {
    let [chance] = crypto::random().unwrap_or_default();
    pause / 2 + pause * u32::from(chance) / 510
}
