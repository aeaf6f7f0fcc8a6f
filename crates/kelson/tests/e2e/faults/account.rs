//! An account that a network team has prepared. Faults go into what kelson does not own, since it
//! would repair its own.

use std::fmt::Write;

use aws_sdk_ec2::types::{DomainType, IpPermission, IpRange, RuleAction};
use serde_json::json;

use crate::harness::Rig;

pub(super) const REGION: &str = "us-east-2";
pub(super) const ANYWHERE: &str = "0.0.0.0/0";
/// The range of the control plane's subnet.
pub(super) const PUBLIC_RANGE: &str = "10.20.0.0/24";
/// The name of the control plane's group, and of its role and profile.
pub(super) const CONTROL_PLANE: &str = "control-plane";

pub(super) const CLUSTER: &str = "faults.k8s.local";
const VPC_RANGE: &str = "10.20.0.0/16";
const ZONE: &str = "us-east-2a";

pub(super) struct PreparedAccount {
    pub(super) ec2: aws_sdk_ec2::Client,
    pub(super) iam: aws_sdk_iam::Client,
    vpc: String,
    pub(super) internet: String,
    pub(super) public_subnet: String,
    pub(super) nat: String,
    /// A subnet with no way out.
    pub(super) island: String,
    networks: Vec<GroupNetwork>,
}

/// What one group of workers has to itself, so that its fault touches no other.
pub(super) struct GroupNetwork {
    /// Names the group, its role and its profile.
    pub(super) name: String,
    range: String,
    pub(super) subnet: String,
    pub(super) table: String,
    pub(super) acl: String,
    pub(super) firewall: String,
}

impl PreparedAccount {
    /// A sound account, with a network for each of these groups of workers.
    pub(super) async fn prepare(rig: &Rig, groups: &[&str]) -> Self {
        let (ec2, iam) = (aws_sdk_ec2::Client::new(&rig.aws), aws_sdk_iam::Client::new(&rig.aws));
        let vpc = rig.existing_vpc(VPC_RANGE).await;
        let internet =
            ec2.create_internet_gateway().send().await.unwrap().internet_gateway.unwrap();
        let internet = internet.internet_gateway_id.unwrap();
        ec2.attach_internet_gateway()
            .vpc_id(&vpc)
            .internet_gateway_id(&internet)
            .send()
            .await
            .unwrap();

        let (public_subnet, table) = subnet(&ec2, &vpc, PUBLIC_RANGE).await;
        ec2.create_route()
            .route_table_id(table)
            .destination_cidr_block(ANYWHERE)
            .gateway_id(&internet)
            .send()
            .await
            .unwrap();
        let nat = nat_gateway(&ec2, &public_subnet).await;
        let (island, _) = subnet(&ec2, &vpc, "10.20.255.0/24").await;

        let mut account =
            Self { ec2, iam, vpc, internet, public_subnet, nat, island, networks: Vec::new() };
        account.profile(CONTROL_PLANE).await;
        let rights =
            json!({ "Effect": "Allow", "Action": ["s3:*", "ec2:*", "iam:Get*"], "Resource": "*" });
        account.put_control_plane_policy("rights", &rights).await;
        for (index, name) in groups.iter().enumerate() {
            let network = account.prepare_network(name, format!("10.20.{}.0/24", index + 1)).await;
            account.networks.push(network);
        }
        account
    }

    pub(super) fn network(&self, group: &str) -> &GroupNetwork {
        self.networks.iter().find(|network| network.name == group).unwrap()
    }

    pub(super) async fn put_control_plane_policy(&self, name: &str, statement: &serde_json::Value) {
        let put = self.iam.put_role_policy().role_name(CONTROL_PLANE).policy_name(name);
        put.policy_document(policy(statement)).send().await.unwrap();
    }

    /// A cluster with one control-plane node, and one worker in each network. Only `own_firewall`
    /// use their own security group, as each costs the control plane's five rules of its quota.
    pub(super) fn manifest(&self, own_firewall: &[&str]) -> String {
        let subnet = |name: &str, kind, id: &str, range: &str| json!({ "name": name, "type": kind, "zone": ZONE, "id": id, "cidr": range });
        let mut subnets = vec![subnet(CONTROL_PLANE, "Public", &self.public_subnet, PUBLIC_RANGE)];
        subnets.extend(
            self.networks
                .iter()
                .map(|network| subnet(&network.name, "Private", &network.subnet, &network.range)),
        );
        let mut manifest = document(
            "Cluster",
            CLUSTER,
            &json!({
                "cloudProvider": "aws",
                "kubernetesVersion": "1.34.3",
                "networkID": self.vpc,
                "networkCIDR": VPC_RANGE,
                "subnets": subnets,
                "networking": { "cilium": {} },
                "topology": { "dns": { "type": "None" } },
                "api": { "loadBalancer": { "class": "Network", "type": "Public" } },
                "kubernetesApiAccess": [ANYWHERE],
                "etcdClusters": [{ "name": "main", "etcdMembers": [{ "name": "a", "instanceGroup": CONTROL_PLANE }] }],
            }),
        );
        let workers = self.networks.iter().map(|GroupNetwork { name, firewall, .. }| {
            (name.as_str(), "Node", own_firewall.contains(&name.as_str()).then_some(firewall))
        });
        for (name, role, firewall) in
            [(CONTROL_PLANE, "ControlPlane", None)].into_iter().chain(workers)
        {
            let spec = json!({
                "role": role,
                "machineType": "t3.medium",
                "minSize": 1,
                "maxSize": 1,
                "subnets": [name],
                "securityGroupOverride": firewall,
                "iam": { "profile": format!("arn:aws:iam::123456789012:instance-profile/{name}") },
            });
            write!(manifest, "---\n{}", document("InstanceGroup", name, &spec)).unwrap();
        }
        manifest
    }

