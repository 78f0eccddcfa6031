//! Checks noted rows against the base table, and mends those that are wrong.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, future::try_join_all, stream};
use itertools::Itertools;
use xgsi_shared::{api::Fault, catalog::Catalog, clock::Deadline, definition::LONGEST_SETTLE, limits::BATCH_READS};

use super::{Claim, Task, Verdict};
use crate::{Processor, log_fault, message::Note};

/// How long notes wait for their turn to read the base table, before they are put off.
const READ_WAIT: Duration = Duration::from_secs(10);
const CONCURRENT_CHUNKS: usize = 4;

/// A due note, resolved against the catalog.
type Due<'a> = (Claim<'a>, &'a Note<'a>);

/// The delay for a note that is passed on, which doubles with each round.
fn delay(catalog: &Catalog, note: &Note) -> Duration {
    catalog.settle().saturating_mul(1 << note.round.min(8)).min(LONGEST_SETTLE)
}

impl Processor {
    /// Settles due notes. On success each one agreed, was noted again, or is for a dropped generation.
    pub(crate) async fn recheck(&self, notes: &[&Note<'_>], cutoff: Deadline) -> Result<(), Fault> {
        if notes.is_empty() {
            return Ok(());
        }
        let catalog =
            self.catalog.get_unless(|catalog| !notes.iter().all(|note| catalog.has_heard_of(&note.index))).await?;
        let mut due: Vec<Due> = notes.iter().filter_map(|&note| Some((Claim::of(&catalog, note)?, note))).collect();
        // Of several notes for one row, the one kept has an owner, and has waited longest.
        due.sort_by_key(|(claim, note)| (claim.id.is_none(), std::cmp::Reverse(note.round)));
        let mut due = due.into_iter().unique_by(|(_, note)| (&note.index, &note.entry)).collect_vec();
        due.sort_by(|(one, _), (two, _)| (&one.id, &one.index.id).cmp(&(&two.id, &two.index.id)));

        let read_by = self.clock().after(READ_WAIT).min(cutoff);
        let checks = stream::iter(chunks(due)).map(|chunk| self.check(&catalog, chunk, read_by, cutoff));
        let (mut put_off, mut result) = (Vec::new(), Ok(()));
        for checked in checks.buffer_unordered(CONCURRENT_CHUNKS).collect::<Vec<_>>().await {
            result = result.and(checked.map(|unchecked| put_off.extend(unchecked)));
        }
        put_off.iter().for_each(|note| self.fell_behind(&catalog, &note.index, note.owed_since, delay(&catalog, note)));
        result.and(self.pass_on(&catalog, &put_off, true).await.map(drop))
    }

    /// Checks and mends one chunk. Gives the notes that could not be checked.
    async fn check<'a>(
        &self,
        catalog: &Catalog,
        chunk: Vec<Due<'a>>,
        read_by: Deadline,
        cutoff: Deadline,
    ) -> Result<Vec<&'a Note<'a>>, Fault> {
        // A failing index must not turn into a flood of base reads.
        let (failing, chunk): (Vec<Due>, Vec<Due>) = chunk
            .into_iter()
            .partition(|(claim, _)| self.troubles.get(claim.index.table_for(claim.key), self.clock()).is_some());
        let mut unchecked = failing.into_iter().map(|(_, note)| note).collect_vec();
        let (claims, notes): (Vec<Claim>, Vec<&Note>) = chunk.into_iter().unzip();

        let base = self.read_base(&claims, &self.base_reads, read_by).await;
        base.fault.iter().for_each(|fault| log_fault("read the base table", fault));
        let mut read = Vec::new();
        for (target, note) in base.targets(&claims).into_iter().zip(notes) {
            match target {
                Some(target) => read.push((target, note)),
                None => unchecked.push(note),
            }
        }
        let verdicts = self.judge(&read.iter().map(|(target, _)| target).collect_vec(), cutoff).await;
        for (table, fault) in verdicts.failed {
            log_fault("read a derived table", &fault);
            self.troubles.set(&table, fault, self.clock().after(catalog.window()));
        }
        let mut wrong = Vec::new();
        for ((target, note), verdict) in read.into_iter().zip(verdicts.each) {
            match verdict {
                Some(Verdict::Agrees) => {}
                Some(Verdict::Wrong(..)) => wrong.push((target, note)),
                None => unchecked.push(note),
            }
        }

        let (targets, notes): (Vec<_>, Vec<_>) = wrong.into_iter().unzip();
        let windows = self.pass_on(catalog, &notes, false).await?;
        let tasks = targets
            .into_iter()
            .zip(windows)
            .map(|(target, window)| Task::new(target, window.min(cutoff)))
            .collect_vec();
        self.write(catalog, &tasks).await;
        for (task, note) in tasks.iter().zip(notes) {
            if task.is_written() {
                self.metrics.count(&note.index, |counts| counts.repairs += 1);
            } else {
                self.fell_behind(catalog, &note.index, note.owed_since, delay(catalog, note));
            }
        }
        self.account(&tasks).await.map(|()| unchecked)
    }

    /// Notes each key again, unless an earlier note for it is still far enough off.
    /// Gives the window in which each may be written.
    async fn pass_on(&self, catalog: &Catalog, notes: &[&Note<'_>], are_owed: bool) -> Result<Vec<Deadline>, Fault> {
        let (clock, window) = (self.clock(), catalog.window());
        let fresh = clock.after(window);
        let mut windows = Vec::with_capacity(notes.len());
        let mut by_delay: BTreeMap<Duration, Vec<&Note>> = BTreeMap::new();
        for note in notes {
            let pending = self.renoted.window(note).filter(|pending| clock.left(*pending) > window / 2);
            if pending.is_none() {
                by_delay.entry(delay(catalog, note)).or_default().push(note);
            }
            windows.push(pending.map_or(fresh, |pending| pending.min(fresh)));
        }
        let sends = by_delay.iter().map(async |(delay, notes)| {
            let next = |note: &&Note| {
                let owed_since = note.owed_since.or(are_owed.then(|| self.now() - catalog.settle()));
                Note { round: note.round.saturating_add(1), owed_since, ..Note::clone(note).into_owned() }
            };
            self.note(catalog, notes.iter().map(next), *delay).await?;
            notes.iter().for_each(|note| self.renoted.remember(note, fresh.later_by(*delay - catalog.settle())));
            Ok::<_, Fault>(())
        });
        try_join_all(sends).await.map(|_| windows)
    }
}

/// Cuts notes that are sorted by item into chunks of one `BatchGetItem` of items.
fn chunks(due: Vec<Due>) -> Vec<Vec<Due>> {
    let (mut chunks, mut items): (Vec<Vec<Due>>, usize) = (Vec::new(), 0);
    for one in due {
        let is_new_item = chunks.last().and_then(|chunk| chunk.last()).is_none_or(|last| last.0.id != one.0.id);
        match chunks.last_mut().filter(|_| !is_new_item || items % BATCH_READS != 0) {
            Some(chunk) => chunk.push(one),
            None => chunks.push(vec![one]),
        }
        items += usize::from(is_new_item);
    }
    chunks
}
