//! Takes members out of etcd before their machines and volumes go.
//!
//! etcd counts a member until a quorum agrees to forget it. Going from three members to one by
//! deleting two would therefore leave no quorum to do that.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use kelson_model::{KindId, Plan};
use kelson_protocol::etcd::Orders;

use super::backup::backup;
use super::error::EtcdError;
use super::orders::{ANSWER_TIME, has_quorum, inquire, unless};
use crate::change::operation::{Leased, Operation};
use crate::cluster::{Claim, OpenCluster};
use crate::inspect::{EtcdClusterStatus, EtcdStatus, Freshness, MemberCondition, MemberHealth};
use crate::{Error, Event, Result, Session};

/// etcd removes a member only some seconds after the last has gone, and after an election.
const TIMEOUT: Duration = Duration::from_mins(3);

/// `etcd retire`: takes out the members that the manifest no longer has, whoever is to apply it.
pub struct RetireMembers {
    pub cluster: OpenCluster,
}

impl Operation for RetireMembers {
    type Preview = Departures;
    type Outcome = ();
    const NAME: &'static str = "etcd retire";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<Departures> {
        session.emit(Event::Began("Reading the account"));
        let plan = self.cluster.pending().await?;
        if !plan.blockers.is_empty() {
            return Err(Error::Blocked(plan.blockers));
        }
        Departures::of(&self.cluster, &plan).await
    }

    async fn carry_out(&mut self, leased: &Leased, departures: Departures) -> Result<()> {
        departures.retire(leased, &self.cluster).await
    }
}

/// The members that a plan takes away from etcd clusters that have had data.
#[derive(Debug, Default)]
pub struct Departures {
    /// The members that leave a cluster which goes on, each with that cluster's name.
    pub members: Vec<(String, MemberHealth)>,
    /// The clusters that keep none of their members.
    abandoned: Vec<String>,
}

