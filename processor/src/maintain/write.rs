//! Sends writes in concurrent batches, each only while its window is open.

use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};

use backon::BackoffBuilder;
use futures::{
    FutureExt, StreamExt,
    future::{OptionFuture, join_all},
    stream,
};
use itertools::Itertools;
use xgsi_core::{
    catalog::Catalog,
    definition::LONGEST_SETTLE,
    diff::Write,
    fault::{Fault, FaultKind},
    time::Time,
};
use xgsi_shared::internal::{ATTEMPT_TIME, Deadline, Slot};

use super::{
    Target,
    activity::Activity,
    compare::Lookup,
    counted::{Counter, Counting},
    memory::{FailingTables, UnsentNotes},
    plain,
};
use crate::{
    aws::{Store, log_fault},
    queue::{Note, Queue},
};

/// How long a batch is retried before its writes are given up.
const BUDGET: Duration = Duration::from_secs(1);
/// With the concurrency below, this bounds the memory that requests hold.
pub(super) const BATCH_BYTES: usize = 256 << 10;
const CONCURRENT_BATCHES: usize = 128;
/// Conflicts after which a batch is sent again at once, whatever its budget. Each tells it what to do otherwise.
const QUICK_RETRIES: u32 = 3;
/// A message with fewer notes costs more to receive and delete than they do to check.
pub const FEW_NOTES: usize = 20;
/// The code of a fault that took a whole attempt's time.
const HUNG: &str = "TimedOut";

/// A write to make, and what became of it.
pub struct PendingWrite<'a> {
    pub target: Target<'a>,
    /// No attempt starts after this.
    window: Deadline,
    /// The write units that it took, once it is written.
    written: Cell<Option<f64>>,
    /// An attempt may land, or may have landed, later than the protocol assumes.
    uncertain: Cell<bool>,
    pub(super) counting: Counting,
}

impl<'a> PendingWrite<'a> {
    pub fn new(target: Target<'a>, window: Deadline) -> Self {
        Self { counting: Counting::of(&target), target, window, written: Cell::default(), uncertain: Cell::default() }
    }

    pub fn is_written(&self) -> bool {
        self.written.get().is_some()
    }

    pub fn units(&self) -> f64 {
        self.written.get().unwrap_or(0.0)
    }

    pub(super) fn set_written(&self, units: f64) {
        self.written.set(Some(units));
    }
}

/// What DynamoDB charges to write this many bytes.
pub fn write_units(bytes: usize) -> f64 {
    bytes.div_ceil(1024).max(1) as f64
}

/// What it charges to read them consistently.
pub fn read_units(bytes: usize) -> f64 {
    bytes.div_ceil(4096).max(1) as f64
}

/// Small messages that wait this much longer fall due together, and so share a receive, an invocation and a delete.
fn until_next_window(now: Time, window: Duration) -> Duration {
    let seconds = window.as_secs().max(1);
    Duration::from_secs(seconds - 1 - now.0 / 1000 % seconds)
}

/// The one way in which rows are written.
pub struct Writer {
    pub(super) store: Store,
    pub(super) queue: Queue,
    pub(super) activity: Rc<Activity>,
    /// Whether requests are sent from this thread alone.
    is_single_threaded: bool,
    counter: Counter,
    failing: FailingTables,
    unsent: UnsentNotes,
}

impl Writer {
    pub fn new(store: &Store, queue: &Queue, activity: &Rc<Activity>, is_single_threaded: bool) -> Self {
        let (store, queue, activity) = (store.clone(), queue.clone(), activity.clone());
        Self {
            counter: Counter::new(&store),
            store,
            queue,
            activity,
            is_single_threaded,
            failing: FailingTables::default(),
            unsent: UnsentNotes::default(),
        }
    }

    /// Whether the table of this row has just failed.
    pub fn is_failing(&self, lookup: &Lookup) -> bool {
        self.failing.get(lookup.index.table_for(lookup.key), self.store.clock()).is_some()
    }

    /// Spares a table that has just failed, for a window.
    pub fn set_failing(&self, catalog: &Catalog, table: &str, fault: Fault) {
        self.failing.set(table, fault, self.store.clock().after(catalog.window()));
    }

