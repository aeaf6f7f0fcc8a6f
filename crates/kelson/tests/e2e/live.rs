//! A cluster's life in whatever account the environment names. It costs money, so it asks first.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::{env, fs};

use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_ec2::types::Filter;
use kelson_protocol::tags;
use tempfile::TempDir;

use crate::harness::MINIMAL;

/// Waits for its input to close, as it does however the test ends. An `apply` that outlives a killed
/// test holds the lease for a while, so one attempt is not enough.
const DELETE_AT_EOF: &str = r#"
    trap '' HUP INT PIPE
    read -r _
    for _ in 1 2 3 4 5 6; do
        "$0" delete cluster "$1" --yes --delete-backups && exit
        sleep 30
    done
    echo "$1 IS STILL THERE. Run: kelson delete cluster $1 --yes" >&2
    exit 1"#;

#[tokio::test]
#[ignore = "cargo xtask live"]
async fn a_cluster_is_made_repaired_and_deleted() {
    let program = env::var_os("KELSON_LIVE").expect("run this with `cargo xtask live s3://BUCKET`");
    let aws = aws_config::defaults(BehaviorVersion::latest()).load().await;
    let region = aws.region().expect("set AWS_REGION");
    let name = format!("live-{}-{}.k8s.local", jiff::Timestamp::now().as_second(), process::id());
    ask(&aws, &name).await;

    let kelson = Kelson { program: program.into(), folder: TempDir::new().unwrap(), name };
    let manifest = MINIMAL.replace("minimal.k8s.local", &kelson.name);
    let manifest = manifest.replace("us-east-2", region.as_ref());
    fs::write(kelson.folder.path().join("cluster.yaml"), manifest).unwrap();
    kelson.run("check -f cluster.yaml");
    kelson.run("create -f cluster.yaml");

    let cleanup = DeleteOnDrop::of(&kelson);
    kelson.run("apply -f cluster.yaml --yes --wait 15m");
    kelson.run("plan -f cluster.yaml --detailed-exitcode");
    kelson.run("etcd backup");
    for group in ["workers", "control-plane-a"] {
        let old = instances(&aws, &kelson.name, group).await;
        kelson.run(&format!("delete instance {} --yes", old[0]));
        kelson.run("validate cluster --wait 15m");
        let new = instances(&aws, &kelson.name, group).await;
        assert!(new.len() == old.len() && !new.contains(&old[0]), "{old:?} became {new:?}");
    }
    drop(cleanup);

    let ec2 = aws_sdk_ec2::Client::new(&aws);
    let ours = || tag(tags::CLUSTER, &kelson.name);
    assert_eq!(ec2.describe_vpcs().filters(ours()).send().await.unwrap().vpcs(), []);
    assert_eq!(ec2.describe_addresses().filters(ours()).send().await.unwrap().addresses(), []);
}

/// Goes on only if the user types the account's ID.
async fn ask(aws: &SdkConfig, name: &str) {
    let caller = aws_sdk_sts::Client::new(aws).get_caller_identity().send().await.unwrap();
    let (account, arn) = (caller.account.unwrap(), caller.arn.unwrap());
    let question = format!(
        "\nThis makes {name} in {} as {arn}: a VPC, a load balancer and up to four t3.medium.\n\
         AWS charges for them until the test deletes them. To go on, type the account's ID: ",
        aws.region().unwrap()
    );
    io::stderr().write_all(question.as_bytes()).unwrap();
    let answer = io::stdin().lines().next().transpose().unwrap().unwrap_or_default();
    assert!(answer.trim() == account, "that is not the account's ID, so nothing was made");
}

/// The release binary, in a folder of its own and with the user's credentials.
struct Kelson {
    program: PathBuf,
    folder: TempDir,
    name: String,
}

impl Kelson {
    #[track_caller]
    fn run(&self, args: &str) {
        eprintln!("$ kelson {args}");
        let mut command = Command::new(&self.program);
        command.args(args.split(' ')).current_dir(&self.folder).envs(self.variables());
        assert!(command.status().unwrap().success(), "`kelson {args}` failed");
    }

    fn variables(&self) -> [(&str, PathBuf); 2] {
        let kubeconfig = self.folder.path().join("kubeconfig");
        [("KOPS_CLUSTER_NAME", (&self.name).into()), ("KUBECONFIG", kubeconfig)]
    }
}

/// Deletes the cluster when it is dropped, and also when the test is interrupted or killed.
struct DeleteOnDrop(Child);

impl DeleteOnDrop {
    fn of(kelson: &Kelson) -> Self {
        let mut sh = Command::new("sh");
        sh.args(["-c", DELETE_AT_EOF])
            .arg(&kelson.program)
            .arg(&kelson.name)
            .envs(kelson.variables());
        Self(sh.process_group(0).stdin(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for DeleteOnDrop {
    fn drop(&mut self) {
        // Waiting closes its input.
        let deleted = self.0.wait().is_ok_and(|status| status.success());
        assert!(deleted || std::thread::panicking(), "the cluster was not deleted");
    }
}

/// The IDs of a group's running instances.
async fn instances(aws: &SdkConfig, cluster: &str, group: &str) -> Vec<String> {
    let request = aws_sdk_ec2::Client::new(aws)
        .describe_instances()
        .filters(tag(tags::CLUSTER, cluster))
        .filters(tag(tags::INSTANCE_GROUP, group))
        .filters(Filter::builder().name("instance-state-name").values("running").build());
    let reservations = request.into_paginator().items().send().try_collect().await.unwrap();
    let instances = reservations.into_iter().flat_map(|found| found.instances.unwrap_or_default());
    instances.filter_map(|instance| instance.instance_id).collect()
}

fn tag(key: &str, value: &str) -> Filter {
    Filter::builder().name(format!("tag:{key}")).values(value).build()
}
