//! What a tool or a command does to the paths that it is given, as far as names tell.

use crate::policy::keys::{Member, folded};

/// The operands of these are text, whatever they look like.
const PRINTERS: &[&str] = &["echo", "printf", "basename", "dirname", "export", "test", "[", "[["];
const FILE_CHANGERS: &[&str] =
    &["rm", "mv", "tee", "truncate", "unlink", "shred", "chmod", "patch", "dd"];
/// These change only their last operand.
pub const FILE_COPIERS: &[&str] = &["cp", "ln", "install", "rsync"];
/// How many members of an object are searched for a destination.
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
        let is_source = starts(&key, "source src from old in");
        let is_base = starts(&key, "cwd root work repo project base");
        let removes = matches!(&*tool, "rm" | "mv") || says("delete move rename trash rmdir");
        // `delete_branch` and `rename_symbol` leave the folder that they work in.
        let is_about_files = tool.len() <= "delete".len()
            || tool.ends_with("dir")
            || says("file directory folder path fs item");
        let mut neighbours = member.parent.members().take(MAX_NEIGHBOURS);
        if removes && is_about_files && !is_target(&key) && !is_base {
            Self::Remove
        } else if !removes && is_source && neighbours.any(|(key, _)| is_target(&folded(&key))) {
            if is_about_files { Self::Copy } else { Self::Read }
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
    let pattern = search_pattern(program, words);
    (1..words.len()).filter_map(move |at| {
        let (before, word, is_last) = (&*words[at - 1], &words[at], at + 1 == words.len());
        let usage = match (program, before) {
            _ if PRINTERS.contains(&program) || Some(at) == pattern => return None,
            ("git", "-m" | "-am" | "--message") => return None,
            ("rm", _) => Use::Remove,
            ("mv", _) if !is_last && before != "-t" && !word.starts_with('-') => Use::Remove,
            ("curl" | "wget", "-o" | "-O" | "--output") => Use::Change,
            _ if changes_all || (is_last && FILE_COPIERS.contains(&program)) => Use::Change,
            // A bare name is more often a word than a file, as in `grep mcp-guardian`.
            _ if word.contains(['/', '$']) => Use::Read,
            _ => return None,
        };
        Some((word, usage))
    })
}
