//! A cluster as kOps' store has it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kelson_manifest::{Cluster, Finding, Group, Reading, Sources, codes, read_despite_errors};
use kelson_model::survey::Deployed;
use kelson_protocol::state::Location;

use crate::addons::{self, Addon, Job};
use crate::node_config::NodeConfig;
use crate::spec::Spec;
use crate::{Contents, Place};

/// The minors of kOps 1 whose boot is known.
pub(crate) const KNOWN_MINORS: RangeInclusive<u32> = 32..=37;

#[derive(Clone, Debug)]
pub struct Stored {
    /// The cluster as it was last applied, with its groups as they are written, but for
    /// Karpenter's. What kelson does not support has a stand-in.
    pub cluster: Cluster,
    pub(crate) location: Location,
    pub(crate) contents: Contents,
    /// The Cluster that was last applied.
    pub(crate) spec: Spec,
    /// The InstanceGroups, by name.
    pub(crate) groups: BTreeMap<String, Spec>,
    /// Each group's configuration that was read, or why nodeup could not parse it.
    pub(crate) node_configs: BTreeMap<String, Result<NodeConfig, String>>,
    pub(crate) addons: Vec<Addon>,
    /// Only the account tells.
    pub(crate) under_terraform: bool,
}

/// A store whose Cluster does not say where in AWS it is.
#[derive(Debug)]
pub struct Unreadable {
    pub sources: Sources,
    pub findings: Vec<Finding>,
}

impl Stored {
    /// `contents` were read to [`Depth::Boot`](crate::Depth), from the folder around `location`.
    pub fn new(location: Location, contents: Contents) -> Result<Self, Box<Unreadable>> {
        let (layout, spec) = (&contents.layout, contents.spec());
        let sources = contents.sources_with(&contents.applied());
        let Reading { cluster, mut findings } = read_despite_errors(&sources);
        let is_of_aws = spec.text("cloudProvider").is_none_or(|cloud| cloud == "aws");
        let Some(mut cluster) = cluster.filter(|it| is_of_aws && !it.region.is_empty()) else {
            let is_the_cause = |it: &Finding| is_of_aws || it.message.contains("cloudProvider");
            findings.retain(|it| it.is_error() && is_the_cause(it));
            findings.sort_by_key(|finding| finding.code == codes::REFUSED);
            return Err(Unreadable { sources, findings }.into());
        };

        let folder = layout.groups();
        let groups = contents.under(&folder).filter_map(|(place, _)| {
            Some((place.within(&folder)?.to_owned(), contents.document(place)?))
        });
        let groups: BTreeMap<_, _> = groups.collect();
        cluster.groups.retain(|group| groups.get(&*group.name).is_none_or(|it| !is_karpenters(it)));
        let release = spec.text("kubernetesVersion").map(|it| it.trim_start_matches('v').parse());
        if let Some(Ok(release)) = release {
            (cluster.version.value, cluster.versions.kubernetes) = (release, release);
        }
        let etcd = spec.items("etcdClusters").first().and_then(|it| it["version"].as_str());
        etcd.unwrap_or("unknown").clone_into(&mut cluster.versions.etcd);

        let node_configs = cluster.groups.iter().filter_map(|Group { name, role, .. }| {
            let yaml = *contents.bytes(&layout.node_config(*role, name)).found()?;
            Some((name.to_string(), crate::parse(yaml)))
        });
        let (node_configs, addons) = (node_configs.collect(), Addon::all(&contents));
        Ok(Self {
            cluster,
            location,
            contents,
            spec,
            groups,
            node_configs,
            addons,
            under_terraform: false,
        })
    }

    pub fn name(&self) -> &str {
        &self.location.cluster
    }

    pub fn is_applied(&self) -> bool {
        self.contents.is_applied()
    }

    /// The documents as they were written, which findings point into.
    pub fn sources(&self) -> Sources {
        self.contents.sources()
    }

    /// The release of kOps that last updated the cluster.
    pub fn release(&self) -> Option<&str> {
        let text = *self.contents.bytes(&self.contents.layout.version()).found()?;
        Some(str::from_utf8(text).ok()?.trim())
    }

    /// With the hints that fit how it was applied: kOps has a group launch its template's latest
    /// version, and Terraform one by its number.
    pub(crate) fn applied_as(&self, deployed: &Deployed) -> Self {
        let under_terraform = deployed.groups.values().any(|it| it.version.parse::<u64>().is_ok());
        Self { under_terraform, ..self.clone() }
    }

    /// The command that has kOps bring the account to its store.
    pub fn update_command(&self) -> String {
        let how = if self.under_terraform {
            "--target terraform --out . && terraform apply"
        } else {
            "--yes"
        };
        format!("kops update cluster {} {how}", self.name())
    }

    pub fn roll_command(&self) -> String {
        format!("kops rolling-update cluster {} --yes", self.name())
    }

    /// Patterns of all that kelson reads of the store, which is no private key, secret or backup.
    pub fn readable(&self) -> Vec<Place> {
        let layout = &self.contents.layout;
        let folders =
            [layout.groups(), layout.objects(), layout.node_configs(), self.spec.ssh_keys(layout)];
        let specs = self.etcd().into_iter().map(|etcd| etcd.folder.spec());
        let objects = [layout.config(), layout.completed(), layout.version(), layout.channel()];
        let addons =
            addons::readable(&self.spec).map(|(name, _)| layout.addons().join(&format!("{name}*")));
        folders
            .into_iter()
            .map(|it| it.join("*"))
            .chain(objects)
            .chain(addons)
            .chain(specs)
            .collect()
    }

    /// Why the way in which the machines boot is not known, if it is not.
    pub(crate) fn why_unknown(&self) -> Option<String> {
        let (oldest, newest) = KNOWN_MINORS.into_inner();
        let known = format!("kelson knows the boot of kOps 1.{oldest} to 1.{newest}");
        let minor = |release: &str| {
            release.trim_start_matches('v').strip_prefix("1.")?.split('.').next()?.parse().ok()
        };
        match self.release() {
            None => Some(format!("the store does not say which kOps made it, and {known}")),
            Some(release) if !minor(release).is_some_and(|it| KNOWN_MINORS.contains(&it)) => {
                Some(format!("kOps {release} made it, and {known}"))
            }
            _ if self.spec.text("nonMasqueradeCIDR").is_some_and(|range| range.contains(':')) => {
                Some("it is an IPv6 cluster, and kelson follows only IPv4".to_owned())
            }
            _ => None,
        }
    }

    /// Whether the machines learn the control plane's addresses from each other.
    pub(crate) fn uses_gossip(&self) -> bool {
        self.cluster.name.ends_with(".k8s.local")
            && self.spec.text("topology.dns.type") != Some("None")
    }

    pub fn has_classic_balancer(&self) -> bool {
        self.spec.text("api.loadBalancer.class") == Some("Classic")
    }

    pub(crate) fn addon(&self, job: Job) -> Option<&Addon> {
        self.addons.iter().find(|addon| addon.job == job && addon.runs())
    }
}

pub(crate) fn is_karpenters(group: &Spec) -> bool {
    group.text("manager") == Some("Karpenter")
}
