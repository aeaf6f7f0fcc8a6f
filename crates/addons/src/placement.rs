//! Which Nodes add-ons' pods may run on, and how replicas are kept apart.

use kelson_manifest::{Cluster, Group};
use kelson_protocol::Role;
use serde_json::{Value, json};

use crate::declaration::object;

/// The label, and the taint, of control-plane nodes.
pub(crate) const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// The taint of workers that are set aside for add-ons.
pub(crate) const FOR_ADDONS: &str = "CriticalAddonsOnly";
pub(crate) const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub(crate) fn tolerate(key: &str) -> Value {
    json!({"key": key, "operator": "Exists"})
}

/// The tolerations of a pod that can run only on the control plane: any taint, and a cordon.
///
/// Of the tolerations that match a taint, the first counts. So the pod still leaves a dead Node.
pub(crate) fn any_taint() -> Vec<Value> {
    let for_a_while = |key| {
        json!({
            "key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300,
        })
    };
    let unreachable = "node.kubernetes.io/unreachable";
    vec![for_a_while(NOT_READY), for_a_while(unreachable), json!({"operator": "Exists"})]
}

/// The tolerations of a pod that may run on the control plane too, and so outlasts the workers.
pub(crate) fn control_plane_too(cluster: &Cluster) -> Vec<Value> {
    let groups = || cluster.groups_of(Role::Node).filter(|group| *group.max_size > 0);
    if groups().next().is_none() {
        return any_taint();
    }
    let mut tolerations = control_plane_taints(cluster);
    if !groups().any(takes_addons) {
        tolerations.push(tolerate("node.kubernetes.io/unschedulable"));
    }
    tolerations
}

/// The tolerations of the taints that the manifest gives to control-plane nodes.
pub(crate) fn control_plane_taints(cluster: &Cluster) -> Vec<Value> {
    let mut tolerations = vec![tolerate(CONTROL_PLANE), tolerate(FOR_ADDONS)];
    for taint in cluster.groups_of(Role::ControlPlane).flat_map(|group| &group.taints) {
        let toleration =
            json!({"key": taint.key, "value": taint.value.value, "effect": taint.effect});
        if !tolerations.contains(&toleration) {
            tolerations.push(toleration);
        }
    }
    tolerations
}

fn takes_addons(group: &Group) -> bool {
    group.taints.iter().all(|taint| {
        // Cilium and the EBS driver each lift such a taint once they have started.
        let passes = taint.key.ends_with("/agent-not-ready");
        passes || taint.key == FOR_ADDONS || taint.effect == "PreferNoSchedule"
    })
}

/// How many workers that take add-ons the cluster always has.
pub(crate) fn workers(cluster: &Cluster) -> u32 {
    let groups = cluster.groups_of(Role::Node).filter(|group| takes_addons(group));
    groups.map(|group| *group.min_size).fold(0, u32::saturating_add)
}

/// Whether the cluster always has two Nodes for pods that may run on the control plane too.
pub(crate) fn has_two_hosts(cluster: &Cluster) -> bool {
    workers(cluster) > 0 || cluster.groups_of(Role::ControlPlane).count() > 1
}

/// Spreads the pods with `labels` over the Nodes that they tolerate, and if it can over zones.
///
/// Nodes become Ready one by one, and the first would get every replica. So where there will be
/// `two_hosts`, the second replica waits for the second.
pub(crate) fn spread(labels: &Value, two_hosts: bool) -> Value {
    let over = |key, otherwise, min_domains: Option<u32>| {
        json!({
            "maxSkew": 1,
            "minDomains": min_domains,
            "topologyKey": key,
            "whenUnsatisfiable": otherwise,
            "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": labels},
            // A rollout's new pods are spread among themselves.
            "matchLabelKeys": ["pod-template-hash"],
        })
    };
    json!([
        over("topology.kubernetes.io/zone", "ScheduleAnyway", None),
        over("kubernetes.io/hostname", "DoNotSchedule", two_hosts.then_some(2)),
    ])
}

/// The disruption budget of pods that are [`spread`].
///
/// A small cluster has no Node to spare, and a budget would stop its drains for good. It gets one
/// that allows everything, since with none the autoscaler leaves the pods' Nodes alone.
pub(crate) fn budget(cluster: &Cluster, name: &str, labels: &Value) -> Value {
    let has_room = workers(cluster) > 1 || cluster.groups_of(Role::ControlPlane).count() > 2;
    let spec = json!({
        "maxUnavailable": if has_room { "50%" } else { "100%" },
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": labels},
    });
    object("policy/v1", "PodDisruptionBudget", name, json!({"spec": spec}))
}
