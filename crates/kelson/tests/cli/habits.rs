//! Command lines from scripts for kOps, and what kOps makes of them.

use serde_json::{Value, json};

use crate::project::{APPLY, Project};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA someone";

/// The `spec` of each document that `create cluster` writes in two zones, the Cluster's first.
fn specs(flags: &str) -> Vec<Value> {
    let line =
        format!("create cluster NAME --zones us-east-2a,us-east-2b --dry-run -o json {flags}");
    let documents = Project::offline("habits").run(&line).json();
    documents.as_array().unwrap().iter().map(|document| document["spec"].clone()).collect()
}

fn workers(specs: &[Value], field: &str) -> Value {
    specs.iter().filter(|spec| spec["role"] == "Node").map(|spec| spec[field].clone()).collect()
}

#[test]
fn cilium_replaces_kube_proxy_and_every_group_has_an_image() {
    let specs = specs("");
    assert_eq!(specs[0]["networking"], json!({"cilium": {"enableNodePort": true}}));
    assert_eq!(specs[0]["kubeProxy"], json!({"enabled": false}));
    for group in &specs[1..] {
        assert!(group["image"].as_str().unwrap().contains("ubuntu-noble-24.04-amd64"), "{group}");
    }
    let arm = workers(&self::specs("--node-size m7g.large"), "image");
    assert!(arm[0].as_str().unwrap().contains("arm64"), "{arm}");
}

#[test]
fn workers_go_into_the_further_ranges() {
    let specs = specs("--topology private --network-cidr 10.0.0.0/16,10.1.0.0/16,10.2.0.0/16");
    assert_eq!(workers(&specs, "subnets"), json!([["us-east-2a-1"], ["us-east-2b-2"]]));
    let further = json!({
        "name": "us-east-2b-2", "zone": "us-east-2b", "type": "Private", "cidr": "10.2.0.0/16",
    });
    assert_eq!(specs[0]["subnets"][3], further);
}

#[test]
fn a_gossip_name_always_has_a_load_balancer() {
    for flags in ["--dns private", "--dns-zone NAME --control-plane-count 3"] {
        let balancer = json!({"loadBalancer": {"class": "Network", "type": "Public"}});
        assert_eq!(specs(flags)[0]["api"], balancer, "{flags}");
    }
}

#[test]
fn zero_and_empty_values_are_not_given() {
    let flags = "--node-count 0 --control-plane-count=0 --node-volume-size 0 --kubernetes-version= \
                 --dns-zone= --image '' --network-cidr= --topology= --bastion=false";
    assert_eq!(specs(flags), specs(""));
    assert_eq!(workers(&specs(flags), "minSize"), json!([1, 1]));
}

#[test]
fn what_create_cluster_writes_draws_no_warning() {
    let project = Project::offline("quiet");
    for flags in [
        "",
        "--kubernetes-feature-gates=-WatchList --topology private --bastion",
        "--networking amazonvpc",
    ] {
        let ran = project.run(&format!("create cluster NAME --zones us-east-2a --dry-run {flags}"));
        assert_eq!(ran.stderr, "", "{flags}");
        project.write("cluster.yaml", ran.stdout);
        project.ok("check --offline -f cluster.yaml --fail-on warning");
    }
}

#[test]
fn the_users_key_is_loaded_where_none_is_named() {
    let project = Project::new("keyed");
    let create = |name: &str, flags: &str| {
        let ran = project.run(&format!("create cluster {name} --zones us-east-2a {flags}"));
        assert_eq!(ran.status, 0, "{ran}");
        (project.run(&format!("get sshpublickeys {name}")).stdout.contains(KEY), ran.stderr)
    };
    let (has_key, said) = create("a.k8s.local", "--topology private --bastion");
    assert!(!has_key && said.contains("the bastion gets no SSH key"), "{said}");

    project.write(".ssh/id_ed25519.pub", KEY);
    let (has_key, said) = create("b.k8s.local", "");
    assert!(has_key && said.contains("id_ed25519.pub"), "{said}");
    assert!(!create("c.k8s.local", "--cloud aws").0);
    assert!(!project.ok("create cluster d.k8s.local --zones us-east-2a --dry-run").contains(KEY));

    project.ok("update cluster c.k8s.local --ssh-public-key ~/.ssh/id_ed25519.pub");
    assert!(project.ok("get sshpublickeys c.k8s.local").contains(KEY));
}

#[tokio::test]
async fn kops_forms_of_flags_are_taken() {
    let project = Project::new("flags");
    project.ok("create cluster NAME --zones us-east-2a --output=json --channel=alpha");
    let groups = project.run("get instancegroup --name NAME --output=json").json();
    assert!(groups.as_array().unwrap().iter().all(|group| group["spec"]["image"].is_string()));
    for flags in ["--use-kubeconfig", "--yes=false", "--yes --yes=0 --stderrthreshold=2"] {
        let preview = project.ok(&format!("update cluster NAME --skip-check {flags}"));
        assert!(preview.contains("Must specify --yes"), "{flags}: {preview}");
    }

    let bucket = project.issuers_bucket().await;
    bucket.put("cluster.yaml", project.ok("get cluster NAME -o yaml")).await.unwrap();
    project.write("groups.yaml", project.ok("get ig --name NAME -o yaml"));
    project.write(
        "a,b.yaml",
        project
            .with_group("more")
            .rsplit("---\n")
            .next()
            .unwrap()
            .replace("[public-a]", "[us-east-2a]"),
    );
    project.ok("check --offline -f s3://issuers/cluster.yaml,groups.yaml");
    assert!(
        project
            .fails(1, "check -f s3://issuers/no.yaml")
            .contains("there is no s3://issuers/no.yaml")
    );
    project.fails(1, "replace -f a,b.yaml --force=false");
    project.ok("replace -f a,b.yaml --force=true");

    project.ok("--yes=true update --skip-check cluster NAME --create-kube-config=false");
    project.ok("export --kubeconfig written kubecfg NAME --admin");
    assert!(project.read("written").contains(&project.name));
}

#[test]
fn a_command_that_kelson_lacks_names_its_replacement() {
    let project = Project::offline("lacking");
    for (line, replacement) in [
        ("get secrets --name NAME", "kelson get keypairs"),
        ("create keypair all", "kelson rotate"),
        ("promote keypair all", "kelson rotate"),
        ("--name NAME toolbox dump", "kelson gather"),
        ("set cluster spec.a=b", "kelson edit cluster --set"),
    ] {
        assert!(project.fails(1, line).contains(replacement), "{line}");
    }
}

#[test]
fn a_manifest_without_a_release_keeps_the_one_that_the_cluster_has() {
    let project = Project::new("unversioned");
    project.ok(APPLY);
    project.edit("  kubernetesVersion: 1.34.3\n", "");
    let plan = project.run("plan -f cluster.yaml --skip-check --detailed-exitcode");
    assert!(plan.status == 0 && plan.to_string().contains("is read as 1.34.3"), "{plan}");
    for store in
        [APPLY, "replace -f cluster.yaml", "edit cluster NAME --unset spec.kubernetesVersion"]
    {
        project.ok(store);
        assert!(
            project.ok("get cluster NAME -o yaml").contains("kubernetesVersion: 1.34.3"),
            "{store}"
        );
    }
}
