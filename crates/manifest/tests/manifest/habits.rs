//! Manifests as kOps' users write them, and what kOps makes of those.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA, cluster, edit, edited};
use kelson_manifest::{Cluster, Documents, Egress, Group, Sources, Supplement, read};
use kelson_protocol::{KubernetesVersion, Role};
use serde_json::{Value, json};

use crate::findings;

fn control_plane(cluster: &Cluster) -> &Group {
    cluster.groups_of(Role::ControlPlane).next().unwrap()
}

#[test]
fn of_the_workers_kubelet_only_taints_and_closed_doors_reach_the_control_plane() {
    let cluster = edited(
        MINIMAL,
        &[
            "spec.kubelet={maxPods: 8, kubeReserved: {memory: 6Gi}, nodeLabels: {pool: apps}, \
             anonymousAuth: false, taints: ['starting=true:NoExecute']}",
            "spec.masterKubelet={podPidsLimit: 99, anonymousAuth: true}",
        ],
    );
    let (member, workers) = (control_plane(&cluster), cluster.group("nodes").unwrap());
    assert_eq!(
        Value::from(member.components.kubelet.config.clone()),
        json!({"podPidsLimit": 99, "authentication": {"anonymous": {"enabled": false}}})
    );
    assert_eq!(member.taints.iter().map(|taint| &taint.key).join(" "), "starting");
    assert!(!member.labels.contains_key("pool"));
    assert_eq!(workers.components.kubelet.config["maxPods"], 8);
    assert_eq!(workers.labels["pool"], "apps");
}

#[test]
fn the_clusters_kernel_parameter_wins_over_a_groups() {
    let text = edit(
        MINIMAL,
        &[
            "spec.sysctlParameters=vm.swappiness=1",
            "nodes:spec.sysctlParameters=vm.swappiness=2,a.b=3",
        ],
    );
    assert!(findings(&text).contains("the cluster's vm.swappiness wins"), "{}", findings(&text));
    let sysctls = cluster(&text).group("nodes").unwrap().host.sysctls.clone();
    assert_eq!(json!(sysctls), json!({"vm.swappiness": "1", "a.b": "3"}));
}

#[test]
fn the_schedulers_configuration_may_be_a_file_asset() {
    let content = "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, \
                   profiles: [{schedulerName: packing}], \
                   clientConnection: {kubeconfig: /var/lib/kube-scheduler/kubeconfig}}";
    let asset = format!(
        "spec.fileAssets=[{{path: /var/lib/kube-scheduler/config.yaml, content: '{content}'}}]"
    );
    let text = edit(MINIMAL, &[&asset]);
    assert_eq!(findings(&text), "");
    let cluster = cluster(&text);
    let config = &control_plane(&cluster).components.scheduler.config;
    assert_eq!(config["profiles"], json!([{"schedulerName": "packing"}]));
}

#[test]
fn what_kops_writes_unasked_draws_no_finding() {
    let written = [
        "spec.etcdClusters[0].cpuRequest=200m",
        "spec.etcdClusters[*].memoryRequest=100Mi",
        "spec.etcdClusters[*].provider=Manager",
        "spec.topology.masters=public",
        "spec.topology.nodes=private",
        "spec.masterInternalName=api.internal.minimal.example.com",
        "spec.networking={calico: {majorVersion: v3}}",
    ];
    assert_eq!(findings(edit(MINIMAL, &written)), "");
    for chosen in ["spec.etcdClusters[0].cpuRequest=2", "spec.masterInternalName=k.example.com"] {
        assert!(findings(edit(MINIMAL, &[chosen])).contains("is ignored"), "{chosen}");
    }
}

