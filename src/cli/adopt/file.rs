//! A client's configuration file: where its servers are, and how it is replaced.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::files::{self, Stamp};
use crate::base::text::BOM;
use crate::base::{Context, Error, Result};
use crate::config::{Format, Source, is_credential};
use crate::json::{Document, Json, Kind, ParseError};
use crate::syntax::jsonc;

/// The size limit is high because Claude Code keeps much else in the same file.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// The key paths at which clients list servers. The last two are for VS Code's `settings.json` and
/// `.code-workspace`.
const SERVER_LISTS: &[&[&str]] =
    &[&["mcpServers"], &["servers"], &["mcp", "servers"], &["settings", "mcp", "servers"]];

pub struct ClientFile {
    /// The path with symbolic links resolved, so that saving does not replace a link with a file.
    path: PathBuf,
    stamp: Stamp,
    mark: &'static str,
    pub text: String,
    document: Document<'static>,
}

impl ClientFile {
    pub fn open(given: &Path) -> Result<Self> {
        let name = given.to_string_lossy();
        let path = given.canonicalize().cannot("read", given)?;
        let stamp = Stamp::of(&path);
        let bytes = files::read_limited(&path, MAX_FILE_BYTES).cannot("read", given)?;
        let mut text =
            String::from_utf8(bytes).context(|| format!("save {name} as UTF-8 first"))?;
        let mark = if text.starts_with(BOM) { BOM } else { "" };
        text.drain(..mark.len());
        let document = jsonc::parse(&text).map_err(|cause| {
            // Parse it again with the config reader, whose error gives the position of a repeated
            // key.
            let placed = matches!(cause, ParseError::RepeatedKey(_))
                .then(|| Source::parse(&jsonc::blank(&text), &name, Format::Json).err());
            placed.flatten().unwrap_or_else(|| Error::new(format!("{name}: {cause}")))
        })?;
        Ok(Self { path, stamp, mark, text, document })
    }

    /// Each entry and its key, in the file's order.
    pub fn servers(&self) -> Vec<(String, Json<'_>)> {
        let root = self.document.root();
        let mut lists: Vec<_> = SERVER_LISTS.iter().filter_map(|path| root.find(path)).collect();
        let projects = root.get("projects").into_iter().flat_map(Json::members);
        lists.extend(projects.filter_map(|(_, project)| project.get("mcpServers")));
        let mut servers = Vec::new();
        for (key, entry) in lists.into_iter().flat_map(Json::members) {
            if entry.kind() == Kind::Object {
                servers.push((key.into_owned(), entry));
            }
        }
        servers.sort_by_key(|(_, entry)| entry.span().start);
        servers
    }

    /// The credentials in the entries' variables and headers.
    pub fn credentials(&self) -> Vec<String> {
        let servers = self.servers();
        let blocks = servers.iter().flat_map(|(_, entry)| [entry.get("env"), entry.get("headers")]);
        let values = blocks.flatten().flat_map(Json::members).filter_map(|(name, value)| {
            value.as_str().filter(|text| !text.contains("${") && is_credential(&name, text))
        });
        values.map(String::from).collect()
    }

    /// Replaces the file atomically, and keeps its mode and owner.
    pub fn save(&self, text: &str) -> Result<()> {
        let draft = files::with_suffix(&self.path, &format!(".{}.new", std::process::id()));
        let saved = (|| {
            if (self.mark.len() + text.len()) as u64 > MAX_FILE_BYTES {
                return Err(io::Error::other("it would be too large for `unwrap` to read"));
            }
            let metadata = fs::metadata(&self.path)?;
            files::replace(&draft, [self.mark, text].concat().as_bytes())?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, chown};
                chown(&draft, Some(metadata.uid()), Some(metadata.gid()))?;
            }
            fs::set_permissions(&draft, metadata.permissions())?;
            if Stamp::of(&self.path) != self.stamp {
                return Err(io::Error::other("another program just changed it; try again"));
            }
            fs::rename(&draft, &self.path)?;
            files::sync_dir(files::directory_of(&self.path))
        })();
        let _ = fs::remove_file(&draft);
        saved.cannot("write", &self.path)
    }
}
