//! Fields of a kOps document, each with the place in the install-config that asked for it.

use serde::Serialize;

use crate::yaml::{Entry, Node, Yaml};
use crate::{Document, Span, Spanned};

#[derive(Default)]
pub(super) struct Overlay(Vec<(Vec<String>, Node)>);

impl Overlay {
    pub(super) fn set(&mut self, path: &str, value: Spanned<impl Serialize>) {
        self.0.push((keys(path).collect(), node(value)));
    }

    /// Sets the field at a dotted path, if there is a value.
    pub(super) fn offer(&mut self, path: &str, value: Option<Spanned<impl Serialize>>) {
        if let Some(value) = value {
            self.set(path, value);
        }
    }

    /// Sets a list whose items have places of their own, unless it is empty.
    pub(super) fn list(&mut self, path: &str, items: &[Spanned<impl Serialize>]) {
        if let Some(first) = items.first() {
            let list = Yaml::List(
                items.iter().map(|item| node(Spanned::new(&item.value, item.span))).collect(),
            );
            self.0.push((keys(path).collect(), Node::new(list, first.span)));
        }
    }

    /// Sets one entry of a map. Its key may hold dots.
    pub(super) fn insert(&mut self, path: &str, key: &str, value: Spanned<impl Serialize>) {
        self.0.push((keys(path).chain([key.to_owned()]).collect(), node(value)));
    }

    pub(super) fn annotate(&mut self, key: &str, value: Spanned<impl Serialize>) {
        self.insert("metadata.annotations", key, value);
    }

    /// `base` with the changes. What they leave alone points at `span`.
    pub(super) fn over(&self, base: &Document, span: Span) -> Document {
        let mut root = base.root.clone();
        place(&mut root, span);
        for (keys, value) in &self.0 {
            let slot = keys.iter().fold(&mut root, |parent, key| child(parent, key, value.span));
            *slot = value.clone();
        }
        Document::written(base.kind(), root)
    }
}

fn keys(path: &str) -> impl Iterator<Item = String> {
    path.split('.').map(str::to_owned)
}

fn node(Spanned { value, span }: Spanned<impl Serialize>) -> Node {
    let mut node = Yaml::from_json(&serde_json::json!(value)).into();
    place(&mut node, span);
    node
}

/// Points all of `node` at `span`.
fn place(node: &mut Node, span: Span) {
    node.span = span;
    match &mut node.value {
        Yaml::List(items) => items.iter_mut().for_each(|item| place(item, span)),
        Yaml::Map(entries) => {
            for Entry { key, value } in entries {
                key.span = span;
                place(value, span);
            }
        }
        Yaml::Null | Yaml::Plain(_) | Yaml::Quoted(_) => {}
    }
}

/// The value under `key`, which is made at `span` if it is missing. Keys stay sorted.
fn child<'a>(parent: &'a mut Node, key: &str, span: Span) -> &'a mut Node {
    if parent.entries().is_empty() {
        parent.value = Yaml::Map(Vec::new());
    }
    let Yaml::Map(entries) = &mut parent.value else { unreachable!("only a map has entries") };
    let index =
        entries.binary_search_by(|entry| entry.key.as_str().cmp(key)).unwrap_or_else(|index| {
            let (key, value) = (Spanned::new(key.to_owned(), span), Node::new(Yaml::Null, span));
            entries.insert(index, Entry { key, value });
            index
        });
    &mut entries[index].value
}
