//! Programs that run another program, or a script.

use super::{Command, MAX_NESTING, ShellError, TOO_DEEP, is_assignment, join, program_name};

const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish"];

/// A wrapper's short options that take a value, and the number of operands before the command.
fn wrapper_named(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "sudo" | "doas" => ("CDghpRrTtUu", 0),
        "env" => ("aCu", 0),
        "nice" | "ionice" => ("cn", 0),
        "nohup" | "setsid" | "command" | "builtin" | "busybox" | "coproc" | "eval" | "!"
        | "noglob" | "nocorrect" => ("", 0),
        "exec" => ("a", 0),
        "time" => ("fo", 0),
        "stdbuf" | "strace" => ("eio", 0),
        "watch" => ("n", 0),
        "xargs" => ("adEILnPs", 0),
        "timeout" => ("ks", 1),
        "flock" => ("Ew", 1),
        "chroot" | "taskset" | "chrt" => ("", 1),
        "ssh" => ("BbcDEeFIiJLlmOopQRSWw", 1),
        _ => return None,
    })
}

const LONG_OPTIONS_WITH_VALUE: &str = "--user --group --host --prompt --chdir --unset --signal \
    --kill-after --adjustment --class --interval --timeout --format --output --max-args \
    --max-procs --delimiter --arg-file --max-chars --process-slot-var --argv0 --input --error \
    --role --type --chroot --close-from --command-timeout --other-user --conflict-exit-code";
/// Builtins of bash that evaluate the index in `name[index]`, even if it was quoted.
const EVALUATORS: &[&str] =
    &["test", "[", "[[", "printf", "read", "let", "declare", "typeset", "local", "unset", "wait"];

/// Notes the programs that `command` wraps, and adds the scripts that it runs to `scripts`.
/// `source` is the command whose output it reads.
pub(super) fn unwrap(
    command: &mut Command,
    source: Option<&Command>,
    scripts: &mut Vec<String>,
) -> Result<(), ShellError> {
    let words = &command.words;
    let (mut start, mut is_behind_xargs) = (0, false);
    for _ in 0..MAX_NESTING {
        let Some((program, arguments)) = words.get(start..).and_then(<[_]>::split_first) else {
            return Ok(());
        };
        let name = program_name(program);
        let first = arguments.first().map_or("", String::as_str);
        let script = match name {
            _ if SHELLS.contains(&name) => match shell_input(arguments) {
                Input::Argument(script) => Some(script.to_owned()),
                Input::File => None,
                Input::Stdin => {
                    command.runs_input = true;
                    command.is_dynamic |= command.input.is_empty();
                    scripts.extend(source.map(printed_text));
                    Some(command.input.concat())
                }
            },
            "su" | "runuser" | "flock" | "script" => arguments
                .iter()
                .skip_while(|word| !matches!(word.as_str(), "-c" | "-lc" | "-qc" | "--command"))
                .nth(1)
                .cloned(),
            "env" => env_split_string(arguments),
            "trap" => Some(first.to_owned()),
            "alias" => first.split_once('=').map(|(_, script)| script.to_owned()),
            "find" => {
                for action in find_actions(arguments) {
                    // If `{}` is inside a shell's script, a file's name becomes code that we cannot
                    // see.
                    command.is_dynamic |=
                        action.iter().any(|word| SHELLS.contains(&program_name(word)))
                            && action.iter().any(|word| word.contains("{}") && word != "{}");
                    scripts.push(join(action));
                }
                None
            }
            "command" if matches!(first, "-v" | "-V") => return Ok(()),
            _ => None,
        };
        let wrapper = wrapper_named(name);
        // Behind `xargs`, the input may become the command that a wrapper, `find` or a shell runs.
        command.is_dynamic |=
            is_behind_xargs && (wrapper.is_some() || name == "find" || SHELLS.contains(&name));
        is_behind_xargs |= name == "xargs";
        command.is_dynamic |= EVALUATORS.contains(&name)
            && arguments.iter().any(|word| has_substitution_in_index(word));
        let (None, Some((with_value, operands))) = (&script, wrapper) else {
            scripts.extend(script);
            return Ok(());
        };
        start += 1 + command_offset(arguments, with_value, operands);
        let Some(wrapped) = words.get(start..).filter(|wrapped| !wrapped.is_empty()) else {
            return Ok(());
        };
        if matches!(name, "eval" | "watch" | "ssh") {
            scripts.push(wrapped.join(" "));
            return Ok(());
        }
        command.wrapped.push(start);
    }
    Err(TOO_DEEP)
}

