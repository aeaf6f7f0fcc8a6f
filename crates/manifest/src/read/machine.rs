//! Reads what goes into a launch template: the type, the image and the volumes.

use kelson_iam::Partition;
use kelson_protocol::Role;

use super::cursor::Cursor;
use super::forms::{id_prefix, is_name, is_word};
use super::ignition;
use super::inherited::Inherited;
use crate::instance_types::{architecture, default_image, default_instance_type};
use crate::{ExtraVolume, Image, MachineSpec, Spanned, Spot, Volume, codes};

pub(super) fn read(spec: Cursor<'_>, role: Role, inherited: &Inherited<'_>) -> MachineSpec {
    let partition = inherited.partition;
    let written_image = spec
        .at("image")
        .parse("`ami-…`, `ssm:PARAMETER` or `OWNER/NAME`", |text| image(text, partition));
    if spec.at("image").str().is_some_and(|image| image.starts_with("kope.io/")) {
        let hint = "remove it to get Ubuntu 24.04, or name a current image";
        spec.at("image").error(
            codes::REFUSED,
            "is one of kOps' own images, which are retired",
            hint,
        );
    }
    let instance_type = instance_type(spec, role);
    let arch = architecture(&instance_type);
    let root_volume = VolumeFields {
        size: "rootVolumeSize",
        kind: "rootVolumeType",
        iops: "rootVolumeIops",
        throughput: "rootVolumeThroughput",
        encrypted: "rootVolumeEncryption",
        key: "rootVolumeEncryptionKey",
        default_size: match role {
            Role::Bastion | Role::Bootstrap => 32,
            Role::ControlPlane => 64,
            Role::ApiServer | Role::Node => 128,
        },
    };
    let volumes = spec.at("volumes");
    volumes.require_unique("device");
    let tokens = spec.at("instanceMetadata.httpTokens");
    let hops = spec.at("instanceMetadata.httpPutResponseHopLimit");
    let image = written_image.unwrap_or_else(|| spec.place(default_image(partition, arch)));
    let is_declared =
        spec.at("image").str().is_some_and(|it| inherited.ignition_images.contains(it));
    MachineSpec {
        instance_type,
        arch,
        ignition: is_declared || ignition::is_known(&image),
        image,
        root_volume: volume(spec, &root_volume),
        volumes: volumes.items().map(extra_volume).collect(),
        ebs_optimized: spec.at("rootVolumeOptimization").flag(),
        tenancy: spec.at("tenancy").text(),
        cpu_credits: spec.at("cpuCredits").text(),
        detailed_monitoring: spec.at("detailedInstanceMonitoring").is_on(),
        metadata_tokens_required: tokens.place(tokens.str() != Some("optional")),
        metadata_hop_limit: hops.integer().unwrap_or(hops.place(1)),
        // Beside a mix, the price is only a limit for the Spot machines that the mix asks for.
        spot: spot(spec)
            .filter(|_| role != Role::ControlPlane || !spec.at("mixedInstancesPolicy").exists()),
    }
}

pub(super) const INSTANCE_TYPE: &str = "an instance type such as m6i.large";

pub(super) fn is_instance_type(text: &str) -> bool {
    is_name(text, ".-") && text.contains('.') && !text.contains(|c: char| c.is_ascii_uppercase())
}

fn instance_type(spec: Cursor<'_>, role: Role) -> Spanned<String> {
    let field = spec.at("machineType");
    let first = field.parse(INSTANCE_TYPE, |text| {
        text.split(',').next().filter(|first| is_instance_type(first)).map(str::to_owned)
    });
    let is_cut_short = |first: &&Spanned<String>| Some(first.as_str()) != field.str();
    if let Some(first) = first.as_ref().filter(is_cut_short).filter(|_| !is_karpenters(spec)) {
        field.translated(
            format_args!("is read as {first} alone"),
            "list several in `mixedInstancesPolicy`",
        );
    }
    let mixed = spec.at("mixedInstancesPolicy.instances").items().next();
    let mixed = mixed.and_then(|it| it.checked(INSTANCE_TYPE, is_instance_type));
    let default = || default_instance_type(role, spec.at("image").str().unwrap_or_default());
    // A control-plane node has one type, and under kOps that is never one outside the mix.
    let chosen = if role == Role::ControlPlane { mixed.or(first) } else { first.or(mixed) };
    chosen.unwrap_or_else(|| spec.place(default()))
}

