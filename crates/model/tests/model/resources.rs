//! What a manifest turns into.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA};
use kelson_model::kinds::{
    AutoscalingGroup, ElasticIp, InterfaceAttachment, LaunchTemplate, LifecycleHook, ManagedPolicy,
    Placement, Record, RecordValue, RolePolicy, SecurityGroupRule, Subnet, Traffic,
};
use kelson_model::{KindId, Model, terraform};

use crate::{IRSA, model};

const CONTROL_PLANE: &str = "control-plane-us-east-1a";

fn template<'a>(model: &'a Model, group: &str) -> &'a LaunchTemplate {
    model.get(&model.groups[group].template).expect("every group has one")
}

#[test]
fn a_private_cluster_has_these_resources() {
    let model = model(PRIVATE_HA, &[]);
    insta::assert_snapshot!(model.resources.keys().chain(model.lookups.keys()).join("\n"));
}

#[test]
fn every_dependency_is_declared_and_references_follow_the_list_of_kinds() {
    for model in [model(MINIMAL, &[]), model(PRIVATE_HA, &[IRSA, "spec.topology.dns.type=Private"])]
    {
        for (key, declared) in &model.resources {
            for needed in declared.dependencies() {
                assert!(
                    model.resources.contains_key(&needed) || model.lookups.contains_key(&needed),
                    "{key}: {needed}"
                );
            }
            for named in declared.resource.planned_references() {
                assert!(named.kind < key.kind || named.kind.is_lookup(), "{key} names {named}");
            }
        }
    }
}

#[test]
fn a_control_plane_node_keeps_its_interface_and_names_a_zone() {
    let model = model(MINIMAL, &[]);
    let group: &AutoscalingGroup = model.get(&model.groups[CONTROL_PLANE].launcher).unwrap();
    assert_eq!(group.placement, Placement::Zone("us-east-1a".into()));
    assert_eq!(
        template(&model, CONTROL_PLANE).network,
        InterfaceAttachment::Fixed(model.groups[CONTROL_PLANE].interface.clone().unwrap())
    );
}

#[test]
fn a_control_plane_node_gets_an_elastic_ip_only_if_dns_names_it_or_nothing_else_gives_an_address() {
    let addresses = |changes: &[&str]| {
        let model = model(MINIMAL, changes);
        (
            model.all::<ElasticIp>().count(),
            model.all::<Subnet>().any(|(_, subnet)| subnet.public_ips),
        )
    };
    assert_eq!(addresses(&[]), (0, true));
    assert_eq!(addresses(&["spec.api={dns: {}}", "spec.topology.dns.type=Public"]), (1, true));
    assert_eq!(addresses(&["spec.networkID=vpc-1", "spec.subnets[0].id=subnet-1"]), (1, false));
    assert_eq!(addresses(&[&format!("{CONTROL_PLANE}:spec.associatePublicIp=false")]), (0, false));
}

#[test]
fn workers_may_do_nothing_and_cannot_reach_etcd() {
    let model = model(PRIVATE_HA, &[]);
    assert!(model.all::<RolePolicy>().all(|(_, policy)| !policy.role.name().starts_with("nodes.")));

    let from_workers = model.all::<SecurityGroupRule>().filter(|(key, _)| {
        key.name.starts_with("from-nodes.") && key.name.ends_with("masters.ha.example.com")
    });
    let traffic = from_workers.map(|(_, rule)| rule.traffic).collect_vec();
    let open = |port| {
        traffic
            .iter()
            .any(|it| matches!(*it, Traffic::Tcp(first, last) if (first..=last).contains(&port)))
    };
    assert_eq!([443, 3988, 2380, 4001].map(open), [true, true, false, false]);
}

/// kOps' control plane lost its Route 53 rights with IRSA on, and so never wrote the name that
/// workers joined through.
#[test]
fn with_irsa_no_machine_needs_route_53() {
    let model = model(PRIVATE_HA, &[IRSA]);
    assert!(model.all::<RolePolicy>().all(|(_, it)| !it.policy.to_json().contains("route53")));
    assert!(!template(&model, "nodes").user_data.as_ref().unwrap().text.contains("api."));
    assert_eq!(model.all::<Record>().count(), 2);
}

