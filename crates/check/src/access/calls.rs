//! Whether a group's machines may make the calls of their boot steps.

use itertools::Itertools;
use kelson_iam::policy::Statement;
use kelson_model::survey::{KmsKey, Seen};
use kelson_protocol::steps::Permission;

use super::machines::InstanceRole;
use super::principal::{Principal, ResourcePolicy, Ruling, bucket_guard};
use crate::codes::{ACCESS_DENIED, ACCESS_UNKNOWN};
use crate::iam::{Decision, Denial, PolicyType, glob};
use crate::network::Origin;
use crate::outcome::{Outcome, Outcomes, Requirer};

impl InstanceRole<'_> {
    /// Records whether the role may make the calls that `permission` stands for.
    pub(crate) fn may(
        &self,
        subject: Requirer<'_>,
        permission: &Permission,
        origin: &Origin<'_>,
        out: &mut Outcomes,
    ) {
        for (resource, guard) in self.resources(permission) {
            let need = format!("{} on {resource}", permission.action);
            let outcome = match &self.role {
                Some(role) => self.outcome(
                    role,
                    self.rule(role, permission, &resource, guard, origin),
                    origin,
                ),
                None => Outcome::unknown("the machines' role is not known"),
            };
            out.need(subject, need, outcome);
        }
    }

    /// The resources that `permission` will really be used on, as far as they are known.
    fn resources<'p>(&'p self, permission: &'p Permission) -> Vec<(String, ResourcePolicy<'p>)> {
        let (survey, cluster) = (self.world.survey, self.world.cluster);
        let guarded = |key: Seen<&'p KmsKey>| match key {
            Seen::Found(key) if !key.aws_managed => Some((
                key.arn.clone(),
                ResourcePolicy { name: &key.arn, policy: key.policy.as_ref() },
            )),
            Seen::Unseen => Some((
                permission.resource.clone(),
                ResourcePolicy { name: "the KMS key", policy: Seen::Unseen },
            )),
            _ => None,
        };
        let through_s3 = permission
            .condition
            .as_ref()
            .is_some_and(|it| it.key == "kms:ViaService" && it.value.starts_with("s3."));
        match permission.action.split_once(':') {
            Some(("kms", _)) if through_s3 => {
                let key = survey
                    .buckets
                    .get(&self.world.model.state.bucket)
                    .found()
                    .and_then(|bucket| bucket.key.found());
                key.and_then(|name| guarded(survey.keys.get(name))).into_iter().collect()
            }
            Some(("kms", _)) => {
                let named = cluster
                    .etcd_on(self.group)
                    .filter_map(|(_, member)| member.volume.key.as_ref());
                let keys = named
                    .unique_by(|name| name.as_str())
                    .filter_map(|name| guarded(survey.keys.get(name)));
                keys.filter(|(arn, _)| glob(&permission.resource, arn)).collect()
            }
            Some(("iam", _)) if survey.profiles.found().next().is_some() => {
                let workers = cluster
                    .groups_of(kelson_protocol::Role::Node)
                    .filter_map(|group| group.profile.as_ref());
                let found = workers.filter_map(|profile| {
                    survey.profiles.get(&profile.name).found().map(|it| it.arn.clone())
                });
                found.unique().map(|arn| (arn, ResourcePolicy::NONE)).collect()
            }
            _ => {
                vec![(permission.resource.clone(), bucket_guard(self.world, &permission.resource))]
            }
        }
    }

    fn rule(
        &self,
        role: &Principal<'_>,
        permission: &Permission,
        resource: &str,
        guard: ResourcePolicy<'_>,
        origin: &Origin<'_>,
    ) -> Ruling {
        let mut request = role.request(permission.action, resource, origin);
        request.context.absent("aws:MultiFactorAuth*");
        if resource.contains(":ec2:") || resource.contains(":autoscaling:") {
            let tagged = if resource.contains(":volume/") {
                let volumes = &self.placed.volumes;
                volumes.iter().find(|it| resource.ends_with(&it.name)).or(volumes.first())
            } else {
                Some(&self.placed.launcher)
            };
            let tags = tagged
                .and_then(|key| self.world.model.resources.get(key))
                .into_iter()
                .flat_map(|it| &it.tags);
            request.context.absent("*:ResourceTag/*");
            for ((key, value), prefix) in tags.cartesian_product(["aws", "ec2", "autoscaling"]) {
                request.context.set(&format!("{prefix}:ResourceTag/{key}"), [value]);
            }
        }
        if permission.action.starts_with("kms:") {
            request.context.unknown("aws:CalledVia*");
            request.context.set("aws:ViaAWSService", ["true"]);
            request.context.set(
                "kms:ViaService",
                [self.world.partition().via_service("ec2", &self.world.cluster.region)],
            );
        }
        if let Some(condition) = &permission.condition {
            request.context.set(&condition.key, [&condition.value]);
        }
        role.rule(&request, guard, origin)
    }

    fn outcome(&self, role: &Principal<'_>, ruling: Ruling, origin: &Origin<'_>) -> Outcome {
        let who = self.who(role);
        match ruling {
            Err(what) => Outcome::unseen(what),
            Ok(decision @ Decision::Allowed(_)) => Outcome::holds(decision.to_string()),
            Ok(Decision::Unknown { statement, key }) => {
                Outcome::unknown(format!("for {who}, {statement} depends on {key}"))
                    .blame(
                        ACCESS_UNKNOWN,
                        statement.to_string(),
                        format!("see that {key} lets the machines through"),
                    )
                    .at(self.span(None))
            }
            Ok(Decision::Denied(denial)) => {
                let hint = role.remedy(&denial, &self.denied_alike(role, &denial, origin));
                let through = match origin {
                    Origin::Endpoint(endpoint) if matches!(denial, Denial::Explicit(_)) => {
                        format!(" through VPC endpoint {}", endpoint.id)
                    }
                    _ => String::new(),
                };
                Outcome::fails(format!("{who} is denied{through}: {denial}"))
                    .blame(ACCESS_DENIED, format!("{who} {denial}"), hint)
                    .at(self.span(Some(&denial)))
            }
        }
    }

    /// Statements for all of boot's calls that meet the same `denial`, so that one edit fixes them.
    fn denied_alike(
        &self,
        role: &Principal<'_>,
        denial: &Denial,
        origin: &Origin<'_>,
    ) -> Vec<Statement> {
        let is_endpoints = matches!(denial, Denial::Implicit { layer: PolicyType::Endpoint, .. });
        let origin = if is_endpoints { origin } else { &Origin::Unknown };
        let passes_here = |permission: &&Permission| match origin {
            Origin::Endpoint(endpoint) => permission
                .action
                .split(':')
                .next()
                .is_some_and(|service| endpoint.service.ends_with(service)),
            _ => true,
        };
        let denied = self.calls.iter().copied().filter(passes_here).flat_map(|permission| {
            let alike = move |(resource, guard): &(String, ResourcePolicy<'_>)| {
                matches!(self.rule(role, permission, resource, *guard, origin), Ok(Decision::Denied(other)) if other == *denial)
            };
            self.resources(permission).into_iter().filter(alike).map(|(resource, _)| (permission.action, resource))
        });
        let by_action = denied.into_group_map().into_iter().sorted();
        by_action.map(|(action, resources)| Statement::allow([action], resources)).collect()
    }
}
