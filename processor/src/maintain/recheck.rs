//! Checks noted rows against the base table, and mends those that are wrong.

use futures::FutureExt;
use std::{cmp::Reverse, collections::BTreeMap, rc::Rc, time::Duration};

use futures::{StreamExt, future::try_join_all, stream};
use itertools::Itertools;
use tokio::sync::Semaphore;
use xgsi_core::{
    catalog::Catalog,
    definition::LONGEST_SETTLE,
    diff::Write,
    fault::Fault,
    limits::{BATCH_READS, BATCH_WRITES},
    time::Time,
    totals::Group,
};
use xgsi_shared::internal::Deadline;

use super::{
    Target,
    activity::Activity,
    compare::{BaseItems, Comparer, Lookup, Verdict},
    memory::RepeatedNotes,
    totals::TotalsTable,
    write::{PendingWrite, Writer},
};
use crate::{
    aws::{Pacer, Rate, Store, log_fault},
    queue::{Note, Queue},
};

/// Read units a second that one process may take from the base table, until the cap has been worked out.
const FIRST_READ_CAP: f64 = 1000.0;
/// Each holds up to 100 items of 400 KB.
const CONCURRENT_CHUNKS: usize = 4;
const CONCURRENT_FOLDS: usize = 25;
/// How often a fold waits for the repair of doubted totals. A repair that comes later folds them itself.
const DOUBTED_ROUNDS: u32 = 4;

/// A due note, resolved against the catalog.
type Due<'a> = (Lookup<'a>, &'a Note<'a>);

/// Acts on notes that have fallen due.
pub struct Rechecker {
    store: Store,
    queue: Queue,
    writer: Rc<Writer>,
    comparer: Comparer,
    activity: Rc<Activity>,
    base_reads: Pacer,
    /// Whether the user has set the cap on those, in place of the one that follows the table.
    is_cap_fixed: bool,
    chunks: Semaphore,
    repeated: RepeatedNotes,
}

impl Rechecker {
    pub fn new(writer: &Rc<Writer>, cap: Option<Rate>) -> Self {
        Self {
            store: writer.store.clone(),
            queue: writer.queue.clone(),
            comparer: Comparer { store: writer.store.clone() },
            activity: writer.activity.clone(),
            writer: writer.clone(),
            base_reads: Pacer::new(cap.map_or(Some(FIRST_READ_CAP), |rate| rate.0)),
            is_cap_fixed: cap.is_some(),
            chunks: Semaphore::new(CONCURRENT_CHUNKS),
            repeated: RepeatedNotes::default(),
        }
    }

