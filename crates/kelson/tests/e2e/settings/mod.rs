//! The real components accept every setting that a manifest can give them.

use kelson_manifest::fields::{Status, leaves};
use kelson_manifest::testing::edit;
use serde_json::Value;

use crate::harness::{Rig, eventually};

const MANIFEST: &str = include_str!("cluster.yaml");

/// Each component's field in a manifest, and its unit.
const COMPONENTS: [(&str, &str); 5] = [
    ("kubeAPIServer", "kube-apiserver"),
    ("kubeControllerManager", "kube-controller-manager"),
    ("kubeScheduler", "kube-scheduler"),
    ("kubeProxy", "kube-proxy"),
    ("kubelet", "kubelet"),
];

/// The API server refuses this beside the OIDC flags, so it has a boot of its own.
const APART: &str = "spec.kubeAPIServer.authenticationConfigFile";

/// The paths of a component's fields in the table, and the flags of those that become one.
fn settings(component: &str) -> impl Iterator<Item = (String, Option<&'static str>)> {
    let prefix = format!("spec.{component}.");
    let own = leaves()
        .into_iter()
        .filter(move |leaf| leaf.kind == "Cluster" && leaf.path.starts_with(&prefix));
    own.filter_map(|leaf| match leaf.status {
        Status::Flag(flag) | Status::RepeatedFlag(flag) => Some((leaf.path, Some(flag))),
        Status::Config(_) => Some((leaf.path, None)),
        _ => None,
    })
}

#[test]
fn the_manifest_has_every_setting_of_the_table() {
    let cluster: Value = serde_saphyr::from_str(MANIFEST.split("\n---\n").next().unwrap()).unwrap();
    let paths =
        COMPONENTS.iter().flat_map(|(component, _)| settings(component)).map(|(path, _)| path);
    let missing: Vec<_> = paths
        .filter(|path| cluster.pointer(&format!("/{}", path.replace('.', "/"))).is_none())
        .collect();
    assert_eq!(missing, [APART]);
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn the_components_start_with_every_setting() {
    let Some(rig) = Rig::with_machines("us-east-2").await else { return };
    rig.apply(MANIFEST).await;
    let only = async |group: &str| rig.instance(group).await;
    let (control_plane, front, worker) =
        (only("control-plane").await, only("front").await, only("worker").await);

    for (component, unit) in COMPONENTS {
        let arguments = arguments(&rig, &control_plane, unit).await.unwrap();
        for (path, flag) in settings(component).filter(|(path, _)| path != APART) {
            assert!(
                flag.is_none_or(|flag| arguments.contains(&format!(" --{flag}="))),
                "{path}: {arguments}"
            );
        }
        // A key that a configuration file should not have is only worth a line in the log.
        let journal = rig.shell(&control_plane, &format!("journalctl --unit {unit}")).ok().await;
        let complaint = journal
            .lines()
            .find(|line| line.contains("unknown field") || line.contains("strict decoding"));
        assert_eq!(complaint, None);
    }
    assert_eq!(
        rig.kubectl(&format!("get node {worker} -o jsonpath={{.status.capacity.pods}}")).ok().await,
        "42"
    );
    the_host_is_as_the_manifest_says(&rig, &worker).await;

    let visit = "curl -fsk -H 'Authorization: Bearer not-a-secret' https://127.0.0.1/version
                 grep visitor /var/log/kubernetes/audit.log";
    eventually("the API server of the front group audits", async || {
        rig.shell(&front, visit).attempt().await
    })
    .await;
    an_authentication_file_replaces_the_oidc_flags(&rig, &front).await;
    assert_eq!(rig.denials().await, [""; 0]);
}

async fn the_host_is_as_the_manifest_says(rig: &Rig, worker: &str) {
    let script = "cd /srv; cat hook-unit hook-container user-data; ls settings/tokens.csv 2>/dev/null || true
                  sysctl -n net.ipv4.tcp_keepalive_time; findmnt -no FSTYPE,VFS-OPTIONS /data
                  systemctl show --value -p Slice containerd; command -v ctr";
    let seen =
        eventually("the hooks have run", async || rig.shell(worker, script).attempt().await).await;
    assert_eq!(
        seen.lines().collect::<Vec<_>>(),
        [
            "unit",
            "a $container 100%",
            "script",
            "123",
            "ext4 rw,noatime",
            "podruntime.slice",
            "/usr/local/bin/ctr"
        ]
    );

    // As after a reboot, the disk comes back under another name.
    let rename = "touch /data/kept && umount /data && mv /dev/xvdd /dev/xvde
                  systemctl restart kelson-agent";
    rig.shell(worker, rename).ok().await;
    eventually("the disk is found", async || rig.shell(worker, "ls /data/kept").attempt().await)
        .await;
}

async fn an_authentication_file_replaces_the_oidc_flags(rig: &Rig, front: &str) {
    let mut changes: Vec<_> = settings("kubeAPIServer")
        .map(|(path, _)| path)
        .filter(|path| path.contains(".oidc"))
        .collect();
    changes.push(format!("{APART}=/srv/settings/authentication.yaml"));
    rig.apply(&edit(MANIFEST, &changes.iter().map(String::as_str).collect::<Vec<_>>())).await;
    rig.terminate(front).await;
    let arguments = eventually("its successor is ready", async || {
        let successor = rig
            .machines("front")
            .await
            .into_iter()
            .find(|machine| machine.instance != front)
            .ok_or("it has none")?;
        rig.kubectl(&format!("wait --for=condition=Ready node/{}", successor.instance))
            .attempt()
            .await?;
        arguments(rig, &successor.instance, "kube-apiserver").await
    })
    .await;
    assert!(arguments.contains(" --authentication-config="), "{arguments}");
}

/// The command line of a unit that is running.
async fn arguments(rig: &Rig, machine: &str, unit: &str) -> Result<String, String> {
    rig.shell(machine, &format!("ps -ww -o args= -p $(systemctl show --value -p MainPID {unit})"))
        .attempt()
        .await
}
