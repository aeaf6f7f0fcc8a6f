//! The health of a cluster that stays on kOps: its machines, its Nodes and etcd's volumes.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kelson_aws::{Cloud, Ec2Instance, Fleet};
use kelson_check::codes;
use kelson_kops::Console;
use kelson_manifest::{Cluster, Group};
use kelson_model::survey::DeployedVolume;
use kelson_protocol::Role;
use kube::ResourceExt;
use kube::api::ListParams;

use super::KopsCluster;
use crate::inspect::{
    ApiObjects, EtcdStatus, Goal, Keypair, ListedInstance, MemberCondition, MemberHealth, Probe,
    Recheck, Validation, WaitOptions, diagnose_by, validate_by,
};
use crate::{Diagnosis, Event, Health, Problem, Result, Session, Trouble};

/// The `k8s-app` of the static pods that every control-plane node runs.
const STATIC_PODS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

struct KopsProbe<'a> {
    cluster: &'a KopsCluster,
    goal: Goal,
}

impl KopsCluster {
    pub(crate) async fn diagnose(
        &self,
        session: &Session,
        instance: Option<&str>,
    ) -> Result<Diagnosis> {
        let probe = KopsProbe { cluster: self, goal: Goal::Ready { spare_workers: 0 } };
        let (mut diagnosis, targets) =
            tokio::try_join!(diagnose_by(session, &probe, instance), self.unhealthy_targets())?;
        diagnosis.problems.extend(targets);
        Ok(diagnosis)
    }

    /// Waits until the cluster is ready, and then adds what no wait mends in its store.
    pub(crate) async fn validate(
        &self,
        session: &Session,
        options: WaitOptions,
    ) -> Result<(Validation, EtcdStatus)> {
        let probe = KopsProbe { cluster: self, goal: options.goal };
        let mut validation = validate_by(session, &probe, options).await?;
        // A new cluster's store has changed during the wait.
        let now = Self::open(&self.opener, self.stored.name(), self.access.clone()).await?;
        let findings = now.stored.findings(Timestamp::now()).into_iter();
        let lapses = findings.filter(|it| it.is_error() || it.code == codes::BACKUP_STALE);
        let lapses = lapses.map(|it| Problem::new("Store", it.code.name, it.message));
        validation.health.failures.extend(lapses);
        Ok((validation, now.etcd(&now.volumes().await?)))
    }

    /// One look at the machines and the API.
    pub(crate) async fn examine(&self) -> Result<(Fleet, Health)> {
        KopsProbe { cluster: self, goal: Goal::Ready { spare_workers: 0 } }.examine().await
    }

    /// The Nodes are asked for only with the user's own credentials.
    pub(crate) async fn instances(&self, session: &Session) -> Result<Vec<ListedInstance>> {
        let nodes = async {
            let Some(kubernetes) = self.as_user().await else { return Ok(Vec::new()) };
            kubernetes?.list::<Node>(ListParams::default(), |_| true).await
        };
        let (fleet, nodes) = tokio::join!(self.cloud.fleet(self.stored.name()), nodes);
        let nodes = nodes.unwrap_or_else(|silence| {
            session.emit(Event::Warning(&silence.in_short()));
            Vec::new()
        });
        let nodes: BTreeSet<_> = nodes.iter().map(ResourceExt::name_any).collect();
        let standing = |machine: &Ec2Instance| (nodes.contains(&machine.id), machine.outdated);
        Ok(ListedInstance::all(&self.stored.cluster, fleet?, standing))
    }

    pub(crate) fn keypairs(&self) -> Vec<Keypair> {
        let all = self.stored.authorities().into_iter().map(|it| Keypair {
            name: it.keyset,
            id: it.id,
            not_after: Some(it.expires),
            is_primary: it.is_primary,
        });
        all.collect()
    }

    pub(super) async fn objects(&self) -> Result<ApiObjects> {
        ApiObjects::without_addons(self.connect().await?).await
    }

    pub(super) fn health(&self, fleet: &Fleet, objects: &ApiObjects, goal: Goal) -> Health {
        let mut health =
            Health::judge(&self.stored.cluster, fleet, objects, &BTreeMap::new(), goal);
        let placed = objects.pods.iter().filter_map(|pod| {
            Some((pod.spec.as_ref()?.node_name.as_deref()?, pod.labels().get("k8s-app")?.as_str()))
        });
        let placed: BTreeSet<_> = placed.collect();
        let control_plane =
            health.nodes.iter().filter(|node| node.role == Role::ControlPlane.name());
        let lacking = control_plane.map(|node| node.name.as_str()).cartesian_product(STATIC_PODS);
        let lacking = lacking.filter(|it| !placed.contains(it)).map(|(node, pod)| {
            Problem::new("Pod", node, format!("control-plane node {node:?} is missing {pod} pod"))
        });
        health.failures.extend(lacking.collect_vec());
        health
    }

