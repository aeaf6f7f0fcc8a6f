//! When a backup is due, and which older one makes room for it.
//!
//! Control-plane nodes may not delete in S3. So an etcd cluster's backups have a fixed number of
//! slots, in four rings, and a new backup overwrites the oldest of its ring.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupPolicy {
    pub interval: Duration,
    pub retention_days: u32,
}

impl Default for BackupPolicy {
    fn default() -> Self {
        Self { interval: Duration::from_mins(15), retention_days: 90 }
    }
}

impl BackupPolicy {
    fn slots(self, ring: Ring) -> u32 {
        let days = self.retention_days.max(1);
        match ring {
            Ring::Daily => days,
            Ring::Hourly => {
                let apart = self.period(ring).as_secs();
                u32::try_from(u64::from(days.min(7)) * 86_400 / apart).unwrap_or(1).max(1)
            }
            Ring::Recent => 12,
            Ring::Manual => 20,
        }
    }

    /// The time between two backups that are kept as long as those of `ring`, or longer.
    fn period(self, ring: Ring) -> Duration {
        self.interval.max(match ring {
            Ring::Daily => Duration::from_hours(24),
            Ring::Hourly => Duration::from_hours(1),
            Ring::Recent | Ring::Manual => Duration::ZERO,
        })
    }
}

/// Backups that are kept alike. The scheduled rings are ordered by how long, the longest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Ring {
    /// One a day, for the days of retention.
    Daily,
    /// One an hour, for a week.
    Hourly,
    /// The last few of the other scheduled backups.
    Recent,
    /// The last backups that were asked for.
    Manual,
}

impl Ring {
    const SCHEDULED: [Self; 3] = [Self::Daily, Self::Hourly, Self::Recent];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The place of one backup. It prints as its object's name, such as `daily-7.backup`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{}-{index}.backup", ring.name())]
pub struct Slot {
    pub ring: Ring,
    /// The place in the ring, from 0.
    pub index: u32,
}

impl Slot {
    pub fn named(name: &str) -> Option<Self> {
        let (ring, index) = name.strip_suffix(".backup")?.split_once('-')?;
        let ring =
            Ring::SCHEDULED.into_iter().chain([Ring::Manual]).find(|it| it.name() == ring)?;
        Some(Self { ring, index: index.parse().ok()? }).filter(|slot| slot.to_string() == name)
    }
}

/// The slots of one etcd cluster that hold a backup, and since when.
#[derive(Clone, Debug, Default)]
pub struct BackupIndex(pub BTreeMap<Slot, Timestamp>);

impl BackupIndex {
    pub fn last(&self) -> Option<Timestamp> {
        self.0.values().copied().max()
    }

    pub fn newest(&self, ring: Ring) -> Option<Slot> {
        self.newest_first(ring).first().copied()
    }

    /// The ring that a backup is due for, if one is. A daily one serves as that hour's too.
    pub fn due(&self, policy: BackupPolicy, now: Timestamp) -> Option<Ring> {
        Ring::SCHEDULED.into_iter().find(|&ring| {
            let serving = self.0.iter().filter(|(slot, _)| slot.ring <= ring);
            serving
                .map(|(_, stored)| now.duration_since(*stored))
                .min()
                .is_none_or(|age| !age.is_negative() && age.unsigned_abs() >= policy.period(ring))
        })
    }

    /// Where the next backup of `ring` goes: over the oldest, once the ring is full.
    pub fn next(&self, policy: BackupPolicy, ring: Ring) -> Slot {
        let held = self.newest_first(ring);
        let full = held.last().copied().filter(|_| held.len() >= policy.slots(ring) as usize);
        full.unwrap_or_else(|| {
            let mut slot = Slot { ring, index: 0 };
            while self.0.contains_key(&slot) {
                slot.index += 1;
            }
            slot
        })
    }

    /// The backups that a shortened retention has no room for.
    pub fn surplus(&self, policy: BackupPolicy) -> impl Iterator<Item = Slot> {
        let beyond = move |ring| self.newest_first(ring).into_iter().skip(policy.slots(ring) as _);
        Ring::SCHEDULED.into_iter().flat_map(beyond)
    }

    fn newest_first(&self, ring: Ring) -> Vec<Slot> {
        let mut slots: Vec<_> = self.0.keys().copied().filter(|slot| slot.ring == ring).collect();
        slots.sort_by_key(|slot| std::cmp::Reverse(self.0[slot]));
        slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);
    const DAY: Duration = Duration::from_hours(24);

    /// Follows the schedule for a while, and says when that ended.
    fn run(
        index: &mut BackupIndex,
        policy: BackupPolicy,
        from: Timestamp,
        span: Duration,
    ) -> Timestamp {
        let mut now = from;
        while now < from + span {
            if let Some(ring) = index.due(policy, now) {
                index.0.insert(index.next(policy, ring), now);
            }
            now += policy.interval;
        }
        now
    }

    #[test]
    fn backups_thin_out_with_age_in_a_fixed_number_of_slots() {
        let policy = BackupPolicy { retention_days: 10, ..BackupPolicy::default() };
        let mut index = BackupIndex::default();
        let now = run(&mut index, policy, Timestamp::UNIX_EPOCH, DAY * 15);
        assert_eq!(index.0.len(), 10 + 168 + 12);

        let mut ages: Vec<_> =
            index.0.values().map(|stored| now.duration_since(*stored).unsigned_abs()).collect();
        ages.sort();
        assert_eq!((ages[0], ages[ages.len() - 1]), (policy.interval, DAY * 10));
        for pair in ages.windows(2) {
            let gap = match pair[0] {
                age if age < HOUR * 3 => policy.interval,
                age if age < DAY * 7 => HOUR,
                _ => DAY,
            };
            assert!(pair[0] < pair[1] && pair[1] <= pair[0] + gap, "{pair:?}");
        }
    }

    #[test]
    fn a_long_silence_costs_only_the_oldest_backup() {
        let policy = BackupPolicy { interval: DAY, retention_days: 3 };
        let mut index = BackupIndex::default();
        let end = run(&mut index, policy, Timestamp::UNIX_EPOCH, DAY * 5);
        run(&mut index, policy, end + DAY * 400, DAY);
        let kept =
            |days| index.0.values().any(|stored| *stored == Timestamp::UNIX_EPOCH + DAY * days);
        assert_eq!([2, 3, 4, 405].map(kept), [false, true, true, true]);
    }

    #[test]
    fn a_shorter_retention_gives_up_the_oldest() {
        let policy = |retention_days| BackupPolicy { interval: DAY, retention_days };
        let mut index = BackupIndex::default();
        run(&mut index, policy(4), Timestamp::UNIX_EPOCH, DAY * 6);
        assert_eq!(index.surplus(policy(4)).count(), 0);
        let surplus: Vec<_> = index.surplus(policy(2)).map(|slot| index.0[&slot]).collect();
        assert_eq!(surplus, [3, 2].map(|days| Timestamp::UNIX_EPOCH + DAY * days));
    }

    #[test]
    fn only_a_slots_own_spelling_names_it() {
        assert_eq!(Slot::named("daily-7.backup"), Some(Slot { ring: Ring::Daily, index: 7 }));
        for name in ["daily-07.backup", "weekly-1.backup", "daily-7.db", "daily-.backup"] {
            assert_eq!(Slot::named(name), None);
        }
    }
}
