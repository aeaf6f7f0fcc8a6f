//! `apply` and `update cluster`: bring the account in line with a manifest, or write the Terraform
//! that does.

use std::path::PathBuf;
use std::time::Duration;

use super::bootstrap::tidy_bootstrap_machine;
use super::converge::{ConvergeOptions, converge};
use super::operation::{Leased, Operation};
use super::roll::{DrainOptions, roll};
use super::terraform::render;
use crate::cluster::{Claim, KubeconfigOptions, OpenCluster};
use crate::inspect::{Goal, Validation, WaitOptions, await_daemon_sets, validate};
use crate::review::{Review, ReviewOptions, Target};
use crate::{Error, Result, Session};

#[derive(Clone, Debug, Default)]
pub struct ApplyOptions {
    pub review: ReviewOptions,
    pub converge: ConvergeOptions,
    /// The groups that may go with their machines, although only a missing document says so.
    pub delete_groups: Vec<String>,
    /// The folder for the files of [`Target::Terraform`].
    pub out: PathBuf,
}

pub struct Apply {
    pub cluster: OpenCluster,
    pub options: ApplyOptions,
    pub kubeconfig: Option<KubeconfigOptions>,
    /// Whether to replace the machines that the changes have outdated.
    pub roll: bool,
    /// How long to wait for the cluster to be ready. With zero, it is not looked at.
    pub wait: Duration,
}

pub enum Applied {
    /// The review failed, so nothing was changed.
    Rejected,
    Rendered(PathBuf),
    /// The plan was carried out, but its phase leaves the API without an address.
    InPart,
    Whole(Box<AppliedCluster>),
}

pub struct AppliedCluster {
    /// The kubeconfig's path. A failure to write it stops neither the roll nor the wait.
    pub kubeconfig: Option<Result<PathBuf>>,
    pub replaced: Option<usize>,
    pub readiness: Option<(Goal, Validation)>,
}

impl Operation for Apply {
    type Preview = Review;
    type Outcome = Applied;
    const NAME: &'static str = "apply";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<Review> {
        let ReviewOptions { target, scope, .. } = &self.options.review;
        if *target == Target::Terraform && (scope.phase.is_some() || !scope.groups.is_whole()) {
            return Err(Error::hinted(
                "--phase and --instance-group do not go with --target=terraform",
                "use Terraform's own -target",
            ));
        }
        if *target == Target::Terraform {
            self.cluster.unless_paused()?;
        }
        self.cluster.review(session, &self.options.review).await
    }

    fn rejection(review: &Review) -> Option<Applied> {
        (!review.verdict.passed && review.refusal.is_none()).then_some(Applied::Rejected)
    }

    async fn carry_out(&mut self, leased: &Leased, review: Review) -> Result<Applied> {
        if let Some(ended) = self.options.make(leased, &mut self.cluster, review).await? {
            return Ok(ended);
        }
        if self.cluster.address.get().is_none() {
            return Ok(Applied::InPart);
        }
        let mut applied = AppliedCluster { kubeconfig: None, replaced: None, readiness: None };
        // Before the wait, since kubectl is wanted most when the cluster does not become ready.
        if let Some(options) = &self.kubeconfig {
            applied.kubeconfig = Some(self.cluster.export(leased, options).await);
        }
        if self.roll && self.has_machines() {
            let DrainOptions { cloud_only, options } = &self.options.converge.drain;
            let kubernetes = self.cluster.connect_unless(*cloud_only).await?;
            if let Some(kubernetes) = &kubernetes {
                leased
                    .interruptible(Box::pin(await_daemon_sets(&self.cluster, kubernetes)))
                    .await?;
            }
            applied.replaced =
                Some(roll(leased, &self.cluster, kubernetes.as_ref(), options).await?);
        }
        // Removing the bootstrap machine is a write, so for its sake the wait keeps the lease.
        if self.waits() && self.cluster.has_bootstrap_machine().await? {
            applied.readiness = Some(leased.interruptible(self.await_ready(leased)).await??);
            let kubernetes = self.cluster.connect().await?;
            tidy_bootstrap_machine(leased, &mut self.cluster, &kubernetes).await?;
        }
        Ok(Applied::Whole(Box::new(applied)))
    }

    async fn settle(self, session: &Session, mut outcome: Applied) -> Result<Applied> {
        if let Applied::Whole(applied) = &mut outcome
            && applied.readiness.is_none()
            && self.waits()
        {
            applied.readiness = Some(self.await_ready(session).await?);
        }
        Ok(outcome)
    }
}

impl Apply {
    fn has_machines(&self) -> bool {
        self.cluster.opener.environment.conditions().no_machines.is_none()
            && !self.cluster.is_paused()
    }

    fn waits(&self) -> bool {
        !self.wait.is_zero() && self.has_machines()
    }

    async fn await_ready(&self, session: &Session) -> Result<(Goal, Validation)> {
        let options = WaitOptions::for_installation(&self.cluster.spec, self.wait);
        let kubernetes = self.cluster.connect().await?;
        Ok((options.goal, Box::pin(validate(session, &self.cluster, &kubernetes, options)).await?))
    }
}

impl ApplyOptions {
    /// Acts on `review`. It gives an outcome only if the account was left as it is.
    pub(super) async fn make(
        &self,
        leased: &Leased,
        cluster: &mut OpenCluster,
        mut review: Review,
    ) -> Result<Option<Applied>> {
        if !review.passed()? {
            return Ok(Some(Applied::Rejected));
        }
        if let Some(omission) = review.omissions_but(&self.delete_groups).next() {
            let group = &omission.group;
            let hint = format!(
                "put its document back; to delete it, run `kelson delete ig {group}` or pass \
                 --delete-group {group}"
            );
            return Err(Error::hinted(omission.to_string(), hint));
        }
        let manifest = cluster.manifest_to_store()?;
        if self.review.target == Target::Direct {
            Box::pin(converge(leased, cluster, review, manifest, &self.converge)).await?;
            return Ok(None);
        }
        let (scope, allow_data_loss) = (&self.review.scope, self.converge.allow_data_loss);
        render(leased, cluster, review, manifest, scope, &self.out, allow_data_loss).await?;
        Ok(Some(Applied::Rendered(self.out.clone())))
    }
}
