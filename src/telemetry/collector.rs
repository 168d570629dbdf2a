//! Delivers batches to a collector. An entry is settled, and is not sent again, once the collector
//! has accepted it, or has refused it but accepted a notice in its place.

use std::collections::BTreeSet;
use std::time::Duration;

use super::endpoint::{Endpoint, Reply};
use super::worker::DeliveryError;
use crate::base::{Error, warn};
use crate::ledger::{Entry, Exporter};
use crate::report::otlp::{LedgerIdentity, Notice};

/// The lowest limit among the common backends, such as CloudWatch Logs.
const MAX_REQUEST_BYTES: usize = 1_000_000;
const DEFAULT_BATCH_SIZE: u32 = 10;
const DEFAULT_BATCH_TIMEOUT_MS: u32 = 5000;

pub struct Collector {
    pub exporter: Exporter,
    pub batch_size: usize,
    pub batch_timeout: Duration,
    /// Every entry is sent on each of these routes.
    routes: Vec<Route>,
}

pub struct Route {
    endpoint: Endpoint,
    format: Box<dyn BatchFormat>,
    /// The hashes of the current batch's entries that need not be sent on this route again.
    settled: BTreeSet<String>,
    /// How many entries were refused for good since the last warning, and why the first was.
    refused: Option<(usize, String)>,
    was_missing: bool,
}

pub trait BatchFormat: Send {
    /// The plural noun for what this format sends, for use in messages.
    fn noun(&self) -> &'static str;

    /// Builds the request body. Returns `None` if this format covers none of the entries.
    fn request(&self, entries: &[Entry], identity: &LedgerIdentity) -> Option<String>;

    fn notice(&self, notice: &Notice) -> String;

    /// Returns the warning that a successful reply contains, if any.
    fn warning(&self, _reply: &Reply) -> Option<String> {
        None
    }
}

impl Collector {
    /// Creates a collector. A size or a timeout of zero means the default.
    pub fn new(
        exporter: Exporter,
        size: Option<u32>,
        timeout_ms: Option<u32>,
        routes: Vec<Route>,
    ) -> Self {
        let or = |given: Option<u32>, default| given.filter(|&given| given > 0).unwrap_or(default);
        let batch_size = or(size, DEFAULT_BATCH_SIZE) as usize;
        let batch_timeout = Duration::from_millis(or(timeout_ms, DEFAULT_BATCH_TIMEOUT_MS).into());
        Self { exporter, batch_size, batch_timeout, routes }
    }

    pub fn name(&self) -> &'static str {
        match self.exporter {
            Exporter::Otlp => "OTLP",
            Exporter::Splunk => "Splunk",
        }
    }

    pub fn send_notice(&self, notice: &Notice) -> bool {
        self.routes.iter().any(|route| route.send_notice(notice).is_ok())
    }

    pub fn clear_batch(&mut self) {
        for route in &mut self.routes {
            route.settled.clear();
        }
    }

    /// Sends the batch on every route. A retry after a failure sends only the entries that are not
    /// settled.
    pub fn deliver(
        &mut self,
        batch: &[Entry],
        identity: &LedgerIdentity,
    ) -> Result<(), DeliveryError> {
        let (name, mut missing, mut present) = (self.name(), None, None);
        for (position, route) in self.routes.iter_mut().enumerate() {
            match route.deliver(name, batch, identity) {
                Ok(()) => present = Some(position),
                Err(RouteError::NotFound(failure)) => missing = Some((position, failure)),
                Err(RouteError::Failed(failure)) => return Err(failure),
            }
        }
        let Some((missing, failure)) = missing else { return Ok(()) };
        // Some backends accept only logs or only traces. If the other route works, the URL is
        // right.
        let answers = |route: &Route| !route.settled.is_empty() || route.post("{}").is_ok();
        if !present.is_some_and(|present| answers(&self.routes[present])) {
            return Err(failure);
        }
        let route = &mut self.routes[missing];
        if !std::mem::replace(&mut route.was_missing, true) {
            let noun = route.format.noun();
            warn(format!("{name}: the endpoint takes no {noun} (HTTP 404); they are left out"));
        }
        Ok(())
    }
}

