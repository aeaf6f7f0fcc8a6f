//! What is installed.

use kelson_addons::{
    Addon, Protocol, group_tags, select, service_account_roles, termination_queue,
};
use kelson_addons::{Downloads, Mirrored, downloads};
use kelson_manifest::fields::{Status, leaves};
use kelson_manifest::testing::{MINIMAL, cluster, edit, edited};
use kelson_manifest::{Cluster, Documents, Sources, read};
use kelson_protocol::KubernetesVersion;
use kelson_protocol::addon::{Chart, Release, marks};
use serde_json::{Value, json};

use crate::{EVERYTHING, REQUEST, WITHOUT_IRSA, ZONE, documents};

fn release(cluster: &Cluster, name: &str) -> Release {
    documents(cluster).remove(name).unwrap().release.unwrap()
}

fn pod_patch(cluster: &Cluster, name: &str) -> Value {
    release(cluster, name).patches[0]["spec"]["template"]["spec"].clone()
}

#[test]
fn every_honoured_field_of_an_addon_has_an_effect() {
    const SECTIONS: [&str; 14] = [
        "authentication.aws.",
        "awsLoadBalancerController.",
        "certManager.",
        "cloudConfig.",
        "cloudControllerManager.",
        "clusterAutoscaler.",
        "externalDns.",
        "karpenter.",
        "kubeDNS.",
        "metricsServer.",
        "networking.",
        "nodeProblemDetector.",
        "nodeTerminationHandler.",
        "snapshotController.",
    ];
    const SAMPLES: [&str; 16] = [
        "debug",
        "NodeRepair=true",
        "true",
        "false",
        "77",
        "probe",
        "100.64.0.77",
        "[probe]",
        "{probe: true}",
        "{77: [probe]}",
        "geneve",
        "vxlan",
        "udp",
        "Never",
        "Enabled",
        "wireguard",
    ];
    // The documents and the rights after `change`, if the manifest takes it.
    let output = |base: &str, change: &str| {
        let mut texts = Documents::parse(&Sources::single("cluster.yaml", base)).unwrap();
        texts.0[0].set(change).ok()?;
        let cluster = read(&Sources::single("cluster.yaml", texts.to_string())).cluster?;
        let grants: Vec<_> = service_account_roles(&cluster, ZONE)
            .into_iter()
            .map(|identity| identity.grants)
            .collect();
        Some((documents(&cluster), grants))
    };

    let mut inert = Vec::new();
    for leaf in
        leaves().iter().filter(|leaf| leaf.kind == "Cluster" && leaf.status == Status::Honoured)
    {
        let field = leaf.path.trim_start_matches("spec.");
        if field.contains("[]") || !SECTIONS.iter().any(|section| field.starts_with(section)) {
            continue;
        }
        // What a field needs beside it to be in force.
        let (setting, sample) = match field.split('.').collect::<Vec<_>>()[..] {
            ["networking", "cni" | "kubenet", ..] => continue,
            ["networking", "cilium", ..] => ("{cilium: {enableEncryption: true}}", "eni"),
            ["networking", "calico", "vxlanMode"] => ("{calico: {encapsulationMode: vxlan}}", ""),
            ["networking", "calico", ..] => (
                "{calico: {prometheusMetricsEnabled: true, typhaPrometheusMetricsEnabled: true}}",
                "Disable",
            ),
            ["networking", "flannel", _] => ("{flannel: {}}", ""),
            _ => ("{amazonvpc: {}}", "none"),
        };
        let base = edit(EVERYTHING, &[&format!("spec.networking={setting}")]);
        let before = output(&base, "spec.kubernetesVersion=1.34.3").unwrap();
        let changes = |sample| {
            output(&base, &format!("{}={sample}", leaf.path)).is_some_and(|after| after != before)
        };
        if !SAMPLES.iter().chain([&sample]).any(changes) {
            inert.push(field.to_owned());
        }
    }
    assert_eq!(inert, [""; 0]);
}

