//! The calls that an adoption makes beside those of its plans.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{RequestLaunchTemplateData, ResourceType, SnapshotState, VolumeState};
use kelson_model::Tags;
use kelson_model::kinds::Record;
use kelson_protocol::tags;

use crate::call::Cx;
use crate::cloud::Cloud;
use crate::drivers::{dns, ec2, templates};
use crate::error::{Error, Result, sent};

/// AWS advises smaller batches than the 1,000 that it takes.
const TAGGED_AT_ONCE: usize = 100;

impl Cloud {
    /// The number of the latest version of each of the cluster's launch templates, by its ID.
    pub async fn template_versions(&self, cluster: &str) -> Result<BTreeMap<String, i64>> {
        let request = self.ec2.describe_launch_templates().filters(ec2::owned_by(cluster));
        let listed = items!(Cx::reading(self), request)?.into_iter();
        Ok(listed.filter_map(|it| it.launch_template_id.zip(it.latest_version_number)).collect())
    }

    /// The scheduled actions and the scaling policies of an Auto Scaling group, in words.
    pub async fn scaling_rules(&self, group: &str) -> Result<Vec<String>> {
        let (cx, client) = (Cx::reading(self), &self.autoscaling);
        let actions =
            items!(cx, client.describe_scheduled_actions().auto_scaling_group_name(group))?;
        let policies = items!(cx, client.describe_policies().auto_scaling_group_name(group))?;
        let actions = actions.into_iter().filter_map(|it| it.scheduled_action_name);
        let policies = policies.into_iter().filter_map(|it| it.policy_name);
        let actions = actions.map(|name| format!("the scheduled action {name}"));
        Ok(actions.chain(policies.map(|name| format!("the scaling policy {name}"))).collect())
    }

    /// The image of a template's `version`, if it can no longer be launched.
    pub async fn lost_image(&self, template: &str, version: i64) -> Result<Option<String>> {
        let image = self.image_of(template, version).await?;
        let request = self.ec2.describe_images().include_deprecated(true);
        let listed = items!(Cx::reading(self), request.filters(ec2::filter("image-id", [&image])))?;
        Ok(listed.is_empty().then_some(image))
    }

    async fn image_of(&self, template: &str, version: i64) -> Result<String> {
        let request = self.ec2.describe_launch_template_versions().launch_template_id(template);
        let found = call!(Cx::reading(self), request.versions(version.to_string()))?;
        let data =
            found.launch_template_versions().first().and_then(|it| it.launch_template_data());
        sent(data.and_then(|it| it.image_id.clone()), "the image")
    }

    /// Makes a copy of `version` the latest, with the settings that kelson does not know too.
    pub async fn restore_template(&self, template: &str, version: i64) -> Result<()> {
        // A version has to be given one setting of its own.
        let (cx, image) = (Cx::reading(self), self.image_of(template, version).await?);
        let request = (self.ec2.create_launch_template_version().launch_template_id(template))
            .source_version(version.to_string())
            .launch_template_data(RequestLaunchTemplateData::builder().image_id(image).build());
        templates::await_version(&cx, template, call!(cx, request)?.launch_template_version()).await
    }

    /// Whether no instance holds any of these volumes.
    pub async fn are_detached(&self, volumes: &[&str]) -> Result<bool> {
        if volumes.is_empty() {
            return Ok(true);
        }
        let request =
            self.ec2.describe_volumes().filters(ec2::filter("volume-id", volumes.to_vec()));
        let listed = items!(Cx::reading(self), request)?;
        let detached = listed.iter().filter(|it| it.state() == Some(&VolumeState::Available));
        Ok(detached.count() == volumes.len())
    }

    /// Begins a snapshot, and gives its ID. What is written from now on is not in it.
    pub async fn snapshot(&self, volume: &str, description: &str, tags: &Tags) -> Result<String> {
        let request = self.ec2.create_snapshot().volume_id(volume).description(description);
        let request = request.tag_specifications(ec2::tagging(ResourceType::Snapshot, tags));
        let made = call!(Cx::reading(self), request)?;
        if made.state() == Some(&SnapshotState::Error) {
            let why = made.state_message().unwrap_or("no reason given");
            return Err(Error::Unexpected(format!("the snapshot of {volume} has failed: {why}")));
        }
        sent(made.snapshot_id, "the snapshot's ID")
    }

    /// The IDs of the volumes and snapshots that have the cluster's name as a tag.
    pub async fn disks_of(&self, cluster: &str) -> Result<BTreeSet<String>> {
        let (cx, named) = (Cx::reading(self), format!("tag:{}", tags::CLUSTER));
        let volumes = self.ec2.describe_volumes().filters(ec2::filter(&named, [cluster]));
        let snapshots = self.ec2.describe_snapshots().filters(ec2::filter(&named, [cluster]));
        let volumes = items!(cx, volumes)?.into_iter().filter_map(|it| it.volume_id);
        let snapshots = items!(cx, snapshots.owner_ids("self"))?.into_iter();
        Ok(volumes.chain(snapshots.filter_map(|it| it.snapshot_id)).collect())
    }

    /// Sets `tags` on each of these resources of EC2.
    pub async fn tag_all(&self, ids: &[&str], tags: &Tags) -> Result<()> {
        for batch in ids.chunks(TAGGED_AT_ONCE) {
            let batch = batch.iter().map(ToString::to_string).collect();
            let request = self.ec2.create_tags().set_resources(Some(batch));
            call!(Cx::reading(self), request.set_tags(Some(ec2::tag_list(tags))))?;
        }
        Ok(())
    }

    /// Makes a record that exists one of `cluster`'s.
    pub async fn mark_record(&self, record: &Record, cluster: &str) -> Result<()> {
        let mark = [dns::marking(record, cluster)?];
        dns::change(&Cx::reading(self), record.zone.as_str(), mark).await.map(drop)
    }
}
