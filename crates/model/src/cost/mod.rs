//! What a cluster's resources cost in a month: how much of each [`Product`] they use, and at what
//! price.

mod product;
mod usage;

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

pub use self::product::Product;
pub use self::usage::{Sizes, Usage};

/// The price of one [`Product::unit`] of each product whose price is known.
pub type Prices = BTreeMap<Product, f64>;

/// What is charged for, and no manifest tells.
pub const LEFT_OUT: [&str; 7] = [
    "traffic, also through NAT gateways and between zones",
    "the load balancers' capacity units",
    "the volumes and load balancers that Kubernetes makes",
    "the state and its backups in S3",
    "gateways and addresses that you brought",
    "CPU credits, detailed monitoring and licences",
    "taxes and discounts",
];

/// A month's cost, or its difference from another's.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub currency: &'static str,
    pub items: Vec<Item>,
    #[serde(serialize_with = "or_unknown")]
    pub monthly: Option<f64>,
    /// The sum of the items whose prices are known.
    #[serde(rename = "monthlyOfKnown", serialize_with = "or_unknown")]
    pub known: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Item {
    pub item: String,
    pub quantity: i64,
    /// The part of the quantity that each group or resource has.
    #[serde(rename = "for")]
    pub users: BTreeMap<String, i64>,
    #[serde(serialize_with = "or_unknown")]
    pub price: Option<f64>,
    /// What the price is for.
    pub unit: &'static str,
    #[serde(serialize_with = "or_unknown")]
    pub monthly: Option<f64>,
}

impl Estimate {
    #[expect(clippy::cast_precision_loss, reason = "quantities are far below 2^52")]
    pub fn of(usage: &Usage, prices: &Prices, currency: &'static str) -> Self {
        let items = usage.0.iter().map(|(product, users)| {
            let (quantity, price) = (users.values().sum::<i64>(), prices.get(product).copied());
            Item {
                item: product.to_string(),
                quantity,
                users: users.clone(),
                price,
                unit: product.unit(),
                monthly: price.map(|price| price * product.units_a_month() * quantity as f64),
            }
        });
        let mut items: Vec<_> = items.collect();
        let monthly = items.iter().try_fold(0.0, |sum, item| Some(sum + item.monthly?));
        let known = monthly.or(items.iter().filter_map(|item| item.monthly).reduce(|a, b| a + b));
        for item in &mut items {
            item.monthly = item.monthly.map(to_cents);
        }
        Self { currency, items, monthly: monthly.map(to_cents), known: known.map(to_cents) }
    }
}

fn to_cents(amount: f64) -> f64 {
    (amount * 100.0).round() / 100.0
}

#[expect(clippy::ref_option, reason = "serde passes the field so")]
fn or_unknown<S: Serializer>(amount: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match amount {
        Some(amount) => serializer.serialize_f64(*amount),
        None => serializer.serialize_str("unknown"),
    }
}
