//! What a manifest leaves unsaid, and how its layers merge.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA, cluster, edited};
use kelson_manifest::{Cluster, Dns, Image, RequestedRole, Zone, architecture};
use kelson_protocol::Arch;
use serde_json::{Value, json};

fn ranges(cluster: &Cluster) -> String {
    cluster.network.subnets.iter().filter_map(kelson_manifest::Subnet::cidr).join(" ")
}

#[test]
fn subnets_are_cut_as_kops_cuts_them() {
    let unset = "spec.subnets[*].cidr";
    assert_eq!(ranges(&edited(MINIMAL, &[unset])), "172.20.0.0/16");
    assert_eq!(
        ranges(&edited(PRIVATE_HA, &[unset])),
        "172.20.64.0/18 172.20.128.0/18 172.20.192.0/18 172.20.0.0/21 172.20.8.0/21 172.20.16.0/21"
    );
    let beside_a_written_one = "spec.subnets[1]={name: b, zone: us-east-1b, type: Public}";
    assert_eq!(ranges(&edited(MINIMAL, &[beside_a_written_one])), "172.20.32.0/19 172.20.128.0/17");
}

#[test]
fn omitted_fields_get_the_defaults_of_kops() {
    let unset = [
        "spec.api",
        "spec.topology",
        "nodes:spec.minSize",
        "nodes:spec.maxSize",
        "nodes:spec.subnets",
    ];
    let cluster = edited(PRIVATE_HA, &unset);
    let network = &cluster.network;
    let derived = format!("{} {} {}", network.pod_cidr, network.service_cidr, network.cluster_dns);
    assert_eq!(derived, "100.96.0.0/11 100.64.0.0/13 100.64.0.10");
    assert!(
        matches!(&*cluster.dns, Dns::Zone { private: false, zone } if **zone == Zone::Enclosing)
    );
    let balancer = cluster.api.load_balancer.as_ref().unwrap();
    assert!(
        balancer.subnets.len() == 3
            && balancer.subnets.iter().all(|it| it.name.starts_with("utility-"))
    );

    let nodes = cluster.group("nodes").unwrap();
    let root = &nodes.machine.root_volume;
    assert_eq!((*nodes.min_size, *nodes.max_size, nodes.subnets.len()), (2, 2, 3));
    assert_eq!(
        (*root.size, root.kind.as_str(), root.iops.map(|it| *it), root.encrypted),
        (128, "gp3", Some(3000), true)
    );
    assert!(edited(MINIMAL, &["spec.api"]).api.load_balancer.is_none());
}

#[test]
fn the_architecture_and_the_image_follow_the_type() {
    for arm in [
        "a1.large",
        "t4g.nano",
        "m6gd.large",
        "c7gn.large",
        "g5g.xlarge",
        "im4gn.large",
        "p6e-gb200.36xlarge",
    ] {
        assert_eq!(architecture(arm), Arch::Arm64, "{arm}");
    }
    for intel in ["g4dn.xlarge", "g6.xlarge", "m7i-flex.large", "u-6tb1.metal", "inf2.xlarge"] {
        assert_eq!(architecture(intel), Arch::Amd64, "{intel}");
    }
    let cluster = edited(
        MINIMAL,
        &["nodes:spec.machineType=m7g.large", "spec.subnets[0].zone=us-gov-west-1a"],
    );
    let Image::Named { owner, name } = &*cluster.group("nodes").unwrap().machine.image else {
        panic!()
    };
    assert_eq!(owner, cluster.partition().ubuntu_owner());
    assert!(*cluster.region == "us-gov-west-1" && name.contains("arm64"));
}

#[test]
fn a_group_lies_over_its_role_and_the_cluster() {
    let cluster = edited(
        MINIMAL,
        &[
            "spec.kubelet={maxPods: 50, featureGates: {A: 'true'}, evictionHard: 'memory.available<1Gi'}",
            "spec.masterKubelet.maxPods=20",
            "spec.fileAssets=[{name: a, content: all}, {name: b, content: some, roles: [Master]}]",
            "spec.cloudLabels={team: shop, tier: any}",
            "nodes:spec.kubelet.featureGates.B=false",
            "nodes:spec.fileAssets=[{name: a, content: own}]",
            "nodes:spec.cloudLabels.tier=",
        ],
    );
    let [control_plane, nodes] = &*cluster.groups else { panic!() };
    assert_eq!(control_plane.components.kubelet.config["maxPods"], 20);
    assert_eq!(
        Value::from(nodes.components.kubelet.config.clone()),
        json!({"maxPods": 50, "featureGates": {"A": true, "B": false}, "evictionHard": {"memory.available": "1Gi"}})
    );
    assert_eq!(control_plane.host.files.len(), 2);
    assert_eq!(nodes.host.files.iter().map(|file| &file.content).collect_vec(), [b"own"]);
    assert_eq!(format!("{:?}", nodes.tags), r#"{"team": "shop", "tier": ""}"#);
}

#[test]
fn the_api_server_keeps_node_restriction() {
    let fields = "spec.kubeAPIServer={appendAdmissionPlugins: [AlwaysPullImages], oidcRequiredClaim: [a=1, b=2], memoryLimit: 1Ki}";
    let settings = &edited(MINIMAL, &[fields]).groups[0].components.api_server;
    assert_eq!(
        settings.arguments().join(" "),
        "--enable-admission-plugins=AlwaysPullImages,NodeRestriction --oidc-required-claim=a=1 --oidc-required-claim=b=2"
    );
    assert_eq!(settings.memory_limit, Some(1024));
}

#[test]
fn further_documents_and_annotations_are_read() {
    let text = kelson_manifest::testing::edit(
        MINIMAL,
        &[
            "spec.serviceAccountIssuerDiscovery={discoveryStore: 's3://issuer/prod/', enableAWSOIDCProvider: true}",
            "metadata.annotations.kelson/protect=true",
            "metadata.annotations.kelson/addon.shop=chart: shop\nversion: 1.10\nvalues: {replicas: 2}\n",
        ],
    );
    let cluster = cluster(&format!(
        "{text}---
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {{name: registry}}
spec:
  secretRef: {{name: aws, namespace: images}}
  serviceAccountNames: [registry]
  providerSpec:
    kind: AWSProviderSpec
    statementEntries: [{{effect: Allow, action: ['s3:GetObject'], resource: '*'}}]
---
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 4
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: modes}}
mode: 0644
"
    ));
    assert!(cluster.protected);
    assert_eq!(cluster.iam.irsa().unwrap().prefix, "prod");
    assert_eq!(cluster.addons.charts[0].version.as_deref(), Some("1.10"));
    assert_eq!(cluster.addons.objects[0]["mode"], 0o644);
    assert_eq!(cluster.groups[0].components.scheduler.config["parallelism"], 4);
    let RequestedRole::Owned(policy) = &cluster.iam.credentials_requests[0].role else { panic!() };
    assert!(policy.to_json().contains("s3:GetObject"));
}
