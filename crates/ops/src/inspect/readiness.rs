//! Whether a cluster is ready, judged from one look at its machines and its API.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node, NodeCondition, Pod, PodSpec};
use kelson_aws::{Ec2Instance, Fleet};
use kelson_manifest::{Cluster, Group};
use kelson_protocol::addon::{STATUS_KEY, STATUS_LABEL, STATUS_NAMESPACE, State, Status};
use kelson_protocol::{Role, Sha256};
use kube::ResourceExt;
use kube::api::ListParams;

use super::KarpenterObjects;
use crate::cluster::Kubernetes;
use crate::{Error, Health, NodeHealth, Problem, Result};

/// The annotation of a Node that kelson has cordoned. It holds what the cordon overwrote.
pub(crate) const CORDONED: &str = "kelson/cordoned";
/// The name of the add-on, and of its Deployment.
const CORE_DNS: &str = "coredns";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Every control-plane machine has a Node, and etcd is whole. Nothing is asked of the other groups.
    ControlPlane,
    /// Every machine has a Node. No more can be asked before the user installs a pod network.
    Registered,
    /// Nodes, critical pods and add-ons are ready, but for at most this many workers.
    Ready {
        /// kOps' `--max-unready-nodes`.
        spare_workers: usize,
    },
    /// As `Ready`, but a machine of Karpenter's need not have joined. Karpenter starts successors
    /// at once, and only a control-plane node with the next keys lets them in.
    ReadyToRotate { spare_workers: usize },
}

#[derive(Default)]
pub(crate) struct ApiObjects {
    pub(crate) nodes: Vec<Node>,
    /// The critical pods and deployments only.
    pub(crate) pods: Vec<Pod>,
    pub(crate) deployments: Vec<Deployment>,
    pub(crate) addons: Vec<ConfigMap>,
    pub(crate) karpenter: KarpenterObjects,
}

impl ApiObjects {
    pub(crate) async fn of(kubernetes: &Kubernetes, cluster: &Cluster) -> Result<Self> {
        let (objects, addons, karpenter) = tokio::try_join!(
            Self::without_addons(kubernetes),
            addon_statuses(kubernetes),
            Box::pin(KarpenterObjects::of(kubernetes, cluster)),
        )?;
        Ok(Self { addons, karpenter, ..objects })
    }

    pub(crate) async fn without_addons(kubernetes: &Kubernetes) -> Result<Self> {
        let all = ListParams::default;
        let (nodes, pods, deployments) = tokio::try_join!(
            kubernetes.list(all(), |_| true),
            kubernetes.list(all(), |pod: &Pod| is_critical(pod.spec.as_ref())),
            kubernetes.list(all(), |deployment: &Deployment| {
                is_critical(deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()))
            }),
        )?;
        Ok(Self { nodes, pods, deployments, ..Self::default() })
    }
}

pub(super) async fn addon_statuses(kubernetes: &Kubernetes) -> Result<Vec<ConfigMap>> {
    let namespace = format!("metadata.namespace={STATUS_NAMESPACE}");
    kubernetes.list(ListParams::default().labels(STATUS_LABEL).fields(&namespace), |_| true).await
}

impl Health {
    /// All that can be said while the API is silent.
    pub(crate) fn without_api(cluster: &Cluster, fleet: &Fleet, silence: &Error) -> Self {
        let silence = Problem::new("API", &*cluster.name, silence.in_short());
        let shortfalls = cluster.groups.iter().filter_map(|group| shortfall(group, fleet));
        Self { failures: shortfalls.chain([silence]).collect(), nodes: Vec::new() }
    }

