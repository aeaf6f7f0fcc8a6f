//! The agent's life: learn who it is, run the boot steps, then keep the machine current.
//!
//! The agent does all of this at every start. Each step leaves alone what is already right, so a
//! reboot, a crash and a first boot are one case. The steps need AWS, so after a reboot `resume`
//! first starts what ran before.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use kelson_protocol::pki::Keys;
use kelson_protocol::report::Outcome;
use kelson_protocol::steps::{AgentStep, StepId};
use kelson_protocol::{NodeConfig, Role};
use kelson_store::Store;
use tokio::sync::{SetOnce, watch};
use tokio::time::sleep;

use crate::config_source::ConfigSource;
use crate::context::InstanceContext;
use crate::control_plane::pod_limits::PodLimits;
use crate::control_plane::{ClusterAccess, certificates, leader};
use crate::machine::{LocalMachine, Source};
use crate::report::Reporter;
use crate::{bootstrap, etcd, metrics, reconnect, resume};

const WATCH_API_EVERY: Duration = Duration::from_secs(15);

pub(crate) async fn run() -> Result<()> {
    tracing::info!("{}", kelson_protocol::AGENT_STAMP.trim_end());
    let reporter = Reporter::default();
    // The script has run this step, but can report only to the console.
    reporter.record(StepId::FetchAgent, Outcome::Done);
    // A machine that cannot learn who it is reports that as a failure of the agent's first step.
    let context = reporter.persist(AgentStep::ReadConfig, InstanceContext::read).await;
    if let Err(error) = Box::pin(resume::after_reboot(&context)).await {
        tracing::warn!("cannot start from the disk alone: {error:#}");
    }
    let source = ConfigSource::new(&context)?;

    let reports =
        reporter.publish(&context.identity.instance.id, &context.seed.group, async |report| {
            source.report(report).await
        });
    let agent = Agent {
        context: &context,
        source: &source,
        reporter: &reporter,
        config: SetOnce::new(),
        machine: SetOnce::new(),
    };
    tokio::join!(reports, Box::pin(agent.beside_boot()), async {
        Box::pin(agent.boot()).await;
        Box::pin(agent.after_boot()).await;
    });
    Ok(())
}

/// A boot, with what its earlier steps have yielded for the later ones.
struct Agent<'a> {
    context: &'a InstanceContext,
    source: &'a ConfigSource,
    reporter: &'a Reporter,
    /// Set by `read-config`.
    config: SetOnce<NodeConfig>,
    /// Set by `read-config`, or by `receive-keys` on a machine that has that step. The bootstrap
    /// machine becomes no Node, and never sets it.
    machine: SetOnce<LocalMachine<'a>>,
}

impl<'a> Agent<'a> {
    async fn boot(&self) {
        // The first step reads the configuration, which chooses among the others.
        let applies = |step: &&AgentStep| self.config.get().is_none_or(|it| step.applies_to(it));
        // Volumes take seconds to attach, and need nothing that is downloaded meanwhile.
        for stage in AgentStep::ALL.chunk_by(|_, next| *next == AgentStep::AttachVolumes) {
            join_all(stage.iter().filter(applies).map(|&step| self.run(step))).await;
        }
    }

    /// Runs a step until it succeeds.
    async fn run(&self, step: AgentStep) {
        match step {
            AgentStep::ReadConfig => self.read_config(step).await,
            AgentStep::ReceiveKeys => self.receive_keys(step).await,
            AgentStep::DeliverKeys => self.deliver_keys(step).await,
            AgentStep::ServeJoins => self.retry(step, LocalMachine::serve_joins).await,
            AgentStep::PrepareHost => self.retry(step, LocalMachine::prepare_host).await,
            AgentStep::InstallAssets => self.retry(step, LocalMachine::install_assets).await,
            AgentStep::AttachVolumes => self.retry(step, LocalMachine::attach_volumes).await,
            AgentStep::StartEtcd => self.retry(step, LocalMachine::start_etcd).await,
            AgentStep::StartControlPlane => {
                self.retry(step, LocalMachine::start_control_plane).await;
            }
            AgentStep::EnterService => self.retry(step, LocalMachine::enter_service).await,
            AgentStep::Join => self.retry(step, LocalMachine::join).await,
            AgentStep::StartKubelet => self.retry(step, LocalMachine::start_kubelet).await,
        }
        self.reporter.record(StepId::Agent(step), Outcome::Done);
    }

