//! Which arguments hold a path, a URL, a command or SQL, told by their keys.

use std::cell::Cell;
use std::path::Path;

use crate::json::{Json, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Path,
    /// A path in some tools, and a branch or a person in others.
    Place,
    Url,
    Command,
    Sql,
}

impl Subject {
    pub(super) const COUNT: usize = Self::Sql as usize + 1;

    pub fn of(key: &str) -> Option<Self> {
        // Only the end of a key matters, and no word that we look for is this long.
        let mut buffer = [0; 16];
        let mut start = buffer.len();
        let key = key.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        for (slot, letter) in buffer.iter_mut().rev().zip(letters(key).rev()) {
            *slot = if letter.is_ascii() { letter as u8 } else { b'?' };
            start -= 1;
        }
        let letters = &buffer[start..];
        let (stem, plural) = letters.strip_suffix(b"s").map_or((letters, 0), |stem| (stem, 1));
        let ends_in_word =
            |word: &[u8]| stem.ends_with(word) && starts_word(key, word.len() + plural);
        match stem {
            b"path" | b"cwd" | b"root" | b"source" | b"destination" | b"workdir" | b"outdir"
            | b"infile" | b"outfile" | b"src" | b"dest" | b"dst" => Some(Self::Path),
            b"target" | b"from" | b"to" | b"output" | b"out" | b"location" | b"link" | b"name"
            | b"newname" => Some(Self::Place),
            b"command" | b"cmd" | b"argv" | b"script" | b"commandline" => Some(Self::Command),
            b"query" | b"querie" | b"sql" | b"statement" | b"sqlquery" => Some(Self::Sql),
            b"xpath" | b"jsonpath" | b"jmespath" => None,
            // `profile` and `curl` end in the letters of a word, but not in the word.
            _ if ends_in_word(b"url") || ends_in_word(b"uri") => Some(Self::Url),
            _ => {
                const ENDINGS: &[&[u8]] =
                    &[b"path", b"filename", b"dirname", b"directory", b"directorie", b"folder"];
                (ENDINGS.iter().any(|ending| stem.ends_with(ending))
                    || ends_in_word(b"file")
                    || ends_in_word(b"dir"))
                .then_some(Self::Path)
            }
        }
    }

    /// What the subject is called, and the key of a rule that names its arguments.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Path | Self::Place => ("path", "path_keys"),
            Self::Url => ("URL", "url_keys"),
            Self::Command => ("command", "command_keys"),
            Self::Sql => ("SQL", "sql_keys"),
        }
    }
}

/// A key without its case style. Go's decoder also takes a long s for `s`, and the Kelvin sign for `k`.
fn letters(key: &str) -> impl DoubleEndedIterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| match c {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        _ => c.to_ascii_lowercase(),
    })
}

pub fn folded(key: &str) -> String {
    letters(key).flat_map(char::to_lowercase).collect()
}

pub fn same_key(left: &str, right: &str) -> bool {
    letters(left).eq(letters(right))
}

/// Whether a word starts `length` characters before the end of the key.
fn starts_word(key: &str, length: usize) -> bool {
    let mut backwards = key.chars().rev().skip(length - 2);
    match [backwards.next(), backwards.next(), backwards.next()] {
        [Some(second), Some(first), Some(before)] if before.is_ascii_alphabetic() => {
            first.is_uppercase() && (before.is_lowercase() || second.is_lowercase())
        }
        _ => true,
    }
}

/// Whether the text of a [`Subject::Place`] is a path, and one that leads out of any folder.
pub fn leads_out(text: &str) -> bool {
    let climbs = || text.contains("..") && text.split(['/', '\\']).any(|name| name == "..");
    // A comment, a pattern or a build label: `/* a */`, `/^a/`, `//a:b`.
    let is_code = || {
        let name = text.split('/').find(|name| !name.is_empty());
        text.strip_prefix('/').is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
            && !text.contains('\\')
            && name.is_some_and(|name| Path::new("/").join(name).symlink_metadata().is_err())
    };
    let is_absolute = Path::new(text).has_root() && !(cfg!(unix) && is_code());
    (is_absolute || text.starts_with("~/") || climbs()) && !text.contains('\n')
}

/// A member that may hold text: a string, a list, or an object whose keys are paths.
#[derive(Clone, Copy)]
pub struct Member<'k, 'a> {
    pub key: &'k str,
    pub subject: Option<Subject>,
    pub value: Json<'a>,
    /// The object that it is a member of.
    pub parent: Json<'a>,
    /// How many of that object's members have been taken for commands.
    pub commands: &'k Cell<usize>,
}

type Visit<'v, T> = &'v mut dyn FnMut(T) -> Result<(), String>;

impl<'a> Member<'_, 'a> {
    /// Visits the string, the object's keys, or each string in the list and in its lists.
    pub fn each_text(self, visit: Visit<'_, Json<'a>>) -> Result<(), String> {
        match self.value.kind() {
            Kind::Object => self.value.entries().try_for_each(|(key, _)| visit(key)),
            _ => each_string(self.value, visit),
        }
    }

    pub fn has_text(self) -> bool {
        self.each_text(&mut |_| Err(String::new())).is_err()
    }
}

fn each_string<'a>(value: Json<'a>, visit: Visit<'_, Json<'a>>) -> Result<(), String> {
    if value.kind() == Kind::String {
        return visit(value);
    }
    value.items().try_for_each(|item| each_string(item, visit))
}

/// Visits each [`Member`], at any depth, until one fails.
pub fn each_member<'a>(
    parent: Json<'a>,
    visit: &mut dyn FnMut(Member<'_, 'a>) -> Result<(), String>,
) -> Result<(), String> {
    walk(parent, false, visit)
}

fn is_file_name(key: &str) -> bool {
    key.contains(['/', '\\', '.'])
}

/// `files: {"src/a.rs": "its content"}`, but not `files: {include: […]}`, nor the `paths` of an
/// API description or a tsconfig.
fn is_map_of_files(key: &str, map: Json<'_>) -> bool {
    let is_files = folded(key).ends_with("files");
    let is_content = |value: Json<'_>| is_files || value.kind() == Kind::String;
    key.ends_with(['s', 'S'])
        && map.members().any(|(name, value)| is_file_name(&name) && is_content(value))
}

fn walk<'a>(
    parent: Json<'a>,
    is_file_map: bool,
    visit: &mut dyn FnMut(Member<'_, 'a>) -> Result<(), String>,
) -> Result<(), String> {
    if parent.kind() != Kind::Object {
        return parent.items().try_for_each(|item| walk(item, false, visit));
    }
    let commands = &Cell::new(0);
    for (key, value) in parent.entries() {
        let kind = value.kind();
        if !matches!(kind, Kind::String | Kind::Array | Kind::Object) {
            continue;
        }
        let key = &key.as_str().unwrap_or_default();
        let subject = Subject::of(key);
        let maps_files =
            kind == Kind::Object && subject == Some(Subject::Path) && is_map_of_files(key, value);
        let is_content = is_file_map && is_file_name(key);
        if !is_content && (maps_files || kind != Kind::Object) {
            visit(Member { key, subject, value, parent, commands })?;
        }
        if kind != Kind::String {
            walk(value, maps_files, visit)?;
        }
    }
    Ok(())
}
