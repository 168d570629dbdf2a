//! Cookies (RFC 6265), with which a load balancer keeps a session on one node.
//!
//! A cookie goes back only to the origin that set it, whatever its `Domain` says.

use super::Url;
use crate::http::date::parse_date;

pub const MAX_COOKIES: usize = 50;
/// The limit on one `Set-Cookie` value, attributes included.
const MAX_COOKIE_BYTES: usize = 4096;
/// The limit on all cookies as one header. Common servers refuse a header line of over 8 KiB.
pub const MAX_COOKIE_HEADER_BYTES: usize = 8000;
const SEPARATOR: &str = "; ";

/// Cookies in memory. Past a limit, those that were set longest ago are dropped.
#[derive(Default)]
pub struct CookieJar(Vec<Cookie>);

struct Cookie {
    /// `NAME=VALUE`
    pair: String,
    origin: String,
    path: String,
    /// Unix seconds.
    expires_at: u64,
}

impl CookieJar {
    /// Takes a `Set-Cookie` value from the response to `url`. One that is not valid is ignored.
    pub fn store(&mut self, url: &Url, set_cookie: &str, now_seconds: u64) {
        let Some(new) = Cookie::parse(url, set_cookie, now_seconds) else { return };
        self.0.retain(|old| {
            (name_of(&old.pair), &old.origin, &old.path)
                != (name_of(&new.pair), &new.origin, &new.path)
        });
        self.0.push(new);
        self.0.retain(|cookie| cookie.expires_at > now_seconds);
        while self.0.len() > MAX_COOKIES || self.header_bytes() > MAX_COOKIE_HEADER_BYTES {
            self.0.remove(0);
        }
    }

    /// Returns the `Cookie` value for a request, or `None` if we have nothing to add to the
    /// `configured` value. A configured cookie wins over a stored one of the same name.
    pub fn header(&self, url: &Url, configured: Option<&str>, now_seconds: u64) -> Option<String> {
        let is_configured = |cookie: &Cookie| {
            let mut pairs = configured.unwrap_or_default().split(';');
            pairs.any(|pair| name_of(pair) == name_of(&cookie.pair))
        };
        let is_due = |cookie: &&Cookie| {
            cookie.expires_at > now_seconds && cookie.matches(url) && !is_configured(cookie)
        };
        let mut due: Vec<&Cookie> = self.0.iter().filter(is_due).collect();
        due.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        let pairs = configured.into_iter().chain(due.iter().map(|cookie| cookie.pair.as_str()));
        (!due.is_empty()).then(|| pairs.collect::<Vec<_>>().join(SEPARATOR))
    }

    fn header_bytes(&self) -> usize {
        self.0.iter().map(|cookie| cookie.pair.len() + SEPARATOR.len()).sum()
    }
}

impl Cookie {
    /// Follows sections 5.2 and 5.3. An attribute that is not valid is ignored.
    fn parse(url: &Url, text: &str, now_seconds: u64) -> Option<Self> {
        // A cookie that does not fit in a header would fail every later request.
        let is_forbidden = |c: char| !matches!(c, ' '..='~' | '\t');
        let mut parts = text.split(';');
        let (name, value) = split_pair(parts.next().filter(|pair| pair.contains('='))?);
        if name.is_empty() || text.len() > MAX_COOKIE_BYTES || text.contains(is_forbidden) {
            return None;
        }
        let (mut path, mut max_age, mut expires) = (None, None, None);
        for (attribute, value) in parts.map(split_pair) {
            match attribute.to_ascii_lowercase().as_str() {
                "path" => path = Some(value).filter(|path| path.starts_with('/')),
                "max-age" => max_age = value.parse::<i64>().ok().or(max_age),
                "expires" => expires = parse_date(value).or(expires),
                // Loopback counts as secure, as it does in browsers.
                "secure" if !url.is_https() && !url.is_loopback() => return None,
                _ => {}
            }
        }
        let folder = url.uri().path().rsplit_once('/').map(|(folder, _)| folder);
        let path = path.or(folder.filter(|folder| !folder.is_empty())).unwrap_or("/");
        let by_age = max_age.map(|seconds| now_seconds.saturating_add_signed(seconds));
        Some(Self {
            pair: format!("{name}={value}"),
            origin: url.origin(),
            path: path.to_owned(),
            expires_at: by_age.or(expires).unwrap_or(u64::MAX),
        })
    }

    fn matches(&self, url: &Url) -> bool {
        let is_boundary =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/');
        self.origin == url.origin()
            && url.uri().path().strip_prefix(&self.path).is_some_and(is_boundary)
    }
}

/// Splits `NAME=VALUE`, and trims both.
pub(super) fn split_pair(text: &str) -> (&str, &str) {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    (name.trim_ascii(), value.trim_ascii())
}

fn name_of(pair: &str) -> &str {
    split_pair(pair).0
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 784_111_700;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    fn jar(cookies: &[&str]) -> CookieJar {
        let mut jar = CookieJar::default();
        for cookie in cookies {
            jar.store(&url("https://a.test/v1/mcp"), cookie, NOW);
        }
        jar
    }

    fn sent(jar: &CookieJar, address: &str) -> String {
        jar.header(&url(address), None, NOW).unwrap_or_default()
    }

    #[test]
    fn a_cookie_goes_only_to_its_origin_and_below_its_path() {
        let jar =
            jar(&["r=1; Path=/; Domain=a.test", " d = \"x=y\" ", "r=2; PATH=/v1/mcp", "no", "=no"]);
        assert_eq!(sent(&jar, "https://A.test:443/v1/mcp/x?q"), "r=2; d=\"x=y\"; r=1");
        assert_eq!(sent(&jar, "https://a.test/v1/mcpx"), "d=\"x=y\"; r=1");
        assert_eq!(sent(&jar, "https://a.test"), "r=1");
        for other in ["http://a.test/", "https://a.test:1/", "https://b.a.test/", "https://test/"] {
            assert_eq!(sent(&jar, other), "");
        }
    }

    #[test]
    fn a_secure_cookie_needs_https_or_loopback() {
        for (address, wanted) in
            [("https://a.test", "s=1"), ("http://[::1]", "s=1"), ("http://a.test", "")]
        {
            let mut jar = CookieJar::default();
            jar.store(&url(address), "s=1; Secure", NOW);
            assert_eq!(sent(&jar, address), wanted);
        }
    }

    #[test]
    fn max_age_comes_before_expires() {
        let past = "Expires=Thu, 01-Jan-1970 00:00:01 GMT";
        let (kept, gone) = (format!("a=1; Max-Age=9; {past}"), format!("b=; Max-Age=x; {past}"));
        let jar = jar(&[&kept, "b=1", &gone, "c=1; Max-Age=-1", "d=1; Expires=never"]);
        assert_eq!(sent(&jar, "https://a.test/v1"), "a=1; d=1");
        assert_eq!(jar.header(&url("https://a.test/v1"), None, NOW + 9).unwrap(), "d=1");
    }

    #[test]
    fn the_oldest_cookie_makes_room() {
        let [a, b, c] = ["a", "b", "c"].map(|name| format!("{name}={}", "x".repeat(3000)));
        assert_eq!(sent(&jar(&[&a, &b, &a, &c]), "https://a.test/v1"), format!("{a}; {c}"));
    }
}
