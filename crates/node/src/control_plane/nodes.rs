//! The Nodes, and the record of which key each instance joined with.
//!
//! Control-plane nodes own both: they make a Node when its machine joins, keep its labels and
//! taints as the roster has them, and remove it when its instance is gone. So no cloud controller
//! is on the path to Ready.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kelson_protocol::join::{BOUND_INSTANCE, Instance, Refusal, is_instance_id};
use kelson_protocol::roster::{Group, Taint};
use kelson_protocol::{Roster, Sha256, tags};
use kube::api::{
    Api, DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use crate::aws::{Aws, Fate};

/// The annotation that holds the [`LabelsAndTaints`] last given to a Node.
const APPLIED: &str = "kelson/applied";
/// EC2 may not list an instance this young, which therefore is not gone.
const CONSISTENCY_DELAY: Duration = Duration::from_mins(5);

fn bindings(api: &Client) -> Api<ConfigMap> {
    Api::namespaced(api.clone(), "kube-system")
}

/// Ties an instance to the first key that it joins with, or refuses another.
///
/// A process that reaches the metadata service later can make a proof, but has not got the key.
/// The record is apart from the Node, which its kubelet may edit and anyone may delete.
pub(crate) async fn bind(api: &Client, instance: &str, key: Sha256) -> Result<()> {
    let name = format!("kelson-join-{instance}");
    let binding: ConfigMap = from_value(json!({
        "metadata": {"name": name, "labels": {BOUND_INSTANCE: instance}},
        "immutable": true,
        "data": {"key": key},
    }))?;
    let first = match bindings(api).create(&PostParams::default(), &binding).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            bindings(api).get(&name).await?
        }
        created => created.context("cannot record the node's key")?,
    };
    ensure!(first.data == binding.data, Refusal::OtherKey { instance: instance.to_owned() });
    Ok(())
}

/// Keeps kubelets from making Nodes. With the certificate of a machine that is gone, one could
/// otherwise attract pods, and read their Secrets.
pub(crate) async fn forbid_registration(api: &Client) -> Result<()> {
    const NAME: &str = "kelson-nodes";
    let object = |kind: &str, spec| {
        Patch::Apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": NAME},
            "spec": spec,
        }))
    };
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["*"], "resources": ["nodes"], "operations": ["CREATE"],
    });
    let validation = json!({
        "expression": "!('system:nodes' in request.userInfo.groups)",
        "message": "kelson's join service makes the Nodes",
        "reason": "Forbidden",
    });
    let policy = object(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
    );
    let binding = object(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": NAME, "validationActions": ["Deny"]}),
    );
    let params = PatchParams::apply("kelson").force();
    Api::<ValidatingAdmissionPolicy>::all(api.clone()).patch(NAME, &params, &policy).await?;
    Api::<ValidatingAdmissionPolicyBinding>::all(api.clone())
        .patch(NAME, &params, &binding)
        .await?;
    Ok(())
}

/// Makes an instance's Node, unless it has one.
pub(super) async fn register(
    api: &Client,
    instance: &Instance,
    group: &Group,
    region: &str,
) -> Result<()> {
    let node = from_value(node(instance, group, region))?;
    match Api::<Node>::all(api.clone()).create(&PostParams::default(), &node).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => created.map(drop).context("cannot make the Node"),
    }
}

