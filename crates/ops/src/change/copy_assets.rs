//! `get assets --copy`: copies the programs that machines run into the state, for an air gap.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kelson_protocol::Sha256;
use kelson_protocol::assets::Asset;
use kelson_store::Sealer;

use super::operation::{Leased, Operation};
use crate::cluster::{Claim, OpenCluster, Reach};
use crate::inspect::assets;
use crate::{Error, Event, Result, Session};

const AT_ONCE: usize = 4;
/// How long a download may stand still.
const STALL: Duration = Duration::from_mins(1);

pub struct CopyAssets {
    pub cluster: OpenCluster,
}

impl Operation for CopyAssets {
    /// Every asset, with the hash that it is pinned to if it is.
    type Preview = Vec<(Asset, Option<Sha256>)>;
    type Outcome = Self::Preview;
    const NAME: &'static str = "get assets --copy";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(Claim { reach: Reach::State, ..self.cluster.claim() })
    }

    async fn prepare(&self, _: &Session) -> Result<Self::Preview> {
        assets(&self.cluster).await
    }

    async fn carry_out(&mut self, leased: &Leased, all: Self::Preview) -> Result<Self::Outcome> {
        if let Some(why) = self.cluster.opener.environment.conditions().no_downloads {
            leased.emit(Event::Warning(&format!("nothing is copied: {why}")));
            return Ok(all);
        }
        let http = reqwest::Client::builder().connect_timeout(STALL).read_timeout(STALL).build();
        let (http, scratch) = (http.map_err(Error::connect)?, std::env::temp_dir());
        leased.emit(Event::Began("Copying the assets"));
        let copies = all.into_iter().map(async |(asset, _)| {
            #[expect(clippy::disallowed_methods, reason = "the lease is held")]
            let pin =
                self.cluster.store.ensure_asset(&asset, Sealer::Operator, &http, &scratch).await?;
            leased.emit(Event::Happened(&format!("The state has {}", asset.path())));
            Ok((asset, Some(pin)))
        });
        leased.interruptible(stream::iter(copies).buffered(AT_ONCE).try_collect()).await?
    }
}
