//! What AWS asks for each product: by its Price List API, and for Spot by EC2's history.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::retry::RetryConfig;
use aws_sdk_pricing::types::{Filter, FilterType};
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use kelson_iam::Partition;
use kelson_iam::policy::{Grant, Statement};
use kelson_model::cost::{Prices, Product};
use serde_json::Value;

use crate::cloud::Cloud;
use crate::error::{Error, Result};

/// The Price List API lets a burst of ten calls through.
const AT_ONCE: usize = 8;

/// The rights for prices. No command fails without them.
pub fn price_grant(region: &str) -> Grant {
    let list = Partition::of(region).price_list_region(region).map(|_| "pricing:GetProducts");
    let actions = ["ec2:DescribeSpotPriceHistory"].into_iter().chain(list);
    Grant::new("look up prices", Statement::allow(actions, ["*"]))
}

/// One `GetProducts`, with all its pages.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Query<'a> {
    service: &'static str,
    filters: Vec<(&'static str, &'a str)>,
}

impl Cloud {
    /// The prices of `products`, a call's at a time, so that the caller can stop waiting and keep
    /// what it has. No refusal is waited out.
    pub fn prices<'a>(&'a self, products: &[&'a Product]) -> LocalBoxStream<'a, Result<Prices>> {
        let (region, mut queries) = (self.region(), BTreeMap::<_, Vec<_>>::new());
        let client = Partition::of(region).price_list_region(region).map(|home| {
            let config = settings!(aws_sdk_pricing, &self.config).region(Region::from_static(home));
            let tries = RetryConfig::standard().with_max_attempts(2);
            let tries = tries.with_initial_backoff(Duration::from_millis(200));
            aws_sdk_pricing::Client::from_conf(config.retry_config(tries).build())
        });
        for (product, (query, usage)) in
            products.iter().filter_map(|it| Some((*it, query(it, region)?)))
        {
            queries.entry(query).or_default().push((product, usage));
        }
        let listed = queries.into_iter().filter_map(move |(query, wanted)| {
            Some(list_prices(client.clone()?, query, wanted, region).boxed_local())
        });
        let spot = self.spot_prices(products.to_vec()).boxed_local();
        stream::iter([spot].into_iter().chain(listed)).buffer_unordered(AT_ONCE).boxed_local()
    }

    /// Each is the mean over its types and zones, as far as those are on offer.
    async fn spot_prices(&self, products: Vec<&Product>) -> Result<Prices> {
        let spot = products.into_iter().filter_map(|product| match product {
            Product::Spot { types, zones } => Some((product, types, zones)),
            _ => None,
        });
        let spot = spot.collect_vec();
        let types: BTreeSet<_> = spot.iter().flat_map(|(_, types, _)| *types).collect();
        if types.is_empty() {
            return Ok(Prices::new());
        }
        let request = (self.ec2.describe_spot_price_history())
            .set_instance_types(Some(types.iter().map(|it| it.as_str().into()).collect()))
            .product_descriptions("Linux/UNIX")
            .start_time(SystemTime::now().into());
        let history = request.into_paginator().items().send().try_collect().await?;
        let latest: BTreeMap<_, _> = (history.iter().sorted_by_key(|it| it.timestamp))
            .filter_map(|it| {
                let pool = (it.instance_type()?.as_str(), it.availability_zone()?);
                Some((pool, positive(it.spot_price()?)?))
            })
            .collect();
        let means = spot.into_iter().filter_map(|(product, types, zones)| {
            let pools = types.iter().cartesian_product(zones);
            let prices = pools.filter_map(|(kind, zone)| latest.get(&(&**kind, &**zone)));
            let (sum, count) = prices.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
            (count > 0.0).then(|| (product.clone(), sum / count))
        });
        Ok(means.collect())
    }
}

/// How to find `product`: the query, and among its answers the usage type, if that takes one.
fn query<'a>(product: &'a Product, region: &'a str) -> Option<(Query<'a>, Option<String>)> {
    const EC2: &str = "AmazonEC2";
    let family = |name| ("productFamily", name);
    let (service, mut filters, usage) = match product {
        Product::Spot { .. } | Product::UnnamedInstance => return None,
        // Bare metal has a family of its own, so none is named.
        Product::Instance { instance_type, is_dedicated } => {
            let filters = vec![
                ("instanceType", instance_type.as_str()),
                ("tenancy", if *is_dedicated { "Dedicated" } else { "Shared" }),
                ("operatingSystem", "Linux"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
            ];
            (EC2, filters, None)
        }
        Product::Storage(kind) => (EC2, vec![family("Storage"), ("volumeApiName", kind)], None),
        Product::Iops { volume_type, tier } => {
            let kind = if volume_type == "io1" { "piops" } else { volume_type };
            let tier = if *tier > 1 { format!(".tier{tier}") } else { String::new() };
            (EC2, vec![family("System Operation")], Some(format!("EBS:VolumeP-IOPS.{kind}{tier}")))
        }
        Product::Throughput => {
            let usage = "EBS:VolumeP-Throughput.gp3";
            (EC2, vec![family("Provisioned Throughput")], Some(usage.into()))
        }
        Product::NatGateway => (EC2, vec![family("NAT Gateway")], Some("NatGateway-Hours".into())),
        Product::LoadBalancer => {
            let filters = vec![family("Load Balancer-Network"), ("locationType", "AWS Region")];
            ("AWSELB", filters, Some("LoadBalancerUsage".into()))
        }
        Product::PublicAddress => ("AmazonVPC", vec![], Some("PublicIPv4:InUseAddress".into())),
        Product::HostedZone => {
            ("AmazonRoute53", vec![family("DNS Zone")], Some("HostedZone".into()))
        }
    };
    filters.extend((*product != Product::HostedZone).then_some(("regionCode", region)));
    Some((Query { service, filters }, usage))
}

async fn list_prices(
    client: aws_sdk_pricing::Client,
    Query { service, filters }: Query<'_>,
    wanted: Vec<(&Product, Option<String>)>,
    region: &str,
) -> Result<Prices> {
    let filters = filters.into_iter().filter_map(|(field, value)| {
        Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build().ok()
    });
    let request = client.get_products().service_code(service).set_filters(Some(filters.collect()));
    let offers = request.max_results(100).into_paginator().items().send().try_collect().await;
    let offers = offers.map_err(Error::from)?;
    let offers = offers.iter().filter_map(|text| serde_json::from_str::<Value>(text).ok());
    let (offers, currency) = (offers.collect_vec(), Partition::of(region).currency());
    let prices = wanted.into_iter().filter_map(|(product, usage)| {
        let is_wanted = |offer: &&Value| usage.as_ref().is_none_or(|it| has_usage_type(offer, it));
        let price =
            offers.iter().filter(is_wanted).find_map(|offer| first_tier(offer, currency))?;
        Some((product.clone(), price))
    });
    Ok(prices.collect())
}

/// A usage type begins with a code of its region, such as `EUN1-`, but often not in us-east-1.
fn has_usage_type(offer: &Value, wanted: &str) -> bool {
    let found = offer["product"]["attributes"]["usagetype"].as_str().unwrap_or_default();
    found == wanted || found.split_once('-').is_some_and(|(_, rest)| rest == wanted)
}

/// The price on demand, for one [`Product::unit`].
fn first_tier(offer: &Value, currency: &str) -> Option<f64> {
    let terms = offer["terms"]["OnDemand"].as_object()?.values();
    let mut tiers = terms.filter_map(|term| term["priceDimensions"].as_object()).flatten();
    let (_, tier) = tiers.find(|(_, it)| it["beginRange"].as_str().is_none_or(|it| it == "0"))?;
    let is_for_a_gibibyte = tier["unit"].as_str()?.eq_ignore_ascii_case("GiBps-mo");
    Some(
        positive(tier["pricePerUnit"][currency].as_str()?)?
            / if is_for_a_gibibyte { 1024.0 } else { 1.0 },
    )
}

/// The list has 0 for what is paid for in another way.
fn positive(price: &str) -> Option<f64> {
    price.parse().ok().filter(|price: &f64| price.is_normal() && *price > 0.0)
}
