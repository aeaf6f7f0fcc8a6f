//! A command reaches only the cluster that its state is of.

use aws_sdk_ec2::types::{Filter, Tag};
use kelson_protocol::tags;
use serde_json::json;

use crate::project::{APPLY, ISSUER, Project, agent};

const OTHER_STORE: &str = "--state s3://kelson-sandbox/other";
const UNCHANGED: &str = "plan NAME --skip-check --detailed-exitcode";

#[test]
fn another_store_reaches_nothing_from_any_region() {
    let project = Project::applied("live");
    let instance =
        project.run("get instances NAME -o json").json()[0]["id"].as_str().unwrap().to_owned();
    project.write("west.yaml", project.read("cluster.yaml").replace("us-east-2", "us-west-2"));

    for file in ["cluster.yaml", "west.yaml"] {
        project.ok(&format!("create -f {file} {OTHER_STORE}"));
        let said = project.fails(1, &format!("delete cluster NAME --yes {OTHER_STORE}"));
        assert!(said.contains("is not the state of") && !said.contains("--external"), "{said}");
        project.fails(
            1,
            &format!("delete instance {instance} --name NAME --cloudonly --yes {OTHER_STORE}"),
        );
        project.ok(&format!("delete cluster NAME --unregister --yes {OTHER_STORE}"));
    }
    let external = project.fails(1, "delete cluster NAME --external --region us-west-2 --yes");
    assert!(external.contains("the cluster is in us-east-2"), "{external}");
    project.ok(UNCHANGED);
    assert!(project.ok("get instances NAME").contains(&instance));
    assert!(project.read(".kube/config").contains("live.k8s.local"));
}

#[test]
fn a_store_whose_cluster_is_gone_does_not_reach_its_successor() {
    let project = Project::applied("stale");
    project.ok("delete cluster NAME --external --region us-east-2 --yes");
    project.ok(&format!("{APPLY} {OTHER_STORE}"));

    for command in
        ["delete cluster NAME --yes", "rolling-update cluster NAME --force --cloudonly --yes"]
    {
        assert!(project.fails(1, command).contains("is not the state of"));
    }
    project.fails(2, APPLY);
    project.ok(&format!("{UNCHANGED} {OTHER_STORE}"));
}

#[tokio::test]
async fn another_accounts_credentials_change_nothing() {
    let project = Project::applied("shared");
    let store = project.store().await;
    let stored = async || store.bucket().list_versions(&store.location().root()).await.unwrap();
    let before = stored().await;

    for command in
        [APPLY, "delete cluster NAME --yes", "edit cluster NAME --set spec.kubelet.maxPods=9"]
    {
        let ran = project.run_as_stranger(command);
        assert!(
            ran.status != 0 && ran.to_string().contains("credentials are for 210987654321"),
            "{ran}"
        );
    }
    assert_eq!(stored().await, before);
}

#[tokio::test]
async fn a_copy_neither_overwrites_nor_deletes_the_originals_documents() {
    let project = Project::new("original");
    let issuers = project.issuers_bucket().await;
    project.add_to_spec(ISSUER);
    project.ok(APPLY);
    let before = issuers.list_versions("").await.unwrap();
    let copy =
        project.read("cluster.yaml").replace("original.", "copy.").replace("10.20.", "10.21.");

    project.write("copy.yaml", &copy);
    project.ok("create -f copy.yaml");
    assert!(project.fails(2, "check -f copy.yaml").contains("a discoveryStore of its own"));
    project.ok("delete cluster copy.k8s.local --yes");

    // The same slip in a cluster that runs.
    project.write("copy.yaml", copy.replace(ISSUER, ""));
    project.ok("apply -f copy.yaml --yes --wait 0 --skip-check");
    project.write("copy.yaml", copy.replace(", enableAWSOIDCProvider: true", ""));
    project.fails(1, "apply -f copy.yaml --yes --wait 0 --skip-check");
    project.ok("replace -f copy.yaml");
    project.ok("delete cluster copy.k8s.local --yes");
    assert_eq!((before.len(), issuers.list_versions("").await.unwrap()), (2, before));
}

/// The soak does this with that release's own binaries, and machines.
#[tokio::test]
async fn a_cluster_of_format_1_gets_its_identity_and_keeps_its_machines() {
    let project = Project::new("old");
    project.write("bin/kelson-agent", agent(""));
    project.edit("encryptedVolume: true", "encryptedVolume: false");
    project.ok(APPLY);
    let (store, ec2) = (project.store().await, project.ec2().await);
    let header = json!({"format": 1, "agents": store.read().await.unwrap().header.agents});
    store.bucket().put(&store.location().format(), header.to_string()).await.unwrap();
    let marked = async || {
        let of_id = Filter::builder().name("key").values(tags::CLUSTER_ID).build();
        let marks = ec2.describe_tags().filters(of_id).send().await.unwrap().tags.unwrap();
        marks
            .into_iter()
            .filter_map(|tag| tag.resource_id)
            .filter(|id| id.starts_with("vol-"))
            .collect::<Vec<_>>()
    };
    let mark = Tag::builder().key(tags::CLUSTER_ID).build();
    ec2.delete_tags().set_resources(Some(marked().await)).tags(mark).send().await.unwrap();

    let stranger = project.run_as_stranger("delete cluster NAME --yes");
    assert!(
        stranger.status == 1 && stranger.stderr.contains("has nothing of the cluster"),
        "{stranger}"
    );

    // Its volumes were unencrypted by default.
    project.edit("          encryptedVolume: false\n", "");
    project.write("bin/kelson-agent", agent(kelson_protocol::AGENT_STAMP));
    let applied = project.ok(APPLY);
    assert!(applied.contains("Plan: 2 to update."), "{applied}");
    assert!(store.read().await.unwrap().header.identity.unwrap().is_adopted);
    assert_eq!(marked().await.len(), 2);
    project.ok(UNCHANGED);
}
