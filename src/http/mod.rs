//! HTTP in both roles.

pub mod client;
mod impatient;
pub mod server;
pub mod sse;
pub mod workers;
