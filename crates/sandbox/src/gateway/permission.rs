//! Holds callers to their policies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kelson_check::iam::{self, Caller, NamedPolicy, Policies};
use kelson_iam::partition::Partition;
use kelson_iam::policy::{Policy, PrincipalKind, Statement};
use serde::Deserialize;
use serde_json::json;

use super::refusal::Refusal;
use super::request::{NEEDS, Request};
use super::s3::Operation;
use crate::error::Error;
use crate::moto::{self, Moto};

/// A region of each partition that the emulator is likely to be asked about.
pub(super) const REGIONS: [&str; 3] = ["us-east-1", "us-gov-west-1", "cn-north-1"];

/// The holder of an access key.
#[derive(Deserialize)]
pub(super) struct Principal {
    /// The ARN of the user, or of the session.
    pub(super) arn: String,
    pub(super) secret: String,
    /// The role's ARN, for a session.
    role: Option<String>,
    token: Option<String>,
    expires: Option<Timestamp>,
    policies: Vec<String>,
    boundary: Option<String>,
    /// Whether the principal's one policy allows everything, so that nothing needs deciding.
    unrestricted: bool,
}

/// One action on one resource.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Need {
    pub(super) action: String,
    pub(super) resource: String,
    pub(super) context: BTreeMap<String, Vec<String>>,
}

/// Decides the requests of one caller in one region.
pub(super) struct Authoriser<'a> {
    moto: &'a Moto,
    region: &'a str,
    caller: Caller,
    principal: Option<&'a Principal>,
}

impl Principal {
    pub(super) fn check_token(&self, token: Option<&str>, now: Timestamp) -> Result<(), Refusal> {
        match self.expires {
            _ if token.filter(|token| !token.is_empty()) != self.token.as_deref() => {
                Err(Refusal::UnknownKey)
            }
            Some(expiry) if expiry < now => Err(Refusal::ExpiredToken),
            _ => Ok(()),
        }
    }

    pub(super) fn authoriser<'a>(&'a self, moto: &'a Moto, region: &'a str) -> Authoriser<'a> {
        let session = self.arn.rsplit('/').next().unwrap_or_default().to_owned();
        let caller = self
            .role
            .clone()
            .map_or(Caller::User(self.arn.clone()), |arn| Caller::Role { arn, session });
        Authoriser { moto, region, caller, principal: Some(self) }
    }
}

impl<'a> Authoriser<'a> {
    /// An authoriser for a caller with no policies of its own, whom only a resource's policy can
    /// allow.
    pub(super) fn without_policies(moto: &'a Moto, region: &'a str, caller: Caller) -> Self {
        Self { moto, region, caller, principal: None }
    }

    /// Whether the caller may make `request` of the service with this signing name.
    pub(super) async fn allow(&self, request: &Request, service: &str) -> Result<(), Refusal> {
        match (service, request.parameter("Action")) {
            _ if self.is_unrestricted() => Ok(()),
            ("sts", Some("GetCallerIdentity")) => Ok(()),
            ("sts", Some("AssumeRole")) => {
                let resource = request.parameter("RoleArn").unwrap_or_default().to_owned();
                self.allow_role(&Need {
                    action: "sts:AssumeRole".to_owned(),
                    resource,
                    ..Need::default()
                })
                .await
            }
            ("s3", _) => {
                let operation = Operation::of(request);
                self.allow_bucket(
                    &operation.bucket,
                    &operation.needs(request, Partition::of(self.region)),
                )
                .await
            }
            _ => {
                let needs: Vec<Need> = moto::json(request.to(self.moto).header(NEEDS, "1")).await?;
                let of_key = (service == "kms").then(default_key_policy);
                self.decide(&needs, of_key.as_deref().map(|policy| ("the key", policy)))
            }
        }
    }

    /// S3 tells only those who may list a bucket that a key is missing. Others are denied.
    pub(super) async fn allow_to_know_of_absence(&self, request: &Request) -> Result<(), Refusal> {
        let Operation { action, bucket, keys } = Operation::of(request);
        if action != "GetObject" || self.is_unrestricted() {
            return Ok(());
        }
        let resource = Partition::of(self.region).arn("s3", "", "", &bucket);
        let need = Need {
            action: "s3:ListBucket".to_owned(),
            resource,
            context: [("s3:prefix".to_owned(), keys)].into(),
        };
        self.allow_bucket(&bucket, &[need]).await
    }

