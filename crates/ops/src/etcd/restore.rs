//! Begins a new generation of etcd's data from a backup.
//!
//! The one write that decides is that of the generation. Before it nothing is given up, and after
//! it the members finish by themselves. Running it again restores again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kelson_model::{Action, Change, Key, Model};
use kelson_protocol::etcd::{Backup, Generation};
use kelson_protocol::{Role, Sha256};
use kelson_store::Store;
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use super::backups::damage;
use super::inquiry::{inquire, unless};
use super::{Error, State, Stored, Survey, list};
use crate::health::{Sight, serving};
use crate::{Consent, Event, Kubernetes, Result, Review, Session, Subject, bootstrap};

/// The etcd cluster that holds the objects. The others hold what Kubernetes can do without.
const MAIN: &str = "main";

/// The time for the API server to start, and then for a silent Node to be marked as not ready.
const KUBELET_PATIENCE: Duration = Duration::from_mins(3);

/// What a restore will do.
pub struct Restoration {
    /// The key and the header of each backup to restore, `main`'s first.
    pub backups: Vec<(String, Backup)>,
    /// The etcd clusters that have no backup, and will begin empty.
    pub empty: Vec<String>,
    /// The plan, if members have to be made again.
    repair: Option<Review>,
}

impl Restoration {
    /// Chooses the backup called `name`, or else the last. It writes nothing.
    pub async fn prepare(session: &Session, subject: &Subject, name: Option<&str>) -> Result<Self> {
        let stored = list(&subject.store).await?;
        let main = choose(&stored, name)?;
        vet(session, subject, main.1)?;

        let (mut backups, mut empty) = (vec![main], Vec::new());
        for etcd in subject.cluster.etcd.iter().filter(|etcd| *etcd.name != MAIN) {
            let distance = |(_, it): &(_, &Backup)| it.taken.duration_since(main.1.taken).abs();
            match readable(&stored, &etcd.name).min_by_key(distance) {
                Some(nearest) => backups.push(nearest),
                None => empty.push(etcd.name.to_string()),
            }
        }
        let backups = backups.into_iter().map(|(key, backup)| (key.to_owned(), backup.clone()));
        Ok(Self { backups: backups.collect(), empty, repair: repair(session, subject).await? })
    }

    /// What is changed in the account first.
    pub fn changes(&self) -> &[Change] {
        self.repair.as_ref().map_or(&[], |review| &review.plan.changes)
    }

    /// Restores, and waits until every member has the data. The caller holds the lease.
    pub async fn run(
        self,
        session: &Session,
        subject: &mut Subject,
        timeout: Duration,
    ) -> Result<()> {
        let store = subject.store.clone();
        let generation = stage(session, &store, self.backups).await?;
        if let Some(review) = self.repair {
            crate::apply(session, subject, review, None, Consent::default(), false).await?;
        }
        bootstrap::attend(session, subject).await?;

        session.proceed()?;
        store.begin(&generation).await?;
        session.emit(Event::Happened("The members are to restore; they go on even if this stops"));
        let judge = async |survey: &Survey| {
            let complaints = (survey.etcd.iter())
                .flat_map(|etcd| etcd.complaints(|member| member.state != State::Retired));
            Ok(unless(complaints))
        };
        inquire(session, &store, |_| {}, timeout, judge).await?.map_err(Error::Unfinished)?;
        session.emit(Event::Happened("Every member has the restored data"));

        let copies = store.bucket().list(&store.location().etcd_restores()).await?;
        Ok(store.bucket().delete_all(&copies).await?)
    }
}

