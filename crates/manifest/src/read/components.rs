//! Carries the components' fields to the flags and configuration keys that the tables give.

use itertools::Itertools;
use kelson_protocol::{ComponentSettings, Role};
use kelson_text::json::merge;
use serde_json::{Map, Value, json};

use super::cursor::Cursor;
use super::forms::is_variable;
use super::inherited::Inherited;
use super::{host, units};
use crate::fields::Status;
use crate::yaml::{self, Budget};
use crate::{Addons, Component, Components, Documents, Finding, Kind, Setting, Span, codes};

/// The cluster's settings. The kubelet's are only what lies beneath its fields, which vary by role.
pub(super) fn of_cluster(spec: Cursor<'_>, documents: &Documents, addons: &Addons) -> Components {
    let file = |component| configuration(documents, component, spec);
    if spec.at("kubeProxy.enabled").is_off() {
        // `create cluster` gives its feature gates to every component.
        let is_other = |field: &Cursor<'_>| !["enabled", "featureGates"].contains(&field.key());
        let others = spec.at("kubeProxy").items().filter(is_other);
        others.for_each(|field| field.ignore("kube-proxy is off"));
    }
    let mut kubelet = file(Component::Kubelet);
    if let Some(address) = addons.node_local_dns.as_ref().and_then(|dns| dns.get("localIP")) {
        kubelet.config.insert("clusterDNS".into(), json!([address]));
    }
    Components {
        api_server: api_server(spec.at("kubeAPIServer")),
        controller_manager: layer(ComponentSettings::default(), spec.at("kubeControllerManager")),
        scheduler: layer(file(Component::Scheduler), spec.at("kubeScheduler")),
        kubelet,
        kube_proxy: layer(file(Component::KubeProxy), spec.at("kubeProxy")),
    }
}

/// The objects that make up a group's kubelet, the weakest first.
pub(super) fn kubelet_layers<'a>(
    cluster: Cursor<'a>,
    group: Cursor<'a>,
    role: Role,
) -> Vec<Cursor<'a>> {
    match role {
        Role::Bastion | Role::Bootstrap => vec![],
        Role::ControlPlane => vec![cluster.at("masterKubelet"), group.at("kubelet")],
        Role::ApiServer | Role::Node => vec![cluster.at("kubelet"), group.at("kubelet")],
    }
}

pub(super) fn of_group(
    inherited: &Inherited<'_>,
    kubelets: &[Cursor<'_>],
    role: Role,
) -> Components {
    let cluster = &inherited.components;
    let only = |runs: bool, settings: &ComponentSettings| {
        if runs { settings.clone() } else { ComponentSettings::default() }
    };
    let (is_control_plane, is_node) = (role == Role::ControlPlane, role != Role::Bastion);
    let mut kubelet = kubelets.iter().copied().fold(only(is_node, &cluster.kubelet), layer);
    // As in kOps, a group cannot open a kubelet that the cluster closes.
    let mut layers = kubelets.iter().copied().take(1).chain([inherited.spec.at("kubelet")]);
    if !kubelets.is_empty() && layers.any(|it| it.at("anonymousAuth").is_off()) {
        merge(&mut kubelet.config, nest("authentication.anonymous.enabled", false.into()));
    }
    // kOps always writes this root. The kubelet insists on one only beside `systemCgroups`.
    if kubelet.config.contains_key("systemCgroups") {
        kubelet.config.entry("cgroupRoot").or_insert("/".into());
    }
    Components {
        api_server: only(role.serves_api(), &cluster.api_server),
        controller_manager: only(is_control_plane, &cluster.controller_manager),
        scheduler: only(is_control_plane, &cluster.scheduler),
        kubelet,
        kube_proxy: only(is_node, &cluster.kube_proxy),
    }
}

/// Lays the fields of `object` over `settings`.
fn layer(mut settings: ComponentSettings, object: Cursor<'_>) -> ComponentSettings {
    for field in object.items() {
        if field.is_object() {
            settings = layer(settings, field);
            continue;
        }
        let Some(value) = field.json().filter(|value| is_set(field.key(), value)) else { continue };
        match field.status() {
            Status::Flag(name) => settings.set_flag(name, flag_text(&value)),
            Status::RepeatedFlag(name) => drop(settings.flags.insert(name.into(), field.strings())),
            Status::Config(key) => {
                let key = if key.is_empty() { field.key() } else { key };
                settings = settings
                    .overlay(&ComponentSettings { config: nest(key, value), ..Default::default() });
            }
            _ => {}
        }
    }
    let limit = |name, scale: f64| units::whole(units::amount(object.at(name).str()?)? * scale);
    settings.cpu_limit = limit("cpuLimit", 1000.0).or(settings.cpu_limit);
    settings.memory_limit = limit("memoryLimit", 1.0).or(settings.memory_limit);
    settings.env.extend(variables(object.at("env")).map(|(_, name, value)| (name, value)));
    settings
}

/// Empty means unset, except that an empty `resolvConf` keeps the host's resolvers from pods.
fn is_set(field: &str, value: &Value) -> bool {
    field == "resolvConf" || ![json!(""), json!([]), json!({})].contains(value)
}

fn flag_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(flag_text).join(","),
        Value::Object(pairs) => pairs
            .iter()
            .map(|(key, value)| format!("{key}={}", flag_text(value)))
            .sorted()
            .join(","),
        other => other.to_string(),
    }
}

