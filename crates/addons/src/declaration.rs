//! All that there is to say about one add-on, and how that becomes its document.

use kelson_iam::policy::Grant;
use kelson_manifest::Cluster;
use kelson_protocol::Proxy;
use kelson_protocol::addon::{Chart, Document, Release};
use serde_json::{Value, json};

use crate::downloads::ChartImage;
use crate::identity::{self, AUDIENCE};
use crate::values::{merged, without_nulls};
use crate::{LateValues, Port, Protocol, catalogue, own};

/// Where kelson's add-ons go, as kOps' do.
pub(crate) const SYSTEM: &str = "kube-system";

const TOKEN_FOLDER: &str = "/var/run/secrets/amazonaws.com";

pub(crate) struct Declaration {
    pub(crate) namespace: String,
    pub(crate) after: Vec<&'static str>,
    pub(crate) release: Option<Release>,
    /// What the release's chart runs.
    pub(crate) images: Vec<ChartImage>,
    pub(crate) objects: Vec<Value>,
    pub(crate) ports: Vec<Port>,
    pub(crate) client: Option<AwsClient>,
    /// Rights that every machine's role needs, even with IRSA.
    pub(crate) machine_grants: Vec<Grant>,
}

/// The container of a chart that calls AWS, and what it may do there.
pub(crate) struct AwsClient {
    pub(crate) service_account: &'static str,
    pub(crate) workload: Workload,
    pub(crate) container: &'static str,
    pub(crate) grants: Vec<Grant>,
}

/// What runs a [`AwsClient`], by name.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    /// A Deployment, which runs on the control plane when it has no role of its own.
    Controller(&'static str),
    /// A DaemonSet on the control-plane nodes.
    OnControlPlane(&'static str),
    /// A DaemonSet on every Node.
    OnAllNodes(&'static str),
}

impl Declaration {
    pub(crate) fn verbatim(namespace: &str, objects: Vec<Value>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            after: Vec::new(),
            release: None,
            images: Vec::new(),
            objects,
            ports: Vec::new(),
            client: None,
            machine_grants: Vec::new(),
        }
    }

    /// An add-on of plain objects, in which `null` stands for an absent field or object.
    pub(crate) fn objects(objects: impl IntoIterator<Item = Value>) -> Self {
        Self::verbatim(SYSTEM, Vec::new()).with(objects)
    }

    /// An add-on that is the chart `name` of `repository`. A `null` leaves the chart's default.
    pub(crate) fn chart(repository: &str, name: &str, version: &str, values: Value) -> Self {
        let chart = Chart::published(Some(repository), name, Some(version));
        let release = Release { chart, values: without_nulls(values), patches: Vec::new() };
        Self { release: Some(release), ..Self::objects([]) }
    }

    /// The chart runs the image that its values have `at`, by default with this tag.
    pub(crate) fn running(self, at: &'static str, tag: &str) -> Self {
        self.running_all([ChartImage::InValues { at, suffix: "", tag: tag.to_owned() }])
    }

    pub(crate) fn running_all(mut self, images: impl IntoIterator<Item = ChartImage>) -> Self {
        self.images.extend(images);
        self
    }

    pub(crate) fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.objects.extend(objects.into_iter().filter(Value::is_object).map(without_nulls));
        self
    }

    /// Lays `patch`, a part of an object, over the chart's own.
    pub(crate) fn patched(mut self, patch: Value) -> Self {
        if let Some(release) = &mut self.release {
            release.patches.push(patch);
        }
        self
    }

    pub(crate) fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub(crate) fn after(mut self, addon: &'static str) -> Self {
        self.after.push(addon);
        self
    }

    pub(crate) fn port(mut self, needed: bool, protocol: Protocol, purpose: &'static str) -> Self {
        self.ports.extend(needed.then_some(Port { protocol, purpose }));
        self
    }

    pub(crate) fn calling_aws(self, client: impl Into<Option<AwsClient>>) -> Self {
        Self { client: client.into(), ..self }
    }

    pub(crate) fn into_document(
        self,
        name: &str,
        cluster: &Cluster,
        late: &LateValues,
    ) -> Document {
        let Self { namespace, after, mut release, objects, client, .. } = self;
        if let Some(release) = &mut release {
            if let Some(mirror) =
                cluster.assets.charts.as_ref().filter(|_| catalogue::contains(name))
            {
                release.chart.move_to(mirror);
            }
            if let Some(written) = own::changes(cluster, name) {
                own::change(release, written);
            }
            release.patches.extend(client.map(|client| client.patch(&namespace, cluster, late)));
        }
        let after = after.into_iter().map(str::to_owned).collect();
        Document { name: name.to_owned(), namespace, after, release, objects }
    }
}

impl AwsClient {
    /// What gives the container its credentials: a token for its own role, or else the host's
    /// network, since the metadata service answers no further than one hop.
    ///
    /// Few charts have values for all of this, and the identity webhook is itself an add-on.
    fn patch(&self, namespace: &str, cluster: &Cluster, late: &LateValues) -> Value {
        let variable = |name: &str, value: &str| json!({"name": name, "value": value});
        let mut env = vec![variable("AWS_REGION", &cluster.region)];
        // A controller that AWS does not answer directly needs the machines' proxy.
        let proxy = cluster.groups.iter().find_map(|group| group.host.proxy.as_ref());
        let proxied = proxy.into_iter().flat_map(Proxy::environment);
        env.extend(proxied.map(|(name, value)| variable(&name, &value)));
        let pod = match late.role_arns.get(&identity::key(self.service_account, namespace)) {
            Some(role) => {
                env.extend([
                    variable("AWS_ROLE_ARN", role),
                    variable("AWS_WEB_IDENTITY_TOKEN_FILE", &format!("{TOKEN_FOLDER}/token")),
                    variable("AWS_STS_REGIONAL_ENDPOINTS", "regional"),
                ]);
                let token =
                    json!({"audience": AUDIENCE, "expirationSeconds": 86_400, "path": "token"});
                json!({
                    "containers": [{
                        "name": self.container,
                        "env": env,
                        "volumeMounts": [
                            {"name": "aws-token", "mountPath": TOKEN_FOLDER, "readOnly": true},
                        ],
                    }],
                    "volumes": [
                        {
                            "name": "aws-token",
                            "projected": {"sources": [{"serviceAccountToken": token}]},
                        },
                    ],
                })
            }
            None => {
                json!({"hostNetwork": true, "containers": [{"name": self.container, "env": env}]})
            }
        };
        let (kind, name) = match self.workload {
            Workload::Controller(name) => ("Deployment", name),
            Workload::OnControlPlane(name) | Workload::OnAllNodes(name) => ("DaemonSet", name),
        };
        object("apps/v1", kind, name, json!({"spec": {"template": {"spec": pod}}}))
    }
}

/// An object with the top-level fields of `rest`.
pub(crate) fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

/// A service account called `name`, with a cluster role of these `rules`.
pub(crate) fn service_account(name: &str, rules: Value) -> [Value; 3] {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let version = format!("{RBAC}/v1");
    let role = format!("kelson:{name}");
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": SYSTEM}],
    });
    [
        object("v1", "ServiceAccount", name, json!({})),
        object(&version, "ClusterRole", &role, Value::from_iter([("rules", rules)])),
        object(&version, "ClusterRoleBinding", &role, binding),
    ]
}
