//! Changes keep what they do not touch, and new manifests read without a finding.

use itertools::Itertools;
use kelson_manifest::testing::{cluster, edit};
use kelson_manifest::{Blueprint, Documents, Sources, Vpc};
use serde_json::json;

use crate::findings;

const COMMENTED: &str = "\
# Production.
---
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
    name: prod.example.com
spec:
    # Agreed with the shop team.
    kubernetesVersion: 1.34.3 # not before May
    channel: stable
    iam: {} # nothing yet
    sshAccess:
      - 10.0.0.0/8 # the office
    additionalPolicies:
        node: |
            []
    # One zone is enough.
    subnets:
      - cidr: 172.20.32.0/19
        name: a # the first
---
# The end.
";

#[test]
fn comments_and_layout_outlive_changes() {
    let changes = [
        "spec.kubernetesVersion=1.35",
        "spec.channel",
        "spec.iam.allowContainerRegistry=true",
        "spec.sshAccess=192.168.0.0/16,::/0",
        "spec.additionalPolicies.node=[\n]\n",
        "cluster.spec.networking.subnets[*].zone=us-east-1a",
        "spec.cloudLabels=a.b/c=yes",
    ];
    insta::assert_snapshot!(edit(COMMENTED, &changes));
}

#[test]
fn a_change_behind_an_alias_changes_one_place() {
    let text = "apiVersion: kops/v1alpha2\nkind: Cluster\nspec:\n  kubelet: &k\n    maxPods: 1\n  masterKubelet: *k\n";
    let documents =
        Documents::parse(&Sources::single("a", edit(text, &["spec.kubelet.maxPods=2"]))).unwrap();
    assert_eq!(
        documents.0[0].to_json()["spec"],
        json!({"kubelet": {"maxPods": 2}, "masterKubelet": {"maxPods": 1}})
    );
}

#[test]
fn variables_and_maps_of_lists_are_set_as_in_kops() {
    let changes = [
        "spec.networking.amazonVPC.env=WARM_IP_TARGET=5",
        "spec.kubeDNS.stubDomains=corp.example=10.0.0.2,10.0.0.3",
    ];
    let documents = Documents::parse(&Sources::single("a", edit(COMMENTED, &changes))).unwrap();
    let spec = &documents.0[0].to_json()["spec"];
    assert_eq!(
        spec["networking"]["amazonvpc"]["env"],
        json!([{"name": "WARM_IP_TARGET", "value": "5"}])
    );
    assert_eq!(spec["kubeDNS"]["stubDomains"], json!({"corp.example": ["10.0.0.2", "10.0.0.3"]}));
}

#[test]
fn a_wrong_path_is_explained() {
    let mut document = Documents::parse(&Sources::single("a", COMMENTED)).unwrap().0.remove(0);
    for (change, expected) in [
        ("spec.kubernetesVerison=1", "did you mean `kubernetesVersion`?"),
        ("spec.subnets.zone=a", "a list needs `[0]` or `[*]`"),
        ("spec.subnets[5].zone=a", "there is no item 5 in a list of 1"),
        ("spec.channel", "PATH=VALUE"),
    ] {
        assert!(document.set(change).unwrap_err().to_string().contains(expected), "{change}");
    }
}

#[test]
fn a_blueprint_spreads_the_control_plane_and_workers_over_its_zones() {
    let blueprint = Blueprint {
        name: "new.example.com".into(),
        zones: vec!["us-east-1a".into(), "us-east-1b".into()],
        control_plane_count: Some(3),
        node_count: Some(3),
        is_private: true,
        range: Vpc::DEFAULT_RANGE,
        etcd_clusters: vec![json!({"name": "main"})],
        bastion: Some(json!({})),
        ..Blueprint::default()
    };
    let text = blueprint.documents().unwrap().to_string();
    assert_eq!(findings(&text), "");
    let cluster = cluster(&text);
    assert_eq!(
        cluster.groups.iter().map(|group| format!("{}={}", group.name, group.max_size)).join(" "),
        "bastions=1 control-plane-us-east-1a-1=1 control-plane-us-east-1a-2=1 \
         control-plane-us-east-1b-1=1 nodes-us-east-1a=2 nodes-us-east-1b=1"
    );
    assert_eq!(cluster.etcd[0].members.iter().map(|member| &member.name).join(" "), "a-1 b-1 a-2");
    assert!(Blueprint { control_plane_count: Some(2), ..blueprint }.documents().is_err());
}
