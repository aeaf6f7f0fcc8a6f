//! How a worker proves who it is: the messages, and the rules that the join service applies.
//!
//! The worker presigns STS `GetCallerIdentity` with its instance's role. The service sends that on
//! and learns the role and the instance, then takes every other fact from EC2.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::assets::Program;
use crate::pki::Secret;
use crate::roster::Group;
use crate::{Arch, Role, Roster, Sha256, tags};

/// The name in the join service's certificate. It is never resolved, and no Node can be issued it.
pub const SERVICE_NAME: &str = "join.kelson.internal";
/// How far a proof's date may be from the service's clock. STS itself allows 15 minutes.
pub const PROOF_LIFETIME: Duration = Duration::from_mins(5);

pub mod route {
    /// `GET <path>/<hash>` gives a link to that agent, as text.
    pub const AGENTS: &str = "/v1/agents";
    /// `GET` gives the control-plane nodes' addresses.
    pub const CONTROL_PLANE: &str = "/v1/members";
    /// `POST` a [`super::Request`] for a [`super::Configuration`].
    pub const CONFIG: &str = "/v1/config";
    /// `POST` a [`super::Request`] for [`super::Links`].
    pub const ASSETS: &str = "/v1/assets";
    /// `POST` a [`super::Request`] for the [`super::Links`] to the tools.
    pub const TOOLS: &str = "/v1/tools";
    /// `POST` a [`super::Request`] for an [`super::Admission`].
    pub const JOIN: &str = "/v1/join";
    /// `POST` a [`crate::Report`], from the instance that it is about.
    pub const REPORTS: &str = "/v1/reports";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The presigned URL, signed with the [`bound_headers`].
    pub proof: Secret,
    /// A signing request for the worker's [`node_user`], in PEM.
    pub signing_request: String,
    /// The configuration that the worker's user data names.
    pub config: Sha256,
    /// The revision of the keys that the worker's user data names.
    pub keys: u32,
    pub arch: Arch,
}

/// A [`crate::NodeConfig`] as it is stored, so that the worker can check its hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Configuration {
    pub json: String,
}

pub type Links = BTreeMap<Program, Link>;

/// A short-lived link to an asset in the state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub url: Secret,
    pub sha256: Sha256,
}

/// What makes a machine a Node. The certificates are in PEM, and all for the machine's one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Admission {
    pub kubelet_client: String,
    pub kubelet_server: String,
    pub kube_proxy: String,
    pub docker_config: Option<Secret>,
    /// How many pods the machine has addresses for, where they take those of the VPC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_pods: Option<u32>,
    /// The API server's `--service-node-port-range`, unless it is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ports: Option<String>,
    /// A host at which to seek the API when no control-plane node answers at its own address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_fallback: Option<String>,
}

/// The label of the ConfigMap that ties an instance to its key. It holds the instance's ID.
pub const BOUND_INSTANCE: &str = "kelson/instance";

/// The user that a Node's kubelet is to Kubernetes. Nodes are named by instance ID.
pub fn node_user(instance: &str) -> String {
    format!("system:node:{instance}")
}

/// The headers that tie a proof to one cluster and one key.
///
/// The headers are signed but not sent: the service supplies its own values, so STS rejects a proof
/// that was made for any others.
pub fn bound_headers(cluster: &str, key: Sha256) -> [(&'static str, String); 2] {
    [(BOUND[0], cluster.to_owned()), (BOUND[1], key.to_string())]
}

const BOUND: [&str; 2] = ["x-kelson-cluster", "x-kelson-key"];

/// The query that a proof is signed over.
pub const PROOF_QUERY: [(&str, &str); 2] =
    [("Action", "GetCallerIdentity"), ("Version", "2011-06-15")];

const SIGNATURE_QUERY: [&str; 7] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Security-Token",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
];

