//! Reads one instance group, with the cluster's settings beneath its own.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_protocol::Role;
use kelson_protocol::roster::Taint;
use kelson_protocol::user_data::Part;

use super::api::subnet_name;
use super::cursor::Cursor;
use super::forms::{is_arn, is_label_key, is_label_value, is_name, role};
use super::inherited::Inherited;
use super::{components, host, ignition, karpenter, machine, rolling, scaling};
use crate::{
    Finding, Group, KarpenterGroup, MAX_TAGS, Profile, Spanned, Subnet, SubnetKind, Tags, codes,
};

/// The group, unless it has no role, on which all else depends.
pub(super) fn read<'a>(root: Cursor<'a>, inherited: &Inherited<'a>) -> Option<Group> {
    let name = root.require("metadata.name", "name the group, such as `nodes`").name();
    let spec = root.at("spec");
    let role = role(root.require("spec.role", "write Master, Node, APIServer or Bastion").str()?);
    let pool = karpenter::read(inherited.spec, root, role);
    let (min_size, max_size) =
        pool.as_ref().map_or_else(|| sizes(spec, role), |pool| karpenter::sizes(spec, pool));
    let machine = machine::read(spec, role, inherited);
    let kubelets = components::kubelet_layers(inherited.spec, spec, role);
    let has_gpu = role == Role::Node && host::has_gpu(inherited.spec, spec, &machine.instance_type);
    // The taints of `spec.kubelet` reach the control plane, though its other settings do not.
    let of_workers = (role == Role::ControlPlane).then(|| inherited.spec.at("kubelet"));
    let tainting = of_workers.into_iter().chain(kubelets.iter().copied()).collect_vec();
    let (mut labels, mut taints) = (labels(spec, &kubelets), taints(spec, &tainting));
    // kelson gives that one itself, and a Node cannot have a taint twice.
    taints.retain(|taint| pool.is_none() || taint.key != KarpenterGroup::UNREGISTERED);
    if has_gpu {
        labels.insert("kops.k8s.io/gpu".into(), "1".into());
        if taints.iter().all(|taint| taint.key != "nvidia.com/gpu") {
            taints.extend(taint("nvidia.com/gpu:NoSchedule").map(|taint| spec.place(taint)));
        }
    }
    let mut components = components::of_group(inherited, &kubelets, role);
    if machine.ignition {
        ignition::refuse_unfit(inherited.spec, spec, role);
        ignition::keep_out_of_usr(&mut components, role);
    }
    if let Some(name) = &name {
        note_copied_label(spec, name);
    }
    let public_ip = spec.at("associatePublicIp");
    Some(Group {
        name: name.unwrap_or_default(),
        role,
        subnets: subnets(spec, role, inherited.subnets),
        min_size,
        max_size,
        scaling: match &pool {
            Some(pool) => karpenter::scaling(spec, pool),
            None => scaling::read(inherited.spec, spec, role, &machine),
        },
        compress_user_data: spec.at("compressUserData").is_on() && pool.is_none(),
        karpenter: pool,
        rolling_update: rolling::read(
            inherited.spec.at("rollingUpdate"),
            spec.at("rollingUpdate"),
            role,
        ),
        machine,
        public_ip: public_ip.flag().map(|flag| public_ip.place(flag)),
        security_group: spec.at("securityGroupOverride").id("sg"),
        additional_security_groups: spec.at("additionalSecurityGroups").security_groups(),
        profile: spec.at("iam.profile").parse("an instance profile's ARN", profile),
        tags: inherited.tags.clone().into_iter().chain(tags(spec)).collect(),
        labels,
        taints,
        host_spans: host::spans(inherited.spec, spec, role),
        user_data: user_data(spec.at("additionalUserData")),
        host: host::read(inherited, spec, role, &kubelets, has_gpu),
        mount_spans: host::mount_spans(spec, role),
        components,
    })
}

pub(super) fn tags(spec: Cursor<'_>) -> Tags {
    let labels = spec.at("cloudLabels");
    let tag = |it: Cursor<'_>| (it.key().to_owned(), it.place(it.string().unwrap_or_default()));
    let tags: Tags = labels.items().map(tag).collect();
    if tags.len() > MAX_TAGS {
        let excess = format!("has too many tags: {} exceed AWS's limit of {MAX_TAGS}", tags.len());
        labels.error(codes::TOO_LARGE, excess, "have fewer; kelson needs about ten of its own");
        return Tags::new();
    }
    tags
}

