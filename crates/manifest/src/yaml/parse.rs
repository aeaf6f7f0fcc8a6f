//! Builds the tree from the parser's events, within limits, and explains what is not YAML.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, StructureStyle};
use kelson_text::late;

use super::messages::excerpt;
use super::tree::{Entry, Node, Yaml};
use crate::limits::{MAX_BYTES, MAX_DEPTH};
use crate::{Finding, Span, Spanned, codes};

/// What a node costs beside its text. It keeps a manifest under about 300,000 nodes.
const NODE_COST: usize = 64;

/// How much more the trees of one manifest may grow. An alias costs what it stands for.
pub(crate) struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(2 * MAX_BYTES)
    }
}

/// Reads one document. `place` turns offsets in `text` into a span.
pub(crate) fn parse(
    text: &str,
    place: &dyn Fn(Range<usize>) -> Span,
    budget: &mut Budget,
) -> Result<Node, Finding> {
    let options = granit_parser::options! { emit_comments: false };
    let parser = Parser::new_from_str_with_options(text, options);
    TreeBuilder { text, place, parser, budget, anchors: HashMap::new() }.document()
}

struct TreeBuilder<'a> {
    text: &'a str,
    place: &'a dyn Fn(Range<usize>) -> Span,
    parser: Parser<'a, StrInput<'a>>,
    budget: &'a mut Budget,
    /// Each anchor's node, and what it cost.
    anchors: HashMap<usize, (Node, usize)>,
}

type PlacedEvent<'a> = (Event<'a>, Range<usize>);

impl<'a> TreeBuilder<'a> {
    fn document(&mut self) -> Result<Node, Finding> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(root.unwrap_or_default()),
                (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
                (_, bytes) if root.is_some() => return Err(self.second_document(bytes)),
                event => root = Some(self.node(event, 0)?.0),
            }
        }
    }

    fn next(&mut self) -> Result<PlacedEvent<'a>, Finding> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.byte_range().unwrap_or_default())),
            Some(Err(error)) => Err(self.explain(&error)),
            None => Ok((Event::StreamEnd, self.text.len()..self.text.len())),
        }
    }

    /// The node that starts with `event`, and the offset at which it ends.
    fn node(
        &mut self,
        (event, bytes): PlacedEvent<'a>,
        depth: usize,
    ) -> Result<(Node, usize), Finding> {
        let span = (self.place)(bytes.clone());
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            let message = format!("the tag {} has no meaning here", excerpt(&tag.original()));
            let hint = "write the value itself, or quote it if the `!` is part of it";
            return Err(Finding::error(codes::UNREADABLE, message).at(span).hint(hint));
        }
        if depth >= MAX_DEPTH {
            return Err(too_deep(span));
        }
        let (anchor, before) = (event.anchor_id(), self.budget.0);
        self.spend(NODE_COST, span)?;
        let (value, end) = match event {
            Event::Scalar(text, style, _, tag) => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let is_plain = style == ScalarStyle::Plain && !is_text;
                (self.scalar(text.into_owned(), is_plain, span)?, bytes.end)
            }
            Event::SequenceStart(style, ..) => self.list(style, depth)?,
            Event::MappingStart(style, ..) => self.map(style, bytes.start, depth)?,
            Event::Alias(id) => (self.alias(id, depth, span)?, bytes.end),
            _ => return Err(unreadable("the text ends in the middle of a value").at(span)),
        };
        let node = Node::new(value, (self.place)(bytes.start..end.max(bytes.start)));
        if let Some(id) = anchor {
            let cost = before - self.budget.0;
            self.spend(cost, span)?;
            self.anchors.insert(id, (node.clone(), cost));
        }
        Ok((node, end))
    }

    fn scalar(&mut self, text: String, is_plain: bool, span: Span) -> Result<Yaml, Finding> {
        self.spend(text.len(), span)?;
        // An escape such as `\uFDD0` gives a character that the file itself could not hold.
        let refuse = |message| unreadable(message).at(span).hint("remove it");
        late::refuse(&text).map_err(|mark| refuse(mark.to_string()))?;
        if text.contains('\0') {
            return Err(refuse("the character U+0000 is not allowed".to_owned()));
        }
        Ok(match &*text {
            _ if !is_plain => Yaml::Quoted(text),
            "" | "~" | "null" | "Null" | "NULL" => Yaml::Null,
            _ => Yaml::Plain(text),
        })
    }

    fn alias(&mut self, id: usize, depth: usize, span: Span) -> Result<Yaml, Finding> {
        let Some(&(_, cost)) = self.anchors.get(&id) else {
            let hint = "an alias can only follow the end of its anchor's value";
            return Err(unreadable("this alias refers to itself").at(span).hint(hint));
        };
        self.spend(cost, span)?;
        let value = &self.anchors[&id].0.value;
        if depth + height(value) > MAX_DEPTH { Err(too_deep(span)) } else { Ok(value.clone()) }
    }

    fn list(&mut self, style: StructureStyle, depth: usize) -> Result<(Yaml, usize), Finding> {
        let (mut items, mut end) = (Vec::new(), 0);
        loop {
            match self.next()? {
                (Event::SequenceEnd, bytes) => {
                    return Ok((Yaml::List(items), closing(style, end, &bytes)));
                }
                event => {
                    let item;
                    (item, end) = self.node(event, depth + 1)?;
                    items.push(item);
                }
            }
        }
    }

    fn map(
        &mut self,
        style: StructureStyle,
        start: usize,
        depth: usize,
    ) -> Result<(Yaml, usize), Finding> {
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        let mut end = 0;
        loop {
            let event = self.next()?;
            if let (Event::MappingEnd, bytes) = &event {
                merged.retain(|entry: &Entry| keys.insert(entry.key.value.clone()));
                entries.append(&mut merged);
                return Ok((Yaml::Map(entries), closing(style, end, bytes)));
            }
            let (key, key_end) = self.node(event, depth + 1)?;
            let Some(name) = key.scalar() else { return Err(self.odd_key(start, &key)) };
            let event = self.next()?;
            let value;
            (value, end) = self.node(event, depth + 1)?;
            end = end.max(key_end);
            if matches!(&*key, Yaml::Plain(name) if name == "<<") {
                merged.extend(merge(value)?);
            } else if keys.insert(name.to_owned()) {
                entries.push(Entry { key: Spanned::new(name.to_owned(), key.span), value });
            } else {
                return Err(repeated(name, depth).at(key.span));
            }
        }
    }

    fn spend(&mut self, cost: usize, span: Span) -> Result<(), Finding> {
        self.budget.0 = self.budget.0.checked_sub(cost).ok_or_else(|| {
            let message = "the manifest is too large once its aliases are expanded";
            Finding::error(codes::TOO_LARGE, message).at(span).hint("repeat less of it")
        })?;
        Ok(())
    }

    fn line_at(&self, offset: usize) -> &str {
        let (before, after) = self.text.split_at_checked(offset).unwrap_or((self.text, ""));
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        &self.text[start..before.len() + after.find('\n').unwrap_or(after.len())]
    }

    /// `{{ .name }}` is valid YAML: a map whose key is a map.
    fn odd_key(&self, map_start: usize, key: &Node) -> Finding {
        let is_template = self.text.get(map_start..).is_some_and(|it| it.starts_with("{{"));
        let finding = if is_template {
            template()
        } else {
            unreadable(format!("a key is {}", key.describe())).hint("a key must be text")
        };
        finding.at(key.span)
    }

    fn second_document(&self, bytes: Range<usize>) -> Finding {
        unreadable("a second document starts here").at((self.place)(bytes)).hint(SEPARATE)
    }

    fn explain(&self, error: &ScanError) -> Finding {
        let offset = error.marker().byte_offset().unwrap_or_default().min(self.text.len());
        let span = (self.place)(offset..offset);
        let line = self.line_at(offset);
        let indentation = &line[..line.len() - line.trim_start().len()];
        let has_template = |line: &str| {
            let line = line.trim_start();
            line.starts_with("{{") || line.starts_with("{%") || line.contains(": {{")
        };
        let invalid = || unreadable(format!("not valid YAML: {}", error.info()));
        let finding = match error.kind() {
            ErrorKind::RecursionLimitExceeded => too_deep(span),
            _ if has_template(line) || line.contains("{{") => template(),
            _ if indentation.contains('\t') || error.info().contains("tab") => {
                unreadable("a tab is used for indentation").hint("YAML is indented with spaces")
            }
            _ if line.starts_with("```") => {
                unreadable("this line is Markdown's code fence").hint("remove both fences")
            }
            _ if self.text.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => {
                invalid().hint("the text has no-break or other special spaces: replace them")
            }
            _ if self.text.lines().any(has_template) => template(),
            ErrorKind::ExpectedDocumentStart => invalid().hint(SEPARATE),
            ErrorKind::UnknownAnchor => {
                invalid().hint("define the anchor earlier in this document, or quote the `*`")
            }
            _ => invalid().hint("check the indentation and quotes on this line and the one before"),
        };
        finding.at(span)
    }
}

