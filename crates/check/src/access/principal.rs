//! A role or user with its policies, and the requests that it will make.

use std::borrow::Cow;

use itertools::Itertools;
use kelson_iam::policy::{Comparison, Effect, Grant, Policy, PrincipalKind, Statement};
use kelson_manifest::Span;
use kelson_model::kinds::{ManagedPolicy, Role};
use kelson_model::survey::{Seen, UserOrRole};
use kelson_model::{Attr, Key, Ref};

use crate::codes::ACCESS_UNKNOWN;
use crate::iam::{Caller, Decision, Denial, NamedPolicy, Policies, PolicyType, Request, evaluate};
use crate::network::Origin;
use crate::outcome::Outcomes;
use crate::words::list;
use crate::world::World;

/// Stands for a public address that AWS has yet to choose, which no policy can name.
const NEW_ADDRESS: &str = "192.0.2.1";

/// Keys that kelson's requests are known to lack, unless they are set.
const ABSENT: [&str; 10] = [
    "aws:CalledVia*",
    "aws:PrincipalService*",
    "aws:PrincipalTag/*",
    "aws:SourceAccount",
    "aws:SourceArn",
    "aws:SourceOrg*",
    "aws:SourceOwner",
    "aws:Referer",
    "aws:username",
    "s3:x-amz-*",
];

pub(crate) struct Principal<'a> {
    pub(super) identity: Cow<'a, UserOrRole>,
    caller: Caller,
    world: &'a World<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct ResourcePolicy<'a> {
    pub(super) name: &'a str,
    pub(super) policy: Seen<&'a Policy>,
}

impl ResourcePolicy<'_> {
    /// For resources that have no policy of their own.
    pub(super) const NONE: Self = Self { name: "", policy: Seen::Absent };
}

/// A [`Decision`], unless policies that were not seen could overturn it.
pub(super) type Ruling = Result<Decision, String>;

impl<'a> Principal<'a> {
    pub(super) fn new(world: &'a World<'a>, identity: Cow<'a, UserOrRole>, session: &str) -> Self {
        let arn = identity.arn.clone();
        let caller = if arn.contains(":user/") {
            Caller::User(arn)
        } else {
            Caller::Role { arn, session: session.to_owned() }
        };
        Self { identity, caller, world }
    }

    pub(super) fn planned(world: &'a World<'a>, key: &Key) -> Option<Self> {
        let (model, known) = (world.model, &world.plan.known);
        let role = model.get::<Role>(key)?;
        let inline = world.inline_policies(key).iter();
        let mut identity = UserOrRole {
            arn: world.partition().arn("iam", "", world.account(), &format!("role/{}", role.name)),
            // No policy can name the unique ID of a role that does not exist yet.
            id: if known.contains(key) {
                world.known(key, Attr::Id).filter(|id| id.starts_with("AROA")).unwrap_or_default()
            } else {
                "AROA"
            }
            .to_owned(),
            trust: Some(role.trust.clone()),
            policies: inline.map(|(_, it)| (it.name.clone(), known.resolve(&it.policy))).collect(),
            tags: model.resources.get(key)?.tags.clone(),
            ..UserOrRole::default()
        };
        let mut read = |arn: &Ref<ManagedPolicy>| {
            let own = model.follow(arn).map(|it| (it.name.clone(), known.resolve(&it.policy)));
            let policy = own.or_else(|| {
                Some((arn.into(), (*world.survey.policies.get(arn.as_str()).found()?).clone()))
            });
            identity.incomplete |= policy.is_none();
            policy
        };
        let attached: Vec<_> =
            world.attachments(key).iter().filter_map(|it| read(&it.policy_arn)).collect();
        identity.boundary = role.boundary.as_ref().and_then(|arn| read(&Ref::new(arn)));
        identity.policies.extend(attached);
        Some(Self::new(world, Cow::Owned(identity), "i-"))
    }

    pub(super) fn name(&self) -> String {
        let kind = if matches!(self.caller, Caller::User(_)) { "user" } else { "role" };
        format!("{kind} {}", self.identity.arn.rsplit('/').next().unwrap_or_default())
    }

