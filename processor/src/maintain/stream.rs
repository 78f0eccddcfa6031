//! Applies a batch of stream records to every index.

use std::{rc::Rc, time::Duration};

use itertools::Itertools;
use xgsi_core::{
    EntryKey, Index, ItemId,
    catalog::{Catalog, Phase},
    diff::{KeyChange, diff},
    fault::Fault,
};
use xgsi_shared::internal::Deadline;

use super::{
    Target,
    activity::Activity,
    batch::{Batch, Run},
    compare::{Comparer, Lookup},
    memory::AppliedRecords,
    slices::slices,
    write::{PendingWrite, Writer},
};
use crate::{
    aws::{Change, Pacer, Record, Store, log_fault},
    queue::{Note, Queue},
    times::CLOCK_MARGIN,
};

/// How long doubted records wait for their turn to read the base table, before they are only noted.
const READ_WAIT: Duration = Duration::from_secs(2);

/// One key that a run changes.
struct Row<'a> {
    index: &'a Index,
    id: &'a ItemId,
    run: &'a Run<'a>,
    change: KeyChange<'a>,
    /// For writing it from the run's last image; `None` if it is doubted.
    window: Option<Deadline>,
}

/// What a slice of a batch asks for.
#[derive(Default)]
struct Slice<'a> {
    /// Writes whose values come from the records.
    trusted: Vec<PendingWrite<'a>>,
    /// For each of those, whether an older write could overtake it.
    supersedes: Vec<bool>,
    /// Keys whose values must come from the base table.
    doubted: Vec<(&'a Index, &'a ItemId, &'a Change, EntryKey)>,
}

impl<'a> Slice<'a> {
    fn of(rows: Vec<Row<'a>>, cutoff: Deadline) -> Self {
        let mut work = Self::default();
        for Row { index, id, run, change, window } in rows {
            let (.., first) = run[0];
            match window {
                Some(window) => {
                    let target = Target { index, item: &first.key, write: change.write };
                    work.trusted.push(PendingWrite::new(target, window.min(cutoff)));
                    work.supersedes.push(change.supersedes);
                }
                None => work.doubted.push((index, id, first, change.write.into_key())),
            }
        }
        work
    }
}

/// Turns records into writes and notes.
pub struct Applier {
    store: Store,
    queue: Queue,
    writer: Rc<Writer>,
    comparer: Comparer,
    activity: Rc<Activity>,
    base_reads: Rc<Pacer>,
    applied: AppliedRecords,
}

impl Applier {
    pub fn new(writer: &Rc<Writer>, base_reads: &Rc<Pacer>) -> Self {
        Self {
            store: writer.store.clone(),
            queue: writer.queue.clone(),
            comparer: Comparer { store: writer.store.clone() },
            activity: writer.activity.clone(),
            writer: writer.clone(),
            base_reads: base_reads.clone(),
            applied: AppliedRecords::default(),
        }
    }

    /// Applies records, and gives how many of the first may be acknowledged: each key that they change is written or
    /// noted. That is all of them, unless `cutoff` comes first, after which no write starts.
    pub async fn apply(&self, catalog: &Catalog, batch: &Batch<'_>, cutoff: Deadline) -> Result<usize, Fault> {
        let runs = batch.runs();
        let rows = runs.iter().flat_map(|(id, run)| self.rows(catalog, id, run));
        for (number, slice) in slices(rows, |row| row.change.write.key()).enumerate() {
            let finished = slice[0].run[0].0;
            if number > 0 && finished > 0 && self.store.clock().has_passed(cutoff) {
                return Ok(finished);
            }
            self.carry_out(catalog, &Slice::of(slice, cutoff), cutoff).await?;
        }
        Ok(batch.records.len())
    }

    /// The window for writing a run's last image; `None` if the run must be doubted.
    fn trust(&self, catalog: &Catalog, id: &ItemId, run: &Run) -> Option<Deadline> {
        let (start, now) = (self.store.clock().after(Duration::ZERO), self.store.now());
        let sequences = run.iter().map(|(_, record, _)| record.sequence);
        let highest = sequences.clone().max()??;
        let is_replay = self.applied.is_replay(id, run[0].1.sequence.unwrap_or_default(), highest);
        let is_ordered = sequences.is_sorted_by(|earlier, later| earlier < later);
        let is_whole = run.iter().all(|(_, record, _)| record.change.is_ok());
        let (last, window) = (run.last()?.1, catalog.window());
        // A record from the future shows that the clocks disagree.
        let at = last.at.filter(|at| at.since(now) < window)?;
        let left = window.saturating_sub(now.since(at));
        let is_sound = is_ordered && is_whole && !is_replay && !last.is_foreign_to(&self.store.control.base);
        (is_sound && left > window / 10).then(|| start.later_by(left))
    }

