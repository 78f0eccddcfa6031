//! Applies a batch of stream records to every index.

use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use smallvec::SmallVec;
use xgsi_shared::{
    EntryKey, Index, ItemId,
    api::Fault,
    catalog::{Catalog, Phase},
    clock::Deadline,
    diff::{self, diff},
};

use super::{Claim, Target, Task, slices};
use crate::{
    Processor, log_fault,
    message::Note,
    record::{Change, Record},
    times::CLOCK_MARGIN,
};

/// How long doubted records wait for their turn to read the base table, before they are only noted.
const READ_WAIT: Duration = Duration::from_secs(2);

/// One item's records, in the batch's order, each with its position there.
type Run<'a> = SmallVec<(usize, &'a Record, &'a Change), 1>;

/// One key that a run changes.
struct Row<'a> {
    index: &'a Index,
    id: &'a ItemId,
    run: &'a Run<'a>,
    change: diff::Change<'a>,
    /// For writing it from the run's last image; `None` if it is doubted.
    window: Option<Deadline>,
}

/// What a slice of a batch asks for.
#[derive(Default)]
struct Work<'a> {
    /// Writes whose values come from the records.
    trusted: Vec<Task<'a>>,
    /// For each of those, whether an older write could overtake it.
    supersedes: Vec<bool>,
    /// Keys whose values must come from the base table.
    doubted: Vec<(&'a Index, &'a ItemId, &'a Change, EntryKey)>,
}

impl<'a> Work<'a> {
    fn of(rows: Vec<Row<'a>>, cutoff: Deadline) -> Self {
        let mut work = Self::default();
        for Row { index, id, run, change, window } in rows {
            let (.., first) = run[0];
            match window {
                Some(window) => {
                    let target = Target { index, item: &first.key, write: change.write };
                    work.trusted.push(Task::new(target, window.min(cutoff)));
                    work.supersedes.push(change.supersedes);
                }
                None => work.doubted.push((index, id, first, change.write.into_key())),
            }
        }
        work
    }
}

impl Processor {
    /// Applies records, and gives how many of the first may be acknowledged: each key that they change is written or
    /// noted. That is all of them, unless `cutoff` comes first, after which no write starts.
    pub async fn apply_records(&self, records: &[Record], cutoff: Deadline) -> Result<usize, Fault> {
        let catalog = self.catalog.get().await?;
        if records.is_empty() {
            return Ok(0);
        }
        let Some(source) = catalog.source.as_ref() else {
            return self.record_drop(&catalog).await.map(|()| records.len());
        };
        self.mark_unreadable(&catalog).await?;
        let id_of = |record: &Record| source.key_schema.id(&record.change.as_ref().ok()?.key);
        let ids = records.iter().map(id_of).collect_vec();
        let damaged = records.iter().enumerate().filter(|(position, _)| ids[*position].is_none()).collect_vec();
        let salvaged = self.salvage(&source.key_schema, &damaged).await?;
        let mut runs: IndexMap<ItemId, Run, RandomState> =
            IndexMap::with_capacity_and_hasher(records.len(), RandomState::default());
        for (position, (record, id)) in records.iter().zip(ids).enumerate() {
            let whole = id.zip(record.change.as_ref().ok());
            if let Some((id, change)) = whole.or_else(|| salvaged.get(&position).map(|(id, it)| (id.clone(), it))) {
                runs.entry(id).or_default().push((position, record, change));
            }
        }
        self.saw_records(&catalog, records.iter().filter_map(|record| record.at).min());
        let apply = async {
            let rows = runs.iter().flat_map(|(id, run)| self.rows(&catalog, id, run));
            for (number, slice) in slices(rows, |row| row.change.write.key()).enumerate() {
                let finished = slice[0].run[0].0;
                if number > 0 && finished > 0 && self.clock().has_passed(cutoff) {
                    return Ok(finished);
                }
                self.carry_out(&catalog, &Work::of(slice, cutoff), cutoff).await?;
            }
            Ok(records.len())
        };
        let (applied, ()) = futures::join!(apply, self.beat(&catalog));
        self.beat(&catalog).await;
        applied
    }

