//! What a tool or a command does to the paths that it is given, as far as names tell.

use crate::policy::keys::{Member, folded};

/// The operands of these are text, whatever they look like.
const PRINTERS: &[&str] = &["echo", "printf", "basename", "dirname", "export", "test", "[", "[["];
const FILE_CHANGERS: &[&str] =
    &["rm", "mv", "tee", "truncate", "unlink", "shred", "chmod", "patch", "dd"];
/// These change only their destination.
const FILE_COPIERS: &[&str] = &["cp", "ln", "install", "rsync"];
/// How many members of an object are searched for another key.
const MAX_NEIGHBOURS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    /// A folder is read with all that is in it.
    Copy,
    Change,
    /// A folder is deleted or moved with all that is in it.
    Remove,
}

impl Use {
    /// For a tool that mutates.
    pub fn by_tool(tool: &str, member: Member<'_, '_>) -> Self {
        let (tool, key) = (folded(tool), folded(member.key));
        let says = |words: &str| words.split(' ').any(|word| tool.contains(word));
        let starts = |key: &str, words: &str| words.split(' ').any(|word| key.starts_with(word));
        let is_target = |key: &str| starts(key, "dest dst target to new out");
        let ends = |key: &str, words: &str| {
            words.split(' ').any(|word| key.trim_end_matches('s').ends_with(word))
        };
        let is_source = |key: &str| starts(key, "source src from old in");
        let is_base = starts(&key, "cwd root work repo project base");
        let removes = matches!(&*tool, "rm" | "mv") || says("delete move rename trash rmdir");
        // `delete_branch` and `rename_symbol` leave the folder that they work in.
        let is_about_files = tool.len() <= "delete".len()
            || tool.ends_with("dir")
            || says("file directory folder path fs item");
        let has_neighbour = |fits: &dyn Fn(&str) -> bool| {
            let mut keys = member.parent.members().take(MAX_NEIGHBOURS).map(|(key, _)| key);
            keys.any(|other| other != member.key && fits(&folded(&other)))
        };
        // Another argument says what goes, so this is only where that lies, or where it goes to.
        let names_victim = |other: &str| {
            !is_target(other)
                && (starts(other, "source src from old")
                    || ends(other, "file name pattern glob package symbol url fileid itemid")
                    || other == "id"
                    || (ends(&key, "dir directory folder") && ends(other, "path")))
        };
        if removes && is_about_files && !is_target(&key) && !is_base {
            if is_source(&key) || !has_neighbour(&names_victim) {
                Self::Remove
            } else {
                Self::Change
            }
        } else if !removes && is_source(&key) && has_neighbour(&is_target) {
            let copies = tool == "cp" || says("copy zip compress archive backup sync");
            if copies { Self::Copy } else { Self::Read }
        } else if says("gitadd gitstage gitcommit gitlog gitblame") {
            Self::Read
        } else {
            Self::Change
        }
    }
}

/// Which of the words is what `grep` looks for, and so is no file.
fn search_pattern(program: &str, words: &[String]) -> Option<usize> {
    let may_give_pattern = |word: &String| match word.strip_prefix("--") {
        Some(name) => name.starts_with("fil") || name.starts_with("reg"),
        None => word.starts_with('-') && word.contains(['e', 'f']),
    };
    let operand = (1..words.len()).find(|&at| !words[at].starts_with('-'));
    operand.filter(|_| matches!(program, "grep" | "rg") && !words.iter().any(may_give_pattern))
}

/// Which of the words is where `mv`, `cp` and their like put the others.
pub fn destination(program: &str, words: &[String]) -> Option<usize> {
    let is_option = |word: &str| {
        word == "--target-directory"
            || (word.starts_with('-') && !word.starts_with("--") && word.ends_with('t'))
    };
    // The `-t` of rsync keeps times.
    let named = (2..words.len()).find(|&at| program != "rsync" && is_option(&words[at - 1]));
    let joined = words.iter().position(|word| word.starts_with("--target-directory="));
    let last = (1..words.len()).rfind(|&at| !words[at].starts_with('-'));
    named.or(joined).or(last).filter(|_| program == "mv" || FILE_COPIERS.contains(&program))
}

/// What the command does to the file that each of its words may name.
pub fn uses<'w>(program: &'w str, words: &'w [String]) -> impl Iterator<Item = (&'w String, Use)> {
    let is_in_place = |word: &String| {
        word.starts_with("--in-place")
            || (word.starts_with('-') && !word.starts_with("--") && word.contains('i'))
    };
    let verb = words.get(1).map_or("", String::as_str);
    let changes_all = FILE_CHANGERS.contains(&program)
        || (matches!(program, "sed" | "perl") && words.iter().any(is_in_place))
        || (program == "git" && matches!(verb, "checkout" | "restore" | "rm" | "mv"));
    let (pattern, destination) = (search_pattern(program, words), destination(program, words));
    (1..words.len()).filter_map(move |at| {
        let (before, word) = (&*words[at - 1], &words[at]);
        let usage = match (program, before) {
            _ if PRINTERS.contains(&program) || Some(at) == pattern => return None,
            ("git", "-m" | "-am" | "--message") => return None,
            ("rm", _) => Use::Remove,
            _ if Some(at) == destination => Use::Change,
            ("mv", _) if !word.starts_with('-') => Use::Remove,
            ("curl" | "wget", "-o" | "-O" | "--output") => Use::Change,
            _ if changes_all => Use::Change,
            // A bare name is more often a word than a file, as in `grep mcp-guardian`.
            _ if word.contains(['/', '$']) => Use::Read,
            _ => return None,
        };
        Some((word, usage))
    })
}
