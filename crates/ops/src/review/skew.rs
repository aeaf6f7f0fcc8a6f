//! Holds a manifest against the releases that the control plane runs.

use kelson_aws::Fleet;
use kelson_check::codes;
use kelson_manifest::Finding;
use kelson_model::{KindId, Plan};
use kelson_protocol::assets::Versions;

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
    let (spec, running) =
        (&cluster.spec, running_versions(cluster, &cluster.fleet().await?).await?);
    Ok(may_follow(&running, &spec.versions).err().map(|error| {
        let message = format!("the control plane runs another release: {error}");
        Finding::error(codes::VERSION_SKEW, message).at(spec.version.span).hint(error.hint())
    }))
}

/// The releases that the API servers run, and those that they ran before a pause.
pub(crate) async fn running_versions(
    cluster: &OpenCluster,
    fleet: &Fleet,
) -> Result<Vec<Versions>> {
    let servers = fleet.machines.iter().filter(|it| {
        !it.is_ending() && cluster.spec.group(&it.group).is_some_and(|it| it.role.serves_api())
    });
    let launched_with = servers.clone().filter_map(|it| Some((&*it.group, it.config?)));
    let configs = NodeConfigs::read(cluster, launched_with).await?;
    let before = cluster.state.header.pause.iter().flat_map(|pause| pause.versions.clone());
    let mut all: Vec<_> = before.chain(servers.filter_map(|it| configs.versions(it))).collect();
    all.dedup();
    Ok(all)
}
