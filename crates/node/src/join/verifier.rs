//! Finds out who is asking. The rules are in [`kelson_protocol::join`]; this gathers their evidence.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_smithy_xml::decode::{Document, ScopedDecoder, try_data};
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
use super::limits::TokenBucket;
use crate::aws::Aws;
use crate::cache::Cache;

/// Proofs cannot be sent together. STS gives an account 600 calls a second in each region, which
/// three control-plane nodes share with every pod that assumes a role.
const PROOFS_A_SECOND: u32 = 150;
/// How long IAM's word on the role in a profile is taken.
const ROLE_LIFETIME: Duration = Duration::from_secs(10);

/// Where STS's answers name the caller, and the cause of a refusal.
const ARN: [&str; 3] = ["GetCallerIdentityResponse", "GetCallerIdentityResult", "Arn"];
const ERROR_CODE: [&str; 3] = ["ErrorResponse", "Error", "Code"];

pub(crate) struct VerifiedInstance {
    pub(crate) instance: Instance,
    pub(crate) group: Group,
    pub(crate) key: PublicKey,
}

pub(crate) struct Verifier {
    aws: Aws,
    role: Role,
    cluster: String,
    account: String,
    http: Client,
    proofs: Mutex<TokenBucket>,
    instances: Instances,
    roles: Cache<String, Option<String>>,
}

impl Verifier {
    pub(crate) fn new(aws: Aws, role: Role, cluster: &str, account: &str) -> Result<Self> {
        let http = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(10))
            .build()?;
        Ok(Self {
            proofs: Mutex::new(TokenBucket::new(PROOFS_A_SECOND / 3, PROOFS_A_SECOND)),
            instances: Instances::new(aws.clone()),
            roles: Cache::new(ROLE_LIFETIME),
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
    ) -> Result<VerifiedInstance> {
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
        Ok(VerifiedInstance { instance, group, key })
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
            let arn = text_at(&answer, &ARN).context("STS named no caller")?;
            return Ok(Caller::from_arn(&arn, Partition::of(&self.aws.region), &self.account)?);
        }
        match text_at(&answer, &ERROR_CODE) {
            Some(code) if status.is_client_error() && !code.contains("Throttl") => {
                Err(Refusal::Unproven { code }.into())
            }
            code => bail!("STS answered {status} {}", code.unwrap_or_default()),
        }
    }
}

/// The text of the element at `path`, which begins with the root's name.
fn text_at(xml: &str, path: &[&str]) -> Option<String> {
    find(&mut Document::new(xml).root_element().ok()?, path)
}

fn find(element: &mut ScopedDecoder<'_, '_>, path: &[&str]) -> Option<String> {
    let (_, below) = path.split_first().filter(|(name, _)| element.start_el().matches(name))?;
    if below.is_empty() {
        return try_data(element).ok().map(Into::into);
    }
    loop {
        if let Some(text) = find(&mut element.next_tag()?, below) {
            return Some(text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arn_in(result: &str) -> Option<String> {
        let xml = format!(
            r#"<?xml version="1.0"?>
            <GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
              <ResponseMetadata><Arn>beside</Arn></ResponseMetadata>
              <GetCallerIdentityResult>{result}</GetCallerIdentityResult>
            </GetCallerIdentityResponse>"#
        );
        text_at(&xml, &ARN)
    }

    #[test]
    fn escapes_are_decoded() {
        assert_eq!(arn_in("<Arn>a&amp;b&#47;&lt;c&#x3E;</Arn>").unwrap(), "a&b/<c>");
    }

    #[test]
    fn only_the_results_own_element_names_the_caller() {
        let decoys = "<!-- <Arn>comment</Arn> --><UserId><Arn>nested</Arn></UserId><Account/>";
        assert_eq!(arn_in(&format!("{decoys}<Arn>own</Arn>")).unwrap(), "own");
        assert_eq!(arn_in(decoys), None);
    }

    #[test]
    fn what_is_not_an_answer_of_sts_has_no_code() {
        for text in ["", "Bad Gateway", "</Code>", "<ErrorResponse><Error", "<Code>Denied</Code>"] {
            assert_eq!(text_at(text, &ERROR_CODE), None, "{text}");
        }
    }
}
