//! Holds a prepared machine back from the cluster until Auto Scaling wants it.
//!
//! A launch hook stops the instance twice: on its way into the pool, and on its way out. The
//! metadata service names the target before the hook begins to wait, so completing the hook can
//! come too early, and is repeated.

use std::time::Duration;

use anyhow::Result;
use kelson_protocol::config::WarmPool;
use tokio::time::{sleep, timeout};

use crate::context::InstanceContext;

const PAUSE: Duration = Duration::from_secs(5);
/// How long to keep completing the hook. By then it has timed out, or there is none, as after a
/// reboot.
const PATIENCE: Duration = Duration::from_mins(10);

pub(crate) async fn enter_service(context: &InstanceContext, pool: &WarmPool) -> Result<()> {
    let (aws, pool, instance) =
        (context.aws.clone(), pool.clone(), context.identity.instance.id.clone());
    let mut pooled = false;
    while !context.metadata.wanted_in_service().await? {
        pooled = pooled || aws.complete_launch(&pool, &instance).await?;
        sleep(PAUSE).await;
    }
    if !aws.complete_launch(&pool, &instance).await? {
        tokio::spawn(timeout(PATIENCE, async move {
            while !aws.complete_launch(&pool, &instance).await.unwrap_or(false) {
                sleep(PAUSE * 3).await;
            }
        }));
    }
    Ok(())
}
