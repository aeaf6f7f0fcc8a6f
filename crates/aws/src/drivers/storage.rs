use aws_sdk_ec2::types::{self as api, ResourceType, VolumeState};
use kelson_model::kinds::{Disk, Snapshot, Volume};
use kelson_model::{Attrs, Found, Owner, Tags};
use kelson_protocol::{Role, tags};

use super::ec2::{filter, tagging};
use super::{id, nonempty};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Error, Result, Tolerate, sent};
use crate::observe::Scan;

pub(crate) fn read_volume(volume: &api::Volume) -> Option<Volume> {
    let volume_type = volume.volume_type()?.to_string();
    let disk = Disk {
        size: volume.size?,
        // gp2 reports the IOPS that its size gives it, which no request may name.
        iops: volume.iops.filter(|_| matches!(&*volume_type, "gp3" | "io1" | "io2")),
        throughput: volume.throughput.filter(|_| volume_type == "gp3"),
        volume_type,
        encrypted: volume.encrypted == Some(true),
        key: nonempty(volume.kms_key_id()),
    };
    Some(Volume { zone: volume.availability_zone.clone()?, disk })
}

/// Whether `seen` has all that `ModifyVolume` was asked for.
fn has_taken(seen: &Disk, asked: &Disk) -> bool {
    (seen.size, &seen.volume_type) == (asked.size, &asked.volume_type)
        && (asked.iops.is_none() || seen.iops == asked.iops)
        && (asked.throughput.is_none() || seen.throughput == asked.throughput)
}

impl Driver for Volume {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeVolumes"],
        create: &["ec2:CreateVolume", "ec2:CreateTags"],
        update: &["ec2:ModifyVolume", "ec2:CreateTags"],
        delete: &["ec2:DeleteVolume"],
    };
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        // Every machine's disk and every persistent volume has the cluster's tag too.
        let mark = match scan.inherited::<Self>() {
            Some(_) => tags::role(Role::ControlPlane),
            None => tags::RESOURCE.to_owned(),
        };
        let only_own = (!scan.sweep).then(|| filter("tag-key", [mark]));
        let filters = [scan.owned()].into_iter().chain(only_own).collect();
        let volumes = items!(scan, scan.ec2.describe_volumes().set_filters(Some(filters)))?;
        let lasting = volumes.iter().filter(|volume| {
            let goes_with_machine =
                volume.attachments().iter().any(|it| it.delete_on_termination == Some(true));
            !goes_with_machine
                && !matches!(volume.state(), Some(VolumeState::Deleting | VolumeState::Deleted))
        });
        Ok(lasting
            .filter_map(|it| Some(scan.ec2_found(it.volume_id()?, read_volume(it)?, it.tags())))
            .collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.ec2.create_volume())
            .client_token(&cx.token)
            .availability_zone(&self.zone)
            .size(self.disk.size)
            .volume_type(self.disk.volume_type.as_str().into())
            .set_iops(self.disk.iops)
            .set_throughput(self.disk.throughput)
            .encrypted(self.disk.encrypted)
            .set_kms_key_id(self.disk.key.clone())
            .tag_specifications(tagging(ResourceType::Volume, tags));
        let made = call!(cx, request)?;
        let volume = sent(made.volume_id(), "the volume's ID")?;
        // EC2 accepts a key that it cannot use, and then drops the volume without a word.
        let dropped = || {
            Error::Unexpected(format!(
                "EC2 gave up on {volume}; is its KMS key enabled, and may you use it?"
            ))
        };
        cx.until("the volume to become available", async || {
            let seen = items!(cx, cx.ec2.describe_volumes().volume_ids(volume))
                .or_absent()?
                .ok_or_else(dropped)?;
            match seen.first().and_then(api::Volume::state) {
                Some(VolumeState::Error | VolumeState::Deleting | VolumeState::Deleted) => {
                    Err(dropped())
                }
                state => Ok(matches!(state, Some(VolumeState::Available | VolumeState::InUse))),
            }
        })
        .await?;
        Ok(id(volume))
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        let request = (cx.ec2.modify_volume())
            .volume_id(old.id())
            .size(self.disk.size)
            .volume_type(self.disk.volume_type.as_str().into())
            .set_iops(self.disk.iops)
            .set_throughput(self.disk.throughput);
        call!(cx, request)?;
        // Until then a plan would ask for the change again, which EC2 refuses.
        cx.until("the volume to show its new settings", async || {
            let seen = items!(cx, cx.ec2.describe_volumes().volume_ids(old.id()))?;
            Ok(seen.iter().filter_map(read_volume).any(|seen| has_taken(&seen.disk, &self.disk)))
        })
        .await
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_volume().volume_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        let volumes = items!(cx, cx.ec2.describe_volumes().volume_ids(old.id()))?;
        let attachments = volumes.iter().flat_map(api::Volume::attachments);
        Ok(attachments.filter_map(|it| Some(format!("instance {}", it.instance_id()?))).collect())
    }

    fn optional_actions(&self) -> Vec<&'static str> {
        if self.disk.key.is_some() {
            vec!["kms:CreateGrant", "kms:Decrypt", "kms:GenerateDataKeyWithoutPlaintext"]
        } else {
            Vec::new()
        }
    }
}

impl Driver for Snapshot {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeSnapshots"],
        create: &[],
        update: &[],
        delete: &["ec2:DeleteSnapshot"],
    };
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        if !scan.sweep {
            return Ok(Vec::new());
        }
        let request = scan.ec2.describe_snapshots().owner_ids("self").filters(scan.owned());
        let snapshots = items!(scan, request)?;
        let found = snapshots
            .iter()
            .filter_map(|it| Some(scan.ec2_found(it.snapshot_id()?, Self, it.tags())));
        // A backup service copies the tags of etcd's volumes to snapshots that are its own.
        Ok(found.filter(|found| found.owner == Owner::Cluster).collect())
    }

    async fn create(&self, _: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        Err(Error::Unexpected("kelson takes no snapshots".to_owned()))
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_snapshot().snapshot_id(old.id())).map(drop)
    }
}