    /// Makes the writes, whose keys must be distinct, and gives a fault if any was met on the way.
    /// A request holds one table's writes, since DynamoDB refuses it whole for one missing table.
    pub async fn write(&self, catalog: &Catalog, tasks: &[PendingWrite<'_>]) -> Option<Fault> {
        let mut tables: BTreeMap<&str, Vec<&PendingWrite>> = BTreeMap::new();
        tasks.iter().for_each(|task| tables.entry(task.target.table()).or_default().push(task));
        let concurrency = (CONCURRENT_BATCHES / tables.len().max(1)).clamp(2, 64);
        // On Lambda's one thread, a pause lets each batch leave, and free its body, before the next is made.
        // Elsewhere it would put a job's pages in step, so that all of them wait for their next scan at once.
        let pause = || OptionFuture::from(self.is_single_threaded.then(tokio::task::yield_now));
        let write_table = async |(table, tasks): (_, Vec<&PendingWrite>)| {
            let batches = match tasks[0].target.is_counted() {
                true => self.counter.batches(tasks).await,
                false => plain::batches(tasks).collect(),
            };
            let one_by_one = stream::iter(batches).then(|batch| pause().map(|_| batch));
            let writes = one_by_one.map(|batch| self.write_batch(catalog, table, batch));
            let fault = writes.buffer_unordered(concurrency).fold(None, async |worst, fault| worst.or(fault)).await;
            fault.inspect(|fault| log_fault("write every row at the first attempt", fault))
        };
        join_all(tables.into_iter().map(write_table)).await.into_iter().flatten().next()
    }

    /// Makes each target's note durable, along with `others`, and only then writes it. Its value may then be of any
    /// age, since the recheck comes after the write has landed. The caller must [`Writer::finish`] what this gives.
    pub async fn write_after_noting<'a, 'n>(
        &self,
        catalog: &Catalog,
        targets: Vec<Target<'a>>,
        others: impl Iterator<Item = Note<'n>>,
        cutoff: Deadline,
    ) -> Result<Vec<PendingWrite<'a>>, Fault> {
        let window = self.store.clock().after(catalog.window()).min(cutoff);
        #[allow(clippy::map_identity, reason = "it shortens the notes' lifetime")]
        let notes = others.map(|note| -> Note { note }).chain(targets.iter().map(Target::note));
        let notes = notes.collect_vec();
        let can_wait = targets.is_empty() && notes.len() < FEW_NOTES && notes.iter().all(|it| it.owed_since.is_none());
        let wait = if can_wait { until_next_window(self.store.now(), catalog.window()) } else { Duration::ZERO };
        self.queue.note(catalog, notes, catalog.settle() + wait).await?;
        let writes = targets.into_iter().map(|target| PendingWrite::new(target, window)).collect_vec();
        self.write(catalog, &writes).await;
        Ok(writes)
    }

