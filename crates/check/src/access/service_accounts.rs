//! Whether service accounts can assume their roles, and have the rights that they are granted.

use std::borrow::Cow;

use itertools::Itertools;
use kelson_addons::{Issuer, ServiceAccountRole};
use kelson_iam::policy::{Effect, Policy};
use kelson_manifest::Span;
use kelson_model::Key;
use kelson_model::kinds::Role;
use kelson_model::survey::{Seen, UserOrRole};
use kelson_protocol::steps::Permission;

use super::machines::InstanceRole;
use super::principal::{Principal, denials};
use crate::codes::{ACCESS_DENIED, ACCESS_UNKNOWN, NOT_FOUND, TRUST};
use crate::iam::{Caller, Decision, NamedPolicy, Policies, Request, evaluate};
use crate::needs::WebIdentity;
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::words::list;
use crate::world::World;

pub(super) fn check(world: &World<'_>, issuer: &Issuer, out: &mut Outcomes) {
    for identity in kelson_addons::service_account_roles(world.cluster, Some("*")) {
        trusted(world, issuer, &identity, out);
        capable(world, &identity, out);
    }
}

/// Whether a role that another team made admits the tokens of `identity`.
fn trusted(world: &World<'_>, issuer: &Issuer, identity: &ServiceAccountRole, out: &mut Outcomes) {
    let Some(arn) = &identity.existing_role else { return };
    let Some(policy) = world.survey.roles.get(arn).found().and_then(|role| role.trust.as_ref())
    else {
        return;
    };
    let address = issuer.url.trim_start_matches("https://");
    let provider =
        world.partition().arn("iam", "", world.account(), &format!("oidc-provider/{address}"));
    let decide =
        |subject: &String, audience: &String| admits((arn, policy), &provider, subject, audience);
    let refused = |subject: &&String| {
        identity
            .audiences
            .iter()
            .all(|audience| matches!(decide(subject, audience), Decision::Denied(_)))
    };
    if let Some(subject) = identity.subjects.iter().find(refused) {
        let message = format!(
            "the trust policy of role {arn} cannot match the tokens of {}: they have the issuer {}, the subject {subject} and the audience {}",
            identity.origin,
            issuer.url,
            identity.audiences.iter().join(" or "),
        );
        let hint = format!(
            "give it this trust policy: {}",
            identity.trust(&provider, &issuer.url).to_json()
        );
        return out.error(TRUST, identity.span.unwrap_or_default(), message, hint);
    }
    for subject in &identity.subjects {
        let decisions = || identity.audiences.iter().map(|audience| decide(subject, audience));
        if let Some(doubt) = decisions().find(|it| matches!(it, Decision::Unknown { .. }))
            && !decisions().any(|it| it.is_allowed())
        {
            let message =
                format!("role {arn} may refuse the tokens of {}: {doubt}", identity.origin);
            let hint = "see that the condition holds for the cluster's pods";
            out.warn(ACCESS_UNKNOWN, identity.span.unwrap_or_default(), message, hint);
        }
    }
}

/// What the `trust` policy of the role `arn` says to a token of the OIDC `provider`.
fn admits(
    (arn, trust): (&str, &Policy),
    provider: &str,
    subject: &str,
    audience: &str,
) -> Decision {
    let address = provider.split_once(":oidc-provider/").unwrap_or_default().1;
    let mut request =
        Request::new(Caller::Federated(provider.to_owned()), "sts:AssumeRoleWithWebIdentity", arn);
    request.context.unknown("aws:*");
    let request = request
        .with(&format!("{address}:sub"), [subject])
        .with(&format!("{address}:aud"), [audience]);
    let resource = Some(NamedPolicy { name: arn, policy: trust });
    evaluate(&request, &Policies { resource, ..Policies::default() })
}

impl<'a> InstanceRole<'a> {
    /// Records whether a pod on these machines gets the role of `identity`, and gives that role to
    /// make `calls` with, if it was seen.
    pub(crate) fn assume(
        &self,
        requirer: Requirer<'_>,
        identity: &WebIdentity,
        calls: &'a [Permission],
        out: &mut Outcomes,
    ) -> Option<Self> {
        let WebIdentity { role: arn, provider, subject, audience } = identity;
        let survey = self.world.survey;
        let missing = |what: String| {
            Outcome::fails(format!("{what} does not exist")).blame(NOT_FOUND, what, "create it")
        };
        let outcome = match (survey.roles.get(arn), survey.providers.get(provider)) {
            (Seen::Absent, _) => missing(format!("role {arn}")),
            (_, Seen::Absent) => missing(format!("OIDC provider {provider}")),
            (Seen::Found(UserOrRole { trust: Some(trust), .. }), Seen::Found(_)) => {
                let hint = format!("have its trust policy admit {subject} of {provider}");
                match admits((arn, trust), provider, subject, audience) {
                    allowed @ Decision::Allowed(_) => Outcome::holds(allowed.to_string()),
                    Decision::Denied(denial) => {
                        Outcome::fails(denial.to_string()).blame(TRUST, arn, hint)
                    }
                    doubt @ Decision::Unknown { .. } => {
                        Outcome::unknown(doubt.to_string()).blame(ACCESS_UNKNOWN, arn, hint)
                    }
                }
            }
            _ => Outcome::unseen(format!("role {arn}, or its OIDC provider,")),
        };
        out.need(requirer, format!("sts:AssumeRoleWithWebIdentity as {subject}"), outcome);
        let role = Principal::new(self.world, Cow::Borrowed(*survey.roles.get(arn).found()?), "");
        Some(Self {
            calls: calls.iter().collect(),
            profile: None,
            role: Some(role.into()),
            ..*self
        })
    }
}

/// The role that `identity` will have, unless that is another team's and was not seen.
pub(super) fn role_of<'a>(
    world: &'a World<'a>,
    identity: &ServiceAccountRole,
) -> Option<Principal<'a>> {
    let name = kelson_model::names::service_account_role(
        &world.cluster.name,
        &identity.namespace,
        &identity.name,
    );
    match &identity.existing_role {
        Some(arn) => world
            .survey
            .roles
            .get(arn)
            .found()
            .map(|role| Principal::new(world, Cow::Borrowed(*role), "")),
        None => Principal::planned(world, &Key::of::<Role>(name)),
    }
}

/// Whether a boundary, or another team's policies, leave a service account what it is granted.
fn capable(world: &World<'_>, identity: &ServiceAccountRole, out: &mut Outcomes) {
    let Some(role) = role_of(world, identity)
        .filter(|role| identity.existing_role.is_some() || role.identity.boundary.is_some())
    else {
        return;
    };
    let allowed = identity
        .grants
        .iter()
        .filter(|it| it.statement.effect == Effect::Allow && !it.statement.actions.negated);
    let wants = allowed
        .flat_map(|grant| grant.statement.actions.items.iter().map(move |action| (grant, action)));
    let boundary = world.cluster.iam.permissions_boundary.as_ref().map(|arn| arn.span);
    let span: Span = identity.span.or(boundary).unwrap_or_default();
    let denied = denials(&role, wants, span, out)
        .into_iter()
        .map(|(denial, _, action)| (denial.to_string(), action));
    for (why, actions) in denied.into_group_map().into_iter().sorted() {
        let message =
            format!("{} of {} is denied {}: {why}", role.name(), identity.origin, list(actions));
        out.warn(
            ACCESS_DENIED,
            span,
            message,
            "allow it there; `kelson get permissions -o json` prints what each role needs",
        );
    }
}
