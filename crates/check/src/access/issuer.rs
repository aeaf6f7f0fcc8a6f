//! Whether STS can read the issuer's documents, and will accept its tokens.

use kelson_addons::Issuer;
use kelson_iam::policy::{PrincipalKind, Statement};
use kelson_manifest::{Discovery, OidcProvider};
use kelson_model::survey::{Bucket, PublicAccessBlock, Seen};

use super::buckets::as_anyone;
use crate::codes::ISSUER;
use crate::iam::{Decision, Denial};
use crate::outcome::{Outcomes, error_if};
use crate::words::list;
use crate::world::World;

/// Gives the issuer, if the cluster publishes one.
pub(super) fn check(world: &World<'_>, out: &mut Outcomes) -> Option<Issuer> {
    let (cluster, discovery) = (world.cluster, world.cluster.iam.discovery.as_ref()?);
    let bucket = world.survey.buckets.get(&discovery.bucket).found().copied();
    let issuer = Issuer::of(cluster, bucket.map_or(&cluster.region, |bucket| &bucket.region))?;
    if let Some(bucket) = bucket {
        readable(world, discovery, &issuer, bucket, out);
    }
    provider(world, discovery, &issuer, out);
    Some(issuer)
}

/// STS fetches the documents anonymously. kelson writes them with a public ACL where it can,
/// and Terraform never does.
fn readable(
    world: &World<'_>,
    discovery: &Discovery,
    issuer: &Issuer,
    bucket: &Bucket,
    out: &mut Outcomes,
) {
    let name = &discovery.bucket;
    // Under another name, something such as CloudFront serves them.
    if !issuer.url.contains(name.as_str()) || bucket.policy.is_unseen() {
        return;
    }
    let blocked = |pick: fn(&PublicAccessBlock) -> bool| {
        let levels = [("bucket", &bucket.public_access), ("account", &world.survey.public_access)];
        levels
            .into_iter()
            .find(|(_, block)| block.found().is_some_and(pick))
            .map(|(level, _)| level)
    };
    let by_acl = blocked(|block| block.acls).is_none() && bucket.acls_disabled != Seen::Found(true);
    let problem = issuer.keys().iter().find_map(|key| {
        let decision = as_anyone(world, name, bucket.policy.found(), key);
        let denied = matches!(decision, Decision::Denied(_));
        match (decision, blocked(|block| block.policies)) {
            (Decision::Denied(denial @ Denial::Explicit(_)), _) => Some((denial.to_string(), true)),
            _ if by_acl && !world.terraform => None,
            (_, Some(level)) => Some((
                format!("the {level}'s S3 Block Public Access setting blocks public access"),
                true,
            )),
            _ if !denied => None,
            // The user's own Terraform may be about to add the policy.
            _ if by_acl => Some((
                "Terraform writes them without an ACL, and no bucket policy allows it".to_owned(),
                false,
            )),
            _ => Some(("public ACLs are off, and no bucket policy allows it".to_owned(), true)),
        }
    });
    if let Some((problem, certain)) = problem {
        let objects =
            issuer.keys().map(|key| world.partition().arn("s3", "", "", &format!("{name}/{key}")));
        let statement =
            Statement::allow(["s3:GetObject"], objects).to(PrincipalKind::Anyone, ["*"]);
        let message = format!(
            "STS could not read the issuer's discovery documents in bucket {name} anonymously: {problem}"
        );
        let hint = format!(
            "turn BlockPublicPolicy and RestrictPublicBuckets off, and give the bucket this policy statement: {statement}"
        );
        out.add(
            error_if(certain && discovery.provider.is_some()),
            ISSUER,
            name.span,
            message,
            hint,
        );
    }
}

fn provider(world: &World<'_>, discovery: &Discovery, issuer: &Issuer, out: &mut Outcomes) {
    let (url, span) = (
        &issuer.url,
        discovery.issuer.as_ref().map_or(discovery.bucket.span, |issuer| issuer.span),
    );
    let host = url.strip_prefix("https://").and_then(|rest| rest.split('/').next());
    if discovery.provider.is_some()
        && (host.is_none_or(|host| host.contains(':')) || url.contains('?') || url.len() > 255)
    {
        let message = format!("IAM refuses the issuer {url} as an OIDC provider");
        out.error(
            ISSUER,
            span,
            message,
            "use an https URL of at most 255 characters, without a port or a query",
        );
    }
    if discovery.provider.is_some()
        && discovery.issuer.is_some()
        && !url.contains(discovery.bucket.as_str())
    {
        let message = format!(
            "serviceAccountIssuer is {url}, which is not the discoveryStore in {}; STS fetches the keys from the issuer",
            discovery.bucket
        );
        out.warn(
            ISSUER,
            span,
            message,
            "see that this URL serves the bucket's documents, or remove serviceAccountIssuer",
        );
    }
    if discovery.provider.is_some() && host.is_some_and(|host| host.starts_with("s3.")) {
        let message = format!(
            "the discoveryStore's bucket {} has dots in its name, which S3's TLS certificate does not cover; the issuer is a path-style URL, which AWS has deprecated",
            discovery.bucket
        );
        out.warn(
            ISSUER,
            span,
            message,
            "use a bucket without dots: the issuer cannot easily be changed later",
        );
    }
    let Some(OidcProvider::Existing(arn)) = &discovery.provider else { return };
    if !arn.ends_with(&format!(":oidc-provider/{}", url.trim_start_matches("https://"))) {
        out.error(
            ISSUER,
            arn.span,
            format!("OIDC provider {arn} is not that of the issuer {url}"),
            "name the provider of that URL",
        );
    }
    if let Seen::Found(accepted) = world.survey.providers.get(arn) {
        let missing = list(issuer.audiences.iter().filter(|audience| !accepted.contains(audience)));
        if !missing.is_empty() {
            let message = format!("OIDC provider {arn} does not accept the audience {missing}");
            let fatal = !accepted.iter().any(|audience| audience == "amazonaws.com");
            out.add(
                error_if(fatal),
                ISSUER,
                arn.span,
                message,
                "add it with `aws iam add-client-id-to-open-id-connect-provider`",
            );
        }
    }
}
