//! What a group's machines are to IAM, and whether the add-ons on them have their rights.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;
use kelson_iam::policy::{Grant, PrincipalKind, Statement};
use kelson_manifest::{Group, Profile, Span, Spanned};
use kelson_model::GroupModel;
use kelson_model::survey::Seen;
use kelson_protocol::steps::{Need, Permission};

use super::principal::{Principal, denials};
use super::registry::images_are_in_ecr;
use crate::codes::{ACCESS_DENIED, ACCESS_UNKNOWN, NOT_FOUND, PROFILE_WITHOUT_ROLE, TRUST};
use crate::iam::{Caller, Decision, Denial, NamedPolicy, Policies, PolicyType, Request, evaluate};
use crate::outcome::{Outcome, Outcomes, Requirer, error_if};
use crate::words::list;
use crate::world::World;

/// Without these, a CNI that gives pods addresses of the VPC leaves its Node unready.
const CNI_ACTIONS: [&str; 2] = ["ec2:AssignPrivateIpAddresses", "ec2:DescribeNetworkInterfaces"];

/// The rights of what runs on the machines beside boot.
pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    for (group, placed) in world
        .groups()
        .unique_by(|(group, _)| (group.role, group.profile.as_ref().map(|it| &it.name)))
    {
        let machine = InstanceRole::of(world, group, placed);
        if placed.steps.is_empty() {
            let subject = Requirer {
                essential: group
                    .profile
                    .as_ref()
                    .is_some_and(|it| world.survey.profiles.get(&it.name).is_absent()),
                ..Requirer::launch(group)
            };
            machine.credentials(subject, out);
        }
        machine.add_ons(out);
    }
}

pub(crate) struct InstanceRole<'a> {
    pub(crate) world: &'a World<'a>,
    pub(crate) group: &'a Group,
    pub(crate) placed: &'a GroupModel,
    /// The calls of the boot steps.
    pub(crate) calls: Vec<&'a Permission>,
    /// The profile that the role is in, unless kelson makes it.
    pub(crate) profile: Option<&'a Spanned<Profile>>,
    /// `None` if the group's own profile was not seen to have a role.
    pub(crate) role: Option<Rc<Principal<'a>>>,
}

impl<'a> InstanceRole<'a> {
    /// That of each of [`World::groups`], in their order.
    pub(crate) fn all(world: &'a World<'a>) -> Vec<Self> {
        let mut roles = HashMap::new();
        let of_group = |(group, placed): (&'a Group, &'a GroupModel)| {
            let identity = (&placed.role, group.profile.as_ref().map(|it| &it.name));
            let role = roles.entry(identity).or_insert_with(|| Self::of(world, group, placed).role);
            Self::with(world, group, placed, role.clone())
        };
        world.groups().map(of_group).collect()
    }

    fn of(world: &'a World<'a>, group: &'a Group, placed: &'a GroupModel) -> Self {
        let role = match &group.profile {
            Some(profile) => {
                let role = world
                    .survey
                    .profiles
                    .get(&profile.name)
                    .found()
                    .and_then(|profile| profile.role.as_ref());
                role.map(|role| Principal::new(world, Cow::Borrowed(role), "i-"))
            }
            None => placed.role.as_ref().and_then(|key| Principal::planned(world, key)),
        };
        Self::with(world, group, placed, role.map(Rc::new))
    }

    fn with(
        world: &'a World<'a>,
        group: &'a Group,
        placed: &'a GroupModel,
        role: Option<Rc<Principal<'a>>>,
    ) -> Self {
        let needs = placed.steps.iter().flat_map(|step| &step.needs);
        let calls = needs.filter_map(|it| if let Need::Allowed(it) = it { Some(it) } else { None });
        Self { world, group, placed, calls: calls.collect(), profile: group.profile.as_ref(), role }
    }

    /// `role x`, followed by the role's owner if kelson does not make it.
    pub(super) fn who(&self, role: &Principal<'_>) -> String {
        role.name()
            + &self
                .profile
                .map_or_else(String::new, |it| format!(" of instance profile {}", it.name))
    }

    pub(super) fn span(&self, denial: Option<&Denial>) -> Option<Span> {
        let iam = &self.world.cluster.iam;
        let layer = denial.map(|denial| match denial {
            Denial::Explicit(citation) => citation.layer,
            Denial::Implicit { layer, .. } => *layer,
        });
        match (self.profile, layer) {
            (Some(profile), _) => Some(profile.span),
            (None, Some(PolicyType::Boundary)) => {
                iam.permissions_boundary.as_ref().map(|arn| arn.span)
            }
            (None, Some(PolicyType::Identity)) => {
                iam.additional_policies.get(&self.group.role).map(|policy| policy.span)
            }
            _ => None,
        }
    }

