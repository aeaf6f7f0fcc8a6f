//! `upgrade cluster`: moves a cluster to newer programs.
//!
//! A step is a change of the manifest, of the images or of the agent. With a roll, each is applied
//! and rolled like any other before the next is begun.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kelson_model::KindId;
use kelson_protocol::KubernetesVersion;
use kelson_protocol::assets::Versions;

use super::apply::{Applied, ApplyOptions};
use super::bootstrap::tidy_bootstrap_machine;
use super::edit::Edit;
use super::operation::{Leased, Operation};
use super::roll::roll;
use crate::cluster::{AgentSources, Claim, OpenCluster, StoredManifest};
use crate::inspect::{FleetStatus, InstanceStatus};
use crate::review::{
    EtcdVersion, Review, UpgradeStep, etcd_steps, kubernetes_step, next_kubernetes,
};
use crate::{Error, Event, Result, Session};

pub struct Upgrade<'a> {
    pub cluster: OpenCluster,
    /// The release of Kubernetes, if not as far as one upgrade takes it.
    pub kubernetes: Option<KubernetesVersion>,
    /// The release of etcd, if not kelson's own.
    pub etcd: Option<EtcdVersion>,
    pub agents: AgentSources,
    /// Whether the steps are applied and rolled, or only stored.
    pub rolls: bool,
    pub options: ApplyOptions,
    /// Hears of each step as it is begun, with its number and the number of steps.
    pub on_step: &'a dyn Fn(UpgradeStep, usize, usize),
    pub on_review: &'a dyn Fn(&Review) -> Result<()>,
}

pub enum Upgraded {
    Unneeded,
    /// The steps are in the stored manifest, and nothing was applied.
    InManifest,
    Rejected,
    Rendered {
        out: PathBuf,
        is_last: bool,
    },
    Whole {
        replaced: usize,
    },
}

impl Operation for Upgrade<'_> {
    type Preview = Vec<UpgradeStep>;
    type Outcome = Upgraded;
    const NAME: &'static str = "upgrade cluster";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    /// A run that follows one that was killed heads for the same release, and not for the next.
    async fn prepare(&self, session: &Session) -> Result<Vec<UpgradeStep>> {
        let cluster = &self.cluster;
        cluster.unless_paused()?;
        let api = cluster.connect_unless(!self.is_live()).await?;
        let fleet = FleetStatus::lenient(session, cluster, api.as_ref()).await?;
        let Versions { kubernetes, ref etcd, .. } = cluster.spec.versions;
        let is_begun = cluster.store.upgrade().await? == Some(kubernetes);
        let mut running = fleet.machines().filter_map(|it| it.versions.as_ref());
        let target = match self.kubernetes {
            Some(named) => named,
            None if is_begun || running.any(|it| it.kubernetes < kubernetes) => kubernetes,
            None => next_kubernetes(kubernetes),
        };
        let images = Box::pin(self.newer_images()).await?.map(|_| UpgradeStep::Images);
        let edits = etcd_steps(etcd, self.etcd)?.into_iter().chain(images);
        let edits = edits.chain(kubernetes_step(kubernetes, target)?);
        if !self.is_live() {
            return Ok(edits.collect());
        }
        let is_behind = is_begun
            || fleet.machines().any(InstanceStatus::is_stale)
            || has_unapplied_user_data(cluster).await?;
        let pinned = &cluster.state.header;
        let has_other_agent = self.agents.resolve(&cluster.spec, pinned)?.pins != pinned.agents;
        let first = [(is_behind, UpgradeStep::Finish), (has_other_agent, UpgradeStep::Agent)];
        let first = first.into_iter().filter_map(|(is_due, step)| is_due.then_some(step));
        Ok(first.chain(edits).collect())
    }

    async fn carry_out(&mut self, leased: &Leased, steps: Vec<UpgradeStep>) -> Result<Upgraded> {
        let target = match steps.last() {
            None => return Ok(Upgraded::Unneeded),
            Some(UpgradeStep::Kubernetes(_, to)) => *to,
            Some(_) => self.cluster.spec.versions.kubernetes,
        };
        if !self.is_live() {
            for step in steps {
                self.store_step(leased, step).await?;
            }
            return Ok(Upgraded::InManifest);
        }
        // Once the last old machine has been terminated, nothing but this record tells an upgrade
        // that was killed from one that is over, and the step to the next minor cannot be taken back.
        leased.state()?.begin_upgrade(target).await?;
        let upgraded = self.take_steps(leased, &steps).await?;
        if !matches!(upgraded, Upgraded::Rejected) {
            leased.state()?.end_upgrade().await?;
        }
        Ok(upgraded)
    }
}

