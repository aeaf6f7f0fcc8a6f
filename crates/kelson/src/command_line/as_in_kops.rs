//! Rewrites what kOps' parser takes, and clap does not, into what clap takes.

use std::collections::VecDeque;
use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};
use kelson_text::boolean;

use super::lacking::Lack;

/// The commands whose own flags count as not given when they are empty, as a script's unset
/// variable leaves them. Elsewhere that could widen a change, or turn it on another cluster.
const TAKES_EMPTY_AS_UNSET: [&str; 2] = ["create cluster", "create instancegroup"];

/// `words`, of which the first is the program, with the command's own words in front of all flags,
/// and with `=true` and `=false` taken off the switches.
pub(super) fn rewritten(root: &Command, words: Vec<OsString>) -> Result<Vec<OsString>, Lack> {
    let mut rest = VecDeque::from(words);
    let mut front = Vec::from_iter(rest.pop_front());
    let (mut path, mut early_flags) = (vec![root], Vec::new());
    while let Some(word) = rest.front().and_then(|word| word.to_str()) {
        let command = path[path.len() - 1];
        if let Some(flag) = Flag::of(word) {
            let length = 1 + usize::from(flag.takes_before_command(&path, rest.get(1)));
            early_flags.extend(rest.drain(..length.min(rest.len())));
        } else if let Some(subcommand) = command.find_subcommand(word) {
            path.push(subcommand);
            front.extend(rest.pop_front());
        } else {
            Lack::of(format!("{} {word}", name(&path)).trim_start().to_owned())
                .map_or(Ok(()), Err)?;
            break;
        }
    }
    front.extend(without_go_forms(&path, early_flags.into_iter().chain(rest).collect()));
    Ok(front)
}

fn name(path: &[&Command]) -> String {
    path.iter().skip(1).map(|command| command.get_name()).collect::<Vec<_>>().join(" ")
}

fn descendants(command: &Command) -> Vec<&Command> {
    command.get_subcommands().flat_map(|it| [it].into_iter().chain(descendants(it))).collect()
}

/// The arguments of the command at `path`, without the switches that end up false, and without the
/// flags that are empty where that means unset.
fn without_go_forms(path: &[&Command], mut words: VecDeque<OsString>) -> Vec<OsString> {
    let (leaf, drops_empty) = (path[path.len() - 1], TAKES_EMPTY_AS_UNSET.contains(&&*name(path)));
    // Each word, with the flag that it belongs to.
    let mut kept: Vec<(Option<&Arg>, OsString)> = Vec::new();
    while let Some(word) = words.pop_front() {
        let is_operand = word.to_str().and_then(Flag::of).is_none();
        if word == "--" || (is_operand && leaf.get_arguments().any(Arg::is_trailing_var_arg_set)) {
            kept.extend([word].into_iter().chain(words).map(|word| (None, word)));
            break;
        }
        if let Some([first, others]) = word.to_str().and_then(|it| split_shorts(it, path)) {
            words.push_front(others.into());
            words.push_front(first.into());
            continue;
        }
        let known = word.to_str().and_then(Flag::of).and_then(|flag| {
            let (command, arg) = path.iter().rev().find_map(|it| Some((*it, flag.among(it)?)))?;
            Some((flag, command, arg))
        });
        let Some((flag, command, arg)) = known else {
            kept.push((None, word));
            continue;
        };
        if matches!(arg.get_action(), ArgAction::SetTrue) {
            match flag.value.map(boolean::parse) {
                Some(Some(true)) => kept.push((Some(arg), flag.name.into())),
                Some(Some(false)) => kept.retain(|(owner, _)| *owner != Some(arg)),
                _ => kept.push((Some(arg), word)),
            }
            continue;
        }
        let next = flag.takes_next_word(command).then(|| words.pop_front()).flatten();
        let is_empty = flag.value == Some("") || next.as_ref().is_some_and(|it| it.is_empty());
        // An empty `--target` would have kelson make what Terraform was meant to.
        if !(is_empty && drops_empty && std::ptr::eq(command, leaf)) || arg.get_id() == "target" {
            kept.extend([word].into_iter().chain(next).map(|word| (Some(arg), word)));
        } else if matches!(arg.get_action(), ArgAction::Set) {
            kept.retain(|(owner, _)| *owner != Some(arg));
        }
    }
    kept.into_iter().map(|(_, word)| word).collect()
}

/// `-yi` as `-y` and `-i`, if its first letter is a switch, so that a later `--yes=false` finds it.
fn split_shorts(word: &str, path: &[&Command]) -> Option<[String; 2]> {
    let (first, others) = word.split_at_checked(2)?;
    let arg = path.iter().rev().find_map(|command| Flag::of(first)?.among(command))?;
    (matches!(arg.get_action(), ArgAction::SetTrue) && others.starts_with(char::is_alphabetic))
        .then(|| [first.to_owned(), format!("-{others}")])
}

