//! HTTP in both roles.

pub mod client;
pub mod server;
pub mod sse;
pub mod workers;
