//! `adopt --addon`: has one of kelson's add-ons take the place of kOps', while its pods run on.
//!
//! A workload's selector cannot be changed, so kOps' workloads are deleted without their pods.
//! Those of kelson's take over the pods that they select, and replace them as in any update.

use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kelson_addons::LateValues;
use kelson_kops::adoption::{UNMANAGED, cilium_mismatch, counterpart};
use kelson_model::kinds::Object;
use kelson_protocol::addon::{Document, State, Status};
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::objects::{Installed, SYSTEM, named};
use crate::change::converge::{ConvergeOptions, converge};
use crate::change::edit::Edit;
use crate::change::operation::{Leased, Operation};
use crate::change::roll::{RollOptions, await_ready};
use crate::change::waiting::{expect, until};
use crate::cluster::{Claim, Kubernetes, OpenCluster, StoredManifest};
use crate::error::RUN_AGAIN;
use crate::inspect::addon_status;
use crate::{Error, Event, Result, Session};

/// The owner of the fields that kOps has applied.
const KOPS: &str = "kops";
/// The label of each of kOps' objects. It holds the add-on's name.
const KOPS_LABEL: &str = "addon.kops.k8s.io/name";
const WORKLOADS: [&str; 2] = ["DaemonSet", "Deployment"];
/// The kinds that stay even if kelson's add-on lacks them, since they hold what no manifest has.
const KEPT: [&str; 4] = ["CustomResourceDefinition", "Namespace", "Secret", "StorageClass"];
/// How long pods are left without a workload to replace them.
const PATIENCE: Duration = Duration::from_mins(5);

pub struct ConvertAddon {
    pub cluster: OpenCluster,
    pub name: String,
    pub roll: RollOptions,
}

pub struct Conversion {
    theirs: Installed,
    ours: Document,
}

impl Conversion {
    /// The kind and the name of each of kOps' objects.
    pub fn objects(&self) -> impl Iterator<Item = (&str, &str)> {
        self.theirs.objects.iter().map(|it| (text(it, "/kind"), text(it, "/metadata/name")))
    }

    fn workloads(&self) -> impl Iterator<Item = &Value> {
        self.theirs.objects.iter().filter(|it| WORKLOADS.contains(&text(it, "/kind")))
    }
}

impl Operation for ConvertAddon {
    type Preview = Conversion;
    type Outcome = ();
    const NAME: &'static str = "adopt --addon";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<Conversion> {
        let Self { cluster, name, .. } = self;
        cluster.unless_paused()?;
        let (kubernetes, unmanaged) = (cluster.connect().await?, &cluster.spec.addons.unmanaged);
        let left = || {
            format!("the add-ons that kelson does not manage are {}", unmanaged.iter().join(", "))
        };
        let all = kelson_addons::select(&cluster.spec);
        let ours = all.iter().find(|addon| addon.name() == name);
        let ours = ours
            .ok_or_else(|| Error::hinted(format!("the cluster has no add-on {name:?}"), left()))?;
        let start = counterpart(name).ok_or_else(|| {
            let message = format!("kelson's {name} cannot take over the objects of kOps'");
            Error::hinted(message, "it keeps running with its rights, and is yours to upgrade")
        })?;
        let theirs = match Installed::read(&cluster.store, start).await? {
            Some(it) if unmanaged.contains(name) || kubernetes.has_mark(&it.addon).await? => it,
            _ => return Err(Error::hinted(format!("the cluster has no {name} of kOps'"), left())),
        };
        let conversion = Conversion { theirs, ours: ours.document(&LateValues::default()) };
        if name == "cilium" && unmanaged.contains(name) {
            kubernetes.vet_cilium(&conversion.ours).await?;
        }
        let own = cluster.store.location().addon(name);
        let mut review = cluster.review_unchecked(session).await?;
        review.passed()?;
        match review
            .plan
            .changes
            .iter()
            .find(|it| it.after::<Object>().is_none_or(|it| it.key != own))
        {
            Some(other) => Err(Error::hinted(
                format!("the plan has changes to {}, which this would apply unseen", other.key),
                "run `kelson apply --yes` first",
            )),
            None => Ok(conversion),
        }
    }

    async fn carry_out(&mut self, leased: &Leased, conversion: Conversion) -> Result<()> {
        let kubernetes = self.cluster.connect().await?;
        let (name, Installed { addon, .. }) = (self.name.clone(), &conversion.theirs);
        if addon_status(&kubernetes, &name).await?.state != State::Installed {
            let installed = async {
                kubernetes.make_way(leased, &conversion).await?;
                Box::pin(self.install(leased, &kubernetes)).await
            };
            if let Err(error) = installed.await {
                kubernetes.put_workloads_back(&conversion).await?;
                return Err(error);
            }
        }
        let status = addon_status(&kubernetes, &name).await?;
        let (what, patience) = (format!("the pods of {name}"), self.roll.validation_timeout);
        if !until(leased, &what, patience, async || kubernetes.has_rolled_out(&status).await)
            .await?
        {
            return Err(Error::hinted(
                format!("the new pods of {name} are not available, so kOps' stay"),
                "if they wait for the host's ports, delete kOps' ReplicaSet; then run this again",
            ));
        }
        kubernetes.tidy(&conversion, &status).await?;
        await_ready(leased, &self.cluster, &kubernetes, &self.roll, 0).await?;
        kubernetes.remove_mark(addon).await
    }
}

