//! `check` and `policy`.

use insta::assert_snapshot;
use serde_json::json;

use crate::project::{Project, elf};

#[test]
fn the_examples_pass_without_credentials() {
    let project = Project::offline("examples");
    project.write("ha.yaml", include_str!("../../../../examples/ha.yaml"));
    project.ok("check --offline --fail-on warning -f cluster.yaml");
    project.ok("check --offline --fail-on warning -f - < ha.yaml");
    project.write("karpenter.yaml", include_str!("../../../../examples/karpenter.yaml"));
    project.ok("check --offline --fail-on warning -f karpenter.yaml");
}

#[test]
fn a_finding_points_at_its_line() {
    let project = Project::offline("finding");
    project.edit("cidr: 10.20.0.0/20", "cidr: 10.99.0.0/20");
    project.edit("  minSize: 2", "  minSize: 2\n  maxSzie: 3");
    assert_snapshot!(project.run("check --offline -f cluster.yaml --ignore addon-rights-shared"));
}

#[test]
fn a_finding_quotes_no_secret() {
    let project = Project::offline("quoted");
    project.add_to_spec(
        "  egressProxy:\n    httpProxy:\n      host: bob:hunter2@10.0.0.9\n      password: hunter2\n  \
         nodeTerminationHandler: {webhookURL: 'https://hooks.test/hunter2'}\n",
    );
    for format in ["table", "json"] {
        let said = project.run(&format!("check --offline -f cluster.yaml -o {format}")).to_string();
        assert!(said.contains("webhookURL") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_a_finding_that_cannot_be_ignored() {
    let project = Project::offline("unparsed");
    project.write("cluster.yaml", "kind: Cluster\nspec: [\n");
    for verb in ["check", "plan --skip-check", "apply --yes"] {
        let ran =
            project.run(&format!("{verb} -f cluster.yaml -o json --ignore manifest-unreadable"));
        let finding = &ran.json()["findings"][0];
        assert_eq!(
            (ran.status, &finding["code"], &finding["file"]),
            (2, &json!("manifest-unreadable"), &json!("cluster.yaml"))
        );
    }
}

#[test]
fn a_warning_fails_only_when_asked_to() {
    let project = Project::offline("warning");
    project.edit("  minSize: 2", "  minSize: 2\n  maxSzie: 3");
    let status = |flags| project.run(&format!("check --offline -f cluster.yaml {flags}")).status;
    assert_eq!(status(""), 0);
    assert_eq!(status("--fail-on warning"), 2);
    assert_eq!(status("--fail-on warning --ignore manifest-unknown-field"), 0);
    assert_eq!(status("--ignore manifest-unknown-feild"), 1);
}

#[tokio::test]
async fn check_and_plan_write_nothing() {
    let project = Project::new("reading");
    let homeless = project.run("check -f cluster.yaml --state s3://nobodys -o json");
    assert_eq!(
        (homeless.status, &homeless.json()["findings"][0]["code"]),
        (2, &json!("not-found"))
    );

    assert!(project.ok("check -f cluster.yaml --explain --graph paths.svg").contains("join"));
    assert!(project.read("paths.svg").contains("<svg"));
    let plan = project.run("plan -f cluster.yaml -o json --detailed-exitcode");
    let vpc = |change: &serde_json::Value| {
        change["action"] == "create" && change["kind"] == "Vpc" && change["name"] == *project.name
    };
    assert!(
        plan.status == 2 && plan.json()["changes"].as_array().unwrap().iter().any(vpc),
        "{plan}"
    );
    assert!(project.ok("apply -f cluster.yaml").ends_with("Must specify --yes to apply changes\n"));
    assert_eq!(project.state().await, [""; 0]);
}

#[tokio::test]
async fn an_error_stops_apply_before_it_leaves_anything() {
    let project = Project::new("stopped");
    project.edit("cidr: 10.20.0.0/20", "cidr: 10.99.0.0/20");
    let ran = project.run("apply -f cluster.yaml --yes");
    assert!(ran.status == 2 && ran.stdout.ends_with("Nothing was changed.\n"), "{ran}");
    assert_eq!(project.state().await, [""; 0]);
}

#[test]
fn arm_machines_need_an_agent_that_fits() {
    let project = Project::new("arm");
    project.edit("Node\n  machineType: t3.medium", "Node\n  machineType: t4g.medium");
    let runs =
        ["--yes", "--yes --agent arm64=bin/kelson-agent", "--yes --agent arm64=cluster.yaml"];
    assert_snapshot!(
        runs.map(|flags| project
            .run(&format!("apply -f cluster.yaml --skip-check {flags}"))
            .stderr)
            .concat()
    );
    assert!(project.ok("check -f cluster.yaml").contains("warning[agent-missing]"));

    project.write("bin/kelson-agent-linux-arm64", elf(183));
    assert!(!project.ok("check -f cluster.yaml").contains("agent-missing"));
}

#[test]
fn the_read_only_policy_only_reads() {
    let project = Project::offline("policy");
    let policy =
        |flags| project.ok(&format!("policy -f cluster.yaml --state s3://state/team {flags}"));
    let (all, reading) = (policy(""), policy("--read-only"));
    assert!(
        all.contains("ec2:CreateVpc")
            && all.contains("arn:aws:s3:::state/team/policy.k8s.local/kelson/*")
    );
    assert!(reading.contains("iam:ListInstanceProfilesForRole"));
    let actions = regex::Regex::new(r#""[a-z0-9]+:([A-Z][a-z]+)\w*""#).unwrap();
    for action in actions.captures_iter(&reading).filter(|it| &it[0] != "\"kms:ViaService\"") {
        assert!(
            ["Decrypt", "Describe", "Get", "List", "Search", "Simulate"].contains(&&action[1]),
            "{}",
            &action[0]
        );
    }
}
