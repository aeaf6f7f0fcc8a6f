//! What kOps' clusters die of in their stores.

use kelson_check::codes::*;
use kelson_manifest::Severity;
use kelson_model::survey::{Bucket, LifecycleRule, Seen};
use serde_json::{Value, json};

use crate::case::{Case, NOW};
use crate::written::authority;

const MARKER: &str = "backups/etcd/main/control/etcd-cluster-created";
const SPEC: &str = "backups/etcd/main/control/etcd-cluster-spec";
const BACKUP: &str = "backups/etcd/main/2098-01-01T00:00:00Z-000001/etcd.backup.gz";

fn rule(prefix: &str) -> LifecycleRule {
    LifecycleRule {
        id: "tidy".into(),
        prefix: prefix.into(),
        expires: true,
        ..LifecycleRule::default()
    }
}

#[test]
fn etcd_manager_must_know_that_it_has_founded_the_cluster() {
    let sound = Case::with_dns();
    let unmarked = sound.but(|case| case.remove(MARKER));
    unmarked.fails(ETCD_WOULD_RESET, &[MARKER, "before any `kops update cluster`", "aws s3 cp"]);
    let swept =
        unmarked.but(|case| case.written.objects.retain(|path, _| !path.starts_with("backups/")));
    swept.fails(ETCD_WOULD_RESET, &[MARKER]);
    swept.fails(STATE_DAMAGED, &[SPEC, "see first that etcd-cluster-created"]);
    sound.but(|it| it.put(MARKER, "")).fails(STATE_DAMAGED, &[MARKER, "empty"]);
    sound
        .but(|it| it.put(SPEC, r#"{"memberCount": 1}"#))
        .fails(STATE_DAMAGED, &["memberCount of 1, and not 3"]);
    sound.but(|it| it.put(SPEC, "<")).fails(STATE_DAMAGED, &["not JSON"]);

    let new = unmarked.but(|case| {
        case.remove(BACKUP);
        case.edit("cluster-completed.spec", |it| it["metadata"]["creationTimestamp"] = NOW.into());
    });
    new.warns(ETCD_WOULD_RESET, &["not been founded yet"]);
}

#[test]
fn a_queued_restore_is_named_with_the_way_to_take_it_back() {
    let command = "backups/etcd/main/control/2097-03-01T10:00:00Z-000000/_command.json";
    let queued = Case::with_dns().but(|case| case.put(command, "{}"));
    queued.fails(RESTORE_QUEUED, &["aws s3 rm s3://kops-state/shop.example.com/", command]);
}

#[test]
fn a_backup_is_stale_by_its_name_and_its_clusters_interval() {
    let none = Case::with_dns().but(|case| case.remove(BACKUP));
    none.warns(BACKUP_STALE, &["no backup"]);
    let old = none
        .but(|it| it.put("backups/etcd/main/2097-12-31T22:00:00Z-000009/etcd.backup.gz", "data"));
    old.warns(BACKUP_STALE, &["2097-12-31T22:00:00Z"]);
    let hourly =
        |spec: &mut Value| spec["etcdClusters"][0]["manager"] = json!({"backupInterval": "1h0m0s"});
    old.but(|case| case.respecify(hourly)).is_sound();
}

#[test]
fn a_lifecycle_rule_is_held_against_each_object_that_the_cluster_needs() {
    let with = |rule: LifecycleRule| {
        Case::with_dns().but(|it| it.bucket.lifecycle = Seen::Found(vec![rule]))
    };
    for prefix in
        ["", "shop", "shop.example.com/backups/", "shop.example.com/backups/etcd/main/control/"]
    {
        with(rule(prefix)).fails(STATE_EXPIRES, &["\"tidy\"", MARKER]);
    }
    for folder in ["pki/", "igconfig/", "manifests/", "config"] {
        with(rule(&format!("shop.example.com/{folder}"))).fails(STATE_EXPIRES, &[folder]);
    }
    let backups = rule("shop.example.com/backups/");
    with(LifecycleRule { expires: false, archives: true, ..backups.clone() })
        .warns(STATE_EXPIRES, &["archive"]);
    for harmless in [
        rule("other.example.com/"),
        rule("shop.example.com/backups/etcd/main/2"),
        LifecycleRule { larger_than: Some(1024), ..backups.clone() },
        LifecycleRule { expires: false, ends_noncurrent: true, ..backups },
    ] {
        with(harmless).is_sound();
    }
    Case::with_dns()
        .but(|it| it.bucket.is_versioned = Seen::Found(false))
        .warns(STATE_VERSIONING, &[]);
}

#[test]
fn backups_in_a_bucket_of_their_own_are_judged_there() {
    let moved = Case::with_dns().but(|case| {
        case.respecify(|spec| {
            spec["etcdClusters"][0]["backups"] = json!({"backupStore": "s3://vault/main/"});
        });
        for path in [MARKER, SPEC, BACKUP] {
            let url = path.replace("backups/etcd", "s3://vault");
            case.elsewhere.insert(url, case.written.objects.remove(path).unwrap());
        }
        case.survey
            .buckets
            .insert("vault", Seen::Found(Bucket { policy: Seen::Absent, ..Bucket::default() }));
    });
    moved.is_sound();
    assert!(moved.stored().dependencies().buckets.contains("vault"));
    let expiring = Bucket { lifecycle: Seen::Found(vec![rule("main/")]), ..Bucket::default() };
    moved
        .but(|it| it.survey.buckets.insert("vault", Seen::Found(expiring)))
        .fails(STATE_EXPIRES, &["bucket vault"]);
    let closed = moved.but(|it| it.denied = vec!["s3://vault/main".into()]);
    assert_eq!(closed.alarms().len(), 1);
    closed.warns(UNSEEN, &["s3://vault/main"]);
}

#[test]
fn only_the_keypair_that_signs_has_to_last() {
    let with = |bundle: &[(u64, i32)], primary: &str| {
        let bundle: String =
            bundle.iter().map(|(serial, year)| authority(*serial, *year).0).collect();
        let changed = Case::with_dns().but(|case| {
            case.edit("igconfig/control-plane/cp-a/nodeupconfig.yaml", |config| {
                config["CAs"]["etcd-clients-ca"] = bundle.into();
                config["KeypairIDs"]["etcd-clients-ca"] = primary.into();
            });
            case.put("pki/private/etcd-clients-ca/keyset.yaml", "{}");
        });
        changed.updated()
    };
    with(&[(1, 2097), (2, 2107)], "2").is_sound();
    let expired = with(&[(1, 2097), (2, 2107)], "1");
    expired.fails(CA_EXPIRES, &["etcd-clients-ca expired on 2097-06-01", "kops create keypair"]);
    let in_april = expired.stored().findings("2097-04-01T00:00:00Z".parse().unwrap());
    assert!(in_april.iter().any(|it| it.code == CA_EXPIRES && it.severity == Severity::Warning));
}

#[test]
fn an_edit_of_the_cluster_is_told_from_kops_defaults_and_shows_no_value() {
    let completed = Case::with_dns().but(|case| {
        case.edit("config", |it| it["spec"]["kubernetesVersion"] = "v1.34.3".into());
        case.edit("cluster-completed.spec", |it| {
            it["spec"]["podCIDR"] = "100.96.0.0/11".into();
            it["spec"]["etcdClusters"][0]["cpuRequest"] = "200m".into();
        });
    });
    completed.is_sound();
    let edited = completed.but(|case| {
        case.edit("config", |it| {
            it["spec"]["fileAssets"] = json!([{"name": "a", "content": "hunter2"}]);
        });
        case.edit("config", |it| it["spec"]["kubernetesVersion"] = "1.35.1".into());
    });
    edited.warns(UNAPPLIED, &["spec.fileAssets", "spec.kubernetesVersion", "kops update cluster"]);
    assert!(!edited.alarms().concat().contains("hunter2"));
    let pruned =
        completed.but(|case| case.edit("config", |it| it["metadata"]["generation"] = 2.into()));
    pruned.warns(UNAPPLIED, &["Cluster shop.example.com has been edited"]);
}

#[test]
fn an_edit_of_a_group_shows_against_the_account() {
    let sound = Case::with_dns();
    let with = |field: &str, value: Value| {
        sound.but(|case| case.edit("instancegroup/nodes", |group| group["spec"][field] = value))
    };
    for (field, value) in [
        ("minSize", json!(0)),
        ("maxSize", json!(9)),
        ("machineType", json!("m5.large")),
        ("subnets", json!(["a", "b"])),
        ("image", json!("ami-0123456789abcdef0")),
        ("image", json!("099720109477/ubuntu-2")),
        ("rootVolumeSize", json!(500)),
        ("nodeLabels", json!({"team": "other"})),
        ("taints", json!(["gpu:NoSchedule"])),
    ] {
        with(field, value).warns(UNAPPLIED, &["InstanceGroup nodes", &format!("spec.{field}")]);
    }
    with("image", json!("099720109477/ubuntu-1")).is_sound();
    with("nodeLabels", json!({"team": "shop"})).is_sound();
    let added = sound.but(|case| {
        case.written.add_group("new", "node", "b");
        case.remove("igconfig/node/new/nodeupconfig.yaml");
    });
    added.warns(UNAPPLIED, &["InstanceGroup new has never been applied"]);
}

#[test]
fn a_field_that_kelson_refuses_is_a_note_at_its_place() {
    let unsupported = Case::with_dns().but(|case| {
        case.respecify(|spec| {
            spec["networking"] = json!({"kuberouter": {}});
            spec["kubernetesVersion"] = "1.29.4".into();
            spec["authorization"] = json!({"alwaysAllow": {}});
        });
    });
    unsupported.is_sound();
    unsupported.has(Severity::Note, UNSUPPORTED, &["kuberouter"]);
    let (stored, report) = (unsupported.stored(), unsupported.check());
    assert_eq!(stored.cluster.version.to_string(), "1.29.4");
    let note = report.findings.iter().find(|finding| finding.code == UNSUPPORTED).unwrap();
    assert_eq!(
        stored.sources().locate(note.span).unwrap().source.name,
        "s3://kops-state/shop.example.com/config"
    );
}
