//! Waits until the control plane can do without the bootstrap machine.

use std::time::Duration;

use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::readiness::Goal;
use super::validate::{Validation, WaitOptions, validate};
use crate::cluster::{KeyCustody, Kubernetes, OpenCluster};
use crate::{Error, Result, Session};

const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StillNeeded {
    #[error("the bootstrap machine is still needed: {0}")]
    Unhealthy(String),
    #[error("the bootstrap machine is still needed: the keys have not reached {groups}")]
    Undelivered { groups: String, outdated: bool },
}

impl From<StillNeeded> for Error {
    fn from(error: StillNeeded) -> Self {
        let hint = if matches!(error, StillNeeded::Undelivered { outdated: true, .. }) {
            "their successors get the keys: run `kelson rolling-update cluster --yes`, and then \
             `kelson destroy bootstrap`"
        } else {
            "`kelson wait-for bootstrap-complete` waits for that, and `kelson diagnose` says what \
             holds it up"
        };
        Self::hinted(error, hint)
    }
}

/// Waits until the control plane is healthy and each of its nodes holds the keys.
pub async fn await_bootstrap(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    timeout: Duration,
) -> Result<Validation> {
    let began = Instant::now();
    let waiting =
        WaitOptions { goal: Goal::ControlPlane, wait: timeout, interval: INTERVAL, count: 1 };
    let validation = validate(session, cluster, kubernetes, waiting).await?;
    while validation.health.is_ready() {
        let KeyCustody { lacking, .. } = KeyCustody::of(cluster).await?;
        if lacking.is_empty() {
            break;
        }
        let machines = cluster.fleet().await?.machines;
        let outdated = machines.iter().any(|it| it.outdated && lacking.contains(&it.group));
        if outdated || began.elapsed() >= timeout {
            return Err(
                StillNeeded::Undelivered { groups: lacking.iter().join(", "), outdated }.into()
            );
        }
        sleep(INTERVAL).await;
    }
    Ok(validation)
}
