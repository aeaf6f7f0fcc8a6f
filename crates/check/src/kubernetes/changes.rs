//! The changes that a running cluster would not survive.

use kelson_manifest::{Cluster, Span};
use kelson_protocol::KubernetesVersion;
use kelson_protocol::roster::PodDependencies;

use crate::codes::{DISRUPTIVE_CHANGE, UNSEEN, VERSION_SKEW};
use crate::outcome::Outcomes;
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let applied = match world.applied_roster() {
        None => return,
        Some(Ok(applied)) => applied,
        Some(Err(error)) => {
            let message = format!(
                "the changes to the running cluster were not checked, because {} in the state is no roster: {error}",
                world.model.state.roster()
            );
            let hint =
                "restore the object's previous version, or apply the stored manifest unchanged";
            return out.warn(UNSEEN, Span::default(), message, hint);
        }
    };
    skew(world.cluster, applied.kubernetes, out);
    if let Some((from, to)) =
        applied.pod_dependencies.zip(world.model.roster.pod_dependencies.as_ref())
    {
        network(world.cluster, &from, to, out);
        issuer(world.cluster, &from.issuers, &to.issuers, out);
    }
}

/// API servers have to stay within one minor of each other, and stored objects only move forward.
fn skew(cluster: &Cluster, from: KubernetesVersion, out: &mut Outcomes) {
    let to = cluster.version;
    let (problem, hint) = if to.minor < from.minor {
        ("is a downgrade, which Kubernetes does not support", format!("stay on 1.{}", from.minor))
    } else if to.minor > from.minor + 1 {
        (
            "skips a minor, which is more version skew than Kubernetes allows",
            format!("go to 1.{} first", from.minor + 1),
        )
    } else {
        return;
    };
    out.error(
        VERSION_SKEW,
        to.span,
        format!("going from Kubernetes {from} to {to} {problem}"),
        hint,
    );
}

fn network(cluster: &Cluster, from: &PodDependencies, to: &PodDependencies, out: &mut Outcomes) {
    let ranges = &cluster.network;
    if from.services != to.services {
        let message = format!(
            "the Services' range goes from {} to {}, but the API's and DNS's Services keep their addresses",
            from.services, to.services
        );
        let hint =
            format!("set serviceClusterIPRange to {}; a ServiceCIDR adds a range", from.services);
        out.error(DISRUPTIVE_CHANGE, ranges.service_cidr.span, message, hint);
    }
    let named = |it: &PodDependencies| {
        format!(
            "{} with {} addresses",
            it.cni,
            if it.pods.is_some() { "its own" } else { "the VPC's" }
        )
    };
    if named(from) != named(to) {
        let message = format!(
            "the pod network goes from {} to {}, which cuts off every pod until its machine is replaced",
            named(from),
            named(to)
        );
        let hint = format!(
            "make a new cluster; or apply with `--ignore {DISRUPTIVE_CHANGE}`, and then run \
             `kelson rolling-update cluster --force --cloudonly --yes`"
        );
        out.error(DISRUPTIVE_CHANGE, cluster.cni.span, message, hint);
    } else if let Some((from, to)) = from.pods.zip(to.pods).filter(|(from, to)| !to.contains(from))
    {
        let message = format!(
            "the pods' range goes from {from} to {to}, but each Node keeps its part of the old one"
        );
        let hint = format!("set podCIDR to {from}, or to a range that contains it");
        out.error(DISRUPTIVE_CHANGE, ranges.pod_cidr.span, message, hint);
    }
}

/// Add-ons take up their roles at once, and API servers a new issuer only as they are replaced.
fn issuer(cluster: &Cluster, from: &[String], to: &[String], out: &mut Outcomes) {
    let Some((old, new)) = from.first().zip(to.first()).filter(|(old, new)| old != new) else {
        return;
    };
    let span = cluster.iam.discovery.as_ref().map_or(cluster.name.span, |it| it.bucket.span);
    let keep = format!(
        "in kubeAPIServer, set serviceAccountIssuer to {new} and additionalServiceAccountIssuers to [{old}]"
    );
    if kelson_addons::addons_have_roles(cluster) {
        let message = format!(
            "the add-ons would lose AWS: their roles trust {new}, and until the control-plane nodes are replaced tokens are of {old}"
        );
        let hint = format!(
            "set iam.useServiceAccountExternalPermissions to false and, {keep}; apply and roll that, and then turn the roles on"
        );
        out.error(DISRUPTIVE_CHANGE, span, message, hint);
    } else if !to.contains(old) {
        let message = format!(
            "new control-plane nodes will refuse the tokens that running pods have from {old}"
        );
        out.warn(DISRUPTIVE_CHANGE, span, message, keep);
    }
}
