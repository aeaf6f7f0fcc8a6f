//! Shows that a cluster can boot, before anything is created.
//!
//! [`check`] lays a [`Model`] over what an account holds, and evaluates every boot step against the
//! result. Each need holds, fails or is unknown. An error means that the cluster would really
//! fail; what cannot be seen is a warning, never a pass. [`check_deployed`] holds another tool's
//! boot to the same evaluator, with no plan. Nothing here touches the network.

mod access;
mod boot;
pub mod codes;
mod compute;
mod containerd;
mod dns;
mod explain;
mod graph;
pub mod iam;
mod image;
mod kubernetes;
pub mod needs;
mod network;
mod outcome;
mod plan;
mod report;
mod scripts;
mod topology;
mod words;
mod world;

use std::collections::BTreeMap;

use kelson_iam::policy::Grant;
use kelson_manifest::{Code, Finding};
use kelson_model::{Account, Model, Plan};

pub use self::graph::graph;
pub use self::kubernetes::{Flaw, encryption_flaws};
use self::outcome::Outcomes;
pub use self::report::{Evaluation, Report, Verdict};
use self::world::World;

/// The rights that the operator is tested for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rights<'a> {
    /// The rights that the plan at hand uses. Lacking one is an error.
    pub plan: &'a [Grant],
    /// The rights that the cluster's whole life takes, deletion included. Lacking one is a warning.
    pub all: &'a [Grant],
}

/// Judges the cluster in `account` as it will be after `plan`, the whole diff of the two.
pub fn check(model: &Model, account: &Account, plan: &Plan, rights: Rights<'_>) -> Report {
    judge(World::new(model, account, plan, false), rights, true)
}

pub fn check_for_terraform(
    model: &Model,
    account: &Account,
    plan: &Plan,
    rights: Rights<'_>,
) -> Report {
    judge(World::new(model, account, plan, true), rights, true)
}

pub fn check_offline(model: &Model) -> Report {
    let account = Account::default();
    let plan = kelson_model::diff(model, &account.inventory);
    judge(World::new(model, &account, &plan, false), Rights::default(), false)
}

/// Judges a cluster that another tool has made, as it is: `model` holds what was found, and `boots`
/// what each group's machines go through. Its CA's key is at `private_key` in the state's bucket.
pub fn check_deployed(
    model: &Model,
    account: &Account,
    boots: &BTreeMap<String, needs::Boot>,
    private_key: &str,
) -> Report {
    let plan = Plan { known: account.inventory.answers.clone(), ..Plan::default() };
    let (world, mut out) =
        (World::new(model, account, &plan, false), Outcomes::without_references());

    topology::check_deployed(&world, &mut out);
    dns::check(&world, &mut out);
    compute::check_deployed(&world, boots, &mut out);
    access::check_deployed(&world, private_key, &mut out);
    boot::deployed::check(&world, boots, &mut out);
    plan::gaps(&world, &mut out);
    out.into_report(world.network)
}

fn judge(world: World<'_>, rights: Rights<'_>, online: bool) -> Report {
    let mut out = Outcomes::default();

    topology::check(&world, &mut out);
    dns::check(&world, &mut out);
    compute::check(&world, &mut out);
    containerd::check(world.cluster, &mut out);
    kubernetes::check(&world, &mut out);
    access::check(&world, rights, &mut out);
    boot::agent::check(&world, &mut out);
    plan::check(&world, online, &mut out);
    out.extend(kelson_addons::findings(world.cluster));
    out.into_report(world.network)
}

pub fn codes() -> Vec<Code> {
    [kelson_manifest::codes::ALL, kelson_addons::codes::ALL, codes::ALL].concat()
}

/// Whether `finding` says only that the account lacks something, which the user's own Terraform
/// may yet create.
pub fn is_about_absence(finding: &Finding) -> bool {
    use codes::{
        IMAGE_NOT_FOUND, INTERNET_BLOCKED, NO_INTERNET_GATEWAY, NOT_FOUND, PROFILE_WITHOUT_ROLE,
        ZONE_NOT_FOUND,
    };

    [
        IMAGE_NOT_FOUND,
        INTERNET_BLOCKED,
        NO_INTERNET_GATEWAY,
        NOT_FOUND,
        PROFILE_WITHOUT_ROLE,
        ZONE_NOT_FOUND,
    ]
    .contains(&finding.code)
}
