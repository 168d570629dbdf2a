//! Requests to the token endpoint, and others in which the client authenticates.

use std::time::Duration;

use super::client::OAuthClient;
use super::discovery::resource_name;
use super::fields::form;
use super::registration::Registration;
use super::setup;
use super::store::Tokens;
use super::web::{Answer, FORM, origin_of};
use crate::base::clock::unix_ms;
use crate::base::encoding::{base64, percent_encode};
use crate::base::{Error, Result};
use crate::config::ClientAuthMethod;

const PAUSE_BEFORE_SECOND_TRY: Duration = Duration::from_millis(250);
const SECRET_PARAMETERS: &[&str] =
    &["code", "code_verifier", "device_code", "refresh_token", "token"];

type Parameters<'a> = Vec<(&'a str, &'a str)>;

/// `resource` (RFC 8707). A profile may replace it, or empty it for a provider that
/// refuses the parameter.
pub fn resource(client: &OAuthClient, registration: &Registration) -> String {
    let configured = client.oauth.extra_params.get("resource").cloned();
    configured.unwrap_or_else(|| resource_name(&registration.resource, &client.web.server))
}

/// Adds the profile's `extraParams`, which cannot replace one of ours.
pub fn with_extras<'a>(client: &'a OAuthClient, mut parameters: Parameters<'a>) -> Parameters<'a> {
    for (name, value) in &client.oauth.extra_params {
        parameters.retain(|(ours, value)| ours != name || !value.is_empty());
        if parameters.iter().all(|(ours, _)| ours != name) {
            parameters.push((name, value));
        }
    }
    parameters
}

fn secret<'a>(client: &'a OAuthClient, registration: &'a Registration) -> &'a str {
    let configured = client.oauth.client_id.as_ref().and(client.oauth.client_secret.as_ref());
    configured.unwrap_or(&registration.client_secret)
}

pub fn post_as_client(
    client: &OAuthClient,
    registration: &Registration,
    url: &str,
    parameters: &[(&str, &str)],
) -> Result<Answer> {
    let (id, secret) = (registration.client_id.as_str(), secret(client, registration));
    let mut parameters = parameters.to_vec();
    let mut basic = String::new();
    match client.oauth.client_auth_method.or(registration.method) {
        Some(ClientAuthMethod::Basic) if !secret.is_empty() => basic = basic_header(id, secret),
        Some(ClientAuthMethod::None) => parameters.push(("client_id", id)),
        _ => parameters.extend([("client_id", id), ("client_secret", secret)]),
    }
    let headers = [("content-type", FORM), ("authorization", &basic)];
    client.web.post(url, &headers, &form(&parameters))
}

/// Asks once more if the endpoint itself says that it is unavailable.
pub fn request_tokens(
    client: &OAuthClient,
    registration: &Registration,
    parameters: &[(&str, &str)],
) -> Result<Answer> {
    let ask = || post_as_client(client, registration, &registration.token_url, parameters);
    let answer = ask()?;
    if !answer.is_temporary_failure() {
        return Ok(answer);
    }
    std::thread::sleep(PAUSE_BEFORE_SECOND_TRY);
    ask()
}

/// The tokens in the answer to `parameters`, bound to this server and this issuer.
pub fn tokens_in(
    client: &OAuthClient,
    answer: &Answer,
    registration: &Registration,
    parameters: &[(&str, &str)],
) -> Result<Tokens> {
    let tokens = Tokens::issued(&answer.fields, unix_ms()).filter(|_| answer.is_success());
    let tokens =
        tokens.ok_or_else(|| failure(client, answer, "usable token", registration, parameters))?;
    let issued_by = origin_of(&registration.token_url);
    Ok(Tokens { server: client.server.clone(), issued_by, ..tokens })
}

