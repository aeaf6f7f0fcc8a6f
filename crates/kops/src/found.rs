//! The model of a cluster as it was found, so that the survey, the check and the prices take it as
//! they take one of kelson's. All in it exists already, so there is no plan.

use std::collections::{BTreeMap, BTreeSet};

use kelson_addons::Issuer;
use kelson_manifest::{
    self as manifest, Cluster, Dns, Egress, ExtraVolume, Group, MixedInstances, OidcProvider,
    Profile, SubnetKind, SubnetOrigin, Vpc, architecture,
};
use kelson_model::cost::{Sizes, Usage};
use kelson_model::kinds::{
    AutoscalingGroup, Disk, HostedZone, Image, InstanceTypes, InterfaceAttachment, LaunchTemplate,
    Listener, LoadBalancer, TargetGroup, Volume,
};
use kelson_model::survey::{Dependencies, Deployed, DeployedBalancer, DeployedGroup};
use kelson_model::{
    Attr, Declared, DeclaredLookup, GroupModel, Key, Lookup, Model, Ref, Resource, Tags, Variant,
    names,
};
use kelson_protocol::{Role, ports, tags};

use crate::Stored;
use crate::addons::Addon;

/// Of the load balancers that have replaced one another, that with the highest is the live one.
const REVISION_TAG: &str = "kops.k8s.io/revision";

impl Stored {
    pub fn model(&self, deployed: &Deployed) -> Model {
        let vpc = self.vpc(deployed);
        let cluster = self.cluster_as_found(deployed, vpc);
        let mut model = Model::empty(cluster, self.location.clone(), vpc);
        let subnets = model.cluster.network.subnets.iter();
        let subnets = subnets.filter_map(|it| Some((it.name.to_string(), Ref::new(&**it.id()?))));
        model.subnets = subnets.collect();
        if let Dns::Zone { private, zone } = &*model.cluster.dns
            && let Some(zone) = HostedZone::of(self.name(), zone, *private, Some(vpc.to_owned()))
        {
            ask(&mut model, self.zone_key(), zone);
        }
        for group in model.cluster.groups.clone() {
            self.add_group(&mut model, &group, deployed);
        }
        for it in &deployed.etcd_volumes {
            add(&mut model, it.volume.id(), it.volume.resource.clone(), &it.volume.tags);
        }
        self.add_balancers(&mut model, deployed);
        model
    }

    /// What the survey is to read beside what the [`Self::model`] names.
    pub fn dependencies(&self) -> Dependencies {
        let layout = &self.contents.layout;
        let folders = [self.spec.key_store(layout), self.spec.secret_store(layout)];
        let folders = folders.into_iter().chain(self.etcd().into_iter().map(|it| it.folder.0));
        Dependencies {
            buckets: folders.map(|folder| folder.bucket).collect(),
            records: vec![format!("kops-controller.internal.{}", self.name())],
        }
    }

    pub fn usage(&self, deployed: &Deployed, sizes: &Sizes) -> Usage {
        let mut model = self.model(deployed);
        for found in &deployed.gateways {
            let name = found.tags.get(tags::NAME).unwrap_or(&found.name);
            let key = Key { kind: found.resource.kind(), name: name.clone() };
            model.resources.insert(key, declared(found.resource.clone(), &found.tags));
        }
        Usage::of(&model, sizes)
    }

    /// The hosts and ports at which the API may answer, the likeliest first.
    pub fn api(&self, deployed: &Deployed) -> Vec<(String, u16)> {
        if let Some(live) = self.api_balancer(deployed) {
            let has_tls = live.listeners.iter().any(|listener| listener.tls.is_some());
            let port = if has_tls { ports::API_PASSTHROUGH } else { ports::API };
            return vec![(live.balancer.attr(Attr::DnsName).to_owned(), port)];
        }
        let name = self.has_classic_balancer().then_some(&self.cluster.api.public_name.value);
        let name = name.filter(|_| matches!(*self.cluster.dns, Dns::Zone { .. }));
        let machines = deployed.machines.iter().filter(|it| self.serves_api(&it.group));
        let addresses = machines.filter_map(|machine| machine.addresses.last());
        name.into_iter().chain(addresses).map(|host| (host.clone(), ports::API)).collect()
    }

