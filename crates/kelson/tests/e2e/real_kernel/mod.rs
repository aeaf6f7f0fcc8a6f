//! A worker with a kernel of its own: Debian's cloud kernel under QEMU, with udev,
//! systemd-resolved, AppArmor and NVMe disks.

use serde_json::Value;

use crate::harness::{MINIMAL, REGION, Rig, WORKERS, eventually, skip};

const CLUSTER: &str = "minimal.k8s.local";
/// The login `puller:sesame`, for the registry that the worker's hook runs.
const DOCKER_CONFIG: &str = r#"{"auths": {"127.0.0.1:5000": {"auth": "cHVsbGVyOnNlc2FtZQ=="}}}"#;

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_virtual_worker_joins_runs_a_pod_and_reboots_gracefully() {
    if !cfg!(target_arch = "x86_64") {
        return skip("virtual machines need an x86-64 host").unwrap_or_default();
    }
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let (without_workers, _) = MINIMAL.rsplit_once("---\n").unwrap();
    rig.write("cluster.yaml", &format!("{without_workers}---\n{}", include_str!("workers.yaml")));
    rig.write("config.json", DOCKER_CONFIG);
    rig.kelson("create -f cluster.yaml").ok().await;
    rig.kelson(&format!("create secret dockerconfig --name {CLUSTER} -f config.json")).ok().await;
    // The sandbox's image links a volume's name to its disk, which the manifest's Ubuntu does not.
    rig.kelson("apply -f cluster.yaml --yes --wait 10m --ignore mount-device").ok().await;
    let worker = &rig.instance(WORKERS).await;

    the_host_is_prepared(&rig, worker).await;
    pods_get_the_name_servers_behind_the_stub(&rig, worker).await;
    a_private_image_runs_under_apparmor(&rig, worker).await;
    a_later_volume_is_plugged_in_until_the_machine_stops(&rig, worker).await;

    let boot = ready_node(&rig, worker).await["bootID"].clone();
    let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
    ec2.reboot_instances().instance_ids(worker).send().await.unwrap();
    eventually("the worker has rebooted", async || {
        let now = node_info(&rig, worker).await;
        if now["bootID"] == boot { Err(now.to_string()) } else { Ok(()) }
    })
    .await;
    the_host_is_prepared(&rig, worker).await;
    assert_eq!(diary_after_starts(&rig, worker, 2).await, "started\nstopping\nstarted\n");
    let pressed = "journalctl --boot=-1 --unit=systemd-logind --grep='Power key pressed'";
    rig.shell(worker, pressed).ok().await;
    rig.kelson(&format!("validate cluster {CLUSTER} --wait 4m")).ok().await;
    assert_eq!(rig.denials().await, [""; 0]);
}

async fn the_host_is_prepared(rig: &Rig, worker: &str) {
    let kernel = ready_node(rig, worker).await["kernelVersion"].to_string();
    assert!(kernel.contains("-cloud-amd64"), "{kernel}");
    let sees = async |script: &str| rig.shell(worker, script).ok().await;
    assert_eq!(
        sees("findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE").await,
        "/sys/fs/cgroup cgroup2\n"
    );
    let reserved = sees("cat /sys/fs/cgroup/podruntime.slice/memory.max").await;
    assert_eq!(reserved, format!("{}\n", 768 << 20));
    let modules = "grep -Eo '^(br_netfilter|nf_conntrack|overlay) ' /proc/modules | sort";
    assert_eq!(sees(modules).await, "br_netfilter \nnf_conntrack \noverlay \n");

    let volume = "test $(findmnt -no SOURCE /data) = /dev/$(udevadm info --query=name /dev/xvdd)
                  lsblk -rno TRAN,SERIAL /dev/xvdd";
    let volume = sees(volume).await;
    assert!(volume.starts_with("nvme vol"), "{volume}");
    let source = async |path: &str| sees(&format!("findmnt -no SOURCE {path}")).await;
    eprintln!("the root is on {}", source("/").await.trim());
    assert_eq!(source("/by-number").await, source("/data").await);

    // The manifest's, kelson's over the image's, kelson's for the whole host, and a module's.
    let parameters = "sysctl -n kernel.pid_max net.ipv4.ip_forward fs.inotify.max_user_instances \
                      net.bridge.bridge-nf-call-iptables";
    assert_eq!(sees(parameters).await, "123456\n1\n8192\n1\n");
    sees("systemctl restart systemd-sysctl").await;
    assert_eq!(sees(parameters).await, "123456\n1\n8192\n1\n");
    sees("systemd-inhibit --list | grep 'kubelet.*shutdown.*delay'").await;
    assert_eq!(sees("systemctl --failed --no-legend").await, "");
}