impl ConvertAddon {
    /// Takes the add-on off the manifest's list, and waits for the leader to install it.
    async fn install(&mut self, leased: &Leased, kubernetes: &Kubernetes) -> Result<()> {
        let Self { cluster, name, .. } = self;
        if cluster.spec.addons.unmanaged.contains(name) {
            let OpenCluster { opener, store, state, spec, .. } = &*cluster;
            let stored = StoredManifest::new(opener, store.clone(), state.clone())?;
            let mut document = stored.cluster()?.clone();
            let edited = match spec.addons.unmanaged.iter().filter(|it| *it != name).join(",") {
                none if none.is_empty() => document.unset(UNMANAGED),
                others => document.set(&format!("{UNMANAGED}={others}")),
            };
            edited.map_err(Error::other)?;
            Edit::put(stored, document).within(leased).await?;
            leased.emit(Event::Happened(&format!(
                "Took {name} out of kelson/unmanaged-addons. If you keep the manifest in a file, change that too."
            )));
            cluster.reopen().await?;
        }
        let review = cluster.review_unchecked(leased).await?;
        Box::pin(converge(leased, cluster, review, None, &ConvergeOptions::default())).await?;
        let state = async || Ok::<_, Error>(addon_status(kubernetes, name).await?.state);
        let is_installed = async || Ok(state().await? == State::Installed);
        if until(leased, &format!("{name} to be installed"), PATIENCE, is_installed).await? {
            return Ok(());
        }
        Err(Error::hinted(format!("add-on {name} {}; kOps' runs on", state().await?), RUN_AGAIN))
    }
}

impl Kubernetes {
    async fn live(&self, object: &Value) -> Result<Option<DynamicObject>> {
        let Some(handle) = self.handle(object).await? else { return Ok(None) };
        handle.get().await
    }

    async fn vet_cilium(&self, ours: &Document) -> Result<()> {
        let agents = self.live(&named("apps/v1", "DaemonSet", "cilium")).await?;
        let config = self.live(&named("v1", "ConfigMap", "cilium-config")).await?;
        let Some(((agents, config), release)) = agents.zip(config).zip(ours.release.as_ref())
        else {
            return Ok(());
        };
        let image = text(&agents.data, "/spec/template/spec/containers/0/image");
        let config = serde_json::from_value(config.data["data"].clone()).unwrap_or_default();
        cilium_mismatch(image, &config, release).map_or(Ok(()), |why| {
            let hint = "make networking.cilium say what runs, and change it after the conversion";
            Err(Error::hinted(format!("Cilium could drop traffic: {why}"), hint))
        })
    }