    async fn prepare_network(&self, name: &str, range: String) -> GroupNetwork {
        let Self { ec2, vpc, nat, .. } = self;
        let (subnet, table) = subnet(ec2, vpc, &range).await;
        ec2.create_route()
            .route_table_id(&table)
            .destination_cidr_block(ANYWHERE)
            .nat_gateway_id(nat)
            .send()
            .await
            .unwrap();
        let firewall = ec2.create_security_group().vpc_id(vpc).group_name(name).description(name);
        let firewall = firewall.send().await.unwrap().group_id.unwrap();
        ec2.authorize_security_group_ingress()
            .group_id(&firewall)
            .ip_permissions(traffic(VPC_RANGE, None))
            .send()
            .await
            .unwrap();
        self.profile(name).await;
        GroupNetwork {
            name: name.to_owned(),
            acl: self.open_acl(&subnet).await,
            range,
            subnet,
            table,
            firewall,
        }
    }

    /// Gives a subnet an ACL of its own that lets everything pass.
    async fn open_acl(&self, subnet: &str) -> String {
        let Self { ec2, vpc, .. } = self;
        let acl = ec2
            .create_network_acl()
            .vpc_id(vpc)
            .send()
            .await
            .unwrap()
            .network_acl
            .unwrap()
            .network_acl_id
            .unwrap();
        for egress in [false, true] {
            let entry =
                ec2.create_network_acl_entry().network_acl_id(&acl).rule_number(100).egress(egress);
            entry
                .protocol("-1")
                .cidr_block(ANYWHERE)
                .rule_action(RuleAction::Allow)
                .send()
                .await
                .unwrap();
        }
        let all = ec2.describe_network_acls().send().await.unwrap();
        let mut associations =
            all.network_acls().iter().flat_map(aws_sdk_ec2::types::NetworkAcl::associations);
        let current = associations.find(|each| each.subnet_id() == Some(subnet)).unwrap();
        let replace = ec2
            .replace_network_acl_association()
            .association_id(current.network_acl_association_id().unwrap());
        replace.network_acl_id(&acl).send().await.unwrap();
        acl
    }

    /// A profile, with a role of the same name that has no rights.
    async fn profile(&self, name: &str) {
        let Self { iam, .. } = self;
        iam.create_role()
            .role_name(name)
            .assume_role_policy_document(trust("ec2"))
            .send()
            .await
            .unwrap();
        iam.create_instance_profile().instance_profile_name(name).send().await.unwrap();
        iam.add_role_to_instance_profile()
            .instance_profile_name(name)
            .role_name(name)
            .send()
            .await
            .unwrap();
    }
}

/// A subnet, and its own route table.
async fn subnet(ec2: &aws_sdk_ec2::Client, vpc: &str, range: &str) -> (String, String) {
    let subnet = ec2.create_subnet().vpc_id(vpc).cidr_block(range).availability_zone(ZONE);
    let subnet = subnet.send().await.unwrap().subnet.unwrap().subnet_id.unwrap();
    let table = ec2
        .create_route_table()
        .vpc_id(vpc)
        .send()
        .await
        .unwrap()
        .route_table
        .unwrap()
        .route_table_id
        .unwrap();
    ec2.associate_route_table().route_table_id(&table).subnet_id(&subnet).send().await.unwrap();
    (subnet, table)
}

pub(super) async fn nat_gateway(ec2: &aws_sdk_ec2::Client, subnet: &str) -> String {
    let address =
        ec2.allocate_address().domain(DomainType::Vpc).send().await.unwrap().allocation_id;
    let gateway =
        ec2.create_nat_gateway().subnet_id(subnet).set_allocation_id(address).send().await.unwrap();
    gateway.nat_gateway.unwrap().nat_gateway_id.unwrap()
}

/// One TCP port, or everything, to or from a range.
pub(super) fn traffic(range: &str, port: Option<i32>) -> IpPermission {
    let protocol = IpPermission::builder().ip_protocol(port.map_or("-1", |_| "tcp"));
    protocol
        .set_from_port(port)
        .set_to_port(port)
        .ip_ranges(IpRange::builder().cidr_ip(range).build())
        .build()
}

pub(super) fn trust(service: &str) -> String {
    let principal = json!({ "Service": format!("{service}.amazonaws.com") });
    policy(&json!({ "Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole" }))
}

fn policy(statement: &serde_json::Value) -> String {
    json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string()
}

fn document(kind: &str, name: &str, spec: &serde_json::Value) -> String {
    let metadata = json!({ "name": name, "labels": { "kops.k8s.io/cluster": CLUSTER } });
    format!(
        "{:#}\n",
        json!({ "apiVersion": "kops.k8s.io/v1alpha2", "kind": kind, "metadata": metadata, "spec": spec })
    )
}
