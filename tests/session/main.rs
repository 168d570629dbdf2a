//! The stdio wrapper, with the test as both its client and its server.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod approvals;
mod clock;
mod commands;
mod continuations;
mod distrust;
mod faults;
mod gates;
mod leniency;
mod lifecycle;
mod own_messages;
mod pins;
mod policy;
mod properties;
mod relay;
mod repeats;
mod rig;
mod runs;
mod strictness;
mod tool_list;
