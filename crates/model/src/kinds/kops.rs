//! What kOps' `--phase` and `--lifecycle-overrides` mean for each kind.

use std::str::FromStr;

use super::KindId;

/// A part of a cluster that a team may make by itself. Each builds on those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The VPC, its subnets, gateways and routes.
    Network,
    /// Security groups and IAM.
    Security,
    /// Everything else.
    Cluster,
}

/// The task types of kOps that no kind of kelson's stands for.
const WITHOUT_COUNTERPART: [&str; 2] = ["EgressOnlyInternetGateway", "VPCAmazonIPv6CIDRBlock"];

impl KindId {
    /// The earliest phase that makes resources of this kind.
    pub fn phase(self) -> Phase {
        self.in_kops().0
    }

    /// The kinds that a kOps task type, or a kind's own name, stands for. There may be none.
    pub fn of_kops_type(name: &str) -> Option<Vec<Self>> {
        let is_meant = |kind: &Self| kind.in_kops().1.contains(&name) || kind.traits().name == name;
        let kinds: Vec<_> = Self::ALL.iter().copied().filter(is_meant).collect();
        (!kinds.is_empty() || WITHOUT_COUNTERPART.contains(&name)).then_some(kinds)
    }

    /// The phase, and the types of the kOps tasks that do this kind's job.
    #[expect(clippy::match_same_arms, reason = "each kind has a row")]
    fn in_kops(self) -> (Phase, &'static [&'static str]) {
        use Phase::{Cluster, Network, Security};
        match self {
            Self::Vpc => (Network, &["VPC"]),
            Self::VpcRange => (Network, &["VPCCIDRBlock"]),
            Self::DhcpOptions => (Network, &["DHCPOptions"]),
            Self::DhcpAssociation => (Network, &["VPCDHCPOptionsAssociation"]),
            Self::Subnet => (Network, &["Subnet"]),
            Self::SharedTag => (Network, &["Subnet"]),
            Self::ElasticIp => (Network, &["ElasticIP"]),
            Self::InternetGateway => (Network, &["InternetGateway"]),
            Self::NatGateway => (Network, &["NatGateway"]),
            Self::RouteTable => (Network, &["RouteTable"]),
            Self::Route => (Network, &["Route"]),
            Self::RouteTableAssociation => (Network, &["RouteTableAssociation"]),
            Self::VpcEndpoint => (Network, &[]),
            Self::SecurityGroup => (Security, &["SecurityGroup"]),
            Self::SecurityGroupRule => (Security, &["SecurityGroupRule"]),
            Self::OidcProvider => (Security, &["IAMOIDCProvider"]),
            Self::Role => (Security, &["IAMRole"]),
            Self::RolePolicy => (Security, &["IAMRolePolicy"]),
            Self::ManagedPolicy => (Security, &["IAMRolePolicy"]),
            Self::RoleAttachment => (Security, &["IAMRolePolicy"]),
            Self::InstanceProfile => (Security, &["IAMInstanceProfile", "IAMInstanceProfileRole"]),
            Self::KeyPair => (Security, &["SSHKey"]),
            Self::NetworkInterface => (Cluster, &[]),
            Self::AddressAssociation => (Cluster, &["ElasticIP"]),
            Self::Volume => (Cluster, &["EBSVolume"]),
            Self::Object => (Cluster, &[]),
            Self::LoadBalancer => (Cluster, &["NetworkLoadBalancer"]),
            Self::TargetGroup => (Cluster, &["TargetGroup"]),
            Self::IpTarget => (Cluster, &["TargetGroup"]),
            Self::Listener => (Cluster, &["NetworkLoadBalancerListener"]),
            Self::ClassicLoadBalancer => (Cluster, &["ClassicLoadBalancer"]),
            Self::PrivateZone => (Cluster, &["DNSZone"]),
            Self::ZoneAssociation => (Cluster, &["DNSZone"]),
            Self::Record => (Cluster, &["DNSName"]),
            Self::Queue => (Cluster, &["SQS"]),
            Self::EventRule => (Cluster, &["EventBridgeRule"]),
            Self::EventTarget => (Cluster, &["EventBridgeTarget"]),
            Self::LaunchTemplate => (Cluster, &["LaunchTemplate"]),
            Self::AutoscalingGroup => (Cluster, &["AutoscalingGroup"]),
            Self::LifecycleHook => (Cluster, &["AutoscalingLifecycleHook"]),
            Self::Instance => (Cluster, &["Instance"]),
            Self::Snapshot => (Cluster, &[]),
            // No phase makes a look-up.
            Self::Caller | Self::Parameter | Self::Image | Self::HostedZone => (Cluster, &[]),
            Self::ExistingVpc
            | Self::ExistingAddress
            | Self::ExistingProfile
            | Self::AttachedGateway
            | Self::NatInstance => (Cluster, &[]),
        }
    }
}

impl FromStr for Phase {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "network" => Ok(Self::Network),
            "security" | "iam" => Ok(Self::Security),
            "cluster" => Ok(Self::Cluster),
            _ => Err("the phases are network, security and cluster".to_owned()),
        }
    }
}
