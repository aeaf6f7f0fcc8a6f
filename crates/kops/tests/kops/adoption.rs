//! What a cluster becomes when it is adopted, and what speaks against that.

use std::collections::BTreeMap;

use kelson_kops::adoption::{cilium_mismatch, fence, import_keys, is_fence};
use kelson_manifest::{Cluster, Documents, Sources};
use kelson_protocol::addon::{Chart, Release};
use serde_json::{Value, json};

use crate::case::{BALANCER_ADDRESS, Case, NOW};
use crate::written::NAME;

const KEYSET: &str = "pki/private/kubernetes-ca/keyset.yaml";

fn refusals(case: &Case) -> Vec<String> {
    case.stored().refusals(&case.deployed).iter().map(ToString::to_string).collect()
}

/// The adopted manifest, as text and as it is read.
fn adopted(case: &Case) -> (String, Cluster) {
    let is_written = |path: &str| path == "config" || path.starts_with("instancegroup/");
    let texts = case.written.objects.iter().filter(|(path, _)| is_written(path));
    let text = texts.map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n---\n");
    let documents = Documents::parse(&Sources::single("", text)).unwrap();
    let text = case.stored().adopted(documents, &case.deployed).unwrap().to_string();
    let read = kelson_manifest::read(&Sources::single("", text.clone()));
    (text, read.cluster.unwrap_or_else(|| panic!("{:#?}", read.findings)))
}

#[test]
fn each_obstacle_is_named_with_a_way_forward() {
    let sound = Case::with_dns();
    assert_eq!(refusals(&sound), [""; 0]);
    let with = |key: &'static str, value: Value| {
        sound.but(|case| case.respecify(|spec| spec[key] = value.clone()))
    };
    let driver = json!({"awsEBSCSIDriver": {"enabled": true, "version": "v1.47.0"}});
    let pinned = |case: &mut Case| {
        case.deployed.groups.values_mut().for_each(|group| group.version = "3".into());
    };
    for (case, words) in [
        (sound.but(pinned), "Terraform"),
        (sound.but(|case| case.put("kops-version.txt", "1.30.4")), "1.30"),
        (sound.but(|case| case.written.add_group("api", "apiserver", "b")), "API-server groups"),
        (with("kubeAPIServer", json!({"authorizationMode": "AlwaysAllow"})), "RBAC"),
        (with("cloudConfig", driver), "EBS driver"),
        (with("externalDns", json!({"provider": "external-dns"})), "ExternalDNS"),
        (Case::without_dns(), "usual name"),
    ] {
        let said = refusals(&case);
        assert!(matches!(&said[..], [only] if only.contains(words)), "{words}: {said:#?}");
    }
}

#[test]
fn what_kops_had_decided_is_written_out() {
    let mut case = Case::without_dns();
    case.edit("cluster-completed.spec", |completed| {
        completed["spec"]["serviceClusterIPRange"] = "10.99.0.0/16".into();
        completed["spec"]["etcdClusters"][0]["version"] = "3.5.21".into();
    });
    case.deployed.etcd_volumes.iter_mut().for_each(|it| it.volume.resource.disk.encrypted = false);
    let (text, cluster) = adopted(&case);
    assert!(text.contains("10.99.0.0/16") && text.contains("crossZoneLoadBalancing"), "{text}");
    assert_eq!(cluster.versions.etcd, "3.5.21");
    assert!(cluster.etcd[0].members.iter().all(|member| !member.volume.encrypted));
    assert!(text.contains(&format!("{BALANCER_ADDRESS} api.internal.{NAME}")), "{text}");
    let all = kelson_addons::select(&cluster);
    assert!(all.len() > 3 && all.iter().all(|it| cluster.addons.unmanaged.contains(it.name())));
}

#[test]
fn the_users_own_files_stay() {
    let mut case = Case::with_dns();
    let own = json!([{"name": "motd", "path": "/etc/motd", "content": "a: [b]\n# c=d,e\n"}]);
    case.respecify(|spec| spec["fileAssets"] = own.clone());
    let (text, _) = adopted(&case);
    let documents = Documents::parse(&Sources::single("", text)).unwrap();
    let spec = documents.0[0].to_json();
    let files = spec.pointer("/spec/fileAssets").unwrap();
    assert_eq!((&files[0], &files[1]["name"]), (&own[0], &json!("kops-cloud-config")));
}

#[test]
fn keys_are_imported_unless_one_is_being_rotated() {
    let case = Case::with_dns();
    let keyset = &case.written.objects[KEYSET];
    let names = case.stored().keysets().into_keys();
    let mut keysets: BTreeMap<_, _> =
        names.map(|name| (name, keyset.clone().into_bytes())).collect();
    let (keys, adoption) = import_keys(&keysets, NOW.parse().unwrap()).unwrap();
    assert!(keys.cluster.certificate == case.written.ca && keys.reads_plaintext);
    assert_eq!(adoption.peers.keys().collect::<Vec<_>>(), ["main"]);

    let mut rotating: Value = serde_json::from_str(keyset).unwrap();
    rotating["spec"]["keys"].as_array_mut().unwrap().push(json!({"id": "8"}));
    keysets.insert("service-account".into(), rotating.to_string().into());
    let refusal = import_keys(&keysets, NOW.parse().unwrap()).unwrap_err().to_string();
    assert!(refusal.contains("service-account trusts several keys"), "{refusal}");
}

#[test]
fn the_fence_is_told_from_a_cluster() {
    assert!(is_fence(fence(NAME).as_bytes()));
    assert!(
        !is_fence(Case::with_dns().written.objects["config"].as_bytes()) && !is_fence(b"\xff[")
    );
}

#[test]
fn cilium_is_converted_only_if_old_and_new_agents_carry_each_others_traffic() {
    let (_, cluster) = adopted(&Case::without_dns());
    let all = kelson_addons::select(&cluster);
    let cilium = all.iter().find(|addon| addon.name() == "cilium").unwrap();
    let release: Release = cilium.document(&<_>::default()).release.unwrap();
    let Chart::Published { version: Some(version), .. } = &release.chart else {
        panic!("no version")
    };
    let image = format!("quay.io/cilium/cilium:v{version}@sha256:0a");
    let mismatch = |image: &str, protocol: &str| {
        cilium_mismatch(
            image,
            &[("tunnel-protocol".to_owned(), protocol.to_owned())].into(),
            &release,
        )
    };
    assert_eq!(mismatch(&image, "vxlan"), None);
    assert!(mismatch(&image, "geneve").unwrap().contains("from geneve to vxlan"));
    assert!(mismatch("quay.io/cilium/cilium:v1.16.0", "vxlan").unwrap().contains("v1.16.0"));
}
