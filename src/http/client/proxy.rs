//! Which proxy, if any, a request goes through.

use std::net::IpAddr;

use ureq::{Proxy, ProxyProtocol};

use super::Url;
use crate::base::{Error, Result};

/// The proxies from the environment. An invalid variable fails only the requests that would use it.
pub struct Proxies {
    http: Option<Result<Proxy>>,
    https: Option<Result<Proxy>>,
    exceptions: String,
}

impl Proxies {
    /// Reads the proxy variables. As in curl, the lower-case name wins over the upper-case one.
    pub fn new(environment: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| {
            [name.to_ascii_lowercase(), name.to_owned()].into_iter().find_map(|name| {
                let value = environment(&name).filter(|value| !value.trim().is_empty())?;
                Some((name, value))
            })
        };
        let proxy = |name| variable(name).map(|(name, value)| parse(&name, value.trim()));
        Self {
            http: proxy("HTTP_PROXY"),
            https: proxy("HTTPS_PROXY"),
            exceptions: variable("NO_PROXY").unwrap_or_default().1.to_ascii_lowercase(),
        }
    }

    pub fn choose(&self, url: &Url) -> Result<Option<&Proxy>> {
        let is_direct = || {
            let mut exceptions = self.exceptions.split([',', ' ']);
            url.is_loopback() || exceptions.any(|entry| !entry.is_empty() && covers(entry, url))
        };
        let proxy = if url.is_https() { &self.https } else { &self.http };
        let proxy = proxy.as_ref().filter(|_| !is_direct());
        proxy.map(|proxy| proxy.as_ref().map_err(Error::clone)).transpose()
    }
}

fn parse(name: &str, value: &str) -> Result<Proxy> {
    let is_http =
        |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    let url = if value.contains("://") { value.to_owned() } else { format!("http://{value}") };
    Url::parse(&url).ok().and_then(|_| Proxy::new(&url).ok()).filter(is_http).ok_or_else(|| {
        Error::new(format!(
            "{name} must look like http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with \
             special characters percent-encoded; SOCKS is not supported"
        ))
    })
}

/// Whether an entry of `NO_PROXY` matches the URL. An entry is `*`, a network, or an address or
/// domain with an optional port.
fn covers(entry: &str, url: &Url) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        return is_in_network(url.address(), network, bits).unwrap_or(false);
    }
    let (name, port) = match entry.rsplit_once(':') {
        Some((name, port)) if name.ends_with(']') || !name.contains(':') => (name, Some(port)),
        _ => (entry, None),
    };
    let is_same_host = match url.address() {
        Some(address) => name.trim_matches(['[', ']']).parse() == Ok(address),
        None => {
            let domain = name.trim_start_matches('*').trim_matches('.');
            let host = url.host().to_ascii_lowercase();
            let subdomain = host.trim_end_matches('.').strip_suffix(domain);
            subdomain.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    (name == "*" || is_same_host) && port.is_none_or(|port| port.parse() == Ok(url.port()))
}

fn is_in_network(address: Option<IpAddr>, network: &str, bits: &str) -> Option<bool> {
    let shared_bits = match (address?, network.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(shared_bits >= bits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(variables: &[(&str, &str)], url: &str) -> Result<Option<String>> {
        let lookup = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
        let proxies = Proxies::new(lookup);
        Ok(proxies.choose(&Url::parse(url)?)?.map(|proxy| proxy.host().to_owned()))
    }

    #[test]
    fn each_scheme_has_its_variable_and_loopback_has_none() {
        let variables = [("HTTPS_PROXY", "a:1"), ("https_proxy", "b:1"), ("HTTP_PROXY", "c:1")];
        assert_eq!(choose(&variables, "https://x.test"), Ok(Some("b".into())));
        assert_eq!(choose(&variables, "http://x.test"), Ok(Some("c".into())));
        assert_eq!(choose(&variables[..2], "http://x.test"), Ok(None));
        for url in ["http://LOCALHOST:1", "https://127.1.2.3", "http://[::1]:2"] {
            assert_eq!(choose(&variables, url), Ok(None));
        }
    }

    #[test]
    fn exceptions_match_domains_ports_and_networks() {
        let list = "corp.test, .Dot.test,*.star.test,port.test:8443,192.0.2.0/25,2001:db8::1";
        let is_direct = |list, host| {
            let variables = [("HTTPS_PROXY", "p:1"), ("no_proxy", list)];
            choose(&variables, &format!("https://{host}/")).unwrap().is_none()
        };
        for host in ["a.corp.test.", "dot.test", "a.star.test", "port.test:8443", "192.0.2.127"] {
            assert!(is_direct(list, host), "{host}");
        }
        for host in ["notcorp.test", "port.test", "192.0.2.128", "[2001:db8::2]"] {
            assert!(!is_direct(list, host), "{host}");
        }
        assert!(is_direct(list, "[2001:db8:0::1]") && is_direct("*", "any.test"));
    }

    #[test]
    fn an_unusable_proxy_is_named_without_its_password() {
        let variables = [("HTTPS_PROXY", "socks5://me:hunter2@p:1")];
        let error = choose(&variables, "https://x.test").unwrap_err().to_string();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"));
        assert_eq!(choose(&variables, "https://localhost"), Ok(None));
    }
}
