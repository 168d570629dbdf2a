//! What the transport must know of a message on its way to the server.

use super::mirror::Modern;
use super::standing::STANDING_METHODS;
use crate::base::{Context, Result};
use crate::json::{Document, Json};
use crate::protocol::{DOWN_TO_META, RequestId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Initialize,
    Initialized,
    Request,
    Notification,
    /// Also a batch, since the session core splits all others up.
    Response,
}

pub struct Message {
    pub body: String,
    pub role: Role,
    /// Of a request.
    pub id: Option<RequestId>,
    /// The request that it cancels.
    pub cancels: Option<RequestId>,
    /// Its effect lasts as long as the session.
    pub is_standing: bool,
    pub modern: Option<Modern>,
}

impl Message {
    pub fn read(body: &str) -> Result<Self> {
        let document = Document::outline(body, DOWN_TO_META).context(|| "cannot send a message")?;
        let root = document.root();
        let method = root.get_str("method");
        let id = id_of(root).filter(|_| method.is_some());
        let role = match (method.as_deref(), &id) {
            (None, _) => Role::Response,
            (Some("initialize"), Some(_)) => Role::Initialize,
            (_, Some(_)) => Role::Request,
            (Some("notifications/initialized"), None) => Role::Initialized,
            (_, None) => Role::Notification,
        };
        let cancels = match (method.as_deref(), role) {
            (Some("notifications/cancelled"), Role::Notification) => {
                root.find(&["params", "requestId"]).and_then(RequestId::from_json)
            }
            _ => None,
        };
        let modern = Modern::read(root).filter(|_| role != Role::Initialize);
        let is_standing = method.is_some_and(|method| STANDING_METHODS.contains(&&*method));
        let body = body.to_owned();
        Ok(Self { body, role, id, cancels, is_standing, modern })
    }

    pub fn is_modern(&self, method: &str) -> bool {
        self.modern.as_ref().is_some_and(|modern| modern.method == method)
    }
}

pub fn id_of(message: Json<'_>) -> Option<RequestId> {
    RequestId::from_json(message.get("id")?)
}
