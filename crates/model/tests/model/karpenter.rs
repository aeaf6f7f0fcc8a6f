//! What a group of Karpenter's becomes.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, WITH_KARPENTER, edited};
use kelson_model::cost::{Sizes, Usage};
use kelson_model::explain::ShownChange;
use kelson_model::karpenter::{Launched, NodePool, changes_more_than_user_data};
use kelson_model::kinds::{AutoscalingGroup, EventTarget, Object, Queue};
use kelson_model::{Blocker, Model, late};
use kelson_protocol::tags;
use serde_json::{Value, json};

use crate::plans::Account;

fn model(changes: &[&str]) -> Model {
    crate::model(MINIMAL, &[&WITH_KARPENTER, changes].concat())
}

/// The `spec` of the class and of the pool of `nodes`.
fn specs(changes: &[&str]) -> [Value; 2] {
    let model = model(changes);
    let document: &Object = model.get(&model.groups["nodes"].launcher).unwrap();
    let mut document: Value = serde_json::from_str(&late::readable(&document.content)).unwrap();
    [0, 1].map(|index| document["objects"][index]["spec"].take())
}

fn pool(changes: &[&str]) -> NodePool {
    model(changes).groups["nodes"].pool.clone().unwrap()
}

#[test]
fn the_class_and_the_pool_carry_the_groups_settings() {
    let [mut class, pool] = specs(&[
        "nodes:spec.maxSize=9",
        "nodes:spec.tenancy=dedicated",
        "nodes:spec.mixedInstancesPolicy={onDemandAboveBase: 50, instanceRequirements: \
         {cpu: {min: 2, max: 8}, memory: {min: 4Gi}, excludedInstanceTypes: [t2.*, m5.large]}}",
        "nodes:spec.volumes=[{device: /dev/xvdd, size: 10, type: st1}]",
        "nodes:spec.instanceMetadata={httpPutResponseHopLimit: 2}",
        "nodes:spec.additionalSecurityGroups=[sg-1]",
        "nodes:spec.additionalUserData=[{name: a.sh, type: text/x-shellscript, content: mine}]",
        "nodes:spec.kubelet={kubeReserved: {cpu: 500m}, evictionHard: 'memory.available<1Gi,nodefs.available<5.125%,containerfs.available<1Gi'}",
        "nodes:spec.nodeLabels={team: a, karpenter.sh/provisioner-name: old}",
        "nodes:spec.taints=['gpu:NoSchedule', 'karpenter.sh/unregistered:NoExecute', 'node.cilium.io/agent-not-ready=true:NoExecute']",
        "nodes:spec.rollingUpdate.drainAndTerminate=false",
    ]);
    assert!(class["userData"].take().as_str().unwrap().contains("mine"));
    for hash in [tags::CONFIG, tags::LAUNCH] {
        assert!(class["tags"][hash].take().is_string());
    }
    insta::assert_snapshot!(format!("{class:#}\n{pool:#}"));
}

#[test]
fn a_static_pool_has_room_for_a_successor_and_does_not_expire() {
    let [_, pool] = specs(&["nodes:spec.minSize=2", "nodes:spec.maxSize=2"]);
    assert_eq!((&pool["replicas"], &pool["limits"]), (&json!(2), &json!({"nodes": 3})));
    assert_eq!(pool["template"]["spec"]["expireAfter"], "Never");
}

#[test]
fn karpenter_has_a_queue_of_its_own_and_the_handler_keeps_to_the_other_groups() {
    let model = model(&[]);
    assert_eq!(model.all::<AutoscalingGroup>().count(), 1);
    let queues = model.all::<Queue>().map(|(_, queue)| &queue.name).join(" ");
    assert_eq!(queues, "minimal-example-com-karpenter minimal-example-com-nth");
    assert_eq!(model.all::<EventTarget>().map(|(_, it)| it.rule.as_str()).unique().count(), 7);
    assert!(pool(&[]).template.machine_tags.keys().all(|key| !key.contains("termination-handler")));
    assert_eq!(model.roster.groups["nodes"].taints[0].key, "karpenter.sh/unregistered");
}

