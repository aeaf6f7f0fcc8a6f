//! The path from power-on to Ready, as data.
//!
//! The agent runs these steps, the instance roles are generated from them, and the check evaluates
//! them. So a role cannot lack what boot uses, and the check cannot judge another boot.

mod needs;

use std::collections::BTreeSet;

use kelson_iam::policy::{Grant, Operator, Statement};
use serde::{Deserialize, Serialize};

use crate::state::Location;
use crate::{NodeConfig, Role};

/// A step of a machine's boot, by who runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display("{}", self.name())]
pub enum StepId {
    /// The script in the user data downloads the agent.
    FetchAgent,
    /// Every later step is the agent's.
    #[serde(untagged)]
    Agent(AgentStep),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum AgentStep {
    /// The machine gets its group's configuration, which decides the steps that follow.
    ReadConfig,
    /// A control-plane node finds the keys on its volume, or is given them.
    ReceiveKeys,
    /// The bootstrap machine hands the keys to the control-plane nodes that may have them.
    DeliverKeys,
    ServeJoins,
    /// The machine gets its kernel settings, packages and mounts, and the user's files.
    PrepareHost,
    /// The programs are downloaded and verified; the container runtime and the user's hooks start.
    InstallAssets,
    AttachVolumes,
    StartEtcd,
    /// The API server starts, and on a control-plane node the controller manager and the scheduler.
    StartControlPlane,
    /// An instance of a warm pool waits until it is wanted.
    EnterService,
    /// The machine gets its certificates and its Node.
    Join,
    StartKubelet,
}

impl AgentStep {
    /// The agent begins the steps in the order in which they are declared.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn applies_to(self, config: &NodeConfig) -> bool {
        let role = config.role;
        match self {
            Self::ReadConfig => role != Role::Bastion,
            Self::ReceiveKeys => config.keys_on_volume(),
            Self::DeliverKeys => role == Role::Bootstrap,
            Self::ServeJoins | Self::AttachVolumes | Self::StartEtcd => role == Role::ControlPlane,
            Self::StartControlPlane => role.serves_api(),
            Self::EnterService => config.warm_pool.is_some(),
            Self::PrepareHost | Self::InstallAssets | Self::Join | Self::StartKubelet => {
                role.is_node()
            }
        }
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ReadConfig => ("read-config", "read its configuration"),
            Self::ReceiveKeys => ("receive-keys", "receive the cluster's keys"),
            Self::DeliverKeys => ("deliver-keys", "hand the keys to the control plane"),
            Self::ServeJoins => ("serve-joins", "let workers join"),
            Self::PrepareHost => ("prepare-host", "prepare the operating system"),
            Self::InstallAssets => ("install-assets", "install Kubernetes"),
            Self::AttachVolumes => ("attach-volumes", "attach its etcd volumes"),
            Self::StartEtcd => ("start-etcd", "start etcd"),
            Self::StartControlPlane => ("start-control-plane", "start the control plane"),
            Self::EnterService => ("enter-service", "leave the warm pool"),
            Self::Join => ("join", "join the cluster"),
            Self::StartKubelet => ("start-kubelet", "start the kubelet"),
        }
    }
}

impl StepId {
    fn all() -> impl Iterator<Item = Self> {
        [Self::FetchAgent].into_iter().chain(AgentStep::ALL.iter().copied().map(Self::Agent))
    }

    fn of(config: &NodeConfig) -> impl Iterator<Item = Self> {
        Self::all().filter(move |step| match step {
            Self::FetchAgent => config.role != Role::Bastion,
            Self::Agent(step) => step.applies_to(config),
        })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|step| step.name() == name)
    }

    /// The name in reports and findings.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What the step does, to follow "cannot".
    pub fn purpose(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::FetchAgent => ("fetch-agent", "download the agent"),
            Self::Agent(step) => step.words(),
        }
    }
}

/// A step with all that it depends on outside the machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub id: StepId,
    pub needs: Vec<Need>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// A TCP connection from the machine.
    Reach { to: Target, port: u16 },
    /// A call with the machine's role.
    Allowed(Permission),
    /// A name that the VPC's resolver must answer.
    Resolve(String),
}

/// The far end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    ControlPlane,
    /// An AWS service, which a VPC endpoint in its region can stand in for.
    Service {
        /// The service's name in endpoints: `s3`, `ec2`, `sts`, `iam` or `autoscaling`.
        service: &'static str,
        region: String,
    },
    /// A host that assets come from. It is not needed once the state holds them all.
    AssetSource(String),
    /// The egress proxy, by name or address.
    Proxy(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permission {
    /// Such as `s3:GetObject`.
    pub action: &'static str,
    /// An ARN that may have wildcards, with `*` for the account; or `*` alone.
    pub resource: String,
    /// What narrows the grant. Real requests satisfy it.
    pub condition: Option<Condition>,
    pub reason: &'static str,
}

impl Permission {
    /// The same call, whose requests have this `value` for a condition's `key`.
    pub fn given(self, key: &str, value: String) -> Self {
        let condition = Condition { operator: Operator::STRING_EQUALS, key: key.to_owned(), value };
        Self { condition: Some(condition), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub operator: Operator,
    pub key: String,
    /// The key's value in requests, or a pattern of them.
    pub value: String,
}

/// What a group's steps depend on.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub config: &'a NodeConfig,
    pub region: &'a str,
    pub state: &'a Location,
    pub fips: bool,
    /// Whether any machine that asks this one for something has an instance profile that kelson did not make.
    pub foreign_profiles: bool,
    /// The customer keys that encrypt this group's etcd volumes, as ARNs.
    pub volume_keys: &'a [String],
    /// Whether a running control-plane node was launched to read the keys from the state, and so
    /// needs them there to start again.
    pub has_readers_of_keys: bool,
}

/// The steps of one group's machines. A bastion has none.
pub fn steps(context: &Context<'_>) -> Vec<Step> {
    StepId::of(context.config).map(|id| Step { id, needs: context.needs(id) }).collect()
}

/// The statements of the role that these groups share: all that their steps need, each once.
pub fn grants<'a>(groups: impl IntoIterator<Item = Context<'a>>) -> Vec<Grant> {
    // Control-plane nodes are always ready for a foreign profile, so that adding one changes
    // nothing of theirs.
    let ready = groups.into_iter().map(|group| Context { foreign_profiles: true, ..group });
    let steps: Vec<_> = ready.flat_map(|group| steps(&group)).collect();
    let mut permissions: Vec<&Permission> = Vec::new();
    for need in steps.iter().flat_map(|step| &step.needs) {
        match need {
            Need::Allowed(permission) if !permissions.contains(&permission) => {
                permissions.push(permission);
            }
            _ => {}
        }
    }
    let alike =
        |a: &&Permission, b: &&Permission| (a.reason, &a.condition) == (b.reason, &b.condition);
    permissions.chunk_by(alike).map(grant).collect()
}

/// One statement for permissions that share a reason and a condition.
fn grant(permissions: &[&Permission]) -> Grant {
    let actions: BTreeSet<_> = permissions.iter().map(|p| p.action).collect();
    let resources: BTreeSet<_> = permissions.iter().map(|p| p.resource.as_str()).collect();
    let mut statement = Statement::allow(actions, resources);
    if let Some(Condition { operator, key, value }) = &permissions[0].condition {
        // `Null` is given whether the key is absent, and no value.
        let value = if *operator == Operator::NULL { "false" } else { value };
        statement = statement.when(*operator, key, [value]);
    }
    Grant { statement, reason: permissions[0].reason.to_owned() }
}

#[cfg(test)]
mod tests;
