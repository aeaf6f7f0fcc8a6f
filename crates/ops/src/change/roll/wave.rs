//! Decides which of a group's machines go next.

use std::collections::BTreeSet;

use itertools::Itertools;
use kelson_manifest::Amount;
use kelson_protocol::Role;

use crate::inspect::{GroupStatus, InstanceStatus, LifecycleState};

/// How far a group may be from its size. The two are never both zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    /// How many machines the group may have too many.
    surge: usize,
    /// How many machines the group may have too few.
    unavailable: usize,
}

impl Limits {
    /// kOps' reading of `rollingUpdate`. Without the API, nothing shows that a surge is ready.
    pub(super) fn of(group: &GroupStatus, has_api: bool) -> Self {
        let size = group.scaling.desired as usize;
        let count = |amount, divide: fn(usize) -> usize| match amount {
            Amount::Count(count) => count as usize,
            Amount::Percent(percent) => divide(size.saturating_mul(percent as usize)),
        };
        let surge =
            group.rolling_update.max_surge.map_or(1, |it| count(it, |part| part.div_ceil(100)));
        let unavailable =
            group.rolling_update.max_unavailable.map_or(0, |it| count(it, |part| part / 100));
        match group.role {
            // A control-plane node's successor needs its interface and volumes, and a detached
            // bastion is out of its load balancer.
            Role::ControlPlane | Role::Bastion | Role::Bootstrap => {
                Self { surge: 0, unavailable: 1 }
            }
            _ if surge == 0 || !has_api => {
                Self { surge: 0, unavailable: (surge + unavailable).max(1) }
            }
            _ => Self { surge, unavailable },
        }
    }

    /// One machine at a time.
    fn wary(self) -> Self {
        Self { surge: self.surge.min(1), unavailable: usize::from(self.surge == 0) }
    }
}

#[derive(Debug, Default)]
pub(super) struct Wave<'a> {
    /// The machines that leave the group first, and work on until their successors are ready.
    pub(super) detach: Vec<&'a InstanceStatus>,
    /// The machines that are then drained and terminated.
    pub(super) retire: Vec<&'a InstanceStatus>,
    /// Whether the machines are broken ones, whose end takes nothing away.
    pub(super) is_repair: bool,
}

impl<'a> Wave<'a> {
    /// The next of the `doomed` machines. Nothing is retired only if none is left.
    pub(super) fn next(group: &'a GroupStatus, doomed: &BTreeSet<String>, limits: Limits) -> Self {
        let going = group.machines.iter().filter(|it| doomed.contains(&it.id)).collect_vec();
        let at = |state| going.iter().copied().filter(move |machine| machine.lifecycle == state);
        // These would be the successors of the others.
        let warm: Vec<_> = at(LifecycleState::Warm).collect();
        if !warm.is_empty() {
            return Self { retire: warm, ..Self::default() };
        }

        let Limits { surge, unavailable } =
            if successors(group, doomed).next().is_some() { limits } else { limits.wary() };
        let broken = at(LifecycleState::Serving).filter(|machine| machine.is_broken());
        let broken: Vec<_> = broken.take(surge + unavailable).collect();
        if !broken.is_empty() {
            return Self { retire: broken, is_repair: true, ..Self::default() };
        }

        let mut serving = at(LifecycleState::Serving).sorted_by_key(|machine| !machine.cordoned);
        let detached: Vec<_> = at(LifecycleState::Detached).collect();
        let detach: Vec<_> = serving.by_ref().take(surge.saturating_sub(detached.len())).collect();
        let retire = detached.into_iter().chain(detach.clone()).chain(serving.take(unavailable));
        Self { retire: retire.collect(), detach, is_repair: false }
    }

    /// How many working machines go before their successors are there.
    pub(super) fn unavailable(&self) -> usize {
        let serving = self.retire.iter().filter(|it| it.lifecycle == LifecycleState::Serving);
        if self.is_repair { 0 } else { serving.count() - self.detach.len() }
    }

    /// Whether an earlier run had begun to drain these machines. Their pods may have no other place until
    /// the successors come.
    pub(super) fn is_under_way(&self) -> bool {
        self.detach.is_empty()
            && self
                .retire
                .iter()
                .all(|machine| machine.cordoned && machine.lifecycle == LifecycleState::Serving)
    }
}

