//! Takes members out of etcd before their machines and volumes go.
//!
//! etcd counts a member until a quorum agrees to forget it. Going from three members to one by
//! deleting two would therefore leave no quorum to do that.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use kelson_model::{KindId, Plan};
use kelson_protocol::etcd::Orders;

use super::inquiry::{ANSWER_TIME, inquire, unless};
use super::survey::Evidence;
use super::{Ensemble, Error, Member, State, Survey, backup, has_quorum};
use crate::{Event, Result, Review, Session, Subject};

/// etcd removes a member only some seconds after the last has gone, and after an election.
const TIMEOUT: Duration = Duration::from_mins(3);

/// The members that a plan takes away from etcd clusters that have had data.
#[derive(Debug, Default)]
pub struct Departures {
    /// Those that leave a cluster which goes on, each with that cluster's name.
    pub members: Vec<(String, Member)>,
    /// The clusters that keep none of their members.
    pub abandoned: Vec<String>,
}

/// What has to happen before a plan is carried out. The caller holds the lease.
pub async fn make_way(session: &Session, subject: &Subject, review: &Review) -> Result<()> {
    Departures::of(subject, &review.plan).await?.carry_out(session, subject).await
}

/// Refuses to render while Terraform would destroy a member that etcd still counts.
pub async fn guard(subject: &Subject, plan: &Plan) -> Result<()> {
    let departures = Departures::of(subject, plan).await?;
    if departures.members.is_empty() {
        return Ok(());
    }
    let survey = super::survey(subject).await?;
    let remaining = survey.etcd.iter().find_map(|etcd| departures.remaining(etcd));
    remaining.map_or(Ok(()), |why| Err(Error::NotRetired(why).into()))
}

impl Departures {
    /// Those that the manifest asks for, whoever is to apply it.
    pub async fn wanted(session: &Session, subject: &Subject) -> Result<Self> {
        session.emit(Event::Began("Reading the account"));
        let plan = subject.pending().await?;
        if !plan.blockers.is_empty() {
            return Err(crate::Error::Blocked(plan.blockers));
        }
        Self::of(subject, &plan).await
    }

    async fn of(subject: &Subject, plan: &Plan) -> Result<Self> {
        let deleted = plan.destructive().filter(|change| change.key.kind == KindId::Volume);
        let deleted: BTreeSet<_> = deleted.filter_map(|it| Some(it.found.as_ref()?.id())).collect();
        let mut departures = Self::default();
        if deleted.is_empty() {
            return Ok(departures);
        }
        let store = &subject.store;
        let survey = Survey::of_members(store, Evidence::Lately(&<_>::default())).await?;
        for Ensemble { name, members, .. } in survey.etcd {
            let Some(wanted) = subject.cluster.etcd.iter().find(|it| *it.name == name) else {
                continue;
            };
            if store.started(survey.generation, &name).await?.is_empty() {
                continue;
            }
            // A member whose volume is lost already has none to delete, and leaves all the same.
            let (leaving, staying): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| {
                deleted.contains(&*member.volume)
                    || wanted.members.iter().all(|seat| *seat.name != member.name)
            });
            if staying.is_empty() {
                departures.abandoned.push(name);
            } else {
                departures.members.extend(leaving.into_iter().map(|member| (name.clone(), member)));
            }
        }
        Ok(departures)
    }

    /// Backs etcd up, and has it forget these members. Any that were retired before and are not
    /// among them join again. The caller holds the lease.
    pub async fn carry_out(&self, session: &Session, subject: &Subject) -> Result<()> {
        let store = &subject.store;
        let retired: BTreeSet<_> = self.members.iter().map(|(_, it)| it.volume.clone()).collect();
        let order = |orders: &mut Orders| orders.retired.clone_from(&retired);
        let is_news = store.orders().await?.retired != retired;

        if is_news && !retired.is_empty() {
            let judge = async |survey: &Survey| {
                Ok(unless(survey.etcd.iter().filter_map(|etcd| self.shortfall(etcd))))
            };
            inquire(session, store, |_| {}, ANSWER_TIME * 2, judge)
                .await?
                .map_err(Error::Needed)?;
        }
        if is_news && !retired.is_empty() || !self.abandoned.is_empty() {
            self.back_up(session, subject).await?;
        }
        for etcd in &self.abandoned {
            let warning =
                format!("etcd {etcd} keeps no member, and will wait for `kelson etcd restore`");
            session.emit(Event::Warning(&warning));
        }

        if retired.is_empty() {
            if is_news {
                store.order(order).await?;
            }
            return Ok(());
        }
        let judge = async |survey: &Survey| {
            Ok(unless(survey.etcd.iter().filter_map(|etcd| self.remaining(etcd))))
        };
        inquire(session, store, order, TIMEOUT, judge).await?.map_err(Error::Lingering)?;
        for (etcd, member) in &self.members {
            session.emit(Event::Happened(&format!("Took {} out of etcd {etcd}", member.name)));
        }
        Ok(())
    }

    /// A failure is only a warning where a copy stays, or where no member is left to make a backup.
    async fn back_up(&self, session: &Session, subject: &Subject) -> Result<()> {
        let error = match backup(session, subject).await {
            Err(crate::Error::Etcd(error)) => error,
            made => return made.map(drop),
        };
        if !self.abandoned.is_empty() && has_quorum(session, subject).await? {
            return Err(error.into());
        }
        session.emit(Event::Warning(&error.to_string()));
        Ok(())
    }

    /// The members of `etcd` that leave, and those that stay, unless it is left as it is.
    fn split<'a>(&self, etcd: &'a Ensemble) -> Option<(Vec<&'a Member>, Vec<&'a Member>)> {
        let leaves = |member: &&Member| self.members.iter().any(|it| it.1.volume == member.volume);
        let (leaving, staying): (Vec<_>, _) = etcd.members.iter().partition(leaves);
        (!leaving.is_empty()).then_some((leaving, staying))
    }

    /// Why the members that stay could not go on by themselves.
    fn shortfall(&self, etcd: &Ensemble) -> Option<String> {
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
    fn remaining(&self, etcd: &Ensemble) -> Option<String> {
        let (leaving, _) = self.split(etcd)?;
        if etcd.quorum().is_none() {
            return Some(etcd.no_quorum());
        }
        let is_in = |member: &&&Member| member.state != State::Retired || etcd.counts(member);
        let names = leaving.iter().filter(is_in).map(|member| &member.name).join(", ");
        let why = etcd.failure().map(|failure| format!("; {failure}")).unwrap_or_default();
        (!names.is_empty()).then(|| format!("etcd {} still counts {names}{why}", etcd.name))
    }
}

#[cfg(test)]
mod tests {
    use kelson_protocol::etcd::Standing::{Follower, Isolated, Leader, Learner};

    use super::super::tests::survey_of;
    use super::*;

    #[test]
    fn members_leave_only_if_the_rest_keep_a_quorum() {
        let shortfall = |standings: &[_], leaving: &[usize]| {
            let etcd = survey_of(standings).etcd.remove(0);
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
