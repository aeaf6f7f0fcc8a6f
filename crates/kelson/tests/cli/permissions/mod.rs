//! `get permissions`, and what an independent linter makes of every policy that kelson writes.

mod operator;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use kelson_manifest::testing::edit;
use serde_json::{Value, json};

use crate::project::Project;

const EVERYTHING: &str = include_str!("../../../../addons/tests/addons/everything.yaml");
const STATE: &str = "--state s3://example-state";

/// parliament still needs the `pkg_resources` that newer setuptools have dropped.
const LINTER: [&str; 2] = ["parliament==1.6.4", "setuptools<81"];

fn project(label: &str, changes: &[&str]) -> Project {
    let project = Project::offline(label);
    project.write("cluster.yaml", edit(EVERYTHING, changes));
    project
}

fn roles(project: &Project) -> Vec<Value> {
    let ran = project.run(&format!(
        "get permissions -f cluster.yaml -o json --account-id 111122223333 --zone-id Z1 {STATE}"
    ));
    assert_eq!(ran.status, 0, "{ran}");
    ran.json()["roles"].as_array().unwrap().clone()
}

#[test]
fn the_table_says_who_may_do_what_and_why() {
    let table = project("table", &["spec.iam.allowContainerRegistry=false"])
        .ok("get permissions -f cluster.yaml");
    let role =
        |name: &str| table.split("\n\n").find(|role| role.starts_with(name)).unwrap().to_owned();
    insta::assert_snapshot!(role("nodes."), @r"
    nodes.everything.example.com
      for:        the machines of nodes
      assumed by: ec2.amazonaws.com
      It allows nothing.
    ");
    insta::assert_snapshot!(role("reader."), @r"
    reader.team-wildcard.sa.everything.example.com
      for:        service account team-*/reader
      assumed by: system:serviceaccount:team-*:reader
      ACTION               REASON                                          ON
      s3:ListAllMyBuckets  asked for by serviceAccountExternalPermissions  *
    ");
}

#[test]
fn another_team_gets_the_documents_for_its_roles() {
    let arn = "arn:aws:iam::111122223333:role/team/dns";
    let project = project("documents", &[]);
    project.edit(
        "  annotations:\n",
        &format!(
            "  annotations:\n    kelson/service-account-roles: kube-system/external-dns={arn}\n"
        ),
    );
    let role = roles(&project).into_iter().find(|role| role["name"] == arn).unwrap();
    assert_eq!(role["madeByKelson"], false);
    assert_eq!(
        role["trustPolicy"]["Statement"][0]["Principal"]["Federated"],
        "arn:aws:iam::111122223333:oidc-provider/example-issuer.s3.us-east-1.amazonaws.com/everything"
    );

    let module = project.ok("get permissions -f cluster.yaml -o terraform");
    assert!(module.contains(r#"resource "aws_iam_role_policy" "dns""#), "{module}");
    assert!(module.contains(r#""Federated": "${local.oidc_provider_arn}""#), "{module}");
}

#[test]
fn parliament_accepts_every_policy_in_every_partition() {
    let shared = [
        "spec.serviceAccountIssuerDiscovery",
        "spec.iam.serviceAccountExternalPermissions",
        "spec.podIdentityWebhook",
    ];
    let variants: [&[&str]; 5] = [
        &[],
        &["spec.networking={kubenet: {}}", "nodes:spec.warmPool={minSize: 1}"],
        &[
            "spec.networking={calico: {crossSubnet: true}}",
            "spec.etcdClusters[0].etcdMembers[0].kmsKeyId=1234abcd",
        ],
        &["spec.networking={amazonvpc: {}}", "metadata.annotations.kelson/session-manager=true"],
        &shared,
    ];
    let mut policies = BTreeMap::new();
    for (partition, region) in
        [("aws", "us-east-1"), ("aws-us-gov", "us-gov-west-1"), ("aws-cn", "cn-north-1")]
    {
        let zone = format!("spec.subnets[0].zone={region}a");
        for variant in variants {
            let project = project("lint", &[variant, &[&zone]].concat());
            let operator = |flag| {
                let mut documents = operator::documents(&project, flag);
                let statements = documents.iter_mut().map(|it| it["Statement"].take());
                let statements: Vec<_> =
                    statements.flat_map(|all| all.as_array().cloned().unwrap()).collect();
                json!({"Version": "2012-10-17", "Statement": statements})
            };
            let of_roles = roles(&project)
                .into_iter()
                .map(|mut role| (role["name"].to_string(), role["policy"].take()));
            let of_operator = [
                ("operator".into(), operator("")),
                ("operator, reading".into(), operator("--read-only")),
            ];
            for (name, policy) in
                of_roles.chain(of_operator).filter(|(_, policy)| !policy.is_null())
            {
                let text = policy.to_string();
                assert_eq!(
                    text.matches("arn:").count(),
                    text.matches(&format!("arn:{partition}:")).count(),
                    "{text}"
                );
                policies.entry(text).or_insert((name, policy));
            }
        }
    }
    let named = policies
        .into_values()
        .enumerate()
        .map(|(n, (name, policy))| (format!("{name} ({n})"), policy));
    let findings = lint(&named.collect());
    assert!(findings.is_empty(), "{findings}");

    let statement = json!({"Effect": "Allow", "Action": ["ec2:DescribeNothing", "s3:GetObject"], "Resource": "arn:aws:s3:::bucket"});
    let findings = lint(&json!({"bad": {"Version": "2012-10-17", "Statement": [statement]}}));
    assert!(
        findings.contains("UNKNOWN_ACTION") && findings.contains("RESOURCE_MISMATCH"),
        "{findings}"
    );
}

/// parliament's findings about `policies`, one a line.
fn lint(policies: &Value) -> String {
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, policies.to_string()).unwrap();
    let mut linter = Command::new(python());
    linter.args(["-W", "ignore", "-c", include_str!("lint.py")]).stdin(File::open(&input).unwrap());
    succeed(&mut linter)
}

/// A Python that has parliament, which is installed on first use.
fn python() -> PathBuf {
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("parliament");
    let (python, stamp) = (venv.join("bin/python"), venv.join("installed"));
    if fs::read_to_string(&stamp).ok() != Some(LINTER.join(" ")) {
        succeed(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv));
        succeed(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).args(LINTER));
        fs::write(stamp, LINTER.join(" ")).unwrap();
    }
    python
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
