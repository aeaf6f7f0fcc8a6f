//! Has several groups go through their waves together, so that their machines boot at the same time.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use kelson_protocol::Role;

use super::options::RollOptions;
use super::wave::{Limits, Wave, successors};
use crate::inspect::{FleetStatus, GroupStatus, InstanceStatus, LifecycleState};
use crate::{Event, Result, Session};

/// A machine, with its group.
pub(super) type Placed<'a> = (&'a GroupStatus, &'a InstanceStatus);

/// What a roll does to a cluster.
pub(super) trait Acts {
    fn has_api(&self) -> bool;
    async fn look(&mut self) -> Result<FleetStatus>;
    /// Waits until the cluster is ready.
    async fn settle(&mut self) -> Result<()>;
    /// Takes machines out of their groups, and waits until their successors are ready.
    async fn surge(&mut self, machines: &[Placed<'_>]) -> Result<()>;
    /// Drains and terminates one batch of machines after another, and waits until the cluster is
    /// ready.
    async fn retire(&mut self, batches: &[Vec<Placed<'_>>]) -> Result<()>;
}

/// The names of the selected groups, in the sets that roll together and in their order.
pub(super) fn stages(status: &FleetStatus, options: &RollOptions) -> Vec<Vec<String>> {
    let selected = status.groups.iter().filter(|it| options.selection.has_group(&it.name, it.role));
    let selected = selected.collect_vec();
    let stages = selected.chunk_by(|a, b| {
        !options.sequential && [a.role, b.role] == [Role::Node; 2] && a.is_pool == b.is_pool
    });
    stages.map(|stage| stage.iter().map(|group| group.name.clone()).collect()).collect()
}

pub(super) struct Tally {
    pub(super) replaced: usize,
    /// How many were out of date at the start. More may become so on the way.
    pub(super) planned: usize,
}

impl Tally {
    fn announce(&self, session: &Session, machines: &[Placed<'_>]) {
        let total = self.planned.max(self.replaced + machines.len());
        for ((group, InstanceStatus { id, .. }), number) in machines.iter().zip(self.replaced + 1..)
        {
            let count = if total > 1 { format!(", {number} of {total}") } else { String::new() };
            session.emit(Event::Happened(&format!("Replacing {id} ({}){count}", group.name)));
        }
    }
}

/// Replaces the `doomed` machines of one stage, round by round. A failure ends it for all groups.
pub(super) async fn roll_stage(
    session: &Session,
    acts: &mut impl Acts,
    options: &RollOptions,
    (groups, mut doomed): (BTreeSet<String>, BTreeSet<String>),
    tally: &mut Tally,
) -> Result<()> {
    while !doomed.is_empty() {
        let status = acts.look().await?;
        let bounds = Bounds::of(status.machines_of(Role::Node).count(), options.parallelism);
        let rolled = status.groups.iter().filter(|it| groups.contains(&it.name)).collect_vec();
        let Some(Round { urgency, waves }) = Round::next(&rolled, &doomed, bounds, acts.has_api())
        else {
            break;
        };
        // A cluster is never ready while one of its API servers is broken, may not be while a machine
        // is half drained, and is not while a group waits for room.
        let can_be_ready = match urgency {
            Urgency::Repair => !waves[0].0.role.serves_api(),
            Urgency::HalfDrained | Urgency::InTheWay => false,
            Urgency::Surged | Urgency::Ordinary => true,
        };
        if can_be_ready {
            acts.settle().await?;
        }
        let (going, staying): (Vec<_>, Vec<_>) =
            waves.iter().partition(|(group, _)| group.rolling_update.drain_and_terminate);
        let batches = batches(&going, bounds.disrupted);
        let retired = batches.concat();
        tally.announce(session, &retired);
        let detached = waves.iter().flat_map(|(group, wave)| place(group, &wave.detach));
        let detached = detached.collect_vec();
        if !detached.is_empty() {
            acts.surge(&detached).await?;
        }
        for (GroupStatus { name, machines, .. }, _) in staying {
            let left = format!("The old machines of {name} stay, since drainAndTerminate is false");
            session.emit(Event::Happened(&left));
            doomed.retain(|id| machines.iter().all(|machine| machine.id != *id));
        }
        if !batches.is_empty() {
            acts.retire(&batches).await?;
        }
        for (_, machine) in &retired {
            doomed.remove(&machine.id);
        }
        tally.replaced += retired.len();
    }
    Ok(())
}

/// The machines that are drained together: whole waves, and of several no more than `most`.
///
/// A wave without a surge goes alone. Its pods may have no place until it has ended, and two such
/// waves could each hold a disruption budget that the other waits for.
fn batches<'a>(waves: &[&'a (&'a GroupStatus, Wave<'a>)], most: usize) -> Vec<Vec<Placed<'a>>> {
    let (surging, others): (Vec<&_>, Vec<&_>) =
        waves.iter().copied().partition(|(_, it)| it.unavailable() == 0);
    let mut batches = Vec::<Vec<_>>::new();
    for (group, wave) in surging {
        match batches.last_mut().filter(|last| last.len() + wave.retire.len() <= most) {
            Some(last) => last.extend(place(group, &wave.retire)),
            None => batches.push(place(group, &wave.retire).collect()),
        }
    }
    batches.extend(others.into_iter().map(|(group, wave)| place(group, &wave.retire).collect()));
    batches
}

fn place<'a>(
    group: &'a GroupStatus,
    machines: &'a [&'a InstanceStatus],
) -> impl Iterator<Item = Placed<'a>> {
    machines.iter().map(move |machine| (group, *machine))
}

