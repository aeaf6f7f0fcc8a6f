//! `adopt --revert`: gives the cluster back to kOps, with all that has been written meanwhile.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kelson_check::codes::{ETCD_WOULD_RESET, RESTORE_QUEUED, STATE_DAMAGED, UNSEEN};
use kelson_protocol::join::BOUND_INSTANCE;
use kelson_store::{AdoptionGoal, Backups};
use kube::ResourceExt;
use kube::api::ListParams;

use super::machines::{HandOver, Side};
use super::objects::{announcer, named};
use super::originals::Originals;
use super::{Subject, aim, fence};
use crate::change::operation::{Leased, Operation};
use crate::change::roll::DrainOptions;
use crate::cluster::{ApiAccess, Claim, Kubernetes, OpenCluster, Opener};
use crate::inspect::{AdoptionStatus, CORDONED};
use crate::kops::KopsCluster;
use crate::{Error, Event, Result, Session};

pub struct RevertAdoption {
    subject: Subject,
    drain: DrainOptions,
}

impl RevertAdoption {
    pub async fn open(
        opener: &Opener,
        name: &str,
        access: ApiAccess,
        drain: DrainOptions,
    ) -> Result<Self> {
        Ok(Self { subject: Subject::open(opener, name, access).await?, drain })
    }

    /// Fails if kOps' machines would no longer start, or would throw etcd's data away.
    async fn vet(&self, cluster: &OpenCluster) -> Result<()> {
        let Subject { opener, access, .. } = &self.subject;
        let theirs = KopsCluster::open(opener, self.subject.name(), access.clone()).await?;
        let mut findings = theirs.stored.findings(Timestamp::now()).into_iter();
        let fatal = [ETCD_WOULD_RESET, RESTORE_QUEUED, STATE_DAMAGED, UNSEEN];
        if let Some(finding) = findings.find(|it| fatal.contains(&it.code)) {
            return Err(Error::hinted(finding.message, finding.hint.unwrap_or_default()));
        }
        for (template, version) in Originals::read(cluster).await?.templates {
            if let Some(image) = cluster.cloud.lost_image(&template, version).await? {
                return Err(Error::hinted(
                    format!("kOps' machines were launched from {image}, which is gone"),
                    "have its owner bring it back, or commit the adoption",
                ));
            }
        }
        Ok(())
    }
}

impl Operation for RevertAdoption {
    /// How far the adoption has come, if kOps is fenced out.
    type Preview = Option<AdoptionStatus>;
    type Outcome = ();
    const NAME: &'static str = "adopt --revert";
    const DURING_ADOPTION: bool = true;

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.subject.claim())
    }

    async fn prepare(&self, _: &Session) -> Result<Option<AdoptionStatus>> {
        if !self.subject.is_fenced {
            return Ok(None);
        }
        let cluster = self.subject.cluster().await?;
        Box::pin(self.vet(&cluster)).await?;
        Ok(AdoptionStatus::of(&cluster, &cluster.fleet().await?))
    }

    async fn carry_out(&mut self, leased: &Leased, _: Option<AdoptionStatus>) -> Result<()> {
        let (store, cloud_only) = (&self.subject.store, self.drain.cloud_only);
        if self.subject.is_fenced {
            let mut cluster = self.subject.cluster().await?;
            aim(leased, &mut cluster, AdoptionGoal::Revert).await?;
            let hand_over = HandOver::new(leased, &cluster, &self.drain, Side::Kops).await?;
            Box::pin(hand_over.move_machines()).await?;
            if !cloud_only {
                Box::pin(hand_over.kubernetes.forget_kelson()).await?;
            }
            Box::pin(hand_over.subtract()).await?;
            fence::lift(leased, store, hand_over.originals).await?;
            leased.emit(Event::Happened("Let kOps in again"));
        }
        // Nobody has seen etcd serve, so its backups may be all that is left.
        fence::leave(leased, store, if cloud_only { Backups::Keep } else { Backups::Delete }).await
    }
}

impl Kubernetes {
    /// Removes what the adoption and the agents have made.
    async fn forget_kelson(&self) -> Result<()> {
        let is_cordoned = |node: &Node| node.annotations().contains_key(CORDONED);
        for node in self.list(ListParams::default(), is_cordoned).await? {
            self.uncordon(&node.name_any()).await?;
        }
        let bindings =
            self.list::<ConfigMap>(ListParams::default().labels(BOUND_INSTANCE), |_| true).await?;
        let mut objects = vec![
            announcer(),
            named("coordination.k8s.io/v1", "Lease", "kelson-leader"),
            named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "kelson:kubelet-api"),
        ];
        objects.extend(bindings.iter().map(|it| named("v1", "ConfigMap", &it.name_any())));
        self.delete_all(&objects).await
    }
}
