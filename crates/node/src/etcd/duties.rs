//! What the leader of an etcd cluster does for all its members.
//!
//! etcd's own election chooses who, so none of this needs the API.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use jiff::Timestamp;
use kelson_protocol::etcd::Orders;
use tokio::time::Instant;

use super::LocalMember;
use super::gateway::{Member, ServerStatus};
use crate::machine::LocalMachine;

/// The longest time between two looks at the backups and at the databases' sizes.
const ROUND: Duration = Duration::from_mins(1);
/// No backup is scheduled this soon after the agent's start, when a new cluster is still empty.
const SETTLING: Duration = Duration::from_mins(5);
/// The fewest bytes for which a server is defragmented, since it pauses meanwhile.
const WORTH_FREEING: u64 = 64 << 20;

/// How far the duties in one etcd cluster have come.
pub(super) struct LeaderDuties {
    began: Instant,
    /// When the last round was, and the order for a backup that it knew of.
    last_round: Option<(Instant, Option<Timestamp>)>,
    round_failure: Option<String>,
}

impl LeaderDuties {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), last_round: None, round_failure: None }
    }

    /// Does what is due, and says what has failed.
    pub(super) async fn perform(
        &mut self,
        machine: &LocalMachine<'_>,
        etcd: &LocalMember<'_>,
        orders: &Orders,
    ) -> Option<String> {
        let describe = |error: anyhow::Error| format!("{error:#}");
        let dismissal = etcd.dismiss(machine, orders).await.context("cannot remove a member");
        let interval = etcd.policy(&machine.access().ok()?.0.roster()).interval;
        let pause = if self.round_failure.is_some() { ROUND / 4 } else { ROUND.min(interval) };
        if self.last_round.is_none_or(|(at, knew)| at.elapsed() >= pause || knew != orders.backup) {
            let is_settled = self.began.elapsed() >= SETTLING.min(interval);
            let backups =
                back_up(machine, etcd, orders, is_settled).await.context("cannot back up");
            let space = etcd.reclaim_space().await.context("cannot defragment");
            self.round_failure = backups.and(space).err().map(describe);
            self.last_round = Some((Instant::now(), orders.backup));
        }
        dismissal.err().map(describe).or_else(|| self.round_failure.clone())
    }
}

async fn back_up(
    machine: &LocalMachine<'_>,
    etcd: &LocalMember<'_>,
    orders: &Orders,
    is_settled: bool,
) -> Result<()> {
    let mut index = machine.access()?.0.store.backup_index(&etcd.cluster.name).await?;
    if let Some(ordered) = orders.backup {
        etcd.back_up_as_ordered(machine, &mut index, ordered).await?;
    }
    if is_settled { etcd.back_up_as_due(machine, &mut index).await } else { Ok(()) }
}

impl LocalMember<'_> {
    /// Takes out one member that is retired, or that the roster no longer has.
    async fn dismiss(&self, machine: &LocalMachine<'_>, orders: &Orders) -> Result<()> {
        let gateway = self.gateway(&self.own)?;
        let members = gateway.members().await?;
        if self.is_adopted || members.iter().all(|member| self.wants(member, orders)) {
            return Ok(());
        }
        // A member reads these before it adds itself. Read after the list, they cannot miss one.
        let (access, _) = machine.access()?;
        access.refresh_roster().await?;
        let orders = access.store.orders().await?;
        let current = Self::new(self.cluster, &access.roster(), &machine.config);
        let current = current.ok().flatten();
        // A leader that the roster has dropped is about to be terminated. Its successor goes on.
        let Some(current) = current else { return Ok(()) };

        let (wanted, unwanted): (Vec<_>, Vec<_>) =
            members.iter().partition(|member| current.wants(member, &orders));
        let Some(successor) = wanted.iter().find(|member| !member.is_learner) else {
            anyhow::bail!("no voter would be left");
        };
        // etcd refuses to remove a living member whose vote stands in for a dead one's.
        let mut outcome = Ok(());
        for member in unwanted.iter().filter(|member| !self.own.is_of(member)) {
            outcome = gateway.remove(member).await;
            if outcome.is_ok() {
                tracing::info!("removed {} from etcd {}", member.label(), self.cluster.name);
                return outcome;
            }
        }
        if unwanted.iter().any(|member| self.own.is_of(member)) {
            return gateway.hand_over(successor).await;
        }
        outcome
    }

    fn wants(&self, member: &Member, orders: &Orders) -> bool {
        let mut staying =
            self.entries.iter().filter(|it| !orders.retired.contains(&it.member.volume));
        staying.any(|entry| entry.is_of(member))
    }

    /// Gives free space back. A cluster that had run out of it then takes writes again, or raises
    /// its alarm anew.
    async fn reclaim_space(&self) -> Result<()> {
        let gateway = self.gateway(&self.own)?;
        // A cluster that cannot say is unwell, which its status shows.
        let mut alarms = gateway.alarms().await.unwrap_or_default();
        alarms.retain(|alarm| alarm.kind == "NOSPACE");
        if alarms.is_empty() {
            return self.defragment(is_fragmented).await;
        }
        // An API server writes before it compacts, so it no longer can.
        gateway.compact().await?;
        self.defragment(has_free_space).await?;
        for alarm in &alarms {
            gateway.disarm(alarm).await?;
        }
        Ok(())
    }

    /// Defragments the servers that need it, one at a time and this one last.
    async fn defragment(&self, needs_it: fn(&ServerStatus) -> bool) -> Result<()> {
        let others = self.entries.iter().filter(|entry| entry.member != self.own.member);
        let servers = others.chain([&self.own]).map(async |entry| {
            let gateway = self.gateway(entry)?;
            gateway.members().await?;
            anyhow::Ok(needs_it(&gateway.server().await?).then_some((entry, gateway)))
        });
        // While any member is unwell, the quorum cannot spare another.
        let Ok(servers) = try_join_all(servers).await else { return Ok(()) };
        for (entry, gateway) in servers.iter().flatten() {
            tracing::info!("defragmenting {} of etcd {}", entry.member.name, self.cluster.name);
            gateway.defragment().await?;
            gateway.members().await?;
        }
        Ok(())
    }
}

/// Whether two fifths of the database are free, and that is enough to matter.
fn is_fragmented(server: &ServerStatus) -> bool {
    free(server) >= WORTH_FREEING.max(server.db_size.0 / 5 * 2)
}

/// Whether a full database has anything to gain.
fn has_free_space(server: &ServerStatus) -> bool {
    free(server) >= server.db_size.0 / 50
}

fn free(server: &ServerStatus) -> u64 {
    server.db_size.0.saturating_sub(server.db_size_in_use.0)
}