fn node(instance: &Instance, group: &Group, region: &str) -> Value {
    let marks = LabelsAndTaints::of(group);
    let mut labels = BTreeMap::from([
        (tags::INSTANCE_GROUP, instance.group()),
        ("kubernetes.io/hostname", &instance.id),
        ("kubernetes.io/os", "linux"),
        ("node.kubernetes.io/instance-type", &instance.instance_type),
        ("topology.kubernetes.io/region", region),
        ("topology.kubernetes.io/zone", &instance.zone),
    ]);
    labels.extend(instance.zone_id.as_deref().map(|id| ("topology.k8s.aws/zone-id", id)));
    labels.extend(group.role.node_label().map(|label| (label, "")));
    labels.extend(
        group
            .role
            .serves_api()
            .then_some(("node.kubernetes.io/exclude-from-external-load-balancers", "")),
    );
    labels.extend(instance.spot.then_some(("node-role.kubernetes.io/spot-worker", "true")));
    labels.extend(marks.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));

    let addresses = [
        ("InternalIP", Some(instance.address.to_string())),
        ("ExternalIP", instance.public_address.map(|address| address.to_string())),
        ("InternalDNS", instance.private_name.clone()),
        ("Hostname", Some(instance.id.clone())),
    ];
    let addresses = addresses
        .into_iter()
        .filter_map(|(kind, address)| Some(json!({"type": kind, "address": address?})));
    json!({
        "metadata": {
            "name": instance.id,
            "labels": labels,
            "annotations": {
                APPLIED: json!(marks).to_string(),
                // A kubelet sets this only on a Node that it registers itself.
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "spec": {"providerID": format!("aws:///{}/{}", instance.zone, instance.id), "taints": marks.taints},
        "status": {"addresses": addresses.collect::<Vec<_>>()},
    })
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct LabelsAndTaints {
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

impl LabelsAndTaints {
    fn of(group: &Group) -> Self {
        Self { labels: group.labels.clone(), taints: group.taints.clone() }
    }

    fn last_applied(node: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(node.annotations.as_ref()?.get(APPLIED)?).ok()
    }

    /// The merge patch that takes `node` from `before` to these labels and taints.
    ///
    /// Only the difference is applied. What others added stays, and a taint that a controller has
    /// lifted from a started Node does not come back.
    fn patch(&self, before: &Self, node: &Node) -> Value {
        let dropped = before.labels.keys().map(|key| (key, None));
        let labels: BTreeMap<_, _> =
            dropped.chain(self.labels.iter().map(|(key, value)| (key, Some(value)))).collect();

        let added: Vec<_> =
            self.taints.iter().filter(|taint| !before.taints.contains(taint)).collect();
        let removed = before.taints.iter().filter(|taint| !self.taints.contains(taint));
        let replaced: Vec<_> =
            removed.chain(added.iter().copied()).map(|taint| (&taint.key, &taint.effect)).collect();
        let current = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let kept = current.filter(|taint| !replaced.contains(&(&taint.key, &taint.effect)));
        let taints: Vec<_> =
            kept.map(|taint| json!(taint)).chain(added.iter().map(|taint| json!(taint))).collect();
        json!({
            "metadata": {
                "resourceVersion": node.metadata.resource_version,
                "labels": labels,
                "annotations": {APPLIED: json!(self).to_string()},
            },
            "spec": {"taints": taints},
        })
    }
}

/// Removes what terminated instances left, and brings the other Nodes in line with the roster.
/// Returns how many Nodes there are.
pub(super) async fn reconcile(api: &Client, aws: &Aws, roster: &Roster) -> Result<usize> {
    let (nodes, bindings) = (Api::<Node>::all(api.clone()), bindings(api));
    let mut listed = nodes.list_metadata(&ListParams::default()).await?.items;
    listed.retain(|node| is_instance_id(&node.name_any()));
    let bound = bindings.list_metadata(&ListParams::default().labels(BOUND_INSTANCE)).await?.items;
    let bound: Vec<_> = bound
        .iter()
        .filter_map(|binding| Some((binding.labels().get(BOUND_INSTANCE)?, binding)))
        .collect();

    let mut ids: Vec<_> = listed
        .iter()
        .map(ResourceExt::name_any)
        .chain(bound.iter().map(|(id, _)| (*id).clone()))
        .collect();
    ids.sort_unstable();
    ids.dedup();
    let fates = aws.fates(&ids).await?;
    let is_gone = |id: &str, object: &ObjectMeta| {
        fates.get(id).map_or_else(|| is_settled(object), |fate| *fate == Fate::Terminated)
    };

    for (_, binding) in bound.iter().filter(|(id, binding)| is_gone(id, &binding.metadata)) {
        bindings.delete_opt(&binding.name_any(), &DeleteParams::default()).await?;
    }
    for node in &listed {
        let name = node.name_any();
        if is_gone(&name, &node.metadata) {
            tracing::info!("removing the Node of the terminated instance {name}");
            nodes.delete_opt(&name, &DeleteParams::default()).await?;
            delete_critical_pods(api, &name).await?;
        } else if let Some(Fate::Lives { group: Some(group) }) = fates.get(&name)
            && let Some(group) = roster.groups.get(group)
            && let Err(error) = relabel(&nodes, &name, &node.metadata, group).await
        {
            tracing::warn!("cannot update the labels and taints of {name}: {error:#}");
        }
    }
    Ok(listed.len())
}

/// The garbage collector waits a minute before it deletes the pods of a Node that is gone. For so
/// long CoreDNS would have no successor, and its Service would lead nowhere.
async fn delete_critical_pods(api: &Client, node: &str) -> Result<()> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    for pod in Api::<Pod>::all(api.clone()).list(&on_node).await? {
        let class = pod.spec.as_ref().and_then(|spec| spec.priority_class_name.as_deref());
        if class == Some("system-cluster-critical") {
            // A StatefulSet's successor has the same name.
            let this = Preconditions { uid: pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(this);
            let pods = Api::<Pod>::namespaced(api.clone(), &pod.namespace().unwrap_or_default());
            pods.delete_opt(&pod.name_any(), &at_once).await?;
        }
    }
    Ok(())
}

fn is_settled(object: &ObjectMeta) -> bool {
    let age = object
        .creation_timestamp
        .as_ref()
        .map(|created| Timestamp::now().duration_since(created.0));
    age.is_some_and(|age| age.is_positive() && age.unsigned_abs() > CONSISTENCY_DELAY)
}

/// `group` is that of the Node's instance. The label that names it is the user's to overwrite.
async fn relabel(nodes: &Api<Node>, name: &str, node: &ObjectMeta, group: &Group) -> Result<()> {
    let wanted = LabelsAndTaints::of(group);
    // A Node that kelson did not make may have had taints that were lifted long ago.
    if let Some(before) = LabelsAndTaints::last_applied(node).filter(|before| *before != wanted) {
        let patch = wanted.patch(&before, &nodes.get(name).await?);
        nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_names_its_zone_by_name_and_by_id() {
        let instance = Instance {
            id: "i-0123456789abcdef0".into(),
            instance_type: "t3.medium".into(),
            zone: "us-east-2a".into(),
            zone_id: Some("use2-az1".into()),
            address: [10, 0, 0, 4].into(),
            public_address: None,
            private_name: None,
            profile: None,
            spot: false,
            tags: BTreeMap::new(),
        };
        let roster = include_str!("../../../protocol/tests/formats/0.1/roster.json");
        let (_, group) = serde_json::from_str::<Roster>(roster).unwrap().groups.pop_last().unwrap();
        let labels = &node(&instance, &group, "us-east-2")["metadata"]["labels"];
        assert_eq!(labels["topology.kubernetes.io/zone"], "us-east-2a");
        assert_eq!(labels["topology.k8s.aws/zone-id"], "use2-az1");
    }

    #[test]
    fn a_change_of_labels_and_taints_touches_only_what_changed() {
        let taint = |key: &str| json!({"key": key, "value": "", "effect": "NoSchedule"});
        let marks = |labels, taints| {
            from_value::<LabelsAndTaints>(json!({"labels": labels, "taints": taints})).unwrap()
        };
        let before = marks(json!({"old": "1"}), [taint("lifted"), taint("old")]);
        let after = marks(json!({"new": "2"}), [taint("lifted"), taint("new")]);
        let node =
            from_value(json!({"spec": {"taints": [taint("old"), taint("foreign")]}})).unwrap();

        let patch = after.patch(&before, &node);
        assert_eq!(patch["metadata"]["labels"], json!({"old": null, "new": "2"}));
        assert_eq!(patch["spec"]["taints"], json!([taint("foreign"), taint("new")]));
    }
}
