//! A manifest as a list of documents, each with its text, so that comments outlive edits.

use serde_json::Value;

use crate::fields::{self, Shape};
use crate::yaml::{Node, Yaml, excerpt, nearest};
use crate::{Component, Finding, Span, codes};

/// The label by which a document says which cluster it belongs to.
pub(crate) const CLUSTER_LABEL: &str = "kops.k8s.io/cluster";

pub(crate) const API_VERSION: &str = "kops.k8s.io/v1alpha2";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Cluster,
    InstanceGroup,
    SshCredential,
    CredentialsRequest,
    /// OpenShift's install-config.yaml. [`Documents::parse`] gives kOps' documents in its place.
    InstallConfig,
    Configuration(Component),
    /// Any other Kubernetes object, to be applied to the cluster.
    Object,
}

impl Kind {
    /// The `kind` that such a document has, if that is fixed.
    pub(crate) fn name(self) -> Option<&'static str> {
        KINDS.iter().find(|known| known.2 == self).map(|known| known.0)
    }

    pub(crate) fn shape(self) -> Shape {
        match self {
            Self::Cluster => fields::CLUSTER,
            Self::InstanceGroup => fields::GROUP,
            Self::SshCredential => fields::SSH_CREDENTIAL,
            Self::CredentialsRequest => fields::CREDENTIALS_REQUEST,
            Self::InstallConfig => fields::INSTALL_CONFIG,
            Self::Configuration(_) | Self::Object => Shape::Any,
        }
    }
}

const KINDS: [(&str, &str, Kind); 7] = [
    ("Cluster", "kops.k8s.io", Kind::Cluster),
    ("InstanceGroup", "kops.k8s.io", Kind::InstanceGroup),
    ("SSHCredential", "kops.k8s.io", Kind::SshCredential),
    ("CredentialsRequest", "cloudcredential.openshift.io", Kind::CredentialsRequest),
    (
        "KubeSchedulerConfiguration",
        "kubescheduler.config.k8s.io",
        Kind::Configuration(Component::Scheduler),
    ),
    ("KubeletConfiguration", "kubelet.config.k8s.io", Kind::Configuration(Component::Kubelet)),
    (
        "KubeProxyConfiguration",
        "kubeproxy.config.k8s.io",
        Kind::Configuration(Component::KubeProxy),
    ),
];

/// One document. It displays as it was written, with a final line break.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{text}")]
pub struct Document {
    kind: Kind,
    text: String,
    pub(crate) root: Node,
}

impl Document {
    pub(crate) fn new(root: Node, mut text: String) -> Result<Self, Finding> {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Ok(Self { kind: classify(&root)?, text, root })
    }

    /// The document of a tree that has no text yet.
    pub(crate) fn written(kind: Kind, root: impl Into<Node>) -> Self {
        let root = root.into();
        Self { kind, text: format!("{root}\n"), root }
    }

    /// Puts a comment of one line above the document.
    pub(crate) fn headed(self, comment: &str) -> Self {
        Self { text: format!("# {comment}\n{}", self.text), ..self }
    }

    pub(crate) fn append(&mut self, comments: &str) {
        self.text += comments;
    }

