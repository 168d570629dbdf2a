//! Decides on requests as a new session would, and writes nothing.

use std::sync::Arc;

use super::assessor::{Assessed, Assessor, KnownTool};
use super::guard::now;
use super::pins::PinStore;
use super::run::Run;
use super::watch::rules_for;
use crate::base::Result;
use crate::config::Settings;
use crate::engine::{
    Controls, Decision, Rules, RunState, SessionState, SharedState, State, decide,
};
use crate::facts::Request;
use crate::policy::load_policy;
use crate::state::active::ActiveFiles;
use crate::state::authority::Halt;

pub struct DryRun {
    pub rules: Rules,
    pub pins: PinStore,
    pub run: Arc<Run>,
    assessor: Assessor,
    controls: Controls,
}

impl DryRun {
    pub fn open(settings: &Settings) -> Result<Self> {
        let is_halted = Halt::new(&settings.home, &settings.state_dir).is_set();
        Ok(Self {
            rules: rules_for(settings, load_policy(settings)?, &ActiveFiles::read(&settings.home)),
            pins: PinStore::open(settings)?,
            run: Run::named(&settings.home, "check", ""),
            assessor: Assessor::new(settings),
            // No earlier `bump` stands against a new session.
            controls: Controls { is_halted, ..Controls::default() },
        })
    }

    pub fn decide<'a>(
        &'a self,
        request: Request<'a>,
        tool: &'a KnownTool,
    ) -> (Assessed<'a>, Decision) {
        // The hash only tells a call from earlier ones, and here there are none.
        let assessed =
            self.assessor.assess(request, Default::default(), &self.run, tool, &self.rules);
        let state = State {
            controls: &self.controls,
            shared: &SharedState::default(),
            session: &SessionState::default(),
            run: RunState::default(),
            tool_has_changed: assessed.change.is_some(),
            round: None,
        };
        let decision = decide(&assessed.call, &assessed.assessment, &self.rules, state, now());
        (assessed, decision)
    }
}
