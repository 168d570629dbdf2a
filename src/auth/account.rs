//! The stored login for one remote server: starting, refreshing and ending it.

use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use super::challenge::{Challenge, scope_union};
use super::client::OAuthClient;
use super::grant;
use super::issuer::ConfirmIssuer;
use super::login::{self, CodeLogin, DeviceLogin};
use super::store::Tokens;
use crate::base::clock::unix_ms;
use crate::base::{Error, Result, lock, warn};
use crate::config::{Remote, Settings};
use crate::http::client::HttpClient;

/// Every refresh in progress holds a read lock on this.
static REFRESHES: RwLock<()> = RwLock::new(());
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Waits for refreshes in progress, and blocks new ones. Call it before the process exits: an
/// issuer sends a rotated refresh token only once, so exiting before it is saved ends the login.
pub fn finish_refreshes() {
    let started = Instant::now();
    while started.elapsed() < EXIT_TIMEOUT {
        if let Ok(exclusive) = REFRESHES.try_write() {
            return std::mem::forget(exclusive);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub struct Account {
    pub(super) client: OAuthClient,
    /// The tokens on disk, and the refreshed ones that could not be saved. The refresh token on
    /// disk may no longer be valid, so the new ones must not be lost.
    unsaved: Mutex<Option<(Tokens, Tokens)>>,
}

impl Account {
    pub fn new(settings: &Settings, remote: &Remote, http: HttpClient) -> Result<Self> {
        Ok(Self { client: OAuthClient::new(settings, remote, http)?, unsaved: Mutex::default() })
    }

    pub fn begin_code_login<'a>(
        &'a self,
        redirect_uri: &'a str,
        confirm: ConfirmIssuer<'_>,
    ) -> Result<CodeLogin<'a>> {
        login::begin_code_login(&self.client, redirect_uri, confirm)
    }

    pub fn begin_device_login(&self, confirm: ConfirmIssuer<'_>) -> Result<DeviceLogin<'_>> {
        login::begin_device_login(&self.client, confirm)
    }

    /// Returns the stored tokens, if they belong to this server.
    pub(super) fn tokens(&self) -> Result<Option<Tokens>> {
        let unreadable = |cause| {
            Error::new(format!("{cause}; if that lasts, {}", self.client.command_advice("login")))
        };
        let stored = self.client.store.tokens().map_err(unreadable)?;
        let needs_saving =
            |tokens: &Tokens| tokens.server.is_empty() || lock(&self.unsaved).is_some();
        if stored.as_ref().is_some_and(needs_saving) {
            let _lock = self.client.store.lock()?;
            return self.tokens_under_lock();
        }
        Ok(stored.filter(|tokens| tokens.server == self.client.server))
    }

    fn tokens_under_lock(&self) -> Result<Option<Tokens>> {
        let Some(stored) = self.client.store.tokens()? else { return Ok(None) };
        let unsaved = lock(&self.unsaved).take().filter(|(old, _)| *old == stored);
        let tokens = match unsaved {
            Some((_, new)) => new,
            // The Go tool's file names no server, so bind its tokens to the first server that uses
            // them.
            None if stored.server.is_empty() => {
                Tokens { server: self.client.server.clone(), ..stored.clone() }
            }
            None => return Ok(Some(stored).filter(|tokens| tokens.server == self.client.server)),
        };
        let _ = self.replace(stored, &tokens);
        Ok(Some(tokens))
    }

    fn replace(&self, stored: Tokens, new: &Tokens) -> Result<()> {
        let saved = self.client.store.save_tokens(new);
        if saved.is_err() {
            *lock(&self.unsaved) = Some((stored, new.clone()));
        }
        saved
    }

    /// Refreshes `old`, unless another process did so while we waited for the lock.
    pub(super) fn renew(&self, old: &Tokens) -> Result<Tokens> {
        let _lock = self.client.store.lock()?;
        let current = self
            .tokens_under_lock()?
            .ok_or_else(|| self.client.needs_login(self.client.missing_login_reason()))?;
        if current != *old && !current.is_due(unix_ms()) {
            return Ok(current);
        }
        if current.refresh.is_empty() {
            return Err(self
                .client
                .needs_login("the server rejected the token, which cannot be refreshed"));
        }
        let _in_progress = REFRESHES.read();
        let new = grant::refresh(&self.client, &current)?;
        let stored = lock(&self.unsaved).take().map_or(current, |(stored, _)| stored);
        if let Err(cause) = self.replace(stored, &new) {
            warn(format!(
                "{cause}; only this process has the refreshed login until it can be saved"
            ));
        }
        Ok(new)
    }

    /// Stores the server's challenge for the next `login`, and returns the error that asks the user
    /// to log in.
    pub(super) fn store_challenge(&self, mut challenge: Challenge, cause: String) -> Error {
        let stored_challenge = self.client.store.challenge(&self.client.server);
        if challenge.wants_more_scope() {
            let login =
                self.client.registration().ok().filter(|_| matches!(self.tokens(), Ok(Some(_))));
            let asked = scope_union(&[&login.unwrap_or_default().scope]);
            if !challenge.scope.is_empty() && scope_union(&[&asked, &challenge.scope]) == asked {
                return Error::new(format!(
                    "{cause}; the last login already asked for that scope, so whoever runs the \
                     server must grant it to this account"
                ));
            }
            challenge.scope = scope_union(&[&asked, &stored_challenge.scope, &challenge.scope]);
        } else if stored_challenge.wants_more_scope() {
            return self.client.needs_login(cause);
        } else {
            challenge.error = "invalid_token".into();
        }
        challenge.description.clear();
        // The address may repeat a secret of the server's URL. `login` can ask for it again.
        if self.client.scanner.redact(&challenge.resource_metadata) != challenge.resource_metadata {
            challenge.resource_metadata.clear();
        }
        if challenge != stored_challenge {
            self.client.store.save_challenge(&self.client.server, &challenge).unwrap_or_else(warn);
        }
        self.client.needs_login(cause)
    }

    /// Deletes the login, and then asks the issuer to revoke it. Returns `None` if there was no
    /// login, and otherwise whether the issuer revoked it.
    pub fn log_out(&self) -> Result<Option<Result<bool>>> {
        if !self.client.store.dir.is_dir() {
            return Ok(None);
        }
        let lock = self.client.store.lock()?;
        let held = (self.client.registration(), self.client.store.tokens());
        let had_tokens = self.client.store.delete_all()?;
        drop(lock);
        Ok(had_tokens.then(|| match held {
            (Ok(registration), Ok(Some(tokens))) => {
                grant::revoke(&self.client, &registration, &tokens)
            }
            _ => Ok(false),
        }))
    }
}
