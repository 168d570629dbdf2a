//! Our standing with one remote server: its profile, and the login that is stored for it.

use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use super::challenge::{Challenge, scope_union};
use super::discovery::Published;
use super::store::{Store, Tokens};
use super::web::{Web, canonical};
use crate::base::clock::unix_ms;
use crate::base::{Error, Result, crypto, lock, variable, warn};
use crate::config::{Auth, OAuth2, Remote, Settings};
use crate::http::client::{Client, Url};
use crate::secrets::{REDACTED, Scanner};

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
    pub(super) web: Web,
    pub(super) store: Store,
    /// All empty if the profile has no `auth.oauth2`.
    pub(super) oauth: OAuth2,
    /// Stands for the server's URL in files, since a path may hold a secret.
    pub(super) server: String,
    login_command: String,
    pub(super) scanner: Scanner,
    /// The stored tokens, and their successors that the disk would not take. The stored
    /// refresh token may be spent, so these must not be lost.
    unsaved: Mutex<Option<(Tokens, Tokens)>>,
}

impl Account {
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
            unsaved: Mutex::default(),
        })
    }

    /// How to run `login` or `logout` so that it finds this server's files.
    pub(super) fn how_to(&self, verb: &str) -> String {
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

    pub(super) fn needs_login(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("{cause}; login is needed: {}, then try again", self.how_to("login")))
    }

    pub(super) fn why_no_login(&self) -> &'static str {
        match self.store.tokens() {
            Ok(Some(_)) => "the stored login is for another URL, and is not sent to this one",
            _ => "no login is stored for this server",
        }
    }

    /// The stored tokens, if they are this server's.
    pub(super) fn tokens(&self) -> Result<Option<Tokens>> {
        let unreadable =
            |cause| Error::new(format!("{cause}; if that lasts, {}", self.how_to("login")));
        let stored = self.store.tokens().map_err(unreadable)?;
        let has_work = |tokens: &Tokens| tokens.server.is_empty() || lock(&self.unsaved).is_some();
        if stored.as_ref().is_some_and(has_work) {
            let _lock = self.store.lock()?;
            return self.tokens_under_lock();
        }
        Ok(stored.filter(|tokens| tokens.server == self.server))
    }

    fn tokens_under_lock(&self) -> Result<Option<Tokens>> {
        let Some(stored) = self.store.tokens()? else { return Ok(None) };
        let unsaved = lock(&self.unsaved).take().filter(|(old, _)| *old == stored);
        let tokens = match unsaved {
            Some((_, new)) => new,
            // The Go tool names no server, so its tokens belong to the first that they are used for.
            None if stored.server.is_empty() => {
                Tokens { server: self.server.clone(), ..stored.clone() }
            }
            None => return Ok(Some(stored).filter(|tokens| tokens.server == self.server)),
        };
        let _ = self.replace(stored, &tokens);
        Ok(Some(tokens))
    }

    fn replace(&self, stored: Tokens, new: &Tokens) -> Result<()> {
        self.store
            .save_tokens(new)
            .inspect_err(|_| *lock(&self.unsaved) = Some((stored, new.clone())))
    }

    /// The successors of `old`. Another process may have got them while we waited for the lock.
    pub(super) fn renew(&self, old: &Tokens) -> Result<Tokens> {
        let _lock = self.store.lock()?;
        let current =
            self.tokens_under_lock()?.ok_or_else(|| self.needs_login(self.why_no_login()))?;
        if current != *old && !current.is_due(unix_ms()) {
            return Ok(current);
        }
        if current.refresh.is_empty() {
            return Err(
                self.needs_login("the server rejected the token, which cannot be refreshed")
            );
        }
        let _under_way = REFRESHES.read();
        let new = self.refresh(&current)?;
        let stored = lock(&self.unsaved).take().map_or(current, |(stored, _)| stored);
        if let Err(cause) = self.replace(stored, &new) {
            warn(format!(
                "{cause}; only this process has the refreshed login until it can be saved"
            ));
        }
        Ok(new)
    }

    /// The profile's scopes, else those that the server demands, else those that it offers.
    pub(super) fn basic_scope(&self, published: &Published) -> String {
        let choices = [
            self.oauth.scopes.join(" "),
            published.challenge.scope.clone(),
            self.store.challenge(&self.server).scope,
            published.resource.list("scopes_supported").join(" "),
        ];
        scope_union(&[choices.iter().find(|scope| !scope.is_empty()).map_or("", String::as_str)])
    }

    /// Leaves word of a refusal for the next `login`, and returns the error that asks for one.
    pub(super) fn note(&self, mut challenge: Challenge, cause: String) -> Error {
        let noted = self.store.challenge(&self.server);
        if challenge.wants_more_scope() {
            let login = self.registration().ok().filter(|_| matches!(self.tokens(), Ok(Some(_))));
            let asked = scope_union(&[&login.unwrap_or_default().scope]);
            if !challenge.scope.is_empty() && scope_union(&[&asked, &challenge.scope]) == asked {
                return Error::new(format!(
                    "{cause}; the last login already asked for that scope, so whoever runs the \
                     server must grant it to this account"
                ));
            }
            challenge.scope = scope_union(&[&asked, &noted.scope, &challenge.scope]);
        } else if noted.wants_more_scope() {
            return self.needs_login(cause);
        } else {
            challenge.error = "invalid_token".into();
        }
        challenge.description.clear();
        // The address may repeat a secret of the server's URL. `login` can ask for it again.
        if self.scanner.redact(&challenge.resource_metadata) != challenge.resource_metadata {
            challenge.resource_metadata.clear();
        }
        if challenge != noted {
            self.store.save_challenge(&self.server, &challenge).unwrap_or_else(warn);
        }
        self.needs_login(cause)
    }

    /// Deletes the login, and then asks the issuer to revoke it. `None` if there was no login,
    /// else whether the issuer did.
    pub fn log_out(&self) -> Result<Option<Result<bool>>> {
        if !self.store.dir.is_dir() {
            return Ok(None);
        }
        let lock = self.store.lock()?;
        let held = (self.registration(), self.store.tokens());
        let had_tokens = self.store.forget_all()?;
        drop(lock);
        Ok(had_tokens.then(|| match held {
            (Ok(registration), Ok(Some(tokens))) => self.revoke(&registration, &tokens),
            _ => Ok(false),
        }))
    }
}
