//! As much of Karpenter's API as kelson writes, under Karpenter's names.

use std::collections::BTreeMap;

use kelson_protocol::roster::Taint;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::kind::{Ref, Tags};
use crate::kinds::{Device, Disk, InterfaceAttachment, LaunchTemplate, Metadata, UserData};

pub(crate) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub(crate) const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub(crate) const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeClassSpec {
    ami_family: String,
    ami_selector_terms: [Id; 1],
    pub(super) subnet_selector_terms: Vec<Id>,
    security_group_selector_terms: Vec<Id>,
    #[serde(rename = "associatePublicIPAddress")]
    associate_public_ip_address: bool,
    instance_profile: String,
    block_device_mappings: Vec<BlockDeviceMapping>,
    metadata_options: MetadataOptions,
    detailed_monitoring: bool,
    /// Only for Karpenter's arithmetic: the agent configures the kubelet.
    kubelet: Map<String, Value>,
    user_data: String,
    pub(crate) tags: Tags,
}

/// A selector that can find only one thing.
#[derive(Serialize, Deserialize)]
pub(super) struct Id {
    pub(super) id: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockDeviceMapping {
    device_name: String,
    root_volume: bool,
    ebs: Ebs,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ebs {
    /// Such as `128Gi`.
    volume_size: String,
    volume_type: String,
    iops: Option<i32>,
    throughput: Option<i32>,
    encrypted: bool,
    #[serde(rename = "kmsKeyID")]
    kms_key_id: Option<String>,
    delete_on_termination: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MetadataOptions {
    http_tokens: String,
    http_put_response_hop_limit: i32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodePoolSpec {
    pub(crate) replicas: Option<u32>,
    pub(crate) limits: Option<Limits>,
    pub(crate) disruption: Value,
    pub(crate) template: NodeClaimTemplate,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) nodes: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeClaimTemplate {
    pub(crate) metadata: Labelled,
    pub(crate) spec: NodeClaimSpec,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Labelled {
    pub(crate) labels: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeClaimSpec {
    pub(crate) node_class_ref: Value,
    pub(crate) requirements: Vec<Requirement>,
    pub(crate) taints: Vec<PoolTaint>,
    pub(crate) startup_taints: Vec<PoolTaint>,
    pub(crate) expire_after: Option<String>,
    pub(crate) termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    pub(crate) operator: String,
    pub(crate) values: Vec<String>,
}

/// Karpenter's definition takes no empty value.
#[derive(Serialize, Deserialize)]
pub(crate) struct PoolTaint {
    key: String,
    value: Option<String>,
    effect: String,
}

impl From<&Taint> for PoolTaint {
    fn from(Taint { key, value, effect }: &Taint) -> Self {
        let value = (!value.is_empty()).then(|| value.clone());
        Self { key: key.clone(), value, effect: effect.clone() }
    }
}

impl NodeClassSpec {
    /// The class that launches what `template` would. `root` is the name of its root device.
    pub(crate) fn new(
        template: LaunchTemplate,
        root: &str,
        subnets: impl IntoIterator<Item = String>,
        kubelet: Map<String, Value>,
    ) -> Self {
        let (groups, public_ip) = match template.network {
            InterfaceAttachment::Own { groups, public_ip } => (groups, public_ip),
            InterfaceAttachment::Fixed(_) => Default::default(),
        };
        let mapping = |Device { name, disk, delete_on_termination }| BlockDeviceMapping {
            root_volume: name == root,
            device_name: name,
            ebs: Ebs {
                volume_size: format!("{}Gi", disk.size),
                volume_type: disk.volume_type,
                iops: disk.iops,
                throughput: disk.throughput,
                encrypted: disk.encrypted,
                kms_key_id: disk.key,
                delete_on_termination,
            },
        };
        // Karpenter gives the same tags to all that it makes. It adds the cluster's itself, and
        // refuses a class that has one of its own.
        let mut tags = template.machine_tags;
        tags.extend(template.interface_tags);
        tags.retain(|key, _| !is_reserved_tag(key));
        Self {
            ami_family: "Custom".to_owned(),
            ami_selector_terms: [Id { id: template.image }],
            subnet_selector_terms: subnets.into_iter().map(|id| Id { id }).collect(),
            security_group_selector_terms: groups.iter().map(|id| Id { id: id.into() }).collect(),
            associate_public_ip_address: public_ip,
            instance_profile: (&template.profile).into(),
            block_device_mappings: template.devices.into_iter().map(mapping).collect(),
            metadata_options: MetadataOptions {
                http_tokens: template.metadata.tokens().to_owned(),
                http_put_response_hop_limit: template.metadata.hop_limit,
            },
            detailed_monitoring: template.detailed_monitoring,
            kubelet,
            user_data: template.user_data.map(|it| it.text).unwrap_or_default(),
            tags,
        }
    }

    /// What the class launches, with no instance type. `tenancy` is the pool's to say.
    pub(super) fn into_template(self, name: &str, tenancy: Option<String>) -> LaunchTemplate {
        let device = |BlockDeviceMapping { device_name, ebs, .. }| Device {
            name: device_name,
            delete_on_termination: ebs.delete_on_termination,
            disk: Disk {
                size: ebs.volume_size.trim_end_matches("Gi").parse().unwrap_or_default(),
                volume_type: ebs.volume_type,
                iops: ebs.iops,
                throughput: ebs.throughput,
                encrypted: ebs.encrypted,
                key: ebs.kms_key_id,
            },
        };
        let [Id { id: image }] = self.ami_selector_terms;
        let groups = self.security_group_selector_terms.into_iter().map(|it| Ref::new(it.id));
        LaunchTemplate {
            name: name.to_owned(),
            image,
            instance_type: String::new(),
            key_name: None,
            profile: Ref::new(self.instance_profile),
            network: InterfaceAttachment::Own {
                groups: groups.collect(),
                public_ip: self.associate_public_ip_address,
            },
            devices: self.block_device_mappings.into_iter().map(device).collect(),
            metadata: Metadata {
                tokens_required: self.metadata_options.http_tokens == "required",
                hop_limit: self.metadata_options.http_put_response_hop_limit,
            },
            detailed_monitoring: self.detailed_monitoring,
            ebs_optimized: None,
            cpu_credits: None,
            tenancy,
            spot: None,
            user_data: Some(UserData { text: self.user_data, compressed: false }),
            machine_tags: self.tags,
            interface_tags: Tags::new(),
        }
    }
}

fn is_reserved_tag(key: &str) -> bool {
    key.starts_with("kubernetes.io/cluster")
        || key.starts_with("karpenter.sh/node")
        || ["eks:eks-cluster-name", "karpenter.k8s.aws/ec2nodeclass"].contains(&key)
}
