//! etcd's data outlives its members, their volumes, and the cluster itself.

mod membership;
pub(crate) mod restore;
mod terraform;

use std::fmt::Write;

use aws_sdk_ec2::types::Filter;
use kelson_sandbox::TEST_IMAGE;
use serde_json::{Value, json};

use crate::harness::{CONTROL_PLANE, MINIMAL, REGION, Rig, WORKERS, eventually};

const NAME: &str = "minimal.k8s.local";
const ETCD: [&str; 2] = ["main", "events"];

/// The minimal cluster in three zones, with `workers` and a control-plane node for each of etcd's
/// `members`, which are given as name and zone.
fn manifest(members: &[(&str, &str)], workers: u32) -> String {
    let documents: Vec<_> = MINIMAL.split("---\n").collect();
    let [cluster, control_plane, nodes] = documents[..] else { panic!("the example has changed") };
    let etcd_members = members
        .iter()
        .map(|(name, _)| json!({"name": name, "instanceGroup": format!("{CONTROL_PLANE}-{name}")}));
    let etcd_members: Vec<_> = etcd_members.collect();
    let etcd = ETCD.map(|name| json!({"name": name, "etcdMembers": etcd_members}));

    let subnets = "  subnets:
    - {name: public-b, type: Public, zone: us-east-2b, cidr: 10.20.16.0/20}
    - {name: public-c, type: Public, zone: us-east-2c, cidr: 10.20.32.0/20}\n";
    let (cluster, _) = cluster.split_once("  etcdClusters:").unwrap();
    let mut text = cluster.replace("  subnets:\n", subnets);
    writeln!(text, "  etcdClusters: {}", json!(etcd)).unwrap();
    for (name, zone) in members {
        let group = control_plane.replace("plane-a", &format!("plane-{name}"));
        write!(text, "---\n{}", group.replace("public-a", &format!("public-{zone}"))).unwrap();
    }
    format!("{text}---\n{}", nodes.replace("Size: 2", &format!("Size: {workers}")))
}

/// Runs a command on the cluster, and shows how long that took and what it said.
async fn kelson(rig: &Rig, command: &str) -> String {
    let began = std::time::Instant::now();
    let ended = rig.kelson(command).env("KOPS_CLUSTER_NAME", NAME).end().await;
    eprintln!("{command}: {:.0?}\n{}{}", began.elapsed(), ended.stderr, ended.stdout);
    assert_eq!(ended.status, 0, "{command}");
    ended.stdout
}

/// What a command that must fail says.
async fn refusal(rig: &Rig, command: &str) -> String {
    let ended = rig.kelson(command).env("KOPS_CLUSTER_NAME", NAME).end().await;
    assert_eq!(ended.status, 1, "{command}: {ended:?}");
    ended.stdout + &ended.stderr
}

/// Waits until `etcd status` fails with these words.
async fn status_says(rig: &Rig, words: &str) {
    eventually(words, async || {
        let said = rig.kelson(&format!("etcd status {NAME}")).attempt().await;
        said.clone().err().filter(|said| said.contains(words)).ok_or(format!("{said:?}"))
    })
    .await;
}

/// etcd's own tool lists exactly these members in each cluster, and all of them vote.
async fn assert_members(rig: &Rig, names: &[&str]) {
    let node = format!("{CONTROL_PLANE}-{}", names[0]);
    for port in [4001, 4002] {
        let listed = rig.etcdctl(&node, port, "etcdctl member list").ok().await;
        let voters = listed.lines().filter(|line| line.ends_with("false"));
        let mut voters: Vec<_> = voters.filter_map(|line| line.split(", ").nth(2)).collect();
        voters.sort_unstable();
        assert_eq!((&voters[..], listed.lines().count()), (names, names.len()), "{listed}");
    }
}

/// Terminates the nodes of these etcd members, and deletes their volumes before successors have them.
async fn destroy(rig: &Rig, members: &[&str]) {
    let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
    let mut instances = Vec::new();
    for member in members {
        instances.push(rig.instance(&format!("{CONTROL_PLANE}-{member}")).await);
    }
    let names = members.iter().flat_map(|it| ETCD.map(|etcd| format!("{it}.etcd-{etcd}.{NAME}")));
    let filter = Filter::builder().name("tag:Name").set_values(Some(names.collect())).build();
    let volumes = ec2.describe_volumes().filters(filter).send().await;
    let volumes = volumes.unwrap().volumes.unwrap();
    assert_eq!(volumes.len(), ETCD.len() * members.len());

    ec2.terminate_instances().set_instance_ids(Some(instances)).send().await.unwrap();
    for volume in volumes {
        eventually("a volume is deleted", async || {
            let deleted = ec2.delete_volume().set_volume_id(volume.volume_id.clone()).send().await;
            deleted.map_err(|error| format!("{error:?}"))
        })
        .await;
    }
}

/// The words of all the Secrets that were remembered.
async fn remembered(rig: &Rig) -> String {
    let template = "{{range .items}}{{.data.word | base64decode}} {{end}}";
    rig.kubectl(&format!("get secrets -o 'go-template={template}'")).ok().await.trim().to_owned()
}

/// Every worker starts a new pod, which finds the API through DNS and a Service.
async fn assert_workers_serve(rig: &Rig) {
    let script = "until nslookup kubernetes.default.svc.cluster.local; do sleep 1; done; \
                  until nc -w 2 kubernetes.default.svc.cluster.local 443 </dev/null; do sleep 1; done";
    for worker in rig.machines(WORKERS).await {
        let (node, name) =
            (worker.instance, format!("pod-{}", jiff::Timestamp::now().as_millisecond()));
        let container = json!({"name": "it", "image": TEST_IMAGE, "command": ["sh", "-c", script]});
        let spec = json!({"nodeName": node, "containers": [container], "restartPolicy": "Never"});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        rig.kubectl("create -f -").stdin(&pod.to_string()).ok().await;
        let ended =
            format!("wait pod {name} --for=jsonpath={{.status.phase}}=Succeeded --timeout=2m");
        rig.kubectl(&ended).ok().await;
        // An API server drops its connections to kubelets when it notices a renewed certificate.
        let logs = async || rig.kubectl(&format!("logs {name}")).attempt().await;
        assert!(eventually("the pod's log is read", logs).await.contains("kubernetes.default"));

        let (pod, node) =
            (get(rig, &format!("pod {name}")).await, get(rig, &format!("node {node}")).await);
        let network = |text: &Value| text.as_str().unwrap().rsplit_once('.').unwrap().0.to_owned();
        assert_eq!(network(&pod["status"]["podIP"]), network(&node["spec"]["podCIDR"]));
    }
}

async fn get(rig: &Rig, what: &str) -> Value {
    serde_json::from_str(&rig.kubectl(&format!("get {what} -o json")).ok().await).unwrap()
}
