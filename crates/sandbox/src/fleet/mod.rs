//! Makes the account's networks, instances and volumes real.
//!
//! The emulator tells the world whenever it changes. The [`Reconciler`] brings the kernel in line
//! with it, and everything else reads the [`View`].

mod balancer;
mod door;
mod metadata;
pub(crate) mod outside;
mod pods;
mod reconcile;
mod topology;
mod wire;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kelson_machines::{Host, Namespace};
use serde_json::json;
use tokio::sync::watch;

pub(crate) use self::door::Doors;
pub(crate) use self::reconcile::Reconciler;
use self::world::World;
use crate::control::MachineStatus;
use crate::error::{Error, Result, chain};
use crate::moto::Moto;

/// The fleet as it is wanted, and as it is.
#[derive(Clone)]
pub(crate) struct View {
    /// Absent where machines cannot run.
    host: Option<Arc<Host>>,
    world: watch::Sender<Arc<World>>,
    /// By instance.
    running: watch::Sender<BTreeMap<String, Running>>,
}

#[derive(Clone)]
struct Running {
    pid: u32,
    namespace: Namespace,
}

impl View {
    pub(crate) fn new(host: Option<Host>) -> Self {
        Self {
            host: host.map(Arc::new),
            world: watch::Sender::default(),
            running: watch::Sender::default(),
        }
    }

    pub(crate) fn machines(&self) -> Vec<MachineStatus> {
        let (world, running) = (self.world(), self.running.borrow());
        let status = |instance: &world::Instance| MachineStatus {
            instance: instance.id.clone(),
            cluster: instance.cluster().map(str::to_owned),
            group: instance.tags.get(kelson_protocol::tags::INSTANCE_GROUP).cloned(),
            address: instance.address,
            pid: running.get(&instance.id).map(|machine| machine.pid),
        };
        world.instances().map(status).collect()
    }

    pub(crate) fn console(&self, instance: &str) -> Result<String> {
        Ok(self.host.as_ref().map(|host| host.console(instance)).transpose()?.unwrap_or_default())
    }

    fn world(&self) -> Arc<World> {
        self.world.borrow().clone()
    }
}

/// Keeps `view` up to date with the emulator, for as long as that answers.
pub(crate) async fn follow(moto: &Moto, view: &View) -> Result<()> {
    let mut seen = None;
    loop {
        // Changes come in bursts, and describing the world holds up the emulator's other callers.
        let mut pause = Duration::from_millis(100);
        match moto.call::<World>("world", json!({ "after": seen })).await {
            Ok(world) => {
                seen = Some(world.revision);
                view.world.send_replace(Arc::new(world));
            }
            Err(Error::Unreachable(lost)) if !lost.is_decode() => return Err(lost.into()),
            // One odd resource must not cost the user the whole account.
            Err(error) => {
                tracing::error!("could not follow the account: {}", chain(&error));
                pause = Duration::from_secs(5);
            }
        }
        tokio::time::sleep(pause).await;
    }
}