#[test]
fn a_hint_says_where_a_field_belongs() {
    let cases = [
        ("spec.iam={additionalPolicies: {node: '[]'}}", "it belongs directly under `spec`"),
        (
            "spec.networking={kubenet: {}, nonMasqueradeCIDR: x}",
            "a file has it as `spec.nonMasqueradeCIDR`",
        ),
        (
            "spec.networking={kubenet: {}, tagSubnets: false}",
            "`spec.DisableSubnetTags`, with the opposite",
        ),
        ("nodes:spec={role: Node, volumeSize: 50}", "did you mean `rootVolumeSize`?"),
        ("nodes:spec={role: Node, rootVolume: {size: 50}}", "fields such as `spec.rootVolume"),
        ("nodes:spec={role: Node, maxPods: 50}", "it belongs directly under `spec.kubelet`"),
        ("nodes:spec={role: Node, sshAccess: []}", "it belongs under the `spec` of the Cluster"),
        ("spec.iam={region: us-east-1}", "remove it: the zone tells the region"),
        (
            "spec.subnets[0]={name: us-east-1a, type: Public, zone: us-east-1a, zones: []}",
            "did you mean `zone`?",
        ),
    ];
    for (change, hint) in cases {
        let findings = read(&Sources::single("a", edit(MINIMAL, &[change]))).findings;
        let hints = findings.iter().filter_map(|it| it.hint.as_ref()).join("\n");
        assert!(hints.contains(hint), "{change}: {hints}");
    }
}

#[test]
fn a_missing_release_is_the_stored_one_or_else_the_default_and_is_then_written() {
    let mut sources = Sources::single("a", edit(MINIMAL, &["spec.kubernetesVersion"]));
    let reading = read(&sources);
    assert_eq!(*reading.cluster.unwrap().version, KubernetesVersion::DEFAULT);
    assert!(reading.findings[0].message.contains("is missing, and is read as"));

    let stored = Sources::single("stored", edit(MINIMAL, &["spec.kubernetesVersion=1.33.4"]));
    let stored = Documents::parse(&stored).unwrap().0.into_iter().next();
    sources.supplement = Supplement { stored, ..Supplement::default() };
    assert_eq!(read(&sources).cluster.unwrap().version.to_string(), "1.33.4");
    let mut documents = Documents::parse(&sources).unwrap();
    sources.supplement.pin_release(&mut documents).unwrap();
    assert!(documents.to_string().contains("kubernetesVersion: 1.33.4"));
}

#[test]
fn a_url_for_a_release_is_led_to_the_file_repository() {
    let text =
        edit(MINIMAL, &["spec.kubernetesVersion=https://mirror.example.com/release/v1.34.3"]);
    let reading = read(&Sources::single("a", text));
    assert!(reading.cluster.is_none());
    assert!(reading.findings[0].hint.as_ref().unwrap().contains("assets.fileRepository"));
}

#[test]
fn a_file_repository_may_be_in_s3_under_a_path_that_is_no_pattern() {
    let cluster = edited(MINIMAL, &["spec.assets.fileRepository=s3://files/k8s/"]);
    assert_eq!(cluster.versions.mirror_in_s3(), Some("files/k8s"));
    for url in ["s3://", "s3://files/*", "s3://files/../a"] {
        let text = edit(MINIMAL, &[&format!("spec.assets.fileRepository={url}")]);
        assert!(findings(text).contains("cannot be"), "{url}");
    }
}

#[test]
fn a_nat_gateways_address_may_be_named_by_itself() {
    let cluster = edited(PRIVATE_HA, &["spec.subnets[0].publicIP=203.0.113.9"]);
    assert_eq!(*cluster.network.subnets[0].egress, Egress::PublicIp([203, 0, 113, 9].into()));
    let public = edit(MINIMAL, &["spec.subnets[0].publicIP=203.0.113.9"]);
    assert!(findings(public).contains("is ignored"));
}

#[test]
fn a_control_plane_node_takes_the_first_type_of_a_mix() {
    let name = control_plane(&cluster(MINIMAL)).name.clone();
    let mix = format!("{name}:spec.mixedInstancesPolicy.instances=m6i.large,m6a.large");
    let text = edit(MINIMAL, &[&mix, &format!("{name}:spec.maxPrice=0.1")]);
    assert_eq!(findings(&text).lines().filter(|it| it.contains("warning")).count(), 1);
    assert!(findings(&text).contains("is read as one on-demand m6i.large"));
    let cluster = cluster(&text);
    assert_eq!(*control_plane(&cluster).machine.instance_type, "m6i.large");
    assert!(control_plane(&cluster).scaling.mixed.is_none());
    assert!(control_plane(&cluster).machine.spot.is_none());
}

