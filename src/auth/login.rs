//! The two ways in which a person logs in: by authorization code, and by device code.

use std::time::{Duration, Instant};

use super::account::Account;
use super::callback::Expected;
use super::challenge::scope_union;
use super::discovery::Published;
use super::fields::{Fields, form};
use super::registration::Registration;
use super::store::Tokens;
use super::web::Answer;
use crate::base::encoding::base64_url;
use crate::base::{Context, Error, Result, crypto};
use crate::http::client::Url;

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const MAX_DEVICE_WAIT_SECONDS: u64 = 1800;
/// The default pause between polls, and what `slow_down` adds to it (RFC 8628).
const POLL_SECONDS: u64 = 5;

pub struct CodeLogin<'a> {
    /// For the browser. It is http or https.
    pub url: String,
    pub expected: Expected,
    account: &'a Account,
    registration: Registration,
    redirect_uri: &'a str,
    verifier: String,
}

pub struct DeviceLogin<'a> {
    /// Where the person enters `user_code`.
    pub url: String,
    pub user_code: String,
    account: &'a Account,
    registration: Registration,
    grant: Fields,
}

impl Account {
    pub fn begin_code_login<'a>(&'a self, redirect_uri: &'a str) -> Result<CodeLogin<'a>> {
        let configured = self.oauth.authorize_url.as_ref();
        let (mut registration, published) = self.locate(configured.is_some())?;
        let metadata = &published.issuer;
        registration.authorize_url =
            self.endpoint(configured, metadata, "authorization_endpoint")?;
        if !registration.issuer.is_empty()
            && !metadata.lists("code_challenge_methods_supported", "S256")
        {
            return Err(Error::new(
                "the issuer does not declare PKCE with S256; if it supports that all the same, name \
                 its `authorizeUrl`, `tokenUrl` and a `clientId` in the profile's `auth.oauth2`",
            ));
        }
        registration.scope = self.login_scope(&published);
        if registration.client_id.is_empty() {
            self.register(&mut registration, metadata, "authorization_code", Some(redirect_uri))?;
        }
        let verifier = base64_url(&crypto::random::<32>()?);
        let state = base64_url(&crypto::random::<16>()?);
        let query = form(&self.with_extras(vec![
            ("response_type", "code"),
            ("client_id", &registration.client_id),
            ("redirect_uri", redirect_uri),
            ("state", &state),
            ("code_challenge", &base64_url(&crypto::sha256(verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
            ("scope", &registration.scope),
            ("resource", &self.resource(&registration)),
        ]));
        let endpoint = Url::parse(&registration.authorize_url).context(|| "bad `authorizeUrl`")?;
        let joint = if endpoint.uri().query().is_some() { '&' } else { '?' };
        let expected = Expected {
            state,
            issuer: registration.issuer.clone(),
            issuer_names_itself: metadata.is_true("authorization_response_iss_parameter_supported"),
        };
        let url = format!("{}{joint}{query}", endpoint.uri());
        Ok(CodeLogin { url, expected, account: self, registration, redirect_uri, verifier })
    }

    pub fn begin_device_login(&self) -> Result<DeviceLogin<'_>> {
        let configured = self.oauth.device_url.as_ref();
        let (mut registration, published) = self.locate(configured.is_some())?;
        let endpoint =
            self.endpoint(configured, &published.issuer, "device_authorization_endpoint");
        let endpoint = endpoint.map_err(|cause| {
            Error::new(format!(
                "{cause}; name the provider's `deviceUrl` in `auth.oauth2`, or use --no-browser"
            ))
        })?;
        registration.scope = self.login_scope(&published);
        if registration.client_id.is_empty() {
            self.register(&mut registration, &published.issuer, DEVICE_GRANT, None)?;
        }
        let resource = self.resource(&registration);
        let parameters =
            self.with_extras(vec![("scope", &registration.scope), ("resource", &resource)]);
        let answer = self.post_as_client(&registration, &endpoint, &parameters)?;
        if !answer.has("device_code") {
            return Err(self.failure(&answer, "device code", &registration, &[]));
        }
        let grant = answer.fields;
        // Google's name for it predates the RFC.
        let name = ["verification_uri_complete", "verification_url"]
            .into_iter()
            .find(|name| !grant.text(name).is_empty());
        let url = grant.text(name.unwrap_or("verification_uri"));
        self.web.vet("verification address", &url)?;
        let user_code = grant.text("user_code");
        Ok(DeviceLogin { url, user_code, account: self, registration, grant })
    }

    fn login_scope(&self, published: &Published) -> String {
        let noted = self.store.challenge(&self.server);
        let step_up = if noted.wants_more_scope() { &noted.scope } else { "" };
        let scope = scope_union(&[&self.basic_scope(published), step_up]);
        // On its own, this scope would displace the issuer's default ones.
        if !scope.is_empty() && published.issuer.lists("scopes_supported", "offline_access") {
            return scope_union(&[&scope, "offline_access"]);
        }
        scope
    }

    /// Nothing is written before this point, so a login that fails leaves the last one whole.
    fn keep(
        &self,
        answer: &Answer,
        registration: &Registration,
        parameters: &[(&str, &str)],
    ) -> Result<Tokens> {
        let tokens = self.tokens_in(answer, registration, parameters)?;
        let _lock = self.store.lock()?;
        self.store.save_registration(registration)?;
        self.store.save_tokens(&tokens)?;
        self.store.forget_challenge()?;
        Ok(tokens)
    }
}

impl CodeLogin<'_> {
    pub fn finish(&self, code: &str) -> Result<Tokens> {
        let Self { account, registration, .. } = self;
        let parameters = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", self.redirect_uri),
            ("code_verifier", &self.verifier),
            ("resource", &account.resource(registration)),
        ];
        let answer = account.request_tokens(registration, &parameters)?;
        account.keep(&answer, registration, &parameters)
    }
}

impl DeviceLogin<'_> {
    /// Polls until the person has answered, or the code has expired.
    pub fn finish(&self) -> Result<Tokens> {
        let Self { account, registration, grant, .. } = self;
        let stated = |name, default| grant.get(name).map_or(default, |_| grant.number(name));
        let life = stated("expires_in", u64::MAX).min(MAX_DEVICE_WAIT_SECONDS);
        let deadline = Instant::now() + Duration::from_secs(life);
        let mut pause = stated("interval", POLL_SECONDS).clamp(1, MAX_DEVICE_WAIT_SECONDS);
        let parameters = [
            ("grant_type", DEVICE_GRANT),
            ("device_code", &grant.text("device_code")),
            ("resource", &account.resource(registration)),
        ];
        let mut last_fault = String::new();
        while Instant::now() + Duration::from_secs(pause) < deadline {
            std::thread::sleep(Duration::from_secs(pause));
            match account.post_as_client(registration, &registration.token_url, &parameters) {
                Ok(answer) if answer.error() == "authorization_pending" => last_fault.clear(),
                Ok(answer) if answer.error() == "slow_down" || answer.is_temporary_failure() => {
                    pause += POLL_SECONDS
                }
                Ok(answer) => return account.keep(&answer, registration, &parameters),
                Err(fault) => (pause, last_fault) = (pause + POLL_SECONDS, format!(" ({fault})")),
            }
        }
        Err(Error::new(format!(
            "the code expired before it was confirmed{last_fault}; log in again"
        )))
    }
}
