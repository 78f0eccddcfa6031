//! Writes the entries of one scanned page.

use std::{cell::Cell, time::Duration};

use itertools::Itertools;
use xgsi_core::{
    Index, Item,
    catalog::Catalog,
    diff::Write,
    fault::{Fault, FaultKind},
};
use xgsi_shared::internal::Deadline;

use super::{
    model::{Tally, Work},
    worker::{PAGE_ROWS, Page, Worker, out_of_time},
};
use crate::{
    maintain::{Held, Lookup, PendingWrite, Target, slices},
    queue::Note,
};

const RETRY_PAUSE: Duration = Duration::from_millis(200);

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The rows that the first items yield: all of them, unless there are too many rows. It counts the items in `taken`.
pub fn targets<'a>(indexes: &[&'a Index], items: &'a [Item], taken: &Cell<usize>) -> impl Iterator<Item = Target<'a>> {
    let of_item = move |item: &'a Item| {
        let id = indexes.first().and_then(|index| index.key_schema.id(item));
        indexes.iter().flat_map(move |&index| {
            let entries = id.as_ref().map(|id| index.entries(item, id)).unwrap_or_default();
            entries.into_iter().map(move |entry| Target::new(index, item, Write::Put { entry }))
        })
    };
    let (mut items, mut current, mut rows) = (items.iter(), None, 0);
    std::iter::from_fn(move || {
        loop {
            if let Some(target) = current.as_mut().and_then(Iterator::next) {
                rows += 1;
                return Some(target);
            }
            current = Some(of_item(items.next().filter(|_| rows < PAGE_ROWS)?));
            taken.update(|taken| taken + 1);
        }
    })
}

impl Worker<'_> {
    pub async fn backfill(&self, catalog: &Catalog, page: &mut Page, cutoff: Deadline) -> Result<(), Fault> {
        let (indexes, taken) = (self.indexes(catalog), Cell::new(0));
        for mut slice in slices(targets(&indexes, &page.rows, &taken), |target| target.write.key()) {
            if let Work::Build { .. } = self.job.work {
                slice.iter_mut().for_each(|target| target.held = Held::Share(None));
            }
            self.put_until_done(catalog, slice, page.window, &mut page.tally, cutoff).await?;
        }
        page.tally.items = taken.get() as u64;
        page.cut(taken.get(), |item| indexes[0].key_schema.key(item));
        Ok(())
    }

    async fn put_until_done(
        &self,
        catalog: &Catalog,
        targets: Vec<Target<'_>>,
        window: Deadline,
        tally: &mut Tally,
        cutoff: Deadline,
    ) -> Result<(), Fault> {
        let mut left = self.put(catalog, targets, window, tally).await?;
        // What missed its window may be out of date, so it is read again under a new one.
        while !left.is_empty() {
            let pause =
                RETRY_PAUSE.max(Duration::from_secs_f64(left.len() as f64 / self.writes.rate())).min(LONGEST_PAUSE);
            if self.store.clock().left(cutoff) <= pause {
                return Err(out_of_time(None));
            }
            tokio::time::sleep(pause).await;
            let lookups = left.iter().filter_map(|note| Lookup::of(catalog, note)).collect_vec();
            let window = self.store.clock().after(catalog.window()).min(cutoff);
            let base = self.comparer.read_base(&lookups, &self.reads, window).await;
            let targets = base.targets(&lookups);
            let unread = lookups.iter().zip(&targets).filter(|(_, target)| target.is_none());
            let unread =
                unread.map(|(lookup, _)| Note::new(lookup.index, lookup.item, lookup.key).into_owned()).collect_vec();
            // An entry that is gone by now was the stream's to remove, with a note.
            let puts =
                targets.into_iter().flatten().filter(|target| matches!(target.write, Write::Put { .. })).collect();
            left = [unread, self.put(catalog, puts, window, tally).await?].concat();
        }
        Ok(())
    }

    /// Writes the targets, and gives those that are left.
    async fn put(
        &self,
        catalog: &Catalog,
        targets: Vec<Target<'_>>,
        window: Deadline,
        tally: &mut Tally,
    ) -> Result<Vec<Note<'static>>, Fault> {
        let tasks = targets.into_iter().map(|target| PendingWrite::new(target, window)).collect_vec();
        let fault = self.writer.write(catalog, &tasks).await;
        self.writer.finish(&tasks).await?;
        match fault {
            Some(fault) if !fault.is_passing() => return Err(fault),
            Some(fault) if fault.kind == FaultKind::Throttled => self.writes.slow_down(),
            _ => {}
        }
        for task in tasks.iter().filter(|task| task.is_written()) {
            *(if task.target.write.key().violation { &mut tally.violations } else { &mut tally.entries }) += 1;
            tally.write_units += task.units();
        }
        Ok(tasks.iter().filter(|task| !task.is_written()).map(|task| task.target.note().into_owned()).collect())
    }
}
