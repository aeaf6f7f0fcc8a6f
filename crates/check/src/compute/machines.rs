//! Whether EC2 will launch a group's image on its instance types, in its zones.

use itertools::Itertools;
use kelson_manifest::{Group, Image, Spanned, SshKey};
use kelson_model::survey::{InstanceType, Seen, names};
use kelson_model::{Attr, GroupModel};
use kelson_protocol::{Arch, Role};

use crate::codes::{
    ACCESS_UNKNOWN, IMAGE_NOT_FOUND, IMAGE_UNFIT, INVALID_GROUP, MACHINE_TOO_SMALL, NOT_FOUND,
    TYPE_UNAVAILABLE,
};
use crate::outcome::{Outcomes, error_if};
use crate::words::{list, several};
use crate::world::World;

/// The burstable families that run only on shared hardware.
const NEVER_DEDICATED: [&str; 4] = ["t1.", "t2.", "t3a.", "t4g."];

// Operating systems by the user data that they read, as their images' names spell them.
const OWN_FORMAT: &[&str] = &["bottlerocket", "talos"];
const ONLY_IGNITION: &[&str] = &["fedora-coreos", "rhcos"];
const ONLY_CLOUD_INIT: &[&str] = &["al2023", "debian", "ubuntu"];

pub(super) fn check<'a>(
    world: &'a World<'a>,
    groups: impl IntoIterator<Item = (&'a Group, &'a GroupModel)>,
    out: &mut Outcomes,
) {
    for (group, placed) in groups {
        image(world, group, placed, out);
        zones(world, group, out);
        for name in names::instance_types(group) {
            let machine = GroupInstanceType { world, group, placed, name };
            match world.survey.compute.types.get(name) {
                Seen::Absent => {
                    let message = format!(
                        "instance type {name} of instance group {} does not exist, or is not offered in {}",
                        group.name, world.cluster.region
                    );
                    out.error(
                        TYPE_UNAVAILABLE,
                        name.span,
                        message,
                        "correct it, or choose another",
                    );
                }
                kind => {
                    machine.architecture(kind.found().copied(), out);
                    machine.tenancy(out);
                    kind.found()
                        .inspect(|kind| machine.features(kind, out))
                        .inspect(|kind| machine.size(kind, out));
                }
            }
        }
    }
}

pub(super) fn key_pair(world: &World<'_>, out: &mut Outcomes) {
    let Some(key) = &world.cluster.ssh_key else { return };
    match &key.value {
        SshKey::Existing(name) if world.survey.compute.key_pair.is_absent() => {
            let message = format!(
                "the SSH key pair {name} (sshKeyName) does not exist in {}",
                world.cluster.region
            );
            out.error(
                NOT_FOUND,
                key.span,
                message,
                "import it into this region, or remove sshKeyName",
            );
        }
        SshKey::Public(line)
            if !line.starts_with("ssh-rsa ") && !line.starts_with("ssh-ed25519 ") =>
        {
            let kind = line.split_whitespace().next().unwrap_or_default();
            out.error(
                INVALID_GROUP,
                key.span,
                format!("EC2 does not support an SSH key of the type {kind}"),
                "use an RSA or Ed25519 key",
            );
        }
        _ => {}
    }
}

fn image(world: &World<'_>, group: &Group, placed: &GroupModel, out: &mut Outcomes) {
    let (image, region) = (&group.machine.image, &world.cluster.region);
    if world.inventory.unanswered.contains_key(&placed.image) {
        let users = world.cluster.groups.iter().filter(|other| other.machine.image == *image);
        let message = format!(
            "image {image} of {} does not exist in {region}, or this account may not use it",
            several("instance group", users.map(|it| &it.name))
        );
        let hint = match image.value {
            Image::Id(_) => {
                "an AMI's ID is good in one region only: use this region's, or remove `image` for the default"
            }
            _ => {
                "its publisher may have withdrawn it: choose a current one, or remove `image` for the default"
            }
        };
        let hint = super::allowed_images::may_hide(world).unwrap_or_else(|| hint.to_owned());
        out.error(IMAGE_NOT_FOUND, image.span, message, hint);
    }
    if let Some(state) =
        world.known(&placed.image, Attr::State).filter(|state| *state != "available")
    {
        out.error(
            IMAGE_UNFIT,
            image.span,
            format!("image {image} is {state}, and not available"),
            "wait for it, or choose another",
        );
    }
    let name =
        world.known(&placed.image, Attr::Name).map_or_else(|| image.to_string(), str::to_owned);
    let unread = unread_user_data(&name.to_lowercase(), group.machine.ignition);
    if let Some((system, hint)) = unread.filter(|_| group.role != Role::Bastion) {
        let form = if group.machine.ignition { "Ignition config" } else { "shell script" };
        let message =
            format!("image {image} is of {system}, which does not run the {form} in the user data");
        out.error(IMAGE_UNFIT, image.span, message, hint);
    }
    if world.known(&placed.image, Attr::Platform) == Some("windows") && group.role != Role::Bastion
    {
        out.error(
            IMAGE_UNFIT,
            image.span,
            format!("image {image} is of Windows, and kelson's machines run Linux"),
            "choose a Linux image",
        );
    }
    let built_for = world.known(&placed.image, Attr::Architecture).and_then(|it| it.parse().ok());
    if let Some(arch) =
        built_for.filter(|it: &Arch| group.takes_any_type() && *it != group.machine.arch)
    {
        let message = format!(
            "image {image} is built for {arch}, and instance group {} takes any type of {}",
            group.name, group.machine.arch
        );
        out.error(IMAGE_UNFIT, image.span, message, format!("name types of {arch} in machineType"));
    }
    if world.creates(&placed.launcher) {
        licence(world, image, placed, out);
    }
}