/// The machines of `group` that are as a roll leaves them.
pub(super) fn successors<'a>(
    group: &'a GroupStatus,
    doomed: &'a BTreeSet<String>,
) -> impl Iterator<Item = &'a InstanceStatus> {
    group.machines.iter().filter(|it| {
        it.lifecycle == LifecycleState::Serving && !it.is_stale() && !doomed.contains(&it.id)
    })
}

#[cfg(test)]
mod tests {
    use kelson_aws::ScalingGroup;
    use kelson_manifest::RollingUpdate;

    use super::*;

    /// A group with one machine for each letter: **o**ld, **b**roken, **c**ordoned, **d**etached,
    /// **w**arm or **n**ew.
    fn group(
        letters: &str,
        max_surge: Option<Amount>,
        max_unavailable: Option<Amount>,
    ) -> GroupStatus {
        let machine = |(index, letter)| InstanceStatus {
            id: format!("{letter}{index}"),
            lifecycle: match letter {
                'd' => LifecycleState::Detached,
                'w' => LifecycleState::Warm,
                _ => LifecycleState::Serving,
            },
            reasons: if letter == 'n' { vec![] } else { vec!["user data".to_owned()] },
            ready: Some(letter != 'b'),
            cordoned: matches!(letter, 'c' | 'd'),
            ..InstanceStatus::default()
        };
        let (name, group) = (String::new(), String::new());
        GroupStatus {
            name: "workers".to_owned(),
            role: Role::Node,
            is_pool: false,
            balancers: BTreeSet::new(),
            rolling_update: RollingUpdate { max_surge, max_unavailable, drain_and_terminate: true },
            scaling: ScalingGroup { name, group, min: 0, max: 20, desired: 10 },
            machines: letters.chars().enumerate().map(machine).collect(),
        }
    }

    /// The next wave, as `detached / retired`, with `...` if it is under way.
    fn next(letters: &str, surge: u32, unavailable: u32) -> String {
        let group = group(letters, Some(Amount::Count(surge)), Some(Amount::Count(unavailable)));
        let doomed = group.machines.iter().filter(|it| it.is_stale()).map(|it| it.id.clone());
        let wave = Wave::next(&group, &doomed.collect(), Limits::of(&group, true));
        let ids =
            |machines: Vec<&InstanceStatus>| itertools::join(machines.iter().map(|it| &it.id), " ");
        let under_way = if wave.is_under_way() { "..." } else { "" };
        format!("{} / {}{under_way}", ids(wave.detach), ids(wave.retire))
    }

    #[test]
    fn one_machine_goes_alone_until_a_new_one_is_there() {
        assert_eq!(next("oooo", 2, 1), "o0 / o0");
        assert_eq!(next("oooo", 0, 3), " / o0");
        assert_eq!(next("noooo", 2, 1), "o1 o2 / o1 o2 o3");
    }

    #[test]
    fn a_run_that_was_killed_counts_towards_the_surge() {
        assert_eq!(next("dno", 1, 0), " / d0");
        assert_eq!(next("dnoo", 2, 0), "o2 / d0 o2");
    }

    #[test]
    fn a_drain_that_was_begun_is_finished_first() {
        assert_eq!(next("oc", 0, 1), " / c1...");
        assert_eq!(next("noc", 0, 2), " / c2 o1");
        assert_eq!(next("oc", 1, 0), "c1 / c1");
    }

    #[test]
    fn a_detached_machine_outlives_its_broken_successor() {
        assert_eq!(next("dbo", 1, 0), " / b1");
    }

    #[test]
    fn the_warm_pool_is_emptied_before_it_can_be_drawn_on() {
        assert_eq!(next("oww", 1, 0), " / w1 w2");
    }

    #[test]
    fn limits_are_read_as_kops_reads_them() {
        let limits = |group: &GroupStatus, has_api| {
            let Limits { surge, unavailable } = Limits::of(group, has_api);
            (surge, unavailable)
        };
        let quarter = Some(Amount::Percent(25));
        assert_eq!(limits(&group("", None, None), true), (1, 0));
        assert_eq!(limits(&group("", quarter, quarter), true), (3, 2));
        assert_eq!(limits(&group("", quarter, quarter), false), (0, 5));
        assert_eq!(
            limits(&group("", Some(Amount::Count(0)), Some(Amount::Percent(1))), true),
            (0, 1)
        );
        assert_eq!(
            limits(&GroupStatus { role: Role::ControlPlane, ..group("", quarter, quarter) }, true),
            (0, 1)
        );
    }
}
