//! The names in the members' peer URLs, which are in no DNS zone. Each leads to the machine that
//! holds the member's volume, whichever tool has made that.

use std::fs;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use crate::machine::LocalMachine;
use crate::system::files::File;

const HOSTS: &str = "/etc/hosts";
const MARK: &str = " # kelson: a peer of etcd";
/// etcd-manager looks once a minute. A member that has a new machine is down until it is found.
const PERIOD: Duration = Duration::from_secs(10);

/// Keeps the names current for as long as the agent runs.
pub(crate) async fn follow_volumes(machine: &LocalMachine<'_>) {
    while machine.config.adoption().is_some() {
        sleep(PERIOD).await;
        if let Err(error) = name_peers(machine).await {
            tracing::warn!("cannot find etcd's peers: {error:#}");
        }
    }
}

pub(crate) async fn name_peers(machine: &LocalMachine<'_>) -> Result<()> {
    let roster = machine.access()?.0.roster();
    let peers: Vec<_> = super::peer_hosts(&machine.config, &roster).collect();
    let holders = machine.context.aws.holders(&machine.config.cluster).await?;
    let found = peers.iter().filter_map(|it| Some((*holders.get(it.volume)?, it.host.as_str())));
    let before = fs::read_to_string(HOSTS).with_context(|| format!("cannot read {HOSTS}"))?;
    File::public(HOSTS, with_peers(&before, found)).write().map(drop)
}

fn with_peers<'a>(hosts: &str, peers: impl Iterator<Item = (IpAddr, &'a str)>) -> String {
    let others = hosts.lines().filter(|line| !line.ends_with(MARK)).map(str::to_owned);
    let own = peers.map(|(address, host)| format!("{address} {host}{MARK}"));
    others.chain(own).map(|line| line + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::with_peers;

    #[test]
    fn only_the_peers_lines_are_replaced() {
        let peer = |last| [([10, 0, 0, last].into(), "etcd-a.internal.c")].into_iter();
        let first = with_peers("127.0.0.1 localhost", peer(1)) + "10.9.9.9 users\n";
        let lines: Vec<_> =
            with_peers(&first, peer(2)).lines().map(|it| it[..9].to_owned()).collect();
        assert_eq!(lines, ["127.0.0.1", "10.9.9.9 ", "10.0.0.2 "]);
    }
}
