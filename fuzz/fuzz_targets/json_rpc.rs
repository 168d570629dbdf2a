//! Chunking does not change the frames, and the extracted envelope keeps what an answer needs.

#![no_main]

use std::io::Read;

use libfuzzer_sys::fuzz_target;
use mcp_guardian::json::Document;
use mcp_guardian::protocol::{
    EnvelopeExtractor, Frame, Line, LineReader, Message, PartialEnvelope, Sender,
};

struct Chunked<'a>(&'a [u8], usize);

impl Read for Chunked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let most = self.1.min(buffer.len());
        self.0.read(&mut buffer[..most])
    }
}

fn frames(input: &[u8], chunk: usize, limit: usize) -> Vec<(bool, Vec<u8>)> {
    let (mut reader, mut frames) = (LineReader::new(Chunked(input, chunk), limit), Vec::new());
    let mut keep = |frame: Frame<'_>| match frame {
        Frame::Whole(line) => frames.push((true, line.to_vec())),
        Frame::Oversized(envelope) => frames.push((false, envelope.to_vec())),
    };
    let mut line = Line::default();
    while reader.read(&mut line).unwrap() {
        line.consume(&mut keep);
    }
    frames
}

fuzz_target!(|input: (u8, u8, &[u8])| {
    let (chunk, limit, bytes) = (usize::from(input.0) + 1, usize::from(input.1), input.2);
    let whole = frames(bytes, usize::MAX, limit);
    assert_eq!(frames(bytes, chunk, limit), whole);
    assert_eq!(whole.len(), bytes.split_inclusive(|&byte| byte == b'\n').count());
    assert!(!PartialEnvelope::of(&EnvelopeExtractor::extract(bytes)).0.is_empty());

    let text = format!(r#"{{"jsonrpc":"2.0",{}}}"#, String::from_utf8_lossy(bytes));
    if let Ok(document) = Document::parse(&*text)
        && let Ok(Message::Request { id, method, .. }) =
            Message::read(document.root(), Sender::Client)
        && text.len() < 1000
    {
        let partial = PartialEnvelope::of(&EnvelopeExtractor::extract(text.as_bytes())).0.remove(0);
        assert_eq!(partial.id, Some(id));
        assert_eq!(partial.called_tool.is_some(), method == "tools/call");
    }
});