    /// Whether EC2 will hand the machines credentials. Even a worker needs them, to prove who it is.
    pub(crate) fn credentials(&self, subject: Requirer<'_>, out: &mut Outcomes) {
        let outcome = match (self.profile, &self.role) {
            (_, Some(role)) => self.trusts_ec2(role),
            (None, None) => Outcome::unseen("the role"),
            (Some(profile), None) => match (&profile.name, self.world.survey.profiles.get(&profile.name)) {
                (name, Seen::Unseen) => Outcome::unseen(format!("instance profile {name}")),
                (name, Seen::Absent) => Outcome::fails(format!("instance profile {name} does not exist"))
                    .blame(NOT_FOUND, name, "create it with a role in it, or remove iam.profile"),
                (name, Seen::Found(_)) => Outcome::fails(format!("instance profile {name} has no role")).blame(
                    PROFILE_WITHOUT_ROLE,
                    name,
                    format!("run `aws iam add-role-to-instance-profile --instance-profile-name {name} --role-name ROLE`"),
                ),
            },
        };
        out.need(
            Requirer { purpose: "boot", ..subject },
            "AWS credentials".to_owned(),
            outcome.at(self.span(None)),
        );
    }

    fn trusts_ec2(&self, role: &Principal<'_>) -> Outcome {
        let (who, partition) = (self.who(role), self.world.partition());
        let Some(policy) = &role.identity.trust else {
            return Outcome::unseen(format!("the trust policy of {who}"));
        };
        let policies =
            Policies { resource: Some(NamedPolicy { name: &who, policy }), ..Policies::default() };
        let decisions = partition.ec2_principals().iter().map(|ec2| {
            let mut request = Request::new(
                Caller::Service((*ec2).to_owned()),
                "sts:AssumeRole",
                &role.identity.arn,
            );
            request.context.unknown("*");
            request.context.absent("sts:ExternalId");
            request.context.absent("aws:MultiFactorAuth*");
            evaluate(&request.with("aws:SourceAccount", [self.world.account()]), &policies)
        });
        let decisions = decisions.sorted_by_key(|decision| {
            (!decision.is_allowed(), matches!(decision, Decision::Denied(_)))
        });
        let ec2 = partition.ec2_principals()[0];
        let wanted = Statement::trust(PrincipalKind::Service, [ec2], "sts:AssumeRole");
        let hint = format!("add to its trust policy: {wanted}");
        match decisions.into_iter().next() {
            Some(Decision::Allowed(_)) => Outcome::holds(format!("{who} trusts EC2")),
            Some(Decision::Denied(denial)) => {
                Outcome::fails(format!("EC2 ({ec2}) may not assume the role: {denial}"))
                    .blame(TRUST, who, hint)
            }
            other => Outcome::unknown(other.map(|it| it.to_string()).unwrap_or_default()).blame(
                ACCESS_UNKNOWN,
                who,
                hint,
            ),
        }
    }

    /// The rights that fall to the machines' role because an add-on or the kubelet uses them.
    fn add_ons(&self, out: &mut Outcomes) {
        let Some(role) = &self.role else { return };
        let of_boot = |action: &str| self.calls.iter().any(|call| call.action == action);
        let grants = self.placed.grants.iter().flat_map(|grant| {
            grant.statement.actions.items.iter().map(move |action| (grant, action))
        });
        let wants = grants.filter(|(_, action)| !of_boot(action));
        let denied = denials(role, wants, self.span(None).unwrap_or(self.group.name.span), out);
        let by_cause = denied.into_iter().into_group_map_by(|(denial, _, action)| {
            (self.is_essential(action), denial.to_string())
        });
        for ((essential, _), lacks) in by_cause.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            let denial = &lacks[0].0;
            // An add-on's reasons start with its name.
            let users = list(
                lacks.iter().filter_map(|(_, Grant { reason, .. }, _)| reason.split(':').next()),
            );
            let actions = list(lacks.iter().map(|(.., action)| action));
            let message = format!(
                "{} is denied {actions}, which it needs for {users}: {denial}",
                self.who(role)
            );
            let hint = match denial {
                Denial::Explicit(_) => role.remedy(denial, &[]),
                Denial::Implicit { .. } => {
                    "allow it there; `kelson get permissions -o json` prints what each role needs"
                        .to_owned()
                }
            };
            out.add(
                error_if(essential),
                ACCESS_DENIED,
                self.span(Some(denial)).unwrap_or(self.group.name.span),
                message,
                hint,
            );
        }
    }

    fn is_essential(&self, action: &str) -> bool {
        let cluster = self.world.cluster;
        cluster.cni.uses_vpc_addresses() && CNI_ACTIONS.contains(&action)
            || images_are_in_ecr(cluster)
                && matches!(action, "ecr:GetAuthorizationToken" | "ecr:BatchGetImage")
    }
}
