//! Threads that all connections share, started on demand.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::Duration;

use crate::base::{lock, spawn, warn};

const LASTING_THREADS: usize = 4;
/// Any further idle thread ends after this time.
const IDLE_PATIENCE: Duration = Duration::from_secs(2);

struct Pool {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    /// The last to fall idle is woken first, since its memory is still in the cache.
    idle: Vec<Thread>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), idle: Vec::new() });

/// No job waits for another, unless the system refuses us a thread.
pub fn run(job: Box<dyn FnOnce() + Send>) {
    let mut pool = lock(&POOL);
    pool.jobs.push_back(job);
    let idle = pool.idle.pop();
    drop(pool);
    if let Some(idle) = idle {
        idle.unpark();
    } else if let Err(error) = spawn("exchange", work) {
        warn(format_args!("a message waits for a free thread: {error}"));
    }
}

fn work() {
    while let Some(job) = next_job() {
        job();
    }
}

fn next_job() -> Option<Box<dyn FnOnce() + Send>> {
    let (this, mut pool) = (thread::current(), lock(&POOL));
    while pool.jobs.is_empty() {
        let is_lasting = pool.idle.len() < LASTING_THREADS;
        pool.idle.push(this.clone());
        drop(pool);
        if is_lasting {
            thread::park()
        } else {
            thread::park_timeout(IDLE_PATIENCE)
        }
        pool = lock(&POOL);
        pool.idle.retain(|idle| idle.id() != this.id());
        if !is_lasting {
            break;
        }
    }
    pool.jobs.pop_front()
}
