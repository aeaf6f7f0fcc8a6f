//! What a machine needs from outside beside kelson's own assets: packages, images, charts and
//! Session Manager.

use itertools::Itertools;
use kelson_manifest::Cluster;
use kelson_protocol::addon::Chart;
use kelson_protocol::assets::PAUSE_IMAGE;
use kelson_protocol::steps::{AgentStep, StepId};
use kelson_protocol::{Proxy, Role};

use super::HTTPS;
use super::agent::AgentBoot;
use super::site::GroupInSubnet;
use crate::network::Origin;
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::report::{Destination, Site};

const HTTP: u16 = 80;
const KUBERNETES_REGISTRY: &str = "registry.k8s.io";
/// The add-ons without which no Node takes pods.
const ESSENTIAL: [&str; 5] =
    ["aws-vpc-cni", "calico", "cilium", "flannel", "aws-cloud-controller-manager"];

pub(super) struct ChartSource {
    addon: String,
    url: String,
    /// Whether the manifest names the place.
    own: bool,
}

pub(super) fn chart_sources(cluster: &Cluster) -> Vec<ChartSource> {
    let mut sources = Vec::new();
    for addon in kelson_addons::select(cluster) {
        let release = addon.document(&kelson_addons::LateValues::default()).release;
        let Some(Chart::Published { reference, repository, .. }) = release.map(|it| it.chart)
        else {
            continue;
        };
        let name = addon.name();
        let own = cluster.assets.charts.is_some()
            || cluster
                .addons
                .charts
                .iter()
                .any(|it| it.name == name && (it.repository.is_some() || it.chart.is_some()));
        let url = repository.unwrap_or(reference);
        sources.push(ChartSource { addon: name.to_owned(), url, own });
    }
    sources
}

impl AgentBoot<'_> {
    /// The image may have the packages already, so this is never an error.
    pub(super) fn install_packages(&self, out: &mut Outcomes) {
        let purpose = if self.config.host.packages.is_empty() {
            self.network_packages()
        } else {
            Some("install its packages")
        };
        if let Some(purpose) = purpose {
            let subject = self.subject(StepId::Agent(AgentStep::PrepareHost).name(), purpose);
            let subject = Requirer { essential: false, ..subject };
            self.fetch(subject, (Site::Downloads, ""), ("the package mirror", HTTP), true, out);
        }
    }

    /// What the agent may have to install for the network. Ubuntu's full images lack only ipset.
    fn network_packages(&self) -> Option<&'static str> {
        let image = self.group.machine.image.to_string();
        let is_ubuntu = image.contains("ubuntu") && !image.contains("minimal");
        match self.config.proxy_mode() {
            _ if self.group.machine.ignition => None,
            Some("ipvs") => Some("install ipset, if its image has none"),
            _ if is_ubuntu => None,
            Some("nftables") => Some("install nftables, if its image has none"),
            _ => Some("install iptables, if its image has none"),
        }
    }

    /// No pod starts without the pause image, and no Node is Ready without its CNI's.
    pub(super) fn pull_images(&self, out: &mut Outcomes) {
        let containerd = &self.config.host.containerd;
        let mirrored = self.world.cluster.assets.images.as_ref().map(|it| it.remap(PAUSE_IMAGE));
        let pause = containerd.sandbox_image.as_deref().unwrap_or(PAUSE_IMAGE);
        // Whoever moves only the pause image may have moved the others in the charts' values.
        let others = (mirrored.as_deref().unwrap_or(PAUSE_IMAGE), mirrored.is_some());
        let registries =
            [(pause, true), others].map(|(image, essential)| (registry(image), essential));
        for (registry, essential) in registries.into_iter().unique_by(|(registry, _)| *registry) {
            let from = self.mirror_of(registry).filter(|_| mirrored.is_none()).unwrap_or(registry);
            let subject = Requirer { essential, ..self.subject("pull-images", "pull images") };
            self.pull(from, from != KUBERNETES_REGISTRY, subject, out);
        }
    }

    /// Any control-plane node may come to lead, and the leader fetches the add-ons' charts.
    pub(super) fn fetch_charts(&self, charts: &[ChartSource], out: &mut Outcomes) {
        if self.group.role != Role::ControlPlane {
            return;
        }
        for ChartSource { addon, url, own } in charts {
            let subject = self.subject("install-addons", "install add-ons");
            let subject = Requirer { essential: ESSENTIAL.contains(&addon.as_str()), ..subject };
            let what = format!("the chart of {addon} at ");
            self.fetch(subject, (Site::Downloads, &what), address(url), *own, out);
        }
    }

    /// A machine boots without it, so this is never an error.
    pub(super) fn reach_session_manager(&self, out: &mut Outcomes) {
        let (cluster, purpose) = (self.world.cluster, "reach Session Manager");
        let subject = Requirer { essential: false, ..self.subject("open-sessions", purpose) };
        for service in ["ssm", "ssmmessages"].iter().filter(|_| *cluster.iam.session_manager) {
            let host = cluster.partition().host(service, &cluster.region);
            let outcome = self
                .through_proxy(&host)
                .map_or_else(|| self.service(service, &cluster.region, HTTPS).0, |(_, it)| it);
            out.need(subject, format!("TCP {HTTPS} to {host}"), outcome);
        }
    }
}

