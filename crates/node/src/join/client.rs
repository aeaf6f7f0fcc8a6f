use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use kelson_protocol::join::{self, Refusal, Request, route};
use kelson_protocol::pki::{PrivateKey, Secret};
use kelson_protocol::{Arch, Report, Sha256, ports};
use reqwest::{Certificate, Client, ClientBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::limits;
use crate::aws::Aws;
use crate::balancer;
use crate::permanent::Permanent;

pub(crate) struct JoinClient {
    pub(crate) ca: String,
    /// The addresses in the user data. Those learnt since are tried as well.
    pub(crate) seeds: Vec<IpAddr>,
}

impl JoinClient {
    pub(crate) async fn addresses(&self) -> Result<Vec<IpAddr>> {
        Ok(send(&self.ca, &self.candidates(), route::CONTROL_PLANE, None::<&()>)
            .await?
            .json()
            .await?)
    }

    pub(crate) async fn report(&self, report: &Report) -> Result<()> {
        send(&self.ca, &self.candidates(), route::REPORTS, Some(report)).await.map(drop)
    }

    /// Asks for something that takes a proof.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        route: &str,
        request: &Request,
    ) -> Result<T> {
        Ok(send(&self.ca, &self.candidates(), route, Some(request)).await?.json().await?)
    }

    /// The addresses to try, in a new order each time, which spreads the load and gets past a node
    /// that is unwell.
    fn candidates(&self) -> Vec<SocketAddr> {
        let mut addresses = balancer::servers().unwrap_or_default();
        addresses.extend(&self.seeds);
        addresses.sort_unstable();
        addresses.dedup();
        fastrand::shuffle(&mut addresses);
        addresses.into_iter().map(|address| SocketAddr::new(address, ports::JOIN)).collect()
    }
}

/// Posts `body`, or gets without one, at the first of `servers` that accepts a connection.
pub(super) async fn send(
    ca: &str,
    servers: &[SocketAddr],
    route: &str,
    body: Option<&impl Serialize>,
) -> Result<Response> {
    let mut places: Vec<_> = servers.iter().map(ToString::to_string).collect();
    places.sort();
    exchange(&http(ca, servers)?.build()?, &places.join(", "), route, body).await
}

pub(super) fn http(ca: &str, servers: &[SocketAddr]) -> Result<ClientBuilder> {
    Ok(Client::builder()
        .no_proxy()
        .tls_certs_only(Certificate::from_pem_bundle(ca.as_bytes())?)
        .resolve_to_addrs(join::SERVICE_NAME, servers)
        .connect_timeout(Duration::from_secs(6))
        .timeout(limits::ANSWERING_TIME))
}

/// Makes one request of the service at `place`, and turns any answer but a yes into its cause.
pub(super) async fn exchange(
    http: &Client,
    place: &str,
    route: &str,
    body: Option<&impl Serialize>,
) -> Result<Response> {
    let url = format!("https://{}{route}", join::SERVICE_NAME);
    let request = match body {
        Some(body) => http.post(url).json(body),
        None => http.get(url),
    };
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.with_context(|| format!("cannot reach the join service at {place}"))?;
    match response.status() {
        StatusCode::OK => Ok(response),
        StatusCode::FORBIDDEN => {
            Err(anyhow!(response.json::<Refusal>().await?).context("the join service refuses"))
        }
        StatusCode::FAILED_DEPENDENCY => {
            Err(anyhow!(Permanent(response.text().await?)).context("the join service is blocked"))
        }
        _ => Err(anyhow!(response.text().await?).context("the join service cannot answer")),
    }
}

pub(crate) struct Requester<'a> {
    pub(crate) aws: &'a Aws,
    pub(crate) cluster: &'a str,
    pub(crate) instance: &'a str,
    pub(crate) key: &'a PrivateKey,
    pub(crate) config: Sha256,
    pub(crate) keys: u32,
}

impl Requester<'_> {
    pub(crate) async fn request(&self, now: SystemTime) -> Result<Request> {
        Ok(Request {
            proof: self.proof(self.aws.credentials().await?, now)?,
            signing_request: self.key.request(&join::node_user(self.instance))?,
            config: self.config,
            keys: self.keys,
            arch: Arch::HOST,
        })
    }

    fn proof(&self, credentials: Credentials, now: SystemTime) -> Result<Secret> {
        let mut url = self.aws.sts.clone();
        url.query_pairs_mut().extend_pairs(join::PROOF_QUERY);
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(join::PROOF_LIFETIME);
        let identity = credentials.into();
        let signer =
            v4::SigningParams::builder().identity(&identity).region(&self.aws.region).name("sts");
        let signer = signer.time(now).settings(settings).build()?.into();

        let headers = join::bound_headers(self.cluster, self.key.public()?.fingerprint());
        let headers = headers.iter().map(|(name, value)| (*name, value.as_str()));
        let request = SignableRequest::new("GET", url.as_str(), headers, SignableBody::Bytes(&[]))?;
        let (signature, _) = sign(request, &signer)?.into_parts();
        url.query_pairs_mut().extend_pairs(signature.params());
        Ok(String::from(url).into())
    }
}
