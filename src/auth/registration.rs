//! Who we are to an authorization server, and where its endpoints lie.

use crate::config::ClientAuthMethod;

/// What is unknown is empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Registration {
    pub authorize_url: String,
    pub token_url: String,
    pub client_id: String,
    /// Only one that the issuer made up for us. The profile's is never copied.
    pub client_secret: String,
    /// What the login asked for.
    pub scope: String,
    pub issuer: String,
    /// As the server has published it.
    pub resource: String,
    pub revocation_url: String,
    pub method: Option<ClientAuthMethod>,
}

pub const METHODS: [ClientAuthMethod; 3] =
    [ClientAuthMethod::Post, ClientAuthMethod::Basic, ClientAuthMethod::None];

pub fn method_name(method: ClientAuthMethod) -> &'static str {
    match method {
        ClientAuthMethod::Post => "client_secret_post",
        ClientAuthMethod::Basic => "client_secret_basic",
        ClientAuthMethod::None => "none",
    }
}

pub fn method_named(name: &str) -> Option<ClientAuthMethod> {
    METHODS.into_iter().find(|method| method_name(*method) == name)
}
