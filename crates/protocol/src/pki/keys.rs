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
    /// Encrypts Secrets in etcd: 32 bytes, in base64.
    pub encryption: Secret,
    /// The keys that only decrypt: a rotation's next, and every earlier one, so that all backups
    /// open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decryption: Vec<Secret>,
    /// Whether Secrets have once been stored in the clear, as a backup may still have them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_plaintext: bool,
    pub revision: Revision,
    pub rotation: Option<Rotation>,
}

/// What anyone may know of the [`Keys`]. Each list is of PEM, and the key that signs is first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKeys {
    pub cluster: Vec<String>,
    pub etcd: Vec<String>,
    pub front_proxy: Vec<String>,
    pub service_account: Vec<String>,
    pub revision: Revision,
    pub rotation: Option<Rotation>,
}

impl PublicKeys {
    pub fn authorities(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        NAMES.into_iter().zip([&self.cluster, &self.etcd, &self.front_proxy])
    }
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
    /// The key that encrypts Secrets.
    Encryption,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The old key signs, and both are trusted.
    Trust,
    /// The new key signs, and both are trusted.
    Promote,
    /// Nothing depends on the old key any longer.
    Distrust,
}

impl TokenKey {
    fn generate() -> Result<Self, Error> {
        let pair = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048)?;
        Self::of(PrivateKey::from_pem(pair.serialize_pem()))
    }

    pub fn of(key: PrivateKey) -> Result<Self, Error> {
        Ok(Self { public: key.pair()?.public_key_pem(), key, standby: None })
    }

    /// The public keys to trust, in PEM: this key's own, and then its standby's.
    pub fn bundle(&self) -> String {
        format!("{}{}", self.public, self.standby.as_ref().map_or("", |standby| &standby.public))
    }
}

impl Keys {
    pub fn generate(now: Timestamp) -> Result<Self, Error> {
        let [cluster, etcd, front_proxy] = NAMES.map(|name| Authority::generate(name, now));
        Self::of([cluster?, etcd?, front_proxy?], TokenKey::generate()?)
    }

    /// These keys, with a new one for Secrets.
    pub fn of(
        [cluster, etcd, front_proxy]: [Authority; 3],
        service_account: TokenKey,
    ) -> Result<Self, Error> {
        Ok(Self {
            cluster,
            etcd,
            front_proxy,
            service_account,
            encryption: encryption_key()?,
            decryption: Vec::new(),
            reads_plaintext: false,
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
            decryption: Vec::new(),
            reads_plaintext: false,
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

    pub fn public(&self) -> PublicKeys {
        let certificates = |authority: &Authority| {
            let both = [authority].into_iter().chain(authority.standby.as_deref());
            both.map(|it| it.certificate.clone()).collect()
        };
        let tokens =
            [&self.service_account].into_iter().chain(self.service_account.standby.as_deref());
        PublicKeys {
            cluster: certificates(&self.cluster),
            etcd: certificates(&self.etcd),
            front_proxy: certificates(&self.front_proxy),
            service_account: tokens.map(|it| it.public.clone()).collect(),
            revision: self.revision,
            rotation: self.rotation,
        }
    }

    /// Every key that Secrets may be encrypted with. The first encrypts new ones.
    pub fn for_secrets(&self) -> impl Iterator<Item = &Secret> {
        [&self.encryption].into_iter().chain(&self.decryption)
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
        keys.revision.control_plane += u32::from(!rotation.rewrites_secrets());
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
            Rotated::Encryption => match (rotation.stage, keys.decryption.first_mut()) {
                (Stage::Trust, _) => keys.decryption.insert(0, encryption_key()?),
                (Stage::Promote, Some(next)) => mem::swap(&mut keys.encryption, next),
                _ => {}
            },
        }
        Ok(keys)
    }
}

impl Rotation {
    /// Whether workers are replaced at this stage, as control-plane nodes always are. Pods read the
    /// CA only when they start, and get a token from the new key soonest by starting again.
    pub fn replaces_workers(self) -> bool {
        match self.of {
            Rotated::Ca => true,
            Rotated::ServiceAccount => self.stage == Stage::Promote,
            Rotated::Encryption => false,
        }
    }

    /// Whether this stage changes the stored Secrets, and no key. The old one stays for the
    /// backups.
    pub fn rewrites_secrets(self) -> bool {
        self == Self { of: Rotated::Encryption, stage: Stage::Distrust }
    }

    /// What the stage is for, as an order.
    pub fn purpose(self) -> &'static str {
        match (self.of, self.stage) {
            (_, Stage::Trust) => "trust the new key",
            (Rotated::Encryption, Stage::Promote) => "encrypt with the new key",
            (Rotated::Encryption, Stage::Distrust) => "encrypt every Secret again",
            (_, Stage::Promote) => "sign with the new key",
            (_, Stage::Distrust) => "drop the old key",
        }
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

fn encryption_key() -> Result<Secret, Error> {
    Ok(BASE64_STANDARD.encode(random::<32>()?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What signs, with what is trusted, for each of the four keys.
    fn sides(keys: &Keys) -> Vec<(String, String)> {
        let authorities = [&keys.cluster, &keys.etcd, &keys.front_proxy]
            .into_iter()
            .map(|ca| (ca.certificate.clone(), ca.bundle()));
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

    #[test]
    fn a_new_key_for_secrets_is_read_before_it_writes_and_the_old_one_stays() {
        let next = |keys: &Keys| keys.next(Rotated::Encryption, Timestamp::now()).unwrap();
        let first = Keys::generate(Timestamp::now()).unwrap();
        let trusting = next(&first);
        let (old, new) = (&first.encryption, &trusting.decryption[0]);
        assert!(old != new && trusting.for_secrets().eq([old, new]));

        let last = next(&next(&next(&trusting)));
        assert!(last.rotation.is_none() && last.for_secrets().eq([new, old]));
        assert_eq!(last.revision, Revision { control_plane: 2, workers: 0 });
    }

    #[test]
    fn a_certificate_with_anothers_key_is_not_the_authority() {
        let [ours, theirs] = [(); 2].map(|()| Authority::generate("ca", Timestamp::now()).unwrap());
        let forged = Authority { key: theirs.key.clone(), ..ours.clone() };
        assert_eq!(
            [&ours, &theirs, &forged].map(|it| it.is_among(&ours.bundle())),
            [true, false, false]
        );
    }
}
