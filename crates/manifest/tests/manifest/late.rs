//! No way in lets a user's text hold the marks of a late value.

use itertools::Itertools;
use kelson_manifest::template::{Templates, Values};
use kelson_manifest::testing::{MINIMAL, edit};
use kelson_manifest::{Documents, Sources, new_ssh_credential, read};
use serde_json::json;

use crate::findings;

const TOKEN: &str = "\u{FDD0}Vpc id minimal.example.com\u{FDD1}";

/// The token as JSON, YAML and Go write it between double quotes.
const ESCAPED: &str = r"\uFDD0Vpc id minimal.example.com\uFDD1";

const INSTALL_CONFIG: &str = "apiVersion: v1
baseDomain: example.com
metadata: {name: prod}
platform: {aws: {region: us-east-1}}
";

#[track_caller]
fn assert_refused(said: &str) {
    assert!(said.contains("the character U+FDD0 is not allowed"), "{said}");
}

#[test]
fn a_file_cannot_hold_one_even_in_a_comment() {
    let found = findings(format!("# fine\n# {TOKEN}\n{MINIMAL}"));
    assert!(found.contains("line 2 of cluster.yaml"), "{found}");
    assert_refused(&found);
    let key = new_ssh_credential("minimal.example.com", &format!("ssh-ed25519 AAAA {TOKEN}"));
    assert_refused(&findings(format!("{MINIMAL}---\n{key}")));
}

#[test]
fn an_escape_cannot_give_one_in_any_kind_of_document() {
    let object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
    let request = "apiVersion: cloudcredential.openshift.io/v1\nkind: CredentialsRequest\n";
    for text in [
        format!("{MINIMAL}---\n{object}data: {{a: \"{ESCAPED}\"}}"),
        format!("{MINIMAL}---\n{object}data: {{\"{ESCAPED}\": a}}"),
        format!("{MINIMAL}---\n{object}data: {{a: \"\\U0000FDD0\"}}"),
        format!(
            "{MINIMAL}---\n{request}spec: {{providerSpec: {{statementEntries: [{{resource: \"{ESCAPED}\"}}]}}}}"
        ),
        format!("{INSTALL_CONFIG}sshKey: \"ssh-ed25519 AAAA {ESCAPED}\""),
    ] {
        assert_refused(&findings(text));
    }
}

#[test]
fn an_escape_cannot_give_one_in_a_document_inside_a_field() {
    let policy = format!(r#" [{{"Effect": "Allow", "Action": "*", "Resource": "{ESCAPED}"}}]"#);
    let account = json!([{"name": "a", "namespace": "b", "aws": {"inlinePolicy": policy}}]);
    let annotation =
        |addon: String| format!("metadata.annotations={}", json!({"kelson/addon.own": addon}));
    for change in [
        format!("spec.additionalPolicies={}", json!({"node": policy})),
        format!("spec.iam.serviceAccountExternalPermissions={account}"),
        annotation(format!("{{chart: a, values: {{b: \"{ESCAPED}\"}}}}")),
        annotation(format!("files: {{templates/a.yaml: \"{ESCAPED}\"}}")),
        annotation(format!("files: {{\"{ESCAPED}\": a}}")),
    ] {
        assert_refused(&findings(edit(MINIMAL, &[&change])));
    }
}

#[test]
fn an_edit_cannot_write_one() {
    let mut documents = Documents::parse(&Sources::single("cluster.yaml", MINIMAL)).unwrap();
    for assignment in [
        format!("spec.sshKeyName={TOKEN}"),
        format!("spec.cloudLabels.{TOKEN}=a"),
        format!("spec.cloudLabels={TOKEN}=a"),
        format!("spec.additionalSans=a,{TOKEN}"),
        format!("spec.cloudLabels={{a: \"{ESCAPED}\"}}"),
    ] {
        assert_refused(&documents.0[0].set(&assignment).unwrap_err().to_string());
    }
}

#[test]
fn the_flags_of_an_install_config_cannot_bring_one() {
    let plain = Sources::single("install-config.yaml", INSTALL_CONFIG);
    assert!(read(&plain).cluster.is_some());
    let (mut version, mut store) = (plain.clone(), plain);
    version.supplement.kubernetes_version = Some(format!("1.34.3{TOKEN}"));
    store.supplement.discovery_store = Some(format!("s3://bucket/{TOKEN}"));
    for (sources, field) in [(version, "kubernetesVersion"), (store, "discoveryStore")] {
        let reading = read(&sources);
        let errors = reading.findings.iter().filter(|finding| finding.is_error()).join("\n");
        assert!(reading.cluster.is_none() && errors.contains(field), "{errors}");
    }
}

#[test]
fn a_template_can_neither_take_one_nor_make_one() {
    let mut values = Values::default();
    assert_refused(&values.set(&format!("a={TOKEN}"), false).unwrap_err());
    assert_refused(&values.set(&format!("{TOKEN}=a"), true).unwrap_err());
    for file in [format!("a: {TOKEN}"), format!("a: \"{ESCAPED}\"")] {
        assert_refused(&values.add(&Sources::single("values.yaml", file)).unwrap_err().to_string());
    }
    let mut templates = Templates::default();
    templates.environment.insert("FORGED".into(), TOKEN.into());
    let quoted = format!("{{{{ \"{ESCAPED}\" }}}}");
    for text in [TOKEN, &quoted, r#"{{ b64dec "77eQ" }}"#, r#"{{ env "FORGED" }}"#] {
        let added = templates.add("main", &format!("\n{text}"));
        let error = added.and_then(|()| templates.render("main", &values)).unwrap_err();
        assert_eq!(error.to_string(), "main:2: the character U+FDD0 is not allowed");
    }
}
