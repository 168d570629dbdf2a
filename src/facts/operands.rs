//! Which words of a command name files, and what the command does to them.

use super::model::Access;

/// The operands of these are text, whatever they look like.
const PRINTERS: &[&str] = &["echo", "printf", "basename", "dirname", "export", "test", "[", "[["];
const FILE_CHANGERS: &[&str] =
    &["rm", "mv", "tee", "truncate", "unlink", "shred", "chmod", "patch", "dd"];
/// These change only their destination.
const FILE_COPIERS: &[&str] = &["cp", "ln", "install", "rsync"];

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

/// The words that may name a file, and what the command does to each.
pub fn operands<'w>(
    program: &'w str,
    words: &'w [String],
) -> impl Iterator<Item = (&'w String, Access)> {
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
        let access = match (program, before) {
            _ if PRINTERS.contains(&program) || Some(at) == pattern => return None,
            ("git", "-m" | "-am" | "--message") => return None,
            ("rm", _) => Access::Remove,
            _ if Some(at) == destination => Access::Write,
            ("mv", _) if !word.starts_with('-') => Access::Remove,
            ("curl" | "wget", "-o" | "-O" | "--output") => Access::Write,
            _ if changes_all => Access::Write,
            // A bare name is more often a word than a file, as in `grep mcp-guardian`.
            _ if word.contains(['/', '$']) => Access::Read,
            _ => return None,
        };
        Some((word, access))
    })
}
