//! Backups, and the orders that ask for them.

use jiff::Timestamp;
use kelson_protocol::Sha256;
use kelson_protocol::etcd::{Backup, Ring, Slot};
use kelson_protocol::pki::Keys;
use kelson_store::{Backups, Error, Store};

use crate::{emulated, leased};

const SLOT: Slot = Slot { ring: Ring::Daily, index: 3 };

/// Stores a snapshot that is longer than a header, even compressed.
async fn stored(store: &Store) -> (Backup, Vec<u8>) {
    let mut random = fastrand::Rng::with_seed(1);
    let snapshot: Vec<_> = (0..100_000).map(|_| random.u8(..)).collect();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("snapshot.db");
    std::fs::write(&file, &snapshot).unwrap();
    let (size, sha256) = kelson_store::digest(&file).await.unwrap();
    let backup = Backup { size, sha256, ..Backup::example() };
    store.put_backup(SLOT, &backup, &file).await.unwrap();
    (backup, snapshot)
}

#[tokio::test]
async fn a_backup_comes_back_whole_or_not_at_all() {
    let store = emulated("backed-up.example.com").await;
    let ((backup, snapshot), key) = (stored(&store).await, store.slot("main", SLOT));
    assert_eq!(store.backup_at(&key).await.unwrap(), backup);
    let mut read = Vec::new();
    store.unpack_backup(&key, backup.sha256, &mut read).await.unwrap();
    assert_eq!(read, snapshot);

    let unpack = async |hash| store.unpack_backup(&key, hash, std::io::sink()).await;
    assert!(matches!(unpack(Sha256::of("another")).await, Err(Error::WrongHash { .. })));
    let whole = store.bucket().get(&key).await.unwrap().unwrap().value.to_vec();
    let mut flipped = whole.clone();
    flipped[50_000] ^= 1;
    for damaged in [flipped, whole[..50_000].to_vec(), whole[..20].to_vec()] {
        store.bucket().put(&key, damaged).await.unwrap();
        assert!(matches!(unpack(backup.sha256).await, Err(Error::Damaged { .. })));
    }

    store.empty_slot("main", SLOT).await.unwrap();
    assert_eq!(store.backup_index("main").await.unwrap().last(), None);
}

/// These bytes never change: they are what users' buckets hold.
#[tokio::test]
async fn format_1_stays_readable_and_a_later_one_is_refused() {
    const HEADER: &str = r#"{"format":1,"etcd":"main","taken":"2026-12-25T15:01:02.5Z","generation":1,"revision":7,"size":4,"sha256":"c38cbd92fce41312f3fbdce60510013b7f0d4004a03b45c8e762f98f1ed4006c","etcd_version":"3.6.12","kubernetes_version":"1.34.3","secrets_key":"c38cbd92fce41312f3fbdce60510013b7f0d4004a03b45c8e762f98f1ed4006c","ordered":null,"added_later":true}"#;
    const ETCD_IN_GZIP: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\x2d\x49\x4e\x01\x00\x84\x85\x4b\x7a\x04\x00\x00\x00";
    let store = emulated("formats.example.com").await;
    let key = store.slot("main", SLOT);
    store.bucket().put(&key, [HEADER.as_bytes(), b"\n", ETCD_IN_GZIP].concat()).await.unwrap();
    let backup = store.backup_at(&key).await.unwrap();
    let mut read = Vec::new();
    store.unpack_backup(&key, backup.sha256, &mut read).await.unwrap();
    assert_eq!((&*backup.name(), &*read), ("20261225T150102Z", &b"etcd"[..]));

    store.bucket().put(&key, "{\"format\":2}\n").await.unwrap();
    assert!(matches!(store.backup_at(&key).await, Err(Error::NewerBackup { format: 2, .. })));
}

#[tokio::test]
async fn the_key_for_secrets_outlives_the_cluster_only_with_its_backups() {
    let store = emulated("reborn.example.com").await;
    let lease = leased(&store).await;
    let found = async || {
        let keys = store.inherit(Keys::generate(Timestamp::UNIX_EPOCH).unwrap()).await.unwrap();
        lease.writer().found(&keys).await.map(|()| keys).unwrap()
    };
    let first = found().await;
    stored(&store).await;
    lease.writer().clear(Backups::Keep).await.unwrap();
    let second = found().await;
    assert!(second.decryption == [first.encryption] && second.cluster != first.cluster);

    lease.writer().clear(Backups::Delete).await.unwrap();
    assert!(found().await.decryption.is_empty());
}

#[tokio::test]
async fn an_order_keeps_what_others_have_ordered() {
    let store = emulated("ordered.example.com").await;
    let retire = |volume: &'static str| store.order(move |it| _ = it.retired.insert(volume.into()));
    let (a, b) = tokio::try_join!(retire("vol-a"), retire("vol-b")).unwrap();
    let orders = store.orders().await.unwrap();
    assert_eq!((orders.retired.len(), orders.issued), (2, a.issued.max(b.issued)));
}