#[test]
fn karpenter_may_pass_only_its_machines_roles() {
    let passed = |changes| {
        let model = model(changes);
        let role = model.roles.iter().find(|role| role.name.starts_with("karpenter.")).unwrap();
        let mut all = role.grants.iter().map(|grant| &grant.statement);
        let passing = all.find(|it| it.actions.items.contains("iam:PassRole")).unwrap();
        late::readable(&passing.resources.iter().flat_map(|it| &it.items).join(" "))
    };
    assert_eq!(passed(&[]), "arn:aws:iam::*:role/nodes.minimal.example.com");
    let own = ["nodes:spec.iam.profile=arn:aws:iam::1:instance-profile/own"];
    assert_eq!(passed(&own), "<role_arn of ExistingProfile own>");
}

#[test]
fn a_machine_is_outdated_by_what_makes_karpenter_replace_it() {
    let typed = "nodes:spec.machineType=m5.large";
    let before = pool(&[typed]);
    let machine = Launched {
        pool: "nodes".into(),
        settings: before.template.machine_tags[tags::LAUNCH].clone(),
        image: before.template.image.clone(),
        instance_type: "m5.large".into(),
        subnet: before.subnets[0].clone(),
        ..Launched::default()
    };
    for (change, drifts) in [
        ("nodes:spec.maxSize=50", false),
        ("nodes:spec.machineType=m5.large,m6i.large", false),
        ("nodes:spec.mixedInstancesPolicy.onDemandAboveBase=0", false),
        ("nodes:spec.machineType=m6i.large", true),
        ("nodes:spec.maxPrice=1", true),
        ("nodes:spec.image=ami-0123abcd", true),
        ("nodes:spec.rootVolumeSize=20", true),
        ("nodes:spec.nodeLabels.a=b", true),
        ("spec.kubernetesVersion=1.35.1", true),
    ] {
        assert_eq!(!pool(&[typed, change]).drift(&machine).is_empty(), drifts, "{change}");
    }
}

#[test]
fn a_rotation_changes_only_the_user_data() {
    let document = |changes: &[&str], workers| {
        let cluster = edited(MINIMAL, &[&WITH_KARPENTER, changes].concat());
        let mut inputs = crate::inputs(&cluster);
        inputs.revision.workers = workers;
        let model = kelson_model::build(&cluster, &inputs).unwrap();
        model.get::<Object>(&model.groups["nodes"].launcher).unwrap().clone()
    };
    let (before, rotated) = (document(&[], 0), document(&[], 1));
    assert!(before != rotated && !changes_more_than_user_data(&before, &rotated));
    for edit in ["nodes:spec.maxSize=3", "nodes:spec.sysctlParameters=[vm.swappiness=1]"] {
        assert!(changes_more_than_user_data(&before, &document(&[edit], 1)), "{edit}");
    }
}

#[test]
fn a_group_keeps_its_manager_and_its_mode() {
    let (fixed, scaled) = (["nodes:spec.minSize=1"], ["nodes:spec.manager"]);
    let cases: [&[&str]; 3] = [&[], &fixed, &scaled];
    for (before, after) in cases.iter().cartesian_product(cases) {
        let blockers = Account::with(&model(before)).plan(&model(after)).blockers;
        let is_refused = matches!(blockers[..], [Blocker::OtherLauncher { .. }]);
        assert_eq!(is_refused, *before != after, "{before:?} {after:?}");
    }
}

#[test]
fn a_plan_shows_none_of_the_users_user_data() {
    let part =
        "nodes:spec.additionalUserData=[{name: a.sh, type: text/x-shellscript, content: hunter2}]";
    let (without, with) = (model(&[]), model(&[part]));
    let plan = Account::with(&without).plan(&with);
    let comparison =
        kelson_model::explain::Comparison { plan: &plan, model: &with, former: Some(&without) };
    let shown = [comparison.changes(), plan.changes.iter().map(ShownChange::from).collect()];
    let shown = json!(shown).to_string();
    assert!(shown.contains("userData") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_static_pool_costs_what_an_auto_scaling_group_of_its_size_does() {
    let usage = |changes: &[&str]| Usage::of(&model(changes), &Sizes::new());
    let sized = ["nodes:spec.machineType=m5.large", "nodes:spec.minSize=3"];
    assert_eq!(usage(&sized), usage(&[sized[0], sized[1], "nodes:spec.manager"]));
    assert_ne!(usage(&sized), usage(&sized[..1]));
}
