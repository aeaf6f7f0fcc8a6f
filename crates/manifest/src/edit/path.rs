//! Reads a path such as `spec.subnets[0].cidr`.

use super::error::EditError;
use crate::fields::{Field, Shape, Status};
use crate::yaml::{excerpt, nearest};

#[derive(Clone, Debug)]
pub(super) enum PathStep {
    Key(String),
    Index(usize),
    /// `[*]`
    Each,
}

/// What may stand between two names.
const SEPARATORS: [char; 2] = ['.', '/'];

/// The steps of `path` in the file's own spelling, and the shape at their end.
pub(super) fn resolve(path: &str, document: Shape) -> Result<(Vec<PathStep>, Shape), EditError> {
    let fail = |reason: String| EditError::Path { path: excerpt(path), reason };
    let (mut steps, mut shape, mut rest) = (Vec::new(), document, path);
    let mut has_free_keys = false;
    while !rest.is_empty() {
        if let Some((index, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
            shape = match shape {
                Shape::List(item) => *item,
                Shape::Any => Shape::Any,
                _ => return Err(fail("only a list has an index".into())),
            };
            steps.push(match index {
                "*" => PathStep::Each,
                _ => PathStep::Index(
                    index.parse().map_err(|_| fail("an index is a number or `*`".into()))?,
                ),
            });
            rest = after.trim_start_matches(SEPARATORS);
            continue;
        }
        // The key of a label or an annotation has dots of its own.
        let end = rest.find(['.', '/', '[']).filter(|_| !has_free_keys);
        let (name, after) = rest.split_at(end.unwrap_or(rest.len()));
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
        if !after.is_empty() && shape.field(key).is_some_and(|it| !it.accepted.is_empty()) {
            let below = excerpt(after.trim_start_matches(SEPARATORS));
            return Err(fail(format!("kelson knows no field {below} below `{key}`")));
        }
        steps.push(PathStep::Key(key.to_owned()));
        has_free_keys = shape.field(key).is_some_and(|field| {
            matches!(field.shape, Shape::Map(_)) || field.status == Status::Bookkeeping
        });
        (shape, rest) = (shape.below(key), after.trim_start_matches(SEPARATORS));
    }
    if steps.is_empty() { Err(fail("it is empty".into())) } else { Ok((steps, shape)) }
}
