//! The add-ons without which no machine becomes a Ready Node, as kOps has rendered them.

use kelson_manifest::{Document, Documents, Sources};
use serde::Deserialize;
use serde_json::Value;

use crate::spec::Spec;
use crate::{Contents, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    KopsController,
    CloudController,
    /// dns-controller or ExternalDNS.
    Dns,
    PodNetwork,
}

#[derive(Clone, Debug)]
pub(crate) struct Addon {
    pub(crate) job: Job,
    pub(crate) manifest: Place,
    objects: Vec<Value>,
}

/// A service account, and the role that its pod assumes.
pub(crate) struct Identity<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) role: &'a str,
}

#[derive(Deserialize)]
struct Channel {
    spec: ChannelSpec,
}

#[derive(Deserialize)]
struct ChannelSpec {
    addons: Vec<Listed>,
}

#[derive(Deserialize)]
pub(crate) struct Listed {
    pub(crate) name: String,
    /// The path of its objects, from the channel's folder.
    pub(crate) manifest: String,
}

pub(crate) fn listed(channel: &[u8]) -> Vec<Listed> {
    crate::parse::<Channel>(channel).map(|channel| channel.spec.addons).unwrap_or_default()
}

/// The first label of the name of each add-on whose manifest is read.
pub(crate) fn readable(spec: &Spec) -> impl Iterator<Item = (&'static str, Job)> + use<> {
    let pod_network =
        (!spec.has_secret_in_pod_network()).then_some(("networking", Job::PodNetwork));
    let others = [
        ("kops-controller", Job::KopsController),
        ("aws-cloud-controller", Job::CloudController),
        ("dns-controller", Job::Dns),
        ("external-dns", Job::Dns),
    ];
    others.into_iter().chain(pod_network)
}

/// The manifests of those that the channel lists. Those of former add-ons stay beside them.
pub(crate) fn vital(contents: &Contents) -> Vec<(Job, Place)> {
    let channel = contents.bytes(&contents.layout.channel());
    let listed = channel.found().into_iter().flat_map(|yaml| listed(yaml));
    let readable: Vec<_> = readable(&contents.spec()).collect();
    let placed = listed.filter_map(|Listed { name, manifest }| {
        let (_, job) = readable.iter().find(|(it, _)| name.split('.').next() == Some(it))?;
        (!name.contains(".rbac.")).then(|| (*job, contents.layout.addons().join(&manifest)))
    });
    placed.collect()
}

impl Addon {
    pub(crate) fn all(contents: &Contents) -> Vec<Self> {
        let read = |(job, manifest): (Job, Place)| {
            let sources =
                Sources::single("", contents.bytes(&manifest).found().unwrap_or(&&[][..]));
            let documents = Documents::parse(&sources).unwrap_or_default();
            Self { job, manifest, objects: documents.0.iter().map(Document::to_json).collect() }
        };
        vital(contents).into_iter().map(read).collect()
    }

    /// kOps lists an add-on that the cluster does without, and leaves its manifest empty.
    pub(crate) fn runs(&self) -> bool {
        self.containers().next().is_some()
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|(_, container)| container["image"].as_str())
    }

    pub(crate) fn identity(&self) -> Option<Identity<'_>> {
        self.containers().find_map(|(workload, container)| {
            let role = items(&container["env"]).iter().find(|it| it["name"] == "AWS_ROLE_ARN")?;
            let pod = &workload["spec"]["template"]["spec"];
            Some(Identity {
                namespace: workload["metadata"]["namespace"].as_str()?,
                name: pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str())?,
                role: role["value"].as_str()?,
            })
        })
    }

    /// The names of the roles whose machines kops-controller lets join, if this is that.
    pub(crate) fn node_roles(&self) -> Option<Vec<String>> {
        let config = self.objects.iter().find_map(|it| it["data"]["config.yaml"].as_str())?;
        let config: Value = crate::parse(config.as_bytes()).ok()?;
        serde_json::from_value(config["server"]["provider"]["aws"]["nodesRoles"].clone()).ok()
    }

    /// Each container, with its workload.
    fn containers(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.objects.iter().flat_map(|workload| {
            let pod = &workload["spec"]["template"]["spec"];
            let all = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
            all.map(move |container| (workload, container))
        })
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
