//! Checks noted rows against the base table, and mends those that are wrong.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use futures::{StreamExt, future::try_join_all, stream};
use itertools::Itertools;
use xgsi_core::{catalog::Catalog, definition::LONGEST_SETTLE, fault::Fault, limits::BATCH_READS};
use xgsi_shared::internal::Deadline;

use super::{
    activity::Activity,
    compare::{Comparer, Lookup, Verdict},
    memory::RepeatedNotes,
    write::{PendingWrite, Writer},
};
use crate::{
    aws::{Pacer, Store, log_fault},
    queue::{Note, Queue},
};

/// Read units a second that one process may take from the base table for doubted records and rechecks.
pub const DEFAULT_BASE_READS: f64 = 1000.0;
/// How long notes wait for their turn to read the base table, before they are put off.
const READ_WAIT: Duration = Duration::from_secs(10);
const CONCURRENT_CHUNKS: usize = 4;

/// A due note, resolved against the catalog.
type Due<'a> = (Lookup<'a>, &'a Note<'a>);

/// The delay for a note that is sent again, which doubles with each round.
fn delay(catalog: &Catalog, note: &Note) -> Duration {
    catalog.settle().saturating_mul(1 << note.round.min(8)).min(LONGEST_SETTLE)
}

/// Acts on notes that have fallen due.
pub struct Rechecker {
    store: Store,
    queue: Queue,
    writer: Rc<Writer>,
    comparer: Comparer,
    activity: Rc<Activity>,
    base_reads: Rc<Pacer>,
    repeated: RepeatedNotes,
}

impl Rechecker {
    pub fn new(writer: &Rc<Writer>, base_reads: &Rc<Pacer>) -> Self {
        Self {
            store: writer.store.clone(),
            queue: writer.queue.clone(),
            comparer: Comparer { store: writer.store.clone() },
            activity: writer.activity.clone(),
            writer: writer.clone(),
            base_reads: base_reads.clone(),
            repeated: RepeatedNotes::default(),
        }
    }

    /// Checks due notes. On success each one agreed, was noted again, or is for a dropped generation.
    pub async fn recheck(&self, notes: &[&Note<'_>], cutoff: Deadline) -> Result<(), Fault> {
        if notes.is_empty() {
            return Ok(());
        }
        let catalog = self
            .store
            .catalog
            .get_unless(|catalog| !notes.iter().all(|note| catalog.has_heard_of(&note.index)))
            .await?;
        let mut due: Vec<Due> = notes.iter().filter_map(|&note| Some((Lookup::of(&catalog, note)?, note))).collect();
        // Of several notes for one row, the one kept has an owner, and has waited longest.
        due.sort_by_key(|(lookup, note)| (lookup.id.is_none(), std::cmp::Reverse(note.round)));
        let mut due = due.into_iter().unique_by(|(_, note)| (&note.index, &note.entry)).collect_vec();
        due.sort_by(|(one, _), (two, _)| (&one.id, &one.index.id).cmp(&(&two.id, &two.index.id)));

        let read_by = self.store.clock().after(READ_WAIT).min(cutoff);
        let checks = stream::iter(chunks(due)).map(|chunk| self.check(&catalog, chunk, read_by, cutoff));
        let (mut put_off, mut result) = (Vec::new(), Ok(()));
        for checked in checks.buffer_unordered(CONCURRENT_CHUNKS).collect::<Vec<_>>().await {
            result = result.and(checked.map(|unchecked| put_off.extend(unchecked)));
        }
        put_off
            .iter()
            .for_each(|note| self.activity.fell_behind(&catalog, &note.index, note.owed_since, delay(&catalog, note)));
        result.and(self.note_again(&catalog, &put_off, true).await.map(drop))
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
        let (failing, chunk): (Vec<Due>, Vec<Due>) =
            chunk.into_iter().partition(|(lookup, _)| self.writer.is_failing(lookup));
        let mut unchecked = failing.into_iter().map(|(_, note)| note).collect_vec();
        let (lookups, notes): (Vec<Lookup>, Vec<&Note>) = chunk.into_iter().unzip();

        let base = self.comparer.read_base(&lookups, &self.base_reads, read_by).await;
        base.fault.iter().for_each(|fault| log_fault("read the base table", fault));
        let mut read = Vec::new();
        for (target, note) in base.targets(&lookups).into_iter().zip(notes) {
            match target {
                Some(target) => read.push((target, note)),
                None => unchecked.push(note),
            }
        }
        let verdicts = self.comparer.judge(&read.iter().map(|(target, _)| target).collect_vec(), cutoff).await;
        for (table, fault) in verdicts.failed {
            log_fault("read a derived table", &fault);
            self.writer.set_failing(catalog, &table, fault);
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
        let windows = self.note_again(catalog, &notes, false).await?;
        let tasks = targets
            .into_iter()
            .zip(windows)
            .map(|(target, window)| PendingWrite::new(target, window.min(cutoff)))
            .collect_vec();
        self.writer.write(catalog, &tasks).await;
        for (task, note) in tasks.iter().zip(notes) {
            if task.is_written() {
                self.activity.count(&note.index, |counts| counts.repairs += 1);
            } else {
                self.activity.fell_behind(catalog, &note.index, note.owed_since, delay(catalog, note));
            }
        }
        self.writer.finish(&tasks).await.map(|()| unchecked)
    }

    /// Notes each key again, unless an earlier note for it is still far enough off.
    /// Gives the window in which each may be written.
    async fn note_again(&self, catalog: &Catalog, notes: &[&Note<'_>], are_owed: bool) -> Result<Vec<Deadline>, Fault> {
        let (clock, window) = (self.store.clock(), catalog.window());
        let fresh = clock.after(window);
        let mut windows = Vec::with_capacity(notes.len());
        let mut by_delay: BTreeMap<Duration, Vec<&Note>> = BTreeMap::new();
        for note in notes {
            let pending = self.repeated.window(note).filter(|pending| clock.left(*pending) > window / 2);
            if pending.is_none() {
                by_delay.entry(delay(catalog, note)).or_default().push(note);
            }
            windows.push(pending.map_or(fresh, |pending| pending.min(fresh)));
        }
        let sends = by_delay.iter().map(async |(delay, notes)| {
            let next = |note: &&Note| {
                let owed_since = note.owed_since.or(are_owed.then(|| self.store.now() - catalog.settle()));
                Note { round: note.round.saturating_add(1), owed_since, ..Note::clone(note).into_owned() }
            };
            self.queue.note(catalog, notes.iter().map(next), *delay).await?;
            notes.iter().for_each(|note| self.repeated.remember(note, fresh.later_by(*delay - catalog.settle())));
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
