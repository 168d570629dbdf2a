//! Getting a batch into a collector. An entry is settled when the collector has taken it, or has
//! refused it while it took something else.

use std::collections::BTreeSet;
use std::time::Duration;

use super::endpoint::{Endpoint, Reply};
use super::worker::Failure;
use crate::base::{Error, warn};
use crate::ledger::{Entry, Exporter};
use crate::report::otlp::{Notice, Origin};

/// The lowest limit among the common backends, such as CloudWatch Logs.
const MAX_REQUEST_BYTES: usize = 1_000_000;
const DEFAULT_BATCH_SIZE: u32 = 10;
const DEFAULT_BATCH_TIMEOUT_MS: u32 = 5000;

pub struct Collector {
    pub exporter: Exporter,
    pub batch_size: usize,
    pub batch_timeout: Duration,
    /// Every entry goes to each.
    routes: Vec<Route>,
}

pub struct Route {
    endpoint: Endpoint,
    format: Box<dyn Format>,
    /// The hashes of those in the current batch that need not be sent here again.
    settled: BTreeSet<String>,
    /// How many were given up since the last report, and the first one's cause.
    refused: Option<(usize, String)>,
    was_missing: bool,
}

pub trait Format: Send {
    /// What it sends, in the plural.
    fn noun(&self) -> &'static str;

    /// `None` if none of the entries belongs here.
    fn request(&self, entries: &[Entry], origin: &Origin) -> Option<String>;

    fn notice(&self, notice: &Notice) -> String;

    /// What a successful reply has to complain of.
    fn complaint(&self, _reply: &Reply) -> Option<String> {
        None
    }
}

impl Collector {
    /// A size or a timeout of zero stands for the default.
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

    pub fn tell(&self, notice: &Notice) -> bool {
        self.routes.iter().any(|route| route.tell(notice).is_ok())
    }

    pub fn forget_batch(&mut self) {
        self.routes.iter_mut().for_each(|route| route.settled.clear());
    }

    /// After a failure, a second try sends only what the first did not settle.
    pub fn deliver(&mut self, batch: &[Entry], origin: &Origin) -> Result<(), Failure> {
        let (name, mut missing, mut present) = (self.name(), None, None);
        for (position, route) in self.routes.iter_mut().enumerate() {
            match route.deliver(name, batch, origin) {
                Ok(()) => present = Some(position),
                Err(Stop::NotFound(failure)) => missing = Some((position, failure)),
                Err(Stop::Failed(failure)) => return Err(failure),
            }
        }
        let Some((missing, failure)) = missing else { return Ok(()) };
        // Some backends take one signal only. If the other is taken, the URL is right.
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

enum Stop {
    NotFound(Failure),
    Failed(Failure),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Route {
    pub fn new(endpoint: Endpoint, format: Box<dyn Format>) -> Self {
        Self { endpoint, format, settled: BTreeSet::new(), refused: None, was_missing: false }
    }

    fn deliver(&mut self, name: &str, batch: &[Entry], origin: &Origin) -> Result<(), Stop> {
        let earlier = std::mem::take(&mut self.settled);
        let sent = if earlier.is_empty() {
            self.send(name, batch, origin)
        } else {
            let (settled, open): (Vec<_>, Vec<_>) =
                batch.iter().cloned().partition(|entry| earlier.contains(&entry.hash));
            self.settle(&settled);
            self.send(name, &open, origin)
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

    /// Halves what is too large or is refused, until the entry at fault stands alone.
    fn send(&mut self, name: &str, entries: &[Entry], origin: &Origin) -> Result<(), Stop> {
        let Some(body) = self.format.request(entries, origin) else { return Ok(()) };
        if body.len() <= MAX_REQUEST_BYTES || entries.len() == 1 {
            let reply = self.endpoint.post(&body)?;
            match (reply.status, entries) {
                (400 | 413 | 422, [entry]) => return self.give_up(entry, origin, &reply),
                (400 | 413 | 422, _) => {}
                _ => {
                    self.require_taken(&reply)?;
                    if let Some(complaint) = self.format.complaint(&reply) {
                        warn(format!("{name}: {}", self.endpoint.cleared(&complaint)));
                    }
                    self.settle(entries);
                    return Ok(());
                }
            }
        }
        drop(body);
        let (first, second) = entries.split_at(entries.len() / 2);
        self.send(name, first, origin)?;
        self.send(name, second, origin)
    }

    /// A wrong index, key or port gets a 400 too. The fault is the entry's only if a plain notice
    /// is taken in its place.
    fn give_up(&mut self, entry: &Entry, origin: &Origin, refusal: &Reply) -> Result<(), Stop> {
        let Entry { hash, source, .. } = entry;
        self.tell(&Notice { event: "record_refused", hash, source, origin })?;
        self.refused.get_or_insert_with(|| (0, self.endpoint.describe(refusal))).0 += 1;
        self.settle(std::slice::from_ref(entry));
        Ok(())
    }

    fn tell(&self, notice: &Notice) -> Result<(), Stop> {
        self.post(&self.format.notice(notice))
    }

    fn post(&self, body: &str) -> Result<(), Stop> {
        self.require_taken(&self.endpoint.post(body)?)
    }

    /// A captive portal or a web interface answers 200 to anything.
    fn require_taken(&self, reply: &Reply) -> Result<(), Stop> {
        match reply.status {
            200..300 if !reply.is_page => Ok(()),
            404 => Err(Stop::NotFound(self.endpoint.failure(reply))),
            _ => Err(Stop::Failed(self.endpoint.failure(reply))),
        }
    }

    fn settle(&mut self, entries: &[Entry]) {
        self.settled.extend(entries.iter().map(|entry| entry.hash.clone()));
    }
}
