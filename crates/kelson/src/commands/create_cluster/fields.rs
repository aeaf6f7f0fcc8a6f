//! The fields of a manifest that kOps' flags stand for.

use anyhow::Result;
use kelson_ops::cluster::NetworkRequest;
use serde_json::{Value, json};

use super::flags::{AccessArgs, KubernetesArgs, MachineArgs, NetworkArgs, Topology};

use crate::failure::hinted;

/// A list's field is left out when it would be empty.
fn listed<T>(items: &[T]) -> Option<&[T]> {
    Some(items).filter(|items| !items.is_empty())
}

fn capitalised(word: &str) -> String {
    let (first, rest) = word.split_at_checked(1).unwrap_or_default();
    first.to_uppercase() + &rest.to_lowercase()
}

impl KubernetesArgs {
    pub(super) fn fields(&self, name: &str) -> Result<Value> {
        let mut fields = json!({
            "channel": self.channel,
            "kubernetesVersion": self.kubernetes_version,
            "iam": {"legacy": false},
            "kubelet": {"anonymousAuth": false},
            "cloudLabels": self.cloud_labels.as_deref().map(labels).transpose()?,
        });
        if let Some(store) = &self.discovery_store {
            let store = format!("{}/{name}", store.trim_end_matches('/'));
            fields["serviceAccountIssuerDiscovery"] =
                json!({"discoveryStore": store, "enableAWSOIDCProvider": true});
            fields["iam"]["useServiceAccountExternalPermissions"] = true.into();
        }
        for gate in &self.kubernetes_feature_gates {
            let (gate, is_on) = (gate.trim_start_matches(['+', '-']), !gate.starts_with('-'));
            for component in
                ["kubeAPIServer", "kubeControllerManager", "kubeScheduler", "kubeProxy", "kubelet"]
            {
                fields[component]["featureGates"][gate] = is_on.to_string().into();
            }
        }
        Ok(fields)
    }

    /// The requests mean nothing to kelson. With them, the manifest is the one that kOps writes.
    pub(super) fn etcd_clusters(&self) -> Vec<Value> {
        let cluster = |name: &String| {
            json!({
                "name": name,
                "cpuRequest": if name == "main" { "200m" } else { "100m" },
                "memoryRequest": "100Mi",
                "manager": {"backupRetentionDays": 90},
            })
        };
        self.etcd_clusters.iter().map(cluster).collect()
    }
}

/// `a=b,c="d,e"`
fn labels(text: &str) -> Result<Value> {
    let mut is_quoted = false;
    let pairs = text.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let pairs = pairs.filter(|pair| !pair.trim().is_empty()).map(|pair| {
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| hinted(format!("{pair:?} is no tag"), "write KEY=VALUE"))?;
        Ok((key.trim(), value.trim_matches('"')))
    });
    pairs.collect()
}

impl NetworkArgs {
    pub(super) fn request(&self) -> NetworkRequest<'_> {
        NetworkRequest {
            region: self.zones.first().and_then(|zone| kelson_manifest::region_of(zone)),
            vpc: self.network_id.as_deref(),
            range: self.network_cidr.first().copied(),
            subnets: &self.subnets,
            utility_subnets: &self.utility_subnets,
        }
    }

    pub(super) fn fields(&self) -> Value {
        // A network that kelson lacks is written all the same, for the reader to refuse by name.
        let networking = match &*self.networking {
            "flannel" | "flannel-vxlan" => json!({"flannel": {"backend": "vxlan"}}),
            "flannel-udp" => json!({"flannel": {"backend": "udp"}}),
            "cilium" => json!({"cilium": {"enableNodePort": true}}),
            "cilium-eni" => json!({"cilium": {"enableNodePort": true, "ipam": "eni"}}),
            "cilium-etcd" => json!({"cilium": {"enableNodePort": true, "etcdManaged": true}}),
            "amazon-vpc-routed-eni" => json!({"amazonvpc": {}}),
            other => json!({other.replace('-', ""): {}}),
        };
        let kube_proxy = networking.get("cilium").map(|_| json!({"enabled": false}));
        json!({
            "kubeProxy": kube_proxy,
            "networking": networking,
            "additionalNetworkCIDRs": self.network_cidr.get(1..).and_then(listed),
            "DisableSubnetTags": self.disable_subnet_tags.then_some(true),
        })
    }
}

impl AccessArgs {
    pub(super) fn fields(&self, name: &str, network: &NetworkArgs) -> Value {
        let default = if self.dns_zone.is_some() { "public" } else { "none" };
        let dns = capitalised(self.dns.as_deref().unwrap_or(default));
        let has_records = dns != "None" && !name.ends_with(".k8s.local");
        let has_balancer = !has_records
            || network.topology == Topology::Private
            || self.api_loadbalancer_type.is_some()
            || self.api_ssl_certificate.is_some();
        let balancer = json!({
            "class": "Network",
            "type": capitalised(self.api_loadbalancer_type.as_deref().unwrap_or("public")),
            "sslCertificate": self.api_ssl_certificate,
        });
        let bastion = (network.bastion && has_records)
            .then(|| json!({"bastionPublicName": format!("bastion.{name}")}));
        let public_name = (has_records && dns == "Public").then(|| format!("api.{name}"));
        json!({
            "api": if has_balancer { json!({"loadBalancer": balancer}) } else { json!({"dns": {}}) },
            "topology": {"dns": {"type": dns}, "bastion": bastion},
            "dnsZone": self.dns_zone,
            "masterPublicName": self.api_public_name.clone().or(public_name),
            "kubernetesApiAccess": self.admin_access,
            "sshAccess": listed(&self.ssh_access),
        })
    }
}

impl MachineArgs {
    /// The fields of the groups of the control plane, the API servers, the workers and the bastion.
    pub(super) fn fields(&self, public_ip: Option<bool>) -> [Value; 4] {
        let mixed = |types: &[String]| (types.len() > 1).then(|| json!({"instances": types}));
        let control_plane = json!({
            "image": self.control_plane_image.as_ref().or(self.image.as_ref()),
            "machineType": self.control_plane_size.first(),
            "mixedInstancesPolicy": mixed(&self.control_plane_size),
            "rootVolumeSize": self.control_plane_volume_size.filter(|size| *size != 0),
            "rootVolumeType": self.control_plane_volume_type,
            "tenancy": self.control_plane_tenancy,
            "additionalSecurityGroups": listed(&self.control_plane_security_groups),
            "associatePublicIp": public_ip,
        });
        let nodes = json!({
            "image": self.node_image.as_ref().or(self.image.as_ref()),
            "machineType": self.node_size.first(),
            "mixedInstancesPolicy": mixed(&self.node_size),
            "rootVolumeSize": self.node_volume_size.filter(|size| *size != 0),
            "rootVolumeType": self.node_volume_type,
            "tenancy": self.node_tenancy,
            "additionalSecurityGroups": listed(&self.node_security_groups),
            "associatePublicIp": public_ip,
        });
        let plain = |image: Option<&String>| {
            let image = image.or(self.image.as_ref());
            json!({"image": image, "associatePublicIp": public_ip})
        };
        [control_plane, plain(None), nodes, plain(self.bastion_image.as_ref())]
    }
}
