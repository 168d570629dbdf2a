//! The requests of OAuth, and the rule for where a server may send us.

use std::collections::BTreeMap;
use std::time::Duration;

use super::excerpt::{quoted, remark};
use super::fields::Fields;
use crate::base::{Context, Error, Result};
use crate::http::client::{Client, Request, Response, Url};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";

pub struct Web {
    pub client: Client,
    /// The MCP server.
    pub server: Url,
    /// The profile's headers, which a front door of the server may demand on every path.
    pub headers: BTreeMap<String, String>,
}

pub struct Answer {
    pub status: u16,
    pub fields: Fields,
    origin: String,
}

impl Web {
    /// Admits an address that a server has named.
    pub fn vet(&self, what: &str, address: &str) -> Result<Url> {
        let url = Url::parse(address).ok().filter(|url| {
            // Text before an `@` makes one host look like another.
            let has_user = url.uri().authority().is_some_and(|part| part.as_str().contains('@'));
            !has_user && if url.is_loopback() { self.server.is_loopback() } else { url.is_https() }
        });
        url.ok_or_else(|| {
            Error::new(format!(
                "refused the {what} `{}`: a discovered address must be https, or on loopback if \
                 the server is too; to use it anyway, name the endpoints in `auth.oauth2`",
                quoted(address, &[])
            ))
        })
    }

    /// Fetches a public document. Only this follows redirects.
    pub fn get(&self, what: &str, address: &str) -> Result<Answer> {
        let mut url = self.vet(what, address)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send("GET", &url, &[("accept", JSON)], "")?;
            match response.header("location").filter(|_| (300..400).contains(&response.status)) {
                Some(location) => url = self.vet(what, &url.join(location)?.uri().to_string())?,
                None => return Answer::read(response, &url),
            }
        }
        Err(Error::new(format!("the {what} is behind more than {MAX_REDIRECTS} redirects")))
    }

    pub fn post(&self, address: &str, headers: &[(&str, &str)], body: &str) -> Result<Answer> {
        let url = Url::parse(address)?;
        let headers = [headers, &[("accept", JSON)]].concat();
        Answer::read(self.send("POST", &url, &headers, body)?, &url)
    }

    /// A header without a value is left out.
    pub fn send(
        &self,
        method: &str,
        url: &Url,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Response> {
        let is_ours = |name: &str| {
            ["authorization", "accept", "content-type"].iter().any(|n| name.eq_ignore_ascii_case(n))
        };
        let is_server = url.origin() == self.server.origin();
        let configured = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let request = configured
            .filter(|(name, _)| is_server && !is_ours(name))
            .chain(headers.iter().copied().filter(|(_, value)| !value.is_empty()))
            .fold(Request::builder(), |request, (name, value)| request.header(name, value));
        let request = request.method(method).uri(url.uri()).body(body.as_bytes());
        self.client.send(request.context(|| "cannot build the request")?, REQUEST_TIMEOUT)
    }
}

impl Answer {
    fn read(mut response: Response, url: &Url) -> Result<Self> {
        let body = if response.is_success() || response.has_marked_end() {
            response.bytes(MAX_ANSWER_BYTES).context(|| url.origin())?
        } else {
            response.error_body().0
        };
        let fields = if response.has_media_type(FORM) {
            Fields::from_form(String::from_utf8_lossy(&body).trim())
        } else {
            Fields::from_json(&body)
        };
        let (status, fields) = (response.status, fields.unwrap_or_default());
        Ok(Self { status, fields, origin: url.origin() })
    }

    /// The error code. GitHub and Slack send theirs with status 200.
    pub fn error(&self) -> String {
        self.fields.text("error")
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status) && self.error().is_empty()
    }

    /// Whether it succeeded and has this member.
    pub fn has(&self, name: &str) -> bool {
        self.is_success() && !self.fields.text(name).is_empty()
    }

    pub fn is_temporary_failure(&self) -> bool {
        self.status >= 500 || self.status == 429 || self.error() == "temporarily_unavailable"
    }

    /// Why this is not the answer that was `wanted`. The body is never quoted whole.
    pub fn failure(&self, wanted: &str, secrets: &[&str]) -> Error {
        let said = format!("{} {}", self.error(), self.fields.text("error_description"));
        let (origin, status, said) = (&self.origin, self.status, remark(&said, secrets));
        Error::new(format!("{origin} gave no {wanted} (HTTP {status}{said})"))
    }
}

/// The URL as RFC 8707 names a resource, less the query, which may hold a secret.
pub fn canonical(url: &Url) -> String {
    let path = url.uri().path();
    url.origin() + if path == "/" { "" } else { path }
}

/// Empty for text that is no URL.
pub fn origin_of(address: &str) -> String {
    Url::parse(address).map(|url| url.origin()).unwrap_or_default()
}
