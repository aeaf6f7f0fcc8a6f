//! The tags by which Kubernetes finds its cluster, subnets, security groups and route table.

use itertools::Itertools;
use kelson_manifest::{Cni, SubnetKind};
use kelson_protocol::{Role, tags};

use crate::codes::KUBERNETES_TAG;
use crate::outcome::Outcomes;
use crate::words::{list, several};
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let addons = &world.cluster.addons;
    if addons.cloud_controller.is_some() || addons.load_balancer_controller.is_some() {
        subnet_roles(world, out);
        security_groups(world, out);
        other_clusters(world, out);
    }
    if addons.cloud_controller.is_some() && matches!(*world.cluster.cni, Cni::Kubenet) {
        pod_routes(world, out);
    }
}

/// With `DisableSubnetTags`, the user tags the subnets for Services' load balancers.
fn subnet_roles(world: &World<'_>, out: &mut Outcomes) {
    if *world.cluster.network.tag_subnets {
        return;
    }
    for (private, key, scheme) in
        [(false, tags::PUBLIC_BALANCERS, "public"), (true, tags::INTERNAL_BALANCERS, "internal")]
    {
        let written = world
            .cluster
            .network
            .subnets
            .iter()
            .filter(|subnet| (*subnet.kind == SubnetKind::Private) == private);
        let existing = written
            .filter_map(|subnet| Some((subnet.id()?, world.network.subnet_named(&subnet.name)?)));
        let untagged: Vec<_> =
            existing.filter(|(_, found)| !found.tags.contains_key(key)).map(|(id, _)| id).collect();
        if let Some(first) = untagged.first() {
            let places = list(untagged.iter().map(|id| world.network.label(id)));
            let message = format!(
                "the tag {key} is missing on {places}, by which Kubernetes finds subnets for {scheme} load balancers"
            );
            let hint = format!(
                "run `aws ec2 create-tags --resources {} --tags Key={key},Value=1`",
                untagged.iter().join(" ")
            );
            out.warn(KUBERNETES_TAG, first.span, message, hint);
        }
    }
}

/// The controllers add their rules to the one security group of a machine that has the cluster's tag.
fn security_groups(world: &World<'_>, out: &mut Outcomes) {
    let key = tags::ownership(&world.cluster.name);
    for group in world.cluster.groups_of(Role::Node) {
        let brought = || group.security_group.iter().chain(&group.additional_security_groups);
        let Some(found) = brought().map(|id| world.network.group(id)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let tagged: Vec<_> = brought()
            .zip(&found)
            .filter(|(_, found)| found.tags.contains_key(&key))
            .map(|(id, _)| id)
            .collect();
        let own = usize::from(group.security_group.is_none());
        let name = &group.name;
        match tagged.last() {
            Some(id) if own + tagged.len() > 1 => {
                let message = format!(
                    "instance group {name} would have more than one security group with the tag {key}, as {id} has it too; Services of type LoadBalancer then fail"
                );
                out.warn(KUBERNETES_TAG, id.span, message, format!("remove that tag from {id}"));
            }
            None if own == 0 && found.len() > 1 => {
                let message = format!(
                    "none of instance group {name}'s {} has the tag {key}; Services of type LoadBalancer then fail",
                    several("security group", brought())
                );
                out.warn(KUBERNETES_TAG, name.span, message, "put that tag on exactly one of them");
            }
            _ => {}
        }
    }
}

fn other_clusters(world: &World<'_>, out: &mut Outcomes) {
    let (own, prefix) = (tags::ownership(&world.cluster.name), tags::ownership(""));
    for (key, value) in world.cluster.groups_of(Role::ControlPlane).flat_map(|group| &group.tags) {
        if key.starts_with(&prefix) && *key != own {
            let message = format!(
                "cloudLabels has {key}, the tag of another cluster; the cloud controller manager exits on a machine with two cluster tags"
            );
            out.error(KUBERNETES_TAG, value.span, message, "remove it");
        }
    }
}

/// The cloud controller writes kubenet's routes into a single table, which it finds by tag.
fn pod_routes(world: &World<'_>, out: &mut Outcomes) {
    let (cluster, network) = (world.cluster, &world.network);
    let nodes = || cluster.groups.iter().filter(|group| group.role.is_node());
    let subnets =
        nodes().flat_map(|group| &group.subnets).filter_map(|name| network.subnet_named(name));
    let tables: Vec<_> = subnets
        .filter_map(|subnet| network.table_of(subnet))
        .map(|table| &table.id)
        .unique()
        .collect();
    let hint = "choose cilium, calico, flannel or amazonvpc";
    if tables.len() > 1 {
        let message = format!(
            "kubenet keeps its routes to pods in one route table, and the machines' subnets use {}",
            list(&tables)
        );
        out.error(KUBERNETES_TAG, cluster.cni.span, message, hint);
    } else if let [table] = tables[..]
        && !network.planned.contains(table)
        && cluster.network.subnets.iter().any(|subnet| subnet.id().is_some())
    {
        let key = tags::ownership(&cluster.name);
        let message = format!(
            "kubenet's routes to pods are written only if route table {table}, and no other, has the tag {key}"
        );
        out.warn(KUBERNETES_TAG, cluster.cni.span, message, format!("see that it has, or {hint}"));
    }
}