    /// The keys that a run changes, in one index after another.
    fn rows<'a>(&self, catalog: &'a Catalog, id: &'a ItemId, run: &'a Run) -> impl Iterator<Item = Row<'a>> {
        let window = self.trust(catalog, id, run);
        catalog.maintained().flat_map(move |live| {
            let (index, generation) = (&*live.index, &live.generation);
            // The backfill's scan covers whatever happened before the generation was published.
            let matters = |record: &Record| record.at.is_none_or(|at| at + CLOCK_MARGIN >= generation.published_at);
            let changes = run.iter().filter(|(_, record, _)| matters(record));
            let images = changes.map(|(.., change)| (change.old.as_ref(), change.new.as_ref()));
            let window = window.filter(|_| generation.phase != Phase::Building);
            diff(index, id, images).into_iter().map(move |change| Row { index, id, run, change, window })
        })
    }

    async fn carry_out(&self, catalog: &Catalog, work: &Slice<'_>, cutoff: Deadline) -> Result<(), Fault> {
        let trusted = || work.trusted.iter().zip(&work.supersedes);
        let superseding = trusted().filter(|(_, supersedes)| **supersedes).map(|(task, _)| task.target.note());
        let (_, doubted) = futures::join!(
            self.writer.write(catalog, &work.trusted),
            self.note_then_write(catalog, work, superseding, cutoff)
        );
        let given_up = || trusted().filter(|(task, _)| !task.is_written());
        given_up()
            .for_each(|(task, _)| self.activity.fell_behind(catalog, &task.target.index.id, None, catalog.settle()));
        let unnoted = given_up().filter(|(_, supersedes)| !**supersedes).map(|(task, _)| task.target.note());
        let (noted, accounted) =
            futures::join!(self.queue.note(catalog, unnoted, catalog.settle()), self.writer.finish(&work.trusted));
        doubted.and(noted).and(accounted)
    }

    /// Reads the doubted items, sends their notes along with `others`, and only then writes them.
    async fn note_then_write<'a>(
        &self,
        catalog: &Catalog,
        work: &'a Slice<'a>,
        others: impl Iterator<Item = Note<'a>>,
        cutoff: Deadline,
    ) -> Result<(), Fault> {
        let lookups = work.doubted.iter().map(|(index, id, change, key)| Lookup {
            index,
            id: Some((*id).clone()),
            item: &change.key,
            key,
        });
        // Nothing is read for a table that would not take the write.
        let (failing, lookups): (Vec<_>, Vec<_>) = lookups.partition(|lookup| self.writer.is_failing(lookup));
        let base =
            self.comparer.read_base(&lookups, &self.base_reads, self.store.clock().after(READ_WAIT).min(cutoff)).await;
        base.fault.iter().for_each(|fault| log_fault("read the base table", fault));

        let window = self.store.clock().after(catalog.window()).min(cutoff);
        let notes = work.doubted.iter().map(|(index, _, change, key)| Note::new(index, &change.key, key));
        self.queue.note(catalog, others.chain(notes), catalog.settle()).await?;

        let targets = base.targets(&lookups);
        let unread = lookups.iter().zip(&targets).filter(|(_, target)| target.is_none()).map(|(lookup, _)| lookup);
        let mut behind = unread.chain(&failing).map(|lookup| &lookup.index.id).collect_vec();
        let tasks = targets.into_iter().flatten().map(|target| PendingWrite::new(target, window)).collect_vec();
        self.writer.write(catalog, &tasks).await;
        behind.extend(tasks.iter().filter(|task| !task.is_written()).map(|task| &task.target.index.id));
        behind.into_iter().dedup().for_each(|index| self.activity.fell_behind(catalog, index, None, catalog.settle()));
        self.writer.finish(&tasks).await
    }
}