    pub fn api_balancer<'a>(&self, deployed: &'a Deployed) -> Option<&'a DeployedBalancer> {
        let name = format!("api.{}", self.name());
        let named =
            deployed.balancers.iter().filter(|it| it.balancer.tags.get(tags::NAME) == Some(&name));
        named.max_by_key(|it| {
            it.balancer.tags.get(REVISION_TAG).and_then(|it| it.parse::<u64>().ok())
        })
    }

    pub(crate) fn serves_api(&self, group: &str) -> bool {
        self.cluster.group(group).is_some_and(|group| group.role.serves_api())
    }

    pub(crate) fn zone_key(&self) -> Key {
        Key::of::<HostedZone>(self.name())
    }

    /// The ARN of the OIDC provider through which `role` is assumed.
    pub(crate) fn provider_of(&self, role: &str) -> Option<String> {
        let issuer = Issuer::of(&self.cluster, &self.cluster.region)?;
        let path = format!("oidc-provider/{}", issuer.url.strip_prefix("https://")?);
        Some(self.cluster.partition().arn("iam", "", role.split(':').nth(4)?, &path))
    }

    fn vpc<'a>(&'a self, deployed: &'a Deployed) -> &'a str {
        let groups = deployed.groups.values();
        let in_use: BTreeSet<_> = groups.flat_map(|it| it.scaling.resource.subnets()).collect();
        let subnet = deployed.subnets.iter().max_by_key(|subnet| in_use.contains(subnet.id()));
        let vpc = subnet.map(|subnet| subnet.resource.vpc.as_str());
        vpc.or(self.spec.text("networkID")).unwrap_or_default()
    }

    /// The manifest of a user who had brought every part of the account. It has only the groups
    /// that are deployed.
    fn cluster_as_found(&self, deployed: &Deployed, vpc: &str) -> Cluster {
        let mut cluster = self.cluster.clone();
        let subnets = deployed.subnets.iter().map(|found| {
            let is_it = |it: &&manifest::Subnet| match it.id() {
                Some(id) => **id == found.id(),
                None => found.tags.get(tags::NAME) == Some(&format!("{}.{}", it.name, self.name())),
            };
            let written = self.cluster.network.subnets.iter().find(is_it);
            manifest::Subnet {
                name: written.map_or_else(|| found.id().to_owned().into(), |it| it.name.clone()),
                zone: found.resource.zone.clone().into(),
                kind: written.map_or(SubnetKind::Private.into(), |it| it.kind),
                origin: SubnetOrigin::Existing { id: found.id().to_owned().into(), cidr: None },
                egress: Egress::External.into(),
                routes: Vec::new(),
            }
        });
        cluster.network.subnets = subnets.collect();
        cluster.network.vpc = Vpc::Existing { id: vpc.to_owned().into(), cidr: None };

        let groups = self.cluster.groups.iter().filter_map(|group| {
            Some(group_as_found(group, deployed.groups.get(&*group.name)?, &cluster))
        });
        cluster.groups = groups.collect();
        let etcd = self.etcd();
        for (declared, etcd) in cluster.etcd.iter_mut().flat_map(|it| {
            let etcd = etcd.iter().find(|etcd| etcd.name == *it.name);
            it.members.iter_mut().zip(std::iter::repeat(etcd))
        }) {
            let found =
                etcd.and_then(|it| it.volumes(&declared.name, &deployed.etcd_volumes).pop());
            if let Some(disk) = found.map(|it| it.volume.resource.disk.clone()) {
                declared.volume = volume(&disk);
            }
        }

        let identities = self.addons.iter().filter_map(Addon::identity);
        let roles: BTreeMap<_, _> = identities
            .map(|it| (format!("{}/{}", it.namespace, it.name), it.role.to_owned().into()))
            .collect();
        let provider =
            roles.values().find_map(|arn: &manifest::Spanned<String>| self.provider_of(arn));
        let discovery = cluster.iam.discovery.take().map(|discovery| manifest::Discovery {
            provider: provider.map(|arn| OidcProvider::Existing(arn.into())),
            ..discovery
        });
        cluster.iam =
            manifest::Iam { discovery, existing_roles: roles, ..manifest::Iam::default() };
        cluster.ssh_key = None;
        cluster
    }

    fn add_group(&self, model: &mut Model, group: &Group, deployed: &Deployed) {
        let DeployedGroup { scaling, template, .. } = &deployed.groups[&*group.name];
        let targets = scaling.resource.target_groups.iter().map(|arn| Ref::to(arn.as_str()));
        let resource =
            AutoscalingGroup { target_groups: targets.collect(), ..scaling.resource.clone() };
        let scaling_group = add(model, &scaling.name, resource, &scaling.tags);
        let (security_groups, public_ip) = match template.as_ref().map(|it| &it.network) {
            Some(InterfaceAttachment::Own { groups, public_ip }) => (groups.clone(), *public_ip),
            _ => Default::default(),
        };
        let image = Key::of::<Image>(template.as_ref().map_or("", |it| &it.image));
        if image.name.starts_with("ami-") {
            ask(model, image.clone(), Image::Id(image.name.clone()));
        }
        template.clone().map(|it| add(model, &scaling.name, it, &Tags::new()));
        let volumes = self.etcd().into_iter().flat_map(|etcd| {
            let members = etcd.members.iter().filter(|(_, on)| *on == *group.name);
            let volumes = members.flat_map(|(name, _)| etcd.volumes(name, &deployed.etcd_volumes));
            volumes.map(|it| Key::of::<Volume>(it.volume.id())).collect::<Vec<_>>()
        });
        let placed = GroupModel {
            launcher: scaling_group,
            pool: None,
            template: Key::of::<LaunchTemplate>(&scaling.name),
            image,
            interface: None,
            volumes: volumes.collect(),
            security_groups,
            public_ip,
            role: None,
            config: None,
            steps: Vec::new(),
            grants: Vec::new(),
        };
        model.groups.insert(group.name.to_string(), placed);
    }

    /// One that has been replaced still costs money, and is given no listeners to be judged by.
    fn add_balancers(&self, model: &mut Model, deployed: &Deployed) {
        let live = self.api_balancer(deployed).map(|it| &it.balancer.name);
        for DeployedBalancer { balancer, listeners, .. } in &deployed.balancers {
            add(model, &balancer.name, balancer.resource.clone(), &balancer.tags);
            let is_bastions = balancer.name == names::balancer(self.name(), "bastion")
                && self.cluster.groups_of(Role::Bastion).next().is_some();
            for listener in listeners.iter().filter(|_| is_bastions || live == Some(&balancer.name))
            {
                let resource = Listener {
                    balancer: Ref::<LoadBalancer>::to(&balancer.name),
                    targets: Ref::<TargetGroup>::to(listener.targets.as_str()),
                    ..listener.clone()
                };
                add(model, &format!("{}-{}", balancer.name, listener.port), resource, &Tags::new());
            }
        }
        for (arn, group) in &deployed.target_groups {
            add(model, arn, group.clone(), &Tags::new());
        }
    }
}

