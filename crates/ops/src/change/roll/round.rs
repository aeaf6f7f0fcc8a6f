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
    /// Drains and terminates machines, `at_once` at a time, and waits until the cluster is ready.
    async fn retire(&mut self, machines: &[Placed<'_>], at_once: usize) -> Result<()>;
}

/// The names of the selected groups, in the sets that roll together and in their order.
pub(super) fn stages(status: &FleetStatus, options: &RollOptions) -> Vec<Vec<String>> {
    let selected = status.groups.iter().filter(|it| options.selection.has_group(&it.name, it.role));
    let selected = selected.collect_vec();
    let stages =
        selected.chunk_by(|a, b| !options.sequential && [a.role, b.role] == [Role::Node; 2]);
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
        let waves = next_round(&rolled, &doomed, bounds, acts.has_api());
        let Some((first, wave)) = waves.first() else { break };
        // A cluster is never ready while one of its API servers is broken, and may not be while a
        // machine is half drained.
        if !(wave.is_repair && first.role.serves_api() || wave.is_under_way()) {
            acts.settle().await?;
        }
        let (going, staying): (Vec<_>, Vec<_>) =
            waves.iter().partition(|(group, _)| group.rolling_update.drain_and_terminate);
        let retired =
            going.iter().flat_map(|(group, wave)| place(group, &wave.retire)).collect_vec();
        tally.announce(session, &retired);
        let detached = waves.iter().flat_map(|(group, wave)| place(group, &wave.detach));
        acts.surge(&detached.collect_vec()).await?;
        for (GroupStatus { name, machines, .. }, _) in staying {
            let left = format!("The old machines of {name} stay, since drainAndTerminate is false");
            session.emit(Event::Happened(&left));
            doomed.retain(|id| machines.iter().all(|machine| machine.id != *id));
        }
        if let Some(largest) = going.iter().map(|(_, wave)| wave.retire.len()).max() {
            acts.retire(&retired, bounds.disrupted.max(largest)).await?;
        }
        for (_, machine) in &retired {
            doomed.remove(&machine.id);
        }
        tally.replaced += retired.len();
    }
    Ok(())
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
    /// An earlier run has started the successors.
    Surged,
    Ordinary,
}

impl Urgency {
    fn of(wave: &Wave<'_>) -> Self {
        if wave.is_repair {
            Self::Repair
        } else if wave.is_under_way() {
            Self::HalfDrained
        } else if wave.retire.iter().any(|it| it.lifecycle == LifecycleState::Detached) {
            Self::Surged
        } else {
            Self::Ordinary
        }
    }
}

/// The waves that go next. One goes alone until one of these groups has a new machine that works.
fn next_round<'a>(
    groups: &[&'a GroupStatus],
    doomed: &BTreeSet<String>,
    bounds: Bounds,
    has_api: bool,
) -> Vec<(&'a GroupStatus, Wave<'a>)> {
    let is_proven = groups.iter().flat_map(|it| successors(it, doomed)).any(|it| !it.is_broken());
    let waves = groups.iter().map(|it| (*it, Wave::next(it, doomed, Limits::of(it, has_api))));
    // The group with the most left sets the roll's length, so it never waits.
    let waves =
        waves.filter(|(_, wave)| !wave.retire.is_empty()).sorted_by_cached_key(|(group, wave)| {
            let left = group.machines.iter().filter(|it| doomed.contains(&it.id)).count();
            (Urgency::of(wave), Reverse(left))
        });
    let (mut round, mut replaced, mut unavailable) = (Vec::<(_, Wave<'_>)>::new(), 0, 0);
    for (group, wave) in waves {
        let fits = round.first().is_none_or(|(_, first)| {
            is_proven
                && Urgency::of(&wave) == Urgency::of(first)
                && replaced + wave.retire.len() <= bounds.replaced
                && (wave.unavailable() == 0 || unavailable + wave.unavailable() <= bounds.disrupted)
        });
        if fits {
            (replaced, unavailable) =
                (replaced + wave.retire.len(), unavailable + wave.unavailable());
            round.push((group, wave));
        }
    }
    round
}
