//! Reads what the check needs to know of an account, beside the cluster's own resources.
//!
//! Nothing here writes, and nothing fails: a read that is denied or goes wrong is a [`Gap`] in the
//! survey, and one that only the check needs is tried once more at most. Reads run concurrently,
//! and their number depends on what the manifest names, not on its number of groups or on what else
//! the account holds. What is slow to read, or matters only to a change, is left to [`follow_up`].

mod certificate;
mod compute;
mod dns;
pub(crate) mod follow_up;
mod iam;
mod internet_block;
mod named;
mod network;
mod prefix_lists;
mod storage;
mod transit;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, stream};
use kelson_manifest::Cluster;
use kelson_model::Model;
use kelson_model::survey::{Dependencies, Gap, Lookups, Seen, Survey};
use kelson_protocol::state::Location;

use crate::drivers::ec2::{filter, tags};
use crate::error::Error;
use crate::observe::{READS_AT_ONCE, Scan};

pub(crate) fn read<'a>(
    scan: &'a Scan<'_>,
    model: &'a Model,
    deployed: Option<&'a Dependencies>,
) -> LocalBoxFuture<'a, Survey> {
    survey(Surveyor { deployed, ..Surveyor::new(scan, model) }).boxed_local()
}

async fn survey(reader: Surveyor<'_>) -> Survey {
    let network = async {
        let (vpc, count) = Box::pin(reader.vpc()).await;
        let (named, quota, internet_block) = tokio::join!(
            Box::pin(reader.named(&vpc)),
            reader.vpc_quota(&vpc),
            Box::pin(reader.internet_block(&vpc)),
        );
        (vpc, count, named, quota, internet_block)
    };
    let operator = async {
        let caller = reader.caller().await;
        tokio::join!(reader.operator(caller.clone()), reader.account_public_access(&caller))
    };
    let (
        network,
        (operator, public_access),
        mut compute,
        (zones, foreign_zones),
        certificate,
        storage,
        (assets, state_is_foreign),
        profiles,
        roles,
        policies,
        providers,
    ) = tokio::join!(
        Box::pin(network),
        Box::pin(operator),
        Box::pin(reader.compute()),
        Box::pin(reader.zones()),
        Box::pin(reader.certificate()),
        Box::pin(reader.storage()),
        Box::pin(reader.assets()),
        Box::pin(reader.profiles()),
        Box::pin(reader.service_account_roles()),
        Box::pin(reader.managed_policies()),
        Box::pin(reader.providers()),
    );
    let (vpc, named, internet_block);
    (vpc, compute.vpcs, named, compute.quotas.vpcs, internet_block) = network;
    let (buckets, keys);
    (buckets, keys, compute.default_volume_key) = storage;
    let gaps = reader.gaps.take().into_iter().collect();
    Survey {
        operator,
        denied_by_organization: BTreeSet::new(),
        vpc,
        internet_block,
        named,
        certificate,
        compute,
        zones,
        foreign_zones,
        profiles,
        roles,
        policies,
        providers,
        buckets,
        state_is_foreign,
        public_access,
        keys,
        assets,
        gaps,
    }
}

pub(crate) fn actions(cluster: &Cluster) -> impl Iterator<Item = &'static str> {
    let all = [
        certificate::actions,
        compute::actions,
        dns::actions,
        follow_up::actions,
        iam::actions,
        internet_block::actions,
        named::actions,
        network::actions,
        prefix_lists::actions,
        storage::actions,
        transit::actions,
    ];
    all.into_iter().flat_map(|actions| actions(cluster))
}

/// Those of [`actions`] that only judge a plan or its operator.
pub(crate) fn actions_for_a_plan() -> Vec<&'static str> {
    [&iam::OF_USERS[..], &compute::OF_QUOTAS, &follow_up::OWN].concat()
}

struct Surveyor<'a> {
    /// For the reads that the inventory makes too.
    scan: &'a Scan<'a>,
    cluster: &'a Cluster,
    state: &'a Location,
    /// What a cluster that another tool has deployed depends on besides.
    deployed: Option<&'a Dependencies>,
    config: SdkConfig,
    ec2: aws_sdk_ec2::Client,
    iam: aws_sdk_iam::Client,
    gaps: RefCell<BTreeSet<Gap>>,
}

impl<'a> Surveyor<'a> {
    fn new(scan: &'a Scan<'a>, Model { cluster, state, .. }: &'a Model) -> Self {
        let retry = RetryConfig::standard().with_max_attempts(2);
        let config = scan
            .config
            .to_builder()
            .retry_config(retry.with_initial_backoff(Duration::from_millis(200)))
            .timeout_config(
                TimeoutConfig::builder().operation_timeout(Duration::from_secs(30)).build(),
            )
            .build();
        let (ec2, iam) = (client!(aws_sdk_ec2, &config), client!(aws_sdk_iam, &config));
        Self { scan, cluster, state, deployed: None, config, ec2, iam, gaps: RefCell::default() }
    }

    /// The answer to one read, which `action` names.
    async fn ask<T>(
        &self,
        action: &'static str,
        call: impl Future<Output = Result<T, impl Into<Error>>>,
    ) -> Seen<T> {
        let error = match Box::pin(call).await {
            Ok(answer) => return Seen::Found(answer),
            Err(error) => error.into(),
        };
        let reason = match &error {
            _ if error.is_absent() => return Seen::Absent,
            Error::Refused { code, .. } => code.clone(),
            Error::Unauthenticated { why, .. } => why.to_string(),
            _ => "no usable answer".to_owned(),
        };
        self.record(Gap { action, denied: error.is_denied(), reason });
        Seen::Unseen
    }

    fn record(&self, gap: Gap) {
        self.gaps.borrow_mut().insert(gap);
    }
}

/// Reads each distinct name once, many at the same time.
async fn each<'n, T, F: Future<Output = Seen<T>>>(
    names: impl IntoIterator<Item = &'n str>,
    read: impl Fn(&'n str) -> F,
) -> Lookups<T> {
    let names: BTreeSet<_> = names.into_iter().collect();
    let answers = stream::iter(&names).map(|name| read(name)).buffered(READS_AT_ONCE);
    let answers: Vec<_> = answers.collect().await;
    names.into_iter().map(str::to_owned).zip(answers).collect()
}

/// Sorts the answer to one filtered listing by the names that were asked for.
fn sorted_out<I, T>(
    names: &BTreeSet<&str>,
    listing: &Seen<Vec<I>>,
    pick: impl Fn(&I, &str) -> Option<T>,
) -> Lookups<T> {
    let answer =
        |name| listing.as_ref().and_then(|all| all.iter().find_map(|item| pick(item, name)));
    names.iter().map(|name| ((*name).to_owned(), answer(name))).collect()
}

fn text(value: Option<&str>) -> String {
    value.unwrap_or_default().to_owned()
}

fn count(value: Option<i32>) -> u32 {
    value.and_then(|value| value.try_into().ok()).unwrap_or_default()
}

/// The `actions` of those entries whose condition holds.
fn wanted<const N: usize>(entries: [(bool, &[&'static str]); N]) -> Vec<&'static str> {
    entries.into_iter().filter(|entry| entry.0).flat_map(|entry| entry.1).copied().collect()
}
