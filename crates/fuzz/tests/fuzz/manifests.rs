//! Files that users write, taken as far as `check --offline` and Terraform take them.

use kelson_manifest::template::{Templates, Values};
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA, edit};
use kelson_manifest::{Documents, Finding, Reading, Sources, read};
use kelson_model::{Inputs, Known, terraform};

use crate::target;

#[test]
fn kops() {
    let everything = include_str!("../../../manifest/tests/manifest/everything.yaml");
    let seeds = [
        MINIMAL,
        PRIVATE_HA,
        include_str!("../../../addons/tests/addons/everything.yaml"),
        include_str!("../../../check/tests/check/existing.yaml"),
        &edit(everything, &["spec.networking.kubenet={}"]),
    ];
    target(&seeds, 100).run(manifest);
}

#[test]
fn install_config() {
    let seeds = [
        include_str!("../../../../examples/install-config.yaml"),
        include_str!("seeds/install-config.yaml"),
    ];
    target(&seeds, 20).run(manifest);
}

#[test]
fn templates() {
    let mut values = Values::default();
    let text = "{name: prod, zones: [a, b], sizes: {nodes: 3, bastion: 0}, enabled: true}";
    values.add(&Sources::single("values.yaml", text)).unwrap();
    target(&[include_str!("seeds/cluster.tmpl")], 300).run(|input| {
        let mut templates = Templates::default();
        let added = templates.add("main", &String::from_utf8_lossy(input));
        added.and_then(|()| templates.render("main", &values)).is_ok()
    });
}

/// Base64 and TOML may hold any character, so these must reach the machines still encoded.
#[test]
fn what_only_a_machine_decodes_forges_no_late_value() {
    let text = edit(
        MINIMAL,
        &[
            // `\u{FDD0}Vpc id forged\u{FDD1}`
            "spec.fileAssets=[{path: /etc/a, isBase64: true, content: 77eQVnBjIGlkIGZvcmdlZO+3kQ==}]",
            r#"spec.containerd.configOverride=root = "\uFDD0Vpc id forged\uFDD1""#,
            "spec.assets.fileRepository=https://example.com/%EF%B7%90Vpc%20id%20forged%EF%B7%91",
        ],
    );
    let cluster = kelson_manifest::testing::cluster(&text);
    assert_eq!(cluster.groups[0].host.files[0].content, "\u{FDD0}Vpc id forged\u{FDD1}".as_bytes());
    let model = kelson_model::build(&cluster, &Inputs::bare(&cluster, "state")).unwrap();
    for config in model.groups.values().map(|group| group.config.as_ref().unwrap().to_json()) {
        assert!(config.contains("77eQVnBj") && !config.contains('\u{FDD0}'), "{config}");
    }
    let late = model.resources.values().flat_map(kelson_model::Declared::late_values);
    let names: Vec<_> = late.map(|late| late.key.name).collect();
    assert!(names.contains(&cluster.name) && !names.contains(&"forged".to_owned()), "{names:?}");
}

/// A manifest gives a cluster or an error, and one that gives a cluster still does once it is stored.
fn manifest(input: &[u8]) -> bool {
    let sources = Sources::single("cluster.yaml", input);
    kelson_manifest::account_query(&sources);
    let Reading { cluster, findings } = read(&sources);
    assert_eq!(cluster.is_none(), findings.iter().any(Finding::is_error));
    assert!(findings.iter().all(|finding| !finding.is_error() || finding.hint.is_some()));
    let Some(cluster) = cluster else { return false };

    let stored = Documents::parse(&sources).expect("it was read").to_string();
    let again = read(&Sources::single("stored.yaml", stored));
    assert!(again.cluster.is_some(), "stored, it has {:?}", again.findings);

    let model =
        kelson_model::build(&cluster, &Inputs::bare(&cluster, "state")).expect("there is no key");
    kelson_check::check_offline(&model).explain();
    terraform::render(&model, &Known::default()).expect("no late value is left");
    true
}
