//! Commands, their flags, and the parsing of a command line.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;

use crate::base::text::did_you_mean;
use crate::base::{Error, Result};

/// A command's result. `Ok` holds the exit status: [`EXIT_SUCCESS`], [`EXIT_FAILURE`] or a server's
/// own. An error exits with status 2.
pub type Exit = Result<u8>;
pub const EXIT_SUCCESS: u8 = 0;
pub const EXIT_FAILURE: u8 = 1;

pub struct Subcommand {
    pub name: &'static str,
    /// What follows the flags in the usage line, as in `ID` or `[-- COMMAND…]`.
    pub operands: &'static str,
    pub summary: &'static str,
    pub example: &'static str,
    pub flags: &'static [&'static [Flag]],
    pub run: fn(&Args) -> Exit,
}

pub struct Flag {
    pub name: &'static str,
    /// What its value is called in the help. Empty for a switch.
    pub value: &'static str,
    pub help: &'static str,
}

impl Flag {
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, value: "", help }
    }

    pub const fn option(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { name, value, help }
    }
}

pub const JSON: &[Flag] = &[Flag::switch("--json", "Print JSON")];

impl Subcommand {
    pub fn all_flags(&self) -> impl Iterator<Item = &'static Flag> {
        self.flags.iter().copied().flatten()
    }
}

pub struct Args {
    command: &'static Subcommand,
    flags: Vec<(&'static str, OsString)>,
    operands: Vec<OsString>,
    /// The words after `--`.
    pub server_command: Vec<OsString>,
}

/// Splits `--name=value`.
pub fn split_flag(word: &OsStr) -> Option<(&str, Option<&str>)> {
    let word = word.to_str().filter(|word| word.starts_with('-') && word.len() > 1)?;
    Some(word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))))
}

impl Args {
    pub fn parse(command: &'static Subcommand, words: Vec<OsString>) -> Result<Self> {
        let mut args =
            Self { command, flags: Vec::new(), operands: Vec::new(), server_command: Vec::new() };
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            match split_flag(&word) {
                Some(("--", None)) if command.operands.contains("--") => {
                    args.server_command.extend(&mut words)
                }
                Some(("--", None)) => args.operands.extend(&mut words),
                Some((name, attached)) => args.add_flag(name, attached, &mut words)?,
                None => args.operands.push(word),
            }
        }
        if command.operands.is_empty() {
            args.operands::<0>()?;
        }
        Ok(args)
    }

    fn add_flag(
        &mut self,
        name: &str,
        attached: Option<&str>,
        rest: &mut impl Iterator<Item = OsString>,
    ) -> Result<()> {
        // Accept `-name` for `--name`, as Go programs do and as their users expect.
        let bare = name.trim_start_matches('-');
        let Some(flag) = self.command.all_flags().find(|flag| flag.name[2..] == *bare) else {
            let hint = did_you_mean(name, self.command.all_flags().map(|flag| flag.name));
            return Err(
                self.usage_error(format!("`{}` has no flag `{name}`{hint}", self.command.name))
            );
        };
        let value = match (flag.value, attached) {
            ("", None) => OsString::new(),
            ("", Some(_)) => return Err(self.usage_error(format!("{name} takes no value"))),
            (_, Some(value)) => value.into(),
            (wanted, None) => {
                let value = rest.next().filter(|value| value != "--");
                value.ok_or_else(|| {
                    self.usage_error(format!("{name} needs a value: {name} {wanted}"))
                })?
            }
        };
        self.flags.push((flag.name, value));
        Ok(())
    }

    pub fn usage_error(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("{cause} (see `mcp-guardian {} --help`)", self.command.name))
    }

    pub fn has(&self, flag: &str) -> bool {
        self.raw_values(flag).next().is_some()
    }

    /// The last value given for the flag.
    pub fn text(&self, flag: &str) -> Option<String> {
        self.texts(flag).pop()
    }

    pub fn texts(&self, flag: &str) -> Vec<String> {
        self.raw_values(flag).map(|value| value.to_string_lossy().into_owned()).collect()
    }

    pub fn path(&self, flag: &str) -> Option<PathBuf> {
        self.raw_values(flag).last().map(PathBuf::from)
    }

    pub fn number<T: FromStr>(&self, flag: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.parse().map_err(|_| {
                self.usage_error(format!("{flag} takes a whole number in range, not `{text}`"))
            })
        };
        self.text(flag).map(parse).transpose()
    }

    /// A value that must be one of a few words.
    pub fn choice<T: Copy>(&self, flag: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(flag) else { return Ok(None) };
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let chosen = choices.iter().find(|(word, _)| *word == text).ok_or_else(|| {
            let hint = did_you_mean(&text, words.iter().copied());
            self.usage_error(format!(
                "{flag} takes one of {}, not `{text}`{hint}",
                words.join(", ")
            ))
        })?;
        Ok(Some(chosen.1))
    }

    pub fn operand_count(&self) -> usize {
        self.operands.len()
    }

    /// The operands, which must number exactly `N`.
    pub fn operands<const N: usize>(&self) -> Result<[String; N]> {
        let operands: Vec<String> =
            self.operands.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        operands.try_into().map_err(|given: Vec<String>| {
            self.usage_error(match given.get(N) {
                Some(extra) => format!("`{extra}` is not expected here"),
                None => format!("`{}` needs {}", self.command.name, self.command.operands),
            })
        })
    }

    fn raw_values(&self, flag: &str) -> impl Iterator<Item = &OsString> {
        self.flags.iter().filter(move |(name, _)| *name == flag).map(|(_, value)| value)
    }
}
