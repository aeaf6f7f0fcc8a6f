//! Reads a cluster that another tool has made, as it is.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_autoscaling::types::AutoScalingGroup;
use aws_sdk_ec2::types as ec2_types;
use aws_sdk_elasticloadbalancingv2::types as elb;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use kelson_model::kinds::{AutoscalingGroup, ElasticIp, InterfaceAttachment, NatGateway, Subnet};
use kelson_model::survey::{
    Dependencies, Deployed, DeployedBalancer, DeployedGroup, DeployedMachine, DeployedVolume,
    VolumeQuery,
};
use kelson_model::{Account, Attr, Found, Model, Owner, Ref, Variant};
use kelson_protocol::tags::INSTANCE_GROUP;

use crate::cloud::Cloud;
use crate::drivers::ec2::{filter, tags};
use crate::drivers::targets::Health;
use crate::drivers::{
    balancing, compute, gateways, listeners, network, scaling, storage, targets, templates,
};
use crate::error::{Result, Tolerate};
use crate::observe::{READS_AT_ONCE, Scan};
use crate::{lookups, survey};

pub(crate) const READS: [&str; 17] = [
    "autoscaling:DescribeAutoScalingGroups",
    "ec2:DescribeAddresses",
    "ec2:DescribeImages",
    "ec2:DescribeInstances",
    "ec2:DescribeKeyPairs",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeNatGateways",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:DescribeVolumes",
    "elasticloadbalancing:DescribeListeners",
    "elasticloadbalancing:DescribeLoadBalancerAttributes",
    "elasticloadbalancing:DescribeLoadBalancers",
    "elasticloadbalancing:DescribeTags",
    "elasticloadbalancing:DescribeTargetGroups",
    "elasticloadbalancing:DescribeTargetHealth",
    "iam:GetInstanceProfile",
];

/// One look at such a cluster, which reads no listing of the region twice.
pub struct Observer<'a>(Scan<'a>);

impl Cloud {
    pub fn observer<'a>(&'a self, cluster: &'a str) -> Observer<'a> {
        Observer(Scan::new(self, cluster, None, false))
    }

    /// The targets of the group `arn` that fail its health checks.
    pub async fn unhealthy_targets(&self, arn: &str) -> Result<Vec<String>> {
        let Health(mut states) = Health::of(&crate::call::Cx::reading(self), arn).await?;
        states.retain(|_, state| *state == elb::TargetHealthStateEnum::Unhealthy);
        Ok(states.into_keys().collect())
    }
}

