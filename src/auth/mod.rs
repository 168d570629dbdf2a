//! Tokens for remote servers, and the login that obtains them.
//!
//! [`Credentials`] serves a running relay, and never involves a person. [`Account`] logs in and
//! out. The two meet only in the files of the server's state directory.

mod account;
mod callback;
mod challenge;
mod client;
mod command;
mod credentials;
mod discovery;
mod excerpt;
mod fields;
mod grant;
mod login;
mod registration;
mod setup;
mod store;
mod web;

pub use account::{Account, finish_refreshes};
pub use callback::Expected;
pub use challenge::Challenge;
pub use credentials::Credentials;
pub use fields::Fields;
pub use login::CodeLogin;
pub use store::Tokens;
