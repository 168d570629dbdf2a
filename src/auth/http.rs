//! Sends OAuth's HTTP requests, and restricts the addresses to which a server may direct us.

use std::collections::BTreeMap;
use std::time::Duration;

use super::excerpt::{excerpt, excerpt_suffix};
use super::fields::Fields;
use crate::base::{Context, Error, Result};
use crate::http::client::{COMPRESSED, HttpClient, Request, Response, Url};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";

pub struct OAuthHttp {
    pub client: HttpClient,
    /// The MCP server.
    pub server: Url,
    /// The profile's headers. They go to every path of the server's origin, because a reverse proxy
    /// may require them.
    pub headers: BTreeMap<String, String>,
}

pub struct OAuthResponse {
    pub status: u16,
    pub fields: Fields,
    origin: String,
}

impl OAuthHttp {
    /// Checks an address that a server named. It must be https, or on loopback if the server is
    /// too.
    pub fn check_url(&self, what: &str, address: &str) -> Result<Url> {
        let url = Url::parse(address).ok().filter(|url| {
            !has_user(url)
                && if url.is_loopback() { self.server.is_loopback() } else { url.is_https() }
        });
        url.ok_or_else(|| {
            Error::new(format!(
                "refused the {what} `{}`: a discovered address must be https, or on loopback if \
                 the server is too; to use it anyway, name the endpoints in `auth.oauth2`",
                excerpt(address, &[])
            ))
        })
    }

    /// Fetches a public document. This is the only request that follows redirects.
    pub fn get(&self, what: &str, address: &str) -> Result<OAuthResponse> {
        let mut url = self.check_url(what, address)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send("GET", &url, &[("accept", JSON)], "")?;
            match response.header("location").filter(|_| (300..400).contains(&response.status)) {
                Some(location) => {
                    url = self.check_url(what, &url.join(location)?.uri().to_string())?
                }
                None => return OAuthResponse::read(response, &url),
            }
        }
        Err(Error::new(format!("the {what} is behind more than {MAX_REDIRECTS} redirects")))
    }

    pub fn post(
        &self,
        address: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<OAuthResponse> {
        let url = Url::parse(address)?;
        let headers = [headers, &[("accept", JSON)]].concat();
        OAuthResponse::read(self.send("POST", &url, &headers, body)?, &url)
    }

    /// Sends one request. A header with an empty value is left out.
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

impl OAuthResponse {
    fn read(mut response: Response, url: &Url) -> Result<Self> {
        if response.is_success() && response.is_compressed() {
            return Err(Error::new(format!("{}: {COMPRESSED}", url.origin())));
        }
        let body = if response.is_success() || response.has_known_end() {
            response.bytes(MAX_RESPONSE_BYTES).context(|| url.origin())?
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

    /// Builds the error for a response that lacks what was `wanted`. It quotes only the error
    /// fields, never the whole body.
    pub fn failure(&self, wanted: &str, secrets: &[&str]) -> Error {
        let details = format!("{} {}", self.error(), self.fields.text("error_description"));
        let (origin, status, details) =
            (&self.origin, self.status, excerpt_suffix(&details, secrets));
        Error::new(format!("{origin} gave no {wanted} (HTTP {status}{details})"))
    }
}

/// Whether there is text before an `@`, which makes one host look like another.
pub fn has_user(url: &Url) -> bool {
    url.uri().authority().is_some_and(|part| part.as_str().contains('@'))
}

/// Returns the URL as a resource identifier (RFC 8707). The query is dropped, because it may hold a
/// secret.
pub fn canonical(url: &Url) -> String {
    let path = url.uri().path();
    url.origin() + if path == "/" { "" } else { path }
}

/// Returns the origin, or an empty string if the text is not a URL.
pub fn origin_of(address: &str) -> String {
    Url::parse(address).map(|url| url.origin()).unwrap_or_default()
}
