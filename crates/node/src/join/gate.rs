//! Finds out who is asking. The rules are in [`kelson_protocol::join`]; this gathers their evidence.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kelson_iam::Partition;
use kelson_protocol::join::{self, Caller, Instance, Refusal, Request};
use kelson_protocol::pki::{PublicKey, SigningRequest};
use kelson_protocol::roster::Group;
use kelson_protocol::{Role, Roster};
use reqwest::{Client, redirect};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::instances::Instances;
use super::limits::Bucket;
use crate::aws::Aws;
use crate::recent::Recent;

/// Proofs cannot be sent together. STS gives an account 600 calls a second in each region, which
/// three members share with every pod that assumes a role.
const PROOFS_A_SECOND: u32 = 150;
/// How long IAM's word on the role in a profile is taken.
const ROLE_LIFETIME: Duration = Duration::from_secs(10);

/// A machine that has proved who it is.
pub(crate) struct Proven {
    pub(crate) instance: Instance,
    pub(crate) group: Group,
    pub(crate) key: PublicKey,
}

pub(crate) struct Gate {
    aws: Aws,
    /// The role of the machines that may pass.
    role: Role,
    cluster: String,
    account: String,
    http: Client,
    proofs: Mutex<Bucket>,
    instances: Instances,
    roles: Recent<String, Option<String>>,
}

impl Gate {
    pub(crate) fn new(aws: Aws, role: Role, cluster: &str, account: &str) -> Result<Self> {
        let http = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(10))
            .build()?;
        Ok(Self {
            proofs: Mutex::new(Bucket::new(PROOFS_A_SECOND / 3, PROOFS_A_SECOND)),
            instances: Instances::new(aws.clone()),
            roles: Recent::new(ROLE_LIFETIME),
            aws,
            role,
            cluster: cluster.to_owned(),
            account: account.to_owned(),
            http,
        })
    }

    /// Verifies a request that came from `from`. A [`Refusal`] is a verdict; other errors are ours.
    pub(crate) async fn verify(
        &self,
        request: &Request,
        from: IpAddr,
        roster: &Roster,
    ) -> Result<Proven> {
        let SigningRequest { common_name, key } =
            SigningRequest::from_pem(&request.signing_request)
                .map_err(|_| Refusal::Malformed("the signing request is not valid".into()))?;
        let caller = self.caller(request, &key).await?;
        let instance = self.instance_at(&caller.instance, from).await?;
        let group = instance.group_in(roster, self.role)?.clone();
        let role = match (&instance.profile, &group.identity.role) {
            (Some(profile), Some(role)) if *profile == group.identity.profile => Some(role.clone()),
            (Some(profile), _) => {
                self.roles.get(profile.clone(), Box::pin(self.aws.role_in_profile(profile))).await?
            }
            (None, _) => None,
        };
        join::vet_caller(&caller, &instance, role.as_deref(), &common_name)?;
        Ok(Proven { instance, group, key })
    }

    /// The instance `id`, if it is this cluster's and is the one at `from`.
    pub(super) async fn instance_at(&self, id: &str, from: IpAddr) -> Result<Instance> {
        let instance = self
            .instances
            .running(id)
            .await?
            .ok_or_else(|| Refusal::NotRunning { instance: id.to_owned() })?;
        instance.vet(&self.cluster, from)?;
        Ok(instance)
    }

    /// Asks STS who signed the proof, for this cluster and this key.
    async fn caller(&self, request: &Request, key: &PublicKey) -> Result<Caller> {
        let mut call = self.http.get(join::vet_proof(
            request.proof.expose(),
            &self.aws.sts,
            Timestamp::now(),
        )?);
        for (name, value) in join::bound_headers(&self.cluster, key.fingerprint()) {
            call = call.header(name, value);
        }
        let turn = self.proofs.lock().await.reserve();
        sleep(turn).await;
        let response = call.send().await.map_err(reqwest::Error::without_url);
        let response = response.with_context(|| format!("cannot reach STS at {}", self.aws.sts))?;
        let (status, answer) =
            (response.status(), response.text().await.map_err(reqwest::Error::without_url)?);
        if status.is_success() {
            let arn = element(&answer, "Arn").context("STS named no caller")?;
            return Ok(Caller::from_arn(arn, Partition::of(&self.aws.region), &self.account)?);
        }
        match element(&answer, "Code") {
            Some(code) if status.is_client_error() && !code.contains("Throttl") => {
                Err(Refusal::Unproven { code: code.to_owned() }.into())
            }
            code => bail!("STS answered {status} {}", code.unwrap_or_default()),
        }
    }
}

/// The text of an element of STS's answer. ARNs and codes hold nothing that XML escapes.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
