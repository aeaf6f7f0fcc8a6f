//! A seeded simulation: a generated cluster is made, changed and deleted, while calls are throttled,
//! fail or lose their replies, listings lag, credentials expire, and runs are killed or interrupted.
//!
//! The model, the diff, the schedule, the executor and its patience are the real ones, on a paused
//! clock. The drivers and the SDK are not: `tests/drivers/faults` does the same to those.
//!
//! `KELSON_SEEDS=0..1000` chooses the seeds.

mod account;
mod faults;
mod manifests;

use std::time::Duration;

use aws_config::{BehaviorVersion, SdkConfig};
use fastrand::Rng;
use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA};
use kelson_model::{
    Attr, Declared, Found, Key, KindId, Model, Owner, Plan, Resource, diff, kinds, teardown,
};
use tokio::time::{Instant, sleep, timeout};

use self::faults::{FaultRates, Simulated};
use super::step::STALENESS;
use super::{Options, Stopped};
use crate::call::Cx;
use crate::{Cloud, Error};

/// How long a stopped run may take to end.
const PROMPTLY: Duration = Duration::from_secs(5);

struct Simulation {
    cloud: Cloud,
    aws: Simulated,
    rng: Rng,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let config = SdkConfig::builder().behavior_version(BehaviorVersion::latest()).build();
        let aws = Simulated::new(FaultRates::generate(&mut rng), rng.fork());
        Self { cloud: Cloud::new(&config), aws, rng }
    }

    /// The plan for `model`, or with `delete` the one that removes it.
    async fn plan(&self, model: &Model, delete: bool) -> Plan {
        let inventory = self.aws.inventory(&Cx::reading(&self.cloud), model).await;
        let plan = if delete { teardown(&inventory) } else { diff(model, &inventory) };
        assert_eq!(plan.blockers, []);
        plan
    }

    async fn execute(&self, plan: &Plan, options: &Options) -> Result<(), Stopped> {
        self.cloud.execute_with(&self.aws, plan, options, &drop).await.map(drop)
    }

    /// Starts a run, and kills or interrupts it after a while.
    async fn cut_short(&mut self, plan: &Plan) {
        let (options, after) = (Options::default(), Duration::from_millis(1 << self.rng.u8(7..17)));
        let after = after.mul_f64(1.0 + self.rng.f64());
        let kill = self.rng.bool();
        let mut run = Box::pin(self.execute(plan, &options));
        let outcome = match timeout(after, &mut run).await {
            Ok(outcome) => outcome,
            Err(_) if kill => return self.aws.in_flight.set(0),
            Err(_) => {
                options.cancel.cancel();
                timeout(PROMPTLY, run).await.expect("an interrupted run ends promptly")
            }
        };
        assert_eq!(self.aws.in_flight.get(), 0, "calls in flight were dropped");
        assert!(outcome.as_ref().err().is_none_or(|it| it.failures.is_empty()), "{outcome:?}");
    }

    /// Runs until one run is left alone, which then has to do all the rest.
    async fn converge(&mut self, model: &Model, delete: bool) {
        for _ in 0..self.rng.u8(..3) {
            let plan = self.plan(model, delete).await;
            self.cut_short(&plan).await;
            sleep(STALENESS).await;
        }
        let plan = self.plan(model, delete).await;
        self.execute(&plan, &Options::default())
            .await
            .unwrap_or_else(|stopped| panic!("{stopped}"));
        sleep(STALENESS).await;

        let left = self.plan(model, delete).await.changes;
        assert_eq!(left.iter().map(|it| format!("{} {}", it.action, it.key)).join("\n"), "");
        assert_eq!(self.aws.account.borrow().twins, 0, "something was made twice");
    }

    fn found(&self) -> Vec<Found> {
        self.aws.account.borrow().now.iter().map(|entry| entry.found.clone()).collect()
    }

    /// Gives the account one of each named kind of resource that is somebody else's.
    fn add_neighbours(&self, model: &Model) {
        let named = model.resources.iter().filter(|(_, it)| it.resource.references().is_empty());
        for (own, declared) in named.unique_by(|(key, _)| key.kind) {
            let key = Key { kind: own.kind, name: "theirs".into() };
            let found = Found {
                attrs: account::attrs(&key, usize::MAX),
                name: key.name,
                resource: declared.resource.clone(),
                tags: declared.tags.clone(),
                owner: Owner::Foreign,
            };
            // Of some kinds, one with the same settings is the same one.
            if !found.is(own, &declared.resource) {
                self.aws.account.borrow_mut().put(found);
            }
        }
    }
}

