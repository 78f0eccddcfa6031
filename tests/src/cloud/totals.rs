//! Adds up the stored entries of the oracle's indexes, and sets that beside their totals. It shares no code with xgsi.

use std::collections::{BTreeMap, BTreeSet};

use xgsi_core::Item;

use super::{Cloud, transactions::whole};

/// The count, the sum of `score`, and the marks of folds.
type Sums = [i128; 3];

/// As the formats page has it: the band that holds whole numbers counts in units of 1E-12.
const UNIT: i128 = 1_000_000_000_000;

fn add(all: &mut BTreeMap<String, Sums>, bucket: &str, more: Sums) {
    all.entry(bucket.to_owned()).or_default().iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

impl Cloud {
    /// By bucket, what one partition's entries add up to and what its totals say. An index that sorts by `day` has a
    /// bucket for each.
    fn both_sides(&self, derived: &str, partition: &str) -> Option<[BTreeMap<String, Sums>; 2]> {
        let (mut of_entries, mut of_totals) = Default::default();
        for slot in self.tables.get(&format!("{derived}.totals"))?.partition(partition) {
            let bucket = slot.text("xgsi_sk")?.trim_end_matches(|it: char| it.is_ascii_digit());
            add(&mut of_totals, bucket, ["n", "s0b7", "m"].map(|name| whole(slot.get(name))));
        }
        for entry in self.tables.get(derived)?.partition(partition).filter(|entry| entry.get("xgsi_total").is_some()) {
            let bucket = entry.text("day").map(|day| format!("{day}\u{1}")).unwrap_or_default();
            add(&mut of_entries, &bucket, [1, whole(entry.get("score")) * UNIT, 0]);
        }
        Some([of_entries, of_totals])
    }

    /// Called after each write. A table that was restored need not agree until it is repaired.
    pub(super) fn check_totals(&mut self, derived: &str, partition: &str) {
        let is_restored = |name: &str| self.tables.get(name).is_some_and(|table| table.is_restored);
        if !self.checks_totals || is_restored(derived) || is_restored(&format!("{derived}.totals")) {
            return;
        }
        let Some([entries, mut totals]) = self.both_sides(derived, partition) else { return };
        totals.retain(|_, sums| *sums != [0; 3]);
        if entries != totals {
            self.breaches.push(format!("{derived} has {entries:?} under {partition}, and totals of {totals:?}"));
        }
    }

    /// How an index at rest differs from what it must be: totals equal to its entries, and none without entries.
    pub fn totals_drift(&self, derived: &str) -> Vec<String> {
        let tables = [derived.to_owned(), format!("{derived}.totals")];
        let rows = tables.iter().filter_map(|name| self.tables.get(name)).flat_map(|table| table.rows.values());
        let partitions: BTreeSet<_> = rows.filter_map(|row: &Item| row.text("xgsi_pk")).collect();
        let sides =
            partitions.into_iter().filter_map(|partition| Some((partition, self.both_sides(derived, partition)?)));
        let wrong = sides.filter(|(_, [entries, totals])| entries != totals);
        wrong
            .map(|(partition, [entries, totals])| {
                format!("{derived} has {entries:?} under {partition}, and totals of {totals:?}")
            })
            .collect()
    }
}
