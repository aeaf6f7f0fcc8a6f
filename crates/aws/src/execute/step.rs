//! Carries out one step, even if an answer is lost on the way.
//!
//! A write that got no answer may have taken effect, and sending it again could make a second VPC,
//! or be refused because of the first. So the step does in small what a killed run does: it looks
//! at what is there, and goes on from that.

use std::cell::RefCell;
use std::time::Duration;

use kelson_model::{Attrs, Found, Key, Known, Operation, Owner, Plan, Resource, Step, Unresolved};
use tokio_util::sync::CancellationToken;

use super::{Event, Failure, Options, Progress};
use crate::call::{Cx, Purpose};
use crate::cloud::Cloud;
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::observe::Scan;

/// How long a write may take to show in a listing.
pub(super) const STALENESS: Duration = Duration::from_secs(5);
/// How often a step is taken up again.
const RESUMPTIONS: usize = 6;

/// What a step asks of the drivers. The simulation has its own.
pub(super) trait Drivers {
    async fn run(&self, cx: &Cx<'_>, operation: Operation<'_>) -> Result<Option<Attrs>>;
    /// What `cluster` has now of the kind of `wanted`.
    async fn list(
        &self,
        cx: &Cx<'_>,
        cluster: &str,
        key: &Key,
        wanted: &Resource,
    ) -> Result<Vec<Found>>;
    async fn holders(&self, cx: &Cx<'_>, found: &Found) -> Result<Vec<String>>;
}

pub(super) struct Aws;

impl Drivers for Aws {
    async fn run(&self, cx: &Cx<'_>, operation: Operation<'_>) -> Result<Option<Attrs>> {
        let resource = match operation {
            Operation::Create(wanted) => &wanted.resource,
            Operation::Update(found, _) | Operation::Delete(found) => &found.resource,
        };
        driver(resource).run(cx, operation).await
    }

    async fn list(
        &self,
        cx: &Cx<'_>,
        cluster: &str,
        key: &Key,
        wanted: &Resource,
    ) -> Result<Vec<Found>> {
        driver(wanted).list(&Scan::for_one(cx.clone(), cluster, key, wanted)).await
    }

    async fn holders(&self, cx: &Cx<'_>, found: &Found) -> Result<Vec<String>> {
        driver(&found.resource).holders(cx, found).await
    }
}

pub(super) struct Run<'a, D> {
    pub(super) cloud: &'a Cloud,
    pub(super) drivers: &'a D,
    pub(super) plan: &'a Plan,
    pub(super) options: &'a Options,
    pub(super) report: &'a dyn Fn(Event),
    pub(super) known: RefCell<Known>,
}

impl<D: Drivers> Run<'_, D> {
    pub(super) async fn perform(
        &self,
        step: &Step<'_>,
        cancel: CancellationToken,
    ) -> Result<(), Failure> {
        let (key, action) = (step.key, step.operation.action());
        let report = |progress| (self.report)(Event { key: key.clone(), action, progress });
        let purpose = match step.operation {
            Operation::Create(wanted) | Operation::Update(_, wanted) => {
                Purpose::Build { existing: wanted.resource.references().into_iter().collect() }
            }
            Operation::Delete(_) => Purpose::Delete { patience: self.options.patience },
        };
        let waiting = &|why| report(Progress::Waiting(why));
        let cx = Cx { purpose, cancel, waiting, ..Cx::reading(self.cloud) };

        report(Progress::Started);
        match self.resolve_and_run(&cx, key, step.operation).await {
            Ok(attrs) => {
                if let Some(attrs) = attrs {
                    self.known.borrow_mut().insert(key.clone(), attrs);
                }
                report(Progress::Done);
                Ok(())
            }
            Err(error) => {
                let holders = self.holders(step.operation, &error).await;
                report(Progress::Failed);
                Err(Failure { key: key.clone(), action, error, holders })
            }
        }
    }

    async fn resolve_and_run(
        &self,
        cx: &Cx<'_>,
        key: &Key,
        operation: Operation<'_>,
    ) -> Result<Option<Attrs>> {
        let resolved;
        let mut operation = operation;
        if let Operation::Create(wanted) | Operation::Update(_, wanted) = &mut operation {
            resolved = wanted.filled(&self.known.borrow());
            Unresolved::refuse("it", &(&resolved.resource, &resolved.tags))?;
            *wanted = &resolved;
        }
        let mut outcome = self.drivers.run(cx, operation).await;
        if outcome.as_ref().is_err_and(Error::is_unanswered) {
            // From here on, any refusal may be owed to the call in doubt, and a look that missed it.
            for _ in 0..RESUMPTIONS {
                match &outcome {
                    Err(error) if !error.is_denied() => {
                        cx.pause(STALENESS, error.to_string()).await?;
                    }
                    _ => break,
                }
                outcome = self.resume(cx, key, operation).await;
            }
        }
        outcome
    }

    /// Does what is left to do of `operation`.
    async fn resume(
        &self,
        cx: &Cx<'_>,
        key: &Key,
        operation: Operation<'_>,
    ) -> Result<Option<Attrs>> {
        let (Operation::Create(wanted) | Operation::Update(_, wanted)) = operation else {
            return self.drivers.run(cx, operation).await;
        };
        let reading = Cx { purpose: Purpose::Read, ..cx.clone() };
        let listed = self.drivers.list(&reading, &self.plan.cluster, key, &wanted.resource).await?;
        let found = listed.into_iter().find(|found| {
            matches!(found.owner, Owner::Kelson | Owner::Parent)
                && found.is(key, &wanted.resource)
                && !self.is_doomed(found)
        });
        let Some(found) = found else { return self.drivers.run(cx, operation).await };
        let mut wanted = wanted.clone();
        wanted.resource.accept(&found.resource);
        self.drivers.run(cx, Operation::Update(&found, &wanted)).await?;
        Ok(Some(found.attrs))
    }

    /// Whether the plan deletes it: a twin, or a predecessor that is still listed.
    fn is_doomed(&self, found: &Found) -> bool {
        let mut deletes = self.plan.changes.iter().filter(|change| change.action.deletes());
        deletes.any(|change| change.found.as_ref() == Some(found))
    }

    async fn holders(&self, operation: Operation<'_>, error: &Error) -> Vec<String> {
        match operation {
            // This only explains a failure, so its own failure changes nothing.
            Operation::Delete(found) if error.is_in_use() => {
                self.drivers.holders(&Cx::reading(self.cloud), found).await.unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }
}
