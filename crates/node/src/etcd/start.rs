//! Brings this member into one etcd cluster: from its data, as a founder, or as a learner.
//!
//! A volume is formatted, or its data given up, only once it is certain that the generation is new
//! or that a quorum of other members holds the data.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::select_ok;
use jiff::Timestamp;
use kelson_protocol::etcd::{FirstStart, Founders, Generation, Orders, Start, decide};
use kelson_store::Store;

use super::gateway::{EtcdClient, Member};
use super::{LocalMember, RosterEntry};
use crate::components::etcd as component;
use crate::paths::Pem;
use crate::permanent::Permanent;
use crate::system::files::{self, File};
use crate::system::systemd;
use crate::{adoption, resume};

/// What the CLI has decided for a member. When that changes, its node has to boot again.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Membership {
    generation: u32,
    retired: bool,
}

/// What the boot of this process has acted on, by etcd cluster.
fn memberships() -> MutexGuard<'static, BTreeMap<String, Membership>> {
    static MEMBERSHIPS: Mutex<BTreeMap<String, Membership>> = Mutex::new(BTreeMap::new());
    MEMBERSHIPS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LocalMember<'_> {
    /// Starts etcd, and returns once it votes in a cluster that has a quorum.
    pub(crate) async fn start(&self, store: &Store) -> Result<()> {
        if self.is_adopted {
            return self.take_seat().await;
        }
        let (name, member) = (&self.cluster.name, &self.own.member.name);
        let (generation, orders) = tokio::try_join!(store.generation(), store.orders())?;
        let (number, membership) = (generation.number, self.membership(&generation, &orders));
        memberships().insert(name.clone(), membership);

        self.mount_if_formatted().await?;
        if self.data.is_superseded(number)? {
            self.give_up_data().await?;
        }
        if let Err(error) = Box::pin(self.archive_replaced(store)).await {
            tracing::warn!("the data that etcd {name} gave up stays on its volume: {error:#}");
        }
        // Any other member may still run the generation before, and answer for a quorum of that.
        let started = store.started(number, name).await?;
        let is_other = |entry: &&RosterEntry| entry.member.name != *member;
        let has_started = |entry: &&RosterEntry| started.contains(&entry.member.name);
        let others: Vec<_> = self.entries.iter().filter(is_other).filter(has_started).collect();
        if membership.retired {
            return self.retire(&others).await;
        }

        let founders = self.founders(store, &generation).await?;
        match decide(member, self.data.exists(), &founders, started.contains(member)) {
            Start::Resume => {}
            Start::Found => self.found(store, &generation, &founders, &others).await?,
            Start::Learn => self.learn(number, &others).await?,
        }
        self.run().await?;

        // The record follows the data, or a crash between the two would strand a new cluster. It
        // precedes the API server, so nothing of the user's is ever stored without it.
        let unit = component::unit(name);
        let has_data = || async { self.data.exists().then_some(()).context("it has no data") };
        systemd::wait_until(&unit, has_data).await?;
        files::remove(component::first_start_file(name))?;
        if !started.contains(member) {
            let record = FirstStart { volume: self.volume().to_owned(), at: Timestamp::now() };
            store
                .create_json(&store.location().etcd_first_start(number, name, member), &record)
                .await?;
        }

        let voting = systemd::wait_until(&unit, || self.become_voter(&others)).await;
        if voting.is_err() && self.is_removed(&others).await {
            self.give_up_data().await?;
            bail!("the others had removed the member {member}, so it joins them anew");
        }
        voting
    }

    /// Whether a restore or a retirement has been ordered, or taken back, since [`Self::start`].
    pub(super) fn must_start_again(&self, generation: &Generation, orders: &Orders) -> bool {
        let now = self.membership(generation, orders);
        memberships().get(&self.cluster.name).is_some_and(|then| *then != now)
    }

    /// Whether the others have removed this member though it is to stay: by hand, or for a
    /// retirement that was taken back before the member heard of it.
    pub(super) async fn is_left_out(&self) -> bool {
        let is_to_stay = memberships().get(&self.cluster.name).is_some_and(|then| !then.retired);
        let others: Vec<_> =
            self.entries.iter().filter(|it| it.member != self.own.member).collect();
        is_to_stay && self.data.exists() && self.is_removed(&others).await
    }

    fn membership(&self, generation: &Generation, orders: &Orders) -> Membership {
        Membership {
            generation: generation.number,
            retired: orders.retired.contains(self.volume()),
        }
    }

    /// A new cluster is founded by all. A restored one is founded by the first member to get here,
    /// so that it needs no other to be alive, and the rest copy from that one.
    async fn founders(&self, store: &Store, generation: &Generation) -> Result<Founders> {
        let is_new = generation.number == Generation::FIRST.number;
        let entries = if is_new { &self.entries[..] } else { std::slice::from_ref(&self.own) };
        let members = entries.iter().map(|entry| entry.member.name.clone()).collect();
        let key = store.location().etcd_founders(generation.number, &self.cluster.name);
        Ok(store.create_json(&key, &Founders { members }).await?)
    }

    async fn found(
        &self,
        store: &Store,
        generation: &Generation,
        founders: &Founders,
        others: &[&RosterEntry],
    ) -> Result<()> {
        let (name, number) = (&self.cluster.name, generation.number);
        let is_founder = |entry: &&RosterEntry| founders.members.contains(&entry.member.name);
        let entries: Vec<_> = self.entries.iter().filter(is_founder).collect();
        // The others may have moved on while this founder had no machine.
        for other in others {
            let Ok(members) = self.gateway(other)?.members_it_knows().await else { continue };
            let listed: BTreeSet<_> = members.iter().flat_map(|it| &it.peer_urls).collect();
            let is_as_founded = entries.len() == founders.members.len()
                && listed == entries.iter().map(|entry| &entry.peer_url).collect();
            if !is_as_founded {
                return self.learn(number, others).await;
            }
        }

        self.begin(number).await?;
        let token = format!("{name}-{number}");
        if let Some(backup) = generation.restored.get(name) {
            return self.restore(store, generation, backup, &token).await;
        }
        let peers = entries.iter().map(|entry| format!("{}={}", entry.member.name, entry.peer_url));
        self.allow_first_start("new", peers, &token)
    }

    /// Has the others forget what this member was, and add it anew.
    async fn learn(&self, generation: u32, others: &[&RosterEntry]) -> Result<()> {
        let (name, volume) = (&self.cluster.name, self.volume());
        let (quorum, members) = self.quorum(others).await.map_err(|error| {
            let text = format!(
                "{volume} is blank, but etcd {name} has had data and no quorum of other members \
                 answers ({error:#}); it will not start empty, and waits for them or for \
                 `kelson etcd restore`"
            );
            if self.entries.len() == 1 { Permanent(text).into() } else { anyhow!(text) }
        })?;
        // An earlier attempt may have started it, as a member that is about to be removed.
        systemd::stop([&*component::unit(name)]).await?;
        for former in members.iter().filter(|member| self.own.is_of(member)) {
            quorum.remove(former).await?;
        }
        let members = quorum.add_learner(&self.own.peer_url).await?;
        let peers = members.iter().flat_map(|member| {
            let name = if self.own.is_of(member) { &self.own.member.name } else { &member.name };
            member.peer_urls.iter().map(move |url| format!("{name}={url}"))
        });
        self.begin(generation).await?;
        self.allow_first_start("existing", peers, name)
    }

    async fn begin(&self, generation: u32) -> Result<()> {
        self.prepare_volume().await?;
        self.data.begin(generation)
    }

    fn allow_first_start(
        &self,
        state: &str,
        peers: impl Iterator<Item = String>,
        token: &str,
    ) -> Result<()> {
        let peers = peers.collect::<Vec<_>>().join(",");
        let text = format!(
            "ETCD_INITIAL_CLUSTER_STATE={state}\nETCD_INITIAL_CLUSTER={peers}\nETCD_INITIAL_CLUSTER_TOKEN={token}\n"
        );
        File::private(component::first_start_file(&self.cluster.name), text).write().map(drop)
    }

    pub(super) async fn run(&self) -> Result<()> {
        let RosterEntry { name, address, .. } = &self.own;
        let peers_ca = if self.is_adopted { adoption::PEERS_CA } else { Pem::ETCD_CA };
        systemd::start(&[component::service(self.cluster, name, *address, self.ports, peers_ca)])
            .await
    }

    /// Sees that the cluster knows this member at its address and as a voter.
    async fn become_voter(&self, others: &[&RosterEntry]) -> Result<()> {
        let (quorum, members) = self.quorum(&[others, &[&self.own]].concat()).await?;
        let own = members.iter().find(|member| self.own.is_of(member));
        let own = own.context("the others do not know it")?;
        if own.peer_urls != [&*self.own.peer_url] {
            quorum.relocate(own, &self.own.peer_url).await?;
        }
        if own.is_learner {
            quorum.promote(own).await?;
        }
        self.gateway(&self.own)?.members().await.map(drop)
    }

    /// Serves no client, and votes only until the leader has taken it out: that may need its vote.
    async fn retire(&self, others: &[&RosterEntry]) -> Result<()> {
        stop_control_plane().await?;
        if self.is_removed(others).await {
            systemd::stop([&*component::unit(&self.cluster.name)]).await?;
        } else if self.data.exists() {
            self.run().await?;
        }
        let volume = self.volume();
        bail!(Permanent(format!("this member is retired, since {volume} is to be deleted")))
    }

    async fn is_removed(&self, others: &[&RosterEntry]) -> bool {
        let answer = self.quorum(others).await;
        answer.is_ok_and(|(_, members)| !members.iter().any(|member| self.own.is_of(member)))
    }

    async fn give_up_data(&self) -> Result<()> {
        let name = &self.cluster.name;
        tracing::info!("setting the data of etcd {name} aside");
        stop_control_plane().await?;
        systemd::stop([&*component::unit(name)]).await?;
        self.data.set_aside()
    }

    /// The first of `entries` that answers for a quorum.
    async fn quorum(&self, entries: &[&RosterEntry]) -> Result<(EtcdClient, Vec<Member>)> {
        ensure!(!entries.is_empty(), "there is none");
        let ask = async |entry| {
            let gateway = self.gateway(entry)?;
            let members = gateway.members().await?;
            anyhow::Ok((gateway, members))
        };
        Ok(select_ok(entries.iter().map(|&entry| Box::pin(ask(entry)))).await?.0)
    }
}

/// Stops the programs whose caches must not outlive etcd's data. The boot starts them again.
async fn stop_control_plane() -> Result<()> {
    resume::forget()?;
    systemd::stop([Pem::CONTROLLER_MANAGER.0, Pem::SCHEDULER.0, Pem::API_SERVER.0]).await
}
