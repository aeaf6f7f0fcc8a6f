//! The control groups that the kubelet expects to find.

use itertools::Itertools;
use kelson_protocol::host::HookAction;
use kelson_protocol::slices::{self, Slices};

use super::settings::Rules;
use crate::codes::CGROUP_MISSING;
use crate::outcome::error_if;
use crate::scripts;

/// The slices that systemd or the kubelet starts on any machine.
const PRESENT: [&str; 3] = ["system.slice", "user.slice", "kubepods.slice"];
const ENFORCED: &str = "enforceNodeAllocatable";

pub(super) fn check(rules: &mut Rules<'_>) {
    let enforced = rules.items(("", ENFORCED));
    if enforced.len() > 1 && enforced.contains(&"none") {
        rules.refuse(ENFORCED, "has none beside other values", "remove none");
    }
    for (word, reservation, field) in [
        ("kube-reserved", "kubeReserved", "kubeReservedCgroup"),
        ("system-reserved", "systemReserved", "systemReservedCgroup"),
    ] {
        if !enforced.iter().any(|item| item.starts_with(word)) {
            continue;
        }
        let hint = format!("set it, or take {word} out of {ENFORCED}");
        let lacks = |what| format!("has {word}, which requires {what}, and that is missing");
        if rules.config(reservation).is_none() {
            rules.refuse(ENFORCED, &lacks(reservation), &hint);
        }
        match rules.text(field) {
            None => rules.refuse(ENFORCED, &lacks(field), &hint),
            Some(path) => {
                let otherwise = format!("take {word} out of {ENFORCED}");
                exists(rules, field, &slices::named_by(path), &otherwise);
            }
        }
    }

    let root = rules.text("cgroupRoot");
    let parts = root.unwrap_or_default().split('/').filter(|part| !part.is_empty());
    let name = parts.map(|part| part.replace('-', "_")).join("-");
    if !name.is_empty() {
        exists(rules, "cgroupRoot", &format!("{name}.slice"), "set it to /");
    }
    if rules.text("systemCgroups") == Some("/") {
        rules.refuse("systemCgroups", "is the root", "name a group below it");
    }
}

fn exists(rules: &mut Rules<'_>, field: &str, slice: &str, otherwise: &str) {
    let group = rules.group;
    let mut hooks = group.host.hooks.iter();
    let is_started = hooks.any(|hook| hook.name == slice && hook.action != HookAction::Disable)
        || Slices::of(&group.components.kubelet).all().any(|made| made == slice);
    if PRESENT.contains(&slice) || is_started || scripts::mention(group, &format!("Slice={slice}"))
    {
        return;
    }
    let has_unit = group.host.files.iter().any(|file| file.path.ends_with(slice));
    let certain = rules.system.is_stock && !has_unit && !scripts::run_on(group);
    let message = format!(
        "kubelet {} not start: its {field} is {}, which it looks for as systemd's {slice}, and {}",
        if certain { "would" } else { "may" },
        rules.text(field).unwrap_or_default(),
        if certain { "nothing makes that" } else { "only the image or a script could make that" },
    );
    let hint = format!(
        "{otherwise}, name it in kubeletCgroups too, or add a hook named {slice}, with \
         useRawManifest"
    );
    rules.out.add(error_if(certain), CGROUP_MISSING, rules.span(field), message, hint);
}
