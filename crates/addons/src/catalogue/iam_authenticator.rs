//! aws-iam-authenticator, through which the API servers accept IAM identities.
//!
//! It has no chart, so it is plain objects. The agent gives it its certificate, and points the API
//! server at it.

use kelson_manifest::{Cluster, Finding, Options, Spanned};
use kelson_protocol::addon::authenticator;
use serde_json::{Value, json};

use super::{CatalogueEntry, unknown_choices};
use crate::codes;
use crate::declaration::{Declaration, SYSTEM, object, service_account};
use crate::inputs::AddonInputs;
use crate::placement::CONTROL_PLANE;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.iam_authenticator.as_ref(), declare).checked(findings);

const NAME: &str = "aws-iam-authenticator";
const GROUP: &str = "iamauthenticator.k8s.aws";
const IMAGE: &str =
    "public.ecr.aws/eks-distro/kubernetes-sigs/aws-iam-authenticator:v0.6.20-eks-1-30-7";
const BACKENDS: [&str; 6] =
    ["CRD", "DynamicFile", "EKSConfigMap", "MountedFile", "ConfigMap", "File"];
/// The key of the user's ConfigMap that the backend `MountedFile` reads.
const FILE: &str = "config.yaml";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let rules = json!([
        {
            "apiGroups": [GROUP],
            "resources": ["iamidentitymappings"],
            "verbs": ["get", "list", "watch"],
        },
        {
            "apiGroups": [GROUP],
            "resources": ["iamidentitymappings/status"],
            "verbs": ["patch", "update"],
        },
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch", "update"]},
        {
            "apiGroups": [""],
            "resources": ["configmaps"],
            "resourceNames": ["aws-auth"],
            "verbs": ["get", "list", "watch"],
        },
    ]);
    let mappings = inputs.get("identityMappings").and_then(Value::as_array).into_iter().flatten();
    let mappings = mappings.enumerate().map(|(index, mapping)| {
        let name = format!("iam-identity-mapping-{index}");
        object(&format!("{GROUP}/v1alpha1"), "IAMIdentityMapping", &name, json!({"spec": mapping}))
    });
    Declaration::objects(service_account(NAME, rules))
        .with([definition(), object("apps/v1", "DaemonSet", NAME, daemon_set(inputs))])
        .with(mappings)
}

/// The sources of the mappings. With none written that is the user's ConfigMap, as in kOps.
fn backends(options: &Options) -> &str {
    options.text("backendMode").filter(|mode| !mode.is_empty()).unwrap_or("MountedFile")
}

fn definition() -> Value {
    let text = json!({"type": "string"});
    let schema = json!({"type": "object", "properties": {
        "spec": {
            "type": "object",
            "required": ["arn", "username"],
            "properties": {
                "arn": text,
                "username": text,
                "groups": {"type": "array", "items": text},
            },
        },
        "status": {"type": "object", "properties": {"canonicalARN": text, "userID": text}},
    }});
    let spec = json!({
        "group": GROUP,
        "scope": "Cluster",
        "names": {"kind": "IAMIdentityMapping", "plural": "iamidentitymappings"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            },
        ],
    });
    let name = format!("iamidentitymappings.{GROUP}");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}))
}

