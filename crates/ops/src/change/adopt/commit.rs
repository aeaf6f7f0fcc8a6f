//! `adopt --commit`: gives up the way back, and leaves an ordinary cluster.

use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kelson_addons::VOLUME_TAG;
use kelson_kops::adoption::refusal;
use kelson_model::Tags;
use kelson_model::kinds::Record;
use kelson_protocol::etcd::{Orders, Ring};
use kelson_protocol::{Role, tags};
use kelson_store::AdoptionGoal;
use kube::api::ListParams;

use super::estate::claim_rules;
use super::objects::{Installed, announcer};
use super::{AdoptionPlan, aim};
use crate::change::converge::{ConvergeOptions, converge};
use crate::change::etcd::{backup, inquire, unless};
use crate::change::hand_over::withdraw_keys;
use crate::change::operation::{Leased, Operation};
use crate::change::roll::{RollOptions, await_ready, roll};
use crate::change::waiting::expect;
use crate::cluster::{AgentSources, Claim, Kubernetes, OpenCluster};
use crate::error::RUN_AGAIN;
use crate::inspect::{AdoptionStage, AdoptionStatus, EtcdStatus, damage};
use crate::review::{Review, Tolerance};
use crate::{Error, Event, Result, Session};

/// The add-ons that only kOps' machines need, by the start of their names.
const RETIRED: [&str; 2] = ["dns-controller.", "kops-controller."];
const PATIENCE: Duration = Duration::from_mins(5);

pub struct CommitAdoption {
    pub cluster: OpenCluster,
    pub tolerance: Tolerance,
    pub roll: RollOptions,
}

impl Operation for CommitAdoption {
    type Preview = AdoptionPlan;
    /// Whether the cluster has passed, and so is committed.
    type Outcome = bool;
    const NAME: &'static str = "adopt --commit";
    const DURING_ADOPTION: bool = true;

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<AdoptionPlan> {
        let (cluster, name) = (&self.cluster, &self.cluster.spec.name);
        let status = AdoptionStatus::of(cluster, &cluster.fleet().await?)
            .ok_or_else(|| Error::other(format!("{name} has no adoption to commit")))?;
        let agents = AgentSources::default();
        let (mut plan, review) =
            Box::pin(AdoptionPlan::of(session, cluster, &self.tolerance, &agents, &[])).await?;
        let refusals = match status.stage {
            AdoptionStage::Committing => Vec::new(),
            AdoptionStage::Uncommitted => {
                let users = cluster.connect().await?.dns_controllers_users().await?;
                kelson_kops::adoption::harm(&review.plan).chain(users).collect()
            }
            _ => vec![refusal(
                format!("the adoption is unfinished: {status}"),
                format!("run `kelson adopt {name} --yes` first"),
            )],
        };
        plan.verdict.add(&self.tolerance, refusals);
        Ok(AdoptionPlan { status: Some(status), ..plan })
    }

    fn rejection(plan: &AdoptionPlan) -> Option<bool> {
        (!plan.verdict.passed).then_some(false)
    }

    async fn carry_out(&mut self, leased: &Leased, _: AdoptionPlan) -> Result<bool> {
        let Self { cluster, roll: options, .. } = self;
        let kubernetes = cluster.connect().await?;
        if cluster.state.header.adoption == Some(AdoptionGoal::Adopt) {
            await_ready(leased, cluster, &kubernetes, options, 0).await?;
            Box::pin(verified_backup(leased, cluster)).await?;
            aim(leased, cluster, AdoptionGoal::Commit).await?;
            leased.emit(Event::Happened("From here on there is no way back to kOps"));
        }
        if cluster.state.is_being_adopted() {
            Box::pin(release_members(leased, cluster)).await?;
            Box::pin(retire_controllers(leased, cluster, &kubernetes)).await?;
            Box::pin(tag_disks(leased, cluster, &kubernetes)).await?;
            Box::pin(mark(leased, cluster)).await?;
            let review = cluster.review_unchecked(leased).await?;
            Box::pin(converge(leased, cluster, review, None, &ConvergeOptions::default())).await?;
        }
        Box::pin(roll(leased, cluster, Some(&kubernetes), options)).await?;
        // A roll does this only if it has replaced a machine, and a killed run may have done that.
        Box::pin(withdraw_keys(leased, cluster)).await?;
        leased.interruptible(kubernetes.rewrite_secrets()).await??;
        Box::pin(verified_backup(leased, cluster)).await?;
        leased.state()?.set_object(&cluster.store.location().originals(), None).await?;
        leased.state()?.record(&mut cluster.state, |header| header.adoption = None).await?;
        Ok(true)
    }
}

