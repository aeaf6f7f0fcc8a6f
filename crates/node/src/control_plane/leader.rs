//! The work that one control-plane node does for the whole cluster, and the Lease that says which.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kelson_protocol::assets::Program;
use kelson_protocol::{Arch, NodeConfig};
use kube::api::{Api, ObjectMeta, PostParams};
use tokio::time::{Instant, sleep, timeout_at};

use super::{ClusterAccess, nodes};
use crate::aws::Aws;
use crate::paths::{self, Pem};
use crate::{addons, reconnect};

const LEASE: &str = "kelson-leader";
/// How long a Lease must stand still before another node takes it.
const EXPIRY_SECONDS: u16 = 15;
/// How long a leader goes on without a renewal. It has stopped before another starts.
const TENURE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

/// Stands for election as `instance`, and does the leader's work while it leads. It never returns.
pub(crate) async fn campaign(
    access: &Arc<ClusterAccess>,
    aws: &Aws,
    config: &NodeConfig,
    instance: &str,
) {
    let mut candidate = Candidate {
        leases: Api::namespaced(access.api.clone(), "kube-system"),
        instance,
        seen: None,
    };
    loop {
        if let Some(until) = candidate.claim_before(Instant::now() + TENURE).await {
            tracing::info!("leading");
            tokio::select! {
                () = candidate.hold(until) => tracing::info!("no longer leading"),
                () = lead(access, aws, config) => {}
            }
        }
        sleep(PERIOD).await;
    }
}

/// The leader's work. It is dropped, wherever it stands, when the Lease is lost.
async fn lead(access: &Arc<ClusterAccess>, aws: &Aws, config: &NodeConfig) {
    let helm = config.versions.asset(Program::Helm, Arch::HOST);
    let find_helm = || {
        let (access, helm) = (access.clone(), helm.clone());
        async move { access.install(&helm).await.map(|()| paths::program("helm").into()) }.boxed()
    };
    let kubeconfig = paths::kubeconfig(Pem::ADMIN.0).into();
    tokio::join!(
        reconcile_nodes(access, aws),
        reconnect::send_beacons(aws, &config.cluster),
        addons::run(
            access.api.clone(),
            &access.store,
            access.sealer(),
            &aws.config,
            kubeconfig,
            &find_helm
        )
    );
}

async fn reconcile_nodes(access: &ClusterAccess, aws: &Aws) {
    loop {
        let nodes =
            nodes::reconcile(&access.api, aws, &access.roster()).await.unwrap_or_else(|error| {
                tracing::warn!("cannot reconcile the Nodes: {error:#}");
                0
            });
        // A larger cluster costs more to look at, so it is looked at less often.
        sleep(Duration::from_secs(10 + nodes as u64 / 20)).await;
    }
}

struct Candidate<'a> {
    leases: Api<Lease>,
    instance: &'a str,
    /// The Lease's last version, and since when. Nodes' clocks are never compared.
    seen: Option<(Option<String>, Instant)>,
}

impl Candidate<'_> {
    /// Renews the Lease until that fails for too long.
    async fn hold(&mut self, mut until: Instant) {
        while timeout_at(until, sleep(PERIOD)).await.is_ok() {
            until = self.claim_before(until).await.unwrap_or(until);
        }
    }

    /// Takes or renews the Lease, and says until when this node may then lead.
    async fn claim_before(&mut self, deadline: Instant) -> Option<Instant> {
        let until = Instant::now() + TENURE;
        let claimed = timeout_at(deadline, self.claim()).await.ok()?;
        claimed
            .inspect_err(|error| tracing::debug!("cannot claim the Lease: {error}"))
            .ok()?
            .then_some(until)
    }

    async fn claim(&mut self) -> Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.instance.to_owned()),
            lease_duration_seconds: Some(EXPIRY_SECONDS.into()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let Some(lease) = self.leases.get_opt(LEASE).await? else {
            let metadata = ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() };
            self.leases.create(&PostParams::default(), &Lease { metadata, spec }).await?;
            return Ok(true);
        };
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version.clone(), Instant::now()));
        let ours = lease
            .spec
            .and_then(|spec| spec.holder_identity)
            .is_some_and(|holder| holder == self.instance);
        if !ours && since.elapsed() < Duration::from_secs(EXPIRY_SECONDS.into()) {
            return Ok(false);
        }
        // The version in the metadata makes this fail if another node was quicker.
        self.leases
            .replace(LEASE, &PostParams::default(), &Lease { metadata: lease.metadata, spec })
            .await?;
        Ok(true)
    }
}
