//! The rights that an operator needs, from what the drivers declare.

use std::collections::{BTreeMap, BTreeSet};

use kelson_iam::Partition;
use kelson_iam::policy::{Grant, Operator, Statement};
use kelson_model::kinds::{AutoscalingGroup, InstanceProfile};
use kelson_model::{KindId, Model, Operation, Plan, Resource, Variant};

use crate::driver::{Actions, DRIVERS, driver};
use crate::{fleet, inquiry, lookups, survey};

/// What it takes to observe the cluster; unless `read_only`, also to create, change and delete it.
/// The state store's needs are not among them.
pub fn policy(model: &Model, read_only: bool) -> Vec<Grant> {
    let kinds = model.kinds();
    let made_by_kubernetes = DRIVERS.iter().filter(|(_, driver)| driver.made_by_kubernetes());
    let listed =
        DRIVERS.iter().filter(|(kind, driver)| kinds.contains(kind) || driver.made_by_kubernetes());
    let reads = (listed.flat_map(|(_, driver)| driver.actions().list).copied())
        .chain(model.lookups.values().flat_map(|asked| lookups::actions(&asked.lookup)).copied())
        .chain(survey::actions(&model.cluster))
        .chain(inquiry::READS)
        .chain(fleet::READS.iter().copied());
    let mut grants = vec![Grant::new("see what the cluster has", Statement::allow(reads, ["*"]))];
    if read_only {
        return grants;
    }

    let mut writes = Writes::new(model);
    for declared in model.resources.values() {
        writes.add(&declared.resource, true, |all| [all.create, all.update, all.delete].concat());
    }
    let leftovers = made_by_kubernetes.flat_map(|(_, driver)| driver.actions().delete);
    writes.by_arn.entry("*".to_owned()).or_default().extend(leftovers);
    grants.extend(writes.grants("create, change and delete the cluster's resources"));
    grants.push(Grant::new("replace single machines", Statement::allow(fleet::WRITES, ["*"])));
    grants.push(service_linked_roles(model.cluster.partition(), &kinds));
    grants
}

pub fn calls(model: &Model, plan: &Plan) -> Vec<Grant> {
    let mut writes = Writes::new(model);
    for step in plan.steps() {
        // The model still has the references that the plan has filled in.
        let declared = model.resources.get(step.key).map(|declared| &declared.resource);
        match (step.operation, declared) {
            (Operation::Create(_), Some(wanted)) => {
                writes.add(wanted, true, |all| all.create.to_vec());
            }
            (Operation::Update(..), Some(wanted)) => {
                writes.add(wanted, true, |all| all.update.to_vec());
            }
            (Operation::Delete(found), _) => {
                writes.add(&found.resource, false, |all| all.delete.to_vec());
            }
            (_, None) => {}
        }
    }
    writes.grants("carry out the plan")
}

struct Writes<'a> {
    model: &'a Model,
    by_arn: BTreeMap<String, BTreeSet<&'static str>>,
    /// The names of the roles that are handed to EC2.
    passed: BTreeSet<String>,
}

impl<'a> Writes<'a> {
    fn new(model: &'a Model) -> Self {
        Self { model, by_arn: BTreeMap::new(), passed: BTreeSet::new() }
    }

    fn add(
        &mut self,
        resource: &Resource,
        builds: bool,
        pick: impl Fn(Actions) -> Vec<&'static str>,
    ) {
        let driver = driver(resource);
        let (optional, arn) = driver.scope(resource, self.model.cluster.partition());
        let actions = self.by_arn.entry(arn).or_default();
        actions.extend(pick(driver.actions()));
        if builds {
            actions.extend(optional);
            self.passed.extend(self.passed_by(resource));
        }
    }

    /// kelson's profiles have the names of their roles. The role in another's could be any.
    fn passed_by(&self, resource: &Resource) -> Option<String> {
        if let Some(profile) = InstanceProfile::within(resource) {
            return Some(profile.name.clone());
        }
        let template = self.model.follow(&AutoscalingGroup::within(resource)?.template)?;
        Some(template.profile.key().map_or_else(|| "*".to_owned(), |key| key.name))
    }

    /// One statement for each set of actions, on all the resources that need just these.
    fn grants(self, reason: &str) -> Vec<Grant> {
        let mut by_actions = BTreeMap::<_, Vec<_>>::new();
        for (arn, actions) in self.by_arn.into_iter().filter(|(_, actions)| !actions.is_empty()) {
            by_actions.entry(actions).or_default().push(arn);
        }
        let allow = |(actions, arns)| Grant::new(reason, Statement::allow(actions, arns));
        let mut grants: Vec<_> = by_actions.into_iter().map(allow).collect();
        if !self.passed.is_empty() {
            let partition = self.model.cluster.partition();
            let roles = self
                .passed
                .iter()
                .map(|name| partition.arn("iam", "", "*", &format!("role/{name}")));
            grants.push(Grant::new(
                "give machines their roles",
                Statement::allow(["iam:PassRole"], roles),
            ));
        }
        grants
    }
}

/// AWS makes these roles in the caller's name, the first time that an account needs them.
fn service_linked_roles(partition: Partition, kinds: &BTreeSet<KindId>) -> Grant {
    let balancers = kinds.contains(&KindId::LoadBalancer).then_some("elasticloadbalancing");
    let services =
        ["autoscaling"].into_iter().chain(balancers).map(|name| partition.service_principal(name));
    let statement = Statement::allow(["iam:CreateServiceLinkedRole"], ["*"]).when(
        Operator::STRING_EQUALS,
        "iam:AWSServiceName",
        services,
    );
    Grant::new("let AWS make its own roles, in an account that has never needed them", statement)
}