impl GroupInSubnet<'_> {
    /// The mirror that containerd asks first for the images of `registry`.
    pub(super) fn mirror_of(&self, registry: &str) -> Option<&str> {
        let mirrors = &self.settings.containerd.registry_mirrors;
        mirrors.get(registry).or(mirrors.get("*"))?.first().map(String::as_str)
    }

    pub(super) fn pull(&self, from: &str, own: bool, subject: Requirer<'_>, out: &mut Outcomes) {
        let (name, port) = address(from);
        self.fetch(subject, (Site::Registry, "the registry "), (name, port), own, out);

        // Both registries redirect to layers in S3, which the S3 endpoint's policy then judges.
        // registry.k8s.io makes no promise about its buckets, and has other names in some regions.
        let region = &self.world.cluster.region;
        let (bucket, essential) = if name == KUBERNETES_REGISTRY {
            (format!("prod-registry-k8s-io-{region}"), false)
        } else if name.contains(".dkr.ecr.") {
            (format!("prod-{region}-starport-layer-bucket"), true)
        } else {
            return;
        };
        if let Origin::Endpoint(endpoint) = self.origin_at("s3", region)
            && let Some(outcome) = crate::access::layers(self.world, endpoint, &bucket)
        {
            let need = format!("layers from bucket {bucket}");
            out.need(Requirer { essential, ..subject }, need, outcome);
        }
    }

    /// Records the need to reach a host, or the proxy that would carry the connection.
    fn fetch(
        &self,
        subject: Requirer<'_>,
        place: (Site, &str),
        address: (&str, u16),
        own: bool,
        out: &mut Outcomes,
    ) {
        let (need, outcome) = self.reach_host(place, address, own);
        out.need(subject, need, outcome);
    }

    pub(super) fn reach_host(
        &self,
        (site, what): (Site, &str),
        (name, port): (&str, u16),
        own: bool,
    ) -> (String, Outcome) {
        self.through_proxy(name).unwrap_or_else(|| {
            let outcome = self.past_proxy(name, self.host_named(name, port, own));
            let to = Destination::Outside(site, name.to_owned());
            (format!("TCP {port} to {what}{name}"), outcome.toward(to))
        })
    }

    /// The need to reach the proxy, if that carries the connections to `host`.
    pub(super) fn through_proxy(&self, host: &str) -> Option<(String, Outcome)> {
        let Proxy { host, port, .. } =
            self.settings.proxy.as_ref().filter(|it| it.carries(host))?;
        Some((format!("TCP {port} to the proxy {host}"), self.proxy(host, *port)))
    }
}

pub(super) fn registry(image: &str) -> &str {
    let first = image.split_once('/').map(|(first, _)| first);
    first.filter(|first| first.contains(['.', ':'])).unwrap_or("docker.io")
}

pub(super) fn address(url: &str) -> (&str, u16) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let authority = rest.split('/').next().unwrap_or(rest);
    let authority = authority.rsplit('@').next().unwrap_or(authority);
    let written =
        authority.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
    written.unwrap_or((authority, if scheme == "http" { HTTP } else { HTTPS }))
}
