//! Cuts work into slices of bounded memory. One item can have 10,000 entries in each of 200 indexes.

use itertools::Itertools;
use xgsi_core::EntryKey;

const SLICE_BYTES: usize = 16 << 20;
/// What a row takes beside its key, as a write and as a note.
const ROW_BYTES: usize = 400;

/// The rows in order. Each slice is drawn from `rows` only when it is asked for.
pub fn slices<Row>(rows: impl Iterator<Item = Row>, key: fn(&Row) -> &EntryKey) -> impl Iterator<Item = Vec<Row>> {
    rows.batching(move |rows| {
        let mut bytes = 0;
        let has_room = |row: &Row| {
            bytes += ROW_BYTES + 2 * (key(row).pk.len() + key(row).sk.len());
            bytes < SLICE_BYTES
        };
        Some(rows.take_while_inclusive(has_room).collect_vec()).filter(|slice| !slice.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn rows_are_drawn_a_slice_at_a_time_and_none_is_lost() {
        let drawn = Cell::new(0);
        let rows = (0..10_000).map(|at| {
            drawn.set(at + 1);
            EntryKey { violation: false, pk: "p".repeat(2000), sk: at.to_string() }
        });
        let mut slices = slices(rows, |key| key);
        let first = slices.next().unwrap();
        assert!(first.len() == drawn.get() && first.len() < SLICE_BYTES / 4000);
        assert!(first.into_iter().chain(slices.flatten()).map(|key| key.sk).eq((0..10_000).map(|at| at.to_string())));
    }
}
