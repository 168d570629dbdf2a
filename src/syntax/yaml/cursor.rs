//! A position in the text. It stops only next to an ASCII byte, and so never inside a character.

use super::SourceError;

/// What `peek` gives past the end. The text itself holds no NUL.
pub const END: u8 = 0;

#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    text: &'t str,
    pub at: usize,
    pub line_start: usize,
}

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | END)
}

pub fn is_flow_mark(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b']' | b'{' | b'}')
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0, line_start: 0 }
    }

    pub fn peek(&self) -> u8 {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> u8 {
        self.text.as_bytes().get(self.at + distance).copied().unwrap_or(END)
    }

    pub fn since(&self, start: usize) -> &'t str {
        self.text.get(start..self.at).unwrap_or_default()
    }

    pub fn rest(&self) -> &'t str {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub fn column(&self) -> usize {
        self.at - self.line_start
    }

    pub fn error(&self, cause: impl Into<String>) -> SourceError {
        SourceError::at(self.at, cause)
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        if found && byte == b'\n' {
            self.line_start = self.at;
        }
        found
    }

    /// Consumes bytes of the current line for as long as they are `wanted`, and returns them.
    pub fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'t str {
        let start = self.at;
        while !matches!(self.peek(), b'\n' | END) && wanted(self.peek()) {
            self.at += 1;
        }
        self.since(start)
    }

    pub fn take_spaces(&mut self) -> &'t str {
        self.take(is_blank)
    }

    /// Skips white space and a comment, up to the end of the line.
    pub fn skip_comment(&mut self) {
        self.take_spaces();
        if self.peek() == b'#' && self.since(self.line_start).bytes().last().is_none_or(is_blank) {
            self.take(|_| true);
        }
    }

    pub fn skip_to_token(&mut self) {
        self.skip_comment();
        while self.eat(b'\n') {
            self.skip_comment();
        }
    }

    pub fn is_first_on_line(&self) -> bool {
        self.since(self.line_start).bytes().rev().all(is_blank)
    }

    /// Whether the cursor is on `mark`, and white space follows.
    pub fn is_on(&self, mark: u8) -> bool {
        self.peek() == mark && is_blank(self.ahead(1))
    }

    /// Whether the cursor is on `---` or `...`, given the byte that it repeats.
    pub fn is_on_marker(&self, byte: u8) -> bool {
        self.column() == 0 && (0..3).all(|i| self.ahead(i) == byte) && is_blank(self.ahead(3))
    }

    pub fn is_at_document_end(&self) -> bool {
        self.peek() == END || self.is_on_marker(b'-') || self.is_on_marker(b'.')
    }

    pub fn refuse_tab_indent(&self) -> Result<(), SourceError> {
        match self.since(self.line_start).find('\t') {
            Some(tab) => {
                Err(SourceError::at(self.line_start + tab, "indent with spaces, not tabs"))
            }
            None => Ok(()),
        }
    }
}
