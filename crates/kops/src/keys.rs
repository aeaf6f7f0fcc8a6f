//! kOps' certificate authorities: their public halves, and their keysets.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use jiff::Timestamp;
use kelson_protocol::Role;
use kelson_protocol::pki::{self, PrivateKey};
use serde::Deserialize;
use x509_parser::pem::Pem;

use crate::node_config::NodeConfig;
use crate::{Place, Stored};

/// The authority of the API, the kubelets and the users.
pub(crate) const CLUSTER_CA: &str = "kubernetes-ca";

/// One certificate of an authority.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authority {
    pub keyset: String,
    /// The keypair's ID, which is the certificate's serial number.
    pub id: String,
    pub expires: Timestamp,
    /// Whether it signs, and is not merely trusted.
    pub is_primary: bool,
}

/// The serial number and the expiry of each certificate in `bundle`.
pub(crate) fn certificates(bundle: &str) -> Vec<(String, Timestamp)> {
    let read = |block: Pem| {
        let certificate = block.parse_x509().ok()?;
        let expires = Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?;
        Some((certificate.serial.to_string(), expires))
    };
    Pem::iter_from_buffer(bundle.as_bytes()).map_while(Result::ok).filter_map(read).collect()
}

impl Stored {
    /// The authorities as the control plane's configuration has them, which takes no private key.
    pub fn authorities(&self) -> Vec<Authority> {
        let Some(config) = self.control_plane_config() else { return Vec::new() };
        let all = config.authorities.iter().flat_map(|(keyset, bundle)| {
            let trusted = certificates(bundle);
            let is_named = |id: &String| config.keypairs.get(keyset) == Some(id);
            let primary = trusted.iter().position_max_by_key(|(id, until)| (is_named(id), *until));
            trusted.into_iter().enumerate().map(move |(place, (id, expires))| Authority {
                keyset: keyset.clone(),
                id,
                expires,
                is_primary: Some(place) == primary,
            })
        });
        all.collect()
    }

    /// The certificates by which the API is known, in PEM.
    pub fn cluster_ca(&self) -> Option<&str> {
        self.control_plane_config()?.authorities.get(CLUSTER_CA).map(String::as_str)
    }

    fn control_plane_config(&self) -> Option<&NodeConfig> {
        let mut groups = self.cluster.groups_of(Role::ControlPlane);
        groups.find_map(|it| self.node_configs.get(&*it.name)?.as_ref().ok())
    }

    /// Where the key is with which an administrator's certificate can be made.
    pub fn cluster_keyset(&self) -> Place {
        self.keyset(CLUSTER_CA)
    }

    /// Clusters from before kOps 1.22 may have two of their keysets under other names.
    pub(crate) fn keyset(&self, name: &str) -> Place {
        let store = self.spec.key_store(&self.contents.layout);
        let place = |name: &str| store.join(&format!("private/{name}/keyset.yaml"));
        let former = BTreeMap::from([(CLUSTER_CA, "ca"), ("service-account", "master")]);
        let mut places = [name].into_iter().chain(former.get(name).copied()).map(place);
        places.find(|it| self.contents.entry(it).found().is_some()).unwrap_or_else(|| place(name))
    }
}

#[derive(Deserialize)]
struct Document {
    spec: Keys,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Keys {
    primary_id: Option<String>,
    keys: Vec<Keypair>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Keypair {
    id: String,
    public_material: Option<String>,
    private_material: Option<String>,
    distrust_timestamp: Option<String>,
}

/// The IDs of a keyset's keypairs that are trusted.
pub(crate) fn trusted(keyset: &[u8]) -> Vec<String> {
    let all = crate::parse::<Document>(keyset).into_iter().flat_map(|it| it.spec.keys);
    all.filter(|key| key.distrust_timestamp.is_none()).map(|key| key.id).collect()
}

/// The keypair of a keyset that signs, with its private key, if there is one.
pub fn signer(keyset: &[u8]) -> Option<pki::Authority> {
    let Keys { primary_id, keys } = crate::parse::<Document>(keyset).ok()?.spec;
    let can_sign =
        |key: &Keypair| key.distrust_timestamp.is_none() && key.private_material.is_some();
    // IDs are decimal numbers, too long for any integer. The highest signs unless one is named.
    let rank = |key: &Keypair| (primary_id.as_ref() == Some(&key.id), key.id.len(), key.id.clone());
    let primary = keys.into_iter().filter(can_sign).max_by_key(rank)?;
    let pem = |text: Option<String>| String::from_utf8(BASE64_STANDARD.decode(text?).ok()?).ok();
    Some(pki::Authority {
        certificate: pem(primary.public_material)?,
        key: PrivateKey::from_pem(pem(primary.private_material)?),
        standby: None,
    })
}
