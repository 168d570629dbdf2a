//! OTLP over HTTP, in JSON.

use super::collector::{BatchFormat, Collector, Route};
use super::endpoint::{Endpoint, Reply, append_path};
use crate::base::Result;
use crate::config::Otlp;
use crate::http::client::{HttpClient, Url};
use crate::ledger::{Entry, Exporter};
use crate::report::otlp::{self, LedgerIdentity, Notice, OtlpSignal};

const PATHS: [(OtlpSignal, &str); 2] =
    [(OtlpSignal::Logs, "/v1/logs"), (OtlpSignal::Traces, "/v1/traces")];

/// Builds the OTLP collector. An endpoint that ends in the path of one signal gets only that
/// signal.
pub fn collector(settings: &Otlp, client: &HttpClient) -> Result<Collector> {
    let base = Url::parse(&settings.endpoint)?;
    let route = |url, signal: OtlpSignal| {
        let headers = settings.headers.clone().into_iter().collect();
        Route::new(Endpoint::new(client, url, headers), Box::new(signal))
    };
    let mut routes = Vec::new();
    for (signal, path) in PATHS {
        if base.uri().path().trim_end_matches('/').ends_with(path) {
            routes = vec![route(append_path(&base, "")?, signal)];
            break;
        }
        routes.push(route(append_path(&base, path)?, signal));
    }
    Ok(Collector::new(Exporter::Otlp, settings.batch_size, settings.batch_timeout, routes))
}

impl BatchFormat for OtlpSignal {
    fn noun(&self) -> &'static str {
        match self {
            Self::Logs => "log records",
            Self::Traces => "spans",
        }
    }

    fn request(&self, entries: &[Entry], identity: &LedgerIdentity) -> Option<String> {
        otlp::request(*self, entries, &|_| Some(identity))
    }

    fn notice(&self, notice: &Notice) -> String {
        otlp::notice(*self, notice)
    }

    /// Reports a partial success. It does not say which records were rejected, and the batch must
    /// not be sent again.
    fn warning(&self, reply: &Reply) -> Option<String> {
        reply.read(|body| {
            let partial = body.get("partialSuccess")?;
            let count = partial.get("rejectedLogRecords").or(partial.get("rejectedSpans"));
            let count = count.and_then(|count| count.raw().trim_matches('"').parse::<u64>().ok());
            let reason = partial.get_str("errorMessage").unwrap_or_default();
            match count {
                Some(count @ 1..) => {
                    Some(format!("the collector refused {count} of the {}: {reason}", self.noun()))
                }
                _ => (!reason.is_empty()).then(|| format!("the collector warns: {reason}")),
            }
        })
    }
}
