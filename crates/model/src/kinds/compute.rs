//! What machines are made from.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Disk, ElasticIp, InstanceProfile, KindId, SecurityGroup, Subnet};
use crate::field::{Encoding, Field, Value, block};
use crate::kind::{Kind, Ref, Tagging, Tags};

/// A control-plane node's interface, which keeps its address while instances come and go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkInterface {
    pub subnet: Ref<Subnet>,
    pub groups: BTreeSet<Ref<SecurityGroup>>,
}

impl Kind for NetworkInterface {
    const TERRAFORM_TYPE: &'static str = "aws_network_interface";
    const TAKES_USERS_ALONG: bool = true;
    const OUTLIVES: &'static [KindId] = &[KindId::AutoscalingGroup];
    // The tags are the VPC CNI's.
    const CHANGED_BY_OTHERS: &'static [&'static str] = &[
        "source_dest_check",
        r#"tags["cluster.k8s.amazonaws.com/name"]"#,
        r#"tags["eks:eni:owner"]"#,
        r#"tags["node.k8s.amazonaws.com/instance_id"]"#,
    ];

    fn fields(&self) -> Vec<Field> {
        let Self { subnet, groups } = self;
        vec![Field::fixed("subnet_id", subnet), Field::mutable("security_groups", groups)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressAssociation {
    pub address: Ref<ElasticIp>,
    pub interface: Ref<NetworkInterface>,
}

impl Kind for AddressAssociation {
    const TERRAFORM_TYPE: &'static str = "aws_eip_association";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { address, interface } = self;
        vec![
            Field::identity("allocation_id", address),
            Field::fixed("network_interface_id", interface),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPair {
    /// The name ends in the key's fingerprint.
    pub name: String,
    /// The key, in OpenSSH's form.
    pub public_key: String,
}

impl Kind for KeyPair {
    const TERRAFORM_TYPE: &'static str = "aws_key_pair";

    fn fields(&self) -> Vec<Field> {
        let Self { name, public_key } = self;
        vec![Field::fixed("key_name", name), Field::unread("public_key", public_key)]
    }

    fn terraform_name(name: &str) -> String {
        name.replace(':', "")
    }
}

/// How the machines of one group are launched. A change makes a new version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchTemplate {
    pub name: String,
    pub image: String,
    pub instance_type: String,
    pub key_name: Option<String>,
    pub profile: Ref<InstanceProfile>,
    pub network: InterfaceAttachment,
    pub devices: BTreeSet<Device>,
    pub metadata: Metadata,
    pub detailed_monitoring: bool,
    pub ebs_optimized: Option<bool>,
    /// `standard` or `unlimited`, for burstable types.
    pub cpu_credits: Option<String>,
    /// `default`, `dedicated` or `host`.
    pub tenancy: Option<String>,
    pub spot: Option<Spot>,
    pub user_data: Option<UserData>,
    /// The tags of each instance and of its disks.
    pub machine_tags: Tags,
    /// The tags of the network interface that is made with each instance.
    pub interface_tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InterfaceAttachment {
    /// Through an interface that exists already.
    Fixed(Ref<NetworkInterface>),
    /// Through an interface that is made and deleted with it.
    Own { groups: BTreeSet<Ref<SecurityGroup>>, public_ip: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub disk: Disk,
    pub delete_on_termination: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    pub tokens_required: bool,
    /// How far a token travels. With 1 it reaches no pod off the host's network.
    pub hop_limit: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    /// The highest price, if it is not the on-demand one.
    pub max_price: Option<String>,
    pub on_interruption: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserData {
    /// The script or MIME document.
    pub text: String,
    pub compressed: bool,
}

impl Metadata {
    pub fn tokens(&self) -> &'static str {
        if self.tokens_required { "required" } else { "optional" }
    }
}

impl Kind for LaunchTemplate {
    const TERRAFORM_TYPE: &'static str = "aws_launch_template";
    const TAKES_USERS_ALONG: bool = true;

    fn fields(&self) -> Vec<Field> {
        let Self {
            name,
            image,
            instance_type,
            key_name,
            profile,
            network,
            devices,
            metadata,
            detailed_monitoring,
            ebs_optimized,
            cpu_credits,
            tenancy,
            spot,
            user_data,
            machine_tags: _,
            interface_tags: _,
        } = self;
        let metadata = block! {
            "http_endpoint": "enabled",
            "http_tokens": metadata.tokens(),
            "http_put_response_hop_limit": metadata.hop_limit,
            // With these on, a tag with a slash in its key fails the launch.
            "instance_metadata_tags": "disabled",
        };
        let credits = cpu_credits.as_ref().map(|credits| block! { "cpu_credits": credits });
        let tagged =
            self.tagged().map(|(what, tags)| block! { "resource_type": what, "tags": tags });
        vec![
            Field::fixed("name", name),
            Field::mutable("image_id", image),
            Field::mutable("instance_type", instance_type),
            Field::mutable("key_name", key_name),
            Field::mutable("ebs_optimized", ebs_optimized),
            Field::mutable("user_data", user_data.as_ref().map(UserData::value)),
            Field::mutable("iam_instance_profile", block! { "name": profile }),
            Field::mutable("network_interfaces", network.block()),
            Field::mutable("block_device_mappings", Value::list(devices.iter().map(Device::block))),
            Field::mutable("metadata_options", metadata),
            Field::mutable("monitoring", block! { "enabled": detailed_monitoring }),
            Field::mutable("credit_specification", credits),
            Field::mutable(
                "placement",
                tenancy.as_ref().map(|tenancy| block! { "tenancy": tenancy }),
            ),
            Field::mutable("instance_market_options", spot.as_ref().map(Spot::block)),
            Field::mutable("tag_specifications", Value::list(tagged)),
        ]
    }

    fn accept(&mut self, found: &Self) {
        if let (Some(wanted), Some(found)) = (&mut self.spot, &found.spot) {
            accept_price(&mut wanted.max_price, found.max_price.as_ref());
        }
    }
}

/// AWS pads a price with zeros.
pub(super) fn accept_price(wanted: &mut Option<String>, found: Option<&String>) {
    let amount = |price: Option<&String>| price?.parse::<f64>().ok();
    if amount(wanted.as_ref()).is_some_and(|wanted| Some(wanted) == amount(found)) {
        *wanted = found.cloned();
    }
}

impl LaunchTemplate {
    /// Each type of resource that a launch tags, with its tags.
    pub fn tagged(&self) -> impl Iterator<Item = (&'static str, &Tags)> {
        let interface = Some(&self.interface_tags).filter(|tags| !tags.is_empty());
        let machine = ["instance", "volume"].map(|what| (what, &self.machine_tags));
        machine.into_iter().chain(interface.map(|tags| ("network-interface", tags)))
    }
}

impl InterfaceAttachment {
    fn block(&self) -> Value {
        match self {
            Self::Fixed(interface) => block! {
                "device_index": 0,
                "network_interface_id": interface,
                "delete_on_termination": false,
            },
            Self::Own { groups, public_ip } => block! {
                "device_index": 0,
                "security_groups": groups,
                "associate_public_ip_address": public_ip,
                "delete_on_termination": true,
            },
        }
    }
}

impl Device {
    fn block(&self) -> Value {
        let Self { name, disk, delete_on_termination } = self;
        let Disk { size, volume_type, iops, throughput, encrypted, key } = disk;
        let ebs = block! {
            "volume_size": size,
            "volume_type": volume_type,
            "iops": iops,
            "throughput": throughput,
            "encrypted": encrypted,
            "kms_key_id": key.clone().map(Value::KmsKey),
            "delete_on_termination": delete_on_termination,
        };
        block! { "device_name": name, "ebs": ebs }
    }
}

impl Spot {
    fn block(&self) -> Value {
        let Self { max_price, on_interruption } = self;
        let options = (max_price.is_some() || on_interruption.is_some()).then(|| {
            block! { "max_price": max_price, "instance_interruption_behavior": on_interruption }
        });
        block! { "market_type": "spot", "spot_options": options }
    }
}

impl UserData {
    fn value(&self) -> Value {
        let encoding = if self.compressed { Encoding::Base64Gzip } else { Encoding::Base64 };
        Value::Document(self.text.clone(), encoding)
    }
}

/// A machine of the cluster. kelson launches none itself, but removes those left at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub subnet: Option<Ref<Subnet>>,
}

impl Kind for Instance {
    const TERRAFORM_TYPE: &'static str = "aws_instance";
    // Its group would replace it.
    const OUTLIVES: &'static [KindId] = &[KindId::AutoscalingGroup];

    fn fields(&self) -> Vec<Field> {
        let Self { subnet } = self;
        vec![Field::fixed("subnet_id", subnet)]
    }
}
