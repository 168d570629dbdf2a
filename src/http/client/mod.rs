//! The HTTP client for all outbound requests.
//!
//! A status is never an error and a redirect is never followed. Nothing is sent twice.
//! Errors name a URL by its origin alone, since the rest may hold a secret.

mod connector;
pub mod cookies;
mod failure;
mod proxy;
mod response;
mod tcp;
pub mod tls;
mod url;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ureq::http::header::{ACCEPT_ENCODING, COOKIE};
use ureq::http::{HeaderValue, Method};
use ureq::{Agent, AsSendBody};

pub use failure::MAY_HAVE_RUN;
pub use proxy::Proxies;
pub use response::{Abort, COMPRESSED, MAX_ERROR_BODY_BYTES, Response};
pub use tls::TlsFiles;
pub use ureq::http::Request;
pub use url::Url;

use crate::base::{Result, lock, spawn};
use connector::{Connector, MAX_IDLE_AGE};
use response::Lease;
use tcp::BUFFER_BYTES;

const MAX_IDLE_CONNECTIONS: usize = 64;

/// An HTTP client. Clones share their connections.
#[derive(Clone)]
pub struct HttpClient(Arc<Shared>);

struct Shared {
    connector: Connector,
    proxies: Proxies,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The idle agents, oldest first. Each agent serves one request at a time, because shutting
    /// down an agent is the only way to abort a request in ureq.
    agents: Vec<(Instant, Agent)>,
    is_watched: bool,
}

#[derive(Clone, Copy)]
pub enum Timeout {
    /// A limit on the whole exchange, body included.
    Total(Duration),
    /// A limit on each wait for more of the response.
    Silence(Duration),
    UntilAborted,
}

impl HttpClient {
    /// Reads the files, `SSL_CERT_FILE` and the proxy variables. It opens no connection.
    pub fn new(files: TlsFiles<'_>) -> Result<Self> {
        let connector = Connector::new(tls::Trust::load(files)?);
        let proxies = Proxies::new(|name| std::env::var(name).ok());
        Ok(Self(Arc::new(Shared { connector, proxies, idle: Mutex::default() })))
    }

    /// Sends a request. `timeout` covers the whole exchange, body included.
    pub fn send(&self, request: Request<&[u8]>, timeout: Duration) -> Result<Response> {
        let url = Url::from_uri(request.uri().clone())?;
        self.open(&url, request, Timeout::Total(timeout), &Abort::default())
    }

    /// Like [`Self::send`], but another thread can end the exchange through `abort`, which serves
    /// one response at a time. `url` replaces the request's URL.
    pub fn open(
        &self,
        url: &Url,
        request: Request<&[u8]>,
        timeout: Timeout,
        abort: &Abort,
    ) -> Result<Response> {
        let proxy = self.0.proxies.choose(url)?;
        let (mut head, mut bytes) = request.into_parts();
        head.uri = url.uri().clone();
        // We decompress nothing, and without this header a server may choose any coding.
        head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let sent_cookies = head.headers.get(COOKIE).cloned();
        // ureq's buffer must hold a whole header line, and a token can make that line long.
        let lines = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        let target = head.uri.path_and_query().map(|target| target.as_str().len());
        let room = BUFFER_BYTES.max(lines.chain(target).max().unwrap_or(0) + 1024);
        let has_body = !bytes.is_empty() || head.method == Method::POST;
        let mut nothing = ();
        let body = if has_body { bytes.as_body() } else { nothing.as_body() };

        let idle = lock(&self.0.idle).agents.pop();
        let agent = idle.map_or_else(|| self.0.connector.new_agent(), |(_, agent)| agent);
        let mut lease = Lease::new(self, &agent, abort)?;
        let request = Request::from_parts(head, body);
        let configure = |request| {
            agent.configure_request(request).proxy(proxy.cloned()).output_buffer_size(room)
        };
        let response = agent.run(match timeout {
            Timeout::Total(limit) => configure(request).timeout_global(Some(limit)).build(),
            Timeout::Silence(limit) => configure(request).timeout_per_read(Some(limit)).build(),
            Timeout::UntilAborted if proxy.is_none() && room == BUFFER_BYTES => request,
            Timeout::UntilAborted => configure(request).build(),
        });
        let (head, body) =
            response.map_err(|error| failure::explain(error, url, proxy))?.into_parts();
        let (status, headers, body) = (head.status.as_u16(), head.headers, body.into_reader());
        // Reuse the connection only after a success. After an error status the server may close it
        // without notice, or read the rest of our body as the next request.
        lease.is_reusable = status < 300 || !has_body;
        Ok(Response { status, headers, body, lease, sent_cookies })
    }

    fn keep(&self, agent: Agent) {
        let mut idle = lock(&self.0.idle);
        if idle.agents.len() < MAX_IDLE_CONNECTIONS {
            idle.agents.push((Instant::now(), agent));
        }
        if !idle.is_watched {
            let client = self.clone();
            idle.is_watched = spawn("idle sockets", move || client.close_stale()).is_ok();
        }
    }

    /// Closes connections that have been idle too long, so that a burst does not use up file
    /// descriptors for good.
    fn close_stale(&self) {
        loop {
            std::thread::sleep(MAX_IDLE_AGE / 4);
            let mut idle = lock(&self.0.idle);
            idle.agents.retain(|(since, _)| since.elapsed() < MAX_IDLE_AGE);
            if idle.agents.is_empty() {
                idle.is_watched = false;
                return;
            }
        }
    }
}
