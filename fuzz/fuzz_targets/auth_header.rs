//! `WWW-Authenticate`, `Retry-After`, `Set-Cookie`, token responses and pasted redirects.

#![no_main]

use mcp_guardian::auth::{Challenge, ExpectedRedirect, Fields, Tokens};
use mcp_guardian::base::encoding::{percent_decode, percent_encode};
use mcp_guardian::base::text::is_hidden;
use mcp_guardian::http::client::cookies::{CookieJar, MAX_COOKIE_HEADER_BYTES, MAX_COOKIES};
use mcp_guardian::http::client::{Request, Url};
use mcp_guardian::telemetry::retry_after;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    challenge(&text);
    redirect(&text);
    cookies(&text);
    cookies(&format!("a=b; Expires={text}"));
    wait(&text);
    wait(&format!("Sun, {text} GMT"));
    for answer in [Fields::from_json(bytes), Fields::from_form(&text)].into_iter().flatten() {
        token_response(&answer);
    }
});

/// Only a Bearer challenge yields anything, and no quoted text can pass for a parameter.
fn challenge(text: &str) {
    let parsed = Challenge::parse(text);
    assert!(parsed == Challenge::default() || text.to_ascii_lowercase().contains("bearer"));
    let quoted = text.replace('\\', r"\\").replace('"', "\\\"");
    let header = format!("Basic realm=\"{quoted}\", Bearer scope=\"{quoted}\"");
    assert_eq!(Challenge::parse(&header), Challenge { scope: text.into(), ..Challenge::default() });
}

/// Each line is a `Set-Cookie` value. What goes back is one bounded header, for that origin alone.
fn cookies(text: &str) {
    const NOW: u64 = 1_800_000_000;
    let [own, other] =
        ["https://a.test/b/c", "https://b.a.test/b/c"].map(|url| Url::parse(url).unwrap());
    let mut jar = CookieJar::default();
    for line in text.split('\n').chain([text]) {
        jar.store(&own, line, NOW);
    }
    assert_eq!(jar.header(&other, None, NOW), None);
    if let Some(header) = jar.header(&own, None, NOW) {
        assert!(
            header.len() <= MAX_COOKIE_HEADER_BYTES && header.split(';').count() <= MAX_COOKIES
        );
        assert!(header.split("; ").all(|pair| pair.find('=') > Some(0)));
        assert!(Request::builder().header("cookie", header).body(()).is_ok());
    }
}

/// A wait is at most an hour, and does not grow as time passes.
fn wait(text: &str) {
    let [early, late] = [784_111_700, 784_111_760].map(|now| retry_after(text, now));
    assert_eq!(early.is_some(), late.is_some());
    assert!(late <= early && early.is_none_or(|wait| wait.as_secs() <= 3600));
}

/// No code is taken without the state and the issuer, and any code is taken with them.
fn redirect(text: &str) {
    let expected = ExpectedRedirect { state: "S1".into(), issuer: "I2".into(), requires_iss: true };
    match expected.code_in(text) {
        Some(Ok(code)) => {
            let plain = percent_decode(text);
            assert!(!code.is_empty() && plain.contains("state=S1") && plain.contains("iss=I2"));
        }
        Some(Err(error)) => assert!(!error.to_string().contains(is_hidden)),
        None => {}
    }
    let honest =
        format!("http://127.0.0.1/callback?state=S1&iss=I2&code=c{}", percent_encode(text));
    assert_eq!(expected.code_in(&honest), Some(Ok(format!("c{text}"))));
}

/// A token cannot break out of its header, and is renewed after it was issued and before it ends.
fn token_response(answer: &Fields) {
    const NOW_MS: u64 = 1_800_000_000_123;
    if let Some(tokens) = Tokens::issued(answer, NOW_MS) {
        assert!(tokens.header().bytes().filter(|byte| !byte.is_ascii_graphic()).eq([b' ']));
        assert!(!tokens.is_due(NOW_MS) && !tokens.has_expired(NOW_MS));
        assert!(tokens.renew_at_ms / 1000 <= tokens.expires_at);
    }
}
