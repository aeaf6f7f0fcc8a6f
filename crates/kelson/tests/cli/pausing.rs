//! `pause` and `resume`, where no machine boots.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::Client;
use aws_sdk_ec2::types::NatGatewayState;

use crate::project::{APPLY, Project};

const PAUSE: &str = "pause NAME --yes";
const RESUME: &str = "resume NAME --yes --cloudonly";

/// The minimum, desired and maximum size of each group.
async fn sizes(project: &Project) -> String {
    let listed = Client::new(&project.aws().await).describe_auto_scaling_groups().send().await;
    let groups = listed.unwrap().auto_scaling_groups.unwrap().into_iter().map(|it| {
        let sizes = [it.min_size, it.desired_capacity, it.max_size].map(Option::unwrap);
        (it.auto_scaling_group_name.unwrap(), format!("{}/{}/{}", sizes[0], sizes[1], sizes[2]))
    });
    groups.collect::<BTreeMap<_, _>>().into_values().collect::<Vec<_>>().join(" ")
}

async fn resize(project: &Project, group: &str, [min, desired, max]: [i32; 3]) {
    let request = Client::new(&project.aws().await).update_auto_scaling_group();
    let request = request.auto_scaling_group_name(format!("{group}.{}", project.name));
    request.min_size(min).desired_capacity(desired).max_size(max).send().await.unwrap();
}

/// The public addresses of the NAT gateways that there are.
async fn gateways(project: &Project) -> Vec<String> {
    let listed = project.ec2().await.describe_nat_gateways().send().await.unwrap();
    let live =
        listed.nat_gateways().iter().filter(|it| it.state == Some(NatGatewayState::Available));
    live.map(|it| it.nat_gateway_addresses()[0].public_ip.clone().unwrap()).collect()
}

#[tokio::test]
async fn a_cluster_stays_paused_until_it_resumes_with_its_sizes_and_addresses() {
    let project = Project::new("night");
    let private = "    - {name: private-a, type: Private, zone: us-east-2a, cidr: 10.20.32.0/19}\n";
    project.edit("  networking:\n", &format!("{private}  networking:\n"));
    project.edit("[public-a]", "[private-a]");
    project.edit("maxSize: 2", "maxSize: 5");
    project.edit("minSize: 2", "minSize: 2\n  instanceProtection: true");
    project.ok(APPLY);
    resize(&project, "workers", [2, 4, 5]).await;
    let addresses = gateways(&project).await;
    insta::assert_snapshot!(
        project.run("pause NAME --delete-nat-gateways").stdout.split("Prices").next().unwrap()
    );
    assert_eq!(sizes(&project).await, "1/1/1 2/4/5");

    let said = project.run(&format!("{PAUSE} --delete-nat-gateways")).stderr;
    assert!(said.find("Resized workers").unwrap() < said.find("Resized control-plane").unwrap());
    assert_eq!((sizes(&project).await, gateways(&project).await), ("0/0/0 0/0/0".into(), vec![]));
    assert_eq!(project.run("get instances NAME -o json").json(), serde_json::json!([]));
    assert!(project.ok("status NAME").contains("Paused since"));
    project.ok("plan NAME --detailed-exitcode");
    assert!(!project.ok("cost NAME --offline").contains("t3.medium"));
    assert!(project.ok("policy NAME").contains("CreateNatGateway"));
    for command in ["validate cluster NAME", "logs NAME etcd", "etcd backup NAME", "rotate ca NAME"]
    {
        assert!(project.fails(1, command).contains("kelson resume night.k8s.local --yes"));
    }

    project.write("cluster.yaml", project.with_group("zeta"));
    project.edit("maxSize: 5", "maxSize: 3");
    project.edit("1.34.3", "1.35.7");
    assert!(project.ok("apply -f cluster.yaml --yes --roll").contains("stays paused"));
    assert_eq!(
        (sizes(&project).await, gateways(&project).await),
        ("0/0/0 0/0/0 0/0/0".into(), vec![])
    );
    project.edit("1.35.7", "1.36.3");
    assert!(project.fails(2, "plan -f cluster.yaml").contains("version-skew"));

    // Edits that are not applied stay so, and one that takes a group away stops the resumption.
    let applied = project.ok("get NAME -o yaml");
    let zone = "    - {name: b, type: Private, zone: us-east-2b, cidr: 10.20.64.0/19}\n";
    project.write("zones.yaml", applied.replace(private, &format!("{private}{zone}")));
    project.ok("replace -f zones.yaml");
    let store = project.store().await;
    let (key, edited) = (store.location().manifest(), project.ok("get NAME -o yaml"));
    store.bucket().put(&key, edited.replace("name: zeta", "name: other")).await.unwrap();
    assert!(project.fails(1, RESUME).contains("has the group zeta, and the stored manifest lacks"));
    store.bucket().put(&key, edited).await.unwrap();
    project.ok(RESUME);
    store.bucket().put(&key, applied).await.unwrap();
    assert_eq!(
        (sizes(&project).await, gateways(&project).await),
        ("1/1/1 2/3/3 2/2/3".into(), addresses)
    );
    project.ok("plan NAME --detailed-exitcode");
    assert!(project.ok(RESUME).contains("is not paused"));
}

#[tokio::test]
async fn either_command_goes_on_from_where_the_other_was_killed() {
    let project = Project::new("halfway");
    project.edit("maxSize: 2", "maxSize: 5");
    project.ok(APPLY);
    resize(&project, "workers", [2, 4, 5]).await;
    project.ok(PAUSE);
    for (next, expected) in [(PAUSE, "0/0/0 0/0/0"), (RESUME, "1/1/1 2/4/5")] {
        resize(&project, "control-plane-a.masters", [1, 1, 1]).await;
        assert!(project.fails(1, "status NAME").contains("half paused"));
        project.ok("plan NAME --skip-check --detailed-exitcode");
        project.ok(next);
        assert_eq!(sizes(&project).await, expected);
    }
}

#[tokio::test]
async fn what_could_not_be_resumed_or_is_not_meant_is_refused() {
    let project = Project::new("awake");
    project.ok("create -f cluster.yaml");
    assert!(project.fails(1, PAUSE).contains("has never been applied"));
    project.ok(APPLY);
    assert!(project.fails(1, "pause --yes").contains("needs the name"));
    project.ok("edit cluster NAME --set metadata.annotations.kelson/protect=true");
    assert!(project.fails(1, PAUSE).contains("kelson/protect"));
    project.ok("edit cluster NAME --unset metadata.annotations");

    let tag = aws_sdk_autoscaling::types::Tag::builder().resource_type("auto-scaling-group");
    let tag = tag.resource_id("workers.awake.k8s.local").key("kelson/terraform");
    let request = Client::new(&project.aws().await).create_or_update_tags();
    request.tags(tag.value("true").propagate_at_launch(false).build()).send().await.unwrap();
    assert!(project.fails(1, PAUSE).contains("Terraform manages awake.k8s.local"));
    assert_eq!(sizes(&project).await, "1/1/1 2/2/2");
}
