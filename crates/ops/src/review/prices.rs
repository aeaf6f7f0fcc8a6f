//! Puts prices on a usage. No command fails for want of one, or waits long.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kelson_aws::Cloud;
use kelson_iam::Partition;
use kelson_model::cost::{Estimate, Prices, Product, Usage};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::cluster::{Opener, variable};
use crate::files::Cache;
use crate::{Error, Result};

/// How long a price is believed.
const LIST_PRICE_LASTS: SignedDuration = SignedDuration::from_hours(7 * 24);
const SPOT_PRICE_LASTS: SignedDuration = SignedDuration::from_hours(1);
/// How long a plan does not ask again for a price that it did not get.
const MISS_LASTS: SignedDuration = SignedDuration::from_hours(1);

/// How hard to try for the prices that the cache lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// AWS is not asked.
    Offline,
    /// For a command that is about something else.
    InPassing,
    Full,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Why some price is unknown, if one is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_because: Option<String>,
}

/// What AWS last said to each product, by the product's name.
type Answers = BTreeMap<String, Answer>;

#[derive(Serialize, Deserialize)]
struct Answer {
    price: Result<f64, String>,
    time: Timestamp,
}

impl Answer {
    fn holds(&self, product: &Product, effort: Effort) -> bool {
        let lasts = match (&self.price, product) {
            (Err(_), _) if effort == Effort::Full => return false,
            (Err(_), _) => MISS_LASTS,
            (_, Product::Spot { .. }) => SPOT_PRICE_LASTS,
            _ => LIST_PRICE_LASTS,
        };
        Timestamp::now().duration_since(self.time).abs() < lasts
    }
}

impl Opener {
    pub(crate) async fn cost_of(&self, usage: &Usage, region: &str, effort: Effort) -> Cost {
        let (mut prices, mut unknown_because) = (Prices::new(), None);
        let answers = Box::pin(self.answers(usage, region, effort)).await;
        for product in usage.products() {
            match answers.as_ref().map(|all| all.get(&product.to_string()).map(|it| &it.price)) {
                Ok(Some(Ok(price))) => _ = prices.insert(product.clone(), *price),
                Ok(Some(Err(why))) => _ = unknown_because.get_or_insert_with(|| why.clone()),
                Ok(None) => _ = unknown_because.get_or_insert_with(|| "AWS was not asked".into()),
                Err(error) => unknown_because = Some(error.in_short()),
            }
        }
        let estimate = Estimate::of(usage, &prices, Partition::of(region).currency());
        Cost { estimate, unknown_because }
    }

    async fn answers(&self, usage: &Usage, region: &str, effort: Effort) -> Result<Answers> {
        if let Some(why) = self.environment.conditions().no_prices {
            return Err(Error::other(why));
        }
        let config = self.aws(Some(region)).await?;
        // What an emulator says is not kept as what AWS has said.
        let cache = Cache::new(folder(), &json!([region, config.endpoint_url()]));
        let mut answers: Answers = cache.read().unwrap_or_default();
        let mut wanted = Vec::new();
        for product in usage.products() {
            let name = product.to_string();
            if answers.get(&name).is_none_or(|answer| !answer.holds(product, effort)) {
                answers.remove(&name);
                wanted.push(product);
            }
        }
        let patience = Duration::from_secs(if effort == Effort::Full { 10 } else { 2 });
        if wanted.is_empty() || effort == Effort::Offline {
            return Ok(answers);
        }

        let (prices, failure) = ask(&Cloud::new(&config), &wanted, patience).await;
        let has_list = Partition::of(region).price_list_region(region).is_some();
        for product in wanted {
            let why = || match (product, &failure) {
                (Product::UnnamedInstance, _) => "AWS chooses the instances' types".to_owned(),
                _ if !has_list => format!("the partition of {region} has no Price List API"),
                (_, Some(failure)) => failure.clone(),
                (_, None) => format!("AWS has no price for {product} in {region}"),
            };
            let price = prices.get(product).copied().ok_or_else(why);
            answers.insert(product.to_string(), Answer { price, time: Timestamp::now() });
        }
        cache.write(&answers);
        Ok(answers)
    }
}

/// The prices that come in time, and the first failure.
async fn ask(cloud: &Cloud, wanted: &[&Product], patience: Duration) -> (Prices, Option<String>) {
    let (mut prices, mut failure, mut answers) = (Prices::new(), None, cloud.prices(wanted));
    let gather = async {
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(some) => prices.extend(some),
                Err(error) => _ = failure.get_or_insert(error.to_string()),
            }
        }
    };
    let late = timeout(patience, gather).await.err();
    (prices, failure.or(late.map(|_| format!("AWS gave no price in {} s", patience.as_secs()))))
}

fn folder() -> Option<PathBuf> {
    let set = variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("kelson/prices"))
}
