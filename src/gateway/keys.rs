//! The agents' key, the operator's key, and the tokens that a browser gets in place of the
//! operator's key.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;

use crate::base::crypto::{random_hex, same_secret};
use crate::base::text::BOM;
use crate::base::{Context, Error, Result, files, lock};
use crate::config::{Home, file_text};

const MIN_KEY_CHARACTERS: usize = 16;
const LINK_LIFETIME_MS: u64 = 60 * 60 * 1000;
const TOKEN_LIFETIME_MS: u64 = 24 * 60 * 60 * 1000;
/// The limit on signed-in browsers. A further sign-in revokes the oldest token.
const MAX_TOKENS: usize = 64;

pub struct Keys {
    pub gateway: String,
    pub operator: String,
    link: Mutex<Option<Token>>,
    tokens: Mutex<VecDeque<Token>>,
}

/// A token or a sign-in code. It is kept only in memory, so it is useless to a program that later
/// listens on our port.
struct Token {
    secret: String,
    expires_ms: u64,
}

impl Token {
    fn new(expires_ms: u64) -> Result<Self> {
        Ok(Self { secret: random_hex::<24>()?, expires_ms })
    }

    fn admits(&self, presented: &str, now_ms: u64) -> bool {
        same(&self.secret, presented) && now_ms < self.expires_ms
    }
}

impl Keys {
    /// Loads the keys, and creates those that do not exist yet.
    pub fn open(home: &Home) -> Result<Self> {
        let directory = home.keys_dir();
        let gateway = load_or_make(&directory.join("gateway.key"))?;
        let operator = load_or_make(&directory.join("operator.key"))?;
        if gateway == operator {
            return Err(Error::new(format!(
                "gateway.key and operator.key in {} are the same, so an agent could approve its \
                 own calls; delete one to have a new one made",
                directory.display()
            )));
        }
        Ok(Self { gateway, operator, link: Mutex::default(), tokens: Mutex::default() })
    }

    pub fn is_agent(&self, presented: &str) -> bool {
        same(&self.gateway, presented)
    }

    pub fn is_operator(&self, presented: &str, now_ms: u64) -> bool {
        same(&self.operator, presented)
            || lock(&self.tokens).iter().any(|token| token.admits(presented, now_ms))
    }

    pub fn new_link_code(&self, now_ms: u64) -> Result<String> {
        Ok(lock(&self.link).insert(Token::new(now_ms + LINK_LIFETIME_MS)?).secret.clone())
    }

    /// Exchanges the operator's key, or the single-use code of the sign-in link, for a browser
    /// token.
    pub fn sign_in(&self, presented: &str, now_ms: u64) -> Result<Option<String>> {
        let by_link = lock(&self.link).take_if(|link| link.admits(presented, now_ms));
        if by_link.is_none() && !same(&self.operator, presented) {
            return Ok(None);
        }
        let token = Token::new(now_ms + TOKEN_LIFETIME_MS)?;
        let secret = token.secret.clone();
        let mut tokens = lock(&self.tokens);
        tokens.truncate(MAX_TOKENS - 1);
        tokens.push_front(token);
        Ok(Some(secret))
    }

    pub fn sign_out(&self, presented: &str) {
        lock(&self.tokens).retain(|token| !same(&token.secret, presented));
    }
}

fn same(secret: &str, presented: &str) -> bool {
    same_secret(secret.as_bytes(), presented.as_bytes())
}

fn load_or_make(file: &Path) -> Result<String> {
    if !file.exists() {
        files::create_once(file, format!("{}\n", random_hex::<32>()?).as_bytes())
            .cannot("write", file)?;
    }
    let key = file_text(file)?.trim_start_matches(BOM).trim().to_owned();
    if key.len() < MIN_KEY_CHARACTERS || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::new(format!(
            "{} must hold one line of at least {MIN_KEY_CHARACTERS} ASCII characters without \
             spaces; delete it to have a new key made",
            file.display()
        )));
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_tokens_expire() {
        let (gateway, operator) = ("g".to_owned(), "o".to_owned());
        let keys = Keys { gateway, operator, link: Mutex::default(), tokens: Mutex::default() };
        let code = keys.new_link_code(0).unwrap();
        assert_eq!(keys.sign_in(&code, LINK_LIFETIME_MS).unwrap(), None);
        let token = keys.sign_in(&code, 0).unwrap().unwrap();
        assert!(keys.is_operator(&token, TOKEN_LIFETIME_MS - 1));
        assert!(!keys.is_operator(&token, TOKEN_LIFETIME_MS));
        assert_eq!(keys.sign_in(&token, 0).unwrap(), None);
    }
}
