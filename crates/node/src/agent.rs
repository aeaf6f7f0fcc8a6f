//! The agent's life: learn who it is, run the boot steps, then keep the machine current.
//!
//! It does all of this at every start. Each step leaves alone what is already right, so a reboot,
//! a crash and a first boot are one case.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use kelson_protocol::join::{Configuration, route};
use kelson_protocol::report::Outcome;
use kelson_protocol::steps::StepId;
use kelson_protocol::user_data::{self, Seed};
use kelson_protocol::{NodeConfig, Report, Role, Sha256};
use kelson_store::Store;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::join::client::Members;
use crate::machine::{Machine, Source};
use crate::member::pod_limits::PodLimits;
use crate::member::{Keyholder, certificates, leader};
use crate::origin::Origin;
use crate::report::Reporter;
use crate::{bootstrap, etcd, metrics, reconnect};

/// Runs until the process is stopped.
pub(crate) async fn run() -> Result<()> {
    let reporter = Reporter::default();
    reporter.record(StepId::FetchAgent, Outcome::Done);
    let origin = reporter.persist(StepId::ReadConfig, Origin::read).await;
    let contact = Contact::new(&origin)?;

    let reports =
        reporter.publish(&origin.identity.instance.id, &origin.seed.group, async |report| {
            contact.report(report).await
        });
    let life = async {
        let config = reporter.persist(StepId::ReadConfig, async || contact.config(&origin).await);
        let config = config.await;
        if let (Contact::State(store), Role::Bootstrap) = (&contact, config.role) {
            reporter.record(StepId::ReadConfig, Outcome::Done);
            return bootstrap::deliver(&origin, store, &reporter).await;
        }
        let source = Box::pin(contact.source(&origin, &config, &reporter)).await;
        let machine = Machine { origin: &origin, config, source };
        tokio::join!(machine.follow_members(), beside_boot(&machine), async {
            boot(&machine, &reporter).await;
            tokio::join!(renew(&machine), reconnect::stay_registered(&machine));
        });
    };
    tokio::join!(reports, Box::pin(life));
    Ok(())
}

async fn boot(machine: &Machine<'_>, reporter: &Reporter) {
    let steps: Vec<_> =
        StepId::of(&machine.config).filter(|step| *step >= StepId::ServeJoins).collect();
    // Volumes take seconds to attach, and need nothing that is downloaded meanwhile.
    for stage in steps.chunk_by(|_, next| *next == StepId::AttachVolumes) {
        join_all(
            stage
                .iter()
                .map(|&step| reporter.step(step, async move || Box::pin(machine.run(step)).await)),
        )
        .await;
    }
}

async fn renew(machine: &Machine<'_>) {
    loop {
        sleep(certificates::renewal_due_in()).await;
        while let Err(error) = machine.renew().await {
            tracing::warn!("cannot renew the certificates: {error:#}");
            sleep(certificates::renewal_due_in().min(Duration::from_mins(5))).await;
        }
    }
}

/// What a machine does beside its boot, and for as long as it runs.
async fn beside_boot(machine: &Machine<'_>) {
    if let (Source::State(member), Role::ControlPlane) = (&machine.source, machine.config.role) {
        let Origin { aws, identity, .. } = machine.origin;
        let campaign = leader::campaign(member, aws, &machine.config, &identity.instance.id);
        tokio::join!(campaign, etcd::tend(machine));
    } else {
        let no_etcd = watch::Sender::default();
        tokio::join!(reconnect::heed(machine), metrics::serve(no_etcd.subscribe()));
    }
}

/// Whom the machine can talk to with nothing but its user data.
enum Contact {
    State(Box<Store>),
    Members(Members),
}

impl Contact {
    fn new(origin: &Origin) -> Result<Self> {
        Ok(match &origin.seed.source {
            user_data::Source::State(location) => {
                Self::State(Box::new(Store::new(&origin.aws.config, location.clone())))
            }
            user_data::Source::Members { addresses, ca } => {
                let seeds =
                    addresses.iter().map(|address| address.parse()).collect::<Result<_, _>>();
                Self::Members(Members {
                    ca: ca.clone(),
                    seeds: seeds.context("a member has no valid address")?,
                })
            }
        })
    }

    async fn report(&self, report: &Report) -> Result<()> {
        match self {
            Self::State(store) => Ok(store.put_report(report).await?),
            Self::Members(members) => members.report(report).await,
        }
    }

    async fn config(&self, origin: &Origin) -> Result<NodeConfig> {
        let Seed { group, config: hash, .. } = &origin.seed;
        let text = match self {
            Self::State(store) => store.node_config(group, *hash).await?.to_vec(),
            Self::Members(members) => {
                let Configuration { json } =
                    members.ask(route::CONFIG, &origin.request().await?).await?;
                ensure!(
                    Sha256::of(&json) == *hash,
                    "the member sent another configuration than {hash}"
                );
                json.into_bytes()
            }
        };
        serde_json::from_slice(&text).context("this agent cannot read the configuration")
    }

    /// Ends `read-config`, and gets the keys for a machine that is to have them.
    async fn source(
        &self,
        origin: &Origin,
        config: &NodeConfig,
        reporter: &Reporter,
    ) -> Source<'_> {
        let store = match self {
            Self::State(store) => store,
            Self::Members(members) => {
                reporter.record(StepId::ReadConfig, Outcome::Done);
                return Source::Members(members);
            }
        };
        let (step, received) = if config.keys_on_volume() {
            reporter.record(StepId::ReadConfig, Outcome::Done);
            (StepId::ReceiveKeys, Some(bootstrap::receive(origin, config, store, reporter).await))
        } else {
            (StepId::ReadConfig, None)
        };
        let load = async || Keyholder::load(store, received.clone(), &origin.seed.region).await;
        let member = Box::pin(reporter.step(step, load)).await;
        let pod_limits = config.network.pods.is_none().then(|| PodLimits::new(origin.aws.clone()));
        Source::State(Arc::new(member.limiting_pods(pod_limits)))
    }
}
