//! `serve`: several guarded servers behind one address, and the operator's API and page.
//!
//! This file decides who may use which route. It makes no decision on a call: each one goes through
//! a session to the engine.

mod api;
mod keys;
mod mcp;
mod origins;
mod page;
mod runs;

pub use mcp::SessionLimits;

use self::api::Api;
use self::keys::Keys;
use self::mcp::McpEndpoint;
pub use self::origins::Origins;
use self::runs::Runs;
use crate::base::clock::unix_ms;
use crate::base::encoding::percent_decode;
use crate::base::text::shorten;
use crate::base::{Context, Result};
use crate::config::{GatewaySettings, Home};
use crate::http::server::{Head, HttpExchange, Rejection, Response};
use crate::json::quote;
use crate::protocol::ErrorCode;

const AGENT_KEY_NEEDED: &str =
    "this needs `Authorization: Bearer` with the line in keys/gateway.key of the guardian's home";
const OPERATOR_KEY_NEEDED: &str = "this needs `Authorization: Bearer` with the operator's key; the gateway's key does not open it";

/// The result of a route. An error is sent to the client, as a status and a sentence.
type Handled = std::result::Result<(), Rejection>;

pub struct Gateway {
    home: Home,
    keys: Keys,
    origins: Origins,
    endpoints: Vec<McpEndpoint>,
    runs: Runs,
}

impl Gateway {
    /// Loads every policy, but starts no server before its first session.
    pub fn open(
        home: Home,
        settings: GatewaySettings,
        is_local_only: bool,
        limits: SessionLimits,
    ) -> Result<Self> {
        let keys = Keys::open(&home)?;
        let origins = Origins { allowed: settings.allowed_origins, is_local_only };
        let mut gateway =
            Self { home, keys, origins, endpoints: Vec::new(), runs: Runs::default() };
        for mut server in settings.servers {
            let id = server.settings.server_id.clone();
            let keys = [&gateway.keys.gateway, &gateway.keys.operator];
            server.settings.secrets.extend(keys.map(String::clone));
            let endpoint = McpEndpoint::open(server, limits).context(|| format!("server {id}"));
            let endpoint = endpoint.inspect_err(|_| gateway.close())?;
            gateway.endpoints.push(endpoint);
        }
        Ok(gateway)
    }

    pub fn server_ids(&self) -> impl Iterator<Item = &str> {
        self.endpoints.iter().map(McpEndpoint::id)
    }

    /// The path of a link that signs one browser in. The code is in the fragment, which browsers
    /// never send.
    pub fn sign_in_path(&self) -> Result<String> {
        Ok(format!("/mcp#code={}", self.keys.new_link_code(unix_ms())?))
    }

    /// Ends the sessions that are idle or whose server has died. Call it every so often.
    pub fn reap(&self) {
        mcp::reap(&self.endpoints);
    }

    /// Answers open requests, ends every server and seals the ledgers.
    pub fn close(&self) {
        mcp::close(&self.endpoints);
    }

    pub fn handle(&self, exchange: &mut HttpExchange<'_>) {
        let path = exchange.head().path.clone();
        let segments: Vec<&str> = path.trim_end_matches('/').split('/').skip(1).collect();
        let Err(Rejection { status, reason }) = self.route(exchange, &segments) else { return };
        if status == 401 {
            exchange.add_field("WWW-Authenticate", "Bearer");
        }
        exchange.respond(match segments[..] {
            ["mcp", _] => mcp::refusal(status, None, ErrorCode::InvalidRequest, &reason),
            _ => Response::json(status, format!(r#"{{"error":{}}}"#, quote(&reason))),
        });
    }

    fn route(&self, exchange: &mut HttpExchange<'_>, segments: &[&str]) -> Handled {
        let head = exchange.head();
        self.origins.check(head).map_err(|reason| Rejection::new(403, reason))?;
        let key = head.bearer().to_owned();
        let is_operator = || self.keys.is_operator(&key, unix_ms());
        let response = match (head.method.as_str(), segments) {
            (_, ["mcp", server]) => return self.serve_agent(exchange, server, &key),
            ("POST", ["api", "v1", "mcp", "sign-in"]) => {
                let token = self.keys.sign_in(&key, unix_ms())?;
                let token = token.ok_or_else(|| Rejection::new(401, OPERATOR_KEY_NEEDED))?;
                Response::json(200, format!(r#"{{"token":"{token}"}}"#))
            }
            (_, ["api", ..]) if !is_operator() => {
                return Err(Rejection::new(401, OPERATOR_KEY_NEEDED));
            }
            ("DELETE", ["api", "v1", "mcp", "sign-in"]) => {
                self.keys.sign_out(&key);
                Response::empty(204)
            }
            (_, ["api", "v1", "mcp", route @ ..]) => {
                return Api { home: &self.home, endpoints: &self.endpoints }.serve(exchange, route);
            }
            // The page needs no key, since a browser cannot send one when it navigates. It shows
            // only the sign-in form until it has a token.
            ("GET" | "HEAD", ["mcp"] | ["replay", _]) if key.is_empty() || is_operator() => {
                page::document(200)
            }
            ("GET" | "HEAD", ["mcp"] | ["replay", _]) => {
                page::document(401).with("WWW-Authenticate", "Bearer")
            }
            ("GET" | "HEAD", ["assets", name]) => {
                page::asset(name).ok_or_else(|| no_route(head))?
            }
            ("GET" | "HEAD", ["healthz"]) => Response::json(200, r#"{"status":"ok"}"#.into()),
            ("GET" | "HEAD", []) => Response::empty(303).with("Location", "/mcp"),
            _ => return Err(no_route(head)),
        };
        exchange.respond(response);
        Ok(())
    }

    fn serve_agent(&self, exchange: &mut HttpExchange<'_>, server: &str, key: &str) -> Handled {
        let field = |name| exchange.head().field(name).map(str::to_owned);
        if let (Some(origin), wanted) = (field("origin"), field("access-control-request-headers")) {
            exchange.add_field("Access-Control-Allow-Origin", &origin);
            exchange.add_field("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate");
            if exchange.head().method == "OPTIONS" {
                exchange.add_field("Access-Control-Allow-Methods", mcp::METHODS);
                exchange.add_field("Access-Control-Allow-Headers", &wanted.unwrap_or_default());
                exchange.respond(Response::empty(204).with("Access-Control-Max-Age", "600"));
                return Ok(());
            }
        }
        if !self.keys.is_agent(key) {
            return Err(Rejection::new(401, AGENT_KEY_NEEDED));
        }
        let server = percent_decode(server);
        let Some(endpoint) = self.endpoints.iter().find(|it| it.id() == server) else {
            let known = self.server_ids().collect::<Vec<_>>().join(", ");
            let cause = format!("`{}` is not among `mcp.servers` ({known})", shorten(&server, 128));
            return Err(Rejection::new(404, cause));
        };
        let run = self.runs.of(&self.home, exchange.head());
        endpoint.serve(exchange, &run)
    }
}

fn no_route(head: &Head) -> Rejection {
    let route = format!("{} {}", head.method, head.path);
    let hint = "servers are at /mcp/SERVER, the dashboard at /mcp and its API under /api/v1/mcp";
    Rejection::new(404, format!("there is no {}; {hint}", shorten(&route, 128)))
}