/// The error for an answer, without the secrets that the request held.
pub fn failure(
    client: &OAuthClient,
    answer: &Answer,
    wanted: &str,
    registration: &Registration,
    parameters: &[(&str, &str)],
) -> Error {
    let sent = parameters.iter().filter(|(name, _)| SECRET_PARAMETERS.contains(name));
    let mut secrets = vec![basic_header(&registration.client_id, secret(client, registration))];
    for secret in sent.map(|(_, value)| *value).chain([secret(client, registration)]) {
        secrets.extend([secret.to_owned(), percent_encode(secret)]);
    }
    answer.failure(wanted, &secrets.iter().map(String::as_str).collect::<Vec<_>>())
}

pub fn client_credentials(client: &OAuthClient) -> Result<Tokens> {
    let (registration, published) = setup::locate(client, true)?;
    let scope = client.basic_scope(&published);
    let resource = resource(client, &registration);
    let parameters = with_extras(
        client,
        vec![("grant_type", "client_credentials"), ("scope", &scope), ("resource", &resource)],
    );
    let answer = request_tokens(client, &registration, &parameters)?;
    let tokens = tokens_in(client, &answer, &registration, &parameters)?;
    // From now on, the secret goes to this issuer only.
    if !registration.issuer.is_empty() && client.store.registration().as_ref() != Ok(&registration)
    {
        client.store.save_registration(&registration)?;
    }
    Ok(tokens)
}

pub fn refresh(client: &OAuthClient, old: &Tokens) -> Result<Tokens> {
    let lasting = |cause| client.needs_login(format!("cannot refresh the login: {cause}"));
    let passing = |cause| {
        Error::new(format!(
            "cannot refresh the login for now: {cause}; try again, and if it lasts, {}",
            client.how_to("login")
        ))
    };
    let registration = client.registration().map_err(lasting)?;
    if !may_receive(&registration, old) {
        return Err(lasting(Error::new("its token endpoint has changed, or is not known")));
    }
    let parameters = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &old.refresh),
        ("resource", &resource(client, &registration)),
    ];
    let mut answer = request_tokens(client, &registration, &parameters).map_err(passing)?;
    if answer.error() == "invalid_target" && registration.resource.is_empty() {
        // The Go tool's logins name no resource, and a refresh may not add one.
        answer = request_tokens(client, &registration, &parameters[..2]).map_err(passing)?;
    }
    let mut new = tokens_in(client, &answer, &registration, &parameters).map_err(|cause| {
        if answer.is_temporary_failure() { passing(cause) } else { lasting(cause) }
    })?;
    if new.refresh.is_empty() {
        new.refresh.clone_from(&old.refresh);
    }
    Ok(new)
}

/// RFC 7009. `false` if the issuer offers no revocation.
pub fn revoke(client: &OAuthClient, registration: &Registration, tokens: &Tokens) -> Result<bool> {
    if registration.revocation_url.is_empty() || !may_receive(registration, tokens) {
        return Ok(false);
    }
    let held = [("refresh_token", &tokens.refresh), ("access_token", &tokens.access)];
    // The end of a refresh token is the end of its access tokens.
    let (kind, token) = held[usize::from(tokens.refresh.is_empty())];
    let parameters = [("token", token.as_str()), ("token_type_hint", kind)];
    let answer = post_as_client(client, registration, &registration.revocation_url, &parameters)?;
    if !answer.is_success() {
        return Err(failure(client, &answer, "revocation", registration, &parameters));
    }
    Ok(true)
}

fn may_receive(registration: &Registration, tokens: &Tokens) -> bool {
    let origin = origin_of(&registration.token_url);
    !origin.is_empty() && (tokens.issued_by.is_empty() || tokens.issued_by == origin)
}

/// RFC 6749, section 2.3.1: both parts are form-encoded first.
fn basic_header(id: &str, secret: &str) -> String {
    let pair = format!("{}:{}", percent_encode(id), percent_encode(secret));
    format!("Basic {}", base64(pair.as_bytes()))
}
