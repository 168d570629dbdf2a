//! Extracts enough of an invalid or oversized message to answer it.

use crate::json;

/// Longer strings and literals are left out of the envelope.
const MAX_TOKEN_BYTES: usize = 1024;
const MAX_KEPT_BYTES: usize = 1024 * 1024;

/// Reduces a message of any size, valid or not, to a short JSON text that holds its envelope
/// and the members of its `params`. Long or broken strings become `""`, other broken values
/// and all deeper ones become `null`. The result is for addressing an error, never for judging.
#[derive(Default)]
pub struct EnvelopeExtractor {
    kept: Vec<u8>,
    /// The closing brackets that `kept` still lacks.
    closers: Vec<u8>,
    /// How far we are inside values that are left out.
    skipped_depth: usize,
    token: Vec<u8>,
    in_string: bool,
    after_backslash: bool,
    /// The length of `kept` and the closers needed at the last point where it could end.
    last_complete: (usize, Vec<u8>),
}

impl EnvelopeExtractor {
    pub fn extract(message: &[u8]) -> Vec<u8> {
        let mut extractor = Self::default();
        extractor.feed(message);
        extractor.finish()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.push_to_token(byte);
                self.in_string = byte != b'"' || self.after_backslash;
                self.after_backslash = byte == b'\\' && !self.after_backslash;
            } else if self.kept.len() < MAX_KEPT_BYTES {
                self.feed_structure(byte);
            }
        }
    }

    /// A message that was cut short ends after its last whole member.
    pub fn finish(mut self) -> Vec<u8> {
        let (length, closers) = self.last_complete;
        self.kept.truncate(length);
        self.kept.extend(closers.iter().rev());
        self.kept
    }

    fn feed_structure(&mut self, byte: u8) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'{' | b'[' if self.skipped_depth > 0 => self.skipped_depth += 1,
            b'}' | b']' if self.skipped_depth > 0 => self.skipped_depth -= 1,
            b',' | b':' if self.skipped_depth > 0 => {}
            b'{' | b'[' => self.open(byte),
            b'}' | b']' => {
                self.keep_token();
                self.kept.extend(self.closers.pop());
                self.mark_complete();
            }
            b',' | b':' => {
                self.keep_token();
                if byte == b',' {
                    self.mark_complete();
                }
                self.kept.push(byte);
            }
            _ => {
                self.in_string = byte == b'"';
                self.push_to_token(byte);
            }
        }
    }

    fn open(&mut self, bracket: u8) {
        self.token.clear();
        let is_batch = self.closers.first() == Some(&b']');
        let is_envelope = self.closers.len() <= usize::from(is_batch);
        let is_inside_envelope = self.closers.len() == usize::from(is_batch) + 1;
        if is_envelope
            || is_inside_envelope && self.kept.ends_with(b"\"params\":") && bracket == b'{'
        {
            self.kept.push(bracket);
            self.closers.push(if bracket == b'{' { b'}' } else { b']' });
        } else {
            self.token.extend(b"null");
            self.skipped_depth = 1;
        }
    }

    fn push_to_token(&mut self, byte: u8) {
        if self.skipped_depth == 0 && self.token.len() <= MAX_TOKEN_BYTES {
            self.token.push(byte);
        }
    }

    fn keep_token(&mut self) {
        let is_valid = self.token.len() <= MAX_TOKEN_BYTES
            && json::decode::<&serde_json::value::RawValue>(&self.token).is_ok();
        match self.token.first() {
            None if self.kept.last() == Some(&b',') => drop(self.kept.pop()),
            None => {}
            Some(_) if is_valid => self.kept.extend(&self.token),
            Some(b'"') => self.kept.extend(b"\"\""),
            Some(_) => self.kept.extend(b"null"),
        }
        self.token.clear();
    }

    fn mark_complete(&mut self) {
        self.last_complete = (self.kept.len(), self.closers.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extract(message: &str) -> String {
        String::from_utf8(EnvelopeExtractor::extract(message.as_bytes())).unwrap()
    }

    #[test]
    fn an_id_after_a_huge_value_is_kept() {
        let huge = r#"x\"]}"#.repeat(1000);
        let message = format!(
            r#"{{"params": {{"name":"w","arguments":{{"a":["{huge}"]}},"b":"{huge}"}},"id":7}}"#
        );
        assert_eq!(extract(&message), r#"{"params":{"name":"w","arguments":null,"b":""},"id":7}"#);
    }

    #[test]
    fn broken_messages_keep_their_whole_members() {
        assert_eq!(
            extract(r#"{"id":1,"method":"m","params":{"a":"cut"#),
            r#"{"id":1,"method":"m"}"#
        );
        assert_eq!(
            extract(r#"[{"result":{"a":1},"x":NaN,"id":2,}]"#),
            r#"[{"result":null,"x":null,"id":2}]"#
        );
    }
}
