//! Each field of kOps does what the reference says: one that is honoured changes the model.

use std::collections::HashMap;

use itertools::Itertools;
use kelson_manifest::fields::{self, Leaf, Status};
use kelson_manifest::testing::{cluster, edit};
use kelson_manifest::{Cluster, Documents, Finding, Reading, Sources, codes, read};
use kelson_model::build;
use serde_json::{Value, json};

use crate::inputs;

const EVERYTHING: &str = include_str!("../../../manifest/tests/manifest/everything.yaml");

/// Honoured fields that can only take effect after these changes to [`EVERYTHING`].
const PREPARATIONS: &[(&str, &[&str])] = &[
    ("spec.api.dns", &["spec.api", "spec.subnets[1].type=Private"]),
    ("spec.subnets[].id", &["spec.subnets[0].additionalRoutes"]),
    ("spec.subnets[].type", &["spec.subnets[0].additionalRoutes"]),
    (
        "spec.hooks[].manifest",
        &[
            "spec.hooks=[{}]",
            "nodes:spec.hooks=[{}]",
            "spec.hooks[0].manifest=a",
            "nodes:spec.hooks[0].manifest=a",
        ],
    ),
    (
        "spec.hooks[].useRawManifest",
        &["spec.hooks=[{manifest: a}]", "nodes:spec.hooks=[{manifest: b}]"],
    ),
    ("spec.clusterAutoscaler.c", &["spec.clusterAutoscaler.expander=priority"]),
    ("spec.autoscalePriority", &["spec.clusterAutoscaler.expander=priority"]),
    ("spec.associatePublicIp", &["nodes:spec.subnets=a"]),
    ("spec.networking.cilium.encryptionType", &["spec.networking.cilium.enableEncryption=true"]),
    ("spec.networking.cilium.nodeEncryption", &["spec.networking.cilium.enableEncryption=true"]),
    ("spec.networking.calico.vxlanMode", &["spec.networking.calico.encapsulationMode=vxlan"]),
    (
        "spec.networking.calico.prometheusMetricsPort",
        &["spec.networking.calico.prometheusMetricsEnabled=true"],
    ),
    (
        "spec.networking.calico.typhaPrometheusMetricsPort",
        &["spec.networking.calico.typhaPrometheusMetricsEnabled=true"],
    ),
    ("spec.maxPrice", &["spec.warmPool"]),
    ("spec.instanceInterruptionBehavior", &["spec.warmPool", "nodes:spec.maxPrice=1"]),
    ("spec.mixedInstancesPolicy", &["spec.warmPool"]),
    ("spec.serviceAccountIssuerDiscovery.enableAWS", &["spec.iam"]),
];

/// Honoured fields that have no other valid value in [`EVERYTHING`].
const FIXED: [&str; 3] = [
    "spec.etcdClusters[].etcdMembers[].instanceGroup",
    "spec.etcdClusters[].name",
    "spec.networking.kubenet",
];

const TEXTS: &[&str] = &[
    "x",
    "1m",
    "NodeRepair=true",
    "7",
    "/x",
    "a=1",
    "a<1",
    "spare",
    "10.9.0.0/16",
    "10.9.0.1",
    "3.6.1",
    "1.35.1",
    "1-2",
    "us-east-1b",
    "us-east-1c",
    "m5.large",
    "a=b:NoSchedule",
    "ETCD_X",
    "Enabled",
    "https://x.example.com",
    "s3://x",
    "arn:aws:iam::1:instance-profile/x",
    "sg-2",
    "vpc-2",
    "subnet-2",
    "eipalloc-2",
    "tgw-2",
    r#" [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]"#,
];

/// A field of kOps: its kind, its path, and the mark of its type.
struct KopsField {
    kind: &'static str,
    path: String,
    mark: &'static str,
}

