//! The redirect with which the browser comes back (RFC 6749 section 4.1.2, RFC 9207).

use super::excerpt::excerpt;
use super::fields::Fields;
use crate::base::crypto::same_secret;
use crate::base::{Error, Result};

pub struct ExpectedRedirect {
    pub state: String,
    /// The issuer that `iss` must name. It is empty if the profile names the endpoints and no
    /// issuer.
    pub issuer: String,
    pub requires_iss: bool,
}

impl ExpectedRedirect {
    /// Extracts and checks the authorization code of a redirect, which may be a whole URL or only
    /// its query. Returns `None` if the text is not a redirect.
    pub fn code_in(&self, redirect: &str) -> Option<Result<String>> {
        let redirect = redirect.trim().trim_matches(['"', '\'', '<', '>']);
        let redirect = redirect.split('#').next()?;
        let query = match redirect.split_once('?') {
            Some((address, query)) if !address.contains('=') => query,
            _ => redirect,
        };
        let Some(fields) = Fields::from_form(query) else {
            return Some(Err(Error::new("the redirect repeats a parameter")));
        };
        fields.get("code").or(fields.get("error")).map(|_| self.check(&fields))
    }

    fn check(&self, fields: &Fields) -> Result<String> {
        if !same_secret(fields.text("state").as_bytes(), self.state.as_bytes()) {
            return Err(Error::new(
                "the redirect's `state` is not this login's; close older login tabs and try again",
            ));
        }
        let is_checked = self.requires_iss || fields.get("iss").is_some();
        if is_checked && !self.issuer.is_empty() && fields.text("iss") != self.issuer {
            return Err(Error::new(format!(
                "the redirect's `iss` does not name the issuer {}, so it cannot be trusted",
                excerpt(&self.issuer, &[])
            )));
        }
        let code = fields.text("code");
        if code.is_empty() || fields.get("error").is_some() {
            let details = format!("{} {}", fields.text("error"), fields.text("error_description"));
            return Err(Error::new(format!(
                "the provider refused: {}",
                excerpt(&details, &[&code])
            )));
        }
        Ok(code)
    }
}
