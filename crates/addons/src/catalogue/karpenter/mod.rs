//! Karpenter's controller and its queue. The model writes each group's EC2NodeClass and NodePool.

mod rights;

use kelson_manifest::{Cluster, Finding, Options};
use kelson_protocol::tags;
use kelson_text::boolean;
use serde_json::{Map, Value, json};

pub use self::rights::passing;
use super::CatalogueEntry;
use crate::declaration::{AwsClient, Declaration, SYSTEM, Workload};
use crate::inputs::AddonInputs;
use crate::placement::{self, CONTROL_PLANE};
use crate::queues::{Notice, NoticeQueue};
use crate::values::merged;
use crate::{ServiceAccountRole, addons_have_roles, codes, identity};

pub(crate) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.karpenter.as_ref(), declare).checked(findings);

/// The name of the add-on, and of its Deployment and its service account.
pub const NAME: &str = "karpenter";
/// The namespace of the controller.
pub const NAMESPACE: &str = SYSTEM;
/// The label selector of the controller's pods.
pub const PODS: &str = "app.kubernetes.io/name=karpenter";

const VERSION: &str = "1.13.0";
const IMAGE: &str = "public.ecr.aws/karpenter/controller";

/// Each gate, with the chart's value for it.
const GATES: [(&str, &str); 5] = [
    ("NodeOverlay", "nodeOverlay"),
    ("NodeRepair", "nodeRepair"),
    ("ReservedCapacity", "reservedCapacity"),
    ("SpotToSpotConsolidation", "spotToSpotConsolidation"),
    ("StaticCapacity", STATIC_CAPACITY),
];
const STATIC_CAPACITY: &str = "staticCapacity";

/// Whether `role` is that of the controller which kelson installs.
pub fn has_role(cluster: &Cluster, role: &ServiceAccountRole) -> bool {
    ENTRY.options_in(cluster).is_some() && role.key() == identity::key(NAME, NAMESPACE)
}

/// The queue from which Karpenter learns that EC2 takes a machine back, if kelson installs it.
pub fn interruption_queue(cluster: &Cluster) -> Option<NoticeQueue> {
    let notices = [
        ("KarpenterSpot", Notice::SpotInterruption),
        ("KarpenterState", Notice::StateChange),
        ("KarpenterScheduled", Notice::ScheduledChange),
    ];
    ENTRY.options_in(cluster).map(|_| NoticeQueue::of(cluster, notices))
}

/// The affinity of a pod that is to keep off Karpenter's Nodes.
pub(super) fn off_its_nodes() -> Value {
    let others =
        json!({"matchExpressions": [{"key": tags::NODE_POOL, "operator": "DoesNotExist"}]});
    let required = json!({"nodeSelectorTerms": [others]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}})
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let cluster = inputs.cluster;
    let mut image = inputs.image_values("image", IMAGE);
    // The chart pins its own image by a digest, which would win over any tag.
    if image != json!({"repository": IMAGE}) {
        image["digest"] = "".into();
    }
    let memory = inputs.or("memoryRequest", inputs.or("memoryLimit", "1Gi"));
    let values = json!({
        "replicas": inputs.replicas(),
        // It cannot run on the machines that it starts, and needs no cluster DNS for the first.
        "nodeSelector": {CONTROL_PLANE: ""},
        "dnsPolicy": "Default",
        // Not a cordon: that is how a pause keeps it from starting again.
        "tolerations": placement::control_plane_taints(cluster),
        "topologySpreadConstraints": [{
            "maxSkew": 1,
            "topologyKey": "topology.kubernetes.io/zone",
            "whenUnsatisfiable": "ScheduleAnyway",
        }],
        "logLevel": inputs.get("logLevel"),
        "controller": {
            "image": image,
            "resources": {
                "requests": {"cpu": inputs.or("cpuRequest", "500m"), "memory": memory},
                "limits": {"memory": inputs.or("memoryLimit", memory.clone())},
            },
        },
        "settings": {
            "clusterName": *cluster.name,
            // No machine is told this one. Without any, the controller would ask EKS.
            "clusterEndpoint": "https://kubernetes.default.svc",
            "interruptionQueue": inputs.late.interruption_queue,
            "featureGates": gates(inputs.options).unwrap_or_default(),
        },
    });
    Declaration::chart("oci://public.ecr.aws/karpenter", NAME, VERSION, values)
        .running("/controller/image", VERSION)
        .calling_aws(AwsClient {
            service_account: NAME,
            workload: Workload::Controller(NAME),
            container: "controller",
            grants: rights::grants(cluster),
        })
}

/// The chart's values for the gates, or else the item of `featureGates` that it cannot take.
fn gates(options: &Options) -> Result<Value, &str> {
    let items = options.text("featureGates").unwrap_or_default().split(',').map(str::trim);
    let gate = |item: &str| {
        let (name, state) = item.split_once('=')?;
        let (_, value) = GATES.iter().find(|(known, _)| *known == name.trim())?;
        Some(((*value).to_owned(), Value::Bool(boolean::parse(state.trim())?)))
    };
    let written = items.filter(|item| !item.is_empty()).map(|item| gate(item).ok_or(item));
    Ok(merged(json!({STATIC_CAPACITY: true}), written.collect::<Result<Map<_, _>, _>>()?.into()))
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let role = (!addons_have_roles(cluster)).then(|| {
        let message = "Karpenter may launch and end machines, so it needs a role of its own";
        Finding::error(codes::ADDON_NEEDS, message).at(options.span).hint(
            "set serviceAccountIssuerDiscovery with enableAWSOIDCProvider, and leave \
             iam.useServiceAccountExternalPermissions on",
        )
    });
    let span = options.fields.get("featureGates").map_or(options.span, |written| written.span);
    let mut groups = cluster.groups.iter();
    let fixed = groups.find(|group| group.karpenter.iter().any(|pool| pool.replicas.is_some()));
    let gate = match (gates(options), fixed) {
        (Err(item), _) => {
            let message = format!("Karpenter cannot use the feature gate `{item}`");
            let names = GATES.map(|(name, _)| name).join(", ");
            let hint = format!("write NAME=true or NAME=false, for any of {names}");
            Some(Finding::error(codes::ADDON_SETTING, message).at(span).hint(hint))
        }
        (Ok(gates), Some(group)) if gates[STATIC_CAPACITY] == false => {
            let message =
                format!("StaticCapacity is off, so {} would never get its minSize", group.name);
            let hint = "leave the gate on, or remove the group's minSize";
            Some(Finding::error(codes::ADDON_CONFLICT, message).at(span).hint(hint))
        }
        _ => None,
    };
    role.into_iter().chain(gate).collect()
}
