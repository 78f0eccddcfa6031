//! Writes the entries of an index with totals: each on a condition, and with its totals in one transaction.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::Duration,
};

use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::de::IgnoredAny;
use xgsi_core::{
    EntryKey, IndexId, Item, Value,
    catalog::Catalog,
    entry::SHARE,
    fault::{Fault, FaultKind},
    limits::{BATCH_READS, SLOTS, TRANSACTION_ACTIONS},
    totals::{Change, Group, Stamp, Transaction},
};
use xgsi_shared::internal::Slot;

use super::{
    Held, Target,
    memory::GroupMemory,
    write::{BATCH_BYTES, PendingWrite, write_units},
};
use crate::aws::Store;

/// How long a writer that met another on a slot keeps to the one that it moved to.
const STAY: Duration = Duration::from_secs(300);
const CONCURRENT_READS: usize = 10;

/// What is known of the stored entry that a write replaces.
#[derive(Default)]
pub(super) struct Counting {
    held: RefCell<Option<Value>>,
    /// Whether the last attempt was turned down for want of capacity for this entry, or for its totals.
    pub is_throttled: Cell<bool>,
    /// Whether it is the one to note that its group has a slot to fold.
    pub folds: Cell<bool>,
}

impl Counting {
    pub fn of(target: &Target) -> Self {
        let held = if let Held::Share(share) = &target.held { share.clone() } else { None };
        Self { held: RefCell::new(held), ..Self::default() }
    }
}

/// Takes in the entry as it is stored, which may be just what was to be written.
fn learn(task: &PendingWrite, stored: Option<&Item>) {
    task.counting.held.replace(stored.and_then(|row| row.get(SHARE)).cloned());
    if task.target.write.agrees_with(stored) {
        task.set_written(0.0);
    }
}

fn group_of(task: &PendingWrite) -> Option<Group> {
    Group::of(task.target.index, task.target.write.key())
}

type Lease = (IndexId, Group, u8);

/// The slots of one request, which the process's other requests keep off until it ends.
struct Leases<'a> {
    taken: Vec<Lease>,
    busy: &'a RefCell<BTreeSet<Lease>>,
}

impl Drop for Leases<'_> {
    fn drop(&mut self) {
        self.taken.iter().for_each(|lease| _ = self.busy.borrow_mut().remove(lease));
    }
}

pub(super) struct Counter {
    store: Store,
    busy: RefCell<BTreeSet<Lease>>,
    /// The slot to try first, where that is not slot 0.
    moved_to: GroupMemory<u8>,
    noted: GroupMemory<()>,
}

impl Counter {
    pub fn new(store: &Store) -> Self {
        let (busy, moved_to, noted) = Default::default();
        Self { store: store.clone(), busy, moved_to, noted }
    }

    /// The writes that are needed, in batches that each make one request.
    pub async fn batches<'t, 'a>(&self, mut tasks: Vec<&'t PendingWrite<'a>>) -> Vec<Vec<&'t PendingWrite<'a>>> {
        self.read_unknown(&tasks).await;
        tasks.retain(|task| !task.is_written());
        let is_neutral = |task: &mut &PendingWrite| {
            Change { write: &task.target.write, held: task.counting.held.borrow().as_ref() }.is_neutral()
        };
        let mut batches = tasks.extract_if(.., is_neutral).map(|task| vec![task]).collect_vec();
        // In order of key, a group's entries are together and share its one update.
        tasks.sort_by_key(|task| task.target.write.key());
        let (mut last_group, mut actions, mut bytes) = (None, TRANSACTION_ACTIONS, 0);
        for task in tasks {
            let group = group_of(task);
            actions += 1 + usize::from(group != last_group);
            if actions > TRANSACTION_ACTIONS || bytes >= BATCH_BYTES {
                (actions, bytes) = (2, 0);
                batches.push(Vec::new());
            }
            (last_group, bytes) = (group, bytes + task.target.write.size());
            batches.last_mut().expect("the first write starts one").push(task);
        }
        batches
    }

