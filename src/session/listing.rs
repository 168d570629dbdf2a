//! Our own `tools/list`, for when a call comes before a current list.

use std::fmt;

use crate::json::{Document, Json, Kind};
use crate::protocol::{RequestId, reject_confusable_keys};

/// After this long, calls stop waiting for the list. A late list is still learnt.
pub const LISTING_TIMEOUT_MS: u64 = 5000;
pub const MAX_PAGES: usize = 1000;

/// A request for one page. `meta` and `cursor` are JSON text.
pub struct PageRequest<'a> {
    pub id: &'a RequestId,
    pub meta: Option<&'a str>,
    pub cursor: Option<&'a str>,
}

impl fmt::Display for PageRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = [("_meta", self.meta), ("cursor", self.cursor)];
        let members =
            members.iter().filter_map(|(key, raw)| Some(format!(r#""{key}":{}"#, (*raw)?)));
        let (id, params) = (self.id, members.collect::<Vec<_>>().join(","));
        write!(f, r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list","params":{{{params}}}}}"#)
    }
}

/// One try to read all the pages.
pub struct Listing {
    /// Of the request for the page that is awaited.
    pub id: RequestId,
    /// The `_meta` member that a modern request needs.
    pub meta: Option<String>,
    /// That of the page which is awaited, as JSON text.
    pub cursor: Option<String>,
    pub pages: usize,
    pub started_ms: u64,
    /// The tools changed after a page had been read.
    pub is_outdated: bool,
}

/// The tries that await an answer: the newest, and the oldest if that has timed out.
#[derive(Default)]
pub struct Listings {
    tries: Vec<Listing>,
    /// A try has timed out, so calls do not wait for the next ones.
    pub is_slow: bool,
}

impl Listings {
    /// Whether no try is under way that is younger than the timeout.
    pub fn is_due(&self, now_ms: u64, timeout_ms: u64) -> bool {
        self.tries.iter().all(|listing| now_ms - listing.started_ms >= timeout_ms)
    }

    pub fn insert(&mut self, listing: Listing) {
        self.tries.truncate(1);
        self.tries.push(listing);
        self.tries.sort_by_key(|listing| listing.started_ms);
    }

    pub fn remove(&mut self, id: &RequestId) -> Option<Listing> {
        Some(self.tries.remove(self.tries.iter().position(|listing| listing.id == *id)?))
    }

    pub fn restart_timeout(&mut self, now_ms: u64) {
        if let Some(newest) = self.tries.last_mut() {
            newest.started_ms = now_ms;
        }
    }

    /// The server has said that its tools have changed.
    pub fn outdate(&mut self) {
        // A try that has timed out may have been answered from the old list.
        if std::mem::take(&mut self.is_slow) {
            self.tries.clear();
        }
        for listing in &mut self.tries {
            listing.is_outdated = listing.pages > 1;
        }
    }
}

pub fn next_cursor(result: Json<'_>) -> Option<&str> {
    result.get("nextCursor").filter(|cursor| cursor.kind() == Kind::String).map(Json::raw)
}

/// The list of definitions in a result. The error says why no client may see it.
pub fn tools_of(result: Json<'_>) -> Result<Option<Document<'_>>, String> {
    reject_confusable_keys(result, "tools")?;
    let tools = result.get("tools").filter(|tools| tools.kind() == Kind::Array);
    tools
        .map(|tools| Document::outline(tools.raw(), 1).map_err(|error| error.to_string()))
        .transpose()
}