    /// The principal's request on `resource`, in whose account field `*` stands for the cluster's.
    pub(super) fn request(&self, action: &str, resource: &str, origin: &Origin<'_>) -> Request {
        let world = self.world;
        let mut parts: Vec<_> = resource.splitn(6, ':').collect();
        if parts.get(4) == Some(&"*") {
            parts[4] = world.account();
        }
        let region =
            parts.get(3).filter(|region| !matches!(**region, "" | "*")).map(ToString::to_string);
        let mut request = Request::new(self.caller.clone(), action, parts.join(":"));
        request.vague = resource != "*";
        if world.survey.state_is_foreign
            && bucket_guard(world, resource).name == world.model.state.bucket
        {
            request.owner = Some("another account".to_owned());
            request.context.forget("aws:ResourceAccount");
        }

        let context = &mut request.context;
        context.unknown("*");
        for key in ABSENT {
            context.absent(key);
        }
        context.set("aws:SecureTransport", ["true"]);
        context.set("aws:ViaAWSService", ["false"]);
        context.set("s3:TlsVersion", ["1.3"]);
        context.set("kms:CallerAccount", [world.account()]);
        match action.split_once(':') {
            Some(("iam" | "route53", _)) => {}
            Some(("s3", _)) => context.set("aws:RequestedRegion", [&world.model.state.region]),
            _ => context
                .set("aws:RequestedRegion", [region.as_ref().unwrap_or(&world.cluster.region)]),
        }
        for (key, value) in &self.identity.tags {
            context.set(&format!("aws:PrincipalTag/{key}"), [value]);
        }
        match &self.caller {
            _ if self.identity.id.is_empty() => {}
            Caller::Role { session, .. } => {
                context.set("aws:userid", [format!("{}:{session}", self.identity.id)]);
            }
            _ => context.set("aws:userid", [&self.identity.id]),
        }
        match origin {
            Origin::Endpoint(endpoint) => {
                context.set("aws:SourceVpce", [&endpoint.id]);
                context.set("aws:SourceVpc", [&world.network.id]);
                context.absent("aws:SourceIp");
            }
            Origin::Address(address) => {
                context.set("aws:SourceIp", [address.as_deref().unwrap_or(NEW_ADDRESS)]);
                context.absent("aws:SourceVpc*");
                context.absent("aws:VpcSourceIp");
            }
            Origin::Unknown => {}
        }
        request
    }

    /// Whether the principal may use `statement` for one action on one resource, its conditions
    /// met.
    pub(super) fn use_of(&self, statement: &Statement, action: &str, resource: &str) -> Ruling {
        let mut request =
            self.request(action, &self.world.plan.known.fill(resource), &Origin::Unknown);
        let is_listing = action.contains(":Describe") || action.contains(":List");
        request.vague |= !is_listing;
        for (operator, keys) in
            statement.conditions.iter().filter(|(operator, _)| !operator.negated)
        {
            for (key, values) in keys {
                match values.first() {
                    Some(absent) if operator.comparison == Comparison::Null && absent == "true" => {
                        request.context.absent(key);
                    }
                    first => request.context.set(key, first),
                }
            }
        }
        // Which key a pattern stands for is not known, and so neither is its policy.
        let guard = if resource.contains(":kms:") {
            ResourcePolicy { name: "the key", policy: Seen::Unseen }
        } else {
            bucket_guard(self.world, resource)
        };
        self.rule(&request, guard, &Origin::Unknown)
    }

    /// What keeps the principal from `action` on each of `statement`'s resources: a denial, or a
    /// `Deny` that may apply. Those are the resources of all the statement's actions, so one that
    /// is allowed is taken to be the one that is meant.
    pub(super) fn obstacle(&self, statement: &Statement, action: &str) -> Option<Decision> {
        let mut rulings = Vec::new();
        for resource in statement.resources.iter().flat_map(|resources| &resources.items) {
            match self.use_of(statement, action, resource) {
                Ok(Decision::Allowed(_)) => return None,
                ruling => rulings.push(ruling),
            }
        }
        let denied = rulings.iter().all(|ruling| matches!(ruling, Ok(Decision::Denied(_))));
        rulings.into_iter().flatten().find(|decision| denied || may_be_denied(decision))
    }

