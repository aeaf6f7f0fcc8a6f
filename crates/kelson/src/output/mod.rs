//! Everything that reaches the terminal. Data goes to stdout; progress and errors go to stderr.

mod plan;
mod printer;
mod table;

pub(crate) mod adoption;
pub(crate) mod changes;
pub(crate) mod cost;
pub(crate) mod documents;
pub(crate) mod etcd;
pub(crate) mod findings;
pub(crate) mod health;
pub(crate) mod outlook;
pub(crate) mod progress;
pub(crate) mod review;
pub(crate) mod status;

pub(crate) use printer::Printer;
pub(crate) use table::Table;

/// A group's greatest size, if it has one.
pub(crate) fn limit(most: Option<u32>) -> String {
    most.map_or_else(|| "-".to_owned(), |most| most.to_string())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// For people
    #[default]
    #[value(alias = "text")]
    Table,
    /// One JSON document
    Json,
    /// One YAML document
    Yaml,
}

/// `1 error`, `2 errors`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As many of `names` as fit into about `width` columns, and the number of the rest.
pub(crate) fn listed(names: &[String], width: usize) -> String {
    let ends = names.iter().scan(0, |end, name| {
        *end += name.len() + ", ".len();
        Some(*end)
    });
    let fitting = ends.take_while(|end| *end <= width).count();
    let (shown, rest) = names.split_at(fitting.max(1).min(names.len()));
    let shown = harmless(&shown.join(", "));
    if rest.is_empty() { shown } else { format!("{shown} and {} more", rest.len()) }
}

pub(crate) fn roll_completed(replaced: usize) -> String {
    format!("Rolling update completed: {} replaced.", counted(replaced, "machine"))
}

/// Text from a manifest, AWS or a machine, on one line and with no way to steer the terminal.
pub(crate) fn harmless(text: &str) -> String {
    text.replace(char::is_control, " ")
}