    /// `addons` has the digest of each add-on's published document.
    pub(crate) fn judge(
        cluster: &Cluster,
        fleet: &Fleet,
        objects: &ApiObjects,
        addons: &BTreeMap<String, Sha256>,
        goal: Goal,
    ) -> Self {
        let nodes: BTreeMap<_, _> =
            objects.nodes.iter().map(|node| (node.name_any(), node)).collect();
        let (mut health, mut unready_workers) = (Self::default(), Vec::new());
        for group in &cluster.groups {
            let matters = match goal {
                Goal::ControlPlane => group.role == Role::ControlPlane,
                // Karpenter cannot run without a pod network.
                Goal::Registered => group.karpenter.is_none(),
                Goal::Ready { .. } | Goal::ReadyToRotate { .. } => true,
            };
            let pool = objects.karpenter.problem(&group.name);
            health.failures.extend(pool.filter(|_| matters && group.karpenter.is_some()));
            health.failures.extend(shortfall(group, fleet).filter(|_| matters));
            for machine in serving(fleet, group).filter(|_| group.role.is_node()) {
                let node =
                    nodes.get(&machine.id).map(|node| node_health(node, machine, group.role));
                let problem = node_problem(node.as_ref(), machine, group.role, goal);
                if group.role == Role::Node { &mut unready_workers } else { &mut health.failures }
                    .extend(problem.filter(|_| matters));
                health.nodes.extend(node);
            }
        }
        let (Goal::Ready { spare_workers } | Goal::ReadyToRotate { spare_workers }) = goal else {
            health.failures.extend(unready_workers);
            return health;
        };
        let spared = if unready_workers.len() <= spare_workers {
            std::mem::take(&mut unready_workers)
        } else {
            Vec::new()
        };
        let lacks_a_host = !spared.is_empty() || objects.nodes.iter().any(is_cordoned);
        let counts = |pod: &&Pod| {
            let is_excused = spared.iter().any(|worker| Some(&worker.name) == node_of(pod))
                || is_superseded(pod)
                || lacks_a_host && waits_for_its_own_host(pod, &objects.pods);
            !is_excused
        };
        health.failures.extend(unready_workers);
        health.failures.extend(
            addons
                .iter()
                .filter_map(|(name, digest)| addon_problem(name, *digest, &objects.addons)),
        );
        health.failures.extend(dns_problem(cluster, objects, addons));
        health.failures.extend(objects.deployments.iter().filter_map(deployment_problem));
        let running: BTreeSet<_> =
            fleet.machines.iter().filter(|it| is_up(it)).map(|it| &it.id).collect();
        health.failures.extend(objects.pods.iter().filter(counts).filter_map(|pod| {
            match node_of(pod).filter(|node| !running.contains(node)) {
                Some(gone) => stranded(pod, gone),
                None => pod_problem(pod),
            }
        }));
        health
    }
}

/// The machines of `group` that should be Nodes: not those that are leaving, detached or kept warm.
pub(crate) fn serving<'a>(
    fleet: &'a Fleet,
    group: &'a Group,
) -> impl Iterator<Item = &'a Ec2Instance> {
    fleet.machines.iter().filter(|it| it.group == *group.name && it.is_in_service() && is_up(it))
}

fn is_up(machine: &Ec2Instance) -> bool {
    matches!(machine.state.as_str(), "pending" | "running")
}

/// The problem of a group that has fewer machines than it aims for.
pub(super) fn shortfall(group: &Group, fleet: &Fleet) -> Option<Problem> {
    let name = &*group.name;
    let have = serving(fleet, group).count();
    let message = match fleet.groups.iter().find(|scaling| scaling.group == *name) {
        None => format!("InstanceGroup {name:?} is missing from the cloud provider"),
        Some(scaling) => {
            // A control-plane node's group is emptied while the node is replaced.
            let least = if group.role == Role::ControlPlane { *group.min_size } else { 0 };
            let aim = scaling.desired.max(least);
            if have >= aim as usize {
                return None;
            }
            format!("InstanceGroup {name:?} did not have enough nodes {have} vs {aim}")
        }
    };
    Some(Problem::new("InstanceGroup", name, message))
}

