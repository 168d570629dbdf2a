//! JSON-RPC messages of our own.

use super::{MODERN_REVISION, RequestId};
use crate::json::{Json, quote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorCode {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    /// In 2025-11-25 it carries requests to open a URL.
    UrlElicitationRequired = -32042,
    HeaderMismatch = -32020,
    MissingCapability = -32021,
    UnsupportedRevision = -32022,
    /// Ours, so it lies outside the range that JSON-RPC reserves.
    Refused = -31403,
}

impl ErrorCode {
    /// Those with which a server of the modern revision refuses a request before it runs it.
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

/// `result` is JSON text.
pub fn result_reply(id: &RequestId, result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// Since 2025-11-25, a reply to a request whose id could not be read has no id, not a null one.
pub fn error_reply(id: Option<&RequestId>, code: ErrorCode, message: &str) -> String {
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    format!(
        r#"{{"jsonrpc":"2.0",{id}"error":{{"code":{},"message":{}}}}}"#,
        code as i32,
        quote(message)
    )
}

/// For a request whose id could not be read, in the form that a peer of `revision` expects.
pub fn anonymous_error_reply(revision: &str, code: ErrorCode, message: &str) -> String {
    let reply = error_reply(None, code, message);
    if revision >= super::LATEST_LEGACY_REVISION {
        reply
    } else {
        reply.replacen(',', r#","id":null,"#, 1)
    }
}

/// For a request in the modern form that names another revision.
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
