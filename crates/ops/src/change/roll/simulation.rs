//! Rolls on a simulated clock, in a cluster whose machines take three minutes to boot.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use kelson_aws::ScalingGroup;
use kelson_manifest::{Amount, RollingUpdate};
use kelson_protocol::Role;
use tokio::time::{Instant, sleep, sleep_until};

use super::options::RollOptions;
use super::round::{Acts, Placed, Tally, roll_stage, stages};
use crate::inspect::{FleetStatus, GroupStatus, InstanceStatus, LifecycleState};
use crate::{Error, Result, Session};

const BOOT: Duration = Duration::from_mins(3);
const DRAIN: Duration = Duration::from_secs(30);
/// How long the pods of one drain take to serve again.
const RESTART: Duration = Duration::from_secs(20);

struct Simulation {
    status: FleetStatus,
    /// When the last machine that was launched is ready.
    ready_at: Instant,
    /// The group whose new machines never join.
    doomed_to_fail: Option<&'static str>,
    /// The groups of the machines that each round has replaced.
    rounds: Vec<Vec<String>>,
    most_drained: usize,
    most_unavailable: usize,
}

impl Simulation {
    /// Three control-plane nodes, and a group of workers of each size, all out of date.
    fn new(sizes: &[u32], max_surge: Option<Amount>) -> Self {
        let control_plane = [(Role::ControlPlane, 1); 3];
        let groups = control_plane.into_iter().chain(sizes.iter().map(|size| (Role::Node, *size)));
        let groups = groups.enumerate().map(|(index, (role, size))| {
            let name = format!("{}-{index}", role.name());
            let old = (0..size).map(|number| InstanceStatus {
                id: format!("{name}-{number}"),
                reasons: vec!["user data".to_owned()],
                ready: Some(true),
                ..InstanceStatus::default()
            });
            let (min, max, desired, group) = (size, size, size, name.clone());
            GroupStatus {
                is_pool: false,
                machines: old.collect(),
                balancers: BTreeSet::new(),
                rolling_update: RollingUpdate {
                    max_surge,
                    max_unavailable: None,
                    drain_and_terminate: true,
                },
                scaling: ScalingGroup { name: name.clone(), group, min, max, desired },
                name,
                role,
            }
        });
        Self {
            status: FleetStatus { groups: groups.collect() },
            ready_at: Instant::now(),
            doomed_to_fail: None,
            rounds: Vec::new(),
            most_drained: 0,
            most_unavailable: 0,
        }
    }

    async fn roll(&mut self, options: &RollOptions) -> Result<Duration> {
        let (began, session) = (Instant::now(), Session::new(|_| {}));
        let mut tally = Tally { replaced: 0, planned: 0 };
        for stage in stages(&self.status, options) {
            let groups = stage.iter().filter_map(|name| self.status.group(name));
            let doomed: BTreeSet<_> = groups
                .flat_map(|it| &it.machines)
                .filter(|it| it.is_stale())
                .map(|it| it.id.clone())
                .collect();
            roll_stage(&session, self, options, (stage.into_iter().collect(), doomed), &mut tally)
                .await?;
        }
        assert!(!self.status.machines().any(InstanceStatus::is_stale));
        Ok(began.elapsed())
    }

    fn machines(&mut self, group: &GroupStatus) -> &mut Vec<InstanceStatus> {
        &mut self.status.groups.iter_mut().find(|it| it.name == group.name).unwrap().machines
    }

    fn launch_successor(&mut self, (group, machine): Placed<'_>) {
        let (id, ready) = (format!("{}-new", machine.id), self.doomed_to_fail != Some(&group.name));
        self.machines(group).push(InstanceStatus { id, ready: Some(ready), ..<_>::default() });
        self.ready_at = Instant::now() + BOOT;
    }
}

impl Acts for Simulation {
    fn has_api(&self) -> bool {
        true
    }

    async fn look(&mut self) -> Result<FleetStatus> {
        Ok(self.status.clone())
    }

    async fn settle(&mut self) -> Result<()> {
        sleep_until(self.ready_at).await;
        let broken = self.status.machines().find(|machine| machine.is_broken());
        broken.map_or(Ok(()), |it| Err(Error::other(format!("{} has not joined", it.id))))
    }

