//! The first stage and the last: kelson's state, and the fence that keeps kOps out of its store.

use std::collections::BTreeMap;

use kelson_kops::Layout;
use kelson_kops::adoption::{FENCE_RELEASE, fence, is_fence};
use kelson_store::{Backups, Header, Store};

use super::originals::Originals;
use crate::change::operation::Leased;
use crate::change::publish::{publish_downloads, publish_draft};
use crate::cluster::OpenCluster;
use crate::kops::object;
use crate::review::Review;
use crate::{Error, Event, Result};

/// What is read of kOps' cluster once, before kOps is fenced out.
pub(super) struct Beginning {
    pub(super) review: Review,
    pub(super) originals: Originals,
    /// The Cluster as it was judged.
    pub(super) config: Vec<u8>,
    pub(super) secrets: BTreeMap<&'static str, Vec<u8>>,
}

/// Whether the fence stands in the place of kOps' Cluster, unless there is neither.
pub(super) async fn stands(store: &Store) -> Result<Option<bool>> {
    let config = store.bucket().get(&Layout::around(store.location()).config().key).await?;
    Ok(config.map(|config| is_fence(&config.value)))
}

/// Writes the whole state, and then the fence.
pub(super) async fn begin(
    leased: &Leased,
    cluster: &mut OpenCluster,
    Beginning { mut review, originals, config, secrets }: Beginning,
) -> Result<()> {
    let (writer, layout) = (leased.state()?, Layout::around(cluster.store.location()));
    writer.clear(Backups::Keep).await?;
    // The header is first, since it keeps every other operation away.
    let header: Header = std::mem::take(&mut cluster.state.header);
    writer.record(&mut cluster.state, |it| *it = header).await?;
    writer.keep_originals(&originals).await?;

    review.draft.model = originals.shared(cluster, &review.draft)?;
    let manifest = cluster.manifest_to_store()?;
    Box::pin(publish_draft(leased, cluster, &review, manifest)).await?;
    writer.put_node_configs(review.draft.model.configs()).await?;
    Box::pin(publish_downloads(leased, cluster, &review)).await?;
    for (name, content) in secrets {
        writer.write_secret(name, content.into(), None).await?;
    }
    for etcd in &cluster.spec.etcd {
        let nodes = review.draft.model.roster.control_plane.iter();
        let members = nodes.filter_map(|node| node.etcd.get(&*etcd.name));
        let members = members.map(|it| (it.name.clone(), review.plan.known.fill(&it.volume)));
        writer.inherit_etcd(&etcd.name, members).await?;
    }

    if object(&cluster.store, &layout.config()).await? != config {
        let message = "kOps' Cluster has been changed since it was checked";
        return Err(Error::hinted(message, "run the command again"));
    }
    writer.set_object(&layout.kept_config().key, Some(config.into())).await?;
    writer.set_object(&layout.config().key, Some(fence(&cluster.spec.name).into())).await?;
    leased.emit(Event::Happened("Fenced kOps out"));
    Ok(())
}

/// Stops the verbs of kOps' that have read the Cluster already.
pub(super) async fn raise_release(leased: &Leased, store: &Store) -> Result<()> {
    let version = Layout::around(store.location()).version();
    Ok(leased.state()?.set_object(&version.key, Some(FENCE_RELEASE.into())).await?)
}

pub(super) async fn lift(leased: &Leased, store: &Store, originals: Originals) -> Result<()> {
    let (writer, layout) = (leased.state()?, Layout::around(store.location()));
    let config = object(store, &layout.kept_config()).await?;
    writer.set_object(&layout.version().key, Some(originals.release.into())).await?;
    Ok(writer.set_object(&layout.config().key, Some(config.into())).await?)
}

/// Removes what kelson has written to the folder of a cluster that is not fenced. kOps would
/// refuse to delete a cluster whose folder held any of it.
pub(super) async fn leave(leased: &Leased, store: &Store, backups: Backups) -> Result<()> {
    let writer = leased.state()?;
    writer.set_object(&Layout::around(store.location()).kept_config().key, None).await?;
    Ok(writer.clear(backups).await.map(drop)?)
}
