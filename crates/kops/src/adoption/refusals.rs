//! What in a cluster's store, its account or its plan keeps kelson from adopting it.

use itertools::Itertools;
use kelson_manifest::{Dns, Finding};
use kelson_model::kinds::{Listener, RoleAttachment, RolePolicy};
use kelson_model::survey::Deployed;
use kelson_model::{Action, Attr, Change, KindId, Plan, names};
use kelson_protocol::{Role, ports, tags};

use super::refusal;
use crate::Stored;
use crate::stored::is_karpenters;

/// The first release of the EBS driver whose volumes have the tag that kelson's policy asks for.
const OLDEST_EBS_DRIVER: (u32, u32) = (1, 58);

/// The kinds that the cluster stands on. One that kelson would make has not been recognised.
const FOUNDATIONS: [KindId; 13] = [
    KindId::AutoscalingGroup,
    KindId::InstanceProfile,
    KindId::InternetGateway,
    KindId::LaunchTemplate,
    KindId::LoadBalancer,
    KindId::NatGateway,
    KindId::OidcProvider,
    KindId::RouteTable,
    KindId::RouteTableAssociation,
    KindId::SecurityGroup,
    KindId::Subnet,
    KindId::Volume,
    KindId::Vpc,
];

impl Stored {
    pub fn refusals(&self, deployed: &Deployed) -> Vec<Finding> {
        let (name, cluster, spec) = (self.name(), &self.cluster, &self.spec);
        let then = format!("then `{}` and `{}`", self.update_command(), self.roll_command());
        let edit = |what: &str| format!("{what} with `kops edit cluster {name}`, {then}");
        let zones = cluster.groups_of(Role::ControlPlane).flat_map(|it| cluster.subnets_of(it));
        let balancers = deployed.balancers.iter().map(|it| &it.balancer);
        let api_name = format!("api.{name}");
        let balancers =
            balancers.filter(|it| it.tags.get(tags::NAME) == Some(&api_name)).collect_vec();
        let obstacles = [
            (
                self.applied_as(deployed).under_terraform,
                "Terraform manages it, and its next run would undo the adoption",
                format!("retire that pipeline, and run `kops update cluster {name} --yes`"),
            ),
            (self.uses_gossip(), "it uses gossip", edit("set topology.dns.type to None")),
            (
                self.has_classic_balancer(),
                "its API has a classic load balancer",
                edit("set api.loadBalancer.class to Network"),
            ),
            (
                balancers.len() > 1,
                "its API has a load balancer that has been replaced",
                format!("run `{} --prune`", self.update_command()),
            ),
            (
                matches!(balancers[..], [only] if only.resource.name != names::balancer(name, "api")),
                "its API's load balancer has not kOps' usual name, by which kelson would keep it",
                "move its workloads to a new cluster instead".to_owned(),
            ),
            (
                self.groups.values().any(is_karpenters) || cluster.addons.karpenter.is_some(),
                "Karpenter would go on launching kOps' machines",
                "move its pods to Auto Scaling groups and turn it off until the commit".to_owned(),
            ),
            (
                cluster.groups_of(Role::ApiServer).next().is_some(),
                "it has API-server groups",
                "delete them with `kops delete ig`, and add them again after the commit".to_owned(),
            ),
            (
                !zones.map(|subnet| &subnet.zone.value).all_unique(),
                "control-plane groups share a zone, where etcd-manager may swap their volumes",
                "give each control-plane group a zone of its own".to_owned(),
            ),
            (
                cluster.groups.iter().any(|group| !group.rolling_update.drain_and_terminate),
                "rollingUpdate.drainAndTerminate is false, and every machine has to be replaced",
                "remove the setting until the commit".to_owned(),
            ),
            (
                cluster.etcd.iter().any(|etcd| *etcd.name == "cilium"),
                "Cilium has an etcd cluster of its own",
                edit("have Cilium keep its identities in CRDs"),
            ),
            (
                spec.text("kubeAPIServer.authorizationMode")
                    .is_some_and(|it| it.contains("AlwaysAllow")),
                "its API allows everything, and kelson's asks RBAC",
                edit("set authorization.rbac"),
            ),
            (
                cluster.addons.iam_authenticator.is_some(),
                "kOps' IAM authenticator needs files that only nodeup writes",
                edit("use certificates until the commit: remove authentication.aws"),
            ),
            (
                cluster.addons.external_dns.is_some() && matches!(*cluster.dns, Dns::Zone { .. }),
                "ExternalDNS owns the API's records",
                edit("set externalDns.provider to dns-controller"),
            ),
            (
                self.ebs_driver().is_some_and(|release| release < OLDEST_EBS_DRIVER),
                "its EBS driver does not give new volumes the tag that kelson's policy asks for",
                edit("set cloudConfig.awsEBSCSIDriver.version to v1.58.0 or later"),
            ),
            (
                *cluster.temporary_bootstrap,
                "kelson/bootstrap would leave the keys on volumes that may go back to kOps",
                edit("remove the annotation until the commit"),
            ),
        ];
        let found = obstacles.into_iter().filter(|(holds, ..)| *holds);
        let found = found.map(|(_, why, way_forward)| (why.to_owned(), way_forward));
        let unknown =
            self.why_unknown().map(|why| (why, "upgrade kOps, update and roll".to_owned()));
        let all = unknown.into_iter().chain(found);
        all.map(|(why, hint)| refusal(format!("{name} cannot be adopted: {why}"), hint)).collect()
    }

    fn ebs_driver(&self) -> Option<(u32, u32)> {
        self.cluster.addons.ebs_csi.as_ref()?;
        let version = self.spec.text("cloudConfig.awsEBSCSIDriver.version")?;
        let numbers = version.trim_start_matches('v').split('.').map_while(|it| it.parse().ok());
        numbers.take(2).collect_tuple()
    }
}

/// The refusal of each change that would take something from the running cluster.
pub fn harm(plan: &Plan) -> impl Iterator<Item = Finding> {
    plan.changes.iter().filter_map(|change| {
        let (fate, way_forward) = match change.action {
            Action::Create if FOUNDATIONS.contains(&change.key.kind) => (
                "make, since the account has none of that name with the cluster's tags",
                "have `kops update cluster` put it right",
            ),
            Action::Replace => ("replace", "make the Cluster say what the account has, and update"),
            Action::Delete if !is_spare(change, plan) => {
                ("delete", "name it in the Cluster and update, or remove it yourself")
            }
            _ => return None,
        };
        Some(refusal(format!("{} is one that kelson would {fate}", change.key), way_forward))
    })
}

/// Whether `change` is to a part of a cluster that only kOps or the adoption needs.
fn is_spare(change: &Change, plan: &Plan) -> bool {
    let is_of_own_policy = |attachment: &RoleAttachment| {
        let mut found = plan.changes.iter().flat_map(|it| &it.found);
        found.any(|it| {
            it.attrs.get(&Attr::Arn).is_some_and(|it| it == attachment.policy_arn.as_str())
        })
    };
    let is_for_joining = |listener: &Listener| listener.port == ports::JOIN;
    let is_roles_own = |policy: &RolePolicy| policy.name == policy.role.as_str();
    match change.key.kind {
        KindId::Listener => change.before().is_some_and(is_for_joining),
        KindId::RolePolicy => change.before().is_some_and(is_roles_own),
        KindId::RoleAttachment => change.before().is_some_and(is_of_own_policy),
        KindId::VpcRange | KindId::EventTarget => false,
        kind => !FOUNDATIONS.contains(&kind),
    }
}
