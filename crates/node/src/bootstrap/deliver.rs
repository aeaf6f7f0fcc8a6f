//! All that the bootstrap machine does. The keys are only ever in its memory.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use jiff::Timestamp;
use kelson_protocol::bootstrap::{self, Answer, Authorisation, Delivery};
use kelson_protocol::join::Request;
use kelson_protocol::pki::{Keys, Subject};
use kelson_protocol::roster::ControlPlaneNode;
use kelson_protocol::steps::AgentStep;
use kelson_protocol::{Role, Roster, ports};
use kelson_store::Store;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::{EXCHANGE, read_line, write_line};
use crate::context::InstanceContext;
use crate::control_plane::read_roster;
use crate::join::verifier::{VerifiedInstance, Verifier};
use crate::permanent::Permanent;
use crate::report::Reporter;
use crate::system::tls;

/// How long to wait for a control-plane node. One that has not been launched yet is silent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves the control-plane nodes that the CLI authorises, now or later. It never returns.
pub(crate) async fn deliver(context: &InstanceContext, store: &Store, reporter: &Reporter) {
    let attempt = async || Box::pin(serve_all(context, store)).await;
    loop {
        reporter.step(AgentStep::DeliverKeys, &attempt).await;
        while attempt().await.is_ok() {
            sleep(Duration::from_secs(5)).await;
        }
    }
}

/// Succeeds if every authorised control-plane node has the keys, or has just been sent them.
async fn serve_all(context: &InstanceContext, store: &Store) -> Result<()> {
    let (authorisation, roster, keys) =
        tokio::join!(store.authorisation(), read_roster(store), store.keys());
    let Authorisation { round, groups } = authorisation?;
    let InstanceContext { aws, seed, identity, .. } = context;
    let verifier =
        Verifier::new(aws.clone(), Role::ControlPlane, &seed.cluster, &identity.account)?;
    let round = DeliveryRound { number: round, store, verifier, roster: roster?, keys: keys? };

    let authorised = round.roster.control_plane.iter().filter(|node| groups.contains(&node.group));
    let served = authorised.map(async |node| {
        let ControlPlaneNode { group, address, .. } = node;
        round.serve(node).await.with_context(|| format!("cannot serve {group} at {address}"))
    });
    join_all(served).await.into_iter().collect()
}

struct DeliveryRound<'a> {
    number: u32,
    store: &'a Store,
    verifier: Verifier,
    roster: Roster,
    keys: Keys,
}

impl DeliveryRound<'_> {
    async fn serve(&self, node: &ControlPlaneNode) -> Result<()> {
        let holding = self.store.holding(&node.group).await?;
        if holding.is_some_and(|holding| holding.covers(node, self.keys.revision)) {
            return Ok(());
        }
        let address: IpAddr = node.address.parse()?;
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect((address, ports::KEYS))).await;
        let stream = stream.with_context(|| format!("port {} does not answer", ports::KEYS))??;
        timeout(EXCHANGE, self.exchange(stream, &node.group, address)).await?
    }

    async fn exchange(&self, stream: TcpStream, group: &str, address: IpAddr) -> Result<()> {
        let subject = Subject::server("kelson-bootstrap", [bootstrap::SERVICE_NAME]);
        let credential =
            self.keys.cluster.credential(&subject, Timestamp::now(), Duration::from_hours(1))?;
        let stream = tls::acceptor(&credential)?.accept(stream).await;
        let mut stream = stream.context("it is not waiting for the keys")?;

        let verdict = self.vet(&read_line(&mut stream).await?, group, address).await;
        let answer: Answer = match &verdict {
            Ok(()) => Ok(self.keys.clone()),
            Err(error) => Err(format!("{error:#}")),
        };
        write_line(&mut stream, &answer).await?;
        verdict
    }

    /// Sees that the control-plane node of `group` itself asks, and is the first to do so in this
    /// round.
    async fn vet(&self, request: &Request, group: &str, address: IpAddr) -> Result<()> {
        let VerifiedInstance { instance, key, .. } =
            self.verifier.verify(request, address, &self.roster).await?;
        ensure!(instance.group() == group, "{} is not of the group {group}", instance.id);
        let delivery = Delivery { instance: instance.id, key: key.fingerprint() };
        let record = self.store.location().bootstrap_delivery(self.number, group);
        let first = self.store.create_json(&record, &delivery).await?;
        let spent = format!(
            "the keys have gone to {} already; `kelson apply --yes` authorises the node anew",
            first.instance
        );
        ensure!(first == delivery, Permanent(spent));
        tracing::info!("sending the keys to {} of {group}", first.instance);
        Ok(())
    }
}
