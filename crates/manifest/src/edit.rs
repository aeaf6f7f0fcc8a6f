//! Sets and removes fields in a document's text, leaving the rest as it was written.
//!
//! A change is made to the tree first. The smallest stretch of text that can express it is then
//! rewritten, and the result is parsed to make sure that it is that tree. Where it is not (inside
//! `{}` or `[]`, or behind an alias), the next larger stretch is tried.

use std::ops::Range;

use crate::fields::{Field, Shape};
use crate::yaml::{self, Budget, Entry, Node, Yaml, excerpt, hang, nearest};
use crate::{Document, Span};

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("{0} is not of the form PATH=VALUE")]
    NoValue(String),
    #[error("cannot change {path}: {reason}")]
    Path { path: String, reason: String },
    #[error("the change would break the document: {0}")]
    Broken(String),
}

/// kOps' `--set` takes the names of its internal API, some of which differ from the file's.
const INTERNAL_NAMES: [(&str, &str); 27] = [
    ("spec.api.access", "spec.kubernetesApiAccess"),
    ("spec.api.additionalSANs", "spec.additionalSans"),
    ("spec.api.publicName", "spec.masterPublicName"),
    ("spec.cloudProvider.aws.ebsCSIDriver", "spec.cloudConfig.awsEBSCSIDriver"),
    ("spec.cloudProvider.aws.loadBalancerController", "spec.awsLoadBalancerController"),
    ("spec.cloudProvider.aws.nodeTerminationHandler", "spec.nodeTerminationHandler"),
    ("spec.cloudProvider.aws.podIdentityWebhook", "spec.podIdentityWebhook"),
    ("spec.cloudProvider.aws.warmPool", "spec.warmPool"),
    ("spec.configStore.base", "spec.configBase"),
    ("spec.controlPlaneKubelet", "spec.masterKubelet"),
    ("spec.networking.additionalNetworkCIDRs", "spec.additionalNetworkCIDRs"),
    ("spec.networking.egressProxy", "spec.egressProxy"),
    ("spec.networking.networkCIDR", "spec.networkCIDR"),
    ("spec.networking.networkID", "spec.networkID"),
    ("spec.networking.nonMasqueradeCIDR", "spec.nonMasqueradeCIDR"),
    ("spec.networking.podCIDR", "spec.podCIDR"),
    ("spec.networking.serviceClusterIPRange", "spec.serviceClusterIPRange"),
    ("spec.networking.subnets", "spec.subnets"),
    ("spec.networking.topology.bastion", "spec.topology.bastion"),
    ("spec.networking.topology.dns", "spec.topology.dns.type"),
    ("spec.rootVolume.encryption", "spec.rootVolumeEncryption"),
    ("spec.rootVolume.encryptionKey", "spec.rootVolumeEncryptionKey"),
    ("spec.rootVolume.iops", "spec.rootVolumeIops"),
    ("spec.rootVolume.optimization", "spec.rootVolumeOptimization"),
    ("spec.rootVolume.size", "spec.rootVolumeSize"),
    ("spec.rootVolume.throughput", "spec.rootVolumeThroughput"),
    ("spec.rootVolume.type", "spec.rootVolumeType"),
];

#[derive(Clone, Debug)]
enum PathStep {
    Key(String),
    Index(usize),
    /// `[*]`
    Each,
}

#[derive(Clone)]
enum Edit {
    Put(Yaml),
    Append(Yaml),
    Remove,
}

impl Document {
    /// Applies `PATH=VALUE`, as kOps' `--set` does.
    ///
    /// A path is like `spec.etcdClusters[*].etcdMembers[0].volumeSize`. A value for a list is
    /// appended, a value for a map is `KEY=VALUE`, and one in `{}` or `[]` is YAML that replaces
    /// the object or list.
    pub fn set(&mut self, assignment: &str) -> Result<(), EditError> {
        let no_value = || EditError::NoValue(excerpt(assignment));
        let (path, value) = assignment.split_once('=').ok_or_else(no_value)?;
        let (mut steps, shape) = resolve(path, self.kind().shape())?;
        let is_yaml = value.starts_with(['{', '[']);
        let changes = match shape {
            Shape::List(_) | Shape::Map(_) | Shape::Object(_) | Shape::Any if is_yaml => {
                vec![Edit::Put(parse(value)?.value)]
            }
            Shape::Object(_) if value.is_empty() => vec![Edit::Put(Yaml::Map(Vec::new()))],
            Shape::List(item) => {
                value.split(',').map(|it| Edit::Append(element(it, *item))).collect()
            }
            Shape::Map(item) => {
                let (key, value) = value.split_once('=').ok_or_else(no_value)?;
                steps.push(PathStep::Key(key.to_owned()));
                vec![Edit::Put(element(value, *item))]
            }
            _ => vec![Edit::Put(scalar(value, shape))],
        };
        changes.iter().try_for_each(|change| self.change(path, &steps, change))
    }