/// The `written` group with what its Auto Scaling group launches now.
fn group_as_found(written: &Group, deployed: &DeployedGroup, cluster: &Cluster) -> Group {
    let (mut group, scaling) = (written.clone(), &deployed.scaling.resource);
    let size = |count: i32| u32::try_from(count).unwrap_or_default().into();
    (group.min_size, group.max_size) = (size(scaling.min), size(scaling.max));
    let subnets = cluster.network.subnets.iter();
    let subnets =
        subnets.filter(|it| scaling.subnets().any(|id| it.id().is_some_and(|it| **it == id)));
    group.subnets = subnets.map(|subnet| subnet.name.clone()).collect();
    let mixed = scaling.mix.as_ref().map(|mix| match &mix.choices {
        InstanceTypes::Types(types) => types.iter().cloned().map(Into::into).collect(),
        InstanceTypes::Requirements { .. } => Vec::new(),
    });
    let mixed = mixed.map(|types| MixedInstances { types, ..MixedInstances::default() }.into());
    group.scaling = manifest::Scaling { mixed, ..manifest::Scaling::default() };
    (group.security_group, group.additional_security_groups) = (None, Vec::new());
    (group.profile, group.machine.ignition) = (None, false);
    let Some(template) = &deployed.template else {
        group.subnets.clear();
        return group;
    };

    let name = template.profile.as_str().rsplit('/').next().filter(|name| !name.is_empty());
    group.profile = name.map(|it| Profile { arn: String::new(), name: it.to_owned() }.into());
    let machine = &mut group.machine;
    if !template.instance_type.is_empty() {
        machine.instance_type = template.instance_type.clone().into();
        machine.arch = architecture(&template.instance_type);
    }
    machine.image = manifest::Image::Id(template.image.clone()).into();
    let mut devices = template.devices.iter().map(|device| ExtraVolume {
        device: device.name.clone().into(),
        volume: volume(&device.disk),
        delete_on_termination: device.delete_on_termination,
    });
    if let Some(first) = devices.next() {
        machine.root_volume = first.volume;
    }
    machine.volumes = devices.collect();
    group
}

fn volume(disk: &Disk) -> manifest::Volume {
    manifest::Volume {
        size: u32::try_from(disk.size).unwrap_or_default().into(),
        kind: disk.volume_type.clone().into(),
        iops: None,
        throughput: None,
        encrypted: disk.encrypted,
        key: disk.key.clone().map(Into::into),
    }
}

fn add<K: Variant<Resource>>(model: &mut Model, name: &str, resource: K, tags: &Tags) -> Key {
    let key = Key::of::<K>(name);
    model.resources.insert(key.clone(), declared(resource.wrap(), tags));
    key
}

fn declared(resource: Resource, tags: &Tags) -> Declared {
    let (dropped_tags, after) = Default::default();
    Declared { resource, tags: tags.clone(), dropped_tags, after, span: None }
}

fn ask(model: &mut Model, key: Key, question: impl Variant<Lookup>) {
    model.lookups.insert(key, DeclaredLookup { lookup: question.wrap(), span: None });
}
