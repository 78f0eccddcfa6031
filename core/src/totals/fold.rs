//! Brings a group's slots back to one row, and to none once it has no entries.
//!
//! A `Query` can see half of a transaction. So a fold takes two: one moves the amounts and marks every row that it
//! touches, and the next deletes the emptied rows. Marks that do not cancel out tell a reader to read again.

use itertools::Itertools;

use super::{
    Amounts, Group, Stamp, Transaction,
    transaction::{Expected, STAMP},
};
use crate::{EntryKey, Index, Item, Value, limits::SLOTS, time::Time};

/// A row of a totals table, as it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    key: EntryKey,
    /// What it holds.
    pub amounts: Amounts,
    stamp: Option<Value>,
}

impl Slot {
    /// `None` for a row without xgsi's key.
    pub fn of(row: &Item) -> Option<Self> {
        Some(Self { key: EntryKey::of(row, false)?, amounts: Amounts::of_slot(row), stamp: row.get(STAMP).cloned() })
    }

    /// What slots add up to.
    pub fn total(slots: &[Self]) -> Amounts {
        slots.iter().map(|slot| slot.amounts.clone()).sum()
    }

    /// Whether its last write was sent before this time.
    pub fn is_quiet_since(&self, time: Time) -> bool {
        let stamp = self.stamp.as_ref().and_then(Value::as_number).and_then(|it| it.plain()?.parse().ok());
        stamp.is_none_or(|stamp| Stamp(stamp).time() < time)
    }

    fn unchanged(&self) -> Expected<'_> {
        Some((STAMP, self.stamp.as_ref()))
    }
}

/// The next step, if there is one. It keeps the slots' sum whatever has happened since they were read.
/// A slot that was written after `quiet_since` is likely to be written again, and stays unless the group is empty.
pub fn fold(index: &Index, group: &Group, slots: &[Slot], quiet_since: Time, stamp: Stamp) -> Option<Transaction> {
    let (home, is_empty, mut step) = (group.slot_key(0), Slot::total(slots).is_zero(), Transaction::default());
    let others = slots.iter().filter(|slot| slot.key != home).take(SLOTS.into());
    let (spent, holding): (Vec<&Slot>, Vec<&Slot>) = others.partition(|slot| slot.amounts.plain().is_zero());
    let moving = holding.into_iter().filter(|slot| is_empty || slot.is_quiet_since(quiet_since)).collect_vec();
    if !moving.is_empty() {
        let taken = |slot: &Slot| slot.amounts.plain() - Amounts::moved(1);
        moving.iter().for_each(|slot| step.add(index, &slot.key, &-taken(slot), stamp, slot.unchanged()));
        step.add(index, &home, &moving.into_iter().map(taken).sum(), stamp, None);
    } else if is_empty && slots.len() <= usize::from(SLOTS) {
        slots.iter().for_each(|slot| step.remove(index, &slot.key, slot.unchanged()));
    } else if !spent.is_empty() {
        spent.iter().for_each(|slot| step.remove(index, &slot.key, slot.unchanged()));
        step.add(index, &home, &spent.into_iter().map(|slot| slot.amounts.clone()).sum(), stamp, None);
    }
    (step.rows() > 0).then_some(step)
}

/// Writes one slot anew, with what they all lack. Of two who have read the same slots, only one can.
pub fn mend(index: &Index, group: &Group, slots: &[Slot], lacking: &Amounts, stamp: Stamp) -> Transaction {
    let mut step = Transaction::default();
    match slots.first() {
        Some(slot) => step.set(index, &slot.key, &(slot.amounts.clone() + lacking.clone()), stamp, slot.unchanged()),
        None => step.set(index, &group.slot_key(0), lacking, stamp, Some((STAMP, None))),
    }
    step
}
