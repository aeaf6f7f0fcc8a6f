//! The reads that only a plan can call for, so that a sound cluster with no change takes none.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types as ec2;
use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, OptionFuture};
use itertools::Itertools;
use kelson_manifest::Cluster;
use kelson_model::karpenter::NodePool;
use kelson_model::survey::names::CpuQuota;
use kelson_model::survey::{AllowedImages, CpuUse, Seen};
use kelson_model::{Account, Action, Attr, Change, KindId, Model, Owner, Plan};
use kelson_protocol::tags::INSTANCE_GROUP;

use super::{Surveyor, filter, tags};
use crate::observe::Scan;
use crate::permissions;

/// Service Quotas' service and code for the quota.
const NAT_GATEWAYS_PER_ZONE: (&str, &str) = ("vpc", "L-FE5A380F");
/// The largest page that EC2 and IAM give.
const PAGE: i32 = 1000;

/// The actions that no other read takes.
pub(super) const OWN: [&str; 2] = ["ec2:GetAllowedImagesSettings", "iam:SimulatePrincipalPolicy"];

pub(super) fn actions(_: &Cluster) -> Vec<&'static str> {
    [&["ec2:DescribeInstances"][..], &OWN].concat()
}

/// Adds to the survey in `account` what `plan` calls for.
pub(crate) fn read<'a>(
    scan: &'a Scan<'_>,
    model: &'a Model,
    plan: &'a Plan,
    account: &'a mut Account,
) -> LocalBoxFuture<'a, ()> {
    follow_up(Surveyor::new(scan, model), model, plan, account).boxed_local()
}

async fn follow_up(reader: Surveyor<'_>, model: &Model, plan: &Plan, account: &mut Account) {
    let Account { inventory, survey } = account;
    let doubts_an_image = model.groups.values().any(|group| {
        inventory.unanswered.contains_key(&group.image)
            || inventory.answers.get(&group.image, Attr::Allowed) == Some("false")
    });
    let takes_cpus = !survey.compute.quotas.cpus.is_empty() && plan.changes.iter().any(resizes);
    let joins_nat_gateways = !survey.compute.nat_gateways.is_empty()
        && plan.changes.iter().any(|it| it.key.kind == KindId::NatGateway && it.wanted.is_some());
    let operator = survey.operator.found().and_then(|caller| caller.identity.found());
    let calls = permissions::calls(model, plan);
    let actions = calls.iter().flat_map(|grant| &grant.statement.actions.items);
    let actions: Vec<_> = actions.unique().cloned().collect();
    let simulated = operator.filter(|_| !actions.is_empty());

    let (allowed_images, cpus, nat_gateways, denied) = tokio::join!(
        OptionFuture::from(doubts_an_image.then(|| reader.allowed_images())),
        OptionFuture::from(takes_cpus.then(|| reader.cpus_in_use())),
        reader.quota(NAT_GATEWAYS_PER_ZONE, joins_nat_gateways),
        OptionFuture::from(simulated.map(|it| reader.denied_by_organization(&it.arn, actions))),
    );
    survey.compute.allowed_images = allowed_images.unwrap_or_default();
    survey.compute.cpus_in_use = cpus.unwrap_or_default();
    survey.compute.quotas.nat_gateways_per_zone = nat_gateways;
    survey.denied_by_organization = denied.unwrap_or_default();
    survey.gaps.extend(reader.gaps.take());
    survey.gaps.sort();
    survey.gaps.dedup();
}

/// Whether `change` can make a group take more vCPUs.
fn resizes(change: &Change) -> bool {
    const SIZES: [&str; 5] = [
        "instance_market_options",
        "instance_type",
        "max_size",
        "min_size",
        "mixed_instances_policy",
    ];
    let is_of_size = |field: &str| SIZES.iter().any(|size| field.starts_with(size));
    let is_of_pool = change.wanted.iter().any(|it| NodePool::within(&it.resource).is_some());
    is_of_pool
        || matches!(change.key.kind, KindId::AutoscalingGroup | KindId::LaunchTemplate)
            && (change.action == Action::Create
                || change.differences.iter().any(|it| is_of_size(&it.field)))
}