    async fn retry(&self, step: AgentStep, attempt: impl AsyncFn(&LocalMachine<'a>) -> Result<()>) {
        let machine = self.machine.wait().await;
        self.reporter.persist(step, async || Box::pin(attempt(machine)).await).await;
    }

    /// Reads the configuration, and the keys too on a machine that takes them from the state.
    async fn read_config(&self, step: AgentStep) {
        let read = async || Box::pin(self.source.config(self.context)).await;
        let config = self.reporter.persist(step, read).await;
        let has_a_step_for_keys = AgentStep::ReceiveKeys.applies_to(&config)
            || AgentStep::DeliverKeys.applies_to(&config);
        let _ = self.config.set(config);
        match self.source {
            ConfigSource::State(_) if has_a_step_for_keys => {}
            ConfigSource::State(store) => self.load_keys(step, store, None).await,
            ConfigSource::ControlPlane(client) => {
                self.set_machine(Source::ControlPlane(client)).await;
            }
        }
    }

    async fn receive_keys(&self, step: AgentStep) {
        let store = self.reporter.persist(step, async || self.source.store()).await;
        let config = self.config.wait().await;
        let keys = Box::pin(bootstrap::receive(self.context, config, store, self.reporter)).await;
        self.load_keys(step, store, Some(keys)).await;
    }

    /// Never returns, since the CLI may authorise further deliveries.
    async fn deliver_keys(&self, step: AgentStep) {
        let store = self.reporter.persist(step, async || self.source.store()).await;
        bootstrap::deliver(self.context, store, self.reporter).await;
    }

    /// Reads the roster, and the keys unless the machine has `received` them.
    async fn load_keys(&self, step: AgentStep, store: &Store, received: Option<Keys>) {
        let InstanceContext { aws, seed, .. } = self.context;
        let load = async || ClusterAccess::load(store, received.clone(), &seed.region).await;
        let access = Box::pin(self.reporter.persist(step, load)).await;
        let config = self.config.wait().await;
        let pod_limits = config.network.pods.is_none().then(|| PodLimits::new(aws.clone()));
        let access = access.limiting_pods(pod_limits).configured_by(config);
        self.set_machine(Source::State(Arc::new(access))).await;
    }

    async fn set_machine(&self, source: Source<'a>) {
        let config = self.config.wait().await.clone();
        let _ = self.machine.set(LocalMachine { context: self.context, config, source });
    }

    /// Does what a Node does during its boot, and for as long as it runs.
    async fn beside_boot(&self) {
        let machine = self.machine.wait().await;
        tokio::join!(machine.follow_roster(), serve_role(machine));
    }

    async fn after_boot(&self) {
        let machine = self.machine.wait().await;
        if let Err(error) = resume::record(machine) {
            tracing::warn!("a reboot will need AWS: {error:#}");
        }
        tokio::join!(
            install_tools(machine),
            renew(machine),
            reconnect::stay_registered(machine),
            self.watch_api(machine),
        );
    }

    async fn watch_api(&self, machine: &LocalMachine<'_>) {
        let Source::State(access) = &machine.source else { return };
        loop {
            sleep(WATCH_API_EVERY).await;
            self.reporter.note_api(access.api_is_ready().await.is_err());
        }
    }
}

async fn serve_role(machine: &LocalMachine<'_>) {
    if let (Source::State(access), Role::ControlPlane) = (&machine.source, machine.config.role) {
        let InstanceContext { aws, identity, .. } = machine.context;
        let campaign = leader::campaign(access, aws, &machine.config, &identity.instance.id);
        tokio::join!(campaign, etcd::supervise(machine));
    } else {
        let no_etcd = watch::Sender::default();
        tokio::join!(reconnect::follow_beacons(machine), metrics::serve(no_etcd.subscribe()));
    }
}

/// A file repository may never have the tools, so the attempts become rare.
async fn install_tools(machine: &LocalMachine<'_>) {
    let mut pause = Duration::from_secs(5);
    while let Err(error) = Box::pin(machine.install_tools()).await {
        tracing::warn!("cannot install the tools: {error:#}");
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_hours(1));
    }
}

async fn renew(machine: &LocalMachine<'_>) {
    loop {
        sleep(certificates::renewal_due_in()).await;
        while let Err(error) = machine.renew().await {
            tracing::warn!("cannot renew the certificates: {error:#}");
            sleep(certificates::renewal_due_in().min(Duration::from_mins(5))).await;
        }
    }
}