    pub(super) async fn allow_bucket(&self, bucket: &str, needs: &[Need]) -> Result<(), Refusal> {
        let policy: Option<String> = self
            .moto
            .call("bucket-policy", json!({ "region": self.region, "bucket": bucket }))
            .await?;
        self.decide(needs, policy.as_deref().map(|policy| (bucket, policy)))
    }

    /// Decides a need whose resource is a role, which must trust the caller.
    pub(super) async fn allow_role(&self, need: &Need) -> Result<(), Refusal> {
        let policy: Option<String> = self
            .moto
            .call("trust-policy", json!({ "region": self.region, "role": need.resource }))
            .await?;
        self.decide(
            std::slice::from_ref(need),
            policy.as_deref().map(|policy| (need.resource.as_str(), policy)),
        )
    }

    fn is_unrestricted(&self) -> bool {
        self.principal.is_some_and(|principal| principal.unrestricted)
    }

    /// Fails unless the policies allow every need. `of_resource` is the resource's name and policy.
    fn decide(&self, needs: &[Need], of_resource: Option<(&str, &str)>) -> Result<(), Refusal> {
        let name = self.principal.map_or("the caller", |principal| &principal.arn);
        let parse = |text: &str| {
            Policy::parse(text).map_err(|error| {
                Error::Refused(format!("a policy for {name} is unreadable: {error}"))
            })
        };
        let texts = self.principal.iter().flat_map(|principal| &principal.policies);
        let identity = texts.map(|text| parse(text)).collect::<Result<Vec<_>, _>>()?;
        let boundary = self
            .principal
            .and_then(|principal| principal.boundary.as_deref())
            .map(parse)
            .transpose()?;
        let resource = of_resource.map(|(_, text)| parse(text)).transpose()?;
        let policies = Policies {
            identity: identity.iter().map(|policy| NamedPolicy { name, policy }).collect(),
            boundary: boundary.as_ref().map(|policy| NamedPolicy { name, policy }),
            resource: of_resource
                .zip(resource.as_ref())
                .map(|((name, _), policy)| NamedPolicy { name, policy }),
            endpoint: None,
        };
        needs.iter().try_for_each(|need| {
            // The sandbox speaks plain HTTP where AWS has TLS.
            let request = iam::Request::new(self.caller.clone(), &need.action, &need.resource)
                .with("aws:SecureTransport", ["true"])
                .with("aws:RequestedRegion", [self.region]);
            let request = need
                .context
                .iter()
                .fold(request, |request, (key, values)| request.with(key, values));
            match iam::evaluate(&request, &policies) {
                decision if decision.is_allowed() => Ok(()),
                decision => Err(Refusal::Denied {
                    caller: name.to_owned(),
                    action: need.action.clone(),
                    resource: need.resource.clone(),
                    because: decision.to_string(),
                }),
            }
        })
    }
}

/// Decides an unsigned request to S3, and gives a region of the partition that allows it.
pub(super) async fn allow_anonymous(
    moto: &Moto,
    request: &Request,
) -> Result<&'static str, Refusal> {
    let [usual, others @ ..] = REGIONS;
    let allowed_in = async |region| {
        Authoriser::without_policies(moto, region, Caller::Anonymous).allow(request, "s3").await
    };
    let Err(refusal) = allowed_in(usual).await else { return Ok(usual) };
    for region in others {
        if allowed_in(region).await.is_ok() {
            return Ok(region);
        }
    }
    Err(refusal)
}

pub(crate) async fn trusts_ec2(moto: &Moto, region: &str, role: &str) -> bool {
    let need =
        Need { action: "sts:AssumeRole".to_owned(), resource: role.to_owned(), ..Need::default() };
    for name in Partition::of(region).ec2_principals() {
        if Authoriser::without_policies(moto, region, Caller::Service((*name).to_owned()))
            .allow_role(&need)
            .await
            .is_ok()
        {
            return true;
        }
    }
    false
}

/// Every key is taken to have the policy that leaves the decision to IAM.
fn default_key_policy() -> String {
    let to_account =
        Statement::allow(["kms:*"], ["*"]).to(PrincipalKind::Aws, [kelson_moto::ACCOUNT]);
    Policy::from_iter([to_account]).to_json()
}
