//! From a server's URL to its authorization server's endpoints (RFC 9728, RFC 8414).

use super::challenge::Challenge;
use super::excerpt::quoted;
use super::fields::{Fields, object};
use super::web::{JSON, Web, canonical};
use crate::base::{Error, Result};
use crate::http::client::Url;
use crate::http::sse::EVENT_STREAM;
use crate::json::quote;

const BY_HAND: &str = "name the provider's `tokenUrl`, `clientId` and, for a login, \
                       `authorizeUrl` in the profile's `auth.oauth2`";

/// What a server and its issuer have published. All is empty where the profile says it instead.
#[derive(Default)]
pub struct Published {
    pub challenge: Challenge,
    pub resource: Fields,
    pub issuer: Fields,
}

/// `noted` is what the server has told a relay. `known_issuer` is preferred among several.
pub fn discover(web: &Web, noted: &Challenge, known_issuer: &str) -> Result<Published> {
    let probed = probe(web)?;
    let demands_login = probed.is_some() || *noted != Challenge::default();
    let mut challenge = probed.unwrap_or_default();
    if challenge.resource_metadata.is_empty() {
        challenge.resource_metadata.clone_from(&noted.resource_metadata);
    }
    let Some(resource) = resource_metadata(web, &challenge.resource_metadata)? else {
        let issuer = own_issuer_metadata(web, demands_login)?;
        return Ok(Published { challenge, resource: Fields::default(), issuer });
    };
    let issuers = resource.list("authorization_servers");
    let chosen = issuers.iter().find(|issuer| is_same_issuer(issuer, known_issuer));
    let chosen = chosen.or(issuers.first()).ok_or_else(|| {
        Error::new(format!("the server's metadata names no authorization server; {BY_HAND}"))
    })?;
    let issuer = issuer_metadata(web, chosen)?.ok_or_else(|| {
        Error::new(format!(
            "the issuer {} publishes no metadata with an `issuer`; {BY_HAND}",
            quoted(chosen, &[])
        ))
    })?;
    Ok(Published { challenge, resource, issuer })
}

/// Asks without a token, in a way that changes nothing and opens no session.
fn probe(web: &Web) -> Result<Option<Challenge>> {
    let headers = [("accept", "application/json, text/event-stream"), ("content-type", JSON)];
    let request = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
    let mut response = web.send("POST", &web.server, &headers, request)?;
    if matches!(response.status, 404 | 405) {
        // An HTTP+SSE server takes only GET at this address.
        response = web.send("GET", &web.server, &[("accept", EVENT_STREAM)], "")?;
    }
    Ok(matches!(response.status, 401 | 403).then(|| Challenge::parse(&response.challenges())))
}

fn resource_metadata(web: &Web, named: &str) -> Result<Option<Fields>> {
    let root = format!("{}/.well-known/oauth-protected-resource", web.server.origin());
    let addresses = vec![named.to_owned(), format!("{root}{}", path_of(&web.server)), root];
    let Some(metadata) = first_with(web, "resource", addresses)? else { return Ok(None) };
    let resource = metadata.text("resource");
    if !Url::parse(&resource).is_ok_and(|resource| covers(&resource, &web.server)) {
        return Err(Error::new(format!(
            "the server's metadata describes `{}`, not this server, so it would get a token that \
             is meant for another; check the server's URL",
            quoted(&resource, &[])
        )));
    }
    Ok(Some(metadata))
}

fn covers(resource: &Url, server: &Url) -> bool {
    let below = path_of(server).strip_prefix(path_of(resource));
    resource.origin() == server.origin()
        && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
}

fn issuer_metadata(web: &Web, issuer: &str) -> Result<Option<Fields>> {
    let url = web.vet("issuer", issuer)?;
    let (origin, path) = (url.origin(), path_of(&url));
    let addresses = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    let metadata = first_with(web, "issuer", addresses)?;
    match metadata.as_ref().map(|metadata| metadata.text("issuer")) {
        Some(named) if !is_same_issuer(&named, issuer) => Err(Error::new(format!(
            "the metadata of the issuer {} names another issuer, {}, and cannot be trusted; \
             {BY_HAND}",
            quoted(issuer, &[]),
            quoted(&named, &[])
        ))),
        _ => Ok(metadata),
    }
}

/// `https://host` and `https://host/` have one metadata address, so it speaks for both.
pub fn is_same_issuer(left: &str, right: &str) -> bool {
    let is_root =
        |long: &str, short| long.strip_suffix('/') == Some(short) && long.matches('/').count() == 3;
    left == right || is_root(left, right) || is_root(right, left)
}

/// Under revision 2025-03-26 the server is its own issuer, and need publish nothing.
fn own_issuer_metadata(web: &Web, demands_login: bool) -> Result<Fields> {
    let origin = web.server.origin();
    if let Some(metadata) = issuer_metadata(web, &origin)? {
        return Ok(metadata);
    }
    let defaults = object(&[
        ("issuer", quote(&origin)),
        ("authorization_endpoint", quote(&format!("{origin}/authorize"))),
        ("token_endpoint", quote(&format!("{origin}/token"))),
        ("registration_endpoint", quote(&format!("{origin}/register"))),
        ("code_challenge_methods_supported", r#"["S256"]"#.into()),
    ]);
    Fields::from_json(defaults.as_bytes()).filter(|_| demands_login).ok_or_else(|| {
        Error::new(format!(
            "{origin} neither asks for a login nor publishes OAuth metadata; if it needs one, \
             check the URL, or {BY_HAND}"
        ))
    })
}

/// The first of the documents that has the member.
fn first_with(web: &Web, member: &str, mut addresses: Vec<String>) -> Result<Option<Fields>> {
    let what = format!("{member} metadata");
    let mut outage = None;
    addresses.dedup();
    for address in addresses.iter().filter(|address| !address.is_empty()) {
        let answer = web.get(&what, address)?;
        if answer.has(member) {
            return Ok(Some(answer.fields));
        }
        if answer.is_temporary_failure() {
            outage = Some(Error::new(format!("{}; try again later", answer.failure(&what, &[]))));
        }
    }
    outage.map_or(Ok(None), Err)
}

fn path_of(url: &Url) -> &str {
    url.uri().path().trim_end_matches('/')
}

/// The name by which tokens are requested for the server: as it spells it, if it does.
pub fn resource_name(published: &str, server: &Url) -> String {
    if published.is_empty() { canonical(server) } else { published.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_whole_segments_of_its_own_origin() {
        let server = Url::parse("https://a.test/one/mcp/?key=1").unwrap();
        let covers = |resource| covers(&Url::parse(resource).unwrap(), &server);
        assert!(
            ["https://A.test:443", "https://a.test/one/", "https://a.test/one/mcp"].map(covers)
                == [true; 3]
        );
        assert!(
            ["https://a.test/on", "https://a.test:1", "http://a.test", "https://a.test/one/mcp/x"]
                .map(covers)
                == [false; 4]
        );
    }

    #[test]
    fn issuers_may_differ_only_in_the_slash_of_an_empty_path() {
        assert!(is_same_issuer("https://a.test/", "https://a.test"));
        assert!(!is_same_issuer("https://a.test/t/", "https://a.test/t"));
        assert!(!is_same_issuer("https://A.test", "https://a.test"));
    }
}
