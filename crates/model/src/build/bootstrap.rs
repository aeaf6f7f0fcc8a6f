//! The temporary machine that alone may read the keys, and hands them to the control plane.
//!
//! It is an instance group like any other, so that the check, the diagnosis and the drivers need
//! to know nothing of it. It is declared last, and changes no other resource.

use std::collections::{BTreeMap, BTreeSet};

use kelson_manifest::{Cluster, Components, Group, MachineSpec, Scaling, Spanned, Volume};
use kelson_protocol::Role;

use super::{Builder, Infrastructure};
use crate::model::{Bootstrap, GroupModel};

/// The group of the bootstrap machine, if the manifest has one.
///
/// It is modelled on a control-plane node, whose image, type, subnet and proxy are known to go
/// together.
pub fn bootstrap_group(cluster: &Cluster) -> Option<Group> {
    let wanted = cluster.temporary_bootstrap;
    let node = cluster.groups_of(Role::ControlPlane).next().filter(|_| *wanted)?.clone();
    let root_volume = Volume { encrypted: true, ..node.machine.root_volume };
    Some(Group {
        name: Spanned::new(Cluster::BOOTSTRAP_GROUP.to_owned(), wanted.span),
        role: Role::Bootstrap,
        min_size: Spanned::new(1, wanted.span),
        max_size: Spanned::new(1, wanted.span),
        machine: MachineSpec { root_volume, volumes: Vec::new(), spot: None, ..node.machine },
        scaling: Scaling::default(),
        security_group: None,
        profile: None,
        labels: BTreeMap::new(),
        taints: Vec::new(),
        components: Components::default(),
        ..node
    })
}

impl<'a> Builder<'a> {
    /// Declares the machine, and takes it out again unless it is needed.
    pub(super) fn bootstrap(
        &mut self,
        infra: &mut Infrastructure,
        group: &'a Group,
    ) -> (Bootstrap, BTreeMap<String, GroupModel>) {
        let (others, roles): (BTreeSet<_>, _) =
            (self.resources.keys().cloned().collect(), self.roles.len());
        self.bootstrap_firewall(&infra.network, &mut infra.firewall, group);
        let placed = self.place(infra, [group], None);

        let own = self.resources.iter().filter(|(key, _)| !others.contains(key));
        let resources = own.map(|(key, declared)| (key.clone(), declared.clone())).collect();
        let needed = self.inputs.bootstrap;
        if !needed {
            self.resources.retain(|key, _| others.contains(key));
            self.roles.truncate(roles);
        }
        (Bootstrap { needed, resources }, placed)
    }
}
