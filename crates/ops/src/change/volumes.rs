//! The volumes and snapshots that Kubernetes made, which hold the users' data.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PersistentVolume;
use kelson_model::{Found, Owner};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};

use crate::Result;
use crate::cluster::Kubernetes;

pub(super) fn holds_users_data(found: &Found) -> bool {
    found.owner == Owner::Cluster && found.resource.kind().traits().holds_data
}

impl Kubernetes {
    /// The IDs of the volumes and snapshots whose policy is `Delete`.
    pub(super) async fn disposable(&self) -> Result<BTreeSet<String>> {
        // Two objects may name one volume, and then it stays if either says so.
        let (go, stay): (Vec<_>, Vec<_>) =
            self.disks().await?.into_iter().partition(|(_, goes)| *goes);
        let stay: BTreeSet<_> = stay.into_iter().map(|(id, _)| id).collect();
        Ok(go.into_iter().map(|(id, _)| id).filter(|id| !stay.contains(id)).collect())
    }

    /// The ID of each volume and snapshot that an object names, and whether its policy is `Delete`.
    pub(super) async fn disks(&self) -> Result<Vec<(String, bool)>> {
        let volumes = self.list::<PersistentVolume>(ListParams::default(), |_| true).await?;
        let volumes = volumes.into_iter().filter_map(|volume| {
            let spec = volume.spec?;
            let in_tree = spec.aws_elastic_block_store.map(|it| it.volume_id);
            let handle = spec.csi.map(|csi| csi.volume_handle).or(in_tree)?;
            // An in-tree ID may begin with its zone.
            let id = handle.rsplit('/').next()?.to_owned();
            Some((id, spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")))
        });

        let kind = GroupVersionKind::gvk("snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent");
        let contents = Api::<DynamicObject>::all_with(self.client(), &ApiResource::from_gvk(&kind));
        let contents = match contents.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            listed => listed.map_err(self.failed("list the snapshots"))?.items,
        };
        let snapshots = contents.iter().filter_map(|DynamicObject { data, .. }| {
            let id = data["status"]["snapshotHandle"].as_str()?.to_owned();
            Some((id, data["spec"]["deletionPolicy"] == "Delete"))
        });
        Ok(volumes.chain(snapshots).collect())
    }
}
