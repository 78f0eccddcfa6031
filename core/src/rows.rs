//! Reads of many rows: what DynamoDB answers, and the request for many keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Item, to_json};

/// Capacity that a call consumed.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Capacity {
    /// Read or write units.
    #[serde(rename = "CapacityUnits", default)]
    pub units: f64,
}

/// One page of a `Query` or `Scan`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Rows {
    /// The rows.
    pub items: Vec<Item>,
    /// Where the next page starts, unless this is the last.
    pub last_evaluated_key: Option<Item>,
    /// What it cost, if the request asked.
    pub consumed_capacity: Capacity,
    /// How many rows matched.
    pub count: u64,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Keys<K> {
    #[serde(default)]
    keys: K,
    #[serde(skip_deserializing)]
    consistent_read: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct BatchGet<'a> {
    request_items: BTreeMap<&'a str, Keys<&'a [Item]>>,
    return_consumed_capacity: &'static str,
}

/// The answer to a `BatchGetItem`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct BatchGot {
    responses: BTreeMap<String, Vec<Item>>,
    unprocessed_keys: BTreeMap<String, Keys<Vec<Item>>>,
    consumed_capacity: Vec<Capacity>,
}

/// The body of a consistent `BatchGetItem`, for up to 100 distinct keys.
pub fn batch_get(table: &str, keys: &[Item]) -> String {
    let request_items = [(table, Keys { keys, consistent_read: true })].into();
    to_json(&BatchGet { request_items, return_consumed_capacity: "TOTAL" })
}

impl BatchGot {
    /// Adds its items and what they cost to those read so far, and gives the keys that it left unread.
    pub fn add_to(self, items: &mut Vec<Item>, units: &mut f64) -> Vec<Item> {
        items.extend(self.responses.into_values().flatten());
        *units += self.consumed_capacity.iter().map(|used| used.units).sum::<f64>();
        self.unprocessed_keys.into_values().flat_map(|left| left.keys).collect()
    }
}
