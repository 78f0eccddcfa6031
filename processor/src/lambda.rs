//! Lambda events in, partial batch responses out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xgsi_shared::{api::Fault, clock::Deadline};

use crate::{Processor, log_fault, message::Message, record::Record};

/// Kept back from the function's time, to note whatever was not finished.
const RESERVE: Duration = Duration::from_secs(20);
/// How long a batch may be held up by the control table's queue.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Any event. One without records, such as the schedule's, runs the watchdog.
#[derive(Debug, Default, Deserialize)]
pub struct Event {
    /// Left as text, so that each is parsed, and can fail, by itself.
    #[serde(rename = "Records")]
    records: Option<Vec<Box<RawValue>>>,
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
        let Some(records) = event.records.as_deref() else {
            return self.patrol(cutoff).await.map(|()| Response::default());
        };
        let handle = async {
            match records.first().and_then(|first| parse_message(first)) {
                Some(_) => Ok(self.handle_messages(records, cutoff).await),
                None => self.handle_records(records, cutoff).await,
            }
        };
        let failed = futures::join!(handle, self.drain_now_and_then(cutoff)).0?;
        Ok(Response {
            batch_item_failures: failed.into_iter().map(|item_identifier| Failure { item_identifier }).collect(),
        })
    }

    async fn handle_messages(&self, records: &[Box<RawValue>], cutoff: Deadline) -> Vec<String> {
        self.pulse.lock().queue_at = self.now();
        let parsed = records.iter().filter_map(|record| parse_message(record));
        let (ids, messages): (Vec<_>, Vec<_>) = parsed.map(|it| (it.message_id, Message::parse(&it.body))).unzip();
        let done = self.receive(messages, cutoff).await;
        ids.into_iter().zip(done).filter(|(_, done)| !done).map(|(id, _)| id).collect()
    }

    async fn handle_records(&self, records: &[Box<RawValue>], cutoff: Deadline) -> Result<Vec<String>, Fault> {
        let records: Vec<Record> = records.iter().map(|record| Record::parse(record.get())).collect();
        if let Err(fault) = self.apply_records(&records, cutoff).await {
            log_fault("apply a batch", &fault);
            // Lambda sends the reported record again, and all after it.
            let lowest = records.iter().min_by_key(|record| record.sequence).filter(|record| record.sequence.is_some());
            return lowest.map(|record| vec![record.number.to_string()]).ok_or(fault);
        }
        Ok(Vec::new())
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

fn parse_message(record: &RawValue) -> Option<QueueRecord> {
    serde_json::from_str(record.get()).ok()
}
