//! The log level and the subscriptions, which are restored when the server has lost a session.

use std::collections::HashSet;

use crate::base::warn;
use crate::json::{Document, quote};

const SET_LEVEL: &str = "logging/setLevel";
const SUBSCRIBE: &str = "resources/subscribe";
const UNSUBSCRIBE: &str = "resources/unsubscribe";
pub const RESTORABLE_METHODS: [&str; 3] = [SET_LEVEL, SUBSCRIBE, UNSUBSCRIBE];
const MAX_URI_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct RestorableState {
    log_level: Option<String>,
    uris: HashSet<String>,
    uri_bytes: usize,
}

impl RestorableState {
    /// Records the effect of a request that has succeeded.
    pub fn record(&mut self, request: &str) -> Option<()> {
        let request = Document::outline(request, 2).ok()?;
        let (method, params) = (request.root().get_str("method")?, request.root().get("params")?);
        if method == SET_LEVEL {
            self.log_level = params.get_str("level").map(Into::into);
            return Some(());
        }
        let uri = params.get_str("uri")?;
        if self.uris.remove(&*uri) {
            self.uri_bytes -= uri.len();
        }
        if method == SUBSCRIBE && self.uri_bytes + uri.len() > MAX_URI_BYTES {
            warn("subscriptions past 256 KiB of URIs will end if the server forgets the session");
        } else if method == SUBSCRIBE {
            self.uri_bytes += uri.len();
            self.uris.insert(uri.into_owned());
        }
        Some(())
    }

    /// The methods and `params` that bring a new session to the same state.
    pub fn requests(&self) -> Vec<(&'static str, String)> {
        let level = self.log_level.iter().map(|level| (SET_LEVEL, "level", level));
        let all = level.chain(self.uris.iter().map(|uri| (SUBSCRIBE, "uri", uri)));
        all.map(|(method, key, value)| (method, format!(r#"{{"{key}":{}}}"#, quote(value))))
            .collect()
    }
}
