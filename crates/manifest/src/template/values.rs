//! A template's values, from files and from Helm's `--set` notation.

use kelson_text::json::merge;
use kelson_text::late;
use serde_json::{Map, Value};

use super::error::Error;
use super::functions;
use crate::yaml::{self, Budget};
use crate::{Sources, Span};

/// What a template's `.` starts as. Later additions win, and maps merge.
#[derive(Debug, Default)]
pub struct Values(pub(super) Map<String, Value>);

impl Values {
    /// Adds each of `sources`, a YAML map.
    pub fn add(&mut self, sources: &Sources) -> Result<(), Error> {
        for (index, source) in sources.files().iter().enumerate() {
            let fail = Error::in_file(&source.name);
            let parsed = match source.fault() {
                Some(fault) => Err(fault),
                None => yaml::parse(
                    source.verbatim(),
                    &|at| Span::new(index, at),
                    &mut Budget::default(),
                ),
            };
            let line = |span| sources.locate(span).map_or(1, |location| location.line);
            match parsed.map_err(|finding| fail((line(finding.span), finding.message)))?.to_json() {
                Value::Object(values) => merge(&mut self.0, values),
                Value::Null => {}
                _ => return Err(fail((1, "values must be a map".into()))),
            }
        }
        Ok(())
    }

    /// Adds `a.b=1,list={x,y}`, where a backslash keeps the next character. Unless `as_text`,
    /// booleans, whole numbers and `null` are what they look like.
    pub fn set(&mut self, assignments: &str, as_text: bool) -> Result<(), String> {
        late::refuse(assignments).map_err(|mark| format!("{mark}; remove it"))?;
        let scalar = |text: &str| {
            let text = unescape(text);
            let typed = serde_json::from_str::<Value>(&text).ok().filter(|_| !as_text);
            typed.filter(|it| it.is_boolean() || it.is_i64() || it.is_null()).unwrap_or(text.into())
        };
        for assignment in split(assignments, ',').into_iter().filter(|it| !it.is_empty()) {
            let Some((path, value)) = assignment.split_once('=') else {
                return Err(
                    "each assignment is KEY=VALUE; a comma in a value is written `\\,`".into()
                );
            };
            let keys = split(path, '.');
            if path.contains('[') || keys.len() > 32 {
                return Err(format!("cannot set {path:?}: give it in a values file"));
            }
            let value = match value.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
                Some(items) => {
                    split(items, ',').into_iter().filter(|it| !it.is_empty()).map(scalar).collect()
                }
                None => scalar(value),
            };
            let nest = |value, key| Value::from_iter([(unescape(key), value)]);
            if let Value::Object(nested) = keys.into_iter().rev().fold(value, nest) {
                merge(&mut self.0, nested);
            }
        }
        Ok(())
    }

    /// Gives `key` this text, unless it has a value.
    pub fn set_default(&mut self, key: &str, text: &str) {
        self.0.entry(key).or_insert_with(|| text.into());
    }

    /// The value of `key`, as a template would print it.
    pub fn show(&self, key: &str) -> Option<String> {
        self.0.get(key).map(functions::text)
    }
}

/// Splits at each `separator` that is neither escaped nor inside braces.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut is_escaped, mut is_inside) = (false, false);
    let is_split = |c: char| {
        let is_plain = !is_escaped;
        is_escaped = is_plain && c == '\\';
        is_inside = if is_plain && "{}".contains(c) { c == '{' } else { is_inside };
        is_plain && !is_inside && c == separator
    };
    text.split(is_split).collect()
}

fn unescape(text: &str) -> String {
    let mut chars = text.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) }))
        .collect()
}
