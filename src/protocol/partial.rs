//! Finds the id and the kind of a message that is being refused, so that it can get an error reply.

use super::RequestId;
use super::confusable::reads_as;
use crate::json::{Document, Json, Kind};

/// The parts of a JSON-RPC envelope that could be read from an invalid or oversized message.
#[derive(Debug, Default)]
pub struct PartialEnvelope {
    pub id: Option<RequestId>,
    pub is_request: bool,
    pub is_notification: bool,
    pub is_response: bool,
    pub method: Option<String>,
    /// The tool's name, possibly empty, if some parser could read this as a `tools/call`.
    pub called_tool: Option<String>,
}

impl PartialEnvelope {
    /// Reads the output of an `EnvelopeExtractor`, and says whether it is a batch. A batch gives
    /// one value for each member that has an id or is a call. Anything else gives exactly one.
    pub fn of(envelope: &[u8]) -> (Vec<Self>, bool) {
        let Ok(document) = Document::salvage(String::from_utf8_lossy(envelope)) else {
            return (vec![Self::default()], false);
        };
        let root = document.root();
        let members = root.items().map(Self::of_member);
        let members: Vec<_> =
            members.filter(|it| it.id.is_some() || it.called_tool.is_some()).collect();
        if members.is_empty() { (vec![Self::of_member(root)], false) } else { (members, true) }
    }

    fn of_member(message: Json<'_>) -> Self {
        let named = |known| {
            message.members().filter(move |(key, _)| reads_as(key, known)).map(|(_, value)| value)
        };
        let has = |known| named(known).next().is_some();
        let is_call =
            named("method").filter_map(Json::as_str).any(|method| reads_as(&method, "tools/call"));
        let tool = named("params").find_map(|params| params.get_str("name"));
        Self {
            id: message.get("id").into_iter().chain(named("id")).find_map(RequestId::from_json),
            is_request: has("jsonrpc") && has("method"),
            is_notification: !has("id")
                && named("method").any(|method| method.kind() == Kind::String),
            is_response: !has("method") && (has("result") || has("error")),
            method: named("method").find_map(Json::as_str).map(|method| method.into_owned()),
            called_tool: is_call.then(|| tool.unwrap_or_default().into_owned()),
        }
    }
}
