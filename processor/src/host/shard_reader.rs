//! Reads one shard to its end, with a durable checkpoint.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xgsi_core::{
    catalog::Cause,
    control::Body,
    fault::{Fault, FaultKind},
    time::Time,
};

use super::follower::{BATCH_TIME, Follower, RETRY_PAUSE, ShardState};
use crate::{
    aws::log_fault,
    times::{RETENTION, pause},
};

/// The control table's partition with one row for each shard.
pub const CHECKPOINTS: &str = "checkpoint";
/// Lambda polls this often too.
const IDLE_PAUSE: Duration = Duration::from_millis(250);
/// Lets a few changes gather, since a batch shares its requests and its notes.
const BUSY_PAUSE: Duration = Duration::from_millis(50);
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
        loop {
            let polled = match self.poll(shard, &mut checkpoint, &mut iterator).await {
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
                match processor.store.control.put(CHECKPOINTS, &self.row_name(shard), &checkpoint).await {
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
    ) -> Result<Duration, Fault> {
        let (processor, asked_at) = (self.processor, self.processor.store.now());
        if iterator.is_none() {
            // Without a sequence number to ask for, trimming would go unreported.
            if checkpoint.sequence.is_none()
                && checkpoint.read_until.is_some_and(|time| asked_at.since(time) > RETENTION)
            {
                processor.losses.mark_stale(Cause::RecordsTrimmed, Some(asked_at - RETENTION)).await?;
                checkpoint.read_until = None;
            }
            *iterator = self.streams.open_shard(self.stream, shard, checkpoint.sequence.as_deref()).await?;
        }
        let page = self.streams.get_records(iterator.as_deref()).await?;
        let records = page.parse();
        let has_child = self.state(shard, |state| state.has_child);
        if let Some(last) = records.last() {
            let mut left = &records[..];
            while !left.is_empty() {
                left = &left[processor.apply_records(left, processor.store.clock().after(BATCH_TIME)).await?..];
            }
            let numbered = records.iter().rfind(|record| record.sequence.is_some());
            checkpoint.sequence = numbered.map(|record| record.number.to_string()).or(checkpoint.sequence.take());
            checkpoint.read_until = last.at;
        } else if !has_child {
            checkpoint.read_until = Some(asked_at);
            self.state(shard, |state| state.caught_up_at = asked_at);
        }
        if let Some(at) = records.last().and_then(|last| last.at) {
            self.state(shard, |state| state.caught_up_at = state.caught_up_at.max(at));
        }
        let rest = match records.len() {
            FULL_PAGE.. => Duration::ZERO,
            0 if !has_child => IDLE_PAUSE,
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
        // A reader at the stream's far edge has lost only old records, which a new generation never needed.
        let edge = processor.store.now() - RETENTION;
        let newest_lost = checkpoint.read_until.is_none_or(|time| time < edge).then_some(edge);
        match fault.kind {
            FaultKind::Expired => *iterator = None,
            FaultKind::Trimmed => {
                processor.losses.mark_stale(Cause::RecordsTrimmed, newest_lost).await?;
                (*checkpoint, *iterator) = (Checkpoint::default(), None);
            }
            FaultKind::Missing if is_from_stream => {
                // A stream that was replaced is the watchdog's to report, under its own cause.
                let table = processor.losses.check().await?;
                if table.as_ref().and_then(|table| table.usable_stream()) == Some(self.stream) {
                    processor.losses.mark_stale(Cause::RecordsTrimmed, newest_lost).await?;
                }
                checkpoint.done = true;
            }
            _ => return Err(fault),
        }
        Ok(BUSY_PAUSE)
    }
}
