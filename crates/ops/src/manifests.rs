//! Stored manifests: listing them, changing one, and removing the machines of a deleted group.

use futures::{StreamExt, TryStreamExt, stream};
use kelson_aws::Options;
use kelson_manifest::Cluster;
use kelson_model::{Action, Change, KindId, names};
use kelson_protocol::Role;
use kelson_store::{Bucket, State, Store, StoreUrl};

use crate::apply::execute;
use crate::review::region_change;
use crate::roll::Removal;
use crate::{Error, Result, Review, Session, Subject};

/// Each cluster's store and manifest, by name.
pub async fn stored_manifests(bucket: &Bucket, url: &StoreUrl) -> Result<Vec<(Store, String)>> {
    const AT_ONCE: usize = 16;
    let read = async |name: String| {
        let store = Store::within(bucket.clone(), url, &name);
        Ok::<_, Error>(store.manifest().await?.map(|manifest| (store, manifest.value)))
    };
    let folders = stream::iter(bucket.folders(&url.key("")).await?);
    let found: Vec<_> = folders.map(read).buffered(AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// Stores `text` in place of the manifest in `state`, unless that has changed since. `cluster` is
/// what the text describes, if it is complete.
pub async fn store_manifest(
    session: &Session,
    store: &Store,
    state: &State,
    text: &str,
    cluster: Option<&Cluster>,
) -> Result<()> {
    match &state.manifest {
        Some(stored) if stored.value == text => return Ok(()),
        // kOps refuses to delete a cluster whose folder holds anything of another's.
        None if store.has_kops_state().await? => {
            return Err(Error::ManagedByKops(store.location().cluster.clone()));
        }
        _ => {}
    }
    cluster.and_then(|cluster| region_change(state, cluster)).map_or(Ok(()), Err)?;
    let from = state.manifest.as_ref().map(|stored| &stored.etag);
    session
        .locked(store, "edit", async |_| Ok(store.write_manifest(text, from).await.map(drop)?))
        .await
}

/// Drains `groups`, which `subject` no longer has, and deletes their Auto Scaling groups and launch
/// templates. It makes none of the other changes that may be pending.
///
/// Under Terraform it drains them, and then fails with [`Error::ManagedByTerraform`].
pub async fn remove_groups(
    session: &Session,
    subject: &Subject,
    groups: &[(String, Role)],
    removal: &Removal,
) -> Result<()> {
    let work = async |session: &Session| {
        let Review { mut plan, refusal, .. } = subject.review_unchecked(session).await?;
        if matches!(refusal, None | Some(Error::ManagedByTerraform(_))) {
            let nodes = groups.iter().filter(|(_, role)| role.is_node());
            let nodes: Vec<_> = nodes.map(|(name, _)| name.clone()).collect();
            removal.empty(session, subject, &nodes, false).await?;
        }
        refusal.map_or(Ok(()), Err)?;

        let cluster = &subject.cluster.name;
        plan.changes.retain(|Change { key, action, .. }| {
            *action == Action::Delete
                && matches!(key.kind, KindId::AutoscalingGroup | KindId::LaunchTemplate)
                && groups
                    .iter()
                    .any(|(name, role)| key.name == names::scaling_group(cluster, name, *role))
        });
        let options = Options { cancel: session.cancel().child_token(), ..Options::default() };
        execute(session, &subject.cloud, &plan, &options).await.map(drop)
    };
    session.locked(&subject.store, "delete instancegroup", work).await
}
