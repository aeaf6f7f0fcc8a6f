//! Brings one add-on from what its status says to what its document says.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use kelson_protocol::addon::{Document, Release, State, Status};

use super::helm::Helm;
use super::objects::{self, Objects};
use super::records::StatusRecords;
use super::schedule::Task;

/// A cause longer than this is cut, so that a chart's noise fits a line of `validate`.
const LONGEST_CAUSE: usize = 1000;

pub(super) struct AddonInstaller<'a> {
    pub(super) records: StatusRecords,
    pub(super) objects: Objects,
    pub(super) helm: Helm<'a>,
}

impl AddonInstaller<'_> {
    pub(super) async fn carry_out(&self, task: &Task) -> Result<()> {
        let (name, mut status) = (&task.name, task.status.clone());
        let digest = task.wanted.as_ref().map(|wanted| wanted.digest.clone()).unwrap_or_default();
        if status.digest != digest {
            status = Status { digest, state: State::Installing, ..status };
        }

        let outcome = match task.wanted.as_ref().map(|wanted| &wanted.document) {
            Some(Ok(document)) => self.install(document, &mut status).await,
            Some(Err(unreadable)) => Err(anyhow!("{unreadable}")),
            None => match self.remove(name, &status).await {
                Ok(()) => return self.records.forget(name).await,
                Err(error) => Err(error.context("cannot remove it")),
            },
        };
        status.state = match &outcome {
            Ok(()) => State::Installed,
            Err(error) => State::Failed(format!("{error:#}").chars().take(LONGEST_CAUSE).collect()),
        };
        let recorded = self.records.write(name, &status).await;
        outcome.and(recorded)
    }

    async fn install(&self, document: &Document, status: &mut Status) -> Result<()> {
        let Document { name, namespace, release, .. } = document;
        let release_namespace = release.as_ref().map(|_| namespace.clone());
        let left = status
            .release_namespace
            .as_ref()
            .filter(|old| Some(*old) != release_namespace.as_ref());
        if let Some(old) = left {
            self.helm.uninstall(name, old).await?;
        }

        let overlays = release.as_ref().map_or(&[][..], |release| &release.patches);
        let patched = objects::identify(overlays, namespace)?;
        let listed = objects::identify(&document.objects, namespace)?;
        status.release_namespace = release_namespace;
        status.patched.extend(patched.iter().cloned());
        status.objects.extend(listed.iter().cloned());
        self.records.write(name, status).await?;

        if let Some(release) = release {
            self.release(document, release).await?;
        }
        for id in status.patched.difference(&patched) {
            self.objects.unpatch(id).await?;
        }
        status.patched = patched;

        self.objects.apply_all(name, namespace, &document.objects).await?;
        self.objects.prune(name, &status.objects, &listed).await?;
        status.objects = listed;
        Ok(())
    }

    async fn release(&self, document: &Document, release: &Release) -> Result<()> {
        let Document { name, namespace, .. } = document;
        let chart = self.helm.fetch(&release.chart).await?;
        // Helm would create these, but never upgrade them.
        self.objects.apply_all(name, namespace, &chart.definitions().await?).await?;
        chart.upgrade(name, namespace, &release.values).await?;
        for patch in &release.patches {
            self.objects.patch(namespace, patch).await?;
        }
        Ok(())
    }

    async fn remove(&self, name: &str, status: &Status) -> Result<()> {
        // A leader that dies here must not leave it looking installed, in case it is wanted again.
        self.records.write(name, status).await?;
        self.objects.prune(name, &status.objects, &BTreeSet::new()).await?;
        match &status.release_namespace {
            Some(namespace) => self.helm.uninstall(name, namespace).await,
            None => Ok(()),
        }
    }
}
