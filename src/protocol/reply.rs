//! Builds the JSON-RPC messages that the guardian itself sends.

use super::{MODERN_REVISION, RequestId};
use crate::json::{Json, quote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorCode {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    /// In 2025-11-25, this error carries requests to open a URL.
    UrlElicitationRequired = -32042,
    HeaderMismatch = -32020,
    MissingCapability = -32021,
    UnsupportedRevision = -32022,
    /// The guardian's own code, outside the range that JSON-RPC reserves.
    Refused = -31403,
}

impl ErrorCode {
    /// The codes with which a server of the modern revision refuses a request without running it.
    pub const MODERN: [i32; 3] = [
        Self::HeaderMismatch as i32,
        Self::MissingCapability as i32,
        Self::UnsupportedRevision as i32,
    ];

    /// The `code` of an error, however its number is spelt.
    pub fn of(error: Json<'_>) -> Option<i32> {
        error.get("code")?.as_f64().filter(|code| code.fract() == 0.0).map(|code| code as i32)
    }
}

/// A successful reply. `result` is JSON text.
pub fn result_reply(id: &RequestId, result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// An error reply. An unknown id is left out and not set to null, as 2025-11-25 requires.
pub fn error_reply(id: Option<&RequestId>, code: ErrorCode, message: &str) -> String {
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    format!(
        r#"{{"jsonrpc":"2.0",{id}"error":{{"code":{},"message":{}}}}}"#,
        code as i32,
        quote(message)
    )
}

/// An error reply to a request with an unreadable id, in the form that `revision` expects.
pub fn anonymous_error_reply(revision: &str, code: ErrorCode, message: &str) -> String {
    let reply = error_reply(None, code, message);
    if revision >= super::LATEST_LEGACY_REVISION {
        reply
    } else {
        reply.replacen(',', r#","id":null,"#, 1)
    }
}

/// The error reply to a request in the modern form that names another revision.
pub fn unsupported_revision_reply(id: &RequestId, message: &str, requested: &str) -> String {
    let (code, message) = (ErrorCode::UnsupportedRevision as i32, quote(message));
    let data = format!(r#"{{"supported":["{MODERN_REVISION}"],"requested":{}}}"#, quote(requested));
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":{message},"data":{data}}}}}"#
    )
}

pub fn cancellation(id: &RequestId, reason: &str) -> String {
    let params = format!(r#"{{"requestId":{id},"reason":{}}}"#, quote(reason));
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
}
