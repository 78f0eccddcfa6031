//! What one index's entries cost to write and to recheck, judged from a sample. Nothing here does I/O.

use itertools::Itertools;
use serde::Serialize;
use xgsi_core::{Entry, Index, Item, totals::Group};

use crate::maintain::{read_units, write_units};

/// On-demand prices in us-east-1, in dollars a million.
pub const WRITE_PRICE: f64 = 0.625;
pub const READ_PRICE: f64 = 0.125;
pub const QUEUE_PRICE: f64 = 0.40;

/// Dollars with xgsi, and with a native GSI.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Price {
    pub xgsi: f64,
    pub native: f64,
}

/// One value for each kind of change to an item's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ByChange<T> {
    pub insert: T,
    pub update: T,
    pub key_move: T,
    pub delete: T,
}

impl<T> ByChange<T> {
    pub fn all(self) -> [T; 4] {
        [self.insert, self.update, self.key_move, self.delete]
    }
}

/// Sums over the sampled items that have entries.
#[derive(Default)]
pub struct Units {
    pub items: f64,
    pub entries: f64,
    pub most_entries: usize,
    pub entry_bytes: f64,
    pub native_writes: f64,
    pub item_writes: f64,
    entry_writes: f64,
    entry_reads: f64,
    item_reads: f64,
    /// The group of each entry, if the index has totals.
    groups: Vec<Group>,
}

impl Units {
    pub fn of(index: &Index, items: &[Item]) -> Self {
        let mut units = Self::default();
        for (item, id) in items.iter().filter_map(|item| Some((item, index.key_schema.id(item)?))) {
            let entries = index.entries(item, &id).into_iter().filter(|entry| !entry.key.violation).collect_vec();
            if !entries.is_empty() {
                units.add(index, item, &entries);
            }
        }
        units
    }

    fn add(&mut self, index: &Index, item: &Item, entries: &[Entry]) {
        self.items += 1.0;
        self.most_entries = self.most_entries.max(entries.len());
        self.item_writes += write_units(item.size());
        self.item_reads += read_units(item.size());
        for entry in entries {
            self.entries += 1.0;
            self.entry_bytes += entry.size as f64;
            self.groups.extend(index.totals_table.as_ref().and_then(|_| Group::of(index, &entry.key)));
            self.entry_writes += write_units(entry.size);
            self.entry_reads += read_units(entry.size);
            self.native_writes += write_units(entry.attributes().map(|(name, value)| name.len() + value.size()).sum());
        }
    }

    pub fn per_item(&self, sum: f64) -> f64 {
        sum / self.items.max(1.0)
    }

    /// How many rows of totals it takes to write the entries, `batch` at a time and in random order.
    fn totals_rows(&self, batch: f64) -> f64 {
        let (entries, batch) = (self.groups.len() as f64, batch.min(self.groups.len() as f64));
        let chance_met = |members: usize| 1.0 - (1.0 - batch / entries).powi(members as i32);
        self.groups.iter().counts().into_values().sorted().map(|members| chance_met(members) * entries / batch).sum()
    }

    /// Write units for all of the entries. A transaction costs double, and writes the row of each group that it meets.
    pub fn writes(&self, batch: f64) -> f64 {
        if self.groups.is_empty() { self.entry_writes } else { 2.0 * (self.entry_writes + self.totals_rows(batch)) }
    }

    /// The capacity for a million changes that come `batch` at a time. All but an insert are rechecked.
    pub fn capacity(&self, index: &Index, batch: f64) -> ByChange<Price> {
        let (write, native_write) = (self.writes(batch) * WRITE_PRICE, self.native_writes * WRITE_PRICE);
        let has_sums = index.definition.totals.as_ref().is_some_and(|totals| !totals.sum.is_empty());
        let rewrite = if has_sums { write } else { self.entry_writes * WRITE_PRICE };
        let recheck = |entry_reads: f64| (self.item_reads + entry_reads) * READ_PRICE;
        let recheck_gone = recheck(self.entries + self.totals_rows(batch));
        let price = |xgsi, native| Price { xgsi: self.per_item(xgsi), native: self.per_item(native) };
        ByChange {
            insert: price(write, native_write),
            update: price(rewrite + recheck(self.entry_reads), native_write),
            key_move: price(2.0 * write + recheck_gone, 2.0 * native_write),
            delete: price(write + recheck_gone, native_write),
        }
    }
}
