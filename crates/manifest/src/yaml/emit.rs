//! Writes a tree as block YAML, in the style that kOps writes.

use std::fmt::{self, Write};

use super::tree::{Entry, Yaml};

fn is_block_text(text: &str) -> bool {
    text.ends_with('\n')
        && !text.ends_with("\n\n")
        && !text.starts_with(char::is_whitespace)
        && text.chars().all(|c| c == '\n' || (' '..='~').contains(&c))
}

/// Lines with no final line break, the first of which the caller has indented.
impl fmt::Display for Yaml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Plain(text) if !text.contains('\n') => f.write_str(text),
            Self::Plain(text) | Self::Quoted(text) => serde_json::Value::from(&**text).fmt(f),
            Self::List(items) if items.is_empty() => f.write_str("[]"),
            Self::Map(entries) if entries.is_empty() => f.write_str("{}"),
            Self::List(items) => lines(f, items.iter().map(|item| item.as_item())),
            Self::Map(entries) => lines(f, entries.iter()),
        }
    }
}

impl Yaml {
    /// The value's lines as an item of a block list.
    pub(crate) fn as_item(&self) -> String {
        format!("- {}", hang(&self.to_string(), 2))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", Yaml::text(&self.key))?;
        match &self.value.value {
            Yaml::List(items) if !items.is_empty() => write!(f, "\n{}", self.value),
            Yaml::Map(entries) if !entries.is_empty() => {
                write!(f, "\n  {}", hang(&self.value.to_string(), 2))
            }
            Yaml::Quoted(text) if is_block_text(text) => {
                write!(f, " |\n  {}", hang(&text[..text.len() - 1], 2))
            }
            value => write!(f, " {value}"),
        }
    }
}

fn lines(f: &mut fmt::Formatter<'_>, all: impl Iterator<Item = impl fmt::Display>) -> fmt::Result {
    all.enumerate().try_for_each(|(index, each)| {
        if index > 0 {
            f.write_char('\n')?;
        }
        each.fmt(f)
    })
}

/// Indents all lines of `text` but the first.
pub(crate) fn hang(text: &str, indent: usize) -> String {
    text.replace('\n', &format!("\n{:indent$}", ""))
}
