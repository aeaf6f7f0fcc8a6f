//! Reads policies, the issuer's discovery store, and the roles that service accounts ask for.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_iam::policy::{Policy, PolicyError};
use kelson_protocol::Role;
use serde_json::{Value, json};

use super::annotations::Annotations;
use super::cursor::{Cursor, Tree};
use super::forms::{is_dns_label, is_name, is_word, role};
use super::log::FindingLog;
use crate::{
    CredentialsRequest, Discovery, Document, Finding, Iam, Kind, OidcProvider, RequestedRole,
    ServiceAccountPermissions, Span, Spanned, codes,
};

pub(super) fn read(spec: Cursor<'_>, annotations: &Annotations, requests: &[Tree<'_>]) -> Iam {
    let fields = spec.at("iam");
    let use_roles = fields.at("useServiceAccountExternalPermissions");
    let iam = Iam {
        permissions_boundary: fields.at("permissionsBoundary").arn(),
        allow_container_registry: fields.at("allowContainerRegistry").is_on(),
        session_manager: annotations.session_manager,
        additional_policies: by_role(spec.at("additionalPolicies"), policy),
        external_policies: by_role(spec.at("externalPolicies"), |list| Some(list.arns())),
        discovery: discovery(spec, annotations),
        use_service_account_roles: use_roles.flag().map(|flag| use_roles.place(flag)),
        service_accounts: fields
            .at("serviceAccountExternalPermissions")
            .items()
            .filter_map(permissions)
            .collect(),
        credentials_requests: requests.iter().filter_map(|tree| request(tree.at(""))).collect(),
        existing_roles: annotations.existing_roles.clone(),
    };
    let accounts = iam.service_accounts.iter();
    for twice in accounts.duplicates_by(|account| (&*account.namespace, &*account.name)) {
        let message =
            format!("the service account {}/{} is listed twice", twice.namespace, twice.name);
        spec.report().add(
            Finding::error(codes::DUPLICATE, message).at(twice.name.span).hint("merge the two"),
        );
    }
    let has_store = spec.at("serviceAccountIssuerDiscovery.discoveryStore").str().is_some();
    if iam.irsa().is_none() && has_store == iam.discovery.is_some() {
        require_irsa(&iam, annotations, spec.report());
    }
    iam
}

/// Reports what cannot work unless IAM trusts the cluster's issuer.
fn require_irsa(iam: &Iam, annotations: &Annotations, report: &FindingLog) {
    let users: [(&str, Option<Span>); 4] = [
        (
            "`serviceAccountExternalPermissions`",
            iam.service_accounts.first().map(|it| it.name.span),
        ),
        ("a CredentialsRequest", iam.credentials_requests.first().map(|it| it.name.span)),
        ("`kelson/service-account-roles`", iam.existing_roles.values().next().map(|it| it.span)),
        ("`kelson/oidc-provider`", annotations.oidc_provider.as_ref().map(|it| it.span)),
    ];
    for (user, span) in users.into_iter().filter_map(|(user, span)| Some((user, span?))) {
        let message = format!("{user} needs an OIDC issuer that IAM trusts, and none is declared");
        let hint = "in `spec.serviceAccountIssuerDiscovery`, set `discoveryStore` and `enableAWSOIDCProvider`";
        report.add(Finding::error(codes::DANGLING, message).at(span).hint(hint));
    }
}

fn by_role<T>(object: Cursor<'_>, read: impl Fn(Cursor<'_>) -> Option<T>) -> BTreeMap<Role, T> {
    let mut values = BTreeMap::new();
    for field in object.items() {
        if read(field).and_then(|value| values.insert(role(field.key()), value)).is_some() {
            field.error(codes::DUPLICATE, "is a second name for one role", "keep `master`");
        }
    }
    values
}

fn policy(field: Cursor<'_>) -> Option<Spanned<Policy>> {
    let text = field.str().filter(|text| !text.trim().is_empty())?;
    let parsed = Policy::parse(text).map_err(|cause| {
        let hint = match cause {
            PolicyError::Reserved(_) => "remove it",
            _ => "write a JSON list of IAM statements, with a comma between each two",
        };
        field.error(codes::INVALID, format_args!("cannot be used: {cause}"), hint);
    });
    parsed.ok().filter(|policy| !policy.statements.is_empty()).map(|policy| field.place(policy))
}

