//! Obtains a [`Registration`]: from the profile, by discovery, or by dynamic client registration.

use super::client::OAuthClient;
use super::discovery::{Metadata, discover};
use super::excerpt::excerpt;
use super::fields::{Fields, array, object};
use super::http::{JSON, origin_of};
use super::issuer::{self, ConfirmIssuer, is_same_issuer};
use super::registration::{METHODS, Registration, method_name, method_named};
use crate::base::{Error, Result, VERSION};
use crate::config::ClientAuthMethod;
use crate::json::quote;
use crate::secrets;

const MANUAL_SETUP: &str = "register an app with the provider, and put `\"flow\": \
                       \"authorization_code\"`, its `clientId` and a `callbackPort` in the \
                       profile's `auth.oauth2`";

/// Whether the issuer takes this method. One that lists none takes Basic (RFC 8414, section 2).
fn supports(issuer: &Fields, method: ClientAuthMethod) -> bool {
    match issuer.list("token_endpoint_auth_methods_supported") {
        listed if listed.is_empty() => method == ClientAuthMethod::Basic,
        listed => listed.iter().any(|name| name == method_name(method)),
    }
}

/// Builds the registration, and discovers what the profile leaves open. Discovery is skipped if the
/// profile names the client or where to register one, the token endpoint, and the endpoint at which
/// the flow starts (`has_start_url`). The client id stays empty if we have yet to register.
pub fn discover_registration(
    client: &OAuthClient,
    has_start_url: bool,
    confirm: ConfirmIssuer<'_>,
) -> Result<(Registration, Metadata)> {
    let oauth = &client.oauth;
    let known = client.registration().unwrap_or_default();
    let named_client = oauth.client_id.clone().or(oauth.client_metadata_url.clone());
    if let Some(token_url) = oauth.token_url.clone()
        && has_start_url
        && (named_client.is_some() || oauth.registration_url.is_some())
    {
        let client_id = named_client.unwrap_or_default();
        let registration = Registration { client_id, token_url, ..Registration::default() };
        return Ok((registration, Metadata::default()));
    }
    let (challenge, configured) = (client.store.challenge(&client.server), oauth.issuer.as_deref());
    let published = discover(&client.http, &challenge, configured, &known.listed_issuer)?;
    let (metadata, listed) = (&published.issuer, &published.listed_issuer);
    let issuer = metadata.text("issuer");
    // Compare where the metadata was found, since any metadata can claim the known issuer's name.
    let is_known = is_same_issuer(&known.listed_issuer, listed);
    if oauth.client_id.is_some() && !known.listed_issuer.is_empty() && !is_known {
        return Err(Error::new(format!(
            "the server now names the issuer {}, but the profile's client belongs to {}; if \
                 that change is expected, first {}",
            excerpt(listed, &[]),
            excerpt(&known.listed_issuer, &[]),
            client.command_advice("logout")
        )));
    }
    let was_accepted = is_known && is_same_issuer(&known.issuer, &issuer);
    issuer::check(listed, &issuer, configured, was_accepted, confirm)?;
    if let Some(configured) = &oauth.authorize_url {
        endpoint(client, Some(configured), metadata, "authorization_endpoint")?;
    }
    let document = oauth.client_metadata_url.clone();
    let document = document.filter(|_| metadata.is_true("client_id_metadata_document_supported"));
    let registration = Registration {
        token_url: endpoint(client, oauth.token_url.as_ref(), metadata, "token_endpoint")?,
        client_id: oauth.client_id.clone().or(document).unwrap_or_default(),
        issuer,
        listed_issuer: listed.clone(),
        resource: published.resource.text("resource"),
        revocation_url: endpoint(client, None, metadata, "revocation_endpoint").unwrap_or_default(),
        method: METHODS.into_iter().find(|method| supports(metadata, *method)),
        ..Registration::default()
    };
    Ok((registration, published))
}

/// Returns the profile's endpoint, or else the published one. If both exist, their origins must
/// agree, so that one provider's code or secret cannot reach another.
pub fn endpoint(
    client: &OAuthClient,
    configured: Option<&String>,
    metadata: &Fields,
    name: &str,
) -> Result<String> {
    let published = metadata.text(name);
    match configured {
        Some(url) if metadata.get("issuer").is_none() => Ok(url.clone()),
        Some(url) if origin_of(url) == origin_of(&published) => Ok(url.clone()),
        Some(url) => Err(Error::new(format!(
            "the profile's {name} is at {}, but the server's issuer has another; name all \
                 endpoints and the `clientId` in `auth.oauth2`, or no endpoint",
            origin_of(url)
        ))),
        None if published.is_empty() => {
            Err(Error::new(format!("the issuer's metadata has no `{name}`")))
        }
        None => Ok(client.http.check_url(name, &published)?.uri().to_string()),
    }
}

/// Registers a client (RFC 7591). Each login registers again, because its port or scopes may be
/// new, and an issuer that has forgotten a client tells only the browser.
pub fn register(
    client: &OAuthClient,
    registration: &mut Registration,
    metadata: &Fields,
    grant_type: &str,
    redirect_uri: Option<&str>,
) -> Result<()> {
    let with_advice = |cause: Error| {
        Error::new(format!(
            "cannot register: {cause}; {MANUAL_SETUP}, or name another endpoint there as `registrationUrl`"
        ))
    };
    let url = match &client.oauth.registration_url {
        Some(url) => url.clone(),
        None => endpoint(client, None, metadata, "registration_endpoint").map_err(with_advice)?,
    };
    let method = registration.method.filter(|_| !supports(metadata, ClientAuthMethod::None));
    let method = client.oauth.client_auth_method.or(method);
    let mut members = vec![
        ("client_name", quote("mcp-guardian")),
        ("software_version", quote(VERSION)),
        ("application_type", quote("native")),
        ("grant_types", array(&[grant_type.into(), "refresh_token".into()])),
        ("response_types", array(redirect_uri.map(|_| "code".into()).as_slice())),
        ("redirect_uris", array(redirect_uri.map(String::from).as_slice())),
        ("token_endpoint_auth_method", quote(method.map_or("none", method_name))),
    ];
    if !registration.scope.is_empty() {
        members.push(("scope", quote(&registration.scope)));
    }
    let response = client.http.post(&url, &[("content-type", JSON)], &object(&members))?;
    if !response.has("client_id") {
        return Err(with_advice(response.failure("client id", &[])));
    }
    registration.client_id = response.fields.text("client_id");
    registration.client_secret = response.fields.text("client_secret");
    secrets::remember(&registration.client_secret);
    let granted = method_named(&response.fields.text("token_endpoint_auth_method"));
    // Basic is also the default of a registration (RFC 7591, section 2).
    registration.method = granted.or(registration.method).or(Some(ClientAuthMethod::Basic));
    Ok(())
}
