//! The command line: parsed, and as it was typed.

mod as_in_kops;
mod lacking;

use clap::FromArgMatches;
use clap::error::ErrorKind;

use crate::commands::Cli;

pub(crate) fn parse() -> Result<Cli, clap::Error> {
    let mut kelson = Cli::with_examples();
    let words = as_in_kops::rewritten(&kelson, std::env::args_os().collect())
        .map_err(|lack| clap::Error::raw(ErrorKind::InvalidSubcommand, format!("{lack}\n")))?;
    let mut matches = kelson.try_get_matches_from_mut(words)?;
    let path = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    let path = path.map(|(name, _)| name).collect::<Vec<_>>().join(" ");
    let cli = Cli::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut kelson))?;
    Ok(Cli { path, ..cli })
}

/// The words as they were typed, for what has to be known of them whether or not they parse.
pub(crate) struct CommandLine(Vec<String>);

impl CommandLine {
    pub(crate) fn of_process() -> Self {
        Self(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect())
    }

    /// Whether the last `-o` or `--output` says `json`.
    pub(crate) fn asks_for_json(&self) -> bool {
        let words = self.0.iter().take_while(|word| *word != "--");
        let formats = words.enumerate().filter_map(|(position, word)| {
            // The switches -y and -i may stand before the `o`.
            let short = || word.strip_prefix('-')?.trim_start_matches(['y', 'i']).strip_prefix('o');
            match word.strip_prefix("--output").or_else(short)? {
                "" => self.0.get(position + 1).map(String::as_str),
                attached => Some(attached.trim_start_matches('=')),
            }
        });
        formats.last() == Some("json")
    }

    /// The command, to be named in a sentence. One with `--set` is not quoted, since a value may be
    /// a secret.
    pub(crate) fn quoted(&self) -> String {
        let words = std::iter::once("kelson").chain(self.0.iter().map(String::as_str));
        match shlex::try_join(words) {
            Ok(line) if !line.contains("--set") => format!("`{line}`"),
            _ => "the same command".to_owned(),
        }
    }
}
