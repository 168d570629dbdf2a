//! Our standing with one remote server: its profile, and the login that is stored for it.

use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use super::challenge::{Challenge, scope_union};
use super::client::OAuthClient;
use super::grant;
use super::login::{self, CodeLogin, DeviceLogin};
use super::store::Tokens;
use crate::base::clock::unix_ms;
use crate::base::{Error, Result, lock, warn};
use crate::config::{Remote, Settings};
use crate::http::client::Client;

/// Shared by the refreshes that are under way.
static REFRESHES: RwLock<()> = RwLock::new(());
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// To be called before the process exits. An issuer that has spent a refresh token sends the
/// next one only once, so to leave before it is saved would end the login.
pub fn finish_refreshes() {
    let started = Instant::now();
    while started.elapsed() < EXIT_PATIENCE {
        if let Ok(no_more) = REFRESHES.try_write() {
            return std::mem::forget(no_more);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub struct Account {
    pub(super) client: OAuthClient,
    /// The stored tokens, and their successors that the disk would not take. The stored
    /// refresh token may be spent, so these must not be lost.
    unsaved: Mutex<Option<(Tokens, Tokens)>>,
}

impl Account {
    pub fn new(settings: &Settings, remote: &Remote, http: Client) -> Result<Self> {
        Ok(Self { client: OAuthClient::new(settings, remote, http)?, unsaved: Mutex::default() })
    }

    pub fn begin_code_login<'a>(&'a self, redirect_uri: &'a str) -> Result<CodeLogin<'a>> {
        login::begin_code_login(&self.client, redirect_uri)
    }

    pub fn begin_device_login(&self) -> Result<DeviceLogin<'_>> {
        login::begin_device_login(&self.client)
    }

    /// The stored tokens, if they are this server's.
    pub(super) fn tokens(&self) -> Result<Option<Tokens>> {
        let unreadable =
            |cause| Error::new(format!("{cause}; if that lasts, {}", self.client.how_to("login")));
        let stored = self.client.store.tokens().map_err(unreadable)?;
        let has_work = |tokens: &Tokens| tokens.server.is_empty() || lock(&self.unsaved).is_some();
        if stored.as_ref().is_some_and(has_work) {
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
            // The Go tool names no server, so its tokens belong to the first that they are used for.
            None if stored.server.is_empty() => {
                Tokens { server: self.client.server.clone(), ..stored.clone() }
            }
            None => return Ok(Some(stored).filter(|tokens| tokens.server == self.client.server)),
        };
        let _ = self.replace(stored, &tokens);
        Ok(Some(tokens))
    }

    fn replace(&self, stored: Tokens, new: &Tokens) -> Result<()> {
        self.client
            .store
            .save_tokens(new)
            .inspect_err(|_| *lock(&self.unsaved) = Some((stored, new.clone())))
    }

    /// The successors of `old`. Another process may have got them while we waited for the lock.
    pub(super) fn renew(&self, old: &Tokens) -> Result<Tokens> {
        let _lock = self.client.store.lock()?;
        let current = self
            .tokens_under_lock()?
            .ok_or_else(|| self.client.needs_login(self.client.why_no_login()))?;
        if current != *old && !current.is_due(unix_ms()) {
            return Ok(current);
        }
        if current.refresh.is_empty() {
            return Err(self
                .client
                .needs_login("the server rejected the token, which cannot be refreshed"));
        }
        let _under_way = REFRESHES.read();
        let new = grant::refresh(&self.client, &current)?;
        let stored = lock(&self.unsaved).take().map_or(current, |(stored, _)| stored);
        if let Err(cause) = self.replace(stored, &new) {
            warn(format!(
                "{cause}; only this process has the refreshed login until it can be saved"
            ));
        }
        Ok(new)
    }

    /// Leaves word of a refusal for the next `login`, and returns the error that asks for one.
    pub(super) fn note(&self, mut challenge: Challenge, cause: String) -> Error {
        let noted = self.client.store.challenge(&self.client.server);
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
            challenge.scope = scope_union(&[&asked, &noted.scope, &challenge.scope]);
        } else if noted.wants_more_scope() {
            return self.client.needs_login(cause);
        } else {
            challenge.error = "invalid_token".into();
        }
        challenge.description.clear();
        // The address may repeat a secret of the server's URL. `login` can ask for it again.
        if self.client.scanner.redact(&challenge.resource_metadata) != challenge.resource_metadata {
            challenge.resource_metadata.clear();
        }
        if challenge != noted {
            self.client.store.save_challenge(&self.client.server, &challenge).unwrap_or_else(warn);
        }
        self.client.needs_login(cause)
    }

    /// Deletes the login, and then asks the issuer to revoke it. `None` if there was no login,
    /// else whether the issuer did.
    pub fn log_out(&self) -> Result<Option<Result<bool>>> {
        if !self.client.store.dir.is_dir() {
            return Ok(None);
        }
        let lock = self.client.store.lock()?;
        let held = (self.client.registration(), self.client.store.tokens());
        let had_tokens = self.client.store.forget_all()?;
        drop(lock);
        Ok(had_tokens.then(|| match held {
            (Ok(registration), Ok(Some(tokens))) => {
                grant::revoke(&self.client, &registration, &tokens)
            }
            _ => Ok(false),
        }))
    }
}
