//! An HTTP client, an HTTP server and server-sent events.

pub mod client;
pub mod date;
mod deadline_writer;
pub mod server;
pub mod sse;
pub mod workers;
