//! etcd's quorum, across machines and zones.

use itertools::Itertools;
use kelson_manifest::Cluster;
use kelson_protocol::Role;

use crate::codes::QUORUM;
use crate::outcome::{Outcomes, error_if};
use crate::words::several;

pub(super) fn check(cluster: &Cluster, out: &mut Outcomes) {
    // Every etcd cluster has one member on each of these.
    let nodes: Vec<_> = cluster.groups_of(Role::ControlPlane).collect();
    let (count, quorum) = (nodes.len(), nodes.len() / 2 + 1);
    let span = cluster.etcd.first().map_or(cluster.name.span, |etcd| etcd.name.span);

    let stopped: Vec<_> = nodes.iter().filter(|group| *group.min_size == 0).collect();
    if let Some(first) = stopped.first() {
        let running = count - stopped.len();
        let names = several("control-plane group", stopped.iter().map(|group| &group.name));
        let message = format!(
            "with a minSize of 0 in {names}, only {running} of etcd's {count} members run, and its quorum is {quorum}"
        );
        // A cluster whose every group is at zero has been put to sleep on purpose.
        let asleep = cluster.groups.iter().all(|group| *group.max_size == 0);
        out.add(
            error_if(running < quorum && !asleep),
            QUORUM,
            first.min_size.span,
            message,
            "set minSize and maxSize to 1",
        );
    }
    if count.is_multiple_of(2) {
        let message = format!(
            "etcd has an even number of members, {count}: its quorum is {quorum}, so it survives no more failures than {} would",
            count - 1
        );
        out.warn(QUORUM, span, message, "use an odd number of control-plane groups, such as 3");
    }
    let zones = nodes
        .iter()
        .filter_map(|group| cluster.subnets_of(group).next())
        .map(|subnet| subnet.zone.as_str())
        .counts();
    if let Some((zone, held)) =
        zones.into_iter().sorted().find(|(_, held)| count >= 3 && count - held < quorum)
    {
        let message = format!(
            "{held} of etcd's {count} members are in the same zone, {zone}, so an outage of that one zone loses the quorum"
        );
        out.warn(QUORUM, span, message, "spread the control-plane groups over three zones");
    }
}