fn kops_fields() -> Vec<KopsField> {
    let lines = include_str!("kops-fields.txt").lines().filter(|line| !line.starts_with('#'));
    let of_line = |line: &'static str| {
        let (parent, names) = line[1..].split_once(" = ").unwrap();
        let kind = if line.starts_with('C') { "Cluster" } else { "InstanceGroup" };
        names.split(' ').map(move |name| {
            let (name, mark) = name.split_at(name.find(['?', '#', ':']).unwrap_or(name.len()));
            let path =
                ["spec", parent.trim(), name].into_iter().filter(|it| !it.is_empty()).join(".");
            KopsField { kind, path, mark }
        })
    };
    lines.flat_map(of_line).collect()
}

impl KopsField {
    /// Values of its type, at least one of which is valid and is not the default; and the words
    /// that it has to choose from, if any.
    fn samples(&self, schema: &Value) -> (Vec<String>, Vec<String>) {
        let schema =
            self.path.split('.').fold(&schema["definitions"][self.kind], |schema, step| {
                let below = &schema["properties"][step.trim_end_matches("[]")];
                if step.ends_with("[]") { &below["items"] } else { below }
            });
        let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let of_type: &[&str] = match self.mark {
            "?" => &["true", "false"],
            "#" => &["4000", "1"],
            ":object" => &["{}"],
            _ if self.path.ends_with("featureGates.*") => &["true"],
            _ => TEXTS,
        };
        let is_nested = self.path.contains(".*[]");
        let written = |it: &str| if is_nested { format!("[{it:?}]") } else { it.to_owned() };
        let choices = choices.filter(|_| self.mark != "?");
        (of_type.iter().copied().map(written).collect(), choices.map(written).collect())
    }

    /// The change that gives it `value`. Fields below one that has no table are written as YAML.
    fn assignment(&self, known: &str, value: &str) -> String {
        let below = self.path[known.len()..].split('.').skip(1).collect_vec();
        let is_free = !below.is_empty() && !below[0].starts_with('*');
        let (path, value) = if is_free {
            (
                known.to_owned(),
                below
                    .iter()
                    .rev()
                    .fold(format!("{value:?}"), |inner, key| format!("{{{key:?}: {inner}}}")),
            )
        } else {
            (self.path.trim_end_matches("[]").to_owned(), value.to_owned())
        };
        let key = if path.contains("Policies") { "node" } else { "a" };
        format!("{}{}={value}", target(self.kind), path.replace("[]", "[0]").replace('*', key))
    }
}

/// What becomes of a cluster: its resources, its node configurations, and the few settings that
/// operations read for themselves.
fn effect(cluster: &Cluster) -> Value {
    let model = build(cluster, &inputs(cluster)).unwrap();
    let resources =
        model.resources.iter().map(|(key, it)| json!([key.to_string(), it.resource, it.tags]));
    let paces = cluster.groups.iter().map(|group| group.rolling_update);
    json!({
        "resources": resources.collect_vec(),
        "look-ups": model.lookups.values().map(|it| &it.lookup).collect_vec(),
        "configurations": model.configs().collect_vec(),
        "rolls": format!("{:?}", paces.collect_vec()),
        "state": cluster.config_base.as_deref(),
        "terraform": format!("{:?}", cluster.terraform),
    })
}

fn reading(text: &str) -> Reading {
    read(&Sources::single("cluster.yaml", text))
}

/// [`EVERYTHING`] as it has to be for the field `leaf` to have a say. Its object is there already,
/// since an empty one may have an effect by itself.
fn prepared(leaf: &Leaf) -> String {
    let wanted = PREPARATIONS.iter().filter(|it| leaf.path.starts_with(it.0)).flat_map(|it| it.1);
    let is_of_network = leaf.path.starts_with("spec.networking.");
    let network = if is_of_network { "spec.networking" } else { "spec.networking.kubenet={}" };
    let base = edit(EVERYTHING, &[network].into_iter().chain(wanted.copied()).collect_vec());

    let (object, _) = leaf.path.rsplit_once('.').unwrap();
    let documents = Documents::parse(&Sources::single("base", &base)).unwrap();
    let document = documents.0[usize::from(leaf.kind != "Cluster")].to_json();
    let pointer = format!("/{}", object.replace("[]", ".0").replace('.', "/"));
    if document.pointer(&pointer).is_some() {
        return base;
    }
    let opened =
        edit(&base, &[&format!("{}{}={{}}", target(leaf.kind), object.replace("[]", "[0]"))]);
    if reading(&opened).cluster.is_some() { opened } else { base }
}

