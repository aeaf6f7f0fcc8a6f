//! Fits a cluster to a cloud with no registry, no way out and one architecture, and stands in for
//! what its manifest expects the account to have.

use itertools::Itertools;
use kelson_machines::PACKAGED_KUBERNETES;
use kelson_manifest::{Addons, Assets, Cluster, Cni, Dns, Group, Image, Vpc, Zone};
use kelson_protocol::assets::Versions;
use kelson_protocol::{Arch, KubernetesVersion};

use crate::client::{Sandbox, blocking};
use crate::control::{Request, StandIn};
use crate::daemon::toolchain;
use crate::error::Result;
use crate::fleet::{outside, virtual_machine};

impl Sandbox {
    /// Makes `cluster` one that can boot here, and says what that changed or added.
    pub async fn adapt(&self, cluster: &mut Cluster, say: &dyn Fn(&str)) -> Result<()> {
        if self.has_machines() {
            say(&format!("sandbox: using {}", overrides(cluster).join("; ")));
            let versions = Versions { mirror: None, ..cluster.versions.clone() };
            blocking(say, move |say| Ok(toolchain(say)?.provide(&versions, say)?)).await?;
            if cluster.groups.iter().any(|group| virtual_machine::is_asked_for(&group.tags)) {
                blocking(say, |say| Ok(toolchain(say)?.provide_qemu(say)?)).await?;
            }
        }
        for (what, thing) in expectations(cluster) {
            self.stand_in(&cluster.region, &what, thing).await?.inspect(|line| say(line));
        }
        Ok(())
    }

    /// Changes `cluster` as [`Self::adapt`] does, and provides nothing for it.
    pub fn substitute(&self, cluster: &mut Cluster) {
        if self.has_machines() {
            overrides(cluster);
        }
    }

    /// Makes the bucket `name` if it is missing, and then gives a line that says so.
    pub async fn stand_in_bucket(&self, name: &str, region: &str) -> Result<Option<String>> {
        let (what, thing) = bucket(name);
        self.stand_in(region, &what, thing).await
    }

    async fn stand_in(&self, region: &str, what: &str, thing: StandIn) -> Result<Option<String>> {
        let made: bool = self.ask(&Request::StandIn { region: region.to_owned(), thing }).await?;
        Ok(made.then(|| format!("sandbox: standing in for {what}")))
    }
}

/// Changes what cannot work here, and names what is used instead.
fn overrides(cluster: &mut Cluster) -> Vec<String> {
    let (asked, packaged) = (*cluster.version, nearest_packaged(*cluster.version));
    cluster.version.value = packaged;
    let mirror = outside::url(outside::MIRROR);
    // etcd is the same build under every name. Its name stays, so that an upgrade has that step.
    let etcd = std::mem::take(&mut cluster.versions.etcd);
    cluster.versions = Versions { mirror: Some(mirror), etcd, ..Versions::defaults(packaged) };
    cluster.assets = Assets::default();
    let instead = if asked == packaged { String::new() } else { format!(" for {asked}") };
    let mut used = vec![format!("its own build of Kubernetes {packaged}{instead}")];

    if !matches!(*cluster.cni, Cni::Kubenet) || !*cluster.kube_proxy {
        used.push(format!("the bridge network and kube-proxy for `{}`", cluster.cni.name()));
        (cluster.cni.value, cluster.kube_proxy.value) = (Cni::Kubenet, true);
    }
    let left_out = leave_out_addons(cluster);
    if !left_out.is_empty() {
        used.push(format!("no {}", left_out.join(", ")));
    }
    if cluster.addons.karpenter.is_none() {
        used.extend(cluster.groups.iter_mut().filter_map(without_karpenter).unique());
    }
    if let Some(dns) = &mut cluster.addons.core_dns {
        let image = serde_json::Value::from(kelson_machines::COREDNS_IMAGE);
        dns.fields.insert("coreDNSImage".to_owned(), image.into());
    }
    used.extend(cluster.groups.iter_mut().flat_map(override_group).unique());
    used
}

