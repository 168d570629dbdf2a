//! The `mcp` block of the global config: the servers behind `serve`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::global::Global;
use super::home::locate;
use super::profile::is_path;
use super::reference::Filler;
use super::resolve::{Selection, login_command};
use super::source::Place;
use super::upstream::{AuthBlock, Transport, UpstreamBlock};
use super::values::not_null;
use super::{
    GatewayServer, GatewaySettings, GatewayTls, Home, Ordered, PolicySource, Profile, Settings,
    Tls, Upstream, id,
};
use crate::base::{Result, warn};

const DEFAULT_ORIGINS: [&str; 2] = ["http://127.0.0.1", "http://localhost"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpBlock {
    #[serde(deserialize_with = "not_null")]
    policy: Option<PathBuf>,
    root: Option<PathBuf>,
    approval_timeout_seconds: Option<u32>,
    allowed_origins: Option<Vec<String>>,
    tls: Option<GatewayTls>,
    servers: Ordered<ServerBlock>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerBlock {
    name: Option<String>,
    profile: Option<String>,
    transport: Option<Transport>,
    #[serde(alias = "url")]
    target: String,
    headers: BTreeMap<String, String>,
    tls: Tls,
    auth: AuthBlock,
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
}

pub fn gateway_settings(home: &Home, config_file: Option<&Path>) -> Result<GatewaySettings> {
    let global = Global::open(home, config_file)?;
    let ignored = global.ignored_keys.join(", ");
    if !ignored.is_empty() {
        warn(format!(
            "{}: ignoring {ignored}; the address comes from --listen, and the keys are in {}",
            global.path.display(),
            home.keys_dir().display()
        ));
    }
    let (mcp, base) = (global.mcp(), global.top().directory());
    let mut servers = Vec::new();
    for (id, server) in &mcp.servers.0 {
        let name = server.name.as_ref().unwrap_or(id).clone();
        servers.push(GatewayServer { name, settings: server.resolve(id, home, &global)? });
    }
    let origins =
        mcp.allowed_origins.clone().unwrap_or_else(|| DEFAULT_ORIGINS.map(String::from).into());
    let allowed_origins =
        origins.iter().map(|origin| origin.trim_end_matches('/').to_ascii_lowercase()).collect();
    let tls = mcp.tls.as_ref().map(|tls| GatewayTls {
        cert_file: locate(&tls.cert_file, base),
        key_file: locate(&tls.key_file, base),
    });
    Ok(GatewaySettings { servers, allowed_origins, tls })
}

impl McpBlock {
    pub fn check(&mut self, place: &Place<'_>) -> Result<()> {
        place.require(
            self.approval_timeout_seconds != Some(0),
            "approval_timeout_seconds",
            "expected 1 or more",
        )?;
        place.require(self.policy != Some(PathBuf::new()), "policy", "name a preset or a file")?;
        for (index, origin) in self.allowed_origins.iter().flatten().enumerate() {
            let is_host =
                |host: &str| !host.is_empty() && !host.contains(['/', '?', '#', '@', '*', ' ']);
            let is_origin = origin
                .trim_end_matches('/')
                .split_once("://")
                .is_some_and(|(_, host)| is_host(host));
            let cause =
                "expected an origin, as in https://app.example.com or http://localhost:3000";
            place.inside("allowed_origins").require(is_origin, &index.to_string(), cause)?;
        }
        let servers = place.inside("servers");
        for (id, server) in &mut self.servers.0 {
            id::check(id).map_err(|cause| servers.error(id, cause))?;
            let (place, upstream) = (servers.inside(id), server.upstream());
            if server.profile.is_some() {
                let is_bare = upstream.transport().is_none()
                    && server.auth.method().is_none()
                    && server.has_no_details();
                place.require(
                    is_bare,
                    "profile",
                    "only `name` can stand beside this; move the rest into the profile",
                )?;
            } else {
                servers.require(
                    upstream.transport().is_some(),
                    id,
                    "give a `target`, a `command` or a `profile`",
                )?;
                upstream.check(&place, "target")?;
                server.auth.check(&place.inside("auth"))?;
            }
        }
        Ok(())
    }
}

impl Global {
    /// The gateway's server with this id.
    pub(super) fn gateway_server(&self, home: &Home, id: &str) -> Option<Result<Settings>> {
        let (_, server) = self.mcp().servers.0.iter().find(|(key, _)| key == id)?;
        Some(server.resolve(id, home, self))
    }

    pub(super) fn mcp_policy(&self) -> Option<PolicySource> {
        Some(PolicySource::named(self.mcp().policy.as_ref()?, self.top().directory()))
    }
}

impl ServerBlock {
    fn has_no_details(&self) -> bool {
        let Tls { ca_file, cert_file, key_file } = &self.tls;
        let no_paths = [ca_file, cert_file, key_file, &self.cwd].iter().all(|path| path.is_none());
        no_paths && self.headers.is_empty() && self.args.is_empty() && self.env.is_empty()
    }

    fn upstream(&self) -> UpstreamBlock {
        UpstreamBlock {
            transport: if self.target.starts_with("mock://") {
                Some(Transport::Mock)
            } else {
                self.transport
            },
            command: self.command.clone(),
            args: self.args.clone(),
            env: self.env.clone(),
            cwd: self.cwd.clone(),
            url: self.target.clone(),
            headers: self.headers.clone(),
            tls: self.tls.clone(),
        }
    }

    fn resolve(&self, id: &str, home: &Home, global: &Global) -> Result<Settings> {
        let (mcp, place) = (global.mcp(), global.top().inside("mcp").inside("servers").inside(id));
        let (base, mut filler) = (place.directory(), Filler::default());
        let open = |name: &String| {
            if is_path(name) {
                Profile::open(&locate(Path::new(name), base))
            } else {
                Profile::find(home, name)
            }
        };
        let profile = self.profile.as_ref().map(open).transpose();
        let profile = profile.map_err(|cause| place.error("profile", cause))?;
        let upstream = match &profile {
            None => Some(self.own_upstream(&place, &mut filler)?),
            Some(profile) => profile.upstream(&mut filler)?,
        };
        let upstream =
            upstream.ok_or_else(|| place.error("profile", "that profile has no `upstream`"))?;
        let selection = Selection { server_id: Some(id.to_owned()), ..Selection::default() };
        let mut settings = selection.lay(home, global, profile.as_ref(), upstream, filler, None)?;
        settings.login_command = login_command(&["--config", &global.path.to_string_lossy(), id]);

        // The gateway's own settings hold where the profile has none.
        if settings.policy.is_none() {
            settings.policy = global.mcp_policy();
            settings.policy_is_shared = mcp.policy.is_some() && mcp.servers.0.len() > 1;
        }
        settings.root = settings.root.or_else(|| Some(locate(mcp.root.as_ref()?, base)));
        let own_timeout = profile.and_then(|it| it.content.governance.approval_timeout_seconds);
        if let Some(seconds) = own_timeout.or(mcp.approval_timeout_seconds) {
            settings.governance.approval_timeout_seconds = seconds.into();
        }
        Ok(settings)
    }

    fn own_upstream(&self, place: &Place<'_>, filler: &mut Filler) -> Result<Upstream> {
        let upstream = self.upstream();
        if matches!(upstream.transport(), Some(Transport::Stdio | Transport::Mock)) {
            return upstream.stdio(place, filler).map(Upstream::Stdio);
        }
        let auth = self.auth.resolve(&place.inside("auth"), filler)?;
        upstream.remote(place, "target", auth, filler).map(Upstream::remote)
    }
}
