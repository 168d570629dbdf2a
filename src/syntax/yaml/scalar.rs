//! Plain, quoted, literal and folded scalars.

use std::iter::repeat_n;

use super::cursor::{Cursor, END, is_blank, is_flow_mark};
use super::{Node, SourceError, Value};

/// What lies around a plain scalar, and so where it ends.
#[derive(Clone, Copy, PartialEq)]
pub enum ScalarContext {
    /// A key of a block map, which has one line.
    Key,
    /// A block whose lines have at least this indentation.
    Block(usize),
    Flow,
}

impl<'t> Cursor<'t> {
    /// A plain or quoted scalar.
    pub fn scalar(&mut self, within: ScalarContext) -> Result<Node, SourceError> {
        let offset = self.at;
        let value = match self.peek() {
            quote @ (b'"' | b'\'') => Value::Quoted(self.quoted(quote)?.into()),
            b'!' => {
                return Err(self.error("tags are not supported; quote a text that starts with `!`"));
            }
            b'%' => {
                return Err(
                    self.error("directives are not supported; quote a text that starts with `%`")
                );
            }
            b'?' if self.is_on(b'?') => {
                return Err(self.error("`?` keys are not supported; write `key: value`"));
            }
            // Refuse typographic quotes. They would become part of the text, which would then match
            // nothing.
            _ if self.rest().starts_with(['“', '„', '‘']) => {
                return Err(self.error("these are typographic quotes; use \" or '"));
            }
            first if !self.starts_plain(within) => {
                let mark = char::from(first);
                return Err(
                    self.error(format!("`{mark}` is not expected here; if it is text, quote it"))
                );
            }
            _ => self.plain(within),
        };
        if let Value::Plain(text) = &value
            && has_misleading_space(text)
        {
            return Err(SourceError::at(
                offset,
                "this has a special space, such as U+00A0; use plain spaces, or quote the text",
            ));
        }
        Ok(Node { offset, value })
    }

    fn starts_plain(&self, within: ScalarContext) -> bool {
        match self.peek() {
            b'?' | b':' if within == ScalarContext::Flow => false,
            b'-' | b'?' | b':' => !is_blank(self.ahead(1)),
            first => !is_flow_mark(first) && !b"#&*|>@`".contains(&first),
        }
    }

    fn plain(&mut self, within: ScalarContext) -> Value {
        let first_line = self.plain_line(within);
        let mut text = String::new();
        loop {
            let mut next = *self;
            let breaks = next.skip_line_breaks();
            let continues = match within {
                ScalarContext::Key => false,
                ScalarContext::Block(least) => breaks > 0 && next.indentation() >= least,
                ScalarContext::Flow => breaks > 0,
            };
            let ended = !continues || next.is_at_document_end() || next.peek() == b'#';
            let line = if ended { "" } else { next.plain_line(within) };
            if line.is_empty() {
                break;
            }
            *self = next;
            fold(&mut text, breaks);
            text.push_str(line);
        }
        text.insert_str(0, first_line);
        Value::Plain(text.into())
    }

