//! An operator's bad day, with a cluster that runs.

use aws_sdk_ec2::types::{ResourceType, Tag, TagSpecification};
use kelson_manifest::testing::edit;
use serde_json::json;

use crate::harness::{MINIMAL, REGION, Rig, WORKERS, eventually};

const NAME: &str = "minimal.k8s.local";
const NODE: &str = "control-plane-a";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn no_slip_in_a_manifest_costs_a_worker_or_a_volume() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    // The label was copied with the group's document.
    let manifest =
        format!("{MINIMAL}  nodeLabels: {{kops.k8s.io/instancegroup: control-plane-a}}\n");
    rig.apply(&manifest).await;

    a_removal_that_is_given_up_leaves_no_cordon(&rig, &manifest).await;
    let taints =
        rig.kubectl("get nodes -l node-role.kubernetes.io/node -o jsonpath={..taints}").ok().await;
    assert!(!taints.contains("control-plane"), "{taints}");
    a_broken_control_plane_is_replaced_first(&rig, &manifest).await;
    deleting_keeps_what_is_to_be_retained(&rig).await;
}

async fn a_removal_that_is_given_up_leaves_no_cordon(rig: &Rig, manifest: &str) {
    let workers = rig.machines(WORKERS).await;
    let cordoned = async || rig.kubectl("get nodes -o jsonpath={..unschedulable}").ok().await;
    rig.kubectl(&format!("cordon {}", workers[0].instance)).ok().await;
    rig.kubectl("create pdb held -n kube-system --selector k8s-app --min-available 9").ok().await;
    rig.write("forgot.yaml", manifest.rsplit_once("---\n").unwrap().0);
    let remove = "apply -f forgot.yaml --yes --delete-group workers";

    assert_eq!(rig.kelson(&format!("{remove} --drain-timeout 3s")).end().await.status, 1);
    assert_eq!(cordoned().await, "true", "only the operator's own cordon stays");

    // A run that is dropped gets SIGKILL.
    let both = eventually("both are cordoned", async || {
        Some(cordoned().await).filter(|it| it == "true true").ok_or_else(String::new)
    });
    tokio::select! { ended = rig.kelson(remove).end() => panic!("{ended:?}"), _ = both => {} }
    rig.kelson(&format!("unlock {NAME}")).ok().await;
    rig.kubectl("delete pdb held -n kube-system").ok().await;
    rig.apply(manifest).await;
    assert_eq!(cordoned().await, "true");
    rig.kubectl(&format!("uncordon {}", workers[0].instance)).ok().await;
}

async fn a_broken_control_plane_is_replaced_first(rig: &Rig, manifest: &str) {
    let roll = "apply -f cluster.yaml --yes --roll --skip-check --validate-count 1";
    let mended = edit(manifest, &["spec.kubelet.maxPods=50"]);
    rig.write(
        "cluster.yaml",
        &edit(&mended, &["spec.kubeAPIServer.auditPolicyFile=/etc/none.yaml"]),
    );
    assert_eq!(rig.kelson(&format!("{roll} --validation-timeout 40s")).end().await.status, 1);

    rig.write("cluster.yaml", &mended);
    let said = rig.kelson(roll).end().await;
    let place = |words: &str| said.stderr.find(words).unwrap_or_else(|| panic!("{said:?}"));
    assert!(said.status == 0 && place("(control-plane-a)") < place("Detached"), "{said:?}");
    assert_eq!(
        said.stderr
            .lines()
            .filter(|it| it.starts_with("Draining") && it.ends_with("(workers)"))
            .count(),
        2,
        "{said:?}"
    );
}

async fn deleting_keeps_what_is_to_be_retained(rig: &Rig) {
    let (ec2, mut volumes) = (aws_sdk_ec2::Client::new(&rig.aws), Vec::new());
    for policy in ["Retain", "Delete"] {
        let owned =
            Tag::builder().key(format!("kubernetes.io/cluster/{NAME}")).value("owned").build();
        let tags =
            TagSpecification::builder().resource_type(ResourceType::Volume).tags(owned).build();
        let made =
            ec2.create_volume().availability_zone("us-east-2a").size(1).tag_specifications(tags);
        let id = made.send().await.unwrap().volume_id.unwrap();
        let volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": id},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "persistentVolumeReclaimPolicy": policy,
                "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": id},
            },
        });
        rig.kubectl("create -f -").stdin(&volume.to_string()).ok().await;
        volumes.push(id);
    }

    let said = rig.kelson(&format!("delete cluster {NAME} --yes")).end().await;
    assert!(said.status == 0 && said.stderr.contains("Backed up etcd main"), "{said:?}");
    let left = ec2.describe_volumes().send().await.unwrap().volumes.unwrap();
    assert_eq!(left.into_iter().filter_map(|it| it.volume_id).collect::<Vec<_>>(), volumes[..1]);
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_full_volume_two_restores_and_a_new_key_lose_nothing() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let kelson = |command: &str| rig.kelson(command).env("KOPS_CLUSTER_NAME", NAME);
    let secrets = async || rig.kubectl("get secrets -o jsonpath={..metadata.name}").ok().await;
    rig.apply(MINIMAL).await;
    rig.remember("first").await;
    let first = kelson("etcd backup").ok().await;
    rig.remember("second").await;
    a_full_volume_is_named(&rig).await;

    let stored = async || {
        let get = "etcdctl get /registry/secrets/default/first | sha256sum";
        rig.etcdctl(NODE, 4001, get).ok().await
    };
    let (under_old_key, workers) = (stored().await, rig.instance(WORKERS).await);
    kelson("rotate encryption --yes --validate-count 1").ok().await;
    assert_ne!(stored().await, under_old_key);
    assert_eq!(rig.instance(WORKERS).await, workers);
    assert_eq!(secrets().await, "first second");

    // The second passes over what the first saved, which can be had by its name.
    let restored = kelson("etcd restore --yes").end().await;
    let saved = restored.stderr.lines().find(|line| line.starts_with("Backed up etcd main"));
    let saved = saved.unwrap_or_else(|| panic!("{restored:?}")).rsplit(' ').next().unwrap();
    assert_eq!(secrets().await, "first");
    assert!(kelson("etcd restore").ok().await.contains(first.trim()));
    kelson(&format!("etcd restore --yes --backup {saved}")).ok().await;
    assert_eq!(secrets().await, "first second");
    let store = rig.store(NAME);
    let archived = store.bucket().list(&(store.location().backups_of("main") + "replaced/")).await;
    assert_eq!(archived.unwrap().len(), 1);
    assert_eq!(rig.denials().await, [""; 0]);
}

async fn a_full_volume_is_named(rig: &Rig) {
    let fill = "cd /var/lib/etcd/main; systemctl stop etcd-main
        fallocate -l $(df --output=avail -B1 . | tail -n 1) .tmp-ballast
        cat /dev/zero > .tmp-rest || true
        systemctl start etcd-main";
    rig.shell(NODE, fill).ok().await;
    let said = eventually("the status says why", async || {
        let said = rig.kelson(&format!("etcd status {NAME}")).end().await.stderr;
        if said.contains("no space left") { Ok(said) } else { Err(said) }
    })
    .await;
    assert!(
        said.contains("100% full") && said.contains("volumeSize") && !said.contains("restore"),
        "{said}"
    );
    rig.shell(NODE, "rm /var/lib/etcd/main/.tmp-*").ok().await;
    rig.kelson(&format!("validate cluster {NAME} --wait 2m")).ok().await;
}
