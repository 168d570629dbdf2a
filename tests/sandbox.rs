//! What a confined shell can and cannot do.

#![cfg(target_os = "linux")]

mod common;

use std::os::unix::fs::symlink;
use std::process::Command;

use common::{Scratch, assert_contains, finish};
use mcp_guardian::base::Result;
use mcp_guardian::sys::sandbox::{SandboxRules, confine};

struct Sandbox {
    scratch: Scratch,
    rules: SandboxRules,
}

impl Sandbox {
    /// `None` where the kernel cannot enforce any rules.
    fn new(read: &[&str], write: &[&str]) -> Option<Self> {
        if let Err(error) = confine(&mut Command::new("true"), &SandboxRules::default(), &[]) {
            assert_contains(&error, "Landlock");
            eprintln!("skipped: {error}");
            return None;
        }
        let scratch = Scratch::new();
        for file in ["work/a", "notes/a", "private/a", "config/a", "config/home/key"] {
            scratch.write(file, "text");
        }
        let paths = |names: &[&str]| names.iter().map(|name| scratch.path(name)).collect();
        let rules = SandboxRules { read: paths(read), write: paths(write), network: false };
        Some(Self { scratch, rules })
    }

    fn run(&self, script: &str) -> Result<bool> {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(self.scratch.path(""));
        let hidden = ["config/home", "config/later/state", "config/link/state"]
            .map(|name| self.scratch.path(name));
        confine(&mut shell, &self.rules, &hidden)?;
        Ok(finish(&mut shell).status == 0)
    }

    #[track_caller]
    fn check(&self, allowed: &[&str], denied: &[&str]) {
        for script in allowed {
            assert_eq!(self.run(script), Ok(true), "{script}");
        }
        for script in denied {
            assert_eq!(self.run(script), Ok(false), "{script}");
        }
    }
}

#[test]
fn only_the_named_folders_and_the_system_are_open() {
    let Some(sandbox) = Sandbox::new(&["notes"], &["work"]) else { return };
    sandbox.check(
        &[
            "cat notes/a work/a >/dev/null && ls notes /usr",
            "mkdir work/d && echo x >work/d/b && mv work/d/b work/a && rmdir work/d",
            "ln -s ../private/a work/link",
        ],
        &[
            "cat private/a",
            "ls private",
            "cat work/link",
            "ln private/a work/hard",
            ": >notes/a",
            "rm notes/a",
            ": >new",
        ],
    );
}

#[test]
fn the_guardians_files_stay_closed_inside_a_granted_folder() {
    let Some(sandbox) = Sandbox::new(&[], &["config"]) else { return };
    symlink("../private", sandbox.scratch.path("config/out")).unwrap();
    sandbox.scratch.write("config/real/state/receipts", "text");
    symlink("real", sandbox.scratch.path("config/link")).unwrap();
    sandbox.check(
        &["echo x >>config/a && cat config/a"],
        &[
            "cat config/home/key",
            "ls config/home",
            ": >config/home/new",
            "mv config/home config/moved",
            "mkdir config/later",
            "cat config/out/a",
            "cat config/real/state/receipts",
            "rm config/link",
        ],
    );
}

#[test]
fn a_script_may_read_itself_and_its_packages_but_not_through_a_planted_link() {
    let Some(sandbox) = Sandbox::new(&[], &[]) else { return };
    let script =
        sandbox.scratch.write("work/server.sh", "cat node_modules/a work/node_modules/a work/a");
    sandbox.scratch.write("node_modules/a", "package");
    symlink("../private", sandbox.scratch.path("work/node_modules")).unwrap();
    let mut shell = Command::new("sh");
    confine(shell.arg(script).current_dir(sandbox.scratch.path("")), &sandbox.rules, &[]).unwrap();
    assert_eq!(finish(&mut shell).stdout, "package");
}

#[test]
fn a_folder_that_is_missing_or_the_guardians_is_named_in_the_error() {
    for name in ["absent", "config/home/key"] {
        let Some(sandbox) = Sandbox::new(&[name], &[]) else { return };
        assert_contains(sandbox.run("true").unwrap_err(), name);
    }
}
