//! Reads one shard to its end, with a durable checkpoint.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xgsi_core::{
    catalog::Cause,
    control::Body,
    fault::{Fault, FaultKind},
    limits::RETENTION,
    time::Time,
};

use super::follower::{BATCH_TIME, Follower, RETRY_PAUSE, ShardState};
use crate::{
    aws::{Start, log_fault},
    health::{Tail, shard_row},
    times::pause,
};

/// The control table's partition with one row for each shard.
pub const CHECKPOINTS: &str = "checkpoint";
/// Lambda polls this often too.
const IDLE_PAUSE: Duration = Duration::from_millis(250);
/// Lets a few changes gather, since a batch shares its requests and its notes.
const BUSY_PAUSE: Duration = Duration::from_millis(50);
/// Between empty pages on the way to a shard's end.
const SEEK_PAUSE: Duration = Duration::from_millis(10);
const FULL_PAGE: usize = 100;
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_SAVE_INTERVAL: Duration = Duration::from_secs(600);

/// How far a shard has been applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The last record applied.
    pub sequence: Option<String>,
    /// No record from before this is left to read.
    pub read_until: Option<Time>,
    pub done: bool,
}

impl Body for Checkpoint {}

impl Follower<'_> {
    fn state<T>(&self, shard: &str, change: impl FnOnce(&mut ShardState) -> T) -> T {
        change(self.shards.borrow_mut().entry(shard.to_owned()).or_default())
    }

    pub async fn read_shard(&self, shard: &str) {
        let processor = self.processor;
        let mut checkpoint = self.state(shard, |state| state.checkpoint.clone());
        let (mut saved, mut saved_at, mut iterator) = (checkpoint.clone(), Time(0), None);
        let mut tail = None;
        loop {
            let polled = match self.poll(shard, &mut checkpoint, &mut iterator, &mut tail).await {
                Err(fault) => self.recover(fault, &mut checkpoint, &mut iterator).await,
                polled => polled,
            };
            let rest = polled.inspect_err(|fault| log_fault("read a shard", fault)).unwrap_or(RETRY_PAUSE);
            let interval = if checkpoint.sequence == saved.sequence { IDLE_SAVE_INTERVAL } else { SAVE_INTERVAL };
            if !checkpoint.done {
                pause(&self.stop, rest).await;
            }
            let is_last = checkpoint.done || self.stop.is_cancelled();
            if checkpoint != saved && (is_last || processor.store.now().since(saved_at) >= interval) {
                match processor.store.control.put(CHECKPOINTS, &shard_row(self.stream, shard), &checkpoint).await {
                    Ok(()) => (saved, saved_at) = (checkpoint.clone(), processor.store.now()),
                    Err(fault) => log_fault("save a checkpoint", &fault),
                }
            }
            if is_last {
                self.state(shard, |state| state.checkpoint = checkpoint);
                return self.shard_ended.notify_one();
            }
        }
    }

    /// Reads and applies one page. Gives the time to rest before the next.
    async fn poll(
        &self,
        shard: &str,
        checkpoint: &mut Checkpoint,
        iterator: &mut Option<String>,
        tail: &mut Option<Tail>,
    ) -> Result<Duration, Fault> {
        let (processor, asked_at) = (self.processor, self.processor.store.now());
        let tail = match tail {
            Some(tail) => tail,
            None => {
                let watermark = processor.store.catalog.get().await?.watermark().stream.through;
                tail.insert(Tail::new(checkpoint.read_until.unwrap_or(watermark).max(asked_at - RETENTION)))
            }
        };
        if iterator.is_none() {
            *iterator =
                self.streams.open_shard(self.stream, shard, Start::After(checkpoint.sequence.as_deref())).await?;
        }
        let page = self.streams.get_records(iterator.as_deref()).await?;
        let records = page.parse();
        let mut left = &records[..];
        while !left.is_empty() {
            left = &left[processor.apply_records(left, processor.store.clock().after(BATCH_TIME)).await?..];
        }
        let numbered = records.iter().rfind(|record| record.sequence.is_some());
        checkpoint.sequence = numbered.map(|record| record.number.to_string()).or(checkpoint.sequence.take());
        // The empty pages of a closed shard say nothing of its children.
        let has_child = self.state(shard, |state| state.has_child);
        let is_open = !has_child && page.next_shard_iterator.is_some();
        let is_at_end = (is_open || !records.is_empty()) && tail.saw(&records, asked_at);
        checkpoint.read_until = Some(tail.through);
        self.state(shard, |state| state.checkpoint.read_until = checkpoint.read_until);
        let rest = match records.len() {
            FULL_PAGE.. => Duration::ZERO,
            0 if is_at_end => IDLE_PAUSE,
            0 if !is_open || asked_at.since(tail.through) > RETRY_PAUSE * 5 => SEEK_PAUSE,
            _ => BUSY_PAUSE,
        };
        checkpoint.done = page.next_shard_iterator.is_none();
        iterator.clone_from(&page.next_shard_iterator);
        Ok(rest)
    }

    async fn recover(
        &self,
        fault: Fault,
        checkpoint: &mut Checkpoint,
        iterator: &mut Option<String>,
    ) -> Result<Duration, Fault> {
        let processor = self.processor;
        let is_from_stream = matches!(fault.operation, "GetShardIterator" | "GetRecords");
        // Records that were trimmed for their age were applied by whoever brought the watermark past them. If nobody
        // did, the watermark's own age marks the indexes.
        let is_early = checkpoint.read_until.is_some_and(|time| processor.store.now().since(time) < RETENTION);
        let is_loss = is_early && checkpoint.sequence.is_some();
        match fault.kind {
            FaultKind::Expired => *iterator = None,
            FaultKind::Trimmed => {
                if is_loss {
                    processor.losses.mark_stale(Cause::RecordsTrimmed, None).await?;
                }
                (checkpoint.sequence, *iterator) = (None, None);
            }
            FaultKind::Missing if is_from_stream => {
                // A stream that was replaced is the watchdog's to report, under its own cause.
                let table = processor.losses.check().await?;
                if table.as_ref().and_then(|table| table.usable_stream()) == Some(self.stream) && is_loss {
                    processor.losses.mark_stale(Cause::RecordsTrimmed, None).await?;
                }
                checkpoint.done = true;
            }
            _ => return Err(fault),
        }
        Ok(BUSY_PAUSE)
    }
}