    /// Deletes kOps' workloads without their pods, and lets Helm take the other objects.
    async fn make_way(
        &self,
        leased: &Leased,
        Conversion { theirs, ours }: &Conversion,
    ) -> Result<()> {
        let helms = json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {
                "meta.helm.sh/release-name": ours.name,
                "meta.helm.sh/release-namespace": ours.namespace,
            },
        }});
        for object in &theirs.objects {
            let Some(handle) = self.handle(object).await? else { continue };
            let is_there = async || {
                Ok::<_, Error>(
                    handle.get().await?.is_some_and(|it| it.labels().contains_key(KOPS_LABEL)),
                )
            };
            if !is_there().await? {
                continue;
            }
            if WORKLOADS.contains(&text(object, "/kind")) {
                handle.delete(&DeleteParams::orphan()).await?;
                expect(leased, "kOps' workloads to go", PATIENCE, async || Ok(!is_there().await?))
                    .await?;
            } else if ours.release.is_some() {
                handle.patch(&helms).await?;
            }
        }
        Ok(())
    }

    async fn put_workloads_back(&self, conversion: &Conversion) -> Result<()> {
        for workload in conversion.workloads() {
            if let Some(handle) = self.handle(workload).await?
                && handle.get().await?.is_none()
            {
                handle.apply(KOPS, workload).await?;
            }
        }
        Ok(())
    }

    /// Whether each of an add-on's Deployments serves, and with its own pods alone.
    async fn has_rolled_out(&self, status: &Status) -> Result<bool> {
        let is_its = |it: &Deployment| {
            status.objects.iter().chain(status.released.iter().flatten()).any(|id| {
                id.kind == "Deployment"
                    && id.name == it.name_any()
                    && it.namespace().as_ref() == Some(&id.namespace)
            })
        };
        Ok(self.list(ListParams::default(), is_its).await?.into_iter().all(|it| {
            let is_wanted = it.spec.and_then(|spec| spec.replicas) != Some(0);
            let now = it.status.unwrap_or_default();
            now.replicas == now.updated_replicas && (now.available_replicas > Some(0) || !is_wanted)
        }))
    }

    /// Removes what only kOps' add-on had: fields, objects, and pods that no workload has taken.
    async fn tidy(&self, conversion: &Conversion, status: &Status) -> Result<()> {
        let ours = status.objects.iter().chain(status.released.iter().flatten()).collect_vec();
        for object in &conversion.theirs.objects {
            let Some(handle) = self.handle(object).await? else { continue };
            let Some(live) = handle.get().await? else { continue };
            let (kind, name) = (text(object, "/kind"), live.name_any());
            let is_at = |namespace: &str| live.namespace().is_none_or(|it| it == namespace);
            if ours.iter().any(|id| id.kind == kind && id.name == name && is_at(&id.namespace)) {
                let nothing = json!({"apiVersion": object["apiVersion"], "kind": kind, "metadata": {"name": name}});
                handle.apply(KOPS, &nothing).await?;
            } else if !KEPT.contains(&kind) {
                handle.delete(&DeleteParams::background()).await?;
            }
        }
        for workload in conversion.workloads() {
            self.delete_all(&self.orphans_of(workload).await?).await?;
        }
        Ok(())
    }

    /// The ReplicaSets or pods that one of kOps' workloads has left, and that none of its kind selects.
    async fn orphans_of(&self, workload: &Value) -> Result<Vec<Value>> {
        let selector = |it: LabelSelector| Selector::try_from(it).map_err(Error::other);
        let former =
            serde_json::from_value(workload["spec"]["selector"].clone()).map_err(Error::other)?;
        let namespace = workload["metadata"]["namespace"].as_str().unwrap_or(SYSTEM);
        let all = || ListParams::default().fields(&format!("metadata.namespace={namespace}"));
        let former = all().labels_from(&selector(former)?);
        let (left, present, (version, kind)): (Vec<_>, Vec<_>, _) =
            if workload["kind"] == "Deployment" {
                let sets = self.list::<ReplicaSet>(former, |_| true).await?.into_iter();
                let present = self.list::<Deployment>(all(), |_| true).await?.into_iter();
                let present = present.filter_map(|it| Some(it.spec?.selector));
                (sets.map(|it| it.metadata).collect(), present.collect(), ("apps/v1", "ReplicaSet"))
            } else {
                let pods = self.list::<Pod>(former, |_| true).await?.into_iter();
                let present = self.list::<DaemonSet>(all(), |_| true).await?.into_iter();
                let present = present.filter_map(|it| Some(it.spec?.selector));
                (pods.map(|it| it.metadata).collect(), present.collect(), ("v1", "Pod"))
            };
        let present: Vec<_> = present.into_iter().map(selector).try_collect()?;
        let orphans = left.into_iter().filter(|it| {
            let labels = it.labels.clone().unwrap_or_default();
            it.owner_references.iter().flatten().next().is_none()
                && !present.iter().any(|selector| selector.matches(&labels))
        });
        Ok(orphans.map(|it| json!({"apiVersion": version, "kind": kind, "metadata": it})).collect())
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