impl Observer<'_> {
    pub async fn deployed(&self, etcd: &VolumeQuery) -> Result<Deployed> {
        let scan = &self.0;
        let (groups, machines, balancers, target_groups, etcd_volumes, subnets, gateways) = futures::try_join!(
            Box::pin(self.groups()),
            Box::pin(self.machines()),
            Box::pin(self.balancers()),
            Box::pin(async { items!(scan, scan.elb.describe_target_groups()) }),
            Box::pin(self.etcd_volumes(etcd)),
            Box::pin(scan.subnets()),
            Box::pin(self.gateways()),
        )?;
        let scaling = || groups.values().map(|group| &group.scaling.resource);
        let listeners = balancers.iter().flat_map(|balancer| &balancer.listeners);
        let named: BTreeSet<_> = (scaling().flat_map(|group| &group.target_groups))
            .chain(listeners.map(|listener| &listener.targets))
            .map(Ref::as_str)
            .chain(scaling().flat_map(AutoscalingGroup::subnets))
            .collect();
        let target_groups = target_groups.iter().filter_map(|group| {
            let arn = group.target_group_arn().filter(|arn| named.contains(arn))?;
            Some((arn.to_owned(), targets::listed(group)))
        });
        let subnets = subnets.iter().filter_map(|subnet| network::read_subnet(scan, subnet));
        let is_its = |it: &Found<Subnet>| it.owner != Owner::Foreign || named.contains(it.id());
        Ok(Deployed {
            target_groups: target_groups.collect(),
            subnets: subnets.filter(is_its).collect(),
            key_pairs: self.key_pairs(&groups).await?,
            groups,
            machines,
            balancers,
            etcd_volumes,
            gateways,
        })
    }

    /// Only the machines and the load balancers.
    pub async fn ways_in(&self) -> Result<Deployed> {
        let (machines, balancers) = futures::try_join!(self.machines(), self.balancers())?;
        Ok(Deployed { machines, balancers, ..Deployed::default() })
    }

    /// What the `model` of the deployed cluster depends on. The inventory has only answers.
    pub async fn account(&self, model: &Model, further: &Dependencies) -> Account {
        let survey = survey::read(&self.0, model, Some(further));
        let (inventory, survey) = futures::join!(lookups::answer(&self.0, model), survey);
        Account { inventory, survey }
    }

    pub async fn etcd_volumes(&self, query: &VolumeQuery) -> Result<Vec<DeployedVolume>> {
        let scan = &self.0;
        let by_tag = query.tag_keys.iter().map(|key| vec![scan.owned(), filter("tag-key", [key])]);
        let by_name = (!query.names.is_empty()).then(|| vec![filter("tag:Name", &query.names)]);
        let listing =
            async |filters| items!(scan, scan.ec2.describe_volumes().set_filters(Some(filters)));
        let volumes = try_join_all(by_tag.chain(by_name).map(listing)).await?.concat();
        let read = |it: &ec2_types::Volume| {
            Some(DeployedVolume {
                volume: scan.ec2_found(it.volume_id()?, storage::read_volume(it)?, it.tags()),
                state: it.state()?.to_string(),
                instance: it.attachments().iter().find_map(|each| each.instance_id.clone()),
            })
        };
        Ok(volumes.iter().unique_by(|it| it.volume_id()).filter_map(read).collect())
    }

    async fn groups(&self) -> Result<BTreeMap<String, DeployedGroup>> {
        let scan = &self.0;
        let listed = scaling::describe(scan, scan.cluster).await?;
        let launched = |group: &AutoScalingGroup| {
            let template = scaling::template_of(group)?;
            // Auto Scaling reads a version that is left out as the default one.
            let version = template.version().unwrap_or("$Default").to_owned();
            Some((template.launch_template_id.clone()?, version))
        };
        let sources: BTreeSet<_> = listed.iter().filter_map(launched).collect();
        let is_latest = |version: &str| version == AutoscalingGroup::TEMPLATE_VERSION;
        let unpinned = sources.iter().filter(|(_, version)| is_latest(version));
        let latest =
            templates::latest_versions(scan, unpinned.map(|(id, _)| id.as_str()).collect()).await?;
        let versions = stream::iter(&sources).map(async |source| {
            let (id, version) = source;
            let data = match latest.get(id).filter(|_| is_latest(version)) {
                Some(data) => Some(data.clone()),
                None => templates::version(scan, id, version).await.or_absent()?.flatten(),
            };
            Ok::<_, crate::Error>((source, data))
        });
        let versions: BTreeMap<_, _> = versions.buffered(READS_AT_ONCE).try_collect().await?;

        let read = |group: &AutoScalingGroup| {
            let scaling = scaling::found(scan, group)?;
            let source = launched(group).unwrap_or_default();
            let data = versions.get(&source).and_then(Option::as_ref);
            let endpoint = data.and_then(|it| it.metadata_options()?.http_endpoint());
            let group = DeployedGroup {
                template: data.map(|data| {
                    let mut template = templates::read(&scaling.name, data);
                    if let InterfaceAttachment::Own { groups, .. } = &mut template.network {
                        groups.extend(data.security_group_ids().iter().map(Ref::new));
                    }
                    template
                }),
                lacks_metadata: endpoint.is_some_and(|state| state.as_str() == "disabled"),
                version: source.1,
                scaling,
            };
            Some((group.scaling.tags.get(INSTANCE_GROUP)?.clone(), group))
        };
        Ok(listed.iter().filter_map(read).collect())
    }

    async fn machines(&self) -> Result<Vec<DeployedMachine>> {
        let read = |it: ec2_types::Instance| {
            matches!(it.state()?.name()?.as_str(), "pending" | "running").then_some(())?;
            Some(DeployedMachine {
                group: tags(it.tags()).remove(INSTANCE_GROUP)?,
                id: it.instance_id?,
                addresses: it.private_ip_address.into_iter().chain(it.public_ip_address).collect(),
            })
        };
        let instances = compute::instances(&self.0, self.0.cluster).await?;
        Ok(instances.into_iter().filter_map(read).collect())
    }

    /// A load balancer that has replaced another has another name, which starts as the first did.
    async fn balancers(&self) -> Result<Vec<DeployedBalancer>> {
        let scan = &self.0;
        let mut all = items!(scan, scan.elb.describe_load_balancers())?;
        all.retain(|it| {
            let prefix = it.load_balancer_name().and_then(|name| name.split('-').next());
            matches!(prefix, Some("api" | "bastion"))
                && it.r#type() == Some(&elb::LoadBalancerTypeEnum::Network)
        });
        let arns: Vec<_> = all.iter().filter_map(elb::LoadBalancer::load_balancer_arn).collect();
        let mut tagged = balancing::tags_of(scan, &arns).await?;
        let own = all.iter().filter_map(|it| {
            let tags = tagged.remove(it.load_balancer_arn()?)?;
            (scan.owner(&tags) != Owner::Foreign).then_some((it, tags))
        });
        try_join_all(own.map(|(it, tags)| self.balancer(it, tags))).await
    }

    async fn balancer(
        &self,
        listed: &elb::LoadBalancer,
        tags: kelson_model::Tags,
    ) -> Result<DeployedBalancer> {
        let scan = &self.0;
        let found = balancing::read_balancer(scan, listed, tags)?;
        let id = found.attr(Attr::Arn).split_once(":loadbalancer/").unwrap_or_default().1;
        let interfaces = (scan.ec2.describe_network_interfaces())
            .filters(filter("description", [format!("ELB {id}")]));
        let (balancer, listeners, interfaces) = futures::try_join!(
            balancing::with_attributes(scan, found.clone()),
            listeners::listeners_of(scan, &found),
            async { items!(scan, interfaces) },
        )?;
        let addresses = (interfaces.into_iter())
            .filter_map(|it| Some((it.private_ip_address?.parse().ok()?, it.subnet_id?)));
        Ok(DeployedBalancer {
            balancer,
            listeners: listeners.into_iter().map(|found| found.resource).collect(),
            addresses: addresses.collect(),
        })
    }

    async fn gateways(&self) -> Result<Vec<Found>> {
        let scan = &self.0;
        let (nat_gateways, addresses) = futures::try_join!(scan.nat_gateways(), scan.addresses())?;
        let nat_gateways = nat_gateways.iter().filter_map(|it| gateways::read_nat(scan, it));
        let addresses = addresses.iter().filter_map(|it| gateways::read_address(scan, it));
        let all = (nat_gateways.map(|it: Found<NatGateway>| it.with(it.resource.clone().wrap())))
            .chain(addresses.map(|it| it.with(ElasticIp.wrap())));
        Ok(all.filter(|found| found.owner != Owner::Foreign).collect())
    }

    async fn key_pairs(
        &self,
        groups: &BTreeMap<String, DeployedGroup>,
    ) -> Result<BTreeSet<String>> {
        let named = groups.values().filter_map(|group| group.template.as_ref()?.key_name.as_ref());
        let named: BTreeSet<_> = named.collect();
        if named.is_empty() {
            return Ok(BTreeSet::new());
        }
        let request = self.0.ec2.describe_key_pairs().filters(filter("key-name", named));
        let pairs = call!(self.0, request)?.key_pairs.into_iter().flatten();
        Ok(pairs.filter_map(|pair| pair.key_name).collect())
    }
}
