//! Which objects are read, and the forms that kOps writes.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use kelson_kops::{Console, Depth, Read, Stored, signer};
use serde_json::json;

use crate::case::{Case, location};

#[test]
fn all_that_is_read_is_among_the_readable_and_none_of_it_is_secret() {
    let case = Case::without_dns().but(|case| {
        case.put("pki/ssh/public/admin/0a1b", "ssh-ed25519 AAAA me");
        case.put("clusteraddons/default", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}");
    });
    let patterns: Vec<_> = case.stored().readable().iter().map(ToString::to_string).collect();
    let is_readable = |url: &str| {
        patterns
            .iter()
            .any(|it| it.strip_suffix('*').map_or(it == url, |start| url.starts_with(start)))
    };
    let reads = [Depth::Documents, Depth::Boot].map(|depth| case.read(depth).1).concat();
    let gets =
        reads.iter().filter_map(|it| if let Read::Get(place) = it { Some(place) } else { None });
    assert!(gets.clone().count() > 20);
    for place in gets {
        assert!(is_readable(&place.to_string()), "{place}");
    }
    let secret = ["pki/private/", "secrets/", "etcd.backup.gz"];
    let secret =
        case.written.objects.keys().filter(|path| secret.iter().any(|it| path.contains(it)));
    assert_eq!(
        secret.filter(|path| !is_readable(&format!("{}/{path}", crate::written::ROOT))).count(),
        3
    );

    let (contents, _) = case.read(Depth::Documents);
    assert_eq!(contents.sources().files().len(), 6);
    assert!(contents.ssh_credentials("shop")[0].to_string().contains("ssh-ed25519 AAAA me"));
}

#[test]
fn the_manifest_that_has_ciliums_ipsec_key_is_neither_read_nor_readable() {
    let case =
        Case::new(&serde_json::json!({"networking": {"cilium": {"enableEncryption": true}}}))
            .updated();
    case.is_sound();
    let seen = format!("{:?} {:?}", case.stored().readable(), case.read(Depth::Boot).1);
    assert!(seen.contains("addons/kops-controller") && !seen.contains("addons/networking"));
    assert!(case.check().needs.iter().any(|it| it.need.contains("quay.io")));
}

#[test]
fn no_object_that_is_cut_short_or_of_another_kind_is_a_panic() {
    let sound = Case::without_dns();
    for (path, text) in &sound.written.objects {
        for damaged in [&text[..text.len() / 2], "", "[1]", "spec: 3"] {
            let case = sound.but(|case| case.put(path, damaged));
            match Stored::new(location(), case.read(Depth::Boot).0) {
                Ok(_) => assert!(!case.check().findings.is_empty()),
                Err(unreadable) => assert!(!unreadable.findings.is_empty(), "{path}: {damaged}"),
            }
        }
    }
}

#[test]
fn a_cluster_of_another_cloud_is_refused_for_that() {
    let case = Case::with_dns().but(|it| it.respecify(|spec| spec["cloudProvider"] = "gce".into()));
    let findings = Stored::new(location(), case.read(Depth::Boot).0).unwrap_err().findings;
    assert!(matches!(&findings[..], [only] if only.message.contains("gce")), "{findings:?}");
}

#[test]
fn user_data_may_be_compressed_and_one_part_among_others() {
    let packed = Case::without_dns().but(|case| {
        let data = case.template("nodes").user_data.as_mut().unwrap();
        let (start, rest) =
            data.text.split_once("cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'").unwrap();
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(rest.replace("__EOF_KUBE_ENV", "").as_bytes()).unwrap();
        let config = BASE64_STANDARD.encode(gzip.finish().unwrap());
        let script =
            format!("{start}echo \"{config}\" | base64 -d | gzip -d > conf/kube_env.yaml\n");
        data.text =
            format!("Content-Type: multipart/mixed\r\n\r\n--B\r\n\r\n{script}\r\n--B--\r\n");
    });
    assert_eq!(packed.check().needs, Case::without_dns().check().needs);
}

#[test]
fn the_keypair_that_signs_is_the_named_one_or_else_the_highest() {
    let keypair = |id: &str| {
        let material = BASE64_STANDARD.encode(id);
        json!({"id": id, "publicMaterial": material, "privateMaterial": material})
    };
    let (mut distrusted, mut public) = (keypair("300"), keypair("200"));
    distrusted["distrustTimestamp"] = "2025-01-01T00:00:00Z".into();
    public["privateMaterial"].take();
    let keys = [keypair("9"), keypair("10"), distrusted, public];
    for (named, signs) in [(Some("9"), "9"), (None, "10"), (Some("300"), "10"), (Some("200"), "10")]
    {
        let keyset = json!({"spec": {"primaryId": named, "keys": keys}}).to_string();
        assert_eq!(signer(keyset.as_bytes()).unwrap().certificate, signs);
    }
    assert!(signer(b"spec: {keys: []}").is_none());
}

#[test]
fn the_console_tells_how_far_the_last_boot_has_got() {
    let began = "[ 9.1] cloud-init[9]: == nodeup node config starting ==\r\n";
    let failed =
        "[ 9.9] cloud-init[9]: == Failed to download https://a/nodeup using curl -f ==\r\n";
    let running = "[12.0] cloud-init[9]: == Running nodeup ==\r\n";
    assert_eq!(Console::of("Linux version 6"), Console::Silent);
    assert_eq!(Console::of(&[began, failed, running].concat()), Console::HandedOver);
    assert_eq!(Console::of(&[began, running, began].concat()), Console::Downloading(None));
    let cause = Some("failed to download https://a/nodeup".to_owned());
    assert_eq!(Console::of(&[began, failed].concat()), Console::Downloading(cause));
}
