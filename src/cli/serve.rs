//! The command that runs the gateway and the dashboard.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use super::args::{Args, EXIT_SUCCESS, Exit, Flag, Subcommand};
use super::output;
use crate::base::{Context, Error, Result, spawn};
use crate::config::{GatewayTls, Home, gateway_settings};
use crate::gateway::{Gateway, SessionLimits};
use crate::http::client::tls;
use crate::http::server::HttpServer;
use crate::sys::signals::{self, Signal};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8787";
const DEFAULT_IDLE_SECONDS: u64 = 30 * 60;
const REAP_EVERY: Duration = Duration::from_millis(500);
/// How long the last responses may take once every session is closed.
const LAST_RESPONSES: Duration = Duration::from_secs(2);

pub const COMMANDS: &[Subcommand] = &[Subcommand {
    name: "serve",
    operands: "",
    summary: "Run the HTTP gateway and the dashboard",
    example: "mcp-guardian serve --config gateway.yml",
    flags: &[&[
        Flag::option(
            "--listen",
            "ADDR",
            "HOST:PORT, or a port on 127.0.0.1 (default 127.0.0.1:8787)",
        ),
        Flag::option("--config", "FILE", "Global config, in place of the home's config.json"),
        Flag::switch("--allow-plaintext", "Listen beyond loopback without mcp.tls"),
        Flag::option(
            "--max-sessions",
            "N",
            "Most sessions with each server (default 100 for stdio, 1000 for remote)",
        ),
        Flag::option(
            "--idle-timeout",
            "SECONDS",
            "End a session that is unused for this long (default 1800)",
        ),
    ]],
    run: serve,
}];

fn serve(args: &Args) -> Exit {
    let address = listen_address(args)?;
    let idle = args.number("--idle-timeout")?.map_or(DEFAULT_IDLE_SECONDS, NonZero::get);
    let max_sessions = args.number("--max-sessions")?.map(NonZero::get);
    let limits = SessionLimits { max_sessions, idle: Duration::from_secs(idle) };
    let home = Home::locate()?;
    let settings = gateway_settings(&home, args.path("--config").as_deref())?;
    let is_local_only = address.ip().to_canonical().is_loopback();
    if !is_local_only && settings.tls.is_none() && !args.has("--allow-plaintext") {
        return Err(Error::new(format!(
            "on {address}, keys and calls would cross the network unencrypted; set `mcp.tls` \
             (certFile, keyFile), or pass --allow-plaintext if something else encrypts them"
        )));
    }
    crate::sys::process::allow_many_files();
    let tls = settings.tls.as_ref().map(tls_config).transpose()?;
    let mut server = HttpServer::bind(address)
        .context(|| format!("cannot listen on {address} (--listen chooses another address)"))?;
    server.tls = tls;

    let (terminate, terminated) = channel();
    let notify = move |signal| {
        if signal == Signal::Terminate {
            let _ = terminate.send(());
        }
    };
    signals::watch(notify).context(|| "cannot watch for signals")?;
    let gateway = Gateway::open(home.clone(), settings, is_local_only, limits)?;
    let (server, gateway) = (Arc::new(server), Arc::new(gateway));
    let (running, finished) = channel::<()>();
    let run = {
        let (server, gateway) = (server.clone(), gateway.clone());
        move || {
            server.run(&|exchange| gateway.handle(exchange));
            drop(running);
        }
    };
    let started = spawn("listener", run)
        .context(|| "cannot start a thread")
        .and_then(|()| print_banner(&server, &gateway, &home));
    while started.is_ok() && terminated.recv_timeout(REAP_EVERY).is_err() {
        gateway.reap();
    }
    gateway.close();
    server.stop();
    let _ = finished.recv_timeout(LAST_RESPONSES);
    started.map(|()| EXIT_SUCCESS)
}

fn listen_address(args: &Args) -> Result<SocketAddr> {
    let text = args.text("--listen").unwrap_or_else(|| DEFAULT_ADDRESS.into());
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().into_iter().flatten().min_by_key(SocketAddr::is_ipv6);
    found.ok_or_else(|| {
        args.usage_error(format!("--listen takes an address like {DEFAULT_ADDRESS}, not `{text}`"))
    })
}

fn tls_config(files: &GatewayTls) -> Result<Arc<rustls::ServerConfig>> {
    let (chain, key) = tls::load_identity(&files.cert_file, &files.key_file)?;
    rustls::ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map(Arc::new)
        .context(|| "cannot use `mcp.tls`")
}

fn print_banner(server: &HttpServer, gateway: &Gateway, home: &Home) -> Result<()> {
    let scheme = if server.tls.is_some() { "https" } else { "http" };
    let base = format!("{scheme}://{}", server.local_address());
    let mut text = format!("Listening on {}\n", server.address());
    text += &format!("Dashboard (this link signs in once): {base}{}\n", gateway.sign_in_path()?);
    let routes: String =
        gateway.server_ids().map(|id| format!("Server {id}: {base}/mcp/{id}\n")).collect();
    text += if routes.is_empty() {
        "No servers: add them under `mcp.servers` in the config.\n"
    } else {
        &routes
    };
    output::print(format!(
        "{text}Keys: gateway.key for agents and operator.key for you, in {}\n",
        home.keys_dir().display()
    ))
}
