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
        Ok(self.set.iter().try_for_each(|flag| document.set_each(flag))?)
    }
}
