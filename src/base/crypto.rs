//! Randomness, keyed hashes and comparison of secrets.

use sha2::{Digest, Sha256};

use super::{Context, Result, encoding};

pub type Hash = [u8; 32];

pub fn sha256(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

/// The first `length` bytes of the SHA-256 in hex, as a name for `bytes`.
pub fn short_hash(bytes: &[u8], length: usize) -> String {
    encoding::hex(&sha256(bytes)[..length])
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::getrandom(&mut bytes).context(|| "the system gave no random bytes")?;
    Ok(bytes)
}

/// `N` random bytes as `2 N` hex digits.
pub fn random_hex<const N: usize>() -> Result<String> {
    Ok(encoding::hex(&random::<N>()?))
}

/// Compares two secrets in constant time.
pub fn same_secret(left: &[u8], right: &[u8]) -> bool {
    let pairs = sha256(left).into_iter().zip(sha256(right));
    std::hint::black_box(pairs.fold(0, |difference, (a, b)| difference | (a ^ b))) == 0
}

/// HMAC-SHA256 (RFC 2104) over input that arrives in pieces, as a call's arguments do. The HMAC in
/// rustls needs whole slices, and pads its key again on each use.
#[derive(Clone)]
pub struct HmacKey {
    inner: Sha256,
    outer: Sha256,
}

impl HmacKey {
    pub fn new(key: &[u8; 32]) -> Self {
        let padded = |pad: u8| {
            let block: [u8; 64] = std::array::from_fn(|i| key.get(i).unwrap_or(&0) ^ pad);
            Sha256::new_with_prefix(block)
        };
        Self { inner: padded(0x36), outer: padded(0x5c) }
    }

    /// Returns the HMAC of the bytes that `feed` writes.
    pub fn sign(&self, feed: impl FnOnce(&mut Sha256)) -> Hash {
        let mut inner = self.inner.clone();
        feed(&mut inner);
        self.outer.clone().chain_update(inner.finalize()).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hmac_matches_the_second_vector_of_rfc_4231() {
        let mut key = [0; 32];
        key[..4].copy_from_slice(b"Jefe");
        let tag = HmacKey::new(&key).sign(|mac| mac.update(b"what do ya want for nothing?"));
        assert_eq!(
            encoding::hex(&tag),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
        );
    }
}
