//! How etcd stands, judged from what its members have written to the state.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use kelson_aws::Fleet;
use kelson_protocol::Roster;
use kelson_protocol::etcd::{BackupPolicy, MemberState, MemberStatus, Orders, Peer, Room, Status};
use kelson_store::Store;
use serde::Serialize;

use crate::cluster::OpenCluster;
use crate::{Problem, Result};

/// How long a status is believed. That is a few heartbeats, with room for clocks that disagree.
const FRESH: Duration = Status::HEARTBEAT.saturating_mul(4);
/// How long a new cluster has for its first backup, and any backup beyond two intervals.
const BACKUP_GRACE: Duration = Duration::from_mins(10);
const AUTHORITY_NOTICE: Duration = Duration::from_hours(30 * 24);
const LEAF_NOTICE: Duration = Duration::from_hours(7 * 24);
/// The quota under format 1's agent, which sets and reports none.
const ETCDS_OWN_QUOTA: u64 = 2 << 30;

/// Every etcd cluster, and the certificates of the machines that run them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EtcdStatus {
    /// 1, and one more for each restore.
    pub generation: u32,
    /// The etcd clusters, `main` first.
    pub etcd: Vec<EtcdClusterStatus>,
    /// When each certificate expires, by control-plane group and name.
    pub certificates: BTreeMap<String, BTreeMap<String, Timestamp>>,
    #[serde(skip)]
    certificate_lifetime: Option<Duration>,
}

#[derive(Clone, Debug, Serialize)]
pub struct EtcdClusterStatus {
    pub name: String,
    /// The members that the roster names.
    pub members: Vec<MemberHealth>,
    pub last_backup: Option<Timestamp>,
    #[serde(skip)]
    policy: BackupPolicy,
}

#[derive(Clone, Debug, Serialize, derive_more::Display)]
#[display("{name} ({state})")]
pub struct MemberHealth {
    pub name: String,
    pub group: String,
    /// The volume's ID.
    pub volume: String,
    pub state: MemberCondition,
    /// What the member said, if that is to be believed.
    pub view: Option<MemberStatus>,
}

/// How a member stands. It prints as a word or two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, serde_with::SerializeDisplay)]
pub enum MemberCondition {
    #[display("no-machine")]
    NoMachine,
    /// The machine has said nothing lately.
    #[display("silent")]
    Silent,
    /// The member has not yet given up the data from before a restore.
    #[display("superseded")]
    Superseded,
    /// The member was told to leave, since its volume is to be deleted.
    #[display("retired")]
    Retired,
    /// A machine has the member's volume. No more is known of one that etcd-manager runs.
    #[display("attached")]
    Attached,
    Said(MemberState),
}

/// Which statuses are fresh enough to believe.
#[derive(Clone, Copy)]
pub(crate) enum Freshness<'a> {
    /// The recent statuses of running machines. Nothing has to be written for this.
    Recent(&'a Fleet),
    /// The statuses that answer the orders of this time, or later ones.
    Answering(Timestamp),
}

impl EtcdStatus {
    /// Reads how etcd, its backups and the control plane's certificates stand. It needs no API.
    pub async fn of(cluster: &OpenCluster) -> Result<Self> {
        let fleet = cluster.fleet().await?;
        let mut status = Self::without_backups(&cluster.store, Freshness::Recent(&fleet)).await?;
        for etcd in &mut status.etcd {
            etcd.last_backup = cluster.store.backup_index(&etcd.name).await?.last();
        }
        Ok(status)
    }

    /// For members that say nothing: each etcd cluster's name, members and last backup.
    pub(crate) fn unreported(
        all: impl IntoIterator<Item = (String, Vec<MemberHealth>, Option<Timestamp>)>,
    ) -> Self {
        let etcd = all.into_iter().map(|(name, members, last_backup)| EtcdClusterStatus {
            name,
            members,
            last_backup,
            policy: BackupPolicy::default(),
        });
        Self { generation: 1, etcd: etcd.collect(), ..Self::default() }
    }

