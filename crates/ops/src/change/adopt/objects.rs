//! What an adoption reads and writes in the cluster's API.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::Ingress;
use kelson_kops::Layout;
use kelson_kops::adoption::{DNS_ANNOTATION, KopsAddon, refusal};
use kelson_manifest::Finding;
use kelson_model::Model;
use kelson_protocol::Role;
use kelson_protocol::assets::PAUSE_IMAGE;
use kelson_store::Store;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::core::{GroupVersion, PartialObjectMeta};
use kube::discovery::{self, Scope};
use serde_json::{Value, json};

use crate::cluster::Kubernetes;
use crate::inspect::{first_of, qualified};
use crate::kops::object;
use crate::{Error, Result};

pub(super) const SYSTEM: &str = "kube-system";
/// The DaemonSet that stands for kelson's API servers, which are no pods, before dns-controller.
const ANNOUNCER: &str = "kelson-api-records";

/// One of kOps' add-ons, with the objects that kOps has last applied.
pub(super) struct Installed {
    pub(super) addon: KopsAddon,
    pub(super) objects: Vec<Value>,
}

impl Installed {
    /// The add-on whose name begins with `start`, if kOps' channel has one.
    pub(super) async fn read(store: &Store, start: &str) -> Result<Option<Self>> {
        let layout = Layout::around(store.location());
        let channel = store.bucket().get(&layout.channel().key).await?;
        let Some(addon) = channel.and_then(|it| KopsAddon::find(&layout, &it.value, start)) else {
            return Ok(None);
        };
        let objects = KopsAddon::objects(&object(store, &addon.manifest).await?);
        let objects =
            objects.ok_or_else(|| Error::other(format!("{} is damaged", addon.manifest)))?;
        Ok(Some(Self { addon, objects }))
    }
}

/// As much of an object as names it.
pub(super) fn named(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": SYSTEM}})
}

pub(super) fn announcer() -> Value {
    named("apps/v1", "DaemonSet", ANNOUNCER)
}

/// The place of one object in the API, whether or not it exists.
pub(super) struct Handle<'a> {
    kubernetes: &'a Kubernetes,
    api: Api<DynamicObject>,
    name: String,
    title: String,
}

impl Handle<'_> {
    pub(super) async fn get(&self) -> Result<Option<DynamicObject>> {
        self.api.get_opt(&self.name).await.map_err(self.failed("read"))
    }

    pub(super) async fn patch(&self, patch: &Value) -> Result<()> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        self.api.patch(&self.name, &params, &patch).await.map(drop).map_err(self.failed("change"))
    }

    /// Makes `object` all that `manager` has to say of it.
    pub(super) async fn apply(&self, manager: &str, object: &Value) -> Result<()> {
        let (params, patch) = (PatchParams::apply(manager).force(), Patch::Apply(object));
        self.api.patch(&self.name, &params, &patch).await.map(drop).map_err(self.failed("apply"))
    }

    pub(super) async fn delete(&self, how: &DeleteParams) -> Result<()> {
        self.api.delete_opt(&self.name, how).await.map(drop).map_err(self.failed("delete"))
    }

    fn failed(&self, verb: &str) -> impl FnOnce(kube::Error) -> Error {
        self.kubernetes.failed(format!("{verb} the {}", self.title))
    }
}

