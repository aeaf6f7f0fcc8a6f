//! Sets and removes a document's fields, as kOps' `--set` and `--unset` do.

mod error;
mod flag;
mod patch;
mod path;

pub use self::error::EditError;
use self::patch::{Edit, parse};
use self::path::resolve;
use crate::Document;
use crate::fields::{Shape, internal};
use crate::yaml::{Entry, Node, Yaml, excerpt};

impl Document {
    /// Applies each `PATH=VALUE` of one `--set`.
    pub fn set_each(&mut self, flag: &str) -> Result<(), EditError> {
        flag::assignments(flag).iter().try_for_each(|assignment| self.set(assignment))
    }

    /// Applies `PATH=VALUE`.
    ///
    /// A path is like `spec.etcdClusters[*].etcdMembers[0].volumeSize`. A value for a list is
    /// appended, a value for a map is `KEY=VALUE`, and one in `{}` or `[]` is YAML that replaces
    /// the object or list.
    pub fn set(&mut self, assignment: &str) -> Result<(), EditError> {
        let no_value = || EditError::NoValue(excerpt(assignment));
        let (path, value) = assignment.split_once('=').ok_or_else(no_value)?;
        if value.is_empty() && internal::is_always_there(path) {
            return Ok(());
        }
        let (written, is_negated) = internal::respell(path);
        let (mut steps, shape) = resolve(&written, self.kind().shape())?;
        let is_yaml = value.starts_with(['{', '[']);
        let changes = match shape {
            Shape::List(_) | Shape::Map(_) | Shape::Object(_) | Shape::Any if is_yaml => {
                vec![Edit::Put(parse(value)?.value)]
            }
            Shape::Object(_) if value.is_empty() => vec![Edit::Put(Yaml::Map(Vec::new()))],
            Shape::Map(_) if value.is_empty() => Vec::new(),
            Shape::List(item) => {
                value.split(',').map(|it| Edit::Append(element(it, *item))).collect()
            }
            // The policies by role are maps in kOps, and objects in the tables.
            Shape::Map(_) | Shape::Object(_) => {
                let bare_key = matches!(shape, Shape::Map(_)).then_some((value, ""));
                let (key, value) = value.split_once('=').or(bare_key).ok_or_else(no_value)?;
                let item;
                (steps, item) = resolve(
                    &internal::respell(&format!("{written}.{key}")).0,
                    self.kind().shape(),
                )?;
                vec![Edit::Put(element(value, item))]
            }
            _ => match kelson_text::boolean::parse(value) {
                Some(is_on) if is_negated || matches!(shape, Shape::Boolean) => {
                    vec![Edit::Put(Yaml::Plain((is_on != is_negated).to_string()))]
                }
                None if is_negated => {
                    let reason = "it takes true or false".to_owned();
                    return Err(EditError::Path { path: excerpt(path), reason });
                }
                _ => vec![Edit::Put(scalar(value, shape))],
            },
        };
        changes.iter().try_for_each(|change| self.change(path, &steps, change))
    }

    pub fn unset(&mut self, path: &str) -> Result<(), EditError> {
        let members = internal::members(path, self.kind().shape());
        let whole = members.is_empty().then(|| internal::respell(path).0);
        members.into_iter().map(str::to_owned).chain(whole).try_for_each(|written| {
            let (steps, _) = resolve(&written, self.kind().shape())?;
            self.change(path, &steps, &Edit::Remove)
        })
    }
}

/// An item of a list, or a value of a map, which in kOps may be `NAME=VALUE` or `a,b` too.
fn element(text: &str, shape: Shape) -> Yaml {
    let is_variable = shape.field("name").is_some() && shape.field("value").is_some();
    match (shape, text.split_once('=')) {
        (Shape::List(item), _) => {
            Yaml::List(text.split(',').map(|it| Node::from(scalar(it, *item))).collect())
        }
        (Shape::Object(_), _) if text.is_empty() => Yaml::Map(Vec::new()),
        (_, None) if is_variable => Yaml::Map(vec![Entry::new("name", Yaml::text(text))]),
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
