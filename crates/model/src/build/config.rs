//! What machines are told: each group's immutable configuration, and the roster.

use kelson_manifest::{Cluster, Cni, Group, KarpenterGroup};
use kelson_protocol::assets::Versions;
use kelson_protocol::config::{self, ControlPlane, EtcdCluster, WarmPool};
use kelson_protocol::roster::{self, IamIdentity, PodDependencies, Taint};
use kelson_protocol::{ComponentSettings, NodeConfig, Role, Roster, bootstrap};

use super::{Builder, Infrastructure};
use crate::names;

impl Builder<'_> {
    /// The configuration of a group, unless it runs no agent.
    pub(super) fn node_config(&self, group: &Group) -> Option<NodeConfig> {
        let (cluster, network) = (self.cluster, &self.cluster.network);
        (group.role != Role::Bastion).then(|| NodeConfig {
            cluster: self.name.to_owned(),
            group: group.name.to_string(),
            role: group.role,
            // A new etcd or Helm must outdate only the machines that run it.
            versions: match group.role {
                Role::ControlPlane => cluster.versions.clone(),
                _ => Versions {
                    etcd: String::new(),
                    helm: String::new(),
                    ..cluster.versions.clone()
                },
            },
            network: config::Network {
                pods: (!cluster.cni.uses_vpc_addresses()).then_some(*network.pod_cidr),
                services: *network.service_cidr,
                non_masquerade: *network.non_masquerade_cidr,
                dns_domain: network.cluster_domain.clone(),
                dns_address: *network.cluster_dns,
                bridge: matches!(*cluster.cni, Cni::Kubenet),
            },
            host: group.host.clone(),
            kubelet: group.components.kubelet.clone(),
            kube_proxy: cluster.kube_proxy.then(|| group.components.kube_proxy.clone()),
            ecr: kelson_addons::pulls_from_ecr(cluster),
            warm_pool: group.scaling.warm_pool.as_ref().map(|_| WarmPool {
                auto_scaling_group: names::scaling_group(self.name, &group.name, group.role),
            }),
            control_plane: group.role.serves_api().then(|| self.control_plane(group)),
        })
    }

    fn control_plane(&self, group: &Group) -> ControlPlane {
        let etcd = self.cluster.etcd.iter().map(|etcd| EtcdCluster {
            name: etcd.name.to_string(),
            settings: ComponentSettings { env: etcd.env.clone(), ..ComponentSettings::default() },
        });
        let keys_handed_over = group.role == Role::ControlPlane && self.hands_over_keys();
        ControlPlane {
            api_server: group.components.api_server.clone(),
            controller_manager: group.components.controller_manager.clone(),
            scheduler: group.components.scheduler.clone(),
            etcd: etcd.collect(),
            service_account_issuer: self.default_issuer(),
            iam_authenticator: self.cluster.addons.iam_authenticator.is_some(),
            keys_on_volume: keys_handed_over || *self.cluster.temporary_bootstrap,
            keys_handed_over,
            custom_encryption: *self.cluster.own_encryption_config,
            adoption: self.inputs.adoption.clone(),
        }
    }

    /// Whether the control plane gets the keys in the default way, for which its volumes must be
    /// fit. Those that may go back to kOps are given no keys to keep.
    pub(super) fn hands_over_keys(&self) -> bool {
        let holding = self.cluster.etcd.iter().filter(|etcd| *etcd.name == bootstrap::VOLUME);
        self.inputs.takes_hand_over
            && self.inputs.adoption.is_none()
            && !*self.cluster.temporary_bootstrap
            && holding.flat_map(|etcd| &etcd.members).all(|member| member.volume.encrypted)
    }

    fn default_issuer(&self) -> String {
        match &self.issuer {
            Some(issuer) => issuer.url.clone(),
            None => format!("https://{}", self.qualified("api.internal")),
        }
    }

    fn pod_dependencies(&self) -> PodDependencies {
        let Cluster { cni, network, .. } = self.cluster;
        let first = self.cluster.groups_of(Role::ControlPlane).next();
        let written =
            first.and_then(|it| it.components.api_server.flags.get("service-account-issuer"));
        PodDependencies {
            cni: cni.name().to_owned(),
            pods: (!cni.uses_vpc_addresses()).then_some(*network.pod_cidr),
            services: *network.service_cidr,
            issuers: written.cloned().unwrap_or_else(|| vec![self.default_issuer()]),
        }
    }

    pub(super) fn roster(
        &self,
        Infrastructure { control_plane, names, .. }: &Infrastructure,
    ) -> Roster {
        let joining = self.cluster.groups.iter().filter(|group| group.role != Role::Bastion);
        let nodes = control_plane.iter().map(|(group, node)| roster::ControlPlaneNode {
            group: group.clone(),
            address: node.private_ip.clone(),
            etcd: node.etcd.clone(),
        });
        Roster {
            cluster_id: Some(self.inputs.cluster_id.clone()),
            kubernetes: self.cluster.version.value,
            groups: joining
                .map(|group| (group.name.to_string(), self.roster_entry(group)))
                .collect(),
            control_plane: nodes.collect(),
            api_names: names.api.clone(),
            backups: self.cluster.etcd.iter().map(|it| (it.name.to_string(), it.backups)).collect(),
            certificate_lifetime: self.cluster.certificate_lifetime,
            pod_dependencies: Some(self.pod_dependencies()),
        }
    }

    fn roster_entry(&self, group: &Group) -> roster::Group {
        let own = names::instance_role(self.name, group.role);
        roster::Group {
            role: group.role,
            identity: match &group.profile {
                Some(profile) => IamIdentity { profile: profile.name.clone(), role: None },
                None => IamIdentity { profile: own.clone(), role: Some(own) },
            },
            labels: group.labels.clone(),
            taints: taints(group),
        }
    }
}

/// The user's taints. A machine that holds the keys has its role's too, whatever others it has.
fn taints(group: &Group) -> Vec<Taint> {
    let mut taints: Vec<_> = group.taints.iter().map(|taint| taint.value.clone()).collect();
    if let Some(key) = group.role.node_label().filter(|_| group.role.serves_api())
        && !taints.iter().any(|taint| taint.key == key && taint.effect == "NoSchedule")
    {
        taints.push(Taint { key: key.into(), value: String::new(), effect: "NoSchedule".into() });
    }
    taints.extend(group.karpenter.as_ref().map(|_| Taint {
        key: KarpenterGroup::UNREGISTERED.into(),
        value: String::new(),
        effect: "NoExecute".into(),
    }));
    taints
}
