//! A state that loses objects, or is about to.

use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, BucketVersioningStatus, ExpirationStatus, LifecycleExpiration,
    LifecycleRule, LifecycleRuleFilter, VersioningConfiguration,
};
use kelson_moto::STATE_BUCKET;
use kelson_protocol::etcd::{Ring, Slot};

use crate::project::{APPLY, Project, agent};

#[tokio::test]
async fn what_machines_need_is_missed_by_a_plan_and_brought_back() {
    let project = Project::applied("decay");
    let store = project.store().await;
    let (bucket, location) = (store.bucket(), store.location());
    let agent_key = bucket.list(&location.agents()).await.unwrap().remove(0);
    let config = bucket.list(&location.node_configs()).await.unwrap().remove(0);
    bucket.put(&location.etcd_first_start(3, "main", "a"), "{}").await.unwrap();
    let keys = [&agent_key, &config, &location.etcd_generation()];

    for is_truncated in [false, true] {
        for key in keys {
            if is_truncated { bucket.put(key, "{").await } else { bucket.delete(key).await }
                .unwrap();
        }
        let plan = project.fails(2, "plan NAME --skip-check --detailed-exitcode");
        assert!(
            keys.iter().all(|key| plan.contains(&format!("{key} is missing or damaged"))),
            "{plan}"
        );
        project.ok(APPLY);
        project.ok("plan NAME --skip-check --detailed-exitcode");
        assert_eq!(store.generation().await.unwrap().number, 3);
    }

    bucket.delete(&agent_key).await.unwrap();
    project.write("bin/kelson-agent", agent("another"));
    assert!(project.fails(2, APPLY).contains("pass --agent amd64=PATH"));
    bucket.delete(&location.keys()).await.unwrap();
    assert!(project.fails(2, APPLY).contains("keys.json is missing"));
}

#[tokio::test]
async fn a_damaged_object_hides_no_other_cluster_and_blocks_no_unregistering() {
    let project = Project::new("broken");
    project.write("sound.yaml", project.read("cluster.yaml").replace("broken.", "sound."));
    project.ok("create -f sound.yaml");
    let store = project.store().await;
    let location = store.location();
    for key in [
        location.manifest(),
        location.format(),
        location.keys(),
        store.slot("main", Slot { ring: Ring::Daily, index: 0 }),
    ] {
        store.bucket().put(&key, &b"\xff{"[..]).await.unwrap();
    }

    let listed = project.run("get clusters");
    assert!(
        listed.stdout.contains("sound.") && listed.stderr.contains("broken.k8s.local is left out"),
        "{listed}"
    );
    project.ok("delete cluster NAME --unregister --yes");
    assert_eq!(project.state().await, ["backups/etcd/main/daily-0.backup"]);

    store.bucket().put(&location.keys(), "without a manifest").await.unwrap();
    project.ok("delete cluster NAME --unregister --yes");
    assert_eq!(project.state().await.len(), 1);
}

#[tokio::test]
async fn the_check_warns_of_a_bucket_that_loses_the_state_or_keeps_everything() {
    let project = Project::new("bucket");
    let s3 = project.store().await.bucket().client().clone();
    let warnings = || {
        let checked = project.run("check -f cluster.yaml -o json").json();
        let messages =
            checked["findings"].as_array().unwrap().iter().map(|it| it["message"].to_string());
        messages.filter(|message| message.contains("bucket kelson-sandbox")).collect::<String>()
    };
    let expire = async |prefix: &str| {
        let rule = LifecycleRule::builder()
            .id("tidy")
            .status(ExpirationStatus::Enabled)
            .filter(LifecycleRuleFilter::builder().prefix(prefix).build())
            .expiration(LifecycleExpiration::builder().days(90).build());
        let rules =
            BucketLifecycleConfiguration::builder().rules(rule.build().unwrap()).build().unwrap();
        s3.put_bucket_lifecycle_configuration()
            .bucket(STATE_BUCKET)
            .lifecycle_configuration(rules)
            .send()
            .await
            .unwrap();
    };
    assert_eq!(warnings(), "");

    expire("logs/").await;
    assert!(warnings().contains("for ever") && !warnings().contains("tidy"));
    expire("bucket.").await;
    let off = VersioningConfiguration::builder().status(BucketVersioningStatus::Suspended).build();
    s3.put_bucket_versioning()
        .bucket(STATE_BUCKET)
        .versioning_configuration(off)
        .send()
        .await
        .unwrap();
    let said = warnings();
    assert!(said.contains("tidy") && said.contains("keeps no versions"), "{said}");
}