    /// A cluster that has no roster yet has no members.
    pub(crate) async fn without_backups(store: &Store, freshness: Freshness<'_>) -> Result<Self> {
        let Some(roster) = store.roster().await? else { return Ok(Self::default()) };
        let statuses =
            try_join_all(roster.control_plane.iter().map(|it| store.etcd_status(&it.group)));
        let (generation, orders, statuses) =
            tokio::try_join!(store.generation(), store.orders(), statuses)?;
        Ok(Self::judge(&roster, generation.number, &orders, statuses, freshness))
    }

    fn judge(
        roster: &Roster,
        generation: u32,
        orders: &Orders,
        statuses: Vec<Option<Status>>,
        freshness: Freshness<'_>,
    ) -> Self {
        let (mut members, mut certificates) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for (node, status) in roster.control_plane.iter().zip(statuses) {
            let status = freshness.weigh(&node.group, status);
            for (etcd, member) in &node.etcd {
                let said = status.as_ref().map_err(|state| *state);
                let view =
                    said.and_then(|status| status.etcd.get(etcd).ok_or(MemberCondition::Silent));
                let view = view.and_then(|view| match view.generation {
                    Some(its) if its != generation => Err(MemberCondition::Superseded),
                    _ => Ok(view),
                });
                let state =
                    view.map_or_else(|state| state, |view| MemberCondition::Said(view.state));
                members.entry(etcd).or_default().push(MemberHealth {
                    name: member.name.clone(),
                    group: node.group.clone(),
                    volume: member.volume.clone(),
                    state: if orders.retired.contains(&member.volume) {
                        MemberCondition::Retired
                    } else {
                        state
                    },
                    view: view.ok().cloned(),
                });
            }
            certificates.extend(status.map(|status| (node.group.clone(), status.certificates)));
        }
        let etcd = members.into_iter().map(|(name, members)| EtcdClusterStatus {
            name: name.clone(),
            members,
            last_backup: None,
            policy: roster.backups.get(name).copied().unwrap_or_default(),
        });
        let etcd = etcd.sorted_by_key(|etcd| etcd.name != "main").collect();
        Self { generation, etcd, certificates, certificate_lifetime: roster.certificate_lifetime }
    }

    /// What is wrong with each etcd cluster, a cause ahead of what follows from it.
    pub fn problems(&self) -> Vec<Problem> {
        let of = |etcd: &EtcdClusterStatus| {
            let alarms = etcd.quorum().into_iter().flat_map(|view| &view.alarms);
            let alarms = alarms.map(|alarm| format!("etcd {} has the alarm {alarm}", etcd.name));
            let exits = etcd.members.iter().filter_map(|member| member.exit(&etcd.name));
            let complaints = etcd.complaints(|member| member.state != MemberCondition::Attached);
            let messages = exits.chain(complaints).chain(alarms);
            messages.map(|message| Problem::new("Etcd", &etcd.name, message)).collect_vec()
        };
        self.etcd.iter().flat_map(of).collect()
    }