#[test]
fn with_irsa_a_controller_gets_a_token_and_without_it_the_control_planes_network() {
    let own_role = pod_patch(&cluster(EVERYTHING), "external-dns");
    let role = json!({"name": "AWS_ROLE_ARN", "value": "role/external-dns.kube-system"});
    assert!(own_role["containers"][0]["env"].as_array().unwrap().contains(&role));
    assert_eq!(own_role.get("hostNetwork"), None);

    let shared = edited(EVERYTHING, &WITHOUT_IRSA);
    assert_eq!(pod_patch(&shared, "external-dns")["hostNetwork"], true);
    let on_control_plane = json!({"node-role.kubernetes.io/control-plane": ""});
    assert_eq!(release(&shared, "external-dns").values["nodeSelector"], on_control_plane);
}

#[test]
fn cilium_is_told_where_to_masquerade_addresses_of_the_vpc() {
    let interfaces = |options: &str| {
        let cluster = edited(MINIMAL, &[&format!("spec.networking={{cilium: {{{options}}}}}")]);
        release(&cluster, "cilium").values.get("egressMasqueradeInterfaces").cloned()
    };
    assert_eq!(interfaces("ipam: eni"), Some(json!("e+")));
    for options in
        ["", "ipam: eni, enableBPFMasquerade: true", "ipam: eni, disableMasquerade: true"]
    {
        assert_eq!(interfaces(options), None, "{options}");
    }
}

#[test]
fn an_ebs_driver_that_its_rights_would_not_fit_is_passed_over() {
    let pinned = |version| {
        let cluster =
            edited(MINIMAL, &[&format!("spec.cloudConfig.awsEBSCSIDriver.version={version}")]);
        let warns = kelson_addons::findings(&cluster).iter().any(|it| it.message.contains("v1.58"));
        (release(&cluster, "aws-ebs-csi-driver").values["image"]["tag"].take(), warns)
    };
    assert_eq!(pinned("v1.47.0"), (Value::Null, true));
    assert_eq!(pinned("v1.58.0"), (json!("v1.58.0"), false));
}

#[test]
fn the_ebs_driver_leaves_room_for_other_volumes_and_for_interfaces() {
    let reserved = |changes: &[&str]| {
        let values = release(&edited(MINIMAL, changes), "aws-ebs-csi-driver").values;
        values["node"]["reservedVolumeAttachments"].as_u64()
    };
    let (vpc, overlay) = ("spec.networking={amazonvpc: {}}", "spec.networking={cilium: {}}");
    let volume = "nodes:spec.volumes=[{device: /dev/xvdd, size: 20}]";
    assert_eq!(reserved(&[overlay]), None);
    assert_eq!(reserved(&[overlay, volume]), Some(2));
    assert_eq!(reserved(&[vpc, volume]), Some(9));
    assert_eq!(reserved(&[vpc, "spec.cloudConfig.awsEBSCSIDriver.volumeAttachLimit=20"]), None);
    let own = "metadata.annotations=kelson/addon.aws-ebs-csi-driver=\
               {values: {node: {volumeAttachLimit: 20}}}";
    assert_eq!(reserved(&[vpc, own]), None);
}

#[test]
fn pods_that_carry_a_nodes_traffic_change_only_with_their_machines() {
    let cluster = cluster(EVERYTHING);
    let Release { values, patches, .. } = release(&cluster, "cilium");
    let cache = documents(&cluster)["node-local-dns"].objects[2].clone();
    for (strategy, set) in [(&values, &patches[0]), (&cache["spec"], &cache)] {
        assert_eq!(strategy["updateStrategy"]["type"], "OnDelete");
        assert_eq!(set["kind"], "DaemonSet");
        assert_eq!(set["metadata"]["labels"][marks::CHANGES_WITH_MACHINES], "true");
    }
}

