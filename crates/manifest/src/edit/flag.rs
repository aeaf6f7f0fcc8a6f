//! Parts the value of one `--set` into its assignments.

use crate::fields::internal;

/// kOps reads a `--set` as a line of CSV. Here a comma starts an assignment only before a path, so
/// that a list needs no quotes; one that has them loses them.
pub(super) fn assignments(flag: &str) -> Vec<String> {
    let is_before_path = |comma: &usize| {
        let rest = internal::without_kind(flag[comma + 1..].trim_start_matches('"'));
        let path = rest.split(['=', ',', '"']).next().unwrap_or_default();
        (path.starts_with("spec.") || path.starts_with("metadata."))
            && rest[path.len()..].starts_with('=')
    };
    let ends = flag.match_indices(',').map(|(comma, _)| comma).filter(is_before_path);
    let mut start = 0;
    let parts =
        ends.chain([flag.len()]).map(|end| &flag[std::mem::replace(&mut start, end + 1)..end]);
    let unquoted = |part: &str| {
        let inside = part.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        inside.map_or_else(|| part.to_owned(), |inside| inside.replace("\"\"", "\""))
    };
    parts.map(unquoted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_parts_assignments_and_not_values() {
        assert_eq!(assignments("spec.a=1,2,cluster.spec.b=3"), ["spec.a=1,2", "cluster.spec.b=3"]);
        assert_eq!(assignments(r#""spec.a=""x"",y","spec.b=3""#), [r#"spec.a="x",y"#, "spec.b=3"]);
        assert_eq!(assignments(r#"spec.a=["x","spec.b"]"#), [r#"spec.a=["x","spec.b"]"#]);
    }
}
