//! The values that users' own Terraform reads, under kOps' names.

use std::collections::{BTreeMap, BTreeSet};

use kelson_protocol::Role;

use super::Builder;
use super::network::Network;
use crate::field::{ToValue, Value};
use crate::kind::Key;
use crate::late::Attr;
use crate::model::GroupModel;
use crate::names;

impl Builder<'_> {
    pub(super) fn outputs(&mut self, network: &Network, groups: &BTreeMap<String, GroupModel>) {
        let cluster = self.cluster;
        self.output("cluster_name", self.name);
        self.output("region", &cluster.region.value);
        self.output("vpc_id", &network.vpc);
        self.output("vpc_cidr_block", &network.range);
        for (name, subnet) in &network.subnets {
            self.output(&format!("subnet_{name}_id"), subnet);
        }
        for (name, table) in &network.tables {
            self.output(&format!("route_table_{name}_id"), table);
        }
        self.output(
            "subnet_ids",
            Value::list(network.subnets.values().filter(|subnet| subnet.key().is_none())),
        );
        let workers = cluster.groups_of(Role::Node).flat_map(|group| &group.subnets);
        self.output(
            "node_subnet_ids",
            workers.map(|name| network.subnet(name)).collect::<BTreeSet<_>>(),
        );

        for role in Role::ALL {
            let models: Vec<_> = cluster
                .groups_of(role)
                .filter_map(|group| groups.get(group.name.as_str()))
                .collect();
            let singular = names::plural(role).trim_end_matches('s');
            let scaling_groups = models.iter().filter(|model| model.pool.is_none());
            let scaling_groups = scaling_groups.map(|model| model.launcher.late(Attr::Id));
            let security_groups: BTreeSet<_> =
                models.iter().flat_map(|model| &model.security_groups).collect();
            self.output(&format!("{singular}_autoscaling_group_ids"), Value::list(scaling_groups));
            self.output(&format!("{singular}_security_group_ids"), security_groups);
            if let Some(own) = models.iter().find_map(|model| model.role.as_ref()) {
                self.output_role(names::plural(role), own);
            }
        }
    }

    pub(super) fn output_role(&mut self, prefix: &str, role: &Key) {
        self.output(&format!("{prefix}_role_arn"), role.late(Attr::Arn));
        self.output(&format!("{prefix}_role_name"), role.late(Attr::Name));
    }

    pub(super) fn output(&mut self, name: &str, value: impl ToValue) {
        match value.to_value() {
            Value::Absent => {}
            value => _ = self.outputs.insert(name.to_owned(), value),
        }
    }
}
