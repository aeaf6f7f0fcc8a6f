//! Reads which pod network and add-ons are on, and collects their options.

use std::net::Ipv4Addr;

use itertools::Itertools;
use serde_json::Value;

use super::annotations::Annotations;
use super::cursor::Cursor;
use crate::{Addons, Cni, Documents, Finding, Kind, Options, Spanned, TerminationHandler, codes};

pub(super) fn cni(spec: Cursor<'_>) -> Spanned<Cni> {
    let networking = spec.at("networking");
    let mut choices = networking.items();
    let Some(choice) = choices.next() else {
        if networking.is_object() {
            let hint = "write one with braces, such as `cilium: {}` or `kubenet: {}`";
            networking.error(codes::MISSING, "names no pod network", hint);
        }
        return networking.place(Cni::Kubenet);
    };
    for second in choices {
        second.error(
            codes::INVALID,
            format_args!("is a second pod network, beside {}", choice.key()),
            "keep one",
        );
    }
    choice.place(match choice.key() {
        "cilium" => Cni::Cilium(cilium(choice)),
        "calico" => Cni::Calico(options(choice, &[])),
        "flannel" => Cni::Flannel(options(choice, &[])),
        "amazonvpc" => Cni::AmazonVpc(options(choice, &[])),
        "cni" => Cni::Own { vpc_addresses: choice.at("usesSecondaryIP").is_on() },
        _ => Cni::Kubenet,
    })
}

/// As in kOps, writing one of these sections turns it on, even as `{}`.
fn cilium(choice: Cursor<'_>) -> Options {
    let mut options = options(choice, &[]);
    for name in ["hubble", "ingress", "gatewayAPI"] {
        let section = choice.at(name);
        if section.is_object() {
            let on = section.place(Value::Bool(true));
            options.fields.entry(format!("{name}.enabled")).or_insert(on);
        }
    }
    options
}

pub(super) fn read<'a>(
    spec: Cursor<'a>,
    groups: &[Cursor<'a>],
    annotations: &Annotations,
    documents: &Documents,
) -> Addons {
    let opt_in = |path| enabled(spec.at(path), false);
    let cert_manager = spec.at("certManager");
    let authenticator = spec.at("authentication.aws");
    Addons {
        core_dns: Some(options(spec.at("kubeDNS"), &["nodeLocalDNS"])),
        node_local_dns: node_local_dns(spec.at("kubeDNS.nodeLocalDNS")),
        cloud_controller: Some(cloud_controller(spec)),
        ebs_csi: enabled(spec.at("cloudConfig.awsEBSCSIDriver"), true),
        storage_classes: !spec.at("cloudConfig.manageStorageClasses").is_off(),
        load_balancer_controller: opt_in("awsLoadBalancerController"),
        cluster_autoscaler: opt_in("clusterAutoscaler"),
        karpenter: opt_in("karpenter"),
        termination_handler: enabled(spec.at("nodeTerminationHandler"), true)
            .map(termination_handler),
        external_dns: external_dns(spec.at("externalDns")),
        cert_manager: opt_in("certManager"),
        own_cert_manager: cert_manager.at("enabled").is_on() && cert_manager.at("managed").is_off(),
        metrics_server: opt_in("metricsServer"),
        snapshot_controller: opt_in("snapshotController"),
        node_problem_detector: opt_in("nodeProblemDetector"),
        pod_identity_webhook: opt_in("podIdentityWebhook"),
        nvidia: nvidia(spec, groups),
        iam_authenticator: authenticator.exists().then(|| options(authenticator, &[])),
        disabled: annotations.disabled_addons.clone(),
        unmanaged: annotations.unmanaged_addons.clone(),
        charts: annotations.addons.clone(),
        objects: objects(documents, spec),
    }
}

/// The options of an add-on, if kelson is to install it.
fn enabled(addon: Cursor<'_>, by_default: bool) -> Option<Options> {
    let is_on = addon.at("enabled").flag().unwrap_or(by_default);
    let is_managed = !addon.at("managed").is_off();
    (is_on && is_managed).then(|| options(addon, &["enabled", "managed"]))
}

