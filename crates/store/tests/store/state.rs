//! The bucket, and the rules for writing each part of the state.

use std::time::Duration;

use jiff::Timestamp;
use kelson_moto::{Emulator, STATE_BUCKET};
use kelson_protocol::pki::Keys;
use kelson_protocol::{Arch, Sha256};
use kelson_store::{Backups, Bucket, Error, Store};

use crate::scripted::{Fault, ScriptedS3};
use crate::{emulated, leased, write};

#[tokio::test]
async fn the_region_is_read_from_a_redirect_or_a_refusal() {
    for status in [301, 403] {
        let s3 = ScriptedS3::default();
        s3.script(|script| script.elsewhere = Some((status, "eu-west-1")));
        let bucket =
            Bucket::discover(&s3.config(), "state.example.com", "us-east-2").await.unwrap();
        bucket.get("key").await.unwrap();
        let asked = s3.script(|script| script.asked.pop()).unwrap();
        assert!(
            asked.starts_with("https://s3.eu-west-1.amazonaws.com/state.example.com/key"),
            "{asked}"
        );
    }
}

#[tokio::test]
async fn a_missing_bucket_is_named() {
    let config = Emulator::shared().unwrap().access("us-east-2").sdk_config().await;
    let error = Bucket::discover(&config, "nobodys", "us-east-2").await.unwrap_err();
    assert_eq!(error.to_string(), "the state bucket nobodys does not exist");
}

#[tokio::test]
async fn a_listing_settles_whether_a_403_means_absent() {
    let s3 = ScriptedS3::default();
    s3.script(|script| script.hides_absence = true);
    assert!(s3.store().report("i-1").await.unwrap().is_none());
}

#[tokio::test]
async fn an_edit_of_a_stale_manifest_is_refused() {
    let store = emulated("stale.example.com").await;
    let lease = leased(&store).await;
    let first = write(&lease, "# one\n", None).await.unwrap();
    write(&lease, "# two\n", Some(&first)).await.unwrap();
    for stale in [None, Some(&first)] {
        assert!(matches!(write(&lease, "# three\n", stale).await, Err(Error::Changed(_))));
    }
    assert_eq!(store.read().await.unwrap().manifest.unwrap().value, "# two\n");
}

#[tokio::test]
async fn a_manifest_that_nobody_kept_is_kept_before_it_is_overwritten() {
    let store = emulated("history.example.com").await;
    let lease = leased(&store).await;
    store.bucket().put(&store.location().manifest(), "# by hand").await.unwrap();
    let by_hand = store.manifest().await.unwrap().unwrap();
    let second = write(&lease, "# two", Some(&by_hand)).await.unwrap();
    write(&lease, "# by hand", Some(&second)).await.unwrap();

    let mut kept = Vec::new();
    for id in store.revisions().await.unwrap() {
        let revision = store.revision(id).await.unwrap();
        kept.push(format!("{} {} {}", id.number, revision.manifest, revision.author.is_some()));
    }
    assert_eq!(kept, ["1 # by hand false", "2 # two true", "3 # by hand true"]);
}

#[tokio::test(start_paused = true)]
async fn keys_are_written_once_even_if_the_reply_is_lost() {
    let s3 = ScriptedS3::default();
    let store = s3.store();
    let lease = leased(&store).await;
    let [ours, theirs] = [(); 2].map(|()| Keys::generate(Timestamp::now()).unwrap());
    s3.script(|script| {
        script.faults.extend([
            Fault::Conflict,
            Fault::LostReply,
            Fault::Conflict,
            Fault::LostReply,
        ]);
    });
    lease.writer().found(&ours).await.unwrap();
    assert!(matches!(lease.writer().found(&theirs).await, Err(Error::Changed(_))));
    assert_eq!(store.keys().await.unwrap(), ours);
}

