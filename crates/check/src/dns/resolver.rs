//! The VPC's resolver: its attributes and its DHCP options.

use std::net::Ipv4Addr;

use kelson_manifest::{Dns, Span, Vpc};
use kelson_model::kinds::DhcpOptions;
use kelson_model::survey::{Seen, Traffic};

use crate::codes::RESOLVER;
use crate::network::{Host, Remote};
use crate::outcome::{Outcome, Outcomes, error_if};
use crate::report::Verdict;
use crate::world::World;

fn vpc_span(world: &World<'_>) -> Option<Span> {
    if let Vpc::Existing { id, .. } = &world.cluster.network.vpc { Some(id.span) } else { None }
}

pub(crate) fn resolves(world: &World<'_>, host: Option<&Host<'_>>) -> Outcome {
    let (network, vpc) = (&world.network, &world.network.id);
    let amazons =
        || match network.dns_support {
            Seen::Found(true) => Outcome::holds("Amazon's resolver answers in the VPC"),
            Seen::Found(false) => Outcome::fails(format!(
                "VPC {vpc} has DNS resolution (enableDnsSupport) switched off"
            ))
            .blame(
                RESOLVER,
                "enableDnsSupport",
                format!("run `aws ec2 modify-vpc-attribute --vpc-id {vpc} --enable-dns-support`"),
            ),
            _ => Outcome::unseen("the VPC's DNS support"),
        };
    let options = match &network.dhcp {
        Seen::Unseen if network.dns_support != Seen::Found(false) => {
            return Outcome::unseen("the VPC's DHCP options");
        }
        Seen::Unseen | Seen::Absent => return amazons().at(vpc_span(world)),
        Seen::Found(options) => options,
    };
    let id = &options.id;
    let hint = format!(
        "see that they resolve AWS's names and the registries', or give the VPC DHCP options with {}",
        DhcpOptions::RESOLVER
    );
    let servers = options.name_servers.iter().map(|server| match server.parse::<Ipv4Addr>() {
        Ok(address) if !address.is_link_local() && Some(address) != network.resolver() => {
            let path =
                host.map(|host| network.to(host, Remote::Address(address), &Traffic::udp(53)));
            let named = format!("DHCP options {id} of {vpc} name the DNS server {address}");
            match path.filter(|path| path.verdict == Verdict::Fails) {
                Some(path) => {
                    Outcome::fails(format!("{named}, which is unreachable: {}", path.why))
                }
                None => Outcome::unknown(format!("{named}, which kelson cannot ask")),
            }
            .blame(RESOLVER, id, &hint)
        }
        _ => amazons(),
    });
    let none = || {
        Outcome::unknown(format!(
            "DHCP options {id} of {vpc} name no DNS server (domain-name-servers)"
        ))
        .blame(RESOLVER, id, &hint)
    };
    // A resolver that does not answer is passed over for the next.
    servers.min_by_key(|outcome| outcome.verdict).unwrap_or_else(none).at(vpc_span(world))
}

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let (network, vpc) = (&world.network, &world.network.id);
    let Some(span) = vpc_span(world) else { return };
    let private_zone = matches!(*world.cluster.dns, Dns::Zone { private: true, .. })
        || world.cluster.private_zone.is_some();
    if network.dns_hostnames == Seen::Found(false) {
        let loss = if private_zone {
            "the cluster's private hosted zone does"
        } else {
            "private hosted zones and endpoints' names do"
        };
        let message = format!(
            "VPC {vpc} has DNS hostnames (enableDnsHostnames) switched off, so {loss} not resolve in it"
        );
        let hint =
            format!("run `aws ec2 modify-vpc-attribute --vpc-id {vpc} --enable-dns-hostnames`");
        out.add(error_if(private_zone), RESOLVER, span, message, hint);
    }
    if private_zone && network.dns_support == Seen::Found(false) && network.dhcp.found().is_some() {
        let message = format!(
            "VPC {vpc} has enableDnsSupport switched off, so the cluster's private hosted zone does not resolve in it"
        );
        out.error(
            RESOLVER,
            span,
            message,
            format!("run `aws ec2 modify-vpc-attribute --vpc-id {vpc} --enable-dns-support`"),
        );
    }
    let usual = world.partition().instance_domain(&world.cluster.region);
    if let Some(options) =
        network.dhcp.found().filter(|options| options.domains.iter().any(|domain| *domain != usual))
    {
        let message = format!(
            "DHCP options {} of {vpc} have the domain-name {}, not {usual}: machines' host names will not match EC2's, and pods search that domain first",
            options.id,
            options.domains.join(" "),
        );
        out.warn(RESOLVER, span, message, "Nodes are named by instance ID and join all the same; see that the domain has no wildcard record");
    }
}
