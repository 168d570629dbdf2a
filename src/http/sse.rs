//! Server-sent events, read by the rules of the WHATWG HTML standard, section 9.2.6.
//!
//! The parser keeps no event data: it hands it on in pieces, and the caller sets the limit.
//! Text stays bytes, to be decoded by whoever judges it.

use std::time::Duration;

use crate::base::text::BOM;

pub const EVENT_STREAM: &str = "text/event-stream";
/// The size limit for the value of `event`, `id` and `retry`.
pub const MAX_FIELD_BYTES: usize = 4096;

/// Field names are cut at this length, which is more than any known name and a BOM.
const MAX_NAME_BYTES: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// More of the current event's data. Discard it if the stream ends before the event does.
    Data(&'a [u8]),
    /// The end of an event that had a `data` field, with the event's type.
    End(&'a [u8]),
}

#[derive(Default)]
pub struct EventParser {
    /// Empty if the stream cannot be resumed.
    pub last_event_id: Vec<u8>,
    pub retry: Option<Duration>,
    stream: Stream,
}

/// The parser state that is reset for each new connection.
#[derive(Default)]
struct Stream {
    position: Position,
    name: Vec<u8>,
    value: Vec<u8>,
    event_type: Vec<u8>,
    id: Option<Vec<u8>>,
    has_data: bool,
    is_past_first_name: bool,
    is_after_cr: bool,
}

#[derive(Default, PartialEq)]
enum Position {
    #[default]
    Name,
    AfterColon,
    Value,
}

impl EventParser {
    /// Forgets an unfinished event, ready for the next connection of the same stream.
    pub fn reconnect(&mut self) {
        self.stream = Stream::default();
    }

    pub fn feed(&mut self, mut input: &[u8], take: &mut dyn FnMut(Piece<'_>)) {
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.stream.is_after_cr) && first == b'\n' {
                input = &input[1..];
                continue;
            }
            let (text, rest) = input.split_at(line_length(input));
            self.stream.continue_line(text, take);
            let Some((&line_end, rest)) = rest.split_first() else { return };
            self.end_line(take);
            self.stream.is_after_cr = line_end == b'\r';
            input = rest;
        }
    }

    fn end_line(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        let stream = &mut self.stream;
        let has_colon = stream.position != Position::Name;
        if !has_colon {
            stream.end_name(take);
        }
        let value = std::mem::take(&mut stream.value);
        let is_whole = value.len() <= MAX_FIELD_BYTES;
        match &stream.name[..] {
            b"" if !has_colon => {
                if let Some(id) = stream.id.take() {
                    self.last_event_id = id;
                }
                let event_type = std::mem::take(&mut stream.event_type);
                if std::mem::take(&mut stream.has_data) {
                    take(Piece::End(if event_type.is_empty() { b"message" } else { &event_type }));
                }
            }
            b"event" => stream.event_type = value,
            // An id that is too long clears the last one, since resuming from that would repeat
            // events.
            b"id" if !is_whole => stream.id = Some(Vec::new()),
            b"id" if !value.contains(&0) => stream.id = Some(value),
            b"retry" if is_whole && value.iter().all(u8::is_ascii_digit) => {
                let milliseconds = String::from_utf8_lossy(&value).parse().ok();
                self.retry = milliseconds.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        stream.name.clear();
        stream.position = Position::Name;
    }
}

impl Stream {
    fn continue_line(&mut self, mut text: &[u8], take: &mut dyn FnMut(Piece<'_>)) {
        if self.position == Position::Name {
            let colon = text.iter().position(|&byte| byte == b':');
            append(&mut self.name, &text[..colon.unwrap_or(text.len())], MAX_NAME_BYTES);
            let Some(colon) = colon else { return };
            self.end_name(take);
            (self.position, text) = (Position::AfterColon, &text[colon + 1..]);
        }
        if self.position == Position::AfterColon && !text.is_empty() {
            (self.position, text) = (Position::Value, text.strip_prefix(b" ").unwrap_or(text));
        }
        if self.name == b"data" {
            take(Piece::Data(text));
        } else {
            append(&mut self.value, text, MAX_FIELD_BYTES + 1);
        }
    }

    fn end_name(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        if !std::mem::replace(&mut self.is_past_first_name, true)
            && self.name.starts_with(BOM.as_bytes())
        {
            self.name.drain(..BOM.len());
        }
        if self.name == b"data" && std::mem::replace(&mut self.has_data, true) {
            take(Piece::Data(b"\n"));
        }
    }
}

fn append(buffer: &mut Vec<u8>, text: &[u8], limit: usize) {
    buffer.extend_from_slice(&text[..text.len().min(limit - buffer.len())]);
}

fn line_length(input: &[u8]) -> usize {
    const BLOCK: usize = 32;
    let is_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
    // Testing a whole block without a branch compiles to vector instructions.
    let is_plain = |block: &&[u8]| !block.iter().fold(false, |found, byte| found | is_end(byte));
    let plain = input.chunks_exact(BLOCK).take_while(is_plain).count() * BLOCK;
    input[plain..].iter().position(is_end).map_or(input.len(), |offset| plain + offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The events as `type=data`, which must not depend on how the stream is cut up.
    fn read(stream: &str) -> (Vec<String>, EventParser) {
        let mut readings = (1..=stream.len().min(70)).map(|size| {
            let (mut parser, mut events, mut data) =
                (EventParser::default(), Vec::new(), Vec::new());
            for chunk in stream.as_bytes().chunks(size) {
                parser.feed(chunk, &mut |piece| match piece {
                    Piece::Data(bytes) => data.extend(bytes),
                    Piece::End(kind) => {
                        let event = [kind, &std::mem::take(&mut data)].join(&b'=');
                        events.push(String::from_utf8(event).unwrap());
                    }
                });
            }
            (events, parser)
        });
        let first = readings.next().unwrap();
        assert!(readings.all(|(events, parser)| {
            events == first.0 && parser.last_event_id == first.1.last_event_id
        }));
        first
    }

    #[test]
    fn fields_and_line_ends_follow_the_standard() {
        let stream = "\u{feff}data:a\r\ndata:  b\rdata\n\r\n: note\nevent: x\n\nData: no\ndata:\n\n\
                      event: endpoint\ndata: /c:d\n\n\u{feff}data: no\n\ndata: unfinished\n";
        assert_eq!(read(stream).0, ["message=a\n b\n", "message=", "endpoint=/c:d"]);
    }

    #[test]
    fn an_id_counts_once_its_event_has_ended() {
        let (_, mut parser) = read("id: 1\nretry: 250\n\nid: a\0\nretry: +9\nretry\n\nid: 2\n");
        parser.reconnect();
        parser.feed(b"\n", &mut |_| panic!("no event has data"));
        assert_eq!(parser.last_event_id, b"1");
        assert_eq!(parser.retry, Some(Duration::from_millis(250)));
    }

    #[test]
    fn an_id_past_the_limit_ends_resumption() {
        let long = "x".repeat(MAX_FIELD_BYTES + 1);
        let (events, parser) = read(&format!("id: 1\n\nid: {long}\n{long}\ndata: {long}\n\n"));
        assert_eq!((events, parser.last_event_id), (vec![format!("message={long}")], vec![]));
    }
}