    /// A read costs a tenth of a transaction that is turned down.
    async fn read_unknown(&self, tasks: &[&PendingWrite<'_>]) {
        let unknown = tasks.iter().filter(|task| matches!(task.target.held, Held::Unknown)).collect_vec();
        let read = async |chunk: &[&&PendingWrite]| {
            let keys = chunk.iter().map(|task| task.target.write.key().to_item()).collect();
            let fetched = self.store.control.api.get_many(chunk[0].target.table(), keys, Duration::ZERO).await;
            let Ok(rows) = fetched.all() else { return };
            for task in chunk {
                let EntryKey { pk, sk, .. } = task.target.write.key();
                learn(task, rows.iter().find(|row| EntryKey::parts(row) == Some((pk, sk))));
            }
        };
        stream::iter(unknown.chunks(BATCH_READS)).for_each_concurrent(CONCURRENT_READS, read).await;
    }

    /// One request. A fault of the kind `Conflict` has taught it what the next must do otherwise.
    pub async fn send(&self, slot: Slot<'_>, catalog: &Catalog, batch: &[&PendingWrite<'_>]) -> Result<(), Fault> {
        let (index, clock) = (batch[0].target.index, self.store.clock());
        let mut leases = Leases { taken: Vec::new(), busy: &self.busy };
        let held = batch.iter().map(|task| task.counting.held.borrow().clone()).collect_vec();
        let changes =
            batch.iter().zip(&held).map(|(task, held)| Change { write: &task.target.write, held: held.as_ref() });
        let stamp = Stamp::new(clock.now(), clock.random());
        let transaction =
            Transaction::of(index, &changes.collect_vec(), stamp, |group| self.lease(&index.id, group, &mut leases));
        let is_lone = transaction.rows() == 1;
        let (operation, body) = transaction.request();
        if let Err(fault) = slot.attempt::<IgnoredAny>(operation, body.into()).await {
            return Err(self.heed(Fault { table: Some(index.table.as_str().into()), ..fault }, batch, &leases.taken));
        }
        let of_totals = leases.taken.len() as f64 / batch.len() as f64;
        for task in batch {
            task.set_written((write_units(task.target.write.size()) + of_totals) * if is_lone { 1.0 } else { 2.0 });
        }
        for (id, group, _) in
            leases.taken.iter().filter(|(id, group, slot)| *slot > 0 && self.noted.get(id, group, clock).is_none())
        {
            self.noted.put(id, group, (), clock.after(catalog.window()));
            batch
                .iter()
                .find(|task| group_of(task).as_ref() == Some(group))
                .inspect(|task| task.counting.folds.set(true));
        }
        Ok(())
    }

    fn lease(&self, index: &IndexId, group: &Group, leases: &mut Leases) -> u8 {
        let first = self.moved_to.get(index, group, self.store.clock()).unwrap_or(0);
        let lease = |slot| (index.clone(), group.clone(), slot);
        let free = (first..SLOTS).chain(0..first).find(|slot| self.busy.borrow_mut().insert(lease(*slot)));
        leases.taken.push_mut(lease(free.unwrap_or(first))).2
    }

    /// Learns from the reason that each write was given.
    fn heed(&self, fault: Fault, batch: &[&PendingWrite], leases: &[Lease]) -> Fault {
        let (clock, mut reasons) = (self.store.clock(), fault.reasons.iter());
        for (task, reason) in batch.iter().zip(&mut reasons) {
            task.counting.is_throttled.set(reason.is_throttled());
            if reason.is_unmet() {
                learn(task, reason.item.as_ref());
            }
        }
        for ((index, group, _), reason) in leases.iter().zip(reasons) {
            if reason.is_contended() || reason.is_throttled() {
                self.moved_to.put(index, group, (clock.random() % u64::from(SLOTS)) as u8, clock.after(STAY));
            }
            let members = batch.iter().filter(|task| reason.is_throttled() && group_of(task).as_ref() == Some(group));
            members.for_each(|task| task.counting.is_throttled.set(true));
        }
        let is_contended = fault.reasons.iter().any(|reason| reason.is_contended());
        Fault { kind: if is_contended { FaultKind::Conflict } else { fault.kind }, ..fault }
    }
}
