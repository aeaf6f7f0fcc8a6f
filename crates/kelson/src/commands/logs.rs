use std::time::Duration;

use anyhow::{Result, ensure};
use kelson_ops::inspect::{LogLine, LogRequest, Logs, MOST_LINES};
use kelson_protocol::Report;
use kelson_text::duration;

use super::Status;
use super::flags::ApiArgs;
use crate::context::Context;
use crate::output::harmless;

const FOLLOW_EVERY: Duration = Duration::from_secs(2);
const DEFAULT_LINES: u32 = 100;

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Whose log
    #[arg(value_enum)]
    component: Component,
    /// The machine, by its instance's ID; may be repeated [default: the control-plane nodes]
    #[arg(long = "node", value_name = "ID", value_delimiter = ',')]
    nodes: Vec<String>,
    /// Go on printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Only the lines of this last while, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    since: Option<Duration>,
    /// How many of each machine's last lines to print [default: 100, and 100000 with --since]
    #[arg(long, value_name = "LINES", value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_LINES)))]
    tail: Option<u32>,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Component {
    #[value(aliases = ["kube-apiserver", "api-server", "api"])]
    Apiserver,
    /// Every etcd cluster's member
    Etcd,
    EtcdMain,
    EtcdEvents,
    /// The controller manager and the scheduler
    Controllers,
    #[value(alias = "kube-controller-manager")]
    ControllerManager,
    #[value(alias = "kube-scheduler")]
    Scheduler,
    Kubelet,
    KubeProxy,
    Containerd,
    /// kelson's agent, which boots a machine and looks after it
    #[value(alias = "kelson-agent")]
    Agent,
}

impl Component {
    fn units(self) -> Vec<&'static str> {
        let beginnings: &[_] = match self {
            Self::Apiserver => &["kube-apiserver"],
            Self::Etcd => &["etcd-"],
            Self::EtcdMain => &["etcd-main"],
            Self::EtcdEvents => &["etcd-events"],
            Self::Controllers => &["kube-controller-manager", "kube-scheduler"],
            Self::ControllerManager => &["kube-controller-manager"],
            Self::Scheduler => &["kube-scheduler"],
            Self::Kubelet => &["kubelet"],
            Self::KubeProxy => &["kube-proxy"],
            Self::Containerd => &["containerd"],
            Self::Agent => &["kelson-"],
        };
        let units = Report::UNITS.into_iter();
        units.filter(|unit| beginnings.iter().any(|it| unit.starts_with(it))).collect()
    }
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let Args { cluster, component, nodes, follow, since, tail, api } = args;
    let (printer, cluster) =
        (&context.printer, context.stored(cluster.as_deref(), api.access()).await?);
    let tail = tail.unwrap_or(if since.is_some() { MOST_LINES } else { DEFAULT_LINES });
    let request = LogRequest { units: component.units(), nodes, since, tail };
    let mut logs = Logs::open(&context.session, &cluster, request).await?;
    loop {
        let lines = logs.read().await?;
        for LogLine { node, unit, text, .. } in &lines {
            let source =
                if logs.sources() > 1 { format!("[{node} {unit}] ") } else { String::new() };
            printer.out(format_args!("{source}{}", harmless(text)));
        }
        if !follow || printer.is_unread() {
            ensure!(logs.is_live() || !lines.is_empty(), "no log could be read");
            return Ok(Status::Success);
        }
        tokio::time::sleep(FOLLOW_EVERY).await;
    }
}
