//! What the agent knows and Kubernetes does not, in Prometheus' text form.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use jiff::Timestamp;
use kelson_protocol::etcd::{MemberState, MemberStatus};
use kelson_protocol::{pki, ports};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::paths::Pem;

/// What a control-plane node last saw of each etcd cluster. Other machines have none of it.
#[derive(Default)]
pub(crate) struct EtcdReadings {
    pub(crate) etcd: BTreeMap<String, MemberStatus>,
    pub(crate) backups: BTreeMap<String, Timestamp>,
}

/// Serves `/metrics`. The machine does without, if something else has the port.
pub(crate) async fn serve(readings: watch::Receiver<EtcdReadings>) {
    let page = move || {
        let text =
            MetricsPage { readings: &readings.borrow(), certificates: certificates() }.to_string();
        async { ([(CONTENT_TYPE, "text/plain; version=0.0.4")], text) }
    };
    let served = async {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, ports::METRICS)).await?;
        axum::serve(listener, Router::new().route("/metrics", get(page))).await
    };
    if let Err(error) = served.await {
        tracing::warn!("cannot serve metrics on port {}: {error}", ports::METRICS);
    }
}

/// When each certificate of the machine expires, by name.
pub(crate) fn certificates() -> BTreeMap<String, Timestamp> {
    let any = Pem::CA.certificate();
    let files = Path::new(&any).parent().and_then(|folder| fs::read_dir(folder).ok());
    let expiries = files.into_iter().flatten().flatten().filter_map(|file| {
        let name = file.file_name().to_str()?.strip_suffix(".crt")?.to_owned();
        Some((name, pki::expiry(&fs::read_to_string(file.path()).ok()?)?))
    });
    expiries.collect()
}

type Reading = fn(&MemberStatus) -> u64;

/// The gauges of each etcd server: name, help, value.
const OF_ETCD: [(&str, &str, Reading); 8] = [
    ("healthy", "Whether this member is a working part of a quorum.", |view| {
        view.state.votes().into()
    }),
    ("leader", "Whether this member leads.", |view| (view.state == MemberState::Leader).into()),
    ("voters", "The members that count towards the quorum; 0 without one.", |view| {
        view.peers.iter().filter(|peer| peer.votes).count() as u64
    }),
    ("learners", "The members that are catching up.", |view| {
        view.peers.iter().filter(|peer| !peer.votes).count() as u64
    }),
    ("alarms", "The kinds of alarm that are raised.", |view| view.alarms.len() as u64),
    ("duties_failing", "Whether the leader cannot back up, defragment or remove.", |view| {
        view.failure.is_some().into()
    }),
    ("database_bytes", "The size of the database.", |view| view.size),
    ("database_in_use_bytes", "The part that defragmenting would keep.", |view| view.size_in_use),
];

struct MetricsPage<'a> {
    readings: &'a EtcdReadings,
    certificates: BTreeMap<String, Timestamp>,
}

impl Display for MetricsPage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { readings: EtcdReadings { etcd, backups }, certificates } = self;
        for (name, help, value) in OF_ETCD {
            gauge(f, &format!("etcd_{name}"), help, "etcd", etcd, value)?;
        }
        let seconds = |at: &Timestamp| at.as_second();
        let help = "When the last backup was stored.";
        gauge(f, "etcd_last_backup_timestamp_seconds", help, "etcd", backups, seconds)?;
        let help = "When a certificate on this machine expires.";
        gauge(f, "certificate_expiry_timestamp_seconds", help, "certificate", certificates, seconds)
    }
}

fn gauge<T, V: Display>(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    help: &str,
    label: &str,
    samples: &BTreeMap<String, T>,
    value: impl Fn(&T) -> V,
) -> fmt::Result {
    if !samples.is_empty() {
        writeln!(f, "# HELP kelson_{name} {help}\n# TYPE kelson_{name} gauge")?;
    }
    samples.iter().try_for_each(|(key, sample)| {
        let key = key.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        writeln!(f, "kelson_{name}{{{label}=\"{key}\"}} {}", value(sample))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_has_only_its_certificates_and_their_names_stay_text() {
        let certificates = [("a\"\nb".to_owned(), Timestamp::from_second(7).unwrap())].into();
        let page = MetricsPage { readings: &EtcdReadings::default(), certificates }.to_string();
        let samples: Vec<_> = page.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(
            samples,
            [r#"kelson_certificate_expiry_timestamp_seconds{certificate="a\"\nb"} 7"#]
        );
    }
}
