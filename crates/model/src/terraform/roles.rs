//! The cluster's roles alone, as a module for a team that makes them itself.

use std::collections::{BTreeMap, BTreeSet};

use kelson_iam::policy::{Policy, PrincipalKind};

use super::hcl::{Body, identifier, in_template, quoted};
use super::template;
use crate::late::{self, Late, Unresolved};
use crate::model::{Model, RoleModel};
use crate::placeholders::RoleInput;
use crate::{names, policies};

const ACCOUNT: &str = "data.aws_caller_identity.current.account_id";

/// Every role that the cluster uses, whoever makes it, with its policies and instance profile.
pub fn roles(model: &Model) -> Result<String, Unresolved> {
    // Groups that name one instance profile share its role.
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for role in &model.roles {
        by_name.entry(role.name.rsplit('/').next().unwrap_or_default()).or_default().push(role);
    }

    let mut root = Body::default();
    inputs(model, &mut root);
    let mut taken = BTreeSet::new();
    for (name, uses) in by_name {
        // `a-b.c` and `a.b-c` give one identifier.
        let mut label = identifier(name);
        if !taken.insert(label.clone()) {
            label = format!("{label}-{}", names::short_hash(name));
        }
        role(model, name, &label, &uses, &mut root);
    }
    let text = root.text();
    Unresolved::refuse("the module of roles", &text)?;
    Ok(text)
}

fn inputs(model: &Model, root: &mut Body) {
    let texts =
        model.roles.iter().flat_map(|role| [role.trust.to_json(), policy(&[role]).to_json()]);
    let values: BTreeSet<_> =
        texts.flat_map(|text| late::mentioned(&text).collect::<Vec<_>>()).collect();
    for late in &values {
        if let RoleInput::ProviderArn(provider) = model.role_input(late) {
            let arn = quoted(&provider.arn_in(model.cluster.partition(), "ACCOUNT"));
            root.nest(r#"data "aws_caller_identity" "current""#, &Body::default());
            let arn = arn.replacen("ACCOUNT", &format!("${{{ACCOUNT}}}"), 1);
            root.nest("locals", &Body::from_iter([(input(model, late).1, arn)]));
        } else {
            let header = format!(r#"variable "{}""#, input(model, late).1);
            root.nest(&header, &Body::from_iter([("type", "string")]));
        }
    }
}

/// Whether the module has `late` as a `local` or a `var`, and under which name.
fn input(model: &Model, late: &Late) -> (&'static str, String) {
    match model.role_input(late) {
        RoleInput::ProviderArn(_) => ("local", "oidc_provider_arn".to_owned()),
        RoleInput::ZoneId => ("var", "zone_id".to_owned()),
        RoleInput::Other => ("var", identifier(&format!("{} {}", late.key, late.attr.name()))),
    }
}

fn role(model: &Model, name: &str, label: &str, uses: &[&RoleModel], root: &mut Body) {
    let Some(first) = uses.first() else { return };
    let mut own = Body::from_iter([
        ("name", quoted(name)),
        ("assume_role_policy", document(model, &first.trust)),
    ]);
    if let Some(boundary) = &model.cluster.iam.permissions_boundary {
        own.set("permissions_boundary", quoted(&boundary.value));
    }
    root.nest(&format!(r#"resource "aws_iam_role" "{label}""#), &own);

    let mut resource = |kind: &str, label: &str, settings: [(&str, String); 2]| {
        root.nest(&format!(r#"resource "aws_iam_{kind}" "{label}""#), &Body::from_iter(settings));
    };
    let of_role = || ("role", format!("aws_iam_role.{label}.name"));

    let mut trusted =
        first.trust.statements.iter().flat_map(|it| &it.principals).flat_map(|it| &it.items);
    if trusted.any(|principal| principal.kind == PrincipalKind::Service) {
        resource("instance_profile", label, [("name", quoted(name)), of_role()]);
    }
    let (inline, managed) = policies::pack(policy(uses).statements, 0);
    if !inline.statements.is_empty() {
        resource("role_policy", label, [of_role(), ("policy", document(model, &inline))]);
    }
    for (number, more) in (1..).zip(managed) {
        let (name, label) = (format!("{name}-{number}"), format!("{label}-{number}"));
        resource("policy", &label, [("name", quoted(&name)), ("policy", document(model, &more))]);
        resource(
            "role_policy_attachment",
            &label,
            [of_role(), ("policy_arn", format!("aws_iam_policy.{label}.arn"))],
        );
    }
    for arn in &first.managed_policies {
        let label = format!("{label}-{}", names::short_hash(arn));
        resource("role_policy_attachment", &label, [of_role(), ("policy_arn", quoted(arn))]);
    }
}

fn policy(uses: &[&RoleModel]) -> Policy {
    uses.iter().flat_map(|role| &role.grants).map(|grant| grant.statement.clone()).collect()
}

fn document(model: &Model, policy: &Policy) -> String {
    let name = |late: &Late| {
        let (scope, name) = input(model, late);
        format!("{scope}.{name}")
    };
    let json = serde_json::to_string_pretty(policy).unwrap_or_default();
    format!("<<-JSON\n{}\nJSON", template(&json, in_template, name))
}
