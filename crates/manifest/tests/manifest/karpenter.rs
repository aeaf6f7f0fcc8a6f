//! Groups with `manager: Karpenter`.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, WITH_KARPENTER, edit};
use kelson_manifest::{Group, Reading, Sources, read};

fn reading(changes: &[&str], disruption: &str) -> Reading {
    let text = edit(MINIMAL, &[&WITH_KARPENTER, changes].concat());
    let named = "  name: nodes\n";
    let annotated = format!("{named}  annotations: {{a: 1, kelson/disruption: {disruption:?}}}\n");
    read(&Sources::single("cluster.yaml", text.replacen(named, &annotated, 1)))
}

fn said(changes: &[&str], disruption: &str) -> String {
    reading(changes, disruption).findings.iter().join("\n")
}

fn group(changes: &[&str], disruption: &str) -> Group {
    let Reading { cluster, findings } = reading(changes, disruption);
    assert_eq!(findings.iter().join("\n"), "");
    cluster.unwrap().group("nodes").unwrap().clone()
}

#[test]
fn no_size_and_no_type_is_made_up() {
    let free = group(&[], "{}");
    let pool = free.karpenter.as_ref().unwrap();
    assert_eq!((pool.replicas, pool.max_nodes, free.type_in_words()), (None, None, "any"));
    assert_eq!(group(&["nodes:spec.minSize=0"], "{}").karpenter.unwrap().replicas, None);
}

#[test]
fn the_types_are_those_of_both_fields() {
    let mixed = "nodes:spec.mixedInstancesPolicy.instances=[m5.large, c5.large]";
    let both = group(&["nodes:spec.machineType=m6i.large,m5.large", mixed], "{}");
    assert_eq!(both.scaling.mixed.unwrap().types.iter().join(" "), "m6i.large m5.large c5.large");
}

#[test]
fn durations_take_the_forms_that_karpenter_does() {
    let written = "{consolidateAfter: 1.5m, terminationGracePeriod: 1h, \
                   budgets: [{nodes: 0, schedule: '*/15 8,20 1-7 Jan mon-fri', duration: 1.5h}]}";
    let pool = group(&["nodes:spec.maxInstanceLifetime=0s"], written).karpenter.unwrap().value;
    let disruption = pool.disruption;
    assert_eq!(disruption.consolidate_after.unwrap(), "90s");
    assert_eq!(disruption.termination_grace_period.unwrap(), "3600s");
    assert_eq!(disruption.budgets[0].window.as_ref().unwrap().1, "90m");
    assert_eq!(disruption.expire_after.unwrap(), "Never");
}

#[test]
fn what_karpenter_would_refuse_or_pass_over_is_named() {
    let excluded =
        "nodes:spec.mixedInstancesPolicy.instanceRequirements.excludedInstanceTypes=['m5.*xl']";
    for (changes, disruption, words) in [
        (&["spec.karpenter"][..], "{}", "which the cluster does not have"),
        (&["control-plane-us-east-1a:spec.manager=Karpenter"], "{}", "launches only workers"),
        (&["nodes:spec.warmPool.minSize=1"], "{}", "in no Auto Scaling group"),
        (&["nodes:spec.maxPrice=0.1"], "{}", "is read as Spot machines"),
        (&["nodes:spec.machineType=m5.large,big"], "{}", "an instance type such as"),
        (&["nodes:spec.manager"], "{}", "has no `manager: Karpenter`"),
        (&[excluded], "{}", "a whole family"),
        (&[], "{consolidateAftr: 1m}", "consolidateAfter"),
        (&[], "{expireAfter: soon}", "or Never"),
        (&[], "{budgets: [{nodes: 150%}]}", "0% to 100%"),
        (&[], "{budgets: [{nodes: 1, schedule: '@daily'}]}", "duration"),
        (&[], "{budgets: [{nodes: 1, reasons: [Old]}]}", "Drifted"),
        (&[], "{budgets: [{nodes: 1, schedule: 0 24 * * *, duration: 1h}]}", "five fields"),
        (&[], "{budgets: [{nodes: 1, schedule: 0 8 * * fri-mon, duration: 1h}]}", "five fields"),
        (&[], "{budgets: [", "kelson/disruption"),
    ] {
        let said = said(changes, disruption);
        assert!(said.contains(words), "{changes:?} {disruption}: {said}");
    }
}
