//! The reads behind a status. Each may fail without the others.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use kelson_protocol::addon::State;
use kelson_protocol::pki::PublicKeys;
use kube::ResourceExt;
use tokio::time::timeout;

use super::{Drift, GroupSummary, Observation, PendingChange, Seen};
use crate::cluster::OpenCluster;
use crate::inspect::probe::{Recheck, addon_digests};
use crate::inspect::readiness::addon_state;
use crate::inspect::{
    AdoptionStatus, ApiObjects, CORDONED, EtcdStatus, FleetStatus, Goal, GroupStatus,
    LifecycleState, keypairs,
};
use crate::{Error, Health, Result};

/// How long one part may hold up the others.
const PATIENCE: Duration = Duration::from_mins(1);

impl Observation {
    pub(super) async fn of(cluster: &OpenCluster, keys: &PublicKeys) -> Self {
        let machines = async {
            let api = see(async {
                cluster.unless_paused()?;
                let kubernetes = cluster.connect_as_able().await?;
                Ok::<_, Error>((ApiObjects::of(&kubernetes, &cluster.spec).await?, kubernetes))
            });
            let api = api.await;
            let kubernetes = api.known().map(|(_, kubernetes)| kubernetes);
            let (status, fleet) =
                tokio::join!(see(FleetStatus::of(cluster, kubernetes)), see(cluster.fleet()));
            (api, status, fleet)
        };
        let ((api, status, fleet), digests, etcd, recheck, upgrade, bootstrap_machine, lease) = tokio::join!(
            machines,
            see(addon_digests(cluster)),
            see(EtcdStatus::of(cluster)),
            see(Recheck::of(cluster)),
            see(cluster.store.upgrade()),
            see(cluster.has_bootstrap_machine()),
            see(cluster.store.watch_lease()),
        );
        let failures = api.and_then(|(objects, _)| {
            let goal = Goal::Ready { spare_workers: 0 };
            fleet.and_then(|fleet| {
                digests.map(|it| Health::judge(&cluster.spec, fleet, objects, it, goal).failures)
            })
        });
        let addons = api.and_then(|(objects, _)| {
            let is_installed = |(name, digest): (&String, &_)| {
                (name.clone(), addon_state(name, *digest, &objects.addons) == State::Installed)
            };
            digests.map(|digests| digests.iter().map(is_installed).collect())
        });
        let cordons = api.map(|(objects, _)| {
            let nodes = objects.nodes.iter();
            nodes
                .filter(|it| it.annotations().contains_key(CORDONED))
                .map(ResourceExt::name_any)
                .collect()
        });
        let adoption = match cluster.state.header.adoption {
            Some(_) => fleet.map(|fleet| AdoptionStatus::of(cluster, fleet)),
            None => Seen::Known(None),
        };
        Self {
            groups: status.map(|it| it.groups.iter().map(|group| summary(group, &api)).collect()),
            failures,
            certificates: certificates(keys, etcd.known()),
            etcd,
            addons,
            drift: recheck.and_then(drift),
            upgrade,
            rotation: keys.rotation,
            adoption,
            bootstrap_machine,
            cordons,
            lease,
        }
    }
}

pub(crate) async fn see<T, E: Into<Error>>(read: impl Future<Output = Result<T, E>>) -> Seen<T> {
    match timeout(PATIENCE, Box::pin(read)).await {
        Ok(Ok(value)) => Seen::Known(value),
        Ok(Err(error)) => Seen::Unknown(error.into().in_short()),
        Err(_) => Seen::Unknown(format!("there was no answer in {} s", PATIENCE.as_secs())),
    }
}

fn summary<Api>(group: &GroupStatus, api: &Seen<Api>) -> GroupSummary {
    let running = || group.machines.iter().filter(|it| it.lifecycle != LifecycleState::Warm);
    let ready = running().filter(|machine| machine.ready == Some(true)).count();
    let releases = running().filter_map(|machine| Some(machine.versions.as_ref()?.kubernetes));
    let outdated = group.machines.iter().filter(|machine| machine.is_stale());
    GroupSummary {
        name: group.name.clone(),
        role: group.role.name(),
        desired: group.scaling.desired,
        is_stopped: group.scaling.max == 0,
        machines: running().count(),
        ready: group
            .role
            .is_node()
            .then(|| if group.machines.is_empty() { Seen::Known(0) } else { api.map(|_| ready) }),
        kubernetes: releases.counts().into_iter().collect(),
        outdated: outdated.map(|machine| (machine.id.clone(), machine.reasons.clone())).collect(),
    }
}

fn certificates(keys: &PublicKeys, etcd: Option<&EtcdStatus>) -> BTreeMap<String, Timestamp> {
    let signing = keypairs(keys).into_iter().filter(|key| key.is_primary);
    let authorities = signing.filter_map(|key| Some((key.name, key.not_after?)));
    let reported = etcd.into_iter().flat_map(EtcdStatus::expiries);
    let reported = reported.map(|(_, name, expiry)| (name.to_owned(), expiry));
    authorities.chain(reported).into_grouping_map().min().into_iter().collect()
}

fn drift(Recheck { report, drift, foreign_rules, unseen, manager }: &Recheck) -> Seen<Drift> {
    if let Some(why) = unseen {
        return Seen::Unknown(why.clone());
    }
    let changes = drift.iter().map(|change| PendingChange {
        action: change.action,
        kind: change.key.kind.traits().name,
        name: change.key.name.clone(),
    });
    let errors = report.findings.iter().filter(|finding| finding.is_error());
    Seen::Known(Drift {
        changes: changes.collect(),
        errors: errors.map(|finding| finding.message.clone()).collect(),
        foreign_rules: foreign_rules.clone(),
        is_direct: manager.is_none(),
    })
}
