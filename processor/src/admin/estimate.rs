//! What a definition would hold and cost, judged from a sample. Nothing here does I/O.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use xgsi_core::{
    Index, Item, Value,
    definition::{NoKey, Rule},
    limits::SHARDS,
    to_json,
};

use super::{
    costs::{ByChange, Price, QUEUE_PRICE, READ_PRICE, Units, WRITE_PRICE},
    warnings::warnings,
};

/// Upkeep is priced for batches of this many records.
const BATCH: f64 = 100.0;
/// One partition takes 1,000 write units a second. Shards are suggested for a table that peaks at this.
const PEAK_WRITES: f64 = 8000.0;
const EXAMPLES: usize = 3;

#[derive(Debug, Default)]
pub struct Sample {
    pub items: Vec<Item>,
    /// Items in the table: exact if the sample is whole, and otherwise up to six hours old.
    pub table_items: u64,
    pub is_whole: bool,
}

impl Sample {
    /// From a sum over the sample to the sum over the table.
    pub fn scale(&self, sum: f64) -> f64 {
        sum * self.table_items as f64 / self.items.len().max(1) as f64
    }

    /// Read units for one consistent scan of the table.
    pub fn scan_units(&self) -> f64 {
        self.scale(self.items.iter().map(Item::size).sum::<usize>() as f64 / 4096.0)
    }
}

/// What one rule makes of the sample.
#[derive(Debug, Serialize)]
pub struct RuleYield {
    pub entity: Option<String>,
    pub items: usize,
    pub entries: usize,
    /// A key that it gives.
    pub example: Option<Vec<Value>>,
}

#[derive(Debug, Serialize)]
pub struct Violation {
    pub key: Item,
    pub reason: String,
}

/// A partition key that takes too many of the entries.
#[derive(Debug, Serialize)]
pub struct HotKey {
    pub key: Vec<Value>,
    pub share: f64,
    pub suggested_shards: u32,
}

#[derive(Debug, Serialize)]
pub struct Costs {
    /// For the whole table. The native way rewrites each item to add the keys.
    pub backfill: Price,
    /// Each of these is for a million changes to items that have entries.
    #[serde(flatten)]
    pub upkeep: ByChange<Price>,
}

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub index: String,
    pub rules: Vec<RuleYield>,
    /// In the sample.
    pub entries: usize,
    /// Over the sampled items that have entries.
    pub entries_per_item: f64,
    pub most_entries: usize,
    pub write_units_per_item: f64,
    pub violations: usize,
    pub violation_examples: Vec<Violation>,
    pub hot_keys: Vec<HotKey>,
    /// Some items whose keys differ from those that the present generation gives them.
    pub key_changes: Vec<KeyChange>,
    /// Signs in the sample that the definition has a mistake in it.
    pub warnings: Vec<String>,
    /// For the whole table.
    pub backfill_read_units: f64,
    pub backfill_write_units: f64,
    pub dollars: Costs,
}

/// One item's first few keys by two definitions.
#[derive(Debug, Serialize)]
pub struct KeyChange {
    pub key: Item,
    pub before: Vec<Vec<Value>>,
    pub after: Vec<Vec<Value>>,
}

pub fn key_changes(old: &Index, new: &Index, items: &[Item]) -> Vec<KeyChange> {
    let keys = |index: &Index, item| {
        let keys = index.definition.rules.iter().flat_map(|rule| rule.keys(item).flatten());
        keys.map(|key| key.into_iter().map(|part| part.into_owned()).collect_vec()).take(EXAMPLES).collect_vec()
    };
    let changes = items.iter().map(|item| KeyChange {
        key: new.key_schema.key(item),
        before: keys(old, item),
        after: keys(new, item),
    });
    changes.filter(|change| change.before != change.after).take(EXAMPLES).collect()
}

fn rule_yield(rule: &Rule, items: &[Item]) -> RuleYield {
    let keys = |item| rule.keys(item).filter_map(Result::<_, NoKey>::ok);
    RuleYield {
        entity: rule.name.clone(),
        items: items.iter().filter(|item| keys(item).next().is_some()).count(),
        entries: items.iter().map(|item| keys(item).count()).sum(),
        example: items.iter().flat_map(keys).next().map(|key| key.into_iter().map(|part| part.into_owned()).collect()),
    }
}

fn hot_keys(index: &Index, items: &[Item]) -> Vec<HotKey> {
    let mut counts: BTreeMap<String, (Vec<Value>, usize)> = BTreeMap::new();
    for (rule, item) in index.definition.rules.iter().cartesian_product(items) {
        for key in rule.keys(item).flatten() {
            let partition = key.into_iter().take(rule.partition.len()).map(|part| part.into_owned()).collect_vec();
            counts.entry(to_json(&partition)).or_insert((partition, 0)).1 += 1;
        }
    }
    let total = counts.values().map(|(_, count)| count).sum::<usize>() as f64;
    let judge = |(key, count): (Vec<Value>, usize)| {
        let share = count as f64 / total;
        let suggested_shards = ((share * PEAK_WRITES / 1000.0).ceil() as u32).next_power_of_two().min(SHARDS);
        (count >= 10 && suggested_shards > index.definition.shards).then_some(HotKey { key, share, suggested_shards })
    };
    counts
        .into_values()
        .filter_map(judge)
        .sorted_by(|one, two| two.share.total_cmp(&one.share))
        .take(EXAMPLES)
        .collect()
}

fn violation(index: &Index, item: &Item) -> Option<Violation> {
    let entries = index.entries(item, &index.key_schema.id(item)?);
    Some(Violation { key: index.key_schema.key(item), reason: entries.last()?.violation()?.to_owned() })
}

impl Estimate {
    pub fn new(index: &Index, sample: &Sample) -> Self {
        let units = Units::of(index, &sample.items);
        let violations = sample.items.iter().filter_map(|item| violation(index, item)).collect_vec();
        let mut upkeep = units.capacity(index, BATCH);
        // A note is sent, received and deleted in a message that its batch shares.
        for noted in [&mut upkeep.update, &mut upkeep.key_move, &mut upkeep.delete] {
            noted.xgsi += units.per_item(units.items) * 3.0 * QUEUE_PRICE / BATCH;
        }
        let (reads, writes) = (sample.scan_units(), sample.scale(units.writes(BATCH) + violations.len() as f64));
        let rewrite = sample.scale(units.item_writes + units.native_writes);
        let backfill = Price {
            xgsi: (reads * READ_PRICE + writes * WRITE_PRICE) / 1e6,
            native: (reads / 2.0 * READ_PRICE + rewrite * WRITE_PRICE) / 1e6,
        };
        Self {
            index: index.id.index.clone(),
            rules: index.definition.rules.iter().map(|rule| rule_yield(rule, &sample.items)).collect(),
            entries: units.entries as usize,
            entries_per_item: units.per_item(units.entries),
            most_entries: units.most_entries,
            write_units_per_item: units.per_item(units.writes(BATCH)),
            violations: violations.len(),
            violation_examples: violations.into_iter().take(EXAMPLES).collect(),
            hot_keys: hot_keys(index, &sample.items),
            key_changes: Vec::new(),
            warnings: warnings(&index.definition, &sample.items),
            backfill_read_units: reads,
            backfill_write_units: writes,
            dollars: Costs { backfill, upkeep },
        }
    }
}
