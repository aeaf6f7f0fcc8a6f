//! The account as it will be after the plan: what every part of the check reads.

use std::collections::{BTreeSet, HashMap};

use ipnet::Ipv4Net;
use itertools::Itertools;
use kelson_iam::Partition;
use kelson_manifest::{Cluster, Group, Span};
use kelson_model::kinds::{
    AddressAssociation, InterfaceAttachment, Object, RoleAttachment, RolePolicy,
};
use kelson_model::survey::Survey;
use kelson_model::{
    Account, Action, Attr, GroupModel, Inventory, Key, KindId, Manager, Model, Plan,
};
use kelson_protocol::{Role, Roster};

use crate::network::{Host, Network, id};

/// Stands for the account's ID where that is not known.
const NO_ACCOUNT: &str = "000000000000";

pub(crate) struct World<'a> {
    pub(crate) model: &'a Model,
    pub(crate) cluster: &'a Cluster,
    pub(crate) survey: &'a Survey,
    pub(crate) inventory: &'a Inventory,
    pub(crate) plan: &'a Plan,
    pub(crate) network: Network,
    /// Whether Terraform makes the resources.
    pub(crate) terraform: bool,
    /// The resources that the plan creates or replaces.
    made: BTreeSet<&'a Key>,
    /// The model's inline and attached policies, by their role.
    inline_policies: HashMap<Key, Vec<(&'a Key, &'a RolePolicy)>>,
    attachments: HashMap<Key, Vec<&'a RoleAttachment>>,
}

impl<'a> World<'a> {
    pub(crate) fn new(
        model: &'a Model,
        Account { inventory, survey }: &'a Account,
        plan: &'a Plan,
        terraform: bool,
    ) -> Self {
        let manager = inventory.manager();
        let changes = if manager == Some(Manager::Kops) { &[][..] } else { &plan.changes };
        let made =
            changes.iter().filter(|it| matches!(it.action, Action::Create | Action::Replace));
        let inline = model.all::<RolePolicy>().filter_map(|it| Some((it.1.role.key()?, it)));
        let attached =
            model.all::<RoleAttachment>().filter_map(|(_, it)| it.role.key().zip(Some(it)));
        Self {
            model,
            cluster: &model.cluster,
            survey,
            inventory,
            plan,
            network: Network::after(model, plan, survey),
            terraform: terraform || manager == Some(Manager::Terraform),
            made: made.map(|change| &change.key).collect(),
            inline_policies: inline.into_group_map(),
            attachments: attached.into_group_map(),
        }
    }

    /// The instance groups, the control plane's first, each with its place in the model.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (&'a Group, &'a GroupModel)> + use<'a> {
        let model = self.model;
        let roles = Role::ALL.into_iter().chain([Role::Bootstrap]);
        let groups = roles.flat_map(move |role| model.cluster.groups_of(role));
        groups.filter_map(move |group| Some((group, model.groups.get(&*group.name)?)))
    }

    pub(crate) fn partition(&self) -> Partition {
        self.cluster.partition()
    }

    pub(crate) fn account(&self) -> &str {
        self.survey.operator.found().map_or(NO_ACCOUNT, |operator| &operator.account)
    }

    /// Whether kOps made what the account has under this cluster's name. That will not be made
    /// again, so it takes no further addresses or quota.
    pub(crate) fn is_kops(&self) -> bool {
        self.inventory.manager() == Some(Manager::Kops)
    }

    /// The roster as it was last applied, if the cluster exists.
    pub(crate) fn applied_roster(&self) -> Option<serde_json::Result<Roster>> {
        let key = self.model.state.roster();
        let (_, stored) = self.inventory.all::<Object>().find(|(_, object)| object.key == key)?;
        Some(serde_json::from_str(&stored.content))
    }

    pub(crate) fn creates(&self, key: &Key) -> bool {
        self.made.contains(key)
    }

    pub(crate) fn created(&self, kind: KindId) -> impl Iterator<Item = &Key> {
        self.made.iter().copied().filter(move |key| key.kind == kind)
    }

    pub(crate) fn inline_policies(&self, role: &Key) -> &[(&'a Key, &'a RolePolicy)] {
        self.inline_policies.get(role).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn attachments(&self, role: &Key) -> &[&'a RoleAttachment] {
        self.attachments.get(role).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn span_of(&self, key: &Key) -> Option<Span> {
        self.model.resources.get(key)?.span
    }

    /// What AWS says of a look-up, or of a resource that stays.
    pub(crate) fn known(&self, key: &Key, attr: Attr) -> Option<&str> {
        self.plan.known.get(key, attr)
    }

    /// A machine of `group` in the subnet that the manifest calls `subnet`, if that was seen.
    pub(crate) fn machine(
        &self,
        group: &Group,
        placed: &GroupModel,
        subnet: &str,
    ) -> Option<Host<'_>> {
        let subnet = self.network.subnet_named(subnet)?;
        let template = self.model.template_of(placed)?;
        let (mut addresses, mut elastic) = (subnet.cidr?, None);
        let public = match &template.network {
            InterfaceAttachment::Own { public_ip, .. } => *public_ip,
            InterfaceAttachment::Fixed(interface) => {
                let fixed =
                    interface.key().and_then(|key| self.known(&key, Attr::PrivateIp)?.parse().ok());
                addresses = fixed.map_or(addresses, |address| Ipv4Net::new_assert(address, 32));
                let mut associations = self.model.all::<AddressAssociation>();
                elastic = associations
                    .find(|(_, it)| it.interface == *interface)
                    .map(|(_, it)| &it.address);
                elastic.is_some() || placed.public_ip && subnet.assigns_public_addresses
            }
        };
        Some(Host {
            subnet,
            addresses,
            groups: placed
                .security_groups
                .iter()
                .map(|group| id(&self.plan.known, group.as_str()))
                .collect(),
            public,
            public_ip: elastic
                .and_then(|address| self.known(&address.key()?, Attr::PublicIp))
                .map(str::to_owned),
            withheld: group.public_ip.filter(|asked| !asked.value).map(|asked| asked.span),
            ephemeral: Host::LINUX_PORTS,
        })
    }
}