/// What a change starts with, to reach the document of this kind.
fn target(kind: &str) -> &'static str {
    if kind == "Cluster" { "" } else { "nodes:" }
}

/// Tries `field`, which is `leaf` or lies below it, and says how the reference is wrong about it.
fn lie(
    field: &KopsField,
    leaf: &Leaf,
    schema: &Value,
    base: &str,
    before: &Value,
) -> Option<String> {
    let name = leaf.path.rsplit('.').next().unwrap();
    let says = |findings: &[Finding], code| {
        findings.iter().any(|it| it.code == code && it.message.contains(name))
    };
    let (samples, choices) = field.samples(schema);
    let mut is_confirmed = matches!(leaf.status, Status::Judged(_)) || FIXED.contains(&&*leaf.path);
    for value in choices.iter().chain(&samples) {
        let is_choice = choices.contains(value);
        if is_confirmed && !is_choice && !matches!(leaf.status, Status::Judged(_)) {
            break;
        }
        let Reading { cluster, findings } =
            reading(&edit(base, &[&field.assignment(&leaf.path, value)]));
        let has_effect = || cluster.as_ref().is_some_and(|cluster| effect(cluster) != *before);
        let is_objected =
            [codes::IGNORED, codes::REFUSED].iter().any(|code| says(&findings, *code));
        match leaf.status {
            Status::Ignored(_) => {
                is_confirmed |= says(&findings, codes::IGNORED) && cluster.is_some();
            }
            Status::Refused(_) => is_confirmed |= says(&findings, codes::REFUSED),
            Status::Judged(_) if has_effect() => return Some(format!("has an effect as {value}")),
            Status::Judged(_) => {}
            _ if is_objected && !leaf.remarks.contains(if is_choice { value } else { "but " }) => {
                return Some(format!(
                    "is not honoured as {value}, and the reference does not say so"
                ));
            }
            _ => is_confirmed = is_confirmed || has_effect(),
        }
    }
    (!is_confirmed).then(|| format!("is not {:?}", leaf.status))
}

#[test]
fn every_field_of_kops_does_what_the_reference_says() {
    let (leaves, schema) = (fields::leaves(), fields::schema());
    let leaves: HashMap<_, _> = leaves.iter().map(|it| ((it.kind, it.path.as_str()), it)).collect();
    let (mut effects, mut lies) = (HashMap::new(), Vec::new());
    let all = kops_fields();
    assert_eq!(all.len(), 1396);
    for field in &all {
        let path = field.path.replace("Policies.*", "Policies.node");
        let field = KopsField { path, ..*field };
        let prefixes = field.path.match_indices(['.', '[']).map(|(end, _)| &field.path[..end]);
        let mut prefixes = prefixes.chain([field.path.as_str()]);
        let Some(leaf) = prefixes.find_map(|it| leaves.get(&(field.kind, it))) else {
            lies.push(format!("{} is in no table", field.path));
            continue;
        };
        let base = prepared(leaf);
        let before = effects.entry(base.clone()).or_insert_with_key(|base| effect(&cluster(base)));
        let lie = lie(&field, leaf, &schema, &base, before);
        lies.extend(lie.map(|lie| format!("{} {} {lie}", field.kind, field.path)));
    }
    assert!(lies.is_empty(), "{}", lies.join("\n"));
}

#[test]
fn the_tables_invent_no_field() {
    let kops = kops_fields();
    let is_of_kops = |leaf: &Leaf| {
        let is_below = |path: &str| {
            path.strip_prefix(&leaf.path)
                .is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']))
        };
        // kOps has the second only in its internal API.
        leaf.path.contains("Policies.")
            || leaf.path.ends_with(".binariesLocation")
            || kops.iter().any(|it| it.kind == leaf.kind && is_below(&it.path))
    };
    let invented = fields::leaves().into_iter().filter(|leaf| !is_of_kops(leaf));
    assert_eq!(invented.map(|leaf| leaf.path).collect_vec(), [""; 0]);
}