/// The object that has `value` at a dotted `path`.
fn nest(path: &str, value: Value) -> Map<String, Value> {
    let (key, value) = match path.split_once('.') {
        Some((key, rest)) => (key, nest(rest, value).into()),
        None => (path, value),
    };
    Map::from_iter([(key.to_owned(), value)])
}

/// The API server has two flags that several fields add to, and that kelson has a part in.
fn api_server(object: Cursor<'_>) -> ComponentSettings {
    let mut settings = layer(ComponentSettings::default(), object);
    let mut plugins = object.at("enableAdmissionPlugins").strings();
    plugins.extend(object.at("appendAdmissionPlugins").strings());
    let disabled = object.at("disableAdmissionPlugins");
    if disabled.strings().iter().any(|plugin| plugin == NODE_RESTRICTION) {
        let hint = "keep it: it is what stops one node from acting for another";
        disabled.error(codes::REFUSED, format_args!("cannot hold {NODE_RESTRICTION}"), hint);
    }
    if !plugins.is_empty() {
        plugins.push(NODE_RESTRICTION.into());
        settings.set_flag("enable-admission-plugins", plugins.iter().unique().join(","));
    }
    let others = object.at("additionalServiceAccountIssuers").strings();
    if !others.is_empty() {
        let first = object.require("serviceAccountIssuer", "name the issuer of new tokens too");
        let issuers = first.string().into_iter().chain(others);
        settings.flags.insert("service-account-issuer".into(), issuers.collect());
    }
    settings
}

const NODE_RESTRICTION: &str = "NodeRestriction";

/// Where kOps takes a file asset for the scheduler's configuration.
const SCHEDULER_FILE: &str = "/var/lib/kube-scheduler/config.yaml";

/// The scheduler's configuration among the file assets, with its place.
fn scheduler_file(spec: Cursor<'_>) -> Option<(Value, Span)> {
    let mut assets = spec.at("fileAssets").items();
    let asset = assets.find(|it| it.at("path").str() == Some(SCHEDULER_FILE))?;
    let (text, span) = (host::file(asset)?.content, asset.at("content").span());
    let parsed = yaml::parse(&String::from_utf8_lossy(&text), &|_| span, &mut Budget::default());
    let refuse = |cause: Finding| {
        spec.report().add(Finding { message: format!("{asset}: {}", cause.message), ..cause });
    };
    Some((parsed.map_err(refuse).ok()?.to_json(), span))
}

/// The file or the document that is `component`'s configuration, if the manifest has one.
fn configuration(
    documents: &Documents,
    component: Component,
    spec: Cursor<'_>,
) -> ComponentSettings {
    let document = documents.of(Kind::Configuration(component)).next();
    let file = || scheduler_file(spec).filter(|_| component == Component::Scheduler);
    let Some((Value::Object(mut config), span)) =
        document.map(|it| (it.to_json(), it.span())).or_else(file)
    else {
        return ComponentSettings::default();
    };
    let version = config.remove("apiVersion").unwrap_or_default();
    config.retain(|key, _| key != "kind" && key != "metadata");
    if component == Component::Scheduler && version != SCHEDULER_API {
        let message = format!("this KubeSchedulerConfiguration is read as one of {SCHEDULER_API}");
        let finding = Finding::warning(codes::TRANSLATED, message).at(span);
        spec.report().add(finding.hint(format!("write `apiVersion: {SCHEDULER_API}`")));
    }
    let connection = config.get_mut("clientConnection").and_then(Value::as_object_mut);
    let kubeconfig = connection.and_then(|connection| connection.remove("kubeconfig"));
    // A file for kOps has to name the kubeconfig that kOps writes.
    if kubeconfig.is_some_and(|path| path != "/var/lib/kube-scheduler/kubeconfig") {
        spec.report().ignored("clientConnection.kubeconfig", "kelson writes its own", span);
    }
    ComponentSettings { config, ..Default::default() }
}

const SCHEDULER_API: &str = "kubescheduler.config.k8s.io/v1";

/// Each item of an `env` list, with its name and value.
pub(super) fn variables(list: Cursor<'_>) -> impl Iterator<Item = (Cursor<'_>, String, String)> {
    list.items().filter_map(|item| {
        let value = item.at("value").string().unwrap_or_default();
        let name = item.require("name", "name the variable");
        Some((item, name.checked("a name of letters, digits and `_`", is_variable)?.value, value))
    })
}

/// Every component's fields with their places, for the check.
pub(super) fn written<'a>(spec: Cursor<'a>, groups: &[Cursor<'a>]) -> Vec<Setting> {
    let of_cluster = [
        (Component::ApiServer, "kubeAPIServer"),
        (Component::ControllerManager, "kubeControllerManager"),
        (Component::Scheduler, "kubeScheduler"),
        (Component::KubeProxy, "kubeProxy"),
        (Component::Kubelet, "kubelet"),
        (Component::Kubelet, "masterKubelet"),
    ];
    let nodes = groups.iter().filter(|group| group.at("role").str() != Some("Bastion"));
    let objects = (of_cluster.into_iter().map(|(component, name)| (component, spec.at(name))))
        .chain(nodes.map(|group| (Component::Kubelet, group.at("kubelet"))));
    let mut settings = Vec::new();
    for (component, object) in objects {
        let mut add = |field: String, value: Cursor<'_>| {
            settings.extend(value.json().map(|json| Setting {
                component,
                field,
                value: value.place(json),
            }));
        };
        for field in object.items() {
            if field.key() == "featureGates" {
                field.items().for_each(|gate| add(format!("featureGates.{}", gate.key()), gate));
            } else {
                add(field.key().to_owned(), field);
            }
        }
    }
    settings
}
