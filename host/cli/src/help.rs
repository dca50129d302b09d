//! Holds every command's help to its example.

use clap::{Command, CommandFactory};

use crate::Cli;

/// Each command and group, with the words that lead to it.
fn walk(command: &Command, path: Vec<String>) -> Vec<(Vec<String>, &Command)> {
    let below = command.get_subcommands().flat_map(|sub| walk(sub, [&path[..], &[sub.get_name().into()]].concat()));
    Vec::from_iter(below).into_iter().chain([(path, command)]).collect()
}

#[test]
fn no_flags_clash() {
    Cli::command().debug_assert();
}

#[test]
fn every_command_has_an_example_that_calls_it() {
    let (root, mut faults) = (Cli::command(), Vec::new());
    let commands = walk(&root, Vec::new());
    assert!(commands.len() > 60, "only {} were found", commands.len());
    for (path, command) in commands {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = Vec::from_iter(help.lines().filter_map(|line| line.strip_prefix("Example: ")));
        if examples.is_empty() {
            faults.push(format!("`heddle {}` has no example", path.join(" ")));
        }
        for example in examples {
            let words = shlex::split(example).unwrap_or_default();
            let words = Vec::from_iter(words.into_iter().take_while(|word| word != "|" && word != ">"));
            if !words.starts_with(&[&["heddle".to_owned()], &path[..]].concat()) {
                faults.push(format!("`{example}` is no example of `heddle {}`", path.join(" ")));
            }
            faults.extend(root.clone().try_get_matches_from(words).err().map(|error| format!("`{example}`: {error}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_flag_and_argument_says_what_it_is() {
    let root = Cli::command();
    let bare = walk(&root, Vec::new()).into_iter().flat_map(|(path, command)| {
        let bare = command.get_arguments().filter(|argument| argument.get_help().is_none());
        bare.map(move |argument| format!("{}: {}", path.join(" "), argument.get_id()))
    });
    assert_eq!(Vec::from_iter(bare).join("\n"), "");
}
