//! Writes the EC2NodeClass and the NodePool of each group that Karpenter manages.

use std::collections::{BTreeMap, BTreeSet};

use kelson_addons::karpenter;
use kelson_iam::policy::Grant;
use kelson_manifest::{Disruption, DisruptionBudget, Group, InstanceRequirements, KarpenterGroup};
use kelson_protocol::addon::Document;
use kelson_protocol::{Role, Sha256, tags};
use kelson_text::json::without_nulls;
use serde_json::{Map, Value, json};

use super::{Builder, Infrastructure};
use crate::karpenter::objects::{
    CAPACITY_TYPE, INSTANCE_TYPE, Labelled, Limits, NodeClaimSpec, NodeClaimTemplate,
    NodeClassSpec, NodePoolSpec, PoolTaint, Requirement, TENANCY,
};
use crate::karpenter::{CLASS_API, POOL_API, addon};
use crate::kind::Key;
use crate::kinds::{ExistingProfile, LaunchTemplate};
use crate::late::Attr;
use crate::names;

/// The kubelet's own limit of pods.
const MAX_PODS: u32 = 110;

impl Builder<'_> {
    /// Publishes the objects through which Karpenter launches what `template` describes.
    pub(super) fn node_pool(
        &mut self,
        Infrastructure { network, .. }: &Infrastructure,
        (group, settings): (&Group, &KarpenterGroup),
        (template, image): (LaunchTemplate, &Key),
        needs: impl Iterator<Item = Key>,
    ) -> Key {
        let subnets = group.subnets.iter().map(|name| (&network.subnet(name)).into());
        let root = image.late(Attr::RootDeviceName);
        let mut class = NodeClassSpec::new(template, &root, subnets, self.kubelet(group));
        let pool = pool(group, settings);
        class.tags.insert(tags::LAUNCH.to_owned(), launch_hash(&class, &pool).to_string());

        let object = |api: &str, kind: &str, spec: Value| {
            let metadata = json!({"name": *group.name});
            json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": without_nulls(spec)})
        };
        let document = Document {
            name: addon(&group.name),
            namespace: karpenter::NAMESPACE.to_owned(),
            after: vec![karpenter::NAME.to_owned()],
            release: None,
            objects: vec![
                object(CLASS_API, "EC2NodeClass", json!(class)),
                object(POOL_API, "NodePool", json!(pool)),
            ],
        };
        self.publish_addon(&document).at(group.name.span).after(needs).key()
    }

    /// Karpenter's right to pass the roles of the machines that it may launch, if there are any.
    pub(super) fn passing_of_roles(&mut self) -> Option<Grant> {
        let cluster = self.cluster;
        let own = format!("role/{}", names::instance_role(self.name, Role::Node));
        let role = |group: &Group| match &group.profile {
            None => Some(cluster.partition().arn("iam", "", "*", &own)),
            Some(profile) => group.karpenter.is_some().then(|| {
                let question = ExistingProfile { name: profile.name.clone() };
                self.ask(&profile.name, question, profile.span).late(Attr::RoleArn)
            }),
        };
        let roles: BTreeSet<_> = cluster.groups_of(Role::Node).filter_map(role).collect();
        (!roles.is_empty()).then(|| karpenter::passing(cluster, roles))
    }

    /// The settings from which Karpenter works out what fits on a machine.
    fn kubelet(&self, group: &Group) -> Map<String, Value> {
        let written = &group.components.kubelet.config;
        let mut settings = Map::new();
        // Karpenter would otherwise take each pod to need an address of the VPC.
        if !self.cluster.cni.uses_vpc_addresses() {
            settings.insert("maxPods".to_owned(), MAX_PODS.into());
        }
        for name in ["kubeReserved", "maxPods", "podsPerCore", "systemReserved"] {
            settings.extend(written.get(name).map(|value| (name.to_owned(), value.clone())));
        }
        // These two are all that Karpenter counts, and its definition takes two decimals at most.
        let thresholds =
            ["memory.available", "nodefs.available"].into_iter().filter_map(|signal| {
                let amount = written.get("evictionHard")?[signal].as_str()?;
                let decimals = amount.strip_suffix('%').and_then(|share| share.split_once('.'));
                decimals.is_none_or(|(_, it)| it.len() <= 2).then_some((signal, amount))
            });
        settings.insert("evictionHard".to_owned(), thresholds.collect());
        settings
    }
}

/// A hash of the settings whose every change makes Karpenter replace the machines. What it judges
/// machine by machine, such as the image and the choice of types, is left out.
fn launch_hash(class: &NodeClassSpec, pool: &NodePoolSpec) -> Sha256 {
    let (mut class, mut claim) = (json!(class), json!(pool.template));
    class["amiSelectorTerms"].take();
    class["subnetSelectorTerms"].take();
    claim["spec"]["requirements"].take();
    let mut both = without_nulls(json!([class, claim]));
    both.sort_all_objects();
    Sha256::of(both.to_string())
}

