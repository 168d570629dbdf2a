//! The stdio wrapper.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::base::files::unbuffered_stdio;
use crate::base::{Context, Result, spawn, warn};
use crate::cli::args::{Args, Exit, YES};
use crate::cli::select;
use crate::protocol::LineReader;
use crate::session::{Client, Guard, Link, Parcel};
use crate::sys::signals::{self, Signal};
use crate::upstream::Ending;

/// How long open calls may take once the client has closed its side.
const AFTER_EOF: Duration = Duration::from_secs(10);
/// Requests that were on their way when the server ended get this long to arrive and be answered.
const AFTER_SERVER: Duration = Duration::from_millis(100);

enum Event {
    ClientClosed,
    AllAnswered,
    ServerEnded(Ending),
    Terminated,
    Closed,
}

pub fn run(args: &Args) -> Exit {
    args.operands::<0>()?;
    let guard = Guard::open(select::settings(args)?)?;
    let status = relay(&guard);
    guard.close();
    status
}

fn relay(guard: &Arc<Guard>) -> Exit {
    let (report, events) = channel();
    let (on_signal, closed) = (report.clone(), report.clone());
    signals::watch(move |signal| {
        let _ = on_signal.send(if signal == Signal::Terminate {
            Event::Terminated
        } else {
            Event::ClientClosed
        });
    })
    .context(|| "cannot watch for signals")?;
    let (input, output) = unbuffered_stdio().context(|| "cannot open stdin and stdout")?;
    let link = guard.connect(Box::new(Stdout { output, report: report.clone() }))?;
    let (reader, settings) = (link.clone(), &guard.settings);
    let lines = LineReader::new(input, settings.governance.max_message_bytes);
    let reading: Result<()> = spawn("client input", move || read_client(&reader, lines, &report))
        .context(|| "cannot start a thread");
    reading.inspect_err(|_| link.abort())?;
    await_end(&link, &events, &closed);
    Ok(link.server_status().unwrap_or(YES))
}

fn read_client(link: &Arc<Link>, mut lines: LineReader<File>, report: &Sender<Event>) {
    for exchange in 1.. {
        match lines.read(|frame| link.receive(frame, exchange)) {
            Ok(true) if lines.has_line() => {}
            Ok(true) => link.flush(),
            Ok(false) => break,
            Err(error) => {
                warn(format!("cannot read from the client: {error}"));
                break;
            }
        }
    }
    let _ = report.send(Event::ClientClosed);
    link.await_answers();
    let _ = report.send(Event::AllAnswered);
}

fn await_end(link: &Arc<Link>, events: &Receiver<Event>, report: &Sender<Event>) {
    let mut deadline: Option<Instant> = None;
    loop {
        let timeout = deadline
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        match events.recv_timeout(timeout).ok() {
            Some(Event::ClientClosed) => deadline = deadline.or(Some(Instant::now() + AFTER_EOF)),
            Some(Event::ServerEnded(ending)) => {
                if ending.status != YES {
                    warn(&ending.reason);
                }
                deadline = Some(Instant::now() + AFTER_SERVER);
            }
            Some(Event::Terminated) => return link.abort(),
            Some(Event::AllAnswered | Event::Closed) | None => break,
        }
    }
    // Close on another thread, so that we can still react to SIGTERM: a client sends it shortly
    // before it kills us.
    let (closer, report) = (link.clone(), report.clone());
    let closing = spawn("closing", move || {
        closer.close();
        let _ = report.send(Event::Closed);
    });
    let mut ends = events.iter().filter(|event| matches!(event, Event::Closed | Event::Terminated));
    if closing.is_err() || !matches!(ends.next(), Some(Event::Closed)) {
        link.abort();
    }
}

struct Stdout {
    output: File,
    report: Sender<Event>,
}

impl Client for Stdout {
    fn deliver(&self, parcel: &Parcel) {
        if (&self.output).write_all(parcel.lines().as_bytes()).is_err() {
            let _ = self.report.send(Event::ClientClosed);
        }
    }

    fn ended(&self, ending: &Ending) {
        let _ = self.report.send(Event::ServerEnded(ending.clone()));
    }

    fn wants_empty_answers(&self) -> bool {
        false
    }
}
