//! The rights that an operator needs, from what the drivers declare.

use std::collections::{BTreeMap, BTreeSet};

use kelson_iam::Partition;
use kelson_iam::policy::{Grant, Operator, Statement};
use kelson_manifest::Image;
use kelson_model::kinds::{AutoscalingGroup, InstanceProfile, OidcProvider, SharedTag};
use kelson_model::survey::{Dependencies, names};
use kelson_model::{KindId, Model, Operation, Plan, Resource, Variant};
use kelson_protocol::footprint::ObjectAddress;
use kelson_protocol::tags;

use crate::driver::{Actions, DRIVERS, Driver, driver};
use crate::drivers::oidc;
use crate::{deployed, fleet, inquiry, lookups, survey};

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
    let (of_buckets, reads): (Vec<_>, Vec<_>) = reads.partition(|action| is_of_bucket(action));
    let mut grants = vec![Grant::new("see what the cluster has", Statement::allow(reads, ["*"]))];
    grants.extend(contents(model, of_buckets, &BTreeSet::new()));
    if read_only {
        return grants;
    }

    let mut writes = Writes::new(model);
    for declared in model.resources.values() {
        writes.add(&declared.resource, true, |all| [all.create, all.update, all.delete].concat());
        writes.add_for_creation(&declared.resource);
        if !declared.tags.is_empty()
            && (!model.cluster.tags.is_empty() || !declared.dropped_tags.is_empty())
        {
            writes.untag(&declared.resource);
        }
    }
    if !model.former.subnet_tags.is_empty() {
        writes.by_arn.entry("*".to_owned()).or_default().extend(SharedTag::ACTIONS.delete);
    }
    for address in &model.former.documents {
        writes.by_arn.entry(object_arn(model, address)).or_default().insert("s3:DeleteObject");
    }
    let leftovers = made_by_kubernetes.flat_map(|(_, driver)| driver.actions().delete);
    writes.by_arn.entry("*".to_owned()).or_default().extend(leftovers);
    grants.extend(writes.grants("create, change and delete the cluster's resources"));
    grants.push(Grant::new("replace single machines", Statement::allow(fleet::WRITES, ["*"])));
    grants.extend(model.cluster.versions.mirror_in_s3().map(|place| {
        let files = model.cluster.partition().arn("s3", "", "", &format!("{place}/*"));
        Grant::new(
            "copy assets from the file repository",
            Statement::allow(["s3:GetObject"], [files]),
        )
    }));
    grants.push(service_linked_roles(model.cluster.partition(), &kinds));
    grants
}

/// What an [`Observer`](crate::Observer) takes for the cluster of `model`, and a look at its fleet.
pub fn observer_policy(model: &Model, further: &Dependencies) -> Vec<Grant> {
    let needless = survey::actions_for_a_plan();
    let reads = (deployed::READS.into_iter())
        .chain(survey::actions(&model.cluster))
        .filter(|action| !needless.contains(action))
        .chain(fleet::READS.iter().copied());
    let (of_buckets, reads): (Vec<_>, Vec<_>) = reads.partition(|action| is_of_bucket(action));
    let seeing = Grant::new("see what the cluster has", Statement::allow(reads, ["*"]));
    [seeing].into_iter().chain(contents(model, of_buckets, &further.buckets)).collect()
}

fn is_of_bucket(action: &str) -> bool {
    action.starts_with("s3:") && action != "s3:GetAccountPublicAccessBlock"
}

/// The reads that show content, and so are held to what is the cluster's.
fn contents(model: &Model, of_buckets: Vec<&str>, further: &BTreeSet<String>) -> Vec<Grant> {
    let (cluster, partition) = (&model.cluster, model.cluster.partition());
    let bucket_arn = |name: &str| partition.arn("s3", "", "", name);
    let mut documents = model.footprint().documents;
    documents.extend(model.former.documents.iter().cloned());
    let named = names::buckets(cluster).map(|name| &name.value).chain(further).map(String::as_str);
    let others =
        named.chain(documents.iter().map(|it| &*it.bucket)).filter(|it| *it != model.state.bucket);
    let others: BTreeSet<_> = others.map(bucket_arn).collect();
    let settings = of_buckets.into_iter().filter(|action| *action != "s3:ListBucket");
    let parameters = cluster.groups.iter().filter_map(|group| match &group.machine.image.value {
        Image::Parameter(arn) if arn.starts_with("arn:") => Some(arn.clone()),
        Image::Parameter(name) => Some(partition.arn(
            "ssm",
            &cluster.region,
            "*",
            &format!("parameter/{}", name.trim_start_matches('/')),
        )),
        Image::Id(_) | Image::Named { .. } => None,
    });
    let named = [
        (
            "s3:ListBucket",
            Vec::from_iter(others.clone()),
            "find the other buckets that the manifest names",
        ),
        (
            "s3:GetObject",
            documents.iter().map(|it| object_arn(model, it)).collect(),
            "read the issuer's documents",
        ),
        ("ssm:GetParameter", parameters.collect(), "find the machines' images"),
    ];
    let named = named.into_iter().filter(|(_, arns, _)| !arns.is_empty());
    let mut grants: Vec<_> = named
        .map(|(action, arns, reason)| Grant::new(reason, Statement::allow([action], arns)))
        .collect();
    let buckets = others.into_iter().chain([model.state.bucket_arn()]);
    grants.push(Grant::new("see how the buckets are set up", Statement::allow(settings, buckets)));
    let consoles = Statement::allow(["ec2:GetConsoleOutput"], ["*"]).when(
        Operator::STRING_EQUALS,
        format!("aws:ResourceTag/{}", tags::CLUSTER),
        [cluster.name.as_str()],
    );
    grants.push(Grant::new("see why a machine does not boot", consoles));
    grants
}

fn object_arn(model: &Model, ObjectAddress { bucket, key, .. }: &ObjectAddress) -> String {
    model.cluster.partition().arn("s3", "", "", &format!("{bucket}/{key}"))
}

pub fn calls(model: &Model, plan: &Plan) -> Vec<Grant> {
    let mut writes = Writes::new(model);
    for step in plan.steps() {
        // The model still has the references that the plan has filled in.
        let declared = model.resources.get(step.key).map(|declared| &declared.resource);
        match (step.operation, declared) {
            (Operation::Create(_), Some(wanted)) => {
                writes.add(wanted, true, |all| all.create.to_vec());
                writes.add_for_creation(wanted);
            }
            (Operation::Update(found, to), Some(wanted)) => {
                writes.add(wanted, true, |all| all.update.to_vec());
                if !found.retagging(to).1.is_empty() {
                    writes.untag(wanted);
                }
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

    /// Adds what making `resource` takes on another ARN than its own.
    fn add_for_creation(&mut self, resource: &Resource) {
        if let Some(provider) = OidcProvider::within(resource) {
            let arn = oidc::arn_at_creation(provider, self.model.cluster.partition());
            self.by_arn.entry(arn).or_default().extend(OidcProvider::ACTIONS.create);
        }
    }

    fn untag(&mut self, resource: &Resource) {
        self.add(resource, false, |_| vec![driver(resource).untag_action()]);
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
