//! Holds a document against the field tables.
//!
//! What is unknown, ignored, refused or of the wrong type is reported here and goes no further,
//! so the rest of the reader sees only honoured fields, each of its proper type.

use std::cell::Cell;

use serde_json::Value;

use super::log::FindingLog;
use super::units;
use crate::fields::{Field, Shape, Status, hint_for_unknown};
use crate::yaml::{self, Entry, Node, Yaml, excerpt};
use crate::{Finding, Severity, Span, codes};

/// A value that has the type of its field.
pub(super) struct Item {
    /// The key or index in the parent.
    pub key: String,
    /// From the document's root, such as `spec.subnets[0].cidr`.
    pub path: String,
    pub span: Span,
    pub status: Status,
    pub content: Content,
    /// Whether a cursor has entered the item.
    pub visited: Cell<bool>,
}

pub(super) enum Content {
    Leaf(Value),
    List(Vec<Item>),
    Map(Vec<Item>),
    Object(Vec<Item>),
    /// A value that has been reported, and must not be reported again as missing.
    Rejected,
}

impl Item {
    pub(super) fn children(&self) -> &[Self] {
        match &self.content {
            Content::List(items) | Content::Map(items) | Content::Object(items) => items,
            Content::Leaf(_) | Content::Rejected => &[],
        }
    }
}

/// Checks one document. `owner` follows each path in a message, to say whose it is.
pub(super) struct Conformer<'a> {
    pub owner: &'a str,
    pub report: &'a FindingLog,
    pub document: Shape,
}

impl Conformer<'_> {
    pub(super) fn root(&self, root: &Node, span: Span) -> Item {
        self.item(String::new(), String::new(), span, root, self.document)
    }

    fn item(&self, key: String, path: String, span: Span, node: &Node, shape: Shape) -> Item {
        let content = self.content(&path, node, shape).unwrap_or_else(|expected| {
            self.report.add(self.mistyped(&path, node, &expected).at(span));
            Content::Rejected
        });
        Item { key, path, span, status: Status::Honoured, content, visited: Cell::new(false) }
    }

    /// Fails with a noun for what was expected.
    fn content(&self, path: &str, node: &Node, shape: Shape) -> Result<Content, String> {
        Ok(match (shape, &node.value) {
            (Shape::Any, any) => Content::Leaf(any.to_json()),
            (Shape::Object(_), Yaml::Map(entries)) => Content::Object(
                entries.iter().filter_map(|entry| self.field(path, entry, shape)).collect(),
            ),
            (Shape::Map(value), Yaml::Map(entries)) => {
                let typed = entries.iter().map(|entry| {
                    let (key, path) = (entry.key.value.clone(), join(path, &entry.key));
                    self.item(key, path, entry.span(), &entry.value, *value)
                });
                Content::Map(typed.collect())
            }
            (Shape::List(item), Yaml::List(nodes)) => {
                let written = nodes.iter().enumerate().filter(|(_, node)| node.value != Yaml::Null);
                let typed = written.map(|(index, node)| {
                    let span = node.entries().first().map_or(node.span, |first| first.key.span);
                    self.item(index.to_string(), format!("{path}[{index}]"), span, node, *item)
                });
                Content::List(typed.collect())
            }
            (Shape::List(_), Yaml::Null) => Content::List(Vec::new()),
            (Shape::List(_), _) => return Err("a list".into()),
            (Shape::Object(_) | Shape::Map(_), _) => return Err("a map".into()),
            (_, Yaml::Null) => Content::Leaf(scalar("", shape)?),
            (_, Yaml::Plain(text) | Yaml::Quoted(text)) => Content::Leaf(scalar(text, shape)?),
            (_, Yaml::List(_) | Yaml::Map(_)) => return Err("a single value".into()),
        })
    }

    fn field(&self, parent: &str, entry: &Entry, shape: Shape) -> Option<Item> {
        let path = join(parent, &entry.key);
        let Some(field) = shape.field(&entry.key) else {
            if self.report.has_room(Severity::Warning) {
                let message = format!("unknown field `{path}`{} has no effect", self.owner);
                let finding = Finding::warning(codes::UNKNOWN_FIELD, message).at(entry.key.span);
                let hint = hint_for_unknown(&entry.key, parent, shape, self.document);
                self.report.add(finding.hint(hint));
            }
            return None;
        };
        if is_unset(&entry.value, field) || field.accepts(&entry.value) {
            return None;
        }
        let item = |node: &Node, shape| {
            self.item(entry.key.value.clone(), path.clone(), entry.span(), node, shape)
        };
        match field.status {
            Status::Bookkeeping => None,
            Status::Ignored(why) => {
                self.report.ignored(&path, why, entry.key.span);
                None
            }
            Status::Refused(way_forward) => {
                let value = match field.accepted {
                    [] => String::new(),
                    _ => format!(" as {}", entry.value.describe()),
                };
                let message = format!("`{path}`{} is not supported{value}", self.owner);
                let refusal = Finding::error(codes::REFUSED, message).hint(way_forward);
                self.report.add(refusal.at(entry.key.span));
                Some(Item { content: Content::Rejected, ..item(&Node::default(), Shape::Any) })
            }
            status => Some(Item { status, ..item(&entry.value, field.shape) }),
        }
    }

    fn mistyped(&self, path: &str, node: &Node, expected: &str) -> Finding {
        let subject = format!("`{path}`{}", self.owner);
        if let Some(finding) = node.scalar().and_then(|text| placeholder(&subject, text)) {
            return finding;
        }
        let hint = match (expected, &node.value) {
            ("a list", _) => "put each item on a line of its own, after `- `".into(),
            ("a map", _) => "write `key: value` lines below it, or `{}`".into(),
            (_, Yaml::List(_) | Yaml::Map(_)) => "quote it, or put `|` after the key".into(),
            _ => format!("write {expected}"),
        };
        let message = format!("{subject} is {}, but must be {expected}", node.describe());
        Finding::error(codes::INVALID, message).hint(hint)
    }
}

