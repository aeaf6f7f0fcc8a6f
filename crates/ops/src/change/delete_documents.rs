//! `delete instancegroup` and `delete -f`: removes documents, and the machines of those that are
//! groups. It makes none of the other changes that may be pending.

use itertools::Itertools;
use kelson_manifest::{Cluster, Documents, Group, Kind, Sources};
use kelson_model::kinds::LaunchTemplate;
use kelson_model::{Action, Change, Found, Key, names};
use kelson_protocol::Role;

use super::edit::Edit;
use super::operation::{Leased, Operation};
use super::roll::{DrainOptions, doomed_groups, doomed_pools};
use crate::cluster::{ApiAccess, Claim, StoredManifest};
use crate::review::Review;
use crate::{Error, Event, Result, Session};

pub struct DeleteDocuments {
    pub stored: StoredManifest,
    pub doomed: Documents,
    pub access: ApiAccess,
    pub drain: DrainOptions,
}

impl Operation for DeleteDocuments {
    /// The groups among the documents, if the manifest describes a whole cluster.
    type Preview = Vec<Group>;
    type Outcome = ();
    const NAME: &'static str = "delete instancegroup";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.stored.claim())
    }

    async fn prepare(&self, _: &Session) -> Result<Vec<Group>> {
        if let Some(unknown) = self.doomed.0.iter().find(|document| !self.stored.has(document)) {
            return Err(Error::other(format!("{} not found", unknown.title())));
        }
        let groups = read(&self.stored.documents).into_iter().flat_map(|cluster| cluster.groups);
        let (going, staying): (Vec<_>, Vec<_>) = groups.partition(|group| {
            self.doomed.of(Kind::InstanceGroup).any(|it| it.name() == *group.name)
        });
        if !going.is_empty() && staying.iter().all(|group| group.role != Role::ControlPlane) {
            return Err(Error::hinted(
                "cannot delete the only control plane instance group",
                "`kelson delete cluster` deletes all",
            ));
        }
        Ok(going)
    }

    async fn carry_out(&mut self, leased: &Leased, groups: Vec<Group>) -> Result<()> {
        let mut rest = self.stored.documents.clone();
        rest.0.retain(|document| self.doomed.position(document).is_none());
        let is_live = self.stored.state.is_applied();
        // The machines go before the document, so that a run that is killed can be run again.
        if is_live && !groups.is_empty() && read(&rest).is_some() {
            match self.remove_machines(leased, &groups).await {
                Err(Error::ManagedByTerraform(_)) => leased
                    .emit(Event::Happened("Its machines go when you render again and apply that.")),
                removed => removed?,
            }
        }
        Edit::remove(self.stored.clone(), &self.doomed).within(leased).await?;
        if is_live {
            leased.emit(Event::Happened(
                "`kelson update cluster --yes` removes whatever else belonged to it.",
            ));
        }
        Ok(())
    }
}

impl DeleteDocuments {
    /// Drains `groups`, and deletes what launches their machines. Under Terraform it drains those
    /// that Karpenter will not, and then fails with [`Error::ManagedByTerraform`].
    async fn remove_machines(&self, leased: &Leased, groups: &[Group]) -> Result<()> {
        let StoredManifest { opener, store, state, .. } = self.stored.clone();
        let mut cluster = opener.open_stored(store, state).await?;
        cluster.access = self.access.clone();
        cluster.spec.groups.retain(|group| groups.iter().all(|it| *it.name != *group.name));

        let Review { mut plan, refusal, .. } = cluster.review_unchecked(leased).await?;
        // The manifest may name another manager than the one that the group has.
        let (of_karpenter, of_auto_scaling) = (doomed_pools(&plan), doomed_groups(&plan));
        let is_pool = |group: &&Group| {
            of_karpenter.contains(&group.name)
                || group.karpenter.is_some() && !of_auto_scaling.contains(&group.name)
        };
        let (pools, others): (Vec<_>, Vec<_>) =
            groups.iter().filter(|group| group.role.is_node()).partition(is_pool);
        let [pools, others] =
            [pools, others].map(|all| all.iter().map(|it| it.name.to_string()).collect_vec());
        if matches!(refusal, None | Some(Error::ManagedByTerraform(_))) {
            self.drain.empty(leased, &mut cluster, &others, false).await?;
        }
        refusal.map_or(Ok(()), Err)?;

        let is_of = |group: &Group, found: &Found| {
            let name = names::scaling_group(&cluster.spec.name, &group.name, group.role);
            found.launcher_of().as_ref() == Some(&group.name)
                || found.key() == Key::of::<LaunchTemplate>(name)
        };
        plan.changes.retain(|Change { action, found, .. }| {
            *action == Action::Delete
                && found.iter().any(|found| groups.iter().any(|group| is_of(group, found)))
        });
        Box::pin(self.drain.remove_pools(leased, &mut cluster, (&mut plan, &pools), false)).await?;
        leased.execute(&cluster.cloud, &plan, &leased.execution()).await.map(drop)
    }
}

fn read(documents: &Documents) -> Option<Cluster> {
    kelson_manifest::read(&Sources::single("stored", documents.to_string())).cluster
}
