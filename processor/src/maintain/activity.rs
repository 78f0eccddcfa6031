//! What a process has done and how late, kept for `health` to report.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use xgsi_core::{IndexId, catalog::Watermark, time::Time};

/// What happened to one index since the last report.
#[derive(Clone, Debug, Default)]
pub struct IndexCounts {
    pub writes: u64,
    pub throttles: u64,
    /// Requests that met another writer on a row, or a stored entry that they did not expect.
    pub conflicts: Option<u64>,
    pub repairs: u64,
    pub violations: u64,
    /// How old its watermark was, at most.
    pub lag_ms: Option<u64>,
    /// Set by the watchdog, which also reports standing violations.
    pub stale: Option<bool>,
}

/// What happened apart from any index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableCounts {
    pub unreadable_records: u64,
    pub dead_letters: u64,
    pub watchdog_runs: u64,
    /// Set by the watchdog.
    pub backlog_ms: Option<u64>,
}

#[derive(Default)]
pub struct Activity {
    indexes: RefCell<BTreeMap<String, IndexCounts>>,
    table: RefCell<TableCounts>,
    /// How far it has got, and what it knows to be outstanding and has not yet stored.
    pub report: RefCell<Watermark>,
    /// Read units that rechecks will need for the records that have come on time.
    pub demand: Cell<u64>,
}

impl Activity {
    pub fn count(&self, id: &IndexId, change: impl FnOnce(&mut IndexCounts)) {
        change(self.indexes.borrow_mut().entry(id.index.clone()).or_default());
    }

    pub fn table(&self, change: impl FnOnce(&mut TableCounts)) {
        change(&mut self.table.borrow_mut());
    }

    /// The counts since this was last called.
    pub fn take_counts(&self) -> (BTreeMap<String, IndexCounts>, TableCounts) {
        (self.indexes.take(), self.table.take())
    }

    /// Records that a change from `since` was left to a note that falls due at `due`.
    pub fn owe(&self, index: &IndexId, since: Time, due: Time) {
        self.report.borrow_mut().owed.entry(index.index.clone()).or_default().add(since, due, Duration::ZERO);
    }
}
