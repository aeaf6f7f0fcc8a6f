//! The temporary bootstrap machine: it comes, serves the control plane, and leaves nothing behind.

use std::fs;
use std::time::Duration;

use aws_sdk_s3::config::Credentials;
use aws_sdk_s3::error::ProvideErrorMetadata;
use kelson_manifest::Cluster;
use kelson_manifest::testing::edit;
use serde_json::Value;

use crate::boot::{assert_remembered, ready_nodes, remember, replace};
use crate::harness::{MINIMAL, REGION, Rig, eventually};

const INSTALL_CONFIG: &str = include_str!("../../../../examples/install-config.yaml");
const PULL_SECRET: &str = "bWU6aHVudGVyMg==";
const APPLY: &str = "apply -f install-config.yaml --yes --wait 5m";

#[tokio::test]
async fn an_install_config_becomes_a_cluster_whose_control_plane_cannot_read_the_keys() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let secret =
        format!(r#"pullSecret: '{{"auths": {{"example.com": {{"auth": "{PULL_SECRET}"}}}}}}'"#);
    rig.write("install-config.yaml", &INSTALL_CONFIG.replace(r#"pullSecret: """#, &secret));

    let first = format!("{APPLY} --kubernetes-version 1.34.3");
    let launched = async || rig.machines("").await.len() == 5;
    assert!(kill_when(&rig, &first, launched).await, "apply ended before the machines ran");
    let name = rig.machines("").await.remove(0).cluster.unwrap();
    let early = rig.kelson(&format!("destroy bootstrap {name}")).end().await;
    assert!(early.status == 1 && early.stderr.contains("still needed"), "{early:?}");
    let said = rig.kelson(&format!("wait-for bootstrap-complete {name} --wait 5m")).ok().await;
    assert!(said.contains("safe to remove"), "{said}");
    rig.kelson(&format!("wait-for install-complete {name} --wait 5m")).ok().await;

    let whole = remains(&rig).await;
    assert_eq!(whole.len(), 6, "{whole:?}");
    let obstacle = hold_on_to_its_security_group(&rig).await;
    let going = async || !has_group(&rig).await;
    assert!(kill_when(&rig, APPLY, going).await, "apply ended with the removal unfinished");
    assert!(remains(&rig).await.contains(&"firewall"));
    let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
    ec2.delete_network_interface().network_interface_id(obstacle).send().await.unwrap();
    kill_when(&rig, APPLY, async || remains(&rig).await.is_empty()).await;
    rig.kelson(APPLY).ok().await;
    assert_eq!(ready_nodes(&rig).await.unwrap().len(), 4);
    assert_eq!(remains(&rig).await, [""; 0]);
    rig.kelson("plan -f install-config.yaml --detailed-exitcode").ok().await;
    assert_eq!(rig.denials().await, [""; 0]);

    let node = rig.instance("control-plane").await;
    the_role_reads_no_key_and_replaces_no_asset(&rig, &name, &node).await;

    remember(&rig).await;
    let node = replace(&rig, &node).await;
    assert_remembered(&rig, &node).await;
    the_bundle_has_logs_and_no_secret(&rig, &name, &node).await;
    replace(&rig, &rig.instance("nodes").await).await;
    assert_eq!(remains(&rig).await, [""; 0]);
}

#[tokio::test]
async fn in_terraform_one_variable_removes_it() {
    let rig = Rig::api_only(REGION).await;
    let Some(()) = rig.install_tofu().await else { return };
    rig.write(
        "cluster.yaml",
        &edit(MINIMAL, &["metadata.annotations={kelson/bootstrap: temporary}"]),
    );
    rig.kelson("apply -f cluster.yaml --target=terraform --out out").ok().await;
    rig.tofu("fmt -check -diff -recursive").ok().await;
    rig.tofu("get").ok().await;
    rig.tofu("apply -auto-approve").ok().await;
    assert_eq!(remains(&rig).await.len(), 5);
    turn_the_variable_off(&rig).await;
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn under_terraform_a_rotation_brings_it_back() {
    const NAME: &str = "minimal.k8s.local";
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let Some(()) = rig.install_tofu().await else { return };
    let changes = [
        "metadata.annotations={kelson/bootstrap: temporary}",
        "spec.serviceAccountIssuerDiscovery={discoveryStore: 's3://issuer/oidc'}",
    ];
    rig.write("cluster.yaml", &edit(&MINIMAL.replace("Size: 2", "Size: 1"), &changes));
    let publish = async || {
        rig.kelson("apply -f cluster.yaml --target=terraform --out out").ok().await;
        rig.tofu("get").ok().await;
        rig.tofu("apply -auto-approve").ok().await;
    };
    publish().await;
    rig.kelson(&format!("export kubeconfig {NAME} --admin")).ok().await;
    rig.kelson(&format!("wait-for install-complete {NAME} --wait 4m")).ok().await;
    rig.kelson(&format!("destroy bootstrap {NAME}")).ok().await;

    turn_the_variable_off(&rig).await;

    let token = rig.kubectl("create token default").ok().await;
    let whoami =
        format!("--kubeconfig /dev/null --insecure-skip-tls-verify auth whoami --token {token}");
    let server = rig.kubectl("config view --minify -o jsonpath={..server}").ok().await;
    let with_old_token = async || rig.kubectl(&format!("{whoami} -s {server}")).end().await;
    let (before, rotate) = (jwks(&rig).await, format!("rotate service-account {NAME} --yes"));
    for published in [2, 2, 1] {
        assert_eq!(with_old_token().await.status, 0);
        let stage = rig.kelson(&rotate).end().await;
        assert!(stage.stderr.contains("Terraform has to publish it"), "{stage:?}");
        publish().await;
        assert_eq!(jwks(&rig).await.len(), published);
        await_remains(&rig, 6).await;
    }
    rig.kelson(&rotate).ok().await;
    assert_ne!(jwks(&rig).await, before);
    assert!(with_old_token().await.stderr.contains("Unauthorized"));
    publish().await;
    await_remains(&rig, 0).await;
}

/// Turning `bootstrap` off removes the module, and changes nothing else.
async fn turn_the_variable_off(rig: &Rig) {
    let said = rig.tofu("apply -auto-approve -var bootstrap=false").ok().await;
    let touched: Vec<_> =
        said.lines().filter(|line| line.starts_with("  # ") && line.contains(" be ")).collect();
    let is_removal = |it: &&str| it.contains("module.bootstrap[0].") && it.ends_with("destroyed");
    assert!(!touched.is_empty() && touched.iter().all(is_removal), "{touched:#?}");
    await_remains(rig, 0).await;
}

/// Terraform waits for the account, which the sandbox's machines follow a moment later.
async fn await_remains(rig: &Rig, sorts: usize) {
    eventually(&format!("the bootstrap machine has {sorts} sorts of things"), async || {
        let found = remains(rig).await;
        if found.len() == sorts { Ok(()) } else { Err(format!("{found:?}")) }
    })
    .await;
}

/// Runs kelson until `it_is_time`, and frees its lease. Says whether it was still running by then.
async fn kill_when(rig: &Rig, command: &str, it_is_time: impl AsyncFn() -> bool) -> bool {
    let waiting = async {
        while !it_is_time().await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let killed = tokio::select! {
        _ = rig.kelson(command).ok() => false,
        () = waiting => true,
    };
    let name = rig.machines("").await.remove(0).cluster.unwrap();
    rig.kelson(&format!("unlock {name}")).ok().await;
    killed
}

/// Makes an interface that keeps the removal from ending, and returns its ID.
async fn hold_on_to_its_security_group(rig: &Rig) -> String {
    let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
    let machine = rig.instance(Cluster::BOOTSTRAP_GROUP).await;
    let found = ec2.describe_instances().instance_ids(machine).send().await.unwrap();
    let subnet = found.reservations()[0].instances()[0].subnet_id().unwrap();
    let all = ec2.describe_security_groups().send().await.unwrap().security_groups.unwrap();
    let own = all.iter().find(|it| it.group_name().unwrap().starts_with("bootstrap.")).unwrap();
    let request = ec2.create_network_interface().subnet_id(subnet).groups(own.group_id().unwrap());
    request.send().await.unwrap().network_interface.unwrap().network_interface_id.unwrap()
}

async fn has_group(rig: &Rig) -> bool {
    let groups = aws_sdk_autoscaling::Client::new(&rig.aws).describe_auto_scaling_groups();
    let name = format!("{}.demo.example.com", Cluster::BOOTSTRAP_GROUP);
    !groups.auto_scaling_group_names(name).send().await.unwrap().auto_scaling_groups().is_empty()
}

/// Which sorts of the bootstrap machine's things the account has.
async fn remains(rig: &Rig) -> Vec<&'static str> {
    let (ec2, iam) = (aws_sdk_ec2::Client::new(&rig.aws), aws_sdk_iam::Client::new(&rig.aws));
    let scaling = aws_sdk_autoscaling::Client::new(&rig.aws);
    let rule = format!("from_port: Some({})", kelson_protocol::ports::KEYS);
    let all = [
        ("group", format!("{:?}", scaling.describe_auto_scaling_groups().send().await.unwrap())),
        ("template", format!("{:?}", ec2.describe_launch_templates().send().await.unwrap())),
        (
            "firewall",
            format!("{:?}", ec2.describe_security_groups().send().await.unwrap())
                .replace(&rule, "bootstrap."),
        ),
        ("role", format!("{:?}", iam.list_roles().send().await.unwrap())),
        ("profile", format!("{:?}", iam.list_instance_profiles().send().await.unwrap())),
    ];
    let there = all.into_iter().filter(|(_, listed)| listed.contains("bootstrap."));
    let running = !rig.machines(Cluster::BOOTSTRAP_GROUP).await.is_empty();
    there.map(|(sort, _)| sort).chain(running.then_some("machine")).collect()
}

async fn the_role_reads_no_key_and_replaces_no_asset(rig: &Rig, name: &str, node: &str) {
    let (s3, bucket) = (s3_as(rig, node).await, kelson_sandbox::STATE_BUCKET);
    let read = |key| s3.get_object().bucket(bucket).key(format!("{name}/kelson/{key}")).send();
    read("roster.json").await.unwrap();
    assert_eq!(read("keys.json").await.unwrap_err().code(), Some("AccessDenied"));

    let assets = s3.list_objects_v2().bucket(bucket).prefix(format!("{name}/kelson/assets/"));
    let assets = assets.send().await.unwrap();
    let write = s3.put_object().bucket(bucket).key(assets.contents()[0].key().unwrap()).send();
    assert_eq!(write.await.unwrap_err().code(), Some("AccessDenied"));
}

/// A client with the credentials that `machine` has.
async fn s3_as(rig: &Rig, machine: &str) -> aws_sdk_s3::Client {
    let script = r#"eval "$(systemctl show-environment | grep METADATA_SERVICE_ENDPOINT)"
        ask() { path=$1; shift; curl -fsS "$@" "${AWS_EC2_METADATA_SERVICE_ENDPOINT:?}/latest/$path"; }
        token="X-aws-ec2-metadata-token: $(ask api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 9')"
        roles=meta-data/iam/security-credentials/
        ask "$roles$(ask $roles -H "$token")" -H "$token""#;
    let keys: Value = serde_json::from_str(&rig.shell(machine, script).ok().await).unwrap();
    let field = |name: &str| keys[name].as_str().unwrap().to_owned();
    let (id, secret, token) = (field("AccessKeyId"), field("SecretAccessKey"), field("Token"));
    let role = Credentials::new(id, secret, Some(token), None, "metadata");
    let s3 = aws_sdk_s3::config::Builder::from(&rig.aws).credentials_provider(role);
    aws_sdk_s3::Client::from_conf(s3.force_path_style(true).build())
}

/// The IDs of the keys that the issuer publishes.
async fn jwks(rig: &Rig) -> Vec<Value> {
    let s3 = aws_sdk_s3::config::Builder::from(&rig.aws).force_path_style(true).build();
    let read = aws_sdk_s3::Client::from_conf(s3).get_object().bucket("issuer");
    let body = read.key("oidc/openid/v1/jwks").send().await.unwrap().body.collect().await.unwrap();
    let document: Value = serde_json::from_slice(&body.to_vec()).unwrap();
    document["keys"].as_array().unwrap().iter().map(|key| key["kid"].clone()).collect()
}

async fn the_bundle_has_logs_and_no_secret(rig: &Rig, name: &str, node: &str) {
    eventually("the pods run", async || {
        rig.kelson(&format!("validate cluster {name}")).attempt().await
    })
    .await;
    rig.kelson(&format!("gather {name} --out bundle.tar.gz")).ok().await;
    fs::create_dir(rig.path("bundle")).unwrap();
    rig.run("tar", &["-xf", "bundle.tar.gz", "-C", "bundle", "--strip-components=1"]).ok().await;
    let read = |path: &str| fs::read_to_string(rig.path("bundle").join(path)).unwrap();
    assert!(read(&format!("machines/{node}/kelson-agent.log")).contains("receive-keys done"));
    assert!(read(&format!("machines/{node}/etcd-main.log")).contains("raft"));
    assert_eq!(read("missing.txt"), "");

    let all = rig.run("sh", &["-c", "find bundle -type f -print -exec cat {} +"]).ok().await;
    assert!(all.contains("pods/kube-system/coredns"), "no add-on's log is there");
    assert!(!all.contains("/etcd-leases.log"), "a unit that does not exist has a log");
    for secret in ["PRIVATE KEY", "swordfish", PULL_SECRET] {
        assert!(!all.contains(secret), "the bundle holds {secret}");
    }
}
