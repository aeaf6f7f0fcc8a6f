//! What the next machine of each group goes through: kOps' user data, nodeup, etcd-manager,
//! kops-controller and the add-ons that a Node waits for.

mod control_plane;
mod launch;
mod names;
mod worker;

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_check::codes::{CONFIG_MISMATCH, NOT_JUDGED, STATE_DAMAGED, STATE_MISMATCH};
use kelson_check::needs::{Boot, Fact, Need, Step, WebIdentity};
use kelson_iam::Partition;
use kelson_manifest::Group;
use kelson_model::survey::{Deployed, DeployedGroup, Seen, Traffic};
use kelson_model::{Account, Model};
use kelson_protocol::Role;
use kelson_protocol::steps::Permission;

use crate::addons::{Addon, Job};
use crate::node_config::NodeConfig;
use crate::user_data::BootConfig;
use crate::{Console, Layout, Place, Stored};

/// The audience of the tokens that kOps gives its add-ons.
const AUDIENCE: &str = "amazonaws.com";

/// All that was read of a cluster.
#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub(crate) stored: &'a Stored,
    pub(crate) deployed: &'a Deployed,
    pub(crate) model: &'a Model,
    pub(crate) account: &'a Account,
}

/// One group's next machine.
#[derive(derive_more::Deref)]
struct Machine<'a> {
    #[deref]
    observed: Observed<'a>,
    group: &'a Group,
    scaling: &'a DeployedGroup,
}

impl Observed<'_> {
    pub(crate) fn boots(self) -> BTreeMap<String, Boot> {
        let boots = self.model.cluster.groups.iter().map(|group| {
            let scaling = &self.deployed.groups[&*group.name];
            (group.name.to_string(), Machine { observed: self, group, scaling }.boot())
        });
        boots.collect()
    }

    fn partition(&self) -> Partition {
        self.model.cluster.partition()
    }

    /// The hint for what `kops update cluster` makes.
    fn update(&self) -> String {
        format!("run `{}`", self.stored.update_command())
    }
}

