//! Finds tokens by their issuer's prefix, such as `ghp_`.

use super::escapes::is_inside_escape;
use super::{Span, run_length};

/// Every token starts with this many bytes of [`is_base64`], which few words of any text do.
const SHORTEST_TOKEN: usize = 20;
/// After this many bytes of base64 in a row, a prefix is a coincidence in encoded data.
const BLOB_BYTES: usize = 2 * BLOCK;
const BLOCK: usize = u64::BITS as usize;
/// Limits how far a token is read, which keeps a near miss cheap. No issuer's token is longer.
const LONGEST_BODY: usize = 16 * 1024;

#[derive(Clone, Copy)]
enum Body {
    /// At least this many letters and digits.
    Alphanumeric(usize),
    /// At least this many letters, digits, `-` and `_`, and any further parts after dots.
    Dashed(usize),
    /// Exactly this many letters, digits, `-` and `_`.
    Exactly(usize),
    /// Exactly this many capitals and digits.
    Capitals(usize),
    /// The rest of a header, then claims and a signature.
    Jwt,
}

#[rustfmt::skip]
const TOKEN_FORMATS: &[(&str, &[&str], Body)] = &[
    ("age_key", &["AGE-SECRET-KEY-1"], Body::Capitals(58)),
    ("anthropic_key", &["sk-ant-"], Body::Dashed(32)),
    ("aws_access_key", &["AKIA", "ASIA"], Body::Capitals(16)),
    ("github_token", &["ghp_", "gho_", "ghu_", "ghr_"], Body::Alphanumeric(36)),
    ("github_token", &["ghs_", "github_pat_"], Body::Dashed(36)),
    ("gitlab_token", &["glpat-", "gloas-", "gldt-", "glrt-", "glrtr-", "glcbt-"], Body::Dashed(20)),
    ("gitlab_token", &["glptt-", "glft-", "glimt-", "glagent-", "glsoat-"], Body::Dashed(20)),
    ("google_key", &["AIza"], Body::Exactly(35)),
    ("google_key", &["GOCSPX-"], Body::Dashed(28)),
    ("huggingface_token", &["hf_"], Body::Alphanumeric(34)),
    ("jwt", &["eyJ"], Body::Jwt),
    ("npm_token", &["npm_"], Body::Alphanumeric(36)),
    ("openai_key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], Body::Dashed(32)),
    ("openai_key", &["sk-"], Body::Alphanumeric(32)),
    ("pypi_token", &["pypi-"], Body::Dashed(85)),
    ("slack_token", &["xoxb-", "xoxp-", "xoxe-", "xapp-", "xwfp-"], Body::Dashed(20)),
    ("stripe_key", &["sk_live_", "rk_live_", "sk_test_", "rk_test_", "whsec_"], Body::Alphanumeric(24)),
];

/// A quick filter on the first two bytes of the prefixes: for each first byte, a bit for each
/// second byte, modulo 64.
const FIRST_PAIRS: [u64; 256] = {
    let mut pairs = [0; 256];
    let mut format = 0;
    while format < TOKEN_FORMATS.len() {
        let mut prefixes = TOKEN_FORMATS[format].1;
        while let [prefix, rest @ ..] = prefixes {
            pairs[prefix.as_bytes()[0] as usize] |= 1 << (prefix.as_bytes()[1] % 64);
            prefixes = rest;
        }
        format += 1;
    }
    pairs
};

pub fn find(text: &str, is_json: bool, found: &mut dyn FnMut(&'static str, Span)) {
    if text.len() < SHORTEST_TOKEN {
        return;
    }
    let bytes = text.as_bytes();
    let mut resume = 0;
    let mut before = [0, 0];
    let mut current = base64_bits(bytes, 0);
    for block in (0..bytes.len()).step_by(BLOCK) {
        let next = base64_bits(bytes, block + BLOCK);
        let mut starts = long_run_starts(current, next);
        if before == [u64::MAX; 2] {
            // Drops the low bits up to the first gap, which continue a blob.
            starts &= current.wrapping_add(1);
        }
        while starts != 0 {
            let start = block + starts.trailing_zeros() as usize;
            starts &= starts - 1;
            if FIRST_PAIRS[usize::from(bytes[start])] >> (bytes[start + 1] % 64) & 1 == 1
                && start >= resume
                && let Some((kind, end)) = token_at(bytes, start)
                && !(is_json && is_inside_escape(bytes, start))
            {
                found(kind, start..end);
                resume = end;
            }
        }
        (before, current) = ([before[1], current], next);
    }
}

/// Whether the byte is in the standard or the URL-safe base64 alphabet. It has no branches, so that
/// a loop over it is vectorised.
fn is_base64(byte: u8) -> bool {
    ((byte | 0x20).wrapping_sub(b'a') < 26)
        | (byte.wrapping_sub(b'/') < 11)
        | (byte == b'+')
        | (byte == b'-')
        | (byte == b'_')
}

/// A bit for each byte of the block at `start` that [`is_base64`].
#[inline]
fn base64_bits(bytes: &[u8], start: usize) -> u64 {
    /// Multiplying by this moves the low bit of each of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let rest = bytes.get(start..).unwrap_or_default();
    let mut flags = [0; BLOCK];
    match rest.first_chunk() {
        Some(block) => flags = *block,
        None if rest.is_empty() => return 0,
        None => flags[..rest.len()].copy_from_slice(rest),
    }
    for byte in &mut flags {
        *byte = u8::from(is_base64(*byte));
    }
    // Without `black_box`, the optimiser splits the array up and no longer vectorises the loop.
    let (words, _) = std::hint::black_box(&flags).as_chunks();
    let gathered = words.iter().map(|&word| u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56);
    gathered.rfold(0, |bits, eight| bits << 8 | eight)
}

/// The bits of `block` at which [`SHORTEST_TOKEN`] set bits in a row begin.
fn long_run_starts(block: u64, next: u64) -> u64 {
    let steps = [1, 2, 4, 8, SHORTEST_TOKEN - 16];
    let bits = u128::from(next) << BLOCK | u128::from(block);
    steps.iter().fold(bits, |bits, step| bits & bits >> step) as u64
}

#[inline(never)]
fn token_at(bytes: &[u8], start: usize) -> Option<(&'static str, usize)> {
    let (before, rest) = bytes.split_at(start);
    if !ends_word(before) {
        return None;
    }
    TOKEN_FORMATS.iter().find_map(|(kind, prefixes, body)| {
        let mut likely = prefixes.iter().filter(|prefix| prefix.as_bytes()[0] == rest[0]);
        let after = likely.find_map(|prefix| rest.strip_prefix(prefix.as_bytes()))?;
        if before.last_chunk::<BLOB_BYTES>().is_some_and(|run| run.iter().all(|&b| is_base64(b))) {
            return None;
        }
        let length = body.length(&after[..after.len().min(LONGEST_BODY)])?;
        (!is_placeholder(&after[..length])).then(|| (*kind, bytes.len() - after.len() + length))
    })
}

/// Whether a new word can start after `before`. The last character of `\n`, `\u0007`, `%3D` or a
/// terminal's colour code is not part of a word.
fn ends_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', _] | [.., b'\\', b'u', _, _, _, _] | [.., b'%', _, _] => true,
        [.., b'0'..=b'9', b'm'] => before.iter().rev().take(12).any(|&byte| byte == b'['),
        _ => !before.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

/// Whether the token is a placeholder from a manual: a row of `x`, or words such as
/// `your-key-here`.
fn is_placeholder(body: &[u8]) -> bool {
    let is_dash = |byte: &u8| matches!(byte, b'-' | b'_');
    let in_words = |is_letter: fn(&u8) -> bool| {
        body.iter().any(is_dash) && body.iter().all(|byte| is_letter(byte) || is_dash(byte))
    };
    body.iter().all(|byte| matches!(byte, b'x' | b'X'))
        || in_words(u8::is_ascii_lowercase)
        || in_words(u8::is_ascii_uppercase)
}

impl Body {
    fn length(self, bytes: &[u8]) -> Option<usize> {
        let dashed = |from: usize| {
            run_length(&bytes[from..], |b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
        };
        let next_part = |&end: &usize| {
            let length = (bytes.get(end) == Some(&b'.')).then(|| dashed(end + 1))?;
            (length > 0).then_some(end + 1 + length)
        };
        let alphanumeric = || run_length(bytes, |byte| byte.is_ascii_alphanumeric());
        let mut part_ends = std::iter::successors(Some(dashed(0)), next_part);
        match self {
            Self::Alphanumeric(least) => Some(alphanumeric()).filter(|&length| length >= least),
            Self::Dashed(least) => {
                let first = part_ends.next().filter(|&length| length >= least)?;
                part_ends.last().or(Some(first))
            }
            Self::Exactly(length) => part_ends.next().filter(|&end| end == length),
            Self::Capitals(length) => (alphanumeric() == length
                && !bytes[..length].iter().any(u8::is_ascii_lowercase))
            .then_some(length),
            Self::Jwt => {
                part_ends.next().filter(|&header| bytes[header..].starts_with(b".eyJ"))?;
                part_ends.nth(1)
            }
        }
    }
}
