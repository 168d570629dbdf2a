//! Sets of characters.

use super::Truth;

#[derive(Clone, Copy)]
pub enum Set {
    Range(char, char),
    Digit,
    Word,
    Space,
    LineEnd,
    Property(fn(char) -> Truth),
}

#[derive(Default)]
pub struct Class {
    /// Each set, and whether its complement is meant.
    pub sets: Vec<(Set, bool)>,
    pub negated: bool,
    pub ignore_case: bool,
}

impl Class {
    pub fn has(&self, c: char) -> Truth {
        let mut found = self.lists(c);
        if self.ignore_case {
            found = match c {
                'a'..='z' | 'A'..='Z' => found.max(self.lists(char::from(c as u8 ^ 0x20))),
                // Engines disagree on whether these are forms of i, s and k.
                '\u{130}' | '\u{131}' | '\u{17f}' | '\u{212a}' => Truth::Maybe,
                _ => found,
            };
        }
        if self.negated { !found } else { found }
    }

    fn lists(&self, c: char) -> Truth {
        let [ecma, python] = [false, true].map(|python| {
            self.sets.iter().fold(Truth::No, |found, &(set, complement)| {
                let has = set.has(c, python);
                found.max(if complement { !has } else { has })
            })
        });
        if ecma == python { ecma } else { Truth::Maybe }
    }
}

impl Set {
    fn has(self, c: char, python: bool) -> Truth {
        match self {
            Self::Range(first, last) => (first..=last).contains(&c).into(),
            Self::Digit if python => decimal_digit(c),
            Self::Digit => c.is_ascii_digit().into(),
            Self::Word if python => word(c),
            Self::Word => (word(c) == Truth::Yes).into(),
            Self::Space if python => (c.is_whitespace() || matches!(c, '\x1c'..='\x1f')).into(),
            Self::Space => (c.is_whitespace() && c != '\u{85}' || c == '\u{feff}').into(),
            Self::LineEnd if python => (c == '\n').into(),
            Self::LineEnd => matches!(c, '\n' | '\r' | '\u{2028}' | '\u{2029}').into(),
            Self::Property(has) => has(c),
        }
    }
}

/// Returns `member` for an ASCII character. For any other, returns `Maybe` if `possible`, else
/// `No`.
fn ascii_or(c: char, member: bool, possible: bool) -> Truth {
    if c.is_ascii() { member.into() } else { Truth::from(possible).min(Truth::Maybe) }
}

pub fn word(c: char) -> Truth {
    ascii_or(c, c.is_ascii_alphanumeric() || c == '_', !c.is_whitespace())
}

fn decimal_digit(c: char) -> Truth {
    ascii_or(c, c.is_ascii_digit(), c.is_numeric())
}

/// Whether `c` is a letter. Unicode's `Alphabetic` also covers some marks and numerals, so the
/// answer is certain only in blocks that have none of those.
fn letter(c: char) -> Truth {
    let plain = matches!(c, ..'\u{300}' | '\u{370}'..'\u{483}' | '\u{1e00}'..'\u{2000}'
        | '\u{3041}'..'\u{a000}' | '\u{ac00}'..'\u{d7a4}');
    Truth::from(c.is_alphabetic()).min(if plain { Truth::Yes } else { Truth::Maybe })
}

/// Returns the set for `\p{NAME}`. It answers `Maybe` where the standard library's tables cannot
/// decide.
pub fn property(name: &str) -> Set {
    Set::Property(match name {
        "L" | "Letter" => letter,
        "Lu" | "Uppercase_Letter" => |c| ascii_or(c, c.is_uppercase(), c.is_uppercase()),
        "Ll" | "Lowercase_Letter" => |c| ascii_or(c, c.is_lowercase(), c.is_lowercase()),
        "Nd" | "Decimal_Number" | "digit" => decimal_digit,
        "N" | "Number" => |c| c.is_numeric().into(),
        "Alphabetic" => |c| c.is_alphabetic().into(),
        "White_Space" => |c| c.is_whitespace().into(),
        "Cc" | "Control" => |c| c.is_control().into(),
        "ASCII" => |c| c.is_ascii().into(),
        "Emoji" | "Emoji_Component" => |c| ascii_or(c, matches!(c, '#' | '*' | '0'..='9'), true),
        "M" | "Mark" | "Extended_Pictographic" | "Regional_Indicator" => {
            |c| ascii_or(c, false, true)
        }
        _ => |_| Truth::Maybe,
    })
}
