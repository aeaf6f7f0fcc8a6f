//! A month's cost, as a table or as the last line of a plan.

use std::fmt;

use kelson_model::cost::{Estimate, Item};
use kelson_ops::review::Cost;

use super::{Table, harmless, listed};

const USERS_WIDTH: usize = 40;
const ITEMS_WIDTH: usize = 200;

pub(crate) struct CostTable<'a>(pub(crate) &'a Cost);

impl fmt::Display for CostTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(cost @ Cost { estimate: Estimate { currency, items, .. }, .. }) = self;
        let rows = items.iter().map(|Item { item, quantity, users, price, unit, monthly }| {
            // Spot's means have many places.
            let price = price.map(|price| format!("{}/{unit}", (price * 1e6).round() / 1e6));
            [
                quantity.to_string(),
                item.clone(),
                price.unwrap_or_else(|| "unknown".to_owned()),
                monthly.map_or_else(|| "unknown".to_owned(), |amount| format!("{amount:.2}")),
                listed(&users.keys().cloned().collect::<Vec<_>>(), USERS_WIDTH),
            ]
        });
        let heading = ["QUANTITY", "ITEM", "PRICE", &format!("{currency}/MONTH"), "FOR"];
        writeln!(f, "{}\n\nIn all: {}.", Table::new(heading, rows), total(cost))?;
        why_unknown(cost).map_or(Ok(()), |why| writeln!(f, "{why}"))
    }
}

/// Such as `312.40 USD a month`.
pub(crate) fn total(Cost { estimate, .. }: &Cost) -> String {
    match (estimate.monthly, estimate.known) {
        (Some(amount), _) => format!("{amount:.2} {} a month", estimate.currency),
        (_, Some(part)) => format!("unknown, and at least {part:.2} {} a month", estimate.currency),
        (None, None) => "unknown".to_owned(),
    }
}

/// Such as `+70.08 USD a month: +1 m5.large`.
pub(crate) fn difference(Cost { estimate, .. }: &Cost) -> String {
    let items = estimate.items.iter().map(|it| format!("{:+} {}", it.quantity, it.item));
    let amount =
        estimate.monthly.map(|amount| format!("{amount:+.2} {} a month", estimate.currency));
    let amount = amount.as_deref().unwrap_or("an unknown amount");
    format!("{amount}: {}", listed(&items.collect::<Vec<_>>(), ITEMS_WIDTH))
}

pub(crate) fn why_unknown(cost: &Cost) -> Option<String> {
    cost.unknown_because.as_ref().map(|why| format!("Prices are lacking: {}.", harmless(why)))
}
