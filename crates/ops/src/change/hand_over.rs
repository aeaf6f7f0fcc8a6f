//! Gives control-plane nodes the keys through the state, for as short a time as can be.
//!
//! A node's role can read a hand-over, blank it and declare that it lacks the keys, and so can any
//! pod on its host network. It can delete nothing. So the keys are offered once without question,
//! and again only on evidence which that role cannot give.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kelson_model::{Change, KindId, Model, names};
use kelson_protocol::Role;
use kelson_store::HandOver;
use kube::ResourceExt;
use kube::api::ListParams;

use super::Leased;
use crate::cluster::{OpenCluster, has_readers_of_keys, lacking_keys};
use crate::inspect::is_ready;
use crate::review::Review;
use crate::{Event, Result};

/// Sees that each node which takes the keys this way has a hand-over of the present ones, and that
/// there is no other.
pub(super) async fn offer_keys(
    leased: &Leased,
    cluster: &OpenCluster,
    model: &Model,
) -> Result<()> {
    let (writer, revision) = (leased.state()?, cluster.public_keys()?.revision.control_plane);
    let takers = model.configs().filter(|config| config.keys_handed_over());
    let mut new: Vec<_> = takers.map(|config| &config.group).collect();
    for offer in cluster.store.hand_overs().await? {
        match new.iter().position(|group| **group == offer.group && offer.revision == revision) {
            Some(offered) => _ = new.remove(offered),
            None => writer.withdraw(&offer).await?,
        }
    }
    if !new.is_empty() {
        let (keys, lacking) = tokio::try_join!(cluster.keys(), lacking_keys(cluster))?;
        let offers = new.into_iter().map(|group| {
            writer.hand_over(group, revision, lacking.contains(group).then_some(keys))
        });
        try_join_all(offers).await?;
    }
    Ok(())
}

/// Fills the hand-over of a node that has lost the keys, and blanks that of a node which has them.
/// The nodes of the `believed` groups need only say so; any other must be seen not to work.
pub(super) async fn offer_keys_again(
    leased: &Leased,
    cluster: &OpenCluster,
    believed: &[String],
) -> Result<()> {
    // In this order, since a node declares the keys before it blanks them.
    let offers = cluster.store.hand_overs().await?;
    if offers.is_empty() {
        return Ok(());
    }
    let lacking = lacking_keys(cluster).await?;
    for HandOver { group, revision, is_blank } in &offers {
        match (lacking.contains(group), is_blank) {
            (true, true)
                if !believed.contains(group)
                    && let Some(doubt) = doubt(cluster, group).await? =>
            {
                let warning = format!(
                    "{group} is said to lack the keys, and is not given them, since {doubt}"
                );
                leased.emit(Event::Warning(&warning));
            }
            (true, true) => {
                leased.state()?.hand_over(group, *revision, Some(cluster.keys().await?)).await?;
                leased.emit(Event::Happened(&format!("Handed the keys to {group} again")));
            }
            (false, false) => leased.state()?.hand_over(group, *revision, None).await?,
            (true, false) | (false, true) => {}
        }
    }
    Ok(())
}

/// Takes the keys from the control plane's role once the last node that read them there is
/// replaced. If anything else is pending, that is left to the next apply.
pub(super) async fn withdraw_keys(leased: &Leased, cluster: &OpenCluster) -> Result<()> {
    if has_readers_of_keys(cluster).await? {
        return Ok(());
    }
    let Review { plan, refusal, .. } = cluster.review_unchecked(leased).await?;
    let role = names::instance_role(&cluster.spec.name, Role::ControlPlane);
    let is_its_policy = |Change { key, .. }: &Change| {
        matches!(key.kind, KindId::RolePolicy | KindId::ManagedPolicy)
            && key.name.starts_with(&role)
    };
    if refusal.is_none() && plan.changes.iter().all(is_its_policy) {
        leased.execute(&cluster.cloud, &plan, &leased.execution()).await?;
    } else {
        leased.emit(Event::Warning(
            "the control plane's role can read the keys until the manifest is applied again",
        ));
    }
    Ok(())
}

/// Why the running machine of `group` may well have the keys, if it may.
async fn doubt(cluster: &OpenCluster, group: &str) -> Result<Option<&'static str>> {
    let mut machines = cluster.fleet().await?.machines;
    machines.retain(|machine| machine.group == group && !machine.is_ending());
    let is_its = |node: &Node| is_ready(node) && machines.iter().any(|it| it.id == node.name_any());
    let ready = async { cluster.connect().await?.list(ListParams::default(), is_its).await };
    Ok(match ready.await {
        Ok(nodes) => (!nodes.is_empty()).then_some("its Node is ready"),
        Err(_) => Some(
            "the API does not confirm it; reach that with --api-server, or if etcd's data is lost \
             too, restore",
        ),
    })
}