    /// The window for writing a run's last image; `None` if the run must be doubted.
    fn trust(&self, catalog: &Catalog, id: &ItemId, run: &Run) -> Option<Deadline> {
        let (start, now) = (self.clock().after(Duration::ZERO), self.now());
        let sequences = run.iter().map(|(_, record, _)| record.sequence);
        let highest = sequences.clone().max()??;
        let is_replay = self.replays.is_replay(id, run[0].1.sequence.unwrap_or_default(), highest);
        let is_ordered = sequences.is_sorted_by(|earlier, later| earlier < later);
        let is_whole = run.iter().all(|(_, record, _)| record.change.is_ok());
        let (last, window) = (run.last()?.1, catalog.window());
        // A record from the future shows that the clocks disagree.
        let at = last.at.filter(|at| at.since(now) < window)?;
        let left = window.saturating_sub(now.since(at));
        let is_sound = is_ordered && is_whole && !is_replay && !last.is_foreign_to(&self.control.base);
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

    async fn carry_out(&self, catalog: &Catalog, work: &Work<'_>, cutoff: Deadline) -> Result<(), Fault> {
        let trusted = || work.trusted.iter().zip(&work.supersedes);
        let superseding = trusted().filter(|(_, supersedes)| **supersedes).map(|(task, _)| task.target.note());
        let (_, doubted) = futures::join!(
            self.write(catalog, &work.trusted),
            self.note_then_write(catalog, work, superseding, cutoff)
        );
        let given_up = || trusted().filter(|(task, _)| !task.is_written());
        given_up().for_each(|(task, _)| self.fell_behind(catalog, &task.target.index.id, None, catalog.settle()));
        let unnoted = given_up().filter(|(_, supersedes)| !**supersedes).map(|(task, _)| task.target.note());
        let (noted, accounted) =
            futures::join!(self.note(catalog, unnoted, catalog.settle()), self.account(&work.trusted));
        doubted.and(noted).and(accounted)
    }

    /// Reads the doubted items, sends their notes along with `others`, and only then writes them.
    async fn note_then_write<'a>(
        &self,
        catalog: &Catalog,
        work: &'a Work<'a>,
        others: impl Iterator<Item = Note<'a>>,
        cutoff: Deadline,
    ) -> Result<(), Fault> {
        let claims = work.doubted.iter().map(|(index, id, change, key)| Claim {
            index,
            id: Some((*id).clone()),
            item: &change.key,
            key,
        });
        // Nothing is read for a table that would not take the write.
        let (failing, claims): (Vec<_>, Vec<_>) =
            claims.partition(|claim| self.troubles.get(claim.index.table_for(claim.key), self.clock()).is_some());
        let base = self.read_base(&claims, &self.base_reads, self.clock().after(READ_WAIT).min(cutoff)).await;
        base.fault.iter().for_each(|fault| log_fault("read the base table", fault));

        let window = self.clock().after(catalog.window()).min(cutoff);
        let notes = work.doubted.iter().map(|(index, _, change, key)| Note::new(index, &change.key, key));
        self.note(catalog, others.chain(notes), catalog.settle()).await?;

        let targets = base.targets(&claims);
        let unread = claims.iter().zip(&targets).filter(|(_, target)| target.is_none()).map(|(claim, _)| claim);
        let mut behind = unread.chain(&failing).map(|claim| &claim.index.id).collect_vec();
        let tasks = targets.into_iter().flatten().map(|target| Task::new(target, window)).collect_vec();
        self.write(catalog, &tasks).await;
        behind.extend(tasks.iter().filter(|task| !task.is_written()).map(|task| &task.target.index.id));
        behind.into_iter().dedup().for_each(|index| self.fell_behind(catalog, index, None, catalog.settle()));
        self.account(&tasks).await
    }
}
