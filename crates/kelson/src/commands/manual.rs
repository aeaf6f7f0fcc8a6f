use std::fmt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::{Arg, Command};

use super::{Cli, Status};
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Write man pages into this folder, in place of Markdown on standard output
    #[arg(long, value_name = "FOLDER")]
    man: Option<PathBuf>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<Status> {
    let mut kelson = Cli::with_examples().disable_help_subcommand(true);
    if let Some(folder) = &args.man {
        std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(kelson, folder))
            .with_context(|| format!("cannot write man pages to {}", folder.display()))?;
    } else {
        kelson.build();
        context.printer.out(Reference(&kelson).to_string().trim_end());
    }
    Ok(Status::Success)
}

/// Every command with its arguments, as Markdown.
struct Reference<'a>(&'a Command);

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(kelson) = self;
        writeln!(f, "# Command reference\n")?;
        writeln!(f, "<!-- Generated: kelson manual > docs/reference/flags.md -->\n")?;
        writeln!(f, "[Commands](commands.md) explains the main ones. Every command takes:\n")?;
        table(f, kelson.get_arguments().filter(|arg| arg.is_global_set()))?;
        kelson.get_subcommands().try_for_each(|command| section(f, command, "##"))
    }
}

fn section(f: &mut fmt::Formatter<'_>, command: &Command, heading: &str) -> fmt::Result {
    if command.is_hide_set() {
        return Ok(());
    }
    writeln!(f, "{heading} {}\n", command.get_bin_name().unwrap_or_default())?;
    write!(f, "{}.", command.get_about().unwrap_or_default())?;
    for alias in command.get_visible_aliases() {
        write!(f, " Also `{alias}`.")?;
    }
    writeln!(f, "\n")?;
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    if let Some((_, examples)) = help.split_once("\n  ") {
        writeln!(f, "```sh\n{}\n```\n", examples.replace("\n  ", "\n"))?;
    }
    // Those of a parent have been listed there.
    let is_own = |arg: &&Arg| !arg.is_global_set() || arg.get_help_heading().is_none();
    table(f, command.get_arguments().filter(is_own))?;
    command.get_subcommands().try_for_each(|command| section(f, command, "###"))
}

fn table<'a>(f: &mut fmt::Formatter<'_>, args: impl Iterator<Item = &'a Arg>) -> fmt::Result {
    let mut args: Vec<_> =
        args.filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").collect();
    if args.is_empty() {
        return Ok(());
    }
    args.sort_by_key(|arg| !arg.is_positional());
    writeln!(f, "| Argument | Meaning |\n|---|---|")?;
    for arg in args {
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let meaning = meaning(arg).replace('|', r"\|").replace('<', "&lt;");
        writeln!(f, "| `{short}{}` | {meaning} |", arg.to_string().replace('|', r"\|"))?;
    }
    writeln!(f)
}

fn meaning(arg: &Arg) -> String {
    let mut parts = vec![arg.get_help().unwrap_or_default().to_string()];
    let mut note = |label: &str, values: Vec<String>| {
        if !values.is_empty() {
            parts.push(format!("[{label}: {}]", values.join(", ")));
        }
    };
    if arg.get_action().takes_values() {
        let shown = arg.get_possible_values().into_iter();
        let shown =
            shown.filter(|value| !value.is_hide_set() && !arg.is_hide_possible_values_set());
        note("one of", shown.map(|value| value.get_name().to_owned()).collect());
        let defaults = arg.get_default_values().iter().filter(|_| !arg.is_hide_default_value_set());
        note("default", defaults.map(|value| value.display().to_string()).collect());
    }
    note("env", arg.get_env().iter().map(|name| name.display().to_string()).collect());
    parts.join(" ")
}
