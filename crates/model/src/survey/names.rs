//! What a manifest names in the account. The survey reads each of these, and the check judges it.

use kelson_manifest::{
    Cluster, Dns, Egress, Group, Peer, RequestedRole, RouteTarget, Spanned, Volume,
};

pub fn instance_types(group: &Group) -> &[Spanned<String>] {
    match group.scaling.mixed.as_deref() {
        Some(mixed) if !mixed.types.is_empty() => &mixed.types,
        _ => std::slice::from_ref(&group.machine.instance_type),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuQuota {
    pub code: &'static str,
    pub families: &'static str,
    pub spot: bool,
}

/// The quota that all of a group's machines count against, if kelson knows it.
pub fn cpu_quota(group: &Group) -> Option<CpuQuota> {
    let spot = match group.scaling.mixed.as_deref() {
        None => group.machine.spot.is_some(),
        Some(mixed) => {
            match [mixed.on_demand_base, mixed.on_demand_above_base].map(|it| it.map(|it| *it)) {
                [_, None | Some(100..)] => false,
                [None | Some(0), Some(0)] => true,
                _ => return None,
            }
        }
    };
    let family = instance_types(group).first()?.split(|c: char| !c.is_ascii_alphabetic()).next()?;
    let (families, codes) = match family {
        "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => {
            ("standard", ["L-1216C47A", "L-34B43A08"])
        }
        "g" | "gr" | "vt" => ("G and VT", ["L-DB2E81BA", "L-3819A6DF"]),
        "p" => ("P", ["L-417A185B", "L-7212CCBC"]),
        _ => return None,
    };
    Some(CpuQuota { code: codes[usize::from(spot)], families, spot })
}

pub fn volumes_of(group: &Group) -> impl Iterator<Item = &Volume> {
    let extra = group.machine.volumes.iter().map(|extra| &extra.volume);
    std::iter::once(&group.machine.root_volume).chain(extra)
}

pub fn volumes(cluster: &Cluster) -> impl Iterator<Item = &Volume> {
    let etcd = cluster.etcd.iter().flat_map(|etcd| &etcd.members).map(|member| &member.volume);
    cluster.groups.iter().flat_map(volumes_of).chain(etcd)
}

pub fn security_groups(cluster: &Cluster) -> impl Iterator<Item = &Spanned<String>> {
    let machines = cluster
        .groups
        .iter()
        .flat_map(|g| g.security_group.iter().chain(&g.additional_security_groups));
    let api = cluster
        .api
        .load_balancer
        .iter()
        .flat_map(|b| b.security_group.iter().chain(&b.additional_security_groups));
    machines
        .chain(api)
        .chain(cluster.bastion.iter().flat_map(|bastion| &bastion.additional_security_groups))
}

/// The IDs of the existing next hops that routes are to lead to.
pub fn route_targets(cluster: &Cluster) -> impl Iterator<Item = Spanned<&str>> {
    cluster.network.subnets.iter().flat_map(|subnet| {
        let default = match &*subnet.egress {
            Egress::NatGateway(id) | Egress::Instance(id) | Egress::TransitGateway(id) => Some(id),
            Egress::Managed | Egress::ElasticIp(_) | Egress::External => None,
        };
        let additional = subnet.routes.iter().map(|route| {
            let (RouteTarget::Peering(id)
            | RouteTarget::Instance(id)
            | RouteTarget::NatGateway(id)
            | RouteTarget::TransitGateway(id)
            | RouteTarget::InternetGateway(id)) = &*route.target;
            Spanned::new(id.as_str(), route.target.span)
        });
        default
            .map(|id| Spanned::new(id.as_str(), subnet.egress.span))
            .into_iter()
            .chain(additional)
    })
}

/// The IDs of the subnets, security groups and NAT gateways that have to be in the cluster's VPC.
pub fn in_vpc(cluster: &Cluster) -> impl Iterator<Item = Spanned<&str>> {
    let subnets = cluster.network.subnets.iter().filter_map(|subnet| subnet.id());
    let ids = subnets.chain(security_groups(cluster)).map(|id| Spanned::new(id.as_str(), id.span));
    ids.chain(route_targets(cluster).filter(|id| id.starts_with("nat-")))
}

pub fn prefix_lists(cluster: &Cluster) -> impl Iterator<Item = Spanned<&str>> {
    let peers =
        cluster.api.access.iter().chain(&cluster.access.ssh).chain(&cluster.access.node_ports);
    peers.filter_map(|peer| match &peer.value {
        Peer::PrefixList(id) => Some(Spanned::new(id.as_str(), peer.span)),
        Peer::Cidr(_) => None,
    })
}

/// The names that get a DNS record, in lower case and without a final dot.
pub fn records(cluster: &Cluster) -> impl Iterator<Item = Spanned<String>> {
    let bastion = cluster.bastion.iter().flat_map(|bastion| &bastion.public_name);
    let names = std::iter::once(&cluster.api.public_name).chain(bastion);
    let published = names.filter(|_| matches!(*cluster.dns, Dns::Zone { .. }));
    published.map(|name| Spanned::new(name.trim_end_matches('.').to_lowercase(), name.span))
}

pub fn policies(cluster: &Cluster) -> impl Iterator<Item = &Spanned<String>> {
    let iam = &cluster.iam;
    let of_service_accounts = iam.service_accounts.iter().flat_map(|account| &account.policy_arns);
    iam.permissions_boundary
        .iter()
        .chain(iam.external_policies.values().flatten())
        .chain(of_service_accounts)
}

/// The ARNs of the existing roles that service accounts are to assume.
pub fn roles(cluster: &Cluster) -> impl Iterator<Item = &Spanned<String>> {
    let requested =
        cluster.iam.credentials_requests.iter().filter_map(|request| match &request.role {
            RequestedRole::Existing(arn) => Some(arn),
            RequestedRole::Owned(_) => None,
        });
    cluster.iam.existing_roles.values().chain(requested)
}

/// The buckets for the issuer's documents and for access logs.
pub fn buckets(cluster: &Cluster) -> impl Iterator<Item = &Spanned<String>> {
    let logs = cluster.api.load_balancer.iter().flat_map(|balancer| &balancer.access_log);
    cluster
        .iam
        .discovery
        .iter()
        .map(|discovery| &discovery.bucket)
        .chain(logs.map(|log| &log.bucket))
}
