//! The items that a client has lately written, which its queries read afresh until the index has caught up.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use itertools::Itertools;
use serde::Deserialize;

use crate::{
    Item, KeySchema,
    catalog::Catalog,
    limits::{FRESH_ITEMS, PARTITION_KEY_BYTES},
    names::is_named_by,
    time::Time,
};

/// With half of `settle`, this covers how far the watermark may be ahead of the truth, and clocks that differ.
const MARGIN: Duration = Duration::from_secs(5);

/// Any write request, or one of its parts.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Write {
    table_name: String,
    #[serde(alias = "Key")]
    item: Option<Item>,
    request_items: BTreeMap<String, Vec<BTreeMap<String, Write>>>,
    transact_items: Vec<BTreeMap<String, Write>>,
}

/// Oldest first. Each is a key or, while the table's key is not known, all of an item that could be one.
#[derive(Default)]
pub(super) struct Written(VecDeque<(Item, Time)>);

impl Written {
    pub fn add(&mut self, table: &str, body: &[u8], schema: Option<&KeySchema>, now: Time) {
        let Ok(mut request) = serde_json::from_slice::<Write>(body) else { return };
        let batches =
            std::mem::take(&mut request.request_items).into_iter().filter(|(name, _)| is_named_by(table, name));
        let batched = batches.flat_map(|(_, writes)| writes).flat_map(BTreeMap::into_values);
        let actions = std::mem::take(&mut request.transact_items).into_iter().flatten();
        let named = actions.filter(|(kind, _)| kind != "ConditionCheck").map(|(_, write)| write).chain([request]);
        for item in named.filter(|write| is_named_by(table, &write.table_name)).chain(batched).filter_map(|it| it.item)
        {
            let key = match schema {
                Some(schema) => schema.key(&item),
                None => item
                    .into_iter()
                    .filter(|(_, it)| it.scalar().is_some() && it.size() <= PARTITION_KEY_BYTES)
                    .collect(),
            };
            self.0.retain(|(earlier, _)| *earlier != key);
            if self.0.len() == FRESH_ITEMS {
                self.0.pop_front();
            }
            self.0.push_back((key, now));
        }
    }

    /// The keys of those whose writes may not have reached the index.
    pub fn unapplied(&self, catalog: &Catalog, index: &str) -> Vec<Item> {
        let Some(schema) = catalog.source.as_ref().map(|source| &source.key_schema).filter(|_| !self.0.is_empty())
        else {
            return Vec::new();
        };
        let applied = catalog.watermark().applied_through(index) - catalog.settle() / 2 - MARGIN;
        let recent = self.0.iter().filter(|(key, at)| *at >= applied && schema.id(key).is_some());
        recent.map(|(key, _)| schema.key(key)).collect_vec()
    }
}