/// The finding for a value that a template should have replaced, if `text` looks like one.
pub(super) fn placeholder(subject: &str, text: &str) -> Option<Finding> {
    (["{{", "${", "$("].iter().any(|mark| text.contains(mark)) || text.starts_with('$')).then(
        || {
            let message =
                format!("{subject} is still the template's placeholder {}", excerpt(text));
            Finding::error(codes::TEMPLATE, message).hint("render the template first")
        },
    )
}

impl Field {
    fn accepts(&self, value: &Yaml) -> bool {
        let Some(text) = value.scalar() else { return false };
        let as_boolean = yaml::boolean(text).map(|flag| flag.to_string());
        self.accepted
            .iter()
            .any(|it| it.eq_ignore_ascii_case(as_boolean.as_deref().unwrap_or(text)))
    }
}

/// As in Go, null and emptiness mean that a field was not set. `{}` does set one.
fn is_unset(value: &Yaml, field: &Field) -> bool {
    match value {
        Yaml::Null => true,
        Yaml::Quoted(text) => text.is_empty() && !matches!(field.shape, Shape::Text),
        Yaml::List(items) => items.is_empty() && matches!(field.shape, Shape::Any),
        Yaml::Plain(_) | Yaml::Map(_) => false,
    }
}

fn join(parent: &str, key: &str) -> String {
    let key = excerpt(key);
    let dot = if parent.is_empty() { "" } else { "." };
    format!("{parent}{dot}{}", key.trim_matches('`'))
}

fn scalar(text: &str, shape: Shape) -> Result<Value, String> {
    let as_text = |is_valid: bool| is_valid.then(|| Value::from(text));
    let parts = || text.split(',').map(str::trim).filter(|part| !part.is_empty());
    let (value, expected) = match shape {
        Shape::Choice(words) => {
            let word = words.iter().find(|word| word.eq_ignore_ascii_case(text));
            let expected = format!("one of {}", words.join(", "));
            return word.map(|word| Value::from(*word)).ok_or(expected);
        }
        Shape::Pairs(separator) => {
            let pairs = parts().map(|part| part.split_once(separator));
            let pairs = pairs.map(|pair| pair.map(|(key, value)| (key.trim(), value.trim())));
            return pairs
                .collect::<Option<_>>()
                .ok_or(format!("pairs such as `a{separator}1,b{separator}2`"));
        }
        Shape::Boolean => (yaml::boolean(text).map(Value::from), "true or false"),
        Shape::Integer => (integer(text).map(Value::from), "a whole number without leading zeros"),
        Shape::Number => (units::amount(text).map(number), "a number such as 0.5"),
        Shape::Quantity => {
            (as_text(units::amount(text).is_some()), "a quantity such as 100m or 2Gi")
        }
        Shape::Duration => {
            (as_text(units::seconds(text).is_some()), "a duration such as 90s or 1h30m")
        }
        Shape::Commas => return Ok(parts().collect()),
        _ => return Ok(text.into()),
    };
    value.ok_or_else(|| expected.into())
}

/// kOps would read `010` as 8, which is not what anyone means.
fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_suffix(".0").unwrap_or(text).replace('_', "");
    digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))
}

fn number(amount: f64) -> Value {
    amount.to_string().parse::<i64>().map_or_else(|_| amount.into(), Value::from)
}