    fn plain_line(&mut self, within: ScalarContext) -> &'t str {
        let is_mark = |byte| within == ScalarContext::Flow && is_flow_mark(byte);
        let (start, mut end) = (self.at, self.at);
        loop {
            match self.peek() {
                b'\n' | END => break,
                b' ' | b'\t' => {}
                b'#' if self.at > end => break,
                b':' if is_blank(self.ahead(1)) || is_mark(self.ahead(1)) => break,
                byte if is_mark(byte) => break,
                _ => end = self.at + 1,
            }
            self.at += 1;
        }
        self.at = end;
        self.since(start)
    }

    fn indentation(&self) -> usize {
        self.since(self.line_start).bytes().take_while(|&byte| byte == b' ').count()
    }

    /// Skips all white space, and counts the line breaks in it.
    fn skip_line_breaks(&mut self) -> usize {
        let mut breaks = 0;
        self.take_spaces();
        while self.eat(b'\n') {
            breaks += 1;
            self.take_spaces();
        }
        breaks
    }

    fn quoted(&mut self, quote: u8) -> Result<String, SourceError> {
        let opening = *self;
        let is_escape = |byte| quote == b'"' && byte == b'\\';
        let mut text = String::new();
        self.at += 1;
        while !self.is_at_document_end() {
            let run = self.take(|byte| byte != quote && !is_escape(byte));
            if self.peek() == b'\n' {
                text.push_str(run.trim_end_matches([' ', '\t']));
                fold(&mut text, self.skip_line_breaks());
                continue;
            }
            text.push_str(run);
            if self.eat(quote) {
                if quote == b'"' || !self.eat(quote) {
                    return Ok(text);
                }
                text.push('\'');
            } else if self.eat(b'\\') {
                if self.peek() == b'\n' {
                    text.extend(repeat_n('\n', self.skip_line_breaks() - 1));
                    continue;
                }
                let cause =
                    "this escape is not valid; for a backslash write `\\\\`, or use single quotes";
                let backslash = self.at - 1;
                text.push(self.escape().ok_or_else(|| SourceError::at(backslash, cause))?);
            }
        }
        Err(opening.error("this quote is never closed"))
    }

    fn escape(&mut self) -> Option<char> {
        const LETTERS: &[u8] = b"0abt\tnvfre \"/\\N_LP";
        const MEANINGS: &str = "\0\x07\x08\t\t\n\x0b\x0c\r\x1b \"/\\\u{85}\u{a0}\u{2028}\u{2029}";
        let letter = self.peek();
        self.at += 1;
        let code = match letter {
            b'x' => self.hex(2)?,
            b'u' => self.hex(4)?,
            b'U' => self.hex(8)?,
            _ => return MEANINGS.chars().nth(LETTERS.iter().position(|&known| known == letter)?),
        };
        if (0xd800..0xdc00).contains(&code) && self.eat(b'\\') && self.eat(b'u') {
            return char::decode_utf16([code as u16, self.hex(4)? as u16]).next()?.ok();
        }
        char::from_u32(code)
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        let digit = |i| char::from(self.ahead(i)).to_digit(16);
        let code = (0..digits).try_fold(0, |code, i| Some(code << 4 | digit(i)?))?;
        self.at += digits;
        Some(code)
    }

    /// A scalar that starts with `|` or `>`, whose lines are indented by `least` or more.
    pub fn block_scalar(&mut self, least: usize) -> Result<Node, SourceError> {
        let (offset, folded, least) = (self.at, self.peek() == b'>', least.max(1));
        self.at += 1;
        let header = self.take(|byte| !is_blank(byte)).as_bytes();
        self.skip_comment();
        let (chomping, stated) = match *header {
            _ if !is_blank(self.peek()) => None,
            [] => Some((None, None)),
            [sign @ (b'+' | b'-')] => Some((Some(sign), None)),
            [digit @ b'1'..=b'9'] => Some((None, Some(digit))),
            [sign @ (b'+' | b'-'), digit @ b'1'..=b'9']
            | [digit @ b'1'..=b'9', sign @ (b'+' | b'-')] => Some((Some(sign), Some(digit))),
            _ => None,
        }
        .ok_or_else(|| {
            SourceError::at(offset, "start the text of `|` or `>` on the next line, or quote it")
        })?;
        let indent = match stated {
            Some(digit) => least + usize::from(digit - b'1'),
            None => least.max(self.first_indentation()),
        };

        let (mut text, mut breaks, mut previous) = (String::new(), 0, None);
        let is_flush = |line: &str| !line.starts_with([' ', '\t']);
        self.eat(b'\n');
        loop {
            while self.column() < indent && self.eat(b' ') {}
            if self.eat(b'\n') {
                breaks += 1;
            } else if self.column() < indent || self.peek() == END {
                break;
            } else {
                let line = self.take(|_| true);
                if folded && previous.is_some_and(is_flush) && is_flush(line) {
                    fold(&mut text, breaks);
                } else {
                    text.extend(repeat_n('\n', breaks));
                }
                text.push_str(line);
                (breaks, previous) = (0, Some(line));
            }
        }
        let kept = match chomping {
            Some(b'+') => breaks,
            None if previous.is_some() => breaks.min(1),
            _ => 0,
        };
        text.extend(repeat_n('\n', kept));
        Ok(Node { offset, value: Value::Quoted(text.into()) })
    }

    /// The widest indentation from the next line down to the first that has text.
    fn first_indentation(mut self) -> usize {
        let mut widest = 0;
        while self.eat(b'\n') {
            widest = widest.max(self.take(|byte| byte == b' ').len());
        }
        widest
    }
}

/// Appends folded line breaks. A single one becomes a space. Of several, all but the first are
/// kept.
fn fold(text: &mut String, breaks: usize) {
    match breaks {
        0 | 1 => text.push(' '),
        _ => text.extend(repeat_n('\n', breaks - 1)),
    }
}

/// Whether a non-ASCII space stands where it looks like indentation or a separator, although it is
/// part of the text.
fn has_misleading_space(text: &str) -> bool {
    let is_special_space = |c: char| c.is_whitespace() && !c.is_ascii();
    let starts = text.strip_prefix('-').unwrap_or(text);
    !text.is_ascii()
        && (text.ends_with(is_special_space)
            || starts.split(':').any(|part| part.starts_with(is_special_space)))
}
