//! HTTP in both roles.

pub mod client;
mod impatient;
pub mod large;
pub mod server;
pub mod sse;
pub mod workers;
