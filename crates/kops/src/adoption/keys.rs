//! kOps' keys and secrets, as kelson keeps them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kelson_manifest::Finding;
use kelson_protocol::adoption::{Adoption, PeerTrust};
use kelson_protocol::pki::{self, Keys, TokenKey};
use kelson_protocol::state::{DOCKER_CONFIG, ENCRYPTION_CONFIG};

use super::refusal;
use crate::keys::{CLUSTER_CA, signer, trusted};
use crate::{Place, Stored};

const ETCD_CA: &str = "etcd-clients-ca";
const FRONT_PROXY_CA: &str = "apiserver-aggregator-ca";
const TOKEN_KEY: &str = "service-account";
const PEERS_CA: &str = "etcd-peers-ca-";

impl Stored {
    /// Where each keyset is that [`import_keys`] needs, by its name.
    pub fn keysets(&self) -> BTreeMap<String, Place> {
        let of_peers = self.etcd().into_iter().map(|etcd| format!("{PEERS_CA}{}", etcd.name));
        let all = [CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA, TOKEN_KEY].map(str::to_owned);
        all.into_iter().chain(of_peers).map(|name| (name.clone(), self.keyset(&name))).collect()
    }

    /// Where each secret is that the store has and kelson uses, by its name.
    pub fn secrets(&self) -> BTreeMap<&'static str, Place> {
        let folder = self.spec.secret_store(&self.contents.layout);
        let all = [DOCKER_CONFIG, ENCRYPTION_CONFIG].map(|name| (name, folder.join(name)));
        all.into_iter().filter(|(_, place)| self.contents.entry(place).found().is_some()).collect()
    }
}

/// The content of one of kOps' secrets.
pub fn secret(stored: &[u8]) -> Option<Vec<u8>> {
    let stored: serde_json::Value = serde_json::from_slice(stored).ok()?;
    BASE64_STANDARD.decode(stored["Data"].as_str()?).ok()
}

/// The cluster's keys, and what its members of etcd need beside kOps'. `keysets` has the text of
/// each of [`Stored::keysets`].
pub fn import_keys(
    keysets: &BTreeMap<String, Vec<u8>>,
    now: Timestamp,
) -> Result<(Keys, Adoption), Finding> {
    let unusable = |name: &str| {
        let message = format!("the keyset {name} has no key that kelson can sign with");
        refusal(message, format!("replace it, beginning with `kops create keypair {name}`"))
    };
    let only_signer = |name: &str| {
        let keyset = keysets.get(name).ok_or_else(|| unusable(name))?;
        if let [_, _, ..] = &trusted(keyset)[..] {
            return Err(refusal(
                format!("the keyset {name} trusts several keys, as it does during a rotation"),
                format!("finish that, up to `kops distrust keypair {name}`, an update and a roll"),
            ));
        }
        signer(keyset).filter(|it| it.is_among(&it.certificate)).ok_or_else(|| unusable(name))
    };
    let failed =
        |error: pki::Error| refusal(format!("cannot import the keys: {error}"), "try again");

    let authorities =
        [only_signer(CLUSTER_CA)?, only_signer(ETCD_CA)?, only_signer(FRONT_PROXY_CA)?];
    let tokens = TokenKey::of(only_signer(TOKEN_KEY)?.key).map_err(failed)?;
    let keys = Keys { reads_plaintext: true, ..Keys::of(authorities, tokens).map_err(failed)? };
    let mut peers = BTreeMap::new();
    for name in keysets.keys() {
        let Some(etcd) = name.strip_prefix(PEERS_CA) else { continue };
        let authority = only_signer(name)?;
        let endorsement = authority.endorse(&keys.etcd, now).map_err(failed)?;
        peers.insert(etcd.to_owned(), PeerTrust { authority: authority.certificate, endorsement });
    }
    Ok((keys, Adoption { peers }))
}
