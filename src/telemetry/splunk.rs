//! Splunk's HTTP Event Collector: JSON objects, one after another.

use super::collector::{Collector, Format, Route};
use super::endpoint::{Endpoint, extended};
use crate::base::{Result, clock};
use crate::config::Splunk;
use crate::http::client::{Client, Url};
use crate::ledger::{CallOutcome, Entry, Exporter, Source};
use crate::report::otlp::{Notice, Origin, resource};
use crate::report::{Value, Writer};

pub fn collector(settings: &Splunk, client: &Client) -> Result<Collector> {
    let mut url = Url::parse(&settings.endpoint)?;
    if url.uri().path() == "/" {
        url = extended(&url, "/services/collector/event")?;
    }
    let headers = vec![("authorization".to_owned(), format!("Splunk {}", settings.token))];
    let events = Events { index: settings.index.clone().filter(|index| !index.is_empty()) };
    let routes = vec![Route::new(Endpoint::new(client, url, headers), Box::new(events))];
    Ok(Collector::new(Exporter::Splunk, settings.batch_size, settings.batch_timeout, routes))
}

struct Events {
    /// `None` is the token's default.
    index: Option<String>,
}

impl Events {
    fn start_event(&self, json: &mut Writer, unix_ms: u64) {
        json.raw(&["{"]);
        json.member("time", &Value::Thousandths(unix_ms));
        json.text("source", "mcp-guardian");
        json.text("sourcetype", "_json");
        self.index.iter().for_each(|index| json.text("index", index));
        json.raw(&[r#""event":{"#]);
    }
}

fn end_event(json: &mut Writer, source: &Source, origin: &Origin) {
    for (key, text) in resource(source, Some(origin)) {
        text.into_iter().for_each(|text| json.text(key, text));
    }
    json.close("}}\n");
}

impl Format for Events {
    fn noun(&self) -> &'static str {
        "events"
    }

    fn request(&self, entries: &[Entry], origin: &Origin) -> Option<String> {
        let mut json = Writer::default();
        for entry in entries {
            self.start_event(&mut json, entry.unix_ms);
            if let Some(call) = entry.call() {
                // Searches that were made for the Go tool know both under this name.
                let is_blocked = call.outcome == CallOutcome::Blocked;
                let text = if is_blocked { &call.reason } else { &call.error };
                text.iter().for_each(|text| json.text("errorText", text));
            }
            json.fields(entry);
            end_event(&mut json, &entry.source, origin);
        }
        Some(json.0).filter(|body| !body.is_empty())
    }

    fn notice(&self, notice: &Notice) -> String {
        let mut json = Writer::default();
        self.start_event(&mut json, clock::unix_ms());
        json.raw(&[r#""type":"notice","event":""#, notice.event, r#"","details":{"#]);
        json.text("hash", notice.hash);
        json.close("},");
        end_event(&mut json, notice.source, notice.origin);
        json.0
    }
}
