//! What a manifest names in the account. The survey reads each of these, and the check judges it.

use kelson_manifest::{
    Cluster, Cni, Dns, Egress, Group, Peer, RequestedRole, RouteTarget, Spanned, Volume,
};

pub fn instance_types(group: &Group) -> &[Spanned<String>] {
    match group.scaling.mixed.as_deref() {
        Some(mixed) if !mixed.types.is_empty() || group.takes_any_type() => &mixed.types,
        _ => std::slice::from_ref(&group.machine.instance_type),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuQuota {
    pub code: &'static str,
    pub families: &'static str,
    pub spot: bool,
}

impl CpuQuota {
    /// The quota that instances of this type count against, if kelson knows it.
    pub fn of(instance_type: &str, spot: bool) -> Option<Self> {
        let family = instance_type.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        let (families, codes) = match family {
            "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => {
                ("standard", ["L-1216C47A", "L-34B43A08"])
            }
            "g" | "gr" | "vt" => ("G and VT", ["L-DB2E81BA", "L-3819A6DF"]),
            "p" => ("P", ["L-417A185B", "L-7212CCBC"]),
            _ => return None,
        };
        Some(Self { code: codes[usize::from(spot)], families, spot })
    }
}

/// The quotas that a group's first instance type counts against, each with the number of machines
/// that do at the group's minimum and maximum size.
pub fn cpu_quotas(group: &Group) -> impl Iterator<Item = (CpuQuota, [u64; 2])> {
    let (least, most) = (*group.min_size, *group.max_size);
    let sizes = [least, most.max(least)].map(u64::from);
    [false, true].into_iter().filter_map(move |spot| {
        let machines = sizes.map(|size| {
            let on_demand = on_demand(group, size);
            if spot { size - on_demand } else { on_demand }
        });
        let quota = CpuQuota::of(instance_types(group).first()?, spot)?;
        (machines[1] > 0).then_some((quota, machines))
    })
}

/// How many of a group's machines are on demand when it has `size`. Auto Scaling rounds that up.
fn on_demand(group: &Group, size: u64) -> u64 {
    let Some(mixed) = group.scaling.mixed.as_deref() else {
        return if group.machine.spot.is_some() { 0 } else { size };
    };
    let base = mixed.on_demand_base.map_or(0, |base| u64::from(*base)).min(size);
    let percentage = mixed.on_demand_above_base.map_or(100, |share| u64::from(*share)).min(100);
    base + ((size - base) * percentage).div_ceil(100)
}

/// Whether the cloud controller writes a route to each Node's pods into the VPC's route table.
pub fn routes_pods(cluster: &Cluster) -> bool {
    cluster.addons.cloud_controller.as_ref().is_some_and(|options| {
        options.flag("configureCloudRoutes").unwrap_or(matches!(*cluster.cni, Cni::Kubenet))
    })
}

/// The ARN of the certificate with which the API's load balancer ends TLS.
pub fn certificate(cluster: &Cluster) -> Option<&Spanned<String>> {
    Some(&cluster.api.load_balancer.as_ref()?.certificate.as_ref()?.arn)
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
            Egress::Managed | Egress::ElasticIp(_) | Egress::PublicIp(_) | Egress::External => None,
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

/// The buckets for the issuer's documents, for access logs and of the file repository.
pub fn buckets(cluster: &Cluster) -> impl Iterator<Item = &Spanned<String>> {
    let logs = cluster.api.load_balancer.iter().flat_map(|balancer| &balancer.access_log);
    cluster
        .iam
        .discovery
        .iter()
        .map(|discovery| &discovery.bucket)
        .chain(logs.map(|log| &log.bucket))
        .chain(&cluster.assets.file_bucket)
}