async fn live_and_die(seed: u64) {
    let mut simulation = Simulation::new(seed);
    let [first, second] = manifests::generate(&mut simulation.rng);
    simulation.add_neighbours(&first);
    let before = simulation.found();
    simulation.converge(&first, false).await;
    simulation.converge(&second, false).await;
    simulation.converge(&second, true).await;
    assert_eq!(simulation.found(), before, "the account is not as it was");
}

/// Runs `test` on a clock of its own, with the executor's jitter seeded too. Says if it passed.
fn passes(seed: u64, test: impl AsyncFnOnce(u64) + std::panic::UnwindSafe) -> bool {
    let run = move || {
        fastrand::seed(seed);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().expect("a runtime").block_on(test(seed));
    };
    std::panic::catch_unwind(run).is_ok()
}

#[test]
fn every_run_converges_with_nothing_duplicated_leaked_or_foreign_touched() {
    let seeds = std::env::var("KELSON_SEEDS").unwrap_or_else(|_| "0..20".into());
    let (first, end) = seeds.split("..").flat_map(str::parse).collect_tuple().expect("FIRST..END");
    let failed = (first..end).filter(|seed| !passes(*seed, live_and_die)).collect_vec();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn a_denied_call_stops_the_run_promptly_and_names_its_action() {
    let model = manifests::model(PRIVATE_HA, &[]);
    let made =
        [KindId::Vpc, KindId::RolePolicy, KindId::Listener, KindId::Route, KindId::LifecycleHook];
    let deleted = [KindId::AutoscalingGroup, KindId::Subnet, KindId::Vpc];
    let cases = made.map(|kind| (kind, false)).into_iter().chain(deleted.map(|kind| (kind, true)));
    for (seed, (kind, delete)) in (0..).zip(cases) {
        let deny = std::panic::AssertUnwindSafe(&model);
        assert!(passes(seed, async move |seed| {
            let mut simulation = Simulation::new(seed);
            if delete {
                simulation.converge(&deny, false).await;
            }
            simulation.aws.denied.set(Some(kind));
            let plan = simulation.plan(&deny, delete).await;
            let options = Options { keep_going: delete, ..Options::default() };
            let stopped = simulation.execute(&plan, &options).await.unwrap_err();
            let denied_at: Instant = simulation.aws.denied_at.get().expect("a call was denied");
            assert!(denied_at.elapsed() < PROMPTLY, "{kind}: {:?}", denied_at.elapsed());
            assert!(stopped.to_string().contains(&format!("sim:Write{kind} failed")), "{stopped}");
        }));
    }
}

#[test]
fn a_resource_that_still_holds_a_mark_is_never_sent() {
    let unknown = Key::of::<kinds::Vpc>("unknown").late(Attr::Id);
    // A token that lacks either end, or whose kind does not exist, is broken.
    let (open, rest) = unknown.split_at(unknown.ceil_char_boundary(1));
    let texts = [&unknown, open, rest, &unknown.replace("Vpc", "Nothing")];
    let places: [fn(&mut Declared, &str); 4] = [
        |it, text| _ = it.tags.insert("key".into(), text.into()),
        |it, text| _ = it.tags.insert(text.into(), "value".into()),
        |it, text| template(it).instance_type = text.into(),
        |it, text| _ = template(it).machine_tags.insert("key".into(), text.into()),
    ];
    for (text, place) in texts.into_iter().cartesian_product(places) {
        assert!(passes(0, async |seed| {
            let mut model = manifests::model(MINIMAL, &[]);
            let key = model.groups["nodes"].template.clone();
            place(model.resources.get_mut(&key).unwrap(), text);

            let simulation = Simulation::new(seed);
            let plan = simulation.plan(&model, false).await;
            let stopped = simulation.execute(&plan, &Options::default()).await.unwrap_err();
            let [failure] = &stopped.failures[..] else { panic!("{stopped}") };
            assert!(
                failure.key == key && matches!(failure.error, Error::Unresolved(_)),
                "{stopped}"
            );
            assert!(simulation.found().iter().all(|found| found.key() != key));
        }));
    }
}

fn template(declared: &mut Declared) -> &mut kinds::LaunchTemplate {
    let Resource::LaunchTemplate(template) = &mut declared.resource else { unreachable!() };
    template
}
