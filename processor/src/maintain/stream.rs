//! Applies a batch of stream records to every index. It never reads the base table, so lag does not slow it.

use itertools::Itertools;
use std::{rc::Rc, time::Duration};

use xgsi_core::{
    Index, Item, ItemId,
    catalog::{Catalog, Phase},
    diff::{KeyChange, diff},
    fault::Fault,
    time::Time,
};
use xgsi_shared::internal::Deadline;

use super::{
    Held, Target,
    activity::Activity,
    batch::{Batch, Run},
    memory::AppliedRecords,
    slices::slices,
    write::{PendingWrite, Writer, read_units},
};
use crate::{
    aws::{Record, Store},
    queue::{Note, Queue},
    times::CLOCK_MARGIN,
};

/// What is done with an item's run of records.
#[derive(Clone, Copy)]
enum Treatment {
    /// Its last image is written within this window, and noted where it replaces or deletes an entry.
    Fresh(Deadline),
    /// It is noted, and then its last image is written.
    Late,
    /// It is only noted: readers see no step back, and the recheck mends it if it was no replay after all.
    Replay,
}

/// One key that a run changes.
struct Row<'a> {
    index: &'a Index,
    run: &'a Run<'a>,
    change: KeyChange<'a>,
    treatment: Treatment,
}

/// What a slice of a batch asks for, by treatment.
#[derive(Default)]
struct Slice<'a> {
    fresh: Vec<PendingWrite<'a>>,
    /// For each of those, whether an older write could overtake it.
    supersedes: Vec<bool>,
    late: Vec<Target<'a>>,
    replayed: Vec<Target<'a>>,
}

impl<'a> Slice<'a> {
    fn of(rows: Vec<Row<'a>>, cutoff: Deadline) -> Self {
        let mut slice = Self::default();
        for Row { index, run, change, treatment } in rows {
            let held = Held::Share(change.replaced_share.as_deref().map(Into::into));
            let target = Target { index, item: &run[0].2.key, write: change.write, held };
            match treatment {
                Treatment::Fresh(window) => {
                    slice.fresh.push(PendingWrite::new(target, window.min(cutoff)));
                    slice.supersedes.push(change.supersedes);
                }
                Treatment::Late => slice.late.push(target),
                Treatment::Replay => slice.replayed.push(target),
            }
        }
        slice
    }
}

/// The keys that a run changes, in one index after another.
fn rows<'a>(catalog: &'a Catalog, id: &'a ItemId, run: &'a Run, treatment: Treatment) -> impl Iterator<Item = Row<'a>> {
    catalog.maintained().flat_map(move |live| {
        let (index, generation) = (&*live.index, &live.generation);
        // The backfill's scan covers whatever happened before the generation was published.
        let matters = |record: &Record| record.at.is_none_or(|at| at + CLOCK_MARGIN >= generation.published_at);
        let changes = run.iter().filter(|(_, record, _)| matters(record));
        let images = changes.map(|(.., change)| (change.old.as_ref(), change.new.as_ref()));
        let treatment = match treatment {
            Treatment::Fresh(_) if generation.phase == Phase::Building => Treatment::Late,
            other => other,
        };
        diff(index, id, images).into_iter().map(move |change| Row { index, run, change, treatment })
    })
}

/// Turns records into writes and notes.
pub struct Applier {
    store: Store,
    queue: Queue,
    writer: Rc<Writer>,
    activity: Rc<Activity>,
    applied: AppliedRecords,
}

impl Applier {
    pub fn new(writer: &Rc<Writer>) -> Self {
        let (store, queue, activity) = (writer.store.clone(), writer.queue.clone(), writer.activity.clone());
        Self { store, queue, activity, writer: writer.clone(), applied: AppliedRecords::default() }
    }

