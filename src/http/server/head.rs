//! The request line and the header fields (RFC 9112).

use std::fmt::Display;
use std::io::{self, BufRead, Read};

use crate::base::encoding::{form_pairs, parse_digits};

const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_FIELDS: usize = 256;

/// Why a request is not served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    pub status: u16,
    pub reason: String,
}

impl Rejection {
    pub fn new(status: u16, reason: impl Display) -> Self {
        Self { status, reason: reason.to_string() }
    }
}

impl From<crate::base::Error> for Rejection {
    fn from(error: crate::base::Error) -> Self {
        Self::new(500, error)
    }
}

impl From<io::Error> for Rejection {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => {
                Rejection::new(408, "the request arrived too slowly")
            }
            _ => Rejection::new(400, "the request was cut short"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    pub method: String,
    /// The path, still percent-encoded.
    pub path: String,
    /// What follows the `?`, still encoded.
    pub query: String,
    pub is_http_1_0: bool,
    pub framing: Framing,
    /// Names are in lower case. The values of a repeated name are joined by commas.
    pub fields: Vec<(String, String)>,
}

impl Head {
    /// The value of a header field. `name` must be in lower case.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Whether a field that is a list has this item, whatever its case and parameters.
    pub fn lists(&self, name: &str, item: &str) -> bool {
        let mut items = self.field(name).unwrap_or_default().split(',');
        items.any(|it| it.split(';').next().unwrap_or(it).trim().eq_ignore_ascii_case(item))
    }

    /// The token in `Authorization: Bearer`, or nothing.
    pub fn bearer(&self) -> &str {
        match self.field("authorization").and_then(|field| field.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim_start(),
            _ => "",
        }
    }

    /// A value of the query, decoded.
    pub fn parameter(&self, name: &str) -> Option<String> {
        form_pairs(&self.query).find(|(known, _)| known == name).map(|(_, value)| value)
    }

    fn add_field(&mut self, (name, value): (String, String)) -> Result<(), Rejection> {
        match self.fields.iter().position(|(known, _)| *known == name) {
            Some(_) if name == "host" => return Err(Rejection::new(400, "Host is repeated")),
            Some(known) => self.fields[known].1.extend([", ", &value]),
            None if self.fields.len() == MAX_FIELDS => {
                let cause = format!("there are more than {MAX_FIELDS} header fields");
                return Err(Rejection::new(431, cause));
            }
            None => self.fields.push((name, value)),
        }
        Ok(())
    }

    fn declared_framing(&self) -> Result<Framing, Rejection> {
        match (self.field("transfer-encoding"), self.field("content-length")) {
            (None, None) => Ok(Framing::Length(0)),
            (None, Some(length)) => parse_digits(length, 10)
                .map(Framing::Length)
                .ok_or_else(|| Rejection::new(400, "Content-Length is not one whole number")),
            (Some(_), Some(_)) => {
                Err(Rejection::new(400, "Transfer-Encoding and Content-Length conflict"))
            }
            (Some(coding), None) if coding.eq_ignore_ascii_case("chunked") && !self.is_http_1_0 => {
                Ok(Framing::Chunked)
            }
            _ => Err(Rejection::new(400, "the only Transfer-Encoding is chunked, with HTTP/1.1")),
        }
    }
}

pub fn read_head(input: &mut dyn BufRead) -> Result<Head, Rejection> {
    let mut lines = HeaderLines::new(input);
    while lines.next()?.is_empty() {}
    let (mut head, authority) = parse_request_line(lines.current())?;
    while !lines.next()?.is_empty() {
        head.add_field(parse_field(lines.current())?)?;
    }
    if head.field("host").is_none() && !head.is_http_1_0 {
        return Err(Rejection::new(400, "Host is missing"));
    }
    if authority.is_some_and(|authority| head.field("host") != Some(&authority)) {
        return Err(Rejection::new(400, "Host differs from the host in the request line"));
    }
    if head.field("expect").is_some_and(|value| !value.eq_ignore_ascii_case("100-continue")) {
        return Err(Rejection::new(417, "the only Expect is 100-continue"));
    }
    head.framing = head.declared_framing()?;
    Ok(head)
}

/// Parses the request line. Also returns the host if the target is in absolute form.
fn parse_request_line(line: &[u8]) -> Result<(Head, Option<String>), Rejection> {
    let malformed = || Rejection::new(400, "the request line is malformed");
    let words: Vec<&str> = str::from_utf8(line).map_err(|_| malformed())?.splitn(4, ' ').collect();
    let [method, target, version] = words[..] else { return Err(malformed()) };
    let absolute = target.strip_prefix("http://").or_else(|| target.strip_prefix("https://"));
    let split = absolute.and_then(|rest| Some(rest.split_at(rest.find('/')?)));
    let (authority, target) = split.map_or((None, target), |(host, rest)| (Some(host), rest));
    let is_plain = target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
    if !is_token(method) || !target.starts_with('/') || !is_plain || !version.starts_with("HTTP/") {
        return Err(malformed());
    }
    if !matches!(version, "HTTP/1.1" | "HTTP/1.0") {
        return Err(Rejection::new(505, "this server speaks HTTP/1.1"));
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let head = Head {
        method: method.to_owned(),
        path: path.to_owned(),
        query: query.to_owned(),
        is_http_1_0: version == "HTTP/1.0",
        framing: Framing::Length(0),
        fields: Vec::new(),
    };
    Ok((head, authority.map(str::to_owned)))
}

pub(super) fn parse_field(line: &[u8]) -> Result<(String, String), Rejection> {
    let line = String::from_utf8_lossy(line);
    let (name, value) = line
        .split_once(':')
        .filter(|(name, _)| is_token(name))
        .ok_or_else(|| Rejection::new(400, "a header field is malformed"))?;
    Ok((name.to_ascii_lowercase(), value.trim_matches([' ', '\t']).to_owned()))
}

fn is_token(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}

/// Lines that end in CRLF, hold no control character but the tab, and share one size limit.
pub(super) struct HeaderLines<'a> {
    input: io::Take<&'a mut dyn BufRead>,
    line: Vec<u8>,
}

impl<'a> HeaderLines<'a> {
    pub fn new(input: &'a mut dyn BufRead) -> Self {
        Self { input: input.take(MAX_HEAD_BYTES as u64), line: Vec::new() }
    }

    pub fn next(&mut self) -> Result<&[u8], Rejection> {
        self.line.clear();
        self.input.read_until(b'\n', &mut self.line)?;
        if self.line.pop() != Some(b'\n') {
            if self.input.limit() > 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            let cause = format!("the header is larger than {MAX_HEAD_BYTES} bytes");
            return Err(Rejection::new(431, cause));
        }
        let is_control = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
        if self.line.pop() != Some(b'\r') || self.line.iter().any(is_control) {
            return Err(Rejection::new(400, "a line holds a control character or lacks its CRLF"));
        }
        Ok(&self.line)
    }

    pub fn current(&self) -> &[u8] {
        &self.line
    }
}