    async fn write_batch(&self, catalog: &Catalog, table: &str, mut batch: Vec<&PendingWrite<'_>>) -> Option<Fault> {
        let (clock, size) = (self.store.clock(), batch.len());
        let last_fault = self.failing.get(table, clock);
        // A table that has just failed gets one attempt; one that has just hung gets none.
        if last_fault.as_ref().is_some_and(|fault| fault.code == HUNG) {
            return last_fault;
        }
        let budget = clock.after(if last_fault.is_some() { Duration::ZERO } else { BUDGET });
        let (mut pauses, mut met, mut conflicts) = (self.store.control.api.backoff().build(), None, 0);
        loop {
            let slot = self.store.control.api.slot().await;
            let now = clock.after(Duration::ZERO);
            batch.retain(|task| now.is_before(task.window));
            if batch.is_empty() {
                return met;
            }
            let Err(mut fault) = self.attempt(slot, catalog, table, &mut batch).await else {
                if met.is_none() && last_fault.is_some() {
                    self.failing.clear(table);
                }
                return met;
            };
            // One bad write gets a whole batch refused, and must not starve the others.
            if fault.kind == FaultKind::Rejected && batch.len() > 1 {
                let singly = batch.iter().map(|task| Box::pin(self.write_batch(catalog, table, vec![task])));
                return join_all(singly).await.into_iter().flatten().next();
            }
            // So does one throttled row get a transaction refused.
            let (throttled, others): (Vec<_>, Vec<_>) =
                batch.iter().partition(|task| task.counting.is_throttled.take());
            if !throttled.is_empty() && !others.is_empty() {
                let apart = [throttled, others].map(|part| Box::pin(self.write_batch(catalog, table, part)));
                return join_all(apart).await.into_iter().flatten().next();
            }
            if fault.kind == FaultKind::Conflict {
                conflicts += 1;
                if conflicts <= QUICK_RETRIES {
                    continue;
                }
                fault.kind = FaultKind::Throttled;
            }
            match pauses.next().filter(|pause| fault.is_passing() && *pause < clock.left(budget)) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    if batch.len() * 2 > size && fault.kind != FaultKind::Rejected {
                        self.set_failing(catalog, table, fault.clone());
                    }
                    return Some(fault);
                }
            }
            met = Some(fault);
        }
    }

    /// One request. It leaves in `batch` the writes that are not known to be done.
    async fn attempt(
        &self,
        slot: Slot<'_>,
        catalog: &Catalog,
        table: &str,
        batch: &mut Vec<&PendingWrite<'_>>,
    ) -> Result<(), Fault> {
        debug_assert!(batch.iter().map(|task| task.target.write.key()).all_unique(), "DynamoDB refuses a repeated key");
        let index = batch[0].target.index;
        let sent = self.store.clock().after(Duration::ZERO);
        let answer = match batch[0].target.is_counted() {
            true => self.counter.send(slot, catalog, batch).await,
            false => plain::send(slot, table, batch).await,
        };
        let took = |span| self.store.clock().has_passed(sent.later_by(span));
        let is_late = took(catalog.window() * 2);
        if answer.as_ref().map_or_else(|fault| fault.kind == FaultKind::Unknown, |_| is_late) {
            batch.iter().for_each(|task| task.uncertain.set(true));
        }
        batch.retain(|task| !task.is_written());
        let result = match answer {
            _ if batch.is_empty() => Ok(()),
            Ok(()) => Err(Fault {
                table: Some(table.into()),
                ..Fault::new(FaultKind::Throttled, "BatchWriteItem", "writes were left unprocessed")
            }),
            Err(fault) if took(ATTEMPT_TIME) => Err(Fault { code: HUNG.to_owned(), ..fault }),
            Err(fault) => Err(fault),
        };
        match result.as_ref().map_err(|fault| fault.kind) {
            Err(FaultKind::Throttled) => {
                self.activity.count(&index.id, |counts| counts.throttles += batch.len() as u64)
            }
            Err(FaultKind::Conflict) => {
                self.activity.count(&index.id, |counts| *counts.conflicts.get_or_insert(0) += 1)
            }
            _ => {}
        }
        result
    }

    /// Counts what was written, and notes with the longest delay each write that could still land.
    pub async fn finish(&self, tasks: &[PendingWrite<'_>]) -> Result<(), Fault> {
        let written = tasks.iter().filter(|task| task.is_written()).map(|task| &task.target);
        for (index, targets) in written.into_group_map_by(|target| &target.index.id) {
            self.activity.count(index, |counts| {
                for target in targets {
                    counts.writes += 1;
                    counts.violations +=
                        u64::from(matches!(&target.write, Write::Put { entry } if entry.key.violation));
                }
            });
        }
        self.note_folds(tasks).await.inspect_err(|fault| log_fault("note totals to fold", fault)).ok();
        let uncertain = tasks.iter().filter(|task| task.uncertain.get()).collect_vec();
        self.unsent.keep(uncertain.iter().map(|task| task.target.note()));
        let noted = self.note_uncertain().await;
        // Notes that earlier work left go along, and are no reason for this work to fail.
        if uncertain.is_empty() { Ok(()) } else { noted }
    }

    /// A slot that is never folded costs its readers a little, and is not wrong.
    async fn note_folds(&self, tasks: &[PendingWrite<'_>]) -> Result<(), Fault> {
        let mut folding = tasks.iter().filter(|task| task.counting.folds.get()).peekable();
        if folding.peek().is_none() {
            return Ok(());
        }
        let catalog = self.store.catalog.get().await?;
        self.queue
            .note(&catalog, folding.map(|task| Note { folds: true, ..task.target.note() }), catalog.settle())
            .await
    }

    /// What keeps a write's answer away may keep the queue away too, so notes that fail are kept for the next time.
    pub async fn note_uncertain(&self) -> Result<(), Fault> {
        let notes = self.unsent.take();
        if notes.is_empty() {
            return Ok(());
        }
        let send =
            async { self.queue.note(&*self.store.catalog.get().await?, notes.iter().cloned(), LONGEST_SETTLE).await };
        send.await.inspect_err(|fault| {
            log_fault("note uncertain writes", fault);
            self.unsent.keep(notes);
        })
    }
}