    pub fn unset(&mut self, path: &str) -> Result<(), EditError> {
        let (steps, _) = resolve(path, self.kind().shape())?;
        self.change(path, &steps, &Edit::Remove)
    }

    fn change(&mut self, path: &str, steps: &[PathStep], change: &Edit) -> Result<(), EditError> {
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

fn parse(text: &str) -> Result<Node, EditError> {
    yaml::parse(text, &|bytes| Span::new(0, bytes), &mut Budget::default())
        .map_err(|cause| EditError::Broken(cause.message))
}

fn comments_before(text: &str) -> String {
    text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect()
}

/// An item of a list, or a value of a map, which in kOps may be `NAME=VALUE` or `a,b` too.
fn element(text: &str, shape: Shape) -> Yaml {
    let is_variable = shape.field("name").is_some() && shape.field("value").is_some();
    match (shape, text.split_once('=')) {
        (Shape::List(item), _) => {
            Yaml::List(text.split(',').map(|it| Node::from(scalar(it, *item))).collect())
        }
        (_, Some((name, value))) if is_variable => Yaml::Map(vec![
            Entry::new("name", Yaml::text(name)),
            Entry::new("value", Yaml::text(value)),
        ]),
        _ => scalar(text, shape),
    }
}

fn scalar(text: &str, shape: Shape) -> Yaml {
    let is_typed = matches!(shape, Shape::Boolean | Shape::Integer | Shape::Number | Shape::Any);
    if is_typed && (text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok()) {
        Yaml::Plain(text.to_owned())
    } else {
        Yaml::text(text)
    }
}

/// The steps of `path` in the file's own spelling, and the shape at their end.
fn resolve(path: &str, document: Shape) -> Result<(Vec<PathStep>, Shape), EditError> {
    let fail = |reason: String| EditError::Path { path: excerpt(path), reason };
    let spelt = respell(path);
    let (mut steps, mut shape, mut rest) = (Vec::new(), document, spelt.as_str());
    while !rest.is_empty() {
        if let Some((index, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let Shape::List(item) = shape else {
                return Err(fail("only a list has an index".into()));
            };
            steps.push(match index {
                "*" => PathStep::Each,
                _ => PathStep::Index(
                    index.parse().map_err(|_| fail("an index is a number or `*`".into()))?,
                ),
            });
            (shape, rest) = (*item, after.trim_start_matches('.'));
            continue;
        }
        let (name, after) = match shape {
            // The key of a label or an annotation has dots of its own.
            Shape::Map(_) | Shape::Any => (rest, ""),
            _ => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        let names = || shape.fields().iter().flat_map(Field::names);
        let key = match (shape, names().find(|known| known.eq_ignore_ascii_case(name))) {
            (Shape::Map(_) | Shape::Any, _) => name,
            (_, Some(known)) => known,
            (Shape::List(_), None) => return Err(fail("a list needs `[0]` or `[*]`".into())),
            (_, None) => {
                let hint =
                    nearest(name, names()).map(|hint| format!("; {hint}")).unwrap_or_default();
                return Err(fail(format!("there is no field {}{hint}", excerpt(name))));
            }
        };
        steps.push(PathStep::Key(key.to_owned()));
        (shape, rest) = (shape.below(key), after.trim_start_matches('.'));
    }
    if steps.is_empty() { Err(fail("it is empty".into())) } else { Ok((steps, shape)) }
}

fn respell(path: &str) -> String {
    let path = path.strip_prefix("cluster.").unwrap_or(path);
    let renamed = INTERNAL_NAMES.iter().find_map(|(internal, written)| {
        let (start, rest) = path.split_at_checked(internal.len())?;
        let is_whole = rest.is_empty() || rest.starts_with(['.', '[']);
        (is_whole && start.eq_ignore_ascii_case(internal)).then(|| format!("{written}{rest}"))
    });
    renamed.unwrap_or_else(|| path.to_owned())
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
