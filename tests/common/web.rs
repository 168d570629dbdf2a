//! A scripted web server, a proxy and a private CA, all on loopback.

#![allow(dead_code)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use mcp_guardian::base::encoding::{base64, from_hex};
use mcp_guardian::http::client::tls::provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, SignatureScheme, StreamOwned};
use serde_json::Value;

/// A longer request body is left unread.
pub const LONGEST_BODY: u64 = 12 << 20;

trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}
type Wire = BufReader<Box<dyn Duplex>>;

/// A request. Dropping it without a whole response cuts the connection.
pub struct Asked {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The connection's number, counted from 0 in the order of arrival.
    pub connection: usize,
    wire: Wire,
    keep: Sender<Wire>,
}

/// Serves until the test process ends, and returns the port.
pub fn serve(
    tls: Option<Arc<ServerConfig>>,
    handle: impl Fn(Asked) + Send + Sync + 'static,
) -> u16 {
    accept(move |connection, socket| {
        let mut wire: Option<Wire> = Some(BufReader::new(match tls.clone() {
            Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
            None => Box::new(socket),
        }));
        while let Some(open) = wire {
            let (keep, kept) = channel();
            Asked::read(open, connection, keep).map(&handle);
            wire = kept.recv().ok();
        }
    })
}

fn accept(handle: impl Fn(usize, TcpStream) + Send + Sync + 'static) -> u16 {
    let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (number, socket) in listener.incoming().flatten().enumerate() {
            let handle = handle.clone();
            socket.set_nodelay(true).unwrap();
            std::thread::spawn(move || handle(number, socket));
        }
    });
    port
}

