//! How machines first boot, are replaced and are backed up.

use std::time::Duration;

use kelson_manifest::testing::{MINIMAL, edit, edited};
use kelson_manifest::{Amount, RollingUpdate};
use kelson_protocol::etcd::BackupPolicy;

use crate::findings;

#[test]
fn a_groups_pace_lies_over_the_clusters() {
    let cluster = edited(
        MINIMAL,
        &[
            "spec.rollingUpdate={maxSurge: 2, maxUnavailable: 25%}",
            "nodes:spec.rollingUpdate={maxSurge: 0, drainAndTerminate: false}",
        ],
    );
    let expected = RollingUpdate {
        max_surge: Some(Amount::Count(0)),
        max_unavailable: Some(Amount::Percent(25)),
        drain_and_terminate: false,
    };
    assert_eq!(cluster.group("nodes").unwrap().rolling_update, expected);
}

#[test]
fn etcd_has_its_own_release_and_backups() {
    let cluster = edited(
        MINIMAL,
        &[
            "spec.etcdClusters[0].version=3.5.21",
            "spec.etcdClusters[0].manager={backupInterval: 1h, backupRetentionDays: 7}",
        ],
    );
    assert_eq!(cluster.versions.etcd, "3.5.21");
    let expected = BackupPolicy { interval: Duration::from_hours(1), retention_days: 7 };
    assert_eq!(cluster.etcd[0].backups, expected);
}

#[test]
fn ignition_is_known_by_the_image_or_by_an_annotation() {
    for (image, ignition) in [
        ("flatcar/stable-*", true),
        ("125523088429/fedora-coreos-42.*-x86_64", true),
        ("ssm:/images/Flatcar/stable", true),
        ("ami-2", true),
        ("ami-1", false),
        ("125523088429/Fedora-Cloud-Base-*", false),
    ] {
        let changes = [
            "metadata.annotations=kelson/ignition-images=ami-2",
            &format!("nodes:spec.image={image}"),
        ];
        let cluster = edited(MINIMAL, &changes);
        let group = cluster.group("nodes").unwrap();
        assert_eq!(group.machine.ignition, ignition, "{image}");
        assert_eq!(group.components.kubelet.config.contains_key("volumePluginDir"), ignition);
    }
}

#[test]
fn settings_that_cannot_work_are_errors() {
    const FLATCAR: &str = "nodes:spec.image=flatcar/stable-*";
    const TEMPORARY: &str = "metadata.annotations=kelson/bootstrap=temporary";
    let cases: [(&[&str], &str); 10] = [
        (&["spec.rollingUpdate={maxSurge: 0, maxUnavailable: 0%}"], "so is `maxUnavailable`"),
        (&["spec.rollingUpdate.maxSurge=-1"], "a number of machines"),
        (&["spec.etcdClusters[0].manager.backupInterval=0"], "from 10s to 24h"),
        (&["metadata.annotations=kelson/certificate-lifetime=9m"], "from 10m to 8760h"),
        (&["metadata.annotations=kelson/bootstrap=true"], "write `temporary`"),
        (&[TEMPORARY, "nodes:spec.role=APIServer"], "no volume to keep the keys on"),
        (&[TEMPORARY, "nodes:metadata.name=kelson-bootstrap"], "rename it"),
        (&[FLATCAR, "spec.packages=jq"], "no package manager"),
        (&[FLATCAR, "spec.fileAssets=[{path: /usr/bin/x}]"], "/usr is read-only"),
        (
            &[
                FLATCAR,
                "nodes:spec.additionalUserData=[{name: a, type: text/cloud-config, content: b}]",
            ],
            "no cloud-init",
        ),
    ];
    for (changes, cause) in cases {
        let said = findings(edit(MINIMAL, changes));
        assert!(said.contains("error[") && said.contains(cause), "{changes:?}: {said}");
    }
}
