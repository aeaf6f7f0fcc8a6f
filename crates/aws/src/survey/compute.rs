//! Reads the region's zones, instance types, addresses and quotas.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types as ec2;
use futures::future::join_all;
use itertools::Itertools;
use kelson_manifest::{Cluster, SshKey};
use kelson_model::kinds::ElasticIp;
use kelson_model::survey::{Address, Compute, InstanceType, Lookups, Quotas, Seen, Vpc, names};

use super::network::list;
use super::{Surveyor, count, filter, sorted_out, tags, text};

/// Service Quotas' service and code for each quota.
const VPCS: (&str, &str) = ("vpc", "L-F678F1CE");
const GROUPS_PER_INTERFACE: (&str, &str) = ("vpc", "L-2AFB9258");
const ROUTES_PER_TABLE: (&str, &str) = ("vpc", "L-93826ACB");
const RULES_PER_GROUP: (&str, &str) = ("vpc", "L-0EA8095F");

pub(super) const OF_QUOTAS: [&str; 2] =
    ["ec2:DescribeAccountAttributes", "servicequotas:GetServiceQuota"];

pub(super) fn actions(_: &Cluster) -> Vec<&'static str> {
    let of_region = [
        "ec2:DescribeAddresses",
        "ec2:DescribeAvailabilityZones",
        "ec2:DescribeInstanceTypeOfferings",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeKeyPairs",
    ];
    [&of_region[..], &OF_QUOTAS].concat()
}

impl Surveyor<'_> {
    pub(super) async fn compute(&self) -> Compute {
        let groups = &self.cluster.groups;
        let names: BTreeSet<_> =
            groups.iter().flat_map(names::instance_types).map(|name| name.as_str()).collect();
        let (zones, types, offerings, key_pair, addresses, nat_gateways, quotas) = tokio::join!(
            self.availability_zones(),
            self.instance_types(&names),
            self.offerings(&names),
            self.key_pair(),
            self.addresses(),
            self.nat_gateways_by_zone(),
            self.quotas(),
        );
        Compute {
            zones,
            types,
            offerings,
            key_pair,
            addresses,
            nat_gateways,
            quotas,
            ..Compute::default()
        }
    }

    async fn availability_zones(&self) -> Seen<Vec<String>> {
        let answer = self
            .ask("ec2:DescribeAvailabilityZones", self.ec2.describe_availability_zones().send());
        answer.await.map(|answer| {
            answer.availability_zones().iter().map(|zone| text(zone.zone_name())).collect()
        })
    }

    pub(super) async fn instance_types(&self, names: &BTreeSet<&str>) -> Lookups<InstanceType> {
        let listing = list!(
            self,
            "ec2:DescribeInstanceTypes",
            describe_instance_types,
            filters(filter("instance-type", names.iter().copied()))
        );
        sorted_out(names, &listing.await, |info, name| {
            (info.instance_type()?.as_str() == name).then(|| instance_type(info))
        })
    }

    async fn offerings(&self, names: &BTreeSet<&str>) -> Lookups<Vec<String>> {
        let call = self
            .ec2
            .describe_instance_type_offerings()
            .filters(filter("instance-type", names.iter().copied()));
        let pages = call.location_type(ec2::LocationType::AvailabilityZone).into_paginator();
        let listing =
            self.ask("ec2:DescribeInstanceTypeOfferings", pages.items().send().try_collect()).await;
        let zones = |all: &Vec<ec2::InstanceTypeOffering>, name: &str| {
            let offers = all
                .iter()
                .filter(|offer| offer.instance_type().is_some_and(|kind| kind.as_str() == name));
            offers.map(|offer| text(offer.location())).collect()
        };
        names
            .iter()
            .map(|name| ((*name).to_owned(), listing.as_ref().map(|all| zones(all, name))))
            .collect()
    }

    async fn key_pair(&self) -> Seen<()> {
        let Some(SshKey::Existing(name)) = self.cluster.ssh_key.as_deref() else {
            return Seen::Unseen;
        };
        self.ask("ec2:DescribeKeyPairs", self.ec2.describe_key_pairs().key_names(name).send())
            .await
            .map(drop)
    }

    async fn addresses(&self) -> Seen<Vec<Address>> {
        let address = |address: &ec2::Address| Address {
            id: text(address.allocation_id()),
            public_ip: text(address.public_ip()),
            interface: address.network_interface_id.clone().filter(|id| !id.is_empty()),
            counted: address.public_ipv4_pool().is_none_or(|pool| pool == "amazon")
                && address.service_managed().is_none(),
            tags: tags(address.tags()),
        };
        let answer = self.ask("ec2:DescribeAddresses", self.scan.addresses()).await;
        answer.map(|all| all.iter().map(address).collect())
    }

    /// The inventory makes both reads too, and reports it if they fail.
    async fn nat_gateways_by_zone(&self) -> BTreeMap<String, usize> {
        use ec2::NatGatewayState::{Available, Pending};

        let (gateways, subnets) = tokio::join!(self.scan.nat_gateways(), self.scan.subnets());
        let (gateways, subnets) = (gateways.unwrap_or_default(), subnets.unwrap_or_default());
        let live = gateways.iter().filter(|it| matches!(it.state(), Some(Available | Pending)));
        let zones = live.filter_map(|gateway| {
            subnets.iter().find(|it| it.subnet_id == gateway.subnet_id)?.availability_zone.clone()
        });
        zones.counts().into_iter().collect()
    }

    /// Reads the quotas on rules and routes only for a manifest that can come near their defaults.
    async fn quotas(&self) -> Quotas {
        let Cluster { groups, api, access, .. } = self.cluster;
        let many_groups = groups.iter().any(|group| group.additional_security_groups.len() > 3);
        let many_rules = api.access.len() + access.ssh.len() + access.node_ports.len() > 10
            || names::prefix_lists(self.cluster).next().is_some();
        let many_routes = names::routes_pods(self.cluster)
            || self.cluster.network.subnets.iter().map(|it| it.routes.len()).sum::<usize>() > 40;
        let (
            addresses,
            cpus,
            routes_per_table,
            groups_per_interface,
            rules_per_group,
            policies_per_role,
        ) = tokio::join!(
            self.address_quota(),
            self.cpu_quotas(),
            self.quota(ROUTES_PER_TABLE, many_routes),
            self.quota(GROUPS_PER_INTERFACE, many_groups),
            self.quota(RULES_PER_GROUP, many_rules),
            self.policy_quota(),
        );
        Quotas {
            addresses,
            vpcs: None,
            cpus,
            nat_gateways_per_zone: None,
            routes_per_table,
            groups_per_interface,
            rules_per_group,
            policies_per_role,
        }
    }

    async fn cpu_quotas(&self) -> BTreeMap<&'static str, usize> {
        let quotas = self.cluster.groups.iter().flat_map(names::cpu_quotas);
        let quotas: BTreeSet<_> = quotas.map(|(quota, _)| quota).collect();
        let reads = quotas
            .into_iter()
            .map(async |it| Some((it.code, self.quota(("ec2", it.code), true).await?)));
        join_all(reads).await.into_iter().flatten().collect()
    }

    pub(super) async fn vpc_quota(&self, vpc: &Seen<Vpc>) -> Option<usize> {
        self.quota(VPCS, vpc.is_absent()).await
    }

    async fn address_quota(&self) -> Option<usize> {
        let own = self.scan.own::<ElasticIp>().await.ok()?;
        let mut wanted = self.scan.wanted::<ElasticIp>();
        if wanted.all(|(key, _)| own.iter().any(|found| found.name == key.name)) {
            return None;
        }
        let answer = self
            .ask("ec2:DescribeAccountAttributes", self.ec2.describe_account_attributes().send())
            .await;
        let all = answer.found()?.account_attributes();
        let quota = all
            .iter()
            .find(|attribute| attribute.attribute_name() == Some("vpc-max-elastic-ips"))?;
        quota.attribute_values().first()?.attribute_value()?.parse().ok()
    }

    pub(super) async fn quota(&self, (service, code): (&str, &str), needed: bool) -> Option<usize> {
        if !needed || self.deployed.is_some() {
            return None;
        }
        let client = client!(aws_sdk_servicequotas, &self.config);
        let call = client.get_service_quota().service_code(service).quota_code(code).send();
        let value =
            self.ask("servicequotas:GetServiceQuota", call).await.found()?.quota()?.value()?;
        format!("{value:.0}").parse().ok()
    }
}