/// Waits until every machine's kubelet has been heard from, for as long as the control plane takes
/// to notice one that is not. Until then a Node is Ready only because it was in the backup. So is a
/// critical pod whose machine is gone, until Kubernetes replaces it.
pub async fn await_kubelets(
    session: &Session,
    subject: &Subject,
    kubernetes: &Kubernetes,
) -> Result<()> {
    session.emit(Event::Began("Waiting for the kubelets to reconnect"));
    let fleet = subject.cloud.fleet(&subject.cluster.name).await?;
    let groups = subject.cluster.groups.iter().filter(|group| group.role.is_node());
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
            && let Ok(sight) = Box::pin(Sight::of(kubernetes)).await
        {
            let Some(pod) = sight.pods.iter().find(|pod| is_stranded(pod, &heard)) else { break };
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

fn readable<'a>(all: &'a [Stored], etcd: &str) -> impl Iterator<Item = (&'a str, &'a Backup)> {
    let of_etcd = all.iter().filter(move |stored| stored.etcd == etcd);
    of_etcd.filter_map(|stored| Some((&*stored.key, stored.backup.as_ref()?)))
}

fn choose<'a>(all: &'a [Stored], name: Option<&str>) -> Result<(&'a str, &'a Backup), Error> {
    let named = readable(all, MAIN).filter(|(_, it)| name.is_none_or(|name| it.name() == name));
    named.last().ok_or_else(|| Error::UnknownBackup(name.map(str::to_owned)))
}

/// Refuses a backup that the cluster could not start from.
fn vet(session: &Session, subject: &Subject, backup: &Backup) -> Result<()> {
    if backup.secrets_key != Sha256::of(subject.keys()?.encryption.expose()) {
        return Err(Error::OtherKey(backup.name()).into());
    }
    let minor = |version: &str| -> Vec<u32> {
        version.split('.').take(2).filter_map(|part| part.parse().ok()).collect()
    };
    let versions = &subject.cluster.versions;
    if minor(&backup.etcd_version) > minor(&versions.etcd) {
        let (backup, cluster) = (backup.etcd_version.clone(), versions.etcd.clone());
        return Err(Error::NewerEtcd { backup, cluster }.into());
    }
    let (then, now) = (&backup.kubernetes_version, versions.kubernetes.to_string());
    if minor(then) != minor(&now) {
        let warning = format!("the backup is of Kubernetes {then}, and the cluster has {now}");
        session.emit(Event::Warning(&warning));
    }
    Ok(())
}

/// The plan of the stored manifest, if a member lacks a volume, its interface or its group.
async fn repair(session: &Session, subject: &Subject) -> Result<Option<Review>> {
    let mut review = subject.review_unchecked(session).await?;
    let needed = members_resources(&review.draft.model);
    let is_missing =
        |change: &&Change| change.action == Action::Create && needed.contains(&change.key);
    let Some(missing) = review.plan.changes.iter().find(is_missing) else { return Ok(None) };
    match review.refusal.take() {
        Some(crate::Error::ManagedByTerraform(_)) => {
            Err(Error::Missing(missing.key.clone()).into())
        }
        Some(refusal) => Err(refusal),
        None => Ok(Some(review)),
    }
}

fn members_resources(model: &Model) -> Vec<Key> {
    let members = model.cluster.groups_of(Role::ControlPlane);
    let members = members.filter_map(|group| model.groups.get(&*group.name));
    let keys = members.flat_map(|member| {
        let interface = member.interface.as_ref().and_then(kelson_model::Ref::key);
        member.volumes.iter().cloned().chain(interface).chain([member.scaling_group.clone()])
    });
    keys.collect()
}

/// Copies the backups to where no later one overwrites them, and verifies the copies.
async fn stage(
    session: &Session,
    store: &Store,
    backups: Vec<(String, Backup)>,
) -> Result<Generation> {
    let mut generation = store.generation().await?.restoring(backups.iter().map(|it| it.1.clone()));
    for (key, backup) in backups {
        let (etcd, name) = (&backup.etcd, backup.name());
        session.proceed()?;
        session.emit(Event::Began(&format!("Verifying {name} of etcd {etcd}")));
        let copy = store.location().etcd_restore(generation.number, etcd);
        store.bucket().copy(&key, &copy).await?;
        match session.interruptible(damage(store, &copy, &backup)).await?? {
            None => session.emit(Event::Happened(&format!("Verified {name} of etcd {etcd}"))),
            Some(why) if etcd == MAIN => return Err(Error::Damaged { name, why }.into()),
            Some(why) => {
                session.emit(Event::Warning(&format!("etcd {etcd} begins empty, since {why}")));
                generation.restored.remove(etcd);
            }
        }
    }
    Ok(generation)
}
