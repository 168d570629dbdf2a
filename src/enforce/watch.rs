//! Keeps the rules and the operator's controls in step with their files.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::files::Stamp;
use crate::base::{Error, Result, warn};
use crate::config::{PolicySource, Settings};
use crate::engine::scope::IntentScope;
use crate::engine::{Controls, Protected, Rules};
use crate::facts::disk::{real_path, spellings};
use crate::policy::{Policy, load_policy};
use crate::state::StateFile;
use crate::state::active::ActiveFiles;
use crate::state::authority::{Authority, Halt};
use crate::state::intent::Intent;

/// A policy file is read only once nothing has written to it for this long, because the first
/// half of a policy can be a valid and looser policy.
const POLICY_REST: Duration = Duration::from_millis(500);
/// How long a start waits for a policy file that keeps changing.
const POLICY_START_TIMEOUT: Duration = Duration::from_secs(10);
const REMEMBERED_ERRORS: usize = 8;

/// What the files say. It is replaced whole, so a request is judged by one version of it.
pub struct Snapshot {
    pub rules: Arc<Rules>,
    pub controls: Controls,
    pub intent: Option<IntentScope>,
}

pub struct WatchedFiles {
    pub authority: StateFile<Authority>,
    pub intent: StateFile<Option<Intent>>,
    pub active: ActiveFiles,
    halt: Halt,
    is_halted: bool,
    rules: Arc<Rules>,
    policy_file: Option<PolicyFile>,
    /// A lasting error is reported once.
    reported: Vec<Error>,
}

/// What a look at the files has found.
#[derive(Default)]
pub struct Refreshed {
    pub has_changed: bool,
    /// The version of a policy that was loaded, or why an edited one was not.
    pub policy: Option<Result<String>>,
}

impl WatchedFiles {
    pub fn open(settings: &Settings) -> Result<Self> {
        let mut policy_file = None;
        let policy = match &settings.policy {
            Some(PolicySource::File(path)) => {
                policy_file.insert(PolicyFile::new(path)).load_at_start(path, settings)?
            }
            _ => load_policy(settings)?,
        };
        let halt = Halt::new(&settings.home, &settings.state_dir);
        let mut active = ActiveFiles::read(&settings.home);
        // The home is closed to all tools anyway, but a file in it may be a link to another place.
        let mut files = settings.active_files();
        files.retain(|file| !file.starts_with(settings.home.path()) || file.exists());
        if let Err(error) = active.register(&spellings(files)) {
            warn(format!("cannot tell the other servers to protect this one's policy: {error}"));
        }
        Ok(Self {
            authority: Authority::open(&settings.state_dir)?,
            intent: Intent::open(&settings.state_dir)?,
            is_halted: halt.is_set(),
            halt,
            rules: Arc::new(rules_for(settings, policy, &active)),
            active,
            policy_file,
            reported: Vec::new(),
        })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::new(Snapshot {
            rules: self.rules.clone(),
            controls: Controls {
                is_halted: self.is_halted,
                authority: self.authority.get().clone(),
            },
            intent: self.intent.get().as_ref().map(IntentScope::of),
        })
    }

    pub fn refresh(&mut self, settings: &Settings) -> Refreshed {
        let is_halted = self.halt.is_set();
        let mut has_changed = std::mem::replace(&mut self.is_halted, is_halted) != is_halted;
        for refreshed in [self.authority.refresh(), self.intent.refresh()] {
            // A file that cannot be read keeps its last content.
            has_changed |= refreshed.unwrap_or_else(|error| {
                self.report_once(error);
                false
            });
        }
        if self.active.refresh() {
            self.rules = Arc::new(rules_for(settings, self.rules.policy.clone(), &self.active));
            has_changed = true;
        }
        let policy = match (&mut self.policy_file, &settings.policy) {
            (Some(file), Some(PolicySource::File(path))) => file.reload(path, settings),
            _ => None,
        };
        let policy = policy.map(|loaded| loaded.map(|policy| self.adopt(policy, settings)));
        Refreshed { has_changed: has_changed || matches!(policy, Some(Ok(_))), policy }
    }

    pub fn report_once(&mut self, error: Error) {
        if !self.reported.contains(&error) {
            warn(&error);
            self.reported.truncate(REMEMBERED_ERRORS - 1);
            self.reported.insert(0, error);
        }
    }

    /// Returns the policy's version.
    fn adopt(&mut self, policy: Option<Arc<Policy>>, settings: &Settings) -> String {
        if policy.as_deref().map(Policy::sandbox)
            != self.rules.policy.as_deref().map(Policy::sandbox)
        {
            warn("the edited `sandbox` does not apply to a server that is running; restart it");
        }
        let version = policy.as_ref().map_or("", |policy| policy.version()).to_owned();
        self.rules = Arc::new(rules_for(settings, policy, &self.active));
        version
    }
}

pub fn rules_for(settings: &Settings, policy: Option<Arc<Policy>>, active: &ActiveFiles) -> Rules {
    let root = policy.as_deref().map(Policy::root).or(settings.root.as_deref());
    Rules {
        governance: settings.governance.clone(),
        masks: settings.masks.clone(),
        repeatable: settings.repeatable.clone(),
        project: real_path(root.unwrap_or(Path::new("."))),
        protected: Protected {
            directories: spellings([settings.home.path(), &settings.state_dir]),
            files: [spellings(settings.active_files()), active.paths.clone()].concat(),
        },
        policy,
        resume_command: settings.operator_command("resume", true),
    }
}

struct PolicyFile {
    /// The version of the file that was last read.
    read: Option<Stamp>,
    /// The version that was last seen, and since when.
    seen: (Stamp, Instant),
    /// When the file last failed to load, and why. The cause may pass without an edit.
    error: Option<(Instant, Error)>,
}

type Loaded = Result<Option<Arc<Policy>>>;

impl PolicyFile {
    fn new(path: &Path) -> Self {
        Self { read: None, seen: (Stamp::of(path), Instant::now()), error: None }
    }

    fn load_at_start(&mut self, path: &Path, settings: &Settings) -> Loaded {
        let started = Instant::now();
        while path.exists() && started.elapsed() < POLICY_START_TIMEOUT {
            match self.reload(path, settings) {
                Some(loaded) => return loaded,
                None => std::thread::sleep(POLICY_REST / 20),
            }
        }
        load_policy(settings)?;
        Err(Error::new(format!("{} keeps changing; start again once it is saved", path.display())))
    }

    /// `None` if there is nothing new to take in or to report.
    fn reload(&mut self, path: &Path, settings: &Settings) -> Option<Loaded> {
        let stamp = Stamp::of(path);
        if stamp != self.seen.0 {
            self.seen = (stamp, Instant::now());
        }
        let is_edited = self.read != Some(stamp);
        let may_retry = self.error.as_ref().is_some_and(|(at, _)| at.elapsed() >= POLICY_REST);
        if !(is_edited || may_retry) || stamp.age().max(self.seen.1.elapsed()) < POLICY_REST {
            return None;
        }
        let loaded = load_policy(settings);
        if Stamp::of(path) != stamp {
            return None;
        }
        self.read = Some(stamp);
        let error = loaded.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let earlier = std::mem::replace(&mut self.error, error).map(|(_, earlier)| earlier);
        (is_edited || earlier.as_ref() != loaded.as_ref().err()).then_some(loaded)
    }
}
