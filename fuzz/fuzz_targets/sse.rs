//! An event stream reads the same however the network cuts it up, and events that are written out
//! again read the same.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use mcp_guardian::http::sse::{EventParser, MAX_FIELD_BYTES, Piece};

fn read(stream: &[u8], chunk_bytes: usize) -> (Vec<[Vec<u8>; 2]>, Vec<u8>, Option<Duration>) {
    let (mut parser, mut events, mut data) = (EventParser::default(), Vec::new(), Vec::new());
    for chunk in stream.chunks(chunk_bytes) {
        parser.feed(chunk, &mut |piece| match piece {
            Piece::Data(bytes) => data.extend(bytes),
            Piece::End(kind) => events.push([kind.to_vec(), std::mem::take(&mut data)]),
        });
    }
    (events, parser.last_event_id, parser.retry)
}

fuzz_target!(|input: &[u8]| {
    let Some((&size, stream)) = input.split_first() else { return };
    let whole = read(stream, usize::MAX);
    assert_eq!(whole, read(stream, usize::from(size) + 1));
    assert!(whole.0.iter().all(|[_, data]| !data.contains(&b'\r')));
    assert!(whole.1.len() <= MAX_FIELD_BYTES && !whole.1.contains(&0));

    let mut written = Vec::new();
    for [kind, data] in &whole.0 {
        written.extend([b"event: ", &kind[..], b"\n"].concat());
        for line in data.split(|&byte| byte == b'\n') {
            written.extend([b"data: ", line, b"\r\n"].concat());
        }
        written.push(b'\r');
    }
    assert_eq!(read(&written, usize::MAX).0, whole.0);
});
