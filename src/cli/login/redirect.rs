//! Waiting for the browser's redirect: on a loopback port, or pasted into the terminal.

use std::io::{BufRead, Read};
use std::net::Ipv4Addr;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::browser;
use crate::auth::{CodeLogin, ExpectedRedirect};
use crate::base::text::visible;
use crate::base::{Context, Error, Result, spawn, spawn_in, warn};
use crate::cli::output::print;
use crate::config::CallbackScheme;
use crate::http::server::{Exchange, Response, Server};

const PATH: &str = "/callback";
const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_PASTED_BYTES: u64 = 64 << 10;

pub struct Callback {
    pub uri: String,
    /// `None` for an https redirect, which the user pastes, since we have no certificate for
    /// localhost.
    listener: Option<Server>,
}

enum Event {
    Redirected(Result<String>),
    Pasted(String),
    InputEnded,
    NoBrowser,
}

impl Callback {
    pub fn open(port: Option<u16>, scheme: CallbackScheme) -> Result<Self> {
        let bind = |port: u16| {
            Server::bind((Ipv4Addr::LOCALHOST, port).into()).map_err(|cause| {
                Error::new(format!(
                    "cannot listen on port {port} for the redirect: {cause}; end the program that \
                     uses it, or choose another with --callback-port"
                ))
            })
        };
        if scheme == CallbackScheme::Https {
            let port = port.map_or_else(|| bind(0).map(|free| free.address().port()), Ok)?;
            return Ok(Self { uri: format!("https://localhost:{port}{PATH}"), listener: None });
        }
        let listener = bind(port.unwrap_or(0))?;
        Ok(Self { uri: format!("http://{}{PATH}", listener.address()), listener: Some(listener) })
    }

    pub fn await_code(&self, login: &CodeLogin<'_>, has_browser: bool) -> Result<String> {
        let lead = if has_browser { "Opening a browser to log in at" } else { "To log in, open" };
        print(format!("{lead}\n\n{}\n\n", visible(&login.url)))?;
        let (sender, events) = channel();
        if has_browser {
            let (url, sender) = (login.url.clone(), sender.clone());
            spawn("browser", move || {
                if !browser::open(&url) {
                    let _ = sender.send(Event::NoBrowser);
                }
            })
            .context(|| "cannot start a thread")?;
        }
        if !has_browser || self.listener.is_none() {
            self.take_pastes(sender.clone())?;
        }
        let answer = |exchange: &mut Exchange<'_>| answer(exchange, &login.expected, &sender);
        std::thread::scope(|threads| {
            if let Some(listener) = &self.listener {
                spawn_in(threads, || listener.run(&answer)).context(|| "cannot start a thread")?;
            }
            let code = self.first_code(&login.expected, &events, &sender);
            if let Some(listener) = &self.listener {
                listener.stop();
            }
            code
        })
    }

    fn first_code(
        &self,
        expected: &ExpectedRedirect,
        events: &Receiver<Event>,
        sender: &Sender<Event>,
    ) -> Result<String> {
        let deadline = Instant::now() + TIMEOUT;
        while let Ok(event) =
            events.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            match event {
                Event::Redirected(code) => return code,
                Event::Pasted(line) if line.trim().is_empty() => {}
                Event::Pasted(line) => match expected.code_in(&line) {
                    Some(code) => return code,
                    None => {
                        warn(format!("paste the whole address, which starts with {}", self.uri))
                    }
                },
                Event::InputEnded if self.listener.is_none() => {
                    return Err(Error::new("the input ended before the redirect was pasted"));
                }
                Event::NoBrowser if self.listener.is_some() => {
                    print("No browser could be opened; open the address yourself.\n")?;
                    self.take_pastes(sender.clone())?;
                }
                Event::InputEnded | Event::NoBrowser => {}
            }
        }
        Err(Error::new(format!(
            "no redirect came within {} minutes; check that the provider's app allows {}, or try \
             --no-browser",
            TIMEOUT.as_secs() / 60,
            self.uri
        )))
    }

    fn take_pastes(&self, sender: Sender<Event>) -> Result<()> {
        spawn("pastes", move || {
            let lines = std::io::stdin().lock().take(MAX_PASTED_BYTES).lines();
            for line in lines.map_while(|line| line.ok()) {
                let _ = sender.send(Event::Pasted(line));
            }
            let _ = sender.send(Event::InputEnded);
        })
        .context(|| "cannot start a thread")?;
        let when = if self.listener.is_some() {
            "If the browser then fails"
        } else {
            "When the browser then fails"
        };
        print(format!(
            "{when} to load {}, paste the address from its address bar here.\n",
            self.uri
        ))
    }
}

/// Handles the redirect. The page that it sends includes nothing from the request.
fn answer(exchange: &mut Exchange<'_>, expected: &ExpectedRedirect, sender: &Sender<Event>) {
    let head = exchange.head();
    let is_callback = head.method == "GET" && head.path == PATH;
    let Some(code) = expected.code_in(&head.query).filter(|_| is_callback) else {
        return exchange.respond(Response::text(404, "This is not the redirect of a login."));
    };
    exchange.respond(match code {
        Ok(_) => Response::text(200, "mcp-guardian has the answer. You can close this tab."),
        Err(_) => Response::text(400, "The login failed. The terminal says why."),
    });
    let _ = sender.send(Event::Redirected(code));
}