/// These keys and bytes never change: they are what users' buckets hold.
#[tokio::test]
async fn a_state_of_format_1_opens() {
    let (store, agent) = (emulated("first.example.com").await, Sha256::of("ELF"));
    let keys = Keys::generate(Timestamp::UNIX_EPOCH).unwrap();
    for (key, text) in [
        ("format.json", format!(r#"{{"format": 1, "agents": {{"arm64": "{agent}"}}}}"#)),
        ("manifest.yaml", "kind: Cluster # as written".to_owned()),
        ("keys.json", serde_json::json!(keys).to_string()),
    ] {
        store.bucket().put(&format!("team/first.example.com/kelson/{key}"), text).await.unwrap();
    }
    let state = store.read().await.unwrap();
    assert_eq!(state.header.agents, [(Arch::Arm64, agent)].into());
    assert_eq!(state.manifest.unwrap().value, "kind: Cluster # as written");
    assert_eq!(state.header.keys, Some(keys.public()));
}

#[tokio::test]
async fn a_newer_format_is_refused_before_anything_is_parsed() {
    let store = emulated("newer.example.com").await;
    store.bucket().put(&store.location().format(), r#"{"format": 3, "agents": 7}"#).await.unwrap();
    store.bucket().put(&store.location().keys(), "another form").await.unwrap();
    assert!(matches!(store.read().await, Err(Error::NewerFormat(3))));
}

#[tokio::test]
async fn an_agent_is_uploaded_once_and_verified_by_its_readers() {
    let store = emulated("agent.example.com").await;
    let lease = leased(&store).await;
    let folder = tempfile::tempdir().unwrap();
    let (agent, copy, hash) =
        (folder.path().join("agent"), folder.path().join("copy"), Sha256::of("ELF"));
    std::fs::write(&agent, "ELF").unwrap();
    lease.writer().put_agent(&agent, hash).await.unwrap();
    std::fs::remove_file(&agent).unwrap();
    lease.writer().put_agent(&agent, hash).await.unwrap();

    let key = store.location().agent(hash);
    let url = store.bucket().presign(&key, Duration::from_mins(1)).await.unwrap();
    assert_eq!(crate::assets::http().get(url).send().await.unwrap().text().await.unwrap(), "ELF");

    store.bucket().put(&key, "damaged").await.unwrap();
    assert!(matches!(
        store.bucket().download(&key, hash, &copy).await,
        Err(Error::WrongHash { .. })
    ));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn clearing_spares_backups_and_neighbours() {
    let (store, neighbour) =
        (emulated("gone.example.com").await, emulated("gone.example.com.au").await);
    let lease = leased(&store).await;
    let backup = store.location().backups() + "main/1.db";
    for key in [
        &backup,
        &store.location().manifest(),
        &store.location().keys(),
        &neighbour.location().keys(),
    ] {
        store.bucket().put(key, "{}").await.unwrap();
    }
    let left = async || store.bucket().list("team/gone.").await.unwrap();

    assert_eq!(lease.writer().clear(Backups::Keep).await.unwrap(), 1);
    assert_eq!(left().await, [neighbour.location().keys(), backup, store.location().lease()]);
    assert_eq!(lease.writer().clear(Backups::Delete).await.unwrap(), 0);
    assert_eq!(left().await, [neighbour.location().keys(), store.location().lease()]);
}

#[tokio::test]
async fn a_state_is_opened_in_its_buckets_region_whatever_the_guess() {
    let written = emulated("opened.example.com").await;
    write(&leased(&written).await, "kind: Cluster", None).await.unwrap();
    let config = Emulator::shared().unwrap().access("us-east-2").sdk_config().await;
    let url = format!("s3://{STATE_BUCKET}/team").parse().unwrap();
    for near in [written.bucket().region(), "eu-west-1"] {
        let (store, state) = Store::open(&config, &url, "opened.example.com", near).await.unwrap();
        assert_eq!(store.location(), written.location());
        assert_eq!(state.manifest.unwrap().value, "kind: Cluster");
    }
}
