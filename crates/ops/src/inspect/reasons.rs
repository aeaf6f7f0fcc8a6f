//! Puts into words how a machine differs from one that would be launched now.

use kelson_model::explain::as_it_matters;
use kelson_model::kinds::LaunchTemplate;
use kelson_model::{Difference, Kind};
use kelson_protocol::{Sha256, tags};
use serde_json::Value;

/// One version of a launch template, with the node configuration that it names.
#[derive(Clone, Copy)]
pub(super) struct Launch<'a> {
    pub(super) template: &'a LaunchTemplate,
    pub(super) config: Option<(Sha256, &'a Value)>,
}

/// What has changed from one launch to another. `agent` is the one that the cluster is pinned to.
pub(super) fn changes_between(
    then: Launch<'_>,
    now: Launch<'_>,
    agent: Option<Sha256>,
) -> Vec<String> {
    let mut reasons = Vec::new();
    let (mut old, mut new) = (as_it_matters(then.template), as_it_matters(now.template));
    let [mut old_text, new_text] =
        [&mut old, &mut new].map(|it| it.user_data.take().map(|it| it.text).unwrap_or_default());
    if let Some(((old_hash, old), (new_hash, new))) = then.config.zip(now.config) {
        reasons = changed_settings(old, new);
        if !reasons.is_empty() {
            old_text = old_text.replace(&old_hash.to_string(), &new_hash.to_string());
        }
    }
    let agent = agent.map(|hash| hash.to_string());
    if agent.is_some_and(|agent| new_text.contains(&agent) && !old_text.contains(&agent)) {
        reasons.push("the agent".to_owned());
    } else if old_text != new_text {
        reasons.push("user data".to_owned());
    }

    let [old_tags, new_tags] = [&mut old, &mut new].map(|template| {
        template.machine_tags.remove(tags::CONFIG);
        std::mem::take(&mut template.machine_tags)
    });
    if old_tags != new_tags {
        reasons.push("tags".to_owned());
    }
    reasons.extend(Difference::between(&old.fields(), &new.fields()).into_iter().map(
        |difference| {
            let [from, to] =
                [difference.from, difference.to].map(|it| it.unwrap_or_else(|| "none".to_owned()));
            format!("{} {from} -> {to}", difference.field)
        },
    ));
    reasons
}

/// Names the settings in which two node configurations differ. Only versions are shown, since any
/// other value may be a secret.
pub(super) fn changed_settings(old: &Value, new: &Value) -> Vec<String> {
    let mut reasons = Vec::new();
    settings("", old, new, &mut reasons);
    reasons
}

fn settings(path: &str, old: &Value, new: &Value, reasons: &mut Vec<String>) {
    match (old, new, path.strip_prefix("versions.")) {
        _ if old == new => {}
        (Value::Object(before), Value::Object(after), _) => {
            let added = after.keys().filter(|key| !before.contains_key(*key));
            for key in before.keys().chain(added) {
                let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                settings(&inner, &old[key], &new[key], reasons);
            }
        }
        (Value::String(from), Value::String(to), Some(program)) if program != "mirror" => {
            reasons.push(format!("{program} {from} -> {to}"));
        }
        _ if path.is_empty() => reasons.push("its configuration".to_owned()),
        _ => reasons.push(path.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn versions_are_shown_and_other_settings_only_named() {
        let old = json!({"versions": {"kubernetes": "1.33.4"}, "kubelet": {"env": {"TOKEN": "old"}}, "ecr": true});
        let new = json!({"versions": {"kubernetes": "1.34.3"}, "kubelet": {"env": {"TOKEN": "new", "B": "1"}}, "ecr": true});
        let mut reasons = changed_settings(&old, &new);
        reasons.sort();
        assert_eq!(reasons, ["kubelet.env.B", "kubelet.env.TOKEN", "kubernetes 1.33.4 -> 1.34.3"]);
    }
}
