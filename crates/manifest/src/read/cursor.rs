//! Walks a conformed document, and remembers where it has been.
//!
//! A cursor may stand on a field that was not written. It then gives no value, and its span is
//! that of the nearest object that was, which is where a finding about a default should point.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::conform::{Conformer, Content, Item, placeholder};
use super::log::FindingLog;
use crate::fields::{Shape, Status};
use crate::yaml::{Node, excerpt};
use crate::{Code, Finding, Span, Spanned, codes};

pub(super) struct Tree<'a> {
    root: Item,
    owner: String,
    report: &'a FindingLog,
}

impl<'a> Tree<'a> {
    /// `owner` follows each path in a message, to say whose it is.
    pub(super) fn new(
        root: &Node,
        span: Span,
        shape: Shape,
        owner: String,
        report: &'a FindingLog,
    ) -> Self {
        let root = Conformer { owner: &owner, report, document: shape }.root(root, span);
        Self { root, owner, report }
    }

    pub(super) fn at(&self, path: &str) -> Cursor<'_> {
        Cursor { item: &self.root, is_there: true, tree: self }.at(path)
    }

    /// Warns of each field that the reader had no use for, so that none is dropped silently.
    pub(super) fn report_unvisited(&self) {
        let mut pending: Vec<_> = self.root.children().iter().collect();
        while let Some(item) = pending.pop() {
            if item.visited.get() {
                pending.extend(item.children());
            } else if !matches!(&item.content, Content::Leaf(Value::String(text)) if text.is_empty())
            {
                self.report.ignored(
                    &item.path,
                    "the fields around it leave it without effect",
                    item.span,
                );
            }
        }
    }
}

#[derive(Clone, Copy, derive_more::Display)]
#[display("`{}`{}", item.path, tree.owner)]
pub(super) struct Cursor<'a> {
    /// The field, or its nearest ancestor if it is not written.
    item: &'a Item,
    is_there: bool,
    tree: &'a Tree<'a>,
}

impl<'a> Cursor<'a> {
    /// The field at a dotted path below this one.
    pub(super) fn at(self, path: &str) -> Self {
        path.split_terminator('.').fold(self, |parent, key| {
            match parent.children().iter().find(|child| child.key == key) {
                Some(child) => parent.enter(child),
                None => Self { is_there: false, ..parent },
            }
        })
    }

    /// The field at a dotted path below this one, with an error unless it is written.
    pub(super) fn require(self, path: &str, hint: &str) -> Self {
        let field = self.at(path);
        let is_empty = match &field.item.content {
            Content::Leaf(value) => value == "",
            Content::List(items) => items.is_empty(),
            _ => false,
        };
        if (!field.is_there || is_empty) && !field.is_rejected() {
            let subject = match (&*self.item.path, self.is_there) {
                ("", _) | (_, false) => format!("`{path}`"),
                (parent, true) => format!("`{parent}.{path}`"),
            };
            let message = format!("{subject}{} is missing", self.tree.owner);
            self.report().add(Finding::error(codes::MISSING, message).at(field.span()).hint(hint));
        }
        field
    }

    /// This field if it is written, and otherwise `fallback`.
    pub(super) fn or(self, fallback: Self) -> Self {
        let is_blank = matches!(&self.item.content, Content::Leaf(value) if value == "");
        if (self.is_there && !is_blank) || !fallback.is_there { self } else { fallback }
    }