impl Surveyor<'_> {
    async fn allowed_images(&self) -> Seen<AllowedImages> {
        let call = self.ec2.get_allowed_images_settings().send();
        self.ask("ec2:GetAllowedImagesSettings", call).await.and_then(|settings| {
            let state = settings.state().filter(|state| *state != "disabled")?;
            let criteria = settings.image_criteria().iter();
            let providers = criteria.flat_map(ec2::ImageCriterion::image_providers);
            Some(AllowedImages {
                enforced: state == "enabled",
                providers: providers.unique().cloned().collect(),
                by_organization: settings.managed_by() == Some(&ec2::ManagedBy::DeclarativePolicy),
            })
        })
    }

    /// A quota counts the vCPUs of an instance's type, even if the instance has switched some off.
    async fn cpus_in_use(&self) -> BTreeMap<&'static str, CpuUse> {
        let running = self.ec2.describe_instances().max_results(PAGE);
        let running = running.filters(filter("instance-state-name", ["running"])).into_paginator();
        let listing = self.ask("ec2:DescribeInstances", running.items().send().try_collect()).await;
        let instances = listing.found().into_iter().flatten().flat_map(ec2::Reservation::instances);
        let counted: Vec<_> = instances.filter_map(|it| Some((it, counts_as(it)?))).collect();
        let names: BTreeSet<_> = counted.iter().map(|(_, (name, _))| *name).collect();
        let mut in_use = BTreeMap::<_, CpuUse>::new();
        if names.is_empty() {
            return in_use;
        }
        let types = self.instance_types(&names).await;
        for (instance, (name, quota)) in counted {
            let cpus = types.get(name).found().map_or(0, |kind| u64::from(kind.cpus));
            let tags = tags(instance.tags());
            let used = in_use.entry(quota.code).or_default();
            if self.scan.owner(&tags) != Owner::Foreign && tags.contains_key(INSTANCE_GROUP) {
                used.own += cpus;
            } else {
                used.others += cpus;
            }
        }
        in_use
    }

    /// Only an account in an organization gets a verdict on its service control policies.
    async fn denied_by_organization(&self, arn: &str, actions: Vec<String>) -> BTreeSet<String> {
        let entry = |key: &str, kind, values: Vec<String>| {
            let entry = ContextEntry::builder().context_key_name(key).context_key_type(kind);
            entry.set_context_key_values(Some(values)).build()
        };
        let one =
            |key: &str, value: &str| entry(key, ContextKeyTypeEnum::String, vec![value.into()]);
        let tags = &self.cluster.tags;
        let mut context =
            vec![one("aws:PrincipalArn", arn), one("aws:RequestedRegion", &self.cluster.region)];
        context
            .extend(tags.iter().map(|(key, value)| one(&format!("aws:RequestTag/{key}"), value)));
        if !tags.is_empty() {
            let keys = tags.keys().cloned().collect();
            context.push(entry("aws:TagKeys", ContextKeyTypeEnum::StringList, keys));
        }
        let call = self.iam.simulate_principal_policy().policy_source_arn(arn).max_items(PAGE);
        let call = call.set_action_names(Some(actions)).set_context_entries(Some(context));
        let results = call.into_paginator().items().send().try_collect();
        let results = self.ask("iam:SimulatePrincipalPolicy", results).await;
        let denied = results.found().into_iter().flatten().filter(|result| {
            result.organizations_decision_detail().is_some_and(|it| !it.allowed_by_organizations)
        });
        denied.map(|result| result.eval_action_name.clone()).collect()
    }
}

/// The instance's type and its quota. Dedicated Hosts and Capacity Blocks have limits of their own.
fn counts_as(instance: &ec2::Instance) -> Option<(&str, CpuQuota)> {
    let spot = match instance.instance_lifecycle() {
        None => false,
        Some(ec2::InstanceLifecycleType::Spot) => true,
        Some(_) => return None,
    };
    let tenancy = instance.placement().and_then(ec2::Placement::tenancy);
    let name = instance.instance_type().filter(|_| tenancy != Some(&ec2::Tenancy::Host))?.as_str();
    Some((name, CpuQuota::of(name, spot)?))
}
