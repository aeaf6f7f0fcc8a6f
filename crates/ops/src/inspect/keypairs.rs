//! A cluster's long-lived keys, as `get keypairs` lists them.

use jiff::Timestamp;
use kelson_protocol::Sha256;
use kelson_protocol::pki::{self, Authority, Keys, TokenKey};
use serde::Serialize;

/// One long-lived key, as far as anyone may know it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Keypair {
    /// What the key is for, in kOps' words where kOps has the same.
    pub name: &'static str,
    /// The start of the hash of the key's public part.
    pub id: String,
    pub not_after: Option<Timestamp>,
    /// Whether the key signs. During a rotation there is also one that is only trusted.
    pub is_primary: bool,
}

pub fn keypairs(keys: &Keys) -> Vec<Keypair> {
    let authorities = keys.authorities().map(|(name, authority)| {
        let Authority { certificate, standby, .. } = authority;
        (name, certificate, standby.as_ref().map(|standby| &standby.certificate))
    });
    let TokenKey { public, standby, .. } = &keys.service_account;
    let tokens = ("service-account", public, standby.as_ref().map(|standby| &standby.public));
    let pairs = authorities.chain([tokens]).flat_map(|(name, primary, standby)| {
        [primary].into_iter().chain(standby).map(move |pem| Keypair {
            name,
            id: format!("{:.12}", Sha256::of(pem)),
            not_after: pki::expiry(pem),
            is_primary: pem == primary,
        })
    });
    pairs.collect()
}