    pub(super) fn rule(
        &self,
        request: &Request,
        guard: ResourcePolicy<'_>,
        origin: &Origin<'_>,
    ) -> Ruling {
        fn named((name, policy): &(String, Policy)) -> NamedPolicy<'_> {
            NamedPolicy { name, policy }
        }
        let endpoint = if let Origin::Endpoint(endpoint) = origin { Some(*endpoint) } else { None };
        let policies = Policies {
            identity: self.identity.policies.iter().map(named).collect(),
            boundary: self.identity.boundary.as_ref().map(named),
            resource: guard.policy.found().map(|policy| NamedPolicy { name: guard.name, policy }),
            endpoint: endpoint
                .and_then(|it| Some(NamedPolicy { name: &it.id, policy: it.policy.as_ref()? })),
        };
        match evaluate(request, &policies) {
            decision @ Decision::Denied(
                Denial::Explicit(_)
                | Denial::Implicit { layer: PolicyType::Boundary | PolicyType::Endpoint, .. },
            ) => Ok(decision),
            _ if self.identity.incomplete => Err(format!("a policy of {}", self.name())),
            _ if guard.policy.is_unseen() => Err(format!("the policy of {}", guard.name)),
            decision => Ok(decision),
        }
    }

    /// How to fix `denial`, given the statements that would allow what is denied.
    pub(super) fn remedy(&self, denial: &Denial, statements: &[Statement]) -> String {
        let Denial::Implicit { layer, policy } = denial else {
            return format!("remove that statement, or make it spare {}", self.identity.arn);
        };
        let statements = statements.iter().cloned().map(|statement| match layer {
            PolicyType::Identity | PolicyType::Boundary => statement,
            PolicyType::Endpoint => statement.to(PrincipalKind::Anyone, ["*"]),
            _ => statement.to(PrincipalKind::Aws, [&self.identity.arn]),
        });
        let to = policy
            .as_ref()
            .map_or_else(|| format!("a policy of {}", self.name()), |name| layer.describe(name));
        format!("add to {to}: {}", itertools::join(statements, ", "))
    }
}

/// Whether `decision` turns on a `Deny` that may or may not apply.
pub(super) fn may_be_denied(decision: &Decision) -> bool {
    matches!(decision, Decision::Unknown { statement, .. } if statement.statement.effect == Effect::Deny)
}

/// The actions that `role` `wants` and is denied. Warns once of each `Deny` that may keep it from
/// others.
pub(super) fn denials<'g>(
    role: &Principal<'_>,
    wants: impl Iterator<Item = (&'g Grant, &'g String)>,
    span: Span,
    out: &mut Outcomes,
) -> Vec<(Denial, &'g Grant, &'g String)> {
    let (mut denied, mut doubted) = (Vec::new(), Vec::new());
    for (grant, action) in wants {
        match role.obstacle(&grant.statement, action) {
            Some(Decision::Denied(denial)) => denied.push((denial, grant, action)),
            Some(doubt) => doubted.push((doubt.to_string(), action)),
            None => {}
        }
    }
    for (why, actions) in doubted.into_iter().into_group_map().into_iter().sorted() {
        let message = format!("{} may be denied {}: {why}", role.name(), list(actions));
        out.warn(ACCESS_UNKNOWN, span, message, "see that the statement spares this role");
    }
    denied
}

/// What a request on `resource` has to get past, beside its caller's policies.
pub(super) fn bucket_guard<'a>(world: &'a World<'_>, resource: &'a str) -> ResourcePolicy<'a> {
    let ["arn", _, "s3", "", "", path] = resource.splitn(6, ':').collect::<Vec<_>>()[..] else {
        return ResourcePolicy::NONE;
    };
    let name = path.split('/').next().unwrap_or(path);
    match world.survey.buckets.get(name) {
        Seen::Found(bucket) => ResourcePolicy { name, policy: bucket.policy.as_ref() },
        _ if name == world.model.state.bucket => ResourcePolicy { name, policy: Seen::Unseen },
        _ => ResourcePolicy::NONE,
    }
}
