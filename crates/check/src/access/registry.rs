//! What stands between the machines and the images in a registry.

use kelson_iam::policy::{Policy, PrincipalKind, Statement};
use kelson_manifest::{Assets, Cluster, Cni, ImageMirror};
use kelson_model::survey::Endpoint;

use crate::codes::{ACCESS_DENIED, ACCESS_UNKNOWN};
use crate::iam::{Caller, Decision, NamedPolicy, Policies, Request, evaluate};
use crate::outcome::{Outcome, Outcomes};
use crate::world::World;

/// ECR takes no anonymous pulls, and the machines log in only where the manifest lets them.
pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let Assets { images, charts, .. } = &world.cluster.assets;
    let images = images.iter().map(|mirror| {
        let (ImageMirror::Proxy(base) | ImageMirror::Registry(base)) = &mirror.value;
        ("images", base, mirror.span)
    });
    let mut mirrors = images.chain(charts.iter().map(|it| ("charts", &it.value, it.span)));
    if let Some((what, base, span)) = mirrors.find(|(_, base, _)| base.contains(".dkr.ecr."))
        && !kelson_addons::pulls_from_ecr(world.cluster)
    {
        let message = format!("the {what} come from {base}, but the machines do not log in to ECR");
        out.error(ACCESS_DENIED, span, message, "set `iam.allowContainerRegistry: true`");
    }
}

/// Whether a Node needs ECR to become Ready: for the mirror, or else for the VPC CNI's images.
pub(super) fn images_are_in_ecr(cluster: &Cluster) -> bool {
    match cluster.assets.images.as_deref() {
        Some(ImageMirror::Proxy(base) | ImageMirror::Registry(base)) => base.contains(".dkr.ecr."),
        None => matches!(*cluster.cni, Cni::AmazonVpc(_)),
    }
}

/// Whether `endpoint`, if it has a policy, passes downloads from a registry's `bucket`.
pub(crate) fn layers(world: &World<'_>, endpoint: &Endpoint, bucket: &str) -> Option<Outcome> {
    let objects = world.partition().arn("s3", "", "", &format!("{bucket}/*"));
    let wanted = Statement::allow(["s3:GetObject"], [&objects]).to(PrincipalKind::Anyone, ["*"]);
    let mut request = Request::new(Caller::Anonymous, "s3:GetObject", objects);
    request.context.unknown("*");
    let open = Policy::from_iter([wanted.clone()]);
    let resource = Some(NamedPolicy { name: bucket, policy: &open });
    let endpoint_policy =
        Some(NamedPolicy { name: &endpoint.id, policy: endpoint.policy.as_ref()? });
    Some(
        match evaluate(
            &request,
            &Policies { resource, endpoint: endpoint_policy, ..Policies::default() },
        ) {
            Decision::Allowed(_) => {
                Outcome::holds(format!("the policy of VPC endpoint {} passes them", endpoint.id))
            }
            Decision::Denied(denial) => Outcome::fails(denial.to_string()).blame(
                ACCESS_DENIED,
                bucket,
                format!("add to it: {wanted}"),
            ),
            unknown @ Decision::Unknown { .. } => Outcome::unknown(unknown.to_string()).blame(
                ACCESS_UNKNOWN,
                bucket,
                format!("add to it: {wanted}"),
            ),
        },
    )
}
