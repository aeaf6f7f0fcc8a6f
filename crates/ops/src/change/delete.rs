//! `delete cluster`: removes all that a cluster owns.
//!
//! Kubernetes goes on making load balancers and volumes until its machines are gone, so one pass
//! is not enough: the account is swept again until nothing is left.

use std::time::Duration;

use itertools::Itertools;
use kelson_aws::{Cloud, Options};
use kelson_model::{Manager, Model, Plan};
use kelson_store::{Backups, State, Store};
use tokio::time::{Instant, sleep};

use super::operation::{Leased, Operation};
use crate::cluster::Opener;
use crate::error::RUN_AGAIN;
use crate::{Error, Event, InvalidManifest, Result, Session};

#[derive(Clone, Debug)]
pub struct DeleteOptions {
    pub extent: Extent,
    /// The region to look in, if there is no manifest to tell.
    pub region: Option<String>,
    pub backups: Backups,
    /// When to give up.
    pub wait: Option<Duration>,
    /// The longest pause between two passes.
    pub interval: Duration,
    /// How many passes in a row may remove nothing.
    pub count: Option<u32>,
}

impl Default for DeleteOptions {
    fn default() -> Self {
        Self {
            extent: Extent::Whole,
            region: None,
            backups: Backups::Keep,
            wait: Some(Duration::from_mins(10)),
            interval: Duration::from_secs(10),
            count: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The state, keys included. What is in the account stays.
    State,
    /// What has the cluster's tags. No state is used.
    Account,
}

pub struct DeleteCluster {
    opener: Opener,
    name: String,
    options: DeleteOptions,
    state: Option<(Store, State)>,
    /// The account to sweep, with the cluster's model if its manifest is known.
    account: Option<(Cloud, Option<Model>)>,
}

impl DeleteCluster {
    /// Finds what there is of the cluster `name`, and refuses one that is protected.
    pub async fn new(opener: &Opener, name: String, options: DeleteOptions) -> Result<Self> {
        let state = match options.extent {
            Extent::Account => None,
            Extent::Whole | Extent::State => Some(opener.state(&name, None).await?),
        };
        let mut deletion = Self { opener: opener.clone(), name, options, state, account: None };
        deletion.account = deletion.find_account().await?;
        Ok(deletion)
    }

    async fn find_account(&self) -> Result<Option<(Cloud, Option<Model>)>> {
        let DeleteOptions { extent, region, backups, .. } = &self.options;
        let by_tags =
            async || Ok(Some((Cloud::new(&self.opener.aws(region.as_deref()).await?), None)));
        let Some((store, state)) = &self.state else { return by_tags().await };
        if state.manifest.is_none()
            && *backups == Backups::Delete
            && !store.bucket().list(&store.location().backups()).await?.is_empty()
        {
            // The backups are all that a deleted cluster has left.
            return Ok(None);
        }
        let protected = || {
            let message = format!("{} has the annotation kelson/protect", self.name);
            Error::hinted(message, "remove the annotation with `kelson edit cluster` first")
        };
        match self.opener.open_stored(store.clone(), state.clone()).await {
            Ok(cluster) if cluster.spec.protected => Err(protected()),
            Err(Error::InvalidManifest(manifest)) if may_be_protected(&manifest) => {
                Err(protected())
            }
            Ok(_) | Err(Error::InvalidManifest(_)) if *extent == Extent::State => Ok(None),
            Ok(cluster) => Ok(Some((cluster.cloud.clone(), Some(cluster.model().await?)))),
            Err(Error::InvalidManifest(_)) if region.is_some() => by_tags().await,
            Err(Error::InvalidManifest(_)) => Err(Error::hinted(
                "the stored manifest has errors, so the region is not known",
                "pass --region",
            )),
            Err(error) => Err(error),
        }
    }

    /// The plan that removes what the account has of the cluster now.
    async fn sweep(&self, session: &Session, cloud: &Cloud, model: Option<&Model>) -> Result<Plan> {
        session.emit(Event::Began("Reading the account"));
        let inventory = session.interruptible(cloud.sweep(&self.name, model)).await?;
        if inventory.manager() == Some(Manager::Kops) {
            return Err(Error::ManagedByKops(self.name.clone()));
        }
        if let Some(key) = inventory.of_eks().map(kelson_model::Found::key) {
            return Err(Error::hinted(
                format!(
                    "{key} is of an EKS cluster with the same name, whose resources would be deleted too"
                ),
                "nothing was changed; delete this cluster's resources by hand, or the EKS cluster first",
            ));
        }
        let plan = kelson_model::teardown(&inventory);
        if plan.blockers.is_empty() { Ok(plan) } else { Err(Error::Blocked(plan.blockers)) }
    }

    /// Carries out `plan`, and then whatever further sweeps find, until one finds nothing.
    async fn empty_account(&self, leased: &Leased, mut plan: Plan) -> Result<()> {
        let Some((cloud, model)) = &self.account else { return Ok(()) };
        let DeleteOptions { wait, interval, count, .. } = self.options;
        let (began, mut futile) = (Instant::now(), 0_u32);
        let time_left = || wait.unwrap_or(Duration::MAX).saturating_sub(began.elapsed());
        while !plan.changes.is_empty() {
            let patience = time_left().min(Options::default().patience);
            let options = Options { keep_going: true, patience, ..leased.execution() };
            let mut failure = leased.execute(cloud, &plan, &options).await.err();
            leased.proceed()?;
            failure.take_if(|failure| failure.is_denied()).map_or(Ok(()), Err)?;

            let before = plan.changes.len();
            leased.interruptible(sleep(interval.min(Duration::from_secs(futile.into())))).await?;
            plan = self.sweep(leased, cloud, model.as_ref()).await?;
            futile = if plan.changes.len() < before { 0 } else { futile + 1 };
            let given_up = time_left().is_zero() || count.is_some_and(|count| futile >= count);
            if given_up && !plan.changes.is_empty() {
                let remains = plan.changes.iter().map(|change| &change.key).join(", ");
                let remains = format!("the cluster is not deleted yet; there remain {remains}");
                return Err(failure.unwrap_or_else(|| Error::hinted(remains, RUN_AGAIN)));
            }
            if let Some(failure) = failure.filter(|_| futile <= 1 && !plan.changes.is_empty()) {
                leased.emit(Event::Warning(&format!("{failure}; trying again")));
            }
        }
        Ok(())
    }
}

impl Operation for DeleteCluster {
    /// What goes from the account, unless that is left alone.
    type Preview = Option<Plan>;
    type Outcome = Option<KeptBackups>;
    const NAME: &'static str = "delete cluster";

    fn state(&self) -> Option<(&Store, &State)> {
        self.state.as_ref().map(|(store, state)| (store, state))
    }

    async fn prepare(&self, session: &Session) -> Result<Option<Plan>> {
        let Some((cloud, model)) = &self.account else { return Ok(None) };
        self.sweep(session, cloud, model.as_ref()).await.map(Some)
    }

    async fn carry_out(&mut self, leased: &Leased, plan: Option<Plan>) -> Result<Self::Outcome> {
        self.empty_account(leased, plan.unwrap_or_default()).await?;
        let mut kept = None;
        if let Some((store, _)) = &self.state {
            let files = leased.state()?.clear(self.options.backups).await?;
            let folder = store.bucket().url(&store.location().backups());
            kept = (files > 0).then_some(KeptBackups { files, folder });
        }
        if let Err(error) = self.opener.forget(leased, &self.name) {
            leased.emit(Event::Warning(&error.in_short()));
        }
        Ok(kept)
    }
}

pub struct KeptBackups {
    pub files: usize,
    pub folder: String,
}

/// Whether a manifest with errors mentions the protection. Its text decides, since a document
/// that cannot be parsed has no annotations to read.
fn may_be_protected(manifest: &InvalidManifest) -> bool {
    manifest.sources.files().iter().any(|file| file.text.contains("kelson/protect"))
}
