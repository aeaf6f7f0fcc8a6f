//! What Karpenter says of its pools, its classes and its claims.

use kelson_manifest::Cluster;
use kelson_model::karpenter::{CLASS_API, POOL_API};
use kelson_protocol::tags;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

use crate::cluster::Kubernetes;
use crate::{Problem, Result};

/// A kind of Karpenter's, by its API version, its name and its plural.
pub(crate) struct KarpenterKind(&'static str, &'static str, &'static str);

impl KarpenterKind {
    pub(crate) const POOL: Self = Self(POOL_API, "NodePool", "nodepools");
    pub(crate) const CLAIM: Self = Self(POOL_API, "NodeClaim", "nodeclaims");
    pub(crate) const CLASS: Self = Self(CLASS_API, "EC2NodeClass", "ec2nodeclasses");

    pub(crate) fn resource(self) -> ApiResource {
        let Self(api, kind, plural) = self;
        let (group, version) = api.split_once('/').unwrap_or_default();
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }
}

#[derive(Default)]
pub(crate) struct KarpenterObjects {
    pools: Vec<DynamicObject>,
    classes: Vec<DynamicObject>,
    claims: Vec<DynamicObject>,
}

impl KarpenterObjects {
    /// Nothing is asked of a cluster that has no group of Karpenter's.
    pub(crate) async fn of(kubernetes: &Kubernetes, cluster: &Cluster) -> Result<Self> {
        if cluster.groups.iter().all(|group| group.karpenter.is_none()) {
            return Ok(Self::default());
        }
        let list = async |kind: KarpenterKind| kubernetes.list_custom(&kind.resource()).await;
        let (pools, classes, claims) = tokio::try_join!(
            list(KarpenterKind::POOL),
            list(KarpenterKind::CLASS),
            list(KarpenterKind::CLAIM),
        )?;
        Ok(Self { pools, classes, claims })
    }

    /// The problem of a pool from which Karpenter would launch nothing. One that is missing is its
    /// add-on's.
    pub(super) fn problem(&self, group: &str) -> Option<Problem> {
        let why = self.unreadiness(group).or_else(|| self.failed_launch(group))?;
        Some(Problem::new("NodePool", group, format!("NodePool {group:?} cannot launch: {why}")))
    }

    fn unreadiness(&self, group: &str) -> Option<String> {
        let pool = self.pools.iter().find(|pool| pool.name_any() == group)?;
        if condition(pool, "Ready").is_some_and(is_true) {
            return None;
        }
        // The pool says only that its class is not ready.
        let class = self.classes.iter().filter(|class| class.name_any() == group);
        let all = class.chain([pool]).flat_map(conditions);
        let failed =
            all.filter(|it| it["status"] == "False").min_by_key(|it| it["type"] == "Ready");
        Some(failed.map_or_else(|| "Karpenter has not found it ready yet".to_owned(), in_words))
    }

    fn failed_launch(&self, group: &str) -> Option<String> {
        let is_of_group =
            |it: &&DynamicObject| it.labels().get(tags::NODE_POOL).is_some_and(|it| it == group);
        let launches =
            self.claims.iter().filter(is_of_group).filter_map(|it| condition(it, "Launched"));
        // A claim that is only waiting for its turn has this reason.
        launches
            .filter(|it| !is_true(it) && it["reason"] != "AwaitingReconciliation")
            .map(in_words)
            .next()
    }

    /// The claims that have an instance, each with its ID and, if Karpenter finds that it has
    /// drifted, why.
    pub(crate) fn claims(&self) -> impl Iterator<Item = (&DynamicObject, &str, Option<&str>)> {
        self.claims.iter().filter_map(|claim| {
            let (_, instance) = claim.data["status"]["providerID"].as_str()?.rsplit_once('/')?;
            let drifted = condition(claim, "Drifted").filter(|it| is_true(it));
            Some((claim, instance, drifted.map(|it| it["reason"].as_str().unwrap_or("Drifted"))))
        })
    }
}

fn conditions(object: &DynamicObject) -> impl Iterator<Item = &Value> {
    object.data["status"]["conditions"].as_array().into_iter().flatten()
}

fn condition<'a>(object: &'a DynamicObject, name: &str) -> Option<&'a Value> {
    conditions(object).find(|condition| condition["type"] == name)
}

fn is_true(condition: &Value) -> bool {
    condition["status"] == "True"
}

fn in_words(condition: &Value) -> String {
    let [reason, message] =
        ["reason", "message"].map(|it| condition[it].as_str().unwrap_or_default());
    format!("{reason}: {message}")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn with(conditions: &[[&str; 3]]) -> Vec<DynamicObject> {
        let condition = |[name, status, reason]: &[&str; 3]| json!({"type": name, "status": status, "reason": reason, "message": "so it is"});
        let metadata = json!({"name": "burst", "labels": {tags::NODE_POOL: "burst"}});
        let status = json!({"conditions": conditions.iter().map(condition).collect::<Value>()});
        vec![from_value(json!({"metadata": metadata, "status": status})).unwrap()]
    }

    fn cause(pool: &[[&str; 3]], class: &[[&str; 3]], claim: &[[&str; 3]]) -> Option<String> {
        let objects =
            KarpenterObjects { pools: with(pool), classes: with(class), claims: with(claim) };
        assert!(objects.problem("other").is_none());
        Some(objects.problem("burst")?.message.split(": ").nth(1)?.to_owned())
    }

    #[test]
    fn a_pool_that_cannot_launch_has_the_deepest_cause() {
        let (ready, unready) =
            (["Ready", "True", "Ready"], ["Ready", "False", "UnhealthyDependents"]);
        let denied = ["ValidationSucceeded", "False", "CreateFleetAuthCheckFailed"];
        assert_eq!(cause(&[unready], &[unready, denied], &[]).unwrap(), denied[2]);
        assert_eq!(cause(&[], &[], &[]).unwrap(), "Karpenter has not found it ready yet");

        let launch = |reason| cause(&[ready], &[ready], &[["Launched", "Unknown", reason]]);
        assert_eq!(launch("VCPULimitExceeded").unwrap(), "VCPULimitExceeded");
        assert_eq!(launch("AwaitingReconciliation"), None);
    }
}