#[test]
fn a_webhook_that_fails_closed_waits_for_its_deployment() {
    let objects: Vec<_> =
        documents(&cluster(EVERYTHING)).into_values().flat_map(|it| it.objects).collect();
    let webhooks: Vec<_> =
        objects.iter().filter(|it| it.to_string().contains(r#""Fail""#)).collect();
    assert!(!webhooks.is_empty());
    for webhook in webhooks {
        let server = &webhook["metadata"]["annotations"][marks::SERVED_BY];
        let is_named = |it: &Value| it["kind"] == "Deployment" && it["metadata"]["name"] == *server;
        assert!(objects.iter().any(is_named), "{webhook}");
    }
}

#[test]
fn controllers_are_told_of_their_region_and_its_ways() {
    let (commercial, gov) =
        (cluster(EVERYTHING), edited(EVERYTHING, &["spec.subnets[0].zone=us-gov-west-1a"]));
    let cnames = |it| release(it, "external-dns").values["extraArgs"]["aws-prefer-cname"].as_bool();
    assert_eq!((cnames(&commercial), cnames(&gov)), (None, Some(true)));
    assert_eq!(release(&gov, "cluster-autoscaler").values["awsRegion"], "us-gov-west-1");
}

#[test]
fn the_load_balancer_controller_blocks_nothing_while_it_is_down() {
    let values = release(&cluster(EVERYTHING), "aws-load-balancer-controller").values;
    assert_eq!(values["enableServiceMutatorWebhook"], false);
    assert_eq!(values["webhookConfig"]["ingressValdationFailurePolicy"], "Ignore");
}

#[test]
fn pins_follow_the_minor() {
    let tag = |version| {
        let cluster = edited(EVERYTHING, &[&format!("spec.kubernetesVersion={version}")]);
        release(&cluster, "cluster-autoscaler").values["image"]["tag"].as_str().unwrap().to_owned()
    };
    for minor in KubernetesVersion::SUPPORTED {
        assert!(tag(format!("1.{minor}.0")).starts_with(&format!("v1.{minor}.")));
    }
}

#[test]
fn the_user_changes_kelsons_charts_and_adds_others() {
    let cluster = cluster(EVERYTHING);
    let Release { chart, values, .. } = release(&cluster, "metrics-server");
    assert!(
        matches!(chart, Chart::Published { version: Some(version), .. } if version == "3.13.0")
    );
    assert_eq!((&values["replicas"], &values["tls"]["type"]), (&json!(5), &json!("helm")));

    let reference = "oci://registry.example.com/charts/podinfo".into();
    let published = Chart::Published { reference, repository: None, version: Some("6.0.0".into()) };
    assert_eq!(release(&cluster, "podinfo").chart, published);
    assert_eq!(documents(&cluster)["objects"].objects[0]["data"]["text"], "hello");
}

#[test]
fn a_chart_moves_between_a_helm_repository_and_an_oci_registry() {
    for name in ["aws-ebs-csi-driver", "aws-node-termination-handler"] {
        for mirror in ["https://mirror.example.com", "oci://mirror.example.com/charts"] {
            let change = format!(
                "metadata.annotations=kelson/addon.{name}={{repository: '{mirror}', version: 1.0.0}}"
            );
            let chart = release(&edited(MINIMAL, &[&change]), name).chart;
            assert_eq!(chart, Chart::published(Some(mirror), name, Some("1.0.0")));
        }
    }
}

#[test]
fn a_mirror_serves_every_image_that_kelson_names() {
    for network in ["cilium", "calico", "flannel", "amazonvpc"] {
        let network = format!("spec.networking={{{network}: {{}}}}");
        let cluster =
            edited(EVERYTHING, &[&network, "spec.assets.containerProxy=mirror.example.com"]);
        for (name, document) in documents(&cluster) {
            let Some(Release { values, .. }) = document.release.as_ref() else { continue };
            let mirrored = values.to_string().contains("mirror.example.com");
            assert!(mirrored || name == "podinfo", "{name}");
        }
    }
}

#[test]
fn a_request_becomes_a_secret_that_names_its_role() {
    let documents = documents(&cluster(&format!("{EVERYTHING}{REQUEST}")));
    let secret = &documents["credentials-requests"].objects[0];
    assert_eq!(secret["metadata"], json!({"name": "cloud-credentials", "namespace": "images"}));
    assert_eq!(
        secret["stringData"]["credentials"],
        "[default]\nsts_regional_endpoints = regional\nrole_arn = role/cloud-credentials.images\n\
         web_identity_token_file = /var/run/secrets/openshift/serviceaccount/token\n"
    );
}

#[test]
fn a_section_of_ciliums_is_on_once_it_is_written() {
    let network = "spec.networking={cilium: {hubble: {}, ingress: {enabled: false}}}";
    let values = release(&edited(MINIMAL, &[network]), "cilium").values;
    assert_eq!(values["hubble"]["enabled"], true);
    assert_eq!(values["ingressController"]["enabled"], false);
    assert_eq!(values["gatewayAPI"]["enabled"], false);
}

#[test]
fn ports_follow_the_networks_settings() {
    let ports = |network: &str| -> Vec<_> {
        let cluster = edited(MINIMAL, &[&format!("spec.networking={network}")]);
        select(&cluster).iter().flat_map(Addon::ports).map(|port| port.protocol).collect()
    };
    assert_eq!(ports("{cilium: {}}"), [Protocol::Udp(8472), Protocol::Tcp(4240), Protocol::Icmp]);
    assert!(!ports("{cilium: {ipam: eni}}").contains(&Protocol::Udp(8472)));
    assert_eq!(ports("{calico: {}}"), [Protocol::Tcp(5473), Protocol::Tcp(179), Protocol::Ip(4)]);
    assert_eq!(
        ports("{calico: {encapsulationMode: vxlan}}"),
        [Protocol::Tcp(5473), Protocol::Udp(4789)]
    );
    assert_eq!(ports("{kubenet: {}}"), []);
}

#[test]
fn a_disabled_addon_takes_its_queue_and_tags_along() {
    let mut cluster = cluster(EVERYTHING);
    let tags = |cluster: &Cluster| group_tags(cluster, cluster.group("nodes").unwrap()).len();
    assert_eq!((termination_queue(&cluster).unwrap().queue.rules.len(), tags(&cluster)), (4, 3));
    cluster.addons.disabled =
        ["aws-node-termination-handler".into(), "cluster-autoscaler".into()].into();
    assert!(termination_queue(&cluster).is_none());
    assert_eq!(tags(&cluster), 0);
}

#[test]
fn one_annotation_moves_every_listed_image_and_chart_to_the_mirror() {
    const MIRROR: &str = "mirror.example.com/k8s";
    for network in ["cilium", "calico", "flannel", "amazonvpc"] {
        let network = format!("spec.networking={{{network}: {{}}}}");
        let mirror = format!("metadata.annotations.kelson/mirror={MIRROR}");
        let cluster = edited(EVERYTHING, &[&network, &mirror]);
        let Downloads { images, charts, unlisted } = downloads(&cluster);
        // The manifest gives the first another version of its chart.
        assert_eq!(unlisted, ["metrics-server", "podinfo"]);
        for Mirrored { canonical, download } in &images {
            let (host, path) = canonical.split_once('/').unwrap();
            assert!(host.contains('.') && path.contains(':') && !canonical.contains(MIRROR));
            assert_eq!(*download, format!("{MIRROR}/{path}"));
        }
        let is_moved = |it: &&Mirrored<Chart>| json!(it.download).to_string().contains(MIRROR);
        assert_eq!(charts.iter().filter(is_moved).count(), charts.len() - 1);

        // No repository that a chart is given is missing from the list.
        let listed: Vec<_> = images.iter().map(|image| &image.download).collect();
        for (name, document) in
            documents(&cluster).into_iter().filter(|it| !unlisted.contains(&it.0))
        {
            let text = json!([document.release.map(|it| it.values), document.objects]).to_string();
            for named in text.split('"').filter(|word| word.starts_with(MIRROR)) {
                let is_listed = listed.iter().any(|image| image.starts_with(named));
                assert!(is_listed || named.ends_with("hubble-relay"), "{name}: {named}");
            }
        }
    }
}

#[test]
fn the_list_of_images_follows_the_manifests_tags() {
    let images = |edits: &[&str]| {
        let Downloads { images, unlisted, .. } = downloads(&edited(EVERYTHING, edits));
        (images.into_iter().map(|image| image.download).collect::<Vec<_>>().join(" "), unlisted)
    };
    let (listed, _) = images(&[
        "spec.networking={cilium: {ipam: eni, version: v1.19.1}}",
        "spec.nodeProblemDetector.image=example.com/detector:1",
    ]);
    for image in ["quay.io/cilium/operator-aws:v1.19.1", "example.com/detector:1", "pause:3"] {
        assert!(listed.contains(image), "{image}: {listed}");
    }
    let (listed, unlisted) = images(&["spec.networking={calico: {version: v3.30.0}}"]);
    assert!(!listed.contains("calico") && unlisted.contains(&"calico".to_owned()));
}
