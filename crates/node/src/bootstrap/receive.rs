//! How a control-plane node comes by the keys: from its volume, or else from a hand-over object or
//! the bootstrap machine.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kelson_protocol::bootstrap::{self, Answer, HeldKeys};
use kelson_protocol::pki::Keys;
use kelson_protocol::steps::AgentStep;
use kelson_protocol::user_data::Seed;
use kelson_protocol::{NodeConfig, ports};
use kelson_store::{HandOver, Store};
use rustls::pki_types::ServerName;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::{EXCHANGE, read_line, write_line};
use crate::context::InstanceContext;
use crate::control_plane::read_roster;
use crate::etcd::LocalMember;
use crate::paths;
use crate::permanent::Permanent;
use crate::report::Reporter;
use crate::system::files::File;
use crate::system::tls;

/// How long one attempt waits to be dialled, before it looks at the state again.
const PATIENCE: Duration = Duration::from_secs(20);

/// The keys, once this control-plane node has them on its volume.
pub(crate) async fn receive(
    context: &InstanceContext,
    config: &NodeConfig,
    store: &Store,
    reporter: &Reporter,
) -> Keys {
    let listen = async || {
        if config.keys_handed_over() {
            return Ok(None);
        }
        let port = TcpListener::bind((Ipv4Addr::UNSPECIFIED, ports::KEYS)).await;
        port.map(Some).with_context(|| format!("cannot listen on port {}", ports::KEYS))
    };
    let port = reporter.persist(AgentStep::ReceiveKeys, listen).await;
    let recipient = Recipient { context, config, store, port };
    let keys =
        reporter.persist(AgentStep::ReceiveKeys, async || Box::pin(recipient.keys()).await).await;
    // The port stays taken, so that no pod on the host's network can pose as a blank node.
    if let Some(port) = recipient.port {
        tokio::spawn(async move {
            loop {
                drop(port.accept().await);
                sleep(Duration::from_millis(100)).await;
            }
        });
    }
    keys
}

struct Recipient<'a> {
    context: &'a InstanceContext,
    config: &'a NodeConfig,
    store: &'a Store,
    /// Where the bootstrap machine dials, if the keys come from one.
    port: Option<TcpListener>,
}

impl Recipient<'_> {
    async fn keys(&self) -> Result<Keys> {
        let keys = Box::pin(self.keep_keys()).await?;
        // Only after they are declared, or the CLI would take a blank for a loss.
        for taken in
            self.offers().await?.iter().filter(|it| it.revision <= keys.revision.control_plane)
        {
            self.store.blank(taken).await?;
        }
        Ok(keys)
    }

    async fn keep_keys(&self) -> Result<Keys> {
        let etcd = self.etcd().await?;
        etcd.attach(&self.context.aws, &self.context.identity.instance.id).await?;
        etcd.mount_if_formatted().await?;
        let volume = etcd.volume();
        let folder = paths::etcd_volume(bootstrap::VOLUME);
        let path = format!("{folder}/keys.json");
        let held: Option<Keys> = match std::fs::read(&path) {
            // Damaged keys are as good as none.
            Ok(json) => serde_json::from_slice(&json).ok(),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error).with_context(|| format!("cannot read {path}")),
        };
        self.declare(volume, held.as_ref()).await?;
        if let Some(keys) =
            held.filter(|keys| keys.revision.control_plane >= self.context.seed.keys)
        {
            return Ok(keys);
        }

        let keys = match &self.port {
            Some(port) => self.wait_for_delivery(port, volume).await?,
            None => self.take_hand_over(volume).await?,
        };
        etcd.prepare_volume().await?;
        File::private(path, serde_json::to_vec(&keys)?).write()?;
        // Once it is declared, no other copy is at hand. So the file has to survive a power cut.
        std::fs::File::open(&folder)?.sync_all()?;
        self.declare(volume, Some(&keys)).await?;
        Ok(keys)
    }

    /// The node's member of the etcd cluster whose volume holds the keys.
    async fn etcd(&self) -> Result<LocalMember<'_>> {
        let (roster, group) = (read_roster(self.store).await?, &self.config.group);
        let no_member = || format!("{group} has no member of etcd {}", bootstrap::VOLUME);
        let mut clusters = self.config.control_plane.iter().flat_map(|plane| &plane.etcd);
        let cluster = clusters.find(|it| it.name == bootstrap::VOLUME).with_context(no_member)?;
        LocalMember::new(cluster, &roster, self.config)?.with_context(no_member)
    }

    async fn declare(&self, volume: &str, keys: Option<&Keys>) -> Result<()> {
        let revision = keys.map(|keys| keys.revision.control_plane);
        let holding = HeldKeys { volume: volume.to_owned(), revision };
        Ok(self.store.put_holding(&self.config.group, &holding).await?)
    }

    /// The hand-overs to this node that are not blank.
    async fn offers(&self) -> Result<Vec<HandOver>> {
        let mut all = self.store.hand_overs().await?;
        all.retain(|offer| offer.group == self.config.group && !offer.is_blank);
        Ok(all)
    }

    async fn take_hand_over(&self, volume: &str) -> Result<Keys> {
        let Seed { keys: revision, bootstrap_ca, .. } = &self.context.seed;
        let trusted = bootstrap_ca.as_deref().unwrap_or_default();
        for offer in self.offers().await? {
            // Any process with this role can write there, but none can forge the authority's key.
            let is_true = |keys: &Keys| {
                keys.cluster.is_among(trusted) && keys.revision.control_plane >= *revision
            };
            if let Some(keys) = self.store.handed_keys(&offer).await?.filter(is_true) {
                return Ok(keys);
            }
        }
        bail!(Permanent(format!(
            "{volume} lacks the keys; `kelson apply` hands them over while the API answers, and \
             else `kelson etcd restore`"
        )))
    }

    async fn wait_for_delivery(&self, port: &TcpListener, volume: &str) -> Result<Keys> {
        let authorisation = self.store.authorisation().await?;
        ensure!(
            authorisation.groups.contains(&self.config.group),
            Permanent(format!(
                "{volume} lacks the keys; apply the manifest again, to bring the bootstrap machine"
            ))
        );
        let dialled = timeout(PATIENCE, port.accept()).await;
        let silence = |_| anyhow!("the bootstrap machine has not dialled port {}", ports::KEYS);
        let (stream, _) = dialled.map_err(silence)??;
        timeout(EXCHANGE, self.ask(stream)).await?
    }

    async fn ask(&self, stream: TcpStream) -> Result<Keys> {
        let ca = self.context.seed.bootstrap_ca.as_ref().context("the user data has no CA")?;
        let name = ServerName::try_from(bootstrap::SERVICE_NAME)?;
        let stream = tls::connector(ca)?.connect(name, stream).await;
        let mut stream = stream.context("what dialled is not the bootstrap machine")?;

        write_line(&mut stream, &self.context.request().await?).await?;
        let answer: Answer = read_line(&mut stream).await?;
        answer.map_err(|why| anyhow!("the bootstrap machine refuses: {why}"))
    }
}