    /// What to do about the [`Self::problems`]. A restore loses writes, so it is only for lost
    /// data.
    pub fn remedy(&self) -> &'static str {
        let mut members = self.etcd.iter().flat_map(|etcd| &etcd.members);
        let has_lost_data = |etcd: &EtcdClusterStatus| {
            let is_blank =
                |it: &&MemberHealth| it.state == MemberCondition::Said(MemberState::Empty);
            etcd.quorum().is_none()
                && etcd.members.iter().filter(is_blank).count() * 2 >= etcd.members.len()
        };
        if members.any(|it| {
            !it.state.votes() && it.room().is_some_and(|room| room.volume_used() >= Room::TIGHT)
        }) {
            "raise the member's volumeSize and apply that: etcd then goes on by itself, with all \
             its data"
        } else if self.etcd.iter().any(has_lost_data) {
            "etcd waits for a majority of its members, and never starts empty; if their volumes \
             are lost, run `kelson etcd restore`"
        } else {
            "`kelson diagnose` says what holds a member up"
        }
    }

    /// The members that are running out of room, each with what to do.
    pub fn warnings(&self) -> Vec<String> {
        let members =
            self.etcd.iter().flat_map(|etcd| etcd.members.iter().map(move |it| (&etcd.name, it)));
        let warnings = members.filter_map(|(etcd, member)| {
            let view = member.view.as_ref()?;
            let quota = view.room.map_or(ETCDS_OWN_QUOTA, |room| room.quota);
            let shares = [
                (
                    view.size * 100 / quota.max(1),
                    "quota",
                    "delete objects, or raise ETCD_QUOTA_BACKEND_BYTES in manager.env",
                ),
                (view.room.map_or(0, Room::volume_used), "volume", "raise its volumeSize"),
            ];
            let (share, of, remedy) =
                shares.into_iter().max().filter(|(share, ..)| *share >= Room::TIGHT)?;
            Some(format!(
                "the member {} of etcd {etcd} has used {share}% of its {of}; {remedy}",
                member.name
            ))
        });
        warnings.collect()
    }

    /// What will hurt later: backups that are not being made, and certificates that run out.
    pub fn lapses(&self, now: Timestamp) -> Vec<Problem> {
        let backups = self
            .etcd
            .iter()
            .filter_map(|etcd| Some(Problem::new("Backup", &etcd.name, etcd.backup_lapse(now)?)));
        // A leaf is renewed long before a third of its life is left.
        let leaf = LEAF_NOTICE.min(self.certificate_lifetime.map_or(LEAF_NOTICE, |life| life / 3));
        let certificates = self.expiries().filter_map(|(group, name, expiry)| {
            let is_authority = name == "ca" || name.ends_with("-ca");
            let (notice, remedy) = if is_authority {
                (AUTHORITY_NOTICE, "`kelson rotate ca` replaces it")
            } else {
                (leaf, "the agent is failing to renew it")
            };
            let message =
                format!("the certificate {name} of {group} lasts until {expiry}; {remedy}");
            (age(now, expiry) < notice).then(|| Problem::new("Certificate", name, message))
        });
        backups.chain(certificates.unique_by(|problem| problem.name.clone())).collect()
    }

    /// Each control-plane node's certificates as group, name and expiry, the first to expire first.
    pub fn expiries(&self) -> impl Iterator<Item = (&str, &str, Timestamp)> {
        let all = self.certificates.iter().flat_map(|(group, certificates)| {
            certificates.iter().map(move |(name, expiry)| (&**group, &**name, *expiry))
        });
        all.sorted_by_key(|(.., expiry)| *expiry)
    }
}

impl EtcdClusterStatus {
    /// The cluster as a quorum sees it, if there is one. The leader knows best.
    pub fn quorum(&self) -> Option<&MemberStatus> {
        let views = self.members.iter().filter_map(|member| member.view.as_ref());
        views.filter(|view| view.state.votes()).max_by_key(|it| it.state == MemberState::Leader)
    }

    /// Whether `member` is one of those that make the quorum.
    pub(crate) fn counts(&self, member: &MemberHealth) -> bool {
        self.voters().any(|peer| peer.name == member.name)
    }

    fn voters(&self) -> impl Iterator<Item = &Peer> {
        self.quorum().into_iter().flat_map(|view| &view.peers).filter(|peer| peer.votes)
    }

