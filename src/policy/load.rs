//! Reads a policy file, and compiles it into the rules for one server.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compiled::Policy;
use super::file::{self, File, Permission, PolicyMode, RuleError, Sandbox, Server};
use super::index::ToolIndex;
use super::path_patterns::{Bases, rests_on_root};
use super::presets::preset_text;
use super::resources::ResourceRule;
use super::rule::CompiledRule;
use super::rule::plain_action;
use crate::base::crypto::short_hash;
use crate::base::files::directory_of;
use crate::base::text::did_you_mean;
use crate::base::{Context, Error, Result, warn};
use crate::config::{Format, PRESET_NAMES, PolicySource, Settings, Source, file_text};
use crate::facts::Tool;
use crate::facts::disk::real_path;
use crate::facts::path::expand;
use crate::ledger::Action;

/// A policy that has been read, but not yet applied to a server or a root.
pub struct PolicyText {
    pub(super) source: Source,
    pub(super) file: File,
    pub(super) version: String,
    /// The `root` key, made absolute.
    root: Option<PathBuf>,
    is_preset: bool,
}

type Entry = (String, Server);

impl PolicyText {
    pub fn open(source: &PolicySource) -> Result<Self> {
        match source {
            PolicySource::File(path) => {
                let text = file_text(path).map_err(|error| {
                    let may_be_preset = !path.exists() && path.extension().is_none();
                    let name = path.file_name().filter(|_| may_be_preset).unwrap_or_default();
                    let hint = did_you_mean(&name.to_string_lossy(), PRESET_NAMES.iter().copied());
                    Error::new(format!("{error}{hint}"))
                })?;
                Self::parse(&text, path)
            }
            PolicySource::Preset(name) => {
                let text = preset_text(name)
                    .ok_or_else(|| Error::new(format!("there is no preset `{name}`")))?;
                Ok(Self { is_preset: true, ..Self::parse(&text, Path::new(name))? })
            }
        }
    }

    /// Parses a policy. `origin` is the file's path, which errors name and to which the `root` key
    /// is relative.
    pub fn parse(text: &str, origin: &Path) -> Result<Self> {
        let source = Source::parse(text, &origin.to_string_lossy(), Format::Yaml)?;
        let file: File = source.decode()?;
        if file.version != 1 {
            return Err(source.error_at(&["version"], "this program reads policies of version 1"));
        }
        let root = file.root.as_ref().map(|root| place(root, directory_of(origin)));
        let root = root.transpose().map_err(|cause| source.error_at(&["root"], cause))?;
        let version = format!("v1:{}", short_hash(text.as_bytes(), 6));
        Ok(Self { source, file, version, root, is_preset: false })
    }

    /// The id to use when none is given.
    pub fn default_id(&self) -> Result<&str> {
        match &self.file.servers.0[..] {
            [(id, _)] => Ok(id),
            [_, _, ..] if !self.is_preset => {
                let cause = format!(
                    "there are several servers ({}); choose one with --server-id",
                    self.ids().collect::<Vec<_>>().join(", ")
                );
                Err(self.source.error_at(&["servers"], cause))
            }
            _ => Ok("default"),
        }
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.file.servers.0.iter().map(|(id, _)| id.as_str())
    }

    /// Compiles the rules for one server. `is_shared` means that other servers use the same file,
    /// so a server that it does not list was probably left out on purpose.
    pub fn compile(&self, server_id: &str, root: Option<&Path>, is_shared: bool) -> Result<Policy> {
        let entries = self.entries_for(server_id, is_shared)?;
        let given = root.or(self.root.as_deref());
        let bases = bases(given.unwrap_or(Path::new(".")));
        if entries.iter().any(|(_, server)| uses_root(server)) {
            let is_too_wide = bases.root.parent().is_none()
                || bases.user_home.as_deref().map(real_path).as_ref() == Some(&bases.root);
            if given.is_none() && is_too_wide {
                return Err(Error::new(format!(
                    "the policy's `./` would mean {}, only because that is the working directory; name the project's directory with --root DIR",
                    bases.root.display()
                )));
            }
            bases
                .root
                .join(".")
                .metadata()
                .context(|| format!("cannot use {} as the root", bases.root.display()))?;
        }
        self.compile_entries(server_id, entries, &bases)
    }

    fn entries_for(&self, id: &str, is_shared: bool) -> Result<&[Entry]> {
        let entries = &self.file.servers.0[..];
        if let Some(entry) = entries.iter().find(|(name, _)| name == id) {
            return Ok(std::slice::from_ref(entry));
        } else if self.is_preset || entries.is_empty() {
            return Ok(entries);
        }
        // Look for a similar id, because a typo would let the server escape its rules.
        let hint = did_you_mean(id, self.ids());
        let guards_more = |server: &Server| {
            server.sandbox.is_some()
                || server.secrets != Default::default()
                || server.resources.is_some()
                || server.prompts.is_some()
                || server.server_requests.all().iter().any(|it| it.0 == Some(Permission::Deny))
        };
        let is_strict = matches!(self.file.fallback(), Action::Deny | Action::Confirm)
            && !entries.iter().any(|(_, server)| guards_more(server));
        if hint.is_empty() && (is_strict || is_shared) {
            warn(self.source.error_at(
                &["servers"],
                format!("`{id}` is not listed, so all its tools get the file's default_action"),
            ));
            return Ok(&[]);
        }
        let ids = self.ids().collect::<Vec<_>>().join(", ");
        let cause = format!(
            "`{id}` is not listed; use the id of one that is ({ids}), or add `{id}: {{}}` to give it the defaults{hint}"
        );
        Err(self.source.error_at(&["servers"], cause))
    }

