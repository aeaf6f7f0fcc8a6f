//! The cluster's keys, and the certificates that are issued under them.
//!
//! Certificates are ECDSA P-256. Service accounts' tokens are signed with RSA, which every OIDC
//! consumer accepts.

mod keys;
mod subjects;

use std::time::Duration;

use aws_lc_rs::hmac;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName,
    DnType, DnValue, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SerialNumber, SubjectPublicKeyInfo,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

pub use self::keys::{Keys, PublicKeys, Revision, Rotated, Rotation, Stage, TokenKey};
use crate::Sha256;

const AUTHORITY_LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
/// Certificates begin this much early, for clocks that disagree.
const BACKDATE: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make or read a key or certificate")]
    X509(#[from] rcgen::Error),
    #[error("cannot get random bytes")]
    Random(#[from] aws_lc_rs::error::Unspecified),
    /// X.509 ends with the year 9999.
    #[error("a certificate cannot last that long")]
    Lifetime,
}

/// Text that must not be logged. `Debug` hides it, and it has no `Display`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Debug, derive_more::From)]
#[serde(transparent)]
#[debug("<secret>")]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// A mark on `statement` that only a holder of this secret can make.
    pub fn seal(&self, statement: &str) -> Sha256 {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes());
        Sha256::of(hmac::sign(&key, statement.as_bytes()))
    }
}

/// A private key, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PrivateKey(Secret);

impl PrivateKey {
    pub fn generate() -> Result<Self, Error> {
        Ok(Self::from_pem(KeyPair::generate()?.serialize_pem()))
    }

    /// Wraps a key. It is parsed when it is used.
    pub fn from_pem(pem: String) -> Self {
        Self(pem.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose()
    }

    pub fn public(&self) -> Result<PublicKey, Error> {
        Ok(PublicKey(self.pair()?.subject_public_key_info()))
    }

    pub fn request(&self, common_name: &str) -> Result<String, Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name = distinguished_name(common_name, None);
        Ok(params.serialize_request(&self.pair()?)?.pem()?)
    }

    fn pair(&self) -> Result<KeyPair, Error> {
        Ok(KeyPair::from_pem(self.expose())?)
    }
}

/// A public key, as a DER `SubjectPublicKeyInfo`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    /// The digest that proofs and bindings name the key by.
    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of(&self.0)
    }
}

/// What counts in a signing request. Its extensions are never copied into a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SigningRequest {
    pub common_name: String,
    pub key: PublicKey,
}