    async fn surge(&mut self, machines: &[Placed<'_>]) -> Result<()> {
        for (group, machine) in machines {
            let old = self.machines(group).iter_mut().find(|it| it.id == machine.id).unwrap();
            old.lifecycle = LifecycleState::Detached;
            self.launch_successor((group, machine));
        }
        self.settle().await
    }

    async fn retire(&mut self, batches: &[Vec<Placed<'_>>]) -> Result<()> {
        let mut unavailable = 0;
        for (position, batch) in batches.iter().enumerate() {
            sleep(if position == 0 { DRAIN } else { RESTART + DRAIN }).await;
            self.most_drained = self.most_drained.max(batch.len());
            for (group, machine) in batch {
                let all = self.machines(group);
                let old = all.remove(all.iter().position(|it| it.id == machine.id).unwrap());
                if old.lifecycle == LifecycleState::Serving {
                    unavailable += 1;
                    self.launch_successor((group, machine));
                }
            }
        }
        self.most_unavailable = self.most_unavailable.max(unavailable);
        self.rounds.push(batches.iter().flatten().map(|(group, _)| group.name.clone()).collect());
        self.settle().await
    }
}

/// The sizes of the rounds after the control plane's.
fn widths(simulation: &Simulation) -> Vec<usize> {
    simulation.rounds[3..].iter().map(Vec::len).collect()
}

#[tokio::test(start_paused = true)]
async fn sixty_groups_take_a_fifth_of_the_time_of_kops_order() {
    for size in [1, 2, 5] {
        let [mut together, mut in_turn] = [(); 2].map(|()| Simulation::new(&[size; 57], None));
        let quick = together.roll(&RollOptions::default()).await.unwrap();
        let sequential = RollOptions { sequential: true, ..RollOptions::default() };
        let slow = in_turn.roll(&sequential).await.unwrap();
        eprintln!("groups of {size}: {quick:?} against {slow:?}");
        assert_eq!(slow, (BOOT + DRAIN) * (3 + 57 * size));
        assert!(quick * 5 <= slow, "{quick:?} against {slow:?}");
        assert!(in_turn.rounds.concat().iter().dedup().all_unique());

        let workers = 57 * size as usize;
        assert!(widths(&together).iter().all(|width| *width <= workers / 4));
        assert!(together.most_drained <= workers / 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_roll_has_as_many_rounds_as_its_largest_group() {
    let mut simulation = Simulation::new(&[1, 4, 2], None);
    simulation.roll(&RollOptions::default()).await.unwrap();
    assert_eq!((widths(&simulation), simulation.most_drained), (vec![1, 3, 2, 1], 1));

    let mut simulation = Simulation::new(&[1; 6], None);
    simulation.roll(&RollOptions { parallelism: Some(2), ..RollOptions::default() }).await.unwrap();
    assert_eq!(widths(&simulation), [1, 2, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn groups_without_a_surge_take_no_more_than_a_tenth_of_the_workers_away() {
    for (sizes, most) in [(&[1; 3][..], 1), (&[3; 10], 3)] {
        let mut simulation = Simulation::new(sizes, Some(Amount::Count(0)));
        simulation.roll(&RollOptions::default()).await.unwrap();
        assert_eq!((simulation.most_unavailable, simulation.most_drained), (most, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_machine_that_fails_stops_every_group() {
    for (failing, rounds, launched) in [("node-3", vec![], 1), ("node-5", vec![1], 4)] {
        let mut simulation = Simulation::new(&[2; 3], None);
        simulation.doomed_to_fail = Some(failing);
        simulation.roll(&RollOptions::default()).await.unwrap_err();
        let new = simulation.status.machines_of(Role::Node).filter(|it| !it.is_stale());
        assert_eq!((widths(&simulation), new.count()), (rounds, launched));
    }
}

#[tokio::test(start_paused = true)]
async fn groups_behind_one_load_balancer_go_in_turn() {
    let mut simulation = Simulation::new(&[1; 5], None);
    for group in &mut simulation.status.groups[5..] {
        group.balancers.insert("ingress".to_owned());
    }
    simulation.roll(&RollOptions::default()).await.unwrap();
    assert_eq!(widths(&simulation), [1, 2, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_roll_that_found_no_room_first_ends_the_machines_that_have_successors() {
    let mut simulation = Simulation::new(&[2; 3], None);
    simulation.doomed_to_fail = Some("node-5");
    for _ in 0..2 {
        simulation.roll(&RollOptions::default()).await.unwrap_err();
    }
    let detached =
        simulation.status.machines().filter(|it| it.lifecycle == LifecycleState::Detached);
    assert_eq!(detached.map(|it| &it.id).collect_vec(), ["node-5-0"]);
}
