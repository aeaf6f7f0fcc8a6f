//! The machine pools, which become instance groups: one for each control-plane node, and one of
//! workers in each zone.

use itertools::Itertools;
use kelson_iam::Partition;
use kelson_protocol::Arch;
use serde_json::json;

use super::config::InstallConfig;
use super::overlay::Overlay;
use crate::instance_types::architecture;
use crate::read::cursor::Cursor;
use crate::read::forms::is_name;
use crate::read::machine::{INSTANCE_TYPE, is_instance_type};
use crate::read::network::region_of;
use crate::{Blueprint, BlueprintError, Document, Finding, PoolIdentity, Spanned, codes};

pub(super) struct Pools<'a> {
    control_plane: Pool<'a>,
    workers: Pool<'a>,
}

struct Pool<'a> {
    /// `controlPlane` or an item of `compute`. It may not be written.
    own: Cursor<'a>,
    aws: Cursor<'a>,
    replicas: Spanned<u32>,
    zones: Vec<Spanned<String>>,
}

impl<'a> Pools<'a> {
    pub(super) fn read(config: &InstallConfig<'a>) -> Self {
        let compute = config.root.at("compute");
        compute.require_unique("name");
        let mut workers = compute.at("worker");
        for pool in compute.items() {
            let name = pool.at("name");
            match name.str() {
                None | Some("worker") if !workers.exists() => workers = pool,
                Some("edge") if pool.at("replicas").integer::<u32>().is_none_or(|it| *it == 0) => {
                    pool.ignore("the pool has no machines");
                }
                _ => {
                    let hint = "kelson reads the one pool `worker`; write an InstanceGroup \
                                document beside the install-config for each other";
                    name.error(codes::REFUSED, "is a further pool", hint);
                }
            }
        }
        let control_plane = config.root.at("controlPlane");
        // The installer overwrites the name before it validates.
        control_plane.at("name");
        config.root.at("arbiter");
        Self {
            control_plane: Pool::read(control_plane, config),
            workers: Pool::read(workers, config),
        }
    }

    pub(super) fn written_zones(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.control_plane.zones.iter().chain(&self.workers.zones).unique_by(|zone| &zone.value)
    }

    /// Gives `zones` to each pool that names none.
    pub(super) fn spread_over(&mut self, zones: &[Spanned<String>]) {
        for pool in [&mut self.control_plane, &mut self.workers] {
            if pool.zones.is_empty() {
                pool.zones = zones.to_vec();
            }
        }
    }

    pub(super) fn identities(&self) -> Vec<PoolIdentity> {
        let written = [&self.control_plane, &self.workers].into_iter().filter_map(Pool::identity);
        written.map(|(identity, _)| identity).dedup().collect()
    }

    /// The installer gives every image an Ignition config, so an `amiID` is taken to read one.
    pub(super) fn declare_images(&self, config: &InstallConfig<'_>, cluster: &mut Overlay) {
        const ANNOTATION: &str = "kelson/ignition-images";
        let images = [&self.control_plane, &self.workers].into_iter().filter_map(Pool::image);
        let images = images.dedup().collect_vec();
        let is_said = config.root.at("metadata.annotations").at(ANNOTATION).exists();
        if let Some(first) = images.first().filter(|_| !is_said) {
            cluster.annotate(ANNOTATION, Spanned::new(images.iter().join(","), first.span));
        }
    }

    /// The Cluster as far as `blueprint` and the pools decide it, and the groups.
    pub(super) fn documents(
        &self,
        config: &InstallConfig<'_>,
        blueprint: Blueprint,
    ) -> Option<(Document, Vec<Document>)> {
        let Self { control_plane, workers } = self;
        let is_alone = (*control_plane.replicas, *workers.replicas) == (1, 0);
        let size = if is_alone { "2xlarge" } else { "xlarge" };
        let (of_control_plane, of_workers) =
            (control_plane.overlay(config, size), workers.overlay(config, "xlarge"));
        if *workers.replicas == 0 {
            let message =
                "with no workers, only pods that tolerate the control plane's taint can run";
            let finding = Finding::warning(codes::NOT_OPENSHIFT, message).at(workers.replicas.span);
            config.root.report().add(finding.hint("give the pool `worker` a machine"));
        }

        let names = |pool: &Pool<'_>| pool.zones.iter().map(ToString::to_string).collect();
        let blueprint = Blueprint {
            zones: names(workers),
            control_plane_zones: names(control_plane),
            control_plane_count: Some(*control_plane.replicas as usize),
            node_count: Some(*workers.replicas as usize),
            // In OpenShift etcd is on the root volume, so its key is the one that was meant.
            etcd_member: json!({
                "encryptedVolume": true,
                "kmsKeyId": control_plane.field("rootVolume.kmsKeyARN").str(),
            }),
            ..blueprint
        };
        let refuse = |cause: BlueprintError| {
            if let BlueprintError::ControlPlaneCount(_) = cause {
                let predicate = format_args!("cannot be used: {cause}");
                control_plane.own.at("replicas").error(codes::INVALID, predicate, "write 3");
            }
        };
        let mut documents = blueprint.documents().map_err(refuse).ok()?.0.into_iter();
        let cluster = documents.next()?;
        let groups = documents.map(|group| match group.root.text_at(&["spec", "role"]) {
            Some("Node") => of_workers.over(&group, workers.replicas.span),
            _ => of_control_plane.over(&group, control_plane.replicas.span),
        });
        Some((cluster, groups.collect()))
    }
}

