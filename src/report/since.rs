//! The value of `--since`.

use crate::base::clock::{DAY_MS, days_before_month, month_lengths};
use crate::base::encoding::parse_digits;

const UNITS: [(char, u64); 5] =
    [('s', 1000), ('m', 60_000), ('h', 3_600_000), ('d', DAY_MS), ('w', 7 * DAY_MS)];

/// Parses an age such as `15m` or `7d`, a date, or a date and time into Unix milliseconds. A time
/// without an offset is UTC.
pub fn parse_since(text: &str, now_ms: u64) -> Option<u64> {
    for (unit, unit_ms) in UNITS {
        if let Some(amount) = text.strip_suffix(unit) {
            return Some(now_ms.saturating_sub(number(amount)?.saturating_mul(unit_ms)));
        }
    }
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let local = days(date)? * DAY_MS + time_of_day(time)?;
    match zone.split_at_checked(1) {
        None | Some(("Z", "")) => Some(local),
        Some(("+", offset)) => Some(local.saturating_sub(time_of_day(offset)?)),
        Some(("-", offset)) => Some(local + time_of_day(offset)?),
        Some(_) => None,
    }
}

fn days(date: &str) -> Option<u64> {
    let mut parts = date.splitn(3, '-').map(number);
    let year = parts.next()?.filter(|year| (1970..=9999).contains(year))?;
    let month = usize::try_from(parts.next()??.checked_sub(1)?).ok()?;
    let lengths = month_lengths(year);
    let day = parts.next()??.checked_sub(1).filter(|day| Some(day) < lengths.get(month))?;
    Some(days_before_month(year, month) + day)
}

fn time_of_day(time: &str) -> Option<u64> {
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let mut parts = time.splitn(3, ':').map(number);
    let hours = parts.next()?.filter(|hours| *hours < 24)?;
    let minutes = parts.next()?.filter(|minutes| *minutes < 60)?;
    let seconds = parts.next().unwrap_or(Some(0)).filter(|seconds| *seconds <= 60)?;
    let millis = number(fraction).and(number(format!("{fraction:0<3}").get(..3)?))?;
    Some(((hours * 60 + minutes) * 60 + seconds) * 1000 + millis)
}

fn number(digits: &str) -> Option<u64> {
    parse_digits(digits, 10)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::rfc3339;

    #[test]
    fn reads_ages_dates_and_times() {
        let read = |text| parse_since(text, 1_798_761_599_000).map(rfc3339);
        for (text, expected) in [
            ("90m", "2026-12-31T22:29:59.000Z"),
            ("99999999w", "1970-01-01T00:00:00.000Z"),
            ("2024-02-29", "2024-02-29T00:00:00.000Z"),
            ("2026-03-01 09:30", "2026-03-01T09:30:00.000Z"),
            ("2026-03-01T09:30:05.25Z", "2026-03-01T09:30:05.250Z"),
            ("2026-03-01T00:30:00+09:00", "2026-02-28T15:30:00.000Z"),
            ("2026-03-01T20:00:00.123456-05:00", "2026-03-02T01:00:00.123Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected), "{text}");
        }
        for text in ["", "5", "h", "yesterday", "2026-02-29", "2026-13-01", "2026-01-01T25:00"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