/// Why a machine may not join. The machine is told, and reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    #[error("the request is malformed: {0}")]
    Malformed(String),
    #[error("the proof is not addressed to this cluster's STS endpoint, {expected}")]
    ForeignHost { expected: String },
    #[error("the proof is dated {signed}, but the time here is {now}")]
    Expired { signed: Timestamp, now: Timestamp },
    #[error("STS rejects the proof ({code}): it is forged, or made for another cluster or key")]
    Unproven { code: String },
    #[error("{arn} is not an instance's role in this cluster's account")]
    ForeignCaller { arn: String },
    #[error("EC2 knows no running instance {instance}")]
    NotRunning { instance: String },
    #[error("{instance} is not tagged as an instance of this cluster")]
    OtherCluster { instance: String },
    #[error("the cluster has no group named `{group}` whose machines may ask for this")]
    UnknownGroup { group: String },
    #[error(
        "the proof was made with the role {role}, which is not in the instance profile {profile}"
    )]
    WrongRole { role: String, profile: String },
    #[error("the request came from {from}, which is not an address of {instance}")]
    WrongAddress { from: IpAddr, instance: String },
    #[error("{instance} asks for a certificate for `{name}`")]
    WrongName { name: String, instance: String },
    #[error(
        "the control-plane node that answered has older keys than this machine, and is yet to be replaced"
    )]
    OlderKeys,
    #[error("{instance} has already joined with another key; replace the instance")]
    OtherKey { instance: String },
}

impl Refusal {
    /// Whether asking again is futile. EC2 and the roster can both lag behind a new machine.
    pub fn is_permanent(&self) -> bool {
        !matches!(
            self,
            Self::NotRunning { .. }
                | Self::UnknownGroup { .. }
                | Self::Expired { .. }
                | Self::OlderKeys
        )
    }
}

/// Checks that `proof` is a fresh, bound `GetCallerIdentity` for the endpoint `sts` and nothing
/// else, so that the service may send it.
pub fn vet_proof(proof: &str, sts: &Url, now: Timestamp) -> Result<Url, Refusal> {
    let malformed = |what: &str| Refusal::Malformed(format!("the proof {what}"));
    if proof.len() > 8 * 1024 {
        return Err(malformed("is too long"));
    }
    let url = Url::parse(proof).map_err(|_| malformed("is no URL"))?;
    if url[..url::Position::AfterPath] != sts[..url::Position::AfterPath] {
        return Err(Refusal::ForeignHost { expected: sts.to_string() });
    }

    let mut query = BTreeMap::new();
    for (name, value) in url.query_pairs() {
        let known = SIGNATURE_QUERY.contains(&&*name) || PROOF_QUERY.contains(&(&name, &value));
        if !known || query.insert(name, value).is_some() {
            return Err(malformed("has an unknown or repeated parameter"));
        }
    }
    let parameter = |name: &str| query.get(name).ok_or_else(|| malformed(&format!("lacks {name}")));
    parameter("Action")?;
    let signed_headers: BTreeSet<_> = parameter("X-Amz-SignedHeaders")?.split(';').collect();
    if !BOUND.iter().all(|header| signed_headers.contains(header)) {
        return Err(malformed("is not bound to a cluster and a key"));
    }
    let signed: Timestamp =
        parameter("X-Amz-Date")?.parse().map_err(|_| malformed("has no valid date"))?;
    if now.duration_since(signed).unsigned_abs() > PROOF_LIFETIME {
        return Err(Refusal::Expired { signed, now });
    }
    Ok(url)
}

/// Who STS says made a proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub role: String,
    /// The session's name, which EC2 sets to the instance's ID.
    pub instance: String,
}

impl Caller {
    /// Reads the ARN of a session in this partition and account.
    pub fn from_arn(
        arn: &str,
        partition: kelson_iam::Partition,
        account: &str,
    ) -> Result<Self, Refusal> {
        let session = arn.strip_prefix(&partition.arn("sts", "", account, "assumed-role/"));
        match session.and_then(|session| session.split_once('/')) {
            Some((role, instance)) if is_instance_id(instance) => {
                Ok(Self { role: role.to_owned(), instance: instance.to_owned() })
            }
            _ => Err(Refusal::ForeignCaller { arn: arn.to_owned() }),
        }
    }
}

pub fn is_instance_id(text: &str) -> bool {
    let digits = text.strip_prefix("i-").unwrap_or_default();
    (8..=17).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    /// The zone's ID, which unlike its name is the same in every account.
    pub zone_id: Option<String>,
    /// The primary private address.
    pub address: IpAddr,
    pub public_address: Option<IpAddr>,
    pub private_name: Option<String>,
    pub profile: Option<String>,
    pub spot: bool,
    pub tags: BTreeMap<String, String>,
}