    /// Why the members that `matter` are not all healthy voters, or not all the voters.
    pub(crate) fn complaints(&self, matter: impl Fn(&MemberHealth) -> bool) -> Vec<String> {
        let name = &self.name;
        let unwell = self.members.iter().filter(|member| matter(member) && !member.state.votes());
        if self.quorum().is_none() {
            return self
                .members
                .iter()
                .any(&matter)
                .then(|| self.no_quorum())
                .into_iter()
                .collect();
        }
        let unwell = unwell.map(|member| format!("etcd {name} lacks the member {member}"));
        let uncounted = (self.members.iter())
            .filter(|member| matter(member) && member.state.votes() && !self.counts(member))
            .map(|member| format!("etcd {name} does not count the member {}", member.name));
        let strangers = (self.voters())
            .filter(|peer| self.members.iter().all(|member| member.name != peer.name))
            .map(|peer| format!("etcd {name} still counts {}, which has left", peer.name));
        unwell.chain(uncounted).chain(strangers).collect()
    }

    pub(crate) fn no_quorum(&self) -> String {
        format!("etcd {} has no quorum: {}", self.name, self.members.iter().join(", "))
    }

    pub(crate) fn failure(&self) -> Option<String> {
        Some(format!("the leader of etcd {} {}", self.name, self.quorum()?.failure.as_ref()?))
    }

    fn backup_lapse(&self, now: Timestamp) -> Option<String> {
        let views = self.members.iter().filter_map(|member| member.view.as_ref());
        let running = views.filter(|view| view.state.votes()).map(|view| view.since).min()?;
        let allowed = self.policy.interval.saturating_mul(2).saturating_add(BACKUP_GRACE);
        let overdue = match self.last_backup {
            _ if age(running, now) < BACKUP_GRACE => None,
            None => Some(format!("etcd {} has no backup", self.name)),
            Some(last) => (age(last, now) > allowed)
                .then(|| format!("the last backup of etcd {} is from {last}", self.name)),
        };
        Some(overdue.into_iter().chain(self.failure()).join("; ")).filter(|why| !why.is_empty())
    }
}

impl MemberHealth {
    fn room(&self) -> Option<Room> {
        self.view.as_ref()?.room
    }

    /// Why the member is down, if its agent knows.
    fn exit(&self, etcd: &str) -> Option<String> {
        let exit = self.view.as_ref()?.exit.as_ref()?;
        let used = self.room().map(|room| {
            let (used, free) = (room.volume_used(), room.volume_free >> 20);
            format!(", and its volume is {used}% full, with {free} MiB free")
        });
        Some(format!(
            "the member {} of etcd {etcd} is down{}: {exit}",
            self.name,
            used.unwrap_or_default()
        ))
    }
}

impl Freshness<'_> {
    fn weigh(self, group: &str, status: Option<Status>) -> Result<Status, MemberCondition> {
        match self {
            Self::Answering(issued) => {
                status.filter(|it| it.answers >= issued).ok_or(MemberCondition::Silent)
            }
            Self::Recent(fleet) => {
                let machines = fleet.machines.iter().filter(|machine| {
                    machine.group == group && matches!(&*machine.state, "pending" | "running")
                });
                let has_agent = machines.clone().any(|machine| machine.config.is_some());
                let ids = machines.map(|machine| &machine.id).collect_vec();
                let is_current = |status: &Status| {
                    ids.contains(&&status.instance) && age(status.written, Timestamp::now()) < FRESH
                };
                let otherwise = match ids[..] {
                    [] => MemberCondition::NoMachine,
                    _ if has_agent => MemberCondition::Silent,
                    _ => MemberCondition::Attached,
                };
                status.filter(is_current).ok_or(otherwise)
            }
        }
    }
}

impl MemberCondition {
    /// Whether the member is a working part of a quorum, and is to stay one.
    pub fn votes(self) -> bool {
        matches!(self, Self::Said(standing) if standing.votes())
    }
}

/// The time from `then` to `now`, or none if clocks make that negative.
fn age(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).max(SignedDuration::ZERO).unsigned_abs()
}

#[cfg(test)]
pub(crate) mod tests;