impl<'a> Pool<'a> {
    fn read(own: Cursor<'a>, config: &InstallConfig<'a>) -> Self {
        let replicas = own.at("replicas").integer().unwrap_or(own.place(3));
        let mut pool = Self { own, aws: config.aws, replicas, zones: Vec::new() };
        let region = config.region.as_str();
        let is_zone = |text: &str| {
            let letter = text.strip_prefix(region).filter(|_| region_of(text) == Some(region));
            region.is_empty() || letter.is_some_and(|letter| letter.len() == 1)
        };
        let expected = format!("an availability zone of the region, such as {region}a");
        let zones = pool.list("zones").items().filter_map(|zone| zone.checked(&expected, is_zone));
        pool.zones = zones.unique_by(|zone| zone.value.clone()).collect();
        pool
    }

    /// The pool's own field, and that of `defaultMachinePlatform`.
    fn layers(&self, path: &str) -> [Cursor<'a>; 2] {
        [self.own.at("platform.aws"), self.aws.at("defaultMachinePlatform")].map(|it| it.at(path))
    }

    fn field(&self, path: &str) -> Cursor<'a> {
        let [own, default] = self.layers(path);
        own.or(default)
    }

    /// As in Go, an empty list is not set.
    fn list(&self, path: &str) -> Cursor<'a> {
        let [own, default] = self.layers(path);
        if own.items().next().is_some() { own } else { default }
    }

    /// As in Go, a zero is not set.
    fn number(&self, path: &str) -> Option<Spanned<u32>> {
        self.layers(path).into_iter().filter_map(Cursor::integer).find(|number| **number != 0)
    }

    fn image(&self) -> Option<Spanned<String>> {
        self.field("amiID").or(self.aws.at("amiID")).id("ami")
    }

    /// The fields of each of the pool's groups. `size` is that of the default instance type.
    fn overlay(&self, config: &InstallConfig<'_>, size: &str) -> Overlay {
        let mut group = Overlay::default();
        group.set("spec.machineType", self.instance_type(size));
        group.offer("spec.image", self.image());
        group.set(
            "spec.rootVolumeSize",
            self.number("rootVolume.size").unwrap_or(self.own.place(120)),
        );
        group.offer("spec.rootVolumeType", self.field("rootVolume.type").word());
        group.offer("spec.rootVolumeIops", self.number("rootVolume.iops"));
        group.offer("spec.rootVolumeThroughput", self.number("rootVolume.throughput"));
        group.offer("spec.rootVolumeEncryptionKey", self.field("rootVolume.kmsKeyARN").arn());
        let tokens = self.field("metadataService.authentication").text();
        group.offer(
            "spec.instanceMetadata.httpTokens",
            tokens.map(|it| it.map(|it| it.to_lowercase())),
        );
        let security_groups = self.list("additionalSecurityGroupIDs").security_groups();
        group.list("spec.additionalSecurityGroups", &security_groups);
        group.offer("spec.iam.profile", self.profile(config));
        self.layers("cpuOptions");
        group
    }

    fn instance_type(&self, size: &str) -> Spanned<String> {
        let (field, wanted) = (self.field("type"), self.own.at("architecture"));
        let arch = Arch::ALL.into_iter().find(|arch| wanted.str() == Some(arch.name()));
        let Some(written) = field.checked(INSTANCE_TYPE, is_instance_type) else {
            let family = if arch == Some(Arch::Arm64) { "m6g" } else { "m6i" };
            return self.own.place(format!("{family}.{size}"));
        };
        let actual = architecture(&written);
        if let Some(arch) = arch.filter(|arch| *arch != actual) {
            let predicate = format_args!("is {arch}, but {written} is an {actual} type");
            wanted.error(codes::INVALID, predicate, "make the two agree");
        }
        written
    }

    /// A pool that names either of the two fields takes neither from the default.
    fn identity(&self) -> Option<(PoolIdentity, Cursor<'a>)> {
        let layers = self.layers("iamRole").into_iter().zip(self.layers("iamProfile"));
        let (role, profile) =
            layers.into_iter().find(|(role, profile)| role.or(*profile).str().is_some())?;
        if role.str().is_some() && profile.str().is_some() {
            role.error(codes::INVALID, "is beside `iamProfile`", "keep one of the two");
        }
        let field = role.or(profile);
        let is_valid = |text: &str| is_name(&format!("a{text}a"), "+=,.@_-");
        let name = field.checked("its name, without a path or an ARN", is_valid)?.value;
        let kind = if role.str().is_some() { PoolIdentity::Role } else { PoolIdentity::Profile };
        Some((kind(name), field))
    }

    /// The ARN of the machines' instance profile, if it is the user's.
    fn profile(&self, config: &InstallConfig<'_>) -> Option<Spanned<String>> {
        let (identity, field) = self.identity()?;
        let (PoolIdentity::Role(name) | PoolIdentity::Profile(name)) = &identity;
        let Some(answers) = &config.supplement.answers else {
            let assumption = format!("{name} is taken to be an instance profile");
            InstallConfig::assume(field, &assumption, "`kelson check` looks it up");
            let resource = format!("instance-profile/{name}");
            return Some(field.place(Partition::of(&config.region).arn(
                "iam",
                "",
                "000000000000",
                &resource,
            )));
        };
        let arn = answers.profiles.get(&identity);
        if arn.is_none() {
            let predicate = match identity {
                PoolIdentity::Role(_) => "names no role that is in an instance profile",
                PoolIdentity::Profile(_) => "names no instance profile of this account",
            };
            let hint = format!(
                "correct it, or run `aws iam create-instance-profile --instance-profile-name \
                 {name}` and `aws iam add-role-to-instance-profile`"
            );
            field.error(codes::DANGLING, predicate, hint);
        }
        arn.map(|arn| field.place(arn.clone()))
    }
}
