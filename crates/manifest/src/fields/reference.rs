//! The tables as a list of paths, and as the reference page.

use std::fmt::Write;

use itertools::Itertools;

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
}

/// Every field below the `spec` of a Cluster and of an InstanceGroup.
pub fn leaves() -> Vec<Leaf> {
    let of_kind = |(kind, shape)| {
        rows(shape).into_iter().flat_map(move |(parents, field)| {
            let paths = parents.into_iter().cartesian_product(field.names().collect_vec());
            paths.map(move |(parent, name)| Leaf {
                kind,
                path: format!("{parent}.{name}"),
                status: field.status,
            })
        })
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

const KINDS: [(&str, Shape); 2] = [("Cluster", CLUSTER), ("InstanceGroup", GROUP)];

/// A table entry without fields below it, and the paths of the objects that have it.
type Row = (Vec<String>, &'static Field);

fn rows(document: Shape) -> Vec<Row> {
    let spec = document.field("spec").map(|spec| spec.shape.fields()).unwrap_or_default();
    rows_below(&["spec".to_owned()], spec)
}

/// An object's own rows come before those of the objects in it.
fn rows_below(parents: &[String], fields: &'static [Field]) -> Vec<Row> {
    let (mut own, mut deeper) = (Vec::new(), Vec::new());
    for field in fields {
        let (suffix, below) = match field.shape {
            Shape::List(item) => ("[]", item.fields()),
            shape => ("", shape.fields()),
        };
        if below.is_empty() {
            own.push((parents.to_vec(), field));
        } else {
            let paths = parents.iter().cartesian_product(field.names().collect_vec());
            let paths = paths.map(|(parent, name)| format!("{parent}.{name}{suffix}"));
            deeper.extend(rows_below(&paths.collect_vec(), below));
        }
    }
    own.append(&mut deeper);
    own
}

pub fn reference() -> String {
    let mut page = String::new();
    let mut shown: Vec<(String, String)> = Vec::new();
    for (kind, shape) in KINDS {
        let _ = write!(page, "\n## {kind}\n");
        for (parents, rows) in &rows(shape).into_iter().chunk_by(|(parents, _)| parents.clone()) {
            let title = parents.iter().map(|path| format!("`{path}`")).join(", ");
            let table = rows.map(|(_, field)| field.row()).join("\n");
            let _ = write!(page, "\n### {title}\n\n");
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

impl Field {
    fn row(&self) -> String {
        let names = self.names().map(|name| format!("`{name}`")).join(", ");
        let status = self.explain().unwrap_or_else(|| "Honoured.".into());
        format!("| {names} | {} | {status} |", self.shape.name())
    }

    /// What becomes of the field, unless it is simply honoured.
    pub(super) fn explain(&self) -> Option<String> {
        let unless = self.accepted.iter().map(|value| format!(" unless `{value}`")).join("");
        Some(match self.status {
            Status::Honoured | Status::Bookkeeping => return None,
            Status::Flag(name) | Status::RepeatedFlag(name) => format!("Becomes `--{name}`."),
            Status::Config("") => "Goes into the configuration file.".into(),
            Status::Config(key) => format!("Goes into the configuration file as `{key}`."),
            Status::Ignored(why) => format!("Ignored{unless}: {why}."),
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