/// A word that starts with a dash.
#[derive(Clone, Copy)]
struct Flag<'a> {
    /// With its dashes.
    name: &'a str,
    /// What follows an `=`.
    value: Option<&'a str>,
}

impl<'a> Flag<'a> {
    fn of(word: &'a str) -> Option<Self> {
        let (name, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        (name.starts_with('-') && !matches!(name, "-" | "--")).then_some(Self { name, value })
    }

    fn among(self, command: &Command) -> Option<&Arg> {
        command.get_arguments().find(|arg| match self.name.strip_prefix("--") {
            Some(long) => {
                arg.get_long() == Some(long)
                    || arg.get_all_aliases().is_some_and(|it| it.contains(&long))
            }
            None => arg.get_short().is_some_and(|short| self.name == format!("-{short}")),
        })
    }

    /// Whether `next` is this flag's value, where the command that it is for may be yet to come.
    fn takes_before_command(self, path: &[&Command], next: Option<&OsString>) -> bool {
        let command = path[path.len() - 1];
        let owners = path.iter().copied().chain(descendants(command));
        let owners: Vec<_> = owners.filter(|it| self.among(it).is_some()).collect();
        let takes_next = |it: &&Command| self.takes_next_word(it);
        if next.is_some_and(|it| command.find_subcommand(it).is_some()) && !owners.is_empty() {
            owners.iter().all(takes_next)
        } else {
            owners.iter().any(takes_next)
        }
    }

    fn takes_next_word(self, command: &Command) -> bool {
        let needs_value =
            |arg: &Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
        self.value.is_none() && self.among(command).is_some_and(needs_value)
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::commands::Cli;

    fn rewrite(line: &str) -> String {
        let words = shlex::split(&format!("kelson {line}")).unwrap();
        let words = rewritten(&Cli::command(), words.into_iter().map(Into::into).collect());
        let words = words.unwrap().into_iter().skip(1).map(|word| word.into_string().unwrap());
        words.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn flags_may_come_before_the_noun_and_the_verb() {
        assert_eq!(rewrite("export --kubeconfig f kubecfg a"), "export kubecfg --kubeconfig f a");
        assert_eq!(rewrite("--name cluster -o json get ig"), "get ig --name cluster -o json");
        assert_eq!(rewrite("update --yes --admin cluster a"), "update cluster --yes --admin a");
        assert_eq!(rewrite("-i rolling-update cluster a"), "rolling-update cluster -i a");
        assert_eq!(rewrite("create -f cluster"), "create -f cluster");
    }

    #[test]
    fn the_last_value_of_a_switch_counts() {
        assert_eq!(rewrite("update cluster -y --yes=false a"), "update cluster a");
        assert_eq!(rewrite("update cluster --yes=0 -y=T"), "update cluster -y");
        assert_eq!(rewrite("rolling-update cluster -yi --yes=0"), "rolling-update cluster -i");
        assert_eq!(rewrite("update cluster --yes=no"), "update cluster --yes=no");
        assert_eq!(
            rewrite("edit cluster --set --logtostderr=0"),
            "edit cluster --set --logtostderr=0"
        );
        assert_eq!(rewrite("plan -- --detail=false"), "plan -- --detail=false");
    }

    #[test]
    fn an_empty_value_is_unset_only_where_a_manifest_is_written() {
        assert_eq!(rewrite("create cluster a --dns-zone= --image '' -t="), "create cluster a");
        assert_eq!(rewrite("create cluster --image a --image="), "create cluster");
        assert_eq!(rewrite("create cluster --target="), "create cluster --target=");
        assert_eq!(rewrite("create cluster --name="), "create cluster --name=");
        assert_eq!(rewrite("etcd restore --backup="), "etcd restore --backup=");
    }

    #[test]
    fn every_switch_takes_true_and_false() {
        let kelson = Cli::command();
        let mut pending = vec![(String::new(), &kelson)];
        while let Some((line, command)) = pending.pop() {
            let switches = command.get_arguments().filter(|it| !it.get_action().takes_values());
            for long in switches.filter_map(Arg::get_long) {
                assert_eq!(rewrite(&format!("{line}--{long}=true")), format!("{line}--{long}"));
                assert_eq!(rewrite(&format!("{line}--{long}=false")), line.trim_end());
            }
            let below = command.get_subcommands();
            pending.extend(below.map(|it| (format!("{line}{} ", it.get_name()), it)));
        }
    }
}