    /// Applies records, and gives how many of the first may be acknowledged: each key that they change is written or
    /// noted. That is all of them, unless `cutoff` comes first, after which no write starts.
    pub async fn apply(&self, catalog: &Catalog, batch: &Batch<'_>, cutoff: Deadline) -> Result<usize, Fault> {
        let (runs, since) = (batch.runs(), batch.oldest().unwrap_or(self.store.now()));
        // A watermark that is a little early, as beside a second runner, must not hold changes back.
        let watermark = catalog.source.as_ref().and_then(|source| source.watermark.as_ref());
        let replays_end =
            watermark.map_or(Time(0), |it| it.stream.through - catalog.longest_window() - Duration::from_secs(1));
        let rows = runs.iter().flat_map(|(id, run)| rows(catalog, id, run, self.treat(catalog, id, run, replays_end)));
        let mut slices = slices(rows, |row| row.change.write.key()).enumerate();
        let finished = loop {
            let Some((number, slice)) = slices.next() else { break batch.records.len() };
            let (position, ..) = slice[0].run[0];
            if number > 0 && position > 0 && self.store.clock().has_passed(cutoff) {
                break position;
            }
            self.carry_out(catalog, Slice::of(slice, cutoff), since, cutoff).await?;
        };
        for (id, run) in runs.iter().filter(|(_, run)| run[0].0 < finished) {
            run.last().inspect(|(_, record, _)| self.applied.remember(id, record));
        }
        // Notes that earlier work could not send go now, though this batch may have written nothing.
        self.writer.note_uncertain().await.ok();
        Ok(finished)
    }

    fn treat(&self, catalog: &Catalog, id: &ItemId, run: &Run, replays_end: Time) -> Treatment {
        let (start, window) = (self.store.clock().after(Duration::ZERO), catalog.window());
        let (now, (_, last, change)) = (start.wall(), run[run.len() - 1]);
        let is_replay = last.at.is_some_and(|at| at < replays_end) || self.applied.has_later(id, last);
        if is_replay || last.is_foreign_to(&self.store.control.base) {
            return Treatment::Replay;
        }
        let is_whole = run.iter().all(|(_, record, _)| record.change.is_ok() && record.sequence.is_some());
        let is_ordered = run.is_sorted_by(|earlier, later| earlier.1.sequence < later.1.sequence);
        // A record from the future shows that the clocks disagree.
        let left = last.at.filter(|at| at.since(now) < window).map(|at| window.saturating_sub(now.since(at)));
        match left.filter(|left| is_whole && is_ordered && *left > window / 10) {
            Some(left) => {
                let size = change.old.as_ref().map(|_| change.new.as_ref().map_or(0, Item::size));
                self.activity.demand.update(|units| units + size.map_or(0, |size| read_units(size) as u64));
                Treatment::Fresh(start.later_by(left))
            }
            None => Treatment::Late,
        }
    }

    /// `since` is the time of the batch's oldest change.
    async fn carry_out(&self, catalog: &Catalog, slice: Slice<'_>, since: Time, cutoff: Deadline) -> Result<(), Fault> {
        let Slice { fresh, supersedes, late, replayed } = slice;
        let superseding = fresh.iter().zip(supersedes).filter(|(_, it)| *it).map(|(write, _)| write.target.note());
        let replays = replayed.iter().map(|it| Note { owed_since: Some(since), is_replay: true, ..it.note() });
        let (_, late) = futures::join!(
            self.writer.write(catalog, &fresh),
            self.writer.write_after_noting(catalog, late, superseding.chain(replays), cutoff)
        );
        let (late, noted) = match late {
            Ok(writes) => (writes, Ok(())),
            Err(fault) => (Vec::new(), Err(fault)),
        };
        let given_up = || fresh.iter().chain(&late).filter(|write| !write.is_written()).map(|write| &write.target);
        let owed = given_up().map(|target| Note { owed_since: Some(since), ..target.note() });
        let (owed, fresh_finished, late_finished) = futures::join!(
            self.queue.note(catalog, owed, catalog.settle()),
            self.writer.finish(&fresh),
            self.writer.finish(&late)
        );
        for index in given_up().chain(&replayed).map(|target| &target.index.id).unique() {
            self.activity.owe(index, since, self.store.now() + catalog.settle());
        }
        noted.and(owed).and(fresh_finished).and(late_finished)
    }
}

/// A note for each key that the batch changes, or `None` if they are too many to hold.
pub fn notes_of(catalog: &Catalog, batch: &Batch) -> Option<Vec<Note<'static>>> {
    let runs = batch.runs();
    let rows = runs.iter().flat_map(|(id, run)| rows(catalog, id, run, Treatment::Replay));
    let rows = slices(rows, |row| row.change.write.key()).at_most_one().ok()?.unwrap_or_default();
    Some(rows.iter().map(|row| Note::new(row.index, &row.run[0].2.key, row.change.write.key()).into_owned()).collect())
}