fn read_head(input: &mut dyn BufRead) -> Vec<String> {
    input.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

impl Asked {
    fn read(mut wire: Wire, connection: usize, keep: Sender<Wire>) -> Option<Self> {
        let head = read_head(&mut wire);
        let mut words = head.first()?.split(' ').map(String::from);
        let (method, target) = words.next().zip(words.next())?;
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut asked = Self { method, target, headers, body: "".into(), connection, wire, keep };
        let length = asked.header("content-length").map_or(0, |length| length.parse().unwrap());
        let length = if length > LONGEST_BODY { 0 } else { length };
        (&mut asked.wire).take(length).read_to_string(&mut asked.body).ok()?;
        Some(asked)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| &*header.1)
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// `headers` are lines such as `Content-Type: text/html`.
    pub fn respond(mut self, status: u16, headers: &[&str], body: impl ToString) {
        let body = body.to_string();
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let length = body.len();
        self.write(&format!(
            "HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        ));
        let _ = self.keep.send(self.wire);
    }

    /// Starts an event stream, to be continued with `chunk` and `end`.
    pub fn begin_events(&mut self) {
        self.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n");
        self.write("Transfer-Encoding: chunked\r\n\r\n");
    }

    pub fn chunk(&mut self, text: &str) {
        self.write(&format!("{:x}\r\n{text}\r\n", text.len()));
    }

    pub fn end(mut self) {
        self.chunk("");
        let _ = self.keep.send(self.wire);
    }

    pub fn wait_for_close(mut self) {
        let _ = io::copy(&mut self.wire, &mut io::sink());
    }

    pub fn write(&mut self, text: &str) {
        let wire = self.wire.get_mut();
        let _ = wire.write_all(text.as_bytes()).and_then(|()| wire.flush());
    }
}

/// Whatever host a request names, it leads to the named port of 127.0.0.1.
pub struct Proxy {
    pub url: String,
    /// The head of the first request on each connection.
    pub heads: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let heads = Arc::new(Mutex::new(Vec::new()));
        let seen = heads.clone();
        let port = accept(move |_, mut client| {
            let mut input = BufReader::new(client.try_clone().unwrap());
            let head = read_head(&mut input).join("\r\n");
            let Some(target) = head.split(' ').nth(1) else { return };
            let port = target.rsplit(':').next().unwrap().split('/').next().unwrap();
            let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
            seen.lock().unwrap().push(head.clone());
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            } else {
                write!(server, "{head}\r\n\r\n").unwrap();
            }
            let mut replies = server.try_clone().unwrap();
            std::thread::spawn(move || {
                let _ = io::copy(&mut replies, &mut client);
                client.shutdown(Shutdown::Both)
            });
            let _ = io::copy(&mut input, &mut server);
            let _ = server.shutdown(Shutdown::Both);
        });
        Self { url: format!("http://127.0.0.1:{port}"), heads }
    }
}

/// An Ed25519 key and its certificate, made from the name alone.
pub struct Identity {
    name: String,
    key: PrivateKeyDer<'static>,
    certificate: Vec<u8>,
}

impl Identity {
    pub fn authority(name: &str) -> Self {
        let is_authority = der(0x30, &[b"\x01\x01\xff"]);
        Self::new(name, None, [b"\x06\x03\x55\x1d\x13", &der(4, &[&is_authority])])
    }

    /// For a server of that host name, or for a client.
    pub fn issue(&self, host: &str) -> Self {
        let host_names = der(0x30, &[&der(0x82, &[host.as_bytes()])]);
        Self::new(host, Some(self), [b"\x06\x03\x55\x1d\x11", &der(4, &[&host_names])])
    }

    fn new(name: &str, issuer: Option<&Self>, extension: [&[u8]; 2]) -> Self {
        const ED25519: &[u8] = b"\x30\x05\x06\x03\x2b\x65\x70";
        let pkcs8_start = from_hex::<16>(b"302e020100300506032b657004220420").unwrap();
        let seed = mcp_guardian::base::crypto::sha256(name.as_bytes());
        let key = PrivateKeyDer::Pkcs8([&pkcs8_start[..], &seed].concat().into());
        let load = |key: &PrivateKeyDer<'_>| {
            provider().key_provider.load_private_key(key.clone_key()).unwrap()
        };
        let common_name = |name: &str| {
            let pair = der(0x30, &[b"\x06\x03\x55\x04\x03", &der(0x0c, &[name.as_bytes()])]);
            der(0x30, &[&der(0x31, &[&pair])])
        };
        let (issuer_name, issuer_key) = issuer.map_or((name, &key), |ca| (&ca.name, &ca.key));
        let version_and_serial = b"\xa0\x03\x02\x01\x02\x02\x01\x01";
        let validity = der(0x30, &[b"\x17\x0d200101000000Z", b"\x18\x0f21000101000000Z"]);
        let extensions = der(0xa3, &[&der(0x30, &[&der(0x30, &extension)])]);
        let names = [common_name(issuer_name), validity, common_name(name)].concat();
        let public_key = load(&key).public_key().unwrap().to_vec();
        let signed = der(0x30, &[version_and_serial, ED25519, &names, &public_key, &extensions]);
        let signer = load(issuer_key).choose_scheme(&[SignatureScheme::ED25519]).unwrap();
        let signature = der(3, &[&[0], &signer.sign(&signed).unwrap()]);
        Self { name: name.into(), key, certificate: der(0x30, &[&signed, ED25519, &signature]) }
    }

    pub fn certificate_pem(&self) -> String {
        pem("CERTIFICATE", &self.certificate)
    }

    pub fn key_pem(&self) -> String {
        pem("PRIVATE KEY", self.key.secret_der())
    }

    /// With `clients_of`, the server demands a certificate from that authority.
    pub fn server_config(&self, clients_of: Option<&Self>) -> Arc<ServerConfig> {
        let verifier = clients_of.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
            let mut roots = RootCertStore::empty();
            roots.add(authority.certificate.clone().into()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build().unwrap()
        });
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let chain = vec![self.certificate.clone().into()];
        let builder = builder.with_client_cert_verifier(verifier);
        Arc::new(builder.with_single_cert(chain, self.key.clone_key()).unwrap())
    }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(base64).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}
