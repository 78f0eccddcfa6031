//! A month's bill for a whole deployment on Lambda. Nothing here does I/O.
//!
//! [`Usage::forecast`] follows what the processor does, and the benchmark holds it to what the simulator counts.

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use xgsi_core::{
    Index,
    diff::{Write, diff},
};

use super::{
    costs::{ByChange, QUEUE_PRICE, READ_PRICE, Units, WRITE_PRICE},
    estimate::Sample,
    traffic::Traffic,
};
use crate::{aws::Change, maintain::FEW_NOTES, times::SCHEDULE};

/// Millions of seconds in a month, which turns millionths of a dollar a second into dollars.
const MONTH: f64 = 730.0 * 3600.0 / 1e6;
/// Dollars in us-east-1: for a million invocations, a million seconds at 512 MB, and a million bytes of logs.
const INVOCATION_PRICE: f64 = 0.20;
const SECOND_PRICE: f64 = 16.6667 / 2.0;
const LOG_PRICE: f64 = 0.50 / 1073.74;
/// Dollars a month: for a metric, the seven alarms, and a stored byte.
const METRIC_PRICE: f64 = 0.30;
const ALARMS_PRICE: f64 = 0.70;
const STORAGE_PRICE: f64 = 0.25 / (1 << 30) as f64;

/// What only AWS could show: Lambda's own log lines for an invocation, and its empty polls of the queue each second.
const PLATFORM_LOG_BYTES: f64 = 340.0;
const EMPTY_POLLS: f64 = 5.0 / 20.0;
/// A request's round trip, and a record's CPU time at 512 MB.
const REQUEST_SECONDS: f64 = 0.007;
const RECORD_SECONDS: f64 = 70e-6;
/// The watchdog waits this long for dead letters.
const DEAD_LETTER_SECONDS: f64 = 1.0;

const USUAL_MIX: ByChange<f64> = ByChange { insert: 0.4, update: 0.2, key_move: 0.3, delete: 0.1 };
const METRIC_LINE_BYTES: f64 = 430.0;
const ITEM_OVERHEAD_BYTES: f64 = 100.0;
const NOTES_IN_A_MESSAGE: f64 = 400.0;
const MESSAGES_IN_A_RECEIVE: f64 = 10.0;

/// What a deployment uses each second, but for `metrics` and `stored_bytes`.
#[derive(Debug, Default)]
pub struct Usage {
    /// Millionths of a dollar, for the entries and their rechecks, and for the control table.
    pub indexes: f64,
    pub control: f64,
    /// The same, for native GSIs with these entries.
    pub native: f64,
    pub queue_requests: f64,
    pub invocations: f64,
    /// Seconds that invocations spend on their requests.
    pub waiting: f64,
    /// Records times the indexes that they are tried on.
    pub records: f64,
    pub log_bytes: f64,
    pub metrics: usize,
    pub stored_bytes: f64,
}

/// Dollars a month, at on-demand prices and with no free tier.
#[derive(Debug, Serialize)]
pub struct Bill {
    /// The entries' writes, and their rechecks.
    pub indexes: f64,
    pub storage: f64,
    pub control_table: f64,
    pub queue: f64,
    pub lambda: f64,
    pub logs: f64,
    pub metrics_and_alarms: f64,
    pub total: f64,
    /// Writes and storage for native GSIs, if they could hold the same entries.
    pub native: f64,
}

/// The share of the table's changes that is of each kind for this index. The rest leave it as it was.
fn mix(index: &Index, examples: &[Change], share_indexed: f64) -> ByChange<f64> {
    if examples.is_empty() {
        let [insert, update, key_move, delete] = USUAL_MIX.all().map(|share| share * share_indexed);
        return ByChange { insert, update, key_move, delete };
    }
    let mut mix = ByChange::default();
    for (change, id) in examples.iter().filter_map(|change| Some((change, index.key_schema.id(&change.key)?))) {
        let mut keys = diff(index, &id, [(change.old.as_ref(), change.new.as_ref())]);
        keys.retain(|key| !key.write.key().violation);
        let deletes = keys.iter().filter(|key| matches!(key.write, Write::Delete { .. })).count();
        let share = match deletes {
            _ if keys.is_empty() => continue,
            0 if keys.iter().any(|key| key.supersedes) => &mut mix.update,
            0 => &mut mix.insert,
            all if all == keys.len() => &mut mix.delete,
            _ => &mut mix.key_move,
        };
        *share += 1.0 / examples.len() as f64;
    }
    mix
}

