//! The files that a server needs to start, which version managers keep outside system folders.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folders that are granted next to a `bin` folder. The parent itself is not, since it may hold
/// credentials, as `~/.cargo` does. A conda environment's OpenSSL needs its settings to start.
const BESIDE_BIN: &[&str] =
    &["bin", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl/openssl.cnf", "ssl/cacert.pem"];
/// The folders that are granted next to the `shims` folder of pyenv or a similar manager.
const BESIDE_SHIMS: &[&str] =
    &["shims", "bin", "libexec", "plugins", "pyenv.d", "version", "versions", "installs"];
const SCRIPT_EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "ts", "py", "sh"];
/// How many symbolic links and `#!` lines are followed from the command.
const MAX_STEPS: usize = 8;
/// The length of a `#!` line that the kernel reads.
const SHEBANG_BYTES: u64 = 256;

/// The paths that the command needs to start. Some of them may not exist.
pub fn files_of(command: &Command) -> Vec<PathBuf> {
    let folder = command.get_current_dir().unwrap_or(Path::new("."));
    let own_path = command.get_envs().find(|(name, _)| *name == "PATH");
    let search_path =
        own_path.map_or_else(|| std::env::var_os("PATH"), |(_, path)| path.map(OsString::from));
    let locate = |program: &OsStr| {
        if program.as_encoded_bytes().contains(&b'/') {
            return Some(folder.join(program));
        }
        let places = std::env::split_paths(search_path.as_ref()?);
        places.map(|place| folder.join(place).join(program)).find(|path| is_executable(path))
    };
    let next_step = |program: &PathBuf| match program.read_link() {
        Ok(target) => Some(program.parent()?.join(target)),
        Err(_) => locate(interpreter(program)?.as_ref()),
    };
    let mut files = Vec::new();
    let steps = std::iter::successors(locate(command.get_program()), next_step).take(MAX_STEPS);
    for program in steps.take_while(|program| is_executable(program)) {
        files.extend(installation(&program));
        files.extend(with_packages(&program));
    }
    if let Some(operand) = command.get_args().find(|arg| !arg.as_encoded_bytes().starts_with(b"-"))
        && let Ok(script) = folder.join(operand).canonicalize()
        && SCRIPT_EXTENSIONS.iter().any(|known| script.extension() == Some(known.as_ref()))
    {
        files.extend(with_packages(&script));
    }
    // Skip symbolic links: the server may have planted one in an earlier run, to gain access to its
    // target.
    files.retain(|path| !path.is_symlink());
    files
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn installation(program: &Path) -> Vec<PathBuf> {
    let Some(folder) = program.parent() else { return Vec::new() };
    let siblings = match folder.file_name().and_then(OsStr::to_str) {
        Some("bin") => BESIDE_BIN,
        Some("shims") => BESIDE_SHIMS,
        _ => &[],
    };
    siblings.iter().map(|name| folder.with_file_name(name)).collect()
}

/// The file, and the places where Node looks for its packages and its kind of module.
fn with_packages(file: &Path) -> Vec<PathBuf> {
    let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else {
        return Vec::new();
    };
    let folders = real.ancestors().skip(1);
    let places =
        folders.flat_map(|folder| ["node_modules", "package.json"].map(|name| folder.join(name)));
    places.chain([real.clone()]).collect()
}

fn interpreter(script: &Path) -> Option<String> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(SHEBANG_BYTES)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    words.find(|word| !word.ends_with("/env") && !word.starts_with('-')).map(str::to_owned)
}
