//! The ConfigMaps in which the cluster remembers each add-on's [`Status`].

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kelson_protocol::addon::{STATUS_KEY, STATUS_LABEL, STATUS_NAMESPACE, Status};
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams};
use serde_json::json;

use super::objects::MANAGER;

pub(super) struct StatusRecords(Api<ConfigMap>);

impl StatusRecords {
    pub(super) fn new(client: kube::Client) -> Self {
        Self(Api::namespaced(client, STATUS_NAMESPACE))
    }

    /// Every status, by the add-on's name. One that was damaged counts as not yet installed.
    pub(super) async fn list(&self) -> Result<BTreeMap<String, Status>> {
        let all = self.0.list(&ListParams::default().labels(STATUS_LABEL)).await;
        let read =
            all.context("cannot list the add-ons' statuses")?.into_iter().filter_map(|map| {
                let status =
                    map.data.and_then(|data| serde_json::from_str(data.get(STATUS_KEY)?).ok());
                Some((map.metadata.labels?.remove(STATUS_LABEL)?, status.unwrap_or_default()))
            });
        Ok(read.collect())
    }

    pub(super) async fn write(&self, addon: &str, status: &Status) -> Result<()> {
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name(addon), "labels": {STATUS_LABEL: addon}},
            "data": {STATUS_KEY: serde_json::to_string(status)?},
        });
        let written = self
            .0
            .patch(&name(addon), &PatchParams::apply(MANAGER).force(), &Patch::Apply(map))
            .await;
        written.map(drop).context("cannot record its status")
    }

    pub(super) async fn forget(&self, addon: &str) -> Result<()> {
        let deleted = self.0.delete_opt(&name(addon), &DeleteParams::default()).await;
        deleted.map(drop).context("cannot delete its status")
    }
}

fn name(addon: &str) -> String {
    format!("kelson-addon-{addon}")
}
