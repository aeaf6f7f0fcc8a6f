//! A topology's filters and public addresses, as the router's nftables rules.
//!
//! Each hurdle is a base chain of its own, so a packet passes only if none of them drops it. They
//! run between the two address translations, and therefore see private addresses.

use itertools::Itertools;

use super::topology::{AclRule, Interface, Protocol, Topology, Traffic};
use super::{ENDPOINT, INTERNET, link_name};

/// The script that replaces all of the router's rules.
pub(super) fn ruleset(topology: &Topology) -> String {
    let forward = "filter hook forward priority filter";
    let chains = [
        chain("addresses", forward, address_checks(topology)),
        chain("interface_out", forward, firewall(topology, Direction::Out)),
        chain("subnet_out", forward, access_lists(topology, Direction::Out)),
        chain("subnet_in", forward, access_lists(topology, Direction::In)),
        chain("interface_in", forward, firewall(topology, Direction::In)),
        chain(
            "to_private",
            "nat hook prerouting priority dstnat",
            translations(topology, Direction::In),
        ),
        chain(
            "to_public",
            "nat hook postrouting priority srcnat",
            translations(topology, Direction::Out),
        ),
    ];
    format!("flush ruleset\ntable ip fabric {{\n{}}}\n", chains.concat())
}

/// The script that makes a namespace a NAT gateway.
pub(super) fn nat_gateway() -> String {
    let rules = vec!["masquerade".to_owned()];
    format!(
        "table ip gateway {{\n{}}}\n",
        chain("nat", "nat hook postrouting priority srcnat", rules)
    )
}

fn chain(name: &str, hook: &str, rules: Vec<String>) -> String {
    let lines = [format!("type {hook};")].into_iter().chain(rules).join("\n    ");
    format!("  chain {name}_chain {{\n    {lines}\n  }}\n")
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

impl Direction {
    /// The router's link on our side of the packet's path, and the one on the peer's.
    fn links(self) -> (&'static str, &'static str) {
        match self {
            Self::In => ("oifname", "iifname"),
            Self::Out => ("iifname", "oifname"),
        }
    }

    fn matches(self, traffic: &Traffic) -> String {
        let peer = match self {
            Self::In => "saddr",
            Self::Out => "daddr",
        };
        let protocol = match &traffic.protocol {
            Protocol::All => String::new(),
            Protocol::Tcp(ports) => {
                format!(" tcp dport >= {} tcp dport <= {}", ports.start(), ports.end())
            }
            Protocol::Udp(ports) => {
                format!(" udp dport >= {} udp dport <= {}", ports.start(), ports.end())
            }
            Protocol::Number(number) => format!(" ip protocol {number}"),
        };
        format!("ip {peer} {}{protocol}", traffic.peer.trunc())
    }
}

fn link(interface: &Interface) -> String {
    format!("\"{}\"", link_name(interface.address))
}

/// Rules that hold each interface to its addresses, and let an endpoint only answer.
fn address_checks(topology: &Topology) -> Vec<String> {
    let internet = INTERNET.name;
    let mut rules = vec![format!("iifname \"{}\" ct state new drop", ENDPOINT.name)];
    for interface in topology.interfaces.values() {
        let (link, address) = (link(interface), interface.address);
        if !interface.forwards {
            rules.push(format!("iifname {link} ip saddr != {address} drop"));
            rules.push(format!("oifname {link} ip daddr != {address} drop"));
        }
        if interface.public_address.is_some() {
            rules.push(format!("iifname {link} ip saddr {address} oifname \"{internet}\" accept"));
        }
    }
    rules.push(format!("oifname \"{internet}\" drop"));
    rules
}

fn firewall(topology: &Topology, direction: Direction) -> Vec<String> {
    let (ours, _) = direction.links();
    let mut rules = vec!["ct state established,related accept".to_owned()];
    for interface in topology.interfaces.values() {
        let scope = format!("{ours} {}", link(interface));
        let allowed = match direction {
            Direction::In => &interface.ingress,
            Direction::Out => &interface.egress,
        };
        rules.extend(
            allowed.iter().map(|traffic| format!("{scope} {} accept", direction.matches(traffic))),
        );
        rules.push(format!("{scope} drop"));
    }
    rules
}

/// The subnets' access lists: stateless, and only for packets that cross a subnet's border.
fn access_lists(topology: &Topology, direction: Direction) -> Vec<String> {
    let (ours, theirs) = direction.links();
    let mut rules = Vec::new();
    for (id, subnet) in &topology.subnets {
        let interfaces = topology.interfaces.values().filter(|interface| &interface.subnet == id);
        let links = interfaces.map(link).join(", ");
        if links.is_empty() {
            continue;
        }
        let scope = format!("{ours} {{ {links} }} {theirs} != {{ {links} }}");
        let entries = match direction {
            Direction::In => &subnet.inbound,
            Direction::Out => &subnet.outbound,
        };
        for AclRule { allow, traffic } in entries {
            let verdict = if *allow { "accept" } else { "drop" };
            rules.push(format!("{scope} {} {verdict}", direction.matches(traffic)));
        }
        rules.push(format!("{scope} drop"));
    }
    rules
}

fn translations(topology: &Topology, direction: Direction) -> Vec<String> {
    let internet = INTERNET.name;
    let translate = |interface: &Interface| {
        let (private, public) = (interface.address, interface.public_address?);
        Some(match direction {
            Direction::In => format!("iifname \"{internet}\" ip daddr {public} dnat to {private}"),
            Direction::Out => format!("oifname \"{internet}\" ip saddr {private} snat to {public}"),
        })
    };
    topology.interfaces.values().filter_map(translate).collect()
}