/// Fails while a commit has control-plane nodes left to replace, since those heed no restore.
pub(crate) async fn unless_members_are_adopted(cluster: &OpenCluster) -> Result<()> {
    if cluster.state.header.adoption.is_none() {
        return Ok(());
    }
    let (fleet, name) = (cluster.fleet().await?, &cluster.spec.name);
    let is_member =
        |group: &str| cluster.spec.groups_of(Role::ControlPlane).any(|it| *it.name == group);
    let mut outdated = fleet.machines.iter().filter(|it| it.outdated && !it.is_ending());
    outdated.find(|it| is_member(&it.group)).map_or(Ok(()), |machine| {
        Err(Error::hinted(
            format!("{} is from before the adoption's commit, and would take no part", machine.id),
            format!("replace it first: `kelson rolling-update cluster {name} --role control-plane --cloudonly --yes`"),
        ))
    })
}

async fn verified_backup(leased: &Leased, cluster: &OpenCluster) -> Result<()> {
    let store = &cluster.store;
    for backup in leased.interruptible(backup(leased, cluster)).await?? {
        let (etcd, name) = (&backup.etcd, backup.name());
        let slot = store.backup_index(etcd).await?.newest(Ring::Manual);
        let slot = slot.ok_or_else(|| Error::hinted(format!("{name} is not listed"), RUN_AGAIN))?;
        if let Some(why) =
            leased.interruptible(damage(store, &store.slot(etcd, slot), &backup)).await??
        {
            return Err(Error::hinted(
                format!("{name} of etcd {etcd} is damaged: {why}"),
                RUN_AGAIN,
            ));
        }
    }
    Ok(())
}

/// Has each member take its volume and its peer URL from etcd-manager, so that an ordinary
/// successor finds what it expects.
async fn release_members(leased: &Leased, cluster: &OpenCluster) -> Result<()> {
    let judge = async |status: &EtcdStatus| {
        let members =
            status.etcd.iter().flat_map(|etcd| etcd.members.iter().map(|it| (&etcd.name, it)));
        let behind =
            members.filter(|(_, it)| !it.state.votes() || it.view.iter().any(|it| it.revertible));
        Ok(unless(
            behind.map(|(etcd, it)| format!("the member {it} of etcd {etcd} has not committed")),
        ))
    };
    let order = |orders: &mut Orders| orders.committed = true;
    let waited = inquire(leased, &cluster.store, order, PATIENCE, judge).await?;
    waited.map_err(|why| Error::hinted(why, RUN_AGAIN))
}

async fn retire_controllers(
    leased: &Leased,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
) -> Result<()> {
    for start in RETIRED {
        if let Some(Installed { addon, objects }) = Installed::read(&cluster.store, start).await? {
            kubernetes.delete_all(&objects).await?;
            kubernetes.remove_mark(&addon).await?;
        }
    }
    // It would delete the API's records with the pods that announce them.
    let has_stopped = async || {
        let own = ListParams::default()
            .labels("k8s-app=dns-controller")
            .fields("metadata.namespace=kube-system");
        Ok(kubernetes.list::<Pod>(own, |_| true).await?.is_empty())
    };
    expect(leased, "dns-controller to stop", PATIENCE, has_stopped).await?;
    kubernetes.delete_all(&[announcer()]).await
}

/// Gives the persistent volumes and snapshots that kOps' policy let the EBS driver use the tag that
/// kelson's asks for.
async fn tag_disks(leased: &Leased, cluster: &OpenCluster, kubernetes: &Kubernetes) -> Result<()> {
    let (cloud, name) = (&cluster.cloud, &cluster.spec.name);
    let (named, owned) = (kubernetes.disks().await?, cloud.disks_of(name).await?);
    let ids = named.iter().map(|(id, _)| id.as_str()).filter(|id| owned.contains(*id)).unique();
    leased
        .tag_all(cloud, &ids.collect_vec(), &[(VOLUME_TAG.to_owned(), name.to_string())].into())
        .await
}

/// Marks the rules and the records as kelson's. A plan does that only to those that it makes.
async fn mark(leased: &Leased, cluster: &OpenCluster) -> Result<()> {
    let Review { draft, mut inventory, plan, .. } = cluster.review_unchecked(leased).await?;
    let (cloud, name) = (&cluster.cloud, &*cluster.spec.name);
    for rule in claim_rules(&mut inventory, &draft.model, &plan.known) {
        let marks = Tags::from([
            (tags::RESOURCE.to_owned(), rule.name.clone()),
            (tags::CLUSTER_ID.to_owned(), draft.model.cluster_id.clone()),
            (tags::CLUSTER.to_owned(), name.clone()),
            (tags::ownership(name), tags::OWNED.to_owned()),
        ]);
        leased.tag_all(cloud, &[rule.id()], &marks).await?;
    }
    for (_, record) in
        inventory.all::<Record>().filter(|(it, _)| it.owner == kelson_model::Owner::Kelson)
    {
        leased.mark_record(cloud, record, name).await?;
    }
    Ok(())
}
