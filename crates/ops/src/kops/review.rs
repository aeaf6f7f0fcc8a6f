//! The check, the cost and the policy of a cluster that stays on kOps.

use jiff::Timestamp;
use kelson_check::{Report, codes};
use kelson_iam::policy::{Grant, Policy, Statement};
use kelson_kops::Edit;
use kelson_manifest::Finding;
use kelson_model::Model;
use kelson_model::survey::Deployed;

use super::KopsCluster;
use crate::review::{Checked, Cost, Effort, Tolerance, bucket_key, policy_documents};
use crate::{Error, Event, Result, Session};

/// One look at the account, and what follows from it.
pub(crate) struct Review {
    pub(crate) deployed: Deployed,
    pub(super) model: Model,
    pub(crate) report: Report,
    pub(super) edits: Vec<Edit>,
}

impl KopsCluster {
    pub(crate) async fn review(&self) -> Result<Review> {
        let (stored, observer) = (&self.stored, self.cloud.observer(self.stored.name()));
        let deployed =
            observer.deployed(&stored.etcd_volumes()).await.map_err(|it| self.denied(it))?;
        let model = stored.model(&deployed);
        let account = observer.account(&model, &stored.dependencies()).await;
        let report = stored.check(&deployed, &model, &account, Timestamp::now());
        Ok(Review { edits: stored.edits(&deployed, &account), deployed, model, report })
    }

    /// With `offline`, only the store is judged.
    pub(crate) async fn check(
        &self,
        session: &Session,
        tolerance: &Tolerance,
        offline: bool,
    ) -> Result<Checked> {
        let (model, report) = if offline {
            let note =
                Finding::note(codes::OFFLINE, "the account was not read, so no boot was judged");
            let mut report = Report::default();
            report.findings = self.stored.findings(Timestamp::now());
            report.findings.push(note.hint("run the check without --offline too"));
            (self.stored.model(&Deployed::default()), report)
        } else {
            session.emit(Event::Began("Reading the account"));
            let Review { model, report, .. } = self.review().await?;
            (model, report)
        };
        let verdict = tolerance.judge(self.stored.sources(), &[], &report.findings);
        Ok(Checked { verdict, evidence: Some((model, report)) })
    }

    /// What it runs now costs this much.
    pub(crate) async fn cost(&self, session: &Session, effort: Effort) -> Result<Cost> {
        let (stored, observer) = (&self.stored, self.cloud.observer(self.stored.name()));
        let volumes = stored.etcd_volumes();
        let (deployed, fleet) =
            tokio::try_join!(observer.deployed(&volumes), self.cloud.fleet(stored.name()))
                .map_err(|error| self.denied(error))?;
        let loose =
            fleet.machines.iter().filter(|it| !deployed.groups.contains_key(&it.group)).count();
        let left_out = [
            (loose > 0)
                .then(|| format!("{loose} machines outside Auto Scaling groups are left out")),
            stored
                .has_classic_balancer()
                .then(|| "the classic load balancer is left out".to_owned()),
        ];
        left_out.iter().flatten().for_each(|warning| session.emit(Event::Warning(warning)));
        session.emit(Event::Began("Looking up the prices"));
        let usage = stored.usage(&deployed, &fleet.sizes());
        Ok(self.opener.cost_of(&usage, &stored.cluster.region, effort).await)
    }

    /// The rights of all that reads the cluster. It takes only the store to say them.
    pub(crate) fn read_only_policy(&self) -> Vec<Policy> {
        let (stored, state) = (&self.stored, self.store.location());
        let (model, partition) = (stored.model(&Deployed::default()), stored.cluster.partition());
        // Every command first looks for a cluster of kelson's.
        let own = [state.format(), state.manifest()].map(|key| state.arn(&key));
        let objects = stored.readable().into_iter().map(|place| place.arn(partition)).chain(own);
        let mut grants = kelson_aws::observer_policy(&model, &stored.dependencies());
        grants.extend([
            Grant::new(
                "see what the store holds",
                Statement::allow(["s3:ListBucket"], [state.bucket_arn()]),
            ),
            Grant::new(
                "read the store, but for private keys, secrets and backups",
                Statement::allow(["s3:GetObject"], objects),
            ),
            bucket_key(&model, true),
        ]);
        policy_documents(&model, grants)
    }

    fn denied(&self, error: kelson_aws::Error) -> Error {
        let policy =
            format!("`kelson policy --read-only {}` prints the rights", self.stored.name());
        if error.is_denied() { Error::hinted(error, policy) } else { error.into() }
    }
}