const SEPARATE: &str = "put a line with `---` between documents";

/// A block collection ends with its last item, and not where the next thing starts.
fn closing(style: StructureStyle, last_item: usize, event: &Range<usize>) -> usize {
    if style == StructureStyle::Flow { event.end } else { last_item }
}

fn height(value: &Yaml) -> usize {
    let below = match value {
        Yaml::List(items) => items.iter().map(|item| height(item)).max(),
        _ => value.entries().iter().map(|entry| height(&entry.value)).max(),
    };
    1 + below.unwrap_or(0)
}

/// The entries that `<<` brings in, the ones that win first.
fn merge(node: Node) -> Result<Vec<Entry>, Finding> {
    match node.value {
        Yaml::Map(entries) => Ok(entries),
        Yaml::List(maps) => {
            let merged: Result<Vec<_>, _> = maps.into_iter().map(merge).collect();
            Ok(merged?.concat())
        }
        _ => Err(unreadable("`<<` merges only maps").at(node.span).hint("give it a map's alias")),
    }
}

fn repeated(key: &str, depth: usize) -> Finding {
    let finding = Finding::error(codes::DUPLICATE, format!("duplicate key {}", excerpt(key)));
    if depth == 0 && matches!(key, "apiVersion" | "kind") {
        finding.hint(format!("a `---` is probably missing: {SEPARATE}"))
    } else {
        finding.hint("keep one of the two, or merge them")
    }
}

fn unreadable(message: impl Into<String>) -> Finding {
    Finding::error(codes::UNREADABLE, message)
}

fn too_deep(span: Span) -> Finding {
    let message = format!("the document nests deeper than {MAX_DEPTH} levels");
    Finding::error(codes::TOO_LARGE, message).at(span).hint("look for an unclosed bracket")
}

fn template() -> Finding {
    Finding::error(codes::TEMPLATE, "this is a template that has not been rendered")
        .hint("render it first, for example with `kelson toolbox template`")
}