/// Whether Auto Scaling has started every machine. No more can be known without the API.
pub(crate) fn has_its_machines(cluster: &Cluster, fleet: &Fleet) -> bool {
    let groups = fleet.groups.iter().filter_map(|it| cluster.group(&it.group));
    groups.filter(|group| group.karpenter.is_none()).all(|group| shortfall(group, fleet).is_none())
        && fleet.machines.iter().all(|machine| machine.state != "pending")
}

pub(crate) fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(super) fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

fn node_health(node: &Node, machine: &Ec2Instance, role: Role) -> NodeHealth {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let condition = |name| conditions.clone().find(|condition| condition.type_ == name);
    let why = |condition: &NodeCondition| {
        condition.message.clone().unwrap_or_else(|| condition.type_.clone())
    };
    let complaint = match (condition("Ready"), condition("NetworkUnavailable")) {
        (None, _) => Some("its kubelet has not reported yet".to_owned()),
        (Some(ready), _) if ready.status != "True" => Some(why(ready)),
        (_, Some(unavailable)) if unavailable.status == "True" => Some(why(unavailable)),
        _ => None,
    };
    NodeHealth {
        name: machine.id.clone(),
        zone: machine.zone.clone(),
        role: role.name(),
        hostname: node.labels().get("kubernetes.io/hostname").unwrap_or(&machine.id).clone(),
        status: condition("Ready").map_or("Unknown", |ready| &ready.status).to_owned(),
        group: machine.group.clone(),
        complaint,
    }
}

fn node_problem(
    node: Option<&NodeHealth>,
    machine: &Ec2Instance,
    role: Role,
    goal: Goal,
) -> Option<Problem> {
    let id = &machine.id;
    let Some(node) = node else {
        let is_excused = machine.karpenter.is_some() && matches!(goal, Goal::ReadyToRotate { .. });
        let message = format!("machine {id:?} has not yet joined cluster");
        return (!is_excused).then(|| Problem::new("Machine", id, message));
    };
    let must_be_ready = matches!(goal, Goal::Ready { .. } | Goal::ReadyToRotate { .. });
    let complaint = node.complaint.as_ref().filter(|_| must_be_ready)?;
    Some(Problem::new(
        "Node",
        id,
        format!("node {id:?} of role {:?} is not ready: {complaint}", role.name()),
    ))
}

/// How far the leader has got with the document that has `digest`.
pub(super) fn addon_state(name: &str, digest: Sha256, statuses: &[ConfigMap]) -> State {
    let status = status_among(statuses, name);
    status.filter(|status| status.digest == digest.to_string()).unwrap_or_default().state
}

pub(crate) async fn addon_status(kubernetes: &Kubernetes, name: &str) -> Result<Status> {
    Ok(status_among(&addon_statuses(kubernetes).await?, name).unwrap_or_default())
}

fn status_among(statuses: &[ConfigMap], name: &str) -> Option<Status> {
    let is_its =
        |record: &&ConfigMap| record.labels().get(STATUS_LABEL).is_some_and(|it| it == name);
    serde_json::from_str(statuses.iter().find(is_its)?.data.as_ref()?.get(STATUS_KEY)?).ok()
}

fn addon_problem(name: &str, digest: Sha256, statuses: &[ConfigMap]) -> Option<Problem> {
    let state = addon_state(name, digest, statuses);
    (state != State::Installed)
        .then(|| Problem::new("Addon", name, format!("add-on {name} {state}")))
}

/// An add-on stays installed whatever becomes of its objects, and no cluster works without this one.
fn dns_problem(
    cluster: &Cluster,
    objects: &ApiObjects,
    addons: &BTreeMap<String, Sha256>,
) -> Option<Problem> {
    let is_wanted = cluster.addons.core_dns.as_ref()?.get("replicas").is_none_or(|it| *it != 0);
    let state = addon_state(CORE_DNS, *addons.get(CORE_DNS)?, &objects.addons);
    let name = format!("kube-system/{CORE_DNS}");
    let fault = match objects.deployments.iter().find(|it| qualified(*it) == name) {
        None => "is missing",
        Some(found) if found.spec.as_ref()?.replicas == Some(0) => "is scaled to zero",
        Some(_) => return None,
    };
    let message = format!("deployment {name:?} {fault}, so the cluster has no DNS");
    (is_wanted && state == State::Installed).then(|| Problem::new("Deployment", name, message))
}

