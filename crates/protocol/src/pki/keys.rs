//! Every long-lived key of a cluster, and the stages by which one is replaced.
//!
//! Machines at two neighbouring stages always trust each other. So a rotation may move on as soon
//! as no machine is left at the stage before, and the cluster serves throughout.

use std::mem;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};

use super::{Authority, Credential, Error, PrivateKey, Secret, Subject, random};
use crate::Sha256;

const NAMES: [&str; 3] = ["kubernetes-ca", "etcd-ca", "front-proxy-ca"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    /// Vouches for the API server, the join service, Nodes and users.
    pub cluster: Authority,
    /// Vouches for etcd's members and clients. It is apart, so that no Node can talk to etcd.
    pub etcd: Authority,
    /// Vouches for the API server towards aggregated APIs.
    pub front_proxy: Authority,
    pub service_account: TokenKey,
    /// Encrypts Secrets in etcd: 32 bytes, in base64. It never changes, so every backup opens.
    pub encryption: Secret,
    pub revision: Revision,
    pub rotation: Option<Rotation>,
}

/// Counts the changes of the keys. User data holds one count, so a change outdates its machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// Counts every change.
    #[serde(rename = "members")]
    pub control_plane: u32,
    /// Counts the changes that workers, or the pods on them, have to start anew for.
    pub workers: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenKey {
    pub key: PrivateKey,
    /// The key's public half, as a PEM `SubjectPublicKeyInfo`.
    pub public: String,
    /// During a rotation, the key's successor or predecessor, which is trusted and signs nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<Box<TokenKey>>,
}

/// A rotation that has begun and not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rotation {
    pub of: Rotated,
    /// The stage that the keys are at. The machines may not be there yet.
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rotated {
    /// All three authorities.
    Ca,
    ServiceAccount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The old key signs, and both are trusted.
    #[strum(to_string = "trust the new key")]
    Trust,
    /// The new key signs, and both are trusted.
    #[strum(to_string = "sign with the new key")]
    Promote,
    /// The old key is gone.
    #[strum(to_string = "drop the old key")]
    Distrust,
}

impl TokenKey {
    fn generate() -> Result<Self, Error> {
        let pair = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048)?;
        let key = PrivateKey::from_pem(pair.serialize_pem());
        Ok(Self { key, public: pair.public_key_pem(), standby: None })
    }

    /// The public keys to trust, in PEM: this key's own, and then its standby's.
    pub fn bundle(&self) -> String {
        format!("{}{}", self.public, self.standby.as_ref().map_or("", |standby| &standby.public))
    }
}

impl Keys {
    pub fn generate(now: Timestamp) -> Result<Self, Error> {
        let [cluster, etcd, front_proxy] = NAMES.map(|name| Authority::generate(name, now));
        Ok(Self {
            cluster: cluster?,
            etcd: etcd?,
            front_proxy: front_proxy?,
            service_account: TokenKey::generate()?,
            encryption: BASE64_STANDARD.encode(random::<32>()?).into(),
            revision: Revision::default(),
            rotation: None,
        })
    }

    /// No keys at all, for a model that is never applied. Seeding the random generator alone would
    /// take longer than the rest of an offline check.
    pub fn stand_in() -> Self {
        // User data has a limit, so this is as long as a real one, and compresses no better.
        let noise: Vec<_> = (0..14).flat_map(|seed| *Sha256::of([seed]).as_bytes()).collect();
        let body = BASE64_STANDARD.encode(noise);
        let certificate =
            format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
        let key = PrivateKey::from_pem(String::new());
        let authority = Authority { certificate, key: key.clone(), standby: None };
        Self {
            cluster: authority.clone(),
            etcd: authority.clone(),
            front_proxy: authority,
            service_account: TokenKey { key, public: String::new(), standby: None },
            encryption: String::new().into(),
            revision: Revision::default(),
            rotation: None,
        }
    }

    /// A credential with which `user` may do anything for `lifetime`.
    pub fn admin(
        &self,
        user: &str,
        now: Timestamp,
        lifetime: Duration,
    ) -> Result<Credential, Error> {
        self.cluster.credential(&Subject::admin(user), now, lifetime)
    }

