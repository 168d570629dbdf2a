//! Exact decimal arithmetic on JSON numbers, without rounding to a float.

use std::cmp::Ordering;

/// Keeps sums of exponents and digit counts inside an `i64`.
const MAX_EXPONENT: u64 = 1_000_000_000_000_000_000;
const MAX_PLAIN_DIGITS: usize = 20;

/// Whether the number is a short integer in digits alone, and so needs no normalising.
pub fn is_plain(spelling: &str) -> bool {
    spelling.len() <= MAX_PLAIN_DIGITS && spelling.bytes().all(|byte| byte.is_ascii_digit())
}

/// `0.digits` times ten to the power of `magnitude`.
pub struct Decimal<'a> {
    sign: i8,
    /// The digits from the first to the last that is not zero. The decimal point may be among them.
    digits: &'a str,
    magnitude: i64,
}

impl<'a> Decimal<'a> {
    /// Reads a JSON number, unless its exponent is past the limit.
    pub fn parse(spelling: &'a str) -> Option<Self> {
        let unsigned = spelling.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent = exponent.parse().ok().filter(|e: &i64| e.unsigned_abs() <= MAX_EXPONENT)?;
        let from_first = mantissa.trim_start_matches(['0', '.']);
        let digits = from_first.trim_end_matches(['0', '.']);
        if digits.is_empty() {
            return Some(Self { sign: 0, digits, magnitude: 0 });
        }
        let point = mantissa.bytes().position(|b| b == b'.').unwrap_or(mantissa.len()) as i64;
        let first = (mantissa.len() - from_first.len()) as i64;
        let magnitude = exponent + point - first + i64::from(first > point);
        Some(Self { sign: if unsigned.len() < spelling.len() { -1 } else { 1 }, digits, magnitude })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits.bytes().filter(|&byte| byte != b'.').map(|byte| byte - b'0')
    }

    /// The power of ten at which the last digit stands.
    fn scale(&self) -> i64 {
        self.magnitude - self.digits().count() as i64
    }

    /// The digits as one integer.
    fn significand(&self) -> Option<u64> {
        self.digits().try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))
    }

    pub fn is_integer(&self) -> bool {
        self.scale() >= 0
    }

    /// Returns the number as a count, capped at `usize::MAX`, unless it is negative or a fraction.
    pub fn as_count(&self) -> Option<usize> {
        (self.sign >= 0 && self.is_integer()).then(|| {
            let power = 10usize.saturating_pow(self.scale().min(64) as u32);
            let significand = self.significand().and_then(|digits| digits.try_into().ok());
            significand.unwrap_or(usize::MAX).saturating_mul(power)
        })
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let by_size =
            self.magnitude.cmp(&other.magnitude).then_with(|| self.digits().cmp(other.digits()));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { by_size.reverse() } else { by_size })
    }

    /// A positive number of up to 19 digits, as its significand and scale.
    pub fn as_divisor(&self) -> Option<(u64, i64)> {
        Some((self.significand().filter(|_| self.sign > 0)?, self.scale()))
    }

    pub fn is_multiple_of(&self, (divisor, scale): (u64, i64)) -> bool {
        let shift = self.scale() - scale;
        // Limit the trailing zeros. Each adds only the factors 2 and 5, and the divisor has at most
        // log2(divisor) of either, so further zeros cannot change the result.
        let zeros = shift.clamp(0, divisor.ilog2().into()) as usize;
        let digits = self.digits().chain(std::iter::repeat_n(0, zeros));
        let rest = digits.fold(0, |rest, d| (rest * 10 + u128::from(d)) % u128::from(divisor));
        self.sign == 0 || shift >= 0 && rest == 0
    }

    /// One spelling for all numbers that are equal.
    pub fn normal_spelling(&self) -> String {
        let sign = ["-", "0", ""][(self.sign + 1) as usize];
        let digits = self.digits.replace('.', "");
        if self.is_integer() && self.magnitude <= MAX_PLAIN_DIGITS as i64 {
            format!("{sign}{digits}{}", "0".repeat(self.scale() as usize))
        } else {
            format!("{sign}{digits}e{}", self.magnitude)
        }
    }
}
