//! Begins a new generation of etcd's data from a backup.
//!
//! The one write that decides is that of the generation. Before it nothing is given up, and after
//! it the members finish by themselves. Running it again restores again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kelson_model::{Action, Change, Key, Model};
use kelson_protocol::etcd::{Backup, Generation};
use kelson_protocol::{Role, Sha256};
use kelson_store::Store;
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use super::bootstrap::{bring_keys, remove_bootstrap_machine};
use super::converge::{ConvergeOptions, converge};
use super::etcd::{EtcdError, backup_as, has_quorum, inquire, unless};
use super::operation::{Leased, Operation};
use crate::cluster::{Claim, Kubernetes, OpenCluster};
use crate::inspect::{
    ApiObjects, EtcdStatus, Goal, MemberCondition, StoredBackup, WaitOptions, damage, list_backups,
    serving, validate,
};
use crate::review::Review;
use crate::{Diagnosis, Error, Event, Result, Session};

/// The etcd cluster that holds the objects. The others hold what Kubernetes can do without.
const MAIN: &str = "main";

/// The time for the API server to start, and then for a silent Node to be marked as not ready.
const KUBELET_PATIENCE: Duration = Duration::from_mins(3);

pub struct Restore {
    pub cluster: OpenCluster,
    /// The name of a backup of `main`, if not the last.
    pub backup: Option<String>,
    /// How long to wait for etcd, and then for the cluster to be ready.
    pub wait: Duration,
}

pub struct RestorePlan {
    /// The key and the header of each backup to restore, `main`'s first.
    pub backups: Vec<(String, Backup)>,
    /// The etcd clusters that have no backup, and will begin empty.
    pub empty: Vec<String>,
    /// The plan, if control-plane nodes have to be made again.
    repair: Option<Review>,
}

impl RestorePlan {
    /// What is changed in the account first.
    pub fn changes(&self) -> &[Change] {
        self.repair.as_ref().map_or(&[], |review| &review.plan.changes)
    }
}

impl Operation for Restore {
    type Preview = RestorePlan;
    /// Why the cluster is not ready with the restored data, unless it is.
    type Outcome = Option<Diagnosis>;
    const NAME: &'static str = "etcd restore";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<RestorePlan> {
        let Self { cluster, backup, .. } = self;
        cluster.unless_paused()?;
        super::adopt::unless_members_are_adopted(cluster).await?;
        let stored = list_backups(&cluster.store).await?;
        let main = choose(&stored, backup.as_deref(), &cluster.state.header.before_restores)?;
        vet(session, cluster, main.1, backup.is_some()).await?;
        let folder = |key: &str| key.rsplitn(3, '/').last().map(str::to_owned);

        let (mut backups, mut empty) = (vec![main], Vec::new());
        for etcd in cluster.spec.etcd.iter().filter(|etcd| *etcd.name != MAIN) {
            let distance = |(_, it): &(_, &Backup)| it.taken.duration_since(main.1.taken).abs();
            let of_that_cluster =
                readable(&stored, &etcd.name).filter(|(key, _)| folder(key) == folder(main.0));
            match of_that_cluster.min_by_key(distance) {
                Some(nearest) => backups.push(nearest),
                None => empty.push(etcd.name.to_string()),
            }
        }
        let backups = backups.into_iter().map(|(key, backup)| (key.to_owned(), backup.clone()));
        Ok(RestorePlan {
            backups: backups.collect(),
            empty,
            repair: repair(session, cluster).await?,
        })
    }

    async fn carry_out(&mut self, leased: &Leased, plan: RestorePlan) -> Result<Self::Outcome> {
        let (cluster, wait) = (&mut self.cluster, self.wait);
        if let Some(lost) = cluster.store.lost_generation().await? {
            leased.state()?.begin(&lost).await?;
        }
        // The copies come first, since a new backup may take the slot of one of these.
        let generation = stage(leased, &cluster.store, plan.backups).await?;
        Box::pin(save_present(leased, cluster)).await?;
        if let Some(mut review) = plan.repair {
            review.repairs.generation = None;
            Box::pin(converge(leased, cluster, review, None, &ConvergeOptions::default())).await?;
        }
        let groups = cluster.spec.groups_of(Role::ControlPlane).map(|it| it.name.to_string());
        let groups: Vec<_> = groups.collect();
        bring_keys(leased, cluster, &groups).await?;

        leased.state()?.begin(&generation).await?;
        leased.emit(Event::Happened("The members are to restore; they go on even if this stops"));
        let judge = async |status: &EtcdStatus| {
            let complaints = (status.etcd.iter()).flat_map(|etcd| {
                etcd.complaints(|member| member.state != MemberCondition::Retired)
            });
            Ok(unless(complaints))
        };
        inquire(leased, &cluster.store, |_| {}, wait, judge)
            .await?
            .map_err(EtcdError::Unfinished)?;
        leased.emit(Event::Happened("Every member has the restored data"));
        leased.state()?.delete_staged_backups().await?;

        let kubernetes = cluster.connect().await?;
        Box::pin(remove_bootstrap_machine(leased, cluster, &kubernetes, wait)).await?;
        Ok(None)
    }

    async fn settle(self, session: &Session, _: Self::Outcome) -> Result<Self::Outcome> {
        let kubernetes = self.cluster.connect().await?;
        await_kubelets(session, &self.cluster, &kubernetes).await?;
        let (goal, interval) = (Goal::Ready { spare_workers: 0 }, Duration::from_secs(5));
        let options = WaitOptions { goal, wait: self.wait, interval, count: 1 };
        Ok(validate(session, &self.cluster, &kubernetes, options).await?.diagnosis)
    }
}

