//! The rows for a stdio client and an HTTP server on loopback.
//!
//! A peer takes part if its command has `{url}`, or `{profile}` for a profile that holds the URL.
//! The target is set against the first such peer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use crate::Result;
use crate::harness::{Bench, Row, Scratch, Subject, Trial, median};
use crate::stand_ins::{BUFFER_BYTES, Server};
use crate::stdio_client::{Client, Work, path_of_call};

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    Row { name: "http", title: "Small read over HTTP, added time, p50, state in RAM", run: small },
    Row { name: "http-events", title: "The same, answered by an event stream", run: small_streamed },
    Row { name: "http-result", title: "512 KB result in an event stream, added time", run: large },
];

const READ: Work = Work { content_bytes: 0, result_bytes: 100, calls: 10_000 };

#[derive(Clone, Copy)]
pub enum Replies {
    Json,
    Events,
    /// Also keeps a GET open.
    EventsAndNews,
}

fn small(bench: &Bench) -> Result<()> {
    added_time(bench, READ, Replies::Json)
}

fn small_streamed(bench: &Bench) -> Result<()> {
    added_time(bench, READ, Replies::Events)
}

fn large(bench: &Bench) -> Result<()> {
    added_time(bench, Work { result_bytes: 512 * 1024, calls: 300, ..READ }, Replies::Events)
}

fn added_time(bench: &Bench, work: Work, replies: Replies) -> Result<()> {
    let work = work.scaled(bench);
    let address = &start_server(work, replies)?;
    let mut guardian = bench.guardian.with(&["--url", "{url}"]);
    guardian.words.pop();
    let takes_url = |word: &String| word.contains("{url}") || word.contains("{profile}");
    let mut subjects: Vec<_> =
        bench.peers.iter().filter(|peer| peer.words.iter().any(takes_url)).collect();
    let has_peer = !subjects.is_empty();
    subjects.insert(usize::from(has_peer), &guardian);
    let trial = |subject| -> Trial {
        Box::new(move || {
            let through = latency(subject, &Scratch::new(&bench.ram)?, address, work)?;
            Ok(through - direct_latency(address, work)?)
        })
    };
    let figures = bench.alternate(subjects.iter().map(|s| (&*s.name, trial(s))).collect())?;
    if has_peer {
        figures.report_at_most_times("µs", 0.7);
    } else {
        println!("  {:<22}{:>12.2} µs", guardian.name, figures.baseline());
        println!("  target not checked: it needs a --peer with {{url}} or {{profile}}\n");
    }
    Ok(())
}

fn latency(subject: &Subject, scratch: &Scratch, address: &str, work: Work) -> Result<f64> {
    let (url, profile) = (format!("http://{address}/mcp"), scratch.path("profile.json"));
    let upstream = format!(r#"{{"transport":"sse","url":"{url}"}}"#);
    let state = scratch.path("state");
    std::fs::write(&profile, format!(r#"{{"stateDir":"{state}","upstream":{upstream}}}"#))?;
    let mut subject = subject.clone();
    for word in &mut subject.words {
        *word = word.replace("{url}", &url).replace("{profile}", &profile);
    }
    Client::spawn(&mut subject.command(scratch), scratch, work)?.latency()
}

/// The round trip of a client that does the least it can, with nothing in between.
fn direct_latency(address: &str, work: Work) -> Result<f64> {
    let mut stream = open(TcpStream::connect(address)?)?;
    let mut reply = Vec::new();
    let times = (0..work.calls).map(|id| {
        let path = path_of_call("/work", id);
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"read_file","arguments":{{"path":"{path}"}}}}}}"#
        );
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: {address}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let sent = Instant::now();
        stream.get_mut().write_all(request.as_bytes())?;
        read_message(&mut stream, &mut reply)?;
        Ok(sent.elapsed().as_secs_f64() * 1e6)
    });
    times.collect::<Result<_>>().map(median)
}

/// Returns its address. It runs until the benchmark ends.
pub fn start_server(work: Work, replies: Replies) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, server) = (listener.local_addr()?, Arc::new(Server::new(work.result_bytes)));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let server = server.clone();
            std::thread::spawn(move || serve(stream, &server, replies));
        }
    });
    Ok(address.to_string())
}

fn serve(stream: TcpStream, server: &Server, replies: Replies) -> io::Result<()> {
    let mut stream = open(stream)?;
    let (mut request, mut reply, mut response) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        read_message(&mut stream, &mut request)?;
        if request.is_empty() && matches!(replies, Replies::EventsAndNews) {
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
            stream.get_mut().write_all(head.as_bytes())?;
            return stream.fill_buf().map(drop);
        }
        server.answer(&request, &mut reply);
        let (status, media_type, before, after) = match replies {
            _ if request.is_empty() => ("405 Method Not Allowed", "text/plain", "", ""),
            _ if reply.is_empty() => ("202 Accepted", "text/plain", "", ""),
            Replies::Json => ("200 OK", "application/json", "", ""),
            _ => ("200 OK", "text/event-stream", "event: message\ndata: ", "\n"),
        };
        let length = before.len() + reply.len() + after.len();
        response.clear();
        write!(
            response,
            "HTTP/1.1 {status}\r\ncontent-type: {media_type}\r\nmcp-session-id: bench\r\n\
             content-length: {length}\r\n\r\n{before}"
        )?;
        response.extend_from_slice(&reply);
        response.extend_from_slice(after.as_bytes());
        stream.get_mut().write_all(&response)?;
    }
}

pub fn open(stream: TcpStream) -> io::Result<BufReader<TcpStream>> {
    stream.set_nodelay(true)?;
    Ok(BufReader::with_capacity(BUFFER_BYTES, stream))
}

/// Reads a request or a response, leaves its body in `body`, and returns its head.
pub fn read_message(stream: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> io::Result<String> {
    let head = read_head(stream)?;
    let field = |wanted| {
        let mut fields = head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    body.clear();
    if field("transfer-encoding").is_none() {
        let length = field("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
        return stream.take(length).read_to_end(body).map(|_| head);
    }
    loop {
        let mut size = String::new();
        stream.read_line(&mut size)?;
        let size = u64::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
        stream.take(size).read_to_end(body)?;
        stream.skip_until(b'\n')?;
        if size == 0 {
            return Ok(head);
        }
    }
}

pub fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
