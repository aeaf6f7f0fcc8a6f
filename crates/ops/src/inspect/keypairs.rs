//! A cluster's long-lived keys, as `get keypairs` lists them.

use jiff::Timestamp;
use kelson_protocol::Sha256;
use kelson_protocol::pki::{self, PublicKeys};
use serde::Serialize;

/// One long-lived key, as far as anyone may know it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Keypair {
    /// What the key is for, in kOps' words where kOps has the same.
    pub name: String,
    /// The start of the hash of the key's public part, or kOps' ID of it.
    pub id: String,
    pub not_after: Option<Timestamp>,
    /// Whether the key signs. During a rotation there is also one that is only trusted.
    pub is_primary: bool,
}

pub(crate) fn keypairs(keys: &PublicKeys) -> Vec<Keypair> {
    let all = keys.authorities().chain([("service-account", &keys.service_account)]);
    let pairs = all.flat_map(|(name, pems)| {
        pems.iter().enumerate().map(move |(place, pem)| Keypair {
            name: name.to_owned(),
            id: format!("{:.12}", Sha256::of(pem)),
            not_after: pki::expiry(pem),
            is_primary: place == 0,
        })
    });
    pairs.collect()
}