/// Switches off the add-ons whose images would need a registry, and returns their names. CoreDNS
/// stays, since no cluster works without it, and so does all that is the user's own.
fn leave_out_addons(cluster: &mut Cluster) -> Vec<String> {
    let names = |cluster: &Cluster| {
        kelson_addons::select(cluster).iter().map(|addon| addon.name().to_owned()).collect_vec()
    };
    let mut left_out = names(cluster);
    let has_own_karpenter = kelson_addons::has_own_chart(cluster, kelson_addons::karpenter::NAME);
    let karpenter = cluster.addons.karpenter.take().filter(|_| has_own_karpenter);
    let Addons {
        core_dns,
        storage_classes,
        disabled,
        unmanaged,
        charts,
        objects,
        node_local_dns,
        ..
    } = std::mem::take(&mut cluster.addons);
    cluster.addons = Addons {
        core_dns,
        storage_classes,
        karpenter,
        disabled,
        unmanaged,
        charts,
        objects,
        ..Addons::default()
    };
    // Without the cache on each Node, pods have to ask CoreDNS itself.
    if let Some(address) = node_local_dns.as_ref().and_then(|cache| cache.get("localIP")) {
        let cache = serde_json::json!([address]);
        for group in &mut cluster.groups {
            let config = &mut group.components.kubelet.config;
            config.retain(|key, servers| key != "clusterDNS" || *servers != cache);
        }
    }
    let kept = names(cluster);
    left_out.retain(|name| !kept.contains(name));
    cluster.addons.charts.retain(|written| !left_out.contains(&written.name));
    left_out
}

/// Gives a group of Karpenter's an Auto Scaling group, with a machine for its pods to run on.
fn without_karpenter(group: &mut Group) -> Option<String> {
    group.karpenter.take()?;
    group.min_size.value = (*group.min_size).max((*group.max_size).min(1));
    (group.scaling.mixed, group.machine.spot) = (None, None);
    Some("Auto Scaling groups for Karpenter's".to_owned())
}

fn override_group(group: &mut Group) -> Vec<String> {
    let mut used = Vec::new();
    if group.host.proxy.take().is_some() {
        used.push("no proxy".to_owned());
    }
    if !std::mem::take(&mut group.host.packages).is_empty() {
        used.push("no further packages".to_owned());
    }
    // The port for the API leads to the loopback of a machine on the host's kernel.
    if group.role.serves_api() && virtual_machine::is_asked_for(&group.tags) {
        group.tags.remove(virtual_machine::TAG.0);
        used.push("no virtual machines for the API servers".to_owned());
    }
    if group.machine.arch != Arch::HOST {
        let arch = Arch::HOST;
        let kind = if arch == Arch::Arm64 { "t4g.medium" } else { "t3.medium" };
        let ubuntu = format!(
            "/aws/service/canonical/ubuntu/server/24.04/stable/current/{arch}/hvm/ebs-gp3/ami-id"
        );
        used.push(format!("{kind} for {}", group.machine.instance_type));
        group.machine.arch = Arch::HOST;
        kind.clone_into(&mut group.machine.instance_type.value);
        group.machine.image.value = Image::Parameter(ubuntu);
        group.machine.ignition = false;
        group.scaling.mixed = None;
    }
    used
}

/// The release itself if there is a package of it, or else the newest of the nearest minor.
fn nearest_packaged(asked: KubernetesVersion) -> KubernetesVersion {
    let nearness = |release: &KubernetesVersion| {
        (*release == asked, std::cmp::Reverse(release.minor.abs_diff(asked.minor)), *release)
    };
    PACKAGED_KUBERNETES.into_iter().max_by_key(nearness).unwrap_or(asked)
}

/// What the manifest takes for granted, each with words for it.
fn expectations(cluster: &Cluster) -> Vec<(String, StandIn)> {
    let discovery = cluster.iam.discovery.as_ref().map(|discovery| bucket(&discovery.bucket));
    let main = match &*cluster.dns {
        Dns::Zone { private, zone } => hosted_zone(cluster, zone, *private),
        Dns::None => None,
    };
    let twin = cluster.private_zone.as_ref().and_then(|zone| hosted_zone(cluster, zone, true));
    cluster.groups.iter().map(image).chain(main).chain(twin).chain(discovery).collect()
}

fn bucket(name: &str) -> (String, StandIn) {
    (format!("the bucket {name}"), StandIn::Bucket { name: name.to_owned() })
}

