//! The logs of the components that are not pods.
//!
//! They come from each machine's journal through the API. Where that fails, they are the last lines
//! that the machine has reported to the state.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kelson_manifest::Cluster;
use kelson_protocol::{Report, Role};
use tokio::time::Instant;

use super::journal::Cursor;
use super::scrub;
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Error, Event, Result, Session};

/// The most lines that a kubelet gives at once.
pub const MOST_LINES: u32 = 100_000;
/// How often a follower looks for the successors of machines.
const RELIST_EVERY: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct LogRequest {
    /// Among [`Report::UNITS`].
    pub units: Vec<&'static str>,
    /// Instances' IDs. With none, it is the machines that serve the API.
    pub nodes: Vec<String>,
    pub since: Option<Duration>,
    /// How many lines of each journal to begin with.
    pub tail: u32,
}

pub struct LogLine {
    pub node: String,
    pub unit: &'static str,
    pub text: String,
    time: Option<Timestamp>,
}

pub struct Logs<'a> {
    session: &'a Session,
    cluster: &'a OpenCluster,
    kubernetes: Kubernetes,
    request: LogRequest,
    nodes: BTreeMap<String, NodeLogs>,
    listed: Instant,
}

struct NodeLogs {
    cursors: BTreeMap<&'static str, Cursor>,
    /// Whether the last read went through the API, once there has been one.
    was_reachable: Option<bool>,
}

impl<'a> Logs<'a> {
    pub async fn open(
        session: &'a Session,
        cluster: &'a OpenCluster,
        request: LogRequest,
    ) -> Result<Self> {
        cluster.unless_paused()?;
        let (kubernetes, nodes) = (cluster.connect_as_able().await?, BTreeMap::new());
        let mut logs =
            Self { session, cluster, kubernetes, request, nodes, listed: Instant::now() };
        logs.list_nodes(true).await?;
        Ok(logs)
    }

    /// How many journals are read.
    pub fn sources(&self) -> usize {
        self.nodes.values().map(|node| node.cursors.len()).sum()
    }

    /// Whether the last read reached any journal itself.
    pub fn is_live(&self) -> bool {
        self.nodes.values().any(|node| node.was_reachable == Some(true))
    }

    /// The lines that no earlier call has given, the oldest first.
    pub async fn read(&mut self) -> Result<Vec<LogLine>> {
        if self.listed.elapsed() >= RELIST_EVERY {
            self.list_nodes(false).await?;
        }
        let mut nodes = std::mem::take(&mut self.nodes);
        let reads = join_all(nodes.iter_mut().map(|(id, node)| self.read_node(id, node))).await;
        self.nodes = nodes;
        let mut lines: Vec<_> =
            reads.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        lines.sort_by_key(|line| line.time);
        Ok(lines)
    }

    async fn read_node(&self, id: &str, node: &mut NodeLogs) -> Result<Vec<LogLine>> {
        let is_first = node.was_reachable.is_none();
        let tail = if is_first { self.request.tail } else { MOST_LINES };
        let reads = node.cursors.iter().map(|(unit, cursor)| {
            // The kubelet refuses to give no line at all.
            self.kubernetes.unit_log(id, unit, tail.max(1), cursor.time)
        });
        let read: Result<Vec<_>> = join_all(reads).await.into_iter().collect();
        let is_news = node.was_reachable.replace(read.is_ok()) != Some(false);
        let logs = match read {
            Ok(logs) => logs,
            Err(silence) => {
                let report = self.cluster.store.report(id).await?;
                if is_news {
                    self.session.emit(Event::Warning(&explain(id, &silence, report.as_ref())));
                }
                let log_of =
                    |unit: &&str| report.as_ref().map_or("", |it| it.log_of(unit)).to_owned();
                node.cursors.keys().map(log_of).collect()
            }
        };
        let mut lines = Vec::new();
        for ((unit, cursor), log) in node.cursors.iter_mut().zip(logs) {
            let new = cursor.advance(&scrub::text(&log), Timestamp::now());
            let surplus = new.len().saturating_sub(tail as usize);
            let line = |(time, text)| LogLine { node: id.to_owned(), unit, text, time };
            lines.extend(new.into_iter().skip(surplus).map(line));
        }
        Ok(lines)
    }

    /// At first, whatever cannot be read is an error. Later, machines come and go.
    async fn list_nodes(&mut self, is_first: bool) -> Result<()> {
        let (spec, LogRequest { units, nodes: named, since, .. }) =
            (&self.cluster.spec, &self.request);
        let mut machines = self.cluster.fleet().await?.machines;
        machines.retain(|machine| !machine.is_ending() && !machine.warm);
        if let Some(unknown) = named.iter().find(|id| machines.iter().all(|it| it.id != **id)) {
            return Err(Error::NoInstance(unknown.clone()));
        }
        let since = since.and_then(|age| Timestamp::now().checked_sub(age).ok());
        let since = since.map(|time| time.max(Timestamp::UNIX_EPOCH));
        let mut known = std::mem::take(&mut self.nodes);
        for machine in machines {
            let Some(role) = spec.group(&machine.group).map(|group| group.role) else { continue };
            let own = units.iter().filter(|unit| runs(spec, role, unit));
            let cursors: BTreeMap<_, _> = own.map(|unit| (*unit, Cursor::at(since))).collect();
            let is_named = named.contains(&machine.id);
            if is_named && cursors.is_empty() {
                let (id, units) = (&machine.id, units.join(" or "));
                return Err(Error::other(format!("{id} has the role {role}, and runs no {units}")));
            }
            if !cursors.is_empty() && (is_named || (named.is_empty() && role.serves_api())) {
                let node = known.remove(&machine.id);
                self.nodes
                    .insert(machine.id, node.unwrap_or(NodeLogs { cursors, was_reachable: None }));
            }
        }
        self.listed = Instant::now();
        if is_first && self.nodes.is_empty() {
            let message = format!("no control-plane node runs {}", units.join(" or "));
            return Err(Error::hinted(message, "`kelson diagnose` says why a machine is lacking"));
        }
        Ok(())
    }
}

fn runs(cluster: &Cluster, role: Role, unit: &str) -> bool {
    match (unit, unit.strip_prefix("etcd-")) {
        (_, Some(name)) => {
            role == Role::ControlPlane && cluster.etcd.iter().any(|etcd| *etcd.name == name)
        }
        ("kube-controller-manager" | "kube-scheduler", _) => role == Role::ControlPlane,
        ("kube-apiserver", _) => role.serves_api(),
        _ => role.is_node(),
    }
}

fn explain(id: &str, silence: &Error, report: Option<&Report>) -> String {
    let instead = match report.filter(|report| !report.log.is_empty()) {
        Some(Report { updated, .. }) => {
            format!("its lines are those that it reported at {updated:.0}")
        }
        None => "it has reported no lines".to_owned(),
    };
    let step = report.and_then(Report::failure).map(|step| format!(" ({step})"));
    let warning = format!("{id}: {}; {instead}{}", silence.in_short(), step.unwrap_or_default());
    scrub::text(&warning)
}