impl Instance {
    /// An instance of which only the address is known.
    pub fn at(address: IpAddr) -> Self {
        let (id, instance_type, zone, zone_id, public_address, private_name, profile, spot, tags) =
            Default::default();
        Self {
            id,
            instance_type,
            zone,
            zone_id,
            address,
            public_address,
            private_name,
            profile,
            spot,
            tags,
        }
    }

    /// Checks that this is an instance of `cluster`, and that it is the one at `from`.
    pub fn vet(&self, cluster: &str, from: IpAddr) -> Result<(), Refusal> {
        if self.tags.get(tags::CLUSTER).is_none_or(|tag| tag != cluster) {
            return Err(Refusal::OtherCluster { instance: self.id.clone() });
        }
        if from.to_canonical() != self.address {
            return Err(Refusal::WrongAddress { from, instance: self.id.clone() });
        }
        Ok(())
    }

    /// The group that the instance is tagged with.
    pub fn group(&self) -> &str {
        self.tags.get(tags::INSTANCE_GROUP).map_or("", String::as_str)
    }

    /// The instance's group in the roster, if that has `role`.
    pub fn group_in<'a>(&self, roster: &'a Roster, role: Role) -> Result<&'a Group, Refusal> {
        let group = roster.groups.get(self.group()).filter(|group| group.role == role);
        group.ok_or_else(|| Refusal::UnknownGroup { group: self.group().to_owned() })
    }
}

/// Checks that `caller` is `instance` itself, asking for its own name.
///
/// `profile_role` is the role in the instance's profile. A session's name proves an instance only
/// together with that role: anyone can give their own session any name.
pub fn vet_caller(
    caller: &Caller,
    instance: &Instance,
    profile_role: Option<&str>,
    common_name: &str,
) -> Result<(), Refusal> {
    if profile_role != Some(&caller.role) {
        let profile = instance.profile.clone().unwrap_or_else(|| "(none)".to_owned());
        return Err(Refusal::WrongRole { role: caller.role.clone(), profile });
    }
    if common_name != node_user(&instance.id) {
        return Err(Refusal::WrongName {
            name: common_name.to_owned(),
            instance: instance.id.clone(),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use kelson_iam::Partition;

    const STS: &str = "https://sts.us-east-2.amazonaws.com/";
    const QUERY: &str = "?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Date=19700101T000100Z\
                         &X-Amz-SignedHeaders=host%3Bx-kelson-cluster%3Bx-kelson-key";

    fn vet(proof: &str) -> Result<Url, Refusal> {
        vet_proof(proof, &STS.parse().unwrap(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_proof_goes_to_the_one_endpoint() {
        vet(&format!("{STS}{QUERY}")).unwrap();
        for endpoint in [
            "http://sts.us-east-2.amazonaws.com/",
            "https://sts.us-east-2.amazonaws.com:8443/",
            "https://sts.us-east-2.amazonaws.com.example.com/",
            "https://sts.us-east-2.amazonaws.com@example.com/",
            "https://sts.us-east-2.amazonaws.com/other",
        ] {
            let refusal = vet(&format!("{endpoint}{QUERY}"));
            assert!(matches!(refusal, Err(Refusal::ForeignHost { .. })), "{endpoint}");
        }
    }

    #[test]
    fn a_proof_is_one_bound_call() {
        for query in [
            QUERY.replace("GetCallerIdentity", "AssumeRole"),
            QUERY.replace("Action=GetCallerIdentity&", ""),
            QUERY.replace("%3Bx-kelson-key", ""),
            format!("{QUERY}&Action=GetCallerIdentity"),
            format!("{QUERY}&RoleArn=x"),
        ] {
            assert!(matches!(vet(&format!("{STS}{query}")), Err(Refusal::Malformed(_))), "{query}");
        }
    }

    #[test]
    fn only_an_instances_session_in_this_account_is_a_caller() {
        let caller = |arn| Caller::from_arn(arn, Partition::Aws, "111");
        assert_eq!(caller("arn:aws:sts::111:assumed-role/nodes/i-0123abcd").unwrap().role, "nodes");
        assert!(caller("arn:aws:sts::222:assumed-role/nodes/i-0123abcd").is_err());
        assert!(caller("arn:aws-cn:sts::111:assumed-role/nodes/i-0123abcd").is_err());
        assert!(caller("arn:aws:sts::111:assumed-role/nodes/laptop").is_err());
        assert!(caller("arn:aws:iam::111:user/i-0123abcd").is_err());
    }
}
