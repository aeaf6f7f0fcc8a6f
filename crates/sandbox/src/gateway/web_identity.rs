//! `AssumeRoleWithWebIdentity` as STS decides it: the issuer is registered, its keys can be read by
//! anyone, one of them signed the token, and the role trusts the token's subject.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use itertools::Itertools;
use jiff::Timestamp;
use kelson_check::iam::Caller;
use kelson_iam::partition::Partition;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::permission::{Authoriser, Need, REGIONS};
use super::refusal::Refusal;
use super::request::Request;
use crate::moto::Moto;

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: String,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    sub: String,
    aud: Value,
    exp: i64,
}

#[derive(Deserialize)]
struct Provider {
    arn: String,
    audiences: Vec<String>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct Key {
    kid: String,
    n: String,
    e: String,
}

/// An object of S3, and whether its ACL lets anyone read it.
#[derive(Deserialize)]
struct Published {
    text: String,
    public: bool,
}

/// Decides the request, and gives a region of the role's partition.
pub(super) async fn allow(moto: &Moto, request: &Request) -> Result<&'static str, Refusal> {
    let role = request.parameter("RoleArn").unwrap_or_default();
    let of_role = |region: &&str| role.split(':').nth(1) == Some(Partition::of(region).name());
    let region =
        REGIONS.into_iter().find(of_role).ok_or(Refusal::Malformed("RoleArn is no role's ARN"))?;
    let token = request.parameter("WebIdentityToken").unwrap_or_default().trim();
    let claims: Claims = part(token, 1).ok_or_else(|| invalid("it is not a JSON Web Token"))?;

    let provider: Option<Provider> =
        moto.call("provider", json!({ "region": region, "issuer": claims.iss })).await?;
    let provider = provider
        .ok_or_else(|| invalid(format!("the account has no provider for {}", claims.iss)))?;
    let discovery =
        format!("{}/.well-known/openid-configuration", claims.iss.trim_end_matches('/'));
    let discovery: Discovery = read_anonymously(moto, region, &discovery).await?;
    if discovery.issuer != claims.iss {
        return Err(invalid(format!("the discovery document is that of {}", discovery.issuer)));
    }
    let keys = read_anonymously(moto, region, &discovery.jwks_uri).await?;
    verify(token, &keys).ok_or_else(|| invalid("none of the issuer's keys signed it"))?;
    if claims.exp < Timestamp::now().as_second() {
        return Err(Refusal::ExpiredToken);
    }
    let is_named = |one: &String| {
        claims.aud == *one || claims.aud.as_array().is_some_and(|all| all.contains(&json!(one)))
    };
    let audience = provider
        .audiences
        .into_iter()
        .find(is_named)
        .ok_or_else(|| invalid("its audience is another"))?;

    let issuer = claims.iss.trim_start_matches("https://");
    let context =
        [(format!("{issuer}:sub"), vec![claims.sub]), (format!("{issuer}:aud"), vec![audience])];
    let need = Need {
        action: "sts:AssumeRoleWithWebIdentity".to_owned(),
        resource: role.to_owned(),
        context: context.into(),
    };
    Authoriser::without_policies(moto, region, Caller::Federated(provider.arn))
        .allow_role(&need)
        .await
        .map(|()| region)
}

fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::IdentityToken(why.into())
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

fn part<T: DeserializeOwned>(token: &str, index: usize) -> Option<T> {
    serde_json::from_slice(&decode(token.split('.').nth(index)?)?).ok()
}

fn verify(token: &str, keys: &KeySet) -> Option<()> {
    let header = part::<Header>(token, 0).filter(|header| header.alg == "RS256")?;
    let key = keys.keys.iter().find(|key| key.kid == header.kid)?;
    let (signed, signature) = token.rsplit_once('.')?;
    let key = RsaPublicKeyComponents { n: decode(&key.n)?, e: decode(&key.e)? };
    key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)?).ok()
}

/// Reads a JSON document as STS does: over the internet, with no credentials.
async fn read_anonymously<T: DeserializeOwned>(
    moto: &Moto,
    region: &str,
    url: &str,
) -> Result<T, Refusal> {
    let (bucket, key) =
        object_at(url).ok_or_else(|| invalid(format!("the sandbox reads only S3, not {url}")))?;
    let found: Option<Published> =
        moto.call("published", json!({ "region": region, "bucket": bucket, "key": key })).await?;
    let Published { text, public } =
        found.ok_or_else(|| invalid(format!("there is nothing at {url}")))?;
    if !public {
        let resource = Partition::of(region).arn("s3", "", "", &format!("{bucket}/{key}"));
        let need = Need { action: "s3:GetObject".to_owned(), resource, ..Need::default() };
        let allowed = Authoriser::without_policies(moto, region, Caller::Anonymous)
            .allow_bucket(bucket, &[need])
            .await;
        allowed.map_err(|_| invalid(format!("{url} is not public")))?;
    }
    serde_json::from_str(&text).map_err(|error| invalid(format!("{url} is unreadable: {error}")))
}

fn object_at(url: &str) -> Option<(&str, &str)> {
    let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
    match host.rsplit_once(".s3.") {
        Some((bucket, _)) => Some((bucket, path)),
        None if host.starts_with("s3.") => path.splitn(2, '/').collect_tuple(),
        None => None,
    }
}
