//! Applies a batch of stream records to every index.

use std::time::Duration;

use foldhash::fast::RandomState;
use futures::future::try_join_all;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xgsi_shared::{
    EntryKey, Index, ItemId,
    api::Fault,
    catalog::{Catalog, Phase},
    clock::{Deadline, Time},
    control::Body,
    diff::diff,
    key::hash,
};

use super::{Claim, Target, Task};
use crate::{
    Processor, log_fault,
    message::Note,
    record::{Change, Record},
    times::CLOCK_MARGIN,
};

/// The control table's partition that lists records that could not be read.
pub const UNREADABLE_RECORDS: &str = "violation#records";
/// How long doubted records wait for their turn to read the base table, before they are only noted.
const READ_WAIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Unreadable {
    sequence_number: String,
    reason: String,
}

impl Body for Unreadable {}

/// One item's records, in the batch's order.
type Run<'a> = SmallVec<(&'a Record, &'a Change), 1>;

/// What a batch asks for.
#[derive(Default)]
struct Work<'a> {
    /// Writes whose values come from the records.
    trusted: Vec<Task<'a>>,
    /// For each of those, whether an older write could overtake it.
    supersedes: Vec<bool>,
    /// Keys whose values must come from the base table.
    doubted: Vec<(&'a Index, &'a ItemId, &'a Change, EntryKey)>,
}

impl Processor {
    /// Applies records, and starts no write after `cutoff`. On success each key that they change is
    /// written or noted. On failure none of them may be acknowledged.
    pub async fn apply_records(&self, records: &[Record], cutoff: Deadline) -> Result<(), Fault> {
        let catalog = self.catalog.get().await?;
        let Some(source) = catalog.source.as_ref() else { return Ok(()) };
        let mut runs: IndexMap<ItemId, Run, RandomState> =
            IndexMap::with_capacity_and_hasher(records.len(), RandomState::default());
        let mut unreadable = Vec::new();
        for record in records {
            match record.change.as_ref().map(|change| (change, source.key_schema.id(&change.key))) {
                Ok((change, Some(id))) => runs.entry(id).or_default().push((record, change)),
                Ok(_) => unreadable.push((record, "its key is not this table's key")),
                Err(reason) => unreadable.push((record, *reason)),
            }
        }
        self.saw_records(&catalog, records.iter().filter_map(|record| record.at).min());
        let work = self.sort_out(&catalog, &runs, cutoff);
        let (applied, reported, ()) =
            futures::join!(self.carry_out(&catalog, &work, cutoff), self.report(&unreadable), self.beat(&catalog));
        self.beat(&catalog).await;
        applied.and(reported)
    }

    /// The window for writing a run's last image; `None` if the run must be doubted.
    fn trust(&self, catalog: &Catalog, id: &ItemId, run: &Run, now: Time, start: Deadline) -> Option<Deadline> {
        let sequences = run.iter().map(|(record, _)| record.sequence);
        let highest = sequences.clone().max()??;
        let is_replay = self.replays.is_replay(id, run[0].0.sequence.unwrap_or_default(), highest);
        let is_ordered = sequences.tuple_windows().all(|(earlier, later)| earlier < later);
        let (last, window) = (run.last()?.0, catalog.window());
        // A record from the future shows that the clocks disagree.
        let at = last.at.filter(|at| at.since(now) < window)?;
        let left = window.saturating_sub(now.since(at));
        let is_fresh = left > window / 10;
        (is_fresh && is_ordered && !is_replay && !last.is_foreign_to(&self.control.base)).then(|| start.later_by(left))
    }

    fn sort_out<'a>(
        &self,
        catalog: &'a Catalog,
        runs: &'a IndexMap<ItemId, Run, RandomState>,
        cutoff: Deadline,
    ) -> Work<'a> {
        let (start, now) = (self.clock().after(Duration::ZERO), self.now());
        let windows = runs.iter().map(|(id, run)| self.trust(catalog, id, run, now, start)).collect_vec();
        let mut work = Work::default();
        for live in catalog.maintained() {
            let (index, generation) = (&*live.index, &live.generation);
            // The backfill's scan covers whatever happened before the generation was published.
            let matters = |record: &Record| record.at.is_none_or(|at| at + CLOCK_MARGIN >= generation.published_at);
            for ((id, run), window) in runs.iter().zip(&windows) {
                let images =
                    run.iter().filter(|(record, _)| matters(record)).map(|(_, it)| (it.old.as_ref(), it.new.as_ref()));
                let first = run[0].1;
                for change in diff(index, id, images) {
                    match window.filter(|_| generation.phase != Phase::Building) {
                        Some(window) => {
                            let target = Target { index, item: &first.key, write: change.write };
                            work.trusted.push(Task::new(target, window.min(cutoff)));
                            work.supersedes.push(change.supersedes);
                        }
                        None => work.doubted.push((index, id, first, change.write.into_key())),
                    }
                }
            }
        }
        work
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

    /// Lists records that can never be indexed, so that they block nothing and are not forgotten.
    async fn report(&self, unreadable: &[(&Record, &'static str)]) -> Result<(), Fault> {
        // One example for each reason, under a short hash, so that a flood makes few writes and few rows.
        let examples = unreadable.iter().unique_by(|(_, reason)| *reason).map(async |(record, reason)| {
            tracing::error!(reason, "a stream record cannot be indexed");
            let sequence_number: String = record.number.chars().take(64).collect();
            let name = hash(&format!("{sequence_number}{reason}"));
            self.control
                .put(UNREADABLE_RECORDS, &name[..2], &Unreadable { sequence_number, reason: (*reason).to_owned() })
                .await
        });
        self.metrics.table(|counts| counts.unreadable_records += unreadable.len() as u64);
        try_join_all(examples).await.map(drop)
    }
}
