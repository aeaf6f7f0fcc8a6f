//! The ways to break an account, and to repair it.

use aws_sdk_ec2::types::{PortRange, RuleAction};
use serde_json::json;

use super::account::{
    ANYWHERE, CONTROL_PLANE, GroupNetwork, PreparedAccount, nat_gateway, traffic, trust,
};

/// Ahead of the entry that allows everything.
const DENYING_ENTRY: i32 = 50;

#[derive(Clone, Copy, Debug)]
pub(super) enum Damage {
    /// The control plane's role is denied an action on what a pattern matches.
    Denied(&'static str, &'static str),
    /// The default route is deleted.
    NoRoute,
    /// The default route leads to a NAT gateway that was deleted.
    DeletedNat,
    /// The default route leads to a NAT gateway whose own subnet has no way out.
    StrandedNat,
    /// The default route leads to the internet gateway, though machines have no public address.
    RouteToInternet,
    /// The ACL denies these outbound TCP ports to a range.
    AclDeniesOut(&'static str, i32, i32),
    /// The ACL denies these inbound TCP ports.
    AclDeniesIn(i32, i32),
    /// The security group loses its rule for all egress, and keeps only one for this port.
    EgressOnly(i32),
    /// The role is taken out of the profile.
    EmptyProfile,
    /// The role trusts another service than EC2.
    WrongTrust,
}

impl Damage {
    /// Does the damage, and returns the culprit's name. `name` is the fault's.
    pub(super) async fn inflict(self, account: &PreparedAccount, name: &str) -> String {
        let PreparedAccount { ec2, iam, .. } = account;
        let network = || account.network(name);
        match self {
            Self::Denied(action, resource) => {
                let denial = json!({ "Effect": "Deny", "Action": action, "Resource": resource });
                account.put_control_plane_policy(name, &denial).await;
                name.to_owned()
            }
            Self::NoRoute => {
                ec2.delete_route()
                    .route_table_id(&network().table)
                    .destination_cidr_block(ANYWHERE)
                    .send()
                    .await
                    .unwrap();
                network().table.clone()
            }
            Self::DeletedNat => {
                let nat = nat_gateway(ec2, &account.public_subnet).await;
                reroute(account, network(), &nat).await;
                ec2.delete_nat_gateway().nat_gateway_id(&nat).send().await.unwrap();
                nat
            }
            Self::StrandedNat => {
                let nat = nat_gateway(ec2, &account.island).await;
                reroute(account, network(), &nat).await;
                nat
            }
            Self::RouteToInternet => {
                reroute(account, network(), &account.internet).await;
                account.internet.clone()
            }
            Self::AclDeniesOut(range, from, to) => {
                deny(account, network(), true, range, (from, to)).await
            }
            Self::AclDeniesIn(from, to) => {
                deny(account, network(), false, ANYWHERE, (from, to)).await
            }
            Self::EgressOnly(port) => {
                swap_egress(account, network(), None, Some(port)).await;
                network().firewall.clone()
            }
            Self::EmptyProfile => {
                iam.remove_role_from_instance_profile()
                    .instance_profile_name(name)
                    .role_name(name)
                    .send()
                    .await
                    .unwrap();
                name.to_owned()
            }
            Self::WrongTrust => {
                iam.update_assume_role_policy()
                    .role_name(name)
                    .policy_document(trust("lambda"))
                    .send()
                    .await
                    .unwrap();
                name.to_owned()
            }
        }
    }

    pub(super) async fn repair(self, account: &PreparedAccount, name: &str) {
        let PreparedAccount { ec2, iam, nat, .. } = account;
        let network = || account.network(name);
        match self {
            Self::Denied(..) => {
                iam.delete_role_policy()
                    .role_name(CONTROL_PLANE)
                    .policy_name(name)
                    .send()
                    .await
                    .unwrap();
            }
            Self::NoRoute => {
                let route = ec2
                    .create_route()
                    .route_table_id(&network().table)
                    .destination_cidr_block(ANYWHERE);
                route.nat_gateway_id(nat).send().await.unwrap();
            }
            Self::DeletedNat | Self::StrandedNat | Self::RouteToInternet => {
                reroute(account, network(), nat).await;
            }
            Self::AclDeniesOut(..) | Self::AclDeniesIn(..) => {
                let entry = ec2
                    .delete_network_acl_entry()
                    .network_acl_id(&network().acl)
                    .rule_number(DENYING_ENTRY);
                entry.egress(matches!(self, Self::AclDeniesOut(..))).send().await.unwrap();
            }
            Self::EgressOnly(port) => swap_egress(account, network(), Some(port), None).await,
            Self::EmptyProfile => {
                iam.add_role_to_instance_profile()
                    .instance_profile_name(name)
                    .role_name(name)
                    .send()
                    .await
                    .unwrap();
            }
            Self::WrongTrust => {
                iam.update_assume_role_policy()
                    .role_name(name)
                    .policy_document(trust("ec2"))
                    .send()
                    .await
                    .unwrap();
            }
        }
    }
}

async fn reroute(account: &PreparedAccount, network: &GroupNetwork, gateway: &str) {
    let route =
        account.ec2.replace_route().route_table_id(&network.table).destination_cidr_block(ANYWHERE);
    let route = if gateway.starts_with("nat-") {
        route.nat_gateway_id(gateway)
    } else {
        route.gateway_id(gateway)
    };
    route.send().await.unwrap();
}

/// Returns the ACL's ID.
async fn deny(
    account: &PreparedAccount,
    network: &GroupNetwork,
    egress: bool,
    range: &str,
    (from, to): (i32, i32),
) -> String {
    let entry = account
        .ec2
        .create_network_acl_entry()
        .network_acl_id(&network.acl)
        .rule_number(DENYING_ENTRY);
    let ports = PortRange::builder().from(from).to(to).build();
    let entry = entry.egress(egress).protocol("6").port_range(ports).cidr_block(range);
    entry.rule_action(RuleAction::Deny).send().await.unwrap();
    network.acl.clone()
}

async fn swap_egress(
    account: &PreparedAccount,
    network: &GroupNetwork,
    old: Option<i32>,
    new: Option<i32>,
) {
    let PreparedAccount { ec2, .. } = account;
    ec2.authorize_security_group_egress()
        .group_id(&network.firewall)
        .ip_permissions(traffic(ANYWHERE, new))
        .send()
        .await
        .unwrap();
    ec2.revoke_security_group_egress()
        .group_id(&network.firewall)
        .ip_permissions(traffic(ANYWHERE, old))
        .send()
        .await
        .unwrap();
}
