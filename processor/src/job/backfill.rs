//! Writes the entries of one scanned page.

use std::time::Duration;

use itertools::Itertools;
use xgsi_shared::{
    Index, Item,
    api::{Fault, FaultKind},
    catalog::Catalog,
    clock::Deadline,
    diff::Write,
};

use super::{
    Tally,
    worker::{PAGE_ROWS, Page, Worker, out_of_time},
};
use crate::{
    message::Note,
    protocol::{Claim, Target, Task, write_units},
};

const RETRY_PAUSE: Duration = Duration::from_millis(200);

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The rows that the first items yield, and how many items that is: all, unless there are too many rows.
pub fn targets<'a>(indexes: &[&'a Index], items: &'a [Item]) -> (Vec<Target<'a>>, usize) {
    let mut targets = Vec::with_capacity(items.len());
    for (taken, item) in items.iter().enumerate() {
        if targets.len() >= PAGE_ROWS {
            return (targets, taken);
        }
        let Some(id) = indexes.first().and_then(|index| index.key_schema.id(item)) else { continue };
        for &index in indexes {
            targets.extend(index.entries(item, &id).into_iter().map(|entry| Target {
                index,
                item,
                write: Write::Put { entry },
            }));
        }
    }
    (targets, items.len())
}

impl Worker<'_> {
    pub(super) async fn backfill(&self, catalog: &Catalog, page: &mut Page, cutoff: Deadline) -> Result<(), Fault> {
        let indexes = self.indexes(catalog);
        let (targets, taken) = targets(&indexes, &page.rows);
        page.tally.items = taken as u64;
        let mut left = self.put(catalog, targets, page.window, &mut page.tally).await?;
        page.cut(taken, |item| indexes[0].key_schema.key(item));

        // What missed its window may be out of date, so it is read again under a new one.
        while !left.is_empty() {
            let pause =
                RETRY_PAUSE.max(Duration::from_secs_f64(left.len() as f64 / self.writes.rate())).min(LONGEST_PAUSE);
            if self.processor.clock().left(cutoff) <= pause {
                return Err(out_of_time(None));
            }
            tokio::time::sleep(pause).await;
            let claims = left.iter().filter_map(|note| Claim::of(catalog, note)).collect_vec();
            let window = self.processor.clock().after(catalog.window()).min(cutoff);
            let base = self.processor.read_base(&claims, &self.reads, window).await;
            let targets = base.targets(&claims);
            let unread = claims.iter().zip(&targets).filter(|(_, target)| target.is_none());
            let unread =
                unread.map(|(claim, _)| Note::new(claim.index, claim.item, claim.key).into_owned()).collect_vec();
            // An entry that is gone by now was the stream's to remove, with a note.
            let puts =
                targets.into_iter().flatten().filter(|target| matches!(target.write, Write::Put { .. })).collect();
            left = [unread, self.put(catalog, puts, window, &mut page.tally).await?].concat();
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
        let tasks = targets.into_iter().map(|target| Task::new(target, window)).collect_vec();
        let fault = self.processor.write(catalog, &tasks).await;
        self.processor.account(&tasks).await?;
        match fault {
            Some(fault) if !fault.is_passing() => return Err(fault),
            Some(fault) if fault.kind == FaultKind::Throttled => self.writes.slow_down(),
            _ => {}
        }
        for write in tasks.iter().filter(|task| task.is_written()).map(|task| &task.target.write) {
            *(if write.key().violation { &mut tally.violations } else { &mut tally.entries }) += 1;
            tally.write_units += write_units(write.size());
        }
        Ok(tasks.iter().filter(|task| !task.is_written()).map(|task| task.target.note().into_owned()).collect())
    }
}
