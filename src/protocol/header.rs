//! The HTTP headers of MCP, which the gateway reads and the remote transport writes.

use crate::base::encoding::base64;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";

/// Encodes a value that a header cannot hold as it is, in MCP's base64 form.
pub fn wrap(text: &str) -> String {
    format!("=?base64?{}?=", base64(text.as_bytes()))
}

pub fn is_wrapped(value: &str) -> bool {
    value.starts_with("=?base64?") && value.ends_with("?=")
}
