//! What all sessions with one server share, and the thread that keeps it current.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::Link;
use super::watch::Files;
use crate::approval;
use crate::base::{Context, Result, clock, files, lock, spawn, stderr};
use crate::config::{self, Settings};
use crate::gates::constraints::Constraints;
use crate::gates::scope::Scope;
use crate::ledger::Ledger;
use crate::policy::{Policy, RateLimiter, SelfProtection};
use crate::secrets::Scanner;
use crate::state::StateFile;
use crate::state::authority::Authority;
use crate::state::pins::Pins;
use crate::telemetry::Exporters;

/// How soon a timeout, an operator's command or an edited policy is noticed.
const TICK: Duration = Duration::from_millis(100);
/// A flood of failures must not turn into a flood of writes.
const LEAST_REST: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub unix_ms: u64,
    /// Since the guard was opened. It never jumps.
    pub steady_us: u64,
}

impl Now {
    pub fn steady_ms(self) -> u64 {
        self.steady_us / 1000
    }
}

/// What the files say. It is replaced whole, so a call is judged by one version of it.
pub(super) struct Controls {
    pub halted: bool,
    pub authority: Authority,
    pub scope: Option<Scope>,
    pub policy: Option<Arc<Policy>>,
}

/// What calls have left behind.
#[derive(Default)]
pub(super) struct Memory {
    pub constraints: Constraints,
    pub rates: RateLimiter,
}

/// Locks are taken in the order: a link's, `files`, then any one other.
pub struct Guard {
    pub settings: Settings,
    pub(super) ledger: Arc<Ledger>,
    pub(super) scanner: Scanner,
    pub(super) approvals: approval::Store,
    pub(super) self_protection: SelfProtection,
    pub(super) memory: Mutex<Memory>,
    pub(super) pins: Mutex<StateFile<Pins>>,
    pub(super) controls: Mutex<Arc<Controls>>,
    pub(super) files: Mutex<Files>,
    pub(super) links: Mutex<Vec<Weak<Link>>>,
    exporters: Option<Exporters>,
    housekeeper: OnceLock<Thread>,
    opened: Instant,
}

impl Guard {
    pub fn open(settings: Settings) -> Result<Arc<Self>> {
        stderr::detach();
        let state_dir = &settings.state_dir;
        files::create_private_dir(state_dir)
            .context(|| format!("cannot make the state directory {}", state_dir.display()))?;
        config::register_state_dir(&settings);
        let mut memory = Memory::default();
        let files = Files::open(&settings, &mut memory.constraints)?;
        let (server_cwd, server_args) = match &settings.upstream {
            config::Upstream::Stdio(server) => (server.cwd.as_deref(), &*server.args),
            config::Upstream::Remote(_) => (None, &[][..]),
        };
        let ledger = Ledger::open(&settings)?;
        let guard = Arc::new(Self {
            scanner: Scanner::new(&settings.secrets),
            approvals: approval::Store::new(&settings.home),
            self_protection: SelfProtection::new(
                &settings.home,
                state_dir,
                &settings.active_files(),
                server_cwd,
            )
            .with_bases(server_args),
            memory: Mutex::new(memory),
            pins: Mutex::new(Pins::open(state_dir)?),
            controls: Mutex::new(Arc::new(files.controls())),
            files: Mutex::new(files),
            links: Mutex::default(),
            exporters: Exporters::start(&settings, &ledger)?,
            ledger,
            housekeeper: OnceLock::new(),
            opened: Instant::now(),
            settings,
        });
        let watched = Arc::downgrade(&guard);
        spawn("housekeeping", move || keep_house(&watched)).context(|| "cannot start a thread")?;
        Ok(guard)
    }

    pub fn now(&self) -> Now {
        let elapsed = self.opened.elapsed();
        Now {
            unix_ms: clock::unix_ms(),
            steady_us: elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros()),
        }
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.controls().policy.clone()
    }

    /// Saves what is unsaved, seals the ledger and sends the rest of it. Close every link first.
    pub fn close(&self) {
        self.refresh();
        self.ledger.close();
        self.exporters.iter().for_each(Exporters::finish);
    }

    pub(super) fn controls(&self) -> Arc<Controls> {
        lock(&self.controls).clone()
    }

    /// A change is written at once, off this thread, so that a crash does not lose it.
    pub(super) fn learn(&self, lesson: impl FnOnce(&mut Constraints)) {
        let constraints = &mut lock(&self.memory).constraints;
        lesson(constraints);
        if constraints.has_changes() {
            self.housekeeper.get().inspect(|thread| thread.unpark());
        }
    }

    fn tick_links(&self) {
        let mut links = lock(&self.links);
        links.retain(|link| link.strong_count() > 0);
        let living: Vec<_> = links.iter().filter_map(Weak::upgrade).collect();
        drop(links);
        living.iter().for_each(|link| link.tick());
    }
}

fn keep_house(watched: &Weak<Guard>) {
    if let Some(guard) = watched.upgrade() {
        guard.housekeeper.get_or_init(std::thread::current);
    }
    loop {
        std::thread::park_timeout(TICK);
        let Some(guard) = watched.upgrade() else { return };
        let has_saved = guard.refresh();
        guard.tick_links();
        drop(guard);
        if has_saved {
            std::thread::sleep(LEAST_REST);
        }
    }
}