    /// Compiles entries of `servers` into one policy. There are several only for the preset
    /// `development`.
    pub(super) fn compile_entries(
        &self,
        id: &str,
        entries: &[Entry],
        bases: &Arc<Bases>,
    ) -> Result<Policy> {
        let (mut rules, mut index) = (Vec::new(), ToolIndex::default());
        let mut file_reader = None;
        for (id, server) in entries {
            for (list, name, written) in server.rules() {
                let place_error = |(key, cause): (&str, String)| {
                    self.source.error_at(&["servers", id, list, name, key], cause)
                };
                if list == "tools" && written.tools.is_some() {
                    return Err(place_error((
                        "tools",
                        "only a rule under `groups` has `tools`".into(),
                    )));
                } else if list == "tools" {
                    index.add_tool(name, rules.len());
                }
                for pattern in written.tools.iter().flatten() {
                    index.add_pattern(pattern, rules.len());
                }
                let mut names = written.tools.iter().flatten().map(String::as_str).chain([name]);
                if written.checks_paths() && names.any(|name| !Tool::named(name).may_mutate()) {
                    file_reader.get_or_insert(rules.len());
                }
                let action = self.file.action_of(server, written);
                let rule =
                    CompiledRule::compile(format!("{id}.{list}.{name}"), action, written, bases);
                rules.push(rule.map_err(place_error)?);
            }
        }
        let unlisted = Server::default();
        let (id, server) =
            if let [(id, server)] = entries { (id.as_str(), server) } else { (id, &unlisted) };
        let place_error =
            |(key, cause): RuleError| self.source.error_at(&["servers", id, key], cause);
        let action = server.default_action.unwrap_or(self.file.fallback());
        let plain_rule = |key: &str, action| {
            CompiledRule::compile(format!("{id}.{key}"), action, &file::Rule::default(), bases)
                .map_err(place_error)
        };
        let prompts = server.prompts.as_ref().map(|written| {
            plain_rule("prompts", plain_action("prompts", written.action).map_err(place_error)?)
        });
        let resources =
            server.resources.as_ref().map(|written| ResourceRule::new(id, written, &real_path));
        let sandbox = server.sandbox.as_ref().map(|written| locate_sandbox(written, &bases.root));
        let server_requests =
            server.server_requests.all().into_iter().map(|(given, key, method)| {
                let action = given
                    .map(|it| if it == Permission::Allow { Action::Allow } else { Action::Deny });
                let rule =
                    action.map(|action| plain_rule(&format!("server_requests.{key}"), action));
                Ok((method, rule.transpose()?))
            });
        Ok(Policy {
            version: self.version.clone(),
            is_shadow: self.file.mode == PolicyMode::Shadow,
            hides_denied: self.file.hide_denied_tools.unwrap_or(true),
            root: bases.root.clone(),
            file_reader: index.find("read_file").or(file_reader),
            rules,
            index,
            default: plain_rule("default", action)?,
            prompts: prompts.transpose()?,
            secrets: self.file.secrets_of(server),
            resources: resources.transpose().map_err(place_error)?,
            server_requests: server_requests.collect::<Result<_>>()?,
            sandbox: sandbox.transpose().map_err(|cause| place_error(("sandbox", cause)))?,
        })
    }
}

pub(super) fn bases(root: &Path) -> Arc<Bases> {
    Arc::new(Bases { root: real_path(root), user_home: std::env::home_dir() })
}

fn uses_root(server: &Server) -> bool {
    let any_rests =
        |patterns: &[String], denies| patterns.iter().any(|pattern| rests_on_root(pattern, denies));
    let mut sandboxed =
        server.sandbox.iter().flat_map(|sandbox| sandbox.read.iter().chain(&sandbox.write));
    sandboxed.any(|path| rests_on_root(&path.to_string_lossy(), false))
        || server.rules().any(|(_, _, rule)| {
            any_rests(rule.paths.as_deref().unwrap_or_default(), false)
                || any_rests(&rule.deny_paths, true)
        })
}

fn place(path: &Path, base: &Path) -> std::result::Result<PathBuf, String> {
    let text = path.to_string_lossy();
    let expanded = expand(&text, std::env::home_dir().as_deref())
        .map_err(|cause| format!("`{text}` {cause}"))?;
    Ok(base.join(expanded).components().collect())
}

fn locate_sandbox(written: &Sandbox, root: &Path) -> std::result::Result<Sandbox, String> {
    let locate = |path: &PathBuf| {
        let path = if path.ends_with("**") { directory_of(path) } else { path };
        if path.to_string_lossy().contains('*') {
            return Err(format!(
                "`{}` is a pattern; name whole files and directories",
                path.display()
            ));
        }
        place(path, root)
    };
    let locate_all =
        |paths: &[PathBuf]| paths.iter().map(locate).collect::<std::result::Result<_, _>>();
    Ok(Sandbox {
        read: locate_all(&written.read)?,
        write: locate_all(&written.write)?,
        network: written.network,
    })
}

/// Loads the policy that the settings name, and compiles it for their server.
pub fn load_policy(settings: &Settings) -> Result<Option<Arc<Policy>>> {
    let Some(source) = &settings.policy else { return Ok(None) };
    let (id, root) = (&settings.server_id, settings.root.as_deref());
    Ok(Some(Arc::new(PolicyText::open(source)?.compile(id, root, settings.policy_is_shared)?)))
}
