//! Counters, and their form as CloudWatch embedded metrics.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};
use xgsi_shared::{IndexId, clock::Time};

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

#[derive(Default)]
pub struct Metrics {
    indexes: Mutex<BTreeMap<String, IndexCounts>>,
    table: Mutex<TableCounts>,
}

impl Metrics {
    pub(crate) fn count(&self, id: &IndexId, change: impl FnOnce(&mut IndexCounts)) {
        change(self.indexes.lock().entry(id.index.clone()).or_default());
    }

    pub(crate) fn table(&self, change: impl FnOnce(&mut TableCounts)) {
        change(&mut self.table.lock());
    }

    /// Takes the counts, as log lines that CloudWatch turns into metrics.
    /// Each index's are also summed for the table, so that one alarm covers indexes added later.
    pub fn take_lines(&self, table: &str, now: Time) -> String {
        let line = |dimensions: Value, mut fields: Value, metrics: &[(&str, Option<u64>)]| {
            let mut declared = Vec::new();
            for (name, value) in metrics.iter().filter_map(|(name, value)| Some((*name, (*value)?))) {
                fields[name] = json!(value);
                declared.push(json!({"Name": name, "Unit": if name == "Lag" { "Milliseconds" } else { "Count" }}));
            }
            let directive = json!({"Namespace": "xgsi", "Dimensions": dimensions, "Metrics": declared});
            fields["_aws"] = json!({"Timestamp": now, "CloudWatchMetrics": [directive]});
            format!("{fields}\n")
        };
        let mut lines = String::new();
        for (index, counts) in std::mem::take(&mut *self.indexes.lock()) {
            let metrics = [
                ("Writes", Some(counts.writes)),
                ("Throttles", Some(counts.throttles)),
                ("Repairs", Some(counts.repairs)),
                ("Violations", Some(counts.violations)),
                ("Lag", counts.lag_ms),
                ("Stale", counts.stale.map(u64::from)),
            ];
            lines.push_str(&line(
                json!([["Table", "Index"], ["Table"]]),
                json!({"Table": table, "Index": index}),
                &metrics,
            ));
        }
        let counts = std::mem::take(&mut *self.table.lock());
        if counts != TableCounts::default() {
            let metrics = [
                ("Violations", Some(counts.unreadable_records)),
                ("DeadLetters", Some(counts.dead_letters)),
                ("WatchdogRuns", Some(counts.watchdog_runs)),
            ];
            lines.push_str(&line(json!([["Table"]]), json!({"Table": table}), &metrics));
        }
        lines
    }
}
