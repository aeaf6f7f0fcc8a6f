//! Holds a manifest against the releases that the control plane runs.

use kelson_check::codes;
use kelson_manifest::Finding;
use kelson_model::{KindId, Plan};

use super::versions::may_follow;
use crate::Result;
use crate::cluster::{NodeConfigs, OpenCluster};

/// The error to report if `plan` launches machines that are more than one step from the running
/// API servers.
///
/// The check compares the manifest with the release that was last applied, which machines may not
/// have yet.
pub(super) async fn skew(cluster: &OpenCluster, plan: &Plan) -> Result<Option<Finding>> {
    if !plan.changes.iter().any(|it| it.key.kind == KindId::LaunchTemplate && it.found.is_some()) {
        return Ok(None);
    }
    let (spec, mut machines) = (&cluster.spec, cluster.fleet().await?.machines);
    machines.retain(|it| {
        !it.is_ending() && spec.group(&it.group).is_some_and(|it| it.role.serves_api())
    });
    let launched_with = machines.iter().filter_map(|it| Some((&*it.group, it.config?)));
    let configs = NodeConfigs::read(cluster, launched_with).await?;
    let running: Vec<_> = machines.iter().filter_map(|machine| configs.versions(machine)).collect();

    Ok(may_follow(&running, &spec.versions).err().map(|error| {
        let message = format!("the control plane runs another release: {error}");
        Finding::error(codes::VERSION_SKEW, message).at(spec.version.span).hint(error.hint())
    }))
}