fn options(addon: Cursor<'_>, except: &[&str]) -> Options {
    let mut options = Options { span: addon.span(), ..Options::default() };
    for field in addon.items().filter(|field| !except.contains(&field.key())) {
        collect(field.key().to_owned(), field, &mut options);
    }
    options
}

fn collect(path: String, field: Cursor<'_>, options: &mut Options) {
    if field.is_object() {
        field.items().for_each(|inner| collect(format!("{path}.{}", inner.key()), inner, options));
    } else if let Some(value) = field.json().filter(|value| value != "") {
        options.fields.insert(path, field.place(value));
    }
}

fn node_local_dns(addon: Cursor<'_>) -> Option<Options> {
    let mut options = enabled(addon, false)?;
    let address = addon.at("localIP").parse("an IPv4 address", |text| text.parse().ok());
    let address = address.unwrap_or(addon.place(Ipv4Addr::new(169, 254, 20, 10)));
    options.fields.insert("localIP".into(), address.map(|address| address.to_string().into()));
    Some(options)
}

/// There is one device plugin, whichever groups ask for it.
fn nvidia<'a>(spec: Cursor<'a>, groups: &[Cursor<'a>]) -> Option<Options> {
    let layers = || [&spec].into_iter().chain(groups).map(|layer| layer.at("containerd.nvidiaGPU"));
    let asking = layers().filter(|layer| layer.at("enabled").is_on()).collect_vec().pop()?;
    let fields = layers().flat_map(|layer| options(layer, &["enabled"]).fields).collect();
    Some(Options { span: asking.span(), fields })
}

fn cloud_controller(spec: Cursor<'_>) -> Options {
    let mut options = options(spec.at("cloudControllerManager"), &[]);
    for name in ["disableSecurityGroupIngress", "elbSecurityGroup", "nlbSecurityGroupMode"] {
        collect(name.to_owned(), spec.at("cloudConfig").at(name), &mut options);
    }
    options
}

fn termination_handler(options: Options) -> TerminationHandler {
    TerminationHandler {
        queue: options.flag("enableSQSTerminationDraining") != Some(false),
        rebalance: options.flag("enableRebalanceDraining") == Some(true),
        managed_tag: options
            .text("managedASGTag")
            .unwrap_or("aws-node-termination-handler/managed")
            .to_owned(),
        options,
    }
}

fn external_dns(addon: Cursor<'_>) -> Option<Options> {
    let (provider, is_disabled) = (addon.at("provider").str(), addon.at("disable").is_on());
    match provider {
        _ if is_disabled => None,
        Some("none") => None,
        Some("external-dns") => Some(options(addon, &["provider", "disable"])),
        _ => {
            addon.ignore(
                "kelson writes the API's records itself and runs no dns-controller; for the \
                 records of Services and Ingresses, write `provider: external-dns`",
            );
            None
        }
    }
}

fn objects(documents: &Documents, spec: Cursor<'_>) -> Vec<Spanned<Value>> {
    let objects = documents.of(Kind::Object).collect_vec();
    for nameless in objects.iter().filter(|object| object.name().is_empty()) {
        let message = format!("this {} has no `metadata.name`", nameless.title());
        let hint =
            "name it: a document of a kind that kelson does not know is applied to the cluster";
        spec.report().add(Finding::error(codes::MISSING, message).at(nameless.span()).hint(hint));
    }
    let read = objects.iter().map(|object| {
        let json = object.to_json();
        if holds_secret(&json) {
            let name = &json["metadata"]["name"];
            let message =
                format!("the data of Secret {name} would show in plans and in Terraform's files");
            let hint = "create the Secret with kubectl, or through an operator that fetches it";
            spec.report().add(Finding::error(codes::SECRET, message).at(object.span()).hint(hint));
        }
        Spanned::new(json, object.span())
    });
    read.collect()
}

fn holds_secret(object: &Value) -> bool {
    let holds = |field: &str| object[field].as_object().is_some_and(|data| !data.is_empty());
    object["apiVersion"] == "v1"
        && object["kind"] == "Secret"
        && (holds("data") || holds("stringData"))
}