/// Waits until every machine's kubelet has been heard from, for as long as the control plane takes
/// to notice one that is not. Until then a Node is Ready only because it was in the backup. So is a
/// critical pod whose machine is gone, until Kubernetes replaces it.
async fn await_kubelets(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
) -> Result<()> {
    session.emit(Event::Began("Waiting for the kubelets to reconnect"));
    let fleet = cluster.fleet().await?;
    let groups = cluster.spec.groups.iter().filter(|group| group.role.is_node());
    let machines: BTreeSet<_> =
        groups.flat_map(|it| serving(&fleet, it)).map(|it| it.id.clone()).collect();
    let (began, mut first, mut heard) = (Instant::now(), None, BTreeSet::<String>::new());
    while began.elapsed() < KUBELET_PATIENCE {
        let of_nodes = ListParams::default().fields("metadata.namespace=kube-node-lease");
        if let Ok(leases) = kubernetes.list::<Lease>(of_nodes, |_| true).await {
            let now: BTreeMap<_, _> =
                leases.iter().map(|lease| (lease.name_any(), lease.resource_version())).collect();
            let first = first.get_or_insert_with(|| now.clone());
            let renewed = now.into_iter().filter(|(node, it)| first.get(node) != Some(it));
            heard.extend(renewed.map(|(node, _)| node));
        }
        if machines.is_subset(&heard)
            && let Ok(objects) = Box::pin(ApiObjects::without_addons(kubernetes)).await
        {
            let Some(pod) = objects.pods.iter().find(|pod| is_stranded(pod, &heard)) else { break };
            let name = pod.name_any();
            session.emit(Event::Began(&format!("Waiting for the pod {name} to be replaced")));
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Whether `pod` is on none of the `living` Nodes, and would get a successor on one of them.
fn is_stranded(pod: &Pod, living: &BTreeSet<String>) -> bool {
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
    let mut owners = pod.owner_references().iter();
    node.is_some_and(|node| !living.contains(node))
        && owners.any(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet"))
}

fn readable<'a>(
    all: &'a [StoredBackup],
    etcd: &str,
) -> impl Iterator<Item = (&'a str, &'a Backup)> {
    let of_etcd = all.iter().filter(move |stored| stored.etcd == etcd);
    of_etcd.filter_map(|stored| Some((&*stored.key, stored.backup.as_ref()?)))
}

/// The backup called `name`, or else the last. What a restore saved holds the damage that it was
/// run for, so that is taken only by name.
fn choose<'a>(
    all: &'a [StoredBackup],
    name: Option<&str>,
    before_restores: &BTreeSet<Timestamp>,
) -> Result<(&'a str, &'a Backup), EtcdError> {
    let is_usual = |it: &Backup| it.ordered.is_none_or(|order| !before_restores.contains(&order));
    let fitting =
        readable(all, MAIN).filter(|(_, it)| name.map_or(is_usual(it), |name| it.name() == name));
    // Names have whole seconds, so a restore's own backup may share that of the one before it.
    let chosen = fitting.max_by_key(|(_, it)| (is_usual(it), it.taken));
    chosen.ok_or_else(|| EtcdError::UnknownBackup(name.map(str::to_owned)))
}

/// Backs up what is about to be replaced, if etcd works. The members keep it on their volumes too.
async fn save_present(leased: &Leased, cluster: &mut OpenCluster) -> Result<()> {
    if !has_quorum(leased, &cluster.store).await? {
        leased.emit(Event::Warning("etcd has no quorum, so its present data is not backed up"));
        return Ok(());
    }
    let order = Timestamp::now();
    leased
        .state()?
        .record(&mut cluster.state, |header| _ = header.before_restores.insert(order))
        .await?;
    match backup_as(leased, &cluster.store, Some(order)).await {
        Err(error) if error.is::<EtcdError>() => leased.emit(Event::Warning(&error.to_string())),
        saved => drop(saved?),
    }
    Ok(())
}

/// Refuses a backup that the cluster could not start from, or that may be planted and is not
/// `named`.
async fn vet(session: &Session, cluster: &OpenCluster, backup: &Backup, named: bool) -> Result<()> {
    let is_of_format_1 = cluster.agents().are_of_format_1(&cluster.spec);
    let mut keys =
        cluster.keys().await?.for_secrets().take(if is_of_format_1 { 1 } else { usize::MAX });
    let key = keys.find(|key| Sha256::of(key.expose()) == backup.secrets_key);
    let key = key.ok_or_else(|| EtcdError::OtherKey(backup.name()))?;
    if !is_of_format_1 && backup.seal != Some(backup.seal_with(key)) {
        let doubt = EtcdError::Unsealed(backup.name());
        if !named {
            return Err(doubt.into());
        }
        session.emit(Event::Warning(&doubt.to_string()));
    }
    let minor = |version: &str| -> Vec<u32> {
        version.split('.').take(2).filter_map(|part| part.parse().ok()).collect()
    };
    let versions = &cluster.spec.versions;
    if minor(&backup.etcd_version) > minor(&versions.etcd) {
        let (backup, cluster) = (backup.etcd_version.clone(), versions.etcd.clone());
        return Err(EtcdError::NewerEtcd { backup, cluster }.into());
    }
    let (then, now) = (&backup.kubernetes_version, versions.kubernetes.to_string());
    if minor(then) != minor(&now) {
        let warning = format!("the backup is of Kubernetes {then}, and the cluster has {now}");
        session.emit(Event::Warning(&warning));
    }
    Ok(())
}

/// The plan of the stored manifest, if a control-plane node lacks a volume, its interface or its group.
async fn repair(session: &Session, cluster: &OpenCluster) -> Result<Option<Review>> {
    let mut review = cluster.review_unchecked(session).await?;
    let needed = control_plane_resources(&review.draft.model);
    let is_missing =
        |change: &&Change| change.action == Action::Create && needed.contains(&change.key);
    let Some(missing) = review.plan.changes.iter().find(is_missing) else { return Ok(None) };
    match review.refusal.take() {
        Some(Error::ManagedByTerraform(_)) => Err(EtcdError::Missing(missing.key.clone()).into()),
        Some(refusal) => Err(refusal),
        None => Ok(Some(review)),
    }
}

fn control_plane_resources(model: &Model) -> Vec<Key> {
    let groups = model.cluster.groups_of(Role::ControlPlane);
    let keys = groups.filter_map(|group| model.groups.get(&*group.name)).flat_map(|node| {
        let interface = node.interface.as_ref().and_then(kelson_model::Ref::key);
        node.volumes.iter().cloned().chain(interface).chain([node.launcher.clone()])
    });
    keys.collect()
}

/// Copies the backups to where no later one overwrites them, and verifies the copies.
async fn stage(
    leased: &Leased,
    store: &Store,
    backups: Vec<(String, Backup)>,
) -> Result<Generation> {
    let mut generation = store.generation().await?.restoring(backups.iter().map(|it| it.1.clone()));
    for (key, backup) in backups {
        let (etcd, name) = (&backup.etcd, backup.name());
        leased.emit(Event::Began(&format!("Verifying {name} of etcd {etcd}")));
        let copy = leased.state()?.stage_backup(&key, generation.number, etcd).await?;
        match leased.interruptible(damage(store, &copy, &backup)).await?? {
            None => leased.emit(Event::Happened(&format!("Verified {name} of etcd {etcd}"))),
            Some(why) if etcd == MAIN => return Err(EtcdError::Damaged { name, why }.into()),
            Some(why) => {
                leased.emit(Event::Warning(&format!("etcd {etcd} begins empty, since {why}")));
                generation.restored.remove(etcd);
            }
        }
    }
    Ok(generation)
}
