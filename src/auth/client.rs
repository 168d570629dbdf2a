//! The OAuth client for one remote server: its settings, its files and its way to the network.

use super::challenge::scope_union;
use super::discovery::Published;
use super::registration::Registration;
use super::store::Store;
use super::web::{Web, canonical, origin_of};
use crate::base::{Error, Result, crypto, variable};
use crate::config::{Auth, OAuth2, Remote, Settings};
use crate::http::client::{Client, Url};
use crate::secrets::{REDACTED, Scanner};

pub struct OAuthClient {
    pub web: Web,
    pub store: Store,
    /// All empty if the profile has no `auth.oauth2`.
    pub oauth: OAuth2,
    /// Stands for the server's URL in files, since a path may hold a secret.
    pub server: String,
    login_command: String,
    pub scanner: Scanner,
}

impl OAuthClient {
    pub fn new(settings: &Settings, remote: &Remote, client: Client) -> Result<Self> {
        let url = Url::parse(&remote.url)?;
        let digest = crypto::short_hash(canonical(&url).trim_end_matches('/').as_bytes(), 16);
        Ok(Self {
            server: format!("{}#{digest}", url.origin()),
            web: Web { client, server: url, headers: remote.headers.clone() },
            store: Store { dir: settings.state_dir.clone() },
            oauth: match &remote.auth {
                Auth::OAuth2(oauth) => (**oauth).clone(),
                _ => OAuth2::default(),
            },
            login_command: settings.login_command.clone(),
            scanner: Scanner::new(&settings.secrets),
        })
    }

    /// How to run `login` or `logout` so that it finds this server's files.
    pub fn how_to(&self, verb: &str) -> String {
        // The agent reads our errors, and the server's URL may hold a key.
        let command =
            self.scanner.redact(&self.login_command).replacen(" login ", &format!(" {verb} "), 1);
        let mut advice = format!("run `{command}`");
        if command.contains(REDACTED) {
            advice += " with the whole URL";
        }
        // A client's configuration may set this for us, and not for the user's terminal.
        if let Some(home) = variable("MCP_GUARDIAN_HOME") {
            advice += &format!(" (MCP_GUARDIAN_HOME is {})", home.display());
        }
        advice
    }

    pub fn needs_login(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("{cause}; login is needed: {}, then try again", self.how_to("login")))
    }

    pub fn why_no_login(&self) -> &'static str {
        match self.store.tokens() {
            Ok(Some(_)) => "the stored login is for another URL, and is not sent to this one",
            _ => "no login is stored for this server",
        }
    }

    /// The stored registration, as far as it agrees with the profile, which wins.
    pub fn registration(&self) -> Result<Registration> {
        let mut registration = self.store.registration()?;
        if let Some(id) = self.oauth.client_id.clone().filter(|id| *id != registration.client_id) {
            registration = Registration { client_id: id, ..Registration::default() };
        }
        if let Some(url) = self.oauth.token_url.clone() {
            if origin_of(&url) != origin_of(&registration.token_url) {
                registration.revocation_url.clear();
                registration.client_secret.clear();
            }
            registration.token_url = url;
        }
        Ok(registration)
    }

    /// The profile's scopes, else those that the server demands, else those that it offers.
    pub fn basic_scope(&self, published: &Published) -> String {
        let choices = [
            self.oauth.scopes.join(" "),
            published.challenge.scope.clone(),
            self.store.challenge(&self.server).scope,
            published.resource.list("scopes_supported").join(" "),
        ];
        scope_union(&[choices.iter().find(|scope| !scope.is_empty()).map_or("", String::as_str)])
    }
}
