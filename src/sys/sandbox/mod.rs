//! Confining a server to the files and the network that its policy names.

#[cfg(target_os = "linux")]
mod grants;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod program;

use std::path::PathBuf;
use std::process::Command;

use crate::base::{Context, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SandboxRules {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
}

/// Makes `command` start confined. Its arguments, environment and folder must be set already,
/// because they tell which program must stay readable. No rule opens a `hidden` path.
pub fn confine(command: &mut Command, rules: &SandboxRules, hidden: &[PathBuf]) -> Result<()> {
    enforce(command, rules, hidden).context(|| "cannot enforce the `sandbox`")
}

#[cfg(target_os = "linux")]
fn enforce(command: &mut Command, rules: &SandboxRules, hidden: &[PathBuf]) -> Result<()> {
    let ruleset = landlock::Ruleset::new(rules.network)?;
    grants::add_all(&ruleset, rules, &program::files_of(command), hidden)?;
    ruleset.enforce_on(command);
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn enforce(_: &mut Command, _: &SandboxRules, _: &[PathBuf]) -> Result<()> {
    Err(crate::base::Error::new("it needs Linux; take it out of the policy to run without it"))
}
