//! OAuth behind a CONNECT proxy and under a private CA.

use super::*;
use crate::web::{Identity, Proxy};

/// The provider's host name resolves nowhere, so only the proxy leads to it.
struct CorporateNetwork {
    fixture: Fixture,
    proxy: Proxy,
}

impl CorporateNetwork {
    fn new() -> Self {
        let authority = Identity::authority("Office CA");
        let tls = authority.issue("wiki.test").server_config(None);
        let provider = Provider::start_as("https://wiki.test", Some(tls));
        let fixture = Fixture { scratch: Scratch::new(), provider };
        let ca_file = fixture.scratch.write("ca.pem", authority.certificate_pem());
        fixture.set_profile(
            json!({"upstream": {"url": fixture.provider.url, "tls": {"caFile": ca_file}}}),
        );
        Self { fixture, proxy: Proxy::start() }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.fixture.scratch.command(args);
        for (name, value) in [("HTTPS_PROXY", self.proxy.url.as_str()), ("NO_PROXY", "")] {
            command.env(name, value).env(name.to_lowercase(), value);
        }
        command
    }

    fn log_in(&self) -> Finished {
        common::finish(&mut self.command(&["login", "wiki", "--device"]))
    }
}

#[test]
fn discovery_login_and_refresh_use_the_proxy_and_the_ca() {
    let network = CorporateNetwork::new();
    let finished = network.log_in();
    assert_eq!(finished.status, 0, "{}", finished.stderr);
    network.fixture.provider.state().access.clear();
    let (peer, process) = Peer::spawn(&mut network.command(&["--profile", "wiki"]));
    Relay { peer, process }.works();
    assert_eq!(network.fixture.provider.grants("refresh_token").len(), 1);
}

#[test]
fn a_server_elsewhere_cannot_send_us_to_loopback() {
    let (network, local) = (CorporateNetwork::new(), Provider::start());
    for issuer in [local.issuer.clone(), local.issuer.replace("http:", "https:")] {
        network.fixture.provider.state().resource_metadata["authorization_servers"] =
            json!([issuer]);
        assert_contains(network.log_in().stderr, "refused the issuer");
    }
    assert!(local.state().seen.is_empty());
}
