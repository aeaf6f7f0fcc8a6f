//! What would stop Kubernetes or etcd from starting, whatever the account.

mod cgroups;
mod changes;
mod control_plane;
mod documents;
mod etcd;
mod etcd_settings;
mod gates;
mod kubelet;
mod resolv_conf;
mod runtime_config;
mod settings;
mod sysctls;

use kelson_manifest::{Cluster, Cni};
use kelson_protocol::Role;

pub use self::documents::{Flaw, encryption_flaws};
pub(crate) use self::kubelet::{KUBELET_DROP_INS, RESERVATIONS, quantity};
use crate::codes::{INVALID_SETTING, NO_WORKERS};
use crate::image::OperatingSystem;
use crate::outcome::Outcomes;
use crate::world::World;

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    let cluster = world.cluster;
    etcd::check(cluster, out);
    etcd_settings::check(cluster, out);
    gates::check(cluster, out);
    for group in &cluster.groups {
        let system = OperatingSystem::of(world, group);
        control_plane::check(cluster, group, system, out);
        kubelet::check(cluster, group, system, out);
    }
    changes::check(world, out);
    workers(cluster, out);
    if !*cluster.kube_proxy && matches!(*cluster.cni, Cni::Kubenet) {
        let message = "kube-proxy is disabled, and kubenet has nothing else to serve Services, the cluster's DNS among them";
        out.error(
            INVALID_SETTING,
            cluster.kube_proxy.span,
            message,
            "remove kubeProxy.enabled: false",
        );
    }
}

fn workers(cluster: &Cluster, out: &mut Outcomes) {
    let repels = |group: &&kelson_manifest::Group| {
        group
            .taints
            .iter()
            .any(|taint| taint.effect != "PreferNoSchedule" && taint.key != "CriticalAddonsOnly")
    };
    let has_machines = |group: &&kelson_manifest::Group| {
        *group.min_size > 0 || group.karpenter.is_some() && *group.max_size > 0
    };
    let running: Vec<_> = cluster.groups_of(Role::Node).filter(has_machines).collect();
    if running.iter().all(repels) {
        let (why, span) = match running.first() {
            Some(group) => (
                "every worker is tainted",
                group.taints.first().map_or(group.name.span, |taint| taint.span),
            ),
            None => ("no group of the role Node has a minSize above 0", cluster.name.span),
        };
        let message = format!(
            "{why}, so pods without tolerations, such as most add-ons', cannot be scheduled"
        );
        out.warn(
            NO_WORKERS,
            span,
            message,
            "keep one group of untainted workers with a minSize of 1 or more",
        );
    }
}
