//! Reports: what the ledger holds, put for people and for other programs.

mod approvals;
pub mod explain;
pub mod export;
mod fields;
pub mod otlp;
mod progress;
mod reading;
mod since;
pub mod summary;
pub mod terminal;
pub mod verification;
mod writer;

pub use fields::entry_json;
pub use progress::Progress;
pub use reading::Reading;
pub use since::parse_since;
pub use writer::{Value, Writer, to_json};
