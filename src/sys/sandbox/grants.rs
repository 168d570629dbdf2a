//! Which paths a confined server is granted. Landlock has no rule that denies, so a folder that
//! holds a hidden path is granted entry by entry, without the one that leads there.

use std::io;
use std::path::{Path, PathBuf};

use super::SandboxRules;
use super::landlock::{CONNECT_TO_SOCKET, READ, Ruleset, WRITE};
use crate::base::files::if_present;
use crate::base::{Context, Error, Result, warn};

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/etc", "/proc", "/sys",
    "/nix/store", "/snap", "/home/linuxbrew/.linuxbrew", "/dev/random", "/dev/urandom",
    // Often a link into /run.
    "/etc/resolv.conf",
];
const SINKS: &[&str] = &["/dev/null", "/dev/zero", "/dev/full"];
const NAME_SERVICES: &[&str] = &["/run/systemd/resolve", "/run/nscd"];

struct Grants<'a> {
    ruleset: &'a Ruleset,
    hidden: Vec<PathBuf>,
}

pub fn add_all(
    ruleset: &Ruleset,
    rules: &SandboxRules,
    program: &[PathBuf],
    hidden: &[PathBuf],
) -> Result<()> {
    let mut grants = Grants { ruleset, hidden: Vec::new() };
    for path in hidden {
        grants.hide(path).context(|| path.display())?;
    }
    let name_services = if rules.network { NAME_SERVICES } else { &[] };
    for (paths, rights) in
        [(SYSTEM, READ), (SINKS, WRITE), (name_services, READ | CONNECT_TO_SOCKET)]
    {
        paths.iter().try_for_each(|path| grants.add_implied(Path::new(path), rights))?;
    }
    program.iter().try_for_each(|path| grants.add_implied(path, READ))?;
    rules.read.iter().try_for_each(|path| grants.add_named(path, READ))?;
    rules.write.iter().try_for_each(|path| grants.add_named(path, WRITE))
}

impl Grants<'_> {
    /// Hides a path, which need not exist yet. Symbolic links on the way to it are hidden too, or a
    /// server could redirect one to a guardian's home that it has prepared.
    fn hide(&mut self, path: &Path) -> io::Result<()> {
        let mut real = PathBuf::new();
        for part in &std::path::absolute(path)? {
            real.push(part);
            if real.is_symlink() {
                self.hidden.push(real.clone());
            }
            real = if_present(real.canonicalize())?.unwrap_or(real);
        }
        self.hidden.push(real);
        Ok(())
    }

    /// Grants a path that is needed although the policy does not name it. It need not exist.
    fn add_implied(&self, path: &Path, rights: u64) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        self.add(&real, rights).context(|| path.display())
    }

    fn add_named(&self, path: &Path, rights: u64) -> Result<()> {
        let shown = path.display();
        let real =
            path.canonicalize().context(|| format!("make {shown} or take it off the list"))?;
        if self.is_hidden(&real) {
            return Err(Error::new(format!(
                "{shown} belongs to the guardian; take it off the list"
            )));
        }
        if let Some(hidden) = self.hidden_inside(&real) {
            warn(format!(
                "{shown} holds the guardian's {}, so the server cannot list the folders that lead \
                 there or add files directly to them; name narrower folders in `sandbox`",
                hidden.display()
            ));
        }
        self.add(&real, rights).context(|| shown)
    }

    fn add(&self, real: &Path, rights: u64) -> io::Result<()> {
        if self.is_hidden(real) {
            return Ok(());
        }
        if self.hidden_inside(real).is_none() {
            return if_present(self.ruleset.grant(real, rights)).map(drop);
        }
        for entry in real.read_dir()? {
            let entry = entry?;
            // Granting a link would grant what it points at, wherever that is.
            if !entry.file_type()?.is_symlink() {
                self.add(&entry.path(), rights)?;
            }
        }
        Ok(())
    }

    fn is_hidden(&self, real: &Path) -> bool {
        self.hidden.iter().any(|hidden| real.starts_with(hidden))
    }

    fn hidden_inside(&self, real: &Path) -> Option<&PathBuf> {
        self.hidden.iter().find(|hidden| hidden.starts_with(real))
    }
}