impl Departures {
    pub(crate) async fn of(cluster: &OpenCluster, plan: &Plan) -> Result<Self> {
        let deleted = plan.destructive().filter(|change| change.key.kind == KindId::Volume);
        let deleted: BTreeSet<_> = deleted.filter_map(|it| Some(it.found.as_ref()?.id())).collect();
        let mut departures = Self::default();
        if deleted.is_empty() {
            return Ok(departures);
        }
        let store = &cluster.store;
        let status = EtcdStatus::without_backups(store, Freshness::Recent(&<_>::default())).await?;
        for EtcdClusterStatus { name, members, .. } in status.etcd {
            let Some(wanted) = cluster.spec.etcd.iter().find(|it| *it.name == name) else {
                continue;
            };
            if store.started(status.generation, &name).await?.is_empty() {
                continue;
            }
            // A member whose volume is lost already has none to delete, and leaves all the same.
            let (leaving, staying): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| {
                deleted.contains(&*member.volume)
                    || wanted.members.iter().all(|its| *its.name != member.name)
            });
            if staying.is_empty() {
                departures.abandoned.push(name);
            } else {
                departures.members.extend(leaving.into_iter().map(|member| (name.clone(), member)));
            }
        }
        Ok(departures)
    }

    /// Fails while etcd still counts one of the members, which Terraform is about to destroy.
    pub(crate) async fn ensure_retired(&self, cluster: &OpenCluster) -> Result<()> {
        if self.members.is_empty() {
            return Ok(());
        }
        let status = EtcdStatus::of(cluster).await?;
        let remaining = status.etcd.iter().find_map(|etcd| self.remaining(etcd));
        remaining.map_or(Ok(()), |why| Err(EtcdError::NotRetired(why).into()))
    }

    /// Backs etcd up, and has it forget these members. Any that were retired before and are not
    /// among them join again.
    pub(crate) async fn retire(&self, leased: &Leased, cluster: &OpenCluster) -> Result<()> {
        let store = &cluster.store;
        let retired: BTreeSet<_> = self.members.iter().map(|(_, it)| it.volume.clone()).collect();
        let order = |orders: &mut Orders| orders.retired.clone_from(&retired);
        let is_news = store.orders().await?.retired != retired;

        if is_news && !retired.is_empty() || !self.abandoned.is_empty() {
            cluster.unless_paused()?;
        }
        if is_news && !retired.is_empty() {
            let judge = async |status: &EtcdStatus| {
                Ok(unless(status.etcd.iter().filter_map(|etcd| self.shortfall(etcd))))
            };
            inquire(leased, store, |_| {}, ANSWER_TIME * 2, judge)
                .await?
                .map_err(EtcdError::Needed)?;
        }
        if is_news && !retired.is_empty() || !self.abandoned.is_empty() {
            self.back_up(leased, cluster).await?;
        }
        for etcd in &self.abandoned {
            let warning =
                format!("etcd {etcd} keeps no member, and will wait for `kelson etcd restore`");
            leased.emit(Event::Warning(&warning));
        }

        if retired.is_empty() {
            if is_news {
                store.order(order).await?;
            }
            return Ok(());
        }
        let judge = async |status: &EtcdStatus| {
            Ok(unless(status.etcd.iter().filter_map(|etcd| self.remaining(etcd))))
        };
        inquire(leased, store, order, TIMEOUT, judge).await?.map_err(EtcdError::Lingering)?;
        for (etcd, member) in &self.members {
            leased.emit(Event::Happened(&format!("Took {} out of etcd {etcd}", member.name)));
        }
        Ok(())
    }

    /// A failure is only a warning where a copy stays, or where no member is left to make a backup.
    async fn back_up(&self, session: &Session, cluster: &OpenCluster) -> Result<()> {
        let error = match backup(session, cluster).await {
            Err(error) if error.is::<EtcdError>() => error,
            made => return made.map(drop),
        };
        if !self.abandoned.is_empty() && has_quorum(session, &cluster.store).await? {
            return Err(error);
        }
        session.emit(Event::Warning(&error.to_string()));
        Ok(())
    }

    /// The members of `etcd` that leave, and those that stay, unless it is left as it is.
    fn split<'a>(
        &self,
        etcd: &'a EtcdClusterStatus,
    ) -> Option<(Vec<&'a MemberHealth>, Vec<&'a MemberHealth>)> {
        let leaves =
            |member: &&MemberHealth| self.members.iter().any(|it| it.1.volume == member.volume);
        let (leaving, staying): (Vec<_>, _) = etcd.members.iter().partition(leaves);
        (!leaving.is_empty()).then_some((leaving, staying))
    }

    /// Why the members that stay could not go on by themselves.
    fn shortfall(&self, etcd: &EtcdClusterStatus) -> Option<String> {
        let (_, staying) = self.split(etcd)?;
        if etcd.quorum().is_none() {
            return Some(etcd.no_quorum());
        }
        let voters = staying.iter().filter(|member| etcd.counts(member));
        let healthy = voters.clone().filter(|member| member.state.votes()).count();
        (healthy * 2 <= voters.count()).then(|| {
            format!("etcd {} would have no quorum in {}", etcd.name, staying.iter().join(", "))
        })
    }

    /// Why the members that leave cannot be taken to be out.
    fn remaining(&self, etcd: &EtcdClusterStatus) -> Option<String> {
        let (leaving, _) = self.split(etcd)?;
        if etcd.quorum().is_none() {
            return Some(etcd.no_quorum());
        }
        let is_in = |member: &&&MemberHealth| {
            member.state != MemberCondition::Retired || etcd.counts(member)
        };
        let names = leaving.iter().filter(is_in).map(|member| &member.name).join(", ");
        let why = etcd.failure().map(|failure| format!("; {failure}")).unwrap_or_default();
        (!names.is_empty()).then(|| format!("etcd {} still counts {names}{why}", etcd.name))
    }
}

#[cfg(test)]
mod tests {
    use kelson_protocol::etcd::MemberState::{Follower, Isolated, Leader, Learner};

    use super::*;
    use crate::inspect::status_of;

    #[test]
    fn members_leave_only_if_the_rest_keep_a_quorum() {
        let shortfall = |states: &[_], leaving: &[usize]| {
            let etcd = status_of(states).etcd.remove(0);
            let members = leaving.iter().map(|&at| ("main".into(), etcd.members[at].clone()));
            Departures { members: members.collect(), abandoned: vec![] }.shortfall(&etcd)
        };
        assert_eq!(shortfall(&[Follower, Leader, Follower], &[1, 2]), None);
        assert_eq!(shortfall(&[Leader, Follower, Isolated], &[2]), None);
        assert_eq!(
            shortfall(&[Leader, Follower, Isolated], &[1]).unwrap(),
            "etcd main would have no quorum in a (leader), c (isolated)"
        );
        assert!(shortfall(&[Leader, Learner], &[0]).is_some());
        assert!(
            shortfall(&[Isolated, Isolated, Isolated], &[2]).unwrap().contains("has no quorum")
        );
    }
}
