//! Makes one change to a document's text, leaving the rest as it was written.
//!
//! The change is made to the tree first. The smallest stretch of text that can express it is then
//! rewritten, and the result is parsed to make sure that it is that tree. Where it is not (inside
//! `{}` or `[]`, or behind an alias), the next larger stretch is tried.

use std::ops::Range;

use super::error::EditError;
use super::path::PathStep;
use crate::yaml::{self, Budget, Entry, Node, Yaml, excerpt, hang};
use crate::{Document, Span};

#[derive(Clone)]
pub(super) enum Edit {
    Put(Yaml),
    Append(Yaml),
    Remove,
}

impl Document {
    /// Makes `change` at `steps`. `path` is how the user wrote those.
    pub(super) fn change(
        &mut self,
        path: &str,
        steps: &[PathStep],
        change: &Edit,
    ) -> Result<(), EditError> {
        if let Some(each) = steps.iter().position(|step| matches!(step, PathStep::Each)) {
            let count = match descend(&self.root, &steps[..each]).map(|list| &list.value) {
                Some(Yaml::List(items)) => items.len(),
                _ => 0,
            };
            let mut steps = steps.to_vec();
            return (0..count).rev().try_for_each(|index| {
                steps[each] = PathStep::Index(index);
                self.change(path, &steps, change)
            });
        }
        let text = self.to_string();
        let old = parse(&text)?;
        let mut new = old.clone();
        apply(&mut new.value, steps, change)
            .map_err(|reason| EditError::Path { path: excerpt(path), reason })?;
        let mut steps = steps.to_vec();
        if let (Edit::Append(_), Some(Yaml::List(items))) =
            (change, descend(&new, &steps).map(|it| &it.value))
        {
            steps.push(PathStep::Index(items.len() - 1));
        }
        let patches =
            (1..=steps.len()).rev().filter_map(|depth| patch(&text, &old, &new, &steps[..depth]));
        let mut candidates = [text.clone()].into_iter().chain(patches);
        let faithful = candidates.find(|text| parse(text).is_ok_and(|tree| tree == new));
        let text = faithful.unwrap_or_else(|| format!("{}{new}", comments_before(&text)));
        *self = Self::new(parse(&text)?, text).map_err(|cause| EditError::Broken(cause.message))?;
        Ok(())
    }
}

pub(super) fn parse(text: &str) -> Result<Node, EditError> {
    yaml::parse(text, &|bytes| Span::new(0, bytes), &mut Budget::default())
        .map_err(|cause| EditError::Broken(cause.message))
}

fn comments_before(text: &str) -> String {
    text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect()
}

fn descend<'a>(root: &'a Node, steps: &[PathStep]) -> Option<&'a Node> {
    steps.iter().try_fold(root, |node, step| match (step, &node.value) {
        (PathStep::Key(key), _) => node.get(key),
        (PathStep::Index(index), Yaml::List(items)) => items.get(*index),
        _ => None,
    })
}

fn apply(node: &mut Yaml, steps: &[PathStep], change: &Edit) -> Result<(), String> {
    let Some((step, rest)) = steps.split_first() else {
        match (change, &mut *node) {
            (Edit::Append(item), Yaml::List(items)) => items.push(item.clone().into()),
            (Edit::Append(item), _) => *node = Yaml::List(vec![item.clone().into()]),
            (Edit::Put(value), _) => *node = value.clone(),
            (Edit::Remove, _) => {}
        }
        return Ok(());
    };
    let removes = matches!(change, Edit::Remove);
    if *node == Yaml::Null && !removes {
        *node = if matches!(step, PathStep::Key(_)) {
            Yaml::Map(Vec::new())
        } else {
            Yaml::List(Vec::new())
        };
    }
    match (step, node) {
        (PathStep::Key(key), Yaml::Map(entries)) => {
            match entries.iter().position(|it| *it.key == *key) {
                Some(index) if removes && rest.is_empty() => drop(entries.remove(index)),
                Some(index) => apply(&mut entries[index].value.value, rest, change)?,
                None if removes => {}
                None => {
                    let mut entry = Entry::new(key, Yaml::Null);
                    apply(&mut entry.value.value, rest, change)?;
                    entries.push(entry);
                }
            }
        }
        (&PathStep::Index(index), Yaml::List(items))
            if index < items.len() + usize::from(!removes) =>
        {
            items.extend((index == items.len()).then(Node::default));
            if removes && rest.is_empty() {
                items.remove(index);
            } else {
                apply(&mut items[index].value, rest, change)?;
            }
        }
        _ if removes => {}
        (PathStep::Index(index), Yaml::List(items)) => {
            return Err(format!("there is no item {index} in a list of {}", items.len()));
        }
        (_, other) => return Err(format!("on the way to it is {}", other.describe())),
    }
    Ok(())
}

/// `text` with the entry or item at `steps` rewritten, added or removed, as it is in `new`.
fn patch(text: &str, old: &Node, new: &Node, steps: &[PathStep]) -> Option<String> {
    let (step, parents) = steps.split_last()?;
    let (before, after) = (descend(old, parents)?, descend(new, parents)?);
    let stretches = stretches(text, before);
    let (index, wanted) = match (step, &after.value) {
        (PathStep::Key(key), Yaml::Map(entries)) => {
            let index = before.entries().iter().position(|entry| *entry.key == *key);
            (index, entries.iter().find(|entry| *entry.key == *key).map(Entry::to_string))
        }
        (&PathStep::Index(index), Yaml::List(items)) => {
            let is_kept = items.len() >= stretches.len();
            let item = items.get(index).filter(|_| is_kept);
            ((index < stretches.len()).then_some(index), item.map(|item| item.as_item()))
        }
        _ => return None,
    };
    let stretch = stretches.get(index.unwrap_or(stretches.len().checked_sub(1)?))?.clone();
    let line_start = text.get(..stretch.start)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line_end = text.get(stretch.end..)?.find('\n').map_or(text.len(), |it| stretch.end + it);
    let column = stretch.start - line_start;
    let (bytes, with) = match (index, wanted) {
        (Some(_), Some(wanted)) => (stretch, hang(&wanted, column)),
        (None, Some(wanted)) => (line_end..line_end, hang(&format!("\n{wanted}"), column)),
        (_, None) => (line_start..(line_end + 1).min(text.len()), String::new()),
    };
    Some([text.get(..bytes.start)?, &with, text.get(bytes.end..)?].concat())
}

/// Where each entry of a block map, or each item of a block list with its dash, is written.
fn stretches(text: &str, node: &Yaml) -> Vec<Range<usize>> {
    let through = |start: usize, value: &Node| {
        let end = value.span.bytes().end.max(start);
        start..text.get(..end).map_or(end, |before| before.trim_end().len())
    };
    if let Yaml::List(items) = node {
        let dash = |item: &Node| text.get(..item.span.bytes().start)?.rfind('-');
        return items.iter().filter_map(|item| Some(through(dash(item)?, item))).collect();
    }
    node.entries().iter().map(|entry| through(entry.key.span.bytes().start, &entry.value)).collect()
}