#[test]
fn set_takes_the_paths_of_kops_internal_api() {
    let cases = [
        (
            "cluster.spec.cloudProvider.aws.nlbSecurityGroupMode=Managed",
            "/cloudConfig/nlbSecurityGroupMode",
            json!("Managed"),
        ),
        (
            "spec.externalPolicies=control-plane=arn:a,arn:b",
            "/externalPolicies/master",
            json!(["arn:a", "arn:b"]),
        ),
        (
            r#"spec.additionalPolicies=node=[{"a": 1}]"#,
            "/additionalPolicies/node",
            json!(r#"[{"a": 1}]"#),
        ),
        (
            "spec.authentication.oidc.requiredClaims=a=b",
            "/kubeAPIServer/oidcRequiredClaim",
            json!(["a=b"]),
        ),
        ("spec.networking.tagSubnets=false", "/DisableSubnetTags", json!(true)),
        ("spec.hooks[0].enabled=0", "/hooks/0/disabled", json!(true)),
        (
            "spec.networking.topology.bastion.publicName=b",
            "/topology/bastion/bastionPublicName",
            json!("b"),
        ),
        ("spec.networking.topology.dns=Private", "/topology/dns/type", json!("Private")),
        ("spec.addons[0].manifest=a", "/addons/0/manifest", json!("a")),
        ("spec/certManager/enabled=T", "/certManager/enabled", json!(true)),
        ("spec.cloudLabels=example.com/a=b=c", "/cloudLabels/example.com~1a", json!("b=c")),
        ("spec.kubeDNS.affinity.nodeAffinity.a=b", "/kubeDNS/affinity/nodeAffinity/a", json!("b")),
    ];
    let spec = |changes: &[&str]| {
        let documents = Documents::parse(&Sources::single("a", edit(MINIMAL, changes))).unwrap();
        documents.0[0].to_json()["spec"].take()
    };
    for (assignment, pointer, value) in cases {
        assert_eq!(spec(&[assignment]).pointer(pointer), Some(&value), "{assignment}");
    }
    assert_eq!(spec(&["spec.api=", "spec.networking=", "spec.cloudLabels="]), spec(&[]));
    assert_eq!(spec(&["spec.cloudLabels=a"])["cloudLabels"], json!({"a": ""}));
    let cleared = spec(&["spec.authentication.oidc.clientID=a", "spec.authentication.oidc"]);
    assert_eq!(cleared["kubeAPIServer"], json!({}));
    let group = edited(MINIMAL, &["nodes:instancegroup.spec.rootVolume.size=50"]);
    assert_eq!(*group.group("nodes").unwrap().machine.root_volume.size, 50);
}

#[test]
fn a_copied_group_label_is_only_a_label() {
    let text = edit(MINIMAL, &["nodes:spec.nodeLabels=kops.k8s.io/instancegroup=its-old-name"]);
    assert!(findings(&text).contains("note") && !findings(&text).contains("warning"));
    assert_eq!(
        cluster(&text).group("nodes").unwrap().labels["kops.k8s.io/instancegroup"],
        "its-old-name"
    );
}

#[test]
fn the_pool_of_the_control_plane_may_have_any_name() {
    for name in ["controlPlane", "control-plane"] {
        let config = format!(
            "apiVersion: v1\nbaseDomain: example.com\nmetadata: {{name: a}}\npullSecret: ''\n\
             controlPlane: {{name: {name}, replicas: 3}}\n\
             platform: {{aws: {{region: us-east-1}}}}\n"
        );
        assert_eq!(cluster(&config).groups_of(Role::ControlPlane).count(), 3);
    }
}