impl Kubernetes {
    /// The place of `object`, unless the API no longer has its kind.
    pub(super) async fn handle(&self, object: &Value) -> Result<Option<Handle<'_>>> {
        let text = |path| object.pointer(path).and_then(Value::as_str).unwrap_or_default();
        let version: GroupVersion = text("/apiVersion").parse().map_err(Error::other)?;
        let (kind, name) = (version.with_kind(text("/kind")), text("/metadata/name").to_owned());
        let (resource, capabilities) = match discovery::pinned_kind(&self.client(), &kind).await {
            Err(kube::Error::Discovery(_)) => return Ok(None),
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
            found => found.map_err(self.failed(format!("find the kind {}", kind.kind)))?,
        };
        let api = match (capabilities.scope, text("/metadata/namespace")) {
            (Scope::Cluster, _) => Api::all_with(self.client(), &resource),
            (Scope::Namespaced, "") => Api::default_namespaced_with(self.client(), &resource),
            (Scope::Namespaced, namespace) => {
                Api::namespaced_with(self.client(), namespace, &resource)
            }
        };
        Ok(Some(Handle { kubernetes: self, api, title: format!("{} {name}", kind.kind), name }))
    }

    pub(super) async fn delete_all(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            if let Some(handle) = self.handle(object).await? {
                handle.delete(&DeleteParams::background()).await?;
            }
        }
        Ok(())
    }

    /// Whether kOps has installed `addon`, and nobody has taken it over since.
    pub(super) async fn has_mark(&self, addon: &KopsAddon) -> Result<bool> {
        let system = Api::<Namespace>::all(self.client()).get_metadata(SYSTEM).await;
        Ok(system
            .map_err(self.failed("read kube-system"))?
            .annotations()
            .contains_key(&addon.mark()))
    }

    pub(super) async fn remove_mark(&self, addon: &KopsAddon) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {addon.mark(): null}}}));
        let (namespaces, params) = (Api::<Namespace>::all(self.client()), PatchParams::default());
        namespaces
            .patch(SYSTEM, &params, &patch)
            .await
            .map(drop)
            .map_err(self.failed("change kube-system"))
    }

    /// The addresses of the API servers that have renewed their leases in etcd lately.
    pub(super) async fn api_servers(&self) -> Result<BTreeSet<String>> {
        let slice =
            Api::<EndpointSlice>::namespaced(self.client(), "default").get("kubernetes").await;
        let slice = json!(slice.map_err(self.failed("read the API's endpoints"))?);
        let endpoints = slice["endpoints"].as_array().into_iter().flatten();
        Ok(endpoints.filter_map(|it| it["addresses"][0].as_str()).map(str::to_owned).collect())
    }

    /// Has dns-controller publish kelson's control-plane nodes as it does kOps', by a pod with the
    /// same `annotations`. It then follows whatever becomes of the machines of either.
    pub(super) async fn announce_api(
        &self,
        model: &Model,
        annotations: &BTreeMap<String, String>,
    ) -> Result<()> {
        if annotations.is_empty() {
            return Ok(());
        }
        let mut configs = model.configs().filter(|config| config.role == Role::ControlPlane);
        let image = configs.find_map(|config| config.host.containerd.sandbox_image.as_deref());
        let (labels, mut object) = (json!({"k8s-app": ANNOUNCER}), announcer());
        let nodes = json!({"nodeSelectorTerms": [{"matchExpressions": [
            {"key": Role::ControlPlane.node_label(), "operator": "Exists"},
            {"key": "kops.k8s.io/kops-controller-pki", "operator": "DoesNotExist"},
        ]}]});
        object["spec"] = json!({
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": annotations},
                "spec": {
                    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": nodes}},
                    "automountServiceAccountToken": false,
                    "containers": [{"name": "pause", "image": image.unwrap_or(PAUSE_IMAGE)}],
                    "hostNetwork": true,
                    "priorityClassName": "system-node-critical",
                    "tolerations": [{"operator": "Exists"}],
                },
            },
        });
        let Some(handle) = self.handle(&object).await? else { return Ok(()) };
        handle.apply("kelson", &object).await
    }

    /// The refusal of a cluster in which dns-controller serves others than the API.
    pub(super) async fn dns_controllers_users(&self) -> Result<Option<Finding>> {
        fn is_served(object: &impl ResourceExt) -> bool {
            object.annotations().keys().any(|key| key.starts_with(DNS_ANNOTATION))
        }
        let (services, ingresses) = tokio::try_join!(
            self.list::<PartialObjectMeta<Service>>(ListParams::default(), is_served),
            self.list::<PartialObjectMeta<Ingress>>(ListParams::default(), is_served),
        )?;
        let services = services.iter().map(|it| format!("Service {}", qualified(it)));
        let users = services.chain(ingresses.iter().map(|it| format!("Ingress {}", qualified(it))));
        Ok(first_of(users).map(|user| {
            refusal(
                format!("{user} has its DNS records from dns-controller, which the commit removes"),
                format!("have ExternalDNS make them, and remove the {DNS_ANNOTATION}* annotations"),
            )
        }))
    }
}
