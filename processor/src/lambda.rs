//! Lambda events in, partial batch responses out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xgsi_shared::{
    api::{Fault, FaultKind},
    clock::Deadline,
};

use crate::{Processor, log_fault, message::Message, record::Record};

/// Kept back from the function's time, to note whatever was not finished.
const RESERVE: Duration = Duration::from_secs(20);
/// How long a batch may be held up by the control table's queue.
const DRAIN_TIME: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Batch<Record> {
    #[serde(rename = "Records")]
    records: Vec<Record>,
}

/// What the function was invoked with.
pub enum Event {
    Stream(Vec<Record>),
    /// Each message's id, and the message unless it is unreadable.
    Queue(Vec<String>, Vec<Option<Message>>),
    /// Any event without records, such as the schedule's.
    Watchdog,
}

impl Event {
    /// Never fails, so that a bad record spares the others.
    pub fn parse(json: &str) -> Self {
        if let Ok(Batch { records }) = serde_json::from_str(json) {
            return Self::Stream(records);
        }
        let Ok(Batch::<&RawValue> { records }) = serde_json::from_str(json) else { return Self::Watchdog };
        let queued = records.iter().filter_map(|record| serde_json::from_str::<QueueRecord>(record.get()).ok());
        let (ids, messages): (Vec<_>, _) = queued.map(|it| (it.message_id, Message::parse(&it.body))).unzip();
        if ids.is_empty() {
            Self::Stream(records.iter().map(|record| Record::parse(record.get())).collect())
        } else {
            Self::Queue(ids, messages)
        }
    }
}

/// The records that Lambda must send again.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub batch_item_failures: Vec<Failure>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub item_identifier: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueueRecord {
    message_id: String,
    #[serde(default)]
    body: String,
}

impl Processor {
    /// Handles one invocation that has `time` left. No request is still running when it returns.
    pub async fn invoke(&self, event: &Event, time: Duration) -> Result<Response, Fault> {
        let cutoff = self.clock().after(time - RESERVE.min(time / 2));
        let drain = self.drain_now_and_then(cutoff);
        let failed = match event {
            Event::Stream(records) => futures::join!(self.handle_records(records, cutoff), drain).0?,
            Event::Queue(ids, messages) => futures::join!(self.handle_messages(ids, messages, cutoff), drain).0,
            Event::Watchdog => self.patrol(cutoff).await.map(|()| Vec::new())?,
        };
        Ok(Response {
            batch_item_failures: failed.into_iter().map(|item_identifier| Failure { item_identifier }).collect(),
        })
    }

    async fn handle_messages(&self, ids: &[String], messages: &[Option<Message>], cutoff: Deadline) -> Vec<String> {
        self.pulse.lock().queue_at = self.now();
        let done = self.receive(messages, cutoff).await;
        ids.iter().zip(done).filter(|(_, done)| !done).map(|(id, _)| id.clone()).collect()
    }

    async fn handle_records(&self, records: &[Record], cutoff: Deadline) -> Result<Vec<String>, Fault> {
        let (left, fault) = match self.apply_records(records, cutoff).await {
            Ok(done) if done == records.len() => return Ok(Vec::new()),
            Ok(done) => (&records[done..], Fault::new(FaultKind::Throttled, "A batch", "it was not finished in time")),
            Err(fault) => (records, fault),
        };
        // Lambda sends the reported record again, and all after it. Without a number, the whole event fails.
        let lowest = left.iter().min_by_key(|record| record.sequence).filter(|record| record.sequence.is_some());
        let Some(lowest) = lowest else { return Err(fault) };
        log_fault("apply a batch", &fault);
        Ok(vec![lowest.number.to_string()])
    }

    /// Rows in the control table are this function's own notes if it has no queue, or else left by `xgsi run`.
    async fn drain_now_and_then(&self, cutoff: Deadline) {
        let Ok(catalog) = self.catalog.get().await else { return };
        if self.now().since(self.pulse.lock().drained_at) >= catalog.window() {
            self.pulse.lock().drained_at = self.now();
            let drained = self.drain_rows(self.clock().after(DRAIN_TIME).min(cutoff)).await;
            drained.unwrap_or_else(|fault| log_fault("drain the queue", &fault));
        }
    }
}
