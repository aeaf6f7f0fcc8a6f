//! What holds for every kind of resource.

use std::collections::BTreeSet;

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA};
use kelson_model::kinds::{
    ClassicLoadBalancer, Instance, KeyPair, LoadBalancer, Route, RouteTarget, SharedTag, Snapshot,
    SubnetMapping,
};
use kelson_model::{
    Attrs, Found, Inventory, KindId, Known, Owner, Phase, Ref, Resource, Tags, Variant, teardown,
};

use crate::{IRSA, model};

/// Resources of every kind, which between them have every reference that a kind can have.
fn examples() -> Vec<Resource> {
    let large = [
        "spec.awsLoadBalancerController.enabled=true",
        "spec.certManager.enabled=true",
        "spec.clusterAutoscaler.enabled=true",
    ];
    let models = vec![
        model(PRIVATE_HA, &[IRSA, "spec.additionalNetworkCIDRs=[10.1.0.0/16]"]),
        model(MINIMAL, &large),
        model(MINIMAL, &["spec.topology.dns.type=Public", "spec.api={dns: {}}"]),
        model(MINIMAL, &["spec.topology.dns.type=Private"]),
        model(
            MINIMAL,
            &[
                "spec.topology.dns.type=Private",
                "metadata.annotations={kelson/private-zone: create}",
            ],
        ),
    ];
    // kelson makes these only with IDs that the user gives, or finds them made by Kubernetes.
    let mapping =
        SubnetMapping { subnet: Ref::to("a"), address: Some(Ref::to("a")), private_ip: None };
    let others = [
        SharedTag { subnet: Ref::to("a"), key: "key".into(), value: "1".into() }.wrap(),
        Route {
            table: Ref::to("a"),
            destination: ipnet::Ipv4Net::default(),
            target: RouteTarget::Interface(Ref::to("a")),
        }
        .wrap(),
        LoadBalancer {
            name: "a".into(),
            internal: false,
            subnets: [mapping].into(),
            groups: BTreeSet::new(),
            cross_zone: false,
            access_logs: None,
        }
        .wrap(),
        ClassicLoadBalancer { subnets: [Ref::to("a")].into(), groups: [Ref::to("a")].into() }
            .wrap(),
        KeyPair { name: "a".into(), public_key: String::new() }.wrap(),
        Instance { subnet: Some(Ref::to("a")) }.wrap(),
        Snapshot.wrap(),
    ];
    let declared = models.into_iter().flat_map(|model| model.resources.into_values());
    declared.map(|declared| declared.resource).chain(others).collect()
}

fn found(resource: Resource, handle: &str) -> Found {
    let attrs = Attrs::from([(resource.kind().traits().named_by, handle.to_owned())]);
    Found { name: handle.to_owned(), resource, attrs, tags: Tags::new(), owner: Owner::Kelson }
}

#[test]
fn every_kind_is_deleted_before_those_that_it_refers_to() {
    let examples = examples();
    let example = |kind: KindId| {
        let example = examples.iter().find(|resource| resource.kind() == kind);
        example.unwrap_or_else(|| panic!("add a {kind} to the examples")).clone()
    };
    let kinds = KindId::ALL.iter().filter(|kind| !kind.is_lookup());
    kinds.for_each(|kind| drop(example(*kind)));

    let references =
        examples.iter().flat_map(|it| it.planned_references().map(move |key| (it, key)));
    let references = references.filter(|(_, key)| !key.kind.is_lookup());
    for (holder, key) in references.unique_by(|(holder, key)| (holder.kind(), key.kind)) {
        let held = found(example(key.kind), "held");
        let mut known = Known::default();
        known.insert(key.clone(), held.attrs.clone());
        let holder = found(known.resolve(holder), "holder");
        let pair = format!("{} refers to {}", holder.resource.kind(), key.kind);

        let plan = teardown(&Inventory { found: vec![holder, held], ..Inventory::default() });
        let steps = plan.steps();
        let [holder, held] = ["holder", "held"]
            .map(|name| steps.iter().position(|step| step.key.name == name).unwrap());
        let waits = (steps[held].after.contains(&holder), steps[holder].after.contains(&held));
        assert_eq!(waits, (true, false), "{pair}, and has to follow it in resource_kinds!");
    }
}

#[test]
fn kops_types_and_phases_name_kelsons_kinds() {
    use KindId::{AddressAssociation, ElasticIp, Role, Subnet, Volume};
    assert_eq!(KindId::of_kops_type("ElasticIP"), Some(vec![ElasticIp, AddressAssociation]));
    assert_eq!(KindId::of_kops_type("IAMRole"), Some(vec![Role]));
    assert_eq!(KindId::of_kops_type("Role"), Some(vec![Role]));
    assert_eq!(KindId::of_kops_type("EgressOnlyInternetGateway"), Some(vec![]));
    assert_eq!(KindId::of_kops_type("Nothing"), None);
    let phases = ["Network", "iam", "cluster"].map(|name| name.parse::<Phase>().unwrap());
    assert_eq!([Subnet, Role, Volume].map(KindId::phase), phases);
}
