//! The commands that only read, for a cluster of kelson's or one that stays on kOps.
//!
//! Whatever opens a stored cluster refuses one of kOps'. Only here is that refusal taken up.

mod manifests;

use kelson_iam::policy::Policy;
use kelson_manifest::{Cluster, Sources};
use kelson_protocol::pki::Rotation;

pub use self::manifests::ShownManifest;
use crate::cluster::{
    AgentSources, ApiAccess, ManifestSource, OpenCluster, Opener, UNNAMED_BUCKET,
};
use crate::inspect::{
    self, ClusterStatus, EtcdStatus, Keypair, ListedInstance, Validation, WaitOptions,
};
use crate::kops::KopsCluster;
use crate::review::{self, Checked, Cost, Effort, ReviewOptions};
use crate::{Diagnosis, Error, Event, Result, Session};

/// A cluster to look at.
pub struct View(Kind);

enum Kind {
    Own(Box<OpenCluster>),
    Kops(Box<KopsCluster>),
}

impl View {
    pub async fn open(opener: &Opener, source: ManifestSource, access: ApiAccess) -> Result<Self> {
        Ok(Self(match opener.open(source).await {
            Err(Error::ManagedByKops(name)) => {
                Kind::Kops(KopsCluster::open(opener, &name, access).await?.into())
            }
            own => Kind::Own(own?.reached_by(access).into()),
        }))
    }

    pub fn spec(&self) -> &Cluster {
        match &self.0 {
            Kind::Own(cluster) => &cluster.spec,
            Kind::Kops(cluster) => &cluster.stored.cluster,
        }
    }

    /// The texts that findings point into.
    pub fn sources(&self) -> Sources {
        match &self.0 {
            Kind::Own(cluster) => cluster.sources.clone(),
            Kind::Kops(cluster) => cluster.stored.sources(),
        }
    }

    pub async fn status(&self, session: &Session) -> ClusterStatus {
        match &self.0 {
            Kind::Own(cluster) => ClusterStatus::of(session, cluster).await,
            Kind::Kops(cluster) => cluster.status(session).await,
        }
    }

    pub async fn diagnose(&self, session: &Session, instance: Option<&str>) -> Result<Diagnosis> {
        match &self.0 {
            Kind::Own(cluster) => {
                inspect::diagnose(session, cluster, &cluster.connect().await?, instance).await
            }
            Kind::Kops(cluster) => cluster.diagnose(session, instance).await,
        }
    }

    pub async fn validate(
        &self,
        session: &Session,
        options: WaitOptions,
    ) -> Result<(Validation, EtcdStatus)> {
        match &self.0 {
            Kind::Own(cluster) => inspect::validate_cluster(session, cluster, options).await,
            Kind::Kops(cluster) => cluster.validate(session, options).await,
        }
    }

    /// This reads no private key, so the Nodes are known only through the kubeconfig.
    pub async fn instances(&self, session: &Session) -> Result<Vec<ListedInstance>> {
        match &self.0 {
            Kind::Own(cluster) => {
                let kubernetes = cluster.connect_as_user().await.inspect_err(|_| {
                    session.emit(Event::Warning(
                        "the Nodes are left out, since the kubeconfig has no way to them; \
                         `kelson export kubeconfig` adds one",
                    ));
                });
                inspect::instances(session, cluster, kubernetes.ok().as_ref()).await
            }
            Kind::Kops(cluster) => cluster.instances(session).await,
        }
    }

    /// The long-lived keys, and the rotation that kelson has under way.
    pub fn keypairs(&self) -> Result<(Vec<Keypair>, Option<Rotation>)> {
        match &self.0 {
            Kind::Own(cluster) => {
                cluster.public_keys().map(|it| (inspect::keypairs(it), it.rotation))
            }
            Kind::Kops(cluster) => Ok((cluster.keypairs(), None)),
        }
    }
}

/// Checks a cluster. With `offline`, it checks only what needs no account.
pub async fn check(
    session: &Session,
    opener: &Opener,
    source: ManifestSource,
    options: &ReviewOptions,
    offline: bool,
) -> Result<Checked> {
    let checked = match review::check(session, opener, source, options, offline).await {
        Err(Error::ManagedByKops(name)) => {
            let check = async {
                open(opener, &name).await?.check(session, &options.tolerance, offline).await
            };
            check.await
        }
        checked => checked,
    };
    match checked {
        Err(Error::InvalidManifest(manifest)) => {
            Ok(Checked { verdict: options.tolerance.judge_invalid(*manifest), evidence: None })
        }
        checked => checked,
    }
}

/// What a cluster costs in a month.
pub async fn cost(
    session: &Session,
    opener: &Opener,
    source: ManifestSource,
    effort: Effort,
) -> Result<Cost> {
    match review::cost(session, opener, source, effort).await {
        Err(Error::ManagedByKops(name)) => open(opener, &name).await?.cost(session, effort).await,
        cost => cost,
    }
}

/// The operator's least policy, in documents that IAM takes as managed policies. With `read_only`
/// it is for the commands that change nothing, which are all that a cluster of kOps' has.
pub async fn policy(
    session: &Session,
    opener: &Opener,
    source: ManifestSource,
    read_only: bool,
) -> Result<Vec<Policy>> {
    let model = match opener.draft_offline(source, &AgentSources::default()).await {
        Err(Error::ManagedByKops(name)) if read_only => {
            return Ok(open(opener, &name).await?.read_only_policy());
        }
        Err(refusal @ Error::ManagedByKops(_)) => {
            return Err(Error::hinted(refusal, "pass --read-only for the rights that this takes"));
        }
        offline => offline?.draft.model,
    };
    if model.state.bucket == UNNAMED_BUCKET {
        let warning =
            format!("no state store is named, so the policy has {UNNAMED_BUCKET} for its bucket");
        session.emit(Event::Warning(&warning));
    }
    Ok(review::operator_policy(&model, read_only))
}

async fn open(opener: &Opener, name: &str) -> Result<KopsCluster> {
    KopsCluster::open(opener, name, ApiAccess::default()).await
}
