//! Empties the groups that the manifest no longer has, before their machines are terminated.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use kelson_aws::Machine;
use kelson_model::{Action, Found, KindId, Plan};
use kelson_protocol::{Role, tags};

use super::crew::{drain, settle};
use super::{Error, Options};
use crate::{Endpoint, Event, Kubernetes, Result, Session, Subject};

/// At most one in so many of the machines is drained at once.
const SHARE: usize = 10;

/// How the machines of a removed group leave.
#[derive(Clone, Debug, Default)]
pub struct Removal {
    /// Where the API is reached, if not at its own address.
    pub api: Option<Endpoint>,
    /// Whether they are terminated undrained.
    pub cloud_only: bool,
    /// The patience of the drains.
    pub options: Options,
}

/// The groups of Nodes that `plan` deletes.
pub(crate) fn doomed_groups(plan: &Plan) -> Vec<String> {
    let deleted = plan.changes.iter().filter(|change| change.action == Action::Delete);
    deleted.filter_map(|change| nodes_group(change.found.as_ref()?).cloned()).collect()
}

/// The instance group of an Auto Scaling group of Nodes. Members have a way out of their own.
pub(crate) fn nodes_group(found: &Found) -> Option<&String> {
    let has_role = |role| found.tags.contains_key(&tags::role(role));
    let is_of_nodes = found.resource.kind() == KindId::AutoscalingGroup
        && (has_role(Role::Node) || has_role(Role::ApiServer));
    found.tags.get(tags::INSTANCE_GROUP).filter(|_| is_of_nodes)
}

impl Removal {
    /// Drains the Nodes of `groups`, and terminates the machines that would outlive them. With
    /// `await_others`, the rest of the cluster has to be ready for their pods first.
    pub(crate) async fn empty(
        &self,
        session: &Session,
        subject: &Subject,
        groups: &[String],
        await_others: bool,
    ) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let mut machines = machines_of(subject, groups).await?;
        if !self.cloud_only && has_booted(subject, &machines).await? {
            let kubernetes = self.connect(subject).await?;
            if await_others {
                // Pods without a place are for their budgets to object to.
                let lenient = Options { fail_on_validate_error: false, ..self.options.clone() };
                settle(session, subject, &kubernetes, &lenient, 0).await?;
            }
            // An autoscaler may answer the evictions with more machines of these same groups.
            let mut drained = BTreeSet::new();
            loop {
                machines = machines_of(subject, groups).await?;
                let next: Vec<_> =
                    machines.iter().filter(|machine| drained.insert(machine.id.clone())).collect();
                if next.is_empty() {
                    break;
                }
                self.drain_all(session, &kubernetes, &next).await?;
            }
        }
        for Machine { id, group, .. } in machines.iter().filter(|machine| machine.detached) {
            session.proceed()?;
            subject.cloud.terminate_loose(id).await?;
            session.emit(Event::Happened(&format!("Terminated {id} ({group})")));
        }
        Ok(())
    }

    async fn drain_all(
        &self,
        session: &Session,
        kubernetes: &Kubernetes,
        machines: &[&Machine],
    ) -> Result<()> {
        // All at once, so that no pod moves from one of them to the next.
        try_join_all(machines.iter().map(|machine| kubernetes.cordon(&machine.id))).await?;
        for batch in machines.chunks(machines.len().div_ceil(SHARE)) {
            let drains =
                batch.iter().map(|it| drain(session, kubernetes, &self.options, &it.id, &it.group));
            join_all(drains).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    async fn connect(&self, subject: &Subject) -> Result<Kubernetes> {
        let endpoint = match &self.api {
            Some(endpoint) => endpoint.clone(),
            None => subject.endpoint(false).await?,
        };
        let kubernetes = Kubernetes::as_admin(&endpoint, subject.keys()?).await?;
        kubernetes.version().await.map_err(|silence| Error::Silent(silence.into()))?;
        Ok(kubernetes)
    }
}

async fn machines_of(subject: &Subject, groups: &[String]) -> Result<Vec<Machine>> {
    let mut machines = subject.cloud.fleet(&subject.cluster.name).await?.machines;
    machines.retain(|machine| groups.contains(&machine.group) && !machine.is_ending());
    Ok(machines)
}

/// Machines that have never reported run no pod, so a cluster that never came up needs no API.
async fn has_booted(subject: &Subject, machines: &[Machine]) -> Result<bool> {
    for machine in machines {
        if subject.store.report(&machine.id).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
