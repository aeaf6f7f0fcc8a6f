//! The VPC and its subnets, the ranges of pods and Services, and the way to the API.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use itertools::Itertools;
use serde_json::json;

use super::config::InstallConfig;
use super::overlay::Overlay;
use super::pools::Pools;
use super::subnets::{self, Subnets};
use crate::read::cursor::Cursor;
use crate::{Spanned, codes};

const MACHINES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16);
const PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 128, 0, 0), 14);
const SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 30, 0, 0), 16);
const HOST_PREFIX: u8 = 23;

/// Describes the network, and gives the pools their zones.
pub(super) fn describe(config: &InstallConfig<'_>, pools: &mut Pools<'_>, cluster: &mut Overlay) {
    let networking = config.root.at("networking");
    let entries = networking.at("machineNetwork").items();
    let written = entries.map(|entry| entry.require("cidr", "write the range of the machines"));
    let written = written.chain([networking.at("machineCIDR")]).filter_map(Cursor::ipv4_range);
    let mut ranges = written.unique_by(|range| range.value).collect_vec();

    let Subnets { vpc, declared, for_api } =
        subnets::existing(config, pools).unwrap_or_else(|| {
            if ranges.is_empty() {
                ranges.push(networking.place(MACHINES));
            }
            cluster.set("spec.networkCIDR", ranges[0]);
            cluster.list("spec.additionalNetworkCIDRs", &ranges[1..]);
            subnets::new(config, pools, ranges[0])
        });
    if ranges.is_empty() {
        let known = declared.iter().filter_map(|it| Some(Spanned::new(it.cidr?, it.span)));
        ranges.extend(known);
    }
    cluster.offer("spec.networkID", vpc);
    cluster.list("spec.sshAccess", &ranges);
    cluster.list("spec.subnets", &declared);

    let scheme = config.is_external().map(|it| if it { "Public" } else { "Internal" });
    let balancer = scheme.map(|scheme| json!({"class": "Network", "type": scheme}));
    cluster.set("spec.kubernetesApiAccess", Spanned::new(["0.0.0.0/0"], scheme.span));
    cluster.set("spec.api.loadBalancer", balancer);
    let for_api = for_api.into_iter().map(|name| name.map(|name| json!({"name": name})));
    cluster.list("spec.api.loadBalancer.subnets", &for_api.collect_vec());

    pods_and_services(networking, cluster);
}

fn pods_and_services(networking: Cursor<'_>, cluster: &mut Overlay) {
    let pods = only(networking.at("clusterNetwork").or(networking.at("clusterNetworks")));
    let range = pods.at("cidr").ipv4_range().unwrap_or(pods.place(PODS));
    cluster.set("spec.podCIDR", range);
    cluster.set("spec.nonMasqueradeCIDR", range);
    let number = |field| pods.at(field).integer::<u8>().filter(|number| **number != 0);
    let of_length = number("hostSubnetLength").map(|it| it.map(|bits| 32_u8.saturating_sub(bits)));
    let prefix = number("hostPrefix").or(of_length).unwrap_or(pods.place(HOST_PREFIX));
    cluster.set("spec.kubeControllerManager.nodeCIDRMaskSize", prefix);

    let services = only(networking.at("serviceNetwork")).or(networking.at("serviceCIDR"));
    let range = services.ipv4_range().unwrap_or(services.place(SERVICES));
    cluster.set("spec.serviceClusterIPRange", range);

    let kind = networking.at("networkType").or(networking.at("type"));
    if let Some(theirs @ ("OVNKubernetes" | "OpenShiftSDN")) = kind.str() {
        let reading =
            format_args!("is {theirs}, which comes with OpenShift, and is read as Cilium");
        kind.translated(reading, "write Cilium or Calico");
    }
    let name = if kind.str() == Some("Calico") { "calico" } else { "cilium" };
    cluster.insert("spec.networking", name, kind.place(json!({})));
}

/// The one item of a list of ranges, which may not be there.
fn only(list: Cursor<'_>) -> Cursor<'_> {
    for further in list.items().skip(1) {
        let hint = "kelson builds IPv4 clusters with one range: keep the first";
        further.error(codes::REFUSED, "is a second range", hint);
    }
    list.items().next().unwrap_or(list.at("0"))
}