    /// Checks due notes. On success each one agreed, was noted again, or is for a dropped generation.
    /// `is_behind` tells whether the stream is, and is awaited only if some row is wrong.
    pub async fn recheck(
        &self,
        notes: &[&Note<'_>],
        is_behind: impl Future<Output = bool>,
        cutoff: Deadline,
    ) -> Result<(), Fault> {
        if notes.is_empty() {
            return Ok(());
        }
        let knows_all = |catalog: &Catalog| notes.iter().all(|note| catalog.has_heard_of(&note.index));
        let catalog = self.store.catalog.get_unless(|catalog| !knows_all(catalog)).await?;
        if let Some(cap) = catalog.source.as_ref().and_then(|source| source.read_cap).filter(|_| !self.is_cap_fixed) {
            self.base_reads.set_limit(cap as f64);
        }
        let is_behind = is_behind.shared();
        let checks =
            stream::iter(chunks(&catalog, notes)).map(|chunk| self.check(&catalog, chunk, is_behind.clone(), cutoff));
        let (mut put_off, mut result) = (Vec::new(), Ok(()));
        for checked in checks.buffer_unordered(CONCURRENT_CHUNKS).collect::<Vec<_>>().await {
            result = result.and(checked.map(|notes| put_off.extend(notes)));
        }
        let windows = self.note_again(&catalog, &put_off).await?;
        put_off.iter().zip(windows).for_each(|(note, window)| self.hold_for(&catalog, note, window));
        result
    }

    /// Checks and mends one chunk. Gives the notes that are put off.
    async fn check(
        &self,
        catalog: &Catalog,
        chunk: Vec<Due<'_>>,
        is_behind: impl Future<Output = bool>,
        cutoff: Deadline,
    ) -> Result<Vec<Note<'static>>, Fault> {
        let turn = self.chunks.acquire().await;
        // A failing index must not turn into a flood of base reads.
        let (failing, chunk): (Vec<Due>, Vec<Due>) = chunk.into_iter().partition(|(it, _)| self.writer.is_failing(it));
        let mut put_off = failing.into_iter().map(|(_, note)| next_round(note)).collect_vec();
        let (lookups, notes): (Vec<Lookup>, Vec<&Note>) = chunk.into_iter().unzip();

        let base = self.comparer.read_base(&lookups, &self.base_reads, cutoff).await;
        base.fault.iter().for_each(|fault| log_fault("read the base table", fault));
        let mut read = Vec::new();
        for (at, target) in base.targets(&lookups).into_iter().enumerate() {
            match target {
                Some(target) => read.push((target, at)),
                None => put_off.push(self.leave_as_backlog(catalog, notes[at])),
            }
        }
        let verdicts = self.comparer.judge(&read.iter().map(|(target, _)| target).collect_vec(), cutoff).await;
        // Asking whether the stream is behind can take a recheck of its own.
        drop(turn);
        for (table, fault) in verdicts.failed {
            log_fault("read a derived table", &fault);
            self.writer.set_failing(catalog, &table, fault);
        }
        let (mut wrong, mut untidy) = (Vec::new(), Vec::new());
        for ((target, at), verdict) in read.into_iter().zip(verdicts.each) {
            match verdict {
                Some(Verdict::Agrees) if notes[at].folds || target.write.share().is_none() => {
                    untidy.extend(target.is_counted().then_some((target, notes[at])));
                }
                Some(Verdict::Agrees) => {}
                Some(Verdict::Wrong(..)) => wrong.push((target, at)),
                None => put_off.push(next_round(notes[at])),
            }
        }

        put_off.extend(self.tidy(catalog, untidy, cutoff).await);

        // Under lag a wrong row is most likely only waiting for its record, and readers are to see the past.
        let may_wait = |(_, at): &mut (Target, usize)| !notes[*at].is_given_up();
        if wrong.iter_mut().any(may_wait) && is_behind.await {
            put_off.extend(wrong.extract_if(.., may_wait).map(|(_, at)| notes[at].clone().into_owned()));
        }
        let deleted = wrong.iter().filter(|(target, _)| matches!(target.write, Write::Delete { .. }));
        let successors = successors(&base, deleted.map(|(_, at)| &lookups[*at]), &lookups);
        let mut renewed = wrong.iter().map(|(_, at)| next_round(notes[*at])).collect_vec();
        renewed.extend(successors.iter().map(|target| target.note().into_owned()));
        let targets = wrong.into_iter().map(|(target, _)| target).chain(successors);
        put_off.extend(self.mend(catalog, targets, renewed, cutoff).await?);
        Ok(put_off)
    }

