//! Keys are replaced and certificates renewed under a cluster that goes on serving.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kelson_manifest::testing::edit;
use kelson_protocol::pki::expiry;
use tokio::time::sleep;

use crate::boot::{pods_reach_each_other_by_name, ready_nodes};
use crate::harness::{REGION, Rig};

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn the_api_answers_while_the_ca_is_replaced_and_then_refuses_the_old_one() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    rig.write("install-config.yaml", include_str!("../../../../examples/install-config.yaml"));
    rig.kelson("apply -f install-config.yaml --kubernetes-version 1.34.3 --yes").ok().await;
    let name = rig.machines("").await.remove(0).cluster.unwrap();
    let keypairs = async || rig.kelson(&format!("get keypairs --name {name}")).ok().await;
    let before = keypairs().await;
    fs::copy(rig.path("kubeconfig"), rig.path("old")).unwrap();
    let as_before = "--kubeconfig old --insecure-skip-tls-verify get --raw /api";
    rig.kubectl(as_before).ok().await;

    let done = Cell::new(false);
    let rotate = async {
        let command = format!("rotate ca {name} --yes --validation-timeout 4m");
        rig.kelson(&format!("{command} --one-stage")).ok().await;
        assert_eq!(keypairs().await.lines().count(), 8);
        rig.kelson(&command).ok().await;
        done.set(true);
    };
    let keep_asking = async {
        let (mut answered, mut answers, mut longest) = (Instant::now(), 0, Duration::ZERO);
        while !done.get() {
            match rig.kubectl("get namespace default --request-timeout=10s").attempt().await {
                Ok(_) => (answered, answers) = (Instant::now(), answers + 1),
                // A request that is in flight when its node stops may break, but none is refused.
                Err(said) => {
                    eprintln!("{said}");
                    let refused = ["x509", "Unauthorized", "logged in"].map(|it| said.contains(it));
                    assert_eq!(refused, [false; 3], "{said}");
                    longest = longest.max(answered.elapsed());
                }
            }
            assert!(longest < Duration::from_secs(20), "the API was silent for {longest:?}");
            sleep(Duration::from_secs(2)).await;
        }
        eprintln!("{answers} answers; the longest silence was {longest:.1?}");
    };
    tokio::join!(rotate, keep_asking);

    let refused = rig.kubectl(as_before).end().await;
    assert!(refused.status != 0 && refused.stderr.contains("logged in"), "{refused:?}");
    let trusted =
        "get configmap -n kube-system extension-apiserver-authentication -o jsonpath={.data}";
    assert_eq!(rig.kubectl(trusted).ok().await.matches("BEGIN CERTIFICATE").count(), 2);
    let after = keypairs().await;
    let id = |line: &str| line.split_whitespace().nth(1).unwrap().to_owned();
    let kept: Vec<_> = before.lines().zip(after.lines()).map(|(a, b)| id(a) == id(b)).collect();
    assert_eq!(kept, [true, false, false, false, true], "{before}{after}");
    assert_eq!(ready_nodes(&rig).await.unwrap().len(), 4);
    rig.kelson(&format!("plan {name} --detailed-exitcode")).ok().await;
    assert!(rig.machines("kelson-bootstrap").await.is_empty());
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn certificates_of_ten_minutes_renew_unattended() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let lifetime = "metadata.annotations={kelson/certificate-lifetime: 10m}";
    rig.apply(&edit(include_str!("../../../../examples/minimal.yaml"), &[lifetime])).await;
    let (control_plane, worker) =
        (rig.instance("control-plane").await, rig.instance("workers").await);
    let expires = async |machine: &str, name: &str| {
        let pem = rig.shell(machine, &format!("cat /etc/kubernetes/pki/{name}.crt")).ok().await;
        expiry(&pem).unwrap()
    };
    let processes = "pidof kelson-agent kube-proxy etcd kube-apiserver kube-scheduler \
                     kube-controller-manager";
    let running = async || {
        (rig.shell(&control_plane, processes).ok().await, rig.shell(&worker, processes).ok().await)
    };
    let before = running().await;

    let last = expires(&worker, "node").await.max(expires(&control_plane, "etcd").await);
    let left = last.duration_since(Timestamp::now()).unsigned_abs();
    assert!(left <= Duration::from_mins(10), "{left:?}");
    // A kubelet that is refused has its Node marked within a minute.
    sleep(left + Duration::from_mins(1)).await;

    assert!(expires(&worker, "node").await > last && expires(&control_plane, "etcd").await > last);
    assert_eq!(ready_nodes(&rig).await.unwrap().len(), 3);
    pods_reach_each_other_by_name(&rig).await;
    rig.kelson("validate cluster minimal.k8s.local").ok().await;
    assert_eq!(running().await, before);
}