/// An image that can be seen may still not be Auto Scaling's to launch.
fn licence(world: &World<'_>, image: &Spanned<Image>, placed: &GroupModel, out: &mut Outcomes) {
    if world.known(&placed.image, Attr::Encrypted) == Some("true") {
        let message = format!("image {image} is encrypted, and its key was not checked");
        let who =
            if placed.pool.is_some() { "Karpenter's role" } else { "AWSServiceRoleForAutoScaling" };
        let hint =
            format!("if that is a customer's key, see that {who} may use it and make grants of it");
        out.warn(ACCESS_UNKNOWN, image.span, message, hint);
    }
    if let Some(product) = world.known(&placed.image, Attr::Product) {
        let message =
            format!("image {image} is from the Marketplace, and launches only with a subscription");
        let hint = format!("see that this account has subscribed to the product {product}");
        out.warn(ACCESS_UNKNOWN, image.span, message, hint);
    }
}

/// The system of the image called `name`, with a fix, if it would pass over the group's user data.
fn unread_user_data(name: &str, ignition: bool) -> Option<(&'static str, &'static str)> {
    let other = if ignition {
        (ONLY_CLOUD_INIT, "set the annotation `kelson/ignition-images` to a list without it")
    } else {
        (ONLY_IGNITION, "list it in the annotation `kelson/ignition-images`")
    };
    let never = (OWN_FORMAT, "choose an image with cloud-init or Ignition, such as Ubuntu");
    [never, other].into_iter().find_map(|(systems, hint)| {
        systems.iter().find(|system| name.contains(**system)).map(|system| (*system, hint))
    })
}

/// Auto Scaling passes over a type that a zone lacks, so a zone fails only if it has none of them.
fn zones(world: &World<'_>, group: &Group, out: &mut Outcomes) {
    let compute = &world.survey.compute;
    let types = names::instance_types(group)
        .iter()
        .filter(|name| compute.types.get(name).found().is_some());
    let offers: Vec<_> =
        types.filter_map(|name| Some((name, *compute.offerings.get(name).found()?))).collect();
    let zones =
        group.subnets.iter().filter_map(|name| Some(&world.network.subnet_named(name)?.zone));
    for zone in
        zones.unique().filter(|zone| compute.zones.found().is_some_and(|all| all.contains(zone)))
    {
        let missing: Vec<_> = offers.iter().filter(|(_, zones)| !zones.contains(zone)).collect();
        if let Some((first, elsewhere)) = missing.first() {
            let types = several("instance type", missing.iter().map(|(name, _)| name));
            let message = format!(
                "instance group {} asks for {types}, which zone {zone} does not offer",
                group.name
            );
            let hint = if elsewhere.is_empty() {
                format!("choose another type; no zone of this region offers {first}")
            } else {
                let zones = list(elsewhere.iter().sorted());
                format!("choose another type or zone; {first} is offered in {zones}")
            };
            out.add(
                error_if(missing.len() == offers.len()),
                TYPE_UNAVAILABLE,
                first.span,
                message,
                hint,
            );
        }
    }
}

struct GroupInstanceType<'a> {
    world: &'a World<'a>,
    group: &'a Group,
    placed: &'a GroupModel,
    name: &'a Spanned<String>,
}

