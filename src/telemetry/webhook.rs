//! Turns this process's ledger entries into alerts, and sends them to one webhook.

use std::time::{Duration, Instant};

use super::alert::AlertQueue;
use super::chat::Chat;
use super::endpoint::Endpoint;
use super::worker::{DeliveryError, DeliveryJob, Step};
use crate::base::{Result, warn};
use crate::http::client::{HttpClient, Url};
use crate::ledger::Tail;

const POLL: Duration = Duration::from_millis(100);
/// The minimum time between two rounds of requests to a webhook that is not a known chat service.
const GENERIC_MIN_INTERVAL: Duration = Duration::from_secs(1);
const READ_ENTRIES: usize = 256;
/// Limits one round of reading, so that a steady stream of calls cannot delay an alert for ever.
const MAX_READING_TIME: Duration = Duration::from_millis(500);

pub struct Webhook {
    name: String,
    endpoint: Endpoint,
    chat: Option<Chat>,
    tail: Tail,
    queue: AlertQueue,
    last_refusal: Option<u16>,
}

impl Webhook {
    pub fn new(number: usize, url: &str, client: &HttpClient, tail: Tail) -> Result<Self> {
        let url = Url::parse(url)?;
        Ok(Self {
            name: format!("webhook {number}"),
            chat: Chat::at(&url),
            endpoint: Endpoint::new(client, url, Vec::new()),
            tail,
            queue: AlertQueue::default(),
            last_refusal: None,
        })
    }

    /// Reads new entries into the queue, and returns whether it reached the end.
    fn catch_up(&mut self) -> Result<bool> {
        let began = Instant::now();
        while began.elapsed() < MAX_READING_TIME {
            let entries = self.tail.read(READ_ENTRIES)?;
            for entry in &entries {
                self.queue.add_entry(entry);
            }
            if entries.len() < READ_ENTRIES {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl DeliveryJob for Webhook {
    fn name(&self) -> &str {
        &self.name
    }

    fn unsent_data_note(&self) -> &'static str {
        "alerts are kept only while this process runs"
    }

    fn step(&mut self, _is_ending: bool) -> std::result::Result<Step, DeliveryError> {
        let has_read_all = self.catch_up()?;
        if self.queue.0.is_empty() {
            return Ok(if has_read_all { Step::Idle(POLL) } else { Step::Busy });
        }
        while let Some(first) = self.queue.0.first() {
            let (body, alerts) = match self.chat {
                Some(chat) => (chat.message(&self.queue.0), self.queue.0.len()),
                None => (first.generic_body(), 1),
            };
            let reply = self.endpoint.post(&body)?;
            match reply.status {
                200..300 => self.last_refusal = None,
                408 | 429 | 500.. => return Err(self.endpoint.failure(&reply)),
                status if self.last_refusal.replace(status) == Some(status) => {}
                _ => {
                    let cause = self.endpoint.failure(&reply).cause;
                    warn(format!("{}: {cause}; the alert is dropped", self.name));
                }
            }
            self.queue.0.drain(..alerts);
        }
        let min_interval = self.chat.map_or(GENERIC_MIN_INTERVAL, Chat::min_interval);
        Ok(if self.last_refusal.is_none() {
            Step::Sent(min_interval)
        } else {
            Step::Idle(min_interval)
        })
    }
}
