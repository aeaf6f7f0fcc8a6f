//! What would have etcd-manager throw data away, and whether there is anything to fall back on.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use kelson_check::codes::{BACKUP_STALE, ETCD_WOULD_RESET, QUORUM, RESTORE_QUEUED, STATE_DAMAGED};
use kelson_manifest::Finding;
use kelson_model::survey::Seen;
use serde_json::Value;

use crate::boot::Observed;
use crate::{Entry, Etcd, Stored};

const DEFAULT_INTERVAL: Duration = Duration::from_mins(15);
/// How long a new cluster has to found etcd, and a backup may be late beyond two intervals.
const GRACE: Duration = Duration::from_mins(30);

pub(super) fn folders(stored: &Stored, now: Timestamp) -> Vec<Finding> {
    let of = |etcd: &Etcd| {
        let folder = InStore { stored, etcd, now };
        let commands = etcd.folder.commands(&stored.contents).map(|command| {
            let message = format!(
                "a restore of etcd {} is queued in {command}: etcd-manager's next leader carries it \
                 out, and all that was written after its backup is lost",
                etcd.name
            );
            let hint = format!("unless that is meant, run `aws s3 rm {command}`");
            Finding::error(RESTORE_QUEUED, message).hint(hint)
        });
        itertools::chain!(folder.marker(), commands, folder.spec(), folder.backups()).collect_vec()
    };
    stored.etcd().iter().flat_map(of).collect()
}

struct InStore<'a> {
    stored: &'a Stored,
    etcd: &'a Etcd,
    now: Timestamp,
}

impl InStore<'_> {
    fn marker(&self) -> Option<Finding> {
        let (name, marker) = (&self.etcd.name, self.etcd.folder.marker());
        let put_back = format!("`echo '{{}}' | aws s3 cp - {marker}`");
        match self.stored.contents.entry(&marker) {
            Seen::Absent => {}
            Seen::Found(Entry { size: 0, .. }) => {
                let message = format!("{marker} is empty, which stops etcd-manager's leader");
                return Some(
                    Finding::error(STATE_DAMAGED, message).hint(format!("run {put_back}")),
                );
            }
            _ => return None,
        }
        if self.is_new() && self.etcd.last_backup.is_none() {
            let message = format!("etcd {name} has not been founded yet: there is no {marker}");
            let hint = "check again once `kops validate cluster` passes";
            return Some(Finding::warning(ETCD_WOULD_RESET, message).hint(hint));
        }
        let message = format!(
            "{marker} is missing, so etcd-manager would throw away all data of etcd {name} and \
             found an empty cluster"
        );
        let hint = format!(
            "unless the cluster has never run, put it back now, before any `kops update cluster` \
             or roll: {put_back}"
        );
        Some(Finding::error(ETCD_WOULD_RESET, message).hint(hint))
    }

    fn spec(&self) -> Option<Finding> {
        let (place, wanted) = (self.etcd.folder.spec(), self.etcd.members.len());
        let fault = match self.stored.contents.bytes(&place) {
            Seen::Unseen => return None,
            Seen::Absent => "is missing".to_owned(),
            Seen::Found(json) => match serde_json::from_slice::<Value>(json) {
                Ok(spec) if spec["memberCount"] == wanted => return None,
                Ok(spec) => {
                    format!("has a memberCount of {}, and not {wanted}", spec["memberCount"])
                }
                Err(_) => "is not JSON".to_owned(),
            },
        };
        let message = format!(
            "{place} {fault}, so etcd-manager's next leader cannot keep etcd {} whole",
            self.etcd.name
        );
        let hint = format!(
            "see first that etcd-cluster-created is beside it, and then run `{}`",
            self.stored.update_command()
        );
        Some(Finding::error(STATE_DAMAGED, message).hint(hint))
    }

    fn backups(&self) -> Option<Finding> {
        let (Etcd { name, folder, last_backup, .. }, stored) = (self.etcd, self.stored);
        let written = stored.spec.items("etcdClusters").iter().find(|it| it["name"] == **name);
        let interval = written.and_then(|it| it["manager"]["backupInterval"].as_str());
        let interval = interval.and_then(|text| kelson_text::duration::parse(text).ok());
        let allowed = interval.unwrap_or(DEFAULT_INTERVAL).saturating_mul(2).saturating_add(GRACE);
        let message = match last_backup {
            Some(last) if self.is_past(*last, allowed) => {
                format!(
                    "the last backup of etcd {name} in {} is stale: it is from {last}",
                    folder.0
                )
            }
            None if !self.is_new() && !stored.contents.entry(&folder.spec()).is_unseen() => {
                format!("etcd {name} has no backup in {}", folder.0)
            }
            _ => return None,
        };
        let hint = format!(
            "see why with `kubectl -n kube-system logs -l k8s-app=etcd-manager-{name}`, and replace \
             no control-plane node meanwhile"
        );
        Some(Finding::warning(BACKUP_STALE, message).hint(hint))
    }

    fn is_new(&self) -> bool {
        let created = self.stored.spec["metadata"]["creationTimestamp"].as_str();
        created.and_then(|time| time.parse().ok()).is_some_and(|time| !self.is_past(time, GRACE))
    }

    fn is_past(&self, then: Timestamp, span: Duration) -> bool {
        then.checked_add(span).is_ok_and(|end| end < self.now)
    }
}

/// A member whose volume no machine has is down.
pub(super) fn members(Observed { stored, deployed, .. }: Observed<'_>) -> Vec<Finding> {
    let of = |etcd: &Etcd| {
        let volumes =
            etcd.members.iter().flat_map(|(it, _)| etcd.volumes(it, &deployed.etcd_volumes));
        let free =
            volumes.filter(|it| it.instance.is_none()).map(|it| it.volume.id()).collect_vec();
        let (all, up) = (etcd.members.len(), etcd.members.len().saturating_sub(free.len()));
        let fate = match (2 * up > all, 2 * up.saturating_sub(1) > all) {
            (false, _) => ", so it has no quorum",
            (true, false) => ", so the loss of another ends its quorum",
            (true, true) => "",
        };
        let message = format!(
            "etcd {} runs at most {up} of {all} members, as no machine has {} attached{fate}",
            etcd.name,
            free.join(" or ")
        );
        let hint =
            format!("unless a roll is under way, see why with `kelson diagnose {}`", stored.name());
        (!free.is_empty()).then(|| Finding::warning(QUORUM, message).hint(hint))
    };
    stored.etcd().iter().filter_map(of).collect()
}