fn image(text: &str, partition: Partition) -> Option<Image> {
    if !text.split(' ').all(is_word) || text.trim() != text {
        return None;
    }
    if let Some(parameter) = text.strip_prefix("ssm:") {
        return Some(Image::Parameter(parameter.to_owned()));
    }
    if id_prefix(text) == Some("ami") {
        return Some(Image::Id(text.to_owned()));
    }
    let (owner, name) = text.split_once('/').unwrap_or(("self", text));
    // Canonical's names start with `ubuntu/images/`, so its alias is often left out.
    let name = if text.starts_with("ubuntu/images/") { text } else { name };
    let owner = match owner {
        "ubuntu" => partition.ubuntu_owner(),
        "amazon.com" => "amazon",
        "debian" | "debian10" | "debian11" => "136693071363",
        "flatcar" => ignition::FLATCAR,
        "redhat" | "redhat.com" => "309956199498",
        "rocky" | "rockylinux" => "792107900819",
        other => other,
    };
    (!owner.is_empty() && !name.is_empty())
        .then(|| Image::Named { owner: owner.to_owned(), name: name.to_owned() })
}

pub(super) fn spot(spec: Cursor<'_>) -> Option<Spanned<Spot>> {
    let is_price =
        |text: &str| text.parse::<f64>().is_ok_and(|price| price.is_finite() && price >= 0.0);
    let price = spec.at("maxPrice").checked("dollars an hour, such as \"0.05\"", is_price)?;
    let interruption = spec.at("instanceInterruptionBehavior").text();
    Some(price.map(|max_price| Spot { max_price, interruption }))
}

pub(super) struct VolumeFields {
    pub size: &'static str,
    pub kind: &'static str,
    pub iops: &'static str,
    pub throughput: &'static str,
    pub encrypted: &'static str,
    pub key: &'static str,
    pub default_size: u32,
}

pub(super) fn volume(parent: Cursor<'_>, fields: &VolumeFields) -> Volume {
    let kind = parent.at(fields.kind).word().unwrap_or_else(|| parent.place("gp3".to_owned()));
    // As in kOps, what is below a type's baseline is raised to it.
    let at_least = |field, least: u32| {
        let written = parent.at(field).integer::<u32>();
        written.map_or(parent.place(least), |written| written.map(|it| it.max(least)))
    };
    let key = parent.at(fields.key);
    let encrypted = parent.at(fields.encrypted).flag().unwrap_or(true);
    if !encrypted {
        key.ignore("the volume is not encrypted");
    }
    let size = parent.at(fields.size).integer().filter(|size| **size != 0);
    Volume {
        size: size.unwrap_or(parent.place(fields.default_size)),
        iops: match kind.as_str() {
            "gp3" => Some(at_least(fields.iops, 3000)),
            "io1" | "io2" => Some(at_least(fields.iops, 100)),
            _ => None,
        },
        throughput: (*kind == "gp3").then(|| at_least(fields.throughput, 125)),
        kind,
        encrypted,
        key: key.word().filter(|_| encrypted),
    }
}

fn extra_volume(item: Cursor<'_>) -> ExtraVolume {
    let fields = VolumeFields {
        size: "size",
        kind: "type",
        iops: "iops",
        throughput: "throughput",
        encrypted: "encrypted",
        key: "key",
        default_size: 0,
    };
    item.require("size", "write its size in GiB");
    ExtraVolume {
        device: item.require("device", "name it, such as /dev/xvdd").word().unwrap_or_default(),
        volume: volume(item, &fields),
        delete_on_termination: !item.at("deleteOnTermination").is_off(),
    }
}

pub(super) fn is_karpenters(spec: Cursor<'_>) -> bool {
    spec.at("manager").str() == Some("Karpenter")
}
