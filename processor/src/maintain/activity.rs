//! What a process has done and how late, kept for `health` to report.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use xgsi_core::{IndexId, catalog::Catalog, time::Time};
use xgsi_shared::internal::Clock;

use crate::aws::Store;

/// What happened to one index since the last report.
#[derive(Clone, Debug, Default)]
pub struct IndexCounts {
    pub writes: u64,
    pub throttles: u64,
    pub repairs: u64,
    pub violations: u64,
    /// The longest that a change has waited, queued repairs included.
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
}

/// Writes that were given up, and are waiting on the queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Behind {
    /// When the oldest was given up.
    pub since: Time,
    /// When the last is due to have been tried again.
    pub until: Time,
}

/// How far behind this process is.
#[derive(Default)]
pub struct Lag {
    /// When it was last handed records.
    pub read_at: Time,
    /// The age of the oldest of those.
    pub lag_ms: u64,
    /// By index.
    pub behind: BTreeMap<String, Behind>,
    /// Whether it has changed in a way that should not wait for the next heartbeat.
    pub is_news: bool,
}

pub struct Activity {
    clock: Arc<dyn Clock>,
    indexes: RefCell<BTreeMap<String, IndexCounts>>,
    table: RefCell<TableCounts>,
    pub lag: RefCell<Lag>,
}

impl Activity {
    pub fn new(store: &Store) -> Self {
        let (indexes, table, lag) = Default::default();
        Self { clock: store.control.api.clock.clone(), indexes, table, lag }
    }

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

    /// Records the arrival of a batch whose oldest record is from `oldest`.
    pub fn saw_records(&self, catalog: &Catalog, oldest: Option<Time>) {
        let (mut lag, now) = (self.lag.borrow_mut(), self.clock.now());
        let lag_ms = oldest.map_or(0, |oldest| now.since(oldest).as_millis() as u64);
        (lag.read_at, lag.lag_ms) = (now, lag_ms);
        for live in catalog.maintained() {
            self.count(&live.index.id, |counts| counts.lag_ms = counts.lag_ms.max(Some(lag_ms)));
        }
    }

    /// Records that a write for the index was left to a note that is due after `delay`.
    pub fn fell_behind(&self, catalog: &Catalog, index: &IndexId, since: Option<Time>, delay: Duration) {
        let (mut lag, now) = (self.lag.borrow_mut(), self.clock.now());
        let new = Behind { since: since.unwrap_or(now), until: now + delay + catalog.window() };
        let old = lag.behind.get(&index.index).copied().filter(|old| now < old.until);
        let merged = old.map_or(new, |old| Behind { since: old.since.min(new.since), until: old.until.max(new.until) });
        lag.is_news |= old.is_none_or(|old| merged.until > old.until + catalog.window());
        lag.behind.insert(index.index.clone(), merged);
        let lag_ms = now.since(merged.since).as_millis() as u64;
        self.count(index, |counts| counts.lag_ms = counts.lag_ms.max(Some(lag_ms)));
    }
}
