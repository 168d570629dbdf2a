//! The global config, whose settings apply to every server.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::decode::Format;
use super::home::{locate, working_dir};
use super::mcp_block::McpBlock;
use super::reference::ReferenceExpander;
use super::source::{KeyPath, Source};
use super::{Governance, GovernanceLayer, Home, Otlp, PolicySource, Telemetry};
use crate::base::Result;

/// How long receipts stay once an exporter keeps a copy of them.
const EXPORTED_RECEIPT_DAYS: u64 = 7;
/// The parts of an Agent Loop Guard file that are about its model proxy.
const FOREIGN_KEYS: &[&str] = &["server", "storage", "gateway_key", "projects", "providers"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Content {
    defaults: GovernanceLayer,
    mcp: McpBlock,
    telemetry: Telemetry,
    otlp: Option<Otlp>,
    webhooks: Vec<String>,
}

/// A checked global config whose `${…}` references are not yet filled in.
pub struct Global {
    source: Source,
    content: Content,
    pub(super) path: PathBuf,
    pub(super) ignored_keys: Vec<&'static str>,
}

impl Global {
    /// Opens the given file, or else the home's `config.json`, which need not exist.
    pub fn open(home: &Home, file: Option<&Path>) -> Result<Self> {
        let path = file
            .map_or_else(|| home.path().join("config.json"), |file| locate(file, working_dir()));
        let is_absent = |error: std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
        let source = if file.is_none() && path.symlink_metadata().is_err_and(is_absent) {
            Source::parse("{}", &path.to_string_lossy(), Format::Json)?
        } else {
            Source::open(&path, Format::of(&path))?
        };
        Self::read(source, path)
    }

    pub fn read(mut source: Source, path: PathBuf) -> Result<Self> {
        let is_foreign = |key: &&str| source.has_key("mcp") && source.has_key(key);
        let ignored_keys: Vec<_> = FOREIGN_KEYS.iter().copied().filter(is_foreign).collect();
        source.drop_keys(&ignored_keys);
        let mut content: Content = source.decode()?;
        let top = KeyPath::top(&source, &path);
        content.defaults.check(&top.inside("defaults"))?;
        content.mcp.check(&top.inside("mcp"))?;
        let is_single = content.otlp.is_none() || content.telemetry.otlp.is_none();
        top.require(is_single, "otlp", "`telemetry.otlp` is given too; keep one")?;
        Ok(Self { source, content, path, ignored_keys })
    }

    /// Drops the telemetry settings, so that a command which exports nothing does not need the
    /// exporters' secrets.
    pub(super) fn without_telemetry(self) -> Self {
        let Content { defaults, mcp, .. } = self.content;
        Self { content: Content { defaults, mcp, ..Content::default() }, ..self }
    }

    pub(super) fn top(&self) -> KeyPath<'_> {
        KeyPath::top(&self.source, &self.path)
    }

    pub(super) fn mcp(&self) -> &McpBlock {
        &self.content.mcp
    }

    pub(super) fn mcp_policy(&self) -> Option<PolicySource> {
        Some(PolicySource::named(self.mcp().policy.as_ref()?, self.top().directory()))
    }

    pub(super) fn governance(
        &self,
        mut governance: Governance,
        telemetry: &Telemetry,
    ) -> Governance {
        if telemetry.otlp.is_some() || telemetry.splunk.is_some() {
            governance.max_receipt_age_days = EXPORTED_RECEIPT_DAYS;
        }
        self.content.defaults.apply_to(governance)
    }

    /// Returns the telemetry settings with their references expanded. An exporter whose endpoint is
    /// empty is switched off.
    pub(super) fn telemetry(&self, expander: &mut ReferenceExpander) -> Result<Telemetry> {
        let (content, nested) = (&self.content, &self.content.telemetry);
        let (top, block) = (self.top(), self.top().inside("telemetry"));
        let mut telemetry = Telemetry::default();
        for (place, otlp, webhooks) in
            [(&block, &nested.otlp, &nested.webhooks), (&top, &content.otlp, &content.webhooks)]
        {
            if let Some(mut otlp) = otlp.clone().filter(|otlp| !otlp.endpoint.is_empty()) {
                let place = place.inside("otlp");
                expander.url(&place, "endpoint", &mut otlp.endpoint)?;
                expander.headers(&place.inside("headers"), &mut otlp.headers)?;
                telemetry.otlp = Some(otlp);
            }
            for (index, mut url) in webhooks.iter().cloned().enumerate() {
                expander.url(&place.inside("webhooks"), &index.to_string(), &mut url)?;
                telemetry.webhooks.push(url);
            }
        }
        if let Some(mut splunk) = nested.splunk.clone().filter(|it| !it.endpoint.is_empty()) {
            let place = block.inside("splunk");
            expander.url(&place, "endpoint", &mut splunk.endpoint)?;
            expander.text(&place, "token", &mut splunk.token)?;
            let is_valid = !splunk.token.is_empty() && !splunk.token.contains(char::is_control);
            place.require(is_valid, "token", "expected a token on one line")?;
            telemetry.splunk = Some(splunk);
        }
        Ok(telemetry)
    }
}