/// Pods that have not been made yet are not pending either, and would be missed.
fn deployment_problem(deployment: &Deployment) -> Option<Problem> {
    let wanted = deployment.spec.as_ref()?.replicas.unwrap_or(1);
    let made = deployment.status.as_ref().and_then(|status| status.replicas).unwrap_or(0);
    let name = qualified(deployment);
    (made < wanted).then(|| {
        Problem::new(
            "Deployment",
            &name,
            format!("deployment {name:?} has {made} of {wanted} pods"),
        )
    })
}

fn node_of(pod: &Pod) -> Option<&String> {
    pod.spec.as_ref()?.node_name.as_ref()
}

/// Whether `pod` is on its way out of a Deployment, which makes its successor without waiting.
fn is_superseded(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
        && pod.owner_references().iter().any(|owner| owner.kind == "ReplicaSet")
}

/// Whether `pod` has no Node because it may not share that of another of its replicas.
fn waits_for_its_own_host(pod: &Pod, all: &[Pod]) -> bool {
    let mut spread = pod.spec.iter().flat_map(|it| it.topology_spread_constraints.iter().flatten());
    let is_placed_replica = |other: &Pod| {
        node_of(other).is_some() && other.owner_references() == pod.owner_references()
    };
    node_of(pod).is_none()
        && spread.any(|constraint| constraint.min_domains.is_some())
        && all.iter().any(is_placed_replica)
}

/// A pod looks ready for a minute after its machine has `gone`, and gets no successor meanwhile. A
/// DaemonSet's needs none.
fn stranded(pod: &Pod, gone: &str) -> Option<Problem> {
    let class = pod.spec.as_ref()?.priority_class_name.as_ref()?;
    let mut owners = pod.owner_references().iter();
    let is_replica = owners.any(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet"));
    let has_ended = matches!(pod.status.as_ref()?.phase.as_deref(), Some("Succeeded" | "Failed"));
    let message = format!("{class} pod {:?} is on {gone}, which is gone", pod.name_any());
    (is_replica && !has_ended).then(|| Problem::new("Pod", qualified(pod), message))
}

fn pod_problem(pod: &Pod) -> Option<Problem> {
    let (class, status) = (pod.spec.as_ref()?.priority_class_name.as_ref()?, pod.status.as_ref()?);
    let containers = status.container_statuses.iter().flatten();
    let waiting = (status.init_container_statuses.iter().flatten().chain(containers.clone()))
        .find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.as_ref());
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .find(|each| each.type_ == "PodScheduled" && each.status == "False");
    let unready: Vec<_> =
        containers.filter(|container| !container.ready).map(|container| &*container.name).collect();
    let state = match status.phase.as_deref() {
        // These have ended, and whatever owns them has made others.
        Some("Succeeded" | "Failed") => return None,
        Some("Running") if unready.is_empty() => return None,
        Some("Running") => format!("is not ready ({})", unready.join(",")),
        Some("Pending") => "is pending".to_owned(),
        _ => "is unknown phase".to_owned(),
    };
    let why = waiting.or(unscheduled.and_then(|condition| condition.message.as_ref()));
    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
    Some(Problem::new(
        "Pod",
        qualified(pod),
        format!("{class} pod {:?} {state}{why}", pod.name_any()),
    ))
}

fn is_critical(spec: Option<&PodSpec>) -> bool {
    let class = spec.and_then(|spec| spec.priority_class_name.as_deref());
    matches!(class, Some("system-cluster-critical" | "system-node-critical"))
}

/// `namespace/name`.
pub(crate) fn qualified(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

#[cfg(test)]
mod tests;
