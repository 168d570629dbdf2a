//! The `Authorization` header of a running relay.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use super::account::Account;
use super::challenge::Challenge;
use super::store::Tokens;
use super::{command, grant};
use crate::base::clock::unix_ms;
use crate::base::{Context, Error, Result, lock};
use crate::config::{Auth, OAuthFlow, Remote, Settings, TokenCommand};
use crate::http::client::HttpClient;

/// How soon a relay notices a `login` or `logout`.
const REREAD_MS: u64 = 1000;
/// How long to wait before retrying an early renewal that failed while the old token is still
/// valid.
const RETRY_MS: u64 = 5000;

pub struct Credentials {
    account: Account,
    source: Source,
    cache: Mutex<Cache>,
    /// Held during a renewal. It keeps the last failure, and when that happened.
    renewal: Mutex<Option<(Instant, Error)>>,
}

enum Source {
    /// Without an `auth` block, the server may need no token at all.
    Login {
        is_required: bool,
    },
    ClientCredentials,
    Command(TokenCommand),
}

#[derive(Default)]
struct Cache {
    tokens: Option<Tokens>,
    /// When this cache entry may be used. The range has a start, so that setting the clock back
    /// invalidates it.
    valid_ms: Range<u64>,
}

impl Credentials {
    /// Chooses the source of tokens. It reads no file and sends nothing.
    pub fn new(settings: &Settings, remote: &Remote, client: HttpClient) -> Result<Self> {
        let source = match &remote.auth {
            Auth::Unconfigured => Source::Login { is_required: false },
            Auth::OAuth2(oauth) => match oauth.flow {
                OAuthFlow::AuthorizationCode => Source::Login { is_required: true },
                OAuthFlow::ClientCredentials => Source::ClientCredentials,
            },
            Auth::TokenCommand(command) => Source::Command(command.clone()),
        };
        let account = Account::new(settings, remote, client)?;
        Ok(Self { account, source, cache: Mutex::default(), renewal: Mutex::default() })
    }

    /// Returns the `Authorization` value, which replaces a static one. A token is renewed before it
    /// expires.
    pub fn authorization(&self) -> Result<Option<String>> {
        let now_ms = unix_ms();
        let cache = lock(&self.cache);
        // While one thread renews a token that is still valid, the others use it without waiting.
        let is_usable =
            |tokens: &Tokens| !tokens.has_expired(now_ms) && self.renewal.try_lock().is_err();
        if cache.valid_ms.contains(&now_ms) || cache.tokens.as_ref().is_some_and(is_usable) {
            return Ok(cache.tokens.as_ref().map(Tokens::header));
        }
        drop(cache);
        self.update(None)
    }

    /// Handles status 401, or 403 with a challenge. `Ok` means that the request should be retried
    /// once. The token may be the same, because an issuer can renew one without changing it.
    pub fn rejected(&self, sent: Option<&str>, status: u16, challenge: &Challenge) -> Result<()> {
        let refusal = || self.refusal(status, challenge);
        let is_token_invalid =
            status == 401 && !challenge.wants_more_scope() || challenge.error == "invalid_token";
        match self.update(sent.filter(|_| is_token_invalid)) {
            Ok(Some(header)) if is_token_invalid || Some(header.as_str()) != sent => Ok(()),
            Ok(_) => Err(refusal()),
            Err(cause) => {
                // Store the challenge all the same, because the next login needs it.
                refusal();
                Err(cause)
            }
        }
    }

    /// Builds the error for a 401 or 403 that will not be retried, and stores the challenge for the
    /// next login.
    pub fn refusal(&self, status: u16, challenge: &Challenge) -> Error {
        let mut challenge = challenge.clone();
        challenge.description = self.account.client.scanner.redact(&challenge.description).into();
        let token = lock(&self.cache).tokens.as_ref().map(|tokens| tokens.access.clone());
        let http = &self.account.client.http;
        let explanation = challenge.explanation(token.as_deref().unwrap_or_default());
        let cause =
            format!("{} refused the request (HTTP {status}{explanation})", http.server.origin());
        let has_static = http.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        let remedy = match (&self.source, token) {
            (Source::Command(_), _) => "check the token that `auth.tokenCommand` prints",
            (Source::ClientCredentials, _) => "check the client's rights, and `auth.oauth2.scopes`",
            (_, None) if has_static => "check the Authorization header in `upstream.headers`",
            (_, Some(_)) => return self.account.store_challenge(challenge, cause),
            (_, None) => {
                let cause = format!("{cause}: {}", self.account.client.missing_login_reason());
                return self.account.store_challenge(challenge, cause);
            }
        };
        Error::new(format!("{cause}; {remedy}"))
    }

    /// Brings the cache up to date. `rejected_header` is a value that the server no longer accepts.
    fn update(&self, rejected_header: Option<&str>) -> Result<Option<String>> {
        let arrived = Instant::now();
        let mut failure = lock(&self.renewal);
        // Threads that waited for a renewal which failed return its error, and do not each try
        // again.
        if let Some((_, error)) = failure.as_ref().filter(|(when, _)| *when > arrived) {
            return Err(error.clone());
        }
        let cache = self.look_up(rejected_header);
        if let Err(error) = &cache {
            *failure = Some((Instant::now(), error.clone()));
        }
        let cache = cache?;
        let header = cache.tokens.as_ref().map(Tokens::header);
        *lock(&self.cache) = cache;
        Ok(header)
    }

    fn look_up(&self, rejected_header: Option<&str>) -> Result<Cache> {
        let held = match self.source {
            Source::Login { .. } => self.account.tokens()?,
            _ => lock(&self.cache).tokens.clone(),
        };
        let usable =
            held.clone().filter(|tokens| Some(tokens.header().as_str()) != rejected_header);
        if usable.as_ref().is_some_and(|tokens| !tokens.is_due(unix_ms())) {
            return Ok(Cache::new(usable));
        }
        let renewed = match (&self.source, &held) {
            (Source::Login { .. }, Some(old)) => self.account.renew(old),
            (Source::Login { is_required: false }, None) => return Ok(Cache::new(None)),
            (Source::Login { is_required: true }, None) => {
                *lock(&self.cache) = Cache::default();
                Err(self.account.client.needs_login(self.account.client.missing_login_reason()))
            }
            (Source::Command(command), _) => command::run(command),
            (Source::ClientCredentials, _) => grant::client_credentials(&self.account.client)
                .context(|| "`auth.oauth2` yields no token"),
        };
        match (renewed, usable) {
            (Err(_), Some(tokens)) if !tokens.has_expired(unix_ms()) => {
                let valid_ms = period(RETRY_MS, tokens.expires_at.saturating_mul(1000));
                Ok(Cache { tokens: Some(tokens), valid_ms })
            }
            (renewed, _) => Ok(Cache::new(Some(renewed?))),
        }
    }
}

impl Cache {
    fn new(tokens: Option<Tokens>) -> Self {
        let renew_at_ms = tokens.as_ref().map_or(0, |tokens| tokens.renew_at_ms);
        Self { tokens, valid_ms: period(REREAD_MS, renew_at_ms) }
    }
}

/// Returns the range from now for `length_ms`, cut off at `end_ms` unless that is zero.
fn period(length_ms: u64, end_ms: u64) -> Range<u64> {
    let now_ms = unix_ms();
    now_ms..(now_ms + length_ms).min(if end_ms == 0 { u64::MAX } else { end_ms })
}
