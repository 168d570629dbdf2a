//! The session core, and the threads that drive it.
//!
//! A [`Guard`] holds what all sessions with one server share. A [`Session`] takes events (a
//! message from either side, a tick of the clock), writes records, and queues messages in its
//! [`Outbox`]; it touches no stream. A [`Link`] joins a session to a [`Client`] and an upstream.

mod approvals;
mod calls;
mod catalogue;
mod ending;
mod from_client;
mod from_server;
mod guard;
mod judge;
mod link;
mod listing;
mod meta_tools;
mod outbox;
mod outcome;
mod pinning;
mod recording;
mod redaction;
mod refusal;
mod requests;
mod resources;
mod server_requests;
pub mod survey;
mod tool_list;
mod unreadable;
mod waiting;
mod watch;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

pub use guard::{Guard, Now};
pub use link::{Client, Link};
pub use outbox::{Address, Exchange, Outbox, Parcel, Queue};
pub use pinning::{Definition, INSTRUCTIONS};
pub use tool_list::{is_hidden, is_masked};
pub use watch::load_policy;

use self::approvals::{Answers, Pending};
use self::catalogue::Catalogue;
use self::listing::Listing;
use self::outcome::Unfinished;
use self::recording::Tally;
use self::requests::{Asked, OpenRequests};
use self::waiting::Waiting;
use crate::base::text::shell_quote;
use crate::base::{Result, crypto, warn};
use crate::gates::convergence::Convergence;
use crate::json::Splices;
use crate::ledger::Record;
use crate::policy::Policy;
use crate::protocol::RequestId;

pub struct Session {
    guard: Arc<Guard>,
    pub outbox: Outbox,
    trace_id: String,
    peers: Peers,
    tally: Tally,
    unwritten_successes: Vec<Record<'static>>,

    now: Now,
    /// A clock that rests while the server waits for the client.
    working_ms: u64,

    /// Set once the client's message that is being read may go to the server, with these changes.
    forwarded: Option<Splices>,
    open: OpenRequests,
    asked: HashMap<RequestId, Asked>,
    waiting: Vec<Waiting>,
    unfinished: Unfinished,
    own_ids: u64,

    catalogue: Catalogue,
    listing: Option<Listing>,
    /// The policy under which the client's tool list was made.
    listed_policy: Option<Arc<Policy>>,
    /// What counts toward the budget.
    calls_forwarded: u64,
    epoch: u64,
    convergence: Convergence,
    pending_approvals: Vec<Pending>,
    answers: Answers,

    client_has_closed: bool,
    /// Why no request can be sent any more.
    ending: Option<String>,
}

/// What the two sides have said of themselves.
#[derive(Default)]
struct Peers {
    client: String,
    server: String,
    revision: String,
    client_can_elicit: bool,
    /// Whether a legacy client has been promised `notifications/tools/list_changed`.
    announces_changes: bool,
    /// Whether `""` is a cursor of this server, and not a client's way to ask for the first page.
    uses_empty_cursor: bool,
}

impl Session {
    /// With `reports_silence`, a frame that gets no answer yields an empty [`Address::Answer`].
    pub fn new(guard: Arc<Guard>, reports_silence: bool) -> Result<Self> {
        let controls = guard.controls();
        Ok(Self {
            outbox: Outbox {
                client: Queue::new(reports_silence),
                server: Queue::default(),
                wants_sync: false,
            },
            trace_id: crypto::random_hex::<16>()?,
            peers: Peers::default(),
            tally: Tally::default(),
            unwritten_successes: Vec::new(),
            now: guard.now(),
            working_ms: 0,
            forwarded: None,
            open: OpenRequests::default(),
            asked: HashMap::new(),
            waiting: Vec::new(),
            unfinished: Unfinished::default(),
            own_ids: 0,
            catalogue: Catalogue::default(),
            listing: None,
            listed_policy: controls.policy.clone(),
            calls_forwarded: 0,
            epoch: controls.authority.epoch,
            convergence: Convergence::new(guard.settings.governance.repeats),
            pending_approvals: Vec::new(),
            answers: Answers::default(),
            client_has_closed: false,
            ending: None,
            guard,
        })
    }

    /// Acts on the passing of time and on what operators have changed.
    pub fn tick(&mut self, now: Now) {
        self.advance(now);
        self.write_successes();
        if self.ending.is_none() {
            self.adopt_epoch_if_admitted();
            self.expire_requests();
            self.expire_listing();
            self.review_approvals();
            self.release_trusted_tools();
            self.announce_policy_change();
        }
    }

    fn advance(&mut self, now: Now) {
        if !self.server_awaits_client() {
            self.working_ms += now.steady_ms().saturating_sub(self.now.steady_ms());
        }
        self.now = now;
    }

    fn adopt_epoch_if_admitted(&mut self) {
        let authority = &self.guard.controls().authority;
        if authority.admits(self.epoch) {
            self.epoch = authority.epoch;
        }
    }

    /// An id for a request to the server that no client will have chosen.
    fn own_id(&mut self) -> RequestId {
        self.own_ids += 1;
        RequestId::text(&format!("mcp-guardian-{}-{}", &self.trace_id[..12], self.own_ids))
    }

    fn warn(&self, note: &str) {
        warn(self.guard.scanner.redact(note));
    }

    /// One of our commands as the user must type it, in a terminal that may have another home.
    fn operator_command(&self, command: &str, names_server: bool) -> String {
        let settings = &self.guard.settings;
        let quoted = |path: &Path| shell_quote(&path.to_string_lossy()).into_owned();
        let home = std::env::var_os("MCP_GUARDIAN_HOME")
            .map(|_| format!("MCP_GUARDIAN_HOME={} ", quoted(settings.home.path())));
        let server = match settings.state_dir.starts_with(settings.home.state_root()) {
            _ if !names_server => String::new(),
            true => format!(" --server-id {}", shell_quote(&settings.server_id)),
            false => format!(" --state-dir {}", quoted(&settings.state_dir)),
        };
        format!("`{}mcp-guardian {command}{server}`", home.unwrap_or_default())
    }
}
