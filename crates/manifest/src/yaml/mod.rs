//! A YAML tree that remembers where each node was written.
//!
//! Scalars keep their text, so that `1.30` stays `1.30`. What a scalar means is decided by the
//! field that it is read as.

mod emit;
mod parse;

use std::ops::Range;

use kelson_text::spelling;
use serde_json::Value;

pub(crate) use self::emit::hang;
pub(crate) use self::parse::{Budget, parse};
use crate::{Span, Spanned};

/// A node, with aliases and merge keys already expanded. Equality ignores spans.
pub(crate) type Node = Spanned<Yaml>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Yaml {
    #[default]
    Null,
    /// An unquoted scalar, which may stand for a boolean or a number.
    Plain(String),
    /// A scalar that can only be text.
    Quoted(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub key: Spanned<String>,
    pub value: Node,
}

impl Yaml {
    /// A scalar that stays text, and is quoted only if it must be.
    pub(crate) fn text(text: &str) -> Self {
        if emit::is_plain_text(text) { Self::Plain(text.into()) } else { Self::Quoted(text.into()) }
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        match self {
            Self::Plain(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        match self {
            Self::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| *entry.key == key).map(|entry| &entry.value)
    }

    /// The scalar below `keys`, unless it is absent or empty.
    pub(crate) fn text_at(&self, keys: &[&str]) -> Option<&str> {
        let node = keys.iter().try_fold(self, |node, key| Some(&node.get(key)?.value))?;
        node.scalar().filter(|text| !text.is_empty())
    }

    /// How a message calls it.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Null => "empty".into(),
            Self::Plain(text) | Self::Quoted(text) => excerpt(text),
            Self::List(_) => "a list".into(),
            Self::Map(_) => "a map".into(),
        }
    }

    /// Its meaning where no field gives it a type: YAML 1.1's, as in kubectl and Helm.
    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Plain(text) => implicit(text).unwrap_or_else(|| text.as_str().into()),
            Self::Quoted(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Self::Map(entries) => {
                entries.iter().map(|it| (it.key.value.clone(), it.value.to_json())).collect()
            }
        }
    }

    /// The tree of a JSON value, with keys sorted as kOps writes them and null fields left out.
    pub(crate) fn from_json(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) | Value::Number(_) => Self::Plain(value.to_string()),
            Value::String(text) => Self::text(text),
            Value::Array(items) => {
                Self::List(items.iter().map(|item| Self::from_json(item).into()).collect())
            }
            Value::Object(fields) => {
                let written = fields.iter().filter(|(_, value)| !value.is_null());
                let mut entries: Vec<_> =
                    written.map(|(key, value)| Entry::new(key, Self::from_json(value))).collect();
                entries.sort_by(|a, b| a.key.cmp(&b.key));
                Self::Map(entries)
            }
        }
    }
}

impl Entry {
    pub(crate) fn new(key: &str, value: Yaml) -> Self {
        Self { key: key.to_owned().into(), value: value.into() }
    }

    /// Where a finding about the entry points: at a scalar value, or else at the key.
    pub(crate) fn span(&self) -> Span {
        let is_one_line = self.value.scalar().is_some_and(|text| !text.contains('\n'));
        if is_one_line { self.value.span } else { self.key.span }
    }
}

/// The user's text in backquotes, short and free of control characters.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 120;
    let shown = text.chars().take(LONGEST).flat_map(|c| match c {
        '"' | '\'' | '\\' => vec![c],
        _ => c.escape_debug().collect(),
    });
    let more = if text.chars().nth(LONGEST).is_some() { "…" } else { "" };
    format!("`{}{more}`", shown.collect::<String>())
}

/// A hint that names the candidate closest to `written`, if one is close.
pub(crate) fn nearest<'a>(
    written: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let edits = (written.len().min(spelling::LONGEST) / 3).max(1);
    spelling::nearest_within(edits, written, candidates)
        .map(|name| format!("did you mean `{name}`?"))
}

/// The stretches between `---` lines. Each is parsed alone, so that one error hides no other.
pub(crate) fn pieces(text: &str) -> Vec<Range<usize>> {
    let (mut pieces, mut start, mut offset) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let rest = line.strip_prefix("---");
        if let Some(rest) = rest.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))
        {
            pieces.extend((start < offset).then_some(start..offset));
            start = offset + line.len() - rest.trim_start().len();
        }
        offset += line.len();
    }
    pieces.push(start..offset);
    pieces
}

/// YAML 1.1's booleans.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any(["true", "yes", "y", "on"]) {
        Some(true)
    } else {
        is_any(["false", "no", "n", "off"]).then_some(false)
    }
}

/// The boolean or number that a plain scalar stands for.
fn implicit(text: &str) -> Option<Value> {
    if let Some(flag) = boolean(text) {
        return Some(flag.into());
    }
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let digits = text.replace('_', "");
    let (sign, unsigned) = digits.split_at(usize::from(digits.starts_with(['+', '-'])));
    let in_radix = |(prefix, radix): (&str, u32)| {
        // A sign after the prefix makes it text: `0-3` is not the octal -3.
        let number = unsigned.strip_prefix(prefix).filter(|it| !it.starts_with(['+', '-']))?;
        i64::from_str_radix(&format!("{sign}{number}"), radix).ok()
    };
    let whole = [("0x", 16), ("0o", 8), ("0", 8), ("", 10)].into_iter().find_map(in_radix);
    whole
        .map(Value::from)
        .or_else(|| serde_json::Number::from_f64(digits.parse().ok()?).map(Value::Number))
}