fn image(group: &Group) -> (String, StandIn) {
    let text = group.machine.image.to_string();
    // An image that is named for another architecture stays so, for the check to find.
    let spellings = [
        ("arm64", Arch::Arm64),
        ("aarch64", Arch::Arm64),
        ("amd64", Arch::Amd64),
        ("x86_64", Arch::Amd64),
    ];
    let named = spellings.into_iter().find(|(word, _)| text.contains(word));
    let arch = named.map_or(group.machine.arch, |(_, arch)| arch).to_string();
    let thing = match group.machine.image.value.clone() {
        Image::Id(name) => StandIn::Image { owner: None, name, arch },
        Image::Named { owner, name } => StandIn::Image { owner: Some(owner), name, arch },
        Image::Parameter(name) => StandIn::ImageParameter { name, arch },
    };
    (format!("the image {text}"), thing)
}

fn hosted_zone(cluster: &Cluster, zone: &Zone, private: bool) -> Option<(String, StandIn)> {
    let own = cluster.name.as_str();
    let parent =
        own.split_once('.').map(|(_, parent)| parent).filter(|parent| parent.contains('.'));
    let parent = parent.unwrap_or(own).to_owned();
    let (name, identifier, holding) = match zone {
        Zone::Enclosing => (parent, None, Some(own.to_owned())),
        Zone::Id(id) => (parent, Some(id.clone()), None),
        Zone::Name(name) => (name.clone(), None, None),
        Zone::Owned => return None,
    };
    let vpc = match &cluster.network.vpc {
        Vpc::Existing { id, .. } if private => Some(id.to_string()),
        _ => None,
    };
    Some((
        format!("the hosted zone {name}"),
        StandIn::HostedZone { name, private, vpc, identifier, holding },
    ))
}

#[cfg(test)]
mod tests {
    use kelson_manifest::testing::{MINIMAL, cluster, edited};

    use super::*;

    const EVERY_ADDON: &str = include_str!("../../addons/tests/addons/everything.yaml");

    #[test]
    fn without_a_registry_only_dns_and_the_users_own_remain() {
        let request = include_str!("../../addons/tests/addons/request.yaml");
        let mut cluster = cluster(&format!("{EVERY_ADDON}{request}"));
        let used = overrides(&mut cluster).join("; ");
        assert!(used.contains("for `cilium`") && used.contains("aws-ebs-csi-driver"), "{used}");
        let left = kelson_addons::select(&cluster);
        assert_eq!(
            left.iter().map(kelson_addons::Addon::name).sorted().collect_vec(),
            ["coredns", "credentials-requests", "objects", "podinfo", "storage-classes"]
        );
    }

    #[test]
    fn without_a_registry_no_kubelet_points_at_the_dns_cache() {
        let mut cluster = cluster(EVERY_ADDON);
        let has_own_dns =
            |group: &Group| group.components.kubelet.config.contains_key("clusterDNS");
        assert!(has_own_dns(&cluster.groups[0]));
        overrides(&mut cluster);
        assert!(!cluster.groups.iter().any(has_own_dns));
    }

    #[test]
    fn a_release_without_a_package_becomes_the_nearest() {
        let nearest =
            |minor, patch| nearest_packaged(KubernetesVersion::new(minor, patch)).to_string();
        assert_eq!(nearest(34, 0), "1.34.0");
        assert_eq!(nearest(34, 1), "1.34.3");
        assert_eq!(nearest(36, 0), "1.34.3");
        assert_eq!(nearest(32, 9), "1.33.4");
    }

    #[test]
    fn only_workers_become_virtual_machines() {
        let mut cluster = edited(MINIMAL, &["spec.cloudLabels={kelson-sandbox/machine: qemu}"]);
        let used = overrides(&mut cluster).join("; ");
        assert!(used.contains("no virtual machines for the API servers"), "{used}");
        for group in &cluster.groups {
            assert_eq!(virtual_machine::is_asked_for(&group.tags), !group.role.serves_api());
        }
    }

    #[test]
    fn a_group_of_another_architecture_gets_the_hosts() {
        let foreign = if Arch::HOST == Arch::Amd64 { "m7g.large" } else { "m7i.large" };
        let mut cluster = edited(MINIMAL, &[&format!("nodes:spec.machineType={foreign}")]);
        let used = overrides(&mut cluster).join("; ");
        assert!(used.contains(&format!("medium for {foreign}")), "{used}");
        assert!(cluster.groups.iter().all(|group| group.machine.arch == Arch::HOST));
    }
}