fn discovery(spec: Cursor<'_>, annotations: &Annotations) -> Option<Discovery> {
    let fields = spec.at("serviceAccountIssuerDiscovery");
    let registers = fields.at("enableAWSOIDCProvider").is_on();
    let store = if registers {
        fields.require("discoveryStore", "name a public place for the issuer: s3://BUCKET/PREFIX")
    } else {
        fields.at("discoveryStore")
    };
    let (bucket, prefix) = *store.parse("a place in S3: s3://BUCKET/PREFIX", |text| {
        let place = text.strip_prefix("s3://").filter(|place| is_word(place))?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        is_name(bucket, "-.").then_some((bucket, prefix.trim_matches('/')))
    })?;
    let existing = annotations.oidc_provider.clone().map(OidcProvider::Existing);
    Some(Discovery {
        bucket: store.place(bucket.to_owned()),
        prefix: prefix.to_owned(),
        issuer: spec.at("kubeAPIServer.serviceAccountIssuer").url(),
        provider: existing.or(registers.then_some(OidcProvider::Owned)),
        additional_audiences: fields.at("additionalAudiences").strings(),
    })
}

fn permissions(item: Cursor<'_>) -> Option<ServiceAccountPermissions> {
    let name = item.require("name", "name the service account").object_name();
    let namespace = item.require("namespace", "name its namespace");
    let namespace = namespace
        .checked("a namespace, which may hold `*`", |it| is_dns_label(&it.replace('*', "x")));
    let aws = item.require("aws", "give it an `inlinePolicy` or `policyARNs`");
    Some(ServiceAccountPermissions {
        inline_policy: policy(aws.at("inlinePolicy")),
        policy_arns: aws.at("policyARNs").arns(),
        name: name?,
        namespace: namespace?,
    })
}

/// Whether `document` is a CredentialsRequest that asks nothing of AWS, which it then reports as
/// ignored. Operators ship those of all clouds, and of past releases, in one file.
pub(super) fn is_unwanted_request(document: &Document, report: &FindingLog) -> bool {
    let provider = document.root.text_at(&["spec", "providerSpec", "kind"]);
    let deletion =
        document.root.text_at(&["metadata", "annotations", "release.openshift.io/delete"]);
    let why = match (provider, deletion) {
        _ if document.kind() != Kind::CredentialsRequest => return false,
        (_, Some("true")) => "it is marked for deletion",
        (None | Some("AWSProviderSpec"), _) => return false,
        (Some(_), _) => "it is not for AWS",
    };
    report.ignored(&document.title(), why, document.span());
    true
}

fn request(root: Cursor<'_>) -> Option<CredentialsRequest> {
    let name = root.require("metadata.name", "name the request").object_name();
    let secret = |field| root.require(field, "say which Secret to write").object_name();
    let (secret_name, namespace) =
        (secret("spec.secretRef.name"), secret("spec.secretRef.namespace"));
    let accounts = root.require("spec.serviceAccountNames", "list who may assume the role");
    let service_accounts = accounts.items().filter_map(Cursor::object_name).collect();
    let token_path = root.at("spec.cloudTokenPath").absolute_path();
    let role = if let Some(arn) = root.at("spec.providerSpec.stsIAMRoleARN").arn() {
        root.at("spec.providerSpec.statementEntries")
            .ignore("`stsIAMRoleARN` names an existing role");
        RequestedRole::Existing(arn)
    } else {
        let entries =
            root.require("spec.providerSpec.statementEntries", "list what the role may do");
        RequestedRole::Owned(statements(entries)?)
    };
    Some(CredentialsRequest {
        name: name?,
        secret_name: secret_name?,
        namespace: namespace?,
        service_accounts,
        token_path: token_path
            .unwrap_or_else(|| "/var/run/secrets/openshift/serviceaccount/token".into()),
        role,
    })
}

fn statements(entries: Cursor<'_>) -> Option<Spanned<Policy>> {
    let statement = |entry: Cursor<'_>| {
        let names = [
            ("Effect", "effect"),
            ("Action", "action"),
            ("Resource", "resource"),
            ("Condition", "policyCondition"),
        ];
        let elements =
            names.into_iter().filter_map(|(name, field)| Some((name, entry.at(field).json()?)));
        elements.collect::<Value>()
    };
    let list = json!(entries.items().map(statement).collect_vec());
    let hint = "give each entry an `effect`, a list `action` and a `resource`";
    let parsed = Policy::parse(&list.to_string());
    let parsed = parsed.map_err(|cause| {
        entries.error(codes::INVALID, format_args!("cannot be used: {cause}"), hint);
    });
    Some(entries.place(parsed.ok()?))
}
