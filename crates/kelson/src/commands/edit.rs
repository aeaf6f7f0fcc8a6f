use anyhow::Result;
use kelson_ops::change::Edit;

use super::Status;
use super::editing::{SetArgs, edit_by_hand};
use crate::context::Context;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Change the stored Cluster in $EDITOR, or with --set and --unset
    Cluster {
        /// The cluster
        cluster: Option<String>,
        #[command(flatten)]
        changes: SetArgs,
    },
    /// Change a stored InstanceGroup in $EDITOR, or with --set and --unset
    #[command(visible_alias = "ig", alias = "instancegroups")]
    Instancegroup {
        /// The group
        group: String,
        #[command(flatten)]
        changes: SetArgs,
    },
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<Status> {
        let (cluster, group, changes) = match self {
            Self::Cluster { cluster, changes } => (cluster, None, changes),
            Self::Instancegroup { group, changes } => (None, Some(group), changes),
        };
        let stored = context.manifest(cluster.as_deref()).await?;
        let mut document =
            group.map_or_else(|| stored.cluster(), |name| stored.group(&name))?.clone();
        if changes.is_empty() {
            edit_by_hand(context, stored, &document).await?;
        } else {
            let name = document.name().to_owned();
            changes.apply(&mut document)?;
            anyhow::ensure!(document.name() == name, "{name} cannot be renamed");
            context.run(Edit::put(stored, document)).await?;
        }
        Ok(Status::Success)
    }
}