fn sizes(spec: Cursor<'_>, role: Role) -> (Spanned<u32>, Spanned<u32>) {
    let default = if role == Role::Node { 2 } else { 1 };
    let (min, max) = (spec.at("minSize").integer::<u32>(), spec.at("maxSize").integer::<u32>());
    let min = min.unwrap_or(spec.place(max.map_or(default, |max| default.min(*max))));
    let max = max.unwrap_or(min.map(|min| default.max(min)));
    if role == Role::ControlPlane && (*min).max(*max) > 1 {
        let hint = "a control-plane group is one machine: add a group and an etcd member for each";
        spec.at("maxSize").or(spec.at("minSize")).error(codes::REFUSED, "is more than 1", hint);
    }
    (min, max)
}

fn subnets(spec: Cursor<'_>, role: Role, declared: &[Subnet]) -> Vec<Spanned<String>> {
    let list = spec.at("subnets");
    let written = list.items().filter_map(|item| subnet_name(item, declared));
    let mut names = written.unique_by(|name| name.value.clone()).collect_vec();
    if names.is_empty() && !list.is_rejected() && !declared.is_empty() {
        let zones = spec.at("zones").strings();
        let unfit = if role == Role::Bastion { SubnetKind::Private } else { SubnetKind::Utility };
        let fit = declared.iter().filter(|subnet| {
            *subnet.kind != unfit && (zones.is_empty() || zones.contains(&subnet.zone))
        });
        names = fit.map(|subnet| list.place(subnet.name.value.clone())).collect();
        if names.is_empty() {
            spec.require("subnets", "name the subnets that its machines go into");
        }
    }
    if role == Role::ControlPlane && names.len() > 1 {
        let hint = "the node keeps its address and volumes, so give it one subnet";
        list.error(
            codes::REFUSED,
            format_args!("puts a control-plane node in {} subnets", names.len()),
            hint,
        );
    }
    names
}

fn profile(arn: &str) -> Option<Profile> {
    let (_, path) = arn.split_once(":instance-profile/").filter(|_| is_arn(arn))?;
    let name = path.rsplit('/').next().filter(|name| !name.is_empty())?;
    Some(Profile { arn: arn.to_owned(), name: name.to_owned() })
}

fn labels<'a>(spec: Cursor<'a>, kubelets: &[Cursor<'a>]) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for label in kubelets.iter().chain([&spec]).flat_map(|layer| layer.at("nodeLabels").items()) {
        if !is_label_key(label.key()) {
            label.error(
                codes::INVALID,
                "is not a label's key",
                "write a key such as example.com/team",
            );
        }
        let expected = "a label's value: at most 63 letters, digits, `-`, `_` and `.`";
        let value = label.checked(expected, is_label_value).unwrap_or_default();
        labels.insert(label.key().to_owned(), value.value);
    }
    labels
}

/// kOps writes a group's name into its labels, and people copy groups without changing that.
fn note_copied_label(spec: Cursor<'_>, group: &str) {
    let key = kelson_protocol::tags::INSTANCE_GROUP;
    let label = spec.at("nodeLabels").items().find(|label| label.key() == key);
    if let Some(label) = label.filter(|label| label.str() != Some(group)) {
        let message =
            format!("{label} names another group, so pods may take its Nodes for that one's");
        let note = Finding::note(codes::TRANSLATED, message).at(label.span());
        spec.report().add(note.hint(format!("write `{group}`, or remove the label")));
    }
}

fn taints<'a>(spec: Cursor<'a>, kubelets: &[Cursor<'a>]) -> Vec<Spanned<Taint>> {
    let expected =
        "`key=value:effect`, where the effect is NoSchedule, PreferNoSchedule or NoExecute";
    // The most specific layer comes first, and wins.
    let layers = [&spec].into_iter().chain(kubelets.iter().rev());
    let written = layers.flat_map(|layer| layer.at("taints").items());
    let taints = written.filter_map(|item| item.parse(expected, taint));
    taints.unique_by(|taint| (taint.key.clone(), taint.effect.clone())).collect()
}

fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.split_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let is_effect = matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute");
    (is_effect && is_label_key(key) && is_label_value(value)).then(|| Taint {
        key: key.into(),
        value: value.into(),
        effect: effect.into(),
    })
}

fn user_data(list: Cursor<'_>) -> Vec<Spanned<Part>> {
    list.require_unique("name");
    let part = |item: Cursor<'_>| {
        let name = item.require("name", "name it, such as `setup.sh`");
        let name = name.checked("a file name such as setup.sh", |name| is_name(name, "-_. +"));
        let content_type =
            item.require("type", "write its type, such as text/x-shellscript").string();
        let content = item.require("content", "write its text").string();
        Some(item.place(Part { name: name?.value, content_type: content_type?, content: content? }))
    };
    list.items().filter_map(part).collect()
}
