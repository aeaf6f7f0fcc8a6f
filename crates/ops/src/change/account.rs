//! The only calls by which operations change the account. `clippy.toml` forbids them elsewhere.
#![expect(clippy::disallowed_methods, reason = "these hold the lease")]

use kelson_aws::{Cloud, Options, ScalingGroup};
use kelson_model::kinds::{AutoscalingGroup, IpTarget, Record};
use kelson_model::{Known, Plan, Tags};

use super::operation::Leased;
use crate::{Event, Result};

impl Leased {
    /// The options of a plan that stops at its first failure, or when the run is interrupted.
    pub(super) fn execution(&self) -> Options {
        Options { cancel: self.cancel().child_token(), ..Options::default() }
    }

    pub(super) async fn execute(
        &self,
        cloud: &Cloud,
        plan: &Plan,
        options: &Options,
    ) -> Result<Known> {
        self.emit(Event::Executing(plan.steps().len()));
        Ok(cloud.execute(plan, options, &|event| self.emit(Event::Step(&event))).await?)
    }

    pub(super) async fn resize(
        &self,
        cloud: &Cloud,
        group: &AutoscalingGroup,
        desired: u32,
    ) -> Result<()> {
        self.proceed()?;
        Ok(cloud.resize(group, desired).await?)
    }

    pub(super) async fn detach(&self, cloud: &Cloud, instance: &str, group: &str) -> Result<()> {
        self.proceed()?;
        Ok(cloud.detach(instance, group).await?)
    }

    /// Terminates an instance through its Auto Scaling group, which starts a successor.
    pub(super) async fn terminate(&self, cloud: &Cloud, instance: &str) -> Result<()> {
        self.proceed()?;
        Ok(cloud.terminate(instance, false).await?)
    }

    pub(super) async fn terminate_loose(&self, cloud: &Cloud, instance: &str) -> Result<()> {
        self.proceed()?;
        Ok(cloud.terminate_loose(instance).await?)
    }

    pub(super) async fn vacate(
        &self,
        cloud: &Cloud,
        group: &ScalingGroup,
        instance: &str,
    ) -> Result<()> {
        self.proceed()?;
        Ok(cloud.vacate(group, instance).await?)
    }

    /// Ends what [`Self::vacate`] began, even in a run that has been interrupted.
    pub(super) async fn refill(&self, cloud: &Cloud, group: &ScalingGroup) -> Result<()> {
        Ok(cloud.refill(group).await?)
    }

    pub(super) async fn snapshot(
        &self,
        cloud: &Cloud,
        volume: &str,
        why: &str,
        tags: &Tags,
    ) -> Result<String> {
        self.proceed()?;
        Ok(cloud.snapshot(volume, why, tags).await?)
    }

    pub(super) async fn restore_template(
        &self,
        cloud: &Cloud,
        id: &str,
        version: i64,
    ) -> Result<()> {
        self.proceed()?;
        Ok(cloud.restore_template(id, version).await?)
    }

    pub(super) async fn tag_all(&self, cloud: &Cloud, ids: &[&str], tags: &Tags) -> Result<()> {
        self.proceed()?;
        Ok(cloud.tag_all(ids, tags).await?)
    }

    pub(super) async fn mark_record(
        &self,
        cloud: &Cloud,
        record: &Record,
        cluster: &str,
    ) -> Result<()> {
        self.proceed()?;
        Ok(cloud.mark_record(record, cluster).await?)
    }

    pub(super) async fn deregister(&self, cloud: &Cloud, target: &IpTarget) -> Result<()> {
        self.proceed()?;
        Ok(cloud.deregister(target).await?)
    }

    /// Takes back [`Self::deregister`], even in a run that has been interrupted.
    pub(super) async fn register(&self, cloud: &Cloud, target: &IpTarget) -> Result<()> {
        Ok(cloud.register(target).await?)
    }
}
