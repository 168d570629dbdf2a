//! Dates in HTTP headers, such as `Retry-After` and `Set-Cookie`.

use crate::base::clock::days_before_month;

/// Parses a date in any of HTTP's three forms into Unix seconds, which are zero before 1970. As in
/// section 5.1.1 of RFC 6265, each part is known by its shape, and the day comes before the year.
pub fn parse_date(text: &str) -> Option<u64> {
    const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
    let text = text.to_ascii_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != ':');
    let number = |word: &str| word.parse::<u16>().ok().map(u64::from);
    let month =
        words.clone().find_map(|word| MONTHS.split(' ').position(|name| word.starts_with(name)))?;
    let time = words.clone().find(|word| word.contains(':'))?;
    let time: Vec<u64> = time.split(':').map(number).collect::<Option<_>>()?;
    let [hour @ ..24, minute @ ..60, second @ ..60] = time[..] else { return None };
    let mut numbers = words.filter_map(number);
    let day = numbers.next().filter(|day| (1..=31).contains(day))?;
    let year = match numbers.next()? {
        year @ ..70 => year + 2000,
        year @ 70..100 => year + 1900,
        100..1601 | 10_000.. => return None,
        1601..1970 => return Some(0),
        year => year,
    };
    let days = days_before_month(year, month) + day - 1;
    Some(((days * 24 + hour) * 60 + minute) * 60 + second)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_come_in_three_forms() {
        for date in [
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
        ] {
            assert_eq!(parse_date(date), Some(784_111_777));
        }
        assert_eq!(parse_date("Wed, 31 Dec 1969 23:59:59 GMT"), Some(0));
        assert_eq!(parse_date("Sun, 00 Nov 1994 08:49:37 GMT"), None);
    }
}
