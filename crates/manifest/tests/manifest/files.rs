//! Files as people save them give the same cluster, or a message that names the cause.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA, cluster};
use kelson_manifest::{Document, Documents, MAX_BYTES, Sources, read};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{content, findings};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_cluster() {
    let documents = Documents::parse(&Sources::single("a", PRIVATE_HA)).unwrap();
    let json: Value = documents.0.iter().map(Document::to_json).collect();
    let anchored = PRIVATE_HA
        .replacen("  - name: main\n", "  - &main\n    name: main\n", 1)
        .replace("  - name: events\n", "  - <<: *main\n    name: events\n");
    let texts = [
        PRIVATE_HA.replace('\n', "\r\n"),
        PRIVATE_HA.replace('\n', "\r"),
        PRIVATE_HA.replace('\n', "  \n\n"),
        PRIVATE_HA.trim_end().to_owned(),
        format!("\u{FEFF}{}", PRIVATE_HA.replace("---\n", "---\n\u{FEFF}")),
        format!(
            "%YAML 1.1\n---\n# A comment\n---\n{}---\n",
            PRIVATE_HA.replace("---\n", "...\n--- # next\n---\n")
        ),
        PRIVATE_HA.replace("  labels:\n    kops.k8s.io/cluster: ha.example.com\n", ""),
        PRIVATE_HA.replace("kops.k8s.io/v1", "kops/v1").replace("Master", "ControlPlane"),
        PRIVATE_HA
            .replace("true", "Yes")
            .replace("Size: 3", "Size: \"3\"")
            .replace("1.34.3", "v1.34.3"),
        anchored,
        json.to_string(),
        format!("{json:#}").replace("  ", "\t"),
        json!({"apiVersion": "v1", "kind": "List", "items": json}).to_string(),
    ];
    let marked = format!("\u{FEFF}{PRIVATE_HA}");
    let wide = [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)];
    let expected = content(&cluster(PRIVATE_HA));
    for (index, bytes) in texts.map(String::into_bytes).into_iter().chain(wide).enumerate() {
        assert_eq!(findings(&bytes), "", "form {index}");
        // What is stored must read the same too.
        let stored = Documents::parse(&Sources::single("a", &bytes)).unwrap().to_string();
        assert!(content(&cluster(&stored)) == expected, "form {index}");
    }

    let mut folder = Sources::default();
    documents.0.iter().rev().for_each(|document| folder.add(document.name(), document.to_string()));
    assert!(content(&read(&folder).cluster.unwrap()) == expected);
}

#[test]
fn a_number_where_text_belongs_keeps_its_digits() {
    assert_eq!(*cluster(&MINIMAL.replace("name: a\n", "name: 01\n")).etcd[0].members[0].name, "01");
    assert!(findings(MINIMAL.replace("1.34.3", "1.30")).contains("`1.30` is not supported"));
    assert_eq!(cluster(&MINIMAL.replace("1.34.3", "1.34")).version.minor, 34);
}

#[test]
fn a_range_that_starts_at_zero_is_text() {
    let document = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n\
                    reservedSystemCPUs: 0-3\noomScoreAdj: -999\n";
    let cluster = cluster(&format!("{MINIMAL}---\n{document}"));
    let config = &cluster.groups[0].components.kubelet.config;
    assert_eq!(config["reservedSystemCPUs"], "0-3");
    assert_eq!(config["oomScoreAdj"], -999);
}

#[test]
fn what_cannot_be_read_names_its_cause() {
    let explosion = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).join("");
    let stack = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).join("");
    for (text, expected) in [
        (
            MINIMAL.replace("  cloudProvider", "\tcloudProvider"),
            "6: error[manifest-unreadable]: a tab",
        ),
        (MINIMAL.replacen("---\n", "", 1), "a `---` is probably missing"),
        (MINIMAL.replace("  minSize: 2", "  maxSize: 3"), "duplicate key `maxSize`"),
        (MINIMAL.replace("1.34.3", "{{ .version }}"), "8: error[manifest-is-template]"),
        (
            MINIMAL.replace("minimal.example", "{{ .name }}.example"),
            "4: error[manifest-is-template]",
        ),
        (MINIMAL.replace("  subnets:", "{{- if .x }}\n  subnets:"), "error[manifest-is-template]"),
        (MINIMAL.replace("minSize: 2", "minSize: $COUNT"), "placeholder `$COUNT`"),
        (MINIMAL.replace("minSize: 2", "minSize: 010"), "without leading zeros"),
        (MINIMAL.replace("t3.medium", "!Ref Type"), "the tag `!Ref`"),
        (MINIMAL.replace("t3.medium", r#""\uFDD0""#), "U+FDD0 is not allowed"),
        (format!("a0: &a0 x\n{explosion}"), "too large once its aliases are expanded"),
        (format!("a0: &a0 x\n{stack}"), "deeper than 64 levels"),
        ("a: &a [*a]".into(), "refers to itself"),
        ("[".repeat(100_000), "deeper than 64 levels"),
        ("#".repeat(MAX_BYTES + 1), "past 10 MB"),
        (format!("```yaml\n{MINIMAL}```\n"), "code fence"),
        (MINIMAL.replace("kind: ", "kind:\u{A0}"), "no-break"),
        (
            MINIMAL.replace(
                "---\n",
                &"---\napiVersion: kops/v1alpha2\nkind: InstanceGroup\n---\n".repeat(500),
            ),
            "more than 1000",
        ),
        ("just words".into(), "this is not a manifest"),
    ] {
        let found = findings(text);
        assert!(found.contains(expected), "{expected}: {found}");
    }
    assert!(findings(b"a: b\nc: caf\xE9\n").contains("line 2 of cluster.yaml is not UTF-8"));
}

#[test]
fn utf16_is_never_guessed() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let found = findings(utf16(&format!("# café\n{MINIMAL}"), order));
        assert!(found.contains("line 1 of cluster.yaml has a zero byte"), "{found}");
        assert!(found.contains("UTF-16 without a byte-order mark (save the file as UTF-8)"));
    }
    let mut cut_short = utf16("\u{FEFF}a: b\nc: d", u16::to_le_bytes);
    cut_short.pop();
    assert!(findings(cut_short).contains("line 2 of cluster.yaml is not UTF-16LE text"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_a_cluster_or_an_error_with_a_place_and_a_hint(
        damage in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, "[-\\[\\]{}:,&*!|>'\"#\n\t 0a.é/]{0,3}"), 1..4),
    ) {
        let mut bytes = include_bytes!("everything.yaml").to_vec();
        for (place, length, text) in damage {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), text.into_bytes());
        }
        let sources = Sources::single("damaged.yaml", bytes);
        let reading = read(&sources);
        prop_assert_eq!(reading.cluster.is_none(), reading.findings.iter().any(kelson_manifest::Finding::is_error));
        for finding in &reading.findings {
            prop_assert!(finding.hint.is_some() && sources.locate(finding.span).is_some(), "{finding}");
        }
    }
}

#[test]
fn a_list_of_objects_keeps_its_image_pull_secrets() {
    let text = "- apiVersion: v1\n  imagePullSecrets:\n  - name: regcred\n";
    assert_eq!(kelson_manifest::Sources::single("objects.yaml", text).files()[0].text, text);
}