    /// Only the volumes show how etcd-manager's members stand.
    pub(super) fn etcd(&self, volumes: &[DeployedVolume]) -> EtcdStatus {
        EtcdStatus::unreported(self.stored.etcd().into_iter().map(|etcd| {
            let members = etcd.members.iter().map(|(name, group)| {
                let found = etcd.volumes(name, volumes).pop();
                let is_attached = found.is_some_and(|it| it.instance.is_some());
                MemberHealth {
                    name: name.clone(),
                    group: group.clone(),
                    volume: found.map(|it| it.volume.id().to_owned()).unwrap_or_default(),
                    state: if is_attached {
                        MemberCondition::Attached
                    } else {
                        MemberCondition::NoMachine
                    },
                    view: None,
                }
            });
            (etcd.name.clone(), members.collect(), etcd.last_backup)
        }))
    }

    async fn volumes(&self) -> Result<Vec<DeployedVolume>, kelson_aws::Error> {
        self.cloud.observer(self.stored.name()).etcd_volumes(&self.stored.etcd_volumes()).await
    }

    async fn unhealthy_targets(&self) -> Result<Vec<Problem>> {
        let deployed = self.cloud.observer(self.stored.name()).ways_in().await?;
        let listeners =
            self.stored.api_balancer(&deployed).into_iter().flat_map(|it| &it.listeners);
        let listeners = listeners.filter(|listener| !listener.targets.as_str().is_empty());
        let problems = listeners.map(async |listener| {
            let unhealthy = self.cloud.unhealthy_targets(listener.targets.as_str()).await?;
            let problems = unhealthy.into_iter().map(|id| {
                let port = listener.port;
                let message =
                    format!("{id} fails the load balancer's health check for port {port}");
                Problem::new("Target", id, message)
            });
            Ok::<_, kelson_aws::Error>(problems.collect_vec())
        });
        Ok(try_join_all(problems).await?.concat())
    }
}

/// The members whose volume is gone, or is on no machine.
pub(super) fn etcd_problems(status: &EtcdStatus) -> Vec<Problem> {
    let members =
        status.etcd.iter().flat_map(|it| it.members.iter().map(|member| (&it.name, member)));
    let down = members.filter(|(_, member)| member.state != MemberCondition::Attached);
    let problems = down.map(|(etcd, MemberHealth { name, volume, .. })| {
        let why = match volume.as_str() {
            "" => "it has no volume".to_owned(),
            id => format!("no machine has {id} attached"),
        };
        Problem::new("Etcd", etcd, format!("the member {name} of etcd {etcd} is down: {why}"))
    });
    problems.collect()
}

impl Probe for KopsProbe<'_> {
    fn spec(&self) -> &Cluster {
        &self.cluster.stored.cluster
    }

    fn cloud(&self) -> &Cloud {
        &self.cluster.cloud
    }

    fn maker(&self) -> String {
        format!("kops update cluster {}", self.cluster.stored.name())
    }

    async fn examine(&self) -> Result<(Fleet, Health)> {
        let cluster = self.cluster;
        let (fleet, volumes, objects) = tokio::join!(
            cluster.cloud.fleet(cluster.stored.name()),
            cluster.volumes(),
            cluster.objects()
        );
        let fleet = fleet?;
        let mut health = match objects {
            Ok(objects) => cluster.health(&fleet, &objects, self.goal),
            Err(silence) => Health::without_api(self.spec(), &fleet, &silence),
        };
        health.failures.extend(etcd_problems(&cluster.etcd(&volumes?)));
        Ok((fleet, health))
    }

    async fn trouble(
        &self,
        group: &Group,
        machine: &Ec2Instance,
        health: &Health,
    ) -> Option<Trouble> {
        let trouble = |step, source| Trouble::new(group, Some(&machine.id), step, source);
        if let Some(node) = health.node(&machine.id) {
            return Some(Trouble {
                cause: node.complaint.clone(),
                ..trouble(Trouble::NODE, "Kubernetes")
            });
        }
        let has_not_joined =
            health.failures.iter().any(|it| it.kind == "Machine" && it.name == machine.id);
        match Console::of(&self.cloud().console(&machine.id).await.unwrap_or_default()) {
            Console::Downloading(cause) => {
                Some(Trouble { cause, ..trouble(Console::DOWNLOAD, "console") })
            }
            Console::HandedOver => has_not_joined.then(|| trouble(Console::NODEUP, "console")),
            // The console of a machine that has run for long no longer shows its boot.
            Console::Silent => has_not_joined.then(|| trouble(Trouble::LAUNCH, "EC2")),
        }
    }

    async fn recheck(&self) -> Result<Recheck> {
        Ok(Recheck { report: self.cluster.review().await?.report, ..Recheck::default() })
    }
}