    /// The document as kOps would write it: with sorted keys and no comments.
    pub fn formatted(&self) -> Self {
        Self::written(self.kind, Yaml::from_json(&self.to_json()))
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// `metadata.name`, or empty if there is none.
    pub fn name(&self) -> &str {
        self.root.text_at(&["metadata", "name"]).unwrap_or_default()
    }

    /// The name of a Cluster, or of the cluster that another document's label names.
    pub fn cluster(&self) -> Option<&str> {
        match self.kind {
            Kind::Cluster => self.root.text_at(&["metadata", "name"]),
            _ => self.root.text_at(&["metadata", "labels", CLUSTER_LABEL]),
        }
    }

    pub fn title(&self) -> String {
        let kind = self.root.text_at(&["kind"]).unwrap_or_default();
        format!("{} {}", kind.escape_debug(), self.name().escape_debug()).trim_end().to_owned()
    }

    /// The document's content, with each known field of its proper type.
    pub fn to_json(&self) -> Value {
        typed_json(&self.root, self.kind.shape())
    }

    /// Where a finding about the whole document points.
    pub(crate) fn span(&self) -> Span {
        let name = self.root.get("metadata").and_then(|metadata| metadata.get("name"));
        name.or(self.root.get("kind")).map_or(self.root.span, |node| node.span)
    }

    /// What no two documents of one cluster may share.
    pub(crate) fn identity(&self) -> (Kind, [&str; 4]) {
        let at = |keys: &[&str]| self.root.text_at(keys).unwrap_or_default();
        let names = match self.kind {
            Kind::Cluster | Kind::InstallConfig | Kind::SshCredential | Kind::Configuration(_) => {
                [""; 4]
            }
            Kind::InstanceGroup | Kind::CredentialsRequest => [self.name(), "", "", ""],
            Kind::Object => {
                let group = at(&["apiVersion"]).rsplit_once('/').unwrap_or_default().0;
                [self.name(), at(&["metadata", "namespace"]), at(&["kind"]), group]
            }
        };
        (self.kind, names)
    }
}

fn typed_json(node: &Yaml, shape: Shape) -> Value {
    match (node, shape) {
        (Yaml::Plain(text), Shape::Text) => text.as_str().into(),
        (Yaml::List(items), Shape::List(item)) => {
            items.iter().map(|each| typed_json(each, *item)).collect()
        }
        (Yaml::Map(entries), Shape::Map(_) | Shape::Object(_)) => {
            let typed = entries.iter().map(|entry| {
                (entry.key.value.clone(), typed_json(&entry.value, shape.below(&entry.key)))
            });
            typed.collect()
        }
        _ => node.to_json(),
    }
}

/// Documents in order. They display as one file.
#[derive(Clone, Debug, Default, derive_more::Display)]
#[display("{}", itertools::join(_0, "---\n"))]
pub struct Documents(pub Vec<Document>);

impl Documents {
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Document> {
        self.0.iter().filter(move |document| document.kind == kind)
    }

    /// The index of the document that describes the same thing as `other`.
    pub fn position(&self, other: &Document) -> Option<usize> {
        self.0.iter().position(|document| document.identity() == other.identity())
    }

    /// Puts `document` in place of the one that describes the same thing, or at the end.
    pub fn put(&mut self, document: Document) {
        match self.position(&document) {
            Some(index) => self.0[index] = document,
            None => self.0.push(document),
        }
    }
}

fn classify(root: &Node) -> Result<Kind, Finding> {
    let at = |key| root.get(key).map_or(root.span.start(), |node| node.span);
    let has_its_fields = ["baseDomain", "pullSecret"].iter().any(|key| root.get(key).is_some());
    if has_its_fields && root.text_at(&["kind"]).is_none_or(|kind| kind == "InstallConfig") {
        return Ok(Kind::InstallConfig);
    }
    let (Some(api_version), Some(name)) = (root.text_at(&["apiVersion"]), root.text_at(&["kind"]))
    else {
        return Err(headless(root).at(root.span.start()));
    };
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let group = if group == "kops" { "kops.k8s.io" } else { group };
    let known = KINDS.iter().find(|known| (known.0, known.1) == (name, group));
    // Other projects have a `Cluster` too, but not in kOps' version or outside a group.
    let is_kops = KINDS[..3].iter().any(|known| known.0 == name)
        && (group.is_empty() || group.contains("kops") || version == "v1alpha2");
    match known {
        _ if is_kops && (known.is_none() || version != "v1alpha2") => {
            let message = format!("kelson cannot read a {name} of {}", excerpt(api_version));
            let hint =
                format!("write `apiVersion: {API_VERSION}`, as `kops get -o yaml` prints it");
            Err(Finding::error(codes::REFUSED, message).at(at("apiVersion")).hint(hint))
        }
        Some(&(.., kind)) => Ok(kind),
        None if group == "kops.k8s.io" => {
            let hint = nearest(name, KINDS[..3].iter().map(|known| known.0))
                .unwrap_or_else(|| "write Cluster, InstanceGroup or SSHCredential".into());
            let message = format!("kelson reads no kOps document of the kind {}", excerpt(name));
            Err(Finding::error(codes::REFUSED, message).at(at("kind")).hint(hint))
        }
        None => Ok(Kind::Object),
    }
}

fn headless(root: &Yaml) -> Finding {
    // The text is not quoted, because a file given by mistake may hold a key.
    let message = match root {
        Yaml::Map(_) if root.text_at(&["kind"]).is_some() => "this document has no `apiVersion`",
        Yaml::Map(_) => "this document has no `kind`",
        _ => "this is not a manifest: a document must be a map",
    };
    let hint = format!("each document starts with `apiVersion: {API_VERSION}` and its `kind`");
    Finding::error(codes::MISSING, message).hint(hint)
}
