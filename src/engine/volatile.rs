//! Takes out of a text what differs only by chance from one time to the next.

const MONTHS: &str = "January February March April May June July August September October \
    November December";
const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

/// The forms of dates and times, the longest first. `9` is one or two digits, `Y` a year, `F` a
/// fraction of a second, `M` a month's name, `W` a weekday, `O` an ordinal's ending such as `nd`,
/// and `Z` an optional time zone.
const DATE_FORMS: &[&str] = &[
    "Y-9-9T9:9:9.FZ",
    "Y-9-9T9:9:9Z",
    "Y-9-9T9:9Z",
    "Y-9-9",
    "Y/9/9",
    "9/9/Y",
    "9.9.Y",
    "9-9-Y",
    "9:9:9.FZ",
    "9:9:9,F",
    "9:9:9 AM",
    "9:9:9 PM",
    "9:9:9Z",
    "9:9 AM",
    "9:9 PM",
    "9:9",
    "M 9O, Y",
    "M 9O Y",
    "9O M Y",
    "M Y",
    "M 9O",
    "W",
];

/// The forms of a time in the name of a file.
const FILE_NAME_FORMS: &[&str] =
    &["Y-9-9T9-9-9-FZ", "Y-9-9T9_9_9_FZ", "Y-9-9T9-9-9Z", "Y-9-9_9-9-9"];

/// The text with each date and time replaced by a NUL. All else stays.
pub fn without_dates(text: &str) -> String {
    without_forms(text, DATE_FORMS)
}

fn without_forms(text: &str, forms: &[&str]) -> String {
    let mut kept = String::with_capacity(text.len());
    let (mut rest, mut is_inside_word) = (text, false);
    while let Some(next) = rest.chars().next() {
        let may_start = !is_inside_word && (next.is_ascii_digit() || next.is_ascii_uppercase());
        let forms = forms.iter().take(if may_start { usize::MAX } else { 0 });
        let ends_word = |after: &&str| !after.starts_with(|c: char| c.is_ascii_alphanumeric());
        match forms.filter_map(|form| after_form(rest, form)).find(ends_word) {
            Some(after) => {
                kept.push('\0');
                rest = after;
            }
            None => {
                kept.push(next);
                rest = &rest[next.len_utf8()..];
                // The end of an address or of a place in a file, as in `a.py:3:14`, is no time.
                is_inside_word =
                    next.is_ascii_alphanumeric() || is_inside_word && ".:".contains(next);
            }
        }
    }
    kept
}

/// What follows the form, if the text starts with it.
fn after_form<'t>(text: &'t str, form: &str) -> Option<&'t str> {
    let digits = |rest: &'t str, fewest: usize, most: usize| {
        let count = rest.bytes().take(most + 1).take_while(u8::is_ascii_digit).count();
        (fewest..=most).contains(&count).then(|| &rest[count..])
    };
    let name = |rest: &'t str, names: &str| {
        let mut names = names.split(' ');
        names.find_map(|name| rest.strip_prefix(name).or_else(|| rest.strip_prefix(&name[..3])))
    };
    let (form, suffix) = form.split_at(form.find(" AM").or(form.find(" PM")).unwrap_or(form.len()));
    let rest = form.chars().try_fold(text, |rest, part| match part {
        '9' => digits(rest, 1, 2),
        'Y' => digits(rest, 4, 4).filter(|_| rest.starts_with("19") || rest.starts_with("20")),
        'F' => digits(rest, 1, 9),
        'M' => name(rest, MONTHS),
        'W' => name(rest, WEEKDAYS),
        'O' => ["st", "nd", "rd", "th", ""].iter().find_map(|ending| rest.strip_prefix(ending)),
        'Z' => {
            let offset = rest.strip_prefix(['+', '-']).and_then(|it| after_form(it, "9:9"));
            Some(rest.strip_prefix('Z').or(offset).unwrap_or(rest))
        }
        literal => rest.strip_prefix(literal),
    })?;
    rest.strip_prefix(suffix)
}

const DURATION_UNITS: &[&str] = &[
    "ns",
    "us",
    "µs",
    "ms",
    "s",
    "sec",
    "secs",
    "second",
    "seconds",
    "millisecond",
    "milliseconds",
    "min",
    "minute",
    "minutes",
];
/// A number or an id after a name that ends in one of these differs by chance.
const LABELS_OF_CHANCE: &[&str] = &[
    "requestid",
    "reqid",
    "traceid",
    "spanid",
    "correlationid",
    "request",
    "pid",
    "port",
    "attempt",
    "time",
    "timestamp",
    "duration",
    "elapsed",
    "took",
    "latency",
    "uptime",
    "ms",
    "seconds",
];

/// A result or an error, with each time, duration and request id replaced by `#`. A status, a
/// count or a commit's hash stays, since a change in those is news.
pub fn stable_text(text: &str) -> String {
    // A result is JSON text, in which a line's first word follows the `n` of an escape.
    let text = without_dates(&text.replace("\\n", "\n").replace("\\t", "\t"));
    let is_separator = |c: char| c.is_whitespace() || ",;=()[]{}<>\"'\\/".contains(c);
    let pieces: Vec<&str> = text.split_inclusive(is_separator).collect();
    let word_of =
        |piece: &'_ str| piece.trim_end_matches(is_separator).trim_end_matches(['.', ':']).len();
    let (mut stable, mut label) = (String::with_capacity(text.len()), "");
    for (at, piece) in pieces.iter().enumerate() {
        let (word, rest) = piece.split_at(word_of(piece));
        let next = pieces.get(at + 1).map_or("", |next| &next[..word_of(next)]);
        match lasting_part(label, word, next) {
            Some(lasting) => stable.extend([lasting, "#", rest]),
            None => stable.push_str(piece),
        }
        label = if word.is_empty() { label } else { word };
    }
    stable.replace('\0', "#")
}

