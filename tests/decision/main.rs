//! What the guardian decides, seen only through the built binary.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod agent;
mod approvals;
mod dry_run;
mod facts;
mod methods;
mod modes;
mod reload;
#[cfg(target_os = "linux")]
mod stalls;
mod tool_list;