impl Usage {
    /// `window` is a quarter of `settle`.
    pub fn forecast(indexes: &[Index], sample: &Sample, traffic: &Traffic, window: Duration) -> Self {
        let (count, batch) = (indexes.len() as f64, (traffic.rate / traffic.batches).max(1.0));
        // Each index has six metrics, and the table has those and three more.
        let mut usage = Self { metrics: 6 * indexes.len() + 9, records: traffic.rate * count, ..Self::default() };
        let (mut notes, mut share_noted) = (0.0, 0.0_f64);
        for index in indexes {
            let units = Units::of(index, &sample.items);
            let mix = mix(index, &traffic.examples, units.items / sample.items.len().max(1) as f64);
            for (share, price) in mix.all().into_iter().zip_eq(units.capacity(index, batch).all()) {
                usage.indexes += traffic.rate * share * price.xgsi;
                usage.native += traffic.rate * share * price.native;
            }
            usage.stored_bytes += sample.scale(units.entry_bytes + units.entries * ITEM_OVERHEAD_BYTES);
            let noted = mix.update + mix.key_move + mix.delete;
            notes += batch * noted * units.per_item(units.entries);
            share_noted = share_noted.max(noted.min(1.0));
        }
        let noting_batches = traffic.batches * (1.0 - (1.0 - share_noted).powf(batch));
        usage.add_batches(traffic.batches, count, window.as_secs_f64());
        usage.add_rechecks(noting_batches, notes, window.as_secs_f64());
        usage.add_watchdog(count);
        usage
    }

    fn add_batches(&mut self, batches: f64, indexes: f64, window: f64) {
        // In each window that has a batch, the catalog is read and the watermark stored. Every other has a heartbeat.
        let busy_windows = batches.min(1.0 / window);
        self.control += busy_windows * (3.0 * READ_PRICE + 1.25 * WRITE_PRICE);
        self.invocations += batches;
        self.waiting += (batches + 3.0 * busy_windows) * REQUEST_SECONDS;
        self.log_bytes += batches * indexes * METRIC_LINE_BYTES;
    }

    /// For `batches` a second that have `notes` each.
    fn add_rechecks(&mut self, batches: f64, notes: f64, window: f64) {
        let messages = batches * (notes / NOTES_IN_A_MESSAGE).max(1.0);
        // Small messages fall due together, once a window.
        let gathered = (messages * window / MESSAGES_IN_A_RECEIVE).ceil() / window;
        let receives = if notes < FEW_NOTES as f64 { gathered.min(messages) } else { messages };
        self.queue_requests += messages + 2.0 * receives;
        self.invocations += receives;
        self.waiting += 2.0 * receives * REQUEST_SECONDS;
    }

    /// A round stores the survey and the watermark, reads the state of everything, and sends itself a ping.
    fn add_watchdog(&mut self, indexes: f64) {
        let rounds = 1.0 / SCHEDULE.as_secs_f64();
        self.control += rounds * (5.0 * WRITE_PRICE + (14.0 + indexes) * READ_PRICE);
        self.queue_requests += rounds * 4.0;
        self.invocations += rounds * 2.0;
        self.waiting += rounds * 25.0 * REQUEST_SECONDS;
        self.log_bytes += rounds * (indexes + 1.0) * METRIC_LINE_BYTES;
    }

    pub fn bill(&self) -> Bill {
        let seconds = self.waiting + self.records * RECORD_SECONDS + DEAD_LETTER_SECONDS / SCHEDULE.as_secs_f64();
        let (indexes, control_table) = (self.indexes * MONTH, self.control * MONTH);
        let queue = (self.queue_requests + EMPTY_POLLS) * QUEUE_PRICE * MONTH;
        let lambda = (self.invocations * INVOCATION_PRICE + seconds * SECOND_PRICE) * MONTH;
        let logs = (self.log_bytes + self.invocations * PLATFORM_LOG_BYTES) * LOG_PRICE * MONTH;
        let metrics_and_alarms = self.metrics as f64 * METRIC_PRICE + ALARMS_PRICE;
        let storage = self.stored_bytes * STORAGE_PRICE;
        let total = indexes + storage + control_table + queue + lambda + logs + metrics_and_alarms;
        let native = self.native * MONTH + storage;
        Bill { indexes, storage, control_table, queue, lambda, logs, metrics_and_alarms, total, native }
    }
}
