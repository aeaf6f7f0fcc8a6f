//! The EC2NodeClasses and NodePools among the manifest's own objects. A group's class selects by
//! ID, so only these depend on tags.

use kelson_manifest::codes::DUPLICATE;
use kelson_model::Tags;
use kelson_model::karpenter::{CLASS_API, POOL_API};
use serde_json::Value;

use crate::codes::KUBERNETES_TAG;
use crate::iam::glob;
use crate::outcome::Outcomes;
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let network = &world.network;
    let is_seen = network.planned.contains(&network.id) || world.survey.vpc.found().is_some();
    for object in &world.cluster.addons.objects {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (kind, name) = (text("/kind"), text("/metadata/name"));
        if ![(CLASS_API, "EC2NodeClass"), (POOL_API, "NodePool")]
            .contains(&(text("/apiVersion"), kind))
        {
            continue;
        }
        if world.cluster.group(name).is_some_and(|group| group.karpenter.is_some()) {
            let message = format!("kelson writes the {kind} {name} for the group of that name");
            out.error(DUPLICATE, object.span, message, "rename this one, or remove it");
        }
        let subnets: Vec<_> = network.subnets.iter().map(|it| (&*it.id, "", &it.tags)).collect();
        let groups: Vec<_> =
            network.groups().iter().map(|it| (&*it.id, &*it.name, &it.tags)).collect();
        let selectors = [
            ("subnetSelectorTerms", "subnet", subnets),
            ("securityGroupSelectorTerms", "security group", groups),
        ];
        for (field, what, candidates) in selectors.iter().filter(|_| is_seen) {
            let Some(terms) = object["spec"][field].as_array() else { continue };
            if !terms.iter().any(|term| candidates.iter().any(|it| selects(term, *it))) {
                let message = format!(
                    "the {field} of EC2NodeClass {name} find no {what} in the cluster's VPC, so \
                     Karpenter cannot launch from it"
                );
                let hint =
                    "select by ID, or give your NodePool the class of a group of Karpenter's";
                out.error(KUBERNETES_TAG, object.span, message, hint);
            }
        }
    }
}

/// Whether all that one `term` asks holds of a resource. EC2 takes wildcards in names and values.
fn selects(term: &Value, (id, name, tags): (&str, &str, &Tags)) -> bool {
    let has_tag = |(key, wanted): (&String, &Value)| {
        tags.get(key).is_some_and(|value| glob(wanted.as_str().unwrap_or_default(), value))
    };
    term["id"].as_str().is_none_or(|wanted| wanted == id)
        && term["name"].as_str().is_none_or(|wanted| glob(wanted, name))
        && term["tags"].as_object().into_iter().flatten().all(has_tag)
}
