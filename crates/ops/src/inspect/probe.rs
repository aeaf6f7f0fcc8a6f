//! One look at a cluster's health after another.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use kelson_aws::{Cloud, Ec2Instance, Fleet};
use kelson_check::{Report, Rights};
use kelson_manifest::{Cluster, Group};
use kelson_model::explain::{ForeignRule, foreign_rules};
use kelson_model::{Change, Manager};
use kelson_protocol::Sha256;

use super::etcd::{EtcdStatus, Freshness};
use super::progress;
use super::readiness::{ApiObjects, Goal};
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Health, Problem, Result, Trouble};

/// The ways of looking at a cluster that depend on which tool boots its machines.
pub(crate) trait Probe {
    fn spec(&self) -> &Cluster;

    fn cloud(&self) -> &Cloud;

    /// The command that makes what the account lacks.
    fn maker(&self) -> String;

    async fn examine(&self) -> Result<(Fleet, Health)>;

    /// Where a machine that is no Ready Node is stuck. There is no trouble to tell if it has booted
    /// and only the API could say more.
    async fn trouble(
        &self,
        group: &Group,
        machine: &Ec2Instance,
        health: &Health,
    ) -> Option<Trouble>;

    async fn recheck(&self) -> Result<Recheck>;
}

/// A fresh check and plan.
#[derive(Default)]
pub(crate) struct Recheck {
    pub(crate) report: Report,
    pub(crate) drift: Vec<Change>,
    pub(crate) foreign_rules: Vec<ForeignRule>,
    /// Why a part of the account could not be read. That would look missing, so there is no drift.
    pub(crate) unseen: Option<String>,
    pub(crate) manager: Option<Manager>,
}

pub(super) struct HealthProbe<'a> {
    cluster: &'a OpenCluster,
    kubernetes: &'a Kubernetes,
    goal: Goal,
    /// The digest of each add-on's published document.
    addons: BTreeMap<String, Sha256>,
}

impl<'a> HealthProbe<'a> {
    pub(super) async fn new(
        cluster: &'a OpenCluster,
        kubernetes: &'a Kubernetes,
        goal: Goal,
    ) -> Result<Self> {
        Ok(Self { cluster, kubernetes, goal, addons: addon_digests(cluster).await? })
    }
}

impl Probe for HealthProbe<'_> {
    fn spec(&self) -> &Cluster {
        &self.cluster.spec
    }

    fn cloud(&self) -> &Cloud {
        &self.cluster.cloud
    }

    fn maker(&self) -> String {
        "kelson apply".to_owned()
    }

    async fn trouble(
        &self,
        group: &Group,
        machine: &Ec2Instance,
        health: &Health,
    ) -> Option<Trouble> {
        let complaint = health.node(&machine.id).and_then(|node| node.complaint.clone());
        progress::trouble(self.cluster, group, machine, complaint).await
    }

    async fn recheck(&self) -> Result<Recheck> {
        Recheck::of(self.cluster).await
    }

    async fn examine(&self) -> Result<(Fleet, Health)> {
        let OpenCluster { spec, store, .. } = self.cluster;
        let (fleet, objects) =
            tokio::join!(self.cluster.fleet(), ApiObjects::of(self.kubernetes, spec));
        let fleet = fleet?;
        let mut health = match objects {
            Ok(objects) => Health::judge(spec, &fleet, &objects, &self.addons, self.goal),
            Err(error) => Health::without_api(spec, &fleet, &error),
        };
        // After the API, which is slow to fail, so that this is the later word.
        health.failures.extend(
            match EtcdStatus::without_backups(store, Freshness::Recent(&fleet)).await {
                Ok(etcd) => etcd.problems(),
                Err(error) => vec![Problem::new("Etcd", &*spec.name, error.in_short())],
            },
        );
        Ok((fleet, health))
    }
}

impl Recheck {
    pub(super) async fn of(cluster: &OpenCluster) -> Result<Self> {
        let model = cluster.model().await?;
        let account = cluster.cloud.observe(&model).await;
        let plan = kelson_model::diff(&model, &account.inventory);
        let report = kelson_check::check(&model, &account, &plan, Rights::default());
        let manager = account.inventory.manager();
        let foreign_rules = foreign_rules(&model, &account.inventory, &plan.known);
        let plan = cluster.plan_while_paused(&model, &account.inventory).unwrap_or(plan);
        let unseen = account.inventory.unseen.into_values().next();
        let drift = if unseen.is_none() { plan.changes } else { Vec::new() };
        Ok(Self { report, drift, foreign_rules, unseen, manager })
    }
}

/// The digest of each add-on's published document.
pub(super) async fn addon_digests(cluster: &OpenCluster) -> Result<BTreeMap<String, Sha256>> {
    let (bucket, folder) = (cluster.store.bucket(), cluster.store.location().addons());
    let digests = bucket.list(&folder).await?.into_iter().map(async |key| {
        let name = key.strip_prefix(&folder).and_then(|file| file.strip_suffix(".json"));
        let document = bucket.get(&key).await;
        document.map(|it| name.map(str::to_owned).zip(it.map(|it| Sha256::of(it.value))))
    });
    Ok(try_join_all(digests).await?.into_iter().flatten().collect())
}
