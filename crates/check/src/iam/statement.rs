//! Whether one statement applies to a request.

use kelson_iam::policy::{Effect, Principal, PrincipalKind, Selection, Statement};

use super::pattern::{Pattern, glob_any_case, may_overlap};
use super::truth::Truth;
use super::{Caller, Citation, NamedPolicy, PolicyType, Request, condition};

/// How closely a resource policy names the caller, which decides what else must allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Naming {
    /// The policy names only the caller's account: the decision passes to the identity policies.
    Account,
    /// The policy names the caller's role: no identity policy is needed, but the boundary applies.
    Role,
    /// The very user or session, or everyone.
    Caller,
}

pub(super) struct Match<'a> {
    pub(super) layer: PolicyType,
    pub(super) statement: &'a Statement,
    pub(super) truth: Truth,
    pub(super) naming: Naming,
    policy: &'a str,
    number: usize,
}

impl Match<'_> {
    pub(super) fn citation(&self) -> Citation {
        Citation {
            layer: self.layer,
            policy: self.policy.to_owned(),
            number: self.number,
            statement: Box::new(self.statement.clone()),
        }
    }
}

/// Tests each statement of a policy that is about the request's action.
pub(super) fn matches<'a>(
    request: &Request,
    layer: PolicyType,
    NamedPolicy { name, policy }: NamedPolicy<'a>,
    bounded: bool,
) -> impl Iterator<Item = Match<'a>> {
    let covers_action = move |Selection { negated, items }: &Selection<String>| {
        items.iter().any(|pattern| glob_any_case(pattern, &request.action)) != *negated
    };
    let numbered = (1..).zip(&policy.statements);
    numbered.filter(move |(_, s)| covers_action(&s.actions)).map(move |(number, statement)| {
        let (named, naming) = covers_caller(statement, &request.caller, bounded);
        let resource = covers_resource(statement, request);
        let truth = Truth::all([named, resource, condition::holds(statement, &request.context)]);
        Match { layer, statement, truth, naming, policy: name, number }
    })
}

fn covers_resource(statement: &Statement, request: &Request) -> Truth {
    let Some(Selection { negated, items }) = &statement.resources else { return Truth::Yes };
    let test = |text: &String| {
        let (arn, context) = (&request.resource, &request.context);
        match Pattern::test(text, context, |pattern| pattern.matches_arn(arn)) {
            Truth::No if request.vague && may_overlap(text, arn) => {
                Truth::Maybe("the resource's name".into())
            }
            truth => truth,
        }
    };
    Truth::any(items.iter().map(test)).negated_if(*negated)
}

fn covers_caller(statement: &Statement, caller: &Caller, bounded: bool) -> (Truth, Naming) {
    let Some(Selection { negated, items }) = &statement.principals else {
        return (Truth::Yes, Naming::Caller);
    };
    let namings: Vec<_> = items.iter().filter_map(|principal| naming(principal, caller)).collect();
    let closest = namings.iter().max().copied();
    if !negated {
        return (closest.is_some().into(), closest.unwrap_or(Naming::Account));
    }
    if statement.effect == Effect::Allow || closest.is_none() || caller.arn().is_none() {
        return (closest.is_none().into(), Naming::Caller);
    }
    // A `Deny` with `NotPrincipal` is only sure to spare a caller whose account, role and session
    // are all listed, and never spares one that has a boundary.
    let has_role = matches!(caller, Caller::Role { .. });
    let listed = |naming| namings.contains(&naming);
    let whole =
        listed(Naming::Account) && listed(Naming::Caller) && listed(Naming::Role) == has_role;
    let truth = if bounded {
        Truth::Yes
    } else if whole || items.iter().any(|principal| principal.id == "*") {
        Truth::No
    } else {
        Truth::Maybe("how the service reads a NotPrincipal that lists the caller in part".into())
    };
    (truth, Naming::Caller)
}

fn naming(principal: &Principal, caller: &Caller) -> Option<Naming> {
    let Principal { kind, id } = principal;
    match (kind, caller) {
        (PrincipalKind::Anyone, _) => Some(Naming::Caller),
        (PrincipalKind::Aws, _) if id == "*" => Some(Naming::Caller),
        (PrincipalKind::Service, Caller::Service(name))
        | (PrincipalKind::Federated, Caller::Federated(name)) => {
            (id == name).then_some(Naming::Caller)
        }
        (PrincipalKind::Aws, Caller::User(arn) | Caller::Role { arn, .. }) => {
            if caller.is_exactly(id) {
                Some(Naming::Caller)
            } else if id == arn {
                Some(Naming::Role)
            } else {
                (principal.account() == caller.account()).then_some(Naming::Account)
            }
        }
        _ => None,
    }
}
