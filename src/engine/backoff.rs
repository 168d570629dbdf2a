//! The wait before a repeated call.

pub const FIRST_WAIT_MS: u64 = 1000;
pub const MAX_WAIT_MS: u64 = 60_000;

/// The wait doubles with each repeat.
pub fn wait_ms(doublings: u32) -> u64 {
    FIRST_WAIT_MS.saturating_mul(2_u64.saturating_pow(doublings)).min(MAX_WAIT_MS)
}
