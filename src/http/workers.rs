//! Threads that all connections share, started on demand.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::base::channel::{Sender, channel};
use crate::base::{lock, spawn, warn};
use crate::sys::turns::Turns;

type Job = Box<dyn FnOnce() + Send>;

/// One is always left to read. The third is for the request that follows an answer so closely
/// that the last job has not yet ended.
const STDIN_READERS: usize = 3;
const LASTING_THREADS: usize = 4;
/// Any further idle thread ends after this time.
const IDLE_PATIENCE: Duration = Duration::from_secs(2);

struct Pool {
    jobs: VecDeque<Job>,
    /// The last to fall idle is woken first, since its memory is still in the cache.
    idle: Vec<Thread>,
    threads: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), idle: Vec::new(), threads: 0 });

thread_local! {
    static WANTS_JOB: Cell<bool> = const { Cell::new(false) };
    static KEPT_JOB: Cell<Option<Job>> = const { Cell::new(None) };
}

/// Calls `read` whenever stdin has input, until it returns false. It must leave no whole message
/// buffered. Waking a worker costs more than judging a call, so a thread does the first job
/// that its `read` starts itself, while other threads go on reading.
pub fn read_stdin(read: Box<dyn FnMut() -> bool + Send>) {
    let (read, (report, ended)) = (Arc::new(Mutex::new(read)), channel());
    if let Some(turns) = Turns::at_stdin() {
        let readers = Arc::new(Readers { turns, read: read.clone(), free: AtomicUsize::new(0) });
        for _ in 0..STDIN_READERS {
            let (readers, report) = (readers.clone(), report.clone());
            let _ = spawn("client input", move || readers.take_turns(&report));
        }
    }
    drop(report);
    if ended.receive(Duration::MAX).is_none() {
        while lock(&read)() {}
    }
}

struct Readers {
    turns: Turns,
    read: Arc<Mutex<Box<dyn FnMut() -> bool + Send>>>,
    /// How many wait for a turn.
    free: AtomicUsize,
}

impl Readers {
    fn take_turns(&self, ended: &Sender<()>) {
        loop {
            self.free.fetch_add(1, Ordering::SeqCst);
            self.turns.take();
            WANTS_JOB.set(self.free.fetch_sub(1, Ordering::SeqCst) > 1);
            if lock(&self.read)() {
                self.turns.pass_on()
            } else {
                ended.send(())
            }
            WANTS_JOB.set(false);
            if let Some(job) = KEPT_JOB.take() {
                job();
            }
        }
    }
}

/// No job waits for another, unless the system refuses us a thread.
pub fn run(job: Job) {
    if WANTS_JOB.replace(false) {
        return KEPT_JOB.set(Some(job));
    }
    let mut pool = lock(&POOL);
    pool.jobs.push_back(job);
    if let Some(idle) = pool.idle.pop() {
        drop(pool);
        return idle.unpark();
    }
    match check_headroom(pool.threads).and_then(|()| spawn("worker", work)) {
        Ok(()) => pool.threads += 1,
        Err(_) if pool.jobs.len() > 1 => {}
        Err(error) => warn(format_args!("messages wait for a free thread: {error}")),
    }
}

/// For `threads` whose number a peer decides. Under `ulimit -v` their stacks must leave a quarter
/// of the address space, since an allocation that fails ends the process.
pub fn check_headroom(threads: usize) -> io::Result<()> {
    static CAP: LazyLock<Option<u64>> = LazyLock::new(|| own_figure("limits", "Max address space"));
    let is_near = |cap: u64| own_figure("status", "VmSize:").is_some_and(|kb| kb > cap / 4096 * 3);
    if threads >= LASTING_THREADS && CAP.is_some_and(is_near) {
        return Err(io::Error::other("`ulimit -v` leaves room for no more"));
    }
    Ok(())
}

/// What Linux says of this process. `None` elsewhere, and for "unlimited".
fn own_figure(file: &str, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}")).ok()?;
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

fn work() {
    while let Some(job) = next_job() {
        job();
    }
}

fn next_job() -> Option<Job> {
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
    pool.threads -= usize::from(pool.jobs.is_empty());
    pool.jobs.pop_front()
}