fn pool(group: &Group, settings: &KarpenterGroup) -> NodePoolSpec {
    let KarpenterGroup { replicas, max_nodes, disruption, .. } = settings;
    // Karpenter launches nothing for a pod that would have to tolerate a taint which is only lifted
    // later, as Cilium's and the EBS driver's are.
    let (startup_taints, taints): (Vec<_>, Vec<_>) =
        group.taints.iter().partition(|taint| taint.key.ends_with("/agent-not-ready"));
    let [startup_taints, taints] = [startup_taints, taints]
        .map(|taints| taints.into_iter().map(|it| PoolTaint::from(&it.value)).collect());
    let (api_group, _) = CLASS_API.split_once('/').unwrap_or_default();
    NodePoolSpec {
        replicas: *replicas,
        // A static pool at its limit never replaces a machine, since the successor comes first.
        limits: max_nodes.map(|most| Limits {
            nodes: replicas.map_or(most, |replicas| most.max(replicas.saturating_add(1))),
        }),
        disruption: self::disruption(disruption, group.rolling_update.drain_and_terminate),
        template: NodeClaimTemplate {
            metadata: Labelled { labels: labels(group) },
            spec: NodeClaimSpec {
                node_class_ref: json!({"group": api_group, "kind": "EC2NodeClass", "name": *group.name}),
                requirements: requirements(group, settings),
                taints,
                startup_taints,
                // Expiry keeps to no budget, and a static pool's machines are all of one age.
                expire_after: disruption
                    .expire_after
                    .clone()
                    .or(replicas.map(|_| "Never".to_owned())),
                termination_grace_period: disruption.termination_grace_period.clone(),
            },
        },
    }
}

/// The labels that pods may select the group's Nodes by, but for those that Karpenter keeps to itself.
fn labels(group: &Group) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::from([(tags::INSTANCE_GROUP.to_owned(), group.name.to_string())]);
    labels.extend(group.role.node_label().map(|label| (label.to_owned(), String::new())));
    labels.extend(group.labels.clone());
    labels.retain(|key, _| {
        let domain = key.split('/').next().unwrap_or_default();
        let is_karpenters =
            ["karpenter.sh", "karpenter.k8s.aws"].iter().any(|it| domain.ends_with(it));
        !is_karpenters && key != "kubernetes.io/hostname"
    });
    labels
}

fn requirements(group: &Group, settings: &KarpenterGroup) -> Vec<Requirement> {
    let mut all = Vec::new();
    let mut require = |key: &str, operator: &str, values: Vec<String>| {
        let (key, operator) = (key.to_owned(), operator.to_owned());
        all.extend((!values.is_empty()).then_some(Requirement { key, operator, values }));
    };
    let capacity = [(settings.on_demand, "on-demand"), (settings.spot, "spot")];
    let capacity = capacity.iter().filter(|(is_taken, _)| *is_taken).map(|(_, it)| (*it).into());
    let mixed = group.scaling.mixed.as_deref();
    require("kubernetes.io/os", "In", vec!["linux".to_owned()]);
    // The user data has the agent for one architecture.
    require("kubernetes.io/arch", "In", vec![group.machine.arch.to_string()]);
    require(CAPACITY_TYPE, "In", capacity.collect());
    require(TENANCY, "In", group.machine.tenancy.iter().map(ToString::to_string).collect());
    let types = mixed.iter().flat_map(|mixed| &mixed.types);
    require(INSTANCE_TYPE, "In", types.map(ToString::to_string).collect());

    if let Some(bounds) = mixed.and_then(|mixed| mixed.requirements.as_ref()) {
        let InstanceRequirements { min_cpus, max_cpus, min_memory, max_memory, excluded_types } =
            bounds;
        for (what, min, max) in [("cpu", min_cpus, max_cpus), ("memory", min_memory, max_memory)] {
            let key = format!("karpenter.k8s.aws/instance-{what}");
            require(&key, "Gte", Vec::from_iter((*min > 0).then(|| min.to_string())));
            require(&key, "Lte", max.iter().map(ToString::to_string).collect());
        }
        let families = excluded_types.iter().filter_map(|it| it.strip_suffix(".*"));
        require("karpenter.k8s.aws/instance-family", "NotIn", families.map(Into::into).collect());
        let single = excluded_types.iter().filter(|it| !it.ends_with(".*"));
        require(INSTANCE_TYPE, "NotIn", single.cloned().collect());
    }
    all
}

/// `replaces` is `drainAndTerminate`: without it, a machine that is out of date stays.
fn disruption(written: &Disruption, replaces: bool) -> Value {
    let budget = |DisruptionBudget { nodes, reasons, window }: &DisruptionBudget| {
        let (schedule, duration) = window.clone().unzip();
        let reasons = (!reasons.is_empty()).then_some(reasons);
        json!({"nodes": nodes, "reasons": reasons, "schedule": schedule, "duration": duration})
    };
    let mut budgets: Vec<_> = written.budgets.iter().map(budget).collect();
    if budgets.is_empty() {
        budgets.push(json!({"nodes": "10%"}));
    }
    budgets.extend((!replaces).then(|| json!({"nodes": "0", "reasons": ["Drifted"]})));
    json!({
        "consolidationPolicy": written.consolidation_policy,
        // The definition has defaults only for a pool that has no `disruption` at all.
        "consolidateAfter": written.consolidate_after.as_deref().unwrap_or("0s"),
        "budgets": budgets,
    })
}
