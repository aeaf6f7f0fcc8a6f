//! The issuer of service accounts' tokens, and the two public documents by which STS verifies them.
//!
//! The documents live in S3, so that the issuer never depends on the API being reachable.

use data_encoding::BASE64URL_NOPAD;
use kelson_manifest::{Cluster, OidcProvider};
use kelson_protocol::Sha256;
use serde_json::{Value, json};
use x509_parser::prelude::FromDer;
use x509_parser::public_key::PublicKey;
use x509_parser::x509::SubjectPublicKeyInfo;

use crate::identity::AUDIENCE;

const DISCOVERY_PATH: &str = ".well-known/openid-configuration";
const KEYS_PATH: &str = "openid/v1/jwks";

/// The audiences that workloads written for OpenShift ask for.
const OPENSHIFT_AUDIENCES: [&str; 2] = ["openshift", "sts.amazonaws.com"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer {
    /// The tokens' `iss`, and the URL of IAM's provider.
    pub url: String,
    pub bucket: String,
    /// The provider's client IDs.
    pub audiences: Vec<String>,
    /// Whether kelson makes the provider.
    pub register: bool,
    /// The ARN of the provider, if another team made it.
    pub existing_provider: Option<String>,
    /// The documents' folder in the bucket, with a final slash unless it is empty.
    folder: String,
}

/// A service-account key cannot be published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a service-account key is not an RSA public key")]
pub struct KeyError;

impl Issuer {
    /// The issuer of `cluster`, if it has a discovery store, whose bucket is in `bucket_region`.
    pub fn of(cluster: &Cluster, bucket_region: &str) -> Option<Self> {
        let discovery = cluster.iam.discovery.as_ref()?;
        let bucket = discovery.bucket.value.clone();
        let folder = match discovery.prefix.as_str() {
            "" => String::new(),
            prefix => format!("{prefix}/"),
        };
        let existing_provider = match &discovery.provider {
            Some(OidcProvider::Existing(arn)) => Some(arn.value.clone()),
            Some(OidcProvider::Owned) | None => None,
        };

        // Another team may serve the bucket under another name, which its provider's ARN holds.
        let registered = existing_provider.as_ref().and_then(|a| a.split_once(":oidc-provider/"));
        let host = cluster.partition().host("s3", bucket_region);
        let url = match (&discovery.issuer, registered) {
            (Some(written), _) => written.value.clone(),
            (None, Some((_, address))) => format!("https://{address}"),
            // S3's certificate does not cover a host name with further dots.
            (None, None) if bucket.contains('.') => format!("https://{host}/{bucket}/{folder}"),
            (None, None) => format!("https://{bucket}.{host}/{folder}"),
        };
        Some(Self {
            url: url.trim_end_matches('/').to_owned(),
            bucket,
            audiences: audiences(cluster),
            register: matches!(discovery.provider, Some(OidcProvider::Owned)),
            existing_provider,
            folder,
        })
    }

    /// The keys in the bucket of the discovery document and of the key set.
    pub fn keys(&self) -> [String; 2] {
        [DISCOVERY_PATH, KEYS_PATH].map(|path| format!("{}{path}", self.folder))
    }

    /// The key and the text of both documents, given the DER `SubjectPublicKeyInfo` of each key
    /// that may sign tokens. Anyone must be able to read them.
    pub fn objects(&self, keys: &[impl AsRef<[u8]>]) -> Result<[(String, String); 2], KeyError> {
        let discovery = json!({
            "issuer": self.url,
            "jwks_uri": format!("{}/{KEYS_PATH}", self.url),
            "authorization_endpoint": "urn:kubernetes:programmatic_authorization",
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "claims_supported": ["sub", "iss"],
        });
        let keys = keys.iter().map(|key| web_key(key.as_ref())).collect::<Result<Value, _>>()?;
        let key_set = json!({"keys": keys});
        let [discovery_key, key_set_key] = self.keys();
        Ok([(discovery_key, format!("{discovery:#}\n")), (key_set_key, format!("{key_set:#}\n"))])
    }
}

/// The audiences for which IAM accepts the cluster's tokens.
pub(crate) fn audiences(cluster: &Cluster) -> Vec<String> {
    let iam = &cluster.iam;
    let mut all = vec![AUDIENCE.to_owned()];
    all.extend(iam.discovery.iter().flat_map(|d| d.additional_audiences.iter().cloned()));
    if !iam.credentials_requests.is_empty() {
        all.extend(OPENSHIFT_AUDIENCES.map(str::to_owned));
    }
    all.sort();
    all.dedup();
    all
}

/// A key as RFC 7517 writes it, under the ID that the API server puts into its tokens.
fn web_key(der: &[u8]) -> Result<Value, KeyError> {
    let (_, info) = SubjectPublicKeyInfo::from_der(der).map_err(|_| KeyError)?;
    let Ok(PublicKey::RSA(key)) = info.parsed() else { return Err(KeyError) };
    // DER pads a number to keep it positive; JSON Web Keys must not.
    let number = |bytes: &[u8]| BASE64URL_NOPAD.encode(bytes.strip_prefix(&[0]).unwrap_or(bytes));
    Ok(json!({
        "kty": "RSA",
        "alg": "RS256",
        "use": "sig",
        "kid": BASE64URL_NOPAD.encode(Sha256::of(der).as_bytes()),
        "n": number(key.modulus),
        "e": number(key.exponent),
    }))
}
