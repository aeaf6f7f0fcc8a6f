//! Counts what resources use of each product.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kelson_manifest::Cluster;
use kelson_protocol::tags;

use super::Product;
use crate::account::{Found, Inventory, Owner};
use crate::karpenter::{Launched, NodePool};
use crate::kind::{Key, Tags};
use crate::kinds::{
    AutoscalingGroup, Disk, InstanceTypes, InterfaceAttachment, LaunchTemplate, Resource, Variant,
    WarmPool,
};
use crate::model::Model;
use crate::plan::Plan;

/// What every gp3 volume has at no charge.
const GP3_IOPS: i64 = 3000;
const GP3_THROUGHPUT: i64 = 125;
/// How many of a volume's IOPS each of io2's lower tiers takes.
const IO2_TIER: i64 = 32_000;

/// How many machines each instance group aims for. One that is missing has its minimum.
pub type Sizes = BTreeMap<String, u32>;

/// How much of each product each group or resource uses. No quantity is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub(super) BTreeMap<Product, BTreeMap<String, i64>>);

/// A resource, whether it is wanted or was found.
#[derive(Clone, Copy)]
struct Part<'a> {
    name: &'a str,
    resource: &'a Resource,
    tags: &'a Tags,
}

impl Usage {
    pub fn of(model: &Model, sizes: &Sizes) -> Self {
        let parts = model.resources.iter().map(|(key, it)| Part::new(key, &it.resource, &it.tags));
        Self::of_parts(&model.cluster, &parts.collect_vec(), sizes)
    }

    /// What `plan` adds to the usage of `inventory`, and takes from it.
    pub fn of_plan(cluster: &Cluster, inventory: &Inventory, plan: &Plan, sizes: &Sizes) -> Self {
        let own = || inventory.found.iter().filter(|found| found.owner == Owner::Kelson);
        let changed = plan.changes.iter().filter_map(|change| change.found.as_ref());
        let changed: BTreeSet<_> = changed.map(|it| (it.resource.kind(), it.id())).collect();
        let kept = own().filter(|it| !changed.contains(&(it.resource.kind(), it.id())));
        let wanted = plan.changes.iter().filter_map(|change| {
            change.wanted.as_ref().map(|it| Part::new(&change.key, &it.resource, &it.tags))
        });
        let before = Self::of_parts(cluster, &own().map(Part::from).collect_vec(), sizes);
        let after = kept.map(Part::from).chain(wanted).collect_vec();
        Self::of_parts(cluster, &after, sizes).less(before)
    }

    #[must_use]
    pub fn less(mut self, other: Self) -> Self {
        for (product, users) in other.0 {
            for (user, count) in users {
                self.add(product.clone(), &user, -count);
            }
        }
        self.0.retain(|_, users| users.values().sum::<i64>() != 0);
        self
    }

    pub fn products(&self) -> impl Iterator<Item = &Product> {
        self.0.keys()
    }

