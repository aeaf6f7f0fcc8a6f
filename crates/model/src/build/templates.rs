//! Launch templates: what one group's machines are, and what they run first.

use base64::prelude::*;
use itertools::Itertools;
use kelson_manifest::{self as manifest, Group, Spanned, SshKey};
use kelson_protocol::user_data::{Part, Reader, Seed, Source};
use kelson_protocol::{NodeConfig, Role, tags};
use md5::{Digest, Md5};

use super::control_plane::{ControlPlaneNodes, disk};
use super::{Builder, Infrastructure, int};
use crate::kind::{Key, Ref, Tags};
use crate::kinds::{
    Device, Image, InstanceProfile, InterfaceAttachment, KeyPair, LaunchTemplate, Metadata,
    Parameter, Spot, UserData,
};
use crate::late::Attr;
use crate::model::Inputs;
use crate::names;

impl Builder<'_> {
    /// What the machines of `group` are, with the look-up of their image. It has no key pair yet.
    pub(super) fn template(
        &mut self,
        Infrastructure { firewall, control_plane, .. }: &Infrastructure,
        group: &Group,
        config: Option<&NodeConfig>,
        profile: Ref<InstanceProfile>,
    ) -> (LaunchTemplate, Key) {
        let (name, machine) =
            (names::scaling_group(self.name, &group.name, group.role), &group.machine);
        let image = self.image(&machine.image);
        let root = Device {
            name: image.late(Attr::RootDeviceName),
            disk: disk(&machine.root_volume),
            delete_on_termination: true,
        };
        let others = machine.volumes.iter().map(|extra| Device {
            name: extra.device.to_string(),
            disk: disk(&extra.volume),
            delete_on_termination: extra.delete_on_termination,
        });
        let mut machine_tags = self.machine_tags(group);
        let interface_tags = match group.role {
            // Its interface exists already, and EC2 tags only one that a launch makes.
            Role::ControlPlane => Tags::new(),
            Role::Bastion | Role::Bootstrap => machine_tags.clone(),
            Role::Node | Role::ApiServer => {
                let for_the_cni = kelson_addons::interface_tags(self.cluster);
                machine_tags.clone().into_iter().chain(for_the_cni).collect()
            }
        };
        machine_tags.extend(config.map(|it| (tags::CONFIG.to_owned(), it.hash().to_string())));
        let template = LaunchTemplate {
            name,
            image: image.late(Attr::Id),
            instance_type: machine.instance_type.to_string(),
            key_name: None,
            profile,
            network: match control_plane.get(group.name.as_str()) {
                Some(node) => InterfaceAttachment::Fixed(node.interface.clone()),
                None => InterfaceAttachment::Own {
                    groups: firewall.of(group),
                    public_ip: self.wants_public_ip(group),
                },
            },
            devices: others.chain([root]).collect(),
            metadata: Metadata {
                tokens_required: *machine.metadata_tokens_required,
                hop_limit: int(*machine.metadata_hop_limit),
            },
            detailed_monitoring: machine.detailed_monitoring,
            ebs_optimized: machine.ebs_optimized,
            cpu_credits: machine.cpu_credits.as_ref().map(ToString::to_string),
            tenancy: machine.tenancy.as_ref().map(ToString::to_string),
            // A group with several types buys its machines by its own policy.
            spot: machine.spot.as_ref().filter(|_| group.scaling.mixed.is_none()).map(|spot| {
                Spot {
                    max_price: Some(spot.max_price.clone()),
                    on_interruption: spot.interruption.as_ref().map(ToString::to_string),
                }
            }),
            user_data: self.user_data(group, config, control_plane),
            machine_tags,
            interface_tags,
        };
        (template, image)
    }

    /// Declares `template` as a resource, with the cluster's key pair.
    pub(super) fn launch_template(&mut self, group: &Group, template: LaunchTemplate) -> Key {
        let (key_name, key_pair) = self.key_pair().unzip();
        let declared = self.add(template.name.clone(), LaunchTemplate { key_name, ..template });
        declared.at(group.name.span).after(key_pair.flatten()).key()
    }

    /// Groups with the same image share one look-up.
    fn image(&mut self, image: &Spanned<manifest::Image>) -> Key {
        let name = image.to_string();
        let question = match &image.value {
            manifest::Image::Id(id) => Image::Id(id.clone()),
            manifest::Image::Named { owner, name } => {
                Image::Named { owner: owner.clone(), name: name.clone() }
            }
            manifest::Image::Parameter(parameter) => {
                let parameter = self.ask(&name, Parameter { name: parameter.clone() }, image.span);
                Image::Id(parameter.late(Attr::ParameterValue))
            }
        };
        self.ask(name, question, image.span)
    }

    /// The name of the machines' key pair, and the resource if kelson imports it.
    fn key_pair(&mut self) -> Option<(String, Option<Key>)> {
        let key = self.cluster.ssh_key.as_ref()?;
        let public_key = match &key.value {
            SshKey::Existing(name) => return Some((name.clone(), None)),
            SshKey::Public(line) => line.clone(),
        };
        let blob =
            public_key.split_whitespace().nth(1).and_then(|blob| BASE64_STANDARD.decode(blob).ok());
        let fingerprint = Md5::digest(blob.unwrap_or_default())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .join(":");
        let name = format!("kubernetes.{}-{fingerprint}", self.name);
        let pair = self.add(&name, KeyPair { name: name.clone(), public_key }).at(key.span).key();
        Some((name, Some(pair)))
    }

    fn user_data(
        &self,
        group: &Group,
        config: Option<&NodeConfig>,
        control_plane: &ControlPlaneNodes,
    ) -> Option<UserData> {
        let parts: Vec<Part> = group.user_data.iter().map(|part| part.value.clone()).collect();
        let text = match config {
            None => kelson_protocol::UserData::without_agent(&parts)?,
            Some(config) => {
                // Another architecture's agent must not make this group's machines stale.
                let agent = self.inputs.agents.get_key_value(&group.machine.arch);
                let agents = agent.map(|(arch, hash)| (*arch, *hash)).into_iter().collect();
                let user_data = kelson_protocol::UserData {
                    seed: self.seed(config, control_plane),
                    agents,
                    proxy: group.host.proxy.clone(),
                    trust_bundle: self.cluster.trust_bundle.clone(),
                    reader: if group.machine.ignition {
                        Reader::Ignition
                    } else {
                        Reader::CloudInit(parts)
                    },
                };
                user_data.render()
            }
        };
        let compressed = group.compress_user_data || text.len() > kelson_protocol::UserData::LIMIT;
        Some(UserData { text, compressed: compressed && !group.machine.ignition })
    }

    fn seed(&self, config: &NodeConfig, control_plane: &ControlPlaneNodes) -> Seed {
        let Inputs { revision, ca_certificate, .. } = self.inputs;
        Seed {
            cluster: self.name.to_owned(),
            region: self.cluster.region.to_string(),
            group: config.group.clone(),
            config: config.hash(),
            keys: match config.role {
                // It reads them anew for each delivery.
                Role::Bootstrap => 0,
                role if role.serves_api() => revision.control_plane,
                _ => revision.workers,
            },
            bootstrap_ca: config.keys_on_volume().then(|| ca_certificate.clone()),
            fips: self.inputs.fips,
            source: if config.role.reads_state() {
                Source::State(self.inputs.state.clone())
            } else {
                let addresses =
                    control_plane.values().map(|node| node.private_ip.clone()).collect();
                Source::ControlPlane { addresses, ca: ca_certificate.clone() }
            },
        }
    }

    /// The tags by which the join service, Kubernetes and the add-ons know a group's machines.
    pub(super) fn machine_tags(&self, group: &Group) -> Tags {
        let mut all =
            self.tags(&names::scaling_group(self.name, &group.name, group.role), &group.tags);
        all.insert(tags::INSTANCE_GROUP.to_owned(), group.name.to_string());
        all.insert(tags::role(group.role), "1".to_owned());
        if group.role == Role::ControlPlane {
            all.insert("k8s.io/role/master".to_owned(), "1".to_owned());
        }
        for (key, value) in kelson_addons::group_tags(self.cluster, group) {
            all.entry(key).or_insert(value);
        }
        all
    }
}