    fn children(self) -> &'a [Item] {
        if self.is_there { self.item.children() } else { &[] }
    }

    fn enter(self, item: &'a Item) -> Self {
        item.visited.set(true);
        Self { item, is_there: true, ..self }
    }

    /// The items of a list, the values of a map, or the fields of an object.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        self.children().iter().map(move |item| self.enter(item))
    }

    pub(super) fn exists(self) -> bool {
        self.is_there
    }

    /// Whether the field, or the object that lacks it, has already been reported.
    pub(super) fn is_rejected(self) -> bool {
        matches!(self.item.content, Content::Rejected)
    }

    pub(super) fn is_object(self) -> bool {
        self.is_there && matches!(self.item.content, Content::Object(_))
    }

    pub(super) fn key(self) -> &'a str {
        &self.item.key
    }

    pub(super) fn status(self) -> Status {
        self.item.status
    }

    pub(super) fn span(self) -> Span {
        self.item.span
    }

    pub(super) fn place<T>(self, value: T) -> Spanned<T> {
        Spanned::new(value, self.span())
    }

    fn leaf(self) -> Option<&'a Value> {
        match &self.item.content {
            Content::Leaf(value) if self.is_there => Some(value),
            _ => None,
        }
    }

    /// The field's text, unless that is empty.
    pub(super) fn str(self) -> Option<&'a str> {
        self.leaf()?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn string(self) -> Option<String> {
        self.str().map(str::to_owned)
    }

    pub(super) fn text(self) -> Option<Spanned<String>> {
        self.string().map(|text| self.place(text))
    }

    pub(super) fn strings(self) -> Vec<String> {
        self.items().filter_map(Self::string).collect()
    }

    pub(super) fn string_map(self) -> BTreeMap<String, String> {
        self.items().map(|it| (it.key().to_owned(), it.string().unwrap_or_default())).collect()
    }

    pub(super) fn flag(self) -> Option<bool> {
        self.leaf()?.as_bool()
    }

    pub(super) fn is_on(self) -> bool {
        self.flag() == Some(true)
    }

    pub(super) fn is_off(self) -> bool {
        self.flag() == Some(false)
    }

    pub(super) fn integer<T: TryFrom<i64>>(self) -> Option<Spanned<T>> {
        let written = self.leaf()?.as_i64()?;
        let fitting = T::try_from(written).ok();
        if fitting.is_none() {
            let hint = if written < 0 { "write zero or more" } else { "write a smaller number" };
            self.error(codes::INVALID, format_args!("is out of range: {written}"), hint);
        }
        fitting.map(|number| self.place(number))
    }

    /// The field as `parse` reads it, with an error if that gives nothing. `expected` is a noun.
    pub(super) fn parse<T>(
        self,
        expected: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Option<Spanned<T>> {
        let text = self.str()?;
        let parsed = parse(text);
        if parsed.is_none() {
            let finding = placeholder(&self.to_string(), text).unwrap_or_else(|| {
                let message = format!("{self} cannot be {}", excerpt(text));
                Finding::error(codes::INVALID, message).hint(format!("write {expected}"))
            });
            self.report().add(finding.at(self.span()));
        }
        parsed.map(|value| self.place(value))
    }

    /// The field's text, with an error unless it passes `is_valid`.
    pub(super) fn checked(
        self,
        expected: &str,
        is_valid: impl FnOnce(&str) -> bool,
    ) -> Option<Spanned<String>> {
        self.parse(expected, |text| is_valid(text).then(|| text.to_owned()))
    }

    pub(super) fn json(self) -> Option<Value> {
        let keyed = |item: Self| Some((item.key().to_owned(), item.json()?));
        match &self.item.content {
            _ if !self.is_there => None,
            Content::Leaf(value) => Some(value.clone()),
            Content::List(_) => Some(self.items().filter_map(Self::json).collect()),
            Content::Map(_) | Content::Object(_) => Some(self.items().filter_map(keyed).collect()),
            Content::Rejected => None,
        }
    }

    pub(super) fn report(self) -> &'a FindingLog {
        self.tree.report
    }

    /// Reports an error whose message is the field's path, followed by `predicate`.
    pub(super) fn error(self, code: Code, predicate: impl fmt::Display, hint: impl Into<String>) {
        let message = format!("{self} {predicate}");
        self.report().add(Finding::error(code, message).at(self.span()).hint(hint));
    }

    /// Says that an old form was read as `reading`.
    pub(super) fn translated(self, reading: impl fmt::Display, hint: impl Into<String>) {
        let message = format!("{self} {reading}");
        self.report().add(Finding::warning(codes::TRANSLATED, message).at(self.span()).hint(hint));
    }

    /// Warns, if the field is written, that it has no effect.
    pub(super) fn ignore(self, why: &str) {
        if self.json().is_some() {
            self.report().ignored(&self.item.path, why, self.span());
        }
    }
}
