//! The profiles in docs/examples.

use mcp_guardian::config::{Auth, Home, OAuthFlow, Selection, UpstreamConfig};

use super::*;

#[test]
fn each_example_profile_loads_with_the_source_of_tokens_that_it_shows() {
    let scratch = Scratch::new();
    for (name, wanted) in [
        ("stdio", "none"),
        ("discovery", "discovery"),
        ("client-credentials", "client credentials"),
        ("token-command", "command"),
        ("entra", "login"),
        ("github", "login"),
        ("slack", "login"),
    ] {
        let text = std::fs::read_to_string(format!(
            "{}/docs/examples/{name}.json",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        // A test cannot safely set a variable of its own process, so a file stands in for each.
        let secret =
            text.split("${env:").nth(1).and_then(|rest| rest.split('}').next()).unwrap_or("UNUSED");
        scratch.write(&format!("home/profiles/{secret}"), "a-secret");
        let path =
            scratch.write(&format!("home/profiles/{name}.json"), text.replace("${env:", "${file:"));
        let selection =
            Selection { profile: Some(path.to_string_lossy().into()), ..Selection::default() };
        let settings = selection.settings(&Home::at(&scratch.path("home")).unwrap()).unwrap();
        let source = match settings.upstream {
            UpstreamConfig::Stdio(_) => "none",
            UpstreamConfig::Remote(remote) => match remote.auth {
                Auth::Unconfigured => "discovery",
                Auth::TokenCommand(_) => "command",
                Auth::OAuth2(oauth) if oauth.flow == OAuthFlow::ClientCredentials => {
                    "client credentials"
                }
                Auth::OAuth2(_) => "login",
            },
        };
        assert_eq!(source, wanted, "{name}");
    }
}
