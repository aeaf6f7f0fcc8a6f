//! What a release wrote, as later ones must read it.
//!
//! A newer CLI opens the state of an older one. While the agent is moved, new control-plane nodes
//! serve old workers their configurations and take their requests. Each release adds a folder here,
//! and none is ever edited.
#![cfg(test)]

use kelson_protocol::join::Request;
use kelson_protocol::pki::Keys;
use kelson_protocol::{NodeConfig, Report, Roster, addon, bootstrap, etcd};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Reads `stored`, and sees that nothing of it would be lost in writing it back.
#[track_caller]
fn assert_opens_whole<T: Serialize + DeserializeOwned>(stored: &str) {
    let read: T = serde_json::from_str(stored).unwrap();
    assert_eq!(json!(read), serde_json::from_str::<Value>(stored).unwrap());
}

/// A field that is added must have a default, and be left out while it has that value. Otherwise a
/// newer CLI would give an unchanged manifest another hash, and make every machine stale.
#[test]
fn configurations_are_read_and_keep_their_hashes() {
    for stored in [include_str!("0.1/control-plane.json"), include_str!("0.1/worker.json")] {
        assert_eq!(serde_json::from_str::<NodeConfig>(stored).unwrap().to_json(), stored);
    }
}

#[test]
fn the_roster_and_what_workers_send_are_read() {
    let roster: Roster = serde_json::from_str(include_str!("0.1/roster.json")).unwrap();
    assert_eq!(roster.control_plane[0].etcd["main"].name, "a");
    let request: Request = serde_json::from_str(include_str!("0.1/request.json")).unwrap();
    assert_eq!(request.config, kelson_protocol::Sha256::of(include_str!("0.1/worker.json")));
    let report: Report = serde_json::from_str(include_str!("0.1/report.json")).unwrap();
    assert_eq!(report.failure().unwrap().step.name(), "join");
}

/// Words stand in for the PEM, which is parsed only when it is used.
#[test]
fn the_keys_and_their_custody_open_whole() {
    assert_opens_whole::<Keys>(include_str!("0.1/keys.json"));
    assert_opens_whole::<bootstrap::Authorisation>(include_str!("0.1/authorisation.json"));
    assert_opens_whole::<bootstrap::Delivery>(include_str!("0.1/delivery.json"));
    assert_opens_whole::<bootstrap::HeldKeys>(include_str!("0.1/holding.json"));
}

#[test]
fn the_records_of_etcd_open_whole() {
    assert_opens_whole::<etcd::Generation>(include_str!("0.1/generation.json"));
    assert_opens_whole::<etcd::Founders>(include_str!("0.1/founders.json"));
    assert_opens_whole::<etcd::FirstStart>(include_str!("0.1/first-start.json"));
    assert_opens_whole::<etcd::Orders>(include_str!("0.1/orders.json"));
    assert_opens_whole::<etcd::Status>(include_str!("0.1/status.json"));
}

#[test]
fn an_add_on_and_its_status_open_whole() {
    assert_opens_whole::<addon::Document>(include_str!("0.1/addon.json"));
    assert_opens_whole::<addon::Status>(include_str!("0.1/addon-status.json"));
}
