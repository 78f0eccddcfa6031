//! What DynamoDB answers to a read of many rows.

use serde::Deserialize;

use crate::Item;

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