fn has_substitution_in_index(word: &str) -> bool {
    word.split_once('[').is_some_and(|(_, index)| index.contains("$(") || index.contains('`'))
}

/// Whether `word` is the long option or an abbreviation of it.
fn abbreviates(word: &str, option: &str) -> bool {
    word.len() > 2 && option.starts_with(word)
}

/// Where the wrapped command starts among a wrapper's arguments.
fn command_offset(arguments: &[String], with_value: &str, mut operands: usize) -> usize {
    let mut at = 0;
    while let Some(word) = arguments.get(at) {
        if word.starts_with("--") {
            at += usize::from(
                LONG_OPTIONS_WITH_VALUE.split(' ').any(|option| abbreviates(word, option)),
            );
        } else if word.starts_with('-') {
            at += usize::from(word.find(|c| with_value.contains(c)) == Some(word.len() - 1));
        } else if !is_assignment(word) {
            let Some(fewer) = operands.checked_sub(1) else { break };
            operands = fewer;
        }
        at += 1;
    }
    at
}

enum Input<'w> {
    Argument(&'w str),
    File,
    Stdin,
}

fn shell_input(arguments: &[String]) -> Input<'_> {
    let (mut takes_script, mut reads_stdin) = (false, false);
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if !word.starts_with(['-', '+']) || word.contains(char::is_whitespace) {
            return match (takes_script, reads_stdin || word == "/dev/stdin") {
                (true, _) => Input::Argument(word),
                (false, true) => Input::Stdin,
                (false, false) => Input::File,
            };
        }
        let letters = if word.starts_with("--") { "" } else { word };
        takes_script |= letters.contains('c') || word == "--command";
        reads_stdin |= letters.contains('s');
        if letters.contains(['o', 'O']) || word == "--rcfile" || word == "--init-file" {
            words.next();
        } else if word == "--version" || word == "--help" {
            return Input::File;
        }
    }
    Input::Stdin
}

/// Returns the output of a command as far as its text shows it: the operands of `echo` or `printf`,
/// or else its here-documents.
fn printed_text(command: &Command) -> String {
    match command.words.split_first() {
        Some((program, arguments)) if matches!(program_name(program), "echo" | "printf") => {
            let operands = arguments.iter().skip_while(|word| word.starts_with(['-', '%']));
            operands.map(|word| word.replace("\\n", "\n") + " ").collect()
        }
        _ => command.input.concat(),
    }
}

/// The command of `env -S 'PROGRAM ARGUMENT…'`.
fn env_split_string(arguments: &[String]) -> Option<String> {
    let mut options = arguments.iter().take(command_offset(arguments, "aCu", 0)).enumerate();
    options.find_map(|(at, word)| {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let short =
            || word.strip_prefix('-')?.trim_start_matches(['i', 'v', '0']).strip_prefix('S');
        let attached = abbreviates(name, "--split-string").then_some(value).or_else(short)?;
        Some(format!("{attached} {}", arguments[at + 1..].join(" ")))
    })
}

/// The commands of `find -exec`.
fn find_actions(mut words: &[String]) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let start = words
            .iter()
            .position(|word| matches!(&**word, "-exec" | "-execdir" | "-ok" | "-okdir"))?
            + 1;
        let is_end = |&at: &usize| words[at] == ";" || (words[at] == "+" && words[at - 1] == "{}");
        let end = (start..words.len()).find(is_end).unwrap_or(words.len());
        let action = &words[start..end];
        words = &words[end..];
        Some(action)
    })
}