impl Upgrade<'_> {
    /// Whether there are machines to move.
    fn is_live(&self) -> bool {
        self.cluster.state.is_applied() && self.rolls
    }

    /// The pins that the images would get now, unless they have those already.
    async fn newer_images(&self) -> Result<Option<BTreeMap<String, String>>> {
        let Some(pinned) = self.cluster.state.header.images.as_ref().filter(|it| !it.is_empty())
        else {
            return Ok(None);
        };
        let model = self.cluster.draft_with_newest_images(&AgentSources::default()).await?.model;
        let mut newest = pinned.clone();
        let answered = model.images(&self.cluster.cloud.answers(&model).await.answers);
        newest.extend(answered.into_iter().filter(|(name, _)| pinned.contains_key(name)));
        Ok(Some(newest).filter(|newest| newest != pinned))
    }

    async fn take_steps(&mut self, leased: &Leased, steps: &[UpgradeStep]) -> Result<Upgraded> {
        let (api, mut replaced) = (self.cluster.connect().await?, 0);
        for (&step, number) in steps.iter().zip(1..) {
            (self.on_step)(step, number, steps.len());
            self.store_step(leased, step).await?;
            // The next step replaces every machine anyway.
            if step == UpgradeStep::Images && number < steps.len() {
                continue;
            }
            let Self { cluster, options, agents, .. } = self;
            options.review.agents =
                if step == UpgradeStep::Agent { agents.clone() } else { AgentSources::default() };
            let review = Box::pin(cluster.review(leased, &options.review)).await?;
            (self.on_review)(&review)?;
            match options.make(leased, cluster, review).await? {
                Some(Applied::Rendered(out)) => {
                    return Ok(Upgraded::Rendered { out, is_last: number == steps.len() });
                }
                Some(_) => return Ok(Upgraded::Rejected),
                None => {}
            }
            replaced += roll(leased, cluster, Some(&api), &options.converge.drain.options).await?;
            tidy_bootstrap_machine(leased, cluster, &api).await?;
        }
        Ok(Upgraded::Whole { replaced })
    }

    async fn store_step(&mut self, leased: &Leased, step: UpgradeStep) -> Result<()> {
        if step == UpgradeStep::Images
            && let Some(images) = Box::pin(self.newer_images()).await?
        {
            leased
                .state()?
                .record(&mut self.cluster.state, |header| header.images = Some(images))
                .await?;
        }
        let Some(assignment) = step.assignment() else { return Ok(()) };
        let OpenCluster { opener, store, state, .. } = &self.cluster;
        let stored = StoredManifest::new(opener, store.clone(), state.clone())?;
        let mut document = stored.cluster()?.clone();
        document.set(&assignment).map_err(Error::other)?;
        Edit::put(stored, document).within(leased).await?;
        leased.emit(Event::Happened(&format!(
            "The stored manifest has {assignment}. If you keep it in a file, change that too."
        )));
        self.cluster.reopen().await
    }
}

/// User data names the agent and the configuration, so this is how a step looks that was stored
/// and never applied.
async fn has_unapplied_user_data(cluster: &OpenCluster) -> Result<bool> {
    let plan = cluster.pending().await?;
    let templates = plan.changes.iter().filter(|change| change.key.kind == KindId::LaunchTemplate);
    Ok(templates.flat_map(|change| &change.differences).any(|it| it.field == "user_data"))
}