fn daemon_set(inputs: &AddonInputs<'_>) -> Value {
    let backends = backends(inputs.options);
    let file = backends.contains("MountedFile");
    // The user's file names the cluster itself.
    let cluster_id =
        inputs.text("clusterID").or_else(|| (!file).then(|| inputs.cluster.name.to_string()));
    let container = json!({
        "name": NAME,
        "image": inputs.image("image", IMAGE),
        "args": [
            "server",
            format!("--backend-mode={backends}"),
            format!("--partition={}", inputs.cluster.partition()),
            format!("--port={}", authenticator::PORT),
            "--state-dir=/var/aws-iam-authenticator",
            "--kubeconfig-pregenerated=true",
            cluster_id.map(|id| format!("--cluster-id={id}")),
            file.then(|| format!("--config=/etc/aws-iam-authenticator/{FILE}")),
        ],
        "resources": inputs.resources("10m", "20Mi"),
        // Root, but with no capability, so as to read the key that the agent wrote.
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "livenessProbe": {
            "httpGet": {
                "host": "127.0.0.1",
                "path": "/healthz",
                "port": authenticator::PORT,
                "scheme": "HTTPS",
            },
        },
        "volumeMounts": [
            {"name": "state", "mountPath": "/var/aws-iam-authenticator", "readOnly": true},
            file.then(|| json!({"name": "config", "mountPath": "/etc/aws-iam-authenticator"})),
        ],
    });
    let labels = json!({"k8s-app": NAME});
    let serves_api = [CONTROL_PLANE, "node-role.kubernetes.io/api-server"]
        .map(|role| json!({"matchExpressions": [{"key": role, "operator": "Exists"}]}));
    json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "serviceAccountName": NAME,
                "priorityClassName": "system-node-critical",
                "hostNetwork": true,
                "tolerations": [{"operator": "Exists"}],
                "affinity": {
                    "nodeAffinity": {
                        "requiredDuringSchedulingIgnoredDuringExecution": {
                            "nodeSelectorTerms": serves_api,
                        },
                    },
                },
                "containers": [container],
                "volumes": [
                    {
                        "name": "state",
                        "hostPath": {"path": authenticator::FOLDER, "type": "Directory"},
                    },
                    file.then(|| json!({"name": "config", "configMap": {"name": NAME}})),
                ],
            },
        },
    }})
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let unread =
        options.fields.get("identityMappings").filter(|_| !backends(options).contains("CRD"));
    let unread = unread.map(|mappings| {
        Finding::warning(
            codes::ADDON_SETTING,
            "identityMappings are read only with the CRD backend",
        )
        .at(mappings.span)
        .hint("add CRD to authentication.aws.backendMode")
    });
    let unknown = unknown_choices(NAME, options, "backendMode", &BACKENDS);
    unread.into_iter().chain(unknown).chain(missing_file(cluster, options)).collect()
}

/// The name that tokens have to be signed for, if the cluster has the authenticator.
pub fn authenticator_id(cluster: &Cluster) -> Option<String> {
    let written = cluster.addons.iam_authenticator.as_ref()?.text("clusterID");
    let of_file = || {
        let file: Value =
            serde_saphyr::from_str(config_map(cluster)?["data"][FILE].as_str()?).ok()?;
        file["clusterID"].as_str().map(str::to_owned)
    };
    let written = written.filter(|id| !id.is_empty()).map(str::to_owned);
    Some(written.or_else(of_file).unwrap_or_else(|| cluster.name.to_string()))
}

fn config_map(cluster: &Cluster) -> Option<&Spanned<Value>> {
    cluster.addons.objects.iter().find(|object| {
        let metadata = &object.value["metadata"];
        object.value["kind"] == "ConfigMap"
            && metadata["name"] == NAME
            && metadata["namespace"] == SYSTEM
    })
}

/// The ConfigMap may be made by hand once the API answers, so its absence is no error.
fn missing_file(cluster: &Cluster, options: &Options) -> Option<Finding> {
    if !backends(options).contains("MountedFile") {
        return None;
    }
    let finding = match config_map(cluster) {
        None => {
            let message = format!(
                "{NAME} waits for the ConfigMap {SYSTEM}/{NAME}, which the manifest lacks, and \
                 the cluster is not ready until then"
            );
            Finding::warning(codes::ADDON_NEEDS, message).at(options.span).hint(
                "add it to the manifest with a config.yaml, or set backendMode: CRD and list \
                 identityMappings",
            )
        }
        Some(map) if ["data", "binaryData"].iter().all(|it| map.value[it][FILE].is_null()) => {
            let message = format!("{NAME} would not start: its ConfigMap has no {FILE}");
            let hint = format!("put the configuration under the key {FILE}");
            Finding::error(codes::ADDON_NEEDS, message).at(map.span).hint(hint)
        }
        Some(_) => return None,
    };
    Some(finding)
}