    pub fn authorities(&self) -> impl Iterator<Item = (&'static str, &Authority)> {
        NAMES.into_iter().zip([&self.cluster, &self.etcd, &self.front_proxy])
    }

    /// The keys at the next stage of the rotation under way, or else at the first of a rotation
    /// `of` these. After the last stage they are the same keys, with no rotation.
    pub fn next(&self, of: Rotated, now: Timestamp) -> Result<Self, Error> {
        let rotation = match self.rotation {
            None => Rotation { of, stage: Stage::Trust },
            Some(Rotation { of, stage: Stage::Trust }) => Rotation { of, stage: Stage::Promote },
            Some(Rotation { of, stage: Stage::Promote }) => Rotation { of, stage: Stage::Distrust },
            Some(_) => return Ok(Self { rotation: None, ..self.clone() }),
        };
        let mut keys = Self { rotation: Some(rotation), ..self.clone() };
        keys.revision.control_plane += 1;
        keys.revision.workers += u32::from(rotation.replaces_workers());
        match rotation.of {
            Rotated::Ca => {
                let authorities = [&mut keys.cluster, &mut keys.etcd, &mut keys.front_proxy];
                for (name, authority) in NAMES.into_iter().zip(authorities) {
                    // Some clients choose among authorities by their names alone.
                    let name = format!("{name}-{}", keys.revision.control_plane);
                    let successor = || Authority::generate(&name, now);
                    rotation.stage.enter(authority, |it| &mut it.standby, successor)?;
                }
            }
            Rotated::ServiceAccount => {
                let key = &mut keys.service_account;
                rotation.stage.enter(key, |it| &mut it.standby, TokenKey::generate)?;
            }
        }
        Ok(keys)
    }
}

impl Rotation {
    /// Whether workers are replaced at this stage, as control-plane nodes always are. Pods read the
    /// CA only when they start, and get a token from the new key soonest by starting again.
    pub fn replaces_workers(self) -> bool {
        self.of == Rotated::Ca || self.stage == Stage::Promote
    }
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Trust, Self::Promote, Self::Distrust];

    fn enter<K>(
        self,
        signer: &mut K,
        standby: fn(&mut K) -> &mut Option<Box<K>>,
        successor: impl FnOnce() -> Result<K, Error>,
    ) -> Result<(), Error> {
        let waiting = standby(signer).take();
        *standby(signer) = match self {
            Self::Trust => Some(Box::new(successor()?)),
            Self::Promote => waiting.map(|new| Box::new(mem::replace(signer, *new))),
            Self::Distrust => None,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What signs, with what is trusted, for each of the four keys.
    fn sides(keys: &Keys) -> Vec<(String, String)> {
        let authorities = keys.authorities().map(|(_, ca)| (ca.certificate.clone(), ca.bundle()));
        let tokens = &keys.service_account;
        authorities.chain([(tokens.public.clone(), tokens.bundle())]).collect()
    }

    #[test]
    fn neighbouring_stages_trust_each_other_and_the_last_forgets_the_old_key() {
        let first = Keys::generate(Timestamp::UNIX_EPOCH).unwrap();
        for (of, replaced, workers) in [
            (Rotated::Ca, [true, true, true, false], 3),
            (Rotated::ServiceAccount, [false, false, false, true], 1),
        ] {
            let mut keys = first.clone();
            for stage in Stage::ALL.map(Some).into_iter().chain([None]) {
                let next = keys.next(of, Timestamp::UNIX_EPOCH).unwrap();
                assert_eq!(next.rotation.map(|rotation| rotation.stage), stage);
                for (before, after) in sides(&keys).into_iter().zip(sides(&next)) {
                    assert!(before.1.contains(&after.0) && after.1.contains(&before.0));
                }
                keys = next;
            }
            let pairs = sides(&first).into_iter().zip(sides(&keys));
            let forgotten: Vec<_> = pairs.map(|(old, new)| !new.1.contains(&old.0)).collect();
            assert_eq!(forgotten, replaced);
            assert_eq!(keys.revision, Revision { control_plane: 3, workers });
            assert_eq!(keys.encryption, first.encryption);
        }
    }
}
