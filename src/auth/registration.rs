//! Our client registration with an authorization server, and that server's endpoints.

use crate::config::ClientAuthMethod;

/// A field whose value is not known is empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Registration {
    pub authorize_url: String,
    pub token_url: String,
    pub client_id: String,
    /// The secret from dynamic registration. The profile's secret is never copied here.
    pub client_secret: String,
    /// The scopes that the login asked for.
    pub scope: String,
    /// The issuer that the metadata names.
    pub issuer: String,
    /// The issuer that the server lists, and at whose address the metadata was found.
    pub listed_issuer: String,
    /// The resource identifier, as the server published it.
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