#[test]
fn govcloud_gets_no_commercial_arn_and_no_alias() {
    let model = model(
        &PRIVATE_HA.replace("us-east-1", "us-gov-west-1"),
        &[IRSA, "spec.iam.allowContainerRegistry=true"],
    );
    for (path, text) in terraform::render(&model, &kelson_model::Known::default()).unwrap() {
        assert!(!text.contains("arn:aws:"), "{path}");
    }
    assert!(
        model
            .all::<Record>()
            .all(|(_, record)| !matches!(record.answer, RecordValue::Alias { .. }))
    );
}

#[test]
fn a_new_group_or_add_on_changes_no_other_groups_machines() {
    let before = model(MINIMAL, &[]);
    let more = format!(
        "{MINIMAL}---\n{{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {{name: video}}, \
         spec: {{role: Node, subnets: [us-east-1a], iam: {{profile: 'arn:aws:iam::123456789012:instance-profile/video'}}}}}}"
    );
    let after = model(
        &more,
        &["spec.nodeProblemDetector.enabled=true", "nodes:spec.nodeLabels={team: video}"],
    );
    for group in before.groups.keys() {
        assert_eq!(template(&before, group), template(&after, group));
    }
    assert!(before.all::<RolePolicy>().eq(after.all::<RolePolicy>()));
}

#[test]
fn rights_that_do_not_fit_inline_become_managed_policies() {
    let everything =
        ["awsLoadBalancerController", "certManager", "clusterAutoscaler", "snapshotController"];
    let changes = everything.map(|addon| format!("spec.{addon}.enabled=true"));
    let model = model(PRIVATE_HA, &changes.each_ref().map(String::as_str));

    let inline = model.all::<RolePolicy>().map(|(_, it)| &it.policy).collect_vec();
    let managed = model.all::<ManagedPolicy>().map(|(_, it)| &it.policy).collect_vec();
    assert!(inline.iter().all(|policy| policy.size() <= RolePolicy::LIMIT));
    assert!(
        !managed.is_empty() && managed.iter().all(|policy| policy.size() <= ManagedPolicy::LIMIT)
    );
    let written: usize = inline.iter().chain(&managed).map(|policy| policy.statements.len()).sum();
    assert_eq!(written, model.roles.iter().map(|role| role.grants.len()).sum::<usize>());
}

#[test]
fn what_the_user_brings_gets_at_most_a_tag() {
    let model = model(
        MINIMAL,
        &[
            "spec.networkID=vpc-1",
            "spec.subnets[0].id=subnet-1",
            "nodes:spec.securityGroupOverride=sg-1",
        ],
    );
    assert_eq!(
        model.kinds().into_iter().take_while(|kind| *kind < KindId::SecurityGroup).collect_vec(),
        [KindId::SharedTag]
    );
    assert!(model.all::<SecurityGroupRule>().all(|(_, rule)| rule.group.key().is_some()));
}

#[test]
fn a_dot_in_a_groups_name_stays_out_of_its_hooks() {
    let model = model(&PRIVATE_HA.replace("name: nodes\n", "name: nodes.large\n"), &[]);
    let hooks = model.all::<LifecycleHook>().map(|(_, hook)| hook.name.as_str()).collect_vec();
    assert_eq!(hooks, ["nodes-large-NTHLifecycleHook"]);
}

#[test]
fn a_machines_own_interface_has_its_tags() {
    let model = model(MINIMAL, &["spec.cloudLabels=team=shop"]);
    for (_, template) in model.all::<LaunchTemplate>() {
        let is_own = matches!(template.network, InterfaceAttachment::Own { .. });
        let team = template.interface_tags.get("team").map(String::as_str);
        assert_eq!(team, is_own.then_some("shop"), "{}", template.name);
    }
}

#[test]
fn a_private_file_repository_is_read_by_the_control_plane_alone() {
    let model = model(MINIMAL, &["spec.assets.fileRepository=s3://files/k8s"]);
    for (name, group) in &model.groups {
        let mut statements = group.grants.iter().map(|grant| grant.statement.to_string());
        assert_eq!(statements.any(|it| it.contains("arn:aws:s3:::files/k8s/*")), name != "nodes");
    }
}
