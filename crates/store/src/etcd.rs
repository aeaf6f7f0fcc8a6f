//! The records through which the CLI and the control-plane nodes run etcd.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use kelson_protocol::etcd::{Generation, Orders, Status};

use crate::{Error, Result, Store, Swap, to_json};

impl Store {
    /// The current generation, which a cluster has from its first apply on.
    pub async fn generation(&self) -> Result<Generation> {
        let key = self.location().etcd_generation();
        self.bucket().get_json(&key).await?.ok_or_else(|| Error::Missing(self.bucket().url(&key)))
    }

    /// The record of the generation to write, if that is missing or damaged.
    ///
    /// It names no backup, so a restore that was under way is not taken up again.
    pub async fn lost_generation(&self) -> Result<Option<Generation>> {
        match self.generation().await {
            Err(Error::Missing(_) | Error::Damaged { .. }) => {
                let number = self.last_with_data().await?.unwrap_or(Generation::FIRST.number);
                Ok(Some(Generation { number, ..Generation::FIRST }))
            }
            read => read.map(|_| None),
        }
    }

    /// The number of the last generation in which a member has had data, if any ever has.
    pub async fn last_with_data(&self) -> Result<Option<u32>> {
        let (records, mut numbers) = (self.location().etcd_records(), Vec::new());
        for key in self.bucket().list(&records).await? {
            match key[records.len()..].split('/').collect::<Vec<_>>()[..] {
                [number, _, "started", _] => numbers.extend(number.parse::<u32>()),
                // A first start is written once, so a rule that expires objects takes it first.
                ["status", _] => {
                    let status =
                        Error::unless_damaged(self.bucket().get_json::<Status>(&key).await)?;
                    numbers.extend(
                        status
                            .iter()
                            .flat_map(|it| it.etcd.values())
                            .filter_map(|it| it.generation),
                    );
                }
                _ => {}
            }
        }
        Ok(numbers.into_iter().max())
    }

    /// The names of the members that have held data of one etcd cluster in a generation.
    pub async fn started(&self, generation: u32, etcd: &str) -> Result<BTreeSet<String>> {
        let folder = self.location().etcd_first_starts(generation, etcd);
        let keys = self.bucket().list(&folder).await?;
        let names = keys.iter().filter_map(|key| key.strip_prefix(&folder)?.strip_suffix(".json"));
        Ok(names.map(str::to_owned).collect())
    }

    pub async fn orders(&self) -> Result<Orders> {
        Ok(self.bucket().get_json(&self.location().etcd_orders()).await?.unwrap_or_default())
    }

    /// Issues the orders anew, with `change` made to them. It takes no lease, and loses no change
    /// that another makes at the same time.
    pub async fn order(&self, change: impl Fn(&mut Orders)) -> Result<Orders> {
        let (bucket, key) = (self.bucket(), self.location().etcd_orders());
        let mut stored = bucket.get(&key).await?;
        loop {
            let before = stored.as_ref().map(|stored| bucket.parse(&key, &stored.value));
            let mut orders: Orders = before.transpose()?.unwrap_or_default();
            let later = orders.issued.checked_add(Duration::from_nanos(1));
            orders.issued =
                later.map_err(|error| bucket.damaged(&key, error))?.max(Timestamp::now());
            change(&mut orders);
            let from = stored.as_ref().map(|stored| &stored.etag);
            match bucket.swap(&key, from, to_json(&orders)).await? {
                Swap::Written(_) => return Ok(orders),
                Swap::Refused(theirs) => stored = theirs,
            }
        }
    }

    /// What the control-plane node of the instance group `group` said last.
    pub async fn etcd_status(&self, group: &str) -> Result<Option<Status>> {
        self.bucket().get_json(&self.location().etcd_status(group)).await
    }

    pub async fn put_etcd_status(&self, group: &str, status: &Status) -> Result<()> {
        self.bucket().put(&self.location().etcd_status(group), to_json(status)).await
    }
}
