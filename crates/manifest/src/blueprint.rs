//! Writes the manifests of a new cluster and of a new group, with kOps' names and defaults.

use ipnet::Ipv4Net;
use itertools::Itertools;
use kelson_iam::Partition;
use kelson_protocol::{KubernetesVersion, Role, tags};
use serde_json::{Value, json};

use crate::document::{API_VERSION, CLUSTER_LABEL};
use crate::instance_types::{architecture, default_image, default_instance_type};
use crate::yaml::Yaml;
use crate::{Document, Documents, EditError, Kind, ranges};

/// The shape of a new cluster. Each `Value` is an object of fields to lay over the defaults; those
/// that are null are left out.
#[derive(Clone, Debug, Default)]
pub struct Blueprint {
    pub name: String,
    pub zones: Vec<String>,
    /// The zones of the control plane. If empty, they are the workers'.
    pub control_plane_zones: Vec<String>,
    /// By default one node for each of `control_plane_zones`, or else one.
    pub control_plane_count: Option<usize>,
    pub node_count: Option<usize>,
    /// Whether the workers are one group of Karpenter's, and not one Auto Scaling group a zone.
    pub has_karpenter: bool,
    /// How many machines run nothing but an API server.
    pub api_server_count: usize,
    /// Whether machines are in private subnets, with a utility subnet beside each.
    pub is_private: bool,
    /// The VPC's range, to cut new subnets from.
    pub range: Ipv4Net,
    /// Ranges that each become a subnet for workers, in the zones by turns.
    pub further_ranges: Vec<Ipv4Net>,
    /// Subnets to use in place of new ones.
    pub existing_subnets: Vec<ExistingSubnet>,
    /// The fields of each etcd cluster, but for its members.
    pub etcd_clusters: Vec<Value>,
    /// Whether members that share one zone are called `etcd-1` as in kOps, and not `a-1`.
    pub numbers_members: bool,
    /// Fields of each etcd member.
    pub etcd_member: Value,
    pub cluster: Value,
    pub control_plane: Value,
    pub api_servers: Value,
    pub nodes: Value,
    /// Fields of the bastion group's `spec`, if there is to be one.
    pub bastion: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct ExistingSubnet {
    pub id: String,
    pub zone: String,
    pub range: Ipv4Net,
    /// Whether the subnet is for load balancers and NAT gateways.
    pub is_utility: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum BlueprintError {
    #[error("a cluster needs at least one zone")]
    NoZone,
    /// etcd could not have a majority, or would be slow.
    #[error("the control plane needs 1, 3, 5 or 7 nodes, for etcd's quorum, and not {0}")]
    ControlPlaneCount(usize),
    #[error("the subnet {0} is in none of the cluster's zones, or shares its zone with another")]
    SpareSubnet(String),
}

impl Blueprint {
    pub fn documents(&self) -> Result<Documents, BlueprintError> {
        let control_plane_nodes = self.control_plane_nodes()?;
        let etcd_members = control_plane_nodes.iter().map(|node| {
            let own = json!({"name": node.name, "instanceGroup": node.group});
            overlaid(own, &self.etcd_member)
        });
        let etcd_members: Value = etcd_members.collect();
        let etcd = (self.etcd_clusters.iter())
            .map(|fields| overlaid(fields.clone(), &json!({"etcdMembers": etcd_members})));
        let places = self.places();
        let spec = json!({
            "authorization": {"rbac": {}},
            "cloudProvider": "aws",
            "etcdClusters": etcd.collect::<Value>(),
            "iam": {"allowContainerRegistry": true},
            "kubernetesVersion": KubernetesVersion::DEFAULT.to_string(),
            "networkCIDR": self.range.to_string(),
            "nonMasqueradeCIDR": "100.64.0.0/10",
            "subnets": self.subnets(&places)?,
        });
        let cluster =
            document(Kind::Cluster, &json!({"name": self.name}), &overlaid(spec, &self.cluster));

        let group = |name: &str, role, size: usize, subnets: &[String], fields: &Value| {
            let sizes = json!({"minSize": size, "maxSize": size});
            new_group(&self.name, name, role, subnets, &overlaid(sizes, fields))
        };
        let all = places.iter().map(|place| place.name.clone()).collect_vec();
        let bastion =
            self.bastion.iter().map(|fields| group("bastions", Role::Bastion, 1, &all, fields));
        let control_plane = control_plane_nodes.iter().map(|node| {
            let subnet = std::slice::from_ref(&node.zone);
            group(&node.group, Role::ControlPlane, 1, subnet, &self.control_plane)
        });
        let in_zone = |zone: &str| {
            places.iter().filter(|it| it.zone == zone).map(|it| it.name.clone()).collect_vec()
        };
        let api_servers = self.shares(self.api_server_count).filter(|_| self.api_server_count > 0);
        let api_servers = api_servers.map(|(zone, size)| {
            let name = format!("apiserver-{zone}");
            group(&name, Role::ApiServer, size, &in_zone(zone), &self.api_servers)
        });
        // The subnets of the further ranges are the larger, so workers keep to those.
        let for_workers = |zone: &String| {
            let mut subnets = in_zone(zone);
            subnets.split_off(usize::from(subnets.len() > 1))
        };
        let nodes = if self.has_karpenter {
            let subnets = self.zones.iter().flat_map(for_workers).collect_vec();
            let spec = json!({"role": "Node", "manager": "Karpenter", "subnets": subnets});
            let spec = overlaid(overlaid(spec, &json!({"minSize": self.node_count})), &self.nodes);
            vec![document(Kind::InstanceGroup, &labelled(&self.name, "nodes"), &spec)]
        } else {
            let shares = self.shares(self.node_count.unwrap_or(self.zones.len()));
            let in_its_zone = |(zone, size)| {
                group(&format!("nodes-{zone}"), Role::Node, size, &for_workers(zone), &self.nodes)
            };
            shares.map(in_its_zone).collect()
        };
        let all = itertools::chain!([cluster], api_servers, bastion, control_plane, nodes);
        Ok(Documents(all.collect()))
    }

    /// Each zone with its part of `total`.
    fn shares(&self, total: usize) -> impl Iterator<Item = (&String, usize)> {
        let zones = self.zones.len();
        let share = move |index| total / zones + usize::from(index < total % zones);
        self.zones.iter().zip((0..).map(share))
    }

    fn control_plane_nodes(&self) -> Result<Vec<ControlPlaneNode>, BlueprintError> {
        let (zones, count) = match &*self.control_plane_zones {
            _ if self.zones.is_empty() => return Err(BlueprintError::NoZone),
            [] => (&*self.zones, self.control_plane_count.unwrap_or(1)),
            zones => (zones, self.control_plane_count.unwrap_or(zones.len())),
        };
        if count.is_multiple_of(2) || count > 7 {
            return Err(BlueprintError::ControlPlaneCount(count));
        }
        let node = |(index, zone): (usize, &String)| {
            let turn = if count > zones.len() {
                format!("-{}", index / zones.len() + 1)
            } else {
                String::new()
            };
            let letter = zone.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or(zone);
            let is_numbered = self.numbers_members && zones.len() == 1 && count > 1;
            ControlPlaneNode {
                name: format!("{}{turn}", if is_numbered { "etcd" } else { letter }),
                group: format!("control-plane-{zone}{turn}"),
                zone: zone.clone(),
            }
        };
        Ok(zones.iter().cycle().take(count).enumerate().map(node).collect())
    }

    /// The subnets for machines: one in each zone, and then those of the further ranges.
    fn places(&self) -> Vec<Place<'_>> {
        let zones = self.zones.iter().chain(&self.control_plane_zones).sorted().dedup();
        let main = zones.map(|zone| Place { name: zone.clone(), zone, range: None });
        let further = self.further_ranges.iter().zip(self.zones.iter().cycle()).zip(1..);
        let further = further.map(|((range, zone), number)| Place {
            name: format!("{zone}-{number}"),
            zone,
            range: Some(*range),
        });
        main.chain(further.filter(|_| self.existing_subnets.is_empty())).collect()
    }

    /// The ranges are written out, so that a subnet added later moves none of them.
    fn subnets(&self, places: &[Place<'_>]) -> Result<Vec<Value>, BlueprintError> {
        let kinds = [false].into_iter().chain(self.is_private.then_some(true));
        let places = kinds.cartesian_product(places).collect_vec();
        let existing = |&(is_utility, place): &(bool, &Place<'_>)| {
            let mut all = self.existing_subnets.iter();
            all.find(|it| it.zone == place.zone && it.is_utility == is_utility)
        };
        let used = places.iter().filter_map(existing).map(|subnet| &subnet.id).collect_vec();
        if let Some(spare) = self.existing_subnets.iter().find(|subnet| !used.contains(&&subnet.id))
        {
            return Err(BlueprintError::SpareSubnet(spare.id.clone()));
        }
        let wanted = places.iter().map(|both @ &(is_utility, place)| ranges::WantedSubnet {
            zone: place.zone,
            is_utility,
            written: existing(both).map(|it| it.range).or(place.range.filter(|_| !is_utility)),
        });
        let wanted = wanted.collect_vec();
        let cut = ranges::split(self.range, &wanted);
        let ranges = wanted.iter().zip(cut).map(|(wanted, cut)| wanted.written.or(cut));
        let subnets = places.iter().zip(ranges).map(|(both @ &(is_utility, place), range)| {
            let (prefix, kind) = match (is_utility, self.is_private) {
                (true, _) => ("utility-", "Utility"),
                (false, true) => ("", "Private"),
                (false, false) => ("", "Public"),
            };
            json!({
                "name": format!("{prefix}{}", place.name),
                "type": kind,
                "zone": place.zone,
                "id": existing(both).map(|subnet| &subnet.id),
                "cidr": range.map(|range| range.to_string()),
            })
        });
        Ok(subnets.collect())
    }
}

/// A subnet for machines. In a private topology it has a utility subnet beside it.
struct Place<'a> {
    name: String,
    zone: &'a str,
    /// Its range, unless that is cut from the VPC's first.
    range: Option<Ipv4Net>,
}

struct ControlPlaneNode {
    name: String,
    group: String,
    zone: String,
}

/// An InstanceGroup of `cluster`, with `fields` laid over its `spec`.
pub fn new_group(
    cluster: &str,
    name: &str,
    role: Role,
    subnets: &[String],
    fields: &Value,
) -> Document {
    let size = if role == Role::Node { 2 } else { 1 };
    let image = fields["image"].as_str().unwrap_or_default();
    let spec = json!({
        "role": if role == Role::ControlPlane { "Master".to_owned() } else { role.to_string() },
        "machineType": default_instance_type(role, image),
        "minSize": size,
        "maxSize": size,
        "subnets": subnets,
    });
    document(Kind::InstanceGroup, &labelled(cluster, name), &overlaid(spec, fields))
}

/// Adds to a new `group` in `region` what kOps writes into each: an image, and its name as a label.
pub fn complete_group(group: &mut Document, region: &str) -> Result<(), EditError> {
    if group.root.text_at(&["spec", "image"]).is_none() {
        let arch = architecture(group.root.text_at(&["spec", "machineType"]).unwrap_or_default());
        group.set(&format!("spec.image={}", default_image(Partition::of(region), arch)))?;
    }
    group.set(&format!("spec.nodeLabels.{}={}", tags::INSTANCE_GROUP, group.name()))
}

pub fn new_ssh_credential(cluster: &str, public_key: &str) -> Document {
    document(
        Kind::SshCredential,
        &labelled(cluster, "admin"),
        &json!({"publicKey": public_key.trim()}),
    )
}

fn labelled(cluster: &str, name: &str) -> Value {
    json!({"name": name, "labels": {CLUSTER_LABEL: cluster}})
}

fn document(kind: Kind, metadata: &Value, spec: &Value) -> Document {
    let all =
        json!({"apiVersion": API_VERSION, "kind": kind.name(), "metadata": metadata, "spec": spec});
    Document::written(kind, Yaml::from_json(&all))
}

fn overlaid(mut base: Value, fields: &Value) -> Value {
    for (key, value) in
        fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        base[key] = match base[key].take() {
            below @ Value::Object(_) => overlaid(below, value),
            _ => value.clone(),
        };
    }
    base
}