impl SigningRequest {
    /// Reads a request and verifies its signature.
    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        let request = CertificateSigningRequestParams::from_pem(pem)?;
        let common_name = match request.params.distinguished_name.get(&DnType::CommonName) {
            Some(DnValue::Utf8String(name)) => name.clone(),
            Some(DnValue::PrintableString(name)) => name.to_string(),
            _ => String::new(),
        };
        Ok(Self { common_name, key: PublicKey(request.public_key.subject_public_key_info()) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    common_name: String,
    groups: Vec<String>,
    hosts: Vec<String>,
    client: bool,
}

impl Subject {
    /// A client, whom Kubernetes knows as `user`.
    pub fn client(user: impl Into<String>) -> Self {
        Self { common_name: user.into(), groups: Vec::new(), hosts: Vec::new(), client: true }
    }

    pub fn server(name: impl Into<String>, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { client: false, ..Self::client(name).serving(hosts) }
    }

    /// A client that may do anything.
    pub fn admin(user: impl Into<String>) -> Self {
        Self::client(user).in_group("system:masters")
    }

    pub fn serving(self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { hosts: hosts.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn in_group(mut self, group: &str) -> Self {
        self.groups.push(group.to_owned());
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    /// The certificate, in PEM.
    pub certificate: String,
    pub key: PrivateKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authority {
    /// The certificate, in PEM.
    pub certificate: String,
    pub key: PrivateKey,
    /// During a rotation, the authority's successor or predecessor, which is trusted and signs
    /// nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<Box<Authority>>,
}

impl Authority {
    fn generate(name: &str, now: Timestamp) -> Result<Self, Error> {
        let key = PrivateKey::generate()?;
        let mut params = authority_params(now)?;
        params.distinguished_name = distinguished_name(name, None);
        Ok(Self { certificate: params.self_signed(&key.pair()?)?.pem(), key, standby: None })
    }

    /// Whether this is one of the authorities in the PEM `bundle`, with its true key.
    pub fn is_among(&self, bundle: &str) -> bool {
        let certified = || {
            let (_, block) = x509_parser::pem::parse_x509_pem(self.certificate.as_bytes()).ok()?;
            let key = PublicKey(block.parse_x509().ok()?.public_key().raw.to_vec());
            Some(key == self.key.public().ok()?)
        };
        bundle.contains(&self.certificate) && certified() == Some(true)
    }

    /// The certificates to trust, in PEM: the authority's own, and then its standby's.
    pub fn bundle(&self) -> String {
        let standby = self.standby.as_ref().map_or("", |standby| &standby.certificate);
        format!("{}{standby}", self.certificate)
    }

    pub fn issue(
        &self,
        subject: &Subject,
        key: &PublicKey,
        now: Timestamp,
        lifetime: Duration,
    ) -> Result<String, Error> {
        let mut params = params(now, lifetime)?;
        params.distinguished_name =
            distinguished_name(&subject.common_name, subject.groups.first().map(String::as_str));
        params.subject_alt_names = CertificateParams::new(subject.hosts.clone())?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        if subject.client {
            params.insert_extended_key_usage(ExtendedKeyUsagePurpose::ClientAuth);
        }
        if !subject.hosts.is_empty() {
            params.insert_extended_key_usage(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, self.key.pair()?)?;
        let certificate = params.signed_by(&SubjectPublicKeyInfo::from_der(&key.0)?, &issuer)?;
        match &subject.groups[..] {
            [] | [_] => Ok(certificate.pem()),
            [_, further @ ..] => Ok(subjects::add_groups(&certificate, further, issuer.key())?),
        }
    }

    /// A certificate of `other` under this authority, for those who trust only this one.
    pub fn endorse(&self, other: &Self, now: Timestamp) -> Result<String, Error> {
        let unreadable = || rcgen::Error::CouldNotParseCertificate;
        let block = x509_parser::pem::parse_x509_pem(other.certificate.as_bytes());
        let (_, block) = block.map_err(|_| unreadable())?;
        let subject = block.parse_x509().map_err(|_| unreadable())?.subject().as_raw().to_vec();
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, self.key.pair()?)?;
        let certificate = authority_params(now)?.signed_by(&other.key.pair()?, &issuer)?;
        Ok(subjects::rename(&certificate, issuer.key(), |_| Ok(subject))?)
    }

    pub fn credential(
        &self,
        subject: &Subject,
        now: Timestamp,
        lifetime: Duration,
    ) -> Result<Credential, Error> {
        let key = PrivateKey::generate()?;
        Ok(Credential { certificate: self.issue(subject, &key.public()?, now, lifetime)?, key })
    }
}

/// When the first certificate in `pem` expires, unless there is none.
pub fn expiry(pem: &str) -> Option<Timestamp> {
    let (_, block) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).ok()?;
    Timestamp::from_second(block.parse_x509().ok()?.validity().not_after.timestamp()).ok()
}

fn params(now: Timestamp, lifetime: Duration) -> Result<CertificateParams, Error> {
    let date = |at: Result<Timestamp, jiff::Error>| {
        let seconds = at.map_err(|_| Error::Lifetime)?.as_second();
        OffsetDateTime::from_unix_timestamp(seconds).map_err(|_| Error::Lifetime)
    };
    let mut params = CertificateParams::default();
    params.not_before = date(now.checked_sub(BACKDATE))?;
    params.not_after = date(now.checked_add(lifetime))?;
    // The default is derived from the key, which a renewal keeps.
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()?));
    Ok(params)
}

fn authority_params(now: Timestamp) -> Result<CertificateParams, Error> {
    let mut params = params(now, AUTHORITY_LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

fn distinguished_name(common_name: &str, group: Option<&str>) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    if let Some(group) = group {
        name.push(DnType::OrganizationName, group);
    }
    name.push(DnType::CommonName, common_name);
    name
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_no_key() {
        let keys = Keys::generate(Timestamp::UNIX_EPOCH).unwrap();
        let shown = format!("{keys:?}");
        assert!(!shown.contains("PRIVATE KEY") && !shown.contains(keys.encryption.expose()));
    }

    #[test]
    fn a_request_carries_its_name_and_key() {
        let key = PrivateKey::generate().unwrap();
        let request = SigningRequest::from_pem(&key.request("system:node:i-1").unwrap()).unwrap();
        assert_eq!(request.common_name, "system:node:i-1");
        assert_eq!(request.key, key.public().unwrap());
    }

    #[test]
    fn a_certificate_tells_when_it_expires() {
        let authority = Authority::generate("test", Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!(
            expiry(&authority.certificate),
            Some(Timestamp::UNIX_EPOCH + AUTHORITY_LIFETIME)
        );
        assert_eq!(expiry(authority.key.expose()), None);
    }

    #[test]
    fn a_certificate_names_every_group_and_is_still_the_authoritys() {
        let authority = Authority::generate("test", Timestamp::UNIX_EPOCH).unwrap();
        let subject = Subject::client("ana").in_group("dev").in_group("on-call").in_group("é");
        let made = authority.credential(&subject, Timestamp::UNIX_EPOCH, BACKDATE).unwrap();
        let [own, issuer] = [&made.certificate, &authority.certificate]
            .map(|pem| x509_parser::pem::parse_x509_pem(pem.as_bytes()).unwrap().1);
        let (own, issuer) = (own.parse_x509().unwrap(), issuer.parse_x509().unwrap());
        assert_eq!(own.subject().to_string(), "O=dev, CN=ana, O=on-call, O=é");
        own.verify_signature(Some(issuer.public_key())).unwrap();
    }

    #[test]
    fn an_endorsement_leads_from_one_authority_to_the_other() {
        let [peers, own] =
            ["peers", "own"].map(|it| Authority::generate(it, Timestamp::UNIX_EPOCH).unwrap());
        let endorsement = peers.endorse(&own, Timestamp::UNIX_EPOCH).unwrap();
        let leaf =
            own.credential(&Subject::client("etcd"), Timestamp::UNIX_EPOCH, BACKDATE).unwrap();
        let chain = [&leaf.certificate, &endorsement, &peers.certificate]
            .map(|pem| x509_parser::pem::parse_x509_pem(pem.as_bytes()).unwrap().1);
        for pair in chain.windows(2) {
            let (leaf, signer) = (pair[0].parse_x509().unwrap(), pair[1].parse_x509().unwrap());
            assert!(signer.is_ca() && leaf.issuer() == signer.subject());
            leaf.verify_signature(Some(signer.public_key())).unwrap();
        }
    }

    #[test]
    fn an_endless_lifetime_is_an_error() {
        let authority = Authority::generate("test", Timestamp::UNIX_EPOCH).unwrap();
        let issued =
            authority.credential(&Subject::admin("me"), Timestamp::UNIX_EPOCH, Duration::MAX);
        assert!(matches!(issued, Err(Error::Lifetime)));
    }
}
