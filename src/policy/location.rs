//! From the text of a path argument to the files that a server might take it for.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::base::encoding::percent_decode;

pub const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

/// What follows `file:`, if the text is such a URL.
pub fn after_file_scheme(text: &str) -> Option<&str> {
    text.split_at_checked(5)
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:"))
        .map(|(_, rest)| rest)
}

/// The path with `file://` and `~` spelt out. An error completes the sentence "The path …".
pub fn expand<'t>(text: &'t str, user_home: Option<&Path>) -> Result<Cow<'t, Path>, &'static str> {
    if let Some(rest) = after_file_scheme(text) {
        let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
        let decoded = percent_decode(path.split(['?', '#']).next().unwrap_or(path));
        if !decoded.starts_with('/') {
            return Err("is a file URL with a host, or without an absolute path");
        }
        let has_drive = cfg!(windows) && decoded.get(2..3) == Some(":");
        return Ok(Cow::Owned(decoded[usize::from(has_drive)..].into()));
    }
    let Some(rest) = text.strip_prefix('~') else { return Ok(Cow::Borrowed(Path::new(text))) };
    let (user, rest) = rest.split_once(std::path::is_separator).unwrap_or((rest, ""));
    match (user, user_home) {
        ("", Some(home)) => {
            Ok(Cow::Owned(home.join(rest.trim_start_matches(std::path::is_separator))))
        }
        _ if user.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) => {
            Err("starts in a home directory that the guardian cannot locate")
        }
        _ => Ok(Cow::Borrowed(Path::new(text))),
    }
}

/// The text as a server reads it that trims spaces and quotes and takes `\` for `/`, if that differs.
pub fn tidied(text: &str) -> Option<String> {
    let trimmed =
        text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'));
    (trimmed.len() < text.len() || text.contains('\\')).then(|| trimmed.replace('\\', "/"))
}

/// Absolute, and without `.`, `..` or empty names.
fn is_normal(path: &Path) -> bool {
    let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
    let names = path.as_os_str().as_encoded_bytes().strip_prefix(b"/");
    cfg!(unix) && names.is_some_and(|names| names.split(|&byte| byte == b'/').all(is_name))
}

/// The absolute path that results if each `..` takes away the name before it.
pub fn normalize<'p>(path: &'p Path, base: &Path) -> Cow<'p, Path> {
    if is_normal(path) {
        return Cow::Borrowed(path);
    }
    let mut normal = PathBuf::with_capacity(base.as_os_str().len() + path.as_os_str().len() + 1);
    normal.push(base);
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    Cow::Owned(normal)
}

/// A link in `/proc`, such as `/proc/self/cwd`, leads elsewhere in the server than it does here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcessLinks {
    Follow,
    Refuse,
}

/// The file that the system would open or create for an absolute path.
pub fn resolve(path: &Path, process_links: ProcessLinks) -> io::Result<Cow<'_, Path>> {
    let mut resolved = PathBuf::new();
    walk(path, &mut resolved, process_links, &mut 0)?;
    Ok(Cow::Owned(resolved))
}

fn walk(
    path: &Path,
    resolved: &mut PathBuf,
    process_links: ProcessLinks,
    links: &mut usize,
) -> io::Result<()> {
    // Below a name that does not exist, no other does.
    let mut missing_names = 0_usize;
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
                missing_names = missing_names.saturating_sub(1);
            }
            Component::Prefix(_) | Component::RootDir => resolved.push(part),
            Component::Normal(name) if missing_names > 0 => {
                resolved.push(name);
                missing_names += 1;
            }
            Component::Normal(name) => {
                resolved.push(name);
                match resolved.symlink_metadata() {
                    Ok(metadata) if metadata.is_symlink() => {
                        *links += 1;
                        if *links > MAX_LINKS {
                            return Err(io::Error::other("too many symbolic links"));
                        }
                        if process_links == ProcessLinks::Refuse && resolved.starts_with("/proc") {
                            return Err(io::Error::other(
                                "a link in /proc differs for each process",
                            ));
                        }
                        let target = resolved.read_link()?;
                        resolved.pop();
                        walk(&target, resolved, process_links, links)?;
                    }
                    Ok(_) => {}
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::NotFound | ErrorKind::NotADirectory
                        ) =>
                    {
                        missing_names = 1
                    }
                    Err(error) => return Err(error),
                }
            }
        }
    }
    Ok(())
}

/// A place named in our own settings, with its links resolved as far as they can be.
pub fn settle(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    resolve(&path, ProcessLinks::Follow)
        .unwrap_or_else(|_| normalize(&path, Path::new("/")))
        .into_owned()
}

/// Where the path leads if `..` is applied after links, as the system does, and not before them,
/// as many servers do. `None` if it has no `..`.
pub fn unnormalized(path: &Path, base: &Path) -> Option<PathBuf> {
    let has_dots = path.as_os_str().as_encoded_bytes().windows(2).any(|pair| pair == b"..");
    has_dots.then(|| base.join(path))
}
