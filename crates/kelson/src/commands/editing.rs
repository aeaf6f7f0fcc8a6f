//! The two ways in which users change a document: an editor, and `--set`.

use std::io::Write;
use std::process::Command;

use anyhow::{Context as _, Result};
use kelson_manifest::Document;
use kelson_ops::change::Edit;
use kelson_ops::cluster::{StoredManifest, variable};

use crate::context::Context;
use crate::failure::hinted;
use crate::input;

/// Lets the user change `document` in an editor, and stores what they save. That is kept in a file
/// if it cannot be stored.
pub(super) async fn edit_by_hand(
    context: &Context,
    stored: StoredManifest,
    document: &Document,
) -> Result<()> {
    let mut file = tempfile::Builder::new().prefix("kelson-edit-").suffix(".yaml").tempfile()?;
    file.write_all(document.to_string().as_bytes())?;
    let path = file.into_temp_path();
    run_editor(&path)?;
    let written = input::sources(&[path.to_path_buf()])?;
    let outcome = match Edit::saved(stored, document, written) {
        Ok(Some(edit)) => context.run(edit).await,
        Err(error) => Err(error),
        Ok(None) => {
            context.printer.note("Edit cancelled, no changes made.");
            Ok(())
        }
    };
    if outcome.is_err() {
        let kept = path.keep()?;
        context
            .printer
            .note(format_args!("A copy of your changes has been stored to {}", kept.display()));
    }
    Ok(outcome?)
}

fn run_editor(file: &std::path::Path) -> Result<()> {
    let editor = ["KOPS_EDITOR", "KUBE_EDITOR", "EDITOR"].into_iter().find_map(variable);
    let editor = editor.unwrap_or_else(|| "vi".to_owned());
    // As for git, the variable is a shell command, and the file stays one argument.
    let status =
        Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file).status();
    let status = status.with_context(|| format!("cannot run {editor}"))?;
    if status.success() {
        Ok(())
    } else {
        Err(hinted(format!("{editor} failed: {status}"), "set EDITOR, or use --set"))
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct SetArgs {
    /// Set a field, as in spec.kubernetesVersion=1.35.7; a value for a list is appended
    #[arg(long, alias = "override", value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Remove a field
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    unset: Vec<String>,
}

impl SetArgs {
    pub(super) fn is_empty(&self) -> bool {
        self.set.is_empty() && self.unset.is_empty()
    }

    /// Removals come first, so that the two together replace a list.
    pub(super) fn apply(&self, document: &mut Document) -> Result<()> {
        self.unset.iter().try_for_each(|path| document.unset(path))?;
        for assignment in self.set.iter().flat_map(|flag| assignments(flag)) {
            document.set(&assignment)?;
        }
        Ok(())
    }
}

/// kOps reads a `--set` as a line of CSV. Here a comma starts an assignment only before a path, so
/// that a list needs no quotes; one that has them loses them.
fn assignments(flag: &str) -> Vec<String> {
    let is_before_path = |comma: &usize| {
        let rest = flag[comma + 1..].trim_start_matches('"');
        let rest = ["cluster.", "instancegroup."]
            .iter()
            .find_map(|it| rest.strip_prefix(it))
            .unwrap_or(rest);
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
