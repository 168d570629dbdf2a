//! The ledger: hash-chained receipts, the only store of history.
//!
//! [`Ledger`] writes. [`Snapshot`] reads history, [`Tail`] and [`Cursor`] read what comes next,
//! and [`Verifier`] checks it all. `docs/ledger.md` gives the format.

mod audit;
mod background;
pub mod chain;
mod cursor;
mod decode;
mod encode;
mod entry;
mod file_range;
mod filter;
mod folder;
mod go;
mod index;
mod keys;
mod lines;
mod marker;
mod newest;
mod record;
mod recovery;
mod retention;
mod seal;
mod segment;
mod signer;
mod tail;
mod timeline;
mod verify;
mod warnings;
mod writer;

pub use cursor::{Cursor, Exporter};
pub use encode::valid_traceparent;
pub use entry::{Call, CallOutcome, Entry, Item, Source, name_of};
pub use filter::{Filter, Kinds};
pub use index::{Head, signed_head};
pub use keys::PublicKey;
pub use marker::add_removed_ledgers;
pub use record::*;
pub use tail::Tail;
pub use timeline::{Snapshot, Timeline};
pub use verify::{Diagnostic, LedgerReport, Verifier};
pub use writer::{Ledger, Recorded};
