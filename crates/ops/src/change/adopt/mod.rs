//! `adopt`: a live cluster of kOps' becomes one of kelson's, with a way back.
//!
//! Until the commit, kelson changes no more of the account than its machines need: it adds
//! interfaces, rules and policies, puts new versions on the launch templates, and makes the control
//! plane's groups anew. Only the goal and the [`originals`] are stored. Every step follows from the
//! account, so a run that was killed goes on, in either direction.

mod addon;
mod commit;
mod estate;
mod fence;
mod machines;
mod members;
mod objects;
mod originals;
mod preview;
mod revert;

use std::collections::BTreeMap;

use kelson_protocol::{ComponentSettings, NodeConfig};
use kelson_store::{AdoptionGoal, State, Store};

pub use self::addon::{Conversion, ConvertAddon};
pub use self::commit::CommitAdoption;
pub(super) use self::commit::unless_members_are_adopted;
use self::machines::{HandOver, Side};
pub use self::preview::AdoptionPlan;
pub use self::revert::RevertAdoption;
use super::operation::{Leased, Operation};
use super::roll::{DrainOptions, RollOptions};
use crate::cluster::{AgentSources, ApiAccess, Claim, OpenCluster, Opener, Reach};
use crate::review::Tolerance;
use crate::{Error, Result, Session};

pub struct AdoptOptions {
    pub tolerance: Tolerance,
    pub agents: AgentSources,
    pub roll: RollOptions,
    /// Whether the API may be down while a cluster's only control-plane node is replaced.
    pub allow_api_pause: bool,
    /// The settings with which the agent would run each of Kubernetes' programs, by their names.
    pub settings_of: fn(&NodeConfig) -> BTreeMap<String, ComponentSettings>,
}

/// Brings the cluster onto kelson's machines, and leaves the way back open.
pub struct Adopt {
    subject: Subject,
    options: AdoptOptions,
}

impl Adopt {
    pub async fn open(
        opener: &Opener,
        name: &str,
        access: ApiAccess,
        options: AdoptOptions,
    ) -> Result<Self> {
        Ok(Self { subject: Subject::open(opener, name, access).await?, options })
    }
}

impl Operation for Adopt {
    type Preview = AdoptionPlan;
    /// Whether the cluster has passed, and so runs on kelson's machines.
    type Outcome = bool;
    const NAME: &'static str = "adopt";
    const DURING_ADOPTION: bool = true;

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.subject.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<AdoptionPlan> {
        if self.subject.is_fenced {
            Box::pin(AdoptionPlan::of_rest(session, self.subject.cluster().await?, &self.options))
                .await
        } else {
            Box::pin(AdoptionPlan::of_whole(session, &self.subject, &self.options)).await
        }
    }

    fn rejection(plan: &AdoptionPlan) -> Option<bool> {
        (!plan.verdict.passed).then_some(false)
    }

    async fn carry_out(&mut self, leased: &Leased, plan: AdoptionPlan) -> Result<bool> {
        if plan.pauses_api && !self.options.allow_api_pause {
            return Err(Error::hinted(
                "the cluster has one control-plane node, so its API is down while that is replaced",
                "pods run on meanwhile; to agree, pass --allow-api-pause",
            ));
        }
        let Some((mut cluster, beginning)) = plan.work else { return Ok(false) };
        match beginning {
            Some(beginning) => Box::pin(fence::begin(leased, &mut cluster, *beginning)).await?,
            None => aim(leased, &mut cluster, AdoptionGoal::Adopt).await?,
        }
        let drain = DrainOptions { cloud_only: false, options: self.options.roll.clone() };
        let hand_over = HandOver::new(leased, &cluster, &drain, Side::Kelson).await?;
        Box::pin(hand_over.add()).await?;
        Box::pin(hand_over.move_machines()).await?;
        Ok(true)
    }
}

/// A cluster that is kOps', or has been until an adoption began.
struct Subject {
    opener: Opener,
    access: ApiAccess,
    store: Store,
    state: State,
    /// Until kOps is fenced out, and once it is let in again, the account is as kOps has made it.
    /// The state then holds only what a killed run has left.
    is_fenced: bool,
}

impl Subject {
    async fn open(opener: &Opener, name: &str, access: ApiAccess) -> Result<Self> {
        let (store, state) = opener.state(name, None).await?;
        let is_kelsons = state.header.adoption.is_none() && store.roster().await?.is_some();
        match fence::stands(&store).await? {
            _ if is_kelsons => {
                let hint = "a committed adoption has no way back; --addon converts kOps' add-ons";
                Err(Error::hinted(format!("{name} is kelson's already"), hint))
            }
            Some(true) if state.header.adoption.is_none() => Err(Error::other(format!(
                "{name} has been adopted, and {} no longer has its state",
                store.location()
            ))),
            None => {
                let hint = "`kelson get clusters` lists those of this state store";
                Err(Error::hinted(format!("kOps has no cluster {name:?}"), hint))
            }
            Some(_) if state.header.adoption == Some(AdoptionGoal::Commit) => Err(Error::hinted(
                format!("the commit of {name} has begun, so there is no way back"),
                format!("finish it with `kelson adopt {name} --commit --yes`"),
            )),
            Some(is_fenced) => Ok(Self { opener: opener.clone(), access, store, state, is_fenced }),
        }
    }

    fn name(&self) -> &str {
        &self.store.location().cluster
    }

    fn claim(&self) -> Claim<'_> {
        Claim { opener: &self.opener, store: &self.store, state: &self.state, reach: Reach::State }
    }

    async fn cluster(&self) -> Result<OpenCluster> {
        let cluster = self.opener.open_stored(self.store.clone(), self.state.clone()).await?;
        Ok(cluster.reached_by(self.access.clone()))
    }
}

async fn aim(leased: &Leased, cluster: &mut OpenCluster, goal: AdoptionGoal) -> Result<()> {
    Ok(leased.state()?.record(&mut cluster.state, |header| header.adoption = Some(goal)).await?)
}