async fn pods_get_the_name_servers_behind_the_stub(rig: &Rig, worker: &str) {
    let servers = |file: &str| format!("grep ^nameserver {file}");
    let own = rig.shell(worker, &servers("/etc/resolv.conf")).ok().await;
    assert_eq!(own, "nameserver 127.0.0.53\n");
    let upstream = rig.shell(worker, &servers("/run/systemd/resolve/resolv.conf")).ok().await;
    let of_coredns = servers("/proc/$(pidof -s coredns)/root/etc/resolv.conf");
    assert_eq!(rig.shell(worker, &of_coredns).ok().await, upstream);
    assert_ne!(upstream, own);
}

/// The image is pushed and then removed from the worker, so its layer has to be pulled.
async fn a_private_image_runs_under_apparmor(rig: &Rig, worker: &str) {
    let publish = "
        export CONTAINERD_NAMESPACE=k8s.io
        ctr images push --local --plain-http --user puller:sesame \
            127.0.0.1:5000/private:1 kelson.invalid/busybox:1 >&2
        digest=$(ctr images list name==kelson.invalid/busybox:1 | grep -o 'sha256:[0-9a-f]*')
        ctr images remove --sync $(ctr images list --quiet target.digest==$digest) >&2
        curl -so /dev/null -w '%{http_code}' 127.0.0.1:5000/v2/private/manifests/1";
    assert_eq!(rig.shell(worker, publish).ok().await, "401", "the registry wants the password");

    rig.kubectl("apply -f -").stdin(include_str!("diarist.yaml")).ok().await;
    assert_eq!(diary_after_starts(rig, worker, 1).await, "started\n");
    let pulled = r#"journalctl --unit=registry --grep='"GET /v2/private/blobs/.*" 200 \d{7}'"#;
    rig.shell(worker, pulled).ok().await;
    rig.kubectl("rollout status deployment/diarist --timeout=2m").ok().await;
    let profile = rig.kubectl("exec deployment/diarist -- cat /proc/1/attr/current").ok().await;
    assert_eq!(profile, "cri-containerd.apparmor.d (enforce)\n");
}

async fn a_later_volume_is_plugged_in_until_the_machine_stops(rig: &Rig, worker: &str) {
    let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
    let made = ec2.create_volume().availability_zone(format!("{REGION}a")).size(1).send().await;
    let volume = made.unwrap().volume_id.unwrap();
    let attach = ec2.attach_volume().volume_id(&volume).instance_id(worker).device("/dev/xvdf");
    attach.send().await.unwrap();
    let find = format!("lsblk -rno SERIAL | grep -x {}", volume.replace('-', ""));
    eventually("the disk is there", async || rig.shell(worker, &find).attempt().await).await;

    ec2.detach_volume().volume_id(&volume).instance_id(worker).send().await.unwrap();
    eventually("the sandbox says why the disk stays", async || {
        let log = rig.kelson("sandbox logs").attempt().await?;
        if log.contains(&format!("keeps volume {volume}")) { Ok(()) } else { Err(log) }
    })
    .await;
}

async fn diary_after_starts(rig: &Rig, worker: &str, starts: usize) -> String {
    eventually("the pod has started", async || {
        let diary = rig.shell(worker, "cat /data/diary").attempt().await?;
        if diary.matches("started").count() >= starts { Ok(diary) } else { Err(diary) }
    })
    .await
}

/// What the Node says of its machine, once it is Ready.
async fn ready_node(rig: &Rig, worker: &str) -> Value {
    rig.kubectl(&format!("wait --for=condition=Ready node/{worker} --timeout=4m")).ok().await;
    node_info(rig, worker).await
}

async fn node_info(rig: &Rig, worker: &str) -> Value {
    let get = format!("get node/{worker} -o jsonpath={{.status.nodeInfo}}");
    rig.kubectl(&get).ok().await.parse().unwrap()
}