    fn of_parts(cluster: &Cluster, parts: &[Part<'_>], sizes: &Sizes) -> Self {
        let templates: BTreeMap<_, _> = (parts.iter())
            .filter_map(|part| Some((part.name, LaunchTemplate::within(part.resource)?)))
            .collect();
        let (mut usage, suffix) = (Self::default(), format!(".{}", cluster.name));
        for Part { name, resource, tags } in parts {
            let short = name.strip_suffix(&suffix).unwrap_or(name);
            match resource {
                Resource::AutoscalingGroup(group) => {
                    let user = tags.get(tags::INSTANCE_GROUP).map_or(short, String::as_str);
                    // The bootstrap machine lasts some minutes.
                    if let Some(template) = templates.get(name)
                        && !(*cluster.temporary_bootstrap && user == Cluster::BOOTSTRAP_GROUP)
                    {
                        let size = sizes.get(user).copied().map_or(0, i64::from);
                        let size = size.min(group.max.into()).max(group.min.into());
                        usage.add_machines(cluster, user, group, template, size);
                    }
                }
                Resource::Object(_) if let Some(pool) = NodePool::within(resource) => {
                    let size = sizes.get(&pool.name).copied().or(pool.replicas).unwrap_or(0);
                    usage.add_pool(cluster, &pool, size.into());
                }
                Resource::Volume(volume) => usage.add_disks(&volume.disk, "etcd", 1),
                Resource::NatGateway(_) => usage.add(Product::NatGateway, short, 1),
                Resource::ElasticIp(_) => usage.add(Product::PublicAddress, short, 1),
                Resource::PrivateZone(_) => usage.add(Product::HostedZone, short, 1),
                Resource::LoadBalancer(balancer) => {
                    usage.add(Product::LoadBalancer, short, 1);
                    let public = balancer.subnets.iter().filter(|_| !balancer.internal);
                    for _ in public.filter(|subnet| subnet.address.is_none()) {
                        usage.add(Product::PublicAddress, short, 1);
                    }
                }
                _ => {}
            }
        }
        usage
    }

    fn add_machines(
        &mut self,
        cluster: &Cluster,
        user: &str,
        group: &AutoscalingGroup,
        template: &LaunchTemplate,
        size: i64,
    ) {
        let types = match group.mix.as_ref().map(|mix| &mix.choices) {
            Some(InstanceTypes::Requirements { .. }) => &[],
            Some(InstanceTypes::Types(types)) if !types.is_empty() => &types[..],
            _ => std::slice::from_ref(&template.instance_type),
        };
        let spot = match &group.mix {
            // Auto Scaling rounds in favour of the machines on demand.
            Some(mix) => {
                let above_base = (size - i64::from(mix.on_demand_base)).max(0);
                above_base * i64::from(100 - mix.on_demand_percentage) / 100
            }
            None => size * i64::from(template.spot.is_some()),
        };
        self.add_instances(user, template, (types, zones(cluster, user)), [size - spot, spot]);
        // A machine in a warm pool is stopped, so only its disks are charged for.
        let warm = group.warm_pool.map_or(0, |WarmPool { min, max_prepared }| {
            (i64::from(max_prepared.unwrap_or(group.max)) - size).max(min.into())
        });
        template.devices.iter().for_each(|it| self.add_disks(&it.disk, user, warm));
    }

    /// Machines that Karpenter has yet to choose. It takes Spot where it may.
    fn add_pool(&mut self, cluster: &Cluster, pool: &NodePool, size: i64) {
        let choice = (pool.instance_types(), zones(cluster, &pool.name));
        let counts = if pool.takes(true) { [0, size] } else { [size, 0] };
        self.add_instances(&pool.name, &pool.template, choice, counts);
    }

    /// Adds a machine of `pool` as Karpenter has chosen it.
    pub fn add_launched(&mut self, pool: &NodePool, machine: &Launched) {
        let choice = (std::slice::from_ref(&machine.instance_type), [machine.zone.clone()].into());
        let counts = [!machine.is_spot, machine.is_spot].map(i64::from);
        self.add_instances(&pool.name, &pool.template, choice, counts);
    }

    fn add_instances(
        &mut self,
        user: &str,
        template: &LaunchTemplate,
        (types, zones): (&[String], BTreeSet<String>),
        [on_demand, spot]: [i64; 2],
    ) {
        let size = on_demand + spot;
        if let Some(instance_type) = types.first().cloned() {
            let is_dedicated = template.tenancy.as_ref().is_some_and(|it| it != "default");
            self.add(Product::Instance { instance_type, is_dedicated }, user, on_demand);
            self.add(Product::Spot { types: types.iter().cloned().collect(), zones }, user, spot);
        } else {
            self.add(Product::UnnamedInstance, user, size);
        }
        if matches!(template.network, InterfaceAttachment::Own { public_ip: true, .. }) {
            self.add(Product::PublicAddress, user, size);
        }
        template.devices.iter().for_each(|it| self.add_disks(&it.disk, user, size));
    }

    fn add_disks(&mut self, disk: &Disk, user: &str, count: i64) {
        let volume_type = &disk.volume_type;
        let [iops, throughput] = [disk.iops, disk.throughput].map(|it| it.map_or(0, i64::from));
        self.add(Product::Storage(volume_type.clone()), user, i64::from(disk.size) * count);
        let tiers = match volume_type.as_str() {
            "gp3" => {
                self.add(Product::Throughput, user, (throughput - GP3_THROUGHPUT).max(0) * count);
                [iops - GP3_IOPS, 0, 0]
            }
            "io1" => [iops, 0, 0],
            "io2" => [iops.min(IO2_TIER), (iops - IO2_TIER).min(IO2_TIER), iops - 2 * IO2_TIER],
            _ => [0; 3],
        };
        for (tier, iops) in (1..).zip(tiers) {
            let product = Product::Iops { volume_type: volume_type.clone(), tier };
            self.add(product, user, iops.max(0) * count);
        }
    }

    fn add(&mut self, product: Product, user: &str, count: i64) {
        let mut users = self.0.remove(&product).unwrap_or_default();
        let sum = users.remove(user).unwrap_or(0) + count;
        users.extend((sum != 0).then(|| (user.to_owned(), sum)));
        self.0.extend((!users.is_empty()).then_some((product, users)));
    }
}

impl<'a> Part<'a> {
    fn new(key: &'a Key, resource: &'a Resource, tags: &'a Tags) -> Self {
        Self { name: &key.name, resource, tags }
    }
}

impl<'a> From<&'a Found> for Part<'a> {
    fn from(Found { name, resource, tags, .. }: &'a Found) -> Self {
        Self { name, resource, tags }
    }
}

/// A group that the manifest no longer has may have been in any zone.
fn zones(cluster: &Cluster, group: &str) -> BTreeSet<String> {
    match cluster.group(group) {
        Some(group) => cluster.subnets_of(group).map(|it| it.zone.to_string()).collect(),
        None => cluster.network.subnets.iter().map(|it| it.zone.to_string()).collect(),
    }
}