    /// Folds the totals of entries that are gone, or that went to a spare slot. Gives the notes that are put off.
    async fn tidy(
        &self,
        catalog: &Catalog,
        rows: Vec<(Target<'_>, &Note<'_>)>,
        cutoff: Deadline,
    ) -> Vec<Note<'static>> {
        let groups = rows.iter().filter_map(|(it, note)| Some((it.index, Group::of(it.index, it.write.key())?, *note)));
        let groups = groups.unique_by(|(index, group, _)| (&index.id, group.clone()));
        // The row agrees, so nothing is owed to it any more.
        let next_round = |note: &Note| Note { owed_since: None, is_replay: false, folds: true, ..next_round(note) };
        let tidied = stream::iter(groups).map(async |(index, group, note)| {
            // Slots that add up to nothing may be all that shows a repair where entries went uncounted.
            if catalog.generation(&index.id).is_some_and(|it| it.are_totals_doubted) {
                return (note.round < DOUBTED_ROUNDS).then(|| next_round(note));
            }
            if self.store.clock().has_passed(cutoff) {
                return Some(next_round(note));
            }
            let fault = TotalsTable { store: &self.store, index }.tidy(catalog, &group).await.err()?;
            log_fault("fold totals", &fault);
            Some(next_round(note))
        });
        tidied.buffer_unordered(CONCURRENT_FOLDS).filter_map(std::future::ready).collect().await
    }

    /// Notes each target again, and then writes it. Gives a note for each write that is newly given up.
    async fn mend<'a>(
        &self,
        catalog: &Catalog,
        targets: impl Iterator<Item = Target<'a>>,
        notes: Vec<Note<'static>>,
        cutoff: Deadline,
    ) -> Result<Vec<Note<'static>>, Fault> {
        let fresh = self.store.clock().after(catalog.window()).min(cutoff);
        let windows = self.note_again(catalog, &notes).await?;
        let writes =
            targets.zip(&windows).map(|(target, window)| PendingWrite::new(target, window.min(fresh))).collect_vec();
        self.writer.write(catalog, &writes).await;
        let mut given_up = Vec::new();
        for ((write, note), window) in writes.iter().zip(notes).zip(windows) {
            if write.is_written() {
                // A successor, whose note is new, was not found wrong.
                self.activity.count(&note.index, |counts| counts.repairs += u64::from(note.round > 0));
            } else if note.is_given_up() {
                self.hold_for(catalog, &note, window);
            } else {
                let owed_since = note.owed_since.or(Some(self.store.now() - catalog.settle()));
                given_up.push(Note { owed_since, is_replay: false, ..note });
            }
        }
        self.writer.finish(&writes).await.map(|()| given_up)
    }

    /// A note whose item could not be read in time goes to the back of the queue, where it must still show as backlog.
    fn leave_as_backlog(&self, catalog: &Catalog, note: &Note) -> Note<'static> {
        let (note, now) = (next_round(note), self.store.now());
        self.activity.report.borrow_mut().queue.holds.add(now, now + delay(catalog, &note), Duration::ZERO);
        note
    }

    /// Holds the index's watermark until a note that is owed a write falls due again.
    fn hold_for(&self, catalog: &Catalog, note: &Note, window: Deadline) {
        if let Some(since) = note.owed_since {
            self.activity.owe(&note.index, since, window.wall() + catalog.settle());
        }
    }

    /// Sends each note, unless an earlier one for its key is still far enough off.
    /// Gives for each the time until which a write may start, and still land before that key's recheck.
    async fn note_again(&self, catalog: &Catalog, notes: &[Note<'_>]) -> Result<Vec<Deadline>, Fault> {
        let (clock, window) = (self.store.clock(), catalog.window());
        let fresh = clock.after(window);
        let window_after = |delay: Duration| fresh.later_by(delay - catalog.settle());
        let mut windows = Vec::with_capacity(notes.len());
        let mut by_delay: BTreeMap<Duration, Vec<&Note>> = BTreeMap::new();
        for note in notes {
            let pending =
                self.repeated.window(note, catalog.settle()).filter(|pending| clock.left(*pending) > window / 2);
            if pending.is_none() {
                by_delay.entry(delay(catalog, note)).or_default().push(note);
            }
            windows.push(pending.unwrap_or(window_after(delay(catalog, note))));
        }
        let sends = by_delay.iter().map(async |(delay, notes)| {
            self.queue.note(catalog, notes.iter().copied().cloned(), *delay).await?;
            notes.iter().for_each(|note| self.repeated.remember(note, window_after(*delay), catalog.settle()));
            Ok::<_, Fault>(())
        });
        try_join_all(sends).await.map(|_| windows)
    }
}

fn next_round(note: &Note) -> Note<'static> {
    Note { round: note.round.saturating_add(1), ..note.clone().into_owned() }
}

/// The delay for a note that is sent again, which doubles with each round after the first.
fn delay(catalog: &Catalog, note: &Note) -> Duration {
    catalog.settle().saturating_mul(1 << note.round.saturating_sub(1).min(8)).min(LONGEST_SETTLE)
}

/// The present entries of items that are about to lose one, where they are few and not among the `checked`.
/// The record that would bring them may be on its way, and the item must not vanish until it comes.
fn successors<'a: 'l, 'l>(
    base: &'a BaseItems,
    losing: impl Iterator<Item = &'l Lookup<'a>>,
    checked: &[Lookup],
) -> Vec<Target<'a>> {
    let items = losing.filter(|lookup| !lookup.key.violation).unique_by(|lookup| (&lookup.index.id, &lookup.id));
    let rows = items.map(|lookup| base.rows_of(lookup).collect_vec()).filter(|rows| rows.len() < BATCH_WRITES);
    let is_checked = |row: &Target| checked.iter().any(|it| it.key == row.write.key() && it.index.id == row.index.id);
    rows.flatten().filter(|row| !row.write.key().violation && !is_checked(row)).collect()
}

/// One note for each row, in chunks that each take one `BatchGetItem` of items.
fn chunks<'a>(catalog: &'a Catalog, notes: &[&'a Note]) -> Vec<Vec<Due<'a>>> {
    let mut due: Vec<Due> = notes.iter().filter_map(|&note| Some((Lookup::of(catalog, note)?, note))).collect();
    // Of several notes for one row, the one kept has an owner, is owed the most, and has waited longest.
    due.sort_by_key(|(lookup, note)| {
        (lookup.id.is_none(), !note.is_given_up(), note.owed_since.unwrap_or(Time(u64::MAX)), Reverse(note.round))
    });
    let mut due = due.into_iter().unique_by(|(_, note)| (&note.index, &note.entry)).collect_vec();
    due.sort_by(|(one, _), (two, _)| (&one.id, &one.index.id).cmp(&(&two.id, &two.index.id)));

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