/// Like [`stable_text`], but also without the times in file names. A new file in a result may hold
/// news, such as a page after a click. In an error it is only one more log.
pub fn stable_error(text: &str) -> String {
    stable_text(&without_forms(text, FILE_NAME_FORMS))
}

/// What stays of a word that differs by chance. `None` if all of it stays.
fn lasting_part<'a>(label: &str, word: &'a str, next: &str) -> Option<&'a str> {
    if !word.bytes().any(|byte| byte.is_ascii_digit()) {
        return None;
    }
    if let Some((before, value)) = word.rsplit_once(':') {
        // In `"ts":5` the label is the word before, and in `pid:5` it is part of this one.
        let is_host = before == "localhost" || before.parse::<std::net::IpAddr>().is_ok();
        let is_port = is_host && value.parse::<u16>().is_ok();
        // Node starts each warning with its process id, as in `(node:1234)`.
        let is_process = before == "node" && value.len() > 2 && value.parse::<u32>().is_ok();
        let label = if before.is_empty() { label } else { before };
        return (is_port || is_process || lasting_part(label, value, next).is_some())
            .then_some(before);
    }
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_duration = DURATION_UNITS.contains(&if unit.is_empty() { next } else { unit });
    let whole_digits = word.find('.').unwrap_or(word.len());
    // Seconds, milliseconds, microseconds or nanoseconds since 1970, from 2020 to 2033.
    let is_unix_time =
        unit.is_empty() && [10, 13, 16, 19].contains(&whole_digits) && ("16".."20").contains(&word);
    // After a label such as `sandbox_id`, it names a thing that the call has made.
    let names_thing = || label.len() > 2 && label.to_ascii_lowercase().ends_with("id");
    let is_uuid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && !names_thing();
    (is_duration || is_unix_time || is_uuid || word.starts_with("req_") || names_chance(label))
        .then_some("")
}

fn names_chance(label: &str) -> bool {
    let words: Vec<&str> = crate::facts::names::words(label).collect();
    let is_listed = |count: usize| {
        let ending = words[words.len().saturating_sub(count)..].concat();
        LABELS_OF_CHANCE.iter().any(|known| known.eq_ignore_ascii_case(&ending))
    };
    is_listed(1) || is_listed(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_durations_and_request_ids_do_not_matter() {
        for (one, other) in [
            (
                "2027-01-02T05:32:20.1Z connect localhost:54321 failed after 31ms (request_id=7, pid 12)",
                "2027-01-03T11:00:09.7Z connect localhost:8080 failed after 1.5s (request_id=81, pid 4711)",
            ),
            (
                r#"{"text":"ok\nSat Jan  2 13:18:53 UTC 2027"}"#,
                r#"{"text":"ok\nSat Jan  2 13:18:54 UTC 2027"}"#,
            ),
            (
                r#"{"text":"{\"ts\":1798871890887,\"elapsedMs\": 4}"}"#,
                r#"{"text":"{\"ts\":1798871890999,\"elapsedMs\": 17}"}"#,
            ),
            (
                r#"{"now":1798871890.25,"requestId":"a1b2"}"#,
                r#"{"now":1798871891.5,"requestId":"c3d4"}"#,
            ),
            ("1 failed in 0.12 s, 127.0.0.1:40001", "1 failed in 0.31 s, 127.0.0.1:40002"),
            ("id 123e4567-e89b-12d3-a456-426614174000", "id 00000000-e89b-12d3-a456-426614174999"),
            (r#""2027-01-02T13:00:01+01:00""#, r#""2027-01-02T13:00:02+01:00""#),
        ] {
            assert_eq!(stable_text(one), stable_text(other));
        }
    }

    #[test]
    fn the_name_of_a_log_file_differs_by_chance_only_in_an_error() {
        let [one, other] = [("06_851", 4711), ("07_004", 4720)].map(|(time, process)| {
            format!("(node:{process}) see _logs/2027-01-02T14_45_{time}Z-debug-0.log")
        });
        assert_eq!(stable_error(&one), stable_error(&other));
        assert_ne!(stable_text(&one), stable_text(&other));
    }

    #[test]
    fn statuses_counts_line_numbers_and_hashes_do() {
        for (one, other) in [
            ("HTTP 404", "HTTP 500"),
            ("syntax error in a.py:3", "syntax error in a.py:9"),
            ("error at a.py:1200", "error at a.py:1300"),
            ("error at a.py:3:14", "error at a.py:3:15"),
            ("downloaded 1234567 bytes", "downloaded 2345678 bytes"),
            (r#"{"id":5,"items":12000}"#, r#"{"id":5,"items":12001}"#),
            (r#"{"id":5}"#, r#"{"id":6}"#),
            ("HEAD is 9f86d081aa", "HEAD is 0c44e1b2bb"),
            (
                "sandbox_id: 123e4567-e89b-12d3-a456-426614174000",
                "sandbox_id: 00000000-e89b-12d3-a456-426614174999",
            ),
            ("Page 3 of 10", "Page 4 of 10"),
        ] {
            assert_ne!(stable_text(one), stable_text(other));
        }
    }
}