enum RouteError {
    NotFound(DeliveryError),
    Failed(DeliveryError),
}

impl From<Error> for RouteError {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Route {
    pub fn new(endpoint: Endpoint, format: Box<dyn BatchFormat>) -> Self {
        Self { endpoint, format, settled: BTreeSet::new(), refused: None, was_missing: false }
    }

    fn deliver(
        &mut self,
        name: &str,
        batch: &[Entry],
        identity: &LedgerIdentity,
    ) -> Result<(), RouteError> {
        let earlier = std::mem::take(&mut self.settled);
        let sent = if earlier.is_empty() {
            self.send(name, batch, identity)
        } else {
            let (settled, open): (Vec<_>, Vec<_>) =
                batch.iter().cloned().partition(|entry| earlier.contains(&entry.hash));
            self.settle(&settled);
            self.send(name, &open, identity)
        };
        if let Some((count, cause)) = self.refused.take() {
            warn(format!(
                "{name}: {count} of the {} refused for good: {cause}; a `record_refused` notice \
                 stands for each, and `mcp-guardian export` still has them",
                self.format.noun()
            ));
        }
        sent
    }

    /// Sends the entries. A batch that is too large or is refused is split in half, until the
    /// offending entry is alone.
    fn send(
        &mut self,
        name: &str,
        entries: &[Entry],
        identity: &LedgerIdentity,
    ) -> Result<(), RouteError> {
        let Some(body) = self.format.request(entries, identity) else { return Ok(()) };
        if body.len() <= MAX_REQUEST_BYTES || entries.len() == 1 {
            let reply = self.endpoint.post(&body)?;
            match (reply.status, entries) {
                (400 | 413 | 422, [entry]) => return self.skip_refused(entry, identity, &reply),
                (400 | 413 | 422, _) => {}
                _ => {
                    self.require_accepted(&reply)?;
                    if let Some(warning) = self.format.warning(&reply) {
                        warn(format!("{name}: {}", self.endpoint.redacted(&warning)));
                    }
                    self.settle(entries);
                    return Ok(());
                }
            }
        }
        drop(body);
        let (first, second) = entries.split_at(entries.len() / 2);
        self.send(name, first, identity)?;
        self.send(name, second, identity)
    }

    /// Skips a refused entry, but only if the collector accepts a plain notice in its place. A
    /// wrong index, key or port also gets a 400, and must not cost any entries.
    fn skip_refused(
        &mut self,
        entry: &Entry,
        identity: &LedgerIdentity,
        refusal: &Reply,
    ) -> Result<(), RouteError> {
        let Entry { hash, source, .. } = entry;
        self.send_notice(&Notice { event: "record_refused", hash, source, identity })?;
        self.refused.get_or_insert_with(|| (0, self.endpoint.describe(refusal))).0 += 1;
        self.settle(std::slice::from_ref(entry));
        Ok(())
    }

    fn send_notice(&self, notice: &Notice) -> Result<(), RouteError> {
        self.post(&self.format.notice(notice))
    }

    fn post(&self, body: &str) -> Result<(), RouteError> {
        self.require_accepted(&self.endpoint.post(body)?)
    }

    /// Fails unless the reply is a success and not a web page. A captive portal or a web interface
    /// answers 200 to anything.
    fn require_accepted(&self, reply: &Reply) -> Result<(), RouteError> {
        match reply.status {
            200..300 if !reply.is_html => Ok(()),
            404 => Err(RouteError::NotFound(self.endpoint.failure(reply))),
            _ => Err(RouteError::Failed(self.endpoint.failure(reply))),
        }
    }

    fn settle(&mut self, entries: &[Entry]) {
        self.settled.extend(entries.iter().map(|entry| entry.hash.clone()));
    }
}
