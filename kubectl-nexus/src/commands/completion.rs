//! Tab completion, through the helper that kubectl looks for on the PATH.
//!
//! kubectl runs the helper with the words typed so far, and reads one candidate a line and then `:` and a directive.

use std::time::Duration;

use clap::{Arg, Command, FromArgMatches};

use crate::{
    connection::ConnectionArgs,
    failure::Outcome,
    fleet::Fleet,
    output::{self, Page},
    select,
};

pub const HELPER: &str = "kubectl_complete-nexus";
pub const REQUEST: &str = "__complete";

const FILES: &str = ":0";
const NO_FILES: &str = ":4";
/// A cluster that is slow must not hang the shell.
const PATIENCE: Duration = Duration::from_secs(3);

/// Print the helper that gives `kubectl nexus` tab completion
///
/// Save it on your PATH as kubectl_complete-nexus and make it executable. It works in every shell in which kubectl's
/// own completion is set up.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus completion > ~/.local/bin/kubectl_complete-nexus
  chmod +x ~/.local/bin/kubectl_complete-nexus")]
pub struct Args {}

impl Args {
    pub fn run(self) -> Outcome {
        let script = format!(
            "#!/bin/sh\n# Save this on your PATH as {HELPER}, and make it executable.\nkubectl-nexus {REQUEST} \"$@\"\n"
        );
        Page::verbatim(script).print().map(drop)
    }
}

/// What the word under the cursor can be.
enum Place<'a> {
    Value(&'a Arg),
    Flag(&'a Command),
    Subcommand(&'a Command),
    /// A name that is being made up.
    Nothing,
}

/// The place of the word that follows `words`, and the part of it that the shell replaces.
fn locate<'a>(cli: &'a Command, words: &[String], typed: &'a str) -> (Place<'a>, &'a str) {
    let outer = words.iter().find_map(|word| cli.find_subcommand(word));
    let command = outer.map_or(cli, |outer| words.iter().find_map(|word| outer.find_subcommand(word)).unwrap_or(outer));
    let flag = |word: &str| {
        let is_it = |flag: &&Arg| match word.strip_prefix("--") {
            Some(long) => flag.get_long() == Some(long),
            None => flag.get_short().is_some_and(|short| word == format!("-{short}")),
        };
        command.get_arguments().find(is_it).filter(|flag| flag.get_action().takes_values())
    };
    let (flag, typed) = match typed.split_once('=').filter(|_| typed.starts_with('-')) {
        Some((name, value)) => (flag(name), value),
        None => (words.last().and_then(|word| flag(word)).filter(|flag| !flag.is_require_equals_set()), typed),
    };
    let place = match (flag, command.get_positionals().next()) {
        (Some(flag), _) => Place::Value(flag),
        _ if typed.starts_with('-') => Place::Flag(command),
        _ if command.get_name() == "join" => Place::Nothing,
        (_, Some(positional)) => Place::Value(positional),
        (_, None) => Place::Subcommand(command),
    };
    (place, typed)
}

pub async fn complete(whole: Command, mut words: Vec<String>) -> Outcome {
    let typed = words.pop().unwrap_or_default();
    let mut cli = whole.clone();
    cli.build();
    let (place, typed) = locate(&cli, &words, &typed);
    let candidates = match place {
        Place::Value(argument) => values(whole, argument, &words, typed).await,
        Place::Flag(command) => flags(command),
        Place::Subcommand(command) => {
            command.get_subcommands().map(|it| described(it.get_name(), it.get_about())).collect()
        }
        Place::Nothing => Vec::new(),
    };
    let lines =
        candidates.iter().filter(|candidate| candidate.starts_with(typed)).map(|candidate| format!("{candidate}\n"));
    Page::verbatim(lines.collect()).print()?;
    let is_file = |argument: &Arg| argument.get_value_names().is_some_and(|names| names.iter().any(|it| it == "FILE"));
    output::say(if matches!(place, Place::Value(argument) if is_file(argument)) { FILES } else { NO_FILES })
}

fn described(word: &str, help: Option<&clap::builder::StyledStr>) -> String {
    help.map_or_else(|| word.into(), |help| format!("{word}\t{help}"))
}

fn flags(command: &Command) -> Vec<String> {
    command
        .get_arguments()
        .filter_map(|flag| Some(described(&format!("--{}", flag.get_long()?), flag.get_help())))
        .collect()
}

async fn values(cli: Command, argument: &Arg, words: &[String], typed: &str) -> Vec<String> {
    // The line is not finished, so it is parsed for what it has.
    let finished = &words
        [..words.len() - usize::from(words.last().is_some_and(|word| word.starts_with('-') && !word.contains('=')))];
    let matches = cli.ignore_errors(true).try_get_matches_from(["nexus".to_owned()].iter().chain(finished));
    let connection =
        matches.ok().and_then(|matches| ConnectionArgs::from_arg_matches(&matches).ok()).unwrap_or_default();
    let fleet = async || {
        let snapshot = async { Some(Fleet::snapshot(connection.controller().await.ok()?).await) };
        tokio::time::timeout(PATIENCE, snapshot).await.ok().flatten()
    };
    let found: Vec<String> = match argument.get_id().as_str() {
        "context" | "shard_context" => {
            connection.options().merged().into_iter().flat_map(|file| file.contexts).map(|c| c.name).collect()
        }
        "shard" | "shards" => {
            fleet().await.into_iter().flat_map(|fleet| fleet.view.catalog.topology.shards.into_keys()).collect()
        }
        "staged" => {
            fleet().await.into_iter().flat_map(|fleet| fleet.view.staged()).map(|key| key.to_string()).collect()
        }
        "names" => {
            let keys = fleet().await.into_iter().flat_map(|fleet| select::nameable(&fleet));
            let spell = |key: nexus_shared::model::Key| match !key.kind.is_dependency() && key.name.starts_with(typed) {
                true => key.name.to_string(),
                false => key.to_string(),
            };
            keys.map(spell).collect()
        }
        _ => argument.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
    };
    found.iter().map(|candidate| nexus_shared::model::text::printable(candidate)).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_words_before_the_cursor_say_what_to_offer() {
        let mut cli = crate::cli::Cli::command();
        cli.build();
        for (line, expected) in [
            ("rollout un", "a subcommand of rollout, from un"),
            ("rollout undo --", "a flag of undo, from --"),
            ("rollout history se", "a value of staged, from se"),
            ("-n team status fo", "a value of names, from fo"),
            ("status --shard e", "a value of shard, from e"),
            ("status --shard=e", "a value of shard, from e"),
            ("status -o j", "a value of output, from j"),
            ("status --summary fo", "a value of names, from fo"),
            ("join e", "nothing, from e"),
        ] {
            let (before, typed) = line.rsplit_once(' ').unwrap();
            let (place, typed) = locate(&cli, &Vec::from_iter(before.split(' ').map(String::from)), typed);
            let place = match place {
                Place::Value(argument) => format!("a value of {}", argument.get_id()),
                Place::Flag(command) => format!("a flag of {}", command.get_name()),
                Place::Subcommand(command) => format!("a subcommand of {}", command.get_name()),
                Place::Nothing => "nothing".into(),
            };
            assert_eq!(format!("{place}, from {typed}"), expected);
        }
    }
}
