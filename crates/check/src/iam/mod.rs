//! Decides IAM requests as AWS does, and names the statement that decided.
//!
//! [`evaluate`] covers identity policies, a permissions boundary, a resource policy (of a bucket
//! or a key, or a role's trust policy) and a VPC endpoint policy. Service control policies
//! cannot be read from a member account, so an allow is always conditional on them.

mod condition;
mod decision;
mod pattern;
mod request;
mod statement;
mod truth;

use kelson_iam::policy::{Effect, Policy};

pub use self::decision::{Citation, Decision, Denial, PolicyType};
pub(crate) use self::pattern::glob;
pub use self::request::{Caller, Context, Request};
use self::statement::{Match, Naming};
use self::truth::Truth;

#[derive(Debug, Clone, Copy)]
pub struct NamedPolicy<'a> {
    /// What a decision calls the policy: its own name, or a bucket's.
    pub name: &'a str,
    pub policy: &'a Policy,
}

#[derive(Debug, Clone, Default)]
pub struct Policies<'a> {
    pub identity: Vec<NamedPolicy<'a>>,
    pub boundary: Option<NamedPolicy<'a>>,
    /// The resource's own policy; for `sts:AssumeRole…`, the role's trust policy.
    pub resource: Option<NamedPolicy<'a>>,
    pub endpoint: Option<NamedPolicy<'a>>,
}

/// Decides `request`. The answer is unknown only if it turns on something that the request
/// declares unknown, or that AWS does not document.
pub fn evaluate(request: &Request, policies: &Policies<'_>) -> Decision {
    let matches = matches(request, policies);
    let decide = |hopeful: bool| {
        let counts = |m: &&Match<'_>| match m.truth {
            Truth::Maybe(_) => hopeful == (m.statement.effect == Effect::Allow),
            _ => true,
        };
        decide(request, policies, &matches.iter().filter(counts).collect::<Vec<_>>())
    };
    match (decide(true), decide(false)) {
        (Err(denial), _) => Decision::Denied(denial),
        (Ok(_), Ok(by)) => Decision::Allowed(by.citation()),
        (Ok(by), Err(at_worst)) => {
            let turns_on = |m: &&Match<'_>| match &at_worst {
                Denial::Explicit(citation) => m.citation() == *citation,
                Denial::Implicit { .. } => m.statement.effect == Effect::Allow,
            };
            let doubt = matches.iter().filter(turns_on).find_map(|m| Some((m, m.truth.doubt()?)));
            let (statement, key) = doubt.unwrap_or((by, "the request"));
            Decision::Unknown { statement: statement.citation(), key: key.to_owned() }
        }
    }
}

/// Every statement that applies to the request, or may.
fn matches<'a>(request: &Request, policies: &Policies<'a>) -> Vec<Match<'a>> {
    let layers = (policies.identity.iter().map(|named| (PolicyType::Identity, named)))
        .chain(policies.boundary.iter().map(|named| (PolicyType::Boundary, named)))
        .chain(policies.resource.iter().map(|named| (request.resource_layer(), named)))
        .chain(policies.endpoint.iter().map(|named| (PolicyType::Endpoint, named)));
    let bounded = policies.boundary.is_some();
    layers
        .flat_map(|(layer, named)| statement::matches(request, layer, *named, bounded))
        .filter(|m| m.truth != Truth::No)
        .collect()
}

/// AWS's order of evaluation, over statements that are taken to apply.
fn decide<'m, 'a>(
    request: &Request,
    policies: &Policies<'_>,
    matches: &[&'m Match<'a>],
) -> Result<&'m Match<'a>, Denial> {
    if let Some(deny) = matches.iter().find(|m| m.statement.effect == Effect::Deny) {
        return Err(Denial::Explicit(deny.citation()));
    }
    let allow = |layer: PolicyType, named: Option<NamedPolicy<'_>>| {
        let best = matches.iter().filter(|m| m.layer == layer).max_by_key(|m| m.naming);
        let policy = named.map(|named| named.name.to_owned());
        best.copied().ok_or(Denial::Implicit { layer, policy })
    };
    let within = |layer, named: Option<NamedPolicy<'_>>| match named {
        Some(_) => allow(layer, named).map(drop),
        None => Ok(()),
    };
    within(PolicyType::Endpoint, policies.endpoint)?;

    let by_resource = allow(request.resource_layer(), policies.resource);
    if request.caller.account().is_none() {
        return by_resource;
    }
    let foreign = request.crosses_accounts();
    let granted = match by_resource {
        Ok(m) if !foreign && m.naming == Naming::Caller => return Ok(m),
        Ok(m) if !foreign && m.naming == Naming::Role => m,
        Err(denial) if foreign || request.resource_layer() != PolicyType::Resource => {
            return Err(denial);
        }
        _ => allow(PolicyType::Identity, None)?,
    };
    within(PolicyType::Boundary, policies.boundary)?;
    Ok(granted)
}

#[cfg(test)]
mod tests;