impl GroupInstanceType<'_> {
    fn label(&self) -> String {
        format!("instance type {} of instance group {}", self.name, self.group.name)
    }

    fn architecture(&self, kind: Option<&InstanceType>, out: &mut Outcomes) {
        let image = &self.group.machine.image;
        let spelt = |arch: Arch| format!("{} ({})", arch.name(), arch.uname());
        let runs: Vec<_> = match kind {
            Some(kind) => kind.architectures.iter().filter_map(|name| name.parse().ok()).collect(),
            None => vec![kelson_manifest::architecture(self.name)],
        };
        // Without an account, an image's name usually tells.
        let named = || {
            let (text, all) = (image.to_string(), Arch::ALL.into_iter());
            all.filter(|arch| text.contains(arch.name()) || text.contains(arch.uname()))
                .exactly_one()
                .ok()
        };
        let built_for = self
            .world
            .known(&self.placed.image, Attr::Architecture)
            .map_or_else(named, |name| name.parse().ok());
        if let Some(arch) = built_for.filter(|arch| !runs.contains(arch)) {
            let has = if runs.is_empty() {
                "another".to_owned()
            } else {
                format!("the {}", list(runs.into_iter().map(spelt)))
            };
            let message = format!(
                "{} has {has} architecture, and its image {image} is built for {}",
                self.label(),
                spelt(arch)
            );
            out.error(
                IMAGE_UNFIT,
                self.name.span,
                message,
                "use an image of the type's architecture; a group cannot mix architectures",
            );
        }
    }

    fn tenancy(&self, out: &mut Outcomes) {
        let (machine, network) = (&self.group.machine, &self.world.network);
        let asked = machine.tenancy.as_ref().filter(|tenancy| ***tenancy == "dedicated");
        let (span, why) = match asked {
            Some(tenancy) => (tenancy.span, "the group".to_owned()),
            None if network.dedicated => (self.name.span, format!("VPC {}", network.id)),
            None => return,
        };
        if NEVER_DEDICATED.iter().any(|family| self.name.starts_with(family)) {
            let message =
                format!("{} does not support dedicated tenancy, which {why} has", self.label());
            out.error(TYPE_UNAVAILABLE, span, message, "choose a type such as t3 or m5");
        }
    }

    fn features(&self, kind: &InstanceType, out: &mut Outcomes) {
        let (machine, mixed, label) =
            (&self.group.machine, self.group.scaling.mixed.is_some(), self.label());
        if kind.needs_ena && self.world.known(&self.placed.image, Attr::Ena) == Some("false") {
            let message =
                format!("{label} needs an image with ENA support, which {} lacks", machine.image);
            out.error(IMAGE_UNFIT, machine.image.span, message, "choose a current image");
        }
        if let Some(spot) = machine.spot.as_ref().filter(|_| !kind.spot && !mixed) {
            out.error(
                TYPE_UNAVAILABLE,
                spot.span,
                format!("{label} is not sold as spot capacity"),
                "remove maxPrice, or choose another type",
            );
        }
        if let Some(credits) = machine.cpu_credits.as_ref().filter(|_| !kind.burstable && !mixed) {
            out.warn(
                INVALID_GROUP,
                credits.span,
                format!("{label} is not burstable, so EC2 may refuse its cpuCredits"),
                "remove cpuCredits",
            );
        }
        if machine.ebs_optimized == Some(true) && !kind.ebs_optimizable {
            let message =
                format!("{label} does not support EBS optimization (rootVolumeOptimization)");
            out.error(
                INVALID_GROUP,
                self.name.span,
                message,
                "remove rootVolumeOptimization, or choose another type",
            );
        }
    }

    fn size(&self, kind: &InstanceType, out: &mut Outcomes) {
        let (role, memory, label) = (self.group.role, kind.memory, self.label());
        let (least, enough) = if role.serves_api() { (1025, 2048) } else { (0, 1024) };
        if role.is_node() && (1..enough).contains(&memory) {
            let load = if role.serves_api() {
                "the control plane"
            } else {
                "the kubelet, the CNI and the add-ons"
            };
            let message =
                format!("{label} has {memory} MiB of memory, which is too small for {load}");
            out.add(
                error_if(memory < least),
                MACHINE_TOO_SMALL,
                self.name.span,
                message,
                format!("choose a type with at least {enough} MiB"),
            );
        }
        let pods = kind.interfaces * kind.addresses_per_interface.saturating_sub(1);
        if role == Role::Node
            && self.world.cluster.cni.uses_vpc_addresses()
            && (1..4).contains(&pods)
        {
            let message = format!(
                "{label} has IP addresses for only {pods} pods, and the add-ons take those"
            );
            out.warn(MACHINE_TOO_SMALL, self.name.span, message, "choose a larger type");
        }
    }
}