/// What a round may do to the whole cluster. One group's wave is held only to that group's limits.
#[derive(Clone, Copy)]
struct Bounds {
    /// How many machines are replaced.
    replaced: usize,
    /// How many machines are drained at once, and how many go before their successors are there.
    disrupted: usize,
}

impl Bounds {
    fn of(workers: usize, parallelism: Option<usize>) -> Self {
        Self {
            replaced: parallelism.unwrap_or((workers / 4).max(10)),
            disrupted: (workers / 10).max(1),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// No working machine may go before these.
    Repair,
    HalfDrained,
    /// Their successors work, while those of other groups lack the room that they take up.
    InTheWay,
    /// An earlier run has started the successors.
    Surged,
    Ordinary,
}

/// The waves that go together. There is at least one.
struct Round<'a> {
    urgency: Urgency,
    waves: Vec<(&'a GroupStatus, Wave<'a>)>,
}

impl<'a> Round<'a> {
    /// One wave goes alone until one of these groups has a new machine that works.
    fn next(
        groups: &[&'a GroupStatus],
        doomed: &BTreeSet<String>,
        bounds: Bounds,
        has_api: bool,
    ) -> Option<Self> {
        let is_proven =
            groups.iter().flat_map(|it| successors(it, doomed)).any(|it| !it.is_broken());
        let lacks_room =
            groups.iter().any(|it| it.machines.iter().any(is_detached) && !it.is_whole());
        let waves = groups.iter().map(|group| {
            let mut wave = Wave::next(group, doomed, Limits::of(group, has_api));
            let urgency = match wave.retire.iter().copied().any(is_detached) {
                _ if wave.is_repair => Urgency::Repair,
                _ if wave.is_under_way() => Urgency::HalfDrained,
                true if lacks_room && group.is_whole() => Urgency::InTheWay,
                true => Urgency::Surged,
                false => Urgency::Ordinary,
            };
            if urgency == Urgency::InTheWay {
                wave.detach.clear();
                wave.retire.retain(|machine| is_detached(machine));
            }
            (urgency, *group, wave)
        });
        // The group with the most left sets the roll's length, so it never waits.
        let left = |group: &GroupStatus| {
            group.machines.iter().filter(|it| doomed.contains(&it.id)).count()
        };
        let mut waves = (waves.filter(|(.., wave)| !wave.retire.is_empty()))
            .sorted_by_cached_key(|(urgency, group, _)| (*urgency, Reverse(left(group))));
        let (urgency, group, wave) = waves.next()?;
        let mut round = Self { urgency, waves: vec![(group, wave)] };
        for (_, group, wave) in waves.filter(|(other, ..)| is_proven && *other == urgency) {
            if round.has_room_for(group, &wave, bounds) {
                round.waves.push((group, wave));
            }
        }
        Some(round)
    }

    fn has_room_for(&self, group: &GroupStatus, wave: &Wave<'_>, bounds: Bounds) -> bool {
        let all = || self.waves.iter().map(|(_, wave)| wave).chain([wave]);
        // A detached machine leaves its load balancers before its successor is there.
        let shares_a_balancer =
            self.waves.iter().any(|(other, _)| !other.balancers.is_disjoint(&group.balancers));
        !shares_a_balancer
            && all().map(|it| it.retire.len()).sum::<usize>() <= bounds.replaced
            && (wave.unavailable() == 0
                || all().map(Wave::unavailable).sum::<usize>() <= bounds.disrupted)
    }
}

fn is_detached(machine: &InstanceStatus) -> bool {
    machine.lifecycle == LifecycleState::Detached
}