fn instance_type(info: &ec2::InstanceTypeInfo) -> InstanceType {
    let architectures =
        info.processor_info().map(ec2::ProcessorInfo::supported_architectures).unwrap_or_default();
    let network = info.network_info();
    let optimized = info.ebs_info().and_then(ec2::EbsInfo::ebs_optimized_support);
    InstanceType {
        architectures: architectures.iter().map(|name| name.as_str().to_owned()).collect(),
        cpus: count(info.v_cpu_info().and_then(ec2::VCpuInfo::default_v_cpus)),
        memory: info
            .memory_info()
            .and_then(|memory| memory.size_in_mib()?.try_into().ok())
            .unwrap_or_default(),
        spot: info.supported_usage_classes().contains(&ec2::UsageClassType::Spot),
        burstable: info.burstable_performance_supported() == Some(true),
        ebs_optimizable: optimized != Some(&ec2::EbsOptimizedSupport::Unsupported),
        needs_ena: network.and_then(ec2::NetworkInfo::ena_support)
            == Some(&ec2::EnaSupport::Required),
        instance_store_disks: (info.instance_storage_info().iter())
            .flat_map(|store| store.disks())
            .map(|disks| count(disks.count()))
            .sum(),
        interfaces: count(network.and_then(ec2::NetworkInfo::maximum_network_interfaces)),
        addresses_per_interface: count(
            network.and_then(ec2::NetworkInfo::ipv4_addresses_per_interface),
        ),
    }
}