impl Machine<'_> {
    fn boot(&self) -> Boot {
        let role = self.group.role;
        let is_idle = *self.group.max_size == 0 && role != Role::ControlPlane;
        let mut boot = Boot {
            essential: role.is_node() && !is_idle,
            launch: self.launch(),
            ..Boot::default()
        };
        let Some(template) = self.scaling.template.as_ref().filter(|_| role.is_node()) else {
            return boot;
        };
        let user_data = template.user_data.as_ref().map_or("", |it| &it.text);
        boot.steps =
            match (self.stored.why_unknown(), BootConfig::of(user_data, self.group.machine.arch)) {
                (Some(why), _) => {
                    vec![step(Console::NODEUP, "boot", [fact(Fact::unknown("a known boot", why))])]
                }
                (None, None) => vec![step(Console::DOWNLOAD, "boot", [fact(self.no_script())])],
                (None, Some(config)) => {
                    boot.pod_network = self.pod_network();
                    self.steps(&config)
                }
            };
        boot.steps.retain(|step| !step.needs.is_empty());
        boot
    }

    fn no_script(&self) -> Fact {
        let why = format!("{} has no user data that starts nodeup", self.template_name());
        Fact::fails("kOps' user data", why).blame(CONFIG_MISMATCH, self.update())
    }

    fn steps(&self, boot: &BootConfig) -> Vec<Step> {
        let config =
            self.stored.node_configs.get(&*self.group.name).and_then(|it| it.as_ref().ok());
        let mut steps = vec![
            step(Console::DOWNLOAD, "download nodeup", downloads([boot.nodeup.clone()])),
            step("read-config", "read its configuration", self.read_config(boot)),
        ];
        if let Some(config) = config {
            let assets = downloads(config.downloads(self.group.machine.arch));
            steps.push(step("install-assets", "install Kubernetes", assets));
            steps.push(step("pull-images", "pull images", self.pull_images(config)));
            steps.extend(self.group.role.serves_api().then(|| self.read_keys(config)));
            steps.extend(config.enable_lifecycle_hook.then(|| self.enter_service()));
        }
        match self.group.role {
            Role::ControlPlane => steps.extend(self.control_plane()),
            Role::ApiServer => steps.push(self.reach_etcd()),
            _ => steps.push(step("start-kubelet", "start the kubelet", self.reach_api(boot))),
        }
        steps.push(step("assign-addresses", "give its pods addresses", self.assign_addresses()));
        steps
    }

    fn read_config(&self, boot: &BootConfig) -> Vec<Need> {
        let own = &self.stored.contents.layout;
        let named = boot.config_base.as_deref().and_then(Place::parse);
        let layout = named.map_or_else(|| own.clone(), |root| Layout { root });
        let place = layout.node_config(self.group.role, &self.group.name);
        let mut needs = vec![Need::Credentials];
        needs.extend(match &boot.config_server {
            Some(server) => self.ask_controller(server, boot),
            None => self.read([&place]),
        });
        needs.push(fact(if layout.root == own.root {
            self.has_its_hash(&place, boot)
        } else {
            let why = format!("{} reads another store, {}", self.template_name(), layout.root);
            let hint =
                format!("check the cluster in that store; or to move it here, {}", self.update());
            Fact::unknown(place.to_string(), why).blame(STATE_MISMATCH, hint)
        }));
        needs
    }

    fn has_its_hash(&self, place: &Place, boot: &BootConfig) -> Fact {
        let Seen::Found(yaml) = self.stored.contents.bytes(place) else {
            return match self.exists(place) {
                missing @ Fact { blame: Some(_), .. } => missing,
                _ => Fact::unknown(place.to_string(), "it could not be read"),
            };
        };
        let (need, found, wanted) =
            (place.to_string(), NodeConfig::hash(yaml), &boot.nodeup_config_hash);
        if !wanted.is_empty() && found != *wanted {
            let why = format!(
                "its hash is {found}, and {} asks for {wanted}, so nodeup stops",
                self.template_name()
            );
            return Fact::fails(need, why).blame(CONFIG_MISMATCH, self.update());
        }
        match self.stored.node_configs.get(&*self.group.name) {
            Some(Err(why)) => Fact::unknown(need, format!("kelson cannot parse {place}: {why}"))
                .blame(NOT_JUDGED, "see by hand that its assets and images can be reached"),
            _ => Fact::holds(need, "it has the hash that the launch template asks for"),
        }
    }

    fn pull_images(&self, config: &NodeConfig) -> Vec<Need> {
        let is_control_plane = self.group.role == Role::ControlPlane;
        let addons = self.stored.addons.iter();
        let addons = addons.filter(|addon| is_control_plane || addon.job == Job::PodNetwork);
        let managers = self.stored.spec.items("etcdClusters").iter().filter(|_| is_control_plane);
        let managers = managers.filter_map(|etcd| etcd["manager"]["image"].as_str());
        let spec = &self.stored.spec;
        let unread = spec.has_secret_in_pod_network().then(|| {
            format!(
                "{}/cilium/cilium",
                spec.text("networking.cilium.registry").unwrap_or("quay.io")
            )
        });
        let images = config
            .images()
            .chain(addons.flat_map(Addon::images))
            .chain(managers)
            .chain(unread.as_deref());
        // A Kubernetes that is not a release has its images among the assets, under a bare name.
        let images = images.filter(|image| image.contains('/'));
        let images = images.unique_by(|image| image.split('/').next()).collect_vec();
        let from_ecr = images.iter().any(|image| image.contains(".dkr.ecr."));
        let login = from_ecr.then(|| allowed("ecr:GetAuthorizationToken", "*"));
        images.into_iter().map(|image| Need::Pull(image.to_owned())).chain(login).collect()
    }

    fn enter_service(&self) -> Step {
        let region = &self.model.cluster.region;
        let group =
            format!("autoScalingGroup:*:autoScalingGroupName/{}", self.scaling.scaling.name);
        let group = self.partition().arn("autoscaling", region, "*", &group);
        let calls = [
            allowed("autoscaling:DescribeLifecycleHooks", "*"),
            allowed("autoscaling:CompleteLifecycleAction", group),
        ];
        step(
            "enter-service",
            "leave the warm pool",
            self.service("autoscaling").into_iter().chain(calls),
        )
    }

    /// Where pods have the VPC's addresses, nodeup asks how many fit, and a Node is unready until it
    /// has some to give. Cilium's operator gets them on the control plane, for all.
    fn assign_addresses(&self) -> Vec<Need> {
        let spec = &self.stored.spec;
        let assigns = if !spec.at("networking.amazonvpc").is_null() {
            true
        } else if spec.text("networking.cilium.ipam") == Some("eni") {
            self.group.role == Role::ControlPlane
        } else {
            return Vec::new();
        };
        let mut needs = self.service("ec2");
        needs.push(allowed("ec2:DescribeInstanceTypes", "*"));
        if assigns {
            let calls = ["ec2:DescribeNetworkInterfaces", "ec2:AssignPrivateIpAddresses"];
            needs.extend(
                self.calls_of(Job::PodNetwork, calls.map(|action| call(action, "*")).into()),
            );
        }
        needs
    }

    fn pod_network(&self) -> Vec<(Traffic, &'static str)> {
        let spec = &self.stored.spec;
        let unwrapped = (Traffic::udp(53), "pods' DNS, which crosses the VPC unwrapped");
        let bgp = (Traffic::tcp(179), "Calico's BGP");
        let networks = spec.at("networking").as_object().into_iter().flatten();
        let traffic = networks.flat_map(|(name, fields)| {
            let mode = ["tunnel", "encapsulationMode", "backend"].map(|key| fields[key].as_str());
            match (name.as_str(), mode.into_iter().flatten().next()) {
                ("cilium" | "flannel", Some("vxlan")) => {
                    vec![(Traffic::udp(8472), "the VXLAN overlay")]
                }
                ("cilium", Some("geneve")) => vec![(Traffic::udp(6081), "the Geneve overlay")],
                ("flannel", _) => vec![(Traffic::udp(8285), "Flannel's overlay")],
                ("calico", Some("vxlan")) => vec![(Traffic::udp(4789), "the VXLAN overlay")],
                ("calico", Some("none")) => vec![bgp.clone()],
                ("calico", _) => {
                    let ip_in_ip = Traffic { protocol: Some(4), ..Traffic::ALL };
                    vec![bgp.clone(), (ip_in_ip, "Calico's IP-in-IP overlay")]
                }
                ("amazonvpc" | "cilium" | "kindnet" | "kubenet", _) => vec![unwrapped.clone()],
                _ => Vec::new(),
            }
        });
        traffic.collect()
    }

    /// An add-on makes its `calls` with a role of its own, or else with the machine's.
    fn calls_of(&self, job: Job, calls: Vec<Permission>) -> Vec<Need> {
        let own = self.stored.addon(job).and_then(Addon::identity).and_then(|it| {
            Some(WebIdentity {
                role: it.role.to_owned(),
                provider: self.stored.provider_of(it.role)?,
                subject: format!("system:serviceaccount:{}:{}", it.namespace, it.name),
                audience: AUDIENCE.to_owned(),
            })
        });
        let Some(identity) = own else { return calls.into_iter().map(Need::Allowed).collect() };
        let cluster = &self.model.cluster;
        let issuer = kelson_addons::Issuer::of(cluster, &cluster.region);
        let documents =
            issuer.iter().flat_map(|it| it.keys().map(|key| Place::new(&it.bucket, &key)));
        let documents = documents.map(|place| fact(self.exists(&place)));
        self.service("sts")
            .into_iter()
            .chain(documents)
            .chain([Need::Assume(identity, calls)])
            .collect()
    }

    /// Reading `objects` with the machine's role.
    fn read<'p>(&self, objects: impl IntoIterator<Item = &'p Place>) -> Vec<Need> {
        let (partition, mut needs) = (self.partition(), self.service("s3"));
        needs.extend(objects.into_iter().map(|it| allowed("s3:GetObject", it.arn(partition))));
        needs.push(self.bucket_key("kms:Decrypt"));
        needs
    }

    /// This is evaluated only if a customer's key encrypts the bucket.
    fn bucket_key(&self, action: &'static str) -> Need {
        let region = &self.model.state.region;
        let through_s3 = self.partition().via_service("s3", region);
        let keys = self.partition().arn("kms", region, "*", "key/*");
        Need::Allowed(call(action, keys).given("kms:ViaService", through_s3))
    }

    fn service(&self, service: &'static str) -> Vec<Need> {
        let region =
            if service == "s3" { &self.model.state.region } else { &*self.model.cluster.region };
        let host = self.partition().host(service, region);
        vec![Need::Resolve(host), Need::Service(service, region.clone())]
    }

    /// For an object that `kops update cluster` writes.
    fn exists(&self, place: &Place) -> Fact {
        self.exists_or(place, self.update())
    }

    fn exists_or(&self, place: &Place, hint: String) -> Fact {
        match self.stored.contents.entry(place) {
            Seen::Found(_) => Fact::holds(place.to_string(), "it exists"),
            Seen::Unseen => Fact::unknown(place.to_string(), "its folder could not be listed"),
            Seen::Absent => {
                Fact::fails(place.to_string(), "it is missing").blame(STATE_DAMAGED, hint)
            }
        }
    }

    fn template_name(&self) -> String {
        let DeployedGroup { scaling, version, .. } = self.scaling;
        format!("version {version} of launch template {}", scaling.resource.template.as_str())
    }
}

fn step(name: &'static str, purpose: &'static str, needs: impl IntoIterator<Item = Need>) -> Step {
    let mut unique = Vec::new();
    for need in needs {
        if !unique.contains(&need) {
            unique.push(need);
        }
    }
    Step { name, purpose, essential: true, needs: unique }
}

/// One need for all files that have the same mirrors' hosts.
fn downloads(files: impl IntoIterator<Item = Vec<String>>) -> impl Iterator<Item = Need> {
    let host = |url: &String| url::Url::parse(url).ok()?.domain().map(str::to_owned);
    let files = files.into_iter().unique_by(move |urls| urls.iter().map(host).collect_vec());
    files.flat_map(move |urls| {
        urls.first().and_then(host).map(Need::Resolve).into_iter().chain([Need::Download(urls)])
    })
}

fn fact(fact: Fact) -> Need {
    Need::Fact(fact)
}

fn call(action: &'static str, resource: impl Into<String>) -> Permission {
    Permission { action, resource: resource.into(), condition: None, reason: "" }
}

fn allowed(action: &'static str, resource: impl Into<String>) -> Need {
    Need::Allowed(call(action, resource))
}
