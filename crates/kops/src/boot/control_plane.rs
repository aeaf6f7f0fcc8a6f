//! The steps of the machines that read the store and run etcd and the controllers.

use itertools::Itertools;
use kelson_check::codes::{KUBERNETES_TAG, NOT_FOUND, QUORUM};
use kelson_check::needs::{Fact, Need, Step};
use kelson_model::survey::DeployedVolume;
use kelson_protocol::state::ENCRYPTION_CONFIG;
use kelson_protocol::{Role, ports};

use super::{Machine, allowed, call, fact, step};
use crate::addons::Job;
use crate::node_config::NodeConfig;
use crate::{Etcd, Place};

impl Machine<'_> {
    pub(super) fn control_plane(&self) -> Vec<Step> {
        let etcd = self.stored.etcd();
        let folders = || etcd.iter().map(|it| &it.folder);
        let pruning =
            folders().map(|it| allowed("s3:DeleteObject", it.0.join("*").arn(self.partition())));
        let mut manifests = vec![self.stored.contents.layout.channel()];
        manifests.extend(self.stored.addons.iter().map(|addon| addon.manifest.clone()));
        let addons = manifests.iter().map(|it| fact(self.exists(it)));
        let addons = self.read(&manifests).into_iter().chain(addons);
        vec![
            step("attach-volumes", "attach its etcd volumes", self.attach_volumes(&etcd)),
            step("start-etcd", "start etcd", etcd.iter().flat_map(|it| self.start_etcd(it))),
            Step { essential: false, ..step("prune-backups", "delete old backups", pruning) },
            // Those that are installed already are in etcd.
            Step { essential: false, ..step("install-addons", "install add-ons", addons) },
            step("initialize-nodes", "initialize new Nodes", self.initialize_nodes()),
            step("publish-names", "publish its address", self.publish_names()),
            step("serve-joins", "let workers join", self.serve_joins()),
        ]
    }

    /// kOps makes a new CA where it misses one, which no running machine would trust.
    pub(super) fn read_keys(&self, config: &NodeConfig) -> Step {
        let (stored, layout) = (self.stored, &self.stored.contents.layout);
        let mut kept = config.keypairs.keys().map(|name| stored.keyset(name)).collect_vec();
        let has_encryption = *stored.spec.at("encryptionConfig") == true;
        kept.extend(
            has_encryption.then(|| stored.spec.secret_store(layout).join(ENCRYPTION_CONFIG)),
        );
        let urls = config.etcd_manifests.iter().chain(&config.channels_manifest);
        let manifests = (urls.filter_map(|url| Place::parse(url)))
            .chain(config.static_manifests.iter().map(|it| layout.root.join(&it.path)))
            .collect_vec();

        let bring_back = "bring it back from the bucket's versions or a copy before any `kops update \
                          cluster`: a new key would not fit the cluster";
        let mut needs = self.read(kept.iter().chain(&manifests));
        needs.extend(kept.iter().map(|it| fact(self.exists_or(it, bring_back.to_owned()))));
        needs.extend(manifests.iter().map(|it| fact(self.exists(it))));
        step("read-keys", "read its keys and static pods", needs)
    }

    /// An API server without etcd of its own.
    pub(super) fn reach_etcd(&self) -> Step {
        let etcd = self.stored.etcd().into_iter().filter(|etcd| etcd.name != "cilium");
        let ports = etcd.filter_map(|etcd| ports::etcd(&etcd.name));
        step("reach-etcd", "reach etcd", ports.map(|ports| Need::ControlPlane(ports.client)))
    }

    fn attach_volumes(&self, all: &[Etcd]) -> Vec<Need> {
        let arn =
            |resource: &str| self.partition().arn("ec2", &self.model.cluster.region, "*", resource);
        let mut needs = self.service("ec2");
        needs.extend(["ec2:DescribeInstances", "ec2:DescribeVolumes"].map(|it| allowed(it, "*")));
        needs.push(allowed("ec2:AttachVolume", arn("instance/*")));
        for etcd in all {
            for (member, _) in etcd.members.iter().filter(|(_, group)| *group == *self.group.name) {
                let volumes = etcd.volumes(member, &self.deployed.etcd_volumes);
                needs.push(fact(self.has_volume(etcd, member, &volumes)));
                let ids = volumes.iter().map(|it| format!("volume/{}", it.volume.id()));
                needs.extend(ids.map(|id| allowed("ec2:AttachVolume", arn(&id))));
            }
        }
        let grant = call("kms:CreateGrant", "*").given("kms:GrantIsForAWSResource", "true".into());
        needs.extend([Need::Allowed(grant), allowed("kms:Decrypt", "*")]);
        needs
    }

    /// A machine takes any free volume in its own zone that has the tags.
    fn has_volume(&self, etcd: &Etcd, member: &str, volumes: &[&DeployedVolume]) -> Fact {
        let need = format!("the volume of member {member} of etcd {}", etcd.name);
        let DeployedVolume { volume, state, instance } = match volumes {
            [only] => only,
            [] => {
                let why =
                    format!("the volume {} is missing, with its data", etcd.volume_name(member));
                let hint = format!(
                    "{}, which makes an empty one; unless most members keep theirs, etcd must then be \
                     restored from a backup",
                    self.update()
                );
                return Fact::fails(need, why).blame(NOT_FOUND, hint);
            }
            several => {
                let ids = several.iter().map(|it| it.volume.id()).join(" and ");
                let hint =
                    format!("take the tags Name and {} off all but the right one", etcd.tag());
                let why = format!("{ids} are all tagged as that member's, and any may be taken");
                return Fact::fails(need, why).blame(KUBERNETES_TAG, hint);
            }
        };
        let (id, zone) = (volume.id(), &volume.resource.zone);
        let mut zones = self.model.cluster.subnets_of(self.group).map(|subnet| &*subnet.zone);
        let is_stranger = |id: &&String| {
            !self
                .deployed
                .machines
                .iter()
                .any(|it| it.id == **id && self.stored.serves_api(&it.group))
        };
        if let Some(tag) = etcd.lacking_tag(member, &volume.tags) {
            let why = format!("{id} lacks the tag {tag}, by which etcd-manager finds it");
            Fact::fails(need, why).blame(KUBERNETES_TAG, self.update())
        } else if let Some(other) = zones.find(|it| *it != zone) {
            let hint = format!(
                "give the group only a subnet in {zone} with `kops edit ig {}`, and {}",
                self.group.name,
                self.update()
            );
            Fact::fails(need, format!("{id} is in {zone}, and the machine may be in {other}"))
                .blame(NOT_FOUND, hint)
        } else if let Some(holder) = instance.as_ref().filter(is_stranger) {
            let why =
                format!("{id} is attached to {holder}, which is no running control-plane node");
            Fact::fails(need, why)
                .blame(QUORUM, format!("run `aws ec2 detach-volume --volume-id {id}`"))
        } else if matches!(state.as_str(), "available" | "in-use") {
            Fact::holds(need, format!("it is {id}"))
        } else {
            let hint = if state == "error" {
                format!("delete it, and {}, which makes an empty one", self.update())
            } else {
                "wait for EC2 to finish with it, and check again".to_owned()
            };
            Fact::fails(need, format!("{id} is in the state {state}")).blame(NOT_FOUND, hint)
        }
    }

    fn start_etcd(&self, etcd: &Etcd) -> Vec<Need> {
        let (folder, partition) = (&etcd.folder, self.partition());
        let listing = call("s3:ListBucket", folder.0.bucket_arn(partition));
        let mut needs = self.read([&folder.spec(), &folder.marker()]);
        needs.push(Need::Allowed(listing.given("s3:prefix", folder.0.prefix())));
        needs.push(allowed("s3:PutObject", folder.0.join("*").arn(partition)));
        needs.push(self.bucket_key("kms:GenerateDataKey"));
        needs.extend(etcd.peer_ports().into_iter().map(Need::ControlPlane));
        needs
    }

    /// A Node keeps a taint until the cloud controller has found its instance.
    fn initialize_nodes(&self) -> Vec<Need> {
        let cluster = &self.model.cluster;
        let mut calls = vec![call("ec2:DescribeInstances", "*")];
        if *self.stored.spec.at("cloudControllerManager.configureCloudRoutes") == true {
            let tables = self.partition().arn("ec2", &cluster.region, "*", "route-table/*");
            calls.extend([call("ec2:DescribeRouteTables", "*"), call("ec2:CreateRoute", tables)]);
        }
        [self.service("ec2"), self.calls_of(Job::CloudController, calls)].concat()
    }

    /// A new control-plane node has a new address.
    fn publish_names(&self) -> Vec<Need> {
        let Some(zone) = self.zone().filter(|_| self.stored.addon(Job::Dns).is_some()) else {
            return Vec::new();
        };
        let arn = self.partition().arn("route53", "", "", &format!("hostedzone/{}", zone.id));
        let calls = vec![
            call("route53:ChangeResourceRecordSets", &arn),
            call("route53:ListResourceRecordSets", &arn),
            call("route53:ListHostedZones", "*"),
        ];
        let route53 = Need::Service("route53", self.model.cluster.region.to_string());
        [vec![route53], self.calls_of(Job::Dns, calls)].concat()
    }

    /// kops-controller has STS say who a worker is, and hands it its group's configuration.
    fn serve_joins(&self) -> Vec<Need> {
        let layout = &self.stored.contents.layout;
        let mut needs = [self.service("sts"), self.service("ec2")].concat();
        needs.push(allowed("ec2:DescribeInstances", "*"));
        needs.extend(self.read([&layout.node_configs().join(Role::Node.name()).join("*")]));
        needs
    }
}
