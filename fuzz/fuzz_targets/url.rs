//! An accepted URL has the host that a naive split of its text would find. Neither a path nor a
//! proxy variable changes its origin.

#![no_main]

use std::net::Ipv6Addr;

use libfuzzer_sys::fuzz_target;
use mcp_guardian::http::client::{Proxies, Url};
use mcp_guardian::policy::host_of;

fuzz_target!(|text: &str| {
    judged_host(text);
    own_url(text);
});

fn own_url(text: &str) {
    let base = Url::parse("https://me:pw@a.test/b/c?d").unwrap();
    if let Ok(joined) = base.join(&format!("./{text}")) {
        assert_eq!(joined.origin(), base.origin());
    }
    let proxies = Proxies::new(|_| Some(text.into()));
    let _ = proxies.choose(&base);
    // Without a star, an entry of `NO_PROXY` matches a host only if it is a suffix of the name.
    let excepting = Proxies::new(|name| match name {
        "NO_PROXY" => Some(text.into()),
        "HTTPS_PROXY" => Some("proxy.test:1".into()),
        _ => None,
    });
    let is_direct = excepting.choose(&base).unwrap().is_none();
    assert!(!is_direct || text.contains('*') || text.to_ascii_lowercase().contains("test"));
    for url in [base.join(text), Url::parse(&format!("http://{text}"))].into_iter().flatten() {
        let origin = Url::parse(&url.origin()).unwrap();
        assert_eq!((origin.origin(), origin.port()), (url.origin(), url.port()));
        assert_eq!((origin.is_loopback(), origin.basic_authorization()), (url.is_loopback(), None));
        assert!(matches!(proxies.choose(&url), Ok(None)) || !url.is_loopback());
    }
}

fn judged_host(rest: &str) {
    let Ok(host) = host_of(&format!("https://{rest}")) else { return };
    let is_ipv6 = host.parse::<Ipv6Addr>().is_ok();
    let plain = if is_ipv6 { format!("[{host}]") } else { host.clone() };
    assert_eq!(host_of(&format!("http://{plain}/")), Ok(host.clone()));
    if is_ipv6 {
        return;
    }
    for ends in [&['/', '?', '#'][..], &['/', '?', '#', '\\'], &['/', '?', '#', ';', ' ']] {
        let authority = rest.split(ends).next().unwrap();
        for split in [authority.split_once('@'), authority.rsplit_once('@')] {
            let name = split.map_or(authority, |(_, place)| place).split(':').next().unwrap();
            assert_eq!(name.trim_end_matches('.').to_ascii_lowercase(), host);
        }
    }
}
