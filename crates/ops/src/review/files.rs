//! What files would take away from the stored manifest by saying nothing of it.

use itertools::Itertools;
use kelson_check::codes::UNDOES_EDIT;
use kelson_manifest::compare::{SettingChange, changed_settings};
use kelson_manifest::{Cluster, Documents, Finding, Kind, Sources};
use kelson_model::Plan;

use crate::cluster::OpenCluster;
use crate::{Error, Result};

const PROTECT: &str = "kelson/protect";

/// A group that has machines, and that a plan deletes only because no file has its document.
#[derive(Debug, thiserror::Error)]
#[error(
    "the files lack the instance group {group}, which has {machines} machine{}",
    if *machines == 1 { "" } else { "s" }
)]
pub struct Omission {
    pub group: String,
    machines: usize,
}

/// Gives the Cluster among `new` the protection of the `stored` one, unless it says otherwise.
pub(crate) fn keep_protection(stored: &Documents, new: &mut Documents) -> Result<()> {
    let protection = |documents: &Documents| {
        let cluster = documents.of(Kind::Cluster).next()?.to_json();
        cluster["metadata"]["annotations"].get(PROTECT).cloned()
    };
    let is_protected = protection(stored).is_some_and(|it| it != "false" && it != false);
    if is_protected
        && protection(new).is_none()
        && let Some(cluster) = new.0.iter_mut().find(|document| document.kind() == Kind::Cluster)
    {
        cluster.set(&format!("metadata.annotations.{PROTECT}=true")).map_err(Error::other)?;
    }
    Ok(())
}

impl OpenCluster {
    /// The text to store in place of the manifest, if the cluster is from files.
    pub(crate) fn manifest_to_store(&self) -> Result<Option<String>> {
        Ok(self.documents_to_store()?.as_ref().map(Documents::to_string))
    }

    pub(super) fn documents_to_store(&self) -> Result<Option<Documents>> {
        let given = Some(&self.sources).filter(|_| self.is_from_files);
        let Some(mut new) = given.and_then(|it| Documents::parse(it).ok()) else { return Ok(None) };
        keep_protection(&self.stored_documents().unwrap_or_default(), &mut new)?;
        self.sources.supplement.pin_release(&mut new).map_err(Error::other)?;
        Ok(Some(new))
    }

    /// A group that the stored manifest lacks too has been removed by name already.
    pub(super) async fn omissions(&self, plan: &Plan) -> Result<Vec<Omission>> {
        let mut groups = plan.deleted_groups().map(|(group, _)| group).collect_vec();
        groups
            .retain(|group| self.spec.group(group).is_none() && group != Cluster::BOOTSTRAP_GROUP);
        if !groups.is_empty()
            && let Some(stored) = self.stored_documents()
        {
            groups.retain(|group| stored.of(Kind::InstanceGroup).any(|it| it.name() == group));
        }
        if groups.is_empty() || !self.is_from_files {
            return Ok(Vec::new());
        }
        let fleet = self.fleet().await?;
        let omission = |group: &String| {
            let running = fleet.machines.iter().filter(|it| it.group == *group && !it.is_ending());
            let wanted =
                fleet.groups.iter().filter(|it| it.group == *group).map(|it| it.desired as usize);
            let machines = wanted.fold(running.count(), usize::max);
            (machines > 0).then(|| Omission { group: group.clone(), machines })
        };
        Ok(groups.iter().filter_map(omission).collect())
    }

    /// What was edited in the store, and differs in the files.
    pub(super) async fn undone_edits(&self) -> Result<Option<Finding>> {
        let Some((stored, given)) = self.stored_documents().zip(self.documents_to_store()?) else {
            return Ok(None);
        };
        let Some(base) = self.store.unedited_manifest().await?.and_then(|text| parse(&text)) else {
            return Ok(None);
        };
        let edits = changed_settings(&base, &stored);
        let mut undone = (changed_settings(&stored, &given).into_iter())
            .filter(|change| edits.iter().any(|edit| edit.overlaps(change)))
            .map(|change| in_words(&change))
            .dedup()
            .peekable();
        Ok(undone.peek().is_some().then(|| {
            let message =
                format!("the files undo edits of the stored manifest: {}", undone.join("; "));
            Finding::warning(UNDOES_EDIT, message)
                .hint("to keep them, copy them from `kelson get all -o yaml`")
        }))
    }

    pub(super) fn stored_documents(&self) -> Option<Documents> {
        parse(&self.state.manifest.as_ref()?.value)
    }
}

pub(super) fn parse(text: &str) -> Option<Documents> {
    Documents::parse(&Sources::single("stored", text)).ok()
}

fn in_words(change: &SettingChange<'_>) -> String {
    let (title, field) = (change.document.title(), &change.field);
    let [from, to] = [&change.from, &change.to].map(|it| it.as_deref().unwrap_or("(unset)"));
    if change.is_removed {
        format!("{title} is removed")
    } else if change.is_added {
        format!("{title} comes back")
    } else if from.contains('\n') || to.contains('\n') {
        format!("{title} {field}")
    } else {
        format!("{title} {field}: {from} -> {to}")
    }
}
