//! The buckets: whether they exist, keep the state private, and take the access logs.

use itertools::Itertools;
use kelson_iam::policy::{Policy, PrincipalKind, Statement};
use kelson_manifest::Span;
use kelson_model::survey::names;

use super::principal::may_be_denied;
use crate::codes::{
    ACCESS_UNKNOWN, LIMIT, LOAD_BALANCER, NOT_FOUND, PATH_UNKNOWN, STATE_EXPOSED, STATE_OWNER,
};
use crate::iam::{Caller, Decision, NamedPolicy, Policies, Request, evaluate};
use crate::outcome::{Outcomes, error_if};
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let cluster = world.cluster;
    for name in names::buckets(cluster).filter(|name| world.survey.buckets.get(name).is_absent()) {
        out.error(
            NOT_FOUND,
            name.span,
            format!("S3 bucket {name} does not exist"),
            "create it, or correct its name",
        );
    }
    fips_name(world, out);
    owner(world, out);
    file_repository(world, out);
    exposure(world, &world.model.state.keys(), out);
    access_logs(world, out);
}

/// A bucket with a dot in its name is addressed by path, and S3's FIPS endpoints serve no paths.
fn fips_name(world: &World<'_>, out: &mut Outcomes) {
    let name = &world.model.state.bucket;
    if world.model.fips && name.contains('.') {
        let message = format!(
            "S3's FIPS endpoints cannot serve the state bucket {name}, since its name has a dot"
        );
        let hint = "keep the state in a bucket without one, or unset AWS_USE_FIPS_ENDPOINT";
        out.error(LIMIT, Span::default(), message, hint);
    }
}

/// Across accounts the bucket's policy has to allow each call too, and only its owner can read it.
fn owner(world: &World<'_>, out: &mut Outcomes) {
    let (name, account) = (&world.model.state.bucket, world.account());
    if world.survey.state_is_foreign {
        let message = format!(
            "the state bucket {name} belongs to another account than the cluster's, {account}: its \
             owner can read the cluster's keys, and no machine boots unless its policy admits the \
             control plane's role"
        );
        let hint = format!(
            "use a bucket of this account; or see that its policy, and its KMS key's, allow that \
             role what `kelson get permissions` lists, and pass `--ignore {STATE_OWNER}`"
        );
        out.warn(STATE_OWNER, Span::default(), message, hint);
    }
}

/// The boot's needs cover the way to S3 in the state's region, and an endpoint leads to no other.
fn file_repository(world: &World<'_>, out: &mut Outcomes) {
    if let Some(name) = &world.cluster.assets.file_bucket
        && let Some(bucket) = world.survey.buckets.get(name).found()
        && bucket.region != world.model.state.region
    {
        let message = format!(
            "the file repository {name} is in {}, and the control plane's way there is not judged",
            bucket.region
        );
        let hint = "keep it in the state's region, or run `kelson get assets --copy` first";
        out.warn(PATH_UNKNOWN, name.span, message, hint);
    }
}

/// Whether anyone at all may read the object at `key`.
pub(super) fn as_anyone(
    world: &World<'_>,
    bucket: &str,
    policy: Option<&Policy>,
    key: &str,
) -> Decision {
    let resource = world.partition().arn("s3", "", "", &format!("{bucket}/{key}"));
    let request = Request::new(Caller::Anonymous, "s3:GetObject", resource)
        .with("aws:SecureTransport", ["true"])
        .with("aws:SourceIp", ["192.0.2.1"])
        .with("s3:TlsVersion", ["1.3"]);
    evaluate(
        &request,
        &Policies {
            resource: policy.map(|policy| NamedPolicy { name: bucket, policy }),
            ..Policies::default()
        },
    )
}

pub(super) fn exposure(world: &World<'_>, private_key: &str, out: &mut Outcomes) {
    let state = &world.model.state;
    let name = &state.bucket;
    let shared = world
        .cluster
        .iam
        .discovery
        .as_ref()
        .map(|discovery| &discovery.bucket)
        .filter(|bucket| ***bucket == *name);
    let bucket = world.survey.buckets.get(name).found().copied();
    let blocks = [
        bucket.and_then(|bucket| bucket.public_access.found()),
        world.survey.public_access.found(),
    ];
    let restricted = blocks.into_iter().flatten().any(|block| block.policies);
    let apart = "keep the issuer's documents in a bucket of their own";

    match as_anyone(world, name, bucket.and_then(|bucket| bucket.policy.found()), private_key) {
        Decision::Allowed(citation) if !restricted => {
            let message = format!(
                "the state in bucket {name} is public, the cluster's private keys included: {citation} lets anyone read it"
            );
            let hint = if shared.is_some() {
                format!("remove that statement, and {apart}")
            } else {
                "remove that statement".to_owned()
            };
            out.error(
                STATE_EXPOSED,
                shared.map(|name| name.span).unwrap_or_default(),
                message,
                hint,
            );
        }
        _ => {
            let (Some(shared), Some(discovery)) = (shared, &world.cluster.iam.discovery) else {
                return;
            };
            let encloses = discovery.prefix.is_empty()
                || state.root().starts_with(&format!("{}/", discovery.prefix));
            let risk = if encloses {
                "its folder holds the state, so making it public"
            } else {
                "it has to be public, and one wrong statement"
            };
            let message = format!(
                "discoveryStore is in the state store's bucket {name}; {risk} would expose the cluster's private keys"
            );
            out.add(error_if(encloses), STATE_EXPOSED, shared.span, message, apart);
        }
    }
}

/// Elastic Load Balancing writes a test object, and refuses the setting if it cannot.
fn access_logs(world: &World<'_>, out: &mut Outcomes) {
    const DELIVERY: &str = "delivery.logs.amazonaws.com";

    let Some(log) =
        world.cluster.api.load_balancer.as_ref().and_then(|balancer| balancer.access_log.as_ref())
    else {
        return;
    };
    let (name, here) = (&log.bucket, &world.cluster.region);
    let Some(bucket) =
        world.survey.buckets.get(name).found().copied().filter(|bucket| !bucket.policy.is_unseen())
    else {
        return;
    };
    if bucket.region != **here {
        let message = format!(
            "the access log bucket {name} is in {}, and the load balancer in {here}",
            bucket.region
        );
        return out.error(
            LOAD_BALANCER,
            name.span,
            message,
            "use a bucket in the cluster's region",
        );
    }
    let folder =
        log.prefix.iter().map(String::as_str).chain(["AWSLogs", world.account(), "*"]).join("/");
    let objects = world.partition().arn("s3", "", "", &format!("{name}/{folder}"));
    let mut request = Request::new(Caller::Service(DELIVERY.into()), "s3:PutObject", &objects);
    request.context.unknown("*");
    let resource = bucket.policy.found().map(|policy| NamedPolicy { name, policy });
    let request = request.with("aws:SecureTransport", ["true"]);
    let decision = evaluate(&request, &Policies { resource, ..Policies::default() });
    if may_be_denied(&decision) {
        let message = format!(
            "the load balancer may be unable to write its access logs to bucket {name}: {decision}"
        );
        out.warn(ACCESS_UNKNOWN, name.span, message, format!("see that it spares {DELIVERY}"));
    }
    if let Decision::Denied(denial) = decision {
        let statement =
            Statement::allow(["s3:PutObject"], [objects]).to(PrincipalKind::Service, [DELIVERY]);
        let message =
            format!("the load balancer may not write its access logs to bucket {name}: {denial}");
        out.error(
            LOAD_BALANCER,
            name.span,
            message,
            format!("add to the bucket policy: {statement}, and allow it s3:GetBucketAcl"),
        );
    }
}
