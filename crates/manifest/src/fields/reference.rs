//! The tables as a list of paths, and as the reference page.

use std::fmt::Write;

use itertools::Itertools;

use super::annotations;
use super::cluster::CLUSTER;
use super::group::GROUP;
use super::table::{Field, Shape, Status};

/// A field that has no fields of its own, or whose fields share its fate.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// `Cluster` or `InstanceGroup`.
    pub kind: &'static str,
    /// Such as `spec.subnets[].cidr`.
    pub path: String,
    pub status: Status,
    /// What the reference says of the field and of the objects around it, beside "Honoured".
    pub remarks: String,
}

/// Every field below the `spec` of a Cluster and of an InstanceGroup.
pub fn leaves() -> Vec<Leaf> {
    let mut leaves = Vec::new();
    for (kind, shape) in KINDS {
        for Row { parents, field, caveats } in rows(shape) {
            let around = caveats.into_iter().map(as_below);
            let remarks = around.chain(field.explain()).join(" ");
            let paths = parents.iter().cartesian_product(field.names().collect_vec());
            leaves.extend(paths.map(|(parent, name)| Leaf {
                kind,
                path: format!("{parent}.{name}"),
                status: field.status,
                remarks: remarks.clone(),
            }));
        }
    }
    leaves
}

const KINDS: [(&str, Shape); 2] = [("Cluster", CLUSTER), ("InstanceGroup", GROUP)];

/// A table entry without fields below it.
struct Row {
    /// The paths of the objects that have it.
    parents: Vec<String>,
    field: &'static Field,
    /// The caveats of those objects, and of the objects around them.
    caveats: Vec<&'static str>,
}

fn rows(document: Shape) -> Vec<Row> {
    rows_below(&["spec".to_owned()], &[], document.below("spec").fields())
}

/// An object's own rows come before those of the objects in it.
fn rows_below(parents: &[String], caveats: &[&'static str], fields: &'static [Field]) -> Vec<Row> {
    let (mut own, mut deeper) = (Vec::new(), Vec::new());
    for field in fields {
        let below = field.shape.item().fields();
        if below.is_empty() {
            own.push(Row { parents: parents.to_vec(), field, caveats: caveats.to_vec() });
        } else {
            let suffix = if matches!(field.shape, Shape::List(_)) { "[]" } else { "" };
            let paths = parents.iter().cartesian_product(field.names().collect_vec());
            let paths = paths.map(|(parent, name)| format!("{parent}.{name}{suffix}"));
            let caveats = caveats.iter().copied().chain(field.caveat).collect_vec();
            deeper.extend(rows_below(&paths.collect_vec(), &caveats, below));
        }
    }
    own.append(&mut deeper);
    own
}

const ANNOTATIONS: &str = "
## kelson's own settings

They are annotations of the Cluster, so kOps can still read the file. An unknown one is an error.
A group of Karpenter's takes one of its own, [`kelson/disruption`](../guides/karpenter.md#disruption).";

pub fn reference() -> String {
    let mut page = format!("{ANNOTATIONS}\n\n| Annotation | Value |\n|---|---|\n");
    for (name, help) in annotations::ALL {
        let _ = writeln!(page, "| `{}{name}` | {help} |", annotations::PREFIX);
    }
    let mut shown: Vec<(String, String)> = Vec::new();
    for (kind, shape) in KINDS {
        let _ = write!(page, "\n## {kind}\n");
        let objects =
            rows(shape).into_iter().chunk_by(|it| (it.parents.clone(), it.caveats.clone()));
        for ((parents, caveats), rows) in &objects {
            let title = parents.iter().map(|path| format!("`{path}`")).join(", ");
            let table = rows.map(|row| row.field.row()).join("\n");
            let _ = write!(page, "\n### {title}\n\n");
            for caveat in caveats {
                let _ = write!(page, "{}\n\n", as_below(caveat));
            }
            // A long table that two objects share is printed once.
            match shown.iter().find(|(_, known)| *known == table && table.lines().count() > 2) {
                Some((first, _)) => drop(writeln!(page, "As {first}.")),
                None => drop(writeln!(page, "| Field | Type | Status |\n|---|---|---|\n{table}")),
            }
            shown.push((format!("{title} of a {kind}"), table));
        }
    }
    page
}

fn as_below(caveat: &str) -> String {
    format!("As below, but {caveat}.")
}

impl Field {
    fn row(&self) -> String {
        let names = self.names().map(|name| format!("`{name}`")).join(", ");
        let status = self.explain().unwrap_or_else(|| "Honoured.".into());
        format!("| {names} | {} | {status} |", self.shape.name())
    }

    /// What becomes of the field, unless it is simply honoured.
    pub(super) fn explain(&self) -> Option<String> {
        let accepted = self.accepted.iter().map(|value| format!("`{value}`")).join(" or ");
        let unless = if accepted.is_empty() { accepted } else { format!(" unless {accepted}") };
        let but = self.caveat.map(|caveat| format!(", but {caveat}")).unwrap_or_default();
        Some(match self.status {
            Status::Honoured | Status::Bookkeeping if but.is_empty() => return None,
            Status::Honoured | Status::Bookkeeping => format!("Honoured{but}."),
            Status::Flag(name) | Status::RepeatedFlag(name) => format!("Becomes `--{name}`{but}."),
            Status::Config("") => format!("Goes into the configuration file{but}."),
            Status::Config(key) => format!("Goes into the configuration file as `{key}`{but}."),
            Status::Judged(verdict) => verdict.into(),
            Status::Ignored(why) if unless.is_empty() => format!("Ignored: {why}."),
            Status::Ignored(why) => format!("Ignored, with a warning{unless}: {why}."),
            Status::Refused(way_forward) => format!("Refused{unless}: {way_forward}."),
        })
    }
}

impl Shape {
    fn name(self) -> String {
        match self {
            Self::Text => "text".into(),
            Self::Choice(words) => words.iter().map(|word| format!("`{word}`")).join(", "),
            Self::Boolean => "boolean".into(),
            Self::Integer => "integer".into(),
            Self::Number => "number".into(),
            Self::Quantity => "quantity".into(),
            Self::Duration => "duration".into(),
            Self::Commas => "`a,b`".into(),
            Self::Pairs(separator) => format!("`a{separator}1,b{separator}2`"),
            Self::Any => "any".into(),
            Self::List(item) => format!("list of {}", item.name()),
            Self::Map(value) => format!("map of {}", value.name()),
            Self::Object(_) => "`{}`".into(),
        }
    }
}
