//! The `hosts` check on URLs.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::policy::pattern::Glob;
use crate::policy::reason::{listed, quoted};

pub struct HostCheck {
    patterns: Vec<Glob>,
    written: String,
}

impl HostCheck {
    pub fn new(texts: &[String]) -> Self {
        Self {
            patterns: texts.iter().map(|text| Glob::new(&host_pattern(text))).collect(),
            written: listed(texts),
        }
    }

    pub fn check(&self, url: &str) -> Result<(), String> {
        let host = host_of(url).map_err(|cause| {
            format!("The URL {} {cause}. Write it as https://host/path.", quoted(url))
        })?;
        // `10.0.*` matches only IP addresses, and not the name `10.0.example.com`.
        let is_for_addresses = |pattern: &Glob| {
            let text = pattern.as_str();
            text.starts_with(|c: char| c.is_ascii_digit())
                && text.bytes().all(|byte| b"0123456789.*?[-]".contains(&byte))
        };
        let is_address = host.parse::<IpAddr>().is_ok();
        if self
            .patterns
            .iter()
            .any(|pattern| pattern.matches(&host) && (is_address || !is_for_addresses(pattern)))
        {
            return Ok(());
        }
        Err(format!("The host {} is not allowed. Use one of {}.", quoted(&host), self.written))
    }
}

/// Normalises a pattern in the way that [`host_of`] normalises a host.
pub fn host_pattern(text: &str) -> String {
    match text.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        Ok(address) => address.to_string(),
        Err(_) => text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase(),
    }
}

/// Returns the host of an http or https URL, in lower case. Fails if URL parsers could disagree on
/// the host. The error completes the sentence "The URL …".
pub fn host_of(url: &str) -> Result<String, &'static str> {
    const UNCLEAR: &str = "has a host that programs read in different ways";
    const MAX_HOST_BYTES: usize = 254;
    let (_, rest) = url
        .split_once("://")
        .filter(|(scheme, _)| {
            scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
        })
        .ok_or("is not http or https")?;
    if url.contains(char::is_control) {
        return Err("holds a control character");
    }
    let before_path = rest.split(['/', '?']).next().unwrap_or(rest);
    let (authority, fragment) = before_path.split_once('#').unwrap_or((before_path, ""));
    let (user, place) = authority.split_once('@').unwrap_or(("", authority));
    let is_plain = |text: &str, marks: &[u8]| {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
    };
    let (host, port) =
        place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));
    let is_port = port.is_empty() || (is_plain(port, b"") && port.parse::<u16>().is_ok());
    if fragment.contains('@') || !is_plain(user, b"-._~%:!$*+,=") || !is_port {
        return Err(UNCLEAR);
    }
    if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        return address.parse::<Ipv6Addr>().map(|address| address.to_string()).or(Err(UNCLEAR));
    }
    if !host.is_ascii() {
        return Err("has a host that is not ASCII; use its xn-- form");
    }
    let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let last = host.rsplit('.').next().unwrap_or_default();
    // To some parsers, `0x7f.1` and `2130706433` are addresses.
    let is_numeric = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
    let is_name = host.len() <= MAX_HOST_BYTES
        && host.split('.').all(|label| !label.is_empty() && is_plain(label, b"-_"));
    if !is_name || (is_numeric && host.parse::<Ipv4Addr>().is_err()) {
        return Err(UNCLEAR);
    }
    Ok(host)
}
